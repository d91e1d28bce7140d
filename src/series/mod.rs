//! The words that every other module shares: time, value, quality, sample and gap.

mod gap;
mod holds;
pub mod readable;
mod sample;
mod scale;
mod time;
mod value;

pub use gap::{Gap, GapReason, Gaps};
pub use holds::{during, each_hold};
pub use sample::{Quality, Sample, Status};
pub use scale::Scale;
pub use time::{LocalTimeError, Time, Window};
pub use value::Value;
