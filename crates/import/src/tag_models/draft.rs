//! A draft: what an import found, in the model's terms. The record of the last import is one too.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tagbridge_model::id_key;
use toml::Value;

use super::keys::{self, Key, Keys};
use super::outline::Var;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Draft {
    pub vars: IndexMap<String, Var>,
    /// By [`id_key`].
    pub assets: IndexMap<String, DraftAsset>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DraftAsset {
    pub id: String,
    pub keys: Keys,
    pub tags: IndexMap<String, DraftTag>,
    /// Whether its `oee` follows from the names of its tags, and is in no file.
    #[serde(skip)]
    pub is_oee_guessed: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DraftTag {
    /// The node or path is complete, with no placeholder.
    pub keys: Keys,
    #[serde(skip)]
    pub review: Option<String>,
    /// The keys that follow from its name, and are in no file.
    #[serde(skip)]
    pub guessed: Vec<Key>,
    /// The numeric node id of a tag that is given by its path.
    #[serde(skip)]
    pub node: Option<Value>,
    /// Whether it is calculated from other tags of the draft, and is in no file.
    #[serde(skip)]
    pub is_derived: bool,
}

impl Draft {
    pub fn tags(&self) -> impl Iterator<Item = (&DraftAsset, &String, &DraftTag)> {
        self.assets.values().flat_map(|asset| asset.tags.iter().map(move |(name, tag)| (asset, name, tag)))
    }
}

impl DraftAsset {
    pub fn sorted_tag_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.tags.keys().map(String::as_str).collect();
        names.sort_unstable();
        names
    }

    pub fn parent_key(&self) -> Option<String> {
        keys::text(&self.keys, Key::Parent).map(id_key)
    }
}

impl DraftTag {
    /// Sets a key that no file gives.
    pub fn guess(&mut self, key: Key, value: Value) {
        if let std::collections::btree_map::Entry::Vacant(free) = self.keys.entry(key) {
            free.insert(value);
            self.guessed.push(key);
        }
    }

    /// Its keys, with its node id in place of its path.
    pub fn keys_by_node(&self) -> Keys {
        let mut keys = self.keys.clone();
        if let Some(node) = &self.node {
            keys.remove(&Key::Path);
            keys.insert(Key::Node, node.clone());
        }
        keys
    }
}
