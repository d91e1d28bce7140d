//! Undoes an import, by writing the segments that hold its samples again without them.
//!
//! An import fills only time that had no data, and nothing overwrites data. So whatever a series holds in
//! the windows that the import filled came from that import, however the segments were merged since.

use std::collections::BTreeSet;
use std::sync::Arc;

use tagbridge_core::series::{GapReason, Sample, Time, Window, during};

use super::Error;
use super::catalog::UnitAndScaleId;
use super::encoder::Encoder;
use super::import_log::{Coverage, next_revision};
use super::layers::Layers;
use super::manifest::ImportRecord;
use super::segment::{Segment, Unpublished};
use super::store::Store;
use super::track::{BlockOffer, Sink};
use super::windows::overlaps;

impl Store {
    /// Removes all that an import stored, in one step.
    pub fn undo_import(&self, id: u64) -> Result<ImportRecord, Error> {
        let _segment_lock = self.segment_lock.lock();
        let mut imports = self.imports();
        let revision = next_revision(&imports);
        let import = imports.iter_mut().find(|import| import.id == id).ok_or(Error::NoSuchImport { id })?;
        if import.undone_at.is_some() {
            return Err(Error::AlreadyUndone { id });
        }
        if self.is_moved_by_a_correction(import) {
            return Err(Error::ImportMoved { id });
        }
        let coverage = self.coverage(import)?;
        let (mut rewritten, mut replaced) = (Unpublished::new(&self.folder), BTreeSet::new());
        for segment in &self.view().segments {
            if has_data_in(segment, &coverage)? {
                rewritten.append(self.rewrite_without(segment, &coverage)?);
                replaced.insert(segment.id);
            }
            // A damaged segment must be salvaged first, because salvaging records what was lost.
            if segment.is_damaged() && segment.window.overlap(import.window).is_some() {
                return Err(segment.file.damaged());
            }
        }
        rewritten.append(self.summaries_without(&coverage, &mut replaced)?);
        (import.undone_at, import.revision) = (Some(self.clock.now()), revision);
        let undone = import.clone();
        self.publish(rewritten, |manifest| {
            manifest.segments.retain(|(id, _)| !replaced.contains(id));
            manifest.outdate_summaries(undone.window);
            manifest.imports.clone_from(&imports);
        })?;
        Ok(undone)
    }

    /// After a clock correction, the import's windows may hold collected data, which an undo must not remove.
    fn is_moved_by_a_correction(&self, import: &ImportRecord) -> bool {
        let manifest = self.file_set.lock().manifest.clone();
        let later = manifest.corrected.count.saturating_sub(import.corrections_before) as usize;
        let done = manifest.corrected.recent.iter().rev().take(later).copied();
        let pending = manifest.corrections.iter().map(|it| Window::new(it.affected_from(), Time::MAX));
        done.chain(pending).any(|window| window.overlap(import.window).is_some())
    }

    fn rewrite_without(&self, segment: &Arc<Segment>, coverage: &Coverage) -> Result<Unpublished, Error> {
        let mut layers = Layers::of_segment(segment);
        let mut encoder = Encoder::new(self, None);
        for series in segment.series() {
            let erased = coverage.get(&series).map_or(&[][..], Vec::as_slice);
            layers.walk(&[series], segment.window, &mut Eraser { erased, sink: &mut encoder })?;
            encoder.end_series(series)?;
        }
        encoder.finish()
    }
}

fn has_data_in(segment: &Arc<Segment>, coverage: &Coverage) -> Result<bool, Error> {
    let (mut layers, mut found) = (Layers::of_segment(segment), AnyData(false));
    for (series, windows) in coverage {
        for part in overlaps(windows, segment.window) {
            layers.walk(&[*series], part, &mut found)?;
            if found.0 {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

struct AnyData(bool);

impl Sink for AnyData {
    fn block(&mut self, _: &BlockOffer) -> bool {
        self.0 = true;
        true
    }

    fn holds(&mut self, _: &[Sample], _: UnitAndScaleId, _: Window) {
        self.0 = true;
    }

    fn gap(&mut self, _: Window, _: GapReason) {}
}

/// Passes a series on, with gaps in place of its data in the `erased` windows.
struct Eraser<'a> {
    erased: &'a [Window],
    sink: &'a mut dyn Sink,
}

impl Sink for Eraser<'_> {
    fn block(&mut self, offer: &BlockOffer) -> bool {
        overlaps(self.erased, offer.block.window).next().is_none() && self.sink.block(offer)
    }

    fn holds(&mut self, samples: &[Sample], unit_scale: UnitAndScaleId, window: Window) {
        let mut from = window.start();
        let end = Window::new(window.end(), window.end());
        for erased in overlaps(self.erased, window).chain([end]) {
            let kept = Window::new(from, erased.start());
            if !kept.is_empty() {
                self.sink.holds(during(samples, kept), unit_scale, kept);
            }
            if !erased.is_empty() {
                self.sink.gap(erased, GapReason::NotCollected);
            }
            from = erased.end();
        }
    }

    fn gap(&mut self, window: Window, reason: GapReason) {
        self.sink.gap(window, reason);
    }
}
