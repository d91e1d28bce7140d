//! Functions on a run of samples in which each holds until the next, and which together fill a window. Only the first
//! sample may be older than the window.

use super::{Sample, Window};

impl Sample {
    /// Whether this sample, which is in force for `during`, only continues `earlier` and is not a new sample.
    ///
    /// That is so if it is no later than `earlier`. It is also so for the first value after a reconnection, despite its
    /// later time, once a backfill has shown that the value did not change during the outage.
    pub fn continues(&self, earlier: &Sample, during: Window) -> bool {
        self.time <= earlier.time || self.time < during.start() && self.reads_like(earlier)
    }
}

/// The samples of a run that are in force during `part`.
pub fn during(samples: &[Sample], part: Window) -> &[Sample] {
    let first = samples.partition_point(|sample| sample.time <= part.start()).saturating_sub(1);
    &samples[first..samples.partition_point(|sample| sample.time < part.end())]
}

/// Each sample of a run, with the time for which it holds.
#[inline]
pub fn each_hold(samples: &[Sample], window: Window) -> impl Iterator<Item = (&Sample, Window)> {
    samples.iter().enumerate().map(move |(at, sample)| {
        let end = samples.get(at + 1).map_or(window.end(), |next| next.time);
        (sample, Window::new(sample.time.max(window.start()), end))
    })
}
