//! Reads OPC UA servers.
