//! A plant to try things on: any model, served over real OPC UA with made-up values.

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

/// Values as a function of time alone, so that seeded history and live values join up.
pub trait Plant: Send + Sync + 'static {
    /// The tag's raw value. Its type is the same at all times.
    fn value(&self, tag: &Tag, time: Time) -> Value;
}
