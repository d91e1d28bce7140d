//! The tasks on disk.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use parking_lot::Mutex;
use rusqlite::{OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tagbridge_core::series::Time;
use tagbridge_history::database::{Database, Format, json_column};

use super::{LIFETIME, POLL_EVERY, Task, TaskState, unavailable};
use crate::access::{Caller, TraceId};
use crate::{ToolError, ToolErrorKind};

const FORMAT: Format = Format {
    versions: &["CREATE TABLE tasks (
                 id TEXT PRIMARY KEY, tool TEXT NOT NULL, created INTEGER NOT NULL, updated INTEGER NOT NULL,
                 state TEXT NOT NULL, owner TEXT NOT NULL, working INTEGER NOT NULL, attempts INTEGER NOT NULL,
                 job TEXT NOT NULL, used TEXT NOT NULL, result TEXT)",
 // Version 2 has the same tables, and adds the state `InputRequired`, which version 1 cannot read.
 "PRAGMA user_version = 2"],
};
const WAITS_FOR_INPUT: &str = "state = '\"InputRequired\"'";

const MAX_WORKING_PER_CALLER: u32 = 8;
const MAX_WORKING: u32 = 64;
/// Beyond these two limits, the oldest tasks that have ended are deleted before they expire.
const MAX_KEPT_PER_CALLER: u32 = 100;
const MAX_KEPT: u32 = 1000;

/// What is needed to do a task's work, now or after a restart.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub caller: Caller,
    pub trace_id: TraceId,
    pub arguments: Value,
}

/// The ids of the assets that a call named, and of all whose data its result holds.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct UsedAssets {
    pub named: Vec<String>,
    pub all: Vec<String>,
}

pub(crate) struct ClaimedTask {
    pub task: Task,
    pub job: Job,
    /// The number of attempts, including the present one.
    pub attempts: u32,
    pub cancelled: Arc<AtomicBool>,
}

/// The file is made when the first task is started.
pub struct Tasks {
    database: Database,
    /// The id of the running task, and the flag that cancels it.
    running: Mutex<Option<(String, Arc<AtomicBool>)>>,
    pub(crate) has_worker: Mutex<bool>,
}

fn task(row: &Row) -> rusqlite::Result<Task> {
    let time = |column: &str| row.get(column).map(Time::from_millis);
    Ok(Task {
        id: row.get("id")?,
        tool: row.get("tool")?,
        created: time("created")?,
        updated: time("updated")?,
        state: json_column(row, "state")?,
    })
}

fn expiry_cutoff(now: Time) -> i64 {
    (now - LIFETIME).millis()
}

impl Tasks {
    pub fn new(data_dir: &Path) -> Tasks {
        let database = Database::new(data_dir.join("tasks.db"), FORMAT);
        Tasks { database, running: Mutex::default(), has_worker: Mutex::default() }
    }

    pub(crate) fn has_file(&self) -> bool {
        self.database.exists()
    }

    pub fn damage_warning(&self) -> Option<String> {
        self.database.damage_warning()
    }

