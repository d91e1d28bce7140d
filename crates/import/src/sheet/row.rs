//! One row of a table, and how its words are compared.

use csv::StringRecord;
use tagbridge_core::text::{self, quoted};
use unicode_normalization::UnicodeNormalization;

use super::write::needs_apostrophe;

#[derive(Clone, Debug, Default)]
pub struct Row {
    /// Counted from 1, as an editor or a spreadsheet shows it.
    pub line: u64,
    pub(super) cells: StringRecord,
    /// For each cell of a workbook or a Parquet file, whether it is stored as a number.
    pub(super) stored_numbers: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell<'a> {
    /// The cell's text, without the spaces around it.
    pub text: &'a str,
    /// Whether the file stores the cell as a number. Its point is then a decimal point, whatever the text cells use.
    pub stored_number: bool,
}

impl<'a> Cell<'a> {
    /// Splits `4.5 mm/s` into the number and the unit after it.
    pub fn split_unit(self) -> Option<(Cell<'a>, &'a str)> {
        let (digits, unit) =
            self.text.split_at(self.text.find(|c: char| c.is_alphabetic() || "%°℃℉".contains(c))?);
        Some((Cell { text: digits.trim(), ..self }, unit))
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Cell<'a> {
        Cell { text, stored_number: false }
    }
}

#[inline]
fn trimmed(raw: &str) -> &str {
    match raw.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => raw,
        // Fixed-width exports pad with NULs, and joined files keep their byte-order marks.
        _ => raw.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}' | '\u{200b}')),
    }
}

impl Row {
    pub fn of(line: u64, texts: impl Iterator<Item = String>) -> Row {
        Row { line, cells: texts.collect(), stored_numbers: Vec::new() }
    }

    /// How many cells were written, empty ones included.
    pub fn cell_count(&self) -> usize {
        self.cells.len()
    }

    /// The position after the last cell that has something in it.
    #[inline]
    pub fn width(&self) -> usize {
        (0..self.cell_count()).rfind(|&column| !self.cell(column).text.is_empty()).map_or(0, |last| last + 1)
    }

    /// Returns an empty cell for a column past the end of the row.
    #[inline]
    pub fn cell(&self, column: usize) -> Cell<'_> {
        Cell {
            text: trimmed(self.cells.get(column).unwrap_or_default()),
            stored_number: self.stored_numbers.get(column).is_some_and(|stored| *stored),
        }
    }

    /// The cell as text, without the apostrophe that stops a spreadsheet from taking it for a formula.
    #[inline]
    pub fn text(&self, column: usize) -> &str {
        match self.cells.get(column).and_then(|raw| raw.strip_prefix('\'')) {
            Some(rest) if needs_apostrophe(rest) => rest,
            _ => self.cell(column).text,
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|column| self.text(column))
    }

    /// The column of a header whose [`normalised`] form is `name`.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.texts().position(|text| normalised(text) == name)
    }

    /// Describes a header for a message, as in `line 3 has "Zeit", "Wert"`.
    pub fn described(&self) -> String {
        let names = self.texts().take(100).map(quoted).collect::<Vec<_>>().join(", ");
        format!("line {} has {}", self.line, text::shortened(&names, 400))
    }

    /// Fails unless this header has a column that the user named.
    pub fn require(&self, typed: &str) -> anyhow::Result<()> {
        let found =
            self.texts().any(|name| [name, split_unit(name).0].map(normalised).contains(&normalised(typed)));
        anyhow::ensure!(found, "--column names {}, but the header in {}", quoted(typed), self.described());
        Ok(())
    }

    /// Returns true for empty rows, rows of dashes, and the comments that exporters put on a line of their own.
    #[inline]
    pub(super) fn is_blank_or_comment(&self) -> bool {
        let is_rule = |column| self.cell(column).text.bytes().all(|byte| matches!(byte, b'-' | b'=' | b'_'));
        match self.width() {
            width if (0..width).all(is_rule) => true,
            1 => ["#", "//", ";", "```"].iter().any(|mark| self.cell(0).text.starts_with(mark)),
            // InfluxDB's annotation rows have a cell for each column.
            _ => matches!(self.cell(0).text, "#group" | "#datatype" | "#default"),
        }
    }
}

/// Normalises a header or a keyword for comparison, by removing letter case, spacing and punctuation. `Asset ID`
/// becomes `assetid`.
pub fn normalised(words: &str) -> String {
    words.nfkc().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Splits `Flow [m3/h]` or `Flow (m3/h)` into the name and what is in the brackets.
pub fn split_unit(header: &str) -> (&str, Option<&str>) {
    let split = |(open, close): (char, char)| header.strip_suffix(close)?.split_once(open);
    match [('[', ']'), ('(', ')'), ('（', '）')].into_iter().find_map(split) {
        Some((name, unit)) if !name.trim().is_empty() => (name.trim(), Some(unit.trim())),
        _ => (header, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_ignores_case_spacing_and_width() {
        for header in ["asset_id", "Asset ID ", "ASSET-ID", "ａｓｓｅｔ\u{a0}id."] {
            assert_eq!(normalised(header), "assetid");
        }
    }

    #[test]
    fn a_unit_in_brackets_comes_off_a_header() {
        assert_eq!(split_unit("Flow [m3/h]"), ("Flow", Some("m3/h")));
        assert_eq!(split_unit("Pressure (bar(g))"), ("Pressure", Some("bar(g)")));
        assert_eq!(split_unit("(none)"), ("(none)", None));
    }
}
