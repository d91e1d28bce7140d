//! Checking a caller's formulas against the part of the model that it may see.

use std::sync::Arc;

use indexmap::IndexMap;
use tagbridge_core::text::backticked;
use tagbridge_model::formula::{Checker, Formula, FormulaError, ValueKind};
use tagbridge_model::{Asset, Kind, Tag};

use crate::resource_uri::GRAMMAR_URI;
use crate::{Context, ToolError};

/// The error for a mistake in the formula `text`, which was given as `argument`.
pub(super) fn formula_error(argument: &str, text: &str, error: &FormulaError) -> ToolError {
    let stop = if error.suggestion.ends_with('?') { "" } else { "." };
    ToolError::invalid(format!(
        "`{argument}` {}: {error}{stop} The resource {GRAMMAR_URI} has the grammar.",
        backticked(text)
    ))
}

impl<'a> Context<'a> {
    /// Parses a tag name or a formula, which must be numeric or a state tag. `argument` is the argument's name, for the
    /// error message.
    pub fn numeric_series(
        &mut self,
        asset: &Asset,
        argument: &str,
        text: &str,
    ) -> Result<Formula, ToolError> {
        let formula = self.with_checker(asset, |checker| {
            checker.series(text).map_err(|error| formula_error(argument, text, &error))
        })?;
        let tag = formula.as_tag().and_then(|tag| self.visible_tag(tag));
        if formula.kind == ValueKind::Text && tag.is_none_or(|tag| tag.kind != Kind::State) {
            return Err(ToolError::invalid(format!(
                "`{argument}`: {} is a text, and a number is needed. A condition on it, such as `batch == \"A7\"`, \
                 is 1 or 0, and find_periods with `per` lists its values.",
                backticked(text)
            )));
        }
        Ok(formula)
    }

    /// The tags that a formula reads and the caller may see, for [`Context::window_for`] and [`Context::query`].
    pub fn inputs(&self, formula: &Formula) -> Vec<&'a Tag> {
        formula.inputs.iter().filter_map(|tag| self.visible_tag(*tag)).collect()
    }

    /// The name and formula of each measure that the model gives an asset, unless it names a hidden asset.
    pub fn usable_measures(&self, asset: &Asset) -> IndexMap<Arc<str>, Arc<str>> {
        let is_usable =
            |name: &str| self.with_unrecorded_checker(asset, |checker| checker.measure(name).is_ok());
        let oee = asset.oee.iter().filter(|_| is_usable("oee()"));
        let oee = oee.map(|_| ("oee()".into(), "availability() * performance() * quality()".into()));
        asset.measures.iter().filter(|(name, _)| is_usable(name)).cloned().chain(oee).collect()
    }
}

pub(super) fn condition(checker: &mut Checker, text: Option<&str>) -> Result<Option<Formula>, ToolError> {
    text.map(|text| checker.condition(text).map_err(|error| formula_error("where", text, &error))).transpose()
}

/// Parses `group_by` or `per`. It must be a state or a text, whose values divide the time into groups.
pub(super) fn grouping(
    checker: &mut Checker,
    argument: &str,
    text: Option<&str>,
) -> Result<Option<Formula>, ToolError> {
    let Some(text) = text else { return Ok(None) };
    match checker.series(text).map_err(|error| formula_error(argument, text, &error))? {
        formula if formula.kind == ValueKind::Text => Ok(Some(formula)),
        _ => Err(ToolError::invalid(format!(
            "`{argument}` needs a state or text tag, and {} is neither. A formula such as \
             if(power > 50, \"high\", \"low\") will also do.",
            backticked(text)
        ))),
    }
}
