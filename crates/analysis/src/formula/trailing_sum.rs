//! The time-weighted sum over the trailing window of `moving_mean`.

use tagbridge_core::series::{BlockSummary, Gap, Sample, Walker, Window};

use super::column::UNDEFINED;

/// Time is counted in units of 2^40 milliseconds, which is longer than any window, so that no sum overflows.
const UNITS_PER_MILLI: f64 = 1.0 / (1u64 << 40) as f64;
/// A sum that was once this many times larger has rounding errors that could show in the mean.
const MAX_SHRINKAGE: f64 = 1e6;

/// The integral and the good time of a trailing window.
#[derive(Clone, Copy)]
pub(super) struct TrailingSum {
    sum: f64,
    /// What rounding has dropped from `sum` (Neumaier's summation).
    correction: f64,
    /// The integral of the absolute values, and the largest that it has been since `sum` was last exact.
    magnitude: f64,
    peak_magnitude: f64,
    good_millis: i64,
    /// The latest good value, and the time since which there has been no other.
    latest: f64,
    unchanged_since: i64,
}

impl TrailingSum {
    pub const EMPTY: TrailingSum = TrailingSum {
        sum: 0.0,
        correction: 0.0,
        magnitude: 0.0,
        peak_magnitude: 0.0,
        good_millis: 0,
        latest: UNDEFINED,
        unchanged_since: i64::MIN,
    };

    /// Negative `millis` take a value out.
    pub fn add(&mut self, x: f64, millis: i64) {
        if x.is_nan() {
            return;
        }
        let (term, before) = (x * units(millis), self.sum);
        self.sum += term;
        self.correction +=
            if before.abs() >= term.abs() { (before - self.sum) + term } else { (term - self.sum) + before };
        self.magnitude += x.abs() * units(millis);
        self.peak_magnitude = self.peak_magnitude.max(self.magnitude);
        self.good_millis += millis;
    }

    pub fn enter(&mut self, x: f64, start: i64, end: i64) {
        if !x.is_nan() && x != self.latest {
            (self.latest, self.unchanged_since) = (x, start);
        }
        self.add(x, end - start);
    }

    /// The mean of the window that began at `start`. A constant gives itself exactly, and clears any rounding error.
    pub fn mean(&mut self, start: i64) -> f64 {
        if self.good_millis > 0 && self.unchanged_since > start {
            return (self.sum + self.correction) / units(self.good_millis);
        }
        let TrailingSum { good_millis, latest, unchanged_since, .. } = *self;
        *self = TrailingSum { latest, unchanged_since, ..TrailingSum::EMPTY };
        self.add(latest, good_millis);
        if good_millis == 0 { UNDEFINED } else { latest }
    }

    /// Whether much larger values have left the window, such as the 9.9e37 with which an instrument reports an
    /// overload. Their rounding errors stay in the sum, so the window must be summed again.
    pub fn is_imprecise(&self) -> bool {
        self.magnitude < self.peak_magnitude / MAX_SHRINKAGE
    }
}

fn units(millis: i64) -> f64 {
    millis as f64 * UNITS_PER_MILLI
}

/// Sums the first trailing window, from summaries where there are any.
impl Walker for TrailingSum {
    fn block(&mut self, block: &BlockSummary) -> bool {
        if block.summary.is_flat() {
            self.hold(&block.first, block.window);
        } else {
            self.add(block.summary.mean, block.window.millis());
            (self.latest, self.unchanged_since) = (UNDEFINED, block.window.end().millis());
        }
        true
    }

    fn hold(&mut self, sample: &Sample, during: Window) {
        self.enter(sample.good_number().unwrap_or(UNDEFINED), during.start().millis(), during.end().millis());
    }

    fn gap(&mut self, _: Gap) {}
}
