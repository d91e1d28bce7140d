//! The time window that a page shows.

use jiff::tz::TimeZone;
use maud::{Markup, html};
use serde_json::{Value, json};
use tagbridge_core::series::{Time, Window};
use tagbridge_core::text::excerpt;
use tagbridge_tools::{MaxWindow, Toolbox, parse_time};

const MAX_DAYS: i64 = 3653;

pub struct PageWindow {
    /// The start and end as written in the URL, such as `-8h` and `now`. Tools are given this form.
    start: String,
    end: String,
    /// The window in absolute times. It ends no later than now.
    pub resolved: Window,
    pub now: Time,
    pub zone: TimeZone,
}

/// Reads a time that a person typed in the field `label`.
pub fn parse_field(label: &str, text: &str, now: Time, zone: &TimeZone) -> Result<Time, String> {
    parse_time(text, now, zone).map_err(|why| match text.parse::<jiff::civil::DateTime>() {
        // The date is well formed, but it is out of range, or daylight saving time skips or repeats it.
        Ok(_) => format!("{label}: {}.", super::format::without_agent_advice(&why)),
        Err(_) => format!("{label}: “{}” is not a date and time.", excerpt(text, 60)),
    })
}

impl PageWindow {
    /// Parses a window, which is the last 24 hours by default. The error is a message for the user.
    pub fn parse(toolbox: &Toolbox, start: Option<&str>, end: Option<&str>) -> Result<PageWindow, String> {
        let (start, end) = (start.unwrap_or("-24h"), end.unwrap_or("now"));
        let (now, zone) = (toolbox.stores().clock.now(), toolbox.model().zone().clone());
        let (from, until) = (parse_field("From", start, now, &zone)?, parse_field("Until", end, now, &zone)?);
        let resolved = Window::new(from, until.min(now));
        if from >= now {
            Err("The window begins in the future. Choose an earlier time for From.".into())
        } else if from >= until {
            Err("From must be earlier than Until.".into())
        } else if resolved.millis() > MAX_DAYS * 86_400_000 {
            Err("A window can be up to 10 years long.".into())
        } else {
            let end = if until > now { "now" } else { end };
            Ok(PageWindow { start: start.into(), end: end.into(), resolved, now, zone })
        }
    }

    /// `arguments` for a tool, with this window's `start` and `end` added.
    pub fn arguments(&self, mut arguments: Value) -> Value {
        (arguments["start"], arguments["end"]) = (json!(self.start), json!(self.end));
        arguments
    }

    pub fn stamp(&self, time: Time) -> String {
        time.in_zone(&self.zone)
    }

    /// The message to show in place of `what`, if the window is longer than their tool allows.
    pub fn too_long_for(&self, longest: MaxWindow, what: &str) -> Option<Markup> {
        let message = html! { p.note { (what) " can be shown for up to " (longest.days()) " days. Choose a shorter window." } };
        (!longest.allows(self.resolved, &self.zone)).then_some(message)
    }

    /// The `start` and `end` of a window that shows an event from a tool's result, with some time on either side.
    pub fn around(&self, start: &str, end: &str) -> [String; 2] {
        let [start, end] =
            [start, end].map(|stamp| parse_time(stamp, self.now, &self.zone).unwrap_or(self.now));
        let margin = (end.millis_since(start) / 2).max(60_000);
        [start.plus_millis(-margin), end.plus_millis(margin)]
            .map(|time| self.stamp(Time::from_millis(time.millis() / 1000 * 1000)))
    }
}
