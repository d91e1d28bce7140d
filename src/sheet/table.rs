//! Finding the table in a file: its format, sheet, separator and header.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;

use super::delimited::{self, Dialect};
use super::workbook::{self, Workbook};
use super::{DateOrder, Flow, Mark, Row, encoding, key, quoted};

/// How far down a header may be, in rows with something in them and in bytes.
const HEADER_WITHIN_ROWS: usize = 200;
const HEADER_WITHIN_BYTES: u64 = 2 << 20;

/// What a person may state where the file does not say.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub sheet: Option<String>,
    pub encoding: Option<&'static Encoding>,
    pub decimal: Option<Mark>,
    pub date_order: Option<DateOrder>,
}

enum Format {
    Text(&'static Encoding, Dialect),
    Workbook { sheet: String },
}

/// A table whose rows can be streamed any number of times.
pub struct Table {
    /// Opened once: a command may give up root's rights while it reads.
    file: File,
    format: Format,
    header: Row,
    pub(super) options: Options,
    /// Those that look like the same kind of table, and are not read.
    other_sheets: Vec<String>,
    guessed_encoding: bool,
}

/// The row most like a header so far. Where none is known, the widest stands in, for the caller to
/// complain about.
#[derive(Default)]
struct Candidate {
    rank: (usize, usize),
    row: Row,
    seen: usize,
}

impl Candidate {
    fn consider(&mut self, row: &Row, known: &dyn Fn(&Row) -> usize) -> Result<Flow> {
        if row.width() == 0 {
            return Ok(Flow::Continue(()));
        }
        let rank = (known(row), row.texts().filter(|text| text.contains(char::is_alphabetic)).count());
        if rank > self.rank || self.seen == 0 {
            (self.rank, self.row) = (rank, row.clone());
        }
        self.seen += 1;
        Ok(if self.seen < HEADER_WITHIN_ROWS { Flow::Continue(()) } else { Flow::Break(()) })
    }
}

impl Table {
    /// `known` counts the cells of a row that the caller knows as column names; the best row is the header.
    /// A path of `-` is standard input.
    pub fn open(path: &Path, options: &Options, known: &dyn Fn(&Row) -> usize) -> Result<Table> {
        Table::in_file(seekable(path)?, options, known)
    }

    fn in_file(mut file: File, options: &Options, known: &dyn Fn(&Row) -> usize) -> Result<Table> {
        file.rewind()?;
        let mut magic = Vec::new();
        (&mut file).take(4).read_to_end(&mut magic)?;
        file.rewind()?;
        let (format, header, other_sheets) = match magic.as_slice() {
            b"PK\x03\x04" => {
                workbook::check_size(&mut file)?;
                in_workbook(&file, options, known)?
            }
            b"\xd0\xcf\x11\xe0" => {
                bail!(
                    "it is an old .xls workbook, or one with a password; save it as .xlsx or CSV without one"
                )
            }
            _ => in_text(&mut file, options, known)?,
        };
        ensure!(header.width() > 0, "it is empty");
        let guessed_encoding = options.encoding.is_none() && Encoding::for_bom(&magic).is_none();
        Ok(Table { file, format, header, options: options.clone(), other_sheets, guessed_encoding })
    }

    pub fn header(&self) -> &Row {
        &self.header
    }

    /// Choices made for the reader, who should hear of them.
    pub fn notes(&self) -> Vec<String> {
        match &self.format {
            Format::Text(encoding, _) if *encoding != encoding_rs::UTF_8 && self.guessed_encoding => {
                vec![format!("read as {}; if letters look wrong, give --encoding", encoding.name())]
            }
            Format::Text(..) => Vec::new(),
            Format::Workbook { sheet } => {
                let unread = |other: &String| {
                    format!("only the sheet {} was read; for {}, give --sheet", quoted(sheet), quoted(other))
                };
                self.other_sheets.iter().map(unread).collect()
            }
        }
    }

    pub(super) fn separator(&self) -> Option<u8> {
        match self.format {
            Format::Text(_, dialect) => Some(dialect.separator),
            Format::Workbook { .. } => None,
        }
    }

    /// The size of the file in bytes.
    pub fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }

    /// A message for a row of text with more cells than the header, whose columns cannot be trusted.
    #[inline]
    pub fn overflow(&self, row: &Row) -> Option<String> {
        let separator = char::from(self.separator()?);
        (row.written() > self.header.written() && row.width() > self.header.written()).then(|| {
            format!(
                "it has {} cells and the header {}; put quotes around a cell that contains {separator:?}",
                row.width(),
                self.header.written()
            )
        })
    }

    /// Visits the rows below the header, but for empty ones, remarks and repeats of the header.
    pub fn rows(&self, visit: impl FnMut(&Row) -> Result<Flow>) -> Result<()> {
        self.rows_with_progress(&|_| (), visit)
    }

