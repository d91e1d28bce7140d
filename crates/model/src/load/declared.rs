//! The declarations of all files, merged but not yet checked against each other.

use std::sync::Arc;

use indexmap::IndexMap;
use indexmap::map::Entry;
use jiff::civil;
use jiff::tz::TimeZone;

use super::agent_text::{agent_visible_text, warn_if_suspicious};
use super::formulas::DeclaredMeasures;
use super::match_keys::{DeclaredMatch, asset_path};
use super::settings::TagSettings;
use super::{At, at, calendar};
use crate::toml_file::{Item, Place, Table};
use crate::{BrowsePath, Shift, id_key, is_asset_id};

const MAX_SHIFTS: usize = 100;

/// A map whose keys are the [`id_key`] of each name, in the order written.
pub type ByName<T> = IndexMap<String, T, foldhash::fast::RandomState>;
/// Each variable's name as written, and its value.
pub type Vars = ByName<At<(String, String)>>;

#[derive(Default)]
pub struct Declared {
    /// The inner `None` is a value that has been reported as wrong.
    pub zone: Option<At<Option<TimeZone>>>,
    pub day_starts: Option<At<Option<civil::Time>>>,
    pub shifts: ByName<At<Shift>>,
    pub vars: Vars,
    pub types: ByName<DeclaredType>,
    pub assets: ByName<DeclaredAsset>,
}

pub struct DeclaredType {
    pub name: Arc<str>,
    pub place: Place,
    pub description: Option<Arc<str>>,
    pub tags: ByName<TagSettings>,
    pub measures: DeclaredMeasures,
    pub matching: Option<DeclaredMatch>,
}

pub struct DeclaredAsset {
    pub id: Arc<str>,
    pub place: Place,
    pub name: Option<Arc<str>>,
    pub type_name: Option<At<String>>,
    pub parent: Option<At<String>>,
    pub server: Option<At<Arc<str>>>,
    /// Where the paths of its tags start.
    pub path: Option<BrowsePath>,
    pub aliases: Vec<Arc<str>>,
    pub description: Option<Arc<str>>,
    pub properties: Vec<(Arc<str>, Arc<str>)>,
    pub documents: Vec<At<String>>,
    pub renamed_from: Vec<At<Arc<str>>>,
    pub omit: Vec<At<String>>,
    pub vars: Vars,
    pub tags: ByName<TagSettings>,
    pub measures: DeclaredMeasures,
    /// The table has nothing but `tags`, so it adds tags to an asset that another file may define.
    only_tags: bool,
}

/// Adds what `item` defines, unless its name is taken.
pub fn define<T>(all: &mut ByName<T>, item: Item<'_>, what: &str, new: T, place: fn(&T) -> &Place) {
    match all.entry(id_key(item.key())) {
        Entry::Occupied(first) => item.error(
            format_args!("duplicate {what}: `{}` is already defined at {}", item.key(), place(first.get())),
            "remove or rename one of the two; letter case does not tell them apart",
        ),
        Entry::Vacant(free) => drop(free.insert(new)),
    }
}

