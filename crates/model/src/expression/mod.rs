//! A checked formula as data. Tags hold these, and `formula` makes them from text.

pub(crate) mod conversion;
mod expr;

use std::sync::Arc;

pub use conversion::Conversion;
pub use expr::{Aggregate, Binary, Comparison, Expr, Statistic, Unary};

use crate::{TagIx, Unit};

/// What a formula gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Number,
    /// True or false. In arithmetic these are 1 and 0.
    Condition,
    Text,
}

/// A checked formula. It is a measure if it holds aggregates, and otherwise a series over time.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    /// As it was written.
    pub text: Arc<str>,
    pub expr: Expr,
    pub kind: ValueKind,
    pub unit: Option<Unit>,
    /// Every tag that it reads, directly or through calculated tags, in the model's order.
    pub inputs: Vec<TagIx>,
    /// Why a calculated tag's formula does not fit the units or states that a server publishes. It then has no value.
    pub conflict: Option<Arc<str>>,
    /// Whether it is the difference of two readings, so that converting it must not add an offset.
    pub(crate) is_difference: bool,
    pub(crate) operations: usize,
    pub(crate) depth: usize,
}

// No number in a formula is NaN, so every formula equals itself.
impl Eq for Formula {}

impl std::hash::Hash for Formula {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl Formula {
    /// A placeholder that a calculated tag has while its model loads, until the tags that the formula names exist.
    pub(crate) fn unchecked(text: Arc<str>) -> Formula {
        let (expr, kind) = (Expr::Number(0.0), ValueKind::Number);
        Formula {
            text,
            expr,
            kind,
            unit: None,
            inputs: Vec::new(),
            conflict: None,
            is_difference: false,
            operations: 0,
            depth: 0,
        }
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        fn nodes(expr: &Expr) -> usize {
            1 + expr.operands().into_iter().map(nodes).sum::<usize>()
        }
        nodes(&self.expr) * size_of::<Expr>() + self.inputs.capacity() * size_of::<TagIx>() + self.text.len()
    }

    pub(crate) fn is_unchecked(&self) -> bool {
        self.operations == 0
    }

    /// Whether its values need no conversion to be in that unit. A difference in °C is also one in K.
    pub(crate) fn is_in(&self, unit: &Unit) -> bool {
        let conversion =
            self.unit.as_ref().and_then(|own| Conversion::between(own, unit, self.is_difference));
        conversion.is_some_and(Conversion::changes_nothing)
    }

    /// The tag, if the formula is nothing but one tag.
    pub fn as_tag(&self) -> Option<TagIx> {
        match self.expr {
            Expr::Tag(tag) | Expr::StateName(tag) => Some(tag),
            _ => None,
        }
    }
}

/// A measure with the name under which results show it.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure {
    pub name: Arc<str>,
    pub formula: Formula,
}
