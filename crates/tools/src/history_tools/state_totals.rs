//! Time by state and by reason, in bounded memory however many different values a tag has.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use tagbridge_analysis::{HistoryQuery, Segment};
use tagbridge_core::series::{Gaps, Window};
use tagbridge_model::Tag;

use super::Seconds;
use crate::error::query_error;
use crate::{Completeness, ToolError};

const MAX_NAMES: usize = 100;
/// When this many names are being counted, the half with the least time is dropped.
const MAX_COUNTED_NAMES: usize = 8192;
/// The name under which the states or reasons beyond `MAX_NAMES` are summed.
const OTHERS: &str = tagbridge_analysis::Tally::OTHER_STATES;

#[derive(Serialize, JsonSchema)]
pub struct StateTotals {
    #[schemars(with = "std::collections::BTreeMap<String, f64>")]
    pub seconds_in_state: IndexMap<String, Seconds>,
    #[schemars(with = "std::collections::BTreeMap<String, f64>")]
    pub count_in_state: IndexMap<String, i64>,
    #[schemars(with = "std::collections::BTreeMap<String, f64>")]
    pub seconds_by_reason: IndexMap<String, Seconds>,
}

impl StateTotals {
    /// Totals the tag's segments, and passes each to `take`. Only segments for which `counts_reason` holds
    /// enter the totals by reason. Also returns the gaps.
    pub fn count(
        query: &mut HistoryQuery,
        tag: &Tag,
        window: Window,
        counts_reason: impl Fn(&Segment) -> bool,
        mut take: impl FnMut(Segment),
        completeness: &mut Completeness,
    ) -> Result<(StateTotals, Gaps), ToolError> {
        let add = |[states, reasons]: &mut [NameTotals; 2], segment: &Segment| {
            states.add(&segment.state, segment.window.millis());
            if let Some(reason) = segment.reason.as_ref().filter(|_| counts_reason(segment)) {
                reasons.add(reason, segment.window.millis());
            }
        };
        let mut totals = [NameTotals::default(), NameTotals::default()];
        let first_pass = |segment| {
            add(&mut totals, &segment);
            take(segment);
        };
        let gaps = query.each_segment(tag, window, first_pass).map_err(query_error)?;
        // If a name was dropped and then occurred again, its total is too low. A second pass over only the chosen names
        // gives exact totals.
        if totals.iter().any(|totals| totals.has_dropped) {
            totals.iter_mut().for_each(NameTotals::restart_with_longest);
            query.each_segment(tag, window, |segment| add(&mut totals, &segment)).map_err(query_error)?;
        }
        let [states, reasons] = totals.map(|totals| totals.longest_first(completeness));
        let seconds = |(name, total): &(String, Total)| (name.clone(), Seconds(total.millis));
        let totals = StateTotals {
            seconds_in_state: states.iter().map(seconds).collect(),
            count_in_state: states.iter().map(|(name, total)| (name.clone(), total.count)).collect(),
            seconds_by_reason: reasons.iter().map(seconds).collect(),
        };
        Ok((totals, gaps))
    }
}

#[derive(Clone, Copy, Default)]
struct Total {
    millis: i64,
    count: i64,
}

impl Total {
    fn include(&mut self, other: Total) {
        self.millis += other.millis;
        self.count += other.count;
    }
}

#[derive(Default)]
struct NameTotals {
    named: IndexMap<Arc<str>, Total, foldhash::fast::RandomState>,
    others: Total,
    has_dropped: bool,
    /// If set, a name that is not in `named` counts among the others.
    names_are_fixed: bool,
}

impl NameTotals {
    fn add(&mut self, name: &Arc<str>, millis: i64) {
        let one = Total { millis, count: 1 };
        match self.named.get_mut(name) {
            Some(total) => total.include(one),
            None if self.names_are_fixed || &**name == OTHERS => self.others.include(one),
            None => drop(self.named.insert(name.clone(), one)),
        }
        if self.named.len() >= MAX_COUNTED_NAMES {
            self.keep_longest(MAX_COUNTED_NAMES / 2);
            self.has_dropped = true;
        }
    }

    fn keep_longest(&mut self, count: usize) {
        self.named.sort_by_cached_key(|_, total| Reverse(total.millis));
        self.named.drain(count.min(self.named.len())..).for_each(|(_, total)| self.others.include(total));
    }

    fn restart_with_longest(&mut self) {
        self.keep_longest(MAX_NAMES);
        self.named.values_mut().for_each(|total| *total = Total::default());
        (self.others, self.names_are_fixed) = (Total::default(), true);
    }

    /// Names beyond `MAX_NAMES` are summed under `OTHERS`, so that the sum of all entries stays correct.
    fn longest_first(mut self, completeness: &mut Completeness) -> Vec<(String, Total)> {
        self.keep_longest(MAX_NAMES);
        let mut shown: Vec<_> = self.named.iter().map(|(name, total)| (name.to_string(), *total)).collect();
        if self.others.millis > 0 {
            shown.push((OTHERS.into(), self.others));
            if !completeness.left_out.as_ref().is_some_and(|said| said.contains(OTHERS)) {
                completeness
                    .leave_out(format!("Further names are summed as {OTHERS}: ask for a shorter window."));
            }
        }
        shown
    }
}

/// Sorts the milliseconds of each name, longest first, and limits the number of names as [`StateTotals`] does.
pub(super) fn longest_first(
    millis: IndexMap<impl Into<Arc<str>>, i64>,
    completeness: &mut Completeness,
) -> IndexMap<String, Seconds> {
    let mut totals = NameTotals::default();
    millis.into_iter().for_each(|(name, millis)| totals.add(&name.into(), millis));
    totals
        .longest_first(completeness)
        .into_iter()
        .map(|(name, total)| (name, Seconds(total.millis)))
        .collect()
}

#[cfg(test)]
mod tests {
    use tagbridge_analysis::in_memory::{MemoryHistory, between, series};

    use super::*;

    #[test]
    fn totals_are_exact_for_a_tag_with_more_values_than_are_counted_at_once() {
        // 7 holds for half a second early on, is dropped among 20,000 serial numbers, and then holds for long.
        let serials = (1..=20_000).map(|second| (f64::from(second), f64::from(second + 100)));
        let mut history = MemoryHistory::new(&[("x", "kind = 'state'")]);
        history.samples.insert("x", series([(0.5, 7.0)].into_iter().chain(serials).chain([(20_001.0, 7.0)])));
        let (window, completeness) = (between(0.5, 21_001.0), &mut Completeness::default());
        let (totals, _) =
            StateTotals::count(&mut history.query(), history.tag("x"), window, |_| true, drop, completeness)
                .unwrap();
        assert_eq!((totals.seconds_in_state["7"].0, totals.count_in_state["7"]), (1_000_500, 2));
        assert_eq!(totals.seconds_in_state.values().map(|seconds| seconds.0).sum::<i64>(), window.millis());
        assert_eq!((totals.count_in_state[OTHERS], completeness.complete), (20_000 - 99, false));
    }
}
