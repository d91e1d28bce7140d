//! Compares values with their limits at one moment, and finds the limits that applied over a window.

use std::cmp::Ordering;

use anyhow::Result;
use tagbridge_core::series::{Value, Window};
use tagbridge_model::{Level, Limit, Limits, Model, Tag, TagIx};

use crate::digits::decimal_sum;
use crate::query::push_step;
use crate::{HistoryQuery, Step};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum LimitState {
    Normal,
    LowLow,
    Low,
    High,
    HighHigh,
    Abnormal,
    // `only_while` does not hold.
    Inactive,
    // The value, a limit or the condition is not known.
    Unknown,
}

impl LimitState {
    pub fn is_low(self) -> bool {
        matches!(self, LimitState::LowLow | LimitState::Low)
    }

    pub fn is_outer(self) -> bool {
        matches!(self, LimitState::LowLow | LimitState::HighHigh)
    }

    pub fn is_excursion(self) -> bool {
        !matches!(self, LimitState::Normal | LimitState::Inactive | LimitState::Unknown)
    }
}

impl std::fmt::Display for LimitState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

impl From<Level> for LimitState {
    fn from(level: Level) -> LimitState {
        [LimitState::LowLow, LimitState::Low, LimitState::High, LimitState::HighHigh][level as usize]
    }
}

/// The limits in force, indexed by [`Level`].
pub type Bounds = [Option<f64>; 4];

/// A limit, prepared for comparison with many values.
#[derive(Clone, Copy)]
pub(super) struct PreparedLimit {
    /// -1 for a low limit. The limit and the values are multiplied by this, so that passing always means greater.
    sign: f64,
    double: f64,
    single: f32,
}

impl PreparedLimit {
    /// With a limit of `None`, no value is ever past it.
    pub(super) fn new(limit: Option<f64>, beyond: Ordering) -> PreparedLimit {
        let sign = f64::from(beyond as i8);
        let double = limit.map_or(f64::INFINITY, |limit| sign * limit);
        PreparedLimit { sign, double, single: double as f32 }
    }

    /// Compares at the value's own precision, so that a 32-bit 0.3 equals a limit of 0.3. Equal is within the limit.
    #[inline(always)]
    pub(super) fn is_passed_by(self, value: &Value) -> bool {
        match *value {
            Value::F32(x) => self.sign * f64::from(x) > self.single.into(),
            _ => value.number().is_some_and(|x| self.sign * x > self.double),
        }
    }
}

fn held_limit(value: &Value, offset: f64) -> Option<f64> {
    value.decimal().map(|held| decimal_sum(held, offset))
}

/// Whether the tag can have an excursion at all.
pub fn is_watched(tag: &Tag) -> bool {
    !tag.abnormal.is_empty() || tag.limits.as_ref().is_some_and(|limits| limits.levels().next().is_some())
}

/// Returns where a good value lies at one moment, with no regard to delay or deadband. It returns `None` for a tag
/// without limits or abnormal states. `good_value_of` gives another tag's good value at that moment, and must give
/// `None` for a tag that the caller may not see.
pub fn limit_state(
    model: &Model,
    tag: &Tag,
    value: Option<&Value>,
    mut good_value_of: impl FnMut(&Tag) -> Option<Value>,
) -> Option<LimitState> {
    let mut known = || {
        let value = value?;
        if let Some(condition) = tag.limits.as_ref().and_then(|limits| limits.only_while.as_ref()) {
            let other = model.tag(condition.tag);
            if !condition.allows(&other.state_name(&good_value_of(other)?)) {
                return Some(LimitState::Inactive);
            }
        }
        let mut state = if tag.is_abnormal(value) { LimitState::Abnormal } else { LimitState::Normal };
        // The outer limits are checked last, so they take precedence.
        for level in [Level::Low, Level::High, Level::LowLow, Level::HighHigh] {
            let limit = match tag.limits.as_ref().and_then(|limits| limits.get(level)) {
                None => continue,
                Some(Limit::Fixed(limit)) => limit,
                Some(Limit::Held { tag, offset }) => held_limit(&good_value_of(model.tag(tag))?, offset)?,
            };
            value.number()?;
            let beyond = if level.is_high() { Ordering::Greater } else { Ordering::Less };
            if PreparedLimit::new(Some(limit), beyond).is_passed_by(value) {
                state = level.into();
            }
        }
        Some(state)
    };
    is_watched(tag).then(|| known().unwrap_or(LimitState::Unknown))
}

impl HistoryQuery<'_> {
    /// The values over time of a limit that a controller holds in `tag`.
    pub fn held_limit(&mut self, tag: TagIx, offset: f64, window: Window) -> Result<Vec<Step<f64>>> {
        self.steps(self.model.tag(tag), window, |value| held_limit(value, offset))
    }

    /// As [`HistoryQuery::held_limit`], but `None` if there are more than `max_steps`, in bounded memory.
    pub fn held_limit_if_steady(
        &mut self,
        tag: TagIx,
        offset: f64,
        window: Window,
        max_steps: usize,
    ) -> Result<Option<Vec<Step<f64>>>> {
        let mut steps = Vec::new();
        let keep = |step| steps.extend((steps.len() <= max_steps).then_some(step));
        self.each_step(self.model.tag(tag), window, |value| held_limit(value, offset), keep)?;
        Ok((steps.len() <= max_steps).then_some(steps))
    }

    /// Returns the limits over the window. A step's value is `None` while the limits' condition does not hold.
    pub fn bounds(&mut self, limits: &Limits, window: Window) -> Result<Vec<Step<Option<Bounds>>>> {
        let fixed = Level::ALL.map(|level| match limits.get(level) {
            Some(Limit::Fixed(limit)) => Some(limit),
            _ => None,
        });
        let mut bounds = vec![Step { window, value: Ok(Some(fixed)) }];
        if let Some(condition) = &limits.only_while {
            bounds = combine_with(&bounds, &self.condition(condition, window)?, |bounds, holds| {
                holds.then_some(bounds)
            });
        }
        for (level, limit) in limits.levels() {
            if let Limit::Held { tag, offset } = limit {
                let held = self.held_limit(tag, offset, window)?;
                bounds = combine_with(&bounds, &held, |mut bounds, limit| {
                    bounds[level as usize] = Some(limit);
                    Some(bounds)
                });
            }
        }
        Ok(bounds)
    }
}

/// Applies another tag's steps to the limits. Time in which no limits apply is left as it is.
fn combine_with<T: Copy>(
    bounds: &[Step<Option<Bounds>>],
    other: &[Step<T>],
    change: impl Fn(Bounds, T) -> Option<Bounds>,
) -> Vec<Step<Option<Bounds>>> {
    let mut changed = Vec::new();
    for step in bounds {
        let Ok(Some(before)) = step.value else {
            push_step(&mut changed, step.window, step.value);
            continue;
        };
        for other in &other[other.partition_point(|other| other.window.end() <= step.window.start())..] {
            let Some(shared) = other.window.overlap(step.window) else { break };
            push_step(&mut changed, shared, other.value.map(|value| change(before, value)));
        }
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_float_that_reads_as_the_limit_is_not_past_it() {
        for beyond in [Ordering::Greater, Ordering::Less] {
            let index = PreparedLimit::new(Some(0.3), beyond);
            assert!(!index.is_passed_by(&Value::F32(0.3)) && !index.is_passed_by(&Value::F64(0.3)));
            assert_eq!(index.is_passed_by(&Value::F32(0.3f32.next_up())), beyond == Ordering::Greater);
        }
    }
}
