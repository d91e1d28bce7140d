//! What is wrong with each tag and with the server, in words that may be shown to an agent.

use std::sync::Arc;

use opcua::types::StatusCode;
use tagbridge_core::health::{Problem, TagProblem, TagProblemKind};
use tagbridge_core::series::Time;
use tagbridge_model::Model;
use tagbridge_opcua::wire::{name, without_flags};

use super::SubscriptionState;
use super::item::{Item, ItemState, Refusal, Role};
use crate::locate::FOLLOWED;
use crate::timing::{SKEW_TOLERANCE_MILLIS, TimestampFault};
use crate::value::ValueProblem;

/// A wrong timestamp is reported for this long after the last one.
const TIMESTAMP_MEMORY_MILLIS: i64 = 86_400_000;
const MAX_USUAL_BACKLOG_MILLIS: i64 = 10_000;

/// One problem of one tag. It is put into words only when someone asks, so that listing them all is cheap.
pub struct TagFault {
    asset_id: Arc<str>,
    tag: Arc<str>,
    cause: Cause,
}

#[derive(Clone, Copy)]
enum Cause {
    Refused(Refusal),
    ValueProblem(ValueProblem),
    UnitConflict,
    UnitUnread,
    NoFirstValue,
    SamplingRevised { requested: u32, revised: u32 },
    QueueOfOne { publishing_millis: u32 },
    DeadbandRefused,
    NamespaceMoved,
    Renumbered,
    Timestamp(Time, TimestampFault),
}

impl Refusal {
    pub fn message(self) -> String {
        match self {
            Refusal::NotLocated(why) => why.to_string(),
            Refusal::NoRoom => "the server has no room for more monitored items".into(),
            Refusal::NoSubscriptionLeft => "the server has no room for another subscription".into(),
            Refusal::Status(StatusCode::BadDecodingError | StatusCode::BadResponseTooLarge) => {
                "its value made the other values of a message unreadable".into()
            }
            Refusal::Status(status) => {
                format!("the server refuses its node with {}", name(without_flags(status)))
            }
        }
    }
}

impl TagFault {
    /// Returns `None` if `model` does not have the tag.
    pub fn describe(&self, model: &Model) -> Option<TagProblem> {
        use TagProblemKind as Kind;
        let (kind, message) = match self.cause {
            Cause::Refused(refusal) => {
                let is_full = matches!(refusal, Refusal::NoRoom | Refusal::NoSubscriptionLeft);
                let kind = if is_full { Kind::OverServerLimit } else { Kind::NotCollected };
                (kind, format!("{}; it is tried again", refusal.message()))
            }
            Cause::ValueProblem(value_problem) => (value_problem.kind(), value_problem.message().into()),
            Cause::UnitConflict => (
                Kind::NotCollected,
                "the server has changed its unit, so no value is stored until the tag's `unit` or `scale` is edited"
                    .into(),
            ),
            Cause::UnitUnread => (
                Kind::NotCollected,
                "its unit may have changed on the server, so its values wait until the unit has been read again"
                    .into(),
            ),
            Cause::NoFirstValue => {
                (Kind::Polled, "the server's subscription has sent no value for it, so it is polled".into())
            }
            Cause::SamplingRevised { requested, revised } => {
                (Kind::SamplingRevised, format!("the server samples it every {revised} ms, not every {requested} ms"))
            }
            Cause::QueueOfOne { publishing_millis: millis } => {
                (Kind::QueueCut, format!("the server queues only one value of it, so it is published every {millis} ms"))
            }
            Cause::DeadbandRefused => (
                Kind::FilterRefused,
                "the server refuses the deadband filter for `min_change`, so every change is collected".into(),
            ),
            Cause::NamespaceMoved => (
                Kind::NamespaceMoved,
                "its namespace has another index now, and is followed there; write the node with `nsu=`".into(),
            ),
            Cause::Renumbered => (Kind::Renumbered, format!("{FOLLOWED}; `tagbridge model verify` gives the new id")),
            Cause::Timestamp(time, fault) => {
                let (fault, time) = (fault.message(), time.in_zone(model.zone()));
                let message = format!("its source timestamp {fault}, last at {time}; the next trustworthy time is used");
                (Kind::TimestampReplaced, message)
            }
        };
        Some(TagProblem { tag: model.lookup(&self.asset_id, &self.tag)?.ix, kind, message })
    }
}

impl SubscriptionState {
    /// This and [`Self::item_warnings`] look at every item, so call them only when `due.tag_health` is set.
    pub fn tag_faults(&self, now: Time) -> Vec<TagFault> {
        let mut faults = Vec::new();
        for (handle, item) in self.items() {
            let of_item = self.causes(handle, item, now);
            for binding in &item.bindings {
                let own = [
                    binding.value_problem.map(Cause::ValueProblem),
                    binding.has_unit_conflict.then_some(Cause::UnitConflict),
                ];
                let fault = |cause| TagFault {
                    asset_id: binding.asset_id.clone(),
                    tag: binding.spec.name.clone(),
                    cause,
                };
                faults.extend(own.into_iter().flatten().chain(of_item.iter().copied()).map(fault));
            }
        }
        faults
    }

