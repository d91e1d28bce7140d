//! Tiles with tags' current values.

use maud::{Markup, html};
use serde_json::Value;
use tagbridge_core::series::Quality;
use tagbridge_model::Level;
use tagbridge_tools::plant_tools::describe_asset::{Output as Asset, Row as Tag};
use tagbridge_tools::plant_tools::get_current_values::{Output as Values, Row};

use super::format::{reading, time, words};
use super::links;
use super::request::PageRequest;
use super::widgets::{badge, notes};

/// Returns the state to show for a value: its quality if that is not good, and otherwise its state against its limits.
fn state(row: &Row) -> String {
    match row.quality {
        Quality::Good => row.limit_state.map(|state| state.to_string()).unwrap_or_default(),
        quality => quality.name().into(),
    }
}

/// A bar that shows where the value lies in the instrument's range, with a tick at each fixed limit.
fn gauge(tag: &Tag, value: &Value) -> Option<Markup> {
    let [low, high] = tag.range.as_ref()?;
    let (low, high) = (low.as_f64()?, high.as_f64()?);
    let position = |value: &Value| {
        Some(format!("{:.1}%", ((value.as_f64()? - low) / (high - low)).clamp(0.0, 1.0) * 100.0))
    };
    Some(html! {
        svg.gauge aria-hidden="true" {
            rect.span y="3" width="100%" height="4" rx="2" {}
            @if let Some(width) = position(value) { rect.filled y="3" width=(width) height="4" rx="2" {} }
            @for level in Level::ALL {
                @if let Some(x) = tag.limits.0.get(level.name()).and_then(position) {
                    rect data-state=(level.name()) x=(x) width="2" height="10" {}
                }
            }
        }
    })
}

/// Finds a tag's row. The asset is compared too, because the result may have tags of the same name from assets below
/// it.
pub fn row_of<'a>(values: Option<&'a Values>, asset: &Asset, tag: &Tag) -> Option<&'a Row> {
    values?.values.iter().find(|row| row.asset_id == asset.asset_id && row.tag == tag.tag)
}

/// One tile for each of the asset's tags. `values` is `None` for a caller who may not read them.
pub fn tiles(request: &PageRequest, asset: &Asset, values: Option<&Values>, chosen: Option<&str>) -> Markup {
    let tile = |tag: &Tag| {
        let row = row_of(values, asset, tag);
        let (state, value) =
            (row.map(state).unwrap_or_default(), row.map_or(&Value::Null, |row| &row.value.0));
        let why_not_good =
            row.and_then(|row| row.status.clone().or(row.reason.map(|reason| reason.to_string())));
        html! {
            a.tile href=(request.self_link(&[("tag", &tag.tag)])) data-tag=(tag.tag) data-state=(state)
                title=[tag.description.as_deref()] aria-current=[(chosen == Some(&*tag.tag)).then_some("true")] {
                span.name { (words(&tag.tag)) @if !matches!(&*state, "" | "normal") { (badge(&state)) } }
                span.value { (reading(value, tag.unit.as_deref())) }
                @if let Some(why) = why_not_good { span.quiet { (words(&why)) } }
                @else if let Some(gauge) = gauge(tag, value) { (gauge) }
                @else if let Some(since) = row.and_then(|row| row.time.as_ref()).filter(|_| !tag.kind.is_numeric()) {
                    span.quiet { "seen since " (time(since)) }
                }
            }
        }
    };
    html! { div.tiles { @for tag in &asset.tags { (tile(tag)) } } }
}

/// Shows the result of `get_current_values` with `only_abnormal`.
pub fn abnormal(request: &PageRequest, found: &Values) -> Markup {
    html! {
        @if found.values.is_empty() {
            p.empty { "No " @if !found.not_judged.is_empty() { "known " } "value is past a limit or in an abnormal state." }
        }
        div.tiles {
            @for row in &found.values {
                a.tile href=(links::asset(request, &row.asset_id, &row.tag)) data-state=(state(row)) {
                    span.name { (row.asset_id) " " (words(&row.tag)) (badge(&state(row))) }
                    span.value { (reading(&row.value.0, row.unit.as_deref())) }
                }
            }
        }
        @if found.completeness.cursor.is_some() {
            p.note { "More values are abnormal than the " (found.values.len()) " shown. Open an area's excursions to see its own." }
        }
        @if !found.not_judged.is_empty() { p.note { "Not known, so not judged: " (found.not_judged.join(", ")) } }
        (notes(found.limits_changed.as_slice(), &found.completeness))
    }
}
