//! The control system's own alarms and events.

mod buffer;
mod conditions;
mod fields;
mod sources;
mod writer;

pub use buffer::EventBuffer;
pub use conditions::{ScanResult, scan_conditions};
pub use fields::{EventFields, ReceivedEvent, event_time, filter};
pub use sources::SourceIndex;
pub use writer::{AlarmBatch, AlarmWriter, RecoveredEvents};
