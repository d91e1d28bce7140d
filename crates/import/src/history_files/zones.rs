//! The time zone that a header, a title or a cell states.

use jiff::tz::{Offset, TimeZone};
use tagbridge_core::series::Time;
use tagbridge_core::text::quoted;

use crate::sheet::{normalised, split_unit};

const ABBREVIATIONS: &str = "CET CEST MEZ MESZ WET WEST EET EEST BST IST MSK EST EDT CST CDT MST MDT PST PDT \
    AKST AKDT HST AST ADT BRT JST KST HKT SGT ICT WIB GST SAST AWST ACST ACDT AEST AEDT NZST NZDT";
/// Words that refer to a zone without identifying it, as in `Eastern Standard Time`.
const VAGUE_WORDS: &str =
    "standard daylight eastern central mountain pacific normalzeit winterzeit sommerzeit";
/// Words that may stand in brackets after a time header and say nothing about its zone.
const NEUTRAL_WORDS: &str = "local lokal ortszeit plant time date datum zeit s sec seconds ms milliseconds us µs ns \
    unix epoch iso rfc excel serial am pm";

/// Phrases that show that a title is about the time zone, in the form that [`normalised`] gives them.
const ZONE_PHRASES: &str =
    "timezone zeitzone fuseauhoraire zonahoraria timesin timesare timestampsin timestampsare";

#[derive(Clone, Debug, PartialEq)]
pub enum StatedZone {
    Known(TimeZone),
    /// Such as `CST`, which names different offsets around the world.
    Abbreviation(String),
    /// A description of the text that refers to a zone without identifying it.
    Unclear(String),
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// Reads `+8`, `+08:00` or `-0530` at the start of `text`, and returns the rest too.
fn leading_offset(text: &str) -> Option<(TimeZone, &str)> {
    let east = text.strip_prefix('+').map(|rest| (1, rest));
    let (sign, rest) = east.or_else(|| Some((-1, text.strip_prefix(['-', '\u{2212}', '\u{2013}'])?)))?;
    let rest = rest.trim_start();
    let (number, rest) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(rest.len()));
    let (hours, minutes) = match number.split_once(':') {
        Some(parts) => parts,
        None if number.len() == 4 => number.split_at(2),
        None => (number, "0"),
    };
    let (hours, minutes) = (hours.parse::<i32>().ok()?, minutes.parse::<i32>().ok()?);
    (hours <= 14 && minutes < 60).then_some(())?;
    Some((Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok()?.to_time_zone(), rest))
}

/// The zone that the header of a time column, or a cell of a zone column, names.
pub fn stated_in(text: &str) -> Option<StatedZone> {
    let unclear = || Some(StatedZone::Unclear(quoted(text)));
    let mut names = text.split(|c: char| c.is_whitespace() || "()[]:,\"".contains(c));
    if let Some(zone) = names.find_map(|name| TimeZone::get(name).ok().filter(|_| name.contains('/'))) {
        return Some(StatedZone::Known(zone));
    }
    let lower = text.to_lowercase();
    if let Some(at) = ["utc", "gmt"].iter().find_map(|name| lower.find(name)) {
        let rest = lower[at + 3..].trim_start();
        return match leading_offset(rest) {
            // Windows writes `(UTC+01:00) Amsterdam, Berlin` for a zone that has summer time.
            Some((_, rest)) if words(rest).any(|word| !is_listed(NEUTRAL_WORDS, word)) => unclear(),
            Some((zone, _)) => Some(StatedZone::Known(zone)),
            None if rest.contains(|c: char| c.is_ascii_digit()) && !rest.starts_with(')') => unclear(),
            None if words(&lower).any(|word| is_listed(VAGUE_WORDS, word)) => unclear(),
            None => Some(StatedZone::Known(TimeZone::UTC)),
        };
    }
    if let Some(name) = words(text).find(|word| is_listed(ABBREVIATIONS, word)) {
        return Some(StatedZone::Abbreviation(name.into()));
    }
    let bracketed = split_unit(text).1;
    let last = bracketed.or_else(|| text.rsplit(' ').next()).unwrap_or_default();
    if let Some((zone, "")) = leading_offset(last) {
        return Some(StatedZone::Known(zone));
    }
    if matches!(last, "Z" | "Zulu") {
        return Some(StatedZone::Known(TimeZone::UTC));
    }
    let is_format = |word: &str| word.chars().all(|c| "ymdhsftjaz".contains(c));
    let remark = bracketed.unwrap_or_default().to_lowercase();
    let has_remark = words(&remark).any(|word| !is_format(word) && !is_listed(NEUTRAL_WORDS, word));
    if has_remark || words(&lower).any(|word| is_listed(VAGUE_WORDS, word)) { unclear() } else { None }
}

/// Whether a cell is nothing but a zone: `+02:00`, `UTC+2`, `CEST` or `Europe/Berlin`.
pub fn is_zone(cell: &str) -> bool {
    let is_offset = |text: &str| matches!(leading_offset(text), Some((_, "")));
    match cell.strip_prefix("UTC").or_else(|| cell.strip_prefix("GMT")) {
        Some(rest) => rest.is_empty() || is_offset(rest.trim_start()),
        None if cell.contains('/') => TimeZone::get(cell).is_ok(),
        // `-05:00` and `-0500` are offsets, but a plain number such as `-5` is more likely a value.
        None => {
            let is_padded = cell.chars().count() == "-0500".len() && cell.chars().nth(1) == Some('0');
            is_listed(ABBREVIATIONS, cell) || (is_offset(cell) && (cell.contains(':') || is_padded))
        }
    }
}

/// The zone that a line above the header gives for the file's times.
pub fn stated_in_title(title: &str) -> Option<StatedZone> {
    let name = normalised(title);
    let is_about_zone = ZONE_PHRASES.split(' ').any(|phrase| name.contains(phrase));
    let unclear = || Some(StatedZone::Unclear(format!("the line {}", quoted(title))));
    match stated_in(title) {
        Some(StatedZone::Unclear(_)) | None if is_about_zone => unclear(),
        stated if is_about_zone => stated,
        // `Exported at 10:00 UTC` may or may not describe the rows.
        _ if words(title).any(|word| matches!(word, "UTC" | "GMT")) => unclear(),
        _ => None,
    }
}

/// `Europe/Berlin`, or `UTC+08:00` for a fixed offset.
pub fn describe(zone: &TimeZone) -> String {
    let offset = || match zone.to_offset_info(Time::default().timestamp()).offset().seconds() / 60 {
        0 => "UTC".to_owned(),
        minutes => format!(
            "UTC{}{:02}:{:02}",
            if minutes < 0 { '-' } else { '+' },
            minutes.abs() / 60,
            minutes.abs() % 60
        ),
    };
    zone.iana_name().map_or_else(offset, str::to_owned)
}
