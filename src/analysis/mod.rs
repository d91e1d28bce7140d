//! The arithmetic of every answer. Pure: no I/O and no clock.

pub mod calendar;
mod change;
mod counter;
mod digits;
mod excursion;
mod limits;
mod past;
mod summary;
mod tally;
#[cfg(test)]
pub(crate) mod tests;
mod timeline;
mod trend;
mod walk;

pub use change::{Change, ChangeKind, Comparison, Evidence, Verdict};
pub use counter::{Count, CounterTotal};
pub use digits::{Digits, json_number};
pub use excursion::{Excursion, Excursions};
pub use limits::{Bounds, LimitState, is_watched, limit_state};
pub use past::{Past, Step};
pub use summary::{Extreme, Stretch, Summary};
pub use tally::{Part, Tallies, Tally};
pub use timeline::Segment;
pub use trend::{Points, Trend};
pub use walk::Walker;
