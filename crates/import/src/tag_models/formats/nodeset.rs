//! A NodeSet2 file as the address space that it describes.

mod structures;
mod values;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use indexmap::IndexMap;
use tagbridge_core::text::quoted;
use tagbridge_model::{Identifier, Namespace, Node, Published};

use self::values::Content;
use super::xml::{self, Element};
use crate::tag_models::outline::MAX_POINTS;
use crate::tag_models::space::{AddressSpace, Class, NodeAttributes, SpaceNode};
use crate::tag_models::tree;

/// The limit allows for a few property nodes for each tag.
const MAX_NODES: usize = 4 * MAX_POINTS;
const HAS_TYPE_DEFINITION: u32 = 40;
const HAS_SUBTYPE: u32 = 45;
const HAS_PROPERTY: u32 = 46;
/// The reference types that make one node the parent of another: Organizes, Aggregates, HasProperty, HasComponent,
/// HasOrderedComponent, HasAddIn and HasStructuredComponent.
const CONTAINS: [u32; 7] = [35, 44, 46, 47, 49, 17604, 24136];

/// The number of a node that OPC UA itself defines.
fn standard(node: &Node) -> Option<u32> {
    match (&node.namespace, &node.identifier) {
        (Namespace::Index(0), Identifier::Numeric(number)) => Some(*number),
        _ => None,
    }
}

struct Entry {
    /// The element's name, such as `UAVariable`.
    class: String,
    name: String,
    description: Option<String>,
    stated_parent: Option<Node>,
    /// Each reference has its type, its target, and whether it points forward.
    references: Vec<(Node, Node, bool)>,
    /// The data type, with the name or alias that the file uses for it.
    data_type: Option<(Node, String)>,
    elements: Option<Option<u32>>,
    readable: bool,
    content: Content,
    /// The fields, if it is a structure's data type.
    members: Vec<Member>,
}

struct Member {
    name: String,
    data_type: Option<Node>,
    /// For an array, its length if that is fixed.
    elements: Option<Option<u32>>,
}

/// For a variable or a field that is an array, its length if that is fixed.
fn elements(element: &Element) -> Option<Option<u32>> {
    let rank = element.attribute("ValueRank").and_then(|rank| rank.parse::<i32>().ok()).unwrap_or(-1);
    let length = element.attribute("ArrayDimensions").and_then(|length| length.parse().ok());
    (rank >= 0).then_some(length.filter(|length| *length > 0))
}

/// The browse names from the Objects folder to a folder that a NodeSet may put its objects in, and not define.
fn path_of_known_folder(node: &Node) -> Option<Vec<String>> {
    let name = match node.to_string().as_str() {
        "i=85" => return Some(Vec::new()),
        "nsu=http://opcfoundation.org/UA/DI/;i=5001" => "DeviceSet",
        "nsu=http://opcfoundation.org/UA/Machinery/;i=1001" => "Machines",
        "nsu=http://www.siemens.com/simatic-s7-opcua;s=ServerInterfaces" => "ServerInterfaces",
        _ => return None,
    };
    Some(vec![name.to_owned()])
}

impl Entry {
    fn path_above(&self) -> Option<Vec<String>> {
        let holders = self.references.iter().filter(|(_, _, forward)| !forward).map(|(_, holder, _)| holder);
        holders.chain(&self.stated_parent).find_map(path_of_known_folder)
    }

    fn target(&self, of_type: u32, forward: bool) -> Option<&Node> {
        let found = self
            .references
            .iter()
            .find(|(kind, _, points)| standard(kind) == Some(of_type) && *points == forward);
        found.map(|(_, target, _)| target)
    }
}

#[derive(Default)]
pub struct NodeSet {
    namespaces: Vec<Namespace>,
    aliases: HashMap<String, String>,
    /// The nodes. Every namespace is given as a URI, except OPC UA's own, which is index 0.
    entries: IndexMap<Node, Entry, foldhash::fast::RandomState>,
}

impl NodeSet {
    pub fn parse(text: &str) -> Result<NodeSet> {
        let mut set = NodeSet::default();
        xml::children(text, "UANodeSet", |element| {
            let children = element.children.iter();
            match element.name.as_str() {
                "NamespaceUris" => set.namespaces.extend(children.map(|uri| match uri.content() {
                    "http://opcfoundation.org/UA/" => Namespace::Index(0),
                    uri => Namespace::Uri(uri.into()),
                })),
                "Aliases" => set.aliases.extend(children.filter_map(|alias| {
                    Some((alias.attribute("Alias")?.to_owned(), alias.content().to_owned()))
                })),
                class if class.starts_with("UA") => set.add(&element)?,
                _ => {}
            }
            Ok(())
        })?;
        Ok(set)
    }

