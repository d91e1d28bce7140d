//! Writes history as CSV or Parquet with one sample in each row, such that importing the file gives the same answers.

use std::io::Write;

use anyhow::Result;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use tagbridge_archive::samples::SampleWriter;
use tagbridge_core::series::{Gap, Sample, Time, Value, Walker, Window};
use tagbridge_model::{Kind, Tag};

use super::request::DEFAULT_MAX_GAP;
use super::values;
use crate::sheet::{CsvWriter, text_cell};

/// A function that passes the history of a stored or calculated tag to a walker.
type WalkTag<'a> = dyn FnMut(&Tag, Window, &mut dyn Walker) -> Result<()> + 'a;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Exported {
    pub rows: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExportFormat {
    Csv,
    /// With the columns of the archive's samples.
    Parquet,
}

/// Turns a tag's history into rows. A row gets an `until` time only if an import would otherwise assume another end for
/// its value.
struct RowBuilder<F> {
    /// The longest time, in milliseconds, for which an import keeps one of this tag's values valid.
    longest_hold: i64,
    /// Whether an import always ends a value after `longest_hold`. If not, the end depends on the rest of the file.
    is_exact: bool,
    start: Time,
    /// The sample that has not been written yet, and the time up to which it is valid so far.
    pending: Option<(Sample, Time)>,
    emit: F,
}

impl<F: FnMut(&Sample, Option<Time>)> RowBuilder<F> {
    fn emit_pending(&mut self, next: Option<Time>) {
        let Some((sample, end)) = self.pending.take() else { return };
        let assumed = next
            .map_or(sample.time.plus_millis(1), |next| next.min(sample.time.plus_millis(self.longest_hold)));
        let is_certain = self.is_exact || next.is_none_or(|next| next == assumed);
        (self.emit)(&sample, (end != assumed || !is_certain).then_some(end));
    }
}

impl<F: FnMut(&Sample, Option<Time>)> Walker for RowBuilder<F> {
    fn hold(&mut self, sample: &Sample, during: Window) {
        let time = match &mut self.pending {
            Some((pending, end)) if *end == during.start() && sample.continues(pending, during) => {
                return *end = during.end();
            }
            None if during.start() == self.start => sample.time,
            // This also applies to an old value that becomes valid again after a gap, which needs a row of its own.
            _ => during.start(),
        };
        self.emit_pending(Some(time));
        self.pending = Some((Sample { time, ..sample.clone() }, during.end()));
    }

    fn gap(&mut self, _: Gap) {}
}

/// Calls `emit` with each sample of the tag, and with its `until` time if it needs one.
fn for_each_row(
    walk: &mut WalkTag,
    tag: &Tag,
    window: Window,
    mut emit: impl FnMut(&Sample, Option<Time>) -> Result<()>,
) -> Result<()> {
    // A walker cannot fail, so the first error is kept until the walk ends.
    let mut result = Ok(());
    let emit = |sample: &Sample, until| {
        if result.is_ok() {
            result = emit(sample, until);
        }
    };
    let longest_hold = DEFAULT_MAX_GAP.min(tag.stale_after.unwrap_or(DEFAULT_MAX_GAP)).as_millis() as i64;
    let is_exact = tag.kind == Kind::Analog && tag.stale_after.is_none();
    let mut rows = RowBuilder { longest_hold, is_exact, start: window.start(), pending: None, emit };
    walk(tag, window, &mut rows)?;
    rows.emit_pending(None);
    result
}

/// Writes tag after tag, each starting with the sample in force at the window's start. A further column,
/// `until`, is added only if the others cannot say how long every value holds.
pub fn export(
    walk: &mut WalkTag,
    tags: &[&Tag],
    window: Window,
    zone: &TimeZone,
    format: ExportFormat,
    output: &mut dyn Write,
) -> Result<Exported> {
    let mut with_until = false;
    for tag in tags {
        for_each_row(walk, tag, window, |_, until| {
            with_until |= until.is_some();
            Ok(())
        })?;
        if with_until {
            break;
        }
    }
    if format == ExportFormat::Parquet {
        return export_parquet(walk, tags, window, with_until, output);
    }
    let header = ["time", "asset_id", "tag", "value", "quality", "until"];
    let mut csv = CsvWriter::new(output, &header[..5 + usize::from(with_until)])?;
    let (mut exported, mut times, mut floats) =
        (Exported::default(), TimeFormatter::new(zone), zmij::Buffer::new());
    for tag in tags {
        let asset_id = text_cell(&tag.asset_id);
        for_each_row(walk, tag, window, |sample, until| {
            csv.plain(times.format(sample.time));
            csv.plain(&asset_id);
            csv.plain(&tag.name);
            match sample.shown_value().map(|value| (value, values::state_name(tag, value))) {
                None => csv.plain(""),
                Some((_, Some(state))) => csv.text(state),
                Some((Value::Text(text), _)) => csv.text(text),
                Some((Value::F32(x), _)) => csv.plain(without_zero_fraction(floats.format(*x))),
                Some((Value::F64(x), _)) => csv.plain(without_zero_fraction(floats.format(*x))),
                Some((integer, _)) => csv.plain(&integer.to_string()),
            }
            csv.plain(sample.quality().name());
            if with_until {
                csv.plain(until.map_or("", |until| times.format(until)));
            }
            exported.rows += 1;
            Ok(csv.end_row()?)
        })?;
    }
    csv.finish()?;
    Ok(exported)
}

fn without_zero_fraction(number: &str) -> &str {
    number.strip_suffix(".0").unwrap_or(number)
}

/// Formats a time as [`Time::in_zone`] does. It is faster, because it reuses the text for all times in one minute.
struct TimeFormatter<'a> {
    zone: &'a TimeZone,
    /// The last minute, counted from 1970, with its text before and after the seconds.
    minute: Option<(i64, String, String)>,
    text: String,
}

