//! Getting a call whose `arguments` are not an object past the library, which would refuse it unrecorded.
//!
//! Some clients send `null` for none, and models send text or a list. The toolbox takes the first, and gives
//! the others a tool error and an audit record, so the value travels to it in `_meta`.

use serde_json::{Map, Value};

pub(super) const SET_ASIDE: &str = "tagbridge/arguments";

/// The message to pass on in place of this one, if it is such a call.
pub(super) fn set_aside(message: &[u8]) -> Option<Vec<u8>> {
    let mut message: Value = serde_json::from_slice(message).ok()?;
    if message["method"] != "tools/call" {
        return None;
    }
    let params = message.get_mut("params")?.as_object_mut()?;
    let odd = params.remove("arguments").filter(|arguments| !arguments.is_object())?;
    params.entry("_meta").or_insert(Map::new().into()).as_object_mut()?.insert(SET_ASIDE.to_owned(), odd);
    serde_json::to_vec(&message).ok()
}
