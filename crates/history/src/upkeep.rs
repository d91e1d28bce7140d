//! Background maintenance, called upkeep: seals journals, merges segments, and salvages damaged segments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tagbridge_core::series::Time;

use super::encoder::Encoder;
use super::journal::{Journal, JournalCursor};
use super::layer::{Layer, ReadFailure};
use super::layers::Layers;
use super::manifest::Damage;
use super::mask::Mask;
use super::segment::Segment;
use super::store::Store;
use super::windows::enclosing_all;
use super::{DAY, Error, HOUR, QUARTER_HOUR, series_of};

/// The times that a segment can hold. Each starts as a quarter hour, and is merged into two hours and then into a day.
pub const SEGMENT_SPANS: [i64; 3] = [DAY, 2 * HOUR, QUARTER_HOUR];

/// A large file is not rewritten just to add one small file to it. That waits until there are several.
fn worth_merging(batch: &[Arc<Segment>]) -> bool {
    let sizes = || batch.iter().map(|segment| segment.size);
    let (total, largest) = (sizes().sum::<u64>(), sizes().max().unwrap_or(0));
    batch.len() > 4 || batch.len() > 1 && (total < 1 << 20 || (total - largest) * 8 >= largest)
}

impl Store {
    /// Does the upkeep that is due. Returns true if more may be due at once.
    pub fn do_upkeep(self: &Arc<Store>) -> Result<bool, Error> {
        // Removing comes first, since it may be what makes room for the rest. If it fails, sealing must still
        // go ahead, and the second attempt reports the error.
        self.expire().ok();
        self.store_backfill()?;
        self.seal_journals(u64::MAX)?;
        if self.move_next_segment()? {
            return Ok(true);
        }
        self.salvage()?;
        self.expire()?;
        let _segment_lock = self.segment_lock.lock();
        self.next_merge().map_or(Ok(false), |batch| self.merge(&batch).map(|()| true))
    }

    /// Seals the retired journals in order, up to the first that is larger than `largest`. A clock correction
    /// is applied once the journals from before its step are sealed.
    pub fn seal_journals(&self, largest: u64) -> Result<(), Error> {
        let _segment_lock = self.segment_lock.lock();
        loop {
            let view = self.view();
            let oldest = view.journals.first().map(|(journal, _)| journal.id);
            if let Some(due) = view.corrections.first().filter(|it| oldest.is_none_or(|id| id > it.last_file))
            {
                self.set_aside(*due)?;
                continue;
            }
            let ready =
                |(journal, _): &&(Arc<Journal>, Time)| journal.size() <= largest && journal.state().retired;
            let Some((journal, handover)) = view.journals.first().filter(ready) else { return Ok(()) };
            self.seal(journal, *handover, &view.segments)?;
        }
    }

    fn seal(&self, journal: &Arc<Journal>, handover: Time, segments: &[Arc<Segment>]) -> Result<(), Error> {
        self.ensure_space_for(journal.size() / 2)?;
        let (mut sealed, read_failure) = (Layers::new(segments, &[]), ReadFailure::default());
        let mut cursor = JournalCursor::new(journal.clone(), handover, read_failure.clone());
        let (mut encoder, catalog) = (Encoder::new(self, None), self.catalog());
        for series in series_of(journal.shards()) {
            if let Some(window) = cursor.seek(series, cursor.window()) {
                cursor.walk(
                    window,
                    &mut Mask::new(&mut sealed, catalog.clone(), &[series], window, &mut encoder)?,
                );
                encoder.end_series(series)?;
            }
        }
        read_failure.result()?;
        let (name, progress) = (Journal::name(journal.id), journal.state().progress.clone());
        let damage =
            journal.is_damaged().then(|| Damage::new(&name, Some(progress.window), true, self.clock.now()));
        self.publish(encoder.finish()?, |manifest| {
            manifest.sealed_through = journal.id;
            manifest.recorded_until = Some(progress.recorded_until().min(handover));
            if manifest.damage.iter().all(|known| known.file != name) {
                manifest.damage.extend(damage.clone());
            }
        })
    }

    /// Rewrites each segment in which a read met damage, with `damaged` gaps for what is lost.
    pub fn salvage(&self) -> Result<(), Error> {
        let _segment_lock = self.segment_lock.lock();
        let view = self.view();
        let mut damaged = view.segments.iter().filter(|segment| segment.is_damaged());
        damaged.try_for_each(|segment| self.merge(std::slice::from_ref(segment)))?;
        view.summaries
            .iter()
            .filter(|file| file.is_damaged())
            .try_for_each(|file| self.salvage_summaries(file))
    }

    /// Returns the manifest's record for a segment if it is damaged, and its undamaged parts are being kept.
    pub fn damage_of(&self, segment: &Segment) -> Option<Damage> {
        segment
            .is_damaged()
            .then(|| Damage::new(segment.file.name(), Some(segment.window), true, self.clock.now()))
    }

    /// Returns the segment spans that are at most an eighth of `keep`, longest first. Only whole files expire, so
    /// longer ones would keep data for much longer than `keep`. A quarter hour is always included.
    pub fn segment_spans(&self) -> impl Iterator<Item = i64> {
        let keep = self.limits().keep.as_millis();
        SEGMENT_SPANS.into_iter().filter(move |span| *span == QUARTER_HOUR || *span as u128 * 8 <= keep)
    }

    fn next_merge(&self) -> Option<Vec<Arc<Segment>>> {
        let (view, now, largest) = (self.view(), self.clock.now(), self.max_file_size());
        for span in self.segment_spans().filter(|span| *span > QUARTER_HOUR) {
            let mut periods = BTreeMap::<i64, Vec<&Arc<Segment>>>::new();
            let is_small = |segment: &&Arc<Segment>| {
                segment.window.millis() <= span + QUARTER_HOUR && segment.size <= largest / 4
            };
            for segment in view.segments.iter().filter(is_small) {
                // A segment's ends may be some seconds outside its period, so its middle decides.
                let middle = segment.window.start().millis() + segment.window.millis() / 2;
                periods.entry(middle.div_euclid(span)).or_default().push(segment);
            }
            for (period, segments) in periods {
                let is_over = now.millis() >= (period + 1) * span + 120_000;
                let has_too_many = segments.len() > if span < DAY { 24 } else { 96 };
                let mut size = 0;
                let fits = |segment: &&Arc<Segment>| {
                    size += segment.size;
                    size <= largest
                };
                let batch: Vec<_> = segments.into_iter().take_while(fits).cloned().collect();
                let size = batch.iter().map(|segment| segment.size).sum();
                if (is_over || has_too_many) && worth_merging(&batch) && self.ensure_space_for(size).is_ok() {
                    return Some(batch);
                }
            }
        }
        None
    }

    fn merge(&self, batch: &[Arc<Segment>]) -> Result<(), Error> {
        let Some(window) = enclosing_all(batch.iter().map(|segment| segment.window)) else { return Ok(()) };
        let (mut layers, mut encoder) = (Layers::new(batch, &[]), Encoder::new(self, None));
        for series in series_of(batch.iter().flat_map(|segment| segment.shards()).collect::<BTreeSet<_>>()) {
            layers.walk(&[series], window, &mut encoder)?;
            encoder.end_series(series)?;
        }
        let damage = Vec::from_iter(batch.iter().filter_map(|segment| self.damage_of(segment)));
        self.publish(encoder.finish()?, |manifest| {
            manifest.segments.retain(|(id, _)| batch.iter().all(|segment| segment.id != *id));
            manifest.damage.extend(damage.iter().cloned());
        })
    }
}
