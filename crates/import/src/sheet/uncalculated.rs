//! Finds formulas that were saved without a result, as programs that do not calculate save them. Such a cell would read
//! as empty.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use rust_xlsxwriter::utility::column_number_to_name;

/// For each column that has such formulas, the line of the first one and their count.
#[derive(Default)]
pub(super) struct Uncalculated(BTreeMap<u16, (u64, u64)>);

impl Uncalculated {
    /// Records a formula. Lines must be added from the top down.
    pub fn add(&mut self, line: u64, column: u16) {
        self.0.entry(column).or_insert((line, 0)).1 += 1;
    }

    /// Fails if there is such a formula in a column that matters. `matters` is called with the column and the line of
    /// its first formula.
    pub fn require_none(&self, matters: impl Fn(usize, u64) -> bool) -> Result<()> {
        let found = self.0.iter().filter(|(column, (line, _))| matters(usize::from(**column), *line));
        let found: Vec<_> = found.map(|(column, (line, count))| (*line, *column, *count)).collect();
        let Some(&(line, column, _)) = found.iter().min() else { return Ok(()) };
        let others = match found.iter().map(|(.., count)| count).sum::<u64>() - 1 {
            0 => String::new(),
            more => format!(", like {more} more"),
        };
        bail!(
            "cell {}{line} has a formula with no saved result{others}; \
             open the workbook in a spreadsheet program and save it, or replace the formulas with values",
            column_number_to_name(column)
        )
    }
}
