//! A read-only bridge from OPC UA servers to AI agents.
//!
//! A module imports only from its own group and those below it.

pub mod cli;

// The process, and a plant to try it on.
pub mod service;
pub mod simulator;

// Files that people bring and take away.
pub mod exchange;
pub mod modelling;

// The ways in and out.
pub mod courier;
pub mod link;
pub mod serve;

// The tools.
pub mod tools;

// What the tools stand on.
pub mod access;
pub mod chart;
pub mod delivery;
pub mod drafts;
pub mod events;

// The plant's data, coming in and at rest.
pub mod collect;
pub mod history;

// Pure arithmetic.
pub mod analysis;

// Files in, checked values out.
pub mod config;
pub mod model;
pub mod sheet;
pub mod source;
pub mod tls;

// The shared words.
pub mod clock;
pub mod database;
pub mod finding;
pub mod series;
pub mod text;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
