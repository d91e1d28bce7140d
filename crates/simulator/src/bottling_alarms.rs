//! The alarms in the demo plant's week: one for each stop, an alarm flood at the pump's trip, a chattering alarm and a
//! standing alarm.

use tagbridge_core::series::{Time, Window};

use super::bottling::{Bottling, DAY, HOUR, MINUTE, PUMP_TRIPPED, SECOND};

pub struct DemoAlarm {
    pub asset_id: String,
    pub condition: &'static str,
    pub message: &'static str,
    pub severity: u16,
    pub raised: Time,
    /// This is `None` if the alarm is still active.
    pub cleared: Option<Time>,
}

/// What follows from the feed pump's trip: the asset, the condition, the message and the severity.
const AFTER_THE_TRIP: [(&str, &str, &str, u16); 11] = [
    ("P-2301", "Tripped", "Pump tripped on vibration", 900),
    ("P-2301", "FlowLow", "Discharge flow low", 500),
    ("P-2301", "PressureLow", "Discharge pressure low", 500),
    ("XV-2302", "Closed", "Inlet valve closed on interlock", 300),
    ("M-2401", "Interlocked", "Filler drive interlocked", 500),
    ("M-2401", "SpeedLow", "Filler speed low", 300),
    ("TK-2201", "LevelRising", "Buffer level rising", 300),
    ("LINE-2", "BowlLevelLow", "Filler bowl level low", 500),
    ("LINE-2", "InfeedBackedUp", "Bottles backed up at the infeed", 300),
    ("LINE-2", "CapperStarved", "No bottles at the capper", 200),
    ("LINE-2", "LabellerStarved", "No bottles at the labeller", 200),
];

impl Bottling {
    /// The time that its history covers.
    pub fn week(&self) -> Window {
        self.week
    }

    /// The alarms that were raised in the week.
    pub fn alarms(&self) -> Vec<DemoAlarm> {
        let mut alarms = Vec::new();
        let mut add = |asset_id: &str, condition, message, severity, raised: Time, cleared: Time| {
            let cleared = Some(cleared).filter(|time| self.week.contains(*time));
            let alarm =
                DemoAlarm { asset_id: asset_id.into(), condition, message, severity, raised, cleared };
            alarms.extend(self.week.contains(raised).then_some(alarm));
        };
        for (line, stop) in self.lines.iter().flat_map(|line| line.stops.iter().map(move |stop| (line, stop)))
        {
            let (condition, message, severity) = match stop.code {
                PUMP_TRIPPED => ("Aborted", "Line aborted", 900),
                11 => ("Starved", "No bottles at the infeed", 400),
                12 => ("Blocked", "Outfeed blocked", 400),
                _ => ("LabelsOut", "Label roll empty", 300),
            };
            let asset_id = format!("LINE-{}", line.number);
            add(&asset_id, condition, message, severity, stop.window.start(), stop.window.end());
        }
        let (tripped, restarted) = (self.trip.start(), self.trip.end());
        add("P-2301", "VibrationHigh", "Vibration high", 700, tripped.plus_millis(-70 * MINUTE), tripped);
        for ((asset_id, condition, message, severity), n) in AFTER_THE_TRIP.into_iter().zip(0..) {
            add(asset_id, condition, message, severity, tripped.plus_millis(n * 9 * SECOND), restarted);
        }
        for (day, n) in (0..7).flat_map(|day| (0..8).map(move |n| (day, n))) {
            let raised = self.week.start().plus_millis(day * DAY + 5 * HOUR + n * 12 * SECOND);
            add("K-0101", "DrainOpen", "Condensate drain open", 200, raised, raised.plus_millis(4 * SECOND));
        }
        let raised = self.week.start().plus_millis(3 * DAY);
        add("K-0101", "FilterDirty", "Intake filter needs changing", 300, raised, Time::MAX);
        alarms
    }
}
