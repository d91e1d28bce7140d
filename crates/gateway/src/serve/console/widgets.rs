//! Cards, tables and the other pieces that pages are made of.

use maud::{Markup, html};
use tagbridge_core::text::printable;
use tagbridge_tools::history_tools::SharedGap;
use tagbridge_tools::{Completeness, GapOutput, ToolError};

use super::format::{self, time, unix_millis, words};
use super::request::PageRequest;

/// How many rows a preview shows before its link to the whole list.
pub const PREVIEW_ROWS: usize = 10;

pub fn error(error: &ToolError) -> Markup {
    html! { p.fault role="alert" { (format::error_message(error)) } }
}

/// A card with a tool's result or its error. It is left out if the call was not made.
pub fn card<T>(
    title: &str,
    outcome: Option<Result<T, ToolError>>,
    show: impl FnOnce(&T) -> Markup,
) -> Markup {
    html! {
        @if let Some(outcome) = outcome {
            section.card { h2 { (title) } (outcome.map_or_else(|why| error(&why), |result| show(&result))) }
        }
    }
}

/// A tool's notes, and what it says that it left out.
pub fn notes(notes: &[String], completeness: &Completeness) -> Markup {
    let plain = notes.iter().chain(&completeness.left_out).map(|note| format::without_agent_advice(note));
    html! { @for note in plain.filter(|note| !note.is_empty()) { p.note { (note) } } }
}

/// Renders a table, or the text `if_empty` if there are no rows. On a narrow screen each cell shows its heading, from
/// `data-label`.
pub fn table<Row: AsRef<[Markup]>>(
    headings: &[&str],
    rows: impl IntoIterator<Item = Row>,
    if_empty: &str,
) -> Markup {
    let rows: Vec<_> = rows.into_iter().collect();
    html! {
        @if rows.is_empty() { p.empty { (if_empty) } } @else {
            div.table {
                table {
                    thead { tr { @for heading in headings { th { (heading) } } } }
                    tbody { @for row in &rows {
                        tr { @for (heading, cell) in headings.iter().zip(row.as_ref()) { td data-label=(heading) { div { (cell) } } } }
                    } }
                }
            }
        }
    }
}

/// One page of a list, with a link to the next page and a button that saves all pages as `NAME.csv`.
pub fn paged(request: &PageRequest, name: &str, table: Markup, cursor: Option<&str>) -> Markup {
    html! {
        div data-list=(name) {
            (table)
            p.actions {
                @if request.parameter("cursor").is_some() {
                    a href=(request.self_link(&[("cursor", "")])) { "First page" }
                }
                @if let Some(cursor) = cursor {
                    a rel="next" href=(request.self_link(&[("cursor", cursor)])) { "Next page" }
                }
                button type="button" data-save { "Save all as CSV" }
            }
        }
    }
}

/// A cell or phrase of text from the model, a server or a caller.
pub fn text(text: &str) -> Markup {
    html! { (printable(text)) }
}

/// Renders a state with its colour and its name, so that colour is never the only sign of it.
pub fn badge(state: &str) -> Markup {
    html! { span.badge data-state=(state) { (words(state)) } }
}

/// When a live part's data was read.
pub fn as_of(stamp: &str) -> Markup {
    html! { p.as-of { span.pulse {} "As of " (time(stamp)) } }
}

/// Lists the gaps in the data, so that a missing row is not taken to mean that nothing happened. Each gap comes with a
/// phrase that says what it affects.
pub fn gaps<'a>(gaps: impl Iterator<Item = (&'a GapOutput, String)>) -> Markup {
    let gaps: Vec<_> = gaps.collect();
    let longest = gaps.iter().map(|(gap, _)| unix_millis(&gap.end) - unix_millis(&gap.start)).max();
    html! {
        @if let Some(longest) = longest.map(format::duration) {
            details.gaps {
                summary {
                    @if gaps.len() == 1 { "There is a gap of " (longest) " in the data" }
                    @else { "There are " (gaps.len()) " gaps in the data. The longest is " (longest) }
                }
                ul { @for (gap, affected) in &gaps {
                    li { (time(&gap.start)) " to " (time(&gap.end)) ": " (words(&gap.reason.to_string())) (affected) }
                } }
            }
        }
    }
}

pub fn shared_gaps(shared: &[SharedGap]) -> Markup {
    gaps(shared.iter().map(|one| (&one.gap, format!(", for {} of the tags", one.tag_count))))
}

/// Renders a small bar that is filled to `share`, from 0 to 1. Screen readers skip it, so show the number beside it.
pub fn bar(share: f64) -> Markup {
    html! {
        svg.gauge.inline aria-hidden="true" {
            rect.span width="100%" height="10" rx="2" {}
            rect width=(format!("{:.1}%", share.clamp(0.0, 1.0) * 100.0)) height="10" rx="2" {}
        }
    }
}
