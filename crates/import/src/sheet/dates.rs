//! Reads dates and times in the formats that historians and spreadsheets write.

mod parse;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tagbridge_core::series::Time;
use tagbridge_core::text::quoted;

use self::parse::{ParsedDate, parse};
use super::{Cell, DateOrder, RowError, Table};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ParsedTime {
    Exact(Time),
    /// A wall-clock time with no offset, which needs a time zone to become an instant.
    Local(DateTime),
}

/// Reads the dates in one column of a table.
#[derive(Clone)]
pub struct DateReader<'a> {
    table: &'a Table,
    column: usize,
    order: Option<DateOrder>,
    /// The zone whose abbreviations are known.
    zone: TimeZone,
}

impl<'a> DateReader<'a> {
    pub fn new(table: &'a Table, column: usize, zone: TimeZone) -> DateReader<'a> {
        DateReader { table, column, order: table.options.date_order, zone }
    }

    /// `time_of_day` is the cell of a second column, where a file keeps date and time apart.
    pub fn read(&mut self, date: Cell, time_of_day: Option<Cell>) -> Result<ParsedTime, RowError> {
        let joined = time_of_day.map(|time_of_day| {
            // A workbook's date cell comes with a midnight, and its time cell may come with a day.
            let day = date.text.strip_suffix(" 00:00:00.000").unwrap_or(date.text);
            let time_of_day = time_of_day.text.strip_prefix(day).unwrap_or(time_of_day.text);
            match (day.len() == 5).then(|| parse(day)).flatten() {
                // The date is a spreadsheet's serial number.
                Some(ParsedDate::Unambiguous(ParsedTime::Local(midnight))) => {
                    format!("{} {time_of_day}", midnight.date())
                }
                _ => format!("{day} {time_of_day}"),
            }
        });
        let text = joined.as_deref().unwrap_or(date.text);
        match self.read_text(text) {
            Err(RowError::Bad(why)) => self.with_abbreviation(text).unwrap_or(Err(RowError::Bad(why))),
            read => read,
        }
    }

    /// Reads a time that ends in a zone abbreviation. `CST` and `IST` each stand for several offsets around the world,
    /// so an abbreviation is accepted only if the zone uses it at that time.
    #[cold]
    fn with_abbreviation(&mut self, text: &str) -> Option<Result<ParsedTime, RowError>> {
        let (bare, written) = split_abbreviation(text)?;
        let local = match self.read_text(bare) {
            Ok(ParsedTime::Local(local)) => local,
            Err(RowError::Bad(_)) => return None,
            exact_or_ambiguous => return Some(exact_or_ambiguous),
        };
        Some(time_with_abbreviation(&self.zone, local, written).map(ParsedTime::Exact).ok_or_else(|| {
            RowError::Bad(format!(
                "{} has the zone abbreviation {written}, which {} does not use at that time; give the file's \
                 zone with --timezone, or write an offset such as +02:00",
                quoted(text),
                self.zone.iana_name().unwrap_or("the time zone")
            ))
        }))
    }

    fn read_text(&mut self, text: &str) -> Result<ParsedTime, RowError> {
        let bad = |why: &str| RowError::Bad(format!("{} {why}", quoted(text)));
        let unreadable = || bad("is not a date and time; write it like 2027-01-31 14:05:00");
        match parse(text).ok_or_else(unreadable)? {
            ParsedDate::Unambiguous(time) => Ok(time),
            ParsedDate::Numeric(date) => {
                // Dates with dots are written with the day first.
                let order = match self.order.or(date.dotted.then_some(DateOrder::DayFirst)) {
                    Some(order) => order,
                    None => self.infer_order(text)?,
                };
                date.in_order(order).ok_or_else(|| match order {
                    DateOrder::DayFirst => bad("is not a date with the day first, as the file's dates are"),
                    DateOrder::MonthFirst => {
                        bad("is not a date with the month first, as the file's dates are")
                    }
                    DateOrder::YearFirst => bad("is not a date with the year first"),
                })
            }
        }
    }

    /// Finds the order of day and month from the first date in the column that is valid in only one order, such as
    /// `13/02/2027`.
    #[cold]
    fn infer_order(&mut self, cell: &str) -> Result<DateOrder, RowError> {
        let mut order_matters = false;
        let proven = self.table.find_map(|row| {
            let ParsedDate::Numeric(date) = parse_ignoring_abbreviation(row.cell(self.column).text)? else {
                return None;
            };
            match (date.in_order(DateOrder::DayFirst), date.in_order(DateOrder::MonthFirst)) {
                (Some(_), None) => Some(DateOrder::DayFirst),
                (None, Some(_)) => Some(DateOrder::MonthFirst),
                (day_first, month_first) => {
                    order_matters |= day_first != month_first;
                    None
                }
            }
        });
        // A read error is ignored here, because the caller's own pass through the file reports it.
        self.order = proven.unwrap_or_default().or((!order_matters).then_some(DateOrder::DayFirst));
        self.order.ok_or_else(|| {
            RowError::Ambiguous(format!(
                "the date {} is ambiguous: the day or the month may come first, and no date in the file \
                 settles it; give --date-order dmy or --date-order mdy",
                quoted(cell)
            ))
        })
    }
}

/// The instant of a wall-clock time, if `zone` uses this abbreviation at that time.
pub fn time_with_abbreviation(zone: &TimeZone, local: DateTime, abbreviation: &str) -> Option<Time> {
    let name = match abbreviation {
        "MEZ" => "CET",
        "MESZ" => "CEST",
        name => name,
    };
    let readings = zone.to_ambiguous_timestamp(local);
    let is_meant = |time: &jiff::Timestamp| {
        zone.to_datetime(*time) == local && zone.to_offset_info(*time).abbreviation() == name
    };
    [readings.earlier(), readings.later()].into_iter().flatten().find(is_meant).map(Time::from)
}

/// The time of day for a number from 0 to 1.
pub fn from_day_fraction(text: &str) -> Option<jiff::civil::Time> {
    let fraction = text.replace(',', ".").parse::<f64>().ok().filter(|it| (0.0..1.0).contains(it))?;
    let decimals = text.len().saturating_sub(2);
    let millis = parse::millis_of_days(fraction, decimals);
    jiff::civil::Time::midnight().checked_add(jiff::SignedDuration::from_millis(millis)).ok()
}

/// Which parts of a time a cell holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeShape {
    /// A date alone, or with midnight, which is how a workbook stores a date.
    Date,
    TimeOfDay,
    /// A time of day as a spreadsheet shows it without a format: 0.75 is 18:00.
    DayFraction,
    Timestamp,
}

