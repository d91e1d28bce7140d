//! A workbook's cells that are merged down a column: only the top one holds the value that all of them show.

use std::collections::BTreeMap;

use super::Row;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MergedRange {
    pub first_line: u64,
    pub last_line: u64,
    pub column: usize,
}

/// Fills in the rows of one pass through a sheet.
pub(super) struct MergedCells<'a> {
    /// In the order of their first lines.
    ahead: &'a [MergedRange],
    /// By column: the last line, the text, and whether it is a stored number.
    open: BTreeMap<usize, (u64, String, bool)>,
}

impl<'a> MergedCells<'a> {
    pub fn new(merges: &'a [MergedRange]) -> MergedCells<'a> {
        MergedCells { ahead: merges, open: BTreeMap::new() }
    }

    /// The row as a spreadsheet shows it, or None if that is how it is stored.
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
