//! An asset's page: its values now, its history in a window, and what the model says about it.

use maud::{Markup, html};
use serde_json::json;
use tagbridge_core::text::printable;
use tagbridge_model::Kind;
use tagbridge_tools::history_tools::excursions::GetLimitExcursions;
use tagbridge_tools::history_tools::statistics::GetTagStatistics;
use tagbridge_tools::plant_tools::describe_asset::{Output as Asset, Row as Tag};
use tagbridge_tools::plant_tools::get_alarm_events::GetAlarmEvents;
use tagbridge_tools::plant_tools::get_current_values::{GetCurrentValues, Output as Values};
use tagbridge_tools::{MaxWindow, ToolError};

use super::chart::{self, Source};
use super::format::{figure, percent, words};
use super::picker::with_picker;
use super::request::PageRequest;
use super::widgets::{as_of, card, error};
use super::window::PageWindow;
use super::{Rendered, alarms, excursions, layout, links, paths, scope, states, values};

fn current_values(request: &PageRequest, asset: &Asset) -> Result<Option<Values>, ToolError> {
    let names: Vec<_> = asset.tags.iter().map(|tag| &tag.tag).collect();
    let arguments = (!names.is_empty()).then(|| json!({ "asset_id": asset.asset_id, "tags": names }));
    arguments.and_then(|arguments| request.call_if_allowed::<GetCurrentValues>(arguments)).transpose()
}

/// The tag to show when the address names none: one that is past a limit, else the first analog one.
fn default_tag<'a>(asset: &'a Asset, values: Option<&Values>) -> Option<&'a Tag> {
    let is_past_limit = |tag: &&Tag| {
        let state = values::row_of(values, asset, tag).and_then(|row| row.limit_state);
        tag.kind.is_numeric() && state.is_some_and(|state| state.is_excursion())
    };
    let tags = || asset.tags.iter();
    tags().find(is_past_limit).or_else(|| tags().find(|tag| tag.kind == Kind::Analog)).or(asset.tags.first())
}

pub fn page(request: &PageRequest) -> Rendered {
    let asset = scope::describe(request)?;
    let values = current_values(request, &asset);
    let known = values.as_ref().ok().and_then(Option::as_ref);
    let chosen = request.parameter("tag").or_else(|| default_tag(&asset, known).map(|tag| &*tag.tag));
    let content = html! {
        (scope::heading(request, Some(&asset)))
        div data-live=(request.link_with(paths::ASSET_LIVE, &[("tag", chosen.unwrap_or_default())])) {
            @if let Err(why) = &values { (error(why)) }
            (live_part(request, &asset, known, chosen))
        }
        @if let Some(cursor) = &asset.completeness.cursor {
            p { a href=(request.self_link(&[("tags_from", cursor), ("tag", "")])) { "More tags of this asset" } }
        }
        (with_picker(request, &asset.present.recent_shifts, |window| history(request, &asset, chosen, window)))
        (about(request, &asset))
    };
    Ok(layout::page(request, &asset.name, Some(&asset.asset_id), content))
}

pub fn live(request: &PageRequest) -> Rendered {
    let asset = scope::describe(request)?;
    Ok(live_part(request, &asset, current_values(request, &asset)?.as_ref(), request.parameter("tag")))
}

/// The current values and standing alarms.
fn live_part(request: &PageRequest, asset: &Asset, values: Option<&Values>, chosen: Option<&str>) -> Markup {
    let alarms = request.call_if_allowed::<GetAlarmEvents>(
        json!({ "asset_id": asset.asset_id, "start": "-24h", "end": "now" }),
    );
    html! {
        (values::tiles(request, asset, values, chosen))
        (as_of(values.map_or(&asset.present.now, |values| &values.at)))
        @match alarms {
            Some(Ok(alarms)) => (alarms::standing(request, "Standing alarms", &alarms)),
            Some(Err(why)) => (error(&why)),
            None => {}
        }
    }
}

