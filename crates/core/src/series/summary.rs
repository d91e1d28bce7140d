//! Time-weighted summaries, which merge without going back to the samples.

use std::cmp::Ordering;

use crate::series::{Sample, Time, Value, Window, each_hold};

/// A minimum or maximum, with the first time within the window at which it was in force.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Extreme {
    pub value: Value,
    pub at: Time,
}

impl Extreme {
    /// The value of `at` in an extreme from an hourly summary, which does not store the time.
    pub const NO_TIME: Time = Time::MIN;

    pub fn time(&self) -> Option<Time> {
        Some(self.at).filter(|at| *at != Extreme::NO_TIME)
    }
}

/// Statistics of the time in a window during which the value was good.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// Good samples whose own time lies in the window.
    pub samples: u64,
    pub good_millis: i64,
    pub min: Option<Extreme>,
    pub max: Option<Extreme>,
    /// The time-weighted mean. It has no meaning while `min` is `None`.
    pub mean: f64,
    /// The time-weighted sum of squared distances from the mean. Unlike a plain sum of squares, it suffers no
    /// cancellation error.
    pub m2: f64,
}

impl Summary {
    /// Summarises a run of samples that fills `window`, or gives None unless all are good numbers. This is quicker
    /// than calling `hold` for each.
    pub fn of(samples: &[Sample], window: Window) -> Option<Summary> {
        let first = samples.first()?;
        let origin = first.good_number()?;
        let (mut least, mut greatest) = ((origin, first), (origin, first));
        // Values are taken relative to one of them, which keeps the squares small and so avoids cancellation error.
        let (mut sum, mut squares) = (0.0, 0.0);
        for (sample, during) in each_hold(samples, window) {
            let x = sample.good_number()?;
            if x <= least.0 && compare(sample, least.1) == Some(Ordering::Less) {
                least = (x, sample);
            }
            if x >= greatest.0 && compare(sample, greatest.1) == Some(Ordering::Greater) {
                greatest = (x, sample);
            }
            let weighted = (x - origin) * during.millis() as f64;
            (sum, squares) = (sum + weighted, squares + weighted * (x - origin));
        }
        let (shift, at) = (sum / window.millis() as f64, |sample: &Sample| sample.time.max(window.start()));
        let extreme = |sample: &Sample| Some(Extreme { value: sample.value.clone()?, at: at(sample) });
        squares.is_finite().then(|| Summary {
            samples: samples.len() as u64 - u64::from(first.time < window.start()),
            good_millis: window.millis(),
            min: extreme(least.1),
            max: extreme(greatest.1),
            mean: origin + shift,
            m2: (squares - sum * shift).max(0.0),
        })
    }

    /// Adds the next sample, which is in force for `during`. A sample that is not good adds nothing.
    #[inline]
    pub fn hold(&mut self, sample: &Sample, during: Window) {
        let Some(value) = sample.good_value() else { return };
        self.samples += u64::from(sample.time == during.start());
        match value.number() {
            Some(x) => {
                keep_extreme(&mut self.min, value, during.start(), Ordering::Less);
                keep_extreme(&mut self.max, value, during.start(), Ordering::Greater);
                self.add_weighted(during.millis(), x, 0.0);
            }
            None => self.good_millis += during.millis(),
        }
    }

    /// Adds the summary of a later window.
    pub fn merge(&mut self, later: &Summary) {
        self.samples += later.samples;
        match (&later.min, &later.max) {
            (Some(min), Some(max)) => {
                keep_extreme(&mut self.min, &min.value, min.at, Ordering::Less);
                keep_extreme(&mut self.max, &max.value, max.at, Ordering::Greater);
                self.add_weighted(later.good_millis, later.mean, later.m2);
            }
            _ => self.good_millis += later.good_millis,
        }
    }

    pub fn mean(&self) -> Option<f64> {
        self.min.as_ref().map(|_| self.mean)
    }

    /// Whether the value was the same number for all of the good time.
    pub fn is_flat(&self) -> bool {
        let extremes = self.min.as_ref().zip(self.max.as_ref());
        extremes.is_some_and(|(min, max)| min.value.compare(&max.value) == Some(Ordering::Equal))
    }

    /// The integral of a rate over the good time, with time counted in units of `per`.
    pub fn integral(&self, per: std::time::Duration) -> Option<f64> {
        self.mean().map(|mean| mean * self.good_millis as f64 / (per.as_secs_f64() * 1000.0))
    }

    pub fn stddev(&self) -> Option<f64> {
        self.min.as_ref().map(|_| (self.m2 / self.good_millis as f64).sqrt())
    }

    #[inline]
    fn add_weighted(&mut self, millis: i64, mean: f64, m2: f64) {
        let before = self.good_millis as f64;
        self.good_millis += millis;
        let (distance, share) = (mean - self.mean, millis as f64 / self.good_millis as f64);
        self.mean += distance * share;
        self.m2 += m2 + before * share * distance * distance;
    }
}

fn compare(sample: &Sample, other: &Sample) -> Option<Ordering> {
    sample.value.as_ref()?.compare(other.value.as_ref()?)
}

/// Replaces `extreme` if `value` lies beyond it. `beyond` is `Less` for a minimum and `Greater` for a maximum.
#[inline(always)]
pub fn keep_extreme(extreme: &mut Option<Extreme>, value: &Value, at: Time, beyond: Ordering) {
    if extreme.as_ref().is_none_or(|held| value.compare(&held.value) == Some(beyond)) {
        *extreme = Some(Extreme { value: value.clone(), at });
    }
}

/// A window in which a tag had a good number throughout, as history stores it beside the samples.
#[derive(Clone, Debug, PartialEq)]
pub struct BlockSummary {
    pub window: Window,
    pub summary: Summary,
    /// The sample in force at the window's start.
    pub first: Sample,
    /// The sample in force at its end.
    pub last: Sample,
    /// If the value never fell in the block: how much `last` rose above the sample before it, or 0 if it is the only
    /// sample.
    pub last_rise: Option<f64>,
}

impl BlockSummary {
    /// Summarises a run of samples that fills `window`, or gives None unless all are good numbers.
    pub fn of(samples: &[Sample], window: Window) -> Option<BlockSummary> {
        let (summary, first, last) = (Summary::of(samples, window)?, samples.first()?, samples.last()?);
        let never_fell = samples.is_sorted_by(|before, after| compare(after, before) != Some(Ordering::Less));
        let rise = last.good_number()? - samples[samples.len().saturating_sub(2)].good_number()?;
        Some(BlockSummary {
            window,
            summary,
            first: first.clone(),
            last: last.clone(),
            last_rise: never_fell.then_some(rise),
        })
    }
}
