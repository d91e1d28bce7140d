//! Streams the rows of an Excel workbook, and refuses workbooks that would take too much memory or time.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};
use calamine::{DataRef, Reader, SheetType, SheetVisible, Style, Xlsx};
use quick_xml::events::Event;

use super::Row;
use super::merged::MergedRange;
use super::uncalculated::Uncalculated;

const MAX_PARTS: usize = 10_000;
/// Sheets are streamed, so this can be large. It allows a full sheet of a million rows by twenty columns.
const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// Shared text and styles are held in memory.
const MAX_IN_MEMORY_PART_BYTES: u64 = 128 << 20;
/// Real sheets compress to between a fifth and a thirtieth of their size.
const MAX_COMPRESSION_RATIO: u64 = 250;
const MAX_XML_EVENT_BYTES: u64 = 1 << 20;
const MAX_DEPTH: usize = 64;
/// Empty cells to the left of a filled one count too.
const MAX_CELLS: usize = 50_000_000;
/// Excel's own limit.
const MAX_COLUMNS: usize = 16_384;

const DAMAGED: &str = "it is not a workbook that can be read; save it again as .xlsx or CSV";

/// Refuses an archive that is past a limit, or unpacks to more than it declares. Returns whether it has formulas.
pub(super) fn check_limits(file: &mut File) -> Result<bool> {
    let mut archive = zip::ZipArchive::new(BufReader::new(&mut *file)).context(DAMAGED)?;
    ensure!(
        archive.len() <= MAX_PARTS,
        "the workbook has more than {MAX_PARTS} parts; save the sheet as CSV"
    );
    let too_large =
        |limit: u64| format!("the workbook unpacks to more than {} MiB; save the sheet as CSV", limit >> 20);
    let declared_total = archive.decompressed_size().unwrap_or(0);
    ensure!(declared_total <= MAX_UNPACKED_BYTES.into(), too_large(MAX_UNPACKED_BYTES));
    let (mut total, mut has_formulas) = (0, false);
    for index in 0..archive.len() {
        let part = archive.by_index(index).context(DAMAGED)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        let in_memory =
            name.ends_with(".xml") && !name.contains("worksheets/") && !name.contains("calcchain");
        let declared = part.size();
        total = declared.saturating_add(total);
        ensure!(total <= MAX_UNPACKED_BYTES, too_large(MAX_UNPACKED_BYTES));
        ensure!(!in_memory || declared <= MAX_IN_MEMORY_PART_BYTES, too_large(MAX_IN_MEMORY_PART_BYTES));
        ensure!(
            declared <= (1 << 20).max(part.compressed_size().saturating_mul(MAX_COMPRESSION_RATIO)),
            "the workbook unpacks to more than the limit of {MAX_COMPRESSION_RATIO} times its size; save the sheet as CSV"
        );
        let mut unpacked = part.take(declared + 1);
        if name.ends_with(".xml") || name.ends_with(".rels") {
            has_formulas |= check_xml_limits(&mut unpacked)?;
        }
        io::copy(&mut unpacked, &mut io::sink()).context(DAMAGED)?;
        ensure!(unpacked.limit() == 1, DAMAGED);
    }
    file.rewind()?;
    Ok(has_formulas)
}

/// Refuses XML that nests too deeply, or has a tag or a text that is too long to hold in memory. Returns whether it has
/// formulas.
fn check_xml_limits(xml: impl Read) -> Result<bool> {
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(xml.take(0)));
    let (mut buffer, mut depth, mut has_formulas) = (Vec::new(), 0_usize, false);
    loop {
        reader.get_mut().get_mut().set_limit(MAX_XML_EVENT_BYTES);
        buffer.clear();
        let event = reader.read_event_into(&mut buffer);
        ensure!(
            reader.get_ref().get_ref().limit() > 0,
            "the workbook has a cell longer than the limit of 1 MiB"
        );
        match event {
            Ok(Event::Start(element)) => {
                depth += 1;
                has_formulas |= element.local_name().as_ref() == "f";
            }
            Ok(Event::End(_)) => depth = depth.saturating_sub(1),
            // A broken part is reported only if the sheet that is read needs it.
            Ok(Event::Eof) | Err(_) => return Ok(has_formulas),
            Ok(_) => {}
        }
        ensure!(depth <= MAX_DEPTH, "the workbook nests deeper than the limit of {MAX_DEPTH} levels");
    }
}

pub(super) struct Workbook<R>(Xlsx<BufReader<R>>);

impl<R: Read + Seek> Workbook<R> {
    pub fn new(bytes: R) -> Result<Self> {
        Ok(Workbook(Xlsx::new(BufReader::new(bytes)).context(DAMAGED)?))
    }

