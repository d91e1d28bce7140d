//! The checks on every request to `[http]` or the relay: Host and Origin, the bearer token, and the limits on size and
//! concurrency.

use std::net::SocketAddr;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::body::Body;
use axum::extract::{ConnectInfo, Request};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::{Bytes, BytesMut};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tagbridge_core::text::{excerpt, printable};
use tagbridge_tools::access::{Caller, TraceId};
use tokio::sync::{Semaphore, SemaphorePermit, TryAcquireError};
use tower::ServiceExt;

use super::hosts::HostPolicy;
use super::listener::AuthenticatedFlag;
use super::{BaseUrl, MAX_BODY_BYTES, Refused, Throttle};
use crate::identity::Authenticator;

const METADATA: &str = "/.well-known/oauth-protected-resource";
const MAX_REQUESTS: usize = 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// The memory that all request bodies share, not counting the first `SMALL_BODY_BYTES` of each. Large bodies therefore
/// cannot exhaust memory, nor block small calls.
const SHARED_BODY_BYTES: usize = 16 * MAX_BODY_BYTES;
const SMALL_BODY_BYTES: usize = 16 * 1024;

/// Up to this much of an oversized body is read and discarded, because a client that is disconnected while it sends
/// never sees the 413.
const MAX_DISCARDED_BYTES: usize = 32 * MAX_BODY_BYTES;

pub(super) struct HttpGuard {
    pub hosts: ArcSwap<HostPolicy>,
    authenticator: Authenticator,
    router: Router,
    request_permits: Semaphore,
    body_budget: Semaphore,
    /// Refusals with and without a valid token have separate log limits, so that a flood of the latter cannot hide the
    /// former.
    unauthenticated_log: Throttle,
    callers_log: Throttle,
}

/// Splits a relay's path into the site and the rest. For example, `/sites/plant-a/mcp` gives `plant-a` and `/mcp`.
pub fn site_of(path: &str) -> Option<(&str, &str)> {
    let below = path.strip_prefix("/sites/")?;
    Some(below.split_at(below.find('/').unwrap_or(below.len())))
}

fn site_prefix(path: &str) -> String {
    site_of(path).map(|(site, _)| format!("/sites/{site}")).unwrap_or_default()
}

/// What is known of a request so far, for the log.
#[derive(Default)]
struct RequestFacts {
    caller: Option<Caller>,
    trace_id: Option<TraceId>,
    body: Bytes,
}

impl HttpGuard {
    pub fn new(hosts: HostPolicy, authenticator: Authenticator, router: Router) -> HttpGuard {
        HttpGuard {
            hosts: ArcSwap::from_pointee(hosts),
            authenticator,
            router,
            request_permits: Semaphore::new(MAX_REQUESTS),
            body_budget: Semaphore::new(SHARED_BODY_BYTES),
            unauthenticated_log: Throttle::default(),
            callers_log: Throttle::default(),
        }
    }

