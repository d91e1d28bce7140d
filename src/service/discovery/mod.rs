//! Watches the servers' address spaces in two ways. A search looks for the objects that an asset type's `match` pattern
//! names. A survey lists all nodes, so that `status` can report those that are new or gone.
//!
//! It browses on the collector's sessions, so it takes none of a server's session slots.

mod search;
mod survey;
mod watch;

pub(super) use watch::{Discovery, DiscoveryStatus, NewObjects};
