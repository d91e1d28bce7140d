//! What the state machine asks to have written to history. Each action is one call of a `Feed` method.

use std::time::Duration;

use tagbridge_core::series::{GapReason, Sample, TagIx, Time, Window};

/// A `slot` names a tag within the feed. Slots count up from 0 in the order of the `AddTag` actions.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Adds a tag of the model that is now in force.
    AddTag(TagIx),
    RemoveTag {
        slot: usize,
    },
    Sample {
        slot: usize,
        sample: Sample,
    },
    /// The tag's last sample has held throughout the outage that is under way.
    HoldAgain {
        slot: usize,
        sample: Sample,
    },
    /// One tag has no value during the window, or until its next sample if that comes sooner.
    Gap {
        slot: usize,
        window: Window,
        reason: GapReason,
    },
    /// What is stored for one tag during the window is in doubt, and must read as a gap.
    Withdraw {
        slot: usize,
        window: Window,
        reason: GapReason,
    },
    /// No tag has a value from this time until its next sample.
    Outage(Time, GapReason),
    /// Every change before this time has been passed on.
    Watermark(Time),
    /// An outage may begin this long before the watermark, because a stopped heartbeat is noticed that late.
    AllowLateOutages(Duration),
}
