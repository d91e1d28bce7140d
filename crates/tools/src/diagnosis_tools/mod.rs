//! The tools that look for what went wrong, where it began, and whether it has happened before.

pub mod anomalies;
mod baseline;
pub mod changes;
pub mod evidence;
mod frozen;
pub mod related;
pub mod signals;
pub mod similar;

use tagbridge_analysis::calendar::DAY;
use tagbridge_core::series::Window;
use tagbridge_model::{Kind, Tag};

use crate::output::{tag_list, unit_of};
use crate::{Entry, Scope, ToolError};

pub(super) fn tools() -> Vec<Entry> {
    vec![
        Entry::of::<changes::FindChanges>(),
        Entry::of::<anomalies::FindAnomalies>(),
        Entry::of::<related::FindRelated>(),
        Entry::of::<similar::FindSimilar>(),
        Entry::of::<signals::CheckSignals>(),
    ]
}

/// The most tags that `find_anomalies` and `check_signals` take in one call.
const MAX_TAGS: usize = 2000;

/// The limit on the number of tags multiplied by the window's days, for `find_related` and `check_signals`. It bounds
/// the time that a call takes.
const MAX_TAG_DAYS: f64 = 50_000.0;

/// The most tags for a window of this length, but no more than `most`.
fn max_tags_over(window: Window, most: usize) -> usize {
    most.min((MAX_TAG_DAYS * DAY as f64 / window.millis() as f64) as usize)
}

/// The tags of a scope that `fits` accepts, or an error if there are none or too many.
fn tags_in<'a>(
    scope: &Scope<'a>,
    kinds: &str,
    fits: impl Fn(&Tag) -> bool,
) -> Result<Vec<&'a Tag>, ToolError> {
    let tags: Vec<&Tag> = scope.tags.iter().copied().filter(|tag| fits(tag)).collect();
    let place = scope.root.map_or("The plant".into(), |root| root.id.to_string());
    match tags.len() {
        0 => Err(ToolError::invalid(format!(
            "{place} has no {kinds} tags. describe_asset lists an asset's tags."
        ))),
        1..=MAX_TAGS => Ok(tags),
        count => Err(ToolError::invalid(format!(
            "{place} has {count} {kinds} tags, and the most is {MAX_TAGS}. Give the `asset_id` of a line or a \
             machine; find_changes takes any scope and shows where to look."
        ))),
    }
}

/// The unit of a tag's level. A counter is compared by its rate.
fn level_unit(tag: &Tag) -> Option<String> {
    match tag.kind {
        Kind::Counter => Some(format!("{}/h", unit_of(tag).unwrap_or("1".into()))),
        _ => unit_of(tag),
    }
}

/// Returns `prefix` followed by the names of the tags, or `None` if there are no tags.
fn note_on_tags(prefix: &str, tags: &[&Tag]) -> Option<String> {
    (!tags.is_empty()).then(|| format!("{prefix}: {}.", tag_list(tags)))
}

/// Rounds an estimate to this many significant digits.
fn to_significant_digits(x: f64, digits: usize) -> f64 {
    format!("{x:.*e}", digits - 1).parse().unwrap_or(x)
}

/// A share or a correlation, rounded to this many decimals.
fn to_decimals(x: f64, decimals: i32) -> f64 {
    (x * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}

fn rounded_score(score: f64) -> f64 {
    to_decimals(score.min(1e9), 1)
}

fn duration_text(millis: i64) -> String {
    tagbridge_core::series::readable::length(millis as f64 / 1000.0)
}
