//! Reads the rows of a CSV or similar text file, with the line numbers that an editor shows.

use std::io::{self, Read};
use std::ops::ControlFlow;

use anyhow::{Result, bail};

use super::Row;

pub(super) const SEPARATORS: [u8; 4] = *b",;\t|";
const MAX_ROW_BYTES: u64 = 4 << 20;
/// This is appended to every file as a row of its own. If it is not read as one, a quote in the file was never closed.
const END_MARKER: &str = "\u{1e}end\u{1e}";

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub separator: u8,
    /// Lines end in a bare carriage return, as Excel for the Mac wrote them.
    pub ends_lines_with_cr: bool,
}

/// Converts carriage returns to line feeds, for a file whose lines end in a carriage return alone.
struct LineEnds<R> {
    text: R,
    ends_lines_with_cr: bool,
}

impl<R: Read> Read for LineEnds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        if self.ends_lines_with_cr {
            buffer[..length].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(length)
    }
}

/// The separator that a first line of `sep=;` names.
pub(super) fn stated_separator(head: &[u8]) -> Option<u8> {
    match head.strip_prefix(b"\"").unwrap_or(head) {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] if separator.is_ascii() => {
            Some(*separator)
        }
        _ => None,
    }
}

pub(super) fn rows(
    text: impl Read,
    dialect: Dialect,
    visit: &mut dyn FnMut(&Row) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let ending = format!("\n{END_MARKER}\n");
    let text = LineEnds { text, ends_lines_with_cr: dialect.ends_lines_with_cr }.chain(ending.as_bytes());
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(dialect.separator)
        // The library counts lines by line feeds, and is one behind if it may stop at a carriage return.
        .terminator(csv::Terminator::Any(b'\n'))
        .buffer_capacity(64 << 10)
        .from_reader(text.take(MAX_ROW_BYTES));
    let mut row = Row::default();
    loop {
        reader.get_mut().set_limit(MAX_ROW_BYTES);
        let before = reader.position().line();
        match reader.read_record(&mut row.cells) {
            Err(error) if matches!(error.kind(), csv::ErrorKind::Utf8 { .. }) => bail!(
                "line {before} is not UTF-8, as the lines before it are; save the file again, or name its \
                 encoding with --encoding"
            ),
            other => other?,
        };
        let after = reader.position().line();
        row.line = before;
        if after > before + 1 {
            // There were empty lines before the row, or line breaks inside it.
            let breaks = row.cells.as_slice().matches('\n').count() as u64;
            row.line = (after - 1).saturating_sub(breaks).max(before);
        }
        if reader.get_ref().limit() == 0 {
            bail!(
                "line {} is longer than {} MiB; look there for a quote that never closes",
                row.line,
                MAX_ROW_BYTES >> 20
            );
        }
        match row.cells.as_slice() {
            END_MARKER => return Ok(()),
            cells if cells.ends_with(&ending) => {
                bail!("line {} opens a quote that never closes; close it, or write it as \"\"", row.line)
            }
            _ if row.cells.is_empty() => return Ok(()),
            _ => {}
        }
        if visit(&row)?.is_break() {
            return Ok(());
        }
    }
}
