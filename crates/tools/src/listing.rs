//! Limits the length of the lists in a result, and tells the caller what was left out.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::Serialize;

use super::ToolError;

// These fields are flattened into every result.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Completeness {
    pub complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_out: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

impl Default for Completeness {
    fn default() -> Completeness {
        Completeness { complete: true, left_out: None, cursor: None }
    }
}

impl Completeness {
    /// For a page that ends before position `next` in a list of `total` items.
    pub(crate) fn of_page(next: usize, total: usize, plural: &str) -> Completeness {
        let mut completeness = Completeness::default();
        if total > next {
            completeness.continue_at(next.to_string(), format_args!("{} more {plural}", total - next));
        }
        completeness
    }

    /// `sentence` says what was left out and how to get it.
    pub fn leave_out(&mut self, sentence: impl Into<String>) {
        self.complete = false;
        let sentence = sentence.into();
        self.left_out = Some(match self.left_out.take() {
            Some(earlier) => format!("{earlier} {sentence}"),
            None => sentence,
        });
    }

    /// Sets the cursor of the next page. `what` describes the rest of the list, such as `12 more assets`.
    pub fn continue_at(&mut self, cursor: String, what: impl std::fmt::Display) {
        self.leave_out(format!("{what}: repeat the call with `cursor`."));
        self.cursor = Some(cursor);
    }

    /// Keeps the first `most` items. If there were more, it adds a sentence such as `3 more gaps: ask for a shorter
    /// window.`, in which `gaps` is `plural` and the advice is `remedy`.
    pub fn cap<T>(&mut self, items: &mut Vec<T>, most: usize, plural: &str, remedy: &str) {
        if items.len() > most {
            self.leave_out(format!("{} more {plural}: {remedy}.", items.len() - most));
            items.truncate(most);
        }
    }
}

pub fn bad_cursor() -> ToolError {
    ToolError::invalid("`cursor` is not one that this tool gave. Leave it out to start from the beginning.")
}

/// Parses a cursor that consists of a time in milliseconds, a full stop and a number, such as `1798761600000.7`.
pub fn time_cursor<N: FromStr>(cursor: &str) -> Result<(i64, N), ToolError> {
    let (millis, number) = cursor.split_once('.').ok_or_else(bad_cursor)?;
    Ok((millis.parse().map_err(|_| bad_cursor())?, number.parse().map_err(|_| bad_cursor())?))
}

/// Returns up to `most` items. `cursor` is the number of items that earlier pages have listed.
pub fn page<T>(
    items: impl IntoIterator<Item = T>,
    cursor: Option<&str>,
    most: usize,
    plural: &str,
) -> Result<(Vec<T>, Completeness), ToolError> {
    let skipped: usize = cursor.map_or(Ok(0), str::parse).map_err(|_| bad_cursor())?;
    let mut items = items.into_iter().skip(skipped);
    let shown: Vec<T> = items.by_ref().take(most).collect();
    let next = skipped + shown.len();
    Ok((shown, Completeness::of_page(next, next + items.count(), plural)))
}
