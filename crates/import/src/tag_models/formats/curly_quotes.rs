//! Undoes the curly quotes that office programs put around a node id, or in place of its straight quotes.

use std::borrow::Cow;

use tagbridge_core::text::CURLY_QUOTES;
use tagbridge_model::Node;

const SINGLE: [char; 4] = ['‘', '’', '‚', '‛'];

/// Removes a pair of curly quotes around the whole text, and makes double ones within it straight, as Siemens names
/// have them. A single one within the text stays, because it may be an apostrophe that the server has too.
pub fn straighten(cell: &str) -> Cow<'_, str> {
    let within = |marks: &[char]| {
        let inner = cell.strip_prefix(marks)?.strip_suffix(marks)?.trim();
        // The first and last quotes of `“DB”.“Speed”` are not a pair.
        (!inner.contains(marks) || inner.parse::<Node>().is_ok()).then_some(inner)
    };
    match within(&CURLY_QUOTES).or_else(|| within(&SINGLE)).unwrap_or(cell) {
        text if text.contains(CURLY_QUOTES) => text.replace(CURLY_QUOTES, "\"").into(),
        text => text.into(),
    }
}
