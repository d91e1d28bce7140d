//! Requests to one site and to all sites at once, in the caller's name.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, Response, StatusCode};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::Fleet;
use crate::link::LinkError;

/// Once half of the sites that are online have answered, the others have this long.
const WAIT_FOR_SLOW_SITES: Duration = Duration::from_millis(1500);

impl Fleet {
    pub(super) fn request(&self, method: Method, path: &str) -> http::request::Builder {
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, "application/json");
        request.header("traceparent", self.origin.trace_id.traceparent())
    }

    /// Returns the status and the JSON body of the site's answer.
    pub(super) async fn post(
        &self,
        site: &str,
        path: &str,
        body: &Value,
    ) -> Result<(StatusCode, Value), LinkError> {
        let request = self.request(Method::POST, path).header(ACCEPT, "application/json");
        let response = self.send(site, request, body.to_string().into()).await?;
        Ok((response.status(), serde_json::from_slice(response.body()).map_err(|_| LinkError::Unreadable)?))
    }

    pub(super) async fn send(
        &self,
        site: &str,
        request: http::request::Builder,
        body: Bytes,
    ) -> Result<Response<Bytes>, LinkError> {
        let request = request.body(body).map_err(|_| LinkError::TooLarge)?;
        self.sites.exchange(site, &self.origin.caller, request).await
    }

    /// Returns an outcome for each site, in alphabetical order.
    pub(super) async fn ask_every_site<T, F: Future<Output = Result<T, LinkError>>>(
        &self,
        ask: impl Fn(String) -> F,
    ) -> Vec<(String, Result<T, LinkError>)> {
        let mut outcomes: Vec<_> =
            self.sites.names().into_iter().map(|site| (site, Err(LinkError::Slow))).collect();
        let mut pending = FuturesUnordered::new();
        for (at, (site, _)) in outcomes.iter().enumerate() {
            let asking = ask(site.clone());
            pending.push(async move { (at, asking.await) });
        }
        let (mut answered, mut deadline) = (0, None);
        loop {
            let next = match deadline {
                Some(deadline) => timeout_at(deadline, pending.next()).await.unwrap_or(None),
                None => pending.next().await,
            };
            let Some((at, outcome)) = next else { return outcomes };
            answered += usize::from(outcome.is_ok());
            outcomes[at].1 = outcome;
            if answered >= pending.len() {
                deadline.get_or_insert_with(|| Instant::now() + WAIT_FOR_SLOW_SITES);
            }
        }
    }
}
