//! The control system's own alarms: those that are standing, and their events, newest first.

use maud::{Markup, html};
use serde_json::json;
use tagbridge_tools::MaxWindow;
use tagbridge_tools::plant_tools::get_alarm_events::{
    GetAlarmEvents, MAX_STANDING, Output, ServerGap, StandingRow,
};

use super::chart::{self, Source};
use super::format::{time, variant_name};
use super::request::PageRequest;
use super::widgets::{self, PREVIEW_ROWS, card, notes, paged, table, text};
use super::{Rendered, links, paths, scope};

/// OPC 10000-5 calls severities from here up "medium high" and "high".
const HIGH_SEVERITY: u16 = 601;

fn urgency(severity: u16) -> &'static str {
    if severity >= HIGH_SEVERITY { "abnormal" } else { "attention" }
}

/// The alarm's asset as a link, or the server's own name for its source if no asset has it.
pub fn source(request: &PageRequest, asset_id: Option<&str>, source: &str) -> Markup {
    asset_id.map_or_else(|| text(source), |id| html! { a href=(links::asset(request, id, "")) { (id) } })
}

/// The tile on the home page that counts the standing alarms.
pub fn tile(found: &Output) -> Markup {
    let worst = found.standing.iter().map(|alarm| alarm.severity).max();
    let state = worst.map(urgency).or((!found.standing_known).then_some("unknown"));
    html! {
        a.tile href=(paths::ALARMS) data-state=[state] {
            span.name { "Standing alarms" }
            span.value {
                @match (found.standing.len(), found.standing_known && found.standing.len() < MAX_STANDING) {
                    (0, false) => "not known",
                    (count, false) => { "at least " (count) },
                    (count, true) => (count),
                }
            }
        }
    }
}

pub fn standing_table(request: &PageRequest, alarms: &[StandingRow], if_empty: &str) -> Markup {
    let rows = alarms.iter().map(|alarm| {
        [
            html! { span.badge data-state=(urgency(alarm.severity)) { (alarm.severity) } },
            source(request, alarm.asset_id.as_deref(), &alarm.source),
            text(&alarm.message),
            time(&alarm.since),
            text(alarm.acknowledged.map_or("not known", |is| if is { "yes" } else { "no" })),
        ]
    });
    table(&["Severity", "Source", "Message", "Since", "Acknowledged"], rows, if_empty)
}

/// A card with the alarms that were active at the end of the result's window. It is left out if there are none.
pub fn standing(request: &PageRequest, title: &str, found: &Output) -> Markup {
    html! {
        @if let Some(worst) = found.standing.iter().map(|alarm| alarm.severity).max() {
            section.card.standing data-state=(urgency(worst)) {
                h2 { (title) }
                (standing_table(request, &found.standing, ""))
                @if !found.standing_known { p.note { "The server has not confirmed this list. Others may be standing too, and one of these may have cleared." } }
                @if found.standing.len() >= MAX_STANDING { p.note { "These are the " (MAX_STANDING) " most severe. Open an area to see its own." } }
            }
        }
    }
}

fn list(request: &PageRequest, found: &Output, max_rows: usize) -> Markup {
    let rows = found.events.iter().take(max_rows).map(|event| {
        let when = match &event.asset_id {
            Some(id) => links::around(
                request,
                (id, event.tag.as_deref().unwrap_or_default()),
                (&event.time, &event.time),
                time(&event.time),
            ),
            None => time(&event.time),
        };
        [
            when,
            source(request, event.asset_id.as_deref(), &event.source),
            text(&variant_name(&event.change)),
            html! { (event.severity) },
            text(&event.message),
        ]
    });
    table(&["Time", "Source", "Change", "Severity", "Message"], rows, "None was recorded.")
}

pub fn gaps(gaps: &[ServerGap]) -> Markup {
    widgets::gaps(gaps.iter().map(|of| (&of.gap, format!(", for the server {}", of.server))))
}

fn gaps_and_notes(found: &Output) -> Markup {
    html! { (gaps(&found.gaps)) (notes(&[], &found.completeness)) }
}

/// The newest few events, with a link to all.
pub fn preview(request: &PageRequest, asset_id: Option<&str>, found: &Output) -> Markup {
    html! {
        (list(request, found, PREVIEW_ROWS))
        @if found.total > PREVIEW_ROWS as u64 {
            p.actions { a href=(request.link_in_window(paths::ALARMS, &[("id", asset_id.unwrap_or_default())])) {
                "All " (found.total) " alarm events"
            } }
        }
        (gaps_and_notes(found))
    }
}

pub fn page(request: &PageRequest) -> Rendered {
    scope::page(request, "Alarms", |window| {
        if let Some(message) = window.too_long_for(MaxWindow::Week, "Alarm events") {
            return message;
        }
        let asset_id = request.parameter("id");
        let arguments =
            json!({ "asset_id": asset_id, "newest_first": true, "cursor": request.parameter("cursor") });
        let outcome = request.call::<GetAlarmEvents>(window.arguments(arguments));
        html! {
            @if let Ok(found) = &outcome {
                (standing(request, "Standing at the end of the window", found))
                @if !found.standing_known && found.standing.is_empty() { p.note { "Not every alarm that was standing at the end of the window is known." } }
                (chart::card(request, window, [Source::Alarms { asset_id, optional: false }]))
            }
            (card("Alarm events", Some(outcome), |found| html! {
                p.quiet { (found.total) " in this window, newest first." }
                (paged(request, "alarms", list(request, found, usize::MAX), found.completeness.cursor.as_deref()))
                (gaps_and_notes(found))
            }))
        }
    })
}
