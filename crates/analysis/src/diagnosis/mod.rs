//! Anomalies, related tags, similar episodes and signal faults, and the parts that these share with `change`.
//!
//! Every detector reads its tags as [`cells`] of equal length, and takes its thresholds from the data alone.

pub mod anomaly;
pub(crate) mod cells;
pub(crate) mod comparison;
pub(crate) mod flat;
pub mod related;
pub(crate) mod running;
pub mod signals;
pub mod similar;
mod spectrum;
pub(crate) mod stats;

pub use comparison::{Basis, Comparison};
pub use running::tells_running;
