//! Turns the values of a subscription's messages into samples and gaps.

use opcua::types::{EventFieldList, NodeId, StatusCode};
use tagbridge_core::series::{Quality, Time};
use tagbridge_opcua::wire::without_flags;
use tokio::time::Instant;

use super::SubscriptionState;
use super::item::{Item, ItemState, Refusal, Reread, Role, SampleTiming};
use super::message::Update;
use super::subscription::Group;
use super::units::{HeldValues, announces_change};
use crate::timing::{Arrival, LastTimestamps};
use crate::value::scalar;

/// A publish time that is further back than this is taken to be wrong.
const MAX_MESSAGE_AGE_MILLIS: i64 = 90_000;

/// A message whose values are being received.
pub struct OpenMessage {
    /// Its subscription's position in the list.
    position: usize,
    published: Time,
    arrival: Arrival,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// `late_by` is the time since the subscription's last message, in milliseconds, if that was unusually long.
    Notification {
        late_by: Option<i64>,
    },
    Read,
}

impl SubscriptionState {
    /// Pass the message's contents to [`Self::receive_value`] and [`Self::receive_events`], and then call
    /// [`Self::close_message`]. `publish_time` is by the server's clock. Returns `None` for an unknown subscription.
    pub fn open_message(
        &mut self,
        id: u32,
        publish_time: Option<Time>,
        receipt: Time,
    ) -> Option<OpenMessage> {
        let position = self.subscriptions.iter().position(|known| known.id == id)?;
        let (skew, subscription) = (self.skew, &mut self.subscriptions[position]);
        let published = publish_time
            .map(|time| time.plus_millis(-skew.millis().unwrap_or(0)))
            .filter(|time| receipt.millis_since(*time) < MAX_MESSAGE_AGE_MILLIS)
            .map_or(receipt, |time| time.min(receipt));
        let quiet = published.millis_since(std::mem::replace(&mut subscription.published, published));
        let late_by = (quiet > subscription.publishing.longest_quiet().as_millis() as i64).then_some(quiet);
        let arrival = Arrival { mode: self.timestamps, receipt, skew, watermark: subscription.watermark };
        Some(OpenMessage { position, published, arrival, origin: Origin::Notification { late_by } })
    }

    #[inline]
    pub fn receive_value(&mut self, message: &OpenMessage, handle: u32, update: &Update) {
        self.receive(handle, update, &message.arrival, message.origin);
    }

    pub fn receive_events(&mut self, message: &OpenMessage, events: Vec<EventFieldList>) {
        self.counters.alarm_events += events.len() as u64;
        self.alarms.receive(events, message.arrival.receipt, self.skew.correction());
    }

    /// `more` says that later messages are already waiting, so the subscription is not yet complete up to this one.
    pub fn close_message(&mut self, message: OpenMessage, more: bool, received: Instant) {
        if !more {
            self.complete_subscription(&message, received);
        }
        self.advance_watermark(received);
    }

    #[inline]
    pub(super) fn receive(&mut self, handle: u32, update: &Update, arrival: &Arrival, origin: Origin) {
        let Some(Some(item)) = self.items.get_mut(handle as usize) else { return };
        let (sampling, queue_millis) = match item.state {
            ItemState::Monitored(revised) => {
                let sampling = i64::from(revised.sampling_millis);
                (sampling, i64::from(revised.queue.max(1)).saturating_mul(sampling.max(1)))
            }
            ItemState::Requested | ItemState::Unmonitored => {
                (item.parameters.sampling_millis.into(), i64::MAX)
            }
            ItemState::Wanted | ItemState::Failed(_) => return,
        };
        if item.is_polled && origin != Origin::Read {
            // The subscription has begun to deliver. Its first value may be older than one that polling has already
            // stored.
            if update.source.is_some() && update.source < item.last.source {
                return;
            }
            (item.is_polled, self.due.tag_health) = (false, true);
        }
        let (time, fault) = arrival.sample_time(&item.last, sampling, update.source, update.server);
        let is_good = update.status.quality() == Quality::Good;
        // On some servers an item stays dead after a download removes its node, even when the node is back.
        if !is_good && without_flags(update.status.0.into()) == StatusCode::BadNodeIdUnknown {
            self.due.subscribing = true;
            return self.fail(handle, Refusal::Status(StatusCode::BadNodeIdUnknown), time);
        }
        // A queue of one overflows without setting the overflow bit. So values also count as lost if the message is
        // later than the item's queue can hold, unless this is the item's first value or it already had one in this
        // message.
        let overflowed = update.follows_overflow()
            || matches!(origin, Origin::Notification { late_by: Some(quiet) } if quiet > queue_millis
                && item.last.time <= arrival.watermark.plus_millis(sampling)
                && item.last.requested.is_none());
        let before = item.last;
        let timing = SampleTiming {
            time,
            has_new_timestamp: update.source.is_none() || update.source != before.source,
            was_read: origin == Origin::Read || item.reread != Reread::No,
            lost_from: (overflowed || item.may_have_lost_values)
                .then(|| arrival.watermark.min(time.plus_millis(-1)).max(before.time.plus_millis(1))),
        };
        let (source, server) = (update.source, update.server);
        item.last = LastTimestamps { time, source, server, receipt: arrival.receipt, requested: None };
        (item.reread, item.may_have_lost_values) = (Reread::No, false);
        if item.parameters.role != Role::Tags {
            let role = item.parameters.role;
            return self.receive_for_server(role, update, time);
        }
        // A change of status keeps the timestamp of the last good value, which is no fault of the server's clock.
        let fault = fault.filter(|_| is_good && was_good(item));
        if item.is_held || announces_change(update) {
            self.held.entry(handle).or_insert_with(|| HeldValues::new(time)).push(update, timing);
            item.is_held = true;
        } else {
            let stored = item.store(update, timing, &mut self.actions);
            self.due.tag_health |= stored.problem_changed;
            if origin == Origin::Read && !stored.new_sample {
                item.last.time = before.time;
                return;
            }
            if let Some(fault) = fault.filter(|_| stored.new_sample) {
                self.due.tag_health |= item.timestamp_fault.replace((time, fault)).is_none();
                self.counters.replaced_timestamps += 1;
            }
        }
        self.counters.values += 1;
        self.counters.overflows += u64::from(overflowed);
        self.heartbeat.iter_mut().for_each(|heartbeat| heartbeat.values_arrived = true);
    }

