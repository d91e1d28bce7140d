//! Reads values at their sampling interval where no subscription delivers them: on a server that has no
//! subscriptions, and for a monitored item that has never had a notification.

use std::collections::BTreeSet;
use std::time::Duration;

use opcua::types::{NodeId, StatusCode};
use tagbridge_core::series::Time;
use tagbridge_opcua::session::pause_after;
use tokio::time::Instant;

use super::SubscriptionState;
use super::item::{Item, ItemState, Refusal, Role};
use super::message::Update;
use super::receive::Origin;
use crate::timing::Arrival;

/// The polled items that have one sampling interval.
pub struct PollGroup {
    handles: BTreeSet<u32>,
    due: Instant,
    /// When the Read that is under way was planned. The watermark waits there for its results.
    pub reading_since: Option<Time>,
}

/// One Read to send.
pub struct Poll {
    pub sampling_millis: u32,
    pub due: Instant,
    pub handles: Vec<u32>,
    pub nodes: Vec<NodeId>,
}

impl SubscriptionState {
    /// The server has no subscriptions. Items that it seemed to monitor are polled from now on.
    pub fn switch_to_polling(&mut self, status: StatusCode, time: Time, now: Instant) {
        self.subscriptions_refused = Some(status);
        (self.subscriptions, self.items_to_delete) = Default::default();
        let monitored = |item: &Item| matches!(item.state, ItemState::Requested | ItemState::Monitored(_));
        for handle in self.handles_where(monitored).collect::<Vec<_>>() {
            self.poll_instead(handle, status, time, now);
        }
    }

    /// Polls an item that cannot be created because the server refuses subscriptions with `status`.
    pub fn poll_instead(&mut self, handle: u32, status: StatusCode, time: Time, now: Instant) {
        if self.resolve_or_fail(handle, time).is_none() {
            return;
        }
        let Some(item) = self.item_mut(handle) else { return };
        item.state = ItemState::Unmonitored;
        if item.parameters.role == Role::Events {
            self.fail(handle, Refusal::Status(status), time);
        } else {
            self.start_polling(handle, time, now);
        }
    }

    pub(super) fn poll_items_without_a_value(&mut self, now: Instant) {
        let lacks_value = |item: &Item| {
            let is_waiting = item.monitored().is_some() && !item.is_polled && item.last.requested.is_some();
            is_waiting && item.parameters.role != Role::Events
        };
        for handle in self.handles_where(lacks_value).collect::<Vec<_>>() {
            self.start_polling(handle, self.watermark, now);
        }
    }

    fn start_polling(&mut self, handle: u32, time: Time, now: Instant) {
        let Some(Some(item)) = self.items.get_mut(handle as usize) else { return };
        (item.is_polled, item.last.requested, self.due.tag_health) = (true, Some(time), true);
        let new = || PollGroup { handles: BTreeSet::new(), due: now, reading_since: None };
        let group = self.polls.entry(item.parameters.sampling_millis).or_insert_with(new);
        group.handles.insert(handle);
        group.due = now;
    }

    /// Returns the next Read if it is due before `before`, and no other is under way.
    pub fn start_poll(&mut self, time: Time, before: Instant) -> Option<Poll> {
        if self.polls.values().any(|group| group.reading_since.is_some()) {
            return None;
        }
        let soonest = self.polls.iter_mut().min_by_key(|(_, group)| group.due);
        let (&sampling_millis, group) = soonest.filter(|(_, group)| group.due <= before)?;
        let items = &self.items;
        group.handles.retain(|handle| items[*handle as usize].as_ref().is_some_and(|item| item.is_polled));
        if group.handles.is_empty() {
            self.polls.remove(&sampling_millis);
            return None;
        }
        group.reading_since = Some(time);
        let (due, handles) = (group.due, group.handles.clone());
        let (handles, nodes) = self.nodes(handles);
        Some(Poll { sampling_millis, due, handles, nodes })
    }

    /// `receipt` and `now` are the moment at which the values arrived.
    pub fn finish_poll(
        &mut self,
        poll: &Poll,
        values: impl Iterator<Item = Update>,
        receipt: Time,
        now: Instant,
    ) {
        let Some(group) = self.polls.get_mut(&poll.sampling_millis) else { return };
        let watermark = group.reading_since.take().unwrap_or(receipt);
        // An item that joined meanwhile has moved `due` to that moment, and is read without waiting.
        if group.due == poll.due {
            let next = poll.due + Duration::from_millis(poll.sampling_millis.into());
            group.due = next.max(now + pause_after(now.saturating_duration_since(poll.due)));
        }
        let arrival = Arrival { mode: self.timestamps, receipt, skew: self.skew, watermark };
        for (handle, update) in poll.handles.iter().zip(values) {
            let Some(item) = self.item_mut(*handle).filter(|item| item.is_polled) else { continue };
            let is_first = item.last.requested.is_some();
            self.receive(*handle, &update, &arrival, Origin::Read);
            if let Some(item) =
                self.items[*handle as usize].as_ref().filter(|item| is_first && item.is_polled)
            {
                self.pins_unsaved |=
                    item.parameters.address.node().is_some_and(|node| self.pins.pin(node, &self.namespaces));
                (self.due.subscribing, self.due.metadata, self.due.backfill) = (true, true, true);
            }
        }
        self.server_alive(watermark, now);
    }
}
