//! Places the interactive chart on a page, and answers the tool calls by which it fetches its data.

use axum::Json;
use maud::{Markup, html};
use serde::Serialize;
use serde_json::{Value, json};
use tagbridge_tools::ToolError;
use tagbridge_tools::plant_tools::describe_asset::Row as Tag;

use super::request::PageRequest;
use super::window::PageWindow;

/// The session cookie gives access to these tools only.
const CHART_TOOLS: [&str; 4] = ["get_tag_trend", "get_trends", "get_state_timeline", "get_alarm_events"];

/// What the chart fetches and draws. `chart/sources.js` reads these.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source<'a> {
    Tag {
        asset_id: &'a str,
        tag: &'a str,
    },
    States {
        asset_id: &'a str,
        tag: &'a str,
        abnormal: Option<&'a Value>,
    },
    /// Each of `overlay_offsets` adds an overlay: the same series from a window that is this many milliseconds later.
    Formulas {
        asset_id: &'a str,
        series: [&'a str; 1],
        overlay_offsets: &'a [i64],
    },
    /// The periods or anomalies that a search from `start` to `end` found.
    Marks {
        label: &'a str,
        start: &'a str,
        end: &'a str,
        marks: Vec<Mark<'a>>,
        is_partial: bool,
    },
    /// With `optional`, the lane is shown only if there are alarms.
    Alarms {
        asset_id: Option<&'a str>,
        optional: bool,
    },
}

#[derive(Serialize)]
pub struct Mark<'a> {
    pub start: &'a str,
    pub end: &'a str,
    pub detail: String,
}

impl<'a> Source<'a> {
    /// A trend for a number, and a bar for a state or a text.
    pub fn of_tag(asset_id: &'a str, tag: &'a Tag) -> Source<'a> {
        match tag.kind.is_numeric() {
            true => Source::Tag { asset_id, tag: &tag.tag },
            false => Source::States { asset_id, tag: &tag.tag, abnormal: tag.limits.0.get("abnormal") },
        }
    }

    fn is_allowed(&self, request: &PageRequest) -> bool {
        match self {
            Source::Tag { .. } => request.may_call("get_tag_trend"),
            Source::States { .. } => request.may_call("get_state_timeline"),
            Source::Formulas { .. } => request.may_call("get_trends"),
            Source::Marks { .. } => true,
            Source::Alarms { .. } => request.may_call("get_alarm_events"),
        }
    }
}

/// Renders the chart's card. Sources whose tool the caller may not use are left out.
pub fn card<'a>(
    request: &PageRequest,
    window: &PageWindow,
    sources: impl IntoIterator<Item = Source<'a>>,
) -> Markup {
    let sources: Vec<_> = sources.into_iter().filter(|source| source.is_allowed(request)).collect();
    let settings = json!({
        "sources": sources,
        "start": window.stamp(window.resolved.start()),
        "end": window.stamp(window.resolved.end()),
        "now": window.stamp(window.now),
        "timezone": window.zone.iana_name(),
    });
    html! {
        @if sources.iter().any(|source| !matches!(source, Source::Alarms { optional: true, .. })) {
            section.card aria-label="Chart" data-chart=(settings) { noscript { "The chart needs JavaScript." } }
        }
    }
}

/// Answers the chart's request for data. The query has `tool`, and its `arguments` as JSON.
pub fn data(request: &PageRequest) -> Result<Json<Value>, ToolError> {
    let tool = request.parameter("tool").filter(|tool| CHART_TOOLS.contains(tool));
    let arguments = request.parameter("arguments").and_then(|text| serde_json::from_str::<Value>(text).ok());
    let (tool, arguments) =
        tool.zip(arguments).ok_or_else(|| ToolError::invalid("This is not a request for chart data."))?;
    Ok(Json(request.toolbox().call(&request.origin, tool, arguments)?.result))
}
