//! The handle through which one server's live values enter the store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tagbridge_core::series::{Gap, GapReason, Sample, Time, Window};
use tagbridge_model::Tag;

use super::catalog::SeriesId;
use super::journal::FeedId;
use super::live::{WriteGuard, source_of};
use super::store::Store;

/// Samples are buffered until the next [`Feed::advance_watermark`], or until there are this many.
const BATCH: usize = 2048;

/// Where one tag's samples go. `source` is the tag's [`source_of`] when it was added.
#[derive(Clone, Copy)]
struct Slot {
    series: SeriesId,
    source: u32,
}

/// Receives one server's live values. No method waits for the disk. Dropping the feed ends its tags' values at its
/// watermark, which is the time up to which all changes have arrived.
pub struct Feed {
    store: Arc<Store>,
    id: FeedId,
    slots: Vec<Option<Slot>>,
    batch: Vec<(Slot, Sample)>,
    /// For each slot whose value a gap has interrupted, the time at which that value comes into force again.
    paused: BTreeMap<usize, Time>,
    had_outage: bool,
}

impl Feed {
    pub(super) fn new(store: Arc<Store>, tags: &[&Tag]) -> Feed {
        let id = store.write(|guard| {
            guard.live.last_feed += 1;
            guard.live.last_feed
        });
        let mut feed = Feed {
            store,
            id,
            slots: Vec::new(),
            batch: Vec::new(),
            paused: BTreeMap::new(),
            had_outage: false,
        };
        for tag in tags {
            feed.add(tag);
        }
        feed
    }

    /// Adds a tag and returns its slot. Slots are numbered in order, and none is used twice.
    pub fn add(&mut self, tag: &Tag) -> usize {
        let record = self.store.record(tag);
        self.store.write(|guard| {
            guard.declare(record.series, record.unit_scale);
            guard.claim(record.series, self.id);
            // Until its first message or outage, nothing is known of the time since the feed began.
            if !self.had_outage && !guard.live.watermarks.contains_key(&self.id) {
                guard.advance_watermark(self.id, guard.now);
            }
        });
        self.slots.push(Some(Slot { series: record.series, source: source_of(tag) }));
        self.slots.len() - 1
    }

    /// Whether the slot's samples go into this tag's history, as they still do after a rename.
    pub fn carries(&self, slot: usize, tag: &Tag) -> bool {
        let Some(&Some(Slot { series, .. })) = self.slots.get(slot) else { return false };
        series == self.store.record(tag).series
    }

    pub fn remove(&mut self, slot: usize) {
        self.paused.remove(&slot);
        if let Some(Slot { series, .. }) = self.slots.get_mut(slot).and_then(Option::take) {
            self.write(|feed, guard| {
                if feed.owns(guard, series) {
                    guard.end(series, GapReason::NotCollected);
                }
            });
        }
    }

    /// Takes a raw sample, which holds until the next.
    #[inline]
    pub fn push(&mut self, slot: usize, sample: Sample) {
        let Some(&Some(target)) = self.slots.get(slot) else { return };
        if !self.paused.is_empty() {
            self.paused.remove(&slot);
        }
        self.batch.push((target, sample));
        if self.batch.len() >= BATCH {
            self.write(|_, _| {});
        }
    }

    /// Declares that every change before `time` has been pushed.
    pub fn advance_watermark(&mut self, time: Time) {
        self.write(|feed, guard| {
            for (slot, from) in feed.paused.extract_if(.., |_, until| *until < time) {
                let owned = |slot: &Slot| guard.live.series[slot.series as usize].feed == feed.id;
                if let Some(slot) = feed.slots[slot].filter(owned) {
                    guard.hold_again(slot.series, from, true);
                }
            }
            guard.advance_watermark(feed.id, time);
        });
    }

    /// Declares that an outage may be dated this far before the watermark. A sealed journal cannot be changed, so
    /// sealing waits that long, up to a quarter hour.
    pub fn outages_may_be_late_by(&mut self, most: Duration) {
        self.write(|_, guard| guard.live.recording.wait_for_outages(most));
    }

    /// Starts a gap for every tag, which lasts until its next sample from any feed.
    pub fn outage(&mut self, from: Time, reason: GapReason) {
        self.paused.clear();
        self.had_outage = true;
        self.write(|feed, guard| {
            for &Slot { series: id, .. } in feed.slots.iter().flatten() {
                let series = &mut guard.live.series[id as usize];
                if series.feed == feed.id || series.sample.is_none() {
                    (series.feed, series.sample) = (feed.id, None);
                    guard.gap(id, from, Time::MAX, reason);
                }
            }
            guard.live.watermarks.remove(&feed.id);
        });
    }

    /// Interrupts one tag's value for `window`. If the watermark passes the window with no new sample, the old value
    /// is stored again at its end. Call this before pushing the sample that ends the gap, and call it again to
    /// lengthen the gap.
    pub fn gap(&mut self, slot: usize, window: Window, reason: GapReason) {
        let Some(&Some(Slot { series: id, .. })) = self.slots.get(slot) else { return };
        self.write(|feed, guard| {
            let series = &mut guard.live.series[id as usize];
            if series.sample.is_none() {
                series.feed = feed.id;
            }
            if feed.owns(guard, id) && guard.gap(id, window.start(), window.end(), reason) {
                feed.paused.insert(slot, window.end());
            }
        });
    }

    /// Turns what is already stored for `window` into a gap, because those values have turned out to be in doubt.
    pub fn withdraw(&mut self, slot: usize, window: Window, reason: GapReason) {
        if let Some(&Some(Slot { series, .. })) = self.slots.get(slot) {
            self.store.withdraw(series, Gap { window, reason });
        }
    }

    /// Ends an outage during which `sample` turns out to have held all along. It does not count as a new sample.
    pub fn hold_again(&mut self, slot: usize, sample: Sample) {
        let Some(&Some(Slot { series: id, .. })) = self.slots.get(slot) else { return };
        self.write(|feed, guard| {
            let series = &mut guard.live.series[id as usize];
            if let Some((GapReason::LinkLost, since)) = series.gap.filter(|_| series.feed == feed.id) {
                series.sample = Some(sample);
                guard.hold_again(id, since, false);
            }
        });
    }

    fn owns(&self, guard: &WriteGuard, series: SeriesId) -> bool {
        guard.live.series[series as usize].feed == self.id
    }

    /// Writes the buffered samples, and then runs `then` under the same lock.
    fn write(&mut self, then: impl FnOnce(&mut Feed, &mut WriteGuard)) {
        self.store.clone().write(|guard| {
            for (slot, sample) in self.batch.drain(..) {
                guard.sample(slot.series, self.id, slot.source, sample);
            }
            then(self, guard);
        });
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.write(|feed, guard| {
            for slot in feed.slots.iter().flatten() {
                // A series in an outage has no sample, and its gap continues.
                if feed.owns(guard, slot.series) && guard.live.series[slot.series as usize].sample.is_some() {
                    guard.end(slot.series, GapReason::NotCollected);
                }
            }
            guard.live.watermarks.remove(&feed.id);
        });
    }
}
