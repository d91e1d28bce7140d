//! Which columns make up a row's time, and which time belongs to which value.

use anyhow::{Result, bail, ensure};
use jiff::tz::TimeZone;
use tagbridge_core::text::quoted;

use super::column::Column;
use super::roles::{self, Role};
use super::zones::{self, StatedZone};
use crate::sheet::TimeShape;

/// The columns that together give one time.
#[derive(Clone, Default)]
pub struct TimeColumns {
    /// Holds whole timestamps, or only the dates if there is a `time_of_day`.
    pub date: usize,
    pub time_of_day: Option<usize>,
    /// The time of day is a number from 0 to 1.
    pub is_day_fraction: bool,
    pub milliseconds: Option<usize>,
    /// WinCC's `Time_ms` column, which repeats the time with its fraction of a second.
    pub wincc_time: Option<usize>,
    pub zone_column: Option<usize>,
    /// The zone that the file states for times with no offset.
    pub zone: Option<StatedZone>,
}

impl TimeColumns {
    pub fn all(&self) -> impl Iterator<Item = usize> + use<> {
        [Some(self.date), self.time_of_day, self.milliseconds, self.wincc_time, self.zone_column]
            .into_iter()
            .flatten()
    }

    /// The column whose header describes this time: the time of day if there is one, or else the date.
    fn main(&self) -> usize {
        self.time_of_day.unwrap_or(self.date)
    }
}

/// Finds the file's times. There are several only if each value column has its own.
pub fn find(columns: &[Column], is_long_form: bool) -> Result<Vec<TimeColumns>> {
    let mut times = pair_dates_with_times(columns)?;
    let is_mapped = |time: &TimeColumns| time.all().any(|at| columns[at].mapped);
    if times.iter().any(is_mapped) {
        times.retain(is_mapped);
    }
    for time in &mut times {
        time.zone = [time.main(), time.date].iter().find_map(|at| zones::stated_in(&columns[*at].header));
    }
    if times.len() > 1 && (is_long_form || !is_one_for_each_value(&times, columns)) {
        // A local time and a UTC time in one row are the same instant. UTC is used, because it has no repeated hour.
        let is_utc = |time: &TimeColumns| time.zone == Some(StatedZone::Known(TimeZone::UTC));
        let has_time_header = |time: &TimeColumns| roles::role(&columns[time.main()].header) == Role::Time;
        let is_local_and_utc = matches!(&times[..], [a, b] if is_utc(a) != is_utc(b) && a.date != b.date);
        ensure!(is_local_and_utc && times.iter().all(has_time_header), several_times(&times, columns));
        times.retain(is_utc);
    }
    for (at, column) in columns.iter().enumerate() {
        let nearest = times.iter().rposition(|time| time.date < at).unwrap_or(0);
        let slot = match column.role {
            Role::Milliseconds => &mut times[nearest].milliseconds,
            Role::WinCcTime => &mut times[nearest].wincc_time,
            Role::Zone => &mut times[nearest].zone_column,
            _ => continue,
        };
        ensure!(
            slot.replace(at).is_none(),
            "the column {} repeats a part of the time; leave it out with {}",
            quoted(&column.header),
            column.option("ignore")
        );
    }
    Ok(times)
}

fn pair_dates_with_times(columns: &[Column]) -> Result<Vec<TimeColumns>> {
    let found: Vec<_> =
        (0..columns.len()).filter(|at| matches!(columns[*at].role, Role::Time | Role::Date)).collect();
    let is_date = |at: &usize| columns[*at].role == Role::Date || columns[*at].shape == Some(TimeShape::Date);
    let mut times = Vec::new();
    for &at in found.iter().filter(|at| columns[**at].role == Role::Time) {
        let column = &columns[at];
        let is_time_of_day = column.shape.is_some_and(TimeShape::is_time_of_day);
        let date = if is_time_of_day {
            let dates = || found.iter().copied().filter(is_date);
            dates().rfind(|date| *date < at).or_else(|| dates().next())
        } else {
            // A workbook's time of day may come with a day, so here the headers decide.
            let is_beside = |date: &usize| date + 1 == at || found.len() == 2;
            let by_header = roles::role(&column.header) == Role::Time || column.mapped;
            found
                .iter()
                .copied()
                .filter(is_beside)
                .find(|date| by_header && columns[*date].role == Role::Date)
        };
        if date.is_none() && is_time_of_day {
            bail!(
                "the column {} has times of day, and no column has only their dates; add the dates, or if it is \
                 not the time of the rows, leave it out with {}",
                quoted(&column.header),
                column.option("ignore")
            );
        }
        let is_day_fraction = column.shape == Some(TimeShape::DayFraction);
        times.extend(date.map(|date| TimeColumns {
            date,
            time_of_day: Some(at),
            is_day_fraction,
            ..TimeColumns::default()
        }));
    }
    let alone: Vec<_> =
        found.iter().filter(|at| !times.iter().any(|time| time.all().any(|used| used == **at))).collect();
    times.extend(alone.into_iter().map(|&date| TimeColumns { date, ..TimeColumns::default() }));
    times.sort_by_key(|time| time.date);
    if times.is_empty() {
        times.push(TimeColumns::default());
    }
    Ok(times)
}

/// Returns whether each value has its own time column, as in `Time,Flow,Time,Level` and `Flow Time,Flow,Level
/// Time,Level`.
fn is_one_for_each_value(times: &[TimeColumns], columns: &[Column]) -> bool {
    let header = |time: &TimeColumns| &columns[time.main()];
    let has_values =
        |range: std::ops::Range<usize>| columns[range].iter().any(|column| column.role == Role::Unknown);
    let (first, last) = (&times[0], &times[times.len() - 1]);
    let alike = times.iter().all(|time| {
        header(time).mapped || roles::stem(&header(time).header) == roles::stem(&header(first).header)
    });
    let alternate = times.windows(2).all(|pair| has_values(pair[0].date..pair[1].date));
    let at_one_side = has_values(last.date..columns.len())
        != columns[..first.date].iter().any(|column| column.tag.is_some());
    times.iter().all(|time| header(time).owner.is_some()) || (alike && alternate && at_one_side)
}

/// The position in `times` of the time that belongs to a value column.
pub fn for_value(value: usize, times: &[TimeColumns], columns: &[Column]) -> Result<usize> {
    let found = if times.len() == 1 {
        Some(0)
    } else if times.iter().all(|time| columns[time.main()].owner.is_some()) {
        times.iter().position(|time| columns[time.main()].owner == Some(value))
    } else if columns[..times[0].date].iter().any(|column| column.tag.is_some()) {
        times.iter().position(|time| time.date > value)
    } else {
        times.iter().rposition(|time| time.date < value)
    };
    found.ok_or_else(|| several_times(times, columns))
}

fn several_times(times: &[TimeColumns], columns: &[Column]) -> anyhow::Error {
    let names: Vec<_> = times.iter().take(6).map(|time| quoted(&columns[time.main()].header)).collect();
    anyhow::anyhow!(
        "it has several time columns ({}), and does not show which belongs to the values; choose one with {}, or \
         leave one out with {}",
        names.join(", "),
        columns[times[0].main()].option("time"),
        columns[times[1].main()].option("ignore")
    )
}
