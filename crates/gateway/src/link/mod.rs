//! The link carries HTTP requests and responses over MQTT, encrypted between a relay and an appliance. The appliance's
//! end is called the edge.

mod doctor;
mod edge;
mod keys;
mod mqtt;
mod problems;
mod quick_ack;
mod relay;
mod status;
mod topics;
pub mod wire;

pub use doctor::doctor;
pub use edge::Edge;
pub use relay::{LinkError, Relay, Sites};
pub use status::Status;
pub use wire::DropReason;
pub use wire::envelope::Key;
