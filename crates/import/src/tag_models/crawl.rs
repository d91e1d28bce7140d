//! Reads a live server's address space. It uses the collector's [`Explorer`], which limits the rate of requests.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use tagbridge_collect::{Child, Description, Explorer, NodeKind, StructureField};
use tagbridge_core::health::Problem;
use tagbridge_model::{Identifier, Namespace, Node};
use tagbridge_opcua::status_name;

use super::selection::Selection;
use super::space::{AddressSpace, Class, Field, NodeAttributes, SpaceNode};
use super::tree;

/// How much of a server to read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CrawlOptions {
    pub depth: usize,
    pub max_nodes: usize,
    /// Also read each variable's type, value, unit and range.
    pub described: bool,
    pub selection: Selection,
}

impl CrawlOptions {
    pub const MAX_DEPTH: usize = 50;

    /// Returns the options that read everything that an import needs.
    pub fn everything(max_nodes: usize) -> CrawlOptions {
        CrawlOptions {
            depth: CrawlOptions::MAX_DEPTH,
            max_nodes,
            described: true,
            selection: Selection::default(),
        }
    }
}

/// This many nodes are browsed between two checks of `max_nodes`.
const BROWSE_BATCH: usize = 200;

fn class(kind: NodeKind) -> Class {
    match kind {
        NodeKind::Variable => Class::Variable,
        NodeKind::Property => Class::Property,
        NodeKind::Object | NodeKind::Other => Class::Object,
    }
}

fn field(StructureField { field, data_type, value, states }: StructureField) -> Field {
    Field { field, data_type, value: value.map(|value| value.to_string()), states }
}

fn facts(description: Description) -> NodeAttributes {
    let is_variable = description.kind.is_some_and(|kind| class(kind) != Class::Object);
    NodeAttributes {
        unreadable: (is_variable && !description.readable)
            .then(|| status_name(description.status).to_string()),
        description: description.description,
        data_type: description.data_type,
        is_array: description.is_array,
        length: description.array_length,
        value: description.value.map(|value| value.to_string()),
        published: description.published,
        undefined_type: None,
        fields: description.fields.into_iter().map(field).collect(),
    }
}

/// Describes each node. The result has `None` for a node that the server does not have.
pub async fn look_up(
    explorer: &Explorer,
    nodes: &[Node],
) -> Result<Vec<Option<(Class, NodeAttributes)>>, Problem> {
    let found = explorer.describe(nodes).await?.into_iter();
    Ok(found.map(|description| Some((class(description.kind?), facts(description)))).collect())
}

/// The names from the top of a crawl down to a node.
fn names_to<'a>(
    found: &'a [(Child, Option<usize>)],
    parent: Option<usize>,
    child: &'a Child,
) -> Vec<&'a str> {
    let ancestors =
        std::iter::successors(parent, |at| found[*at].1).map(|at| found[at].0.browse_name.as_str());
    let mut names: Vec<_> = std::iter::once(child.browse_name.as_str()).chain(ancestors).collect();
    names.reverse();
    names
}

/// Browses the nodes below `from`, or below the Objects folder, breadth first and as far as `options` allows. Returns
/// `None` if the server has no such node. The Server object is listed, but its diagnostics are not browsed.
pub async fn crawl(
    explorer: &Explorer,
    from: Option<Node>,
    options: &CrawlOptions,
) -> Result<Option<AddressSpace>, Problem> {
    let diagnostics = Node { namespace: Namespace::Index(0), identifier: Identifier::Numeric(2253) };
    let mut found: Vec<(Child, Option<usize>)> = Vec::new();
    if let Some(node) = from.clone() {
        let described = explorer.describe(std::slice::from_ref(&node)).await?;
        let Some((kind, name)) =
            described.into_iter().next().and_then(|top| Some((top.kind?, top.display_name)))
        else {
            return Ok(None);
        };
        found.push((
            Child { node, browse_name: name.clone(), display_name: name, kind, type_definition: None },
            None,
        ));
    }
    let is_from_root = from.is_none();
    let mut level = vec![(from.as_ref().map(|_| 0), from.unwrap_or_else(Explorer::root))];
    let mut seen: HashSet<Node> = level.iter().map(|(_, node)| node.clone()).collect();
    let mut cut_short = false;
    for _ in 0..options.depth {
        for batch in std::mem::take(&mut level).chunks(BROWSE_BATCH) {
            cut_short |= found.len() >= options.max_nodes;
            if cut_short {
                break;
            }
            let nodes: Vec<_> = batch.iter().map(|(_, node)| node.clone()).collect();
            for ((parent, _), children) in batch.iter().zip(explorer.children(&nodes).await?) {
                let of_variable = parent.is_some_and(|parent| found[parent].0.kind != NodeKind::Object);
                // A variable's properties are its unit, range and states. They are read when the variable is described.
                let wanted = |child: &Child| {
                    child.kind != NodeKind::Other && !(of_variable && child.kind == NodeKind::Property)
                };
                for child in children.into_iter().filter(wanted) {
                    let is_selected = options.selection.is_everything()
                        || options.selection.may_take_below(&names_to(&found, *parent, &child));
                    if !is_selected || !seen.insert(child.node.clone()) {
                        continue;
                    }
                    if child.kind != NodeKind::Property && child.node != diagnostics {
                        level.push((Some(found.len()), child.node.clone()));
                    }
                    found.push((child, *parent));
                }
            }
        }
    }
    drop((seen, level));
    cut_short |= found.len() > options.max_nodes;
    found.truncate(options.max_nodes);

    let mut described: HashMap<Node, Description> = HashMap::default();
    if options.described {
        let types = found
            .iter()
            .filter_map(|(child, _)| child.type_definition.as_ref())
            .filter(|node| node.namespace != Namespace::Index(0));
        let nodes: indexmap::IndexSet<_> =
            found.iter().map(|(child, _)| &child.node).chain(types).cloned().collect();
        let nodes: Vec<_> = nodes.into_iter().collect();
        let descriptions = explorer.describe(&nodes).await?;
        described.extend(nodes.into_iter().zip(descriptions));
    }
    let mut items = items(&found, described, is_from_root);
    // If a structure's members are nodes, the tags are made from those nodes, so its fields would only take memory.
    for parent in Vec::from_iter(items.iter().filter_map(|item| item.parent)) {
        items[parent].facts.fields = Vec::new();
    }
    Ok(Some(AddressSpace { namespaces: explorer.namespaces().to_vec(), items, cut_short }))
}

fn items(
    found: &[(Child, Option<usize>)],
    mut described: HashMap<Node, Description>,
    is_from_root: bool,
) -> Vec<SpaceNode> {
    let parents: Vec<_> = found.iter().map(|(_, parent)| *parent).collect();
    let (mut items, mut placed) = (Vec::with_capacity(found.len()), vec![0; found.len()]);
    for at in tree::depth_first(&parents) {
        let (child, parent) = (&found[at].0, parents[at].map(|parent| placed[parent]));
        placed[at] = items.len();
        items.push(SpaceNode {
            node: child.node.to_string(),
            name: child.browse_name.clone(),
            class: class(child.kind),
            parent,
            above: (is_from_root && parent.is_none()).then(Vec::new),
            type_id: child.type_definition.as_ref().map(Node::to_string),
            type_name: child
                .type_definition
                .as_ref()
                .and_then(|node| described.get(node))
                .map(|of_type| of_type.display_name.clone()),
            facts: described.remove(&child.node).map(facts).unwrap_or_default(),
        });
    }
    items
}
