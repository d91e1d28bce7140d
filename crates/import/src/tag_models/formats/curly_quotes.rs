//! Undoing the curly quotes that office programs make of straight ones, or put around a node id.

use std::borrow::Cow;

use tagbridge_core::text::CURLY_QUOTES;
use tagbridge_model::Node;

const SINGLE: [char; 4] = ['‘', '’', '‚', '‛'];

/// A pair around the whole text is removed. Double ones within become straight, as Siemens names have them; a single one
/// there may be an apostrophe that the server has too.
pub fn straighten(cell: &str) -> Cow<'_, str> {
    let within = |marks: &[char]| {
        let inner = cell.strip_prefix(marks)?.strip_suffix(marks)?.trim();
        // The ends of `“DB”.“Speed”` are no pair.
        (!inner.contains(marks) || inner.parse::<Node>().is_ok()).then_some(inner)
    };
    match within(&CURLY_QUOTES).or_else(|| within(&SINGLE)).unwrap_or(cell) {
        text if text.contains(CURLY_QUOTES) => text.replace(CURLY_QUOTES, "\"").into(),
        text => text.into(),
    }
}
