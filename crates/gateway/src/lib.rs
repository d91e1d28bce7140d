//! The appliance's interfaces (MCP, REST, A2A and the console), the link, the relay, and the relay's requests to other
//! systems.
//!
//! Every incoming request is answered by the tools crate. Nothing here depends on OPC UA.

pub mod archive;
mod http_client;
pub mod identity;
pub mod link;
pub mod outbox;
pub mod serve;
pub mod tls;
