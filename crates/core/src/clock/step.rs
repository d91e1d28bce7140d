//! A jump of the appliance's time, and how it corrects the times that were stored before it.

use serde::{Deserialize, Serialize};

use crate::series::{Time, Window};

/// A jump of the appliance's time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockStep {
    pub from: Time,
    pub to: Time,
    /// If set, all times from this one to `from` were wrong by the size of the step.
    pub wrong_since: Option<Time>,
}

impl ClockStep {
    /// The size of the step in milliseconds. It is negative for a step backwards.
    pub fn millis(self) -> i64 {
        self.to.millis_since(self.from)
    }

    /// Converts a time from before the step: to its true time where that is known, and never to a time later than the
    /// step.
    pub fn corrected(self, time: Time) -> Time {
        let was_wrong = self.wrong_since.is_some_and(|since| since <= time);
        time.plus_millis(if was_wrong { self.millis() } else { 0 }).min(self.to)
    }

    /// Splits a window from before the step into the part that keeps its times and the part that is moved.
    pub fn corrected_parts(self, window: Window) -> impl Iterator<Item = Window> {
        let since = self.wrong_since.unwrap_or(Time::MAX);
        let stays = (window.start() < since.min(self.to))
            .then(|| Window::new(window.start(), window.end().min(since).min(self.to)));
        let moves = (window.end() >= since)
            .then(|| Window::new(self.corrected(window.start().max(since)), self.corrected(window.end())));
        stays.into_iter().chain(moves)
    }
}