fn history(request: &PageRequest, asset: &Asset, chosen: Option<&str>, window: &PageWindow) -> Markup {
    let id = &*asset.asset_id;
    let described =
        asset.tags.iter().find(|tag| chosen.is_some_and(|name| tag.tag.eq_ignore_ascii_case(name)));
    let state_tag = scope::state_tag(asset, chosen);
    let too_long = window.too_long_for(MaxWindow::Week, "Lists of states, excursions and alarms");
    // A tag that is not on this page of the asset's tags is still asked for. If it does not exist, the chart says so.
    let trend = chosen
        .filter(|_| described.is_none_or(|tag| tag.kind.is_numeric()))
        .map(|tag| Source::Tag { asset_id: id, tag });
    let sources = [
        trend,
        state_tag.map(|tag| Source::of_tag(id, tag)),
        Some(Source::Alarms { asset_id: Some(id), optional: true }),
    ];
    let newest = || window.arguments(json!({ "asset_id": id, "newest_first": true }));
    html! {
        (chart::card(request, window, sources.into_iter().flatten()))
        @if let Some(tag) = described.filter(|tag| tag.kind == Kind::Counter || tag.total_unit.is_some()) {
            (window.too_long_for(MaxWindow::Year, "A total").unwrap_or_else(|| total(request, id, tag, window)))
        }
        @if let Some(message) = too_long { (message) } @else {
            @if let Some(tag) = state_tag { (states::preview(request, id, tag, window)) }
            (card("Excursions", request.call_if_allowed::<GetLimitExcursions>(newest()), |found| excursions::preview(request, Some(id), found)))
            (card("Alarms", request.call_if_allowed::<GetAlarmEvents>(newest()), |found| alarms::preview(request, Some(id), found)))
        }
    }
}

/// A counter's total increase in the window, allowing for wraps and resets, or the integral of a rate.
fn total(request: &PageRequest, id: &str, tag: &Tag, window: &PageWindow) -> Markup {
    let outcome = request
        .call_if_allowed::<GetTagStatistics>(window.arguments(json!({ "asset_id": id, "tags": [tag.tag] })));
    card(&format!("Total of {}", words(&tag.tag)), outcome, |found| {
        html! {
            @for row in found.statistics.iter().filter(|row| row.asset_id == id) {
                @let unit = row.total_unit.as_deref().or(row.unit.as_deref());
                dl.about {
                    dt { "In this window" } dd.total { (figure(&row.total.clone().unwrap_or_default().0, unit)) }
                    @if let Some(across) = row.total_across_gaps.as_ref().filter(|across| across.0.as_f64() != Some(0.0) && !across.0.is_null()) {
                        dt { "Counted across gaps" } dd { (figure(&across.0, unit)) }
                    }
                    @for (label, count) in [("Wraps", row.wraps), ("Resets", row.resets)] {
                        @if let Some(count @ 1..) = count { dt { (label) } dd { (count) } }
                    }
                    dt { "Time with data" } dd { (percent(row.summary.coverage)) }
                }
            }
        }
    })
}

fn about(request: &PageRequest, asset: &Asset) -> Markup {
    let facts = html! {
        @if let Some(type_name) = &asset.type_name { dt { "Type" } dd { (printable(type_name)) } }
        @if !asset.aliases.is_empty() { dt { "Also called" } dd { (printable(&asset.aliases.join(", "))) } }
        @for (name, value) in &asset.properties { dt { (printable(name)) } dd { (printable(value)) } }
        @if !asset.documents.is_empty() {
            dt { "Documents" }
            dd.links { @for file in &asset.documents {
                a href=(request.link_in_window(paths::DOCUMENT, &[("id", &asset.asset_id), ("name", &file.name)])) { (printable(&file.name)) }
            } }
        }
        @if !asset.children.is_empty() {
            dt { "Parts" }
            dd.links {
                @for child in &asset.children { a href=(links::asset(request, &child.asset_id, "")) { (printable(&child.name)) } }
                @if !asset.completeness.complete {
                    a href=(request.link_in_window(paths::SEARCH, &[("under", &asset.asset_id)])) { "All of them" }
                }
            }
        }
    };
    html! { @if !facts.0.is_empty() { section.card { h2 { "About" } dl.about { (facts) } } } }
}
