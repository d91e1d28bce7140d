//! Quantisation of floats. A sensor's values nearly always lie on a grid of even steps: the last decimal that a
//! controller or a file keeps, or one count of a converter. Step numbers compress far better than the floats' own bits.
//!
//! A grid is only a guess. Each float is stored with its distance from the grid, so a bad grid wastes space but never
//! changes a value.

use pco::data_types::Number;
use serde::{Deserialize, Serialize};

/// How many of a column's values are used to rate a grid.
const PROBES: usize = 32;
const MAX_DECIMALS: u8 = 12;
/// The fewest bits per value that a grid must save to make up for its second column.
const MIN_BITS_SAVED: i64 = 2;

pub trait Float: Number + Into<f64> {
    /// The number of bits in its fraction.
    const BITS: i64;
    fn nearest(x: f64) -> Self;
    /// Returns the float's bits as an integer. Adjacent floats of one sign give consecutive integers.
    fn to_integer(self) -> i64;
    fn from_integer(to_integer: i64) -> Self;
}

impl Float for f32 {
    const BITS: i64 = 23;

    fn nearest(x: f64) -> f32 {
        x as f32
    }

    fn to_integer(self) -> i64 {
        self.to_bits().into()
    }

    fn from_integer(to_integer: i64) -> f32 {
        f32::from_bits(to_integer as u32)
    }
}

impl Float for f64 {
    const BITS: i64 = 52;

    fn nearest(x: f64) -> f64 {
        x
    }

    fn to_integer(self) -> i64 {
        self.to_bits().cast_signed()
    }

    fn from_integer(to_integer: i64) -> f64 {
        f64::from_bits(to_integer.cast_unsigned())
    }
}

/// Step `n` lies at `(n + offset) / per_unit`. Both are finite and `per_unit` is not 0, so that is never NaN
/// and every processor gets the same bits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Grid {
    per_unit: f64,
    offset: f64,
}

impl Grid {
    /// Returns the grid that saves the most bits on these values, or `None` if none saves enough.
    pub fn of<T: Float>(values: &[T]) -> Option<Grid> {
        let probes = values.iter().copied().step_by(values.len().div_ceil(PROBES).max(1));
        let probes: Vec<T> = probes.filter(|x| (*x).into().is_finite()).collect();
        let (first, enough) = ((*probes.first()?).into(), MIN_BITS_SAVED * probes.len() as i64);
        let mut best = (enough, None);
        let mut consider = |grid: Grid| {
            let saved = probes.iter().map(|x| grid.bits_saved(*x)).sum();
            if saved > best.0 && grid.per_unit.is_normal() && grid.offset.is_finite() {
                best = (saved, Some(grid));
            }
            saved > enough && probes.iter().all(|x| grid.split(*x).1 == 0)
        };
        let decimal = |decimals: u8| {
            let per_unit = power_of_ten(decimals);
            Grid { per_unit, offset: (first * per_unit).round() }
        };
        if !(0..=MAX_DECIMALS).map(decimal).any(&mut consider) {
            Grid::of_a_converter(values).map(consider);
        }
        best.1
    }

    pub fn of_decimals(decimals: u8, offset: i64) -> Option<Grid> {
        (decimals <= MAX_DECIMALS).then(|| Grid { per_unit: power_of_ten(decimals), offset: offset as f64 })
    }

    /// The arguments with which [`Grid::of_decimals`] gives this grid, if there are any.
    pub fn as_decimals(self) -> Option<(u8, i64)> {
        let decimals = (0..=MAX_DECIMALS).find(|decimals| power_of_ten(*decimals) == self.per_unit)?;
        let offset = self.offset as i64;
        (offset as f64 == self.offset).then_some((decimals, offset))
    }

    /// Estimates the grid of an analog-to-digital converter, taking the two closest values to be one count apart.
    fn of_a_converter<T: Float>(values: &[T]) -> Option<Grid> {
        let mut levels: Vec<f64> = values.iter().map(|x| (*x).into()).filter(|x| x.is_finite()).collect();
        levels.sort_unstable_by(f64::total_cmp);
        levels.dedup();
        let mut gaps: Vec<f64> = levels.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_unstable_by(f64::total_cmp);
        // Each difference between levels is divided by the step estimated from the smaller differences, and then
        // refines that estimate.
        let (mut length, mut counts) = (*gaps.first()?, 1.0);
        for gap in &gaps[1..] {
            counts += f64::from(round_to_i32(gap * counts / length));
            length += gap;
        }
        // Each level was rounded to a float, so a least-squares line through all of them gives a more exact step.
        let (step, middle) = (length / counts, levels[levels.len() / 2]);
        let [mut n, mut nn, mut miss, mut n_miss] = [0.0; 4];
        for level in &levels {
            let count = f64::from(round_to_i32((level - middle) / step));
            let off = level - middle - count * step;
            (n, nn, miss, n_miss) = (n + count, nn + count * count, miss + off, n_miss + count * off);
        }
        let all = levels.len() as f64;
        let slope = (all * n_miss - n * miss) / (all * nn - n * n);
        let per_unit = 1.0 / (step + slope);
        Some(Grid { per_unit, offset: (middle + (miss - slope * n) / all) * per_unit })
    }

    /// The nearest step, and the value's distance from it in ULPs.
    #[inline]
    pub fn split<T: Float>(self, x: T) -> (i32, i64) {
        let step = round_to_i32(x.into() * self.per_unit - self.offset);
        (step, x.to_integer().wrapping_sub(self.at::<T>(step).to_integer()))
    }

    /// Reverses [`Grid::split`].
    #[inline]
    pub fn join<T: Float>(self, step: i32, miss: i64) -> T {
        T::from_integer(self.at::<T>(step).to_integer().wrapping_add(miss))
    }

    #[inline]
    pub fn at<T: Float>(self, step: i32) -> T {
        T::nearest((f64::from(step) + self.offset) / self.per_unit)
    }

    /// How many of the float's bits lie below one step, less the bits needed for its distance from the step.
    fn bits_saved<T: Float>(self, x: T) -> i64 {
        let bits = |n: u64| i64::from(u64::BITS - n.leading_zeros());
        let miss = self.split(x).1;
        let steps = (x.into() * self.per_unit).abs() as u64;
        T::BITS - bits(steps) - bits(miss.unsigned_abs()) - i64::from(miss != 0)
    }
}

fn power_of_ten(exponent: u8) -> f64 {
    10u64.pow(exponent.into()) as f64
}

/// Rounds without a call to the maths library. NaN gives 0.
#[inline]
fn round_to_i32(x: f64) -> i32 {
    (x + 0.5f64.copysign(x)) as i32
}
