//! The current value of each series, and the rules by which new samples and gaps change it and reach the journal.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use tagbridge_core::series::{GapReason, Sample, Time};
use tagbridge_model::Tag;

use super::catalog::{Catalog, SeriesId, UnitAndScaleId};
use super::journal::{self, Change, FeedId, Journal, RowContent};
use super::recording::Recording;

/// A sample whose time is out of order by more than this many milliseconds is given the present time.
const MAX_TIME_ERROR_MILLIS: i64 = 5_000;

pub struct Live {
    pub series: Vec<Series>,
    /// For each feed that is not in an outage, the time up to which all its changes have been written.
    pub watermarks: BTreeMap<FeedId, Time>,
    pub last_feed: FeedId,
    /// The open journal. It is `None` while nothing is recorded, and current values are still kept in memory then.
    pub journal: Option<Arc<Journal>>,
    /// When that journal began or took over.
    pub opened: Time,
    /// How many samples have been written since the store was opened.
    pub samples: u64,
    pub recording: Recording,
}

impl Live {
    pub fn new(now: Time) -> Live {
        let (series, watermarks, recording) = (Vec::new(), BTreeMap::new(), Recording::new());
        Live { series, watermarks, last_feed: 0, journal: None, opened: now, samples: 0, recording }
    }
}

#[derive(Clone)]
pub struct Series {
    /// The last raw sample. It is in force unless there is a gap, and is kept through a gap that is expected to end.
    pub sample: Option<Sample>,
    /// The reason for the present gap, and its start.
    pub gap: Option<(GapReason, Time)>,
    pub unit_scale: UnitAndScaleId,
    /// The feed that last wrote to it.
    pub feed: FeedId,
    /// The earliest time for its next row.
    earliest_next: Time,
    /// Whether the journal already has a row with its present feed, unit and scale.
    has_feed_row: bool,
    pub in_model: bool,
    /// The [`source_of`] its tag in the present model.
    source: u32,
    /// Its node changed together with its unit or scale, so late values from the old node must be dropped.
    moved: bool,
}

impl Series {
    /// Whether it has neither a value nor a reason for having none.
    pub fn is_blank(&self) -> bool {
        matches!(self.gap, Some((GapReason::NotCollected, _)))
    }
}

/// A hash of where a tag is read from, to notice when a reload changes that.
pub fn source_of(tag: &Tag) -> u32 {
    foldhash::fast::FixedState::default().hash_one((&tag.source, &tag.field, tag.index, tag.bit, tag.decode))
        as u32
}

/// Holds the locks on the current values and the open journal while they are written.
pub struct WriteGuard<'a> {
    pub live: &'a mut Live,
    pub journal: Option<&'a mut journal::JournalState>,
    pub now: Time,
}