    /// As [`Table::rows`], telling `progress` the position in the file.
    pub fn rows_with_progress(
        &self,
        progress: &dyn Fn(u64),
        mut visit: impl FnMut(&Row) -> Result<Flow>,
    ) -> Result<()> {
        let first_name = self.header.cell(0).text;
        let mut below_header = |row: &Row| {
            let repeats_header = || row.cell(0).text == first_name && row.texts().eq(self.header.texts());
            if row.line <= self.header.line || row.is_filler() || repeats_header() {
                return Ok(Flow::Continue(()));
            }
            visit(row)
        };
        let bytes = Watched { file: &self.file, position: 0, progress };
        match &self.format {
            Format::Text(encoding, dialect) => {
                delimited::rows(encoding::decoder(bytes, encoding), *dialect, &mut below_header)
            }
            Format::Workbook { sheet } => Workbook::new(bytes)?.rows(sheet, &mut below_header),
        }
    }
}

/// What comes through a pipe cannot be read twice, so it is copied.
fn seekable(path: &Path) -> Result<File> {
    let mut pipe: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        match file.metadata()? {
            kind if kind.is_file() => return Ok(file),
            kind if kind.is_dir() => bail!("it is a folder; name a file in it"),
            _ => Box::new(file),
        }
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut copy).context("cannot keep a copy in the temporary folder")?;
    Ok(copy)
}

type Found = (Format, Row, Vec<String>);

fn in_text(file: &mut File, options: &Options, known: &dyn Fn(&Row) -> usize) -> Result<Found> {
    let encoding = options.encoding.map_or_else(|| encoding::detect(file), Ok)?;
    let mut head = Vec::new();
    encoding::decoder(file, encoding).take(HEADER_WITHIN_BYTES).read_to_end(&mut head)?;
    let bare_returns = !head.contains(&b'\n');
    let stated = delimited::stated_separator(&head);
    let (mut best, mut failure) = (None::<(Dialect, Candidate)>, None);
    for separator in stated.map_or(delimited::SEPARATORS.to_vec(), |separator| vec![separator]) {
        let (dialect, mut candidate) = (Dialect { separator, bare_returns }, Candidate::default());
        // A fault further down, if it is one under the right separator, shows when the rows are read.
        failure =
            failure.or(delimited::rows(&head[..], dialect, &mut |row| candidate.consider(row, known)).err());
        if best.as_ref().is_none_or(|(_, best)| candidate.rank > best.rank) {
            best = Some((dialect, candidate));
        }
    }
    let (dialect, candidate) = best.context("it is empty")?;
    if candidate.rank.0 == 0 {
        ensure!(!head.contains(&0), "it is neither text nor an .xlsx workbook; save it as CSV");
        failure.map_or(Ok(()), Err)?;
    }
    Ok((Format::Text(encoding, dialect), candidate.row, Vec::new()))
}

fn in_workbook(file: &File, options: &Options, known: &dyn Fn(&Row) -> usize) -> Result<Found> {
    let mut book = Workbook::new(file)?;
    let sheets = book.sheets();
    let mut candidates = Vec::new();
    for (name, visible) in &sheets {
        if options.sheet.as_ref().map_or(*visible, |wanted| key(wanted) == key(name)) {
            let mut candidate = Candidate::default();
            book.rows(name, &mut |row| candidate.consider(row, known))?;
            candidates.push((name.clone(), candidate));
        }
    }
    candidates.sort_by_key(|(_, candidate)| std::cmp::Reverse(candidate.rank.0));
    let mut candidates = candidates.into_iter();
    let Some((sheet, best)) = candidates.next() else {
        let names: Vec<_> = sheets.iter().map(|(name, _)| quoted(name)).collect();
        bail!("it has no such sheet; give --sheet one of {}", names.join(", "));
    };
    let alike = candidates.filter(|(_, other)| other.rank.0 >= 2).map(|(name, _)| name);
    Ok((Format::Workbook { sheet }, best.row, alike.collect()))
}

/// A reader with a position of its own, so that one pass can look ahead of another.
struct Watched<'a> {
    file: &'a File,
    position: u64,
    progress: &'a dyn Fn(u64),
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.position)?;
        self.position += length as u64;
        (self.progress)(self.position);
        Ok(length)
    }
}

