//! Parses a file, and explains its syntax errors.

use tagbridge_core::text::{is_invisible, shortened};
use toml::de::DeTable;

use super::{Place, Problems, Table, TomlFile};

impl TomlFile {
    /// Passes the file's top-level table to `reader`, and moves all errors and warnings into `problems`. After a syntax
    /// error the rest of the file is still read, as far as the parser can recover.
    pub fn read<T>(&self, problems: &mut Problems, reader: impl FnOnce(&Table<'_>) -> T) -> T {
        let (top, errors) = DeTable::parse_recoverable(&self.text);
        let mut broken_lines = std::collections::BTreeSet::new();
        for error in errors {
            let span = error.span().unwrap_or_default();
            let place = self.place(span.start);
            if broken_lines.insert(place.line) {
                let written = self.text.get(span).unwrap_or_default();
                self.syntax_error(problems, &place, error.message(), written);
            }
        }
        let read = reader(&Table::new(self, "the file", 0, top.get_ref()));
        let mut noted = self.problems.take();
        // Other problems on a line with a syntax error are only its consequences.
        noted.remove_where(|problem| broken_lines.contains(&problem.subject.line));
        problems.merge(noted);
        read
    }

    fn syntax_error(&self, problems: &mut Problems, place: &Place, message: &str, written: &str) {
        let line = shortened(self.text_of_line(place.line).trim(), 100);
        if message.contains("duplicate key") {
            let twice = format_args!("duplicate key: `{written}` is defined twice");
            return problems.error(place, twice, "remove or rename one of the two");
        }
        let hint = if message.contains("recurs") {
            "nest tables and lists less than 80 deep"
        } else if line.contains(['“', '”', '„', '‘', '’']) {
            "use straight quotes"
        } else if line.starts_with("```") {
            "remove this line: it is Markdown, pasted with the text"
        } else if line.contains(|c: char| !c.is_ascii() && (c.is_whitespace() || is_invisible(c))) {
            "retype its spaces: one is a no-break or invisible space"
        } else if ["True", "False", "TRUE", "FALSE"].contains(&written) {
            "write true and false in lower case"
        } else if line.contains('\\') {
            "put text that has a backslash in 'single quotes'"
        } else {
            "put text in quotes, write decimals with a point, and close each bracket and quote"
        };
        problems.error(place, format_args!("not valid TOML: {message}, in: {line}"), hint);
    }
}
