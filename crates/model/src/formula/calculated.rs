//! Checking a calculated tag's formula, and giving the tag the unit and the state names that follow from it.

use std::sync::Arc;

use super::error::error_at;
use super::{Binary, Checker, Expr, Formula, FormulaError, ValueKind};

use crate::{Kind, Model, Tag, TagIx, TagSource, TagSpec};

impl Model {
    pub(crate) fn checked_formula(&self, tag: &Tag) -> Result<Formula, FormulaError> {
        let (text, mut checker) = (tag.source.to_string(), Checker::new(self, tag.asset, &|_| true));
        if !tag.kind.is_numeric() {
            return checker.series(&text);
        }
        checker.number_series(&text).map_err(|mut error| {
            if checker.series(&text).is_ok_and(|formula| formula.kind == ValueKind::Text) {
                error.suggestion = "give the tag kind = \"state\" or kind = \"text\"".to_owned();
            }
            error
        })
    }

    /// Stores a checked formula. It is an error if the formula does not give the tag's kind or unit.
    pub(crate) fn set_formula(&mut self, ix: TagIx, formula: Formula) -> Result<(), FormulaError> {
        let mut spec = TagSpec::clone(self.tag(ix));
        let fits = check_kind_and_unit(&spec, &formula);
        if spec.kind.is_numeric() && spec.unit.is_none() {
            spec.unit = formula.unit.clone();
        }
        if spec.kind == Kind::State && spec.states.is_empty() {
            spec.set_states(match (formula.kind, formula.as_tag()) {
                (ValueKind::Condition, _) => [(0, "false".into()), (1, "true".into())].into(),
                (_, Some(other)) => self.tag(other).states.clone(),
                _ => Arc::default(),
            });
        }
        let tag = &mut self.tags[ix.index()];
        if !spec.is_written_like(tag) {
            tag.spec = Arc::new(spec);
        }
        tag.source = TagSource::Formula(Arc::new(formula));
        fits
    }

    /// Checks each formula again whose tags have other units or states than in the model as it was `written`.
    ///
    /// A formula that no longer fits has no value, and keeps the reason in its [`Formula::conflict`].
    pub(crate) fn check_formulas_again(&mut self, written: &Model) {
        let has_changed = |input: &TagIx| !Arc::ptr_eq(&self.tag(*input).spec, &written.tag(*input).spec);
        let affected = written.tags().iter().filter(|tag| tag.inputs().iter().any(has_changed));
        let mut affected = Vec::from_iter(affected.filter_map(|tag| Some((tag.ix, tag.formula()?))));
        // A formula is deeper than those of the tags that it uses, so it comes after them.
        affected.sort_by_key(|(_, formula)| formula.depth);
        for (ix, before) in affected {
            let checked = self.checked_formula(self.tag(ix));
            if let Err(error) = checked.and_then(|formula| self.set_formula(ix, formula)) {
                let undefined = Expr::binary(Binary::Divide, Expr::Number(0.0), Expr::Number(0.0));
                let conflict = Some(format!("{}; {}", error.problem, error.suggestion).into());
                let formula = Formula { expr: undefined, conflict, ..before.clone() };
                self.tags[ix.index()].source = TagSource::Formula(Arc::new(formula));
            }
        }
    }
}

fn check_kind_and_unit(spec: &TagSpec, formula: &Formula) -> Result<(), FormulaError> {
    let name = &spec.name;
    let error =
        |problem: String, suggestion: &str| Err(*error_at(&formula.text, &(0..0), problem, suggestion));
    match (&spec.unit, &formula.unit) {
        _ if spec.kind == Kind::Text && formula.kind != ValueKind::Text => error(
            format!("the formula of `{name}` gives no text"),
            "use kind = \"state\" for a condition, and no kind for a number",
        ),
        (Some(stated), Some(calculated)) if !formula.is_in(stated) => error(
            format!("`{name}` is in {stated}, but its formula gives {calculated}"),
            &format!("use convert(x, \"{stated}\") in the formula, or correct `unit`"),
        ),
        _ => Ok(()),
    }
}
