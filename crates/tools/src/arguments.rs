//! Checks a call's arguments against the tool's schema, with messages that let an agent correct them.
//!
//! A language model cannot correct what its MCP host does to a call. So this module accepts what real hosts send: a
//! value as a string of JSON, an empty string or a `null` for an optional argument, and a few fields that the host
//! adds.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tagbridge_core::text::{backticked, shortened};

use super::schema::{self, Object};
use super::{ToolError, ToolErrorKind};

/// These two limits apply to an argument whose schema sets no limit of its own.
const MAX_TEXT_CHARS: u64 = 1_000;
const MAX_LIST_ITEMS: u64 = 200;

/// n8n adds these to the arguments of every call.
const HOST_FIELDS: [&str; 4] = ["toolCallId", "sessionId", "action", "chatInput"];

/// Returns the arguments converted to the schema's types, or an error that says which one is wrong.
pub fn checked(schema: &Object, given: &Value) -> Result<Object, ToolError> {
    match &*unquoted("object", given) {
        Value::Null => check_object("", schema, &Object::new()),
        Value::Object(given) => check_object("", schema, given),
        other => Err(wrong_type("The arguments", "object", other)),
    }
}

/// Parses a string as JSON, unless the schema's type is `string`. So `"20"` becomes 20 for an integer, and stays `"20"`
/// for a search query.
fn unquoted<'a>(schema_type: &str, value: &'a Value) -> Cow<'a, Value> {
    let text = value.as_str().filter(|_| schema_type != "string");
    text.and_then(|text| serde_json::from_str(text).ok()).map_or(Cow::Borrowed(value), Cow::Owned)
}

/// Checks the arguments against the schema of `T`, and deserialises them.
pub(crate) fn parse<T: DeserializeOwned + JsonSchema>(given: &Value) -> Result<T, ToolError> {
    typed(checked(&schema::input::<T>(), given)?)
}

pub(super) fn typed<T: DeserializeOwned>(arguments: Object) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|mistake| {
        let problem = mistake.inner().to_string();
        ToolError::invalid(format!("`{}`: {}.", mistake.path(), shortened(&problem, 300)))
    })
}

fn check_object(prefix: &str, schema: &Object, given: &Object) -> Result<Object, ToolError> {
    let Some(Value::Object(properties)) = schema.get("properties") else { return Ok(given.clone()) };
    let required =
        schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let mut kept = Object::new();
    for (name, value) in given {
        let path = format!("{prefix}{name}");
        let Some(property) = properties.get(name) else {
            if prefix.is_empty() && HOST_FIELDS.contains(&name.as_str()) {
                continue;
            }
            let problem = format!("There is no argument {}", backticked(&path));
            let names = properties.keys().map(String::as_str);
            return Err(ToolError::with_choices(ToolErrorKind::Invalid, problem, name, names));
        };
        let value = unquoted(property["type"].as_str().unwrap_or("string"), value);
        let is_blank = *value == "" && required.clone().all(|needed| needed != name);
        if !value.is_null() && !is_blank {
            kept.insert(name.clone(), check(&path, property, &value)?);
        }
    }
    let missing: Vec<_> =
        required.filter(|name| !kept.contains_key(*name)).map(|name| format!("`{prefix}{name}`")).collect();
    match missing.len() {
        0 => Ok(kept),
        1 => Err(ToolError::invalid(format!("The required argument {} is missing.", missing[0]))),
        _ => {
            Err(ToolError::invalid(format!("These required arguments are missing: {}.", missing.join(", "))))
        }
    }
}

fn check(path: &str, schema: &Value, value: &Value) -> Result<Value, ToolError> {
    match (schema["type"].as_str(), value) {
        (Some("string"), Value::String(text)) => check_string(path, schema, text).map(Value::from),
        (Some(kind @ ("integer" | "number")), Value::Number(number)) => {
            let x = number.as_f64().unwrap_or(f64::NAN);
            if kind == "integer" && x.fract() != 0.0 {
                return Err(wrong_type(&backticked(path), kind, value));
            }
            let (least, most) = (schema["minimum"].as_f64(), schema["maximum"].as_f64());
            if least.is_some_and(|least| x < least) || most.is_some_and(|most| x > most) {
                let bounds = [least.map(|n| format!("at least {n}")), most.map(|n| format!("at most {n}"))];
                let bounds = bounds.into_iter().flatten().collect::<Vec<_>>().join(" and ");
                return Err(ToolError::invalid(format!("`{path}` is {number}, and must be {bounds}.")));
            }
            // JSON Schema counts 200.0 as an integer.
            Ok(if kind == "integer" && number.is_f64() { (x as i64).into() } else { value.clone() })
        }
        (Some("array"), Value::Array(items)) => {
            check_length(path, items.len(), schema["maxItems"].as_u64().unwrap_or(MAX_LIST_ITEMS), "items")?;
            let items = items.iter().enumerate();
            items.map(|(at, item)| check(&format!("{path}[{at}]"), &schema["items"], item)).collect()
        }
        (Some("object"), Value::Object(fields)) => match schema.as_object() {
            Some(schema) => check_object(&format!("{path}."), schema, fields).map(Value::Object),
            None => Ok(value.clone()),
        },
        (None, _) | (Some("boolean"), Value::Bool(_)) => Ok(value.clone()),
        (Some("object"), _) if schema["properties"].is_object() => {
            let names = schema["properties"].as_object().into_iter().flat_map(Object::keys);
            let fields = names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
            Err(wrong_type(&backticked(path), &format!("object with the fields {fields}"), value))
        }
        (Some(kind), _) => Err(wrong_type(&backticked(path), kind, value)),
    }
}

