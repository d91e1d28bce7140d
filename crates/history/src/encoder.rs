//! Cuts series into blocks, and writes the blocks into new segments.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use tagbridge_core::series::{GapReason, Sample, Time, Window, during};

use crate::catalog::{Catalog, SeriesId, UnitAndScaleId};
use crate::encoding::FileRange;
use crate::manifest::FileId;
use crate::segment::times::{SharedTimesCache, Times};
use crate::segment::{Body, MAX_SAMPLES, Unpublished, chunk, summary};
use crate::segment_output::SegmentOutput;
use crate::store::Store;
use crate::track::{BlockOffer, RunContent, Sink, Track};
use crate::{Error, HOUR, QUARTER_HOUR, next_multiple};

/// A block with at most this many samples is stored in the directory itself, with no summary.
const MAX_INLINE_SAMPLES: usize = 23;
const MAX_INLINE_BYTES: usize = 256;

/// A block has about 200 bytes of overhead, so it is not ended early with fewer samples than this.
const MIN_BLOCK_SAMPLES: usize = 300;

/// Whether a block with this many samples should end at the end of its window. Blocks end where trend buckets and
/// shifts do. The blocks of a fast tag end at quarter hours, which suit every time zone, and those of a slow tag at
/// hours.
fn ends_block(block: Window, samples: usize) -> bool {
    let is_fast = samples as i64 * QUARTER_HOUR >= MIN_BLOCK_SAMPLES as i64 * block.millis();
    samples >= MIN_BLOCK_SAMPLES && block.end().millis() % if is_fast { QUARTER_HOUR } else { HOUR } == 0
}

/// A sink that compresses what it receives. After each series, call [`Encoder::end_series`].
pub struct Encoder<'a> {
    catalog: Arc<Catalog>,
    output: SegmentOutput<'a>,
    /// The block that is being filled.
    block: Track,
    shared_cache: SharedTimesCache,
    /// For shared timestamps that were copied along with a block: their new place, by their old file and offset.
    copied_shared_times: HashMap<(FileId, u64), FileRange>,
    /// The first write error. The methods of [`Sink`] cannot return it, so `end_series` does.
    failure: Option<Error>,
}

impl<'a> Encoder<'a> {
    /// With a `span`, a multiple of a quarter hour, there is a segment for each period of that many milliseconds.
    pub fn new(store: &'a Store, span: Option<i64>) -> Encoder<'a> {
        let (block, shared_cache, copied_shared_times) = Default::default();
        Encoder {
            catalog: store.catalog(),
            output: SegmentOutput::new(store, span),
            block,
            shared_cache,
            copied_shared_times,
            failure: None,
        }
    }

    /// Assigns all pieces since the last call to `series`. Series must come in rising order.
    pub fn end_series(&mut self, series: SeriesId) -> Result<(), Error> {
        self.end_block();
        self.failure.take().map_or(Ok(()), Err)?;
        self.output.end_series(series)
    }

    pub fn finish(self) -> Result<Unpublished, Error> {
        self.output.finish()
    }

    fn end_block(&mut self) {
        if self.block.runs.last().is_some_and(|run| run.content == RunContent::Gap(GapReason::NotCollected)) {
            self.block.runs.pop();
        }
        if let (Some(window), None) = (self.block.window(), &self.failure) {
            self.failure = self.write_block(window).err();
        }
        self.block.clear();
    }

    fn write_block(&mut self, window: Window) -> Result<(), Error> {
        let (writer, block) = (self.output.writer(window)?, &self.block);
        if block.samples.len() <= MAX_INLINE_SAMPLES {
            let chunk = chunk::encode(block, Times::of(&block.samples, window.start()));
            if chunk.len() <= MAX_INLINE_BYTES {
                writer.list(window, Body::Inline(&chunk));
                return Ok(());
            }
        }
        let (times, shared_times) =
            self.shared_cache.encode(&block.samples, window.start(), |bytes| writer.append(bytes))?;
        let chunk = writer.append(&chunk::encode(block, times))?;
        let summary = summary::encode(block, &self.catalog).unwrap_or_default();
        writer.list(window, Body::separate(shared_times, chunk, &summary));
        Ok(())
    }

    /// Copies a block's bytes without decoding them. It returns false if they cannot be read.
    fn copy_block(&mut self, offer: &BlockOffer) -> Result<bool, Error> {
        let Ok(chunk) = (offer.read)(offer.chunk) else { return Ok(false) };
        let writer = self.output.writer(offer.block.window)?;
        let mut shared_times = None;
        if let Some(old) = offer.shared_times {
            shared_times = Some(match self.copied_shared_times.entry((offer.file, old.offset)) {
                Entry::Occupied(copied) => *copied.get(),
                Entry::Vacant(entry) => {
                    let Ok(bytes) = (offer.read)(old) else { return Ok(false) };
                    *entry.insert(writer.append(&bytes)?)
                }
            });
        }
        let chunk = writer.append(&chunk)?;
        writer.list(offer.block.window, Body::separate(shared_times, chunk, offer.summary));
        Ok(true)
    }

    /// The next moment after `from` at which a block could end, if it has at most this many samples.
    fn next_boundary(&self, from: Time, samples: usize) -> Time {
        if samples >= MIN_BLOCK_SAMPLES {
            next_multiple(from, QUARTER_HOUR)
        } else {
            self.output.span.map_or(Time::MAX, |span| next_multiple(from, span))
        }
    }

    fn end_block_if_due(&mut self, time: Time) {
        let samples = self.block.samples.len();
        if self.block.window().is_some_and(|block| ends_block(Window::new(block.start(), time), samples))
            || samples >= MAX_SAMPLES
            || self.output.span.is_some_and(|span| time.millis() % span == 0)
        {
            self.end_block();
        }
    }
}

impl Sink for Encoder<'_> {
    /// Copies a block without decoding it, if encoding its samples again would give the same block.
    fn block(&mut self, offer: &BlockOffer) -> bool {
        let window = offer.block.window;
        self.output.span.is_none()
            && self.block.runs.is_empty()
            && ends_block(window, offer.block.summary.samples as usize)
            && self.copy_block(offer).unwrap_or_else(|error| {
                self.failure = Some(error);
                true
            })
    }

    fn holds(&mut self, mut samples: &[Sample], unit_scale: UnitAndScaleId, window: Window) {
        let mut from = window.start();
        while from < window.end() {
            let one_too_many = samples.get(MAX_SAMPLES - self.block.samples.len());
            let stop = self.next_boundary(from, self.block.samples.len() + samples.len()).min(window.end());
            let part = Window::new(from, one_too_many.map_or(stop, |sample| sample.time.min(stop)));
            self.block.extend(during(samples, part), unit_scale, part);
            from = part.end();
            samples = during(samples, Window::new(from, window.end()));
            self.end_block_if_due(from);
        }
    }

    fn gap(&mut self, window: Window, reason: GapReason) {
        let mut from = window.start();
        while from < window.end() && !(reason == GapReason::NotCollected && self.block.runs.is_empty()) {
            self.block.gap_from(from, reason);
            from = self.next_boundary(from, self.block.samples.len()).min(window.end());
            self.block.end_at(from);
            self.end_block_if_due(from);
        }
    }
}