    fn node(&self, written: &str) -> Option<Node> {
        let text = self.aliases.get(written).map_or(written, String::as_str);
        let node: Node = text.parse().ok().or_else(|| values::standard_name(text))?;
        let listed = match node.namespace {
            Namespace::Index(index @ 1..) => self.namespaces.get(usize::from(index) - 1),
            _ => None,
        };
        Some(Node { namespace: listed.cloned().unwrap_or(node.namespace), ..node })
    }

    fn add(&mut self, element: &Element) -> Result<()> {
        ensure!(self.entries.len() < MAX_NODES, "it has more than the limit of {MAX_NODES} nodes");
        let id = element.attribute("NodeId").unwrap_or_default();
        let node = self.node(id).with_context(|| format!("{} is no node id", quoted(id)))?;
        let name = element.attribute("BrowseName").unwrap_or_default();
        // A browse name may start with its namespace index, as in `2:Speed`.
        let name = match name.split_once(':') {
            Some((index, name)) if index.parse::<u16>().is_ok() => name,
            _ => name,
        };
        let reference = |reference: &Element| {
            let forward = !matches!(reference.attribute("IsForward"), Some("false" | "0"));
            Some((
                self.node(reference.attribute("ReferenceType")?)?,
                self.node(reference.content())?,
                forward,
            ))
        };
        let definition = element.child("Definition").into_iter().flat_map(|definition| &definition.children);
        let member = |field: &Element| Member {
            name: field.attribute("Name").unwrap_or_default().to_owned(),
            data_type: field.attribute("DataType").and_then(|id| self.node(id)),
            elements: elements(field),
        };
        let access = ["AccessLevel", "UserAccessLevel"]
            .map(|name| element.attribute(name).and_then(|level| level.parse::<u32>().ok()));
        let entry = Entry {
            class: element.name.clone(),
            name: name.to_owned(),
            description: element.child("Description").map(|text| text.content().to_owned()),
            stated_parent: element.attribute("ParentNodeId").and_then(|id| self.node(id)),
            references: element
                .child("References")
                .iter()
                .flat_map(|all| &all.children)
                .filter_map(reference)
                .collect(),
            data_type: element.attribute("DataType").and_then(|id| Some((self.node(id)?, id.to_owned()))),
            elements: elements(element),
            members: definition.filter(|field| field.attribute("Value").is_none()).map(member).collect(),
            readable: access.into_iter().flatten().all(|level| level & 1 == 1),
            content: Content::of(element),
        };
        self.entries.insert(node, entry);
        Ok(())
    }

    pub fn defines_types(&self) -> bool {
        self.entries.values().any(|entry| entry.class.ends_with("Type"))
    }

    /// The instances of this file. `all` are the files that may define their types, this one among them.
    pub fn space(&self, all: &[&NodeSet]) -> Result<AddressSpace> {
        let types = Types { own: self, all };
        let mut parents: Vec<Option<(usize, bool)>> = vec![None; self.entries.len()];
        for (at, entry) in self.entries.values().enumerate() {
            for (kind, target, forward) in &entry.references {
                let contains =
                    types.with_supertypes(kind).filter_map(standard).find(|kind| CONTAINS.contains(kind));
                if let Some((other, kind)) = self.entries.get_index_of(target).zip(contains) {
                    let (parent, child) = if *forward { (at, other) } else { (other, at) };
                    // A node that is a component of an object and is also organized into a folder stays with the
                    // object.
                    if parents[child].is_none() || kind != CONTAINS[0] {
                        parents[child] = Some((parent, kind == HAS_PROPERTY));
                    }
                }
            }
        }
        let holder = |(found, entry): (&Option<(usize, bool)>, &Entry)| {
            found
                .map(|(parent, _)| parent)
                .or_else(|| self.entries.get_index_of(entry.stated_parent.as_ref()?))
        };
        let holders: Vec<_> = parents.iter().zip(self.entries.values()).map(holder).collect();
        let mut children = vec![Vec::new(); holders.len()];
        for (child, holder) in holders.iter().enumerate() {
            holder.iter().for_each(|holder| children[*holder].push(child));
        }

        let mut space = AddressSpace {
            namespaces: std::iter::once(&Namespace::Index(0)).chain(&self.namespaces).map(uri).collect(),
            ..AddressSpace::default()
        };
        let mut placed = vec![None; holders.len()];
        for at in tree::depth_first(&holders) {
            let parent = holders[at].and_then(|holder| placed[holder]);
            if parent.is_none() && holders[at].is_some() {
                // It belongs to a type or a method.
                continue;
            }
            let Some((node, entry)) = self.entries.get_index(at) else { continue };
            let definition = entry.target(HAS_TYPE_DEFINITION, true);
            let class = match (entry.class.as_str(), definition.and_then(standard)) {
                // Encodings, type dictionaries and namespace metadata describe the model, not the plant.
                (_, Some(69 | 72 | 76 | 11616)) => continue,
                ("UAObject", _) => Class::Object,
                ("UAVariable", kind)
                    if kind == Some(68) || parents[at].is_some_and(|(_, property)| property) =>
                {
                    Class::Property
                }
                ("UAVariable", _) => Class::Variable,
                _ => continue,
            };
            let properties = children[at].iter().map(|child| &self.entries[*child]);
            let has_members =
                children[at].iter().any(|child| parents[*child].is_some_and(|(_, property)| !property));
            space.items.push(SpaceNode {
                node: node.to_string(),
                name: entry.name.clone(),
                class,
                parent,
                above: parent.is_none().then(|| entry.path_above()).flatten(),
                type_id: definition.map(Node::to_string),
                type_name: definition
                    .and_then(|definition| types.entry(definition))
                    .map(|definition| definition.name.clone()),
                facts: NodeAttributes {
                    fields: if has_members { Vec::new() } else { types.fields(entry) },
                    ..types.facts(entry, properties)
                },
            });
            placed[at] = Some(space.items.len() - 1);
        }
        Ok(space)
    }
}

