//! The appliance as a process: wiring, start, reload, stop and the control socket.

mod appliance;
mod control;
mod folder;
mod frames;
pub mod orders;
mod supervisor;

pub use appliance::Appliance;
pub use control::{Order, ask, send};
pub use folder::Folder;
pub use supervisor::{Demand, Supervisor};
