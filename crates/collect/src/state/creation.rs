//! Builds the requests that create monitored items, and records the server's results.

use opcua::types::{
    AttributeId, DataChangeFilter, DataChangeTrigger, DeadbandType, ExtensionObject,
    MonitoredItemCreateRequest, MonitoredItemCreateResult, MonitoringMode, MonitoringParameters, NodeId,
    ReadValueId, StatusCode,
};
use tagbridge_core::series::{GapReason, Status, Time};
use tagbridge_opcua::wire::{name, without_flags};

use super::SubscriptionState;
use super::item::{Item, ItemState, Refusal, Reread, RevisedParameters, Role, SampleTiming};
use super::message::Update;
use super::subscription::{Group, Subscription};
use crate::alarms::{self, EventFields};

/// An item that has had no value this long after it was created is polled.
const FIRST_VALUE_MILLIS: i64 = 3000;

/// Whether the status says that the server does not have the service at all.
pub fn is_unsupported(status: StatusCode) -> bool {
    [StatusCode::BadServiceUnsupported, StatusCode::BadNotSupported, StatusCode::BadNotImplemented]
        .contains(&without_flags(status))
}

pub fn is_out_of_room(status: StatusCode) -> bool {
    [
        StatusCode::BadTooManySubscriptions,
        StatusCode::BadTooManyMonitoredItems,
        StatusCode::BadTooManyOperations,
        StatusCode::BadOutOfMemory,
    ]
    .contains(&without_flags(status))
}

impl SubscriptionState {
    pub fn node_id(&self, item: &Item) -> Option<NodeId> {
        self.resolve(&item.parameters.address).ok()
    }

    /// Those of the items whose node id is known in this session, each with that id.
    pub fn nodes(&self, handles: impl IntoIterator<Item = u32>) -> (Vec<u32>, Vec<NodeId>) {
        let node = |handle: u32| Some((handle, self.node_id(self.item(handle)?)?));
        handles.into_iter().filter_map(node).unzip()
    }

    pub fn handles_where(&self, test: impl Fn(&Item) -> bool) -> impl Iterator<Item = u32> {
        self.items().filter(move |(_, item)| test(item)).map(|(handle, _)| handle)
    }

    /// The items to create, in the order of their [`Role`]. With `retry`, items that have failed are included.
    pub fn items_to_create(&mut self, retry: bool) -> Vec<(Group, u32)> {
        let is_due = |item: &Item| item.state == ItemState::Wanted || (retry && self.is_worth_retrying(item));
        let mut due: Vec<_> = self
            .items()
            .filter(|(_, item)| is_due(item))
            .map(|(handle, item)| (item.parameters.role, item.parameters.group(), handle))
            .collect();
        due.sort_unstable();
        if retry {
            self.subscriptions.iter_mut().for_each(|subscription| subscription.full = false);
        }
        due.into_iter().map(|(_, group, handle)| (group, handle)).collect()
    }

    pub fn has_items_to_retry(&self) -> bool {
        self.items().any(|(_, item)| self.is_worth_retrying(item))
    }

    /// A server that has no events or no ServiceLevel will not gain them during a session.
    fn is_worth_retrying(&self, item: &Item) -> bool {
        item.refusal().is_some()
            && match item.parameters.role {
                Role::Tags | Role::Heartbeat => true,
                Role::Events => self.server.has_events && self.subscriptions_refused.is_none(),
                Role::ServiceLevel => false,
            }
    }

    /// Returns `None` if the item has been removed, or has failed because its address stands for no node.
    pub fn create_request(&mut self, handle: u32, now: Time) -> Option<MonitoredItemCreateRequest> {
        let node = self.resolve_or_fail(handle, now)?;
        let item = self.item_mut(handle)?;
        (item.state, item.last.requested) = (ItemState::Requested, Some(now));
        let parameters = &item.parameters;
        let deadband = parameters.deadband.filter(|_| !item.filter_refused).map(|bits| DataChangeFilter {
            trigger: DataChangeTrigger::StatusValue,
            deadband_type: DeadbandType::Absolute as u32,
            deadband_value: f64::from_bits(bits),
        });
        let (attribute, filter) = match parameters.role {
            Role::Events => {
                let fields = if item.filter_refused { EventFields::Base } else { EventFields::All };
                (AttributeId::EventNotifier, ExtensionObject::new(alarms::filter(fields)))
            }
            _ => (AttributeId::Value, deadband.map_or_else(ExtensionObject::null, ExtensionObject::new)),
        };
        Some(MonitoredItemCreateRequest {
            item_to_monitor: ReadValueId::new(node, attribute),
            monitoring_mode: MonitoringMode::Reporting,
            requested_parameters: MonitoringParameters {
                client_handle: handle,
                sampling_interval: parameters.sampling_millis.into(),
                filter,
                queue_size: parameters.queue_size(),
                discard_oldest: true,
            },
        })
    }

