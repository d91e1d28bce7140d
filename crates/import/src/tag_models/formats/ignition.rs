//! An Ignition tag export: folders, user-defined types with inheritance, and their parameters.

mod alarms;
mod properties;
mod tag;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use indexmap::IndexMap;
use serde_json::Value;

use self::properties::{Layers, Parameters};
use self::tag::Place;
use super::json::{field, items, text};
use super::options::ImportOptions;
use crate::tag_models::keys::{self, Key, Keys};
use crate::tag_models::names::snake_case;
use crate::tag_models::notes::Topic;
use crate::tag_models::outline::{MAX_POINTS, Outline, Role};

const MAX_DEPTH: usize = 50;
/// Where Ignition's own OPC UA server shows its tag providers.
const TAGS_NAMESPACE: &str = "urn:inductiveautomation:ignition:opcua:tags";

pub fn is_export(document: &Value) -> bool {
    items(document).iter().any(|top| field(top, "tagType").or(field(top, "tags")).is_some())
}

fn members(node: &Value) -> &[Value] {
    field(node, "tags").map_or(&[], items)
}

fn has_tag_type(node: &Value, tag_type: &str) -> bool {
    text(node, "tagType").is_some_and(|written| written.eq_ignore_ascii_case(tag_type))
}

fn is_provider(document: &Value) -> bool {
    document.is_object() && (has_tag_type(document, "Provider") || text(document, "name").is_none())
}

fn top_level(document: &Value) -> &[Value] {
    if is_provider(document) { members(document) } else { items(document) }
}

pub fn defines_types(document: &Value) -> bool {
    let mut types = HashMap::default();
    find_types(top_level(document), "", &mut types);
    !types.is_empty()
}

/// `all` are the exports of the import, any of which may define this one's types.
pub fn read(document: &Value, all: &[&Value], options: &ImportOptions, outline: &mut Outline) -> Result<()> {
    let tops = top_level(document);
    let provider =
        format!("[{}]", text(document, "name").filter(|_| is_provider(document)).unwrap_or("default"));
    let prefix = options.node_prefix.clone().unwrap_or_else(|| format!("nsu={TAGS_NAMESPACE};s={provider}"));
    let mut types = HashMap::default();
    all.iter().chain([&document]).for_each(|export| find_types(top_level(export), "", &mut types));
    let first = outline.points.len();
    let mut walk =
        Walk { types, outline, prefix: &prefix, through_ignition: options.through_ignition, visits: 0 };
    let parameters = &Parameters::default();
    let root = Place { folder: None, path: String::new(), parameters, in_instance: false, depth: 0 };
    for top in tops {
        walk.visit(vec![top], &root)?;
    }

    let points = &mut outline.points[first..];
    if points.iter().any(|point| point.keys.contains_key(&Key::Server)) {
        for point in points.iter_mut() {
            point.keys.entry(Key::Server).or_insert_with(|| "ignition".into());
        }
    }
    if options.node_prefix.is_none()
        && points
            .iter()
            .any(|point| keys::text(&point.keys, Key::Node).is_some_and(|node| node.starts_with(&prefix)))
    {
        outline.add_var("ignition", TAGS_NAMESPACE, None);
        let review = "the tag provider, then any folders above the exported one; Ignition must expose its tag providers";
        outline.add_var("provider", &provider, Some(review));
    }
    Ok(())
}

/// Collects each type definition under its path below `_types_`, and under its name alone.
fn find_types<'a>(nodes: &'a [Value], path: &str, types: &mut HashMap<String, &'a Value>) {
    for node in nodes {
        let name = text(node, "name").unwrap_or_default().to_lowercase();
        if has_tag_type(node, "UdtType") {
            types.insert(format!("{path}{name}"), node);
            types.entry(name).or_insert(node);
        } else if has_tag_type(node, "Folder") {
            let path = if name == "_types_" { String::new() } else { format!("{path}{name}/") };
            find_types(members(node), &path, types);
        }
    }
}

