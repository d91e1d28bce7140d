//! The heading, tabs and window controls that many pages share. A page's scope is one asset or the whole plant.

use maud::{Markup, html};
use serde_json::json;
use tagbridge_core::text::printable;
use tagbridge_model::Kind;
use tagbridge_tools::ToolError;
use tagbridge_tools::plant_tools::describe_asset::{DescribeAsset, Output as Asset, Row as Tag};

use super::picker::with_picker;
use super::request::PageRequest;
use super::window::PageWindow;
use super::{Rendered, layout, paths};

/// Describes the asset in the `id` parameter. An asset with many tags has several pages of them, and `tags_from`
/// selects one.
pub fn describe(request: &PageRequest) -> Result<Asset, ToolError> {
    let id = request.parameter("id").ok_or_else(|| {
        ToolError::invalid("The address names no asset. Choose one from the list of assets.")
    })?;
    request.call::<DescribeAsset>(json!({ "asset_id": id, "cursor": request.parameter("tags_from") }))
}

/// The heading, and tabs that lead to the other pages about the same asset or, without one, about the whole plant.
pub fn heading(request: &PageRequest, asset: Option<&Asset>) -> Markup {
    let has_states = asset.is_some_and(|asset| state_tag(asset, None).is_some());
    let has_oee = asset.is_some_and(|asset| asset.measures.contains_key("oee()"));
    let tabs = [
        ("Overview", paths::ASSET, "describe_asset", asset.is_some()),
        ("States", paths::STATES, "get_state_timeline", has_states),
        ("Excursions", paths::EXCURSIONS, "get_limit_excursions", true),
        ("Alarms", paths::ALARMS, "get_alarm_events", true),
        ("Alarm load", paths::ALARM_LOAD, "get_alarm_summary", true),
        ("Compare", paths::COMPARE, "get_trends", asset.is_some()),
        ("Calculate", paths::CALCULATE, "calculate", asset.is_some()),
        ("Periods", paths::PERIODS, "find_periods", asset.is_some()),
        ("OEE", paths::OEE, "calculate", has_oee),
        ("Anomalies", paths::ANOMALIES, "find_anomalies", asset.is_some()),
    ];
    let id = request.parameter("id");
    html! {
        @if let Some(asset) = asset {
            p.path { (asset.path) }
            h1 { (printable(&asset.name)) @if asset.name != asset.asset_id { " " small { (asset.asset_id) } } }
            @if let Some(description) = asset.description.as_ref().filter(|_| request.path == paths::ASSET) { p.lead { (description) } }
        } @else { h1 { (printable(id.unwrap_or(request.site()))) } }
        nav.tabs aria-label="Views" {
            @for (label, target, ..) in tabs.iter().filter(|(_, _, tool, applies)| *applies && request.may_call(tool)) {
                a href=(request.link_in_window(target, &[("id", id.unwrap_or_default())])) aria-current=[(*target == request.path).then_some("page")] { (label) }
            }
        }
    }
}

/// A page about the asset in the `id` parameter or, without one, about the whole plant.
pub fn page(request: &PageRequest, title: &str, content: impl FnOnce(&PageWindow) -> Markup) -> Rendered {
    // A caller who may not describe assets still gets the page, under the id alone.
    let is_described = request.parameter("id").is_some() && request.may_call("describe_asset");
    let asset = is_described.then(|| describe(request)).transpose()?;
    Ok(assemble(request, title, asset.as_ref(), content))
}

/// Renders a page about the asset in the `id` parameter, which is required.
pub fn asset_page(
    request: &PageRequest,
    title: &str,
    content: impl FnOnce(&Asset, &PageWindow) -> Markup,
) -> Rendered {
    let asset = describe(request)?;
    Ok(assemble(request, title, Some(&asset), |window| content(&asset, window)))
}

fn assemble(
    request: &PageRequest,
    title: &str,
    asset: Option<&Asset>,
    content: impl FnOnce(&PageWindow) -> Markup,
) -> Markup {
    let shifts = asset.map_or(&[][..], |asset| &asset.present.recent_shifts);
    let content = html! { (heading(request, asset)) (with_picker(request, shifts, content)) };
    let title = asset.map_or(title.to_owned(), |asset| format!("{title} · {}", asset.name));
    layout::page(request, &title, asset.map(|asset| &*asset.asset_id), content)
}

/// The chosen tag if it is a state or a text, else the asset's main state.
pub fn state_tag<'a>(asset: &'a Asset, chosen: Option<&str>) -> Option<&'a Tag> {
    let gives_reasons =
        |tag: &Tag| asset.tags.iter().any(|other| other.reason_tag.as_ref() == Some(&tag.tag));
    let states = || asset.tags.iter().filter(|tag| tag.kind == Kind::State && !gives_reasons(tag));
    let is_chosen =
        |tag: &&Tag| !tag.kind.is_numeric() && chosen.is_some_and(|name| tag.tag.eq_ignore_ascii_case(name));
    let main_state =
        || states().find(|tag| matches!(&*tag.tag, "state" | "status")).or_else(|| states().next());
    asset.tags.iter().find(is_chosen).or_else(main_state)
}
