//! Completes a model with the units, ranges and state names that its servers publish.

use std::sync::Arc;

use foldhash::HashMap;
use tagbridge_core::series::Value;

use super::{Condition, Kind, Limits, Model, Published, Tag, TagSpec};

impl TagSpec {
    /// A model that lists no `states` refers to them by code, as in `abnormal = [2]`. Once the names of the states are
    /// known, this replaces each such code with its name.
    fn codes_to_names(&self, states: &[Arc<str>]) -> Arc<[Arc<str>]> {
        let named = |state: &Arc<str>| {
            state.parse().map_or(state.clone(), |code| self.state_name(&Value::Int(code)).into())
        };
        states.iter().map(named).collect()
    }

    /// Sets the states of a tag that had none, and replaces the codes in `abnormal` and `stops` with their names.
    pub(crate) fn set_states(&mut self, states: Arc<[(i64, Arc<str>)]>) {
        self.states = states;
        self.abnormal = self.codes_to_names(&self.abnormal);
        self.stops = self.codes_to_names(&self.stops);
    }
}

impl Model {
    /// A copy with the units, ranges and state names that servers publish, wherever the model gives none.
    /// Positions stay the same. A tag with `scale`, `bit` or `field` is left alone, because the server describes the
    /// whole, unscaled value.
    pub fn filled_in(&self, published: impl Fn(&Tag) -> Option<Published>) -> Model {
        let mut model = self.clone();
        let mut latest: HashMap<Arc<str>, Arc<TagSpec>> = HashMap::default();
        for tag in model.tags.iter_mut().filter(|tag| tag.scale.is_none() && !tag.is_bit_or_field()) {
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
                spec.set_states(states.iter().map(|(code, name)| (*code, name.trim().into())).collect());
            }
            if spec != *tag.spec {
                let shared = latest.get(&spec.name).filter(|known| known.is_written_like(&spec)).cloned();
                tag.spec = shared.unwrap_or_else(|| Arc::new(spec));
                latest.insert(tag.name.clone(), tag.spec.clone());
            }
        }
        model.check_formulas_again(self);
        for at in 0..model.tags.len() {
            let Some(limits) = &model.tags[at].limits else { continue };
            let Some(Condition { tag, states }) = &limits.only_while else { continue };
            if model.tag(*tag).states.len() != self.tag(*tag).states.len() {
                let only_while =
                    Some(Condition { tag: *tag, states: model.tag(*tag).codes_to_names(states) });
                model.tags[at].limits = Some(Arc::new(Limits { only_while, ..Limits::clone(limits) }));
            }
        }
        model
    }
}
