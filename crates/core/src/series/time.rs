//! Moments in UTC, to the millisecond, and windows between them.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{Timestamp, civil};
use serde::{Deserialize, Serialize};

/// Milliseconds since 1970 in UTC.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
pub struct Time(i64);

/// Why a local date and time does not correspond to exactly one moment.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LocalTimeError {
    #[error(
        "{local} is ambiguous in plant time, because the clocks went back and it occurs twice; \
         write {local}{first} or {local}{second}",
        first = rfc3339_offset(*first), second = rfc3339_offset(*second)
    )]
    Ambiguous { local: civil::DateTime, first: Offset, second: Offset },
    #[error("{0} does not exist in plant time, because the clocks went forward past it")]
    Skipped(civil::DateTime),
    #[error("{0} is out of range")]
    OutOfRange(civil::DateTime),
}

fn rfc3339_offset(offset: Offset) -> String {
    let minutes = offset.seconds().abs() / 60;
    format!("{}{:02}:{:02}", if offset.is_negative() { '-' } else { '+' }, minutes / 60, minutes % 60)
}

impl Time {
    pub const MIN: Time = Time(i64::MIN / 4);
    pub const MAX: Time = Time(i64::MAX / 4);

    pub const fn from_millis(millis: i64) -> Time {
        Time(millis)
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    pub fn plus_millis(self, millis: i64) -> Time {
        Time(self.0.saturating_add(millis))
    }

    /// The result is negative if `earlier` is in fact later.
    pub fn millis_since(self, earlier: Time) -> i64 {
        self.0.saturating_sub(earlier.0)
    }

    /// The moment at which the plant's clocks read `local`, if there is exactly one.
    pub fn from_local(local: civil::DateTime, zone: &TimeZone) -> Result<Time, LocalTimeError> {
        match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => {
                offset.to_timestamp(local).map(Time::from).map_err(|_| LocalTimeError::OutOfRange(local))
            }
            AmbiguousOffset::Fold { before, after } => {
                Err(LocalTimeError::Ambiguous { local, first: before, second: after })
            }
            AmbiguousOffset::Gap { .. } => Err(LocalTimeError::Skipped(local)),
        }
    }

    /// A time outside the years -9999 to 9999 is clamped to them.
    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(if self.0 < 0 {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        })
    }

    /// Formats the time as RFC 3339 with the zone's offset. Milliseconds are shown unless they are zero.
    pub fn in_zone(self, zone: &TimeZone) -> String {
        let moment = self.timestamp();
        let shown = moment.display_with_offset(zone.to_offset(moment));
        if self.0 % 1000 == 0 { shown.to_string() } else { format!("{shown:.3}") }
    }
}

impl From<Timestamp> for Time {
    fn from(moment: Timestamp) -> Time {
        Time(moment.as_millisecond())
    }
}

fn whole_millis(length: Duration) -> i64 {
    i64::try_from(length.as_millis()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, length: Duration) -> Time {
        self.plus_millis(whole_millis(length))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;
    fn sub(self, length: Duration) -> Time {
        self.plus_millis(-whole_millis(length))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.timestamp())
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The time from `start` up to, but not including, `end`. It is never of negative length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    start: Time,
    end: Time,
}

impl Window {
    /// An `end` before `start` gives the empty window at `start`.
    #[inline]
    pub fn new(start: Time, end: Time) -> Window {
        Window { start, end: end.max(start) }
    }

    pub fn start(self) -> Time {
        self.start
    }

    pub fn end(self) -> Time {
        self.end
    }

    pub fn millis(self) -> i64 {
        self.end.millis_since(self.start)
    }

    pub fn seconds(self) -> f64 {
        self.millis() as f64 / 1000.0
    }

    /// The window of the same length that is `millis` later.
    pub fn moved_by(self, millis: i64) -> Window {
        Window::new(self.start.plus_millis(millis), self.end.plus_millis(millis))
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    #[inline]
    pub fn contains(self, time: Time) -> bool {
        self.start <= time && time < self.end
    }

    #[inline]
    pub fn covers(self, other: Window) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// Whether a part of `other` lies inside this, and a part outside.
    #[inline]
    pub fn cuts(self, other: Window) -> bool {
        !self.covers(other) && self.overlap(other).is_some()
    }

    /// The time that lies in both, if there is any.
    #[inline]
    pub fn overlap(self, other: Window) -> Option<Window> {
        let shared = Window::new(self.start.max(other.start), self.end.min(other.end));
        (!shared.is_empty()).then_some(shared)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin(local: &str) -> Result<Time, LocalTimeError> {
        Time::from_local(local.parse().unwrap(), &TimeZone::get("Europe/Berlin").unwrap())
    }

    #[test]
    fn a_local_time_in_the_repeated_hour_offers_both_offsets() {
        let message = berlin("2027-10-31T02:30").unwrap_err().to_string();
        assert!(message.contains("2027-10-31T02:30:00+02:00 or 2027-10-31T02:30:00+01:00"), "{message}");
    }

    #[test]
    fn a_local_time_in_the_skipped_hour_does_not_exist() {
        assert!(matches!(berlin("2027-03-28T02:30"), Err(LocalTimeError::Skipped(_))));
    }

    #[test]
    fn a_time_prints_with_the_plants_offset_and_only_a_needed_fraction() {
        let (zone, time) = (TimeZone::get("Europe/Berlin").unwrap(), berlin("2027-07-01T06:00").unwrap());
        assert_eq!(time.in_zone(&zone), "2027-07-01T06:00:00+02:00");
        assert_eq!(time.plus_millis(50).in_zone(&zone), "2027-07-01T06:00:00.050+02:00");
    }
}
