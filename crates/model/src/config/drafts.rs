//! `[drafts]`: limits on the drafts that wait at the appliance for another system.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::toml_file::{Item, Table};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DraftKind {
    #[default]
    WorkRequest,
    Deviation,
    ScheduleChange,
    Requisition,
}

impl DraftKind {
    pub const ALL: [DraftKind; 4] =
        [DraftKind::WorkRequest, DraftKind::Deviation, DraftKind::ScheduleChange, DraftKind::Requisition];

    /// Its name in `relay.toml`, in results and in `drafts.db`.
    pub fn name(self) -> &'static str {
        ["work_request", "deviation", "schedule_change", "requisition"][self as usize]
    }

    /// The fields that a draft of this kind has beside the common ones.
    pub fn own_fields(self) -> &'static [&'static str] {
        match self {
            DraftKind::WorkRequest => &["diagnosis"],
            DraftKind::Deviation => &["batch", "excursions", "total_excursions"],
            DraftKind::ScheduleChange => {
                &["order", "proposed_start", "stops", "total_stops", "total_stop_seconds"]
            }
            DraftKind::Requisition => &["item", "quantity", "needed_by"],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drafts {
    /// The limit on drafts that have not been delivered.
    pub max_waiting: u32,
    /// How long a delivered draft stays listed.
    pub keep: Duration,
}

impl Default for Drafts {
    fn default() -> Drafts {
        Drafts { max_waiting: 1000, keep: Duration::from_secs(90 * 86_400) }
    }
}

impl Drafts {
    pub(super) fn read(table: &Table<'_>) -> Drafts {
        let default = Drafts::default();
        Drafts {
            max_waiting: table
                .read("max_waiting", |item| item.integer(1..=100_000))
                .unwrap_or(default.max_waiting),
            keep: table.read("keep", Item::retention).unwrap_or(default.keep),
        }
    }
}
