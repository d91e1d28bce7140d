//! The times when tags were past their limits, newest first.

use maud::{Markup, html};
use serde_json::json;
use tagbridge_tools::MaxWindow;
use tagbridge_tools::history_tools::excursions::{ExcursionOutput, GetLimitExcursions, Output};

use super::format::{duration, reading, time};
use super::request::PageRequest;
use super::widgets::{self, PREVIEW_ROWS, badge, card, notes, paged, table};
use super::{Rendered, links, paths, scope};

/// Lists each limit with the time spent past it, which may be shorter than the whole excursion.
fn levels(excursion: &ExcursionOutput) -> Markup {
    html! {
        @for passed in &excursion.levels {
            div {
                (badge(&passed.level.to_string())) " "
                @if let Some(limit) = passed.limit { (reading(&limit.into(), excursion.unit.as_deref())) " " }
                "for " (duration(passed.seconds.0)) " "
            }
        }
    }
}

fn list(request: &PageRequest, found: &Output, max_rows: usize) -> Markup {
    let rows = found.excursions.iter().take(max_rows).map(|row| {
        let unit = row.unit.as_deref();
        [
            html! {
                @if row.began_before { "before " }
                (links::around(request, (&row.asset_id, &row.tag), (&row.start, &row.end), time(&row.start)))
            },
            links::tag(request, &row.asset_id, &row.tag),
            html! { (duration(row.seconds.0)) @if row.continues_after { " and continuing" } },
            levels(row),
            reading(&row.peak.0, unit),
        ]
    });
    table(&["From", "Tag", "Lasted", "Time past each limit", "Peak"], rows, "None was recorded.")
}

fn gaps_and_notes(found: &Output) -> Markup {
    html! { (widgets::shared_gaps(&found.gaps)) (notes(&found.notes, &found.completeness)) }
}

/// Lists the newest few excursions, with a link to all of them.
pub fn preview(request: &PageRequest, asset_id: Option<&str>, found: &Output) -> Markup {
    html! {
        (list(request, found, PREVIEW_ROWS))
        @if found.totals.total_excursions > PREVIEW_ROWS {
            p.actions { a href=(request.link_in_window(paths::EXCURSIONS, &[("id", asset_id.unwrap_or_default())])) {
                "All " (found.totals.total_excursions) " excursions"
            } }
        }
        (gaps_and_notes(found))
    }
}

pub fn page(request: &PageRequest) -> Rendered {
    scope::page(request, "Excursions", |window| {
        window.too_long_for(MaxWindow::Week, "Excursions").unwrap_or_else(|| {
            let arguments = json!({ "asset_id": request.parameter("id"), "newest_first": true, "cursor": request.parameter("cursor") });
            card("Excursions", Some(request.call::<GetLimitExcursions>(window.arguments(arguments))), |found| {
                html! {
                    p.quiet { (found.totals.total_excursions) " in this window, newest first." }
                    (paged(request, "excursions", list(request, found, usize::MAX), found.completeness.cursor.as_deref()))
                    (gaps_and_notes(found))
                }
            })
        })
    })
}
