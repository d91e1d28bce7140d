//! An asset: a site, a line, a machine or any other part of the plant.

use std::ops::Range;
use std::sync::Arc;

/// An asset's position in [`super::Model::assets`]. It is valid only for that model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AssetIx(pub u32);

impl AssetIx {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Asset {
    pub ix: AssetIx,
    /// The id as it was written. Compare ids by their [`id_key`].
    pub id: Arc<str>,
    /// This is the id if the model gives no name.
    pub name: Arc<str>,
    pub type_name: Option<Arc<str>>,
    pub parent: Option<AssetIx>,
    /// Its own server, or that of the nearest asset above it that names one.
    pub server: Option<Arc<str>>,
    pub aliases: Vec<Arc<str>>,
    pub description: Option<Arc<str>>,
    pub properties: Vec<(Arc<str>, Arc<str>)>,
    /// Paths within the model folder, with `/` between their parts.
    pub documents: Vec<Arc<str>>,
    /// Ids whose history this asset takes over. No asset of the model has one of them.
    pub renamed_from: Vec<Arc<str>>,
    /// The name and the formula of each measure, its type's first.
    pub measures: Vec<(Arc<str>, Arc<str>)>,
    pub oee: Option<Box<Oee>>,
    /// The position of the first asset after its subtree.
    pub(super) end: u32,
    /// The positions of its own tags.
    pub(super) tags: Range<u32>,
}

/// A key that is the same for all spellings of one asset id, whatever their case or Unicode normalisation.
pub fn id_key(id: &str) -> String {
    use unicode_normalization::UnicodeNormalization;
    let id = id.trim();
    if id.is_ascii() { id.to_ascii_lowercase() } else { id.to_lowercase().nfc().collect() }
}

/// An id has up to 64 printable characters, with no space at either end. It cannot be `*`, because that means every
/// asset in an access rule.
pub fn is_asset_id(id: &str) -> bool {
    (1..=64).contains(&id.chars().count())
        && id.trim() == id
        && id != "*"
        && !id.contains(tagbridge_core::text::is_invisible)
}

/// An asset's `oee` table. Each field is a formula, as it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Oee {
    /// When production was planned. Without it, all time is planned.
    pub planned: Option<Arc<str>>,
    pub running: Arc<str>,
    /// A counter of good pieces.
    pub good: Arc<str>,
    /// A counter of rejected pieces. Without it, every piece is good.
    pub rejects: Option<Arc<str>>,
    pub ideal_per_hour: Arc<str>,
}
