//! The `opcua` and `opcua_listener` inputs of a Telegraf configuration.

use anyhow::{Result, anyhow, ensure};
use indexmap::IndexMap;
use tagbridge_model::toml_file::parse_duration;
use tagbridge_model::{Node, Published, Unit};
use toml::Value;

use super::node_list::{self, ListedNode};
use crate::tag_models::keys::{self, Key, Keys};
use crate::tag_models::notes::DEADBANDS;
use crate::tag_models::outline::{Outline, kind_of_type};

const PLUGINS: [&str; 2] = ["opcua", "opcua_listener"];
/// The names of Telegraf's tags that describe a value, and so do not name an asset.
const UNIT_TAGS: [&str; 3] = ["unit", "units", "uom"];
const DESCRIPTION_TAG: &str = "description";

fn list<'a>(table: &'a Value, name: &str) -> &'a [Value] {
    table.get(name).map_or(&[], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}

fn text<'a>(table: &'a Value, name: &str) -> Option<&'a str> {
    table.get(name)?.as_str().filter(|text| !text.is_empty())
}

pub fn read(document: &str, outline: &mut Outline) -> Result<()> {
    // The parser's own message shows the line, which may have a password in it.
    let config = document.parse::<toml::Table>().map_err(|error| {
        let before = document.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|byte| *byte == b'\n').count();
        anyhow!("line {}: it is not TOML as Telegraf reads it: {}", line + 1, error.message())
    })?;
    let all = config.get("inputs").cloned().unwrap_or(toml::Table::new().into());
    let inputs: Vec<_> = PLUGINS.iter().flat_map(|plugin| list(&all, plugin)).collect();
    ensure!(
        !inputs.is_empty(),
        "it is TOML, but has no [[inputs.opcua]] or [[inputs.opcua_listener]] of Telegraf"
    );
    let plugins = all.as_table().into_iter().flat_map(toml::Table::keys);
    for other in plugins.filter(|name| !PLUGINS.contains(&name.as_str())) {
        outline.notes.left_out("Telegraf's inputs other than OPC UA", other);
    }
    let mut nodes = Vec::new();
    for input in inputs {
        let url = text(input, "endpoint").unwrap_or("opc.tcp://localhost:4840");
        for name in ["events", "browse"].into_iter().filter(|name| input.get(name).is_some()) {
            outline.notes.left_out("settings of Telegraf that list no variables", name);
        }
        for group in [input].into_iter().chain(list(input, "group")) {
            let metric = text(group, "name").or(text(input, "name")).filter(|name| !PLUGINS.contains(name));
            for listed in list(group, "nodes") {
                let name = text(listed, "name");
                let Some(node) = node(listed, group) else {
                    let message = "not a node id, or one with an environment variable";
                    outline.notes.left_out(message, name.unwrap_or("(no name)"));
                    continue;
                };
                let monitoring = listed.get("monitoring_params");
                if monitoring.is_some_and(|it| it.get("data_change_filter").is_some()) {
                    outline.notes.left_out(DEADBANDS, node.to_string());
                }
                let sampling = monitoring
                    .into_iter()
                    .chain([group])
                    .find_map(|it| parse_duration(text(it, "sampling_interval")?));
                let tags = tags(listed, group);
                let groups = metric.into_iter().chain(asset_names(&tags)).collect();
                // Where every field is called `value`, the node's identifier makes a better name.
                let name = name.filter(|name| !["value", "val"].contains(name));
                nodes.push(ListedNode { url, groups, name, node, sampling, keys: described(listed, &tags) });
            }
        }
    }
    node_list::add(nodes, outline);
    Ok(())
}

/// A node takes the namespace and the identifier type of its group, unless it has its own.
fn node(listed: &Value, group: &Value) -> Option<Node> {
    let part = |table: &Value, name| {
        text(table, name).map(str::to_owned).or_else(|| Some(table.get(name)?.as_integer()?.to_string()))
    };
    let namespace = |table: &Value| {
        let uri = part(table, "namespace_uri").map(|uri| format!("nsu={}", uri.replace(';', "%3B")));
        uri.or_else(|| Some(format!("ns={}", part(table, "namespace")?)))
    };
    let id = part(listed, "id").or_else(|| {
        let kind = part(listed, "identifier_type").or_else(|| part(group, "identifier_type"))?;
        Some(format!(
            "{};{kind}={}",
            namespace(listed).or_else(|| namespace(group))?,
            part(listed, "identifier")?
        ))
    })?;
    id.parse().ok().filter(|_| !id.contains("${"))
}

/// Telegraf's tags of a node, with those of its group.
fn tags<'a>(listed: &'a Value, group: &'a Value) -> IndexMap<&'a str, &'a str> {
    let mut tags = IndexMap::new();
    for table in [group, listed] {
        // Older configurations write `tags = [["device", "pump1"]]`.
        let pairs =
            list(table, "tags").iter().filter_map(|pair| Some((pair.get(0)?.as_str()?, pair.get(1)?)));
        let named = table.get("default_tags").and_then(Value::as_table).into_iter().flatten();
        let all = pairs.chain(named.map(|(name, value)| (name.as_str(), value)));
        tags.extend(all.filter_map(|(name, value)| Some((name, value.as_str()?))));
    }
    tags
}

/// A tag `unit` may also name a process unit, such as `U100`.
fn unit(name: &str, value: &str) -> Option<Unit> {
    let unit = Unit::new(value);
    (UNIT_TAGS.contains(&name) && (name != "unit" || unit.code().is_some())).then_some(unit)
}

/// Telegraf tells devices apart by tags such as `device = "pump1"`, so their values become assets.
fn asset_names<'a>(tags: &IndexMap<&str, &'a str>) -> Vec<&'a str> {
    let places = tags.iter().filter(|(name, value)| **name != DESCRIPTION_TAG && unit(name, value).is_none());
    places.map(|(_, value)| *value).take(8).collect()
}

/// Telegraf 1.16 had a `data_type` and a `description` for each node.
fn described(listed: &Value, tags: &IndexMap<&str, &str>) -> Keys {
    let kind = text(listed, "data_type").and_then(kind_of_type).unwrap_or_default();
    let unit = tags.iter().find_map(|(name, value)| unit(name, value));
    let mut keys = keys::published(kind, &Published { unit, ..Published::default() });
    let description = text(listed, "description").or(tags.get(DESCRIPTION_TAG).copied());
    keys.extend(keys::collect([(Key::Description, description.map(Into::into))]));
    keys
}
