//! Finds the periods in which the logger that wrote a file was running.
//!
//! A state or a counter holds until its next row, because many loggers write it only when it changes. But if a logger
//! that normally writes often writes nothing at all for a long time, it was not running, and nothing is known about
//! that time.

use std::collections::BTreeMap;
use std::time::Duration;

use tagbridge_core::series::Time;

/// The intervals between rows are counted in a histogram, which has four buckets for each doubling of the interval.
const BUCKETS_PER_DOUBLING: f64 = 4.0;

pub struct LoggerActivity {
    max_gap: Duration,
    /// The first and last row of each run of rows that are at most `max_gap` apart.
    runs: BTreeMap<Time, Time>,
    /// The run that the latest row is in. It joins `runs` when a row falls outside it.
    current: Option<(Time, Time)>,
    previous_row: Option<Time>,
    steps: [u64; 256],
}

impl LoggerActivity {
    pub fn new(max_gap: Duration) -> LoggerActivity {
        LoggerActivity { max_gap, runs: BTreeMap::new(), current: None, previous_row: None, steps: [0; 256] }
    }

    /// Records that the file has a row at this time. Rows may come in any order.
    #[inline]
    pub fn row_at(&mut self, time: Time) {
        match self.previous_row.replace(time) {
            Some(previous) if previous == time => return,
            Some(previous) => {
                let step = time.millis_since(previous).unsigned_abs() as f64;
                self.steps[(step.log2() * BUCKETS_PER_DOUBLING) as usize] += 1;
            }
            None => {}
        }
        match &mut self.current {
            Some((first, last)) if time + self.max_gap >= *first && time <= *last + self.max_gap => {
                (*first, *last) = (time.min(*first), time.max(*last));
            }
            _ => {
                self.close_run();
                self.current = Some((time, time));
            }
        }
    }

    fn close_run(&mut self) {
        let Some((mut first, mut last)) = self.current.take() else { return };
        while let Some((&start, &end)) = self.runs.range(..=last + self.max_gap).next_back()
            && end + self.max_gap >= first
        {
            self.runs.remove(&start);
            (first, last) = (first.min(start), last.max(end));
        }
        self.runs.insert(first, last);
    }

    /// Returns the histogram bucket of the median interval between rows.
    fn median(&self) -> Option<usize> {
        let (half, mut seen) = (self.steps.iter().sum::<u64>().div_ceil(2).max(1), 0);
        self.steps.iter().position(|count| {
            seen += count;
            seen >= half
        })
    }

    /// Returns the longest interval between rows that is still normal, which is about twice the median. It is zero if
    /// the file has fewer than two intervals.
    pub fn interval(&self) -> Duration {
        let median = self.median().filter(|_| self.steps.iter().sum::<u64>() > 1);
        median.map_or(Duration::ZERO, |at| {
            Duration::from_millis(2 * ((at + 1) as f64 / BUCKETS_PER_DOUBLING).exp2() as u64)
        })
    }

    /// Whether most rows come at one interval, as those of a cyclic logger do.
    pub fn is_cyclic(&self) -> bool {
        self.median().is_some_and(|at| {
            let usual: u64 = self.steps[at.saturating_sub(1)..(at + 2).min(256)].iter().sum();
            usual >= 3 && usual * 3 >= self.steps.iter().sum::<u64>() * 2
        })
    }

    /// The first and last time of the file.
    pub fn span(&mut self) -> Option<(Time, Time)> {
        self.close_run();
        Some((*self.runs.first_key_value()?.0, *self.runs.last_key_value()?.1))
    }

    /// Finds each pause between rows that is longer than both `max_gap` and `longer_than`. Returns the time at which
    /// the values before the pause stop being valid, which is `max_gap` after the last row.
    pub fn long_pauses(&mut self, longer_than: Duration) -> Vec<Time> {
        self.close_run();
        let pauses = self.runs.values().zip(self.runs.keys().skip(1));
        pauses
            .filter(|(last, next)| **last + longer_than < **next)
            .map(|(last, _)| *last + self.max_gap)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn silences_do_not_depend_on_the_order_of_the_rows(mut rows in proptest::collection::vec(0..400_i64, 0..60)) {
            let mut activity = LoggerActivity::new(Duration::from_millis(10));
            rows.iter().for_each(|row| activity.row_at(Time::from_millis(*row)));
            rows.sort();
            let long_steps = rows.windows(2).filter(|pair| pair[1] - pair[0] > 10);
            let expected: Vec<_> = long_steps.map(|pair| Time::from_millis(pair[0] + 10)).collect();
            prop_assert_eq!(activity.long_pauses(Duration::ZERO), expected);
        }
    }
}
