//! The state machine that turns one server's messages into samples and gaps.
//!
//! [`SubscriptionState`] knows which monitored items the model needs, which of them the server has created, and up to
//! what time all their changes have arrived. That time is the watermark. It does no I/O and reads no clock. The task
//! in `connection` owns it, tells it what happened, and carries out the [`Action`]s that it returns.

mod action;
mod backfill_plan;
mod clock_step;
mod confirmation;
mod creation;
mod item;
mod locations;
mod message;
mod plan;
mod polling;
mod problems;
mod receive;
mod sequence;
mod subscription;
#[cfg(test)]
mod tests;
mod unit_conflicts;
mod units;
mod watermark;

use std::collections::BTreeMap;

pub use action::Action;
pub use backfill_plan::{BackfillPlan, BackfillTag};
use confirmation::Confirmations;
pub use confirmation::ConfirmedProperty;
pub use creation::{is_out_of_room, is_unsupported};
pub use item::{Item, ItemState, Refusal, Role};
use item::{Reread, RevisedParameters};
pub use message::{Notification, Update, notifications};
use opcua::types::StatusCode;
pub use polling::Poll;
use polling::PollGroup;
pub use problems::{TagFault, events_warning, polling_warning, skew_warning};
pub use sequence::MessageOrder;
pub use subscription::{Group, Placement, Publishing, Subscription, choose_subscription};
use tagbridge_core::health::Counters;
use tagbridge_core::series::{GapReason, Time};
use tagbridge_model::Address;
use tagbridge_model::config::Timestamps;
use tagbridge_opcua::session::{NamespacePins, Namespaces};
use tokio::time::Instant;
pub use unit_conflicts::UnitConflicts;
use units::HeldValues;
use watermark::Heartbeat;

use crate::alarms::EventBuffer;
use crate::locate::Location;
use crate::timing::Skew;

#[derive(Default)]
pub struct SubscriptionState {
    actions: Vec<Action>,
    /// The slot in history's feed that the next new tag gets.
    next_slot: usize,
    timestamps: Timestamps,
    /// Indexed by client handle. A handle is not reused within a session, so a late value cannot reach the wrong tag.
    items: Vec<Option<Item>>,
    /// The handles of items that have a tag with `stale_after`.
    with_stale_after: Vec<u32>,
    /// Items that the server still monitors, though no tag needs them any more.
    pub items_to_delete: Vec<RevisedParameters>,
    pub subscriptions: Vec<Subscription>,
    /// The items that are polled with Read, by sampling interval in milliseconds.
    polls: BTreeMap<u32, PollGroup>,
    /// The status with which the server refused to have subscriptions at all in this session.
    pub subscriptions_refused: Option<StatusCode>,
    /// Items that still have no value when the watermark passes this time are polled.
    first_values_due: Option<Time>,
    /// Values that wait until their node's unit has been read again, by handle.
    held: BTreeMap<u32, HeldValues>,
    pub unit_conflicts: UnitConflicts,
    pub confirmations: Confirmations,
    pub namespaces: Namespaces,
    pub pins: NamespacePins,
    pub pins_unsaved: bool,
    locations: foldhash::HashMap<Address, Location>,
    pub skew: Skew,
    /// Every change before this time has been passed on to history.
    watermark: Time,
    link: Link,
    /// A request that changes the subscriptions is under way. If the link is cut now, we cannot tell what the server
    /// has done, so the session is not resumed.
    pub is_changing_subscriptions: bool,
    heartbeat: Option<Heartbeat>,
    pub server: ServerFacts,
    pub service_level: Option<u8>,
    pub alarms: EventBuffer,
    pub counters: Counters,
    pub due: PendingWork,
}

/// What the server says about itself at the start of each session.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServerFacts {
    /// When it started, by its own clock.
    pub started: Option<Time>,
    pub has_events: bool,
    pub has_event_history: bool,
}

/// Work for the owning task. The state machine sets a flag, and the task clears it when it starts that work.
#[derive(Debug, Default)]
pub struct PendingWork {
    /// Monitored items must be created, deleted or read again.
    pub subscribing: bool,
    /// All paths and numeric node ids must be located again, with the next round of subscribing.
    pub locating: bool,
    /// The properties of some nodes, such as their unit, must be read.
    pub metadata: bool,
    /// Some gaps have ended, and the server's history may fill them.
    pub backfill: bool,
    /// The problems of some tags may have changed.
    pub tag_health: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Link {
    #[default]
    Untried,
    Up,
    /// The server is silent while it works on a request of ours. The tags show a gap meanwhile.
    Stalled,
    /// The connection is lost. If the session is resumed before `until`, nothing is lost and there is no gap.
    Resumable {
        until: Instant,
    },
    Down,
}

impl SubscriptionState {
    pub fn new(pins: NamespacePins, unit_conflicts: UnitConflicts, now: Time) -> SubscriptionState {
        SubscriptionState { pins, unit_conflicts, watermark: now, ..SubscriptionState::default() }
    }

