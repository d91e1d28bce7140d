//! A map that is saved across restarts. Only the entries that have changed are written.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tagbridge_history::database::parse_json;

/// An entry's key and value as JSON. A removed entry has no value.
pub(super) type SavedEntry = (String, Option<String>);

pub(super) struct SavedMap<K, V> {
    entries: BTreeMap<K, V>,
    unsaved: BTreeSet<K>,
}

impl<K, V> Default for SavedMap<K, V> {
    fn default() -> Self {
        SavedMap { entries: BTreeMap::new(), unsaved: BTreeSet::new() }
    }
}

impl<K: Ord + Clone + Serialize + DeserializeOwned, V: PartialEq + Serialize + DeserializeOwned>
    SavedMap<K, V>
{
    /// Loads one saved entry.
    pub fn restore(&mut self, key: &str, value: &str) -> rusqlite::Result<()> {
        self.entries.insert(parse_json(key)?, parse_json(value)?);
        Ok(())
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.entries.keys()
    }

    /// `None` removes it.
    pub fn set(&mut self, key: K, value: Option<V>) {
        if self.entries.get(&key) != value.as_ref() {
            match value {
                Some(value) => self.entries.insert(key.clone(), value),
                None => self.entries.remove(&key),
            };
            self.unsaved.insert(key);
        }
    }

    pub fn remove_if(&mut self, is_over: impl Fn(&K, &V) -> bool) -> impl Iterator<Item = (K, V)> {
        let removed = self.entries.extract_if(.., move |key, value| is_over(key, value));
        removed.inspect(|(key, _)| self.unsaved.extend([key.clone()]))
    }

    /// What has changed since the last call.
    pub fn changes(&mut self) -> impl Iterator<Item = serde_json::Result<SavedEntry>> {
        std::mem::take(&mut self.unsaved).into_iter().map(|key| {
            Ok((serde_json::to_string(&key)?, self.entries.get(&key).map(serde_json::to_string).transpose()?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changed_is_saved() {
        let mut saved_map = SavedMap::<u8, bool>::default();
        (0..4).for_each(|key| saved_map.set(key, Some(true)));
        assert_eq!(saved_map.changes().count(), 4);
        [(0, Some(true)), (1, Some(false)), (9, None)]
            .into_iter()
            .for_each(|(key, value)| saved_map.set(key, value));
        assert_eq!(saved_map.remove_if(|key, _| *key == 3).count(), 1);
        let changes: Vec<_> = saved_map.changes().map(Result::unwrap).collect();
        assert_eq!(changes, [("1".into(), Some("false".into())), ("3".into(), None)]);
    }
}
