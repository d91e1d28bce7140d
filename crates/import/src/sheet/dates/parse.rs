//! Parses one cell as a date and time, without using the rest of the file.

use jiff::SignedDuration;
use jiff::civil::{self, Date};
use jiff::tz::Offset;
use tagbridge_core::series::Time;

use super::{DateOrder, ParsedTime};

pub enum ParsedDate {
    Unambiguous(ParsedTime),
    Numeric(NumericDate),
}

/// A date of three numbers, whose order cannot be told from this cell alone.
pub struct NumericDate {
    parts: [Digits; 3],
    pub dotted: bool,
    time_of_day: TimeOfDay,
}

#[derive(Clone, Copy)]
struct Digits {
    value: i64,
    count: usize,
}

#[derive(Clone, Copy, Default)]
struct TimeOfDay {
    millis: i64,
    offset: Option<Offset>,
}

const MILLIS_PER_DAY: i64 = 86_400_000;
/// The first letters of each month's name in English, German, French, Spanish, Italian, Portuguese and Dutch.
const MONTHS: [&[&str]; 12] = [
    &["jan", "jän", "ene", "gen"],
    &["feb", "fév", "fev"],
    &["mar", "mär", "mrz", "mrt", "maa"],
    &["apr", "avr", "abr"],
    &["may", "mai", "mag", "mei"],
    &["jun", "juin", "giu"],
    &["jul", "juil", "lug"],
    &["aug", "aoû", "ago"],
    &["sep", "set"],
    &["oct", "okt", "ott", "out"],
    &["nov"],
    &["dec", "dez", "déc", "dic"],
];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

impl NumericDate {
    pub fn in_order(&self, order: DateOrder) -> Option<ParsedTime> {
        let [a, b, c] = self.parts;
        match order {
            DateOrder::DayFirst => combine(c, b.value, a.value, self.time_of_day),
            DateOrder::MonthFirst => combine(c, a.value, b.value, self.time_of_day),
            DateOrder::YearFirst => combine(a, b.value, c.value, self.time_of_day),
        }
    }
}

