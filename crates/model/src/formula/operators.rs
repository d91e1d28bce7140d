//! Checking arithmetic, comparisons and logic.

use std::sync::Arc;

use tagbridge_core::series::Value;
use tagbridge_core::text::backticked;

use super::error::{Checked, Span, suggest_among};
use super::parse::Node;
use super::typed::Typed;
use super::{Binary, Checker, Comparison, Expr, Unary, ValueKind};
use crate::{Tag, same_state};

/// How a state is identified.
enum State {
    Name(Arc<str>),
    Code(i64),
}

impl Checker<'_> {
    pub(super) fn binary(&mut self, operator: Binary, a: &Node, b: &Node, span: &Span) -> Checked<Typed> {
        let (a, b) = (self.check(a)?, self.check(b)?);
        self.combine(operator, a, b, span)
    }

    pub(super) fn combine(&self, operator: Binary, a: Typed, b: Typed, span: &Span) -> Checked<Typed> {
        let condition = |expr| Ok(Typed::new(expr, ValueKind::Condition, span));
        match operator {
            Binary::And | Binary::Or => {
                return condition(Expr::binary(operator, self.as_condition(a)?, self.as_condition(b)?));
            }
            Binary::Compare(comparison) => return condition(self.compare(comparison, a, b)?),
            _ => {}
        }
        let (a, b) = (self.as_number(a)?, self.as_number(b)?);
        // A product has no unit that we could name for sure: `power / 1000` may be meant as MW.
        let (unit, is_difference) = match operator {
            Binary::Multiply | Binary::Divide | Binary::Power => (None, false),
            Binary::Subtract if a.unit.is_some() && b.unit.is_some() => {
                (self.common_unit(&a, &b)?, a.is_difference == b.is_difference)
            }
            _ => (self.common_unit(&a, &b)?, are_differences(&a, &b)),
        };
        Ok(Typed {
            unit,
            is_difference,
            ..Typed::new(Expr::binary(operator, a.expr, b.expr), ValueKind::Number, span)
        })
    }

    fn compare(&self, comparison: Comparison, a: Typed, b: Typed) -> Checked<Expr> {
        if (a.kind, b.kind) == (ValueKind::Text, ValueKind::Text) {
            self.refuse_text_in_measure(&a.span)?;
            let equal = match (&a.expr, &b.expr) {
                (_, Expr::Text(_)) => self.is_one_of(a.clone(), &[b])?,
                (Expr::Text(_), _) => self.is_one_of(b, std::slice::from_ref(&a))?,
                _ => Expr::SameText(Box::new(a.expr), Box::new(b.expr)),
            };
            return match comparison {
                Comparison::Equal => Ok(equal),
                Comparison::NotEqual => Ok(Expr::unary(Unary::Not, equal)),
                _ => Err(self.error(&a.span, "texts and states have no order", "use `==`, `!=` or `in`")),
            };
        }
        let (a, b) = (self.number_or_code(a)?, self.number_or_code(b)?);
        self.common_unit(&a, &b)?;
        // The evaluator has a quick path for a constant on the right.
        Ok(match a.expr {
            Expr::Number(_) => Expr::binary(Binary::Compare(comparison.swapped()), b.expr, a.expr),
            _ => Expr::binary(Binary::Compare(comparison), a.expr, b.expr),
        })
    }

    /// A state that is compared with a number stands for its code.
    fn number_or_code(&self, value: Typed) -> Checked<Typed> {
        match self.state_tag(&value) {
            Some(tag) => Ok(Typed::new(Expr::Tag(tag.ix), ValueKind::Number, &value.span)),
            None => self.as_number(value),
        }
    }

    pub(super) fn refuse_text_in_measure(&self, span: &Span) -> Checked<()> {
        if !self.is_measure {
            return Ok(());
        }
        let suggestion = "compare it inside an aggregate, as in seconds(state == \"held\")";
        Err(self.error(span, "a measure cannot calculate with a text", suggestion))
    }

    pub(super) fn is_in(&mut self, x: &Node, choices: &[Node], span: &Span) -> Checked<Typed> {
        let before = self.operations;
        let x = self.check(x)?;
        let size = self.operations - before;
        let choices: Vec<Typed> = choices.iter().map(|choice| self.check(choice)).collect::<Checked<_>>()?;
        let are_literal = choices.iter().all(|choice| matches!(choice.expr, Expr::Text(_)));
        let expr = if x.kind == ValueKind::Text && are_literal && !choices.is_empty() {
            self.refuse_text_in_measure(&x.span)?;
            self.is_one_of(x, &choices)?
        } else {
            self.count_operations(size * choices.len(), span)?;
            let equals = choices.into_iter().map(|choice| self.compare(Comparison::Equal, x.clone(), choice));
            Expr::joined(Binary::Or, equals.collect::<Checked<_>>()?)
                .ok_or_else(|| self.error(span, "the list after `in` is empty", "name one value or more"))?
        };
        Ok(Typed::new(expr, ValueKind::Condition, span))
    }

    /// `choices` are texts in quotation marks.
    fn is_one_of(&self, x: Typed, choices: &[Typed]) -> Checked<Expr> {
        let (mut names, mut tests) = (Vec::new(), Vec::new());
        for choice in choices {
            let Expr::Text(written) = &choice.expr else { continue };
            match self.state_tag(&x) {
                Some(tag) => match self.state(tag, written, &choice.span)? {
                    State::Name(name) => names.push(name),
                    State::Code(code) => {
                        let equals = Binary::Compare(Comparison::Equal);
                        tests.push(Expr::binary(equals, Expr::Tag(tag.ix), Expr::Number(code as f64)));
                    }
                },
                None => names.push(written.clone()),
            }
        }
        tests.extend((!names.is_empty()).then(|| Expr::IsOneOf(Box::new(x.expr), names)));
        Ok(Expr::joined(Binary::Or, tests).unwrap_or(Expr::Number(0.0)))
    }

    /// Finds a state by its name or its code. If the tag lists no states, any name is accepted, because its server may
    /// publish the names or send the states as text.
    fn state(&self, tag: &Tag, written: &Arc<str>, span: &Span) -> Checked<State> {
        let trimmed = written.trim();
        if let Some((_, name)) = tag.states.iter().find(|(_, name)| same_state(name, trimmed)) {
            return Ok(State::Name(name.clone()));
        }
        match trimmed.parse().ok().or(trimmed.parse::<bool>().ok().map(i64::from)) {
            Some(code) if tag.states.is_empty() => Ok(State::Code(code)),
            Some(code) => Ok(State::Name(tag.state_name(&Value::Int(code)).into())),
            None if tag.states.is_empty() => Ok(State::Name(written.clone())),
            None => {
                let problem = format!("`{}` has no state {}", tag.name, backticked(written));
                Err(self.error(span, problem, suggest_among(written, tag.state_names())))
            }
        }
    }
}

/// Whether the result of combining the two is a difference of readings. It is if at least one of them is, and the other
/// is too or has no unit.
pub(super) fn are_differences(a: &Typed, b: &Typed) -> bool {
    (a.is_difference || b.is_difference) && [a, b].iter().all(|x| x.is_difference || x.unit.is_none())
}
