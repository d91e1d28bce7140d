//! Collecting from OPC UA servers, read-only.
//!
//! From the bottom up: `wire` is the only way out to a server, and holds the list of allowed services; `security`
//! and `session` get a session and read through it; `intake` decides, without I/O, what messages mean; and
//! `connection` is the task that drives all this for one server.

mod alarms;
mod catalogue;
pub mod certificates;
mod collector;
mod connection;
mod doctor;
mod explorer;
mod health;
mod intake;
mod kept;
mod security;
mod session;
mod wire;

pub use alarms::{AlarmChange, AlarmEvent, AlarmLog, AlarmPage, AlarmQuery};
pub use catalogue::{Aspect, Catalogue, disagreements, published};
pub use collector::{Collector, check_files};
pub use doctor::doctor;
pub use explorer::{Child, Description, Explorer, NodeKind};
pub use health::{Counters, Health, Problem, ServerHealth, ServerState, TagProblem, TagProblemKind};

use crate::series::Status;
use crate::text::{is_invisible, shortened};

/// Such as `BadSensorFailure`.
pub fn status_name(status: Status) -> String {
    let code = opcua::types::SubStatusCode::from_value(status.0 & 0xffff_0000);
    code.map_or_else(|| format!("0x{:08X}", status.0), |code| code.name().to_owned())
}

/// A server's text as we keep it: one line of at most `most` characters, with nothing invisible in it.
fn server_text(text: &str, most: usize) -> String {
    shortened(text.trim(), most).replace(char::is_whitespace, " ").replace(is_invisible, "")
}

/// Runs `work` where it holds up no other server.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
