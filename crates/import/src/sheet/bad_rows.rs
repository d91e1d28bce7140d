//! The errors in reading a row, and the list of bad rows that is shown to the user.

use std::fmt;

use serde::Serialize;

#[derive(Debug, PartialEq)]
pub enum RowError {
    /// This row is wrong; the others may be fine.
    Bad(String),
    /// The file can be read in two ways, as with the date `01/02/2027`, so none of its rows can be trusted.
    Ambiguous(String),
}

impl From<String> for RowError {
    fn from(message: String) -> RowError {
        RowError::Bad(message)
    }
}

/// Counts all rows that cannot be read, and keeps the messages of the first few.
#[derive(Debug, Default, Serialize)]
pub struct BadRows {
    pub count: u64,
    pub first: Vec<BadRow>,
}

#[derive(Debug, Serialize)]
pub struct BadRow {
    pub line: u64,
    pub message: String,
}

impl BadRows {
    const MAX_LISTED: usize = 25;

    /// Records a bad row. An ambiguity is returned as an error instead, because reading further would mean guessing.
    pub fn note(&mut self, line: u64, error: RowError) -> anyhow::Result<()> {
        match error {
            RowError::Ambiguous(message) => anyhow::bail!("line {line}: {message}"),
            RowError::Bad(message) if !self.is_full() => self.first.push(BadRow { line, message }),
            RowError::Bad(_) => {}
        }
        self.count += 1;
        Ok(())
    }

    /// Whether further messages would be thrown away, and so are not worth composing.
    pub fn is_full(&self) -> bool {
        self.first.len() >= Self::MAX_LISTED
    }
}

/// Writes one indented line for each row. Each line starts with a line break.
impl fmt::Display for BadRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.first.iter().try_for_each(|row| write!(f, "\n  line {}: {}", row.line, row.message))?;
        match self.count - self.first.len() as u64 {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}
