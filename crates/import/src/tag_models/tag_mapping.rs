//! Maps each tag of an old model to the same tag of a new one. It builds no messages, so it is cheap at each reload.

use foldhash::HashMap;
use tagbridge_model::{Model, Tag, TagSpec, id_key};

pub enum TagChange<'a> {
    Removed(&'a Tag),
    Kept { before: &'a Tag, after: &'a Tag },
    Added(&'a Tag),
}

pub struct TagMapping<'a> {
    new: &'a Model,
    by_former_name: HashMap<(String, &'a str), &'a Tag>,
}

impl<'a> TagMapping<'a> {
    pub fn new(new: &'a Model) -> TagMapping<'a> {
        let former = |tag| new.former_names(tag).map(move |(id, name)| ((id_key(id), name), tag));
        TagMapping { new, by_former_name: new.tags().iter().flat_map(former).collect() }
    }

    /// Returns the tag of the new model that has this name now, or had it before a rename. That tag keeps the history.
    pub fn successor(&self, asset_id: &str, name: &'a str) -> Option<&'a Tag> {
        self.new
            .lookup(asset_id, name)
            .or_else(|| self.by_former_name.get(&(id_key(asset_id), name)).copied())
    }

    /// Visits each old tag in order, and then each new tag that continues no old one.
    pub fn for_each_change(&self, old: &'a Model, mut visit: impl FnMut(TagChange<'a>)) {
        let mut is_successor = vec![false; self.new.tags().len()];
        for before in old.tags() {
            match self.successor(&before.asset_id, &before.name) {
                Some(after) => {
                    is_successor[after.ix.index()] = true;
                    visit(TagChange::Kept { before, after });
                }
                None => visit(TagChange::Removed(before)),
            }
        }
        for tag in self.new.tags().iter().filter(|tag| !is_successor[tag.ix.index()]) {
            visit(TagChange::Added(tag));
        }
    }
}

pub fn is_renamed(before: &Tag, after: &Tag) -> bool {
    before.name != after.name
        || before.asset_id != after.asset_id && id_key(&before.asset_id) != id_key(&after.asset_id)
}

/// Whether its source, its keys or its limits differ. Its names and its description are not compared.
pub fn behaves_differently(before: &Tag, after: &Tag) -> bool {
    let under_its_new_names = || TagSpec {
        name: after.name.clone(),
        renamed_from: after.renamed_from.clone(),
        ..TagSpec::clone(before)
    };
    (&before.source, before.limits_fingerprint()) != (&after.source, after.limits_fingerprint())
        || before.spec != after.spec && under_its_new_names() != *after.spec
}
