//! Finds the tags of a draft in an existing model, where people may have renamed or moved them.

use foldhash::{HashMap, HashSet};
use tagbridge_model::{Address, Asset, Model, Tag, TagIx, id_key};

use super::draft::{Draft, DraftAsset};
use super::keys::{self, Key, Keys};
use super::tag_mapping::TagMapping;

/// The model's tag for each tag of a draft that it has, by the draft's asset id and tag name.
pub struct LocatedTags<'a> {
    model: &'a Model,
    tags: HashMap<(&'a str, &'a str), &'a Tag>,
}

impl<'a> LocatedTags<'a> {
    /// Searches by name, then by a former name, then by the node or path that the tag has now or had at the last
    /// import.
    pub fn new(model: &'a Model, draft: &'a Draft, record: &Draft) -> LocatedTags<'a> {
        let mapping = TagMapping::new(model);
        let mut tags = HashMap::default();
        for (asset, name, _) in draft.tags() {
            let found = mapping.successor(&asset.id, name);
            tags.extend(found.map(|tag| ((asset.id.as_str(), name.as_str()), tag)));
        }
        let claimed: HashSet<TagIx> = tags.values().map(|tag| tag.ix).collect();
        let mut by_address: HashMap<&Address, Vec<&Tag>> = HashMap::default();
        for tag in model.tags().iter().filter(|tag| !claimed.contains(&tag.ix)) {
            tag.address().into_iter().for_each(|address| by_address.entry(address).or_default().push(tag));
        }
        for (asset, name, tag) in draft.tags() {
            if tags.contains_key(&(asset.id.as_str(), name.as_str())) {
                continue;
            }
            let before = record.assets.get(&id_key(&asset.id)).and_then(|asset| asset.tags.get(name));
            let by_node = tag.keys_by_node();
            let mut spellings = [&tag.keys, &by_node].into_iter().chain(before.map(|before| &before.keys));
            let same_source = spellings.find_map(|keys| {
                let alike = by_address.get_mut(&parsed_address(keys)?)?;
                let at = alike.iter().position(|ours| reads_same_part(&keys::of_tag(model, ours), keys))?;
                Some(alike.remove(at))
            });
            tags.extend(same_source.map(|ours| ((asset.id.as_str(), name.as_str()), ours)));
        }
        LocatedTags { model, tags }
    }

    pub fn tag(&self, asset: &DraftAsset, name: &str) -> Option<&'a Tag> {
        let tags: &HashMap<(&str, &str), &'a Tag> = &self.tags;
        tags.get(&(asset.id.as_str(), name)).copied()
    }

    /// The asset with the same id, or else the one that has its tags.
    pub fn asset(&self, asset: &DraftAsset) -> Option<&'a Asset> {
        let by_tags = || asset.tags.keys().find_map(|name| self.tag(asset, name));
        self.model.find_asset(&asset.id).or_else(|| Some(self.model.asset(by_tags()?.asset)))
    }

    pub fn all(&self) -> HashSet<TagIx> {
        self.tags.values().map(|tag| tag.ix).collect()
    }
}

fn parsed_address(keys: &Keys) -> Option<Address> {
    match keys::address(keys)? {
        (Key::Path, path) => path.parse().map(Address::Path).ok(),
        (_, node) => node.parse().map(Address::Node).ok(),
    }
}

fn reads_same_part(ours: &Keys, theirs: &Keys) -> bool {
    [Key::Field, Key::Index, Key::Bit].iter().all(|key| ours.get(key) == theirs.get(key))
        && ours.get(&Key::Server).zip(theirs.get(&Key::Server)).is_none_or(|(ours, theirs)| ours == theirs)
}
