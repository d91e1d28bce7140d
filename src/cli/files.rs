//! Options and file output that the import and export commands share.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use encoding_rs::Encoding;
use jiff::tz::TimeZone;
use tagbridge_import::sheet::{self, DecimalMark};

/// How to read a table, for the cases in which the file itself does not show it.
#[derive(clap::Args)]
pub struct TableOptions {
    /// The sheet of a workbook [default: the one with the best header]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The text encoding, such as windows-1250 [default: detected]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// The decimal mark, for a file in which 1,234 has two readings
    #[arg(long, value_name = "MARK", ignore_case = true, value_parser = one_of([("point", DecimalMark::Point), ("comma", DecimalMark::Comma)]))]
    decimal: Option<DecimalMark>,
}

impl TableOptions {
    pub fn options(&self) -> sheet::Options {
        sheet::Options {
            sheet: self.sheet.clone(),
            encoding: self.encoding,
            decimal: self.decimal,
            date_order: None,
        }
    }
}

pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.map(|(word, _)| word)).try_map(move |typed| {
        choices
            .iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(&typed))
            .map(|(_, choice)| *choice)
            .ok_or("no such choice")
    })
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("try utf-8, utf-16le, windows-1252, shift_jis or gbk")
}

pub fn zone(name: &str) -> Result<TimeZone, &'static str> {
    TimeZone::get(name).map_err(|_| "name a zone such as Europe/Berlin or UTC")
}

/// Parses `Header=name`. The header may itself contain `=`.
pub fn column(text: &str) -> Result<(String, String), &'static str> {
    let (header, name) = text.rsplit_once('=').ok_or("write it as \"Header=name\"")?;
    Ok((header.trim().to_owned(), name.trim().to_owned()))
}

/// Writes to standard output, or to a file. The file is opened first, because `write` may drop root's privileges.
pub fn write_to<T>(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let Some(path) = path else { return write(&mut io::stdout().lock()) };
    let cannot = || format!("cannot write {}", path.display());
    let file = File::options().write(true).create(true).truncate(false).open(path).with_context(cannot)?;
    write(&mut TruncateOnFirstWrite { file, has_written: false })
}

/// Keeps a file's old content until the first write, so that a command that fails early loses nothing.
struct TruncateOnFirstWrite {
    file: File,
    has_written: bool,
}

impl Write for TruncateOnFirstWrite {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.has_written, true) && self.file.metadata()?.is_file() {
            self.file.set_len(0)?;
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
