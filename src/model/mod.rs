//! The tag model: a folder of TOML files in, a checked and immutable plant out.
//!
//! Assets are held in depth-first order and tags in the order of their assets, so a subtree is a slice.

mod asset;
mod calendar;
mod limits;
mod load;
mod node;
mod tag;
mod units;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use asset::{Asset, AssetIx, id_key, is_asset_id};
pub use calendar::{Calendar, Shift};
use foldhash::HashMap;
pub use limits::{Condition, Level, Limit, Limits};
pub use node::{Identifier, Namespace, Node, NodeError};
pub use tag::{Integrate, Kind, Published, Tag, TagIx, TagSpec, is_tag_name, same_state};
pub use units::Unit;

use crate::source::{Problems, read_text};

const MAX_DOCUMENT_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub struct Model {
    dir: PathBuf,
    calendar: Calendar,
    assets: Vec<Asset>,
    tags: Vec<Tag>,
    by_id: HashMap<String, AssetIx>,
    warnings: Problems,
}

impl Model {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn calendar(&self) -> &Calendar {
        &self.calendar
    }

    pub fn zone(&self) -> &jiff::tz::TimeZone {
        &self.calendar.zone
    }

    pub fn warnings(&self) -> &Problems {
        &self.warnings
    }

    pub fn assets(&self) -> &[Asset] {
        &self.assets
    }

    pub fn tags(&self) -> &[Tag] {
        &self.tags
    }

    pub fn asset(&self, ix: AssetIx) -> &Asset {
        &self.assets[ix.index()]
    }

    pub fn tag(&self, ix: TagIx) -> &Tag {
        &self.tags[ix.index()]
    }

    /// Without regard to case.
    pub fn find_asset(&self, id: &str) -> Option<&Asset> {
        self.by_id.get(&id_key(id)).map(|ix| self.asset(*ix))
    }

    /// Without regard to case.
    pub fn find_tag(&self, asset: AssetIx, name: &str) -> Option<&Tag> {
        self.tags_of(asset).iter().find(|tag| tag.name.eq_ignore_ascii_case(name.trim()))
    }

    /// By asset id and tag name.
    pub fn lookup(&self, asset_id: &str, name: &str) -> Option<&Tag> {
        self.find_tag(self.find_asset(asset_id)?.ix, name)
    }

    /// The asset itself, then all below it.
    pub fn subtree(&self, ix: AssetIx) -> &[Asset] {
        &self.assets[ix.index()..self.asset(ix).end as usize]
    }

    pub fn roots(&self) -> impl Iterator<Item = &Asset> {
        self.siblings(0, self.assets.len())
    }

    pub fn children(&self, ix: AssetIx) -> impl Iterator<Item = &Asset> {
        self.siblings(ix.index() + 1, self.asset(ix).end as usize)
    }

    fn siblings(&self, first: usize, end: usize) -> impl Iterator<Item = &Asset> {
        let assets = &self.assets[..end];
        std::iter::successors(assets.get(first), move |asset| assets.get(asset.end as usize))
    }

    /// From its root down to the asset itself.
    pub fn path(&self, ix: AssetIx) -> Vec<&Asset> {
        let upward = std::iter::successors(Some(self.asset(ix)), |asset| Some(self.asset(asset.parent?)));
        let mut path: Vec<_> = upward.collect();
        path.reverse();
        path
    }

    /// The asset's own tags: its type's first, each in the order written.
    pub fn tags_of(&self, ix: AssetIx) -> &[Tag] {
        let own = &self.asset(ix).tags;
        &self.tags[own.start as usize..own.end as usize]
    }

    /// The tags of the asset and of all below it.
    pub fn tags_below(&self, ix: AssetIx) -> &[Tag] {
        let asset = self.asset(ix);
        let last = &self.assets[asset.end as usize - 1];
        &self.tags[asset.tags.start as usize..last.tags.end as usize]
    }

    /// Each other (asset id, tag name) whose history belongs to this tag.
    pub fn former_names<'a>(&'a self, tag: &'a Tag) -> impl Iterator<Item = (&'a str, &'a str)> {
        let ids = std::iter::once(&tag.asset_id).chain(&self.asset(tag.asset).renamed_from);
        let names = move || std::iter::once(&tag.name).chain(tag.renamed_from.iter());
        ids.flat_map(move |id| names().map(move |name| (&**id, &**name))).skip(1)
    }

    /// The text of a document that the model attaches to this asset. It never leaves the model folder,
    /// not even by a symbolic link, and errors name no path but `name`.
    pub fn document(&self, asset: AssetIx, name: &str) -> std::io::Result<String> {
        if !self.asset(asset).documents.iter().any(|listed| &**listed == name) {
            return Err(std::io::ErrorKind::NotFound.into());
        }
        read_text(&document_path(&self.dir, name)?, MAX_DOCUMENT_BYTES)
    }

    /// With the units, ranges and state names that servers publish, wherever the model gives none.
    /// Positions stay the same. What describes a raw or whole value says nothing of a scaled one or a part.
    pub fn filled_in(&self, published: impl Fn(&Tag) -> Option<Published>) -> Model {
        let mut model = self.clone();
        let mut latest: HashMap<Arc<str>, Arc<TagSpec>> = HashMap::default();
        for tag in model
            .tags
            .iter_mut()
            .filter(|tag| tag.scale.is_none() && tag.bit.is_none() && tag.field.is_none())
        {
            let Some(Published { unit, range, mut states }) = published(tag) else { continue };
            let mut spec = TagSpec::clone(tag);
            if spec.kind.is_numeric() {
                // A range in another unit than the model's would mislead.
                let same_unit = spec.unit.as_ref().zip(unit.as_ref()).is_none_or(|(a, b)| a.agrees_with(b));
                let usable = |[low, high]: &[f64; 2]| same_unit && low < high && (high - low).is_finite();
                spec.range = spec.range.or(range.filter(usable));
                spec.unit = spec.unit.or(unit);
            } else if spec.kind == Kind::State && spec.states.is_empty() {
                states.retain(|(_, name)| !name.trim().is_empty());
                states.sort_by_key(|(code, _)| *code);
                states.dedup_by_key(|(code, _)| *code);
                spec.states = states.iter().map(|(code, name)| (*code, name.trim().into())).collect();
            }
            if spec != *tag.spec {
                let shared = latest.get(&spec.name).filter(|known| ***known == spec).cloned();
                tag.spec = shared.unwrap_or_else(|| Arc::new(spec));
                latest.insert(tag.name.clone(), tag.spec.clone());
            }
        }
        model
    }
}

fn document_path(dir: &Path, name: &str) -> std::io::Result<PathBuf> {
    let path = dir.join(name).canonicalize()?;
    if path.starts_with(dir.canonicalize()?) {
        Ok(path)
    } else {
        Err(std::io::Error::other("it lies outside the model folder"))
    }
}
