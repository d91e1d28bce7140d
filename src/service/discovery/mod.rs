//! Watches the servers' address spaces: for the objects that a type's `match` wants, and for nodes that are new or
//! gone.
//!
//! It browses on the collector's sessions, so it takes none of a server's session slots.

mod search;
mod survey;
mod watch;

pub(super) use watch::{Discovery, NewObjects, Notices};
