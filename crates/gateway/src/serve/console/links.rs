//! Links to an asset's page.

use maud::{Markup, html};

use super::format::words;
use super::paths;
use super::request::{PageRequest, link};

/// Returns the URL of an asset's page in the current window. `tag` may be empty.
pub fn asset(request: &PageRequest, id: &str, tag: &str) -> String {
    request.link_in_window(paths::ASSET, &[("id", id), ("tag", tag)])
}

pub fn tag(request: &PageRequest, id: &str, tag: &str) -> Markup {
    html! { a href=(asset(request, id, tag)) { (id) " " (words(tag)) } }
}

/// A link to an asset's page, with a window around an event that lasted from `start` to `end`.
pub fn around(
    request: &PageRequest,
    (id, tag): (&str, &str),
    (start, end): (&str, &str),
    label: Markup,
) -> Markup {
    let [start, end] = request.window.as_ref().map(|window| window.around(start, end)).unwrap_or_default();
    html! { a href=(link(paths::ASSET, [("id", id), ("tag", tag), ("start", &*start), ("end", &*end)])) { (label) } }
}
