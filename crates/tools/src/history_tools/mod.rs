//! The tools that calculate over a window of history.

pub mod excursions;
mod gaps;
mod state_totals;
pub mod statistics;
pub mod summary;
pub mod timeline;
mod trend;

pub use excursions::{ExcursionOutput, ExcursionTotals, LevelOutput};
pub use gaps::{SharedGap, SharedGaps, gap_outputs};
pub use state_totals::StateTotals;
pub use statistics::{Row as StatisticsRow, rows as statistics_rows};
use tagbridge_core::series::Value;
use tagbridge_model::{Kind, Tag, same_state};
pub use timeline::SegmentOutput;

use super::{Entry, ToolError, ToolErrorKind};
use crate::output::full_name;

pub(super) fn tools() -> Vec<Entry> {
    vec![
        Entry::of::<trend::GetTagTrend>(),
        Entry::of::<statistics::GetTagStatistics>(),
        Entry::of::<excursions::GetLimitExcursions>(),
        Entry::of::<timeline::GetStateTimeline>(),
    ]
}

// A duration that is held in milliseconds and serialised as seconds.
#[derive(Clone, Copy, Debug, Default, schemars::JsonSchema)]
#[schemars(with = "f64")]
pub struct Seconds(pub i64);

impl serde::Serialize for Seconds {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        tagbridge_analysis::json_number(self.0 as f64 / 1000.0).serialize(serializer)
    }
}

/// Returns the name of the state that a caller typed as a name or as a code. A code that the model does not list is its
/// own name. If the tag lists no states, any text is accepted.
fn state_named(tag: &Tag, typed: &str) -> Result<String, ToolError> {
    let names = tag.state_names();
    if let Some(name) = names.iter().find(|name| same_state(name, typed.trim())) {
        return Ok(name.to_string());
    }
    let code = typed.trim().parse().ok().or(typed.trim().parse::<bool>().ok().map(i64::from));
    match code.filter(|_| tag.kind == Kind::State) {
        Some(code) => Ok(tag.state_name(&Value::Int(code)).into_owned()),
        None if names.is_empty() => Ok(typed.to_owned()),
        None => {
            let problem =
                format!("{} has no state {}", full_name(tag), tagbridge_core::text::backticked(typed));
            Err(ToolError::with_choices(ToolErrorKind::Invalid, problem, typed, names))
        }
    }
}

fn has_states(tag: &Tag) -> bool {
    !tag.kind.is_numeric()
}
