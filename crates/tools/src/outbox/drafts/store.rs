//! `drafts.db` stores a limited number of drafts. The file is created when the first draft is added.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use tagbridge_core::clock::{Clock, Retained};
use tagbridge_core::series::Time;
use tagbridge_history::database::{Database, Format, Salvage, json_column, parse_json};
use tagbridge_model::config::{DraftKind, Drafts};

use super::{Decision, Draft, DraftState, StoredDraft};
use crate::outbox::is_due_again;
use crate::outbox::lease::MAX_RETRY_AFTER;

const FORMAT: Format = Format {
    versions: &[
        "CREATE TABLE drafts (
            id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, retry_key TEXT NOT NULL, content TEXT NOT NULL,
            created INTEGER NOT NULL, state TEXT NOT NULL DEFAULT 'waiting', attempts INTEGER NOT NULL DEFAULT 0,
            changed INTEGER NOT NULL, reference TEXT, problem TEXT, draft TEXT NOT NULL
        );
        CREATE INDEX by_retry_key ON drafts (owner, retry_key);
        CREATE INDEX by_state ON drafts (state, attempts)",
        "ALTER TABLE drafts ADD kind TEXT NOT NULL DEFAULT 'work_request';
        ALTER TABLE drafts ADD followed INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE drafts ADD decision TEXT;
        ALTER TABLE drafts ADD postponed_at INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE drafts ADD postponed_for INTEGER NOT NULL DEFAULT 0;
        CREATE INDEX by_kind ON drafts (kind, state, followed, created, reference, problem)",
    ],
};
const SELECT: &str = "SELECT draft, state, attempts, reference, problem, decision, content FROM drafts";
const UNDELIVERED: &str = "state IN ('waiting', 'rejected')";
/// The limit on delivered and discarded drafts, whatever their age.
const MAX_FINISHED: u32 = 10_000;

/// Why [`DraftStore::add`] took no draft, when the store itself works.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DraftRefusal {
    #[error("{0} drafts are already waiting for delivery, and no more are taken until some are delivered")]
    Full(u32),
    #[error("{0} drafts of this caller are already waiting, and no more are taken until some are delivered")]
    ShareFull(u32),
    #[error("This idempotency key belongs to draft {0}, which says something else")]
    KeyTaken(String),
}

/// What makes a call a repeat of an earlier one.
pub struct RetryKey {
    pub owner: String,
    /// The caller's idempotency key, or else `content`.
    pub key: String,
    /// A digest of the call's arguments.
    pub content: String,
    /// A call does not repeat a draft that was created before this.
    pub since: Time,
}

#[derive(Default)]
pub struct DraftCounts {
    pub waiting: u32,
    pub rejected: u32,
    /// Delivered drafts whose latest status request failed.
    pub not_followed: u32,
}

pub struct DraftStore {
    pub(super) database: Database,
    clock: Clock,
}

pub(super) fn state_and_decision(row: &Row<'_>) -> rusqlite::Result<(DraftState, Option<Decision>)> {
    let state = parse_json(&format!("\"{}\"", row.get::<_, String>("state")?))?;
    Ok((state, row.get::<_, Option<String>>("decision")?.as_deref().map(parse_json).transpose()?))
}

fn stored_draft(row: &Row<'_>) -> rusqlite::Result<StoredDraft> {
    let (state, decision) = state_and_decision(row)?;
    Ok(StoredDraft {
        draft: json_column(row, "draft")?,
        state,
        attempts: row.get("attempts")?,
        reference: row.get("reference")?,
        problem: row.get("problem")?,
        decision,
    })
}

fn earlier(connection: &Connection, retry: &RetryKey) -> Result<Option<StoredDraft>> {
    let select = format!("{SELECT} WHERE owner = ? AND retry_key = ? AND created >= ? ORDER BY rowid DESC");
    let read = |row: &Row<'_>| Ok((stored_draft(row)?, row.get::<_, String>("content")?));
    let values = params![retry.owner, retry.key, retry.since.millis()];
    match connection.query_row(&select, values, read).optional()? {
        Some((stored, content)) if content != retry.content => {
            Err(DraftRefusal::KeyTaken(stored.draft.draft_id).into())
        }
        found => Ok(found.map(|(stored, _)| stored)),
    }
}