    /// Returns what history must be told as a result of the calls so far, in order.
    pub fn take_actions(&mut self) -> impl Iterator<Item = Action> {
        self.actions.drain(..)
    }

    #[inline]
    pub fn waiting_actions(&self) -> usize {
        self.actions.len()
    }

    pub fn items(&self) -> impl Iterator<Item = (u32, &Item)> {
        (0..).zip(&self.items).filter_map(|(handle, item)| Some((handle, item.as_ref()?)))
    }

    /// How many handles have been given out in this session, which is at least the number of items.
    pub fn handle_count(&self) -> u32 {
        self.items.len() as u32
    }

    pub fn item(&self, handle: u32) -> Option<&Item> {
        self.items.get(handle as usize)?.as_ref()
    }

    pub fn item_mut(&mut self, handle: u32) -> Option<&mut Item> {
        self.items.get_mut(handle as usize)?.as_mut()
    }

    /// Sets whether the properties of these items count as read.
    pub fn set_has_metadata(&mut self, handles: &[u32], has_metadata: bool) {
        for handle in handles {
            if let Some(item) = self.item_mut(*handle) {
                item.has_metadata = has_metadata;
            }
        }
    }

    pub fn subscription(&mut self, id: u32) -> Option<&mut Subscription> {
        self.subscriptions.iter_mut().find(|subscription| subscription.id == id)
    }

    pub fn watermark(&self) -> Time {
        self.watermark
    }

    /// Starts on a new session, in which nothing is subscribed yet.
    pub fn begin_session(&mut self, namespaces: Namespaces, server: ServerFacts) {
        if self.link != Link::Untried {
            self.abandon_session();
        }
        // All properties are read again after a restart of the server, but not after a mere loss of the connection.
        if server.started != self.server.started {
            self.items.iter_mut().flatten().for_each(|item| item.has_metadata = false);
        }
        (self.link, self.namespaces, self.server) = (Link::Up, namespaces, server);
        self.counters.connections += 1;
    }

    /// The connection is lost. There is a gap unless [`Self::resume_session`] is called before `until`.
    pub fn connection_lost(&mut self, until: Instant) {
        match self.link {
            Link::Up if !self.is_changing_subscriptions && !self.subscriptions.is_empty() => {
                self.link = Link::Resumable { until };
            }
            Link::Resumable { .. } => {}
            _ => self.abandon_session(),
        }
    }

    /// Until when the last session can be resumed, if at all.
    pub fn resumable_until(&self) -> Option<Instant> {
        if let Link::Resumable { until } = self.link { Some(until) } else { None }
    }

    /// Continues with the subscriptions of the last session. Returns false if it is too late for that.
    pub fn resume_session(&mut self, now: Instant) -> bool {
        if self.resumable_until().is_none() {
            return false;
        }
        self.link = Link::Up;
        self.counters.connections += 1;
        self.subscriptions.iter_mut().for_each(|subscription| subscription.last_message = now);
        self.polls.values_mut().for_each(|group| group.reading_since = None);
        for item in self.items.iter_mut().flatten().filter(|item| item.reread == Reread::Requested) {
            item.reread = Reread::Wanted;
        }
        true
    }

    /// Abandons a session that has not been resumed in time.
    pub fn expire_session(&mut self, now: Instant) {
        if self.resumable_until().is_some_and(|until| until <= now) {
            self.abandon_session();
        }
    }

    /// The session will deliver nothing more. A `link_lost` gap begins at the watermark.
    pub fn abandon_session(&mut self) {
        if std::mem::replace(&mut self.link, Link::Down) == Link::Down {
            return;
        }
        self.actions.push(Action::Outage(self.complete_until(), GapReason::LinkLost));
        self.alarms.interrupt(self.watermark, GapReason::LinkLost);
        self.items.retain(Option::is_some);
        self.items.iter_mut().flatten().for_each(Item::forget_session);
        self.index_stale_after();
        (self.items_to_delete, self.subscriptions, self.polls, self.held, self.locations) =
            Default::default();
        self.confirmations = Confirmations::default();
        (self.subscriptions_refused, self.first_values_due, self.service_level) = (None, None, None);
        (self.is_changing_subscriptions, self.due.tag_health) = (false, true);
        self.heartbeat.iter_mut().for_each(Heartbeat::forget_session);
    }

    fn index_stale_after(&mut self) {
        let has_it = |item: &Item| item.bindings.iter().any(|binding| binding.spec.stale_after.is_some());
        self.with_stale_after =
            self.items().filter(|(_, item)| has_it(item)).map(|(handle, _)| handle).collect();
    }
}
