//! Limits and gaps as results show them, without any data of a hidden asset.

use serde_json::{Value, json};
use tagbridge_analysis::{HistoryQuery, LimitState, json_number, limit_state};
use tagbridge_core::series::{self, Gap, Time, Window};
use tagbridge_history::InForce;
use tagbridge_model::{Limit, Tag, TagIx};

use super::Context;
use crate::output::tag_list;
use crate::{GapOutput, LimitsOutput, ToolError};

impl Context<'_> {
    pub fn gap_output(&self, gap: &Gap) -> GapOutput {
        GapOutput {
            start: self.stamp(gap.window.start()),
            end: self.stamp(gap.window.end()),
            reason: gap.reason,
        }
    }

    /// Returns a note if the limits of any of these tags were changed after `since`.
    pub fn note_on_changed_limits<'t>(
        &self,
        tags: impl IntoIterator<Item = &'t Tag>,
        since: Time,
    ) -> Option<String> {
        let changed = tags.into_iter().filter_map(|tag| Some((self.reader.limits_changed_at(tag)?, tag)));
        let changed: Vec<_> = changed.filter(|(at, _)| *at > since).collect();
        let (at, tag) = changed.iter().max_by_key(|(at, _)| *at)?;
        let others = if changed.len() > 1 {
            format!(", and those of {} more tags before", changed.len() - 1)
        } else {
            String::new()
        };
        Some(format!(
            "The limits of {} {} changed at {}{others}. Today's limits are applied to the time before that too.",
            tag.asset_id,
            tag.name,
            self.stamp(*at)
        ))
    }

    /// A tag's limits, under the keys that the model uses. A tag of a hidden asset is not named.
    pub fn limits_output(&self, tag: &Tag) -> LimitsOutput {
        let mut shown = serde_json::Map::new();
        let mut put = |key: &str, value: Value| drop(shown.insert(key.into(), value));
        let reference = |other: TagIx, key: &str, value: Value| match self.model.tag(other) {
            other if self.sees(other.asset) => {
                json!({ "asset_id": other.asset_id, "tag": other.name, key: value })
            }
            _ => json!({ "withheld": true }),
        };
        if let Some(limits) = &tag.limits {
            for (level, limit) in limits.levels() {
                match limit {
                    Limit::Fixed(limit) => put(level.name(), json_number(limit)),
                    Limit::Held { tag, offset } => {
                        put(level.name(), reference(tag, "offset", json_number(offset)))
                    }
                }
            }
            if !limits.delay.is_zero() {
                put("delay_seconds", json_number(limits.delay.as_secs_f64()));
            }
            if limits.deadband != 0.0 {
                put("deadband", json_number(limits.deadband));
            }
            if let Some(condition) = &limits.only_while {
                put("only_while", reference(condition.tag, "state", json!(condition.states)));
            }
        }
        if !tag.abnormal.is_empty() {
            put("abnormal", json!(tag.abnormal));
        }
        LimitsOutput(shown)
    }

    /// Notes for an answer that uses these tags' limits: whether they have changed, or depend on hidden data.
    pub fn notes_on_limits(&self, query: &HistoryQuery, tags: &[&Tag], window: Window) -> Vec<String> {
        let mut notes = Vec::from_iter(self.note_on_changed_limits(tags.iter().copied(), window.start()));
        notes.extend(self.notes_on_calculated_tags(tags));
        let hidden: Vec<&Tag> = tags.iter().copied().filter(|tag| query.hides_limits_of(tag)).collect();
        if !hidden.is_empty() {
            notes.push(format!(
                "The limits of {} depend on data that you may not see, so they are unknown.",
                tag_list(&hidden)
            ));
        }
        notes
    }

    /// Returns the sample or gap that holds at `at`, and its state with respect to the tag's limits.
    pub fn value_and_limit_state(
        &mut self,
        tag: &Tag,
        at: Time,
    ) -> Result<(InForce, Option<LimitState>), ToolError> {
        let good = |found: &InForce| -> Option<series::Value> {
            match found {
                InForce::Sample(sample) => sample.good_value().cloned(),
                InForce::Gap { .. } => None,
            }
        };
        let (found, mut others) = (self.in_force(tag, at)?, Vec::new());
        for other in tag.limits.iter().flat_map(|limits| limits.references()) {
            if let Some(other) = self.visible_tag(other) {
                others.push((other.ix, good(&self.in_force(other, at)?)));
            }
        }
        let value_of = |other: &Tag| others.iter().find(|(ix, _)| *ix == other.ix)?.1.clone();
        let state = limit_state(self.model, tag, good(&found).as_ref(), value_of);
        Ok((found, state))
    }
}