    pub(super) fn resolve_or_fail(&mut self, handle: u32, now: Time) -> Option<NodeId> {
        let node = self.resolve(&self.item(handle)?.parameters.address);
        node.map_err(|why| self.fail(handle, Refusal::NotLocated(why), now)).ok()
    }

    pub fn item_created(
        &mut self,
        handle: u32,
        subscription: u32,
        result: &MonitoredItemCreateResult,
        now: Time,
    ) {
        let (sampling_millis, queue) = (result.revised_sampling_interval as u32, result.revised_queue_size);
        let revised =
            RevisedParameters { subscription, id: result.monitored_item_id, sampling_millis, queue };
        if let Some(subscription) = self.subscription(subscription) {
            subscription.items += 1;
        }
        let item = self.items.get_mut(handle as usize).and_then(Option::as_mut);
        let Some(item) = item.filter(|item| item.state == ItemState::Requested) else {
            return self.items_to_delete.push(revised);
        };
        item.state = ItemState::Monitored(revised);
        if item.parameters.role == Role::Events {
            self.alarms.listen(now);
        }
        self.pins_unsaved |=
            item.parameters.address.node().is_some_and(|node| self.pins.pin(node, &self.namespaces));
        self.first_values_due = Some(now.plus_millis(FIRST_VALUE_MILLIS));
        (self.due.metadata, self.due.backfill, self.due.tag_health) = (true, true, true);
    }

    /// Returns whether to request the item again at once, with a simpler filter.
    pub fn item_refused(&mut self, handle: u32, status: StatusCode, now: Time) -> bool {
        let has_events = self.server.has_events;
        let Some(item) = self.item_mut(handle) else { return false };
        let may_be_the_filter = if item.parameters.role == Role::Events {
            has_events
        } else {
            item.parameters.deadband.is_some()
                && (name(status).contains("Filter") || without_flags(status) == StatusCode::BadNotSupported)
        };
        // If the simpler filter is refused too, the next retry starts with the full one again.
        item.filter_refused = may_be_the_filter && !item.filter_refused;
        if item.filter_refused {
            return true;
        }
        self.fail(handle, Refusal::Status(status), now);
        false
    }

    /// Marks the item as failed. Its tags get a bad sample, whose status says why they are not collected.
    pub fn fail(&mut self, handle: u32, refusal: Refusal, now: Time) {
        let Some(Some(item)) = self.items.get_mut(handle as usize) else { return };
        let status = Status(match refusal {
            Refusal::NotLocated(why) => why.status().bits(),
            Refusal::NoRoom => StatusCode::BadTooManyMonitoredItems.bits(),
            Refusal::NoSubscriptionLeft => StatusCode::BadTooManySubscriptions.bits(),
            Refusal::Status(status) => status.bits(),
        });
        if let Some(held) = self.held.remove(&handle) {
            self.actions.extend(item.bindings.iter_mut().map(|binding| binding.unit_gap(held.since)));
        }
        self.items_to_delete.extend(item.monitored());
        let time = now.max(item.last.time.plus_millis(1));
        let update = Update { value: Default::default(), status, source: None, server: None };
        item.store(
            &update,
            SampleTiming { time, has_new_timestamp: true, was_read: true, lost_from: None },
            &mut self.actions,
        );
        (item.state, item.reread, item.last.time, item.last.source) =
            (ItemState::Failed(refusal), Reread::No, time, None);
        (item.is_polled, item.is_held, item.may_have_lost_values) = (false, false, false);
        if item.parameters.role == Role::Events {
            self.alarms.interrupt(now, GapReason::NotCollected);
        }
        self.due.tag_health = true;
    }

    /// Whether events arrive with the fields that tell an alarm's state.
    pub fn receives_alarm_states(&self) -> bool {
        self.items().any(|(_, item)| {
            item.parameters.role == Role::Events && item.is_collected() && !item.filter_refused
        })
    }

    /// A queue of one keeps only the latest sample, so its subscription must publish once for each sample. Returns
    /// the id of each subscription that does not, with the publishing interval that it needs.
    pub fn subscriptions_to_speed_up(&self) -> Vec<(u32, u32)> {
        let mut fastest = foldhash::HashMap::<u32, u32>::default();
        for (_, item) in self.items().filter(|(_, item)| item.parameters.role != Role::Events) {
            if let Some(revised) = item.monitored().filter(|revised| revised.queue <= 1) {
                let interval = fastest.entry(revised.subscription).or_insert(u32::MAX);
                *interval = item.parameters.sampling_millis.min(*interval);
            }
        }
        let needed = |subscription: &Subscription| {
            let millis = *fastest.get(&subscription.id)?;
            (millis < subscription.requested_millis).then_some((subscription.id, millis))
        };
        self.subscriptions.iter().filter_map(needed).collect()
    }
}
