//! Finds an asset's present id from a former one, for the rows that alarms and events have stored under that.

use foldhash::HashMap;
use tagbridge_model::{Asset, Model, id_key};

/// The model's `renamed_from` keys. A model never gives a former id to another asset, so applying them twice is safe.
pub struct Renames<'a> {
    model: &'a Model,
    by_former_id: HashMap<String, &'a Asset>,
}

impl<'a> Renames<'a> {
    pub fn of(model: &'a Model) -> Renames<'a> {
        let former_ids =
            |asset: &'a Asset| asset.renamed_from.iter().map(move |former| (id_key(former), asset));
        Renames { model, by_former_id: model.assets().iter().flat_map(former_ids).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.by_former_id.is_empty()
    }

    /// The asset that was renamed from this id.
    pub fn get(&self, former_id: &str) -> Option<&'a Asset> {
        self.by_former_id.get(&id_key(former_id)).copied()
    }

    /// Returns the asset that has this id now, or that was renamed from it.
    pub fn find_asset(&self, id: &str) -> Option<&'a Asset> {
        self.model.find_asset(id).or_else(|| self.get(id))
    }
}
