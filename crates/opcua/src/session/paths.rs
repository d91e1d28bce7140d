//! Finds the node at a browse path, and the browse path of a node.
//!
//! Both use Browse. TranslateBrowsePathsToNodeIds would need the namespace of every name, and a model's path
//! does not give those.

use foldhash::HashMap;
use indexmap::IndexSet;
use opcua::types::{
    AttributeId, BrowseDirection, NodeClass, NodeId, ObjectId, QualifiedName, ReferenceDescription,
    ReferenceTypeId, StatusCode,
};

use super::{Session, value_as};
use crate::server_text;
use crate::wire::RequestError;

const MAX_NAME: usize = 512;
const MAX_DEPTH: usize = 64;
/// Bounds the references that are held at once.
const NODES_AT_A_TIME: usize = 500;

/// Where following a path ends.
#[derive(Clone, Debug, PartialEq)]
pub enum PathEnd {
    /// There are several nodes if siblings share a name.
    Found(Vec<NodeId>),
    /// No node has the name at this position of the path.
    Missing(usize),
    /// The server cannot list the children of a node on the way just now.
    Refused(StatusCode),
}

/// What a server calls a node.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeName {
    /// Browse names, with the node's own last.
    pub names: Vec<String>,
    /// Whether they start at the Objects folder. If not, there is only the node's own.
    pub from_objects: bool,
}

/// A browse name as `tagbridge browse` shows it.
fn name_of(browse_name: &QualifiedName) -> String {
    server_text(browse_name.name.as_ref(), MAX_NAME)
}

fn is_local(reference: &ReferenceDescription) -> bool {
    reference.node_id.server_index == 0 && !reference.node_id.node_id.is_null()
}

impl Session {
    /// Follows each path from the Objects folder. A node that several paths pass through is browsed once a level.
    pub async fn follow_paths(&self, paths: &[Vec<String>]) -> Result<Vec<PathEnd>, RequestError> {
        let mut ends = vec![PathEnd::Found(vec![ObjectId::ObjectsFolder.into()]); paths.len()];
        for depth in 0..paths.iter().map(Vec::len).max().unwrap_or(0) {
            // For each node that has been reached: the names to look for below it, and the paths that want each.
            let mut wanted: HashMap<NodeId, HashMap<String, Vec<usize>>> = HashMap::default();
            for (at, (path, end)) in paths.iter().zip(&mut ends).enumerate() {
                let (Some(name), PathEnd::Found(reached)) = (path.get(depth), &mut *end) else { continue };
                for parent in std::mem::take(reached) {
                    wanted
                        .entry(parent)
                        .or_default()
                        .entry(server_text(name, MAX_NAME))
                        .or_default()
                        .push(at);
                }
                *end = PathEnd::Missing(depth);
            }
            for parents in Vec::from_iter(wanted.keys().cloned()).chunks(NODES_AT_A_TIME) {
                let browsed = self
                    .browse_checked(
                        parents,
                        ReferenceTypeId::HierarchicalReferences,
                        BrowseDirection::Forward,
                        NodeClass::Unspecified,
                    )
                    .await?;
                for (parent, children) in parents.iter().zip(browsed) {
                    if let Some(status) = children.refusal {
                        wanted[parent].values().flatten().for_each(|at| ends[*at] = PathEnd::Refused(status));
                    }
                    for child in children.references.into_iter().filter(is_local) {
                        for at in wanted[parent].get(&name_of(&child.browse_name)).into_iter().flatten() {
                            ends[*at].add(&child.node_id.node_id);
                        }
                    }
                }
            }
        }
        Ok(ends)
    }

    /// The name of each node, or the status with which reading its browse name failed.
    pub async fn names_of(
        &self,
        nodes: &[NodeId],
    ) -> Result<Vec<Result<NodeName, StatusCode>>, RequestError> {
        let own_names = self.read(nodes, AttributeId::BrowseName).await?;
        let objects = NodeId::from(ObjectId::ObjectsFolder);
        // Each node's parent, and that parent's name.
        let mut parents: HashMap<NodeId, (NodeId, String)> = HashMap::default();
        let existing = nodes.iter().zip(&own_names).filter(|(_, name)| !name.status().is_bad());
        let mut level: IndexSet<NodeId> = existing.map(|(node, _)| node.clone()).collect();
        for _ in 0..MAX_DEPTH {
            let unvisited = level.drain(..).filter(|node| *node != objects && !parents.contains_key(node));
            for children in Vec::from_iter(unvisited).chunks(NODES_AT_A_TIME) {
                let browsed = self
                    .browse(children, ReferenceTypeId::HierarchicalReferences, BrowseDirection::Inverse)
                    .await?;
                for (child, references) in children.iter().zip(browsed) {
                    let Some(parent) = references.into_iter().filter(is_local).min_by_key(parent_rank) else {
                        continue;
                    };
                    level.insert(parent.node_id.node_id.clone());
                    parents.insert(child.clone(), (parent.node_id.node_id, name_of(&parent.browse_name)));
                }
            }
        }
        let name = |(node, read): (&NodeId, &opcua::types::DataValue)| {
            let own = name_of(&value_as(read).ok_or(read.status())?);
            let upward = std::iter::successors(parents.get(node), |(parent, _)| parents.get(parent));
            let mut above: Vec<_> = upward.take(MAX_DEPTH).collect();
            let from_objects = above.pop().is_some_and(|(top, _)| *top == objects)
                && above.iter().all(|(_, name)| !name.is_empty());
            let above = above.into_iter().rev().filter(|_| from_objects).map(|(_, name)| name.clone());
            Ok(NodeName { names: above.chain([own]).collect(), from_objects })
        };
        Ok(nodes.iter().zip(&own_names).map(name).collect())
    }
}

/// Ranks the parents of a node, with the lowest first. A parent that owns the node comes before a folder that only
/// lists it, and that comes before a notifier of its events. The name breaks a tie, so that the choice is the same each
/// time.
fn parent_rank(parent: &ReferenceDescription) -> (u8, String) {
    let rank = match parent.reference_type_id.as_reference_type_id() {
        Ok(ReferenceTypeId::HasEventSource | ReferenceTypeId::HasNotifier) => 2,
        Ok(ReferenceTypeId::Organizes) => 1,
        _ => 0,
    };
    (rank, name_of(&parent.browse_name))
}

impl PathEnd {
    fn add(&mut self, node: &NodeId) {
        match self {
            PathEnd::Found(nodes) if nodes.contains(node) => {}
            PathEnd::Refused(_) => {}
            PathEnd::Found(nodes) => nodes.push(node.clone()),
            PathEnd::Missing(_) => *self = PathEnd::Found(vec![node.clone()]),
        }
    }
}