    /// Deletes old tasks, and refuses if too many are still working.
    pub(crate) fn make_room(&self, owner: &str, expired: Time) -> Result<(), ToolError> {
        let surplus = "DELETE FROM tasks WHERE NOT working AND rowid IN
            (SELECT rowid FROM tasks WHERE owner = coalesce(?, owner) ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
        let count = "SELECT count(*) FILTER (WHERE owner = ?), count(*) FROM tasks WHERE working";
        let working = self.database.write(|connection| {
            connection.execute("DELETE FROM tasks WHERE created < ?", [expired.millis()])?;
            connection.execute(surplus, params![owner, MAX_KEPT_PER_CALLER - 1])?;
            connection.execute(surplus, params![None::<&str>, MAX_KEPT - 1])?;
            Ok(connection.query_row(count, [owner], |row| row.try_into())?)
        });
        let (own, all): (u32, u32) = working.map_err(unavailable)?;
        if own < MAX_WORKING_PER_CALLER && all < MAX_WORKING {
            return Ok(());
        }
        let message = format!(
            "Too many reports are waiting: at most {MAX_WORKING_PER_CALLER} of one caller, and {MAX_WORKING} in all. \
             Try again when one is done."
        );
        Err(ToolError::new(ToolErrorKind::Busy { retry_after: 4 * POLL_EVERY }, message))
    }

    pub(crate) fn add(&self, task: &Task, job: &Job) -> Result<()> {
        let insert = "INSERT INTO tasks VALUES (?1, ?2, ?3, ?3, ?4, ?5, ?6, 0, ?7, ?8, NULL)";
        let values = params![
            task.id,
            task.tool,
            task.created.millis(),
            serde_json::to_string(&task.state)?,
            job.caller.owner(),
            task.state == TaskState::Working,
            serde_json::to_string(job)?,
            serde_json::to_string(&UsedAssets::default())?,
        ];
        self.database.write(|connection| Ok(connection.execute(insert, values).map(drop)?))
    }

    /// Returns false unless the caller has this task, and it is waiting for input.
    pub(crate) fn give_input(&self, task: &Task, job: &Job) -> Result<bool> {
        let update = format!(
            "UPDATE tasks SET working = 1, state = ?1, job = ?2, created = ?3, updated = ?3 \
             WHERE id = ?4 AND owner = ?5 AND {WAITS_FOR_INPUT}"
        );
        let (state, text) = (serde_json::to_string(&task.state)?, serde_json::to_string(job)?);
        let values = params![state, text, task.created.millis(), task.id, job.caller.owner()];
        self.database.write(|connection| Ok(connection.execute(&update, values)? > 0))
    }

    pub(crate) fn find(&self, owner: &str, id: &str, now: Time) -> Result<Option<(Task, UsedAssets)>> {
        self.database.write(|connection| {
            let read = |row: &Row| {
                let mut task = task(row)?;
                if let TaskState::Completed(result) = &mut task.state {
                    *result = json_column(row, "result")?;
                }
                Ok((task, json_column(row, "used")?))
            };
            let select = "SELECT * FROM tasks WHERE id = ? AND owner = ? AND created >= ?";
            Ok(connection.query_row(select, params![id, owner, expiry_cutoff(now)], read).optional()?)
        })
    }

    pub(crate) fn list(&self, owner: &str, now: Time) -> Result<Vec<Task>> {
        let select = "SELECT id, tool, created, updated, state FROM tasks
            WHERE owner = ? AND created >= ? ORDER BY rowid DESC";
        self.database.write(|connection| {
            let mut select = connection.prepare_cached(select)?;
            Ok(select.query_map(params![owner, expiry_cutoff(now)], task)?.collect::<Result<_, _>>()?)
        })
    }

    pub(crate) fn cancel(&self, owner: &str, id: &str, now: Time) -> Result<Option<Task>> {
        let own = || Ok(self.list(owner, now)?.into_iter().find(|task| task.id == id));
        if own()?
            .is_some_and(|task: Task| matches!(task.state, TaskState::Working | TaskState::InputRequired))
        {
            self.end(id, TaskState::Cancelled, &UsedAssets::default(), now)?;
            if let Some((_, cancelled)) = self.running.lock().as_ref().filter(|(running, _)| running == id) {
                cancelled.store(true, Ordering::Relaxed);
            }
        }
        own()
    }

    /// Changes nothing if the task has already ended.
    pub(crate) fn end(&self, id: &str, mut state: TaskState, used: &UsedAssets, now: Time) -> Result<()> {
        let result = match &mut state {
            TaskState::Completed(result) => Some(result.take().to_string()),
            _ => None,
        };
        let update = &format!(
            "UPDATE tasks SET working = 0, state = ?, result = ?, used = ?, updated = max(?, updated) \
             WHERE id = ? AND (working OR {WAITS_FOR_INPUT})"
        );
        let values =
            params![serde_json::to_string(&state)?, result, serde_json::to_string(used)?, now.millis(), id];
        self.database.write(|connection| Ok(connection.execute(update, values).map(drop)?))
    }

    /// Returns the oldest task in the state `Working`, counts an attempt, and marks it as the running task.
    pub(crate) fn claim(&self) -> Result<Option<ClaimedTask>> {
        let cancelled = Arc::new(AtomicBool::new(false));
        self.database.write(|connection| {
            let read = |row: &Row| {
                let job = json_column(row, "job")?;
                Ok(ClaimedTask { task: task(row)?, job, attempts: row.get("attempts")?, cancelled })
            };
            let update = "UPDATE tasks SET attempts = attempts + 1
                WHERE rowid = (SELECT min(rowid) FROM tasks WHERE working) RETURNING *";
            let claim = connection.query_row(update, [], read).optional()?;
            *self.running.lock() =
                claim.as_ref().map(|claim| (claim.task.id.clone(), claim.cancelled.clone()));
            Ok(claim)
        })
    }
}
