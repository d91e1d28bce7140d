//! What each operator does to one value, and to whole columns. A NaN is a gap, and keeps its reason.

use std::hint::select_unpredictable;

use tagbridge_core::series::Value;
use tagbridge_model::formula::{Binary, Comparison, Unary};

use super::column::{Column, EXPIRED, UNDEFINED};

#[inline(always)]
fn truth(holds: bool) -> f64 {
    if holds { 1.0 } else { 0.0 }
}

/// The gap of the first operand that is in one, or else the result if it is finite.
#[inline(always)]
fn unless_gap(a: f64, b: f64, result: f64) -> f64 {
    match (a.is_nan(), b.is_nan()) {
        (true, _) => a,
        (_, true) => b,
        _ if result.is_finite() => result,
        _ => UNDEFINED,
    }
}

/// Rounds to 14 or 15 significant digits, which removes the error of binary arithmetic: 0.1 + 0.2 gives 0.3.
#[inline]
pub(super) fn without_float_error(x: f64) -> f64 {
    const POWERS_OF_TEN: [f64; 23] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17,
        1e18, 1e19, 1e20, 1e21, 1e22,
    ];
    // 1233 / 4096 is close to the logarithm of 2, so this is the decimal exponent or one less.
    let exponent = (((x.to_bits() >> 52 & 0x7ff) as i32 - 1023) * 1233) >> 12;
    match usize::try_from(13 - exponent).ok().and_then(|decimals| POWERS_OF_TEN.get(decimals)) {
        Some(power) => (x * power + 0.5f64.copysign(x)) as i64 as f64 / power,
        None => x,
    }
}

/// How far the error of binary arithmetic may move a result from `x`. A comparison takes such a result as equal to `x`,
/// so that 20.1 - 15.1 is not above 5. It covers what [`without_float_error`] removes, and never joins whole numbers.
#[inline(always)]
fn float_error(x: f64) -> f64 {
    (x.abs() * 5e-14).min(0.25)
}

pub(super) fn unary(operator: Unary, x: &Column) -> Column {
    #[inline(always)]
    fn each(x: &Column, operation: impl Fn(f64) -> f64) -> Column {
        x.map(|x| unless_gap(x, x, operation(x)))
    }
    match operator {
        Unary::Negate => each(x, |x| 0.0 - x),
        Unary::Not => each(x, |x| 1.0 - x),
        Unary::Abs => each(x, f64::abs),
        Unary::Sqrt => each(x, f64::sqrt),
        Unary::Exp => each(x, f64::exp),
        Unary::Ln => each(x, f64::ln),
        Unary::Round(decimals) => {
            let power = 10f64.powi(decimals);
            each(x, |x| without_float_error(x * power).round() / power + 0.0)
        }
        // Whether a sample that has expired was good is no longer known.
        Unary::Good => {
            x.map(|x| if x.to_bits() == EXPIRED.to_bits() { x } else { truth(!x.is_nan()) }).without_repeats()
        }
        Unary::Convert(to) => {
            let offset = without_float_error(to.offset);
            each(x, |x| without_float_error(without_float_error(x * to.factor) + offset))
        }
    }
}

pub(super) fn binary(operator: Binary, a: &Column, b: &Column) -> Column {
    #[inline(always)]
    fn each(a: &Column, b: &Column, operation: impl Fn(f64, f64) -> f64) -> Column {
        a.zip(b, |a, b| unless_gap(a, b, operation(a, b)))
    }
    /// One operand that has the deciding value settles the result, even while the other is in a gap.
    fn logic(a: &Column, b: &Column, deciding: f64) -> Column {
        let result = |a, b| if a == deciding || b == deciding { deciding } else { unless_gap(a, b, a) };
        a.zip(b, result).without_repeats()
    }
    match operator {
        Binary::Add => each(a, b, |a, b| a + b),
        Binary::Subtract => each(a, b, |a, b| a - b),
        Binary::Multiply => each(a, b, |a, b| a * b),
        Binary::Divide => each(a, b, |a, b| a / b),
        Binary::Power => each(a, b, f64::powf),
        Binary::Least => each(a, b, f64::min),
        Binary::Greatest => each(a, b, f64::max),
        Binary::And => logic(a, b, 0.0),
        Binary::Or => logic(a, b, 1.0),
        Binary::Compare(comparison) => {
            let compare = |a: f64, b: f64| {
                truth(holds(comparison, select_unpredictable((a - b).abs() <= float_error(b), b, a), b))
            };
            each(a, b, compare).with_few_repeats()
        }
    }
}

/// Evaluates `if`. A gap in the branch that is not taken does not affect the result.
pub(super) fn choice(condition: &Column, if_true: &Column, if_false: &Column) -> Column {
    // Each side is 0 wherever the other is taken, so their sum is the result.
    let taken = condition.zip(if_true, |c, x| if c == 1.0 { x } else { c });
    let other = condition.zip(if_false, |c, x| if c == 0.0 { x } else { 0.0 });
    binary(Binary::Add, &taken.without_repeats(), &other.without_repeats())
}

#[inline(always)]
fn holds(comparison: Comparison, a: f64, b: f64) -> bool {
    match comparison {
        Comparison::Equal => a == b,
        Comparison::NotEqual => a != b,
        Comparison::Less => a < b,
        Comparison::LessOrEqual => a <= b,
        Comparison::Greater => a > b,
        Comparison::GreaterOrEqual => a >= b,
    }
}

/// A comparison with a constant.
#[derive(Clone, Copy)]
pub(super) struct Threshold {
    comparison: Comparison,
    constant: f64,
    /// The 32-bit float that is shown as the constant. It counts as equal, or a reading of 2.1 would be under 2.1.
    as_single: f64,
    /// A value that is this near to the constant counts as equal too.
    tolerance: f64,
}

impl Threshold {
    /// `is_stored` says that the values to compare are a tag's own, and so have no error from arithmetic.
    pub fn new(comparison: Comparison, constant: f64, is_stored: bool) -> Threshold {
        let single = constant as f32;
        let is_shown_alike = constant.fract() != 0.0 && Value::F32(single).decimal() == Some(constant);
        let as_single = if is_shown_alike { single.into() } else { constant };
        let tolerance = if is_stored { 0.0 } else { float_error(constant) };
        Threshold { comparison, constant, as_single, tolerance }
    }

    /// Whether all stored values from `min` to `max` give the same answer.
    pub fn is_settled_by(self, min: f64, max: f64) -> bool {
        max < self.constant.min(self.as_single) || min > self.constant.max(self.as_single)
    }

    pub fn apply(self, x: &Column) -> Column {
        // Choosing among three ready answers needs no branch, which noise would have mispredicted.
        let [below, equal, above] = [-1.0, 0.0, 1.0].map(|side| truth(holds(self.comparison, side, 0.0)));
        let Threshold { constant, as_single, tolerance, .. } = self;
        let compared = x.map(|x| {
            let unequal = select_unpredictable(x < constant, below, above);
            let is_equal = ((x - constant).abs() <= tolerance) | (x == as_single);
            let answer = select_unpredictable(is_equal, equal, unequal);
            select_unpredictable(x.is_nan(), x, answer)
        });
        compared.with_few_repeats()
    }
}
