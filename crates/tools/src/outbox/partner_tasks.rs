//! Remembers which caller began each of a partner's tasks, so that no other caller can read the reply.

use anyhow::Result;
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};
use tagbridge_history::database::json_column;

use super::Outbox;

/// The oldest are forgotten beyond this many.
const MAX_TASKS: u32 = 10_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct PartnerTask {
    pub partner: String,
    pub asset_id: String,
    /// The partner's own ids for the task and its context.
    pub ids: (String, String),
}

impl Outbox {
    /// Returns the id under which `owner` can find it.
    pub(crate) fn add_partner_task(&self, owner: &str, task: &PartnerTask) -> Result<String> {
        let id = uuid::Uuid::new_v4().to_string();
        self.database.write(|connection| {
            let values = params![id, owner, serde_json::to_string(task)?];
            connection.execute("INSERT INTO partner_tasks VALUES (?, ?, ?)", values)?;
            let delete = "DELETE FROM partner_tasks WHERE rowid <= last_insert_rowid() - ?";
            Ok(connection.execute(delete, [MAX_TASKS])?)
        })?;
        Ok(id)
    }

    pub(crate) fn partner_task(&self, owner: &str, id: &str) -> Result<Option<PartnerTask>> {
        let select = "SELECT task FROM partner_tasks WHERE id = ? AND owner = ?";
        self.database.read(|connection| {
            Ok(connection.query_row(select, [id, owner], |row| json_column(row, 0)).optional()?)
        })
    }
}
