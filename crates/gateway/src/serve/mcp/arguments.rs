//! Rewrites a malformed call so that it reaches the toolbox. The MCP library would refuse it with no audit record.
//!
//! `arguments` should be an object, but some clients send `null`, and models send text or a list. Such a value is moved
//! into `_meta`. The toolbox then treats `null` as no arguments, and answers the others with a tool error and an audit
//! record. A call with no tool name gets the placeholder name [`NAMELESS`], and its parameters become the arguments.

use serde_json::{Map, Value, json};

pub(super) const MALFORMED_ARGUMENTS: &str = "tagbridge/arguments";
pub(super) const NAMELESS: &str = "tagbridge/nameless";
pub(super) const CALL: &str = "tools/call";

pub(super) struct RewrittenCall {
    pub message: Vec<u8>,
    pub is_nameless: bool,
}

/// Returns the rewritten message, or `None` if this is not a malformed call.
pub(super) fn rewrite_malformed(message: &[u8]) -> Option<RewrittenCall> {
    let mut message: Value = serde_json::from_slice(message).ok()?;
    if message["method"] != CALL {
        return None;
    }
    let params = &mut message["params"];
    let is_nameless = !params["name"].is_string();
    if is_nameless {
        let mut sent = params.as_object_mut().map(std::mem::take).unwrap_or_default();
        let meta = sent.shift_remove("_meta").unwrap_or(Map::new().into());
        *params = json!({ "name": NAMELESS, "arguments": sent, "_meta": meta });
    } else {
        let params = params.as_object_mut()?;
        let malformed = params.remove("arguments").filter(|arguments| !arguments.is_object())?;
        params
            .entry("_meta")
            .or_insert(Map::new().into())
            .as_object_mut()?
            .insert(MALFORMED_ARGUMENTS.to_owned(), malformed);
    }
    Some(RewrittenCall { message: serde_json::to_vec(&message).ok()?, is_nameless })
}
