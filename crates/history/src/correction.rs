//! Corrects the times of stored data after a step of the appliance's clock. Nothing is deleted here.
//!
//! First, every segment that was stored under the wrong clock, or that lies ahead of the new time, is set aside:
//! it stays on the disk and is no longer read. Then those whose true time is known are written again at that time.
//! Each part is one change of the manifest, so a crash at any moment leaves the rest for the next start.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tagbridge_core::clock::ClockStep;
use tagbridge_core::series::{GapReason, Sample, Time, Window};

use super::Error;
use super::catalog::UnitAndScaleId;
use super::encoder::Encoder;
use super::layers::Layers;
use super::manifest::{Correction, Manifest, SetAside};
use super::mask::Mask;
use super::segment::{Segment, Unpublished};
use super::store::Store;
use super::track::Sink;
use super::windows::{enclosing, enclosing_all};

/// The result of `history put-back`, which restores data that a clock correction has set aside.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PutBack {
    /// The time that it was moved to. None if nothing was set aside.
    pub window: Option<Window>,
    /// What is still set aside, because that time already has other data or has not come yet.
    pub left_aside: Option<Window>,
}

impl Store {
    /// Sets aside what `correction` affects. The caller holds `segment_lock`, and has sealed the older journals.
    pub fn set_aside(&self, correction: Correction) -> Result<(), Error> {
        let (step, affected_from) = (correction.step, correction.affected_from());
        for time in [Some(affected_from), step.wrong_since].into_iter().flatten() {
            let view = self.view();
            let is_cut =
                |segment: &&Arc<Segment>| segment.window.start() < time && time < segment.window.end();
            view.segments.iter().filter(is_cut).try_for_each(|segment| self.split(segment, time))?;
        }
        let view = self.view();
        let affected = view.segments.iter().filter(|segment| segment.window.end() > affected_from);
        let affected = affected.map(|segment| SetAside {
            id: segment.id,
            window: segment.window,
            since: step.to,
            move_by: step.wrong_since.filter(|since| segment.window.start() >= *since).map(|_| step.millis()),
        });
        let affected: Vec<_> = affected.collect();
        self.change_manifest(|manifest| {
            manifest.corrections.retain(|pending| *pending != correction);
            manifest.recorded_until = manifest.recorded_until.map(|until| until.min(step.to));
            manifest.set_aside.iter_mut().for_each(|earlier| earlier.follow(step));
            if let Some(window) = enclosing_all(affected.iter().map(|aside| aside.window)) {
                manifest.note_corrected(window);
                manifest.outdate_summaries(window);
            }
            manifest.set_aside.extend(&affected);
        })
    }

    /// Replaces a segment by the part before `time` and the part from then on.
    fn split(&self, segment: &Arc<Segment>, time: Time) -> Result<(), Error> {
        let mut files = Unpublished::new(&self.folder);
        for part in [Window::new(segment.window.start(), time), Window::new(time, segment.window.end())] {
            let (mut source, mut encoder) = (Layers::of_segment(segment), Encoder::new(self, None));
            for series in segment.series() {
                source.walk(&[series], part, &mut encoder)?;
                encoder.end_series(series)?;
            }
            files.append(encoder.finish()?);
        }
        self.publish(files, |manifest| manifest.remove_segment(segment.id))
    }

