//! The tools that take formulas.

pub mod calculate;
mod checking;
mod measures;
pub mod periods;
mod ranking;
pub mod trends;

pub use measures::MeasureValues;

use crate::Entry;

pub(super) fn tools() -> Vec<Entry> {
    vec![
        Entry::of::<calculate::Calculate>(),
        Entry::of::<periods::FindPeriods>(),
        Entry::of::<trends::GetTrends>(),
    ]
}
