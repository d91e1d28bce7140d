//! The handle on the store that tools get. It has no way to write, import, delete or reconfigure.

use std::sync::Arc;

use tagbridge_model::Tag;

use crate::store::Store;
use crate::{HistoryHealth, ImportRecord, Reader};

/// It is cheap to clone.
#[derive(Clone)]
pub struct ReadOnlyHistory {
    store: Arc<Store>,
}

impl ReadOnlyHistory {
    pub(crate) fn new(store: Arc<Store>) -> ReadOnlyHistory {
        ReadOnlyHistory { store }
    }

    pub fn reader(&self) -> Reader {
        Reader::new(self.store.clone())
    }

    /// The latest imports, oldest first, including those that were undone.
    pub fn imports(&self) -> Vec<ImportRecord> {
        self.store.imports()
    }

    /// The number under which the tag's samples are stored. A rename does not change it.
    pub fn series_number(&self, tag: &Tag) -> u32 {
        self.store.series_number(tag)
    }

    /// A tag has more than one if `renamed_from` was added after its new name had history of its own.
    pub fn all_series_numbers(&self, tag: &Tag) -> Vec<u32> {
        self.store.record(tag).all_series()
    }

    /// The names whose history the tag has taken over, even if the model no longer lists them. Asset ids are in
    /// lower case.
    pub fn former_names(&self, tag: &Tag) -> Vec<(String, String)> {
        self.store.record(tag).former_names()
    }

    /// `keep` as configured. Older samples read as expired, even while their files are still there.
    pub fn keep(&self) -> std::time::Duration {
        self.store.limits().keep
    }

    pub fn extents(&self, tags: &[&Tag]) -> Vec<crate::Extent> {
        self.store.extents(tags)
    }

    pub fn health(&self) -> HistoryHealth {
        self.store.health()
    }
}
