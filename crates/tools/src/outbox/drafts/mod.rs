//! Drafts: records that an agent proposes, and that a person releases or declines in another system.
//! Nothing in tagbridge approves or releases one.

mod report;
mod store;
#[cfg(test)]
mod tests;

pub use report::{AgentDrafts, DraftReport};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
pub use store::{DraftRefusal, DraftStore, RetryKey};
use tagbridge_core::series::Time;
use tagbridge_model::config::DraftKind;

use crate::access::TraceId;

/// A draft as the other system gets it. Times are in the plant's zone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    /// It is also the idempotency key of every request that delivers the draft.
    pub draft_id: String,
    #[serde(default)]
    pub kind: DraftKind,
    pub site: String,
    pub asset_id: String,
    pub asset_name: String,
    pub properties: Map<String, Value>,
    pub summary: String,
    pub details: Option<String>,
    pub start: String,
    pub end: String,
    /// Calculated by the appliance, not supplied by the caller.
    pub statistics: Vec<Map<String, Value>>,
    pub agent: String,
    pub user: Option<String>,
    pub trace_id: TraceId,
    pub created: String,
    /// The values of [`DraftKind::own_fields`].
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DraftState {
    Waiting,
    // The system's API refused it. It is offered again from time to time, and delays no other.
    Rejected,
    Delivered,
    Discarded,
    Released,
    Declined,
}

impl DraftState {
    pub fn name(self) -> &'static str {
        ["waiting", "rejected", "delivered", "discarded", "released", "declined"][self as usize]
    }
}

/// What a person did with a draft in the other system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub is_released: bool,
    /// Whether it was declined as wrong, for example as a duplicate.
    pub is_error: bool,
    /// The system's own name for the record's state.
    pub system_state: String,
    pub by: Option<String>,
    /// The time of the decision. A relay sets it only if the system gave one. In a stored decision, it is always set.
    pub at: Option<Time>,
}

impl Decision {
    pub fn state(&self) -> DraftState {
        if self.is_released { DraftState::Released } else { DraftState::Declined }
    }
}

/// A draft, and how far it has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredDraft {
    #[serde(flatten)]
    pub draft: Draft,
    pub state: DraftState,
    /// How often a relay has taken it for delivery.
    pub attempts: u32,
    /// The other system's own id for it.
    pub reference: Option<String>,
    /// Why the latest delivery or status request failed.
    pub problem: Option<String>,
    pub decision: Option<Decision>,
}
