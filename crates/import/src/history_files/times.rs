//! Reads the time of a row. When clocks go back an hour occurs twice, and the order of the rows shows which
//! of the two a row is in.

use std::cell::OnceCell;
use std::ops::ControlFlow;

use foldhash::HashMap;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use tagbridge_core::series::{LocalTimeError, Time};
use tagbridge_core::text::quoted;

use super::request::{Occurrence, Request};
use super::time_columns::TimeColumns;
use super::zones::{self, StatedZone};
use crate::sheet::{
    Cell, DateReader, ParsedTime, Row, RowError, Table, from_day_fraction, time_with_abbreviation,
};

/// One series' rows in one repeated hour, in the order of the file.
#[derive(Default)]
struct RepeatedHour {
    /// The rows whose wall-clock time is later than, earlier than or the same as that of the row before.
    later: Steps,
    earlier: Steps,
    same: Steps,
    last: Option<DateTime>,
    /// Whether the file's rows are in ascending order of time, if a neighbouring row outside the hour shows that.
    oldest_first: Option<bool>,
}

/// The rows at which the wall-clock time moves in one direction.
#[derive(Clone, Copy, Default)]
struct Steps {
    count: u32,
    last_line: u64,
}

impl RepeatedHour {
    fn add(&mut self, line: u64, local: DateTime) {
        let step = match self.last.replace(local).map(|last| local.cmp(&last)) {
            Some(std::cmp::Ordering::Greater) => &mut self.later,
            Some(std::cmp::Ordering::Less) => &mut self.earlier,
            Some(std::cmp::Ordering::Equal) => &mut self.same,
            None => return,
        };
        *step = Steps { count: step.count + 1, last_line: line };
    }

    /// Returns which pass through the hour a line is in. That is known only if the wall-clock time steps against the
    /// file's order exactly once, as in 02:00, 02:30, 02:00, 02:30.
    fn occurrence(&self, line: u64) -> Option<Occurrence> {
        let (later, earlier) = (self.later.count, self.earlier.count);
        let oldest_first = self.oldest_first.or((later != earlier).then_some(later > earlier))?;
        let backwards = if oldest_first { self.earlier } else { self.later };
        let clock_change = match (backwards.count, self.same.count) {
            (1, _) => backwards.last_line,
            // With one row an hour, the clock repeats itself and never steps back.
            (0, 1) if later + earlier == 0 => self.same.last_line,
            _ => return None,
        };
        Some(if (line < clock_change) == oldest_first { Occurrence::First } else { Occurrence::Second })
    }
}

pub struct TimeReader<'a> {
    table: &'a Table,
    columns: &'a TimeColumns,
    /// The columns that say which series a row belongs to.
    series_columns: Vec<usize>,
    request: &'a Request,
    dates: DateReader<'a>,
    zone: TimeZone,
    /// Whether any time had no offset of its own.
    used_zone: bool,
    /// The repeated hours by series and day. They are found in one pass through the file, at the first row that is in
    /// one.
    repeated_hours: OnceCell<HashMap<(String, Date), RepeatedHour>>,
    /// The previous row's cell and time. This saves parsing in files that repeat a time for each tag.
    last: Option<(String, Time)>,
}

