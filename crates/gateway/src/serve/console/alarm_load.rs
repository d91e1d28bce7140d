//! The load that the control system's alarms put on operators, by the measures of ISA-18.2.

use maud::{Markup, html};
use serde_json::json;
use tagbridge_tools::MaxWindow;
use tagbridge_tools::plant_tools::get_alarm_summary::{AlarmRow, GetAlarmSummary, Output};

use super::format::{duration, figure, percent, time, unix_millis, words};
use super::request::{PageRequest, link};
use super::widgets::{bar, error, notes, paged, table, text};
use super::{Rendered, alarms, paths, scope};

pub fn page(request: &PageRequest) -> Rendered {
    scope::page(request, "Alarm load", |window| {
        window.too_long_for(MaxWindow::Year, "The alarm load").unwrap_or_else(|| {
            let arguments = window.arguments(json!({ "asset_id": request.parameter("id") }));
            request
                .call::<GetAlarmSummary>(arguments)
                .map_or_else(|why| error(&why), |load| summary(request, &load))
        })
    })
}

fn summary(request: &PageRequest, load: &Output) -> Markup {
    let figures = [
        ("Alarms raised", figure(&json!(load.total), None)),
        ("Mean per 10 minutes", figure(&json!(load.per_ten_minutes.mean), None)),
        ("Most in 10 minutes", figure(&json!(load.per_ten_minutes.max), None)),
        ("Time with data", percent(load.coverage)),
    ];
    let floods = load.floods.iter().map(|flood| {
        let [start, end] =
            request.window.as_ref().map(|window| window.around(&flood.start, &flood.end)).unwrap_or_default();
        let events = link(
            paths::ALARMS,
            [("id", request.parameter("id").unwrap_or_default()), ("start", &start), ("end", &end)],
        );
        [
            html! { a href=(events) { (time(&flood.start)) } },
            duration(unix_millis(&flood.end) - unix_millis(&flood.start)),
            html! { (flood.count) },
            html! { (flood.max_per_ten_minutes) },
        ]
    });
    let severities = load.by_severity.iter().map(|(band, count)| {
        [text(&words(band)), html! { (bar(*count as f64 / load.total.max(1) as f64)) (count) }]
    });
    let no_stale =
        if load.standing_known { "None." } else { "None is known, but not every standing alarm is known." };
    let lists = [
        ("Most frequent", "frequent-alarms", alarm_rows(request, &load.most_frequent)),
        (
            "Floods: more than 10 in 10 minutes",
            "floods",
            table(&["From", "Lasted", "Alarms", "Most in 10 minutes"], floods, "None was recorded."),
        ),
        ("Chattering: 3 or more in a minute", "chattering-alarms", alarm_rows(request, &load.chattering)),
        (
            "Stale: standing for over 24 hours",
            "stale-alarms",
            alarms::standing_table(request, &load.stale, no_stale),
        ),
        ("By severity", "severities", table(&["Severity", "Alarms"], severities, "")),
    ];
    html! {
        div.tiles.figures { @for (name, value) in figures { div.tile { span.name { (name) } span.value { (value) } } } }
        p.as-of { "ISA-18.2 aims at 1 or 2 alarms in 10 minutes for each operator. Alarms in gaps are not counted." }
        (alarms::gaps(&load.gaps))
        (notes(&[], &load.completeness))
        @for (title, name, list) in lists {
            section.card { h2 { (title) } (paged(request, name, list, None)) }
        }
    }
}

fn alarm_rows(request: &PageRequest, listed: &[AlarmRow]) -> Markup {
    let rows = listed.iter().map(|alarm| {
        [
            alarms::source(request, alarm.asset_id.as_deref(), &alarm.source),
            text(alarm.condition.as_deref().unwrap_or_default()),
            text(&alarm.message),
            html! { (alarm.count) },
            html! { (bar(alarm.share)) (percent(alarm.share)) },
            html! { (alarm.max_per_minute) },
        ]
    });
    table(
        &["Source", "Condition", "Latest message", "Raised", "Share", "Most in a minute"],
        rows,
        "None was recorded.",
    )
}
