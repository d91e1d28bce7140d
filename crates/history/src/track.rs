//! A track is one series over some time, in memory. A sink receives series as they are read.

use std::ops::Range;

use tagbridge_core::series::{BlockSummary, GapReason, Sample, Time, Window, during};

use super::Error;
use super::catalog::UnitAndScaleId;
use super::encoding::FileRange;
use super::manifest::FileId;

/// A stored block in which every value is a good number. A sink may take its summary or copy its bytes.
pub struct BlockOffer<'a> {
    pub block: BlockSummary,
    pub unit_scale: UnitAndScaleId,
    /// The segment that it is in, and a way to read parts of that.
    pub file: FileId,
    pub read: &'a dyn Fn(FileRange) -> Result<Vec<u8>, Error>,
    pub shared_times: Option<FileRange>,
    pub chunk: FileRange,
    pub summary: &'a [u8],
}

/// Receives a series as pieces in time order. Values are raw.
pub trait Sink {
    /// Offers a whole block of good numbers. Return false to get its samples.
    fn block(&mut self, _offer: &BlockOffer) -> bool {
        false
    }

    /// Each sample holds until the next, and together they fill `window`, which is not empty. Only the
    /// first may be older than the window.
    fn holds(&mut self, samples: &[Sample], unit_scale: UnitAndScaleId, window: Window);

    /// `NotCollected` means that this source has no record of the time.
    fn gap(&mut self, window: Window, reason: GapReason);
}

/// Sorts by time. Of rows with the same time, only the last to arrive is kept. Returns how many were dropped.
pub fn put_in_order<T>(rows: &mut Vec<T>, time: impl Fn(&T) -> Time) -> u64 {
    let count = rows.len();
    rows.reverse();
    rows.sort_by_key(&time);
    rows.dedup_by_key(|row| time(row));
    (count - rows.len()) as u64
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub window: Window,
    pub content: RunContent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunContent {
    Gap(GapReason),
    Held { unit_scale: UnitAndScaleId, samples: Range<usize> },
}

/// Adjoining runs of samples and gaps. While the track is being built, the last run has no end yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Track {
    pub runs: Vec<Run>,
    pub samples: Vec<Sample>,
}

impl Track {
    pub fn window(&self) -> Option<Window> {
        Some(Window::new(self.runs.first()?.window.start(), self.runs.last()?.window.end()))
    }

    /// Whether the runs adjoin and the samples are in order, as a [`Sink`] requires. Only a track that was decoded from
    /// a file can fail this check.
    pub fn is_in_order(&self) -> bool {
        const MAX_AGE: i64 = 1 << 50;
        let is_sound = |run: &Run| match &run.content {
            RunContent::Gap(_) => true,
            RunContent::Held { samples, .. } => self.samples.get(samples.clone()).is_some_and(|samples| {
                samples
                    .first()
                    .is_some_and(|first| (0..MAX_AGE).contains(&run.window.start().millis_since(first.time)))
                    && samples.get(1).is_none_or(|second| second.time >= run.window.start())
                    && samples.is_sorted_by_key(|sample| sample.time)
            }),
        };
        self.runs.is_sorted_by(|a, b| a.window.end() == b.window.start())
            && self.runs.iter().all(|run| !run.window.is_empty() && is_sound(run))
    }

    pub fn clear(&mut self) {
        self.runs.clear();
        self.samples.clear();
    }

    /// Ends the last run, and drops it if it is then empty.
    pub fn end_at(&mut self, end: Time) {
        let Some(run) = self.runs.last_mut() else { return };
        run.window = Window::new(run.window.start(), end);
        if run.window.is_empty()
            && let Some(Run { content: RunContent::Held { samples, .. }, .. }) = self.runs.pop()
        {
            self.samples.truncate(samples.start);
        }
    }

    pub fn gap_from(&mut self, from: Time, reason: GapReason) {
        self.end_at(from);
        if self.runs.last().is_none_or(|run| run.content != RunContent::Gap(reason)) {
            self.runs.push(Run { window: Window::new(from, from), content: RunContent::Gap(reason) });
        }
    }

    /// Adds a sample that is in force from `from`, which is its own time or later.
    #[inline]
    pub fn hold_from(&mut self, from: Time, sample: Sample, unit_scale: UnitAndScaleId) {
        self.end_at(from);
        let count = self.samples.len();
        match self.runs.last_mut().map(|run| &mut run.content) {
            Some(RunContent::Held { unit_scale: same, samples })
                if *same == unit_scale && sample.time == from =>
            {
                samples.end += 1;
            }
            Some(RunContent::Held { unit_scale: same, .. })
                if *same == unit_scale && self.samples.last() == Some(&sample) =>
            {
                return;
            }
            _ => {
                let content = RunContent::Held { unit_scale, samples: count..count + 1 };
                self.runs.push(Run { window: Window::new(from, from), content });
            }
        }
        self.samples.push(sample);
    }

    /// Appends what [`Sink::holds`] was given.
    pub fn extend(&mut self, samples: &[Sample], unit_scale: UnitAndScaleId, window: Window) {
        let Some((first, rest)) = samples.split_first() else { return };
        self.hold_from(window.start(), first.clone(), unit_scale);
        if let Some(Run { content: RunContent::Held { samples, .. }, .. }) = self.runs.last_mut() {
            samples.end += rest.len();
            self.samples.extend_from_slice(rest);
        }
        self.end_at(window.end());
    }

    /// Sends the sink the part of the track that lies in `window`.
    pub fn walk(&self, window: Window, sink: &mut dyn Sink) {
        let first = self.runs.partition_point(|run| run.window.end() <= window.start());
        for run in &self.runs[first..] {
            let Some(part) = run.window.overlap(window) else { break };
            match &run.content {
                RunContent::Gap(reason) => sink.gap(part, *reason),
                RunContent::Held { unit_scale, samples } => {
                    sink.holds(during(&self.samples[samples.clone()], part), *unit_scale, part);
                }
            }
        }
    }
}
