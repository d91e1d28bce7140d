//! A monitored item, and the tags that take their values from it.

use std::sync::Arc;

use opcua::types::StatusCode;
use smallvec::SmallVec;
use tagbridge_core::series::{GapReason, Quality, Sample, Time, Value, Window};
use tagbridge_model::{Address, TagSpec};
use tagbridge_opcua::structure::Layout;

use super::action::Action;
use super::message::Update;
use crate::locate::NotLocated;
use crate::timing::{LastTimestamps, TimestampFault};
use crate::value::{ValueProblem, is_part, select};

/// What an item is for. Items are created in this order, which matters when the server runs out of room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Heartbeat,
    ServiceLevel,
    Tags,
    Events,
}

/// What is requested of the server. Tags with equal parameters share one item, as the bits of a status word do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MonitoringParameters {
    pub role: Role,
    pub address: Address,
    pub sampling_millis: u32,
    /// An absolute deadband in the node's own unit, as the bits of an `f64` so that it can be hashed.
    pub deadband: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ItemState {
    Wanted,
    /// CreateMonitoredItems has been sent. The first value may arrive before the response does.
    Requested,
    Monitored(RevisedParameters),
    /// The server has no subscriptions, so the node is only polled.
    Unmonitored,
    Failed(Refusal),
}

/// What the server created for a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RevisedParameters {
    pub subscription: u32,
    pub id: u32,
    pub sampling_millis: u32,
    pub queue: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    NotLocated(NotLocated),
    NoRoom,
    NoSubscriptionLeft,
    Status(StatusCode),
}

/// A single Read of a value that the subscription will not send again. It is needed after a lost message, and for a
/// tag that joins an existing item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reread {
    No,
    Wanted,
    Requested,
}

pub struct Item {
    pub parameters: MonitoringParameters,
    /// Nearly every item has exactly one binding. Storing it inline saves a cache miss for each value.
    pub bindings: SmallVec<[TagBinding; 1]>,
    pub state: ItemState,
    pub last: LastTimestamps,
    pub reread: Reread,
    /// Its value is read at its sampling interval, because no subscription delivers it.
    pub is_polled: bool,
    /// Its values wait until its unit has been read again.
    pub is_held: bool,
    /// Some of its changes may have been in a lost message.
    pub may_have_lost_values: bool,
    /// The server refused its deadband filter, or its full event filter.
    pub filter_refused: bool,
    /// Its properties have been read, and `historized` is set.
    pub has_metadata: bool,
    /// The server keeps history for its node.
    pub historized: bool,
    pub layout: Option<Arc<Layout>>,
    /// When its source timestamp was last replaced, and why.
    pub timestamp_fault: Option<(Time, TimestampFault)>,
}

/// Connects one tag to an item.
pub struct TagBinding {
    pub asset_id: Arc<str>,
    pub spec: Arc<TagSpec>,
    pub slot: usize,
    /// Its latest sample, unless an outage or a change of unit has ended that sample.
    pub last: Option<Sample>,
    pub value_problem: Option<ValueProblem>,
    /// The server has changed the node's unit, and the model still describes the old one. No value is stored.
    pub has_unit_conflict: bool,
    /// For a tag with `stale_after`: when its value last changed, and to what. This is kept across outages.
    pub last_change: Option<Box<(Time, Option<Value>)>>,
}

/// How one value is to be stored.
#[derive(Clone, Copy, Debug)]
pub struct SampleTiming {
    pub time: Time,
    /// True if the value's source timestamp differs from that of the previous value, or if it has none.
    pub has_new_timestamp: bool,
    /// The value came from a Read and not from a notification. A new timestamp on an unchanged value is then not a new
    /// sample.
    pub was_read: bool,
    /// Changes between this time and `time` may have been lost.
    pub lost_from: Option<Time>,
}

/// What [`Item::store`] did.
#[derive(Default)]
pub struct StoreOutcome {
    pub new_sample: bool,
    pub problem_changed: bool,
}

impl Item {
    pub fn new(parameters: MonitoringParameters) -> Item {
        Item {
            parameters,
            bindings: SmallVec::new(),
            state: ItemState::Wanted,
            last: LastTimestamps::NONE,
            reread: Reread::No,
            is_polled: false,
            is_held: false,
            may_have_lost_values: false,
            filter_refused: false,
            has_metadata: false,
            historized: false,
            layout: None,
            timestamp_fault: None,
        }
    }

