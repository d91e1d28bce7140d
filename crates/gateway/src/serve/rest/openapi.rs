//! The OpenAPI 3.1 document, made from the tools that one caller may use.

use serde_json::{Map, Value, json};
use tagbridge_tools::{Risk, Spec};

const FAILURES: [(&str, &str); 9] = [
    ("400", "The arguments are wrong. The message names the fault and the valid choices."),
    ("403", "No access rule grants this tool to the caller."),
    ("404", "There is no such asset, tag or site, or none that the caller may see."),
    ("408", "The body did not arrive in time."),
    ("413", "The body is too large."),
    ("429", "Too many calls. Wait as long as Retry-After says."),
    ("502", "The site's answer was lost or could not be read."),
    ("503", "The site is offline, or cannot answer now."),
    ("504", "The site did not answer in time."),
];

fn json_of(schema: impl serde::Serialize) -> Value {
    json!({ "application/json": { "schema": schema } })
}

/// Allows null for each optional property. Generated clients send null for an argument that is left out, and the tools
/// accept that.
fn with_nulls(mut schema: Value) -> Value {
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    for (name, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten()
    {
        *property = with_nulls(property.take());
        if required.iter().all(|needed| needed != name) {
            *property = json!({ "anyOf": [property.take(), { "type": "null" }] });
        }
    }
    schema
}

fn operation(tool: &Spec) -> Value {
    let risk_class = match tool.risk {
        Risk::ReadOnly => "Read-only",
        Risk::StagedWrite => "Staged write",
        Risk::SendsOut => "Sends data out",
    };
    let mut responses =
        json!({ "200": { "description": "The result.", "content": json_of(&tool.output_schema) } });
    if tool.input_schema["properties"].get("chart").is_some() {
        responses["200"]["description"] =
            "The result or, with `chart` and `Accept: image/png`, its chart.".into();
        responses["200"]["content"]["image/png"] = json!({});
    }
    for status in FAILURES.map(|(status, _)| status).into_iter().chain(["401"]) {
        responses[status] = json!({ "$ref": format!("#/components/responses/{status}") });
    }
    json!({ "post": {
        "operationId": tool.name,
        "summary": tool.title,
        "description": tool.description,
        "tags": [risk_class],
        "requestBody": { "required": tool.input_schema.contains_key("required"), "content": json_of(with_nulls(json!(tool.input_schema))) },
        "responses": responses,
    }})
}

pub(crate) fn document(base: &str, tools: &[Spec]) -> Value {
    let paths: Map<_, _> =
        tools.iter().map(|tool| (format!("/api/tools/{}", tool.name), operation(tool))).collect();
    let failure = json_of(json!({ "$ref": "#/components/schemas/Failure" }));
    let described = |(status, meaning): (&str, &str)| {
        (status.to_owned(), json!({ "description": meaning, "content": failure }))
    };
    let mut responses: Map<_, _> = FAILURES.into_iter().map(described).collect();
    responses.insert("401".into(), json!({ "description": "The bearer token is missing or not valid." }));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "tagbridge",
            "version": tagbridge_core::VERSION,
            "description": "The tools that this caller may use at this site. A W3C traceparent header ties a call \
                            to its audit record.",
        },
        "servers": [{ "url": base }],
        "security": [{ "bearer": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } },
            "responses": responses,
            "schemas": { "Failure": {
                "type": "object",
                "required": ["error"],
                "properties": { "error": {
                    "type": "object",
                    "required": ["code", "message"],
                    "properties": { "code": { "type": ["string", "integer"] }, "message": { "type": "string" } },
                }},
            }},
        },
    })
}
