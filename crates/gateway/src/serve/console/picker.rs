//! The controls that choose a page's window.

use maud::{Markup, html};
use tagbridge_core::series::readable::wall_clock;
use tagbridge_core::text::printable;
use tagbridge_tools::plant_tools::Shift;

use super::paths;
use super::request::PageRequest;
use super::window::PageWindow;

const RECENT: [(&str, &str); 5] =
    [("1 h", "-1h"), ("8 h", "-8h"), ("24 h", "-24h"), ("7 d", "-7d"), ("30 d", "-30d")];
/// These pages take windows of up to 7 days, so they do not offer the last of [`RECENT`].
const PAGES_LIMITED_TO_A_WEEK: [&str; 4] =
    [paths::STATES, paths::EXCURSIONS, paths::ALARMS, paths::ANOMALIES];
/// These parameters are removed from a link that changes the window, because they refer to the old one.
const DROPPED_WITH_WINDOW: [&str; 6] = ["start", "end", "cursor", "anomaly", "zoom_start", "zoom_end"];

/// A `datetime-local` field. Browsers must not restore its value on Back, or it would disagree with the page.
pub fn time_field(label: &str, name: &str, stamp: Option<&str>) -> Markup {
    let value = stamp.map(|stamp| wall_clock(stamp, "%Y-%m-%dT%H:%M:%S"));
    html! { label { (label) input type="datetime-local" name=(name) step="1" autocomplete="off" value=[value]; } }
}

/// The window's controls, followed by `content` for the window or by one message that says what is wrong with it.
pub fn with_picker(
    request: &PageRequest,
    shifts: &[Shift],
    content: impl FnOnce(&PageWindow) -> Markup,
) -> Markup {
    let chosen = (request.parameter("start").unwrap_or("-24h"), request.parameter("end").unwrap_or("now"));
    let choice = |label: &str, start: &str, end: &str| {
        let changes =
            [&DROPPED_WITH_WINDOW.map(|name| (name, ""))[..], &[("start", start), ("end", end)]].concat();
        html! { a href=(request.self_link(&changes)) aria-current=[((start, end) == chosen).then_some("true")] { (label) } }
    };
    // After a mistake the fields show what was typed, so that it can be corrected.
    let [from, until] = match &request.window {
        Ok(window) => [window.resolved.start(), window.resolved.end()].map(|time| window.stamp(time)),
        Err(_) => [chosen.0, chosen.1].map(str::to_owned),
    };
    let recent = &RECENT[..RECENT.len() - usize::from(PAGES_LIMITED_TO_A_WEEK.contains(&&*request.path))];
    html! {
        nav.window aria-label="Window" {
            div.choices { @for (label, start) in recent { (choice(label, start, "now")) } }
            @if !shifts.is_empty() {
                div.choices { @for shift in shifts.iter().take(4) {
                    (choice(&format!("{} {}", wall_clock(&shift.start, "%a"), printable(&shift.name)), &shift.start, &shift.end))
                } }
            }
            form action=(request.path) {
                @for (name, value) in request.parameters().filter(|(name, _)| !DROPPED_WITH_WINDOW.contains(name)) {
                    input type="hidden" name=(name) value=(value);
                }
                (time_field("From", "start", Some(&from))) (time_field("Until", "end", Some(&until)))
                button { "Show" }
            }
        }
        @match &request.window {
            Ok(window) => (content(window)),
            Err(message) => p.fault role="alert" { (message) },
        }
    }
}