    /// Writes one segment that is set aside again at its true time, wherever that has no data. Returns false if none is
    /// waiting.
    pub fn move_next_segment(&self) -> Result<bool, Error> {
        let _segment_lock = self.segment_lock.lock();
        let view = self.view();
        // The newest segment moves first, because agents are likeliest to ask about it.
        let waiting = view.set_aside.iter().filter_map(|(segment, aside)| Some((segment, aside.move_by?)));
        let next = waiting.max_by_key(|(segment, by)| segment.window.end().plus_millis(*by));
        let Some((segment, by)) = next.filter(|_| view.corrections.is_empty()) else { return Ok(false) };

        let target = segment.window.moved_by(by);
        let allowed = Window::new(target.start(), target.end().min(self.clock.now()));
        let (mut source, mut stored) = (Layers::of_segment(segment), view.layers());
        let (mut encoder, mut all_moved) = (Encoder::new(self, None), true);
        for series in segment.series() {
            let mut mask = Mask::new(&mut stored, self.catalog(), &[series], allowed, &mut encoder)?;
            let mut shifter = TimeShifter { sink: &mut mask, by, end: segment.window.end(), samples: 0 };
            source.walk(&[series], segment.window, &mut shifter)?;
            let offered = shifter.samples;
            all_moved &= mask.passed >= offered;
            encoder.end_series(series)?;
        }
        self.publish(encoder.finish()?, |manifest| {
            manifest.note_corrected(target);
            if all_moved {
                manifest.remove_segment(segment.id);
            }
            manifest.set_aside.iter_mut().filter(|it| it.id == segment.id).for_each(|it| it.move_by = None);
        })?;
        Ok(true)
    }

    /// Moves everything that is set aside by `by` milliseconds, into time that has no data.
    pub fn put_back(&self, by: i64) -> Result<PutBack, Error> {
        if !self.clock.is_credible() {
            return Err(Error::NoClock);
        }
        self.seal_journals(u64::MAX)?;
        while self.move_next_segment()? {}
        let window = self.view().left_aside().map(|window| window.moved_by(by));
        self.change_manifest(|manifest| {
            manifest.set_aside.iter_mut().for_each(|aside| aside.move_by = Some(by))
        })?;
        while self.move_next_segment()? {}
        Ok(PutBack { window, left_aside: self.view().left_aside() })
    }
}

impl SetAside {
    /// Updates `move_by` for a later step of the clock.
    fn follow(&mut self, step: ClockStep) {
        let skipped = Window::new(step.wrong_since.unwrap_or(step.from), step.to);
        self.move_by = match self.move_by {
            Some(by) if step.wrong_since.is_some_and(|since| self.window.end().plus_millis(by) > since) => {
                Some(by + step.millis())
            }
            // The clock had gone back wrongly, and this data was at its true time all along.
            None if step.millis() > 0 && skipped.contains(self.window.end().plus_millis(-1)) => Some(0),
            unchanged => unchanged,
        };
    }
}

impl Manifest {
    fn note_corrected(&mut self, window: Window) {
        self.corrected.count += 1;
        self.corrected.recent.push(window);
        if self.corrected.recent.len() > MAX_CORRECTED_WINDOWS {
            let oldest = self.corrected.recent.remove(0);
            self.corrected.recent[0] = enclosing(Some(oldest), self.corrected.recent[0]);
        }
    }
}

/// The manifest keeps this many corrected windows. Beyond that, the oldest two are joined.
const MAX_CORRECTED_WINDOWS: usize = 64;

/// Passes a series on with all its times moved by `by` milliseconds.
struct TimeShifter<'a> {
    sink: &'a mut dyn Sink,
    by: i64,
    end: Time,
    /// Counts the samples, except one in the last millisecond: recording resumed with its value at that moment.
    samples: u64,
}

impl Sink for TimeShifter<'_> {
    fn holds(&mut self, samples: &[Sample], unit_scale: UnitAndScaleId, window: Window) {
        let counted = Window::new(window.start(), self.end.plus_millis(-1));
        self.samples += samples.iter().filter(|sample| counted.contains(sample.time)).count() as u64;
        let moved = |sample: &Sample| Sample { time: sample.time.plus_millis(self.by), ..sample.clone() };
        self.sink.holds(&Vec::from_iter(samples.iter().map(moved)), unit_scale, window.moved_by(self.by));
    }

    fn gap(&mut self, window: Window, reason: GapReason) {
        self.sink.gap(window.moved_by(self.by), reason);
    }
}
