//! The files of samples: `time`, `asset_id`, `tag`, `value`, `integer`, `text` and `quality`.
//!
//! Every number has a `value`. A whole number or a Boolean also has an `integer`, which is exact where a double is not;
//! one above 2^63 - 1 has its digits in `text` instead. A bad sample has none of the three.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use parquet::data_type::{ByteArrayType, DoubleType, Int64Type};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use tagbridge_core::series::{Quality, Sample, Time, Value, Window};

use crate::{TagName, columns};

const FIELDS: &str = "required int64 time (TIMESTAMP(MILLIS,true)); required binary asset_id (STRING); \
    required binary tag (STRING); optional double value; optional int64 integer; optional binary text (STRING); \
    required binary quality (STRING);";
const UNTIL_FIELD: &str = "optional int64 until (TIMESTAMP(MILLIS,true));";
const ROWS_PER_GROUP: usize = 1 << 17;

/// A file is not read if it claims more rows than this.
const MAX_ROWS: i64 = 4 << 20;

/// Each tag's samples, in order of time.
pub type Samples = BTreeMap<TagName, Vec<Sample>>;

/// Writes a file of any size, a row group at a time.
pub struct SampleWriter<W: Write + Send> {
    /// The output waits here until the first row group is complete, because that group's values decide the file's
    /// encoding.
    output: Option<W>,
    file: Option<SerializedFileWriter<W>>,
    has_until: bool,
    names: Vec<(TagName, usize)>,
    rows: Vec<(Sample, Option<Time>)>,
}

impl<W: Write + Send> SampleWriter<W> {
    /// With `has_until`, the file gets an `until` column, which says when each value stops being valid.
    pub fn new(output: W, has_until: bool) -> SampleWriter<W> {
        SampleWriter { output: Some(output), file: None, has_until, names: Vec::new(), rows: Vec::new() }
    }

    pub fn push(&mut self, name: &TagName, sample: &Sample, until: Option<Time>) -> Result<()> {
        match self.names.last_mut() {
            Some((last, rows)) if last == name => *rows += 1,
            _ => self.names.push((name.clone(), 1)),
        }
        self.rows.push((sample.clone(), until));
        if self.rows.len() == ROWS_PER_GROUP { self.flush() } else { Ok(()) }
    }

    pub fn push_all(&mut self, samples: &Samples) -> Result<()> {
        let mut rows =
            samples.iter().flat_map(|(name, samples)| samples.iter().map(move |sample| (name, sample)));
        rows.try_for_each(|(name, sample)| self.push(name, sample, None))
    }

    pub fn finish(mut self) -> Result<W> {
        self.flush()?;
        Ok(self.file.context("the file could not be begun")?.into_inner()?)
    }

    fn flush(&mut self) -> Result<()> {
        let (names, rows) = (std::mem::take(&mut self.names), std::mem::take(&mut self.rows));
        let values = || rows.iter().map(|(sample, _)| sample.shown_value());
        if let Some(output) = self.output.take() {
            // A dictionary saves space only if values repeat, as those of a sensor with a fixed resolution do.
            let distinct: HashSet<u64, foldhash::fast::RandomState> =
                values().filter_map(|value| Some(value?.number()?.to_bits())).collect();
            let properties = columns::properties(&["time", "until"])?
                .set_column_dictionary_enabled("value".into(), distinct.len() * 3 < rows.len() * 2);
            let fields = [FIELDS, if self.has_until { UNTIL_FIELD } else { "" }].concat();
            self.file = Some(columns::file_writer(output, &fields, properties)?);
        }
        let Some(file) = self.file.as_mut().filter(|_| !rows.is_empty()) else { return Ok(()) };
        let mut group = file.next_row_group()?;
        let names = || names.iter().flat_map(|(name, rows)| std::iter::repeat_n(name, *rows));
        columns::write::<Int64Type>(&mut group, rows.iter().map(|(sample, _)| Some(sample.time.millis())))?;
        columns::write_text(&mut group, names().map(|(asset, _)| Some(&**asset)))?;
        columns::write_text(&mut group, names().map(|(_, tag)| Some(&**tag)))?;
        columns::write::<DoubleType>(&mut group, values().map(|value| value?.number()))?;
        columns::write::<Int64Type>(&mut group, values().map(|value| integer_of(value?)))?;
        columns::write::<ByteArrayType>(
            &mut group,
            values().map(|value| match value? {
                Value::Text(text) => Some((**text).into()),
                large @ Value::UInt(n) if integer_of(large).is_none() => {
                    Some(n.to_string().into_bytes().into())
                }
                _ => None,
            }),
        )?;
        columns::write_text(&mut group, rows.iter().map(|(sample, _)| Some(sample.quality().name())))?;
        if self.has_until {
            columns::write::<Int64Type>(&mut group, rows.iter().map(|(_, until)| until.map(Time::millis)))?;
        }
        group.close()?;
        Ok(())
    }
}

impl SampleWriter<Vec<u8>> {
    /// Takes the bytes written so far, for a caller that passes the file on as it is made.
    pub fn take_written(&mut self) -> Vec<u8> {
        self.file.as_mut().map(|file| std::mem::take(file.inner_mut())).unwrap_or_default()
    }
}

fn integer_of(value: &Value) -> Option<i64> {
    match *value {
        Value::Bool(flag) => Some(flag.into()),
        Value::Int(n) => Some(n),
        Value::UInt(n) => n.try_into().ok(),
        _ => None,
    }
}

pub fn encode(samples: &Samples) -> Result<Vec<u8>> {
    let mut writer = SampleWriter::new(Vec::new(), false);
    writer.push_all(samples)?;
    writer.finish()
}

