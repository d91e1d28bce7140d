//! Tracks up to what time each item's values are confirmed.
//!
//! A server may give a node id to another variable, or change a unit, without saying so. Both are therefore read again
//! after an item has had new values. If they are unchanged, those values are confirmed. If not, nothing shows when the
//! change happened, so all values since the last confirmation are withdrawn from history.

use tagbridge_core::series::{GapReason, Time, Window};

use super::SubscriptionState;
use super::action::Action;
use super::item::{Item, TagBinding};

/// What is confirmed about an item's values.
#[derive(Clone, Copy)]
pub enum ConfirmedProperty {
    /// They come from the variable that the tag means.
    Variable,
    /// They are in the unit that history has for them.
    Unit,
}

/// For each property, by handle: the time before which all values are confirmed. It is `NOT_TRACKED` for an item that
/// does not have the property, such as one without a unit.
#[derive(Default)]
pub struct Confirmations([Vec<Time>; 2]);

const NOT_TRACKED: Time = Time::MIN;

impl Confirmations {
    pub fn confirm(&mut self, property: ConfirmedProperty, handle: u32, until: Time) {
        let times = &mut self.0[property as usize];
        times.resize(times.len().max(handle as usize + 1), NOT_TRACKED);
        times[handle as usize] = until.max(times[handle as usize]);
    }

    pub fn stop_tracking(&mut self, property: ConfirmedProperty, handle: u32) {
        if let Some(time) = self.0[property as usize].get_mut(handle as usize) {
            *time = NOT_TRACKED;
        }
    }

    pub(super) fn shift_times(&mut self, shift: impl Fn(&mut Time)) {
        self.0.iter_mut().flatten().filter(|time| **time != NOT_TRACKED).for_each(shift);
    }
}

impl SubscriptionState {
    /// The time up to which a read that begins `now` can confirm the item's values.
    pub fn confirmable_until(&self, handle: u32, now: Time) -> Time {
        let item = self.item(handle).filter(|item| item.is_collected());
        item.map_or(now, |item| self.watermark.max(item.last.time.plus_millis(1)))
    }

    /// Returns the items that have values which are not confirmed. An item without a new value needs no read, so it
    /// counts as confirmed up to the watermark.
    pub fn unconfirmed_items(&mut self, property: ConfirmedProperty) -> Vec<u32> {
        let mut unconfirmed = Vec::new();
        for (handle, (until, item)) in
            (0..).zip(self.confirmations.0[property as usize].iter_mut().zip(&self.items))
        {
            match item.as_ref().filter(|item| item.is_collected() && *until != NOT_TRACKED) {
                Some(item) if item.last.time >= *until => unconfirmed.push(handle),
                Some(_) => *until = self.watermark.max(*until),
                None => {}
            }
        }
        unconfirmed
    }

    /// Withdraws from history the values that the item's `affected` tags have had since they were last confirmed. The
    /// withdrawn window ends at `until`, or just after the latest value if that is later.
    pub(super) fn withdraw_unconfirmed(
        &mut self,
        property: ConfirmedProperty,
        handle: u32,
        until: Time,
        affected: impl Fn(&TagBinding) -> bool,
    ) {
        let confirmed = self.confirmations.0[property as usize].get(handle as usize).copied();
        let Some(from) = confirmed.filter(|time| *time != NOT_TRACKED) else { return };
        let has_new_values = |item: &&Item| item.last.time >= from;
        let Some(item) = self.items[handle as usize].as_ref().filter(has_new_values) else { return };
        let window = Window::new(from, until.max(item.last.time.plus_millis(1)));
        let reason = match property {
            ConfirmedProperty::Variable => GapReason::BadQuality,
            ConfirmedProperty::Unit => GapReason::UnitChanged,
        };
        let bindings = item.bindings.iter().filter(|binding| affected(binding));
        self.actions.extend(bindings.map(|binding| Action::Withdraw { slot: binding.slot, window, reason }));
    }
}