impl<'a> TimeReader<'a> {
    pub fn new(
        table: &'a Table,
        columns: &'a TimeColumns,
        series_columns: Vec<usize>,
        plant_zone: &TimeZone,
        request: &'a Request,
    ) -> TimeReader<'a> {
        let zone = match (&request.zone, &columns.zone) {
            (Some(zone), _) | (None, Some(StatedZone::Known(zone))) => zone.clone(),
            _ => plant_zone.clone(),
        };
        let dates = DateReader::new(table, columns.date, zone.clone());
        TimeReader {
            table,
            columns,
            series_columns,
            request,
            dates,
            zone,
            used_zone: false,
            repeated_hours: OnceCell::new(),
            last: None,
        }
    }

    /// The zone in which times with no offset were read, and why.
    pub fn zone_used(&self) -> Option<String> {
        let origin = match (&self.request.zone, &self.columns.zone) {
            _ if self.columns.zone_column.is_some() => "unless the row names another zone",
            (Some(_), _) => "as --timezone says",
            (None, Some(_)) => "as the file says",
            (None, None) => "the plant's zone",
        };
        self.used_zone.then(|| format!("{}, {origin}", zones::describe(&self.zone)))
    }

    #[inline]
    pub fn read(&mut self, row: &Row) -> Result<Time, RowError> {
        let cell = row.cell(self.columns.date).text;
        if let Some((_, time)) = self.last.as_ref().filter(|(text, _)| text == cell) {
            return Ok(*time);
        }
        let time = match parse_time(&mut self.dates, self.columns, row)? {
            ParsedTime::Exact(time) => time,
            ParsedTime::Local(local) => match self.apply_zone(local, row)? {
                Ok(time) => time,
                Err(error) => return self.resolve_clock_change(row, error),
            },
        };
        if self.columns.all().nth(1).is_none() {
            let last = self.last.get_or_insert_default();
            cell.clone_into(&mut last.0);
            last.1 = time;
        }
        Ok(time)
    }

    /// Reads a time from another column of the row, such as `until`.
    pub fn in_cell(&mut self, cell: Cell, row: &Row) -> Result<Time, RowError> {
        match self.dates.read(cell, None)? {
            ParsedTime::Exact(time) => Ok(time),
            ParsedTime::Local(local) => {
                Ok(self.apply_zone(local, row)?.map_err(|error| error.to_string())?)
            }
        }
    }

    /// Applies the zone to a wall-clock time. The outer error is for a zone that cannot be identified.
    #[inline]
    fn apply_zone(&mut self, local: DateTime, row: &Row) -> Result<Result<Time, LocalTimeError>, RowError> {
        self.used_zone = true;
        let cell = self.columns.zone_column.map(|at| row.text(at)).filter(|cell| !cell.is_empty());
        let in_row =
            cell.map(|cell| zones::stated_in(cell).unwrap_or_else(|| StatedZone::Unclear(quoted(cell))));
        let unidentified = |what: &str| {
            RowError::Ambiguous(format!(
                "{what} refers to a time zone without identifying it; give the zone of the file's times, such as \
                 --timezone America/Chicago, or --timezone +01:00 for a constant offset"
            ))
        };
        match (
            in_row.as_ref().or(self.columns.zone.as_ref().filter(|_| self.request.zone.is_none())),
            &self.request.zone,
        ) {
            (Some(StatedZone::Known(zone)), _) => Ok(Time::from_local(local, zone)),
            (Some(StatedZone::Abbreviation(name)), given) => {
                match time_with_abbreviation(&self.zone, local, name) {
                    Some(time) => Ok(Ok(time)),
                    None if given.is_some() => Ok(Time::from_local(local, &self.zone)),
                    None => Err(unidentified(&format!("{name}, which the plant does not use at {local},"))),
                }
            }
            (Some(StatedZone::Unclear(what)), None) => Err(unidentified(what)),
            _ => Ok(Time::from_local(local, &self.zone)),
        }
    }

    #[cold]
    fn resolve_clock_change(&self, row: &Row, error: LocalTimeError) -> Result<Time, RowError> {
        let LocalTimeError::Ambiguous { local, first, second } = error else {
            return Err(format!("{error}; if the file is in another zone, give --timezone").into());
        };
        let hours = self.repeated_hours.get_or_init(|| self.find_repeated_hours());
        let hour = hours.get(&(series_key(&self.series_columns, row), local.date()));
        let offset = match hour.and_then(|hour| hour.occurrence(row.line)).or(self.request.repeated_hour) {
            Some(Occurrence::First) => first,
            Some(Occurrence::Second) => second,
            None => {
                let fix = "or give --repeated-hour first or --repeated-hour second";
                return Err(RowError::Ambiguous(format!("{error}, {fix}")));
            }
        };
        Ok(offset.to_timestamp(local).map_err(|error| error.to_string())?.into())
    }

    fn find_repeated_hours(&self) -> HashMap<(String, Date), RepeatedHour> {
        let mut repeated_hours: HashMap<_, RepeatedHour> = HashMap::default();
        // Each series' latest row, and whether that was in a repeated hour.
        let mut latest: HashMap<String, (DateTime, bool)> = HashMap::default();
        let mut dates = self.dates.clone();
        // If the file cannot be read to its end, the caller's own pass reports that.
        let _ = self.table.rows(|row| {
            let local = match parse_time(&mut dates, self.columns, row) {
                Ok(ParsedTime::Local(local)) => local,
                Err(RowError::Ambiguous(_)) => return Ok(ControlFlow::Break(())),
                _ => return Ok(ControlFlow::Continue(())),
            };
            let repeated =
                matches!(Time::from_local(local, &self.zone), Err(LocalTimeError::Ambiguous { .. }));
            let series = series_key(&self.series_columns, row);
            if repeated {
                repeated_hours.entry((series.clone(), local.date())).or_default().add(row.line, local);
            }
            if let Some((before, was_repeated)) = latest.insert(series.clone(), (local, repeated))
                && repeated != was_repeated
            {
                let day = if repeated { local.date() } else { before.date() };
                repeated_hours.entry((series, day)).or_default().oldest_first.get_or_insert(local > before);
            }
            Ok(ControlFlow::Continue(()))
        });
        repeated_hours
    }
}

