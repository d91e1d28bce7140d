//! What each located address was when it was last seen. It is stored, so it outlasts a restart.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use opcua::types::StatusCode;
use serde::{Deserialize, Serialize};
use tagbridge_core::series::Time;
use tagbridge_model::{Address, BrowsePath};
use tagbridge_opcua::session::NodeName;
use tagbridge_opcua::state_files::StateFile;

use super::readers::AddressReader;

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RememberedNodes {
    /// By the text of the address.
    nodes: BTreeMap<Box<str>, RememberedNode>,
    #[serde(skip)]
    changed: bool,
}

impl StateFile for RememberedNodes {
    const FILE: &str = "nodes.json";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RememberedNode {
    pub readers: Box<[Box<str>]>,
    /// Empty if the server gives no names.
    pub path: BrowsePath,
    /// If false, `path` is only the variable's own name.
    pub from_objects: bool,
    /// Whether `path` was read from the standby of a redundant pair.
    pub on_standby: bool,
    /// The node id that the variable had last.
    pub node: Option<Box<str>>,
    pub renumbered_at: Option<Time>,
}

impl RememberedNodes {
    /// What is remembered holds only for the tags that had the address then. After a download, someone may
    /// correct the model so that `temperature` has the id that `speed` had, and it must not follow the speed.
    pub fn for_readers(&self, address: &Address, readers: &[AddressReader]) -> Option<&RememberedNode> {
        let known =
            self.nodes.get(address.to_string().as_str()).filter(|known| !known.path.as_str().is_empty());
        known.filter(|known| readers.iter().any(|reader| known.is_read_by(reader)))
    }

    /// For each of `readers` that was remembered under any address, a copy of what was remembered.
    pub fn by_reader<'a>(&self, readers: impl Iterator<Item = &'a AddressReader>) -> FormerNodes {
        let mut former = HashMap::default();
        if !self.nodes.is_empty() {
            let names: HashSet<_> = readers.flat_map(|reader| &reader.0).collect();
            for known in self.nodes.values() {
                let wanted = known.readers.iter().filter(|name| names.contains(name));
                former.extend(wanted.map(|name| (name.clone(), known.clone())));
            }
        }
        FormerNodes(former)
    }

    pub fn insert(&mut self, address: &Address, node: RememberedNode) -> &RememberedNode {
        let address = address.to_string().into_boxed_str();
        self.changed |= self.nodes.get(&address) != Some(&node);
        self.nodes.entry(address).insert_entry(node).into_mut()
    }

    pub fn retain(&mut self, keep: impl Fn(&Address) -> bool) {
        let before = self.nodes.len();
        self.nodes.retain(|address, _| address.parse().is_ok_and(|address| keep(&address)));
        self.changed |= self.nodes.len() != before;
    }

    /// Whether it differs from what was loaded.
    pub fn has_changed(&self) -> bool {
        self.changed
    }
}

/// What tags read before the model gave them their present address, by the name of the tag.
pub struct FormerNodes(HashMap<Box<str>, RememberedNode>);

impl FormerNodes {
    pub fn of(&self, readers: &[AddressReader]) -> impl Iterator<Item = &RememberedNode> {
        readers.iter().flat_map(|reader| &reader.0).filter_map(|name| self.0.get(name))
    }
}

impl RememberedNode {
    pub fn is_read_by(&self, reader: &AddressReader) -> bool {
        reader.0.iter().any(|name| self.readers.contains(name))
    }

    pub fn is_named(&self, name: &Result<NodeName, StatusCode>) -> bool {
        name.as_ref().is_ok_and(|name| match self.from_objects {
            true => name.from_objects && name.names == self.path.names(),
            false => self.has_last_name_of(name),
        })
    }

    pub fn has_last_name_of(&self, name: &NodeName) -> bool {
        self.path.names().last() == name.names.last()
    }
}
