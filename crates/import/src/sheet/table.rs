//! Finds the table in a file: its format, sheet, separator and header.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;
use tagbridge_core::text::quoted;
use tagbridge_model::encoding;

use super::delimited::{self, Dialect};
use super::merged::{MergedCells, MergedRange};
use super::options::Options;
use super::uncalculated::Uncalculated;
use super::workbook::{self, Workbook};
use super::{Row, normalised};

/// The header is searched for in this many non-empty rows, and in this many bytes.
const MAX_HEADER_SEARCH_ROWS: usize = 200;
const MAX_HEADER_SEARCH_BYTES: u64 = 2 << 20;

enum Format {
    Text(&'static Encoding, Dialect),
    Workbook { sheet: String },
    Parquet,
}

/// Counts the cells of a row that the caller knows as column names.
type CountKnown<'a> = dyn Fn(&Row) -> usize + 'a;

/// A table whose rows can be streamed any number of times.
pub struct Table {
    /// The file is opened only once, because a command may give up root's rights while it reads.
    file: File,
    format: Format,
    header: Row,
    pub(super) options: Options,
    /// Other sheets that look like the same kind of table. They are not read.
    other_sheets: Vec<String>,
    guessed_encoding: bool,
    merges: Vec<MergedRange>,
    uncalculated: Uncalculated,
}

/// The best candidate for the header so far. If no row has a known column name, the row with the most words is taken,
/// so that the caller can quote it in an error.
#[derive(Default)]
struct HeaderCandidate {
    /// The number of known column names in the row, and then the number of its cells that have letters.
    rank: (usize, usize),
    row: Row,
    seen: usize,
}

impl HeaderCandidate {
    fn consider(&mut self, row: &Row, count_known: &CountKnown) -> Result<ControlFlow<()>> {
        if row.width() == 0 {
            return Ok(ControlFlow::Continue(()));
        }
        let rank = (count_known(row), row.texts().filter(|text| text.contains(char::is_alphabetic)).count());
        if rank > self.rank || self.seen == 0 {
            (self.rank, self.row) = (rank, row.clone());
        }
        self.seen += 1;
        let may_continue = self.seen < MAX_HEADER_SEARCH_ROWS;
        Ok(if may_continue { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    }
}

impl Table {
    /// Opens a file, or standard input for the path `-`. The row for which `count_known` is highest is the header.
    pub fn open(path: &Path, options: &Options, count_known: &CountKnown) -> Result<Table> {
        Table::in_file(open_seekable(path)?, options, count_known)
    }

    fn in_file(mut file: File, options: &Options, count_known: &CountKnown) -> Result<Table> {
        file.rewind()?;
        let mut magic = Vec::new();
        (&mut file).take(4).read_to_end(&mut magic)?;
        file.rewind()?;
        let mut has_formulas = false;
        let (format, header, other_sheets) = match magic.as_slice() {
            b"PK\x03\x04" => {
                has_formulas = workbook::check_limits(&mut file)?;
                find_in_workbook(&file, options, count_known)?
            }
            b"PAR1" => {
                let mut header = Row::default();
                super::parquet::rows(&file, &|_| (), &mut |row| {
                    header = row.clone();
                    Ok(ControlFlow::Break(()))
                })?;
                (Format::Parquet, header, Vec::new())
            }
            b"\xd0\xcf\x11\xe0" => {
                bail!(
                    "it is an old .xls workbook, or one with a password; save it as .xlsx or CSV without one"
                )
            }
            _ => find_in_text(&mut file, options, count_known)?,
        };
        let uncalculated = match &format {
            Format::Workbook { sheet } if has_formulas => {
                Workbook::new(&file)?.uncalculated(sheet, header.line)?
            }
            _ => Uncalculated::default(),
        };
        let is_known =
            |column| count_known(&Row::of(header.line, std::iter::once(header.text(column).to_owned()))) > 0;
        // If a header cell is such a formula, there is no telling whether its column matters.
        uncalculated.require_none(|column, line| line == header.line || is_known(column))?;
        ensure!(header.width() > 0, "it is empty");
        let guessed_encoding = options.encoding.is_none() && Encoding::for_bom(&magic).is_none();
        Ok(Table {
            file,
            format,
            header,
            options: options.clone(),
            other_sheets,
            guessed_encoding,
            merges: Vec::new(),
            uncalculated,
        })
    }

    /// Fails if a column that `is_read` has a formula with no result. `open` has checked the known columns.
    pub fn require_results(&self, is_read: impl Fn(usize) -> bool) -> Result<()> {
        self.uncalculated.require_none(|column, _| is_read(column))
    }

    /// Makes later passes repeat a cell that is merged down a column in each of its rows. This takes one more pass
    /// through the sheet.
    pub fn fill_merged_cells(&mut self) -> Result<()> {
        if let Format::Workbook { sheet } = &self.format {
            self.merges = Workbook::new(&self.file)?.merges(sheet)?;
            let (line, width) = (self.header.line, self.header.width());
            self.merges.retain(|merge| merge.first_line > line && merge.column < width);
        }
        Ok(())
    }

    /// The rows right above and below the header, which may be parts of it.
    pub fn beside_header(&self) -> Result<[Option<Row>; 2]> {
        let (mut above, mut below) = (None, None);
        self.visit_raw_rows(&|_| (), &mut |row| {
            let filled = (!row.is_blank_or_comment()).then(|| row.clone());
            if row.line > self.header.line {
                below = filled;
                return Ok(ControlFlow::Break(()));
            }
            if row.line < self.header.line {
                above = filled;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok([above, below])
    }

    /// The titles and remarks above the header.
    pub fn titles(&self) -> Result<Vec<Row>> {
        let mut titles = Vec::new();
        self.visit_raw_rows(&|_| (), &mut |row| {
            if row.line >= self.header.line {
                return Ok(ControlFlow::Break(()));
            }
            titles.push(row.clone());
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(titles)
    }

    pub fn header(&self) -> &Row {
        &self.header
    }

    /// The choices that were made in reading the file, for the report.
    pub fn notes(&self) -> Vec<String> {
        match &self.format {
            Format::Text(encoding, _) if *encoding != encoding_rs::UTF_8 && self.guessed_encoding => {
                vec![format!("read as {}; if letters look wrong, give --encoding", encoding.name())]
            }
            Format::Text(..) | Format::Parquet => Vec::new(),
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
            Format::Workbook { .. } | Format::Parquet => None,
        }
    }

    /// The size of the file in bytes.
    pub fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }

    /// Returns an error message if a row of a text file has more cells than the header, because its columns may then be
    /// shifted.
    #[inline]
    pub fn too_many_cells(&self, row: &Row) -> Option<String> {
        let separator = char::from(self.separator()?);
        (row.cell_count() > self.header.cell_count() && row.width() > self.header.cell_count()).then(|| {
            format!(
                "it has {} cells and the header {}; put quotes around a cell that contains {separator:?}",
                row.width(),
                self.header.cell_count()
            )
        })
    }

    /// Visits the rows below the header. It skips empty rows, comments and repeats of the header.
    pub fn rows(&self, visit: impl FnMut(&Row) -> Result<ControlFlow<()>>) -> Result<()> {
        self.rows_with_progress(&|_| (), visit)
    }

    /// Visits all the rows that [`Table::rows`] visits, for a caller that neither fails nor stops early.
    pub fn for_each_row(&self, mut visit: impl FnMut(&Row)) -> Result<()> {
        self.rows(|row| {
            visit(row);
            Ok(ControlFlow::Continue(()))
        })
    }

    /// Reads rows until `find` returns something for one, and returns that.
    pub fn find_map<T>(&self, mut find: impl FnMut(&Row) -> Option<T>) -> Result<Option<T>> {
        let mut found = None;
        self.rows(|row| {
            found = find(row);
            Ok(if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(found)
    }

    /// Does the same as [`Table::rows`], and calls `progress` with the position in the file.
    pub fn rows_with_progress(
        &self,
        progress: &dyn Fn(u64),
        mut visit: impl FnMut(&Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let first_name = self.header.cell(0).text;
        let mut below_header = |row: &Row| {
            let repeats_header = || row.cell(0).text == first_name && row.texts().eq(self.header.texts());
            if row.line <= self.header.line || row.is_blank_or_comment() || repeats_header() {
                return Ok(ControlFlow::Continue(()));
            }
            visit(row)
        };
        self.visit_raw_rows(progress, &mut below_header)
    }

    fn visit_raw_rows(
        &self,
        progress: &dyn Fn(u64),
        visit: &mut dyn FnMut(&Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let bytes = PositionedReader { file: &self.file, position: 0, progress };
        match &self.format {
            Format::Text(encoding, dialect) => {
                delimited::rows(encoding::decoder(bytes, encoding), *dialect, visit)
            }
            Format::Parquet => super::parquet::rows(&self.file, progress, visit),
            Format::Workbook { sheet } => {
                let mut merged_cells = MergedCells::new(&self.merges);
                Workbook::new(bytes)?.rows(sheet, &mut |row| match row.width() {
                    0 => visit(row),
                    _ => visit(merged_cells.filled(row).as_ref().unwrap_or(row)),
                })
            }
        }
    }
}

/// Opens a file. Data from a pipe cannot be read twice, so it is copied to a temporary file.
fn open_seekable(path: &Path) -> Result<File> {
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

/// The file's format, its header, and the other sheets that look like the same kind of table.
type FoundTable = (Format, Row, Vec<String>);

fn find_in_text(file: &mut File, options: &Options, count_known: &CountKnown) -> Result<FoundTable> {
    let encoding = options.encoding.map_or_else(|| encoding::detect(file), Ok)?;
    let mut head = Vec::new();
    encoding::decoder(file, encoding).take(MAX_HEADER_SEARCH_BYTES).read_to_end(&mut head)?;
    let ends_lines_with_cr = !head.contains(&b'\n');
    let stated = delimited::stated_separator(&head);
    let (mut best, mut failure) = (None::<(Dialect, HeaderCandidate)>, None);
    for separator in stated.map_or(delimited::SEPARATORS.to_vec(), |separator| vec![separator]) {
        let (dialect, mut candidate) =
            (Dialect { separator, ends_lines_with_cr }, HeaderCandidate::default());
        // An error here may be due to a wrong separator. A real one is reported when the rows are read.
        failure = failure
            .or(delimited::rows(&head[..], dialect, &mut |row| candidate.consider(row, count_known)).err());
        if best.as_ref().is_none_or(|(_, best)| candidate.rank > best.rank) {
            best = Some((dialect, candidate));
        }
    }
    let (dialect, candidate) = best.context("it is empty")?;
    // UTF-16 with no byte-order mark has a NUL between its letters. Comparing headers ignores NULs, so it would not
    // notice.
    let has_nul = candidate.row.texts().any(|text| text.contains('\0'));
    if candidate.rank.0 == 0 || has_nul {
        ensure!(
            !has_nul && !head.contains(&0),
            "it is neither text nor an .xlsx workbook; save it as CSV in UTF-8, or give its --encoding"
        );
        failure.map_or(Ok(()), Err)?;
    }
    Ok((Format::Text(encoding, dialect), candidate.row, Vec::new()))
}

fn find_in_workbook(file: &File, options: &Options, count_known: &CountKnown) -> Result<FoundTable> {
    let mut book = Workbook::new(file)?;
    let sheets = book.sheets();
    let mut candidates = Vec::new();
    for (name, visible) in &sheets {
        if options.sheet.as_ref().map_or(*visible, |wanted| normalised(wanted) == normalised(name)) {
            let mut candidate = HeaderCandidate::default();
            book.rows(name, &mut |row| candidate.consider(row, count_known))?;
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

/// A reader with its own position in the file, so that one pass can read ahead while another is under way.
struct PositionedReader<'a> {
    file: &'a File,
    position: u64,
    progress: &'a dyn Fn(u64),
}

impl Read for PositionedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.position)?;
        self.position += length as u64;
        (self.progress)(self.position);
        Ok(length)
    }
}

impl Seek for PositionedReader<'_> {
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
pub(super) mod tests;
