//! Writes tables that read back unchanged, and in which a spreadsheet finds no formula to run.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::Result;
use rust_xlsxwriter::{Format, Workbook};

#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Empty,
    Text(String),
    Number(f64),
}

/// Returns whether text must be written after an apostrophe, because a spreadsheet would take it for a formula or
/// reading it back would trim it.
pub(super) fn needs_apostrophe(text: &str) -> bool {
    let loose = |c: char| c.is_whitespace() || tagbridge_core::text::is_invisible(c);
    let text = text.trim_start_matches('\'');
    text.is_empty()
        || text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(loose)
        || text.ends_with(loose)
}

/// Escapes arbitrary text, so that a spreadsheet does not take it for a formula.
pub fn text_cell(text: &str) -> Cow<'_, str> {
    if needs_apostrophe(text) { format!("'{text}").into() } else { text.into() }
}

/// Writes comma-separated values in UTF-8.
pub struct CsvWriter<W: Write> {
    writer: csv::Writer<W>,
    /// The cells so far. The library writes a whole row much quicker than single cells.
    row: csv::ByteRecord,
}

impl<W: Write> CsvWriter<W> {
    pub fn new(output: W, header: &[&str]) -> io::Result<CsvWriter<W>> {
        let mut writer = csv::WriterBuilder::new().buffer_capacity(64 << 10).from_writer(output);
        writer.write_record(header).map_err(into_io)?;
        Ok(CsvWriter { writer, row: csv::ByteRecord::new() })
    }

    /// Adds a cell that needs no escaping: a number, a time, a keyword or nothing.
    #[inline]
    pub fn plain(&mut self, cell: &str) {
        self.row.push_field(cell.as_bytes());
    }

    pub fn text(&mut self, cell: &str) {
        self.plain(&text_cell(cell));
    }

    pub fn row(&mut self, fields: &[Field]) -> io::Result<()> {
        for field in fields {
            match field {
                Field::Empty => self.plain(""),
                Field::Text(text) => self.text(text),
                Field::Number(number) => self.plain(&number.to_string()),
            }
        }
        self.end_row()
    }

    #[inline]
    pub fn end_row(&mut self) -> io::Result<()> {
        self.writer.write_byte_record(&self.row).map_err(into_io)?;
        self.row.clear();
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Keeps the kind of an I/O error, by which callers tell a closed pipe from a full disk.
fn into_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// One sheet with a frozen, filterable header. Text is stored as text, so none of it is a formula.
pub fn write_workbook(name: &str, header: &[&str], rows: &[Vec<Field>]) -> Result<Vec<u8>> {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet().set_name(name)?;
    sheet.write_row_with_format(0, 0, header.iter().copied(), &Format::new().set_bold())?;
    for (line, row) in (1..).zip(rows) {
        for (column, field) in (0..).zip(row) {
            match field {
                Field::Empty => continue,
                // A workbook's text is never a formula, so only text that would not read back the same needs the
                // apostrophe.
                Field::Text(text)
                    if needs_apostrophe(text) && (text.starts_with('\'') || text.trim() != text) =>
                {
                    sheet.write_string(line, column, format!("'{text}"))?
                }
                Field::Text(text) => sheet.write_string(line, column, text)?,
                Field::Number(number) => sheet.write_number(line, column, *number)?,
            };
        }
    }
    let (last_row, last_column) = (rows.len().try_into()?, header.len().saturating_sub(1).try_into()?);
    sheet.set_freeze_panes(1, 0)?.autofilter(0, 0, last_row, last_column)?;
    sheet.set_autofit_max_width(420).autofit();
    Ok(book.save_to_buffer()?)
}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow;

    use proptest::prelude::*;

    use super::*;
    use crate::sheet::Options;
    use crate::sheet::table::tests::try_table;

    fn written(text: &str) -> String {
        let mut bytes = Vec::new();
        let mut writer = CsvWriter::new(&mut bytes, &["time", "value"]).unwrap();
        writer.row(&[Field::Number(-1.5), Field::Text(text.into())]).unwrap();
        writer.finish().unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn a_formula_becomes_text_and_a_negative_number_stays_a_number() {
        assert_eq!(written("=1+1"), "time,value\n-1.5,'=1+1\n");
        assert_eq!(written("\t@SUM(A1)"), "time,value\n-1.5,'\t@SUM(A1)\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn any_text_reads_back_unchanged(text in "[-=+@'\" ,;\t\r\n\0aé]{0,6}") {
            let mut read = Vec::new();
            try_table(written(&text), &Options::default()).unwrap().rows(|row| {
                read.push(row.text(1).to_owned());
                Ok(ControlFlow::Continue(()))
            }).unwrap();
            prop_assert_eq!(read, [text]);
        }
    }
}
