//! Reading the time zone, the day and the shifts.

use jiff::civil;
use jiff::tz::TimeZone;

use super::agent_text;
use crate::toml_file::{Item, suggest};
use crate::{Calendar, Shift};

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DAY: i64 = 86_400;
const WEEK: i64 = 7 * DAY;

pub fn zone(item: Item<'_>) -> Option<TimeZone> {
    let name = item.text()?;
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).or_else(|| {
        let all: Vec<_> = jiff::tz::db().available().map(|known| known.to_string()).collect();
        let city = name.rsplit('/').next().unwrap_or(name).replace(' ', "_");
        let same_city =
            all.iter().find(|known| known.rsplit('/').next().is_some_and(|c| c.eq_ignore_ascii_case(&city)));
        let remedy = match same_city
            .map(String::as_str)
            .or_else(|| tagbridge_core::text::closest_match(name, all.iter().map(String::as_str)))
        {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "use a name from the IANA database, such as Europe/Berlin or America/Chicago".into(),
        };
        item.refuse(format_args!("unknown time zone `{name}`"), remedy)
    })
}

pub fn time_of_day(item: Item<'_>) -> Option<civil::Time> {
    let text = item.scalar()?;
    let read = |format| civil::Time::strptime(format, text.trim()).ok();
    let midnight = matches!(text.trim(), "24:00" | "24:00:00").then(civil::Time::midnight);
    midnight.or_else(|| read("%H:%M")).or_else(|| read("%H:%M:%S")).or_else(|| {
        let key = item.key();
        item.refuse(
            format_args!("`{key}` must be a time of day, not \"{text}\""),
            format_args!("write it like {key} = \"22:00\", on the 24-hour clock"),
        )
    })
}

fn weekday(item: Item<'_>) -> Option<usize> {
    let written = item.text()?.to_lowercase();
    DAYS.iter().position(|day| written.len() >= 2 && day.starts_with(&written)).or_else(|| {
        item.refuse(
            format_args!("`{written}` is no day of the week"),
            suggest(&written, DAYS.iter().map(|day| &day[..3])),
        )
    })
}

pub fn shift(item: Item<'_>) -> Option<Shift> {
    let (table, name) = (item.table()?, item.key().trim());
    agent_text::warn_if_suspicious(item, name);
    let start = table.require("start", "\"06:00\"").and_then(time_of_day);
    let end = table.require("end", "\"14:00\"").and_then(time_of_day);
    let listed = table.read("days", |days| match days.list().is_empty() {
        true => days
            .refuse(format_args!("shift `{name}` has no day"), "leave `days` out to mean every day")
            .or(Some(vec![])),
        false => days.each(weekday),
    });
    if name.is_empty() || name.eq_ignore_ascii_case(Calendar::UNSCHEDULED) {
        return item.refuse(
            format_args!("`{name}` cannot name a shift"),
            "time in no shift is `unscheduled` by itself",
        );
    }
    let days = std::array::from_fn(|day| listed.as_ref().is_none_or(|listed| listed.contains(&day)));
    Some(Shift { name: name.into(), start: start?, end: end?, days })
}

/// Each time that the shift runs in a week: its day, its start in seconds from the start of the week, and its length in
/// seconds.
fn occurrences(shift: &Shift) -> impl Iterator<Item = (usize, i64, i64)> + '_ {
    let seconds = |time: civil::Time| time.duration_since(civil::Time::midnight()).as_secs();
    let length = seconds(shift.end) - seconds(shift.start) + if shift.ends_next_day() { DAY } else { 0 };
    (0..7)
        .filter(|day| shift.days[*day])
        .map(move |day| (day, day as i64 * DAY + seconds(shift.start), length))
}

/// A day on which one of the two shifts starts while the other is running, if there is one.
pub fn overlap(a: &Shift, b: &Shift) -> Option<&'static str> {
    let starts_within = |a, b| {
        occurrences(a).find(|(_, start, _)| {
            occurrences(b).any(|(_, from, length)| (start - from).rem_euclid(WEEK) < length)
        })
    };
    starts_within(a, b).or_else(|| starts_within(b, a)).map(|(day, ..)| DAYS[day])
}
