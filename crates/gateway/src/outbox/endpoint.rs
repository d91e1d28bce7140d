//! HTTP requests to one configured address with its credential, and what a failure means for the item.

use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::header::{AUTHORIZATION, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use tagbridge_model::config::Destination;
use tagbridge_tools::access::TraceId;
use tagbridge_tools::outbox::Receipt;
use url::Url;

use crate::http_client;

const MAX_ANSWER_BYTES: usize = 4 << 20;
const MAX_ERROR_BYTES: usize = 256 << 10;

pub(super) struct Endpoint {
    pub url: Url,
    pub timeout: Duration,
    client: reqwest::Client,
    credential: HeaderMap,
}

#[derive(Debug, Default)]
pub(super) struct Failure {
    /// The reason that the site and its agents see. It contains no address and no part of the response.
    pub why: String,
    /// Further detail, which goes only to the relay's log.
    pub detail: String,
    pub status: Option<StatusCode>,
    pub retry_after: Option<Duration>,
    /// Whether the system may carry out the request after all.
    pub may_take_effect: bool,
    /// Whether the fault lies in this item, so that others may still succeed.
    pub is_rejection: bool,
}

impl Failure {
    pub fn new(why: impl Into<String>, detail: impl ToString) -> Failure {
        Failure { why: why.into(), detail: detail.to_string(), ..Failure::default() }
    }

    pub fn rejection(why: impl Into<String>) -> Failure {
        Failure { is_rejection: true, ..Failure::new(why, "nothing was sent") }
    }

    pub fn timed_out() -> Failure {
        Failure { may_take_effect: true, ..Failure::new("it did not answer in time", "see `timeout`") }
    }

    pub fn into_receipt(self) -> Receipt {
        let Failure { why, retry_after, status, .. } = self;
        match self.is_rejection {
            true => Receipt::Rejected { why },
            false => Receipt::Failed { why, retry_after, status: status.map(|status| status.as_u16()) },
        }
    }
}

impl Endpoint {
    pub fn new(to: &Destination) -> anyhow::Result<Endpoint> {
        let mut credential = HeaderMap::new();
        if let Some(file) = &to.token_file {
            let token = file.read()?;
            let value = match (&to.username, &to.token_header) {
                (Some(user), _) => format!("Basic {}", BASE64.encode(format!("{user}:{token}"))),
                (None, Some(_)) => token.trim().into(),
                (None, None) => format!("Bearer {}", token.trim()),
            };
            let mut value = HeaderValue::try_from(value)
                .with_context(|| format!("{} must hold one line of plain text", file.path().display()))?;
            value.set_sensitive(true);
            credential.insert(to.token_header.clone().unwrap_or(AUTHORIZATION), value);
        }
        let client = http_client::client(&to.url, to.ca_file.as_deref(), to.timeout)?;
        Ok(Endpoint { url: to.url.clone(), timeout: to.timeout, client, credential })
    }

    /// The credential goes only to the configured URL's own scheme, host and port.
    pub fn request(&self, method: Method, url: Url, trace_id: TraceId) -> RequestBuilder {
        let credential =
            if url.origin() == self.url.origin() { self.credential.clone() } else { HeaderMap::new() };
        self.client.request(method, url).headers(credential).header("traceparent", trace_id.traceparent())
    }
}

/// Fails unless the answer's status is 2xx.
pub(super) async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    let response = request.send().await.map_err(|error| match error.is_timeout() {
        true => Failure::timed_out(),
        // The URL is removed from the error, because a webhook's URL is often a secret itself.
        false => Failure {
            may_take_effect: !error.is_connect(),
            ..Failure::new("it cannot be reached", format!("{:#}", anyhow::Error::from(error.without_url())))
        },
    })?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let answer = http_client::body(response, MAX_ERROR_BYTES).await.unwrap_or_default();
    Err(Failure {
        status: Some(status),
        retry_after: retry_after.map(Duration::from_secs),
        // A proxy sends these when it has given up on a system that may still be working.
        may_take_effect: [502, 504].contains(&status.as_u16()),
        is_rejection: [400, 409, 413, 422].contains(&status.as_u16()),
        ..Failure::new(format!("it answered {status}"), String::from_utf8_lossy(&answer))
    })
}

/// Sends the request, and parses the answer as JSON.
pub(super) async fn fetch_json(request: RequestBuilder) -> Result<Value, Failure> {
    read_json(send(request).await?).await
}

pub(super) async fn read_json(response: Response) -> Result<Value, Failure> {
    let answer = http_client::body(response, MAX_ANSWER_BYTES).await;
    let answer =
        answer.map_err(|cause| Failure::new("its answer broke off, or is larger than 4 MiB", cause))?;
    serde_json::from_slice(&answer)
        .map_err(|_| Failure::new("its answer is not JSON", String::from_utf8_lossy(&answer)))
}
