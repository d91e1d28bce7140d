//! Reads an [`Item`] as text, a number, a duration, a size, a keyword or a path.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use toml::de::DeValue;

use super::table::same_word;
use super::{Item, suggest};

const MAX_TEXT_BYTES: usize = 8192;
const MAX_DURATION: Duration = Duration::from_secs(100 * 366 * 86_400);

/// Parses a duration such as `500ms`, `10s`, `1h 30m` or `35d`. A day is 24 hours. Only [`Item::retention`] accepts
/// months and years.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let text = text.trim();
    // `6M` may mean months, and read as minutes it would expire nearly everything.
    if text.strip_suffix('M').is_some_and(|number| !number.ends_with(char::is_alphabetic)) {
        return None;
    }
    let span: jiff::Span = text.to_lowercase().parse().ok()?;
    let length = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
    Duration::try_from(length).ok().filter(|length| *length <= MAX_DURATION)
}

impl<'a> Item<'a> {
    /// Text exactly as it is written.
    pub fn verbatim(self) -> Option<&'a str> {
        match self.value {
            DeValue::String(text) if text.len() > MAX_TEXT_BYTES => self.refuse(
                format_args!("`{}` is longer than the limit of {MAX_TEXT_BYTES} bytes", self.key),
                "shorten it; long text belongs in a document",
            ),
            DeValue::String(text) => Some(text),
            _ => self.expected("text", "\"text in quotes\""),
        }
    }

    /// Text without the spaces around it.
    pub fn text(self) -> Option<&'a str> {
        self.verbatim().map(str::trim)
    }

    /// Text that is not empty.
    pub fn string(self) -> Option<String> {
        match self.text()? {
            "" => self.refuse(format_args!("`{}` is empty", self.key), "fill it in, or remove it"),
            text => Some(text.to_owned()),
        }
    }

    /// Text, or a bare number, flag or date as it is written: `loop = 2301`.
    pub fn scalar(self) -> Option<String> {
        match self.value {
            DeValue::Integer(number) => Some(number.to_string()),
            DeValue::Float(number) => Some(number.to_string()),
            DeValue::Boolean(flag) => Some(flag.to_string()),
            DeValue::Datetime(moment) => Some(moment.to_string()),
            _ => self.verbatim().map(str::to_owned),
        }
    }

    /// Any value at all. A date becomes text.
    pub fn json(self) -> Option<serde_json::Value> {
        Some(match self.value {
            DeValue::Integer(_) => self.integer(i64::MIN..=i64::MAX)?.into(),
            DeValue::Float(_) => self.number()?.into(),
            DeValue::Boolean(flag) => (*flag).into(),
            DeValue::String(_) | DeValue::Datetime(_) => self.scalar()?.into(),
            DeValue::Array(_) => self.each(Item::json)?.into(),
            DeValue::Table(_) => {
                let entries =
                    self.entries().into_iter().filter_map(|item| Some((item.key.to_owned(), item.json()?)));
                serde_json::Value::Object(entries.collect())
            }
        })
    }

    pub fn boolean(self) -> Option<bool> {
        self.value.as_bool().or_else(|| self.expected("true or false", "true"))
    }

    fn as_whole_number(self) -> Option<i128> {
        if let DeValue::Float(number) = self.value {
            // A float such as `1e6` is accepted. One of 1e15 or more is not, because it may have been rounded.
            let exact = |number: &f64| number.fract() == 0.0 && number.abs() < 1e15;
            return number.as_str().parse().ok().filter(exact).map(|number| number as i128);
        }
        let number = self.value.as_integer()?;
        i128::from_str_radix(number.as_str(), number.radix()).ok()
    }

    /// A finite number.
    pub fn number(self) -> Option<f64> {
        let number = match self.value {
            DeValue::Float(number) => number.as_str().parse().ok(),
            _ => self.as_whole_number().map(|number| number as f64),
        };
        number
            .filter(|number| number.is_finite())
            .or_else(|| self.expected("a number", self.unquoted().unwrap_or("4.5")))
    }

    /// The text, if the value is a number that was put in quotes by mistake.
    fn unquoted(self) -> Option<&'a str> {
        self.value.as_str().filter(|text| text.parse().is_ok_and(f64::is_finite))
    }

    /// A finite number that is zero or more.
    pub fn magnitude(self) -> Option<f64> {
        match self.number()? {
            number if number < 0.0 => self.expected("zero or more", "0.5"),
            number => Some(number),
        }
    }

    pub fn integer<T: TryFrom<i128> + PartialOrd + Display>(self, range: RangeInclusive<T>) -> Option<T> {
        let number = self.as_whole_number().and_then(|number| T::try_from(number).ok());
        number.filter(|number| range.contains(number)).or_else(|| {
            let (min, max) = (range.start().to_string(), range.end());
            self.expected(&format!("a whole number from {min} to {max}"), self.unquoted().unwrap_or(&min))
        })
    }

    /// Two numbers.
    pub fn pair(self) -> Option<[f64; 2]> {
        match self.list()[..] {
            [first, second] => first.number().zip(second.number()).map(Into::into),
            _ => self.expected("two numbers", "[0, 100]"),
        }
    }

    /// A duration that may be zero.
    pub fn duration_or_zero(self) -> Option<Duration> {
        let zero =
            (self.as_whole_number() == Some(0) || self.value.as_str() == Some("0")).then_some(Duration::ZERO);
        zero.or_else(|| parse_duration(self.value.as_str()?)).or_else(|| {
            self.expected("a duration", "\"35d\" or \"10s\": a number with ms, s, min, h, d or w")
        })
    }

    /// A duration of a millisecond or more.
    pub fn duration(self) -> Option<Duration> {
        match self.duration_or_zero()? {
            length if length < Duration::from_millis(1) => self.expected("1ms or more", "\"10s\""),
            length => Some(length),
        }
    }

    /// How long data is kept: a duration that may also count months (`6mo`) and years (`1y`).
    pub fn retention(self) -> Option<Duration> {
        let text = self.value.as_str().unwrap_or_default().trim().to_lowercase();
        let span = text.parse::<jiff::Span>().unwrap_or_default();
        let has_short_unit = span.get_hours() != 0 || span.get_seconds() != 0;
        if span.get_minutes() != 0 && !text.contains("min") && !has_short_unit {
            let count = span.get_minutes();
            let choices = format_args!("\"{count}mo\" for months, or \"{count}min\" for minutes");
            return self.expected("a duration with a unit that is not ambiguous", choices);
        }
        let months = i64::from(span.get_years()) * 12 + i64::from(span.get_months());
        if months <= 0 {
            return self.duration();
        }
        // A month is a twelfth of 365.25 days. The sum is rounded up to whole days.
        let days = Duration::from_secs((months as u64 * 1461).div_ceil(48) * 86_400);
        let rest = span.years(0).months(0).to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok();
        let length = rest.map(|rest| days + rest.unsigned_abs()).filter(|length| *length <= MAX_DURATION);
        length.or_else(|| self.expected("at most 100 years", "\"5y\""))
    }

    /// A size such as `8GiB`, in bytes. It is above zero.
    pub fn size(self) -> Option<u64> {
        let with_unit = self.value.as_str().map(str::trim).filter(|text| text.ends_with(char::is_alphabetic));
        let size = with_unit.and_then(|text| text.parse::<bytesize::ByteSize>().ok());
        let bytes = size.map(|size| size.as_u64()).filter(|bytes| *bytes > 0);
        bytes.or_else(|| self.expected("a size", "\"8GiB\""))
    }

    /// One of a few words, in any letter case.
    pub fn keyword<T: Copy>(self, words: &[(&'a str, T)]) -> Option<T> {
        let written = self.text()?;
        words.iter().find(|(word, _)| same_word(written, word)).map(|(_, meaning)| *meaning).or_else(|| {
            let unknown = format_args!("`{}` cannot be \"{written}\"", self.key);
            self.refuse(unknown, suggest(written, words.iter().map(|(word, _)| *word)))
        })
    }

    /// A relative path starts at the file's folder.
    pub fn path(self) -> Option<PathBuf> {
        Some(self.source.folder().join(self.string()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_in_any_case_but_never_guess_at_months() {
        let millis = |text| parse_duration(text).map(|length| length.as_millis());
        assert_eq!(millis("500ms"), Some(500));
        assert_eq!(millis("500MS"), Some(500));
        assert_eq!(millis("1.5 s"), Some(1500));
        assert_eq!(millis("1h 30min"), Some(5_400_000));
        assert_eq!(millis("35D"), Some(35 * 86_400_000));
        for wrong in ["6M", "6 M", "6mo", "1y", "-5s", "10", "", "99999999d"] {
            assert_eq!(millis(wrong), None, "{wrong}");
        }
    }
}
