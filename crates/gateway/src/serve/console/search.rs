//! The results of a search for assets.

use maud::html;
use serde_json::json;
use tagbridge_core::text::printable;
use tagbridge_tools::plant_tools::find_assets::FindAssets;

use super::format::words;
use super::request::PageRequest;
use super::widgets::{paged, table, text};
use super::{Rendered, layout, links};

pub fn page(request: &PageRequest) -> Rendered {
    let [query, under, cursor] = ["q", "under", "cursor"].map(|name| request.parameter(name));
    let found = request.call::<FindAssets>(json!({ "query": query, "under": under, "cursor": cursor }))?;
    let rows = found.assets.iter().map(|row| {
        let link = links::asset(request, &row.asset_id, row.matched_tag.as_deref().unwrap_or_default());
        let tags = html! {
            @if let (Some(tag), Some(query)) = (&row.matched_tag, query) {
                "“" (printable(query)) "” is the raw name of " a href=(link) { (words(tag)) }
            } @else { span.quiet { (words(&row.tags.join(", "))) } }
        };
        [
            html! { a href=(link) { (printable(&row.name)) } },
            text(row.type_name.as_deref().unwrap_or_default()),
            text(&row.path),
            tags,
        ]
    });
    let list = table(&["Asset", "Type", "Place", "Tags"], rows, "No asset matches.");
    let content = html! {
        h1 { "Assets" @if let Some(query) = query { " that match “" (printable(query)) "”" } }
        section.card { (paged(request, "assets", list, found.completeness.cursor.as_deref())) }
    };
    Ok(layout::page(request, "Search", None, content))
}