struct Walk<'a> {
    types: HashMap<String, &'a Value>,
    outline: &'a mut Outline,
    prefix: &'a str,
    through_ignition: bool,
    visits: usize,
}

impl<'a> Walk<'a> {
    /// Adds a tag, folder or instance. `layers` are its definitions in its types and then in its instances. Each
    /// overrides those before it.
    fn visit(&mut self, mut layers: Vec<&'a Value>, place: &Place) -> Result<()> {
        let name = Layers(&layers).text("name").unwrap_or_default();
        let path = format!("{}{name}", place.path);
        self.visits += 1;
        ensure!(
            place.depth < MAX_DEPTH,
            "{} nests deeper than the limit of {MAX_DEPTH} levels; does a type contain itself?",
            tagbridge_core::text::shortened(&path, 80)
        );
        ensure!(self.visits <= MAX_POINTS, "its types expand to more than the limit of {MAX_POINTS} tags");
        let kind = Layers(&layers).text("tagType").unwrap_or("AtomicTag").to_lowercase();
        if kind == "udttype" || name == "_types_" {
            return Ok(());
        } else if name.is_empty() {
            self.outline.notes.left_out("tags without a name", format!("in {path}"));
            return Ok(());
        } else if Layers(&layers).get("enabled") == Some(&Value::Bool(false)) {
            self.outline.notes.left_out("disabled in Ignition", path);
            return Ok(());
        }
        let is_instance = kind == "udtinstance";
        if !is_instance && kind != "folder" {
            let own_node = format!("{}{path}", self.prefix);
            tag::add(Layers(&layers), name, own_node, place, self.through_ignition, self.outline);
            return Ok(());
        }

        let (mut keys, mut parameters) = (Keys::new(), None);
        if is_instance {
            let type_id = Layers(&layers).text("typeId");
            layers.splice(..0, self.type_chain(type_id, &path)?);
            parameters = Some(properties::parameters(&layers, name, place.parameters));
            let type_name = type_id.and_then(|id| id.rsplit('/').next()).map(snake_case);
            let documentation = parameters
                .as_ref()
                .and_then(|parameters| Layers(&layers).filled("documentation", parameters));
            keys = keys::collect([
                (Key::Type, type_name.map(Into::into)),
                (Key::Description, documentation.map(Into::into)),
            ]);
        }
        let role = if place.in_instance { Role::Part } else { Role::Equipment };
        let inside = Place {
            folder: Some(self.outline.add_folder(place.folder, name, role, keys)),
            path: path + "/",
            parameters: parameters.as_ref().unwrap_or(place.parameters),
            in_instance: place.in_instance || is_instance,
            depth: place.depth + 1,
        };
        let mut by_name: IndexMap<String, Vec<&Value>> = IndexMap::new();
        for member in layers.into_iter().flat_map(members) {
            by_name.entry(text(member, "name").unwrap_or_default().to_lowercase()).or_default().push(member);
        }
        // Ignition exports them in no particular order.
        by_name.sort_keys();
        by_name.into_values().try_for_each(|layers| self.visit(layers, &inside))
    }

    /// Returns the definitions of a type's ancestors, from the top down, and then its own.
    fn type_chain(&mut self, mut type_id: Option<&'a str>, instance: &str) -> Result<Vec<&'a Value>> {
        let mut type_chain = Vec::new();
        while let Some(id) = type_id {
            ensure!(type_chain.len() < MAX_DEPTH, "the type {id} inherits from itself");
            let path = id.rsplit("_types_/").next().unwrap_or(id).to_lowercase();
            let Some(definition) = self.types.get(&path).or_else(|| self.types.get(path.rsplit('/').next()?))
            else {
                let message = format!(
                    "the type {id} is not in the export, so kinds, units and members may be missing; give the export of _types_ too"
                );
                self.outline.notes.add(Topic::Unmatched, &message, instance);
                break;
            };
            type_chain.insert(0, *definition);
            type_id = text(definition, "typeId");
        }
        Ok(type_chain)
    }
}
