//! The straight line from a controller's raw counts to engineering units.

use serde::{Deserialize, Serialize};

use super::Value;

/// Never clamped. The two raw ends differ, which the model checks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    pub raw: [f64; 2],
    pub to: [f64; 2],
}

impl Scale {
    /// The size in engineering units of a raw difference.
    #[inline]
    pub fn span(&self, raw_difference: f64) -> f64 {
        // Dividing last keeps 3 counts of a tenth at 0.3.
        raw_difference * (self.to[1] - self.to[0]) / (self.raw[1] - self.raw[0])
    }

    #[inline]
    pub fn number(&self, raw: f64) -> f64 {
        self.to[0] + self.span(raw - self.raw[0])
    }

    /// Text passes unchanged. A 32-bit float stays one, so scaling adds no digits that it never had.
    #[inline]
    pub fn apply(&self, raw: &Value) -> Value {
        match (raw, raw.number()) {
            (Value::F32(_), Some(x)) => Value::F32(self.number(x) as f32),
            (_, Some(x)) => Value::F64(self.number(x)),
            (_, None) => raw.clone(),
        }
    }
}
