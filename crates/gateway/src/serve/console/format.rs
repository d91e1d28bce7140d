//! Numbers, times and messages as a person reads them.
//!
//! Numbers and times carry their exact value in an attribute, which is what a saved CSV file holds.

use maud::{Markup, html};
use serde::Serialize;
use serde_json::Value;
use tagbridge_core::series::readable::{length, wall_clock};
use tagbridge_core::text::printable;
use tagbridge_tools::{Entry, ToolError, ToolErrorKind};

/// `link_lost` becomes "link lost".
pub fn words(name: &str) -> String {
    name.replace('_', " ")
}

/// The name that an enum's variant has in a tool's result, such as `high_high`.
pub fn variant_name(variant: &impl Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
}

/// Rounds to `digits` significant digits, but keeps every digit before the decimal point: `91 993`, `2.647`.
pub fn rounded(number: f64, digits: usize) -> String {
    let significant: f64 = format!("{number:.*e}", digits - 1).parse().unwrap_or(number);
    let size = number.abs();
    if size >= 1e15 || (size > 0.0 && size < 1e-6) {
        return format!("{significant:e}");
    }
    let text =
        (if size >= 10_f64.powi(digits as i32) { number.round() } else { significant }).abs().to_string();
    let whole_digits = text.find('.').unwrap_or(text.len());
    let mut shown = String::from(if number < 0.0 { "-" } else { "" });
    for (at, character) in text.char_indices() {
        if whole_digits > 4 && (1..whole_digits).contains(&at) && (whole_digits - at) % 3 == 0 {
            shown.push('\u{202f}');
        }
        shown.push(character);
    }
    shown
}

/// Formats a measured value or a limit, to six significant digits.
pub fn reading(value: &Value, unit: Option<&str>) -> Markup {
    with_digits(value, unit, 6)
}

/// Formats a calculated value, such as a mean or a total, to four significant digits.
pub fn figure(value: &Value, unit: Option<&str>) -> Markup {
    with_digits(value, unit, 4)
}

fn with_digits(value: &Value, unit: Option<&str>, digits: usize) -> Markup {
    let exact = match value {
        Value::Null => return html! { data value="" { "–" } },
        Value::String(text) => printable(text).into_owned(),
        other => other.to_string(),
    };
    html! {
        data value=(exact) data-unit=[unit] {
            (value.as_f64().map_or_else(|| exact.clone(), |number| rounded(number, digits)))
            @if let Some(unit) = unit { " " span.unit { (printable(unit)) } }
        }
    }
}

/// A share from 0 to 1, rounded down so that a short gap never reads as 100 %.
pub fn percent(share: f64) -> Markup {
    html! { data value=(share) { ((share * 1000.0 + 1e-9).floor() / 10.0) " " span.unit { "%" } } }
}

pub fn duration(millis: i64) -> Markup {
    duration_of_seconds(millis as f64 / 1000.0)
}

pub fn duration_of_seconds(seconds: f64) -> Markup {
    html! { data value=(seconds) data-unit="s" { (length(seconds)) } }
}

/// Formats a number of days, for example as "3.5 days", "400 days", "12 years" or "over 100 years".
pub fn days(days: f64) -> String {
    match days {
        1.0 => "1 day".into(),
        ..730.0 => format!("{} days", rounded(days, 2)),
        ..36_525.0 => format!("{} years", rounded(days / 365.25, 2)),
        _ => "over 100 years".into(),
    }
}

/// A time from a tool's result, which is already in plant time. The tooltip has the UTC offset.
pub fn time(stamp: &str) -> Markup {
    html! { time datetime=(stamp) title=(stamp) { (wall_clock(stamp, "%a %-d %b %Y %H:%M:%S")) } }
}

/// A time from a tool's result, in milliseconds since 1970.
pub fn unix_millis(stamp: &str) -> i64 {
    stamp.parse().map_or(0, jiff::Timestamp::as_millisecond)
}

/// A tool's message without its advice to agents, such as "find_assets searches by name."
pub fn without_agent_advice(message: &str) -> String {
    let tools = || Entry::all().iter().map(|entry| entry.name).filter(|name| name.contains('_'));
    let names_a_tool = |text: &str| text.contains("tagbridge://") || tools().any(|name| text.contains(name));
    // In "`series[2]` `flw`: no such tag", the position means nothing to someone who typed lines into a field.
    let message = message
        .split_once("]` ")
        .filter(|(list, _)| list.starts_with('`') && !list.contains(' '))
        .map_or(message, |(_, rest)| rest);
    let sentences = message
        .split_inclusive(". ")
        .flat_map(|sentence| sentence.split_inclusive("? "))
        .map(str::trim)
        .filter(|sentence| !sentence.contains("with `cursor`"));
    let kept = sentences.filter_map(|sentence| match sentence.rsplit_once(": ") {
        _ if !names_a_tool(sentence) => Some(sentence.to_owned()),
        Some((fact, _advice)) if !names_a_tool(fact) => Some(format!("{fact}.")),
        _ => None,
    });
    let text = kept.collect::<Vec<_>>().join(" ");
    let quoted = text
        .split('`')
        .enumerate()
        .map(|(at, part)| if at % 2 == 1 { format!("“{part}”") } else { part.into() });
    quoted.collect()
}

pub fn error_message(error: &ToolError) -> String {
    // A `Forbidden` message is kept whole, because an administrator needs the tool's name to grant it.
    let plain = Some(without_agent_advice(&error.message))
        .filter(|plain| !plain.is_empty() && error.kind != ToolErrorKind::Forbidden);
    plain.unwrap_or_else(|| error.message.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_rounded_but_keep_their_whole_digits() {
        let shown = [2.647_31, 0.0, -1_234_567.8, 9999.96, 0.000_123_456, 1e-9, 1.5e300]
            .map(|number| rounded(number, 4));
        assert_eq!(
            shown,
            ["2.647", "0", "-1\u{202f}234\u{202f}568", "10\u{202f}000", "0.0001235", "1e-9", "1.5e300"]
        );
        assert_eq!(
            [3.54, 400.0, 3650.0, 91_993.3].map(days),
            ["3.5 days", "400 days", "10 years", "over 100 years"]
        );
    }

    #[test]
    fn a_message_loses_its_advice_to_agents_and_keeps_its_facts() {
        for (message, plain) in [
            ("There is no asset `P-9`. find_assets searches by name.", "There is no asset “P-9”."),
            (
                "`series[0]` `flw`: no such tag. Is it `flow`? The resource tagbridge://formulas has the grammar.",
                "“flw”: no such tag. Is it “flow”?",
            ),
            ("3 more children: call find_assets with `under`.", "3 more children."),
            (
                "9 more rows: repeat the call with `cursor`. 2 more gaps: ask for less.",
                "2 more gaps: ask for less.",
            ),
        ] {
            assert_eq!(without_agent_advice(message), plain);
        }
    }
}
