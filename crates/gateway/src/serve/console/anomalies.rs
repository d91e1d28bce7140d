//! The times when an asset's tags stopped moving together as they did in a baseline.

use std::collections::HashSet;

use maud::{Markup, html};
use serde_json::json;
use tagbridge_tools::MaxWindow;
use tagbridge_tools::diagnosis_tools::anomalies::{AnomalyOutput, FindAnomalies, Output};

use super::chart::{self, Mark, Source};
use super::format::{duration, figure, percent, rounded, time, unix_millis};
use super::forms::form;
use super::picker::time_field;
use super::request::PageRequest;
use super::widgets::{self, card, notes, paged, table};
use super::window::PageWindow;
use super::{Rendered, links, scope};

const MAX_CHARTED_TAGS: usize = 4;

pub fn page(request: &PageRequest) -> Rendered {
    scope::asset_page(request, "Anomalies", |asset, window| {
        if let Some(message) = window.too_long_for(MaxWindow::Week, "Anomalies") {
            return message;
        }
        let [from, until, cursor] =
            ["baseline_start", "baseline_end", "cursor"].map(|name| request.parameter(name));
        let arguments = json!({ "asset_id": asset.asset_id, "baseline_start": from, "baseline_end": until, "cursor": cursor });
        let outcome = request.call::<FindAnomalies>(window.arguments(arguments));
        let fields = html! {
            (time_field("Baseline from", "baseline_start", from)) (time_field("Baseline until", "baseline_end", until))
            p.wide.quiet { "The baseline is a time of normal running to learn from. Leave it empty for the time before the window." }
        };
        html! {
            (form(request, "Find anomalies", fields))
            @if let Ok(found) = &outcome { (evidence_chart(request, found, window)) }
            (card("Anomalies", Some(outcome), |found| html! {
                p.quiet {
                    (found.tags_used) " tags were compared with the time from " (time(&found.baseline_start)) " to " (time(&found.baseline_end))
                    ". An anomaly is evidence to check in the chart, not a verdict."
                }
                (paged(request, "anomalies", rows(request, found, window), found.completeness.cursor.as_deref()))
                (widgets::shared_gaps(&found.gaps))
                (notes(&found.notes, &found.completeness))
            }))
        }
    })
}

/// A chart of the leading tags of the anomaly at the position in the `anomaly` parameter. Without one it has the likeliest
/// origin of each anomaly, strongest first, so that a shaded period can be checked against the tag that caused it.
fn evidence_chart(request: &PageRequest, found: &Output, window: &PageWindow) -> Markup {
    let chosen = request.parameter("anomaly").and_then(|at| found.anomalies.get(at.parse::<usize>().ok()?));
    let mut shown: Vec<_> = chosen.map_or_else(|| found.anomalies.iter().collect(), |anomaly| vec![anomaly]);
    shown.sort_by(|a, b| b.score.total_cmp(&a.score));
    let Some(strongest) = shown.first() else { return html! {} };
    let origins = shown.iter().filter_map(|anomaly| anomaly.tags.first());
    let mut seen = HashSet::new();
    let tags = origins
        .chain(&strongest.tags)
        .filter(|one| seen.insert((&one.asset_id, &one.tag)))
        .take(MAX_CHARTED_TAGS)
        .map(|one| Source::Tag { asset_id: &one.asset_id, tag: &one.tag });
    let marks = found.anomalies.iter().map(|one| Mark {
        start: &one.start,
        end: &one.end,
        detail: format!("score {}", rounded(one.score, 3)),
    });
    let is_partial = found.completeness.cursor.is_some() || request.parameter("cursor").is_some();
    let marks = Source::Marks {
        label: "Anomalies",
        start: &found.start,
        end: &found.end,
        marks: marks.collect(),
        is_partial,
    };
    chart::card(request, window, tags.chain([marks]))
}

fn contributions(request: &PageRequest, anomaly: &AnomalyOutput) -> Markup {
    html! {
        @for one in &anomaly.tags {
            div {
                (links::tag(request, &one.asset_id, &one.tag)) ": " (percent(one.share)) " of the evidence, "
                (figure(&one.observed.0, one.unit.as_deref())) " against " (figure(&one.baseline.0, one.unit.as_deref())) " in the baseline. "
            }
        }
    }
}

fn rows(request: &PageRequest, found: &Output, window: &PageWindow) -> Markup {
    let rows = found.anomalies.iter().enumerate().map(|(at, anomaly)| {
        let [start, end] = window.around(&anomaly.start, &anomaly.end);
        let zoomed =
            request.self_link(&[("anomaly", &at.to_string()), ("zoom_start", &start), ("zoom_end", &end)]);
        [
            html! { a href=(zoomed) { (time(&anomaly.start)) } },
            duration(unix_millis(&anomaly.end) - unix_millis(&anomaly.start)),
            figure(&anomaly.score.into(), None),
            contributions(request, anomaly),
        ]
    });
    let if_empty = if found.tags_used == 0 { "Nothing could be searched." } else { "None was found." };
    table(&["From", "Lasted", "Score", "Tags, likeliest origin first"], rows, if_empty)
}
