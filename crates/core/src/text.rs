//! Escaping and shortening untrusted text, and suggesting corrections for misspelt names.

use std::borrow::Cow;

/// The characters with which office programs replace a straight double quote.
pub const CURLY_QUOTES: [char; 6] = ['“', '”', '„', '‟', '«', '»'];

/// Whether this is one of the characters that control a terminal, reorder a line or cannot be seen.
pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Returns the text as one line that is safe in a terminal or a log. Invisible characters appear as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_invisible) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_invisible(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

/// Cuts the text to `max` characters, and adds an ellipsis if anything was cut.
pub fn shortened(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        Some((cut, _)) => Cow::Owned(format!("{}…", &text[..cut])),
        None => Cow::Borrowed(text),
    }
}

/// Untrusted text for a message or a log: at most `max` characters, with invisible ones escaped.
pub fn excerpt(text: &str, max: usize) -> String {
    printable(&shortened(text, max)).into_owned()
}

/// A count with its noun, as in `1 tag` and `2 tags`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Quotes text from a file for a message: shortened, escaped and in double quotes.
pub fn quoted(text: &str) -> String {
    excerpt_in_quotes('"', text)
}

/// Quotes a caller's text for a tool's error: shortened, escaped and in backticks.
pub fn backticked(text: &str) -> String {
    excerpt_in_quotes('`', text)
}

fn excerpt_in_quotes(mark: char, text: &str) -> String {
    format!("{mark}{}{mark}", excerpt(text, 80))
}

/// Returns up to `max` of the choices, each with its similarity to `typed` from 0 to 1. The most similar comes first.
fn ranked<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>, max: usize) -> Vec<(f64, &'a str)> {
    let typed = shortened(typed, 128).to_lowercase();
    let similarity = |choice: &str| strsim::jaro_winkler(&typed, &choice.to_lowercase());
    let mut scored: Vec<_> = choices.into_iter().map(|choice| (similarity(choice), choice)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.truncate(max);
    scored
}

/// Returns up to `max` of the choices. The one that is most similar to `typed` comes first.
pub fn nearest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>, max: usize) -> Vec<&'a str> {
    ranked(typed, choices, max).into_iter().map(|(_, choice)| choice).collect()
}

/// The choice of which `typed` is probably a misspelling.
pub fn closest_match<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    ranked(typed, choices, 1).pop().filter(|(similarity, _)| *similarity >= 0.8).map(|(_, choice)| choice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_and_line_breaks_become_text() {
        assert_eq!(printable("Kühler\u{1b}[2J\n\u{202e}"), "Kühler\\u{1b}[2J\\n\\u{202e}");
    }

    #[test]
    fn repeated_text_is_short_and_harmless() {
        assert_eq!(quoted("a\nb"), r#""a\nb""#);
        assert_eq!(backticked(&"ä".repeat(81)), format!("`{}…`", "ä".repeat(80)));
    }

    #[test]
    fn a_misspelling_finds_its_word_and_nonsense_finds_none() {
        let tags = ["flow", "pressure", "vibration"];
        assert_eq!(closest_match("Vibraton", tags), Some("vibration"));
        assert_eq!(closest_match("zzz", tags), None);
        assert_eq!(nearest("presure", tags, 2)[0], "pressure");
    }
}
