//! The home page, which shows what is wrong in the plant now, and what happened in the last day.

use maud::html;
use serde_json::json;
use tagbridge_tools::history_tools::excursions::GetLimitExcursions;
use tagbridge_tools::plant_tools::get_alarm_events::GetAlarmEvents;
use tagbridge_tools::plant_tools::get_current_values::GetCurrentValues;
use tagbridge_tools::plant_tools::get_data_health::GetDataHealth;

use super::request::PageRequest;
use super::widgets::{as_of, card, error};
use super::{Rendered, alarms, excursions, health, layout, paths, values};

pub fn page(request: &PageRequest) -> Rendered {
    let content = html! {
        h1 { (request.site()) }
        @if request.toolbox().list(&request.origin.caller).is_empty() {
            p.note { "No access rule at this site grants a tool to " (request.origin.caller.to_string()) "." }
        }
        div data-live=(paths::HOME_LIVE) { (status(request)?) }
        // Checking a day of every tag against its limits takes longer than all the rest, so the script loads this part
        // later.
        @if request.may_call("get_limit_excursions") {
            div data-live=(paths::HOME_EXCURSIONS) data-every="60" data-deferred {
                section.card { h2 { a href=(paths::EXCURSIONS) { "Excursions in the last 24 hours" } } p.empty { "Loading…" } }
            }
        }
    };
    Ok(layout::page(request, "Plant", None, content))
}

fn last_day() -> serde_json::Value {
    json!({ "start": "-24h", "end": "now", "newest_first": true })
}

pub fn status(request: &PageRequest) -> Rendered {
    let health = request.call_if_allowed::<GetDataHealth>(json!({}));
    let alarms = request.call_if_allowed::<GetAlarmEvents>(last_day());
    let abnormal = request.call_if_allowed::<GetCurrentValues>(json!({ "only_abnormal": true }));
    let now = request.toolbox().stores().clock.now().in_zone(request.toolbox().model().zone());
    Ok(html! {
        (as_of(&now))
        div.tiles.figures {
            @if let Some(Ok(alarms)) = &alarms { (alarms::tile(alarms)) }
            @if let Some(Ok(health)) = &health { (health::tiles(health)) }
        }
        @if let Some(Err(why)) = &health { (error(why)) }
        @if let Some(Ok(alarms)) = &alarms { (alarms::standing(request, "Standing alarms", alarms)) }
        (card("Abnormal now", abnormal, |found| values::abnormal(request, found)))
        (card("Alarms in the last 24 hours", alarms, |found| alarms::preview(request, None, found)))
    })
}

pub fn recent_excursions(request: &PageRequest) -> Rendered {
    let found = request.call::<GetLimitExcursions>(last_day())?;
    Ok(html! {
        section.card { h2 { "Excursions in the last 24 hours" } (excursions::preview(request, None, &found)) (as_of(&found.end)) }
    })
}
