//! Keeps a value from being stored under the wrong unit.
//!
//! A server announces that a node's properties have changed by a bit in the status of the next value (Part 4, 7.39.1).
//! That value and those after it are held until the properties have been read again. If the unit is still the same,
//! they are all stored at their own times. If it is not, history first learns the new unit.

use std::collections::VecDeque;

use tagbridge_core::series::Time;
use tagbridge_model::Unit;

use super::item::{Reread, SampleTiming, TagBinding};
use super::message::Update;
use super::{ConfirmedProperty, SubscriptionState};

/// History's watermark waits this long for held values. After that their tags show a gap until they are released.
const MAX_WAIT_MILLIS: i64 = 3000;
/// The most values that are held for one item. Older values are dropped, and their time stays a gap.
const MAX_HELD_VALUES: usize = 2000;

#[inline]
pub fn announces_change(update: &Update) -> bool {
    const STRUCTURE_CHANGED: u32 = 0x8000;
    const SEMANTICS_CHANGED: u32 = 0x4000;
    update.status.0 & (STRUCTURE_CHANGED | SEMANTICS_CHANGED) != 0
}

/// The values of one item that wait until its unit has been read again.
pub struct HeldValues {
    pub since: Time,
    pub gap_started: bool,
    values: VecDeque<(Update, SampleTiming)>,
    /// The time of the latest value that announced a change.
    last_announced: Time,
    /// What `last_announced` was when the latest read of the properties began.
    checked_until: Time,
    unit_changed: bool,
    overflowed: bool,
}

impl HeldValues {
    pub fn new(since: Time) -> HeldValues {
        let (gap_started, values, unit_changed, overflowed) = Default::default();
        let (last_announced, checked_until) = (Time::MIN, Time::MIN);
        HeldValues { since, gap_started, values, last_announced, checked_until, unit_changed, overflowed }
    }

    pub fn shift_times(&mut self, shift: impl Fn(&mut Time)) {
        [&mut self.since, &mut self.last_announced, &mut self.checked_until].into_iter().for_each(&shift);
        for (_, timing) in &mut self.values {
            shift(&mut timing.time);
            timing.lost_from.iter_mut().for_each(&shift);
        }
    }

    pub fn push(&mut self, update: &Update, timing: SampleTiming) {
        if announces_change(update) {
            self.last_announced = timing.time;
        }
        if self.values.len() >= MAX_HELD_VALUES {
            self.values.pop_front();
            self.overflowed = true;
        }
        self.values.push_back((update.clone(), timing));
    }
}

impl SubscriptionState {
    pub fn has_held_values(&self) -> bool {
        !self.held.is_empty()
    }

    /// Returns the items that wait for their properties to be read. Call it just before reading them.
    pub fn start_unit_check(&mut self) -> Vec<u32> {
        self.held.values_mut().for_each(|held| held.checked_until = held.last_announced);
        self.held.keys().copied().collect()
    }

    /// Holds the values of an item that is about to be created though its unit could not be read first. Its tags stay
    /// in the gap that they are in.
    pub fn hold_until_unit_is_read(&mut self, handle: u32) {
        let Some(item) = self.item_mut(handle) else { return };
        item.is_held = true;
        self.held.insert(handle, HeldValues { gap_started: true, ..HeldValues::new(self.watermark) });
        self.due.tag_health = true;
    }

    /// The node's unit has been found to differ from the last one known. Its values are held from now on, if they
    /// were not already, until [`Self::release_values`] says that history has the new unit.
    pub fn unit_changed(&mut self, handle: u32, old: &Unit, new: &Unit) {
        let Some(Some(item)) = self.items.get_mut(handle as usize) else { return };
        self.unit_conflicts.unit_changed(item, old, new);
        self.due.tag_health = true;
        if item.is_collected() {
            item.is_held = true;
            let held = self.held.entry(handle).or_insert_with(|| HeldValues::new(self.watermark));
            held.unit_changed = true;
            // Without an announcement on a value, some values in the new unit may be stored under the old one.
            if held.last_announced == Time::MIN {
                let is_affected = |binding: &TagBinding| {
                    binding.has_unit_conflict
                        || (binding.spec.unit.is_none() && !binding.spec.is_bit_or_field())
                };
                self.withdraw_unconfirmed(ConfirmedProperty::Unit, handle, self.watermark, is_affected);
            }
            self.start_unit_gap(handle);
        }
    }

    /// Stores the item's held values. Call it once its properties have been read and history knows its unit.
    pub fn release_values(&mut self, handle: u32) {
        if self.held.get(&handle).is_some_and(|held| held.overflowed) {
            self.start_unit_gap(handle);
        }
        let (Some(held), Some(Some(item))) =
            (self.held.get_mut(&handle), self.items.get_mut(handle as usize))
        else {
            return;
        };
        if std::mem::take(&mut held.unit_changed) {
            // If the SemanticsChanged bit was set several times, the unit may have changed at any of them. Only values
            // from the last one on are surely in the new unit.
            held.values.retain(|(_, timing)| timing.time >= held.last_announced);
        }
        // A change that was announced after the read began needs another read.
        let is_unchecked = |(update, timing): &(Update, SampleTiming)| {
            announces_change(update) && timing.time > held.checked_until
        };
        let checked = held.values.iter().position(is_unchecked).unwrap_or(held.values.len());
        for (update, timing) in held.values.drain(..checked) {
            self.due.tag_health |= item.store(&update, timing, &mut self.actions).problem_changed;
        }
        if let Some((_, next)) = held.values.front() {
            (held.since, held.gap_started, held.overflowed) = (next.time, false, false);
            return;
        }
        if checked == 0 {
            (item.reread, item.last.requested, self.due.subscribing) =
                (Reread::Wanted, Some(self.watermark), true);
        }
        item.is_held = false;
        self.held.remove(&handle);
    }

    pub(super) fn start_overdue_unit_gaps(&mut self) {
        let is_overdue = |held: &HeldValues| self.watermark.millis_since(held.since) > MAX_WAIT_MILLIS;
        let overdue: Vec<_> =
            self.held.iter().filter(|(_, held)| is_overdue(held)).map(|(handle, _)| *handle).collect();
        overdue.into_iter().for_each(|handle| self.start_unit_gap(handle));
    }

    fn start_unit_gap(&mut self, handle: u32) {
        if let (Some(held), Some(Some(item))) =
            (self.held.get_mut(&handle), self.items.get_mut(handle as usize))
            && !std::mem::replace(&mut held.gap_started, true)
        {
            self.actions.extend(item.bindings.iter_mut().map(|binding| binding.unit_gap(held.since)));
            self.due.tag_health = true;
        }
    }
}
