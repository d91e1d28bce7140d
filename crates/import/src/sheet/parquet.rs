//! A Parquet file as rows of a table. Line 1 has the columns' names.

use std::fs::File;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use jiff::tz::Offset;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use tagbridge_core::text::quoted;

use super::Row;
use super::write::needs_apostrophe;

const DAMAGED: &str = "it is a Parquet file that is damaged or cut short";

/// `progress` is told an estimate of the position in the file.
pub(super) fn rows(
    file: &File,
    progress: &dyn Fn(u64),
    visit: &mut dyn FnMut(&Row) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let reader = SerializedFileReader::new(file.try_clone()?).context(DAMAGED)?;
    let metadata = reader.metadata().file_metadata();
    let columns = metadata.schema().get_fields();
    if let Some(nested) = columns.iter().find(|column| !column.is_primitive()) {
        bail!("its column {} holds lists or structures; save the file without it", quoted(nested.name()));
    }
    // The library panics when it reads a value of this type.
    let is_interval = |column: &Type| column.get_basic_info().converted_type() == ConvertedType::INTERVAL;
    if let Some(intervals) = columns.iter().find(|column| is_interval(column)) {
        bail!("its column {} holds intervals; save the file without it", quoted(intervals.name()));
    }
    // The archive's files store a value in the columns `value`, `integer` and `text`. The most exact of them is shown
    // as `value`.
    let position = |name| columns.iter().position(|column| column.name() == name);
    let value_columns = position("value").zip(position("integer").zip(position("text")));
    let is_shown =
        |at: &usize| value_columns.is_none_or(|(_, (integer, text))| *at != integer && *at != text);
    let mut row = Row::of(1, (0..columns.len()).filter(is_shown).map(|at| columns[at].name().to_owned()));
    if visit(&row)?.is_break() {
        return Ok(());
    }
    let bytes_per_row = file.metadata()?.len() as f64 / metadata.num_rows().max(1) as f64;
    let mut records = reader.get_row_iter(None)?;
    // The library panics on some damaged pages.
    while let Some(record) = catch_unwind(AssertUnwindSafe(|| records.next())).ok().context(DAMAGED)? {
        let record = record?;
        let mut fields: Vec<&Field> = record.get_column_iter().map(|(_, field)| field).collect();
        if let Some((value, (integer, text))) = value_columns {
            fields[value] = [fields[integer], fields[text]]
                .into_iter()
                .find(|field| **field != Field::Null)
                .unwrap_or(fields[value]);
        }
        row.line += 1;
        row.cells.clear();
        row.stored_numbers.clear();
        for at in (0..fields.len()).filter(is_shown) {
            let (text, is_number) = cell(fields[at], &columns[at])
                .with_context(|| format!("row {}, column {}", row.line - 1, quoted(columns[at].name())))?;
            row.cells.push_field(&text);
            row.stored_numbers.push(is_number);
        }
        if row.line.is_multiple_of(4096) {
            progress((row.line as f64 * bytes_per_row) as u64);
        }
        if visit(&row)?.is_break() {
            break;
        }
    }
    Ok(())
}

/// The cell's text, and whether it is a number.
fn cell(field: &Field, column: &Type) -> Result<(String, bool)> {
    let timestamp = match column.get_basic_info().logical_type_ref() {
        Some(LogicalType::Timestamp(timestamp)) => Some(timestamp),
        _ => None,
    };
    // A timestamp that is not adjusted to UTC is a local time, and so is written with no offset.
    let time = |time: Timestamp| match timestamp.is_none_or(|timestamp| timestamp.is_adjusted_to_u_t_c) {
        true => (time.to_string(), false),
        false => (Offset::UTC.to_datetime(time).to_string(), false),
    };
    Ok(match (field, timestamp.map(|timestamp| timestamp.unit)) {
        (Field::Null, _) => (String::new(), false),
        (Field::TimestampMillis(n), _) | (Field::Long(n), Some(TimeUnit::MILLIS)) => {
            time(Timestamp::from_millisecond(*n)?)
        }
        (Field::TimestampMicros(n), _) | (Field::Long(n), Some(TimeUnit::MICROS)) => {
            time(Timestamp::from_microsecond(*n)?)
        }
        (Field::Long(n), Some(TimeUnit::NANOS)) => time(Timestamp::from_nanosecond((*n).into())?),
        // `Row::text` removes the apostrophe with which a spreadsheet guards a formula, so a real one is doubled.
        (Field::Str(text), _) if text.strip_prefix('\'').is_some_and(needs_apostrophe) => {
            (format!("'{text}"), false)
        }
        (Field::Str(text), _) => (text.clone(), false),
        (Field::Bytes(bytes), _) => {
            let text = bytes.as_utf8().ok();
            (
                text.context("it holds bytes that are not text; save the file without that column")?.into(),
                false,
            )
        }
        // The library writes a whole decimal as `12.`, which would be read as a double and lose digits above 2^53.
        (Field::Decimal(_), _) => (field.to_string().trim_end_matches('.').into(), true),
        (Field::Float(x), _) => (x.to_string(), true),
        (Field::Double(x), _) => (x.to_string(), true),
        (Field::Bool(_) | Field::Date(_) | Field::TimeMillis(_) | Field::TimeMicros(_), _) => {
            (field.to_string(), false)
        }
        (number, _) => (number.to_string(), true),
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use parquet::data_type::ByteArrayType;
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;

    use super::*;

    #[test]
    fn a_damaged_byte_is_at_worst_an_error() {
        let schema = parse_message_type("message rows { optional binary batch (STRING); }").unwrap();
        let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let texts = ["A7", "B8", "A7"].map(Into::into);
        column.typed::<ByteArrayType>().write_batch(&texts, Some(&[1, 0, 1, 1]), None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        let (intact, file) = (writer.into_inner().unwrap(), tempfile::tempfile().unwrap());
        for at in 0..intact.len() as u64 {
            for byte in [0, 1, 0x7f] {
                file.write_all_at(&intact, 0).unwrap();
                file.write_all_at(&[byte], at).unwrap();
                let _ = rows(&file, &|_| (), &mut |_| Ok(ControlFlow::Continue(())));
            }
        }
    }
}
