//! Writes and reads whole columns of a Parquet row group.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, DataType};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::reader::RowGroupReader;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use crate::TagName;

/// Returns writer settings that Spark, Trino, ClickHouse and DuckDB can all read. The `time_columns` are delta-encoded.
pub fn properties(time_columns: &[&str]) -> Result<WriterPropertiesBuilder> {
    let common = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_data_page_row_count_limit(usize::MAX)
        .set_offset_index_disabled(true);
    Ok(time_columns.iter().fold(common, |properties, &column| {
        properties
            .set_column_dictionary_enabled(column.into(), false)
            .set_column_encoding(column.into(), Encoding::DELTA_BINARY_PACKED)
    }))
}

/// Starts a file. `fields` declares its columns in Parquet's schema syntax, such as `required binary tag (STRING);`.
pub fn file_writer<W: Write + Send>(
    output: W,
    fields: &str,
    properties: WriterPropertiesBuilder,
) -> Result<SerializedFileWriter<W>> {
    let schema = parse_message_type(&format!("message history {{ {fields} }}"))?;
    Ok(SerializedFileWriter::new(output, Arc::new(schema), Arc::new(properties.build()))?)
}

/// Writes the next column. A required column must have no `None`.
pub fn write<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, impl Write + Send>,
    cells: impl Iterator<Item = Option<T::T>>,
) -> Result<()> {
    let mut levels = Vec::with_capacity(cells.size_hint().0);
    let values: Vec<T::T> = cells.inspect(|cell| levels.push(i16::from(cell.is_some()))).flatten().collect();
    let mut column = group.next_column()?.context("the schema has no further column")?;
    let is_optional = column.typed::<T>().get_descriptor().max_def_level() > 0;
    column.typed::<T>().write_batch(&values, is_optional.then_some(&levels), None)?;
    Ok(column.close()?)
}

pub fn write_text<'a>(
    group: &mut SerializedRowGroupWriter<'_, impl Write + Send>,
    cells: impl Iterator<Item = Option<&'a str>>,
) -> Result<()> {
    // Consecutive rows usually have the same text, so cloning the previous cell saves an allocation for each row.
    let mut last = ByteArray::from("");
    let mut cell = |text: &str| {
        if last.data() != text.as_bytes() {
            last = text.into();
        }
        last.clone()
    };
    write::<ByteArrayType>(group, cells.map(|text| text.map(&mut cell)))
}

/// Reads a column by its name, one cell for each row.
pub fn read<T: DataType>(
    group: &dyn RowGroupReader,
    name: &str,
) -> Result<impl Iterator<Item = Option<T::T>> + use<T>> {
    let columns = group.metadata().schema_descr().columns();
    let at = columns
        .iter()
        .position(|column| column.name() == name)
        .with_context(|| format!("it has no column `{name}`"))?;
    let mut reader = T::get_column_reader(group.get_column_reader(at)?)
        .with_context(|| format!("its column `{name}` has another type"))?;
    let rows = usize::try_from(group.metadata().num_rows())?;
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    let (rows_read, ..) = reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    ensure!(rows_read == rows, "its column `{name}` is cut short");
    let mut values = values.into_iter();
    Ok((0..rows).map(move |row| if levels.get(row) == Some(&0) { None } else { values.next() }))
}

/// Reads the columns `asset_id` and `tag`. Returns each name with the number of consecutive rows that have it.
pub fn read_names(group: &dyn RowGroupReader) -> Result<Vec<(TagName, usize)>> {
    let mut runs: Vec<(TagName, usize)> = Vec::new();
    for (asset, tag) in read::<ByteArrayType>(group, "asset_id")?.zip(read::<ByteArrayType>(group, "tag")?) {
        let (asset, tag) = asset.zip(tag).context("a row has no asset_id or no tag")?;
        match runs.last_mut() {
            Some(((last_asset, last_tag), rows))
                if last_asset.as_bytes() == asset.data() && last_tag.as_bytes() == tag.data() =>
            {
                *rows += 1
            }
            _ => runs.push(((asset.as_utf8()?.into(), tag.as_utf8()?.into()), 1)),
        }
    }
    Ok(runs)
}
