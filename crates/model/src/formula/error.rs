//! A mistake in a formula, with its place and what to write instead.

use std::fmt;
use std::ops::Range;

use tagbridge_core::text::{backticked, closest_match, nearest};

use crate::TagIx;

/// A range of bytes in a formula's text.
pub(super) type Span = Range<usize>;

#[derive(Clone, Debug, PartialEq)]
pub struct FormulaError {
    /// What is wrong. It is a clause with no full stop, as is the suggestion.
    pub problem: String,
    pub suggestion: String,
    /// Where the mistake begins, counted in characters from 1.
    pub position: usize,
    /// If this is set, the formula uses a calculated tag that must be checked first. That happens only while a model
    /// loads.
    pub(crate) waits_for: Option<TagIx>,
}

/// The error is boxed, because it passes through every level of the parser's and the checker's recursion.
pub(super) type Checked<T> = Result<T, Box<FormulaError>>;

pub(super) fn error_at(
    text: &str,
    span: &Span,
    problem: impl Into<String>,
    suggestion: impl Into<String>,
) -> Box<FormulaError> {
    let position = text.char_indices().take_while(|(at, _)| *at < span.start).count() + 1;
    Box::new(FormulaError {
        problem: problem.into(),
        suggestion: suggestion.into(),
        position,
        waits_for: None,
    })
}

/// Suggests the choice that `typed` resembles, or else lists the nearest few.
pub(super) fn suggest_among<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 12;
    let choices: indexmap::IndexSet<&str> = choices.into_iter().collect();
    match closest_match(typed, choices.iter().copied()) {
        Some(choice) => format!("did you mean {}?", backticked(choice)),
        None if choices.is_empty() => "there are none to choose from".to_owned(),
        None => format!("the nearest are: {}", nearest(typed, choices, LISTED).join(", ")),
    }
}

impl fmt::Display for FormulaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at character {}, {}; {}", self.position, self.problem, self.suggestion)
    }
}

impl std::error::Error for FormulaError {}
