//! What the collector knows of its servers and tags, for `status`, metrics and `get_data_health`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::series::{TagIx, Time};

#[derive(Clone, Debug, Default)]
pub struct Health {
    pub servers: Vec<ServerHealth>,
    /// They are sorted by tag. A tag may have several.
    pub tag_problems: Vec<TagProblem>,
    /// When our own OPC UA certificate expires, once there is one.
    pub certificate_expires: Option<Time>,
    /// Warnings that concern no single server, such as our certificate expiring soon.
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServerState {
    Connecting,
    Connected,
    Stale,
    Disconnected,
    Unused,
}

impl std::fmt::Display for ServerState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerHealth {
    pub name: String,
    /// `Connecting` lasts until the first attempt ends. `Stale` means connected, with a heartbeat that has stopped
    /// changing. `Unused` is a server that the model does not name.
    pub state: ServerState,
    pub since: Time,
    /// Positive when the server's clock is ahead of ours.
    pub clock_skew_seconds: Option<f64>,
    /// Why it is disconnected or stale.
    pub problem: Option<Problem>,
    /// Problems that do not stop values from arriving.
    pub warnings: Vec<Problem>,
    /// The policy and mode in use, such as `Basic256Sha256, sign-and-encrypt`.
    pub security: Option<String>,
    pub on_standby: bool,
    pub certificate_expires: Option<Time>,
    pub counters: Counters,
}

/// Counters since this process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    pub values: u64,
    pub connections: u64,
    /// Lost responses that Republish brought back.
    pub republished: u64,
    /// Monitored item queues that overflowed on the server, and lost responses that it no longer had.
    pub overflows: u64,
    pub replaced_timestamps: u64,
    pub backfilled_values: u64,
    pub alarm_events: u64,
}

/// A problem with two descriptions: a summary for agents, and the detail for the engineer at the appliance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// It is in our own words, with no address, path, user name or text from a server. Only this may leave the plant.
    pub summary: String,
    /// The summary and its cause, safe to print in a terminal.
    pub detail: String,
    pub remedy: String,
}

impl Problem {
    pub fn new(summary: impl Into<String>, remedy: impl Into<String>) -> Problem {
        let summary = summary.into();
        Problem { detail: summary.clone(), summary, remedy: remedy.into() }
    }

    /// Puts the server's name before the detail.
    pub fn of_server(self, name: &str) -> Problem {
        Problem { detail: format!("server {name}: {}", self.detail), ..self }
    }

    /// Appends a cause to the detail. The summary does not get it, so it never leaves the appliance.
    pub fn because(mut self, cause: impl std::fmt::Display) -> Problem {
        let cause = cause.to_string();
        self.detail += &format!(": {}", crate::text::excerpt(&cause, 400));
        self
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}. {}", self.detail, self.remedy)
    }
}

impl std::error::Error for Problem {}

#[derive(Clone, Debug, PartialEq)]
pub struct TagProblem {
    pub tag: TagIx,
    pub kind: TagProblemKind,
    /// Safe to show to agents, because it names no address or node.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TagProblemKind {
    NotCollected,
    OverServerLimit,
    WrongShape,
    NamespaceMoved,
    Polled,
    Renumbered,
    TextNotUtf8,
    FilterRefused,
    SamplingRevised,
    QueueCut,
    TimestampReplaced,
    Disagreement,
}

impl TagProblemKind {
    /// Whether the tag has no value because of it.
    pub fn stops_values(self) -> bool {
        matches!(self, Self::NotCollected | Self::OverServerLimit | Self::WrongShape)
    }
}
