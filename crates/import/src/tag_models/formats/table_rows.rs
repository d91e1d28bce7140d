//! The steps that all readers of tag tables share: visiting the rows, and reporting those that cannot be read.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};

use super::options::ImportOptions;
use crate::sheet::{BadRows, Row, RowError, Table};
use crate::tag_models::outline::{MAX_POINTS, Outline};

/// The position of the column with this header. If there is none, every row has an empty cell at the position.
pub fn column(table: &Table, name: &str) -> usize {
    table.header().position(name).unwrap_or(usize::MAX)
}

/// Calls `read_row` for each row below `header`. Returns the number of rows, and the rows that could not be read.
pub fn read(
    table: &Table,
    header: &Row,
    mut read_row: impl FnMut(&Row) -> Result<(), RowError>,
) -> Result<(usize, BadRows)> {
    let (mut rows, mut bad_rows) = (0, BadRows::default());
    table.rows(|row| {
        // A header of two rows can be lower and wider than the one that the table found.
        if row.line <= header.line {
            return Ok(ControlFlow::Continue(()));
        }
        rows += 1;
        ensure!(rows <= MAX_POINTS, "it has more than the limit of {MAX_POINTS} rows");
        let result = match table.too_many_cells(row).filter(|_| row.width() > header.cell_count()) {
            Some(message) => Err(message.into()),
            None => read_row(row),
        };
        result.or_else(|error| bad_rows.note(row.line, error))?;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok((rows, bad_rows))
}

/// Fails if there are bad rows. With `--skip-bad-rows`, it lists them in the report instead.
pub fn report_bad_rows(
    bad_rows: BadRows,
    file: &str,
    options: &ImportOptions,
    outline: &mut Outline,
) -> Result<()> {
    let rows = if bad_rows.count == 1 { "row" } else { "rows" };
    ensure!(
        bad_rows.count == 0 || options.skip_bad_rows,
        "{} {rows} cannot be read; correct the file, or give --skip-bad-rows{bad_rows}",
        bad_rows.count
    );
    for line in bad_rows.to_string().lines().skip(1) {
        outline.notes.left_out(&format!("bad rows of {file}"), line.trim());
    }
    Ok(())
}
