//! Looking up the tags that limits, conditions and reasons name, once all tags exist.

use std::fmt::Write;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::merged::{DeclaredLimit, DeclaredLimits, MergedTag, Reference, known_state};
use super::settings::TagSettings;
use crate::toml_file::{Problems, suggest};
use crate::{Condition, Level, Limit, Limits, Model, Tag, TagIx, id_key};

pub struct UnresolvedTag<'a> {
    pub tag: TagIx,
    pub declaration: TagDeclaration<'a>,
}

/// A [`MergedTag`] is large. It is kept only if several tags share it, and is otherwise merged again when needed.
pub enum TagDeclaration<'a> {
    SharedByType(&'a MergedTag),
    PerAsset(Option<&'a TagSettings>, &'a TagSettings),
}

impl MergedTag {
    pub fn needs_resolving(&self) -> bool {
        self.limits.is_some()
            || self.reason_tag.is_some()
            || self.renamed_at.is_some()
            || !self.spec.abnormal.is_empty()
    }
}

pub fn resolve(model: &mut Model, unresolved: &[UnresolvedTag<'_>], problems: &mut Problems) {
    let mut shared: HashMap<u32, Arc<Limits>> = HashMap::default();
    let mut claimed = HashSet::default();
    for UnresolvedTag { tag: ix, declaration } in unresolved {
        let merged = match declaration {
            TagDeclaration::SharedByType(merged) => *merged,
            TagDeclaration::PerAsset(base, own) => &own.merged_over(*base, &mut Problems::default()),
        };
        let mut lookup = Lookup { model, tag: model.tag(*ix), problems };
        let reason_tag =
            merged.reason_tag.as_ref().and_then(|reason| lookup.find(reason, "reason_tag", false));
        let reason_tag = reason_tag.map(|reason| reason.ix);
        let limits = merged.limits.as_ref().map(|declared| lookup.limits(declared));
        for (former, place) in merged.spec.renamed_from.iter().zip(merged.renamed_at.iter().cycle()) {
            let tag = model.tag(*ix);
            if model.find_tag(tag.asset, former).is_some() || !claimed.insert((tag.asset, former.clone())) {
                let message =
                    format!("the history of `{former}` already belongs to a tag of {}", tag.asset_id);
                problems.error(
                    place,
                    message,
                    "`renamed_from` takes a name that no tag of the asset has or claims",
                );
            }
        }
        let fingerprint = fingerprint(model, model.tag(*ix), limits.as_ref());
        let tag = &mut model.tags[ix.index()];
        (tag.reason_tag, tag.limits_fingerprint) = (reason_tag, fingerprint);
        tag.limits = limits.map(|limits| match shared.get(&fingerprint) {
            Some(equal) if **equal == limits => equal.clone(),
            _ => shared.entry(fingerprint).insert_entry(Arc::new(limits)).get().clone(),
        });
    }
}

struct Lookup<'a> {
    model: &'a Model,
    tag: &'a Tag,
    problems: &'a mut Problems,
}

impl<'a> Lookup<'a> {
    fn limits(&mut self, declared: &DeclaredLimits) -> Limits {
        let [low_low, low, high, high_high] =
            Level::ALL.map(|level| match declared.levels[level as usize].as_ref()? {
                DeclaredLimit::Fixed(limit) => Some(Limit::Fixed(limit.value)),
                DeclaredLimit::Held(reference, offset) => {
                    let held = self.find(reference, level.name(), true)?;
                    if let Some((ours, its)) =
                        self.tag.unit.as_ref().zip(held.unit.as_ref()).filter(|(a, b)| !a.agrees_with(b))
                    {
                        let message = format!(
                            "`{}` is in {ours}, but its limit `{}` is in {its}",
                            self.tag.name, held.name
                        );
                        self.problems.warning(
                            &reference.place,
                            message,
                            "nothing is converted: `scale` one to the other's unit",
                        );
                    }
                    Some(Limit::Held { tag: held.ix, offset: offset.unwrap_or(0.0) })
                }
            });
        let only_while = declared.only_while.as_ref().and_then(|reference| {
            if declared.while_states.is_empty() {
                self.problems.error(
                    &reference.place,
                    "`only_while` names no `state`",
                    "add one, like state = \"running\"",
                );
            }
            let tag = self.find(reference, "only_while", false)?;
            let known = |state| known_state(tag, state, &reference.place, self.problems);
            Some(Condition { tag: tag.ix, states: declared.while_states.iter().map(known).collect() })
        });
        Limits {
            low_low,
            low,
            high,
            high_high,
            delay: declared.delay,
            deadband: declared.deadband,
            only_while,
        }
    }

