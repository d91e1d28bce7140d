//! Handles a workbook's cells that are merged down a column. Only the top cell stores the value that all of them show.

use std::collections::BTreeMap;

use super::Row;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MergedRange {
    pub first_line: u64,
    pub last_line: u64,
    pub column: usize,
}

/// Copies each merged value into the rows below it, during one pass through a sheet.
pub(super) struct MergedCells<'a> {
    /// The ranges that have not been reached yet, in the order of their first lines.
    ahead: &'a [MergedRange],
    /// The ranges that cover the current row, by column. Each has its last line, its text, and whether that is a stored
    /// number.
    open: BTreeMap<usize, (u64, String, bool)>,
}

impl<'a> MergedCells<'a> {
    pub fn new(merges: &'a [MergedRange]) -> MergedCells<'a> {
        MergedCells { ahead: merges, open: BTreeMap::new() }
    }

    /// Returns the row with its merged cells filled in, or `None` if it has none to fill.
    pub fn filled(&mut self, row: &Row) -> Option<Row> {
        self.open.retain(|_, (last_line, ..)| *last_line >= row.line);
        let filled = self.open.last_key_value().map(|(last_column, _)| {
            let mut filled = Row { line: row.line, ..Row::default() };
            for column in 0..row.cell_count().max(last_column + 1) {
                let own = (row.cells.get(column).unwrap_or_default(), row.cell(column).stored_number);
                let (text, stored) = self.open.get(&column).map_or(own, |(_, text, stored)| (text, *stored));
                filled.cells.push_field(text);
                filled.stored_numbers.push(stored);
            }
            filled
        });
        let (reached, ahead) =
            self.ahead.split_at(self.ahead.partition_point(|merge| merge.first_line <= row.line));
        self.ahead = ahead;
        for MergedRange { last_line, column, .. } in
            reached.iter().filter(|merge| merge.first_line == row.line)
        {
            let text = row.cells.get(*column).unwrap_or_default().to_owned();
            self.open.insert(*column, (*last_line, text, row.cell(*column).stored_number));
        }
        filled
    }
}
