//! The running sums from which every aggregate of one series in one row is calculated.

use std::ops::Range;
use std::sync::Arc;

use tagbridge_core::series::{Summary, Window};
use tagbridge_model::formula::Statistic;

use super::column::{Column, Symbols, UNDEFINED};
use super::percentile::Distribution;

/// What must be kept about a series besides its mean, spread and extremes.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Needs {
    pub ends: bool,
    pub slope: bool,
    pub distribution: bool,
    pub transitions: bool,
    /// The series is a text, so only its first and last value mean anything.
    pub texts: bool,
}

/// The sums of one series in one row. They are sums of distances from the first value and the first time. Those
/// distances are small, so their squares suffer no cancellation error.
pub(super) struct Accumulator {
    pub good_millis: i64,
    first: f64,
    first_time: i64,
    last: f64,
    min: f64,
    max: f64,
    sum: f64,
    squares: f64,
    /// The integrals over time of `t`, `t * t` and `t * x`, for the least-squares slope.
    regression: [f64; 3],
    transitions: u64,
    pub distribution: Distribution,
    /// The first and the last text.
    texts: Option<[Arc<str>; 2]>,
}

impl Default for Accumulator {
    fn default() -> Accumulator {
        Accumulator {
            good_millis: 0,
            first: UNDEFINED,
            first_time: 0,
            last: UNDEFINED,
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
            sum: 0.0,
            squares: 0.0,
            regression: [0.0; 3],
            transitions: 0,
            distribution: Distribution::Exact(Vec::new()),
            texts: None,
        }
    }
}

impl Accumulator {
    /// Adds the rows of a column that are in force during `part`, which is later than all added so far.
    #[inline]
    pub fn add(
        &mut self,
        column: &Column,
        rows: Range<usize>,
        part: Window,
        needs: Needs,
        symbols: &Symbols,
    ) {
        let spans = column.spans(rows, part);
        let good = spans.clone().filter(|(.., x)| !x.is_nan());
        let (Some((start, _, first)), Some((.., last))) = (good.clone().next(), good.clone().next_back())
        else {
            return;
        };
        if self.good_millis == 0 {
            (self.first, self.first_time) = (first, start);
        }
        let (origin, mut millis, mut sum, mut squares) = (self.first, 0, 0.0, 0.0);
        let (mut min, mut max) = (self.min, self.max);
        for (start, end, x) in spans {
            // A mask gives a gap no weight. A branch would be mispredicted under a condition that chatters.
            let mask = i64::from(x.is_nan()) - 1;
            let (held, distance) =
                ((end - start) & mask, f64::from_bits((x - origin).to_bits() & mask.cast_unsigned()));
            let weighted = distance * held as f64;
            (millis, sum, squares) = (millis + held, sum + weighted, squares + weighted * distance);
            (min, max) = (if x < min { x } else { min }, if x > max { x } else { max });
        }
        (self.good_millis, self.sum, self.squares) =
            (self.good_millis + millis, self.sum + sum, self.squares + squares);
        (self.min, self.max, self.last) = (min, max, last);
        if needs.slope {
            for (start, end, x) in good.clone() {
                let length = (end - start) as f64;
                let middle = (start - self.first_time) as f64 + length / 2.0;
                let terms = [middle, middle * middle + length * length / 12.0, middle * (x - origin)];
                self.regression.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term * length);
            }
        }
        if needs.distribution {
            good.for_each(|(start, end, x)| self.distribution.add(x, end - start));
        }
        if needs.texts {
            let first = self.texts.take().map_or_else(|| symbols.text(origin).clone(), |[first, _]| first);
            self.texts = Some([first, symbols.text(last).clone()]);
        }
    }

    /// Counts where a condition turns from false to true within `part`. `previous` is its value before the column.
    pub fn count_transitions(&mut self, column: &Column, previous: f64, rows: Range<usize>, part: Window) {
        let before = |row: usize| row.checked_sub(1).map_or(previous, |earlier| column.values[earlier]);
        let turns_true = |row: &usize| {
            column.times[*row] >= part.start().millis() && (before(*row), column.values[*row]) == (0.0, 1.0)
        };
        self.transitions += rows.filter(turns_true).count() as u64;
    }

    /// Adds a stored summary. That is enough for the mean, the extremes, the standard deviation and the integral, but
    /// for nothing in [`Needs`].
    pub fn add_summary(&mut self, summary: &Summary) {
        let number = |extreme: &Option<tagbridge_core::series::Extreme>| extreme.as_ref()?.value.number();
        let (Some(min), Some(max)) = (number(&summary.min), number(&summary.max)) else { return };
        if self.good_millis == 0 {
            self.first = summary.mean;
        }
        let (distance, millis) = (summary.mean - self.first, summary.good_millis as f64);
        self.good_millis += summary.good_millis;
        self.sum += distance * millis;
        self.squares += summary.m2 + distance * distance * millis;
        (self.min, self.max) = (self.min.min(min), self.max.max(max));
    }

    /// Adds the sums of a later time. Their distribution is not added.
    pub fn merge(&mut self, later: Accumulator) {
        let transitions = self.transitions + later.transitions;
        if self.good_millis == 0 {
            *self = later;
        } else if later.good_millis > 0 {
            let (higher, after) = (later.first - self.first, (later.first_time - self.first_time) as f64);
            let (millis, [t, tt, tx]) = (later.good_millis as f64, later.regression);
            let sum = later.sum + higher * millis;
            let terms =
                [t + after * millis, tt + after * (2.0 * t + after * millis), tx + higher * t + after * sum];
            self.regression.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            self.squares += later.squares + higher * (later.sum + sum);
            (self.good_millis, self.sum) = (self.good_millis + later.good_millis, self.sum + sum);
            (self.min, self.max, self.last) = (self.min.min(later.min), self.max.max(later.max), later.last);
            self.texts = self.texts.take().zip(later.texts).map(|([first, _], [_, last])| [first, last]);
        }
        self.transitions = transitions;
    }

    /// Returns the statistic, or NaN if there was no good time or a sum has overflowed.
    pub fn number(&mut self, statistic: Statistic) -> f64 {
        let millis = self.good_millis as f64;
        let result = match statistic {
            _ if self.good_millis == 0 => UNDEFINED,
            // Clamping would turn a sum that has overflowed into one of the extremes.
            Statistic::Mean if !self.sum.is_finite() => UNDEFINED,
            Statistic::Mean => (self.first + self.sum / millis).clamp(self.min, self.max),
            Statistic::Min => self.min,
            Statistic::Max => self.max,
            Statistic::Stddev if self.min == self.max => 0.0,
            Statistic::Stddev => ((self.squares - self.sum * self.sum / millis) / millis).abs().sqrt(),
            Statistic::First => self.first,
            Statistic::Last => self.last,
            Statistic::Integral(per) => (self.first * millis + self.sum) / per as f64,
            Statistic::Percentile(percent) => self.distribution.percentile(percent).unwrap_or(UNDEFINED),
            Statistic::Slope(per) => {
                let [t, tt, tx] = self.regression;
                (tx - t * self.sum / millis) / (tt - t * t / millis) * per as f64
            }
            Statistic::Count => self.transitions as f64,
        };
        if result.is_finite() { result } else { UNDEFINED }
    }

    pub fn text(&self, statistic: Statistic) -> Option<Arc<str>> {
        self.texts.as_ref().map(|texts| texts[usize::from(statistic == Statistic::Last)].clone())
    }
}
