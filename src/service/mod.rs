//! The appliance as a process: wiring, start, reload, stop and the control socket.

mod appliance;
pub mod backup;
mod command;
pub mod commands;
mod control;
mod discovery;
mod doctor;
mod folder;
mod frames;
mod frontends;
mod metrics;
mod new_objects;
mod report;
mod retention;
mod run;
mod setup;
mod summaries;
mod supervisor;

pub use appliance::Appliance;
pub use command::{ControlCommand, Streams, system_user};
pub use control::{ask, send};
pub use folder::Folder;
pub use report::StatusReport;
pub use run::run;
pub use setup::read_secrets;
pub use supervisor::{SignalRequest, Supervisor};
