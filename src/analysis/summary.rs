//! Time-weighted summaries, which merge without going back to the samples.

use std::cmp::Ordering;

use crate::series::{Sample, Time, Value, Window};

/// The first time within the window at which a least or greatest value was in force.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Extreme {
    pub value: Value,
    pub at: Time,
}

/// What is known of the good time in some window.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// Good samples whose own time lies in the window.
    pub samples: u64,
    pub good_millis: i64,
    pub min: Option<Extreme>,
    pub max: Option<Extreme>,
    /// Meaningless while `min` is `None`.
    pub mean: f64,
    /// The sum of milliseconds times squared distance from the mean, which unlike a sum of squares
    /// does not cancel.
    pub m2: f64,
}

impl Summary {
    /// Adds the next hold. One that is not good adds nothing.
    #[inline]
    pub fn hold(&mut self, sample: &Sample, during: Window) {
        let Some(value) = sample.good_value() else { return };
        self.samples += u64::from(sample.time == during.start());
        match value.number() {
            Some(x) => {
                keep(&mut self.min, value, during.start(), Ordering::Less);
                keep(&mut self.max, value, during.start(), Ordering::Greater);
                self.weigh(during.millis(), x, 0.0);
            }
            None => self.good_millis += during.millis(),
        }
    }

    /// Adds the summary of a later window.
    pub fn merge(&mut self, later: &Summary) {
        self.samples += later.samples;
        match (&later.min, &later.max) {
            (Some(min), Some(max)) => {
                keep(&mut self.min, &min.value, min.at, Ordering::Less);
                keep(&mut self.max, &max.value, max.at, Ordering::Greater);
                self.weigh(later.good_millis, later.mean, later.m2);
            }
            _ => self.good_millis += later.good_millis,
        }
    }

    pub fn mean(&self) -> Option<f64> {
        self.min.as_ref().map(|_| self.mean)
    }

    /// Whether it had one number throughout its good time.
    pub fn is_flat(&self) -> bool {
        let extremes = self.min.as_ref().zip(self.max.as_ref());
        extremes.is_some_and(|(min, max)| min.value.compare(&max.value) == Some(Ordering::Equal))
    }

    /// Of a rate, over the good time, counted in `per`.
    pub fn integral(&self, per: std::time::Duration) -> Option<f64> {
        self.mean().map(|mean| mean * self.good_millis as f64 / (per.as_secs_f64() * 1000.0))
    }

    pub fn stddev(&self) -> Option<f64> {
        self.min.as_ref().map(|_| (self.m2 / self.good_millis as f64).sqrt())
    }

    #[inline]
    fn weigh(&mut self, millis: i64, mean: f64, m2: f64) {
        let before = self.good_millis as f64;
        self.good_millis += millis;
        let (distance, share) = (mean - self.mean, millis as f64 / self.good_millis as f64);
        self.mean += distance * share;
        self.m2 += m2 + before * share * distance * distance;
    }
}

#[inline]
pub(super) fn keep(extreme: &mut Option<Extreme>, value: &Value, at: Time, beyond: Ordering) {
    if extreme.as_ref().is_none_or(|held| value.compare(&held.value) == Some(beyond)) {
        *extreme = Some(Extreme { value: value.clone(), at });
    }
}

/// A window in which a tag had a good number throughout, as history stores it beside the samples.
#[derive(Clone, Debug, PartialEq)]
pub struct Stretch {
    pub window: Window,
    pub summary: Summary,
    /// The sample in force at the window's start.
    pub first: Sample,
    /// The sample in force at its end.
    pub last: Sample,
    /// If the value never fell from `first` to `last`: the rise that `last` brought, 0 if it is `first`.
    pub last_rise: Option<f64>,
}

impl Stretch {
    /// The stretch of a single hold, if that is a good number.
    pub fn of(sample: &Sample, during: Window) -> Option<Stretch> {
        sample.good_value()?.number()?;
        let mut summary = Summary::default();
        summary.hold(sample, during);
        Some(Stretch {
            window: during,
            summary,
            first: sample.clone(),
            last: sample.clone(),
            last_rise: Some(0.0),
        })
    }

    /// Lengthens it by the hold that follows. False, with nothing changed, if that is not a good number.
    #[inline]
    pub fn hold(&mut self, sample: &Sample, during: Window) -> bool {
        if sample.good_value().and_then(Value::number).is_none() {
            return false;
        }
        self.summary.hold(sample, during);
        self.step_to(sample);
        self.window = Window::new(self.window.start(), during.end());
        true
    }

    /// Lengthens it by the stretch that follows.
    pub fn join(&mut self, later: &Stretch) {
        self.summary.merge(&later.summary);
        self.step_to(&later.first);
        if later.last.time != later.first.time {
            self.last_rise = self.last_rise.and(later.last_rise);
            self.last = later.last.clone();
        }
        self.window = Window::new(self.window.start(), later.window.end());
    }

    #[inline]
    fn step_to(&mut self, sample: &Sample) {
        if sample.time == self.last.time {
            return;
        }
        if let (Some(_), Some(before), Some(after)) = (self.last_rise, &self.last.value, &sample.value) {
            let fell = after.compare(before) == Some(Ordering::Less);
            self.last_rise = after.number().zip(before.number()).map(|(a, b)| a - b).filter(|_| !fell);
        }
        self.last = sample.clone();
    }
}
