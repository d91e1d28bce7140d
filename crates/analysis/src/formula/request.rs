//! The request to calculate measures, and its result.

use std::collections::BTreeSet;
use std::sync::Arc;

use tagbridge_core::series::{GapReason, Window};
use tagbridge_model::formula::{Formula, Measure};

use super::plan::MeasureValue;

#[derive(Clone, Copy)]
pub struct MeasureRequest<'a> {
    pub measures: &'a [Measure],
    /// The periods in time order. No period is empty or overlaps another.
    pub periods: &'a [Window],
    /// For each period, the time in which a counter's increases count, if that is not the period itself.
    pub counter_periods: Option<&'a [Window]>,
    /// Only the time in which this holds is kept. A counter's increase counts if it held just before.
    pub condition: Option<&'a Formula>,
    /// A text or state. Each period then has a row for each value that occurs in it.
    pub group_by: Option<&'a Formula>,
}

#[derive(Debug)]
pub struct MeasuredRow {
    /// The position in the request's periods.
    pub period: usize,
    pub group: Option<Arc<str>>,
    /// The time that the row keeps.
    pub millis: i64,
    /// In the order of the request's measures.
    pub values: Vec<MeasureValue>,
    /// The smallest good time of any series, divided by the time in which the condition held or was unknown.
    pub coverage: f64,
    /// Why the coverage is under 1.
    pub gap_reasons: BTreeSet<GapReason>,
    /// Whether a total includes an increase from some time during a gap. That time may lie outside the row, and then
    /// the coverage does not show it.
    pub counted_across_gap: bool,
}

#[derive(Debug, Default)]
pub struct Measurements {
    /// In order of period, and then of the first occurrence of the group.
    pub rows: Vec<MeasuredRow>,
    /// The time that is in no row because the group was unknown.
    pub ungrouped_millis: i64,
    /// Whether hourly summaries were used in place of samples that have expired.
    pub used_hourly_summaries: bool,
    /// The positions of the measures for which they could not.
    pub needing_samples: Vec<usize>,
}
