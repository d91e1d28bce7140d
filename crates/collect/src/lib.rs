//! Collecting from OPC UA servers, read-only.
//!
//! `state` decides, without I/O, what a server's messages mean. `connection` is the task that owns that state for one
//! server, and talks to the server through the client in the `opcua` crate. `backfill` fills gaps from the server's
//! history, and `alarms` handles its events and conditions.

mod alarms;
mod backfill;
pub mod certificates;
mod collector;
mod connection;
mod doctor;
mod explorer;
pub mod locate;
mod node_metadata;
mod server_log;
mod state;
mod subscription_check;
mod targets;
mod timing;
mod value;

pub use collector::{Collector, check_files};
pub use doctor::doctor;
pub use explorer::{Child, Description, Explorer, Located, NodeKind, StructureField};
pub use node_metadata::{Aspect, NodeMetadata, disagreements, stored_metadata};
