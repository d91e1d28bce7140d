//! Reports that run as tasks. A task survives a restart, can be cancelled, expires, and is visible only to its caller.

mod store;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use store::Tasks;
pub(crate) use store::{ClaimedTask, Job, UsedAssets};
use tagbridge_core::series::Time;

use crate::ToolError;

/// How long after its creation a task expires.
pub const LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// How often a client should ask for a task's state.
pub const POLL_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// A random UUID.
    pub id: String,
    pub tool: String,
    pub created: Time,
    pub updated: Time,
    pub state: TaskState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TaskState {
    /// The task is queued or running.
    Working,
    /// It has no arguments yet, and waits for [`crate::Toolbox::continue_task`].
    InputRequired,
    /// Holds the tool's structured result. That is `Null` from [`crate::Toolbox::tasks`] and [`crate::Toolbox::cancel_task`].
    Completed(Value),
    /// Holds the message of the tool's error.
    Failed(String),
    Cancelled,
}

pub(crate) fn unavailable(cause: anyhow::Error) -> ToolError {
    ToolError::unavailable("Tasks could not be read or stored", cause)
}