fn set_once<T>(
    setting: &mut Option<At<Option<T>>>,
    item: Option<Item<'_>>,
    as_type: fn(Item<'_>) -> Option<T>,
) {
    match (item, &setting) {
        (Some(item), Some(first)) => item.error(
            format_args!("`{}` is defined twice: it is already set at {}", item.key(), first.place),
            "keep it in one file only",
        ),
        (Some(item), None) => *setting = Some(At { value: as_type(item), place: item.place() }),
        (None, _) => {}
    }
}

fn read_vars(table: &Table<'_>, vars: &mut Vars) {
    for item in table.named("vars") {
        let value = (item.key().to_owned(), item.scalar().unwrap_or_default());
        define(vars, item, "variable", At { value, place: item.place() }, |var| &var.place);
    }
}

fn read_tags(table: &Table<'_>) -> ByName<TagSettings> {
    let items = table.named("tags");
    let mut tags = ByName::with_capacity_and_hasher(items.len(), Default::default());
    for item in items {
        if let Some(tag) = TagSettings::read(item) {
            define(&mut tags, item, "tag", tag, |tag| &tag.place);
        }
    }
    tags
}

impl Declared {
    pub fn read(&mut self, top: &Table<'_>) {
        set_once(&mut self.zone, top.get("timezone"), calendar::zone);
        set_once(&mut self.day_starts, top.get("day_starts"), calendar::time_of_day);
        top.named("shifts").into_iter().for_each(|item| self.read_shift(item));
        read_vars(top, &mut self.vars);
        for item in top.named("types") {
            let Some(table) = item.table() else { continue };
            warn_if_suspicious(item, item.key());
            let (description, tags) = (table.read("description", agent_visible_text), read_tags(&table));
            let (measures, matching) = (DeclaredMeasures::read(&table), DeclaredMatch::read(&table));
            let new = DeclaredType {
                name: item.key().into(),
                place: item.place(),
                description,
                tags,
                measures,
                matching,
            };
            define(&mut self.types, item, "type", new, |first| &first.place);
        }
        for item in top.named("assets") {
            if let Some(new) = DeclaredAsset::read(item) {
                match self.assets.get_mut(&id_key(&new.id)) {
                    Some(known) if known.id == new.id && (known.only_tags || new.only_tags) => {
                        known.join(new, item)
                    }
                    _ => define(&mut self.assets, item, "asset id", new, |first| &first.place),
                }
            }
        }
    }

    fn read_shift(&mut self, item: Item<'_>) {
        let Some(new) = at(calendar::shift)(item) else { return };
        if self.shifts.len() >= MAX_SHIFTS {
            return item.error(
                format_args!("there are more than the limit of {MAX_SHIFTS} shifts"),
                "join like shifts with `days`",
            );
        }
        for known in self.shifts.values().filter(|_| !self.shifts.contains_key(&id_key(item.key()))) {
            if let Some(day) = calendar::overlap(&known.value, &new.value) {
                item.error(
                    format_args!("shifts `{}` and `{}` overlap on {day}", known.value.name, new.value.name),
                    "let one end when the other starts, or give them other `days`",
                );
            }
        }
        define(&mut self.shifts, item, "shift", new, |first| &first.place);
    }
}

fn asset_id(item: Item<'_>, id: &str) -> Arc<str> {
    if !is_asset_id(id) {
        let remedy = "use 1 to 64 printable characters, with no space at either end, other than a lone `*`";
        item.error(format_args!("`{id}` cannot be an asset id"), remedy);
    }
    id.into()
}

impl DeclaredAsset {
    pub fn empty(id: Arc<str>, place: Place) -> DeclaredAsset {
        DeclaredAsset {
            id,
            place,
            name: None,
            type_name: None,
            parent: None,
            server: None,
            path: None,
            aliases: Vec::new(),
            description: None,
            properties: Vec::new(),
            documents: Vec::new(),
            renamed_from: Vec::new(),
            omit: Vec::new(),
            vars: Vars::default(),
            tags: ByName::default(),
            measures: DeclaredMeasures::default(),
            only_tags: false,
        }
    }

    fn read(item: Item<'_>) -> Option<DeclaredAsset> {
        let table = item.table()?;
        let reference = at(|item: Item<'_>| item.scalar().map(|name| name.trim().to_owned()));
        let former_id = at(|item: Item<'_>| Some(asset_id(item, item.scalar()?.trim())));
        let property = |item: Item<'_>| {
            warn_if_suspicious(item, item.key());
            Some((item.key().into(), agent_visible_text(item)?))
        };
        let mut vars = Vars::default();
        read_vars(&table, &mut vars);
        warn_if_suspicious(item, item.key());
        Some(DeclaredAsset {
            id: asset_id(item, item.key()),
            place: item.place(),
            name: table.read("name", agent_visible_text),
            type_name: table.read("type", &reference),
            parent: table.read("parent", &reference),
            server: table.read("server", at(|item| item.string().map(Arc::from))),
            path: table.read("path", asset_path),
            aliases: table.read("aliases", |list| list.each(agent_visible_text)).unwrap_or_default(),
            description: table.read("description", agent_visible_text),
            properties: table.named("properties").into_iter().filter_map(property).collect(),
            documents: table.read("documents", |list| list.each(at(Item::string))).unwrap_or_default(),
            renamed_from: table.read("renamed_from", |list| list.each(former_id)).unwrap_or_default(),
            omit: table.read("omit", |list| list.each(&reference)).unwrap_or_default(),
            vars,
            tags: read_tags(&table),
            measures: DeclaredMeasures::read(&table),
            only_tags: table.len() == 1 && table.has("tags"),
        })
    }

    /// Merges two declarations of one asset, of which at least one has nothing but tags.
    fn join(&mut self, mut other: DeclaredAsset, item: Item<'_>) {
        if !other.only_tags {
            std::mem::swap(self, &mut other);
            std::mem::swap(&mut self.tags, &mut other.tags);
        }
        for (name, tag) in other.tags {
            match self.tags.get(&name) {
                Some(first) => item.error(
                    format_args!(
                        "duplicate tag: `{name}` of {} is defined at {} and at {}",
                        self.id, first.place, tag.place
                    ),
                    "keep all of a tag's keys in one file",
                ),
                None => drop(self.tags.insert(name, tag)),
            }
        }
    }
}
