//! The link, the relay and real MCP clients.