    fn causes(&self, handle: u32, item: &Item, now: Time) -> Vec<Cause> {
        let mut causes = Vec::from_iter(item.refusal().map(Cause::Refused));
        if let Some(revised) = item.monitored() {
            let requested = item.parameters.sampling_millis;
            if revised.sampling_millis > requested {
                causes.push(Cause::SamplingRevised { requested, revised: revised.sampling_millis });
            }
            if revised.queue <= 1 {
                let subscription = self.subscriptions.iter().find(|known| known.id == revised.subscription);
                let publishing_millis = subscription.map_or(0, |known| known.publishing.interval_millis);
                causes.push(Cause::QueueOfOne { publishing_millis });
            }
            causes.extend(item.filter_refused.then_some(Cause::DeadbandRefused));
            causes.extend(item.is_polled.then_some(Cause::NoFirstValue));
        }
        if item.is_collected()
            && item.parameters.address.node().is_some_and(|node| self.pins.has_moved(node, &self.namespaces))
        {
            causes.push(Cause::NamespaceMoved);
        }
        causes.extend((item.is_collected() && self.is_followed(item)).then_some(Cause::Renumbered));
        if item.is_held && self.held.get(&handle).is_some_and(|held| held.gap_started) {
            causes.push(Cause::UnitUnread);
        }
        let recent =
            item.timestamp_fault.filter(|(time, _)| now.millis_since(*time) < TIMESTAMP_MEMORY_MILLIS);
        causes.extend(recent.map(|(time, fault)| Cause::Timestamp(time, fault)));
        causes
    }

    /// Warnings that the server refuses subscriptions, the heartbeat's item or the item for events.
    pub fn item_warnings(&self) -> Vec<Problem> {
        if let Some(status) = self.subscriptions_refused {
            return self.heartbeat_warning().into_iter().chain([polling_warning(status)]).collect();
        }
        let events = self.items().map(|(_, item)| item).find(|item| item.parameters.role == Role::Events);
        let events = events.filter(|_| self.server.has_events).and_then(|item| match item.state {
            ItemState::Failed(refusal) => Some(events_warning(Some(refusal))),
            ItemState::Monitored(_) if item.filter_refused => Some(events_warning(None)),
            _ => None,
        });
        self.heartbeat_warning().into_iter().chain(events).collect()
    }

    fn heartbeat_warning(&self) -> Option<Problem> {
        self.heartbeat.as_ref()?;
        let (_, item) = self.items().find(|(_, item)| item.parameters.role == Role::Heartbeat)?;
        let summary = format!("its heartbeat is not watched: {}", item.refusal()?.message());
        Some(Problem::new(summary, "Correct `heartbeat.node`"))
    }

    /// What is wrong with the server's pace and its clock.
    pub fn timing_warnings(&self) -> impl Iterator<Item = Problem> {
        let stalled = self.is_stalled().then(|| {
            let summary = "it has sent nothing while it works on a request, so its values are delayed";
            Problem::new(summary, "It is given a minute to answer. Check the server's load")
        });
        let behind = (self.backlog_millis() > MAX_USUAL_BACKLOG_MILLIS).then(|| {
            let remedy = "Sample less often, or check the network and the server's load";
            Problem::new("it sends its values more slowly than they change", remedy)
        });
        [stalled, behind, self.skew.millis().and_then(skew_warning)].into_iter().flatten()
    }

    /// Says how many tags are still waiting for their monitored items, if any are.
    pub fn unsubscribed_warning(&self) -> Option<Problem> {
        let waiting =
            self.items().filter(|(_, item)| matches!(item.state, ItemState::Wanted | ItemState::Requested));
        let count: usize = waiting.map(|(_, item)| item.bindings.len()).sum();
        let summary =
            format!("{count} of its tags have no value yet, because subscribing to them takes a while");
        (count > 0).then(|| Problem::new(summary, "Wait: requests are paced to what the server can take"))
    }

    /// Says how many tags cannot be collected, and names the first of them.
    pub fn uncollected_warning(&self) -> Option<Problem> {
        let failed = self.items().filter_map(|(_, item)| Some((item, item.refusal()?)));
        let mut tags =
            failed.flat_map(|(item, refusal)| item.bindings.iter().map(move |binding| (binding, refusal)));
        let (first, refusal) = tags.next()?;
        let summary = format!("{} of its tags cannot be collected", 1 + tags.count());
        let example = format!("for {} {}, {}", first.asset_id, first.spec.name, refusal.message());
        Some(Problem::new(summary, "`tagbridge doctor` lists them").because(example))
    }
}

pub fn polling_warning(status: StatusCode) -> Problem {
    Problem::new(
        format!(
            "it refuses subscriptions with {}, so its values are polled and it gives no alarms",
            name(without_flags(status))
        ),
        "A change between two polls is not seen. Set `sampling` to what the device can answer",
    )
}

/// Without a `refusal`, the server has accepted the base fields of events but not the full filter.
pub fn events_warning(refusal: Option<Refusal>) -> Problem {
    let Some(refusal) = refusal else {
        let summary = "it refuses the event filter for alarms, so its events arrive without alarm states";
        return Problem::new(
            summary,
            "See the server's own log. Until then no event counts as raised or cleared",
        );
    };
    let cause = match refusal {
        Refusal::Status(status) => format!("the server refuses them with {}", name(without_flags(status))),
        other => other.message(),
    };
    let remedy = "They are tried again. Let this login receive events, or set `alarms = false`";
    Problem::new(format!("its alarms and events are not collected: {cause}"), remedy)
}

pub fn skew_warning(skew_millis: i64) -> Option<Problem> {
    (skew_millis.abs() > SKEW_TOLERANCE_MILLIS).then(|| {
        let way = if skew_millis > 0 { "ahead of" } else { "behind" };
        Problem::new(
            format!("its clock is {:.0} s {way} ours", skew_millis.abs() as f64 / 1000.0),
            "Give both the same time source; until then its timestamps are corrected",
        )
    })
}
