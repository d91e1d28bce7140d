//! Stores samples from a server's own history. They arrive one tag at a time, and are written for many tags at once.

use std::borrow::Cow;
use std::collections::BTreeMap;

use tagbridge_core::series::{GapReason, Sample, Time, Window, during};
use tagbridge_model::Tag;

use super::Error;
use super::backfill_queue::{BackfillRun, SealedRepeat};
use super::catalog::{SeriesId, UnitAndScaleId};
use super::encoder::Encoder;
use super::layers::Layers;
use super::mask::Mask;
use super::store::Store;
use super::track::{BlockOffer, Sink, put_in_order};

/// Once this many samples are waiting, the caller writes them itself and does not leave that to upkeep.
const MAX_WAITING: usize = 200_000;

impl Store {
    pub fn backfill(&self, tag: &Tag, covered: Window, mut samples: Vec<Sample>) -> Result<(), Error> {
        put_in_order(&mut samples, |sample| sample.time);
        let start = samples.first().map_or(Time::MAX, |first| first.time).max(self.horizon());
        let Some(window) = covered.overlap(Window::new(start, self.clock.now())) else { return Ok(()) };
        let (series, unit_scale) = (self.record(tag).all_series(), self.unit_scale(tag, tag.scale));
        let mut backfill = self.backfill.lock();
        backfill.samples += samples.len();
        backfill.waiting.entry(series).or_default().push(BackfillRun { window, unit_scale, samples });
        let must_store = backfill.samples >= MAX_WAITING || !self.is_live;
        drop(backfill);
        if must_store { self.store_backfill() } else { Ok(()) }
    }

    /// Writes the samples that are waiting. If that fails they are dropped, and their gaps stay.
    pub fn store_backfill(&self) -> Result<(), Error> {
        let _segment_lock = self.segment_lock.lock();
        let waiting = {
            let mut backfill = self.backfill.lock();
            backfill.samples = 0;
            std::mem::take(&mut backfill.waiting)
        };
        if waiting.is_empty() {
            return Ok(());
        }
        let written = self.write_backfill(waiting);
        let mut backfill = self.backfill.lock();
        backfill.failures += u64::from(written.is_err());
        written.map(|repeats| backfill.sealed_repeats.extend(repeats))
    }

    /// Returns when all that was handed to [`Store::backfill`] is on disk, or has been counted as a failure.
    pub fn flush_backfill(&self) -> Result<(), Error> {
        self.store_backfill()?;
        let _segment_lock = self.segment_lock.lock();
        let mut repeats = std::mem::take(&mut self.backfill.lock().sealed_repeats);
        repeats.sort_by_key(|repeat| repeat.series);
        for segment in &self.view().segments {
            let repeats: Vec<_> =
                repeats.iter().filter(|repeat| segment.window.contains(repeat.time)).collect();
            if repeats.is_empty() {
                continue;
            }
            self.ensure_space_for(segment.size)?;
            let (mut layers, mut encoder) = (Layers::of_segment(segment), Encoder::new(self, None));
            let mut removed = false;
            for series in segment.series() {
                let first = repeats.partition_point(|repeat| repeat.series < series);
                let repeats = &repeats[first..repeats.partition_point(|repeat| repeat.series <= series)];
                let mut filter = WithoutRepeats { repeats, sink: &mut encoder, removed: &mut removed };
                layers.walk(&[series], segment.window, &mut filter)?;
                encoder.end_series(series)?;
            }
            // A damaged segment is left for salvage, which records the damage.
            if removed && !segment.is_damaged() {
                self.publish(encoder.finish()?, |manifest| manifest.remove_segment(segment.id))?;
            }
        }
        Ok(())
    }

    fn write_backfill(
        &self,
        waiting: BTreeMap<Vec<SeriesId>, Vec<BackfillRun>>,
    ) -> Result<Vec<SealedRepeat>, Error> {
        self.save()?;
        let mut repeats = Vec::new();
        let (view, mut encoder) = (self.view(), Encoder::new(self, self.segment_spans().next()));
        let (mut stored, mut sealed) = (view.layers(), Layers::new(&view.segments, &[]));
        for (series, mut runs) in waiting {
            runs.sort_by_key(|run| run.window.start());
            let start = runs[0].window.start();
            let end = runs.iter().map(|run| run.window.end()).fold(start, Time::max);
            let mut mask =
                Mask::new(&mut stored, self.catalog(), &series, Window::new(start, end), &mut encoder)?;
            let mut from = start;
            for run in runs {
                let Some(part) = run.window.overlap(Window::new(from, end)) else { continue };
                mask.gap(Window::new(from, part.start()), GapReason::NotCollected);
                let samples = during(&run.samples, part);
                // A run that reaches one millisecond past its gap says that the server set no new value there.
                let time = part.end().plus_millis(-1);
                if let Some(last) = samples.last()
                    && mask.absorb_repeat((last, run.unit_scale), time, &mut sealed, &series)?
                {
                    repeats.push(SealedRepeat { series: series[0], time, set_at: last.time });
                }
                mask.holds(samples, run.unit_scale, part);
                from = part.end();
            }
            encoder.end_series(series[0])?;
        }
        let files = encoder.finish()?;
        if !files.segments.is_empty() {
            self.publish(files, |_| {})?;
        }
        Ok(repeats)
    }
}

/// Passes one series on, with each repeat turned into a continuation of the sample that it repeats.
struct WithoutRepeats<'a> {
    repeats: &'a [&'a SealedRepeat],
    sink: &'a mut dyn Sink,
    removed: &'a mut bool,
}

impl Sink for WithoutRepeats<'_> {
    fn block(&mut self, offer: &BlockOffer) -> bool {
        self.repeats.is_empty() && self.sink.block(offer)
    }

    fn holds(&mut self, samples: &[Sample], unit_scale: UnitAndScaleId, window: Window) {
        let mut samples = Cow::from(samples);
        for repeat in self.repeats {
            match samples.binary_search_by_key(&repeat.time, |sample| sample.time) {
                Ok(0) => samples.to_mut()[0].time = repeat.set_at,
                // A merge has joined the backfilled sample and its repeat in one run.
                Ok(at) => drop(samples.to_mut().remove(at)),
                Err(_) => continue,
            }
            *self.removed = true;
        }
        self.sink.holds(&samples, unit_scale, window);
    }

    fn gap(&mut self, window: Window, reason: GapReason) {
        self.sink.gap(window, reason);
    }
}
