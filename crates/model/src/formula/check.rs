//! Checking a formula against the model, before any data is read.

use std::sync::Arc;

use super::error::{Checked, FormulaError, Span, error_at};
use super::parse::{Node, Syntax, parse};
use super::typed::Typed;
use super::{Aggregate, Expr, Formula, MAX_DEPTH, MAX_OPERATIONS, Measure, Unary, ValueKind};
use crate::{AssetIx, Model};

const MAX_NAME_LENGTH: usize = 64;

/// Checks formulas for one asset, as one caller may write them.
///
/// An asset that the caller may not see gives the same errors as one that does not exist.
pub struct Checker<'a> {
    pub(super) model: &'a Model,
    pub(super) asset: AssetIx,
    pub(super) may_see: &'a dyn Fn(AssetIx) -> bool,
    /// The formula that is being checked.
    pub(super) text: Arc<str>,
    /// True outside the aggregates of a measure, where a tag cannot stand by itself.
    pub(super) is_measure: bool,
    /// The measures earlier in the same list, which later ones may use by name.
    pub(super) earlier: Vec<Measure>,
    /// The model's measures that are being expanded, to find one that uses itself.
    pub(super) expanding: Vec<Arc<str>>,
    /// The number of operations created so far. Its limit stops a formula that would expand without bound.
    pub(super) operations: usize,
    /// How deep `check` has recursed.
    level: usize,
    /// The other assets that the formulas named, hidden ones included, for the audit record.
    pub named_assets: Vec<AssetIx>,
}

