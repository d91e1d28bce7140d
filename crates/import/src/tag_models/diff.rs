//! Compares two versions of a model, and says how each change affects stored history and agents.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use tagbridge_model::{MAX_ENUMERATED_TAGS, Model, Tag, id_key};
use toml::Value;

use super::keys::{self, Key, Keys};
use super::tag_mapping::{TagChange, TagMapping, behaves_differently, is_renamed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    HistoryOrphaned,
    TagRemoved,
    TagAdded,
    TagRenamed,
    LimitMoved,
    TagChanged,
    AssetRemoved,
    AssetAdded,
    AssetChanged,
    CalendarChanged,
    ToolSchemasChanged,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    pub change: ChangeKind,
    pub asset_id: Option<String>,
    pub tag: Option<String>,
    pub detail: String,
}

impl Change {
    pub fn heading(&self) -> &'static str {
        match self.change {
            ChangeKind::HistoryOrphaned => "History orphaned",
            ChangeKind::TagRemoved => "Tags removed",
            ChangeKind::TagAdded => "Tags added",
            ChangeKind::TagRenamed => "Tags renamed",
            ChangeKind::LimitMoved => "Limits moved",
            ChangeKind::TagChanged => "Tags changed",
            ChangeKind::AssetRemoved => "Assets removed",
            ChangeKind::AssetAdded => "Assets added",
            ChangeKind::AssetChanged => "Assets changed",
            ChangeKind::CalendarChanged => "Calendar changed",
            ChangeKind::ToolSchemasChanged => "Tool schemas changed",
        }
    }

    fn of_tag(change: ChangeKind, tag: &Tag, detail: String) -> Change {
        Change { change, asset_id: Some(tag.asset_id.to_string()), tag: Some(tag.name.to_string()), detail }
    }

    fn of_asset(change: ChangeKind, id: &str, detail: String) -> Change {
        Change { change, asset_id: Some(id.to_owned()), tag: None, detail }
    }
}

fn describe_change(name: impl std::fmt::Display, old: Option<&Value>, new: Option<&Value>) -> String {
    let shown = |value: Option<&Value>| value.map_or("none".to_owned(), keys::inline);
    format!("{name}: {} → {}", shown(old), shown(new))
}

fn differences<'a>(old: &'a Keys, new: &'a Keys) -> impl Iterator<Item = (Key, String)> + 'a {
    let all: BTreeSet<_> = old.keys().chain(new.keys()).filter(|key| **key != Key::RenamedFrom).collect();
    all.into_iter()
        .filter(|key| old.get(key) != new.get(key))
        .map(|key| (*key, describe_change(key, old.get(key), new.get(key))))
}

/// Returns the changes, with the most important first. Two models that are written differently but mean the same have
/// none.
pub fn diff(old: &Model, new: &Model) -> Vec<Change> {
    let mut changes = tags(old, new);
    changes.extend(assets(old, new));
    let (before, after) = (keys::of_calendar(old.calendar()), keys::of_calendar(new.calendar()));
    for name in
        ["timezone", "day_starts", "shifts"].into_iter().filter(|name| before.get(*name) != after.get(*name))
    {
        let detail =
            describe_change(name, before.get(name), after.get(name)) + "; past days and shifts are cut anew";
        changes.push(Change { change: ChangeKind::CalendarChanged, asset_id: None, tag: None, detail });
    }
    if let Some(detail) = schemas(old, new) {
        changes.push(Change { change: ChangeKind::ToolSchemasChanged, asset_id: None, tag: None, detail });
    }
    changes.sort_by_key(|change| change.change);
    changes
}

/// A count of tags, with the names of the first few.
#[derive(Default, Serialize)]
struct TagCount {
    count: usize,
    first: Vec<String>,
}

impl TagCount {
    fn add(&mut self, tag: &Tag) {
        const MAX_NAMED: usize = 20;
        self.count += 1;
        if self.first.len() < MAX_NAMED {
            self.first.push(format!("{} {}", tag.asset_id, tag.name));
        }
    }
}

#[derive(Default, Serialize)]
pub struct TagSummary {
    tags_added: TagCount,
    tags_removed: TagCount,
    tags_renamed: TagCount,
    tags_changed: TagCount,
}

/// Counts the added, removed, renamed and changed tags. It is faster than [`diff`], because it builds no message for
/// each change.
pub fn summarise(old: &Model, new: &Model) -> TagSummary {
    let mut summary = TagSummary::default();
    TagMapping::new(new).for_each_change(old, |change| match change {
        TagChange::Added(tag) => summary.tags_added.add(tag),
        TagChange::Removed(tag) => summary.tags_removed.add(tag),
        TagChange::Kept { before, after } => {
            if is_renamed(before, after) {
                summary.tags_renamed.add(after);
            }
            if behaves_differently(before, after) {
                summary.tags_changed.add(after);
            }
        }
    });
    summary
}

