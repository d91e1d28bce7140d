//! The thread that runs the tasks, one at a time. It exists only while there are tasks to run.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::Value;

use crate::output::to_json;
use crate::tasks::{ClaimedTask, TaskState, UsedAssets};
use crate::{Context, Origin, ToolError, ToolErrorKind, Toolbox, report_tools};

/// If the appliance keeps stopping during one task, that task may be the cause, so it is given up.
const MAX_ATTEMPTS: u32 = 4;
const RETRY_AFTER: Duration = Duration::from_secs(30);

impl Toolbox {
    /// Starts the worker thread if it is not running, for new tasks and for those that a restart interrupted.
    pub fn resume_tasks(self: &Arc<Self>) {
        let mut has_worker = self.stores.tasks.has_worker.lock();
        if !*has_worker && self.stores.tasks.has_file() {
            let toolbox = self.clone();
            let started = std::thread::Builder::new().name("tasks".into()).spawn(move || toolbox.run_tasks());
            *has_worker = started.inspect_err(|cause| tracing::error!("tasks cannot run: {cause}")).is_ok();
        }
    }

    fn run_tasks(&self) {
        let tasks = &self.stores.tasks;
        loop {
            // The lock is held during the query, so that a task that is added meanwhile starts a new thread.
            let mut has_worker = tasks.has_worker.lock();
            let Some(claim) = tasks.claim().transpose() else {
                *has_worker = false;
                return;
            };
            drop(has_worker);
            let stored = claim.and_then(|claim| {
                let done = catch_unwind(AssertUnwindSafe(|| self.run_task(&claim)));
                let (state, used) = match done.unwrap_or_else(|_| {
                    Err(ToolError::unavailable("The report failed inside tagbridge", &claim.task.id))
                }) {
                    Ok((result, used)) => (TaskState::Completed(result), used),
                    Err(error) => (TaskState::Failed(error.message), UsedAssets::default()),
                };
                tasks.end(&claim.task.id, state, &used, self.stores.clock.now())
            });
            if let Err(cause) = stored {
                tracing::error!("a task could not be read or stored, and will be tried again: {cause:#}");
                std::thread::sleep(RETRY_AFTER);
            }
        }
    }

    /// Runs a task under the present access rules. It writes no audit record, because starting the task wrote one and
    /// each read of the result will write one.
    pub(super) fn run_task(
        &self,
        ClaimedTask { task, job, attempts, cancelled }: &ClaimedTask,
    ) -> Result<(Value, UsedAssets), ToolError> {
        if *attempts > MAX_ATTEMPTS {
            return Err(ToolError::new(
                ToolErrorKind::Unavailable,
                "The report was interrupted too often. Ask for a smaller area.",
            ));
        }
        let plant = self.plant.load_full();
        let origin = Origin { caller: job.caller.clone(), trace_id: job.trace_id };
        let forbidden = || ToolError::forbidden("No access rule grants this report any more.");
        let mut context = Context::new(&plant, &self.stores, &origin, &task.tool).ok_or_else(forbidden)?;
        // Relative times such as "the last shift" and "-8h" refer to the time at which the task was created.
        context.now = task.created;
        let plan = report_tools::plan(&mut context, &task.tool, &job.arguments)?;
        let (report, read) =
            context.with_assets_read(|context| plan.build(context, &|| !cancelled.load(Ordering::Relaxed)));
        let result = to_json(report?)?;
        let listed = context.with_references(&plan.scope.tags).into_iter().map(|tag| &*tag.asset_id);
        let all: BTreeSet<&str> = listed.chain(read).chain(plan.scope.root.map(|root| &*root.id)).collect();
        let all = all.into_iter().map(String::from).collect();
        Ok((result, UsedAssets { named: context.named().ids.clone(), all }))
    }
}
