//! A record as one line of JSON, and the hash that ties it to the line before.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tagbridge_core::series::Time;
use tagbridge_core::text::{is_invisible, shortened};

use crate::access::{Caller, TraceId};

const MAX_ARGUMENT_BYTES: usize = 8 * 1024;
const MAX_NAME_CHARS: usize = 256;
const MAX_ASSETS: usize = 16;
const HASH_KEY: &str = r#","hash":""#;
const HASH_DIGITS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Error,
    Denied,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Outcome::Ok => "ok",
            Outcome::Error => "error",
            Outcome::Denied => "denied",
        }
    }
}

/// Something that a caller asked for, and its outcome.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub caller: &'a Caller,
    pub trace_id: TraceId,
    pub tool: &'a str,
    pub arguments: &'a Value,
    /// The ids that the call named, including those hidden from the caller.
    pub assets: &'a [String],
    pub outcome: Outcome,
    /// The size of the answer.
    pub bytes: usize,
}

/// A record as it is stored, with its long fields shortened. Searching relies on the order of the fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordFields {
    pub agent: String,
    pub user: Option<String>,
    pub tool: String,
    pub assets: Vec<String>,
    pub outcome: Outcome,
    pub bytes: usize,
    pub trace_id: TraceId,
    pub arguments: Value,
}

/// A line of the log.
#[derive(Clone, Debug, Deserialize)]
pub struct Entry {
    pub time: jiff::Timestamp,
    pub seq: u64,
    #[serde(flatten)]
    pub facts: RecordFields,
    pub hash: String,
}

impl From<Record<'_>> for RecordFields {
    fn from(record: Record<'_>) -> RecordFields {
        let name = |text: &str| shortened(text, MAX_NAME_CHARS).into_owned();
        let text = record.arguments.to_string();
        let arguments = if text.len() <= MAX_ARGUMENT_BYTES && depth(record.arguments) <= 32 {
            record.arguments.clone()
        } else {
            json!({ "cut_from_bytes": text.len(), "beginning": shortened(&text, 2000) })
        };
        RecordFields {
            agent: name(&record.caller.agent),
            user: record.caller.user.as_deref().map(name),
            tool: name(record.tool),
            assets: record.assets.iter().take(MAX_ASSETS).map(|id| name(id)).collect(),
            outcome: record.outcome,
            bytes: record.bytes,
            trace_id: record.trace_id,
            arguments,
        }
    }
}

/// A record adds a level of nesting, so arguments just within the JSON parser's limit would make it unreadable.
fn depth(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl RecordFields {
    /// The approximate length: the digits of the record's number are not yet known.
    pub(super) fn line_length(&self) -> usize {
        printable_json(self).len()
            + r#""time":"2000-01-01T00:00:00.000Z","seq":1000,"#.len()
            + HASH_KEY.len()
            + HASH_DIGITS
            + 2
    }

    /// A record of something that the service did without a caller.
    pub(super) fn of_service(tool: &str, outcome: Outcome, arguments: &Value) -> RecordFields {
        let (caller, trace_id) = (&Caller::agent("service"), TraceId::new());
        Record { caller, trace_id, tool, arguments, assets: &[], outcome, bytes: 0 }.into()
    }
}

/// JSON that is safe to print: control characters are written as escapes.
pub(super) fn printable_json(value: &impl Serialize) -> String {
    let text = serde_json::to_string(value).expect("records have only text for keys");
    if !text.contains(is_invisible) {
        return text;
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_invisible(c) {
            escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// The end of the chain: a record's number and its hash, which covers every record before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub seq: u64,
    pub hash: String,
}

impl Head {
    pub(super) fn of_empty_log() -> Head {
        Head { seq: 0, hash: "0".repeat(HASH_DIGITS) }
    }

    /// Appends the next record's line to `lines`, and becomes that record's head.
    pub(super) fn extend(&mut self, time: Time, facts: &RecordFields, lines: &mut String) {
        let (start, facts) = (lines.len(), printable_json(facts));
        self.seq += 1;
        *lines += &format!(r#"{{"time":"{time}","seq":{},{}"#, self.seq, &facts[1..facts.len() - 1]);
        self.hash = self.hash_after(&lines.as_bytes()[start..]);
        lines.extend([HASH_KEY, &self.hash, "\"}\n"]);
    }

    pub(super) fn hash_after(&self, covered: &[u8]) -> String {
        let mut hash = digest::Context::new(&digest::SHA256);
        hash.update(self.hash.as_bytes());
        hash.update(covered);
        hex::encode(hash.finish())
    }

    /// The unverified number and hash that a line states, and the bytes that its hash covers.
    pub(super) fn claimed_by(line: &[u8]) -> Option<(Head, &[u8])> {
        let text = std::str::from_utf8(line).ok()?.strip_suffix("\"}")?;
        let (before, hash) = text.split_at_checked(text.len().checked_sub(HASH_DIGITS)?)?;
        let covered = before.strip_suffix(HASH_KEY)?;
        let (seq, _) = covered.split_once(r#","seq":"#)?.1.split_once(',')?;
        let seq = seq.parse::<i64>().ok()?.try_into().ok()?;
        Some((Head { seq, hash: hash.into() }, covered.as_bytes()))
    }
}

/// A line's time as text. Comparing these bytes compares the times.
pub(super) fn time_of(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(br#"{"time":""#)?.get(.."2000-01-01T00:00:00.000Z".len())
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, self.hash)
    }
}

/// A head that was kept elsewhere: `SEQ:HASH`, or the hash alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownHead {
    pub seq: Option<u64>,
    pub hash: String,
}

impl FromStr for KnownHead {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<KnownHead, Self::Err> {
        const FORM: &str =
            "a head is a record's number, a colon and 64 hexadecimal digits, or the digits alone";
        let (seq, hash) = match text.trim().split_once(':') {
            Some((seq, hash)) => (Some(seq.parse().map_err(|_| FORM)?), hash),
            None => (None, text.trim()),
        };
        hex::decode_to_slice(hash, &mut [0; HASH_DIGITS / 2]).map_err(|_| FORM)?;
        Ok(KnownHead { seq, hash: hash.to_ascii_lowercase() })
    }
}