impl Seek for Watched<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let moved = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.file.metadata()?.len().checked_add_signed(by),
        };
        self.position = moved.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::sheet::{Field, write_workbook};

    /// A table whose header has the columns `time` and `value`.
    pub fn try_table(bytes: impl AsRef<[u8]>, options: &Options) -> Result<Table> {
        let file = tempfile::tempfile()?;
        file.write_all_at(bytes.as_ref(), 0)?;
        let known =
            |row: &Row| row.texts().filter(|name| ["time", "value"].contains(&key(name).as_str())).count();
        Table::in_file(file, options, &known)
    }

    fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<String>> {
        let mut rows = Vec::new();
        try_table(bytes, &Options::default())?.rows(|row| {
            rows.push(format!("{}:{}", row.line, row.texts().collect::<Vec<_>>().join("|")));
            Ok(Flow::Continue(()))
        })?;
        Ok(rows)
    }

    #[test]
    fn every_separator_and_line_end_gives_the_same_rows_and_lines() {
        for separator in [",", ";", "\t", "|"] {
            for end in ["\n", "\r\n", "\r"] {
                let lines = [
                    "Pumps; north, south",
                    "",
                    "TIME,Value ",
                    "a, 1",
                    "",
                    "   ",
                    "# remark",
                    "b,\"2\"",
                    ",",
                    "c,3",
                ];
                let text = lines.join(end).replace(",V", &format!("{separator}V"));
                let text = ["a", "b", "c"]
                    .iter()
                    .fold(text, |text, row| text.replace(&format!("{row},"), &format!("{row}{separator}")));
                let rows = read(text.replace(&format!("{end},{end}"), &format!("{end}{separator}{end}")));
                assert_eq!(rows.unwrap(), ["4:a|1", "8:b|2", "10:c|3"], "{separator:?} {end:?}");
            }
        }
    }

    #[test]
    fn excels_encodings_give_the_same_text() {
        let text = "time;value\r\nKühler;20 °C, 5 m³/h\r\n";
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let windows = encoding_rs::WINDOWS_1252.encode(text).0.into_owned();
        for bytes in [text.into(), format!("\u{feff}{text}").into(), utf16, windows] {
            assert_eq!(read(bytes).unwrap(), ["2:Kühler|20 °C, 5 m³/h"]);
        }
    }

    #[test]
    fn a_sep_line_names_any_separator() {
        assert_eq!(read("sep=~\ntime~value\na~1,5\ntime~value\n").unwrap(), ["3:a|1,5"]);
    }

    #[test]
    fn a_cell_of_several_lines_does_not_shift_the_numbers() {
        assert_eq!(read("time,value\n\na,\"x\ny\"\nb,2").unwrap(), ["3:a|x\ny", "5:b|2"]);
    }

    #[test]
    fn an_open_quote_is_an_error_and_not_a_swallowed_file() {
        let message = read("time,value\na,1\nb,\"2 inch\nc,3\n").unwrap_err().to_string();
        assert!(message.starts_with("line 3 opens a quote"), "{message}");
        let endless = format!("time,value\nb,\"{}", "c,3\n".repeat(2 << 20));
        assert!(read(endless).unwrap_err().to_string().starts_with("line 2 is longer than 4 MiB"));
    }

    #[test]
    fn other_files_are_named_for_what_they_are() {
        let message = |bytes: &[u8]| read(bytes).unwrap_err().to_string();
        assert_eq!(message(b"\n\n"), "it is empty");
        assert!(message(b"\x7fELF\0\0\0").contains("neither text"));
        assert!(message(b"PK\x03\x04 cut short").contains("not a workbook"));
        assert!(message(b"\xd0\xcf\x11\xe0").contains(".xls"));
    }

    #[test]
    fn a_workbook_reads_like_text() {
        let rows = [
            vec![Field::Text("=a".into()), Field::Number(1.5)],
            vec![],
            vec![Field::Empty, Field::Number(2.0)],
        ];
        let book = write_workbook("Data", &["time", "value"], &rows).unwrap();
        assert_eq!(read(book).unwrap(), ["2:=a|1.5", "4:|2"]);
    }

    #[test]
    fn a_workbook_that_is_absurdly_packed_deep_or_long_is_refused() {
        use std::io::Write;
        let cases = [
            (zip::CompressionMethod::Deflated, " ".repeat(2 << 20), "250 times its size"),
            (zip::CompressionMethod::Stored, "<a>".repeat(100), "64 levels"),
            (zip::CompressionMethod::Stored, format!("<a>{}</a>", "x".repeat(2 << 20)), "1 MiB"),
        ];
        for (method, sheet, limit) in cases {
            let mut book = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
            book.start_file(
                "xl/worksheets/sheet1.xml",
                zip::write::SimpleFileOptions::default().compression_method(method),
            )
            .unwrap();
            book.write_all(sheet.as_bytes()).unwrap();
            let message = read(book.finish().unwrap().into_inner()).unwrap_err().to_string();
            assert!(message.contains(limit), "{message}");
        }
    }

    #[test]
    fn a_workbook_that_unpacks_past_the_limit_is_refused_unread() {
        let mut book = write_workbook("Data", &["time", "value"], &[]).unwrap();
        let entry = book.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
        book[entry + 24..entry + 28].copy_from_slice(&(2u32 << 30).to_le_bytes());
        assert!(read(book).unwrap_err().to_string().contains("unpacks to more than 1024 MiB"));
    }
}