/// Reads a whole file that [`encode`] wrote. Encoding the result gives the same rows again.
pub fn decode(file: Bytes) -> Result<Samples> {
    let mut samples = Samples::new();
    for group in row_groups(file)? {
        group?.into_iter().for_each(|(name, rows)| samples.entry(name).or_default().extend(rows));
    }
    Ok(samples)
}

/// Reads a file one row group at a time.
pub fn row_groups(file: Bytes) -> Result<impl ExactSizeIterator<Item = Result<Samples>>> {
    let reader = SerializedFileReader::new(file)?;
    let rows = reader
        .metadata()
        .row_groups()
        .iter()
        .fold(0i64, |rows, group| rows.saturating_add(group.num_rows().max(0)));
    ensure!(rows <= MAX_ROWS, "it has {rows} rows, and the most is {MAX_ROWS}");
    Ok((0..reader.num_row_groups()).map(move |at| read_group(&*reader.get_row_group(at)?)))
}

fn read_group(group: &dyn RowGroupReader) -> Result<Samples> {
    let mut samples = Samples::new();
    let numbers =
        columns::read::<DoubleType>(group, "value")?.zip(columns::read::<Int64Type>(group, "integer")?);
    let texts =
        columns::read::<ByteArrayType>(group, "text")?.zip(columns::read::<ByteArrayType>(group, "quality")?);
    let mut cells = columns::read::<Int64Type>(group, "time")?.zip(numbers).zip(texts);
    for (name, rows) in columns::read_names(group)? {
        let series = samples.entry(name).or_default();
        for ((time, (number, integer)), (text, quality)) in cells.by_ref().take(rows) {
            let value = match (number, integer, text) {
                (_, Some(n), _) => Some(Value::Int(n)),
                (Some(_), _, Some(digits)) => Some(Value::UInt(digits.as_utf8()?.parse()?)),
                (None, _, Some(text)) => Some(Value::Text(text.as_utf8()?.into())),
                (number, ..) => number.map(Value::F64),
            };
            let quality = match quality.as_ref().map(|quality| quality.data()) {
                Some(b"good") => Quality::Good,
                Some(b"uncertain") => Quality::Uncertain,
                Some(b"bad") => Quality::Bad,
                _ => bail!("a row has no known quality"),
            };
            series.push(Sample {
                time: Time::from_millis(time.context("a row has no time")?),
                value,
                status: quality.into(),
            });
        }
    }
    Ok(samples)
}

/// The row count and time span of a file, as its footer gives them.
pub struct Contents {
    pub rows: usize,
    /// It runs from the first sample to 1 ms after the last, and is `None` for a file with no rows.
    pub window: Option<Window>,
}

/// Reads a file's footer. `tail` is the end of a file of `size` bytes, and must hold the whole footer.
pub fn contents(tail: &Bytes, size: u64) -> Result<Contents> {
    let mut reader = ParquetMetaDataReader::new();
    reader.try_parse_sized(tail, size)?;
    let (metadata, mut times) = (reader.finish()?, Vec::new());
    for group in metadata.row_groups() {
        let Some(Statistics::Int64(time)) = group.columns().first().and_then(|time| time.statistics()) else {
            bail!("its first column is not a time with statistics");
        };
        times.extend(time.min_opt().into_iter().chain(time.max_opt()).copied().map(Time::from_millis));
    }
    let window = times
        .iter()
        .min()
        .zip(times.iter().max())
        .map(|(first, last)| Window::new(*first, last.plus_millis(1)));
    Ok(Contents { rows: usize::try_from(metadata.file_metadata().num_rows())?, window })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tagbridge_core::series::Status;

    use super::*;

    fn any_value() -> impl Strategy<Value = Value> {
        prop_oneof![
            any::<bool>().prop_map(Value::Bool),
            any::<i64>().prop_map(Value::Int),
            any::<u64>().prop_map(Value::UInt),
            any::<u32>().prop_map(|bits| Value::F32(f32::from_bits(bits))),
            any::<u64>().prop_map(|bits| Value::F64(f64::from_bits(bits))),
            ".{0,9}".prop_map(|text| Value::Text(text.into())),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(21), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn every_value_that_may_be_shown_comes_back_to_the_bit(
            rows in prop::collection::vec((0..3u8, 0..1i64 << 42, prop::option::of(any_value()), 0..4u32), 0..200)
        ) {
            let mut samples = Samples::new();
            for (tag, time, value, severity) in &rows {
                let sample = Sample { time: Time::from_millis(*time), value: value.clone(), status: Status(severity << 30) };
                samples.entry(("P".into(), tag.to_string().into())).or_default().push(sample);
            }
            let file = Bytes::from(encode(&samples).unwrap());
            let exactly = |samples: &Samples| -> Vec<_> {
                let cells = |value: &Value| (value.number().map(f64::to_bits), value.integer(), value.number().is_none().then(|| value.to_string()));
                let row = |name: &TagName, sample: &Sample| (name.clone(), sample.time, sample.quality(), sample.shown_value().map(cells));
                samples.iter().flat_map(|(name, samples)| samples.iter().map(move |sample| row(name, sample))).collect()
            };
            prop_assert_eq!(exactly(&decode(file.clone()).unwrap()), exactly(&samples));
            let footer = contents(&file.slice(4..), file.len() as u64).unwrap();
            prop_assert_eq!(footer.rows, rows.len());
            prop_assert_eq!(footer.window.map(|window| window.start().millis()), rows.iter().map(|row| row.1).min());
        }
    }
}
