//! Advances the watermark, and starts the gaps that come from time passing: a value that does not change, a heartbeat
//! that stops, and a server that is too busy to publish.

use std::time::Duration;

use tagbridge_core::series::{GapReason, Time, Value};
use tokio::time::Instant;

use super::action::Action;
use super::item::TagBinding;
use super::subscription::{Group, Subscription};
use super::{Link, SubscriptionState};

/// A server that never catches up holds history back for no longer than this. By then its queues have overflowed,
/// which it reports.
const MAX_BACKLOG_MILLIS: i64 = 30_000;

/// A node that the controller changes regularly, to show that it is running.
#[derive(Default)]
pub struct Heartbeat {
    pub within: Duration,
    /// When it last changed, and to what.
    last_change: Option<(Time, Option<Value>)>,
    /// The time of its first value in this session. A stale gap begins no earlier.
    watched_since: Option<Time>,
    pub stale: bool,
    /// Tags have had new values since the last check, which have ended their stale gaps.
    pub values_arrived: bool,
}

impl Heartbeat {
    pub fn receive(&mut self, time: Time, value: Option<Value>) {
        self.watched_since.get_or_insert(time);
        if self.last_change.as_ref().is_none_or(|last| value.is_some() && last.1 != value) {
            self.last_change = Some((time, value));
        }
    }

    pub fn shift_times(&mut self, shift: impl Fn(&mut Time)) {
        self.last_change.iter_mut().map(|(time, _)| time).chain(&mut self.watched_since).for_each(shift);
    }

    pub fn forget_session(&mut self) {
        (self.watched_since, self.stale) = (None, false);
    }
}

impl SubscriptionState {
    pub fn heartbeat_has_stopped(&self) -> bool {
        self.heartbeat.as_ref().is_some_and(|heartbeat| heartbeat.stale)
    }

    fn value_subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        self.subscriptions.iter().filter(|subscription| subscription.group != Group::Events)
    }

    /// The server was last heard at `alive`. While no subscription carries values, that is what moves the watermark.
    pub fn server_alive(&mut self, alive: Time, now: Instant) {
        if self.link == Link::Up && self.value_subscriptions().next().is_none() {
            self.move_watermark(alive, now);
        }
    }

    pub(super) fn advance_watermark(&mut self, now: Instant) {
        if let Some(slowest) = self.value_subscriptions().map(|subscription| subscription.watermark).min() {
            self.move_watermark(slowest, now);
        }
    }

    fn move_watermark(&mut self, to: Time, now: Instant) {
        let polls_under_way = self.polls.values().filter_map(|group| group.reading_since);
        self.watermark = self.watermark.max(polls_under_way.fold(to, Time::min));
        if self.first_values_due.take_if(|due| *due < self.watermark).is_some() {
            self.poll_items_without_a_value(now);
        }
        self.start_overdue_unit_gaps();
        let complete = self.complete_until();
        for handle in &self.with_stale_after {
            let bindings = self.items[*handle as usize].iter().flat_map(|item| &item.bindings);
            self.actions.extend(bindings.filter_map(|binding| binding.stale_gap(complete.plus_millis(1))));
        }
        self.check_heartbeat();
        let overdue = (self.backlog_millis() - MAX_BACKLOG_MILLIS).max(0);
        self.actions.push(Action::Watermark(complete.plus_millis(overdue)));
    }

    /// The watermark as history knows it, which also waits for values that are held.
    pub(super) fn complete_until(&self) -> Time {
        let waiting = self.held.values().filter(|held| !held.gap_started);
        waiting.map(|held| held.since).fold(self.watermark, Time::min)
    }

    /// How far the watermark is behind the server's latest message.
    pub(super) fn backlog_millis(&self) -> i64 {
        let latest = self.value_subscriptions().map(|subscription| subscription.published).min();
        latest.map_or(0, |latest| latest.millis_since(self.watermark))
    }

    fn check_heartbeat(&mut self) {
        let Some(heartbeat) = &mut self.heartbeat else { return };
        let (Some((last, _)), Some(watched_since)) = (&heartbeat.last_change, heartbeat.watched_since) else {
            return;
        };
        let (last, was_stale) = (*last, heartbeat.stale);
        let values_arrived = std::mem::take(&mut heartbeat.values_arrived);
        // After an outage the heartbeat's timeout starts again, because a toggling bit may have the same value as
        // before.
        heartbeat.stale = self.watermark > last.max(watched_since) + heartbeat.within;
        match (was_stale, heartbeat.stale) {
            (false, true) => self.actions.push(Action::Outage(last.max(watched_since), GapReason::Stale)),
            // A value that arrives meanwhile is stored, and the gap continues straight after it.
            (true, true) if values_arrived => {
                self.actions.push(Action::Outage(self.watermark, GapReason::Stale))
            }
            (true, false) => self.end_stale_outage(last),
            _ => {}
        }
    }

    pub(super) fn end_stale_outage(&mut self, time: Time) {
        self.items.iter_mut().flatten().for_each(|item| item.repeat_values(time, &mut self.actions));
    }

    /// The server has been silent for too long, but it is working on a request. The session is kept, and the tags show
    /// a gap so that no old value is mistaken for a current one.
    pub fn stall(&mut self) {
        if self.link == Link::Up {
            self.link = Link::Stalled;
            self.actions.push(Action::Outage(self.complete_until(), GapReason::LinkLost));
        }
    }

    pub fn is_stalled(&self) -> bool {
        self.link == Link::Stalled
    }

    /// Ends a stall, because the server has answered. Its queues hold the changes since the stall began, so each tag's
    /// last value is valid again until the first of those.
    pub fn end_stall(&mut self, time: Time, now: Instant) {
        if self.link != Link::Stalled {
            return;
        }
        self.link = Link::Up;
        self.subscriptions.iter_mut().for_each(|subscription| subscription.last_message = now);
        if self.heartbeat_has_stopped() {
            return;
        }
        for item in self.items.iter_mut().flatten() {
            if item.is_polled {
                // A polled item was not read during the stall, so its gap lasts until the next poll.
                item.bindings.iter_mut().for_each(|binding| binding.last = None);
                item.last.requested = Some(time);
            } else {
                let hold_again =
                    |it: &TagBinding| Some(Action::HoldAgain { slot: it.slot, sample: it.last.clone()? });
                self.actions.extend(item.bindings.iter().filter_map(hold_again));
            }
        }
    }
}
