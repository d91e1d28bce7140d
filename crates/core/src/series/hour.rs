//! What is kept of one hour of a tag after its samples have expired.

use super::{Summary, Value, Window};

/// An hour in which the tag had a good value for at least a moment.
#[derive(Clone, Debug, PartialEq)]
pub struct HourSummary {
    pub window: Window,
    /// The extremes of this summary have no times, and it does not say where in the hour any gaps were.
    pub summary: Summary,
    /// Set only for a counter.
    pub count: Option<HourCount>,
    /// For a state tag: each value, and for how many milliseconds it held.
    pub states: Vec<(Value, i64)>,
}

impl HourSummary {
    /// Whether the hour has the data that a state tag or a counter needs. It does not if the tag was of another kind
    /// when the hour was summarised.
    pub fn suits(&self, is_state: bool, is_counter: bool) -> bool {
        (!is_state || !self.states.is_empty()) && (!is_counter || self.count.is_some())
    }
}

/// A counter's total increase in an hour, in engineering units.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HourCount {
    pub total: f64,
    /// The part of the total that came at some unknown time during gaps.
    pub across_gaps: f64,
    pub wraps: u64,
    pub resets: u64,
    /// The hour's last reading, from which the next sample's increase is counted.
    pub last: f64,
}
