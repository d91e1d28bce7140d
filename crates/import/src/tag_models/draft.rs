//! A draft is the result of an import, with the model's asset ids, tag names and keys. The record of the last import is
//! stored as a draft too.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tagbridge_model::id_key;
use toml::Value;

use super::keys::{self, Key, Keys};
use super::outline::Var;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Draft {
    pub vars: IndexMap<String, Var>,
    /// The assets, by the [`id_key`] of their ids.
    pub assets: IndexMap<String, DraftAsset>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DraftAsset {
    pub id: String,
    pub keys: Keys,
    pub tags: IndexMap<String, DraftTag>,
    /// Whether its `oee` was guessed from the names of its tags. If so, no imported file has it.
    #[serde(skip)]
    pub is_oee_guessed: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DraftTag {
    /// The node or path is complete, with no placeholder.
    pub keys: Keys,
    /// Why somebody should check this tag. It is written as a `# review:` comment.
    #[serde(skip)]
    pub review: Option<String>,
    /// The keys that were guessed from its name. No imported file has them.
    #[serde(skip)]
    pub guessed: Vec<Key>,
    /// The numeric node id of a tag that is given by its path.
    #[serde(skip)]
    pub node: Option<Value>,
    /// Whether the import added it as a formula over other tags of the draft. If so, no imported file has it.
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
    /// Sets a guessed key, unless the tag has that key already.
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
