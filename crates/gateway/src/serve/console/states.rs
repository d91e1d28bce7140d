//! An asset's states and stops in a window, newest first.

use maud::{Markup, html};
use serde_json::json;
use tagbridge_tools::MaxWindow;
use tagbridge_tools::history_tools::timeline::{GetStateTimeline, Output};
use tagbridge_tools::plant_tools::describe_asset::Row as Tag;

use super::chart::{self, Source};
use super::format::{duration, time, words};
use super::request::PageRequest;
use super::widgets::{self, PREVIEW_ROWS, card, notes, paged, table, text};
use super::window::PageWindow;
use super::{Rendered, links, paths, scope};

fn segments(request: &PageRequest, timeline: &Output) -> Markup {
    let rows = timeline.segments.iter().map(|segment| {
        let place = (&*timeline.asset_id, &*timeline.tag);
        [
            html! {
                @if segment.began_before { "before " }
                (links::around(request, place, (&segment.start, &segment.end), time(&segment.start)))
            },
            text(&segment.state),
            html! { (duration(segment.seconds.0)) @if segment.continues_after { " and continuing" } },
            text(segment.reason.as_deref().unwrap_or_default()),
        ]
    });
    table(&["From", "State", "Lasted", "Reason"], rows, "None was recorded.")
}

/// Shows the total time in each state and for each reason. A state's name links to the list of that state alone.
fn totals(request: &PageRequest, timeline: &Output) -> Markup {
    let states = timeline.totals.seconds_in_state.iter().map(|(state, millis)| {
        let link = request.link_in_window(
            paths::STATES,
            &[("id", &timeline.asset_id), ("tag", &timeline.tag), ("state", state)],
        );
        let count = timeline.totals.count_in_state.get(state).copied().unwrap_or_default();
        [html! { a href=(link) { (text(state)) } }, duration(millis.0), html! { (count) }]
    });
    let reasons =
        timeline.totals.seconds_by_reason.iter().map(|(reason, millis)| [text(reason), duration(millis.0)]);
    html! {
        @if !timeline.totals.seconds_in_state.is_empty() {
            div.side-by-side {
                (table(&["State", "Total time", "Times"], states, ""))
                @if reasons.len() > 0 { (table(&["Reason", "Total time"], reasons, "")) }
            }
        }
    }
}

fn gaps_and_notes(timeline: &Output) -> Markup {
    html! { (widgets::gaps(timeline.gaps.iter().map(|gap| (gap, String::new())))) (notes(&[], &timeline.completeness)) }
}

/// The totals and the newest few segments, for the asset's page.
pub fn preview(request: &PageRequest, id: &str, tag: &Tag, window: &PageWindow) -> Markup {
    let arguments =
        json!({ "asset_id": id, "tag": tag.tag, "newest_first": true, "max_segments": PREVIEW_ROWS });
    let outcome = request.call_if_allowed::<GetStateTimeline>(window.arguments(arguments));
    card(&format!("States and stops: {}", words(&tag.tag)), outcome, |timeline| {
        html! {
            (totals(request, timeline))
            (segments(request, timeline))
            @if timeline.completeness.cursor.is_some() {
                p.actions { a href=(request.link_in_window(paths::STATES, &[("id", id), ("tag", &tag.tag)])) {
                    "All " (timeline.totals.count_in_state.values().sum::<i64>()) " states and stops"
                } }
            }
            (gaps_and_notes(timeline))
        }
    })
}

pub fn page(request: &PageRequest) -> Rendered {
    scope::asset_page(request, "States", |asset, window| {
        let Some(tag) = scope::state_tag(asset, request.parameter("tag")) else {
            return html! { p.note { "This asset has no state." } };
        };
        if let Some(message) = window.too_long_for(MaxWindow::Week, "States") {
            return message;
        }
        let [state, cursor] = ["state", "cursor"].map(|name| request.parameter(name));
        let arguments = json!({ "asset_id": asset.asset_id, "tag": tag.tag, "state": state, "newest_first": true, "cursor": cursor });
        let outcome = request.call::<GetStateTimeline>(window.arguments(arguments));
        html! {
            (chart::card(request, window, [Source::of_tag(&asset.asset_id, tag)]))
            (card(&format!("States and stops: {}", words(&tag.tag)), Some(outcome), |timeline| html! {
                (totals(request, timeline))
                @if let Some(state) = state {
                    p { "Only “" (text(state)) "” is listed. " a href=(request.self_link(&[("state", ""), ("cursor", "")])) { "List every state" } }
                }
                (paged(request, "states", segments(request, timeline), timeline.completeness.cursor.as_deref()))
                (gaps_and_notes(timeline))
            }))
        }
    })
}
