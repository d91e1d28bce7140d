//! Hours, shifts, days and round buckets in plant time, across clock changes.

use std::sync::Arc;

use jiff::civil;
use jiff::tz::{AmbiguousOffset, TimeZone};
use tagbridge_core::series::{Time, Window};
use tagbridge_model::Calendar;

pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// These are the widths that buckets can have. Each divides a day, so that its multiples fall on the same clock times
/// every day.
#[rustfmt::skip]
const ROUND_WIDTHS: [i64; 27] = [
    1, 2, 5, 10, 20, 50, 100, 200, 500,
    SECOND, 2 * SECOND, 5 * SECOND, 10 * SECOND, 15 * SECOND, 30 * SECOND,
    MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, 30 * MINUTE,
    HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY,
];

/// Returns the latest multiple of `millis` in UTC that is not after `time`.
pub(crate) fn round_down(time: Time, millis: i64) -> Time {
    time.plus_millis(-time.millis().rem_euclid(millis))
}

/// Returns the earliest multiple of `millis` in UTC that is not before `time`.
pub(crate) fn round_up(time: Time, millis: i64) -> Time {
    time.plus_millis((-time.millis()).rem_euclid(millis))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum By {
    Hour,
    Shift,
    Day,
    Week,
    Month,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Period {
    pub window: Window,
    pub shift: Option<Arc<str>>,
}

/// Periods that cover the window exactly. The first and last are cut to it.
pub fn periods(calendar: &Calendar, window: Window, by: By) -> Vec<Period> {
    let whole = match by {
        By::Hour => aligned(&calendar.zone, window, HOUR).collect(),
        By::Day => from_day_starts(calendar, window, 1, |_| true),
        By::Week => from_day_starts(calendar, window, 7, |date| date.weekday() == civil::Weekday::Monday),
        By::Month => from_day_starts(calendar, window, 31, |date| date.day() == 1),
        By::Shift => return shifts_and_rest(calendar, window),
    };
    let cut = |period: Window| Some(Period { window: period.overlap(window)?, shift: None });
    whole.into_iter().filter_map(cut).collect()
}

/// Up to `max_count` whole shifts that have begun by `now`, the latest first. The first may still be running.
pub fn recent_shifts(calendar: &Calendar, now: Time, max_count: usize) -> Vec<(Arc<str>, Window)> {
    // Every shift runs at least once a week.
    let since = now.plus_millis(-7 * DAY * max_count as i64);
    let mut found = Vec::new();
    for date in dates(&calendar.zone, Window::new(since, now)).into_iter().rev() {
        found.extend(shifts_on(calendar, date).rev().filter(|(_, shift)| shift.start() <= now));
        if found.len() >= max_count {
            break;
        }
    }
    found.truncate(max_count);
    found
}

/// Returns the narrowest round width at which at most `max_count` buckets cover the window, and those buckets. They are
/// not cut to the window. If even days give too many, the window is its own single bucket.
pub fn buckets(zone: &TimeZone, window: Window, max_count: usize) -> (i64, Vec<Window>) {
    buckets_of(ROUND_WIDTHS.into_iter(), zone, window, max_count)
}

/// Like [`buckets`], but they are at least `min_width` wide, and for a long window may be several days wide.
pub fn long_buckets(zone: &TimeZone, window: Window, max_count: usize, min_width: i64) -> (i64, Vec<Window>) {
    let days = [2, 3, 5, 7, 10, 14, 20, 30, 45, 60, 90, 180, 365, 730].map(|days| days * DAY);
    let widths = ROUND_WIDTHS.into_iter().chain(days).filter(|width| *width >= min_width);
    buckets_of(widths, zone, window, max_count)
}

/// At most `max_count` buckets of a round width, counted from the window's start. The last one is cut to the window.
pub fn buckets_from_start(window: Window, max_count: usize, min_width: i64) -> (i64, Vec<Window>) {
    let least = ((window.millis() - 1) / max_count as i64 + 1).max(min_width);
    let width =
        ROUND_WIDTHS.into_iter().find(|width| *width >= least).unwrap_or(((least - 1) / DAY + 1) * DAY);
    let bucket = |n| {
        Window::new(window.start(), window.start().plus_millis(width)).moved_by(n * width).overlap(window)
    };
    (width, (0..).map_while(bucket).collect())
}

fn buckets_of(
    widths: impl Iterator<Item = i64>,
    zone: &TimeZone,
    window: Window,
    max_count: usize,
) -> (i64, Vec<Window>) {
    let fitting = |width: i64| {
        let found: Vec<_> = aligned(zone, window, width).take(max_count + 1).collect();
        (found.len() <= max_count).then_some((width, found))
    };
    let plausible = |width: &i64| window.millis() / width <= max_count as i64;
    widths.filter(plausible).find_map(fitting).unwrap_or((window.millis(), vec![window]))
}

/// The whole periods, between multiples of `width` on the plant's clock, that touch the window.
pub(super) fn aligned(zone: &TimeZone, window: Window, width: i64) -> impl Iterator<Item = Window> {
    let mut start = window.start().plus_millis(-2 * width - HOUR.min(width));
    start = next_multiple(zone, start, width);
    let following = std::iter::from_fn(move || {
        let period = Window::new(start, next_multiple(zone, start, width));
        start = period.end();
        Some(period)
    });
    following
        .skip_while(move |period| period.end() <= window.start())
        .take_while(move |period| period.start() < window.end())
}

/// Returns the first moment after `after` at which the plant's clock reads a multiple of `width`, or is set forward
/// past one.
fn next_multiple(zone: &TimeZone, after: Time, width: i64) -> Time {
    let wall_clock =
        |time: Time| time.millis() + i64::from(zone.to_offset(time.timestamp()).seconds()) * SECOND;
    let from = wall_clock(after);
    let wait = width - from.rem_euclid(width);
    let without_change = after.plus_millis(wait);
    if wall_clock(without_change) == from + wait {
        return without_change;
    }
    let Some(change) = zone.following(after.timestamp()).next() else { return without_change };
    let change = Time::from(change.timestamp());
    // When the clocks go back, the repeated hour is a separate period, but it does not start a new day.
    let repeats = width <= HOUR && wall_clock(change).rem_euclid(width) == 0;
    if repeats || wall_clock(change) >= from + wait { change } else { next_multiple(zone, change, width) }
}

/// The first moment at which the clocks read `time` or later on that date. For a time that the clocks skip,
/// that is the moment of the change.
fn first_moment_at(zone: &TimeZone, date: civil::Date, time: civil::Time) -> Option<Time> {
    let local = zone.to_ambiguous_timestamp(date.to_datetime(time));
    let skipped = matches!(local.offset(), AmbiguousOffset::Gap { .. });
    let earlier = local.earlier().ok()?;
    Some(if skipped { zone.following(earlier).next()?.timestamp() } else { earlier }.into())
}

/// The dates on which a day or shift that touches the window can begin, and one more.
fn dates(zone: &TimeZone, window: Window) -> Vec<civil::Date> {
    let date = |time: Time| zone.to_datetime(time.timestamp()).date();
    let last = date(window.end().plus_millis(2 * DAY));
    let first = date(window.start().plus_millis(-2 * DAY));
    std::iter::successors(Some(first), |date| date.tomorrow().ok()).take_while(|date| *date <= last).collect()
}

/// Whole periods of up to `max_days`, which begin when the production day does on the dates that `begins` picks.
fn from_day_starts(
    calendar: &Calendar,
    window: Window,
    max_days: i64,
    begins: fn(&civil::Date) -> bool,
) -> Vec<Window> {
    let wider =
        Window::new(window.start().plus_millis(-max_days * DAY), window.end().plus_millis(max_days * DAY));
    let start = |date| first_moment_at(&calendar.zone, date, calendar.day_starts);
    let starts: Vec<_> = dates(&calendar.zone, wider).into_iter().filter(begins).filter_map(start).collect();
    starts.windows(2).map(|pair| Window::new(pair[0], pair[1])).collect()
}

fn shifts_on(calendar: &Calendar, date: civil::Date) -> impl DoubleEndedIterator<Item = (Arc<str>, Window)> {
    calendar.shifts.iter().filter(move |shift| shift.starts_on(date.weekday())).filter_map(move |shift| {
        let last_date = if shift.ends_next_day() { date.tomorrow().ok()? } else { date };
        let start = first_moment_at(&calendar.zone, date, shift.start)?;
        let window = Window::new(start, first_moment_at(&calendar.zone, last_date, shift.end)?);
        (!window.is_empty()).then(|| (shift.name.clone(), window))
    })
}

/// Divides the window into its shifts and the unscheduled time between them.
fn shifts_and_rest(calendar: &Calendar, window: Window) -> Vec<Period> {
    let (mut found, mut reached) = (Vec::new(), window.start());
    let mut extend_to = |end: Time, name: &Arc<str>| {
        if let Some(window) = Window::new(reached, end).overlap(window) {
            reached = window.end();
            found.push(Period { window, shift: Some(name.clone()) });
        }
    };
    let unscheduled = Calendar::UNSCHEDULED.into();
    for (name, shift) in dates(&calendar.zone, window).into_iter().flat_map(|date| shifts_on(calendar, date))
    {
        extend_to(shift.start(), &unscheduled);
        extend_to(shift.end(), &name);
    }
    extend_to(window.end(), &unscheduled);
    found
}

#[cfg(test)]
mod tests {
    use tagbridge_model::Shift;

    use super::*;

    fn plant(zone: &str, night_days: [bool; 7]) -> Calendar {
        let hour = |hour| civil::Time::new(hour, 0, 0, 0).unwrap();
        let shift = |name: &str, start, end, days| Shift {
            name: name.into(),
            start: hour(start),
            end: hour(end),
            days,
        };
        Calendar {
            zone: TimeZone::get(zone).unwrap(),
            day_starts: hour(6),
            shifts: vec![shift("early", 6, 14, [true; 7]), shift("night", 22, 6, night_days)],
        }
    }

    fn between(calendar: &Calendar, start: &str, end: &str) -> Window {
        let time = |local: &str| Time::from_local(local.parse().unwrap(), &calendar.zone).unwrap();
        Window::new(time(start), time(end))
    }

    fn hours(calendar: &Calendar, start: &str, end: &str, by: By) -> Vec<String> {
        let shown = |period: Period| {
            format!("{}{}", period.shift.as_deref().unwrap_or(""), period.window.seconds() / 3600.0)
        };
        periods(calendar, between(calendar, start, end), by).into_iter().map(shown).collect()
    }

    #[test]
    fn a_night_shift_and_a_day_stretch_and_shrink_with_the_clock() {
        let berlin = plant("Europe/Berlin", [true; 7]);
        assert_eq!(
            hours(&berlin, "2027-03-27T21:00", "2027-03-28T07:00", By::Shift),
            ["unscheduled1", "night7", "early1"]
        );
        assert_eq!(hours(&berlin, "2027-10-30T22:00", "2027-10-31T06:00", By::Shift), ["night9"]);
        assert_eq!(hours(&berlin, "2027-10-30T00:00", "2027-11-01T06:00", By::Day), ["6", "25", "24"]);
        assert_eq!(hours(&berlin, "2027-10-31T01:30", "2027-10-31T04:00", By::Hour), ["0.5", "1", "1", "1"]);
    }

    #[test]
    fn a_shift_belongs_to_the_day_on_which_it_starts() {
        let weekdays = plant("Europe/Berlin", [true, true, true, true, true, false, false]);
        let saturday = hours(&weekdays, "2027-01-02T00:00", "2027-01-03T06:00", By::Shift);
        assert_eq!(saturday, ["night6", "early8", "unscheduled16"]);
        let now = between(&weekdays, "2027-01-03T07:00", "2027-01-03T07:00").start();
        let names: Vec<_> =
            recent_shifts(&weekdays, now, 3).iter().map(|(name, _)| name.to_string()).collect();
        assert_eq!(names, ["early", "early", "night"]);
    }

    #[test]
    fn a_week_is_168_hours_or_169() {
        let berlin = plant("Europe/Berlin", [true; 7]);
        let count = |start, end| buckets(&berlin.zone, between(&berlin, start, end), 200).1.len();
        assert_eq!(count("2027-06-01T00:00", "2027-06-08T00:00"), 168);
        assert_eq!(count("2027-10-28T00:00", "2027-11-04T00:00"), 169);
    }

    #[test]
    fn buckets_tile_any_window_and_start_on_round_readings_or_clock_changes() {
        for zone in
            ["Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe", "America/Havana", "America/Santiago"]
        {
            let zone = TimeZone::get(zone).unwrap();
            for day in 0..365 {
                let start = Time::from_millis(1_798_761_600_123 + day * DAY);
                let window = Window::new(start, start.plus_millis(2 * DAY));
                for max_count in [1, 3, 9, 30, 60] {
                    let (width, found) = buckets(&zone, window, max_count);
                    assert!(found.len() <= max_count && found[0].contains(start));
                    assert!(found.last().unwrap().contains(window.end().plus_millis(-1)));
                    for pair in found.windows(2) {
                        let edge = pair[1].start();
                        let offset =
                            |time: Time| i64::from(zone.to_offset(time.timestamp()).seconds()) * SECOND;
                        assert_eq!(pair[0].end(), edge);
                        let changed = offset(edge) != offset(edge.plus_millis(-1));
                        assert!(changed || (edge.millis() + offset(edge)) % width == 0, "{edge} at {width}");
                    }
                }
            }
        }
    }
}
