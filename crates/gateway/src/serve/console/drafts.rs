//! How each agent's drafts were decided, for a caller whose access rule names `audit`.

use maud::html;

use super::format::{duration_of_seconds, percent, time};
use super::request::PageRequest;
use super::widgets::{paged, table, text};
use super::{Rendered, layout};

pub fn page(request: &PageRequest) -> Rendered {
    let report = request.toolbox().draft_report(&request.origin)?;
    let rows = report.agents.iter().map(|of| {
        let counts =
            [of.drafts, of.released, of.declined, of.undecided, of.errors].map(|count| html! { (count) });
        let rates = [of.approval_rate, of.error_rate].map(|rate| rate.map(percent).unwrap_or_default());
        let waits = [of.median_seconds_to_decision, of.longest_seconds_to_decision]
            .map(|wait| wait.map(duration_of_seconds).unwrap_or_default());
        [text(&of.agent)].into_iter().chain(counts).chain(rates).chain(waits).collect::<Vec<_>>()
    });
    let headings = [
        "Agent",
        "Drafts",
        "Released",
        "Declined",
        "Undecided",
        "Errors",
        "Approval rate",
        "Error rate",
        "Median time to decide",
        "Longest",
    ];
    let content = html! {
        h1 { "Drafts" }
        section.card {
            p.quiet { "Drafts created from " (time(&report.start)) " to " (time(&report.end)) "." }
            (paged(request, "drafts", table(&headings, rows, "No agent created a draft."), None))
            p.note {
                "The approval rate is released drafts as a share of those released or declined. An error is a draft that the other \
                 system rejected, or that was discarded or declined as wrong. The error rate leaves out undecided drafts."
            }
        }
    };
    Ok(layout::page(request, "Drafts", None, content))
}