    /// Finds the tag that `reference` names. `numeric` says whether it must be an analog or counter tag, or else a
    /// state or text tag.
    fn find(&mut self, reference: &Reference, key: &str, numeric: bool) -> Option<&'a Tag> {
        let (model, place, owner) = (self.model, &reference.place, &self.tag.name);
        let asset = match reference.asset.as_deref() {
            None => model.asset(self.tag.asset),
            Some(id) => model.find_asset(id).or_else(|| {
                let ids = model.assets().iter().map(|asset| &*asset.id);
                self.problems.error(
                    place,
                    format_args!("`{key}` names an asset `{id}` that does not exist"),
                    suggest(id, ids),
                );
                None
            })?,
        };
        let Some(name) = reference.tag.as_deref() else {
            self.problems.error(
                place,
                format_args!("`{key}` of `{owner}` names no `tag`"),
                "add one, like tag = \"status\"",
            );
            return None;
        };
        let fits = |tag: &&Tag| tag.kind.is_numeric() == numeric && tag.ix != self.tag.ix;
        let found = model.find_tag(asset.ix, name);
        let problem = match found {
            Some(found) if fits(&found) => return Some(found),
            None => format!("which {} does not have", asset.id),
            Some(found) if found.ix == self.tag.ix => "which is the tag itself".to_owned(),
            Some(_) if numeric => "which is not an analog or counter tag".to_owned(),
            Some(_) => "which is not a state or text tag".to_owned(),
        };
        let fitting = model.tags_of(asset.ix).iter().filter(fits).map(|tag| &*tag.name);
        let remedy = std::fmt::from_fn(|f| match (fitting.clone().next(), numeric) {
            (Some(_), _) => write!(f, "{}", suggest(name, fitting.clone())),
            (None, true) => write!(f, "give a number, or add the tag that holds the limit to {}", asset.id),
            (None, false) => write!(f, "give {} a tag with kind = \"state\", and name that", asset.id),
        });
        self.problems.error(place, format_args!("`{key}` of `{owner}` names `{name}`, {problem}"), remedy);
        None
    }
}

/// A hash of the tag's limits and abnormal states. It is stored with history, so the text that is hashed must never
/// change between releases. That text has the names of other tags, because their positions change with the model.
fn fingerprint(model: &Model, tag: &Tag, limits: Option<&Limits>) -> u32 {
    let name = |other: TagIx| match model.tag(other) {
        other if other.asset == tag.asset => other.name.to_string(),
        other => format!("{}/{}", id_key(&other.asset_id), other.name),
    };
    let in_order = |states: &[Arc<str>]| {
        let mut states: Vec<_> = states.iter().map(|state| state.to_lowercase()).collect();
        states.sort();
        states.join(",")
    };
    let mut text = in_order(&tag.abnormal);
    // Writing to a string cannot fail.
    for (level, limit) in limits.iter().flat_map(|limits| limits.levels()) {
        let _ = match limit {
            Limit::Fixed(limit) => write!(text, ";{}={:x}", level.name(), limit.to_bits()),
            Limit::Held { tag, offset } => {
                write!(text, ";{}={}+{:x}", level.name(), name(tag), offset.to_bits())
            }
        };
    }
    if text.is_empty() {
        return 0;
    }
    if let Some(Limits { delay, deadband, only_while, .. }) = limits {
        let _ = write!(text, ";{};{:x}", delay.as_millis(), deadband.to_bits());
        if let Some(Condition { tag, states }) = only_while {
            let _ = write!(text, ";{}={}", name(*tag), in_order(states));
        }
    }
    crc32fast::hash(text.as_bytes()).max(1)
}