fn combine(year: Digits, month: i64, day: i64, time_of_day: TimeOfDay) -> Option<ParsedTime> {
    let year = match year {
        Digits { value: value @ 70.., count: 2 } => value + 1900,
        Digits { value, count: 2 } => value + 2000,
        Digits { value, count: 4 } => value,
        _ => return None,
    };
    let date = Date::new(year as i16, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    let (date, millis) = if time_of_day.millis == MILLIS_PER_DAY {
        (date.tomorrow().ok()?, 0)
    } else {
        (date, time_of_day.millis)
    };
    let (hour, minute, second) = (millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60);
    let time =
        civil::Time::new(hour as i8, minute as i8, second as i8, (millis % 1000) as i32 * 1_000_000).ok()?;
    Some(match time_of_day.offset {
        Some(offset) => ParsedTime::Exact(offset.to_timestamp(date.to_datetime(time)).ok()?.into()),
        None => ParsedTime::Local(date.to_datetime(time)),
    })
}

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn digit_run(&mut self) -> &'a str {
        let (run, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        run
    }

    fn digits(&mut self) -> Option<Digits> {
        let run = self.digit_run();
        let value = || run.bytes().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
        (1..=18).contains(&run.len()).then(|| Digits { value: value(), count: run.len() })
    }

    fn take(&mut self, signs: &[u8]) -> bool {
        let found = self.0.as_bytes().first().is_some_and(|byte| signs.contains(byte));
        if found {
            self.0 = &self.0[1..];
        }
        found
    }

    fn skip(&mut self, signs: &[char]) {
        if !self.0.as_bytes().first().is_some_and(u8::is_ascii_digit) {
            self.0 = self.0.trim_start_matches(|c: char| c.is_whitespace() || signs.contains(&c));
        }
    }

    /// Consumes the next word if `meaning`, which is given the word in lower case, recognises it.
    fn word<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (word, rest) = self.0.split_at(self.0.find(|c: char| !c.is_alphabetic()).unwrap_or(self.0.len()));
        let meaning = if word.is_empty() { None } else { meaning(&word.to_lowercase()) }?;
        self.0 = rest;
        Some(meaning)
    }

    fn month(&mut self) -> Option<i64> {
        let starts =
            |word: &str| MONTHS.iter().position(|starts| starts.iter().any(|start| word.starts_with(start)));
        self.word(starts).map(|index| index as i64 + 1)
    }

    /// Reads the digits after a decimal mark as thousandths. Further digits are dropped.
    fn thousandths(&mut self) -> i64 {
        let digits = self.digit_run().bytes().chain([b'0'; 3]).take(3);
        digits.fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
    }

    /// Reads the time of day and the offset, which must be all that is left of the text.
    fn time_of_day(&mut self) -> Option<TimeOfDay> {
        self.skip(&['T', 't', ',', '_', '-', '日', '.']);
        if self.0.is_empty() {
            return Some(TimeOfDay::default());
        }
        let first = self.digits()?;
        let (mut hour, minute, second) = match first.count {
            6 => (first.value / 10_000, first.value / 100 % 100, first.value % 100),
            1 | 2 => {
                // A dot must be followed by two digits, because `14.5` more likely means 14:30 than 14:05.
                let is_dotted = self.0.starts_with('.');
                self.take(b":.h").then_some(())?;
                let minute = self.digits().filter(|minute| minute.count == 2 || !is_dotted)?;
                (first.value, minute.value, if self.take(b":.") { self.digits()?.value } else { 0 })
            }
            _ => return None,
        };
        // After a colon, `50` may be hundredths of a second, or milliseconds without their leading zero.
        let after_colon = Cursor(self.0.strip_prefix(':').unwrap_or_default()).digits();
        after_colon.is_none_or(|digits| digits.count >= 3 || digits.value == 0).then_some(())?;
        let fraction = if self.take(b".,:") { self.thousandths() } else { 0 };
        self.skip(&[]);
        if self.0.starts_with(['a', 'A', 'p', 'P']) {
            let afternoon = self.0.starts_with(['p', 'P']);
            self.0 = &self.0[1..];
            self.skip(&['.']);
            (self.take(b"mM") && hour <= 12).then_some(())?;
            hour = hour % 12 + if afternoon { 12 } else { 0 };
            self.skip(&['.']);
        }
        let offset = self.offset()?;
        (self.0.is_empty() && minute < 60 && second < 60).then_some(())?;
        let millis = ((hour * 60 + minute) * 60 + second) * 1000 + fraction;
        (millis <= MILLIS_PER_DAY).then_some(TimeOfDay { millis, offset })
    }

    /// Reads an offset. Returns `Some(None)` if there is none, and `None` if it is invalid.
    fn offset(&mut self) -> Option<Option<Offset>> {
        let utc = self.take(b"Zz")
            || (!self.0.starts_with(['+', '-'])
                && self.word(|word| ["utc", "gmt", "uhr"].contains(&word).then_some(word != "uhr"))
                    == Some(true));
        let sign = match (self.take(b"+"), self.take(b"-")) {
            (false, false) => return Some(utc.then_some(Offset::UTC)),
            (true, _) => 1,
            (false, true) => -1,
        };
        let (hours, minutes) = match self.digits()? {
            Digits { value, count: 4 } => (value / 100, value % 100),
            Digits { value, .. } => (value, if self.take(b":") { self.digits()?.value } else { 0 }),
        };
        // Zones lie between -12:00 and +14:00. The end of a period such as `06:00-14:00` must not pass for an offset.
        (hours <= if sign < 0 { 12 } else { 14 } && minutes < 60).then_some(())?;
        Offset::from_seconds(sign * (hours * 3600 + minutes * 60) as i32).ok().map(Some)
    }
}

