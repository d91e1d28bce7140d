//! A table whose keys are fixed by the format, and the items in it. An item may be a table in turn.

use std::cell::RefCell;
use std::fmt::Display;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::{Place, TomlFile, suggest};

/// On drop, each key that was never read is reported as unknown. A reader must therefore read every key, even after a
/// mistake.
pub struct Table<'a> {
    source: &'a TomlFile,
    name: &'a str,
    offset: usize,
    entries: &'a DeTable<'a>,
    asked: RefCell<Vec<&'static str>>,
}

/// Compares keys and keywords without regard to case. A hyphen or a space counts as an underscore.
pub(super) fn same_word(written: &str, word: &str) -> bool {
    let plain = |byte: u8| if matches!(byte, b'-' | b' ') { b'_' } else { byte.to_ascii_lowercase() };
    written.len() == word.len() && written.bytes().map(plain).eq(word.bytes().map(plain))
}

impl<'a> Table<'a> {
    pub(super) fn new(source: &'a TomlFile, name: &'a str, offset: usize, entries: &'a DeTable<'a>) -> Self {
        Table { source, name, offset, entries, asked: RefCell::new(Vec::with_capacity(32)) }
    }

    pub fn get(&self, key: &'static str) -> Option<Item<'a>> {
        self.asked.borrow_mut().push(key);
        let mut found = self.entries.iter().filter(|(written, _)| same_word(written.get_ref(), key));
        let item = found.next().map(|(key, value)| Item::entry(self.source, key, value))?;
        for (again, _) in found {
            let twice = format_args!("`{key}` is set twice in {}", self.name);
            self.source.error(again.span().start, twice, "remove one of the two");
        }
        Some(item)
    }

    /// Like [`Table::get`], but records an error if the key is missing. `example` is a valid value, as TOML.
    pub fn require(&self, key: &'static str, example: &str) -> Option<Item<'a>> {
        let item = self.get(key);
        if item.is_none() {
            self.error(format_args!("{} has no `{key}`", self.name), format_args!("add {key} = {example}"));
        }
        item
    }

    /// The key's value as `as_type` reads it: `table.read("keep", Item::duration)`.
    pub fn read<T>(&self, key: &'static str, as_type: impl FnOnce(Item<'a>) -> Option<T>) -> Option<T> {
        self.get(key).and_then(as_type)
    }

    /// The table under `key`, as `reader` reads it.
    pub fn section<T>(&self, key: &'static str, reader: impl FnOnce(&Table<'a>) -> Option<T>) -> Option<T> {
        reader(&self.get(key)?.table()?)
    }

    /// The entries of the table under `key`, whose own keys are names that the user chose.
    pub fn named(&self, key: &'static str) -> Vec<Item<'a>> {
        self.get(key).map(Item::entries).unwrap_or_default()
    }

    /// Whether the key is present. This does not mark it as known.
    pub fn has(&self, key: &str) -> bool {
        self.entries.keys().any(|written| same_word(written.get_ref(), key))
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn place(&self) -> Place {
        self.source.place(self.offset)
    }

    pub fn error(&self, message: impl Display, suggestion: impl Display) {
        self.source.error(self.offset, message, suggestion);
    }
}

impl Drop for Table<'_> {
    fn drop(&mut self) {
        let asked = self.asked.borrow();
        for key in self.entries.keys() {
            let written: &str = key.get_ref();
            if !asked.iter().any(|known| same_word(written, known)) {
                let unknown = format_args!("unknown key `{written}` in {}", self.name);
                self.source.error(key.span().start, unknown, suggest(written, asked.iter().copied()));
            }
        }
    }
}

/// One value in a file. Each reading method records an error and returns `None` if the value has another type.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub(super) source: &'a TomlFile,
    pub(super) key: &'a str,
    offset: usize,
    pub(super) value: &'a DeValue<'a>,
}

impl<'a> Item<'a> {
    fn entry(source: &'a TomlFile, key: &'a Spanned<DeString<'a>>, value: &'a Spanned<DeValue<'a>>) -> Self {
        Item { source, key: key.get_ref(), offset: key.span().start, value: value.get_ref() }
    }

    pub fn key(self) -> &'a str {
        self.key
    }

    pub fn place(self) -> Place {
        self.source.place(self.offset)
    }

    pub fn line(self) -> u32 {
        self.source.line(self.offset)
    }

    /// Records an error and returns `None`, for the caller to return in turn.
    pub fn refuse<T>(self, message: impl Display, suggestion: impl Display) -> Option<T> {
        self.error(message, suggestion);
        None
    }

    pub fn error(self, message: impl Display, suggestion: impl Display) {
        self.source.error(self.offset, message, suggestion);
    }

    pub fn warning(self, message: impl Display, suggestion: impl Display) {
        self.source.warning(self.offset, message, suggestion);
    }

    pub(super) fn expected<T>(self, what: &str, example: impl Display) -> Option<T> {
        let found = match self.value {
            DeValue::String(text) => format!("\"{}\"", tagbridge_core::text::shortened(text, 60)),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(flag) => flag.to_string(),
            DeValue::Datetime(_) => "a date or time".into(),
            DeValue::Array(list) => format!("a list of {}", list.len()),
            DeValue::Table(_) => "a table".into(),
        };
        let key = self.key;
        self.refuse(
            format_args!("`{key}` must be {what}, not {found}"),
            format_args!("write it like {key} = {example}"),
        )
    }

    pub fn is_table(self) -> bool {
        self.value.is_table()
    }

    pub fn table(self) -> Option<Table<'a>> {
        match self.value {
            DeValue::Table(entries) => Some(Table::new(self.source, self.key, self.offset, entries)),
            _ => self.expected("a table", "{ key = value }"),
        }
    }

    /// A table whose keys are names that the user chose, in the order written.
    pub fn entries(self) -> Vec<Item<'a>> {
        let DeValue::Table(entries) = self.value else {
            return self.expected("a table", "{ name = value }").unwrap_or_default();
        };
        let mut items: Vec<_> =
            entries.iter().map(|(key, value)| Item::entry(self.source, key, value)).collect();
        items.sort_by_key(|item| item.offset);
        items
    }

    /// The elements of a list. Any other value counts as a list of one.
    pub fn list(self) -> Vec<Item<'a>> {
        let DeValue::Array(list) = self.value else { return vec![self] };
        list.iter().map(|value| Item { offset: value.span().start, value: value.get_ref(), ..self }).collect()
    }

    /// Each element of [`Item::list`] that `as_type` can read.
    pub fn each<T>(self, as_type: impl FnMut(Item<'a>) -> Option<T>) -> Option<Vec<T>> {
        Some(self.list().into_iter().filter_map(as_type).collect())
    }
}
