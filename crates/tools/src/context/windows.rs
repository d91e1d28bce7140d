//! Parses a call's times and windows, and formats times for its result.

use tagbridge_analysis::calendar::{self, By, Period};
use tagbridge_core::series::{Time, Window};
use tagbridge_model::Tag;

use super::Context;
use crate::listing::{bad_cursor, time_cursor};
use crate::times::VALID_MILLIS;
use crate::{Completeness, MaxWindow, ToolError, parse_time};

impl Context<'_> {
    /// Takes a cursor from [`Context::with_time_in_cursor`], and returns the count of rows in it. It sets `now` back to
    /// that of the first page, so it must be called before any time is parsed. Otherwise a window such as `-8h` would
    /// move between pages, and rows would be skipped.
    pub(crate) fn resume(&mut self, cursor: Option<&str>) -> Result<Option<String>, ToolError> {
        let Some((millis, count)) = cursor.map(time_cursor).transpose()? else { return Ok(None) };
        if !VALID_MILLIS.contains(&millis) {
            return Err(bad_cursor());
        }
        self.now = self.now.min(Time::from_millis(millis));
        Ok(Some(count))
    }

    /// Adds `now` to a cursor that counts the rows of a window.
    pub(crate) fn with_time_in_cursor(&self, completeness: Completeness) -> Completeness {
        let cursor = completeness.cursor.map(|count| format!("{}.{count}", self.now.millis()));
        Completeness { cursor, ..completeness }
    }

    /// Parses a time argument. `argument` is the argument's name, for the error message.
    pub fn time(&self, argument: &str, text: &str) -> Result<Time, ToolError> {
        parse_time(text, self.now, self.model.zone())
            .map_err(|why| ToolError::invalid(format!("`{argument}`: {why}.")))
    }

    /// Parses a window, and cuts it at these tags' watermark: the latest moment up to which all their data has arrived.
    pub fn window(
        &self,
        start: &str,
        end: &str,
        longest: MaxWindow,
        tags: &[&Tag],
    ) -> Result<Window, ToolError> {
        self.named_window(("start", start), ("end", end), longest, tags)
    }

    /// Like [`Context::window`], for arguments that are not named `start` and `end`. Each pair is an argument's name
    /// and its value.
    pub fn named_window(
        &self,
        (start_name, start): (&str, &str),
        (end_name, end): (&str, &str),
        longest: MaxWindow,
        tags: &[&Tag],
    ) -> Result<Window, ToolError> {
        let (start, end) = (self.time(start_name, start)?, self.time(end_name, end)?);
        self.checked_window((start_name, start), (end_name, end), longest, tags)
    }

    /// As [`Context::named_window`], for times that are already parsed.
    pub fn checked_window(
        &self,
        (start_name, start): (&str, Time),
        (end_name, end): (&str, Time),
        longest: MaxWindow,
        tags: &[&Tag],
    ) -> Result<Window, ToolError> {
        let asked = Window::new(start, end);
        if asked.is_empty() {
            let (start, end) = (self.stamp(start), self.stamp(end));
            return Err(ToolError::invalid(format!(
                "`{start_name}` ({start}) must be before `{end_name}` ({end})."
            )));
        }
        if !longest.allows(asked, self.model.zone()) {
            let other = if longest == MaxWindow::Week {
                " get_tag_statistics takes up to 366 days, and get_trends 10 years."
            } else {
                ""
            };
            return Err(ToolError::invalid(format!(
                "The window is {:.2} days long, and the most is {} days. Ask for it in parts.{other}",
                asked.seconds() / 86_400.0,
                longest.days()
            )));
        }
        let complete_until = self.complete_until(tags.iter().copied());
        asked.overlap(Window::new(Time::MIN, complete_until)).ok_or_else(|| {
            let when = if start > self.now { "is in the future" } else { "is too recent" };
            ToolError::invalid(format!(
                "`{start_name}` ({}) {when}: data is in up to {}. get_current_values gives the present.",
                self.stamp(start),
                self.stamp(complete_until)
            ))
        })
    }

    /// Divides the window by the plant's calendar. Without `by`, the whole window is the only period.
    pub(crate) fn periods(&self, window: Window, by: Option<By>) -> Vec<Period> {
        match by {
            Some(by) => calendar::periods(self.calendar(), window, by),
            None => vec![Period { window, shift: None }],
        }
    }

    /// Formats a time as results give it: RFC 3339, in the plant's offset.
    pub fn stamp(&self, time: Time) -> String {
        time.in_zone(self.model.zone())
    }
}
