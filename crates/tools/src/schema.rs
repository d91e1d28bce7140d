//! Generates strict JSON Schemas, and removes the keywords that only cost an agent tokens.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

pub type Object = serde_json::Map<String, Value>;

pub(super) fn input<T: JsonSchema>() -> Object {
    generate::<T>(
        SchemaSettings::draft2020_12()
            .for_deserialize()
            .with_transform(RecursiveTransform(drop_null))
            .with_transform(RecursiveTransform(forbid_other_fields)),
    )
}

pub(super) fn output<T: JsonSchema>() -> Object {
    let unbounded = |schema: &mut Schema| drop(schema.remove("minimum"));
    let settings =
        SchemaSettings::draft2020_12().for_serialize().with_transform(RecursiveTransform(unbounded));
    let mut schema = generate::<T>(settings);
    schema.insert("additionalProperties".into(), false.into());
    schema
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Object {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let generator = settings.with_transform(RecursiveTransform(tighten)).into_generator();
    let mut root = std::mem::take(generator.into_root_schema_for::<T>().ensure_object());
    root.shift_remove("description");
    root.entry("properties").or_insert_with(|| Object::new().into());
    root
}

fn tighten(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    // Formats such as `uint32` are Rust's, and strict validators refuse them.
    schema.retain(|key, value| !matches!(key.as_str(), "title" | "format") && !value.is_null());
    if schema.get("additionalProperties") == Some(&Value::Bool(true)) {
        schema.shift_remove("additionalProperties");
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

fn forbid_other_fields(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    let is_combined = ["oneOf", "anyOf", "allOf"].iter().any(|key| schema.contains_key(*key));
    if schema.contains_key("properties") && !is_combined {
        schema.entry("additionalProperties").or_insert(false.into());
    }
}

/// Removes `null` from an argument's types. An optional argument is simply left out, and more model providers accept a
/// single `type` than a list of types.
fn drop_null(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = &types[..] {
            schema["type"] = only.clone();
        }
    }
}
