//! Decides which parts of a gap a server's history can fill.
//!
//! A historical value holds until the next one, except across the server's own restart, when it recorded nothing.
//! Before the first value nothing is known, and after the last only if something shows that it still held.
//!
//! A value that still holds at the gap's end is extended by one millisecond. This tells the store that the server
//! recorded no change there, so an equal first live value is not counted as a new sample.

use tagbridge_core::series::{Sample, Time, Window};

/// A part of the gap, with its samples. The first of them may be older than that part.
pub type FilledPart = (Window, Vec<Sample>);

pub struct GapFiller {
    gap: Window,
    /// When the server last started.
    server_started: Time,
    /// The latest value so far, whose end is not yet known.
    latest: Option<Sample>,
    /// History has a value at or after the gap's end.
    passed_end: bool,
}

impl GapFiller {
    pub fn new(gap: Window, server_started: Time) -> GapFiller {
        GapFiller { gap, server_started, latest: None, passed_end: false }
    }

    /// The gap, extended by the millisecond in which collection resumed.
    fn fillable(&self) -> Window {
        Window::new(self.gap.start(), self.gap.end().plus_millis(1))
    }

    pub fn is_done(&self) -> bool {
        self.passed_end
    }

    /// Takes the next page of samples, in any order, and returns the parts of the gap whose value is now known.
    pub fn add_page(&mut self, samples: impl IntoIterator<Item = Sample>) -> Vec<FilledPart> {
        let (mut parts, mut samples) = (Vec::new(), Vec::from_iter(samples));
        samples.sort_by_key(|sample| sample.time);
        for next in samples {
            if self.passed_end || self.latest.as_ref().is_some_and(|last| next.time <= last.time) {
                continue;
            }
            self.passed_end = next.time >= self.gap.end();
            let until = next.time;
            if let Some(last) = std::mem::replace(&mut self.latest, (!self.passed_end).then_some(next)) {
                self.hold(last, until, &mut parts);
            }
        }
        parts
    }

    /// Call this at the end of the server's history. `resumed_with` says whether the first live value after the gap
    /// equals a given sample.
    pub fn finish(mut self, resumed_with: impl FnOnce(&Sample) -> bool) -> Vec<FilledPart> {
        let mut parts = Vec::new();
        if let Some(last) = self.latest.take() {
            let until = if resumed_with(&last) { self.fillable().end() } else { last.time.plus_millis(1) };
            self.hold(last, until, &mut parts);
        }
        parts
    }

    /// Adds the part in which `sample` held, which lasts up to `until` unless the server restarted before then.
    fn hold(&self, sample: Sample, until: Time, parts: &mut Vec<FilledPart>) {
        let restarted =
            sample.time.max(self.gap.start()) < self.server_started && self.server_started <= until;
        let until = if restarted { sample.time.plus_millis(1) } else { until };
        let Some(during) = Window::new(sample.time, until).overlap(self.fillable()) else { return };
        match parts.last_mut() {
            Some((window, samples)) if window.end() == during.start() => {
                *window = Window::new(window.start(), during.end());
                samples.push(sample);
            }
            _ => parts.push((during, vec![sample])),
        }
    }
}

#[cfg(test)]
mod tests {
    use tagbridge_core::series::Value;

    use super::*;

    fn sample(time: i64) -> Sample {
        Sample::good(Time::from_millis(time), Value::Int(time))
    }

    /// What is filled of the gap from 100 to 200, when each sample comes in a page of its own.
    fn covered(times: &[i64], server_started: i64, resumed_with: i64) -> Vec<(i64, i64)> {
        let mut filler = GapFiller::new(
            Window::new(Time::from_millis(100), Time::from_millis(200)),
            Time::from_millis(server_started),
        );
        let mut parts: Vec<_> = times.iter().flat_map(|time| filler.add_page([sample(*time)])).collect();
        parts.extend(filler.finish(|last| last.value == sample(resumed_with).value));
        parts.iter().map(|(window, _)| (window.start().millis(), window.end().millis())).collect()
    }

    #[test]
    fn history_on_both_sides_closes_the_whole_gap() {
        assert_eq!(covered(&[50, 150, 150, 250, 260], 0, 999), [(100, 150), (150, 201)]);
        assert_eq!(covered(&[50], 0, 50), [(100, 201)], "a value that never changed");
    }

    #[test]
    fn a_value_that_the_server_set_at_the_gaps_end_is_left_to_count() {
        assert_eq!(covered(&[50, 200], 0, 200), [(100, 200)]);
    }

    #[test]
    fn a_page_that_is_out_of_order_loses_no_change() {
        let mut filler =
            GapFiller::new(Window::new(Time::from_millis(100), Time::from_millis(200)), Time::MIN);
        filler.add_page([sample(50)]);
        assert_eq!(filler.add_page([250, 170, 120].map(sample))[0].1, [50, 120, 170].map(sample));
    }

    #[test]
    fn the_gap_stays_where_history_does_not_reach() {
        assert_eq!(covered(&[], 0, 999), []);
        assert_eq!(covered(&[50], 0, 999), []);
        assert_eq!(covered(&[130, 150], 0, 999), [(130, 150), (150, 151)]);
    }

    #[test]
    fn nothing_holds_across_the_servers_own_restart() {
        assert_eq!(covered(&[50, 120, 170], 160, 170), [(100, 120), (120, 121), (170, 201)]);
        assert_eq!(covered(&[50], 60, 50), [(100, 201)], "a restart before the gap is no matter");
    }
}
