//! Why a call got no result.

use std::time::Duration;

/// What the caller should do next. A hidden asset is `NotFound`, like one that does not exist.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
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
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Fault {
        Fault { kind, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Fault {
        Fault::new(FaultKind::Invalid, message)
    }

    /// Logs the cause, which may name paths, and tells the caller only what could not be done.
    pub fn unavailable(what: &str, cause: impl std::fmt::Display) -> Fault {
        tracing::error!("{what}: {cause:#}");
        Fault::new(FaultKind::Unavailable, format!("{what}. `tagbridge status` on the appliance says why."))
    }

    /// `problem`, followed by the choices that are most like what was typed.
    pub fn with_choices<'a>(
        kind: FaultKind,
        problem: impl std::fmt::Display,
        typed: &str,
        choices: impl IntoIterator<Item = &'a str>,
    ) -> Fault {
        const SHOWN: usize = 16;
        let choices: indexmap::IndexSet<&str> = choices.into_iter().collect();
        let nearest = crate::text::nearest(typed, choices.iter().copied(), SHOWN).join(", ");
        let message = match choices.len() {
            0 => format!("{problem}. There are none to choose from."),
            1..=SHOWN => format!("{problem}. Valid choices, nearest first: {nearest}."),
            all => format!("{problem}. The nearest of {all} valid choices: {nearest}."),
        };
        Fault::new(kind, message)
    }
}

impl From<crate::history::Error> for Fault {
    fn from(cause: crate::history::Error) -> Fault {
        Fault::unavailable("History could not be read", cause)
    }
}
