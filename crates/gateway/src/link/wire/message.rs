//! An HTTP request or response as bytes: the length of a JSON head, the head, then the body untouched.
//!
//! A reader ignores members of the head that it does not know, so one can be added without a new version.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::DropReason;

/// What the relay adds to a request. `C` is the type that identifies the caller.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Sender<C> {
    /// The relay's id, which selects the topic for the response. MQTT's response topic says the same, but is not
    /// authenticated.
    pub relay: u64,
    pub caller: C,
    /// The URL under which the caller reaches the site.
    pub base: String,
}

#[derive(Serialize, Deserialize)]
struct RequestHead<S> {
    sender: S,
    method: String,
    path: String,
    headers: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
struct ResponseHead {
    status: u16,
    headers: Vec<(String, String)>,
}

/// Credentials, cookies and the caller's address stay at the relay.
fn is_forwarded_request_header(name: &str) -> bool {
    matches!(name, "accept" | "content-type" | "idempotency-key" | "traceparent" | "tracestate")
        || name.starts_with("mcp-")
        || name.starts_with("a2a-")
}

/// A site cannot set cookies or redirects on the relay's origin, which it shares with other sites.
fn is_forwarded_response_header(name: &str) -> bool {
    matches!(name, "content-type" | "allow" | "retry-after" | "cache-control" | "traceparent")
        || name.starts_with("mcp-")
        || name.starts_with("a2a-")
}

fn header_pairs(headers: &HeaderMap, is_forwarded: fn(&str) -> bool) -> Vec<(String, String)> {
    let forwarded = headers.iter().filter(|(name, _)| is_forwarded(name.as_str()));
    forwarded
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect()
}

fn header_map(pairs: Vec<(String, String)>, is_forwarded: fn(&str) -> bool) -> Result<HeaderMap, DropReason> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs.into_iter().filter(|(name, _)| is_forwarded(name)) {
        let name = HeaderName::try_from(name).map_err(|_| DropReason::Malformed)?;
        let value = HeaderValue::try_from(value).map_err(|_| DropReason::Malformed)?;
        headers.try_append(name, value).map_err(|_| DropReason::Oversized)?;
    }
    Ok(headers)
}

fn join(head: &impl Serialize, body: &[u8]) -> Vec<u8> {
    let head = serde_json::to_vec(head).expect("a head holds only strings and numbers");
    [&(head.len() as u32).to_be_bytes()[..], &head, body].concat()
}

fn split<H: DeserializeOwned>(message: Vec<u8>) -> Result<(H, Bytes), DropReason> {
    let message = Bytes::from(message);
    let (length, rest) = message.split_first_chunk().ok_or(DropReason::Malformed)?;
    let (head, body) =
        rest.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or(DropReason::Malformed)?;
    Ok((serde_json::from_slice(head).map_err(|_| DropReason::Malformed)?, message.slice_ref(body)))
}

pub fn write_request<C: Serialize>(sender: &Sender<C>, request: &Request<Bytes>) -> Vec<u8> {
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str()).to_owned();
    let headers = header_pairs(request.headers(), is_forwarded_request_header);
    join(&RequestHead { sender, method: request.method().to_string(), path, headers }, request.body())
}

pub fn read_request<C: DeserializeOwned>(
    message: Vec<u8>,
) -> Result<(Sender<C>, Request<Bytes>), DropReason> {
    let (head, body) = split::<RequestHead<Sender<C>>>(message)?;
    let request = Request::builder().method(head.method.as_str()).uri(head.path).body(body);
    let mut request = request.map_err(|_| DropReason::Malformed)?;
    *request.headers_mut() = header_map(head.headers, is_forwarded_request_header)?;
    Ok((head.sender, request))
}

pub fn write_response(response: &Response<Bytes>) -> Vec<u8> {
    let headers = header_pairs(response.headers(), is_forwarded_response_header);
    join(&ResponseHead { status: response.status().as_u16(), headers }, response.body())
}

pub fn read_response(message: Vec<u8>) -> Result<Response<Bytes>, DropReason> {
    let (head, body) = split::<ResponseHead>(message)?;
    let mut response =
        Response::builder().status(head.status).body(body).map_err(|_| DropReason::Malformed)?;
    *response.headers_mut() = header_map(head.headers, is_forwarded_response_header)?;
    Ok(response)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_crosses_without_its_credentials() {
        let request = Request::post("/api/tools/find_assets?x=1")
            .header("authorization", "Bearer sesame")
            .header("cookie", "session=sesame")
            .header("Mcp-Name", "find_assets")
            .body(Bytes::from_static(b"\xff{}"))
            .unwrap();
        let sender =
            Sender { relay: u64::MAX, caller: "token:desk".to_owned(), base: "https://relay".into() };
        let written = write_request(&sender, &request);
        assert!(!String::from_utf8_lossy(&written).contains("sesame"));
        let (from, read) = read_request::<String>(written).unwrap();
        assert_eq!(from, sender);
        assert_eq!(
            (read.method(), read.uri(), read.body()),
            (request.method(), request.uri(), request.body())
        );
        assert_eq!(read.headers().keys().collect::<Vec<_>>(), ["mcp-name"]);
    }

    #[test]
    fn a_relay_takes_no_cookie_from_a_site() {
        let headers =
            [("set-cookie", "a=b"), ("retry-after", "1")].map(|(n, v)| (n.into(), v.into())).to_vec();
        let response = read_response(join(&ResponseHead { status: 429, headers }, b"")).unwrap();
        assert_eq!(response.status(), 429);
        assert_eq!(response.headers().keys().collect::<Vec<_>>(), ["retry-after"]);
    }

    #[test]
    fn a_head_longer_than_its_message_is_malformed() {
        assert_eq!(read_response(vec![255, 255, 255, 255, b'{']).err(), Some(DropReason::Malformed));
    }
}