    /// Each worksheet's name, and whether it is visible.
    pub fn sheets(&self) -> Vec<(String, bool)> {
        let worksheets = self.0.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        worksheets.map(|sheet| (sheet.name.clone(), sheet.visible == SheetVisible::Visible)).collect()
    }

    /// The cells that are merged over several rows, from the top down.
    pub fn merges(&mut self, sheet: &str) -> Result<Vec<MergedRange>> {
        let areas = self.0.merge_cells_by_sheet_name(sheet).context(DAMAGED)?;
        let tall = areas.iter().filter(|area| area.end.0 > area.start.0).map(|area| MergedRange {
            first_line: u64::from(area.start.0) + 1,
            last_line: u64::from(area.end.0) + 1,
            column: area.start.1 as usize,
        });
        let mut merges: Vec<_> = tall.collect();
        merges.sort_unstable();
        Ok(merges)
    }

    /// Finds the formulas without a result, from `first_line` down. This takes a pass of its own, because the library
    /// has no reader that gives both formulas and styles.
    pub fn uncalculated(&mut self, sheet: &str, first_line: u64) -> Result<Uncalculated> {
        let mut cells = self.0.worksheet_cells_reader(sheet).context(DAMAGED)?;
        let mut found = Uncalculated::default();
        while let Some(cell) = cells.next_cell_with_formula_metadata().context(DAMAGED)? {
            let (line, column) = (u64::from(cell.pos.0) + 1, cell.pos.1);
            if line >= first_line && cell.formula.is_some() && cell.value == DataRef::Empty {
                ensure!((column as usize) < MAX_COLUMNS, DAMAGED);
                found.add(line, column as u16);
            }
        }
        Ok(found)
    }

    pub fn rows(
        &mut self,
        sheet: &str,
        visit: &mut dyn FnMut(&Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut cells = self.0.worksheet_cells_reader(sheet).context(DAMAGED)?;
        let (mut row, mut text, mut count) = (Row::default(), String::new(), 0);
        let in_percent: Vec<_> = cells.styles().iter().map(shows_percent).collect();
        while let Some((cell, style)) = cells.next_cell_with_style_id().context(DAMAGED)? {
            let (line, column) = (u64::from(cell.get_position().0) + 1, cell.get_position().1 as usize);
            if line != row.line {
                if row.cell_count() > 0 && visit(&row)?.is_break() {
                    return Ok(());
                }
                row.line = line;
                row.cells.clear();
                row.stored_numbers.clear();
            }
            if *cell.get_value() == DataRef::Empty {
                continue;
            }
            ensure!((row.cell_count()..MAX_COLUMNS).contains(&column), DAMAGED);
            count += column + 1 - row.cell_count();
            ensure!(
                count <= MAX_CELLS,
                "the sheet has more than the limit of {MAX_CELLS} cells; save it as CSV"
            );
            (row.cell_count()..column).for_each(|_| row.cells.push_field(""));
            text.clear();
            match cell.get_value() {
                // A cell that shows 90% stores 0.9. Appending an exponent, unlike multiplying by 100, adds no rounding
                // error.
                DataRef::Float(share) if in_percent.get(style) == Some(&true) => {
                    write!(text, "{}%", format!("{share}e2").parse().unwrap_or(f64::NAN))?
                }
                value => write_value(value, &mut text)?,
            }
            row.cells.push_field(&text);
            row.stored_numbers.resize(column, false);
            row.stored_numbers.push(matches!(cell.get_value(), DataRef::Int(_) | DataRef::Float(_)));
        }
        if row.cell_count() > 0 {
            let _ = visit(&row)?;
        }
        Ok(())
    }
}

/// A `%` in quotes or after a backslash is only a label.
fn shows_percent(style: &Style) -> bool {
    let code = style.number_format.as_ref().map_or("", |format| &format.format_code);
    code.replace("\\%", "").split('"').step_by(2).any(|unquoted| unquoted.contains('%'))
}

fn write_value(value: &DataRef, out: &mut String) -> std::fmt::Result {
    match value {
        DataRef::Int(n) => write!(out, "{n}"),
        DataRef::Float(x) => write!(out, "{x}"),
        DataRef::Bool(flag) => write!(out, "{flag}"),
        DataRef::SharedString(text) => out.write_str(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            out.write_str(text)
        }
        DataRef::Error(error) => write!(out, "{error}"),
        DataRef::DateTime(moment) => {
            let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
            // Less than a day is a time of day, in a column beside the dates.
            if moment.as_f64() >= 1.0 {
                write!(out, "{year:04}-{month:02}-{day:02} ")?;
            }
            write!(out, "{hour:02}:{minute:02}:{second:02}.{milli:03}")
        }
        DataRef::Empty => Ok(()),
    }
}
