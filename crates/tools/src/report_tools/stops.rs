//! A report's `total_stops` and `total_stop_seconds`, in which one trip counts once.

use tagbridge_core::series::{Time, Window};
use tagbridge_model::Tag;

use crate::output::tag_list;

/// The stops of the main states that count towards a report's totals, and the reasons why some may be missing.
#[derive(Default)]
pub struct StopTotals<'a> {
    pub merged: MergedStops,
    pub has_state_data: bool,
    /// These tags had a state for which the model does not say whether it is a stop.
    pub unclear_states: Vec<&'a Tag>,
    /// The stops of these tags are defined by the conditions of `oee`, which were unknown at a time when the state was
    /// known.
    pub lacking_oee_data: Vec<&'a Tag>,
    /// The stops of these tags are defined by an `oee` that cannot be used in this call, so their states' names decided.
    pub with_unusable_oee: Vec<&'a Tag>,
}

impl StopTotals<'_> {
    /// Returns the number of stops with their total milliseconds, and notes on what may be missing. The totals are
    /// `None` if no stop was found and some may be missing.
    pub fn finish(self) -> (Option<(usize, i64)>, Vec<String>) {
        let mut notes = Vec::new();
        if !self.has_state_data {
            notes.push("The stops are unknown, because no main state has data in this window.".to_owned());
        }
        if !self.unclear_states.is_empty() {
            notes.push(format!(
                "The model does not say which states of {} are stops, so stops may be missing. Give the tag `stops`, or \
                 the asset `oee`.",
                tag_list(&self.unclear_states)
            ));
        }
        if !self.lacking_oee_data.is_empty() {
            notes.push(format!(
                "Stops of {} may be missing, because the conditions of `oee` were unknown for a part of the window.",
                tag_list(&self.lacking_oee_data)
            ));
        }
        let totals = Some(self.merged.totals()).filter(|(count, _)| *count > 0 || notes.is_empty());
        if !self.with_unusable_oee.is_empty() {
            notes.push(format!(
                "The stops of {} are judged by the names of their states, because `oee` cannot be used. They may \
                 include time that was not planned.",
                tag_list(&self.with_unusable_oee)
            ));
        }
        (totals, notes)
    }
}

/// The times in which any of several assets was stopped. Stops that overlap or touch are one stop, so a trip that
/// stops a line and its two pumps, or that passes from `aborted` through `stopped` to `idle`, counts once.
#[derive(Default)]
pub struct MergedStops {
    stops: Vec<Window>,
    /// How many there were after the last merge.
    merged: usize,
    /// The number and the milliseconds of the stops that nothing can overlap any more, and that are no longer kept.
    finished: (usize, i64),
}

impl MergedStops {
    /// Each asset's stops must be added in order of time. `is_last_asset` says that no other asset follows, so that
    /// earlier stops can be counted and dropped.
    pub fn add(&mut self, stop: Window, is_last_asset: bool) {
        self.stops.push(stop);
        if self.stops.len() > 2 * self.merged + 1000 {
            self.merge();
            if is_last_asset {
                self.finish_before(stop.start());
            }
        }
    }

    /// The number of stops, and their milliseconds.
    pub fn totals(mut self) -> (usize, i64) {
        self.merge();
        self.finish_before(Time::MAX);
        self.finished
    }

    fn finish_before(&mut self, time: Time) {
        for stop in self.stops.extract_if(.., |stop| stop.end() < time) {
            self.finished = (self.finished.0 + 1, self.finished.1 + stop.millis());
        }
        self.merged = self.stops.len();
    }

    fn merge(&mut self) {
        self.stops.sort_unstable_by_key(|stop| stop.start());
        self.stops.dedup_by(|later, earlier| {
            let joins = later.start() <= earlier.end();
            if joins {
                *earlier = Window::new(earlier.start(), earlier.end().max(later.end()));
            }
            joins
        });
        self.merged = self.stops.len();
    }
}

#[cfg(test)]
mod tests {
    use tagbridge_analysis::in_memory::between;

    use super::*;

    #[test]
    fn stops_that_overlap_or_touch_count_once() {
        let mut stops = MergedStops::default();
        for (start, end) in [(10.0, 20.0), (50.0, 60.0), (12.0, 14.0), (5.0, 11.0), (20.0, 25.0)] {
            stops.add(between(start, end), false);
        }
        assert_eq!(stops.totals(), (2, 30_000));
    }

    #[test]
    fn the_stops_of_the_last_asset_are_counted_without_being_kept() {
        let mut stops = MergedStops::default();
        stops.add(between(9000.5, 9002.5), false);
        for start in (0..10_000).map(|number| f64::from(2 * number)) {
            stops.add(between(start, start + 1.0), true);
            assert!(stops.stops.len() < 1100);
        }
        assert_eq!(stops.totals(), (9999, 10_001_000));
    }
}
