//! The Health page: whether data is arriving and being stored.

use maud::{Markup, html};
use serde_json::json;
use tagbridge_tools::plant_tools::get_data_health::{GetDataHealth, Output};

use super::format::{self, days, rounded, time, variant_name, words};
use super::request::PageRequest;
use super::widgets::{as_of, badge, error, paged, table, text};
use super::{Rendered, layout, links, paths};

pub fn tiles(health: &Output) -> Markup {
    let servers: Vec<_> = health.servers.iter().filter(|server| server.state != "unused").collect();
    let connected = servers.iter().filter(|server| server.state == "connected").count();
    let [good, all] =
        [health.tags.good, health.tags.good + health.tags.bad].map(|count| rounded(count as f64, 6));
    let (history, problems) = (variant_name(&health.history.state), health.problems.len());
    let more = if health.completeness.complete { "" } else { "+" };
    let figures = [
        ("Servers connected", format!("{connected} of {}", servers.len()), connected == servers.len()),
        ("Tags with good values", format!("{good} of {all}"), health.tags.bad == 0),
        ("History", words(&history), history == "recording"),
        ("Data problems", format!("{problems}{more}"), problems == 0),
    ];
    html! {
        @for (name, figure, is_normal) in figures {
            a.tile href=(paths::HEALTH) data-state=[(!is_normal).then_some("attention")] { span.name { (name) } span.value { (figure) } }
        }
    }
}

pub fn page(request: &PageRequest) -> Rendered {
    let content = html! { h1 { "Health" } div data-live=(request.link_with(paths::HEALTH_LIVE, &[])) { (live(request)?) } };
    Ok(layout::page(request, "Health", None, content))
}

pub fn live(request: &PageRequest) -> Rendered {
    let health = request.call::<GetDataHealth>(json!({}))?;
    // The figures count problems from the first, whichever page of them is shown.
    let later =
        request.parameter("cursor").map(|cursor| request.call::<GetDataHealth>(json!({ "cursor": cursor })));
    let servers = health.servers.iter().map(|server| {
        [
            text(&server.name),
            badge(&server.state),
            server.since.as_deref().map(time).unwrap_or_default(),
            format::figure(&json!(server.clock_skew_seconds), Some("s")),
            text(server.problem.as_deref().unwrap_or_default()),
        ]
    });
    Ok(html! {
        (as_of(&health.now))
        div.tiles.figures { (tiles(&health)) }
        section.card {
            h2 { "Servers" } (table(&["Server", "State", "Since", "Clock skew", "Problem"], servers, "None."))
        }
        section.card {
            h2 { "Data problems" }
            @match &later {
                None => (problems(request, &health)),
                Some(Ok(later)) => (problems(request, later)),
                Some(Err(why)) => (error(why)),
            }
        }
        section.card {
            h2 { "History" }
            dl.about {
                dt { "Kept for" } dd { (days(health.history.keep_days)) }
                dt { "Room for" } dd { (health.history.days_that_fit.map_or("not yet known".into(), days)) }
            }
        }
    })
}

fn problems(request: &PageRequest, health: &Output) -> Markup {
    let rows = health.problems.iter().map(|problem| {
        let tag = problem
            .asset_id
            .as_ref()
            .map(|id| links::tag(request, id, problem.tag.as_deref().unwrap_or_default()));
        [text(problem.server.as_deref().unwrap_or_default()), tag.unwrap_or_default(), text(&problem.problem)]
    });
    let list = table(&["Server", "Tag", "Problem"], rows, "None.");
    paged(request, "problems", list, health.completeness.cursor.as_deref())
}
