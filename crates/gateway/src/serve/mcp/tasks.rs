//! The toolbox's tasks in the shapes of MCP's tasks extension.

use rmcp::model::{
    CallToolResult, CreateTaskResult, DetailedTask, GetTaskResult, TaskPayload, TaskStatus, object,
};
use serde_json::json;
use tagbridge_tools::tasks::{LIFETIME, POLL_EVERY, Task, TaskState};

use super::results::{failure, success};

fn handle(task: &Task) -> rmcp::model::Task {
    let [created, updated] = [task.created, task.updated].map(|time| time.timestamp().to_string());
    rmcp::model::Task::new(&task.id, TaskStatus::Working, created, updated)
        .with_ttl_ms(LIFETIME.as_millis() as u64)
        .with_poll_interval_ms(POLL_EVERY.as_millis() as u64)
}

pub(super) fn created(task: &Task) -> CreateTaskResult {
    CreateTaskResult::new(handle(task))
}

/// The extension reserves `failed` for protocol errors, so a task whose tool failed is reported as completed, with the
/// error as its result.
pub(super) fn current_state(task: Task) -> GetTaskResult {
    let completed = |result: CallToolResult| TaskPayload::Completed { result: object(json!(result)) };
    let handle = handle(&task);
    let payload = match task.state {
        // Only a task that was begun over A2A can wait for input.
        TaskState::Working | TaskState::InputRequired => TaskPayload::Working,
        TaskState::Completed(result) => completed(success(result.to_string(), result)),
        TaskState::Failed(message) => completed(failure(message)),
        TaskState::Cancelled => TaskPayload::Cancelled,
    };
    GetTaskResult::new(DetailedTask::new(handle, payload))
}