/// Converts days to milliseconds. A number with nine decimals or more is exact to the millisecond. One with fewer is
/// rounded to whole seconds.
pub fn millis_of_days(days: f64, decimals: usize) -> i64 {
    let step = if decimals >= 9 { 1.0 } else { 1000.0 };
    ((days * MILLIS_PER_DAY as f64 / step).round() * step) as i64
}

/// Reads a cell that is one number. That is a Unix time from 2001 to 2286 in seconds, milliseconds, microseconds or
/// nanoseconds, or a spreadsheet's count of days.
fn parse_number(text: &str) -> Option<ParsedTime> {
    let mut cursor = Cursor(text);
    let whole = cursor.digit_run();
    let fraction = if cursor.take(b".,") { cursor.0 } else { "" };
    let thousandths = cursor.thousandths();
    cursor.0.is_empty().then_some(())?;
    match whole.len() {
        5 => {
            let days: f64 = format!("{whole}.{fraction}").parse().ok()?;
            let zero = civil::date(1899, 12, 30).at(0, 0, 0, 0);
            let local =
                zero.checked_add(SignedDuration::from_millis(millis_of_days(days, fraction.len()))).ok()?;
            (1970..2100).contains(&local.year()).then_some(ParsedTime::Local(local))
        }
        10 => Some(ParsedTime::Exact(Time::from_millis(whole.parse::<i64>().ok()? * 1000 + thousandths))),
        13 | 16 | 19 => Some(ParsedTime::Exact(Time::from_millis(whole[..13].parse().ok()?))),
        _ => None,
    }
}

pub fn parse(text: &str) -> Option<ParsedDate> {
    if let Some(time) = parse_number(text) {
        return Some(ParsedDate::Unambiguous(time));
    }
    const SEPARATORS: &[char] = &['-', '/', '.', ',', '年', '月'];
    let mut cursor = Cursor(text);
    cursor.word(|word| WEEKDAYS.iter().any(|day| word.starts_with(day)).then_some(()));
    cursor.skip(&[',', '.']);
    let (year, month, day) = if let Some(month) = cursor.month() {
        cursor.skip(SEPARATORS);
        let day = cursor.digits()?;
        cursor.skip(SEPARATORS);
        (cursor.digits()?, month, day.value)
    } else if cursor.0.bytes().take_while(u8::is_ascii_digit).count() >= 8 {
        let (date, rest) = cursor.0.split_at(8);
        let date = Cursor(date).digits()?.value;
        cursor.0 = rest;
        (Digits { value: date / 10_000, count: 4 }, date / 100 % 100, date % 100)
    } else {
        let first = cursor.digits()?;
        let dotted = cursor.0.starts_with('.');
        cursor.skip(SEPARATORS);
        let named = cursor.month();
        let second = named.map(|value| Digits { value, count: 2 }).or_else(|| cursor.digits())?;
        cursor.skip(SEPARATORS);
        let third = cursor.digits()?;
        match (first.count, named) {
            (4, _) => (first, second.value, third.value),
            (_, Some(month)) => (third, month, first.value),
            _ => {
                return Some(ParsedDate::Numeric(NumericDate {
                    parts: [first, second, third],
                    dotted,
                    time_of_day: cursor.time_of_day()?,
                }));
            }
        }
    };
    combine(year, month, day, cursor.time_of_day()?).map(ParsedDate::Unambiguous)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn every_rfc_3339_time_reads_back(millis in 0..4_000_000_000_000_i64, quarters in -48..=56) {
            let zone = Offset::from_seconds(quarters * 900).unwrap().to_time_zone();
            let time = Time::from_millis(millis);
            prop_assert!(matches!(parse(&time.in_zone(&zone)), Some(ParsedDate::Unambiguous(ParsedTime::Exact(read))) if read == time));
        }

        #[test]
        fn no_text_causes_a_panic(text in "([0-9]{1,20}|[-+:., TZé日]|pm|Mär){0,12}") {
            if let Some(ParsedDate::Numeric(date)) = parse(&text) {
                date.in_order(DateOrder::DayFirst);
            }
        }
    }
}
