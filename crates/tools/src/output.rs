//! Gaps, limits and numbers, as every result shows them.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tagbridge_core::series::Sample;
use tagbridge_model::{Kind, Tag};

use crate::ToolError;

/// The schema of a list whose rows another tool describes. `tools/list` has no room to repeat their fields.
pub(crate) type Rows = Vec<serde_json::Map<String, Value>>;

// A number, a decimal string where JavaScript would round it, or null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(extend("type" = ["number", "string", "null"]))]
pub struct Number(pub Value);

// A sample's value. A state is given by its name, and a bad value is null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(extend("type" = ["number", "string", "boolean", "null"]))]
pub struct Reading(pub Value);

impl Reading {
    pub fn of(tag: &Tag, sample: &Sample) -> Reading {
        sample.shown_value().map(|value| Reading::of_value(tag, value)).unwrap_or_default()
    }

    pub fn of_value(tag: &Tag, value: &tagbridge_core::series::Value) -> Reading {
        Reading(if tag.kind == Kind::State { tag.state_name(value).into() } else { value.to_json() })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct GapOutput {
    pub start: String,
    pub end: String,
    #[schemars(with = "String")]
    pub reason: tagbridge_core::series::GapReason,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct LimitsOutput(pub serde_json::Map<String, Value>);

pub(crate) fn to_json(result: impl Serialize) -> Result<Value, ToolError> {
    serde_json::to_value(result)
        .map_err(|cause| ToolError::unavailable("The result could not be written", cause))
}

/// The number of bytes that a value takes as JSON.
pub(crate) fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

pub fn unit_of(tag: &Tag) -> Option<String> {
    tag.unit.as_ref().map(ToString::to_string)
}

/// A tag's name with its asset, such as `P-2301/flow`.
pub fn full_name(tag: &Tag) -> String {
    format!("{}/{}", tag.asset_id, tag.name)
}

/// Lists the full names of the first five tags, and says how many more there are.
pub fn tag_list(tags: &[&Tag]) -> String {
    const NAMED: usize = 5;
    let names = tags.iter().take(NAMED).map(|tag| full_name(tag)).collect::<Vec<_>>().join(", ");
    if tags.len() > NAMED { format!("{names} and {} more", tags.len() - NAMED) } else { names }
}