/// For an enumeration it ignores letter case, and returns the choice as the schema spells it.
fn check_string<'a>(path: &str, schema: &'a Value, text: &'a str) -> Result<&'a str, ToolError> {
    let length = text.chars().count();
    check_length(path, length, schema["maxLength"].as_u64().unwrap_or(MAX_TEXT_CHARS), "characters")?;
    if let Some(least) = schema["minLength"].as_u64().filter(|least| (length as u64) < *least) {
        return Err(ToolError::invalid(format!("`{path}` must have {least} or more characters.")));
    }
    let Some(choices) = schema["enum"].as_array() else { return Ok(text) };
    let choices = choices.iter().filter_map(Value::as_str);
    choices.clone().find(|choice| choice.eq_ignore_ascii_case(text)).ok_or_else(|| {
        let problem = format!("`{path}` cannot be {}", backticked(text));
        ToolError::with_choices(ToolErrorKind::Invalid, problem, text, choices)
    })
}

fn check_length(path: &str, length: usize, most: u64, unit: &str) -> Result<(), ToolError> {
    if length as u64 > most {
        return Err(ToolError::invalid(format!("`{path}` has {length} {unit}, and the most is {most}.")));
    }
    Ok(())
}

fn wrong_type(what: &str, kind: &str, value: &Value) -> ToolError {
    let article = if kind.starts_with(['a', 'i', 'o']) { "an" } else { "a" };
    ToolError::invalid(format!("{what} must be {article} {kind}, not {}.", backticked(&value.to_string())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    #[serde(rename_all = "snake_case")]
    enum By {
        Hour,
        Shift,
    }

    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    struct Sample {
        asset_id: String,
        #[schemars(range(min = 2, max = 2000))]
        max_points: Option<u32>,
        by: Option<By>,
        tags: Option<Vec<String>>,
        only_while: Option<Condition>,
    }

    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    struct Condition {
        tag: String,
        state: String,
    }

    fn read(given: Value) -> Result<Sample, String> {
        checked(&crate::schema::input::<Sample>(), &given).and_then(typed).map_err(|fault| fault.message)
    }

    #[test]
    fn nulls_whole_floats_and_letter_case_are_accepted() {
        let sample = read(json!({"asset_id": "P", "max_points": 200.0, "by": "Shift", "tags": null}));
        assert_eq!(
            sample,
            Ok(Sample {
                asset_id: "P".into(),
                max_points: Some(200),
                by: Some(By::Shift),
                tags: None,
                only_while: None
            })
        );
    }

    #[test]
    fn a_call_as_a_host_sends_it_reads_as_the_call_that_was_meant() {
        let meant = json!({"asset_id": "42", "max_points": 20, "tags": ["a"], "only_while": {"tag": "s", "state": "1"}});
        let sent = json!({
            "asset_id": "42", "max_points": "20", "by": "", "tags": r#"["a"]"#, "only_while": r#"{"tag": "s", "state": "1"}"#,
            "toolCallId": "call_1", "sessionId": "s", "action": "sendMessage", "chatInput": "hello",
        });
        let meant = read(meant).unwrap();
        assert_eq!(read(sent.to_string().into()).unwrap(), meant);
        assert_eq!(read(sent).unwrap(), meant);
        assert_eq!(read(json!({"asset_id": "", "max_points": "null", "tags": ""})).unwrap().asset_id, "");
    }

    #[test]
    fn each_mistake_is_named_with_what_would_be_valid() {
        for (given, says) in [
            (json!({}), "`asset_id` is missing"),
            (json!([]), "must be an object"),
            (json!({"asset": "P"}), "no argument `asset`. Valid choices, nearest first: asset_id,"),
            (json!({"asset_id": "P", "max_points": "many"}), "`max_points` must be an integer"),
            (json!({"asset_id": "P", "max_points": "2001"}), "at most 2000"),
            (json!({"asset_id": "P", "only_while": {"action": "x"}}), "no argument `only_while.action`"),
            (json!({"asset_id": 7}), "`asset_id` must be a string, not `7`"),
            (json!({"asset_id": "P", "max_points": 2001}), "at least 2 and at most 2000"),
            (json!({"asset_id": "P", "max_points": 2.5}), "must be an integer"),
            (json!({"asset_id": "P", "by": "shifts"}), "nearest first: shift, hour"),
            (json!({"asset_id": "P", "tags": ["a", 1]}), "`tags[1]` must be a string"),
            (json!({"asset_id": "P", "only_while": "running"}), "an object with the fields `tag`, `state`"),
            (json!({"asset_id": "P".repeat(1001)}), "the most is 1000"),
        ] {
            let message = read(given).unwrap_err();
            assert!(message.contains(says), "{message}");
        }
    }
}