    pub async fn answer(&self, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let peer = head.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.0);
        let uri = head.uri.clone();
        let mut facts =
            RequestFacts { trace_id: TraceId::from_headers(&head.headers), ..RequestFacts::default() };
        let response = self.check_and_forward(head, body, &mut facts).await.into_response();
        let log = if facts.caller.is_some() { &self.callers_log } else { &self.unauthenticated_log };
        if let Some(refused) = response.extensions().get::<Refused>()
            && let Some(not_logged) = log.admit()
        {
            // The query stays out of the log: some clients put a token there.
            tracing::warn!(
                status = refused.status.as_u16(),
                path = %excerpt(uri.path(), 200),
                peer = peer.map(tracing::field::display),
                caller = facts.caller.map(tracing::field::display),
                trace_id = trace_in_meta(&facts.body).or(facts.trace_id).map(tracing::field::display),
                not_logged = (not_logged > 0).then_some(not_logged),
                "refused a request: {}",
                printable(&refused.why)
            );
        }
        response
    }

    async fn check_and_forward(
        &self,
        mut head: Parts,
        body: Body,
        facts: &mut RequestFacts,
    ) -> Result<Response, Refused> {
        let hosts = self.hosts.load_full();
        let root = hosts.check(&head)?;
        if let Some(path) = head.uri.path().strip_prefix(METADATA).filter(|_| head.method == Method::GET) {
            let metadata = self.authenticator.metadata(&format!("{root}{path}"));
            let absent = Refused::new(StatusCode::NOT_FOUND, "this server takes no OAuth tokens");
            return metadata.map(|metadata| Json(metadata).into_response()).ok_or(absent);
        }
        let prefix = site_prefix(head.uri.path());
        let base = format!("{root}{prefix}");
        // A token may name this URL as its audience, but only if the URL comes from the configuration and not from the
        // Host header.
        let resource = hosts.public_url.as_ref().map(|_| format!("{base}/mcp"));
        let caller = match self.authenticator.authenticate(&head.headers, resource.as_deref()).await {
            Ok(caller) => facts.caller.insert(caller).clone(),
            Err(refusal) => {
                let has_metadata = self.authenticator.metadata(&base).is_some();
                let metadata_url = has_metadata.then(|| format!("{root}{METADATA}{prefix}/mcp"));
                let why = refusal.to_string();
                let mut response = refusal.response(metadata_url.as_deref(), &self.authenticator.scopes());
                let refused = Refused::new(response.status(), why);
                response.extensions_mut().insert(refused);
                return Ok(response);
            }
        };
        head.extensions.get().inspect(|authenticated: &&AuthenticatedFlag| authenticated.set());
        let _permit = self.request_permits.try_acquire().map_err(busy)?;
        let timed_out =
            |_| Refused::new(StatusCode::REQUEST_TIMEOUT, "the request's body did not arrive in time");
        let (body, _body_permit) = tokio::time::timeout(BODY_TIMEOUT, read_body(body, &self.body_budget))
            .await
            .map_err(timed_out)??;
        facts.body = body;
        if facts.trace_id.is_none()
            && let Ok(traceparent) =
                HeaderValue::try_from(facts.trace_id.insert(TraceId::new()).traceparent())
        {
            head.headers.insert("traceparent", traceparent);
        }
        head.headers.remove(http::header::AUTHORIZATION);
        head.extensions.insert(caller);
        head.extensions.insert(BaseUrl(base));
        let Ok(response) =
            self.router.clone().oneshot(Request::from_parts(head, Body::from(facts.body.clone()))).await;
        Ok(response)
    }
}

fn busy(_: TryAcquireError) -> Refused {
    Refused::new(StatusCode::SERVICE_UNAVAILABLE, "too many calls are in progress")
}

/// Reads the body. The permit holds its share of `SHARED_BODY_BYTES`.
async fn read_body(mut body: Body, body_budget: &Semaphore) -> Result<(Bytes, SemaphorePermit<'_>), Refused> {
    let mut permit = body_budget.try_acquire_many(0).map_err(busy)?;
    let (mut kept, mut length) = (BytesMut::new(), 0);
    if body.size_hint().lower() > MAX_DISCARDED_BYTES as u64 {
        length = MAX_DISCARDED_BYTES;
    }
    while length < MAX_DISCARDED_BYTES
        && let Some(frame) = body.frame().await
    {
        let frame =
            frame.map_err(|_| Refused::new(StatusCode::BAD_REQUEST, "the request's body broke off"))?;
        let data = frame.into_data().unwrap_or_default();
        length += data.len();
        if length <= MAX_BODY_BYTES {
            let wanted = length.saturating_sub(SMALL_BODY_BYTES) - permit.num_permits();
            permit.merge(body_budget.try_acquire_many(wanted as u32).map_err(busy)?);
            kept.extend_from_slice(&data);
        }
    }
    if length > MAX_BODY_BYTES {
        let why = format!("the request's body is too large: the limit is {} MiB", MAX_BODY_BYTES >> 20);
        return Err(Refused::new(StatusCode::PAYLOAD_TOO_LARGE, why));
    }
    Ok((kept.freeze(), permit))
}

fn trace_in_meta(body: &[u8]) -> Option<TraceId> {
    let message: serde_json::Value = serde_json::from_slice(body).ok()?;
    TraceId::from_traceparent(message.pointer("/params/_meta/traceparent")?.as_str()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn large_bodies_share_one_budget_and_small_ones_need_none_of_it() {
        let body_budget = Semaphore::new(MAX_BODY_BYTES);
        let of = |length| read_body(Body::from(vec![b' '; length]), &body_budget);
        let first = of(MAX_BODY_BYTES).await.unwrap();
        assert_eq!(of(MAX_BODY_BYTES).await.unwrap_err().status, 503);
        assert_eq!(of(MAX_BODY_BYTES + 1).await.unwrap_err().status, 413);
        assert_eq!(of(SMALL_BODY_BYTES).await.unwrap().0.len(), SMALL_BODY_BYTES);
        drop(first);
        assert!(of(MAX_BODY_BYTES).await.is_ok());
    }
}
