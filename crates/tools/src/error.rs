//! The error that a tool call returns.

use std::time::Duration;

/// The kind of an error tells the caller what to do next. A hidden asset gives `NotFound`, like one that does not
/// exist.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ToolErrorKind {
    /// Correct the arguments.
    Invalid,
    NotFound,
    UnknownTool,
    /// No access rule grants this.
    Forbidden,
    Busy {
        retry_after: Duration,
    },
    /// The appliance is at fault.
    Unavailable,
}

/// The message is for the caller: it names the fault and the valid choices, and no path or address.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    pub kind: ToolErrorKind,
    pub message: String,
}

impl ToolError {
    pub fn new(kind: ToolErrorKind, message: impl Into<String>) -> ToolError {
        ToolError { kind, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> ToolError {
        ToolError::new(ToolErrorKind::Invalid, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> ToolError {
        ToolError::new(ToolErrorKind::NotFound, message)
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> ToolError {
        ToolError::new(ToolErrorKind::Forbidden, message)
    }

    /// Logs the cause, which may name paths, and tells the caller only what could not be done.
    pub fn unavailable(what: &str, cause: impl std::fmt::Display) -> ToolError {
        tracing::error!("{what}: {cause:#}");
        ToolError::new(
            ToolErrorKind::Unavailable,
            format!("{what}. `tagbridge status` on the appliance says why."),
        )
    }

    /// Makes an error whose message is `problem`, followed by the choices that are most similar to `typed`.
    pub fn with_choices<'a>(
        kind: ToolErrorKind,
        problem: impl std::fmt::Display,
        typed: &str,
        choices: impl IntoIterator<Item = &'a str>,
    ) -> ToolError {
        const SHOWN: usize = 16;
        let choices: indexmap::IndexSet<&str> = choices.into_iter().collect();
        let nearest = tagbridge_core::text::nearest(typed, choices.iter().copied(), SHOWN).join(", ");
        let message = match choices.len() {
            0 => format!("{problem}. There are none to choose from."),
            1..=SHOWN => format!("{problem}. Valid choices, nearest first: {nearest}."),
            all => format!("{problem}. The nearest of {all} valid choices: {nearest}."),
        };
        ToolError::new(kind, message)
    }
}

impl From<tagbridge_history::Error> for ToolError {
    fn from(cause: tagbridge_history::Error) -> ToolError {
        ToolError::unavailable("History could not be read", cause)
    }
}

/// Converts the error of a `HistoryQuery`. A query fails only if history cannot be read, or if its formulas need more
/// work than one call may do.
pub fn query_error(cause: anyhow::Error) -> ToolError {
    match cause.downcast::<tagbridge_analysis::TooMuchWork>() {
        Ok(refusal) => ToolError::invalid(refusal.0),
        Err(cause) => ToolError::unavailable("History could not be read", cause),
    }
}
