//! `moving_mean`: the time-weighted mean of a trailing window.
//!
//! The true mean changes continuously, even while its operand holds still. As a series of held values it is
//! recalculated at multiples of a fixed step, so the result does not depend on where a query starts.

use tagbridge_core::series::Window;
use tagbridge_model::formula::Expr;

use super::column::{Column, UNDEFINED, window_of};
use super::column_reader::MAX_ROWS;
use super::evaluator::{Evaluated, Evaluator, Interruption, STEPS_PER_READ};
use super::trailing_sum::TrailingSum;
use crate::calendar::SECOND;

/// Returns the interval at which the mean is recalculated. It is a second for lengths from 1 to 10 minutes, a 60th of a
/// shorter length, and a 600th of a longer one.
fn step_for(length: i64) -> i64 {
    (length / 60).clamp(1, SECOND).max(length / 600)
}

impl Evaluator<'_, '_> {
    /// Returns the mean of `x` over the good time in the last `length` milliseconds, or `x` itself if there was none.
    /// The result is in a gap while `x` is.
    pub(super) fn moving_mean(&mut self, x: &Expr, length: i64, window: Window) -> Evaluated<Column> {
        let (step, end) = (step_for(length), window.end().millis());
        let last_step_by = |time: i64| time - time.rem_euclid(step);
        let start = last_step_by(window.start().millis());
        let entering = self.column(x, window_of(start, end), None)?;
        let leaving = self.lag(x, length, window_of(start, end))?;
        let mut trailing = match self.trailing_sums.get(&(x, start)) {
            Some(carried) => *carried,
            None => self.sum_over(x, window_of(start - length, start))?,
        };

        // The next chunk goes on from the last step at or before this one's end.
        let carry_at = last_step_by(end);
        let (mut times, mut means) = (Vec::new(), Vec::<f64>::new());
        let (mut now, mut a, mut b) = (start, 0, 0);
        loop {
            if now == carry_at {
                self.trailing_sums.insert((x, now), trailing);
            }
            if now == end {
                break;
            }
            let is_on_step = now == last_step_by(now);
            if is_on_step {
                let mut mean = trailing.mean(now - length);
                if trailing.is_imprecise() {
                    self.query.work.spend(STEPS_PER_READ)?;
                    trailing = self.sum_over(x, window_of(now - length, now))?;
                    mean = trailing.mean(now - length);
                }
                times.push(now);
                means.push(mean);
                if means.len() > MAX_ROWS {
                    return Err(Interruption::TooManyRows);
                }
            }
            let (new, old) = (entering.values[a], leaving.values[b]);
            let next_change = entering.times[a + 1].min(leaving.times[b + 1]);
            // While the same value enters and leaves, the mean stays as it is, and no steps are needed.
            let is_steady = is_on_step && (new == old || new.is_nan() && old.is_nan());
            let next_step = last_step_by(now) + step;
            let until =
                next_change.min(if is_steady { last_step_by(next_change).max(next_step) } else { next_step });
            trailing.enter(new, now, until);
            trailing.add(old, now - until);
            (a, b) = (
                a + usize::from(entering.times[a + 1] == until),
                b + usize::from(leaving.times[b + 1] == until),
            );
            now = until;
        }
        let result = |x: f64, mean: f64| match (x.is_nan() || mean.is_nan(), mean.is_finite()) {
            (true, _) => x,
            (_, true) => mean,
            (_, false) => UNDEFINED,
        };
        let means = Column::new(times, means, end);
        Ok(entering.zip(&means, result).without_repeats().starting_at(window.start().millis()))
    }

    fn sum_over(&mut self, x: &Expr, window: Window) -> Evaluated<TrailingSum> {
        let mut sum = TrailingSum::EMPTY;
        self.query.walk_numbers(x, window, &mut sum)?;
        Ok(sum)
    }
}
