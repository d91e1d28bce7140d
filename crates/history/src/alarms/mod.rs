//! The log of the control system's own alarms and events.

mod clock_step;
mod coverage;
mod log;
mod new_event;
mod query;
mod raised;
mod standing;
#[cfg(test)]
mod standing_tests;
mod tables;

pub use coverage::Span;
pub use log::AlarmLog;
pub use new_event::{Entry, NewEvent};
pub use query::{AlarmPage, AlarmQuery};
pub use raised::RaisedAlarms;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use standing::{ConditionScan, StandingAlarm, StandingAlarms};
use tagbridge_core::series::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlarmChange {
    Raised,
    Acknowledged,
    Cleared,
    /// Any other change of an alarm, such as a new severity, a comment or a new branch.
    Updated,
    /// An event that is no alarm, and so has no state.
    Event,
}

/// A stored alarm event. All of its text comes from a server, so it is untrusted, although it is limited in length and
/// has no control characters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlarmEvent {
    /// Ids rise in the order of storing and are never reused, so one can serve as a cursor.
    pub id: i64,
    pub time: Time,
    pub server: String,
    /// `None` when the source belongs to no asset of the model.
    pub asset_id: Option<String>,
    /// The tag whose node is the source or the alarm's input, if there is one.
    pub tag: Option<String>,
    pub source: String,
    pub condition: Option<String>,
    pub change: AlarmChange,
    /// The OPC UA severity, from 1 to 1,000.
    pub severity: u16,
    pub message: String,
    pub active: Option<bool>,
    pub acknowledged: Option<bool>,
}
