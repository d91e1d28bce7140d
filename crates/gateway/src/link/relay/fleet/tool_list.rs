//! The fleet's list of tools, and its own tool `list_sites`.

use std::sync::Arc;

use serde_json::{Value, json};
use tagbridge_tools::{Entry, Risk, Spec};

use super::visibility::{GrantedTools, VisibleSites, unnamed_sites};
use super::{Fleet, JsonObject, LIST_SITES, merge};

impl Fleet {
    pub(super) async fn list_sites(&self) -> Value {
        let row = |(site, granted): (String, GrantedTools)| match granted {
            Ok(_) => json!({ "site": site, "online": true }),
            Err(why) => json!({ "site": site, "online": false, "problem": why.to_string() }),
        };
        let VisibleSites { named, unnamed } = self.visible_sites().await;
        let mut listed =
            json!({ "sites": named.into_iter().map(row).collect::<Vec<_>>(), "complete": unnamed == 0 });
        if unnamed > 0 {
            listed["left_out"] = unnamed_sites(unnamed).into();
        }
        listed
    }

    /// Lists each tool that at least one site grants the caller. Gateways cache this list for a long time, so a site
    /// that does not answer is assumed to grant every tool that a `*` rule covers.
    pub(super) async fn tools(&self) -> Vec<Spec> {
        let VisibleSites { named, unnamed } = self.visible_sites().await;
        let grants = Vec::from_iter(
            named.into_iter().map(|(_, granted)| granted).chain((unnamed > 0).then_some(Ok(None))),
        );
        let is_granted = |entry: &&Entry| {
            grants.iter().any(|granted| match granted {
                Ok(Some(tools)) => tools.iter().any(|tool| tool == entry.name),
                _ => !tagbridge_tools::access::NAMED_ONLY.contains(&entry.name),
            })
        };
        std::iter::once(list_sites()).chain(Entry::all().iter().filter(is_granted).map(with_site)).collect()
    }
}

fn object(schema: Value) -> Arc<JsonObject> {
    Arc::new(rmcp::model::object(schema))
}

fn list_sites() -> Spec {
    let site = json!({ "site": { "type": "string" }, "online": { "type": "boolean" }, "problem": { "type": "string" } });
    Spec {
        name: LIST_SITES,
        title: "List sites",
        description: "Read-only. Start here: the plants that you may ask, and whether each is online. Every other tool \
                      takes one of them as `site`. Do not use it for the health of a plant's data.",
        risk: Risk::ReadOnly,
        input_schema: object(json!({ "type": "object", "properties": {}, "additionalProperties": false })),
        output_schema: object(json!({
            "type": "object",
            "properties": {
                "sites": { "type": "array", "items": { "type": "object", "properties": site, "required": ["site", "online"] } },
                "complete": { "type": "boolean" },
                "left_out": { "type": "string" },
            },
            "required": ["sites", "complete"],
        })),
    }
}

fn with_site(entry: &Entry) -> Spec {
    let spec = entry.spec(Vec::new());
    let (mut input, mut output) = (json!(spec.input_schema), json!(spec.output_schema));
    input["properties"]["site"] = json!({ "type": "string" });
    let required = input["required"].as_array().into_iter().flatten().cloned();
    input["required"] = std::iter::once("site".into()).chain(required).collect::<Vec<Value>>().into();
    relax_schema(&mut output);
    if let Some(rule) = merge::rule_for(entry.name) {
        input["properties"]["site"]["description"] = "A site, or * for all at once.".into();
        output["properties"][rule.rows]["items"]["properties"]["site"] = json!({ "type": "string" });
        output["properties"]["sites_missing"] = json!({ "type": "array", "items": { "type": "object" } });
    }
    Spec { input_schema: object(input), output_schema: object(output), ..spec }
}

/// Removes `required` and `additionalProperties: false` at every level. Clients check a result against its schema, and
/// a site on another release may return fewer or more fields than ours.
fn relax_schema(schema: &mut Value) {
    match schema {
        Value::Object(keys) => {
            keys.retain(|key, value| match key.as_str() {
                "required" => !value.is_array(),
                "additionalProperties" => value != false,
                _ => true,
            });
            keys.values_mut().for_each(relax_schema);
        }
        Value::Array(schemas) => schemas.iter_mut().for_each(relax_schema),
        _ => {}
    }
}
