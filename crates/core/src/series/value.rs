//! A value exactly as its server sent it.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Every OPC UA scalar fits one of these without rounding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
// With an 8-byte discriminant every payload is aligned, so the processor's store-to-load forwarding works on it.
#[repr(u64)]
pub enum Value {
    Bool(bool),
    Int(i64),
    UInt(u64),
    F32(f32),
    F64(f64),
    Text(Arc<str>),
}

/// This is JavaScript's `Number.MAX_SAFE_INTEGER`. A larger integer may be rounded by a JSON parser.
const MAX_SAFE_INTEGER: u128 = (1 << 53) - 1;

impl Value {
    /// The value as a number for arithmetic. False is 0 and true is 1, and text gives `None`.
    #[inline]
    pub fn number(&self) -> Option<f64> {
        match *self {
            Value::Bool(flag) => Some(f64::from(u8::from(flag))),
            Value::Int(n) => Some(n as f64),
            Value::UInt(n) => Some(n as f64),
            Value::F32(x) => Some(f64::from(x)),
            Value::F64(x) => Some(x),
            Value::Text(_) => None,
        }
    }

    /// The value as an exact integer, such as a state's code or a count. A float gives one if it has no fraction.
    #[inline]
    pub fn integer(&self) -> Option<i128> {
        match *self {
            Value::Int(n) => Some(n.into()),
            Value::UInt(n) => Some(n.into()),
            _ => self.number().filter(|x| x.fract() == 0.0 && x.abs() < 1e38).map(|x| x as i128),
        }
    }

    /// False for NaN and the infinities, which count as bad quality.
    #[inline]
    pub fn is_finite(&self) -> bool {
        self.number().is_none_or(f64::is_finite)
    }

    /// Orders two numbers, keeping apart 64-bit integers that would round to the same double.
    #[inline(always)]
    pub fn compare(&self, other: &Value) -> Option<Ordering> {
        match self.number()?.partial_cmp(&other.number()?)? {
            Ordering::Equal => Some(self.integer().cmp(&other.integer())),
            order => Some(order),
        }
    }

    /// The number that a person reads: a 32-bit 2.1 is 2.1, not 2.0999999046325684.
    pub fn decimal(&self) -> Option<f64> {
        match *self {
            Value::F32(x) => x.to_string().parse().ok(),
            _ => self.number(),
        }
    }

    /// The value as tool results show it. An integer that JavaScript would round becomes a decimal string.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Value::Bool(flag) => (*flag).into(),
            Value::Int(n) if u128::from(n.unsigned_abs()) <= MAX_SAFE_INTEGER => (*n).into(),
            Value::UInt(n) if u128::from(*n) <= MAX_SAFE_INTEGER => (*n).into(),
            Value::F32(_) | Value::F64(_) => self.decimal().into(),
            Value::Int(_) | Value::UInt(_) | Value::Text(_) => self.to_string().into(),
        }
    }
}

/// The shortest text that reads back as the same value.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Bool(flag) => flag.fmt(f),
            Value::Int(n) => n.fmt(f),
            Value::UInt(n) => n.fmt(f),
            Value::F32(x) => x.fmt(f),
            Value::F64(x) => x.fmt(f),
            Value::Text(text) => text.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_keeps_large_integers_and_short_floats() {
        assert_eq!(Value::Int((1 << 53) - 1).to_json(), json!(9_007_199_254_740_991_i64));
        assert_eq!(Value::Int(-(1 << 53)).to_json(), json!("-9007199254740992"));
        assert_eq!(Value::UInt(u64::MAX).to_json(), json!("18446744073709551615"));
        assert_eq!(Value::F32(2.1).to_json().to_string(), "2.1");
    }

    #[test]
    fn neighbouring_large_integers_are_told_apart() {
        assert_eq!(Value::Int((1 << 60) + 1).compare(&Value::UInt(1 << 60)), Some(Ordering::Greater));
    }
}
