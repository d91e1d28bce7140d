//! One column of a history file: its header, and what it holds.

use tagbridge_core::text::quoted;

use super::names::NamedTag;
use super::roles::Role;
use crate::sheet::{Row, TimeShape};

pub struct Column<'m> {
    pub header: String,
    pub role: Role,
    /// The tag whose values the column holds, if the file has a column for each tag.
    pub tag: Option<NamedTag<'m>>,
    /// The user gave its meaning with `--column`.
    pub mapped: bool,
    /// The position of the column that this one describes. For `Flow quality`, that is the column `Flow`.
    pub owner: Option<usize>,
    /// Which parts of a time the column's first rows hold, if they hold dates or times.
    pub shape: Option<TimeShape>,
}

impl Column<'_> {
    /// Returns the error message for a column that cannot be skipped, because it looks like a quality.
    pub fn quality_error(&self) -> String {
        format!(
            "the column {} may hold the quality of the values; read it with {}, or leave it out with {}",
            quoted(&self.header),
            self.option("quality"),
            self.option("ignore")
        )
    }

    /// Returns the option that maps this column to `target`, such as `--column "Remark=ignore"`.
    pub fn option(&self, target: &str) -> String {
        format!("--column {}", quoted(&format!("{}={target}", self.header)))
    }
}

/// Returns the non-empty cells of one column in the file's first rows.
pub fn cells(sample: &[Row], column: usize) -> impl Iterator<Item = &str> + Clone {
    sample.iter().map(move |row| row.cell(column).text).filter(|cell| !cell.is_empty())
}
