//! The plant's time zone, production day and shifts.

use std::sync::Arc;

use jiff::civil::{self, Weekday};
use jiff::tz::TimeZone;

#[derive(Clone, Debug, PartialEq)]
pub struct Calendar {
    pub zone: TimeZone,
    pub day_starts: civil::Time,
    /// In order of their start. No two overlap.
    pub shifts: Vec<Shift>,
}

impl Calendar {
    /// The name for time that is in no shift.
    pub const UNSCHEDULED: &str = "unscheduled";

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shift {
    pub name: Arc<str>,
    pub start: civil::Time,
    /// If this is not after `start`, the shift ends on the next day.
    pub end: civil::Time,
    /// The days on which it starts, Monday first.
    pub days: [bool; 7],
}

impl Shift {
    pub fn starts_on(&self, day: Weekday) -> bool {
        self.days[day.to_monday_zero_offset() as usize]
    }

    pub fn ends_next_day(&self) -> bool {
        self.end <= self.start
    }
}
