//! The rules for using a value of one kind or unit as another.

use tagbridge_core::text::backticked;

use super::error::Checked;
use super::typed::Typed;
use super::{Binary, Checker, Comparison, Conversion, Expr, ValueKind};
use crate::{Kind, Tag, Unit};

/// Whether a state tag is just off or on, so that it can stand for a condition.
fn is_on_or_off(tag: &Tag) -> bool {
    tag.states.iter().all(|(code, _)| matches!(code, 0 | 1))
}

impl<'a> Checker<'a> {
    /// The part of the formula that gave this value, for a message.
    pub(super) fn excerpt(&self, value: &Typed) -> String {
        backticked(self.text_at(&value.span))
    }

    /// The tag, if the value is nothing but a state tag.
    pub(super) fn state_tag(&self, value: &Typed) -> Option<&'a Tag> {
        let Expr::StateName(ix) = value.expr else { return None };
        Some(self.model.tag(ix)).filter(|tag| tag.kind == Kind::State)
    }

    fn comparison_example(&self, value: &Typed) -> String {
        let state = self.state_tag(value).and_then(|tag| tag.states.last()).map_or("…", |(_, name)| name);
        let written = self.text_at(&value.span);
        format!("compare it by name, as in {}", backticked(&format!("{written} == \"{state}\"")))
    }

    /// Uses the value as a number. A condition counts as 1 or 0, and so does a state tag that is only off or on.
    pub(super) fn as_number(&self, value: Typed) -> Checked<Typed> {
        match (value.kind, self.state_tag(&value)) {
            (ValueKind::Text, Some(tag)) if is_on_or_off(tag) => {
                Ok(Typed::new(Expr::Tag(tag.ix), ValueKind::Number, &value.span))
            }
            (ValueKind::Text, state) => {
                let what = if state.is_some() { "a state" } else { "a text" };
                let problem = format!("{} is {what}, and a number is needed", self.excerpt(&value));
                Err(self.error(&value.span, problem, self.comparison_example(&value)))
            }
            _ => Ok(Typed { kind: ValueKind::Number, ..value }),
        }
    }

    /// Uses the value as a condition. A state tag that is only off or on is true while it is on.
    pub(super) fn as_condition(&self, value: Typed) -> Checked<Expr> {
        let suggestion = match (value.kind, self.state_tag(&value)) {
            (ValueKind::Condition, _) => return Ok(value.expr),
            (_, Some(tag)) if is_on_or_off(tag) => {
                let is_not = Binary::Compare(Comparison::NotEqual);
                return Ok(Expr::binary(is_not, Expr::Tag(tag.ix), Expr::Number(0.0)));
            }
            (ValueKind::Text, _) => self.comparison_example(&value),
            (ValueKind::Number, _) => "compare it with a number, for example by adding `> 0`".to_owned(),
        };
        Err(self.error(&value.span, format!("{} is not a condition", self.excerpt(&value)), suggestion))
    }

    /// The unit of two values that are added or compared. It is an error if both are known and differ.
    pub(super) fn common_unit(&self, a: &Typed, b: &Typed) -> Checked<Option<Unit>> {
        let (Some(left), Some(right)) = (&a.unit, &b.unit) else {
            return Ok(a.unit.clone().or_else(|| b.unit.clone()));
        };
        // A temperature difference in K can be added to a reading in °C.
        let conversion = Conversion::between(right, left, a.is_difference || b.is_difference);
        if conversion.is_some_and(Conversion::changes_nothing) {
            return Ok(Some(if a.is_difference { right } else { left }.clone()));
        }
        let problem = format!("{} is in {left}, but {} is in {right}", self.excerpt(a), self.excerpt(b));
        let converted = format!("convert({}, \"{left}\")", self.text_at(&b.span));
        let suggestion = match conversion {
            Some(_) => format!("write {}", backticked(&converted)),
            None => {
                "`convert` knows no way between these units, so check the tags, or multiply one by its factor"
                    .to_owned()
            }
        };
        Err(self.error(&b.span, problem, suggestion))
    }
}
