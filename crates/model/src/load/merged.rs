//! A tag with its type's keys and its asset's keys merged, before the names of other tags are looked up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tagbridge_core::series::{Scale, Value};

use super::{At, state_code};
use crate::toml_file::{Place, Problems, suggest};
use crate::{Integrate, Kind, Level, TagSpec, Unit, same_state};

pub type Names = Arc<[Arc<str>]>;
pub type States = Arc<[(i64, Arc<str>)]>;

#[derive(Default)]
pub struct MergedTag {
    pub spec: TagSpec,
    pub source: Option<At<SourceText>>,
    pub server: Option<At<Arc<str>>>,
    pub description: Option<Arc<str>>,
    pub reason_tag: Option<Reference>,
    pub limits: Option<Box<DeclaredLimits>>,
    pub renamed_at: Option<Place>,
    /// Its `kind` has been reported as invalid, so errors that depend on the kind are not reported.
    pub kind_invalid: bool,
    /// [`MergedTag::finish`] checks these four and moves them into `spec`.
    pub abnormal: Option<At<Names>>,
    pub stops: Option<At<Names>>,
    pub scale: KeyPair<[f64; 2], [f64; 2]>,
    pub integrate: KeyPair<Duration, Unit>,
}

/// A tag's source as it is written, with its `{placeholders}` not yet filled in.
#[derive(Clone)]
pub enum SourceText {
    Node(Arc<str>),
    Path(Arc<str>),
    Formula(Arc<str>),
    /// The value has been reported as invalid.
    Invalid,
}

/// Another tag, of the same asset unless one is named.
#[derive(Clone)]
pub struct Reference {
    pub asset: Option<Arc<str>>,
    pub tag: Option<Arc<str>>,
    pub place: Place,
}

impl Reference {
    /// Takes what this reference leaves out from the one that it overrides.
    fn over(self, earlier: Reference) -> Reference {
        Reference { asset: self.asset.or(earlier.asset), tag: self.tag.or(earlier.tag), place: self.place }
    }
}

#[derive(Clone)]
pub enum DeclaredLimit {
    Fixed(At<f64>),
    /// Another tag's value, plus an offset.
    Held(Reference, Option<f64>),
}

#[derive(Default)]
pub struct DeclaredLimits {
    /// In the order of [`Level::ALL`].
    pub levels: [Option<DeclaredLimit>; 4],
    /// For each level, a number that is higher the later the level was set.
    set_order: [usize; 4],
    pub delay: Duration,
    pub deadband: f64,
    pub only_while: Option<Reference>,
    pub while_states: Names,
}

/// A table of two keys that are both required, though a type may give one and an asset the other.
/// The outer `None` is a key that is not written, and the inner one a value that has been reported as invalid.
#[derive(Clone)]
pub struct KeyPair<A, B> {
    first: Option<Option<A>>,
    second: Option<Option<B>>,
    place: Option<Place>,
}

impl<A, B> Default for KeyPair<A, B> {
    fn default() -> Self {
        KeyPair::new(None, None)
    }
}

impl<A, B> KeyPair<A, B> {
    pub fn new(first: Option<Option<A>>, second: Option<Option<B>>) -> Self {
        KeyPair { first, second, place: None }
    }

    pub fn merge(&mut self, later: Self, place: Place) {
        self.first = later.first.or(self.first.take());
        self.second = later.second.or(self.second.take());
        self.place = Some(place);
    }

    fn take_both(&mut self, key: &str, example: &str, problems: &mut Problems) -> Option<(A, B)> {
        if let Some(place) = self.place.as_ref().filter(|_| self.first.is_some() != self.second.is_some()) {
            problems.error(
                place,
                format_args!("`{key}` needs both its keys"),
                format_args!("write it like {key} = {example}"),
            );
        }
        self.first.take()?.zip(self.second.take()?)
    }
}

impl DeclaredLimits {
    pub fn set_level(&mut self, position: usize, limit: DeclaredLimit) {
        self.set_order[position] = self.set_order.iter().max().map_or(0, |latest| latest + 1);
        self.levels[position] = Some(match (limit, self.levels[position].take()) {
            (DeclaredLimit::Held(other, offset), Some(DeclaredLimit::Held(earlier, earlier_offset))) => {
                DeclaredLimit::Held(other.over(earlier), offset.or(earlier_offset))
            }
            (limit, _) => limit,
        });
    }

