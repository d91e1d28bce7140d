//! Rewrites a malformed call so that it reaches the toolbox. The MCP library would refuse it with no audit record.
//!
//! For `arguments`, some clients send `null` for none, and models send text or a list. The toolbox takes the first, and
//! gives the others a tool error and an audit record, so the value travels to it in `_meta`. A call that names no tool
//! travels under a name that no tool has, with its parameters as the arguments.

use serde_json::{Map, Value, json};

pub(super) const MALFORMED_ARGUMENTS: &str = "tagbridge/arguments";
pub(super) const NAMELESS: &str = "tagbridge/nameless";
pub(super) const CALL: &str = "tools/call";

pub(super) struct RewrittenCall {
    pub message: Vec<u8>,
    pub is_nameless: bool,
}

/// The message to pass on in place of this one, if it is such a call.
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