    /// Receives a value of the heartbeat or the ServiceLevel, which belong to the server and not to a tag.
    fn receive_for_server(&mut self, role: Role, update: &Update, time: Time) {
        let value = scalar(&update.value, None).filter(|_| update.status.quality() == Quality::Good);
        if role == Role::ServiceLevel {
            self.service_level = value.and_then(|level| level.integer()?.try_into().ok());
        } else if let Some(heartbeat) = &mut self.heartbeat {
            heartbeat.receive(time, value);
        }
    }

    /// Advances the subscription's watermark, because it has nothing more to send up to the time of this message.
    fn complete_subscription(&mut self, message: &OpenMessage, received: Instant) {
        let (position, published) = (message.position, message.published);
        let reread = self.subscriptions[position].reread.take_if(|(read_at, _)| *read_at < received);
        for (handle, update) in reread.into_iter().flat_map(|(_, values)| values) {
            if self.item_mut(handle).is_some_and(|item| item.reread == Reread::Requested) {
                self.receive(handle, &update, &message.arrival, Origin::Read);
            }
        }
        let id = self.subscriptions[position].id;
        let is_unknown = |item: &Item| {
            item.may_have_lost_values && item.monitored().is_some_and(|revised| revised.subscription == id)
        };
        let incomplete =
            self.subscriptions[position].incomplete && self.items().any(|(_, item)| is_unknown(item));
        let subscription = &mut self.subscriptions[position];
        subscription.incomplete = incomplete;
        if !incomplete {
            subscription.watermark =
                subscription.watermark.max(published.plus_millis(-subscription.lag_millis()));
        }
        if subscription.group == Group::Events
            || !self.subscriptions.iter().any(|other| other.group == Group::Events)
        {
            self.alarms.complete_until(published);
        }
    }

    /// Records that a message cannot be recovered. Each tag of its subscription is read again, and gets a gap if its
    /// value has changed.
    pub fn lose_message(&mut self, id: u32) {
        let Some(subscription) = self.subscription(id) else { return };
        (subscription.incomplete, subscription.reread) = (true, None);
        self.counters.overflows += 1;
        self.due.subscribing = true;
        for item in self.items.iter_mut().flatten() {
            match item.monitored() {
                Some(revised) if revised.subscription != id => {}
                Some(_) if item.parameters.role == Role::Events => self.alarms.overflow(),
                Some(_) => (item.may_have_lost_values, item.reread) = (true, Reread::Wanted),
                // Its first value may have been in the lost message.
                None if item.state == ItemState::Requested => item.reread = Reread::Wanted,
                None => {}
            }
        }
    }

    /// Returns the items whose present value must be read once.
    pub fn start_reread(&mut self) -> (Vec<u32>, Vec<NodeId>) {
        let wanted = self.handles_where(|item| item.reread == Reread::Wanted && item.monitored().is_some());
        let (handles, nodes) = self.nodes(wanted);
        for handle in &handles {
            self.item_mut(*handle).into_iter().for_each(|item| item.reread = Reread::Requested);
        }
        (handles, nodes)
    }

    /// The values wait for their subscription's next message, so that no older value is stored after them.
    pub fn finish_reread(&mut self, values: impl Iterator<Item = (u32, Update)>, now: Instant) {
        for (handle, update) in values {
            // While it is monitored, no message that holds its value would be small enough to arrive.
            if update.status.0 == StatusCode::BadResponseTooLarge.bits() {
                self.fail(handle, Refusal::Status(StatusCode::BadResponseTooLarge), self.watermark);
                self.due.subscribing = true;
            }
            let item = self.item_mut(handle).filter(|item| item.reread == Reread::Requested);
            let revised = item.and_then(|item| item.monitored());
            if let Some(subscription) = revised.and_then(|revised| self.subscription(revised.subscription)) {
                let (read_at, waiting) = subscription.reread.get_or_insert((now, Vec::new()));
                *read_at = now;
                waiting.push((handle, update));
            }
        }
    }
}

fn was_good(item: &Item) -> bool {
    item.bindings
        .iter()
        .any(|binding| binding.last.as_ref().is_none_or(|last| last.quality() == Quality::Good))
}
