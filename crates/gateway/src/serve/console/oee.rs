//! An asset's OEE and its three factors, for the window and for each shift or other period.

use maud::{Markup, html};
use serde_json::{Value, json};
use tagbridge_tools::formula_tools::calculate::{Calculate, Row};

use super::calculate::PERIODS;
use super::format::{percent, time};
use super::forms::{self, form, select};
use super::request::PageRequest;
use super::widgets::{bar, card, error, notes, paged, table, text};
use super::{Rendered, links, scope};

const MEASURES: [(&str, &str); 4] = [
    ("OEE", "oee()"),
    ("Availability", "availability()"),
    ("Performance", "performance()"),
    ("Quality", "quality()"),
];

/// The row's values, in the order of [`MEASURES`].
fn shares(row: &Row) -> impl Iterator<Item = Option<f64>> {
    row.values.0.values().map(Value::as_f64)
}

fn share(share: Option<f64>) -> Markup {
    share.map_or_else(|| html! { data value="" { "–" } }, percent)
}

pub fn page(request: &PageRequest) -> Rendered {
    scope::asset_page(request, "OEE", |asset, window| {
        let overall = window.arguments(
            json!({ "asset_id": asset.asset_id, "measures": MEASURES.map(|(_, measure)| measure) }),
        );
        let total = match request.call::<Calculate>(overall.clone()) {
            Ok(total) => total,
            Err(why) => return error(&why),
        };
        let group_by = request.parameter("group_by");
        let default = if asset.present.recent_shifts.is_empty() { "day" } else { "shift" };
        let by = request.parameter("by").or(group_by.is_none().then_some(default));
        let mut divided = overall;
        (divided["by"], divided["group_by"], divided["cursor"]) =
            (json!(by), json!(group_by), json!(request.parameter("cursor")));
        let fields = html! {
            (select(request, "By", "by", "automatic", PERIODS))
            (select(request, "Group by", "group_by", "nothing", forms::tags_with_states(asset)))
        };
        let labels = || (by == Some("shift")).then_some("Shift").into_iter().chain(group_by);
        let title = format!("By {}", by.into_iter().chain(group_by).collect::<Vec<_>>().join(" and "));
        html! {
            @for row in &total.rows {
                div.tiles.figures {
                    @for ((name, _), value) in MEASURES.iter().zip(shares(row)) {
                        div.tile { span.name { (name) } span.value { (share(value)) } }
                    }
                }
                @if row.coverage < 1.0 { p.note { "There is data for " (percent(row.coverage)) " of the window, and these figures are for that time." } }
            }
            (form(request, "Update", fields))
            (card(&title, Some(request.call::<Calculate>(divided)), |found| {
                let headings: Vec<_> = std::iter::once("From").chain(labels()).chain(MEASURES.map(|(name, _)| name)).chain(["Time with data"]).collect();
                let rows = found.rows.iter().map(|row| {
                    let labels = [(by == Some("shift"), &row.shift), (group_by.is_some(), &row.group)].into_iter()
                        .filter(|(is_shown, _)| *is_shown).map(|(_, label)| text(label.as_deref().unwrap_or_default()));
                    let values = shares(row).enumerate().map(|(at, value)| html! { @if at == 0 { (bar(value.unwrap_or_default())) } (share(value)) });
                    let from = links::around(request, (&row.asset_id, ""), (&row.start, &row.end), time(&row.start));
                    std::iter::once(from).chain(labels).chain(values).chain([percent(row.coverage)]).collect::<Vec<_>>()
                });
                let list = table(&headings, rows, "There is no time in this window to calculate for.");
                html! { (paged(request, "oee", list, found.completeness.cursor.as_deref())) (notes(&found.notes, &found.completeness)) }
            }))
        }
    })
}
