//! The appliance as a process: wiring, start, reload, stop and the control socket.

mod appliance;
pub mod backup;
mod control;
mod doctor;
mod doors;
mod folder;
mod frames;
mod metrics;
mod order;
pub mod orders;
mod report;
mod run;
mod setup;
mod supervisor;

pub use appliance::Appliance;
pub use control::{ask, send};
pub use folder::Folder;
pub use order::{Order, system_user};
pub use report::Report;
pub use run::run;
pub use setup::read_secrets;
pub use supervisor::{Demand, Supervisor};