fn tags(old: &Model, new: &Model) -> Vec<Change> {
    let (mapping, mut added, mut former) = (TagMapping::new(new), Vec::new(), Vec::new());
    mapping.for_each_change(old, |change| match change {
        TagChange::Added(tag) => added.push(tag),
        TagChange::Removed(before) => former.push((before, None)),
        TagChange::Kept { before, after } => former.push((before, Some(after))),
    });
    let by_source: HashMap<_, _> = added
        .iter()
        .filter(|tag| tag.address().is_some())
        .map(|tag| ((tag.address(), &tag.field, tag.index, tag.bit), *tag))
        .collect();
    let mut changes: Vec<_> =
        added.iter().map(|tag| Change::of_tag(ChangeKind::TagAdded, tag, tag.source.to_string())).collect();
    for (before, after) in former {
        let Some(after) = after else {
            let detail = match by_source.get(&(before.address(), &before.field, before.index, before.bit)) {
                Some(new) if new.name == before.name => format!(
                    "if it is now {}, give that asset renamed_from = {}",
                    new.asset_id,
                    keys::basic_string(&before.asset_id)
                ),
                Some(new) if new.asset_id == before.asset_id => {
                    format!("if it is now {}, give that tag renamed_from = \"{}\"", new.name, before.name)
                }
                _ => "no tool can reach it; it stays stored until it expires".to_owned(),
            };
            changes.push(Change::of_tag(ChangeKind::HistoryOrphaned, before, detail));
            changes.push(Change::of_tag(ChangeKind::TagRemoved, before, before.source.to_string()));
            continue;
        };
        if is_renamed(before, after) {
            let detail = format!("was {} {}, and keeps its history", before.asset_id, before.name);
            changes.push(Change::of_tag(ChangeKind::TagRenamed, after, detail));
        }
        if let Some((id, name)) =
            old.former_names(before).find(|(id, name)| mapping.successor(id, name).is_none())
        {
            let detail = format!("what was stored as {id} {name}, since its renamed_from is gone");
            changes.push(Change::of_tag(ChangeKind::HistoryOrphaned, after, detail));
        }
        for (key, detail) in differences(&keys::of_tag(old, before), &keys::of_tag(new, after)) {
            let meaning = match (key, &before.unit, &after.unit) {
                (Key::Unit, Some(before), Some(after)) if before == after => {
                    "; another spelling of the same unit"
                }
                (Key::Unit, Some(_), Some(_)) => "; earlier history becomes a unit_changed gap",
                (Key::Scale, ..) => "; earlier values keep the old scale",
                (Key::States, ..) => "; stored codes read with the new names",
                (Key::Node | Key::Path | Key::Server, ..) => "; history carries on",
                _ => "",
            };
            let is_limit = key.is_limit() || key == Key::Abnormal;
            let kind = if is_limit { ChangeKind::LimitMoved } else { ChangeKind::TagChanged };
            changes.push(Change::of_tag(kind, after, detail + meaning));
        }
    }
    changes
}

fn assets(old: &Model, new: &Model) -> Vec<Change> {
    let renamed: HashMap<_, _> = new
        .assets()
        .iter()
        .flat_map(|asset| asset.renamed_from.iter().map(move |former| (id_key(former), asset)))
        .collect();
    let (mut changes, mut kept) = (Vec::new(), HashSet::default());
    for before in old.assets() {
        let Some(after) = new.find_asset(&before.id).or(renamed.get(&id_key(&before.id)).copied()) else {
            let detail = "remove it from [[access]] rules that name it".to_owned();
            changes.push(Change::of_asset(ChangeKind::AssetRemoved, &before.id, detail));
            continue;
        };
        kept.insert(after.ix);
        if before.id != after.id {
            let detail = format!("was {}; update [[access]] rules that name it", before.id);
            changes.push(Change::of_asset(ChangeKind::AssetChanged, &after.id, detail));
        }
        for (key, detail) in differences(&keys::of_asset(old, before), &keys::of_asset(new, after)) {
            let meaning = if key == Key::Parent { "; this may change which agents see it" } else { "" };
            changes.push(Change::of_asset(ChangeKind::AssetChanged, &after.id, detail + meaning));
        }
    }
    let place = |parent: Option<_>| {
        parent.map_or("at the top".to_owned(), |parent| format!("under {}", new.asset(parent).id))
    };
    let added = new.assets().iter().filter(|asset| !kept.contains(&asset.ix));
    changes
        .extend(added.map(|asset| Change::of_asset(ChangeKind::AssetAdded, &asset.id, place(asset.parent))));
    changes
}

/// The only part of a tool's schema that depends on the model is its list of tag names.
fn schemas(old: &Model, new: &Model) -> Option<String> {
    fn listed(model: &Model) -> Option<BTreeSet<&str>> {
        Some(model.tags().iter().map(|tag| &*tag.name).collect::<BTreeSet<_>>())
            .filter(|names| names.len() <= MAX_ENUMERATED_TAGS)
    }
    let what = match (listed(old), listed(new)) {
        (Some(before), Some(after)) if before != after => {
            let list = |verb: &str, names: Vec<&str>| {
                (!names.is_empty()).then(|| format!("{verb} {}", names.join(", ")))
            };
            let parts = [
                list("gains", after.difference(&before).copied().collect()),
                list("loses", before.difference(&after).copied().collect()),
            ];
            parts.into_iter().flatten().collect::<Vec<_>>().join(" and ")
        }
        (Some(_), None) => format!("stops listing names, which are now more than {MAX_ENUMERATED_TAGS}"),
        (None, Some(_)) => "now lists the names".to_owned(),
        _ => return None,
    };
    Some(format!("the argument `tag` {what}; refresh gateways that cache or pin the tools"))
}
