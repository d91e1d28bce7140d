//! Times and windows as callers write them.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan, civil};
use tagbridge_analysis::calendar::DAY;
use tagbridge_core::series::{Time, Window};
use tagbridge_model::toml_file::parse_duration;

use crate::ToolError;

pub const TIME_FORMS: &str = "RFC 3339, plant-local time with no offset, `now`, or a time ago such as `-8h`";

/// Times must lie between 1970 and 2200. That is wide enough for any plant, and far from the range in which date
/// arithmetic overflows.
pub(crate) const VALID_MILLIS: std::ops::Range<i64> = 0..7_258_118_400_000;

/// Parses a time in one of the [`TIME_FORMS`]. The error says what is wrong, without naming the argument.
pub fn parse_time(text: &str, now: Time, zone: &TimeZone) -> Result<Time, String> {
    let text = text.trim();
    let unreadable =
        || format!("{} is not a time. Write {TIME_FORMS}", tagbridge_core::text::backticked(text));
    let time = if let Some(ago) = parse_ago(text) {
        let then = now.timestamp().to_zoned_datetime(zone.clone()).checked_sub(ago);
        then.map_or(Time::MIN, |then| then.timestamp().into())
    } else if let Ok(moment) = text.parse::<Timestamp>() {
        moment.into()
    } else {
        // jiff would ignore a zone in brackets here, and the time would silently be read as plant time.
        let local: civil::DateTime =
            text.parse().ok().filter(|_| !text.contains('[')).ok_or_else(unreadable)?;
        Time::from_local(local, zone).map_err(|cause| cause.to_string())?
    };
    match VALID_MILLIS.contains(&time.millis()) {
        true => Ok(time),
        false => Err(format!("{} is not between 1970 and 2200", tagbridge_core::text::backticked(text))),
    }
}

/// How long before `now` a relative time lies. Returns `None` for any other text.
fn parse_ago(text: &str) -> Option<Span> {
    let lower = text.trim().to_ascii_lowercase();
    match lower.strip_prefix("now").map(str::trim_start) {
        Some("") => Some(Span::new()),
        rest => rest.unwrap_or(&lower).strip_prefix('-')?.trim_start().parse().ok().map(Span::abs),
    }
}

/// Rewrites a relative time so that it keeps the meaning that it had `elapsed_millis` ago. Five seconds later, `-8h`
/// becomes `-8h 5000ms`. Returns `None` for any other text.
pub fn relative_time_after(text: &str, elapsed_millis: i64) -> Option<String> {
    let ago = parse_ago(text)?;
    let ago = ago.try_milliseconds(ago.get_milliseconds().checked_add(elapsed_millis)?).ok()?;
    Some(format!("-{ago:#}"))
}

/// Parses a duration such as `90s` into milliseconds. `argument` is the argument's name, for the error message.
pub(crate) fn parse_millis(argument: &str, text: &str) -> Result<i64, ToolError> {
    let length = if text.trim() == "0" { Some(std::time::Duration::ZERO) } else { parse_duration(text) };
    length.and_then(|length| i64::try_from(length.as_millis()).ok()).ok_or_else(|| {
        let text = tagbridge_core::text::backticked(text);
        ToolError::invalid(format!(
            "`{argument}`: {text} is not a length of time. Write a number with ms, s, min, h or d, such as `90s`."
        ))
    })
}

/// The longest window that a tool takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxWindow {
    Week,
    Year,
    TenYears,
}

impl MaxWindow {
    pub fn days(self) -> i64 {
        match self {
            MaxWindow::Week => 7,
            MaxWindow::Year => 366,
            MaxWindow::TenYears => 3653,
        }
    }

    /// A week with a clock change has 169 hours, so days count as calendar days or as 24 hours, whichever allows more.
    pub fn allows(self, window: Window, zone: &TimeZone) -> bool {
        let by_calendar =
            window.start().timestamp().to_zoned_datetime(zone.clone()).checked_add(self.days().days());
        window.millis() <= self.days() * DAY
            || by_calendar.is_ok_and(|last| window.end() <= last.timestamp().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin() -> TimeZone {
        TimeZone::get("Europe/Berlin").unwrap()
    }

    fn read(text: &str) -> Result<Time, String> {
        parse_time(text, "2027-11-01T11:00:00Z".parse::<Timestamp>().unwrap().into(), &berlin())
    }

    #[test]
    fn every_form_names_the_expected_moment() {
        for (text, moment) in [
            ("now", "2027-11-01T12:00:00+01:00"),
            ("-8h", "2027-11-01T04:00:00+01:00"),
            ("NOW - 1h30m", "2027-11-01T10:30:00+01:00"),
            ("-7d", "2027-10-25T12:00:00+02:00"),
            ("2027-07-01T03:10:00.25Z", "2027-07-01T05:10:00.250+02:00"),
            ("2027-07-01 03:10", "2027-07-01T03:10:00+02:00"),
            ("2027-07-01", "2027-07-01T00:00:00+02:00"),
        ] {
            assert_eq!(read(text).unwrap().in_zone(&berlin()), moment, "{text}");
        }
    }

    #[test]
    fn a_relative_time_is_moved_back_by_the_time_that_has_elapsed() {
        for text in ["now", "-8h", "NOW - 1h30m", "-7d", "-1mo", "-P1W", "-1.5s"] {
            let moved = relative_time_after(text, 61_250).unwrap();
            assert_eq!(read(&moved), Ok(read(text).unwrap().plus_millis(-61_250)), "{moved}");
        }
        assert_eq!(relative_time_after("2027-07-01", 61_250), None);
    }

    #[test]
    fn what_is_no_single_moment_is_refused_with_the_reason() {
        for (text, says) in [
            ("yesterday", "is not a time"),
            ("8h", "is not a time"),
            ("2027-07-01T03:10[America/Chicago]", "is not a time"),
            ("2027-10-31T02:30", "ambiguous"),
            ("2027-03-28T02:30", "does not exist"),
            ("-9000y", "between 1970 and 2200"),
        ] {
            assert!(read(text).unwrap_err().contains(says), "{text}");
        }
    }

    #[test]
    fn a_week_is_169_hours_only_across_the_clock_change() {
        let allows = |start, end| {
            MaxWindow::Week.allows(Window::new(read(start).unwrap(), read(end).unwrap()), &berlin())
        };
        assert!(allows("-7d", "now") && allows("-169h", "now") && !allows("-170h", "now"));
        assert!(allows("2027-07-01", "2027-07-08") && !allows("2027-07-01", "2027-07-08T00:00:01"));
    }
}