    pub fn set_condition(&mut self, other: Reference, states: Option<Names>) {
        self.only_while = Some(match self.only_while.take() {
            Some(earlier) => other.over(earlier),
            None => other,
        });
        if let Some(states) = states {
            self.while_states = states;
        }
    }

    /// Checks that the fixed limits are in order and within the range. Of two that are out of order, it reports the one
    /// that was set last, which is the asset's override if there is one.
    fn check_order(&self, spec: &TagSpec, problems: &mut Problems) {
        let mut below: Option<(Level, &At<f64>)> = None;
        for level in Level::ALL {
            let Some(DeclaredLimit::Fixed(limit)) = &self.levels[level as usize] else { continue };
            let (tag, name, value) = (&spec.name, level.name(), limit.value);
            if let Some((lower, under)) = below.filter(|(_, under)| under.value > value) {
                let reported = if self.set_order[lower as usize] > self.set_order[level as usize] {
                    under
                } else {
                    limit
                };
                problems.error(
                    &reported.place,
                    format_args!(
                        "the limits of `{tag}` are out of order: {} = {} is above {name} = {value}",
                        lower.name(),
                        under.value
                    ),
                    "keep low_low ≤ low ≤ high ≤ high_high",
                );
            } else if let Some([low, high]) = spec.range.filter(|[low, high]| value < *low || value > *high) {
                problems.warning(
                    &limit.place,
                    format_args!("`{tag}` has {name} = {value}, outside its range of {low} to {high}"),
                    "limits and range are both in engineering units, after scaling",
                );
            }
            below = Some((level, limit));
        }
    }
}

/// The state's name as `spec` spells it, given its name or its code. If the model lists no states, any name
/// is accepted, because the server may publish them.
pub fn known_state(spec: &TagSpec, written: &Arc<str>, place: &Place, problems: &mut Problems) -> Arc<str> {
    if let Some((_, name)) = spec.states.iter().find(|(_, name)| same_state(name, written)) {
        return name.clone();
    }
    if let Some(code) = state_code(written).filter(|_| spec.kind == Kind::State) {
        return spec.state_name(&Value::Int(code)).into();
    }
    if !spec.states.is_empty() {
        let names = spec.states.iter().map(|(_, name)| &**name);
        problems.error(
            place,
            format_args!("`{}` has no state `{written}`", spec.name),
            suggest(written, names),
        );
    }
    written.clone()
}

impl MergedTag {
    pub fn limits(&mut self) -> &mut DeclaredLimits {
        self.limits.get_or_insert_default()
    }

    /// A code that already has a name gets the new one.
    pub fn add_states(&mut self, states: States) {
        self.spec.states = if self.spec.states.is_empty() {
            states
        } else {
            let merged: BTreeMap<_, _> = self.spec.states.iter().chain(&*states).cloned().collect();
            merged.into_iter().collect()
        };
    }

    /// Checks the keys that depend on each other, once all have been applied.
    pub fn finish(&mut self, problems: &mut Problems) {
        let scale = self.scale.take_both("scale", "{ raw = [0, 27648], to = [0, 25] }", problems);
        self.spec.scale = scale.map(|(raw, to)| Scale { raw, to });
        let integrate = self.integrate.take_both("integrate", "{ per = \"1h\", unit = \"m3\" }", problems);
        self.spec.integrate = integrate.map(|(per, unit)| Integrate { per, unit });
        if let Some(At { value: names, place }) = self.abnormal.take() {
            self.spec.abnormal =
                names.iter().map(|name| known_state(&self.spec, name, &place, problems)).collect();
        }
        if let Some(At { value: names, place }) = self.stops.take() {
            self.spec.stops =
                names.iter().map(|name| known_state(&self.spec, name, &place, problems)).collect();
        }
        if let Some(limits) = &self.limits {
            limits.check_order(&self.spec, problems);
        }
    }
}
