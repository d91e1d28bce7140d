//! An OPC UA address space as a list of nodes, read from a NodeSet file or a live server.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tagbridge_model::{BrowsePath, Published};

/// The most fields that are listed for one structure.
pub const MAX_FIELDS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Object,
    Variable,
    /// A variable that only describes its parent.
    Property,
}

/// The attributes and properties of a node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeAttributes {
    pub description: Option<String>,
    /// A built-in type, `Enumeration` or `Structure`.
    pub data_type: Option<String>,
    pub is_array: bool,
    pub length: Option<u32>,
    /// Why its value cannot be read.
    pub unreadable: Option<String>,
    pub value: Option<String>,
    /// The namespace of its data type, if none of the imported files defines that type.
    pub undefined_type: Option<String>,
    /// The single values in it, if it is a structure or an array of structures.
    pub fields: Vec<Field>,
    #[serde(flatten)]
    pub published: Published,
}

/// A single value within a structure.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Field {
    /// As a tag's `field` is written, such as `Motor.Speed` or `[1].Speed`.
    pub field: String,
    /// A built-in type or `Enumeration`. It is `Structure` for a part that cannot be expanded.
    pub data_type: Option<String>,
    pub value: Option<String>,
    pub states: Vec<(i64, String)>,
}

/// One node of the address space.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpaceNode {
    pub node: String,
    pub name: String,
    pub class: Class,
    /// The parent's position in [`AddressSpace::items`]. A parent comes before its children.
    pub parent: Option<usize>,
    /// For an item with no parent, the browse names between the Objects folder and it, if they are known.
    pub above: Option<Vec<String>>,
    pub type_id: Option<String>,
    pub type_name: Option<String>,
    #[serde(flatten)]
    pub facts: NodeAttributes,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AddressSpace {
    /// The namespace URIs, by their index.
    pub namespaces: Vec<String>,
    /// The nodes, in depth-first order.
    pub items: Vec<SpaceNode>,
    /// Whether nodes were left out because of the limit on their number.
    pub cut_short: bool,
}

impl AddressSpace {
    /// The names from the top down to an item.
    pub fn path(&self, at: usize) -> Vec<&str> {
        let mut names: Vec<_> = std::iter::successors(Some(at), |at| self.items[*at].parent)
            .map(|at| self.items[at].name.as_str())
            .collect();
        names.reverse();
        names
    }

    /// Each item's path from the Objects folder, if that is known and leads to no other item.
    pub fn browse_paths(&self) -> Vec<Option<BrowsePath>> {
        let mut paths: Vec<Option<BrowsePath>> = Vec::with_capacity(self.items.len());
        let mut name_counts: HashMap<_, usize> = HashMap::default();
        self.items.iter().for_each(|item| *name_counts.entry((item.parent, &item.name)).or_default() += 1);
        for item in &self.items {
            let is_clear = name_counts[&(item.parent, &item.name)] == 1 && !item.name.trim().is_empty();
            let path = match item.parent {
                Some(parent) => {
                    paths[parent].as_ref().map(|path| path.join(&BrowsePath::from_names([&item.name])))
                }
                None => {
                    item.above.as_ref().map(|above| BrowsePath::from_names(above.iter().chain([&item.name])))
                }
            };
            paths.push(path.filter(|_| is_clear));
        }
        paths
    }
}
