//! Events: excursions, state changes, alarms and lost servers. Each is raised once, stored in order, and found by
//! the same arithmetic as the tools use.

mod cursor;
mod detector;
mod log;
mod saved_map;
#[cfg(test)]
mod tests;
mod throttle;
mod watcher;

pub use cursor::{Cursor, CursorKey};
pub use log::{EventLog, StoredEvent};
use serde::{Deserialize, Serialize};
use tagbridge_analysis::{LevelPassed, LimitState};
use tagbridge_core::series::{Extreme, Time};
use tagbridge_history::alarms::AlarmEvent;
use tagbridge_history::renames::Renames;
pub use watcher::{CollectionHealth, EventSources, Watcher};

/// Stored as JSON, so a field that is added needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// When it happened, which is a little before it was raised.
    pub time: Time,
    pub subject: Subject,
    pub what: EventData,
}

/// What an event is about, which decides who may see it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Subject {
    /// `through` names the other assets whose values went into it.
    Asset {
        id: String,
        through: Vec<String>,
    },
    Server(String),
    /// An alarm whose source is no asset.
    Plant,
}

impl Subject {
    /// Replaces each former asset id with the present one. Returns whether there was one.
    pub fn rename(&mut self, renames: &Renames) -> bool {
        let Subject::Asset { id, through } = self else { return false };
        let mut has_changed = false;
        for id in std::iter::once(id).chain(through) {
            if let Some(asset) = renames.get(id) {
                (*id, has_changed) = (asset.id.to_string(), true);
            }
        }
        has_changed
    }

    /// Adds the assets that `other` depends on.
    fn join(&mut self, other: &Subject) {
        if let (Subject::Asset { through, .. }, Subject::Asset { through: more, .. }) = (self, other) {
            for id in more {
                if !through.contains(id) {
                    through.push(id.clone());
                }
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EventData {
    ExcursionStarted(ExcursionSoFar),
    ExcursionWorsened(ExcursionSoFar),
    ExcursionEnded(ExcursionSoFar),
    StateChanged { tag: String, from: String, to: String, reason: Option<String>, after_gap: bool },
    Alarm(AlarmEvent),
    ServerLost { problem: Option<String> },
    ServerBack,
    HeldBack { of: EventClass, count: u64, since: Time },
}

/// An excursion up to the time of its event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExcursionSoFar {
    pub tag: String,
    pub unit: Option<String>,
    pub level: LimitState,
    pub limit: Option<f64>,
    pub start: Time,
    pub peak: Extreme,
    /// The time past each limit. It is filled in only once the whole excursion is known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<LevelPassed>,
}

/// Each class has its own limit per minute, so that the state changes of a chattering valve cannot suppress the
/// excursions of the same asset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventClass {
    Excursions,
    StateChanges,
    Alarms,
    ServerChanges,
}

impl Event {
    pub fn type_name(&self) -> &'static str {
        match self.what {
            EventData::ExcursionStarted(_) => "excursion_started",
            EventData::ExcursionWorsened(_) => "excursion_worsened",
            EventData::ExcursionEnded(_) => "excursion_ended",
            EventData::StateChanged { .. } => "state_changed",
            EventData::Alarm(_) => "alarm",
            EventData::ServerLost { .. } => "server_lost",
            EventData::ServerBack => "server_back",
            EventData::HeldBack { .. } => "held_back",
        }
    }

    fn class(&self) -> EventClass {
        match self.what {
            EventData::ExcursionStarted(_)
            | EventData::ExcursionWorsened(_)
            | EventData::ExcursionEnded(_) => EventClass::Excursions,
            EventData::StateChanged { .. } => EventClass::StateChanges,
            EventData::Alarm(_) => EventClass::Alarms,
            EventData::ServerLost { .. } | EventData::ServerBack => EventClass::ServerChanges,
            EventData::HeldBack { of, .. } => of,
        }
    }

    /// A key that is equal for two detections of one occurrence, so that it is stored once.
    fn identity(&self) -> String {
        let which = match &self.what {
            EventData::ExcursionStarted(excursion) | EventData::ExcursionEnded(excursion) => {
                format!("{} {}", excursion.tag, excursion.level.is_low())
            }
            EventData::ExcursionWorsened(excursion) => format!("{} {}", excursion.tag, excursion.level),
            EventData::StateChanged { tag, .. } => tag.clone(),
            EventData::Alarm(alarm) => alarm.id.to_string(),
            EventData::HeldBack { of, .. } => serde_json::json!(of).to_string(),
            EventData::ServerLost { .. } | EventData::ServerBack => String::new(),
        };
        serde_json::json!([self.time, self.type_name(), self.subject, which]).to_string()
    }
}
