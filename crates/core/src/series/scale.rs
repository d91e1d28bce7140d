//! The linear conversion from a controller's raw counts to engineering units.

use serde::{Deserialize, Serialize};

use super::Value;

/// Maps the two `raw` values linearly onto the two `to` values. Values outside that range are not clamped. The model
/// checks that the two raw values differ.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    pub raw: [f64; 2],
    pub to: [f64; 2],
}

impl Scale {
    /// The size in engineering units of a raw difference.
    #[inline]
    pub fn span(&self, raw_difference: f64) -> f64 {
        // Dividing last makes 3 counts of a tenth exactly 0.3.
        raw_difference * (self.to[1] - self.to[0]) / (self.raw[1] - self.raw[0])
    }

    /// Scales a raw number. If the ends have at most six decimals the result is rounded only once, so a reading that
    /// is exactly on a limit stays on it.
    #[inline]
    pub fn number(&self, raw: f64) -> f64 {
        const MILLION: f64 = 1e6;
        let millionths = self.to.map(|end| (end * MILLION + 0.5f64.copysign(end)) as i64 as f64);
        let ([low, high], per_unit) = if millionths.map(|end| end / MILLION) == self.to {
            (millionths, MILLION)
        } else {
            (self.to, 1.0)
        };
        let counts = self.raw[1] - self.raw[0];
        let sum = low * counts + (raw - self.raw[0]) * (high - low);
        // For a larger count, the multiplication by a million would lose its last digits.
        if sum.abs() < 9e15 {
            sum / (counts * per_unit) + 0.0
        } else {
            self.to[0] + self.span(raw - self.raw[0])
        }
    }

    /// Scales a value. Text is returned unchanged. A 32-bit float stays a 32-bit float, so that scaling does not add
    /// digits that it never had.
    #[inline]
    pub fn apply(&self, raw: &Value) -> Value {
        match (raw, raw.number()) {
            (Value::F32(_), Some(x)) => Value::F32(self.number(x) as f32),
            (_, Some(x)) => Value::F64(self.number(x)),
            (_, None) => raw.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_gives_the_decimal_that_a_person_would_work_out() {
        let number = |raw, to, count: i32| Scale { raw, to }.number(count.into());
        for count in 0..=1000 {
            assert_eq!(number([0.0, 1000.0], [-50.0, 50.0], count), f64::from(count - 500) / 10.0);
            assert_eq!(number([0.0, 1000.0], [1.6, 0.0], count), f64::from(16 * (1000 - count)) / 1e4);
            assert_eq!(number([0.0, 1.0], [0.0, 0.1], count), f64::from(count) / 10.0);
        }
        assert_eq!(number([0.0, 10.0], [0.0, 1.0], i32::MAX), 214_748_364.7);
        assert_eq!(
            Scale { raw: [0.0, 1.0], to: [0.0, 10.0] }.number(900_719_925_474_099.0),
            9_007_199_254_740_990.0
        );
        assert_eq!(number([0.0, 1.0], [0.0, 1e-9], 2), 2e-9);
    }
}
