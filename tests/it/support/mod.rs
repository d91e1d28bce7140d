//! What the tests share.

pub mod agent;
pub mod broker;
pub mod pki;
pub mod plant;
mod process;
pub mod proxy;
mod site;
mod waiting;

pub use process::{Process, Ran, node, peer_tool, python, run, tagbridge};
pub use site::{ALLOW_ALL, Site, good_values};
pub use waiting::{free_port, wait_for, wait_until};
