//! Finds how a window departs from a baseline, measured against each tag's own noise.
//!
//! A numeric tag is read as blocks. Here a block is a cell (a summary of a fixed interval) that is wide enough to have
//! several samples, and is not a stored block of history. `detect` finds the first block that departs from what
//! `baseline` measured, and `describe` reads the time around it more finely for the kind and the onset. `upsets` finds
//! a departure that the baseline's own upsets would hide.

mod baseline;
mod describe;
mod detect;
mod numbers;
mod states;
mod upsets;

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::Result;
use tagbridge_core::series::{Gaps, Time};
use tagbridge_model::Tag;

use crate::diagnosis::Comparison;
use crate::{Digits, HistoryQuery};

/// A tag is compared only if its good time in the window, and in the baseline, is this share of the window.
const MIN_COVERAGE: f64 = 0.1;
/// A level that is left with less than this share of its baseline counts as zero.
const LOST_SHARE: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Step,
    Ramp,
    Noisier,
    Flat,
    Spike,
    State,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    /// Means, or a counter's rate per hour. For a noisier signal they are standard deviations.
    Numbers { baseline: f64, observed: f64, digits: Digits },
    /// The baseline's commonest state, the state that gained, and that one's share of each window.
    States { baseline: Arc<str>, observed: Arc<str>, shares: [f64; 2] },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub kind: ChangeKind,
    pub evidence: Evidence,
    /// When the tag first departed from its baseline.
    pub onset: Time,
    /// For a level, the furthest departure in the baseline's standard deviations. Other kinds are scaled to match.
    pub score: f64,
    /// The level that the tag reached later, if that is more than twice as far from the baseline as the first.
    pub later_level: Option<f64>,
    /// When a flat signal began to move again.
    pub until: Option<Time>,
}

impl Change {
    fn new(kind: ChangeKind, evidence: Evidence, onset: Time, score: f64) -> Change {
        Change { kind, evidence, onset, score, later_level: None, until: None }
    }

    /// Whether a level or a rate went to zero, as a flow does when its supply is lost.
    fn is_total_loss(&self) -> bool {
        let Evidence::Numbers { baseline, observed, .. } = self.evidence else { return false };
        matches!(self.kind, ChangeKind::Step | ChangeKind::Ramp)
            && self.later_level.unwrap_or(observed).abs() < LOST_SHARE * baseline.abs()
    }
}

/// Sorts by score, the highest first.
///
/// A flow cannot fall below zero, while its consequences can grow without bound. So a total loss takes the score of
/// the largest change that began with it or later, and comes before that one.
pub fn rank_changes<T>(changes: &mut [(T, Change)]) {
    changes.sort_by_key(|(_, change)| (Reverse(change.onset), change.is_total_loss()));
    let mut highest_later = 0.0;
    for (_, change) in changes.iter_mut() {
        highest_later = change.score.max(highest_later);
        if change.is_total_loss() {
            change.score = highest_later;
        }
    }
    let place = |change: &Change| (change.onset, !change.is_total_loss());
    changes.sort_by(|(_, a), (_, b)| b.score.total_cmp(&a.score).then(place(a).cmp(&place(b))));
}

/// How large a change in a tag's level would have had to be in order to be reported.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sensitivity {
    pub baseline_mean: f64,
    pub baseline_stddev: f64,
    /// A lasting departure from the mean is reported only beyond this.
    pub threshold: f64,
    /// The block of the window that was furthest from the mean.
    pub furthest: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// A lasting change, a spike, or one of each.
    Changed(Vec<Change>),
    /// A state or text has no sensitivity.
    Unchanged(Option<Sensitivity>),
    TooLittleData,
}

pub struct Compared {
    pub verdict: Verdict,
    pub baseline_gaps: Gaps,
    pub window_gaps: Gaps,
    /// The good time that the baseline had.
    pub baseline_millis: i64,
}

impl HistoryQuery<'_> {
    /// `state` is the tag that tells whether this tag's machine runs. Only a numeric tag needs it.
    pub fn compare(
        &mut self,
        tag: &Tag,
        state: Option<&Tag>,
        comparison: &mut Comparison,
    ) -> Result<Compared> {
        if tag.kind.is_numeric() {
            self.compare_numbers(tag, state, comparison)
        } else {
            self.compare_states(tag, comparison)
        }
    }
}

/// Whether there is enough good time in the baseline and in a window of which `selected_millis` are compared.
fn has_enough(baseline_millis: i64, window_millis: i64, selected_millis: i64) -> bool {
    let least = MIN_COVERAGE * selected_millis as f64;
    window_millis as f64 > least && baseline_millis as f64 > least.min(crate::calendar::HOUR as f64)
}
