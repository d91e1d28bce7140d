//! The tools that describe the plant's assets and their present state.

pub mod describe_asset;
pub mod find_assets;
pub mod get_alarm_events;
pub mod get_alarm_summary;
pub mod get_current_values;
pub mod get_data_health;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use tagbridge_analysis::calendar::recent_shifts;

use super::{Context, Entry};

pub(super) fn tools() -> Vec<Entry> {
    vec![
        Entry::of::<find_assets::FindAssets>(),
        Entry::of::<describe_asset::DescribeAsset>(),
        Entry::of::<get_current_values::GetCurrentValues>(),
        Entry::of::<get_alarm_events::GetAlarmEvents>(),
        Entry::of::<get_alarm_summary::GetAlarmSummary>(),
        Entry::of::<get_data_health::GetDataHealth>(),
    ]
}

// The plant's present time and its recent shifts, which an agent needs to turn "last night" into a window.
#[derive(Serialize, JsonSchema)]
pub struct Present {
    pub now: String,
    pub timezone: String,
    /// Latest first.
    pub recent_shifts: Vec<Shift>,
}

#[derive(Serialize, JsonSchema)]
pub struct Shift {
    pub name: Arc<str>,
    pub start: String,
    pub end: String,
}

impl Context<'_> {
    fn present(&self) -> Present {
        let calendar = self.calendar();
        let shifts = recent_shifts(calendar, self.now, (2 * calendar.shifts.len()).clamp(4, 12)).into_iter();
        Present {
            now: self.stamp(self.now),
            timezone: calendar.zone_name().into(),
            recent_shifts: shifts
                .map(|(name, window)| Shift {
                    name,
                    start: self.stamp(window.start()),
                    end: self.stamp(window.end()),
                })
                .collect(),
        }
    }
}
