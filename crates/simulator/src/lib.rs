//! A simulated plant for trials and tests. It serves any model over real OPC UA, with generated values.

mod address_space;
mod bottling;
mod bottling_alarms;
mod layout;
mod namespaces;
mod server;
mod signal;
mod standard_nodes;
mod structures;

pub use bottling::Bottling;
pub use bottling_alarms::DemoAlarm;
pub use server::{Setup, Simulator};
pub use signal::HealthyPlant;
use tagbridge_core::series::{Time, Value};
use tagbridge_model::Tag;

/// A source of values. They depend only on the time, so generated history and live values are continuous.
pub trait Plant: Send + Sync + 'static {
    /// The tag's raw value. Its type is the same at all times.
    fn value(&self, tag: &Tag, time: Time) -> Value;
}
