//! The ways in and out of the appliance: MCP, REST, A2A, the console, the link, the relay and outbound posts.
//!
//! Every request ends in the tools crate. Nothing here depends on OPC UA.

pub mod archive;
mod http_client;
pub mod identity;
pub mod link;
pub mod outbox;
pub mod serve;
pub mod tls;