#[inline]
fn parse_time(dates: &mut DateReader, columns: &TimeColumns, row: &Row) -> Result<ParsedTime, RowError> {
    let (date, time_of_day) = (row.cell(columns.date), columns.time_of_day.map(|column| row.cell(column)));
    if time_of_day.is_some_and(|time_of_day| time_of_day.text.is_empty()) {
        return Err(format!("it has no time of day beside {}", quoted(date.text)).into());
    }
    let of_fraction = time_of_day.filter(|_| columns.is_day_fraction).map(|cell| {
        let time = from_day_fraction(cell.text).map(|time| time.to_string());
        time.ok_or_else(|| {
            format!("{} is not a fraction of a day, as the times above it are", quoted(cell.text))
        })
    });
    let of_fraction = of_fraction.transpose()?;
    let time_of_day = of_fraction.as_deref().map(Cell::from).or(time_of_day);
    // Beside a column of dates, the other may hold whole timestamps.
    let parsed = dates.read(date, time_of_day).or_else(|joined| match (time_of_day, &joined) {
        (Some(whole), RowError::Bad(_)) => dates.read(whole, None).map_err(|_| joined),
        _ => Err(joined),
    })?;
    match (columns.milliseconds, columns.wincc_time, parsed) {
        (Some(at), ..) if !row.text(at).is_empty() => with_milliseconds(parsed, row.text(at)),
        (_, Some(at), ParsedTime::Local(local)) => {
            Ok(ParsedTime::Local(with_wincc_fraction(local, row.text(at)).unwrap_or(local)))
        }
        _ => Ok(parsed),
    }
}

fn with_milliseconds(parsed: ParsedTime, cell: &str) -> Result<ParsedTime, RowError> {
    let millis = cell.trim_end_matches('0').strip_suffix(['.', ',']).unwrap_or(cell).parse::<i16>().ok();
    let millis = millis.filter(|millis| (0..1000).contains(millis));
    let millis =
        millis.ok_or_else(|| format!("{} is not a number of milliseconds from 0 to 999", quoted(cell)))?;
    let (written, exact) = match parsed {
        ParsedTime::Exact(time) => {
            (time.millis().rem_euclid(1000) as i16, ParsedTime::Exact(time.plus_millis(millis.into())))
        }
        ParsedTime::Local(local) => (
            local.millisecond(),
            ParsedTime::Local(local.saturating_add(SignedDuration::from_millis(millis.into()))),
        ),
    };
    match written {
        0 => Ok(exact),
        _ if written == millis => Ok(parsed),
        _ => Err(format!("its time has {written} milliseconds, and its milliseconds column {millis}").into()),
    }
}

/// WinCC's `TimeString` has whole seconds. `Time_ms`, in millionths of a day since 1899-12-30, has the fraction.
fn with_wincc_fraction(local: DateTime, cell: &str) -> Option<DateTime> {
    const MILLIS_PER_UNIT: f64 = 86.4;
    let decimals = cell.split_once(['.', ',']).map_or(0, |(_, fraction)| fraction.len().min(9));
    let millis = cell.replace(',', ".").parse::<f64>().ok()? * MILLIS_PER_UNIT;
    let whole = local.duration_since(jiff::civil::date(1899, 12, 30).at(0, 0, 0, 0)).as_millis() as f64;
    let (fraction, precision) = (millis - whole, MILLIS_PER_UNIT / 10_f64.powi(decimals as i32));
    (fraction > precision && fraction < 999.5)
        .then(|| local.saturating_add(SignedDuration::from_millis(fraction.round() as i64)))
}

fn series_key(columns: &[usize], row: &Row) -> String {
    columns.iter().map(|at| row.text(*at)).collect::<Vec<_>>().join("\n").to_lowercase()
}
