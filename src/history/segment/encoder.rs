//! Cutting series into blocks, and blocks into new segments.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use super::writer::{Unpublished, Writer};
use super::{Body, Offer, chunk, summary};
use crate::history::catalog::{Catalog, MeaningId, SeriesId};
use crate::history::store::Store;
use crate::history::track::{Filling, Sink, Track};
use crate::history::{Error, HOUR, QUARTER, next_multiple};
use crate::series::{GapReason, Sample, Time, Window, during};

/// No block has more samples, so that reading a part of one stays quick.
const MOST_SAMPLES: usize = 16_384;
/// A block with no more samples stands in the directory, with no summary.
const FEW_SAMPLES: usize = 8;
const CHECK_ROOM_EVERY: u64 = 256 << 10;

/// A block costs about 200 bytes before its first sample, so none ends by choice with fewer.
const ENOUGH_SAMPLES: usize = 300;

/// Blocks end where buckets and shifts do: a quick tag's at quarter hours, which suit every time zone, and a
/// slow one's at hours.
fn ends_block(block: Window, samples: usize) -> bool {
    let is_quick = samples as i64 * QUARTER >= ENOUGH_SAMPLES as i64 * block.millis();
    samples >= ENOUGH_SAMPLES && block.end().millis() % if is_quick { QUARTER } else { HOUR } == 0
}

pub struct Encoder<'a> {
    store: &'a Store,
    catalog: Arc<Catalog>,
    /// If given, there is a segment for each period of this many milliseconds, a multiple of a quarter hour.
    span: Option<i64>,
    writers: BTreeMap<i64, Writer>,
    files: Unpublished,
    block: Track,
    /// Bytes written since the disk was last seen to have room.
    unchecked: u64,
    failure: Option<Error>,
}

impl<'a> Encoder<'a> {
    pub fn new(store: &'a Store, span: Option<i64>) -> Encoder<'a> {
        let (catalog, files) = (store.catalog(), Unpublished::none(&store.folder));
        Encoder {
            store,
            catalog,
            span,
            writers: BTreeMap::new(),
            files,
            block: Track::default(),
            unchecked: 0,
            failure: None,
        }
    }

    /// Says whose the pieces since the last call were. Series come in rising order.
    pub fn end_series(&mut self, series: SeriesId) -> Result<(), Error> {
        self.end_block();
        self.failure.take().map_or(Ok(()), Err)?;
        self.store.go_on()?;
        self.writers.values_mut().try_for_each(|writer| writer.end_series(series))
    }

    pub fn finish(mut self) -> Result<Unpublished, Error> {
        for writer in self.writers.into_values() {
            self.files.segments.push(writer.finish()?);
        }
        Ok(self.files)
    }

    fn end_block(&mut self) {
        if self.block.runs.last().is_some_and(|run| run.filling == Filling::Gap(GapReason::NotCollected)) {
            self.block.runs.pop();
        }
        let Some(window) = self.block.window() else { return };
        let chunk = chunk::encode(&self.block);
        let inline = self.block.samples.len() <= FEW_SAMPLES && chunk.len() <= 256;
        let summary = (!inline).then(|| summary::encode(&self.block, &self.catalog).unwrap_or_default());
        self.write(window, &chunk, summary.as_deref());
        self.block.clear();
    }

    /// With no `summary`, not even an empty one, the chunk goes inline.
    fn write(&mut self, window: Window, chunk: &[u8], summary: Option<&[u8]>) {
        let mut write = || {
            self.unchecked += chunk.len() as u64;
            if self.unchecked >= CHECK_ROOM_EVERY {
                self.unchecked = 0;
                self.store.room_for(CHECK_ROOM_EVERY)?;
            }
            let period = self.span.map_or(0, |span| window.start().millis().div_euclid(span));
            let writer = match self.writers.entry(period) {
                Entry::Occupied(writer) => writer.into_mut(),
                Entry::Vacant(place) => place.insert(Writer::create(&mut self.files, self.store.next_id())?),
            };
            let body = match summary {
                Some(summary) => Body::Apart { chunk: writer.append(chunk)?, summary },
                None => Body::Inline(chunk),
            };
            writer.list(window, body);
            Ok(())
        };
        if self.failure.is_none() {
            self.failure = write().err();
        }
    }

    /// The next moment after `from` at which a block could end, if it has at most this many samples.
    fn next_stop(&self, from: Time, samples: usize) -> Time {
        if samples >= ENOUGH_SAMPLES {
            next_multiple(from, QUARTER)
        } else {
            self.span.map_or(Time::MAX, |span| next_multiple(from, span))
        }
    }

    fn reached(&mut self, time: Time) {
        let samples = self.block.samples.len();
        if self.block.window().is_some_and(|block| ends_block(Window::new(block.start(), time), samples))
            || samples >= MOST_SAMPLES
            || self.span.is_some_and(|span| time.millis() % span == 0)
        {
            self.end_block();
        }
    }
}

impl Sink for Encoder<'_> {
    /// A block that would come out the same is copied.
    fn block(&mut self, offer: &Offer) -> bool {
        let window = offer.stretch.window;
        self.span.is_none()
            && self.block.runs.is_empty()
            && ends_block(window, offer.stretch.summary.samples as usize)
            && offer
                .segment
                .read(offer.chunk)
                .map(|chunk| self.write(window, &chunk, Some(offer.summary)))
                .is_ok()
    }

    fn holds(&mut self, mut samples: &[Sample], meaning: MeaningId, window: Window) {
        let mut from = window.start();
        while from < window.end() {
            let one_too_many = samples.get(MOST_SAMPLES - self.block.samples.len());
            let stop = self.next_stop(from, self.block.samples.len() + samples.len()).min(window.end());
            let part = Window::new(from, one_too_many.map_or(stop, |sample| sample.time.min(stop)));
            self.block.extend(during(samples, part), meaning, part);
            from = part.end();
            samples = during(samples, Window::new(from, window.end()));
            self.reached(from);
        }
    }

    fn gap(&mut self, window: Window, reason: GapReason) {
        let mut from = window.start();
        while from < window.end() && !(reason == GapReason::NotCollected && self.block.runs.is_empty()) {
            self.block.gap_from(from, reason);
            from = self.next_stop(from, self.block.samples.len()).min(window.end());
            self.block.end_at(from);
            self.reached(from);
        }
    }
}