impl<'a> Checker<'a> {
    pub fn new(model: &'a Model, asset: AssetIx, may_see: &'a dyn Fn(AssetIx) -> bool) -> Checker<'a> {
        Checker {
            model,
            asset,
            may_see,
            text: "".into(),
            is_measure: false,
            earlier: Vec::new(),
            expanding: Vec::new(),
            operations: 0,
            level: 0,
            named_assets: Vec::new(),
        }
    }

    /// Checks a formula that gives a series of any kind. A state tag by itself gives the names of its states.
    pub fn series(&mut self, text: &str) -> Result<Formula, FormulaError> {
        self.check_formula(text, 0, false, |_, value| Ok(value))
    }

    pub fn number_series(&mut self, text: &str) -> Result<Formula, FormulaError> {
        self.check_formula(text, 0, false, Checker::as_number)
    }

    pub fn condition(&mut self, text: &str) -> Result<Formula, FormulaError> {
        self.check_formula(text, 0, false, |checker, value| {
            let span = value.span.clone();
            Ok(Typed::new(checker.as_condition(value)?, ValueKind::Condition, &span))
        })
    }

    /// Checks an item of a tool's `measures`, which is either `name = formula` or a formula that serves as its own
    /// name.
    pub fn measure(&mut self, item: &str) -> Result<Measure, FormulaError> {
        let named = item.split_once('=').filter(|(name, formula)| {
            !name.trim().is_empty() && !name.contains(['(', '<', '>', '!', '[']) && !formula.starts_with('=')
        });
        let (name, from) = named.map_or((item.trim(), 0), |(name, _)| (name.trim(), name.len() + 1));
        if named.is_some() && name.chars().count() > MAX_NAME_LENGTH {
            let problem = format!("the measure's name has more than {MAX_NAME_LENGTH} characters");
            return Err(*error_at(item, &(0..0), problem, "shorten it"));
        }
        let formula = self.check_formula(item, from, true, |_, value| Ok(value))?;
        if self.earlier.iter().any(|earlier| earlier.name.eq_ignore_ascii_case(name)) {
            return Err(*error_at(
                item,
                &(0..0),
                "an earlier measure has the same name",
                "rename or remove one",
            ));
        }
        let measure = Measure { name: name.into(), formula };
        self.earlier.push(measure.clone());
        Ok(measure)
    }

    /// Checks a measure that the model defines under this name.
    pub(crate) fn model_measure(&mut self, name: &Arc<str>, text: &str) -> Result<Formula, FormulaError> {
        self.expanding = vec![name.clone()];
        self.check_formula(text, 0, true, |_, value| Ok(value))
    }

    /// Checks a complete formula, which starts at the byte `from` of `text`. `convert` converts the result to the
    /// kind that the caller needs.
    fn check_formula(
        &mut self,
        text: &str,
        from: usize,
        is_measure: bool,
        convert: impl FnOnce(&Self, Typed) -> Checked<Typed>,
    ) -> Result<Formula, FormulaError> {
        self.operations = 0;
        self.check_text(text, from, is_measure, convert)
            .and_then(|value| self.finish(text, value))
            .map_err(|e| *e)
    }

    /// Checks a text other than the current one, such as a measure of the model that this formula names.
    pub(super) fn check_text<T>(
        &mut self,
        text: &str,
        from: usize,
        is_measure: bool,
        convert: impl FnOnce(&Self, Typed) -> Checked<T>,
    ) -> Checked<T> {
        let outer_text = std::mem::replace(&mut self.text, text.into());
        let outer_is_measure = std::mem::replace(&mut self.is_measure, is_measure);
        let value =
            parse(text, from).and_then(|node| self.check(&node)).and_then(|value| convert(self, value));
        (self.text, self.is_measure) = (outer_text, outer_is_measure);
        value
    }

    /// Makes the [`Formula`]. It lists the tags that are read, and checks the size with calculated tags expanded.
    pub(super) fn finish(&self, text: &str, value: Typed) -> Checked<Formula> {
        let Typed { expr, kind, unit, is_difference, .. } = value;
        let (mut inputs, mut operations, mut depth) = (Vec::new(), 0, 0);
        let mut unvisited = vec![(&expr, 1)];
        while let Some((expr, level)) = unvisited.pop() {
            let tag = match expr {
                Expr::Tag(tag) | Expr::StateName(tag) => Some(*tag),
                Expr::Aggregate(aggregate) => match **aggregate {
                    Aggregate::Counted { counter, .. } => Some(counter),
                    _ => None,
                },
                _ => None,
            };
            let inner = tag.and_then(|tag| self.model.tag(tag).formula());
            operations += 1 + inner.map_or(0, |inner| inner.operations);
            depth = depth.max(level + inner.map_or(0, |inner| inner.depth));
            if operations > MAX_OPERATIONS || depth > MAX_DEPTH {
                return Err(too_large(text, &(0..0)));
            }
            inputs.extend(tag.iter().chain(inner.iter().flat_map(|inner| &inner.inputs)));
            unvisited.extend(expr.operands().into_iter().map(|operand| (operand, level + 1)));
        }
        inputs.sort_unstable();
        inputs.dedup();
        Ok(Formula {
            text: text.trim().into(),
            expr,
            kind,
            unit,
            inputs,
            conflict: None,
            is_difference,
            operations,
            depth,
        })
    }

    /// The part of the formula's text at `span`.
    pub(super) fn text_at(&self, span: &Span) -> &str {
        self.text.get(span.clone()).unwrap_or_default()
    }

    pub(super) fn error(
        &self,
        span: &Span,
        problem: impl Into<String>,
        suggestion: impl Into<String>,
    ) -> Box<FormulaError> {
        error_at(&self.text, span, problem, suggestion)
    }

    /// Adds to the count of operations, and fails if that passes the limit. Call it before creating them.
    pub(super) fn count_operations(&mut self, operations: usize, span: &Span) -> Checked<()> {
        self.operations += operations;
        if self.operations > MAX_OPERATIONS || self.level > MAX_DEPTH {
            return Err(too_large(&self.text, span));
        }
        Ok(())
    }

    pub(super) fn check(&mut self, node: &Node) -> Checked<Typed> {
        self.count_operations(1, &node.span)?;
        self.level += 1;
        let value = match &node.syntax {
            Syntax::Binary(operator, a, b) => self.binary(*operator, a, b, &node.span),
            Syntax::Call(name, arguments) => self.call(name, arguments, &node.span),
            Syntax::Name(owner, name) => self.name(owner, name, &node.span),
            Syntax::In(x, choices) => self.is_in(x, choices, &node.span),
            Syntax::Negate(x) => self.negate(x, &node.span),
            Syntax::Not(x) => self.not(x, &node.span),
            Syntax::Number(x) => Ok(Typed::new(Expr::Number(*x), ValueKind::Number, &node.span)),
            Syntax::Text(text) => Ok(Typed::new(Expr::Text(text[..].into()), ValueKind::Text, &node.span)),
        };
        self.level -= 1;
        value
    }

    pub(super) fn check_number(&mut self, node: &Node) -> Checked<Typed> {
        self.check(node).and_then(|value| self.as_number(value))
    }

    pub(super) fn check_condition(&mut self, node: &Node) -> Checked<Expr> {
        self.check(node).and_then(|value| self.as_condition(value))
    }

    fn negate(&mut self, x: &Node, span: &Span) -> Checked<Typed> {
        Ok(self.check_number(x)?.map(span, |x| match x {
            Expr::Number(x) => Expr::Number(-x),
            other => Expr::unary(Unary::Negate, other),
        }))
    }

    fn not(&mut self, x: &Node, span: &Span) -> Checked<Typed> {
        Ok(Typed::new(Expr::unary(Unary::Not, self.check_condition(x)?), ValueKind::Condition, span))
    }
}

fn too_large(text: &str, span: &Span) -> Box<FormulaError> {
    let problem = format!(
        "with its calculated tags and measures written out, the formula has more than {MAX_OPERATIONS} \
         operations, or more than {MAX_DEPTH} that follow each other"
    );
    error_at(text, span, problem, "simplify it")
}
