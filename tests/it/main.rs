//! Tests that drive the real binary against real servers, brokers and clients.

mod access;
mod answers;
mod appliance;
mod bench;
mod beyond;
mod collect;
mod console;
mod history;
mod link;
mod models;
mod spine;
mod support;
