//! The tag model, which is loaded from a folder of TOML files, checked, and then never changed.
//!
//! Assets are held in depth-first order and tags in the order of their assets, so a subtree is a slice.

mod address;
mod asset;
mod calendar;
pub mod config;
pub mod encoding;
mod expression;
mod field;
pub mod formula;
mod limits;
mod load;
mod matches;
mod path_pattern;
mod published;
mod tag;
#[cfg(test)]
mod tests;
pub mod toml_file;
pub mod toml_value;

use std::path::{Path, PathBuf};

pub use address::{Address, BrowsePath};
pub use asset::{Asset, AssetIx, id_key, is_asset_id};
pub use calendar::{Calendar, Shift};
pub use field::{FieldStep, field_steps};
use foldhash::HashMap;
pub use limits::{Condition, Level, Limit, Limits, same_state};
pub use load::{LIMIT_KEYS, MAX_ASSET_DEPTH, MAX_TAGS, TAG_KEYS, TagKey, files, schema};
pub use matches::{Match, MatchRule, Matches};
pub use path_pattern::PathPattern;
pub use tag::{Decode, Integrate, Kind, Tag, TagSource, TagSpec, is_tag_name};
pub use tagbridge_core::node::{Identifier, Namespace, Node, NodeError, Published};
pub use tagbridge_core::series::TagIx;
pub use tagbridge_core::units::Unit;

use crate::encoding::read_text;
use crate::toml_file::Problems;

/// A tool's schema lists the model's tag names only while there are at most this many.
pub const MAX_ENUMERATED_TAGS: usize = 64;
const MAX_DOCUMENT_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub struct Model {
    dir: PathBuf,
    calendar: Calendar,
    assets: Vec<Asset>,
    tags: Vec<Tag>,
    by_id: HashMap<String, AssetIx>,
    /// The positions of each asset's tags, in order of name.
    by_name: Vec<TagIx>,
    warnings: Problems,
    /// What is needed to build the model again with more matched objects. Only a model with `match` has it.
    match_state: Option<std::sync::Arc<load::MatchState>>,
}

impl Model {
    fn new(dir: Option<&Path>, calendar: Calendar, assets: Vec<Asset>, tags: Vec<Tag>) -> Model {
        let by_id = assets.iter().map(|asset| (id_key(&asset.id), asset.ix)).collect();
        let mut by_name: Vec<_> = tags.iter().map(|tag| tag.ix).collect();
        for Asset { tags: own, .. } in &assets {
            by_name[own.start as usize..own.end as usize].sort_unstable_by_key(|ix| &tags[ix.index()].name);
        }
        let dir = dir.map(Path::to_owned).unwrap_or_default();
        Model {
            dir,
            calendar,
            assets,
            tags,
            by_id,
            by_name,
            warnings: Problems::default(),
            match_state: None,
        }
    }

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

    /// The tags that are collected from one server, each with its address there.
    pub fn tags_on<'a>(&'a self, server: &'a str) -> impl Iterator<Item = (&'a Tag, &'a Address)> {
        self.tags
            .iter()
            .filter(move |tag| tag.server() == Some(server))
            .filter_map(|tag| Some((tag, tag.address()?)))
    }

    pub fn asset(&self, ix: AssetIx) -> &Asset {
        &self.assets[ix.index()]
    }

    pub fn tag(&self, ix: TagIx) -> &Tag {
        &self.tags[ix.index()]
    }

    /// The id is compared without regard to case.
    pub fn find_asset(&self, id: &str) -> Option<&Asset> {
        self.by_id.get(&id_key(id)).map(|ix| self.asset(*ix))
    }

    /// The name is compared without regard to case.
    pub fn find_tag(&self, asset: AssetIx, name: &str) -> Option<&Tag> {
        let own = &self.asset(asset).tags;
        let sorted = &self.by_name[own.start as usize..own.end as usize];
        let wanted = name.trim().bytes().map(|byte| byte.to_ascii_lowercase());
        let at = sorted.binary_search_by(|ix| self.tag(*ix).name.bytes().cmp(wanted.clone())).ok()?;
        Some(self.tag(sorted[at]))
    }

    /// Whether it is the `reason_tag` of another tag of its asset.
    pub fn gives_reasons(&self, tag: &Tag) -> bool {
        self.tags_of(tag.asset).iter().any(|other| other.reason_tag == Some(tag.ix))
    }

    /// Finds a tag by its asset's id and its name.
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

    /// The asset's ancestors from the root down, followed by the asset itself.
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

    /// The former names whose history belongs to this tag, each as an asset id and a tag name.
    pub fn former_names<'a>(&'a self, tag: &'a Tag) -> impl Iterator<Item = (&'a str, &'a str)> {
        let ids = std::iter::once(&tag.asset_id).chain(&self.asset(tag.asset).renamed_from);
        let names = move || std::iter::once(&tag.name).chain(tag.renamed_from.iter());
        ids.flat_map(move |id| names().map(move |name| (&**id, &**name))).skip(1)
    }

    /// The text of a document that the model attaches to this asset. No file outside the model folder is read,
    /// not even through a symbolic link, and errors contain no path other than `name`.
    pub fn document(&self, asset: AssetIx, name: &str) -> std::io::Result<String> {
        if !self.asset(asset).documents.iter().any(|listed| &**listed == name) {
            return Err(std::io::ErrorKind::NotFound.into());
        }
        read_text(&document_path(&self.dir, name)?, MAX_DOCUMENT_BYTES)
    }
}

fn document_path(dir: &Path, name: &str) -> std::io::Result<PathBuf> {
    let path = dir.join(name).canonicalize()?;
    if path.starts_with(dir.canonicalize()?) {
        Ok(path)
    } else {
        Err(std::io::Error::new(std::io::ErrorKind::InvalidInput, "it lies outside the model folder"))
    }
}
