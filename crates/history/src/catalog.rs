//! Which stored series belong to which tag, and the units and scales of their raw values.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use tagbridge_core::series::{Sample, Scale, Time};
use tagbridge_model::{Model, Tag, Unit, id_key};

use super::mirrored_file::MirroredFile;

pub const CATALOG: MirroredFile = MirroredFile { name: "catalog", magic: b"TBRGcata" };

/// The number under which a tag's samples are stored. No number is used twice.
pub type SeriesId = u32;
/// A position in the catalog's list of units and scales.
pub type UnitAndScaleId = u32;

/// The unit and scale that were in force when a value was stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnitAndScale {
    pub unit: Option<Unit>,
    pub scale: Option<Scale>,
}

impl UnitAndScale {
    fn identity(&self) -> (Option<&str>, Option<[[u64; 2]; 2]>) {
        let bits = |scale: Scale| [scale.raw, scale.to].map(|ends| ends.map(f64::to_bits));
        (self.unit.as_ref().map(Unit::as_str), self.scale.map(bits))
    }
}

impl PartialEq for UnitAndScale {
    fn eq(&self, other: &UnitAndScale) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for UnitAndScale {}

impl Hash for UnitAndScale {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}

/// Converts a raw sample to engineering units.
#[inline]
pub fn scaled(raw: &Sample, scale: Option<&Scale>) -> Sample {
    let value =
        raw.value.as_ref().map(|value| scale.map_or_else(|| value.clone(), |scale| scale.apply(value)));
    Sample { value, ..*raw }
}

pub fn all_scaled<'a>(raw: &'a [Sample], scale: Option<&Scale>) -> Cow<'a, [Sample]> {
    match scale {
        None => raw.into(),
        Some(scale) => raw.iter().map(|sample| scaled(sample, Some(scale))).collect(),
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TagRecord {
    /// The series that new samples go into.
    pub series: SeriesId,
    renames: Option<Box<FormerNames>>,
    /// The unit and scale of values that are collected now. If the model stops stating a unit, the last one stays.
    pub unit_scale: UnitAndScaleId,
    /// The first entry that had a unit. Values that were stored before it are taken to be in that unit too.
    first_unit: Option<UnitAndScaleId>,
    /// A hash of the tag's limits, which shows when they change.
    limits: u64,
    pub limits_changed_at: Option<Time>,
    /// When a running service first had this tag.
    pub live_since: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct FormerNames {
    /// Former names that have been taken over, and may since have been given to another tag.
    taken: Vec<Box<str>>,
    /// The series of former names whose `renamed_from` was added only after the new name had history of its own.
    series: Vec<SeriesId>,
}

impl TagRecord {
    pub fn all_series(&self) -> Vec<SeriesId> {
        let more = self.renames.iter().flat_map(|renames| &renames.series);
        std::iter::once(&self.series).chain(more).copied().collect()
    }

    fn has_taken_over(&self, former_key: &str) -> bool {
        self.renames.as_ref().is_some_and(|renames| renames.taken.iter().any(|taken| **taken == *former_key))
    }

    /// The asset id, in lower case, and the tag name of each name whose history this tag has taken over.
    pub fn former_names(&self) -> Vec<(String, String)> {
        let keys = self.renames.iter().flat_map(|renames| &renames.taken);
        keys.filter_map(|key| key.rsplit_once('.')).map(|(asset, tag)| (asset.into(), tag.into())).collect()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// The number that the next new series gets.
    series: SeriesId,
    unit_scales: IndexSet<UnitAndScale, RandomState>,
    tags: IndexMap<Box<str>, TagRecord, RandomState>,
    /// How many times the catalog has changed since it was read.
    #[serde(skip)]
    pub edits: u64,
    /// The position in `tags` of each tag of the latest model. It is only a hint, because a caller may have another
    /// model.
    #[serde(skip)]
    positions: Vec<u32>,
}

/// Returns the key of a tag in the catalog. A tag's name has no dot, so the key is unambiguous.
fn key(asset_id: &str, name: &str) -> String {
    id_key(asset_id) + "." + name
}

impl Catalog {
    /// Gives the catalog for changing, and copies it first if a reader shares it.
    fn edit(this: &mut Arc<Catalog>) -> &mut Catalog {
        let catalog = Arc::make_mut(this);
        catalog.edits += 1;
        catalog
    }

    pub fn record(&self, tag: &Tag) -> Option<&TagRecord> {
        let is_key_of_tag = |key: &str| {
            let asset = key.strip_suffix(&*tag.name).and_then(|key| key.strip_suffix('.'));
            asset.is_some_and(|asset| asset.eq_ignore_ascii_case(&tag.asset_id))
        };
        let hinted =
            self.positions.get(tag.ix.index()).and_then(|position| self.tags.get_index(*position as usize));
        let hinted = hinted.filter(|(key, _)| is_key_of_tag(key)).map(|(_, record)| record);
        hinted.or_else(|| self.tags.get(&*key(&tag.asset_id, &tag.name)))
    }

    /// Makes this model's tags quick to find.
    pub fn index_model(this: &mut Arc<Catalog>, model: &Model) {
        let position =
            |tag: &Tag| this.tags.get_index_of(&*key(&tag.asset_id, &tag.name)).unwrap_or(0) as u32;
        let positions: Vec<_> = model.tags().iter().map(position).collect();
        if positions != this.positions {
            Arc::make_mut(this).positions = positions;
        }
    }

    pub fn unit_scale(&self, id: UnitAndScaleId) -> Option<&UnitAndScale> {
        self.unit_scales.get_index(id as usize)
    }

    fn unit(&self, id: UnitAndScaleId) -> Option<&Unit> {
        self.unit_scale(id)?.unit.as_ref()
    }

    /// Whether values stored under `stored` are in the unit that the tag has now.
    pub fn same_unit(&self, stored: UnitAndScaleId, record: &TagRecord, tag: &Tag) -> bool {
        let then = self.unit(stored).or_else(|| self.unit(record.first_unit?));
        then.zip(tag.unit.as_ref().or(self.unit(record.unit_scale))).is_none_or(|(then, now)| then == now)
    }

    /// The id of the tag's unit together with this scale. It is added to the catalog if it is new.
    pub fn unit_scale_for(this: &mut Arc<Catalog>, tag: &Tag, scale: Option<Scale>) -> UnitAndScaleId {
        let before = this.record(tag).map(|record| record.unit_scale);
        Catalog::unit_scale_after(this, before, tag, scale)
    }

    fn unit_scale_after(
        this: &mut Arc<Catalog>,
        before: Option<UnitAndScaleId>,
        tag: &Tag,
        scale: Option<Scale>,
    ) -> UnitAndScaleId {
        let known = before.and_then(|id| this.unit(id));
        // Another spelling of the same unit is no change.
        let unit = known.filter(|known| tag.unit.as_ref().is_none_or(|unit| unit == *known));
        let unit_scale = UnitAndScale { unit: unit.or(tag.unit.as_ref()).cloned(), scale };
        let found = this.unit_scales.get_index_of(&unit_scale);
        found.unwrap_or_else(|| Catalog::edit(this).unit_scales.insert_full(unit_scale).0) as UnitAndScaleId
    }

    /// Brings a tag's record up to date, or creates it.
    pub fn register_tag(this: &mut Arc<Catalog>, tag: &Tag, now: Time, live: bool) -> TagRecord {
        let key = key(&tag.asset_id, &tag.name);
        let known = this.tags.get(&*key).cloned();
        let unit_scale =
            Catalog::unit_scale_after(this, known.as_ref().map(|record| record.unit_scale), tag, tag.scale);
        let limits = tag.limits_fingerprint();
        let mut record = known.clone().unwrap_or(TagRecord {
            series: this.series,
            renames: None,
            unit_scale,
            first_unit: None,
            limits,
            limits_changed_at: None,
            live_since: None,
        });
        record.unit_scale = unit_scale;
        record.first_unit = record.first_unit.or(this.unit(unit_scale).map(|_| unit_scale));
        // The stored time is later than `now` if the clock has gone back since, so the earlier of the two is kept.
        record.live_since = record.live_since.into_iter().chain(live.then_some(now)).min();
        if record.limits != limits {
            (record.limits, record.limits_changed_at) = (limits, Some(now));
        }
        if known.as_ref() != Some(&record) {
            let catalog = Catalog::edit(this);
            catalog.series += SeriesId::from(known.is_none());
            catalog.tags.insert(key.into(), record.clone());
        }
        record
    }

    /// Gives the history of each former name to the tag that lists it in `renamed_from`.
    pub fn follow_renames(this: &mut Arc<Catalog>, model: &Model) {
        let mut moves = Vec::new();
        for tag in model.tags() {
            for (asset_id, name) in model.former_names(tag) {
                let (from, to) = (key(asset_id, name), key(&tag.asset_id, &tag.name));
                let taken = this.tags.get(&*to).is_some_and(|record| record.has_taken_over(&from));
                if from != to && !(taken && model.lookup(asset_id, name).is_some()) {
                    moves.push((from, to));
                }
            }
        }
        // All old names are removed before any new one is inserted, so that two tags can swap names.
        let mut remove = |from: &str| {
            this.tags.contains_key(from).then(|| Catalog::edit(this).tags.swap_remove(from)).flatten()
        };
        let moves: Vec<_> = moves.into_iter().map(|(from, to)| (remove(&from), from, to)).collect();
        for (former, from, to) in moves {
            if let Some(former) = former {
                Catalog::edit(this).take_over(former, from, to);
            }
        }
        for tag in model.tags() {
            let reused = model.former_names(tag).filter(|(id, name)| model.lookup(id, name).is_some());
            for (asset_id, name) in reused {
                Catalog::note_taken(this, tag, key(asset_id, name));
            }
        }
    }

    /// Records that a former name now belongs to another tag, so that the next start does not take over that tag's
    /// history.
    fn note_taken(this: &mut Arc<Catalog>, tag: &Tag, former: String) {
        if this.record(tag).is_none() {
            Catalog::register_tag(this, tag, Time::default(), false);
        }
        if !this.record(tag).is_some_and(|record| record.has_taken_over(&former))
            && let Some(record) = Catalog::edit(this).tags.get_mut(&*key(&tag.asset_id, &tag.name))
        {
            record.renames.get_or_insert_default().taken.push(former.into());
        }
    }

    fn take_over(&mut self, former: TagRecord, from: String, to: String) {
        let record = self.tags.entry(to.into()).or_insert_with(|| former.clone());
        let renames = record.renames.get_or_insert_default();
        if record.series != former.series {
            renames.series.extend(former.all_series());
            record.first_unit = former.first_unit.or(record.first_unit);
            record.live_since = record.live_since.into_iter().chain(former.live_since).min();
        }
        if !renames.taken.iter().any(|taken| **taken == from) {
            renames.taken.push(from.into());
        }
    }
}