impl WriteGuard<'_> {
    /// Returns the series' state, and creates it if the series is new.
    pub fn declare(&mut self, id: SeriesId, unit_scale: UnitAndScaleId) -> &mut Series {
        let (earliest_next, all) = (self.live.opened, &mut self.live.series);
        if all.len() <= id as usize {
            let gap = Some((GapReason::NotCollected, earliest_next));
            let blank = Series {
                sample: None,
                gap,
                unit_scale,
                feed: 0,
                earliest_next,
                has_feed_row: false,
                in_model: false,
                source: 0,
                moved: false,
            };
            all.resize(id as usize + 1, blank);
        }
        let series = &mut all[id as usize];
        if series.sample.is_none() && series.unit_scale != unit_scale {
            (series.unit_scale, series.has_feed_row) = (unit_scale, false);
        }
        series
    }

    /// Applies a new model. It ends the values of tags that were removed, and records changes of unit and scale.
    pub fn set_tags<'t>(
        &mut self,
        catalog: &Catalog,
        tags: impl Iterator<Item = (&'t Tag, (SeriesId, UnitAndScaleId))>,
    ) {
        let before: Vec<_> =
            self.live.series.iter_mut().map(|series| std::mem::take(&mut series.in_model)).collect();
        for (tag, (id, unit_scale)) in tags {
            let old = self.live.series.get(id as usize).filter(|_| before.get(id as usize) == Some(&true));
            let old =
                old.and_then(|old| catalog.unit_scale(old.unit_scale)).zip(catalog.unit_scale(unit_scale));
            // A unit that is stated for the first time changes no value.
            let values_differ = old.is_some_and(|(old, new)| {
                old.scale != new.scale || old.unit.is_some() && old.unit != new.unit
            });
            let (series, source) = (self.declare(id, unit_scale), source_of(tag));
            let (new_unit_scale, moved) = (series.unit_scale != unit_scale, series.source != source);
            (series.in_model, series.unit_scale, series.source) = (true, unit_scale, source);
            series.has_feed_row &= !new_unit_scale;
            if moved {
                series.moved = values_differ;
            }
            let holding = series.gap.is_none();
            if moved && values_differ {
                self.end(id, GapReason::NotCollected);
            } else if new_unit_scale && holding {
                self.hold_again(id, self.complete_to(id), values_differ);
            }
        }
        for (id, was_in_model) in before.into_iter().enumerate() {
            if was_in_model && !self.live.series[id].in_model {
                self.end(id as SeriesId, GapReason::NotCollected);
            }
        }
    }

    /// The time up to which a series is complete.
    fn complete_to(&self, id: SeriesId) -> Time {
        let series = &self.live.series[id as usize];
        let watermark =
            if series.gap.is_some() { Some(&self.now) } else { self.live.watermarks.get(&series.feed) };
        watermark.map_or(series.earliest_next, |watermark| series.earliest_next.max(*watermark))
    }

    /// Stores a sample. Times must rise strictly, so a sample that is too early is dropped if it repeats the last
    /// one, and is otherwise moved to the earliest possible time.
    #[inline]
    pub fn sample(&mut self, id: SeriesId, feed: FeedId, source: u32, mut sample: Sample) {
        let series = &mut self.live.series[id as usize];
        if series.moved && series.source != source {
            return;
        }
        if sample.time.millis_since(self.now) > MAX_TIME_ERROR_MILLIS {
            sample.time = self.now;
        }
        if sample.time < series.earliest_next {
            let repeats = |last: &Sample| (&last.value, last.status) == (&sample.value, sample.status);
            if series.gap.is_none() && series.feed == feed && series.sample.as_ref().is_some_and(repeats) {
                return;
            }
            // A sample from long before the gap does not show what the value was during the gap, so it counts only from
            // now.
            let is_old = series.gap.is_some()
                && series.earliest_next.millis_since(sample.time) > MAX_TIME_ERROR_MILLIS;
            sample.time = if is_old { self.now.max(series.earliest_next) } else { series.earliest_next };
        }
        series.earliest_next = sample.time.plus_millis(1);
        if let Some(journal) = &mut self.journal {
            let has_row_for_feed = series.has_feed_row && series.feed == feed;
            if !has_row_for_feed {
                let row = RowContent::FeedAndScale { feed, unit_scale: series.unit_scale };
                journal.push(id, sample.time, &row);
            }
            let last_row = series.sample.as_ref().filter(|_| has_row_for_feed && series.gap.is_none());
            match last_row.and_then(|last| Change::between(last, &sample)) {
                Some(change) => journal.push_change(id, sample.time, change),
                None => journal.push(id, sample.time, &RowContent::of(&sample)),
            }
            journal.extend_window_to(series.earliest_next);
            self.live.samples += 1;
        } else {
            self.live.recording.dropped_samples = true;
        }
        (series.sample, series.gap, series.feed, series.has_feed_row) = (Some(sample), None, feed, true);
    }

    /// Starts a gap at `from`, or just after the last sample if that is later. If that time is not before `before`, it
    /// does nothing and returns false.
    pub fn gap(&mut self, id: SeriesId, from: Time, before: Time, reason: GapReason) -> bool {
        let series = &mut self.live.series[id as usize];
        let from = from.min(self.now).max(series.earliest_next);
        if series.gap.is_some_and(|(same, _)| same == reason) {
            return true;
        }
        if from < before {
            series.gap = Some((reason, from));
            self.write_gap(id, from, reason);
        }
        from < before
    }

    fn write_gap(&mut self, id: SeriesId, from: Time, reason: GapReason) {
        self.live.series[id as usize].earliest_next = from;
        if let Some(journal) = &mut self.journal {
            journal.push(id, from, &RowContent::Gap(reason));
            journal.extend_window_to(from);
        }
    }

    /// Ends the current value at the time up to which it is complete.
    pub fn end(&mut self, id: SeriesId, reason: GapReason) {
        self.gap(id, self.complete_to(id), Time::MAX, reason);
        self.live.series[id as usize].sample = None;
    }

    /// Makes the last sample the current value again: as the same sample, or as a new one of the same value.
    pub fn hold_again(&mut self, id: SeriesId, from: Time, as_new: bool) {
        let series = &mut self.live.series[id as usize];
        let Some(sample) = &mut series.sample else { return };
        let from = from.max(series.earliest_next);
        if as_new || sample.time >= from {
            sample.time = from;
        }
        (series.gap, series.has_feed_row, series.earliest_next) =
            (None, true, from.max(sample.time.plus_millis(1)));
        if let Some(journal) = &mut self.journal {
            let row = RowContent::FeedAndScale { feed: series.feed, unit_scale: series.unit_scale };
            journal.push(id, from, &row);
            journal.push(id, sample.time, &RowContent::of(sample));
            journal.extend_window_to(from);
            journal.extend_window_to(series.earliest_next);
        }
    }

    /// Assigns a series that has never had a feed to this one, so that answers wait for the feed's first message.
    pub fn claim(&mut self, id: SeriesId, feed: FeedId) {
        let series = &mut self.live.series[id as usize];
        if series.feed == 0 {
            series.feed = feed;
        }
    }

    pub fn advance_watermark(&mut self, feed: FeedId, complete_to: Time) {
        let complete_to = complete_to.min(self.now);
        let watermark = self.live.watermarks.entry(feed).or_insert(complete_to);
        *watermark = complete_to.max(*watermark);
        if let Some(journal) = &mut self.journal {
            journal.progress.watermarks.insert(feed, *watermark);
        }
    }

    /// Begins a new journal with every current value and gap. If it `takes_over`, each series continues exactly where
    /// the previous journal ends it. Otherwise each begins at `at`, and nothing is said about the time before.
    pub fn write_current_values(&mut self, at: Time, takes_over: bool) {
        self.live.opened = at;
        for id in 0..self.live.series.len() as SeriesId {
            let from = if takes_over { self.complete_to(id).min(at) } else { at };
            let series = &mut self.live.series[id as usize];
            series.earliest_next = if takes_over { series.earliest_next.max(from) } else { from };
            series.has_feed_row = false;
            let from = series.earliest_next;
            match series.gap {
                None => self.hold_again(id, from, !takes_over),
                Some((GapReason::NotCollected, _)) => {}
                Some((reason, _)) => self.write_gap(id, from, reason),
            }
        }
    }
}