fn uri(namespace: &Namespace) -> String {
    match namespace {
        Namespace::Uri(uri) => uri.to_string(),
        Namespace::Index(_) => "http://opcfoundation.org/UA/".to_owned(),
    }
}

struct Types<'a> {
    own: &'a NodeSet,
    all: &'a [&'a NodeSet],
}

impl<'a> Types<'a> {
    fn entry(&self, node: &Node) -> Option<&'a Entry> {
        std::iter::once(&self.own).chain(self.all).find_map(|set| set.entries.get(node))
    }

    /// A type, then its supertypes as far as the files define them.
    fn with_supertypes(&self, node: &'a Node) -> impl Iterator<Item = &'a Node> + '_ {
        std::iter::successors(Some(node), |node| self.entry(node)?.target(HAS_SUBTYPE, false)).take(32)
    }

    /// The built-in type that a data type is, or is derived from.
    fn built_in(&self, data_type: &'a Node) -> Option<&'static str> {
        self.with_supertypes(data_type).find_map(|node| values::built_in(standard(node)?))
    }

    fn facts(&self, entry: &'a Entry, properties: impl Iterator<Item = &'a Entry>) -> NodeAttributes {
        let (mut published, mut undefined_type) = (Published::default(), None);
        let mut data_type = entry.content.built_in_type().map(str::to_owned);
        if let Some((node, alias)) = &entry.data_type {
            let by_name = [("Enum", "Enumeration"), ("DataType", "Structure")]
                .into_iter()
                .find(|(end, _)| alias.ends_with(end));
            let built_in = self.built_in(node);
            // An enumeration is sent as an Int32, and few other types are derived from that.
            let by_value = data_type.take().map(|sent| {
                if sent == "Int32" && standard(node) != Some(24) { "Enumeration".into() } else { sent }
            });
            data_type = built_in.or(by_name.map(|(_, kind)| kind)).map(str::to_owned).or(by_value);
            if built_in.is_none() && standard(node).is_none() && self.entry(node).is_none() {
                undefined_type = Some(uri(&node.namespace));
            }
            if let Some(definition) = self.entry(node) {
                let own = definition
                    .references
                    .iter()
                    .filter(|(kind, _, forward)| standard(kind) == Some(HAS_PROPERTY) && *forward);
                own.filter_map(|(_, target, _)| self.entry(target))
                    .chain([definition])
                    .for_each(|part| part.content.add_to(&part.name, &mut published));
            }
        }
        properties.for_each(|property| property.content.add_to(&property.name, &mut published));
        NodeAttributes {
            description: entry.description.clone(),
            data_type,
            is_array: entry.elements.is_some(),
            length: entry.elements.flatten().or(entry.content.length()),
            unreadable: (!entry.readable).then(|| "its access level allows no reading".to_owned()),
            value: entry.content.scalar().map(str::to_owned),
            published,
            undefined_type,
            fields: Vec::new(),
        }
    }
}
