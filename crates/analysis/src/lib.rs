//! The arithmetic behind every answer. It does no I/O and reads no clock.

pub mod alarm_load;
pub mod calendar;
mod change;
mod counter;
pub mod diagnosis;
mod digits;
mod excursion;
mod formula;
mod hourly;
pub mod in_memory;
mod limits;
mod query;
mod state_class;
mod steps;
mod stop_reason;
mod tally;
#[cfg(test)]
mod tests;
mod threads;
mod timeline;
mod totals;
mod trend;
mod work_budget;

pub use change::{Change, ChangeKind, Compared, Evidence, Sensitivity, Verdict, rank_changes};
pub use counter::{Count, CounterTotal};
pub use digits::{Digits, json_number};
pub use excursion::{Excursion, Excursions, LevelPassed};
pub use formula::{
    FoundPeriod, MeasureRequest, MeasureValue, MeasuredRow, Measurements, PeriodSearch, Unknown,
};
pub use limits::{Bounds, LimitState, is_watched, limit_state};
pub use query::{HistoryQuery, Step};
pub use tally::{Part, Tallies, Tally};
pub use timeline::Segment;
pub use totals::{ConditionCache, Totals};
pub use trend::{Points, Trend};
pub use work_budget::{TooMuchWork, WorkBudget};
