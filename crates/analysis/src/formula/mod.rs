//! Evaluates checked formulas over history.
//!
//! A window is evaluated in chunks of some hours, so memory does not grow with it. Within a chunk each operand
//! is a [`column::Column`] of times and values, and each operation is one loop over whole columns. Stored
//! blocks whose summaries settle the answer are not decoded.

mod accumulator;
mod batch;
mod calculated;
mod column;
mod column_reader;
mod evaluator;
mod hours;
mod measure;
mod measure_inputs;
mod moving_mean;
mod operations;
mod percentile;
mod periods;
mod plan;
mod request;
mod trailing_sum;

pub use periods::{FoundPeriod, PeriodSearch, Unknown};
pub use plan::MeasureValue;
pub use request::{MeasureRequest, MeasuredRow, Measurements};
