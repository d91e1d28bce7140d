//! The W3C trace id that ties a gateway's logs to the audit log.

use std::fmt;
use std::num::NonZeroU128;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TraceId(NonZeroU128);

#[derive(Debug, thiserror::Error)]
#[error("a trace id is 32 hexadecimal digits, not all zero")]
pub struct NotATraceId;

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl TraceId {
    /// Makes a random id, for a call that came without one.
    pub fn new() -> TraceId {
        TraceId(NonZeroU128::new(rand::random()).unwrap_or(NonZeroU128::MIN))
    }

    /// Derives an id from a name, so that an event that is delivered twice has the same trace id both times.
    pub fn of(name: &str) -> TraceId {
        let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, name.as_bytes());
        let number = hash.as_ref().first_chunk().map(|bytes| u128::from_be_bytes(*bytes));
        TraceId(number.and_then(NonZeroU128::new).unwrap_or(NonZeroU128::MIN))
    }

    /// The id in a `traceparent` value, if that is well formed.
    pub fn from_traceparent(value: &str) -> Option<TraceId> {
        let mut fields = value.trim().split('-');
        let (version, id, parent, flags) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
        // Later versions may add fields; the first may not.
        let well_formed = is_hex(version, 2)
            && !version.eq_ignore_ascii_case("ff")
            && (version != "00" || fields.next().is_none())
            && is_hex(parent, 16)
            && parent.bytes().any(|digit| digit != b'0')
            && is_hex(flags, 2);
        id.parse().ok().filter(|_| well_formed)
    }

    pub fn from_headers(headers: &http::HeaderMap) -> Option<TraceId> {
        TraceId::from_traceparent(headers.get("traceparent")?.to_str().ok()?)
    }

    /// Returns a `traceparent` value with this trace id and a new span id.
    pub fn traceparent(self) -> String {
        format!("00-{self}-{:016x}-01", rand::random::<u64>().max(1))
    }
}

impl Default for TraceId {
    fn default() -> TraceId {
        TraceId::new()
    }
}

impl FromStr for TraceId {
    type Err = NotATraceId;
    fn from_str(text: &str) -> Result<TraceId, NotATraceId> {
        let number = u128::from_str_radix(text, 16).ok().filter(|_| is_hex(text, 32));
        number.and_then(NonZeroU128::new).map(TraceId).ok_or(NotATraceId)
    }
}

impl TryFrom<String> for TraceId {
    type Error = NotATraceId;
    fn try_from(text: String) -> Result<TraceId, NotATraceId> {
        text.parse()
    }
}

impl From<TraceId> for String {
    fn from(id: TraceId) -> String {
        id.to_string()
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "00af7651916cd43dd8448eb211c80319";

    #[test]
    fn a_trace_goes_on_through_its_own_traceparent() {
        let id: TraceId = ID.parse().unwrap();
        assert_eq!(TraceId::from_traceparent(&id.traceparent()).unwrap().to_string(), ID);
        assert_eq!(TraceId::from_traceparent(&format!("01-{ID}-b7ad6b7169203331-00-more")), Some(id));
    }

    #[test]
    fn a_malformed_traceparent_gives_no_id() {
        for value in [
            format!("ff-{ID}-b7ad6b7169203331-01"),
            format!("00-{ID}-b7ad6b7169203331-01-more"),
            format!("00-{ID}-0000000000000000-01"),
            format!("00-{}-b7ad6b7169203331-01", "0".repeat(32)),
            format!("00-+{}-b7ad6b7169203331-01", &ID[1..]),
            format!("00-{ID}"),
        ] {
            assert_eq!(TraceId::from_traceparent(&value), None, "{value}");
        }
    }
}