impl DraftStore {
    pub fn new(data_dir: &Path, clock: Clock) -> DraftStore {
        let salvage = Salvage { table: "drafts", is_sound: |row| stored_draft(row).is_ok() };
        DraftStore {
            database: Database::new(data_dir.join("drafts.db"), FORMAT).with_salvage(salvage),
            clock,
        }
    }

    pub fn damage_warning(&self) -> Option<String> {
        self.database.damage_warning()
    }

    /// Returns the draft that an earlier call created, if this call is a retry of it.
    pub fn earlier(&self, retry: &RetryKey) -> Result<Option<StoredDraft>> {
        self.database.read(|connection| earlier(connection, retry))
    }

    /// Stores and returns the draft, or returns the earlier one if the call is a repeat.
    pub fn add(&self, retry: &RetryKey, draft: Draft, settings: Drafts) -> Result<StoredDraft> {
        self.database.write(|connection| {
            let (transaction, now) = (connection.transaction()?, self.clock.now().millis());
            if let Some(earlier) = earlier(&transaction, retry)? {
                return Ok(earlier);
            }
            let count = format!("SELECT count(*), count(*) FILTER (WHERE owner = ?) FROM drafts WHERE {UNDELIVERED}");
            let (all, own): (u32, u32) = transaction.query_row(&count, [&retry.owner], |row| row.try_into())?;
            if all >= settings.max_waiting {
                return Err(DraftRefusal::Full(all).into());
            }
            // An agent that is stuck in a loop must leave room for the others.
            if own >= (settings.max_waiting / 2).max(10) {
                return Err(DraftRefusal::ShareFull(own).into());
            }
            let expired = self.clock.expired_before(Retained::Drafts, settings.keep);
            let delete = format!(
                "DELETE FROM drafts WHERE NOT {UNDELIVERED} AND (changed < ? OR rowid <= (SELECT max(rowid) FROM drafts) - ?)"
            );
            transaction.execute(&delete, params![expired.millis(), MAX_FINISHED + settings.max_waiting])?;
            let insert = "INSERT INTO drafts (id, kind, owner, retry_key, content, created, changed, draft)
                VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?7)";
            let text = serde_json::to_string(&draft)?;
            transaction.execute(insert, params![draft.draft_id, draft.kind.name(), retry.owner, retry.key, retry.content, now, text])?;
            transaction.commit()?;
            Ok(StoredDraft { draft, state: DraftState::Waiting, attempts: 0, reference: None, problem: None, decision: None })
        })
    }

    pub fn get(&self, id: &str) -> Result<Option<StoredDraft>> {
        self.first("id = ?", [id])
    }

    /// Returns the next draft to deliver. The one with the fewest attempts goes first, so that a draft that always
    /// fails does not block the rest.
    pub fn next_to_create(&self, kind: DraftKind) -> Result<Option<StoredDraft>> {
        let due = is_due_again("changed");
        let condition = format!(
            "kind = ?2 AND {UNDELIVERED} AND (state = 'waiting' OR {due}) \
             AND abs(?1 - postponed_at) >= postponed_for ORDER BY attempts, rowid"
        );
        self.first(&condition, params![self.clock.now().millis(), kind.name()])
    }

    /// A delivered draft whose status is due to be read. That is after `every`, or after a hundredth of the draft's
    /// age up to an hour if that is longer: a draft that is a day old is read every 14 minutes.
    pub fn next_to_follow(&self, kind: DraftKind, every: Duration) -> Result<Option<StoredDraft>> {
        let condition = "kind = ?2 AND state = 'delivered' AND reference IS NOT NULL
            AND abs(?1 - followed) >= max(?3, min(3600000, (?1 - created) / 100)) ORDER BY followed";
        self.first(condition, params![self.clock.now().millis(), kind.name(), every.as_millis() as i64])
    }

    fn first(&self, condition: &str, values: impl Params) -> Result<Option<StoredDraft>> {
        let select = format!("{SELECT} WHERE {condition} LIMIT 1");
        self.database.read(|connection| {
            Ok(connection.prepare_cached(&select)?.query_row(values, stored_draft).optional()?)
        })
    }

    /// Returns whether a row changed.
    fn update(&self, change: &str, values: impl Params) -> Result<bool> {
        self.database
            .read(|connection| Ok(connection.execute(&format!("UPDATE drafts SET {change}"), values)? > 0))
    }

    pub fn count_attempt(&self, id: &str) -> Result<()> {
        self.update("attempts = attempts + 1 WHERE id = ?", [id]).map(drop)
    }

    /// Keeps a draft from being sent for this long, even across a restart. It replaces an earlier delay.
    pub fn postpone(&self, id: &str, delay: Duration) -> Result<()> {
        let values = params![self.clock.now().millis(), delay.min(MAX_RETRY_AFTER).as_millis() as i64, id];
        self.update("postponed_at = ?, postponed_for = ? WHERE id = ?", values).map(drop)
    }

    /// Returns false if there is no such undelivered draft. A draft that was discarded while a post was under way
    /// still becomes `delivered` if that post succeeds.
    pub fn set_state(
        &self,
        id: &str,
        state: DraftState,
        reference: Option<&str>,
        problem: Option<&str>,
    ) -> Result<bool> {
        let change = format!(
            "state = ?1, reference = ?2, problem = ?3, changed = ?4 \
             WHERE id = ?5 AND ({UNDELIVERED} OR state = 'discarded' AND ?1 = 'delivered')"
        );
        self.update(&change, params![state.name(), reference, problem, self.clock.now().millis(), id])
    }

    /// Records a status request that brought no decision.
    pub fn note_followed(&self, id: &str, problem: Option<&str>) -> Result<()> {
        self.update("followed = ?, problem = ? WHERE id = ?", params![self.clock.now().millis(), problem, id])
            .map(drop)
    }

    /// Stores a person's decision. Its time is kept only if it lies between the draft's creation and now. Otherwise the
    /// present time is stored.
    pub fn decide(&self, id: &str, mut decision: Decision) -> Result<()> {
        let now = self.clock.now();
        let select = "SELECT created FROM drafts WHERE id = ?";
        let created: Option<i64> = self
            .database
            .read(|connection| Ok(connection.query_row(select, [id], |row| row.get(0)).optional()?))?;
        decision.at = decision.at.filter(|at| Some(at.millis()) >= created && *at <= now).or(Some(now));
        let change =
            "state = ?, decision = ?, problem = NULL, changed = ? WHERE id = ? AND state = 'delivered'";
        let values = params![decision.state().name(), serde_json::to_string(&decision)?, now.millis(), id];
        self.update(change, values).map(drop)
    }

    pub fn counts(&self, kind: DraftKind) -> Result<DraftCounts> {
        let select =
            "SELECT count(*) FILTER (WHERE state = 'waiting'), count(*) FILTER (WHERE state = 'rejected'),
            count(problem) FILTER (WHERE state = 'delivered') FROM drafts WHERE kind = ?";
        let read = |row: &Row<'_>| {
            Ok(DraftCounts { waiting: row.get(0)?, rejected: row.get(1)?, not_followed: row.get(2)? })
        };
        self.database.read(|connection| Ok(connection.query_row(select, [kind.name()], read)?))
    }

    /// Oldest first.
    pub fn list(&self) -> Result<Vec<StoredDraft>> {
        self.database.read(|connection| {
            let mut select = connection.prepare(&format!("{SELECT} ORDER BY rowid"))?;
            Ok(select.query_map([], stored_draft)?.collect::<Result<_, _>>()?)
        })
    }
}
