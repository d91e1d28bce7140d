//! Values that were stored as good and have since turned out to be in doubt, such as those of a node whose unit
//! changed without notice. They stay in their files, and every read gives a gap in their place.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tagbridge_core::clock::ClockStep;
use tagbridge_core::series::{Gap, Time, Window};

use super::catalog::SeriesId;
use super::store::Store;
use super::windows::overlay_gap;

/// For each series, gaps that are in order and do not overlap.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Withdrawn(BTreeMap<SeriesId, Vec<Gap>>);

impl Withdrawn {
    /// The withdrawn parts of `window`, in order, for a tag that has these series.
    pub fn within(&self, series: &[SeriesId], window: Window) -> Vec<Gap> {
        let mut found = Vec::new();
        let gaps = series.iter().filter_map(|series| self.0.get(series)).flatten();
        for gap in gaps.filter_map(|gap| Some(Gap { window: gap.window.overlap(window)?, ..*gap })) {
            overlay_gap(&mut found, gap);
        }
        found
    }

    /// Moves the gaps along with the values that they hide.
    pub fn follow_clock_step(&mut self, step: ClockStep) {
        for gaps in self.0.values_mut() {
            for gap in std::mem::take(gaps) {
                let parts = step.corrected_parts(gap.window).filter(|window| !window.is_empty());
                parts.for_each(|window| overlay_gap(gaps, Gap { window, ..gap }));
            }
        }
    }

    /// Forgets the gaps whose values have been deleted.
    pub fn forget_before(&mut self, time: Time) {
        self.0.values_mut().for_each(|gaps| gaps.retain(|gap| gap.window.end() > time));
        self.0.retain(|_, gaps| !gaps.is_empty());
    }
}

impl Store {
    /// Readers see the gap at once, and it is on disk with the next commit.
    pub fn withdraw(&self, series: SeriesId, gap: Gap) {
        self.change_file_set(|file_set| {
            overlay_gap(file_set.manifest.withdrawn.0.entry(series).or_default(), gap);
            file_set.manifest.outdate_summaries(gap.window);
            file_set.unsaved = true;
        });
    }
}