impl TimeShape {
    pub fn is_time_of_day(self) -> bool {
        matches!(self, TimeShape::TimeOfDay | TimeShape::DayFraction)
    }

    pub fn of(text: &str) -> Option<TimeShape> {
        let time = match parse_ignoring_abbreviation(text) {
            Some(ParsedDate::Unambiguous(time)) => Some(time),
            Some(ParsedDate::Numeric(date)) => {
                date.in_order(DateOrder::DayFirst).or_else(|| date.in_order(DateOrder::MonthFirst))
            }
            None => None,
        };
        match time {
            Some(ParsedTime::Local(local)) if local.time() == jiff::civil::Time::midnight() => {
                Some(TimeShape::Date)
            }
            Some(_) => Some(TimeShape::Timestamp),
            None if text.contains(':') => parse(&format!("2000-01-01 {text}")).map(|_| TimeShape::TimeOfDay),
            None => None,
        }
    }
}

fn parse_ignoring_abbreviation(text: &str) -> Option<ParsedDate> {
    parse(text).or_else(|| parse(split_abbreviation(text)?.0))
}

/// Splits `14:05 CEST` or `14:05 (CEST)` into the time and the abbreviation.
fn split_abbreviation(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_end_matches(')');
    let (bare, name) = text.split_at(text.trim_end_matches(|c: char| c.is_ascii_uppercase()).len());
    ((2..=5).contains(&name.len()) && !["AM", "PM"].contains(&name))
        .then(|| (bare.trim_end_matches([' ', '(']), name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sheet::Options;
    use crate::sheet::table::tests::try_table;

    fn column(cells: &[&str], date_order: Option<DateOrder>) -> Result<Vec<String>, RowError> {
        let text = cells.iter().fold("time;value\n".to_owned(), |text, cell| text + cell + ";1\n");
        let table = try_table(text, &Options { date_order, ..Options::default() }).unwrap();
        let mut dates = DateReader::new(&table, 0, TimeZone::get("Europe/Berlin").unwrap());
        let shown = |time| match time {
            ParsedTime::Exact(time) => time.to_string(),
            ParsedTime::Local(local) => local.to_string(),
        };
        cells.iter().map(|cell| dates.read((*cell).into(), None).map(shown)).collect()
    }

    #[test]
    fn local_spellings_name_the_same_moment() {
        let spellings = [
            "2027-01-31T14:05:00",
            "2027-01-31 14:05",
            "2027/1/31 14:05:00",
            "31.01.2027 14:05:00",
            "31.1.27, 14:05",
            "31/01/2027 14:05",
            "1/31/2027 2:05:00 PM",
            "31-01-2027 14.05.00",
            "31 Jan 2027 14:05",
            "31-JAN-27 14:05:00",
            "Sun, January 31, 2027 2:05 p.m.",
            "31. Januar 2027 14:05 Uhr",
            "20270131T140500",
            "20270131140500",
            "2027年1月31日 14:05",
            "46418.5868055556",
            "46418,5868055556",
            "2027-01-31-14:05:00",
        ];
        for cell in spellings {
            assert_eq!(column(&[cell], None), Ok(vec!["2027-01-31T14:05:00".into()]), "{cell}");
        }
    }

    #[test]
    fn offsets_and_epochs_name_the_same_instant() {
        let spellings = [
            "2027-01-31T14:05:00.25Z",
            "2027-01-31 19:35:00.250+05:30",
            "2027-01-31T09:05:00,2500001-0500",
            "31.01.2027 15:05:00.25 +01",
            "2027-01-31 14:05:00.25 UTC",
            "2027-01-31 15:05:00.25 GMT+1",
            "2027-01-31 14:05:00:250 UTC",
            "1801404300.25",
            "1801404300250",
            "1801404300250000000",
        ];
        for cell in spellings {
            assert_eq!(column(&[cell], None), Ok(vec!["2027-01-31T14:05:00.250Z".into()]), "{cell}");
        }
    }

    #[test]
    fn an_abbreviation_counts_where_the_zone_uses_it() {
        let twice = [
            "2026-10-25 02:30 CEST",
            "25 Okt 2026 02:30:00 (MEZ)",
            "07/01/2026 2:00 PM CEST",
            "07/13/2026 02:00 CEST",
        ];
        assert_eq!(
            column(&twice, None).unwrap(),
            [
                "2026-10-25T00:30:00.000Z",
                "2026-10-25T01:30:00.000Z",
                "2026-07-01T12:00:00.000Z",
                "2026-07-13T00:00:00.000Z"
            ]
        );
        for cell in ["2026-07-01 14:00 CET", "2026-07-01 14:00 PDT", "2026-03-29 02:30 CEST"] {
            let Err(RowError::Bad(message)) = column(&[cell], None) else { panic!("{cell}") };
            assert!(message.contains("zone abbreviation") && message.contains("Europe/Berlin"), "{message}");
        }
    }

    #[test]
    fn midnight_and_noon_are_where_they_belong() {
        let read =
            column(&["1/31/2027 12:00 AM", "1/31/2027 12:00 PM", "2027-01-31 24:00", "2027-01-31"], None);
        assert_eq!(
            read.unwrap(),
            ["2027-01-31T00:00:00", "2027-01-31T12:00:00", "2027-02-01T00:00:00", "2027-01-31T00:00:00"]
        );
    }

    #[test]
    fn nonsense_is_a_bad_row() {
        let cells = [
            "",
            "Total",
            "14:05:00",
            "2027-02-30",
            "2027-01-31 25:00",
            "2027-01-31 14:05 EST",
            "12",
            "31/31/2027",
            "2027-01-31 14:05 +99:00",
            "2027-01-31 13:05 AM",
            "2027-01-31 06:00-14:00",
            "2027-01-31 14:05:00:50",
        ];
        for cell in cells {
            assert!(matches!(column(&[cell], None), Err(RowError::Bad(_))), "{cell}");
        }
    }

    #[test]
    fn day_and_month_are_settled_by_the_file_or_by_the_user_and_never_guessed() {
        assert_eq!(column(&["01/02/2027", "13/02/2027"], None).unwrap()[0], "2027-02-01T00:00:00");
        assert_eq!(column(&["01/02/2027", "01/13/2027"], None).unwrap()[0], "2027-01-02T00:00:00");
        assert_eq!(column(&["02/02/2027"], None).unwrap()[0], "2027-02-02T00:00:00");
        assert_eq!(column(&["01/02/2027"], Some(DateOrder::MonthFirst)).unwrap()[0], "2027-01-02T00:00:00");
        assert_eq!(column(&["27/01/02"], Some(DateOrder::YearFirst)).unwrap()[0], "2027-01-02T00:00:00");
        assert!(matches!(column(&["01/02/2027", "02/02/2027"], None), Err(RowError::Ambiguous(_))));
        assert!(matches!(column(&["13/02/2027", "02/14/2027"], None), Err(RowError::Bad(_))));
    }
}