    pub fn monitored(&self) -> Option<RevisedParameters> {
        if let ItemState::Monitored(revised) = self.state { Some(revised) } else { None }
    }

    pub fn is_collected(&self) -> bool {
        matches!(self.state, ItemState::Monitored(_) | ItemState::Unmonitored)
    }

    pub fn refusal(&self) -> Option<Refusal> {
        if let ItemState::Failed(refusal) = self.state { Some(refusal) } else { None }
    }

    pub fn forget_session(&mut self) {
        // If values were being held, the item's properties may have changed and have not been read since.
        self.has_metadata &= !self.is_held;
        (self.state, self.reread) = (ItemState::Wanted, Reread::No);
        (self.is_polled, self.is_held, self.may_have_lost_values, self.filter_refused) = Default::default();
        self.bindings.iter_mut().for_each(|binding| binding.last = None);
    }

    /// Stores the value for each tag whose part of it is new.
    #[inline]
    pub fn store(
        &mut self,
        update: &Update,
        timing: SampleTiming,
        actions: &mut Vec<Action>,
    ) -> StoreOutcome {
        let SampleTiming { time, has_new_timestamp, was_read, lost_from } = timing;
        let mut stored = StoreOutcome::default();
        for binding in &mut self.bindings {
            if binding.has_unit_conflict {
                actions.push(binding.unit_gap(time));
                continue;
            }
            let (value, status, value_problem) =
                select(&update.value, update.status, &binding.spec, self.layout.as_deref());
            stored.problem_changed |= binding.value_problem != value_problem;
            binding.value_problem = value_problem;
            let same = binding.last.as_ref().is_some_and(|last| last.status == status && last.value == value);
            if let Some(from) = lost_from.filter(|_| has_new_timestamp || !same) {
                let (slot, window) = (binding.slot, Window::new(from, time));
                actions.push(Action::Gap { slot, window, reason: GapReason::Overflow });
            }
            // A tag that is a part of the node gets a new timestamp whenever any other part changes.
            if !same || (has_new_timestamp && !was_read && !is_part(&binding.spec)) {
                binding.push(Sample { time, value, status }, actions);
                stored.new_sample = true;
            }
        }
        stored
    }

    /// Stores each tag's latest value again at `time`, after a stale period that did not change it.
    pub fn repeat_values(&mut self, time: Time, actions: &mut Vec<Action>) {
        for binding in &mut self.bindings {
            if let Some(last) = binding.last.as_mut().filter(|last| last.time < time) {
                last.time = time;
                actions.push(Action::Sample { slot: binding.slot, sample: last.clone() });
            }
        }
        self.last.time = self.last.time.max(time);
    }
}

impl TagBinding {
    #[inline]
    fn push(&mut self, sample: Sample, actions: &mut Vec<Action>) {
        if self.spec.stale_after.is_some() {
            actions.extend(self.stale_gap(sample.time));
            if self
                .last_change
                .as_ref()
                .is_none_or(|change| sample.value.is_some() && change.1 != sample.value)
            {
                self.last_change = Some(Box::new((sample.time, sample.value.clone())));
            }
        }
        actions.push(Action::Sample { slot: self.slot, sample: sample.clone() });
        self.last = Some(sample);
    }

    /// The gap for the time before `until` in which the value had been unchanged for longer than `stale_after`.
    pub fn stale_gap(&self, until: Time) -> Option<Action> {
        let (limit, change, last) = (self.spec.stale_after?, self.last_change.as_ref()?, self.last.as_ref()?);
        let window = Window::new((change.0 + limit).max(last.time), until);
        let gap = Action::Gap { slot: self.slot, window, reason: GapReason::Stale };
        (!window.is_empty() && last.quality() != Quality::Bad).then_some(gap)
    }

    /// Ends the latest value at `from`. The gap lasts until the next sample.
    pub fn unit_gap(&mut self, from: Time) -> Action {
        self.last = None;
        Action::Gap { slot: self.slot, window: Window::new(from, Time::MAX), reason: GapReason::UnitChanged }
    }
}
