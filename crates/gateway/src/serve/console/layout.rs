//! The HTML document, header and side bar around every page's content.

use maud::{DOCTYPE, Markup, html};
use tagbridge_core::text::printable;

use super::request::PageRequest;
use super::{paths, tree};

const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'%3E\
    %3Crect width='24' height='24' rx='6' fill='%231f6feb'/%3E%3Cpath d='M4 14h4l2.500-7 3 11 2-6H20' \
    fill='none' stroke='white' stroke-width='2' stroke-linejoin='round' stroke-linecap='round'/%3E%3C/svg%3E";

pub fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (printable(title)) " · tagbridge" }
                link rel="icon" href=(ICON);
                link rel="stylesheet" href="/console/console.css";
                script type="module" src="/console/console.js" {}
            }
            body { (body) }
        }
    }
}

pub fn brand() -> Markup {
    html! { a.brand href=(paths::HOME) { img src=(ICON) alt="" width="22" height="22"; "tagbridge" } }
}

/// `asset_id` is the asset that the page is about, which the tree highlights.
pub fn page(request: &PageRequest, title: &str, asset_id: Option<&str>, content: Markup) -> Markup {
    let takes_drafts = request.toolbox().stores().outbox.takes_drafts();
    let sections = [
        ("Plant", paths::HOME, true),
        ("Alarms", paths::ALARMS, request.may_call("get_alarm_events")),
        ("Health", paths::HEALTH, request.may_call("get_data_health")),
        ("Drafts", paths::DRAFTS, request.may_call("audit") && takes_drafts),
        ("Audit log", paths::AUDIT, request.may_call("audit")),
    ];
    let current = sections.iter().map(|(name, ..)| *name).find(|name| *name == title && asset_id.is_none());
    let may_browse = request.may_call("find_assets");
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header {
            (brand())
            span.site { (request.site()) }
            nav aria-label="Pages" {
                @for (name, path, _) in sections.iter().filter(|(.., allowed)| *allowed) {
                    a href=(path) aria-current=[(*name == current.unwrap_or("Plant")).then_some("page")] { (name) }
                }
                @if may_browse { a.to-tree href="#assets" { "Assets" } }
            }
            @if may_browse {
                form role="search" action=(paths::SEARCH) {
                    input type="search" name="q" value=[request.parameter("q")]
                        placeholder="Search assets and tags" aria-label="Search assets and tags";
                    @for name in ["start", "end"] {
                        input type="hidden" name=(name) value=[request.parameter(name).filter(|_| request.window.is_ok())];
                    }
                }
            }
            span.read-only { "Read-only" }
            form.account method="post" action="/console/sign-out" {
                span { (request.origin.caller.to_string()) } button { "Sign out" }
            }
        }
        div.columns {
            @if may_browse { nav.tree #assets aria-label="Assets" { (tree::render(request, asset_id)) } }
            main #content tabindex="-1" { (content) }
        }
    };
    document(title, body)
}
