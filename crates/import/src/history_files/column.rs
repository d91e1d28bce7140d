//! One column of a history file: its header, and what it holds.

use tagbridge_core::text::quoted;

use super::names::NamedTag;
use super::roles::Role;
use crate::sheet::{Row, TimeShape};

pub struct Column<'m> {
    pub header: String,
    pub role: Role,
    /// The tag whose values it holds, in the wide form.
    pub tag: Option<NamedTag<'m>>,
    /// The user gave its meaning with `--column`.
    pub mapped: bool,
    /// The column that it describes, as `Flow quality` describes `Flow`.
    pub owner: Option<usize>,
    /// Set if its first rows hold dates or times.
    pub shape: Option<TimeShape>,
}

impl Column<'_> {
    /// The message for a column that cannot be skipped, because it looks like a quality.
    pub fn quality_error(&self) -> String {
        format!(
            "the column {} may hold the quality of the values; read it with {}, or leave it out with {}",
            quoted(&self.header),
            self.option("quality"),
            self.option("ignore")
        )
    }

    /// The option that says what this column is.
    pub fn option(&self, target: &str) -> String {
        format!("--column {}", quoted(&format!("{}={target}", self.header)))
    }
}

/// The cells of one column that are not empty.
pub fn cells(sample: &[Row], column: usize) -> impl Iterator<Item = &str> + Clone {
    sample.iter().map(move |row| row.cell(column).text).filter(|cell| !cell.is_empty())
}
