//! The messages between a relay and an appliance's outbox.
//!
//! The relay calls `wait` until an item is ready, takes it with `lease`, and says what happened with `report`.
//! Waiting takes no lease, so a relay that dies while it waits delays nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tagbridge_model::config::{DraftKind, RecordKind};

use super::drafts::Decision;
use crate::access::{Caller, TraceId};

/// Each destination has a queue of its own, so that one that is down delays no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    Events,
    Drafts(DraftKind),
    Records(RecordKind),
    Partners,
}

impl Queue {
    pub fn all() -> impl Iterator<Item = Queue> {
        let systems =
            DraftKind::ALL.map(Queue::Drafts).into_iter().chain(RecordKind::ALL.map(Queue::Records));
        systems.chain([Queue::Events, Queue::Partners])
    }

    /// Its name in the path `/courier/NAME/…`.
    pub fn name(self) -> &'static str {
        match self {
            Queue::Events => "events",
            Queue::Drafts(DraftKind::WorkRequest) => "drafts",
            Queue::Drafts(kind) => kind.name(),
            Queue::Records(kind) => kind.name(),
            Queue::Partners => "partners",
        }
    }

    /// Whether a tool call waits for each item's answer. Such items are kept in memory only, and never sent twice.
    pub fn is_request(self) -> bool {
        matches!(self, Queue::Records(_) | Queue::Partners)
    }

    /// What messages and audit records call one of its items.
    pub fn item(self) -> &'static str {
        match self {
            Queue::Events => "event",
            Queue::Drafts(_) => "draft",
            Queue::Records(_) => "query",
            Queue::Partners => "question",
        }
    }

    /// What messages call its destination.
    pub fn destination(self) -> &'static str {
        match self {
            Queue::Events => "the webhook",
            Queue::Drafts(DraftKind::WorkRequest) | Queue::Records(RecordKind::WorkOrders) => "the CMMS",
            Queue::Drafts(DraftKind::Deviation) => "the quality system",
            Queue::Drafts(DraftKind::ScheduleChange) | Queue::Records(RecordKind::ProductionOrders) => {
                "the planning system"
            }
            Queue::Drafts(DraftKind::Requisition) => "the purchasing system",
            Queue::Partners => "the partner",
        }
    }

    /// Returns the only caller that may take items from this queue. No token can authenticate as one of these callers.
    pub fn relay(self) -> Caller {
        match self {
            Queue::Events => Caller::webhook(),
            Queue::Drafts(DraftKind::WorkRequest) => Caller::cmms(),
            _ => Caller::agent("relay:systems"),
        }
    }
}

/// The body of `wait` and of `lease`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Poll {
    /// How long to wait, or to hold the lease.
    pub duration: Duration,
    /// Set if the relay can read the status of delivered drafts: the least time between two reads of one.
    #[serde(default)]
    pub follow_every: Option<Duration>,
    /// It is set if sending a draft twice could create a duplicate. If the relay does not report, the draft then waits
    /// this long after the lease has ended.
    #[serde(default)]
    pub wait_if_unreported: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub lease: u64,
    /// The id stays the same if the item is sent again.
    pub id: String,
    pub trace_id: TraceId,
    pub body: Value,
    /// Set for a draft that is already delivered. The relay then reads this record's status, and posts nothing.
    #[serde(default)]
    pub reference: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeliveryReport {
    pub lease: u64,
    pub receipt: Receipt,
}

/// Agents read `why`, so it names no address and repeats nothing of the destination's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Receipt {
    Delivered {
        reference: Option<String>,
    },
    /// The destination objects to this one item.
    Rejected {
        why: String,
    },
    Failed {
        why: String,
        retry_after: Option<Duration>,
        /// The HTTP status, if the destination answered.
        #[serde(default)]
        status: Option<u16>,
    },
    /// A delivered draft's status. It has no decision while it waits for a person.
    Status(Option<Decision>),
    /// A [`RecordsAnswer`] or a [`PartnerAnswer`].
    Answered(Value),
}

/// The body of an item in a [`Queue::Records`].
#[derive(Debug, Serialize, Deserialize)]
pub struct RecordsQuery {
    /// The values for the request's placeholders.
    pub values: Map<String, Value>,
    pub offset: usize,
    pub limit: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RecordsAnswer {
    pub system: String,
    pub records: Vec<Map<String, Value>>,
    pub has_more: bool,
}

/// The body of an item in [`Queue::Partners`].
#[derive(Debug, Serialize, Deserialize)]
pub struct PartnerQuestion {
    pub partner: String,
    /// The partner's own ids for a task that has begun, and for its context.
    pub task: Option<(String, String)>,
    /// Without a text, the relay only reads the task.
    pub text: Option<String>,
    pub evidence: Option<Value>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PartnerAnswer {
    pub task: Option<(String, String)>,
    /// A2A's name for it, in lower case: `working`, `input_required`, `completed` and so on.
    pub state: String,
    pub parts: Vec<String>,
    pub is_cut_short: bool,
}
