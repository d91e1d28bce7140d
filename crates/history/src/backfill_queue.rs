//! Backfilled samples that wait in memory to be written.

use std::collections::BTreeMap;

use tagbridge_core::series::{Sample, Time, Window};

use super::catalog::{SeriesId, UnitAndScaleId};

#[derive(Default)]
pub struct BackfillQueue {
    /// The runs of each tag, under the list of its series.
    pub waiting: BTreeMap<Vec<SeriesId>, Vec<BackfillRun>>,
    /// How many samples are in `waiting`.
    pub samples: usize,
    /// Repeats that are in segments already. Removing them rewrites a segment, so they wait for the next flush.
    pub sealed_repeats: Vec<SealedRepeat>,
    /// How many writes have failed since the store was opened. Each one dropped the samples that were waiting.
    pub failures: u64,
}

/// A first value after connecting that only repeats the last backfilled sample.
pub struct SealedRepeat {
    pub series: SeriesId,
    pub time: Time,
    /// The time of the backfilled sample.
    pub set_at: Time,
}

/// Raw samples of one tag, which are complete for `window`.
pub struct BackfillRun {
    pub window: Window,
    pub unit_scale: UnitAndScaleId,
    pub samples: Vec<Sample>,
}
