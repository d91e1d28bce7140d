//! Decides how many digits a derived number keeps.

use tagbridge_core::series::{BlockSummary, Sample, Value};

const SIGNIFICANT: i32 = 6;
/// A double cannot be trusted with more digits than this.
const MAX_SIGNIFICANT: i32 = 15;
/// Powers of ten are exact up to here.
const MAX_DECIMALS: i32 = 22;

/// Tracks the most decimals that any sample has had, so that derived numbers can keep as many.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Digits {
    decimals: i32,
    power: f64,
}

impl Default for Digits {
    fn default() -> Digits {
        Digits { decimals: 0, power: 1.0 }
    }
}

impl Digits {
    /// Raises the number of decimals to that of this value, if it has more.
    #[inline]
    pub fn see(&mut self, value: &Value) {
        let (x, single) = match *value {
            Value::F32(x) => (f64::from(x), true),
            Value::F64(x) => (x, false),
            _ => return,
        };
        // Nearly every sample has no more decimals than are known. This test for that needs neither a division nor a
        // call to round.
        let scaled = (x * self.power).abs();
        if (scaled - (scaled + 0.5) as i64 as f64).abs() <= scaled * if single { 2.9e-8 } else { 2.3e-16 } {
            return;
        }
        while self.decimals < MAX_DECIMALS && (x * self.power).abs() < 1e15 {
            let kept = (x * self.power).round() / self.power;
            if kept == x || single && kept as f32 == x as f32 {
                break;
            }
            self.decimals += 1;
            self.power *= 10.0;
        }
    }

    /// Looks only at a few samples that are evenly spread over the run, for speed.
    pub fn see_run(&mut self, samples: &[Sample]) {
        probes(samples).for_each(|value| self.see(value));
    }

    /// A block's summary keeps four of its samples. Their decimals are taken as those of the whole block.
    pub fn see_block(&mut self, block: &BlockSummary) {
        summary_values(block).for_each(|value| self.see(value));
    }

    /// Returns the one with more decimals.
    pub fn max(self, other: Digits) -> Digits {
        if other.decimals > self.decimals { other } else { self }
    }

    /// The value of one unit in the last decimal place, such as 0.01.
    pub fn last_place(self) -> f64 {
        1.0 / self.power
    }

    /// Rounds to six significant digits, or to the samples' decimals if those are more.
    pub fn round(self, x: f64) -> f64 {
        if x == 0.0 || !x.is_finite() {
            return x;
        }
        let whole_digits = x.abs().log10().floor() as i32 + 1;
        let decimals = self.decimals.max(SIGNIFICANT - whole_digits).min(MAX_SIGNIFICANT - whole_digits);
        match decimals {
            ..0 => x,
            0..=MAX_DECIMALS => (x * 10f64.powi(decimals)).round() / 10f64.powi(decimals),
            _ => format!("{x:.*}", decimals as usize).parse().unwrap_or(x),
        }
    }

    /// Returns the number rounded, as a tool's result shows it.
    pub fn json(self, x: Option<f64>) -> serde_json::Value {
        x.map_or(serde_json::Value::Null, |x| json_number(self.round(x)))
    }
}

/// The extremes and the ends of a block.
pub(crate) fn summary_values(block: &BlockSummary) -> impl Iterator<Item = &Value> {
    let extremes = [&block.summary.min, &block.summary.max].into_iter().flatten();
    extremes
        .map(|extreme| &extreme.value)
        .chain([&block.first.value, &block.last.value].into_iter().flatten())
}

/// At most 16 good values, evenly spread over a run.
pub(crate) fn probes(samples: &[Sample]) -> impl Iterator<Item = &Value> {
    samples.iter().step_by(samples.len().div_ceil(16).max(1)).filter_map(Sample::good_value)
}

/// Converts a number to JSON. A whole number is written with no fraction.
pub fn json_number(x: f64) -> serde_json::Value {
    if x.fract() == 0.0 && x.abs() < 1e15 { (x as i64).into() } else { x.into() }
}

/// Adds in decimal: 7.1 minus 0.2 is 6.9, not 6.8999999999999995.
pub(super) fn decimal_sum(a: f64, b: f64) -> f64 {
    if b == 0.0 {
        return a;
    }
    let mut digits = Digits::default();
    digits.see(&Value::F64(a));
    digits.see(&Value::F64(b));
    digits.round(a + b)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(value: Value) -> Digits {
        let mut digits = Digits::default();
        digits.see(&value);
        digits
    }

    #[test]
    fn a_derived_number_keeps_six_digits_or_its_samples_decimals() {
        assert_eq!(after(Value::Int(3)).round(10.0 / 3.0), 3.33333);
        assert_eq!(after(Value::Int(3)).round(123_456_789.4), 123_456_789.0);
        assert_eq!(after(Value::F32(2.1)).round(f64::from(2.1f32)), 2.1);
        assert_eq!(after(Value::F64(101_325.125)).round(101_325.062_54), 101_325.063);
        assert_eq!(after(Value::Int(0)).round(1.234_567_89e-30), 1.23457e-30);
        assert_eq!(after(Value::F64(1e-300)).round(0.1 + 0.2), 0.3);
    }

    #[test]
    fn a_limit_less_its_deadband_is_the_decimal_difference() {
        assert_eq!(decimal_sum(7.1, -0.2), 6.9);
        assert_eq!(decimal_sum(1_000_000.1, 0.02), 1_000_000.12);
    }
}
