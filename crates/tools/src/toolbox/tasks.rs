//! Starts, reads and cancels tasks for a caller.

use std::sync::Arc;

use serde_json::{Value, json};
use tagbridge_core::clock::Retained;

use super::Toolbox;
use crate::tasks::{Job, LIFETIME, Task, TaskState, unavailable};
use crate::{Origin, ToolError, report_tools};

/// Another caller's task gets the same error as one that does not exist.
pub(super) fn unknown(id: &str) -> ToolError {
    ToolError::not_found(format!(
        "There is no task {}. A task expires after 24 hours.",
        tagbridge_core::text::backticked(id)
    ))
}

impl Toolbox {
    /// Wrong arguments cause an error here, as they would in a direct call. The task is on disk when this returns.
    pub fn start_task(
        self: &Arc<Self>,
        origin: &Origin,
        tool: &str,
        arguments: impl Into<Value>,
    ) -> Result<Task, ToolError> {
        let id = uuid::Uuid::new_v4().to_string();
        let (task, job) = self.checked_task(origin, id, tool, arguments.into())?;
        self.stores.tasks.add(&task, &job).map_err(unavailable)?;
        self.resume_tasks();
        Ok(task)
    }

    /// Creates a task that waits for its arguments. The request that led to it must already be in the audit log.
    pub fn start_task_without_input(&self, origin: &Origin, tool: &str) -> Result<Task, ToolError> {
        let (id, now) = (uuid::Uuid::new_v4().to_string(), self.stores.clock.now());
        self.make_room_for_task(origin)?;
        let task =
            Task { id, tool: tool.into(), created: now, updated: now, state: TaskState::InputRequired };
        let job = Job { caller: origin.caller.clone(), trace_id: origin.trace_id, arguments: Value::Null };
        self.stores.tasks.add(&task, &job).map_err(unavailable)?;
        Ok(task)
    }

    /// Gives a waiting task its arguments, and starts it. If the arguments are wrong, the task keeps waiting.
    pub fn continue_task(
        self: &Arc<Self>,
        origin: &Origin,
        waiting: Task,
        arguments: Value,
    ) -> Result<Task, ToolError> {
        let (task, job) = self.checked_task(origin, waiting.id, &waiting.tool, arguments)?;
        if !self.stores.tasks.give_input(&task, &job).map_err(unavailable)? {
            return Err(ToolError::invalid("The task is no longer waiting for input."));
        }
        self.resume_tasks();
        Ok(task)
    }

    /// Checks the call and writes its audit record, both of which must come before the task is stored.
    fn checked_task(
        &self,
        origin: &Origin,
        id: String,
        tool: &str,
        arguments: Value,
    ) -> Result<(Task, Job), ToolError> {
        let created = self.run_authorized(origin, tool, tool, &arguments, |context| {
            report_tools::plan(context, tool, &arguments)?;
            self.make_room_for_task(origin)?;
            Ok((context.now, 0))
        })?;
        let task = Task { id, tool: tool.into(), created, updated: created, state: TaskState::Working };
        Ok((task, Job { caller: origin.caller.clone(), trace_id: origin.trace_id, arguments }))
    }

    fn make_room_for_task(&self, origin: &Origin) -> Result<(), ToolError> {
        let expired = self.stores.clock.expired_before(Retained::Tasks, LIFETIME);
        self.stores.tasks.make_room(&origin.caller.owner(), expired)
    }

    /// Returns the task's present state. A result is given only while the caller may still see all that went into it.
    pub fn task(&self, origin: &Origin, id: &str) -> Result<Task, ToolError> {
        self.audited(origin, "tasks/get", &json!({ "task_id": id }), |plant, named| {
            let found = self.stores.tasks.find(&origin.caller.owner(), id, self.stores.clock.now());
            let (task, used) = found.map_err(unavailable)?.ok_or_else(|| unknown(id))?;
            let is_allowed = plant
                .rules
                .grant(&origin.caller, &task.tool)
                .is_some_and(|visible| used.all.iter().all(|id| visible.contains_id(&plant.model, id)));
            named.ids = used.named;
            if !is_allowed {
                return Err(ToolError::forbidden(
                    "Your access has changed since this task began. Start it again.",
                ));
            }
            let bytes =
                if let TaskState::Completed(result) = &task.state { result.to_string().len() } else { 0 };
            Ok((task, bytes))
        })
    }

    /// A task that has already ended is returned unchanged.
    pub fn cancel_task(&self, origin: &Origin, id: &str) -> Result<Task, ToolError> {
        self.audited(origin, "tasks/cancel", &json!({ "task_id": id }), |_, _| {
            let cancelled = self.stores.tasks.cancel(&origin.caller.owner(), id, self.stores.clock.now());
            Ok((cancelled.map_err(unavailable)?.ok_or_else(|| unknown(id))?, 0))
        })
    }

    /// Lists the caller's own tasks, newest first and without their results.
    pub fn tasks(&self, origin: &Origin) -> Result<Vec<Task>, ToolError> {
        self.audited(origin, "tasks/list", &json!({}), |_, _| {
            let tasks = self.stores.tasks.list(&origin.caller.owner(), self.stores.clock.now());
            Ok((tasks.map_err(unavailable)?, 0))
        })
    }
}
