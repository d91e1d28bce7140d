//! The formats of the link's messages, and the rules for accepting them. This module does no I/O and reads no clock.

pub mod assembly;
pub mod envelope;
pub mod message;
pub mod presence;
pub mod replay_guard;

use serde::{Deserialize, Serialize};

/// Why a message from the broker was not acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DropReason {
    Malformed,
    Forged,
    Replayed,
    Oversized,
    Retained,
    Newer,
    Late,
    Overflow,
}

impl DropReason {
    pub const ALL: [DropReason; 8] = [
        DropReason::Malformed,
        DropReason::Forged,
        DropReason::Replayed,
        DropReason::Oversized,
        DropReason::Retained,
        DropReason::Newer,
        DropReason::Late,
        DropReason::Overflow,
    ];

    pub fn name(self) -> &'static str {
        match self {
            DropReason::Malformed => "malformed",
            DropReason::Forged => "forged",
            DropReason::Replayed => "replayed",
            DropReason::Oversized => "oversized",
            DropReason::Retained => "retained",
            DropReason::Newer => "newer",
            DropReason::Late => "late",
            DropReason::Overflow => "overflow",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            DropReason::Malformed => "it is not a tagbridge message",
            DropReason::Forged => "it was altered, or encrypted with another key or for another site",
            DropReason::Replayed => "it was seen before, or is out of date",
            DropReason::Oversized => "it is larger than the link carries",
            DropReason::Retained => "the broker had it stored, and only a status may be",
            DropReason::Newer => "its envelope is from a newer release of tagbridge",
            DropReason::Late => "no call is waiting for it",
            DropReason::Overflow => "too many requests are in progress",
        }
    }
}