impl<'a> TimeFormatter<'a> {
    fn new(zone: &'a TimeZone) -> TimeFormatter<'a> {
        TimeFormatter { zone, minute: None, text: String::new() }
    }

    fn format(&mut self, time: Time) -> &str {
        let (minute, millis) = (time.millis().div_euclid(60_000), time.millis().rem_euclid(60_000));
        self.minute.take_if(|(last, ..)| *last != minute);
        let (_, before, after) = self.minute.get_or_insert_with(|| {
            let text = time.plus_millis(-millis).in_zone(self.zone);
            let (before, after) = text.split_at(text.len() - "+00:00".len());
            (minute, before[..before.len() - "00".len()].into(), after.into())
        });
        let digit = |unit: i64| char::from(b'0' + (millis / unit % 10) as u8);
        self.text.clone_from(before);
        self.text.extend([10_000, 1_000].map(digit));
        if millis % 1_000 != 0 {
            self.text.extend(['.', digit(100), digit(10), digit(1)]);
        }
        self.text.push_str(after);
        &self.text
    }
}

fn export_parquet(
    walk: &mut WalkTag,
    tags: &[&Tag],
    window: Window,
    with_until: bool,
    output: &mut dyn Write,
) -> Result<Exported> {
    let (mut file, mut exported) = (SampleWriter::new(Vec::new(), with_until), Exported::default());
    for tag in tags {
        let name = (tag.asset_id.clone(), tag.name.clone());
        for_each_row(walk, tag, window, |sample, until| {
            file.push(&name, sample, until)?;
            exported.rows += 1;
            Ok(output.write_all(&file.take_written())?)
        })?;
    }
    output.write_all(&file.finish()?)?;
    Ok(exported)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_spelled_as_in_results_through_a_clock_change() {
        let change = Time::from("2027-03-28T01:00:00Z".parse::<jiff::Timestamp>().unwrap());
        for zone in ["Europe/Berlin", "UTC", "Asia/Kathmandu", "America/St_Johns"]
            .map(|name| TimeZone::get(name).unwrap())
        {
            let mut formatter = TimeFormatter::new(&zone);
            for time in (-130_000..130_000).step_by(125).map(|millis| change.plus_millis(millis)) {
                assert_eq!(formatter.format(time), time.in_zone(&zone));
            }
        }
    }
}
