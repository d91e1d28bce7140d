//! The stored events, and how far the watcher has come.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};
use tagbridge_core::series::Time;
use tagbridge_history::database::{Database, Format, json_column, parse_json};
use tagbridge_history::renames::Renames;
use tagbridge_model::{Model, config};

use super::saved_map::SavedEntry;
use super::{Cursor, CursorKey, Event};

const FORMAT: Format = Format {
    versions: &[
        "CREATE TABLE events (
                 number INTEGER PRIMARY KEY, id TEXT NOT NULL, identity TEXT NOT NULL UNIQUE,
                 raised INTEGER NOT NULL, event TEXT NOT NULL);
             CREATE TABLE log (name INTEGER NOT NULL, newest INTEGER NOT NULL, progress TEXT);
             INSERT INTO log VALUES (abs(random() % 4294967296), 0, NULL)",
        "CREATE TABLE cursor_key AS SELECT randomblob(32) AS secret;
     CREATE TABLE ledgers (name TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (name, key)) WITHOUT ROWID;
     INSERT INTO ledgers SELECT 'open', value -> 0, value -> 1 FROM log, json_each(progress, '$.plant.open');
     INSERT INTO ledgers SELECT 'minutes', value -> 0, value -> 1 FROM log, json_each(progress, '$.throttle');
     UPDATE log SET progress = json_remove(progress, '$.plant', '$.throttle')",
    ],
};

/// How far the watcher has come, and the changes to each of its saved maps, which go into the table `saved_maps`.
pub(super) struct Checkpoint<'a> {
    pub progress: String,
    pub saved_maps: Vec<(&'static str, &'a mut dyn Iterator<Item = serde_json::Result<SavedEntry>>)>,
}

pub struct StoredEvent {
    pub cursor: Cursor,
    /// A UUID, the same whenever the event is read.
    pub id: String,
    pub event: Event,
}

/// Cheap to clone. Every method blocks. The file is made when events are first switched on.
#[derive(Clone)]
pub struct EventLog(Arc<Shared>);

struct Shared {
    database: Database,
    settings: Mutex<Option<config::Events>>,
    problem: Mutex<Option<&'static str>>,
}

impl EventLog {
    pub const FILE: &str = "events.db";

    pub fn new(data_dir: &Path, settings: Option<config::Events>) -> EventLog {
        let database = Database::new(data_dir.join(EventLog::FILE), FORMAT);
        EventLog(Arc::new(Shared { database, settings: Mutex::new(settings), problem: Mutex::default() }))
    }

    pub fn damage_warning(&self) -> Option<String> {
        self.0.database.damage_warning()
    }

    pub fn reload(&self, settings: Option<config::Events>) {
        *self.0.settings.lock() = settings;
    }

    /// `None` while events are off.
    pub fn settings(&self) -> Option<config::Events> {
        self.0.settings.lock().clone()
    }

    /// Why no events are being raised. Any agent may read it.
    pub fn problem(&self) -> Option<String> {
        self.0.problem.lock().map(String::from)
    }

    /// Returns whether a problem was already set.
    pub(super) fn set_problem(&self, problem: Option<&'static str>) -> bool {
        std::mem::replace(&mut *self.0.problem.lock(), problem).is_some()
    }

    /// Moves stored events to the ids that the model's `renamed_from` keys give them.
    pub fn follow_renames(&self, model: &Model) -> Result<()> {
        let renames = Renames::of(model);
        if renames.is_empty() {
            return Ok(());
        }
        self.0.database.read(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let mut select = connection.prepare("SELECT number, event FROM events")?;
            let mut update = connection.prepare("UPDATE events SET event = ? WHERE number = ?")?;
            let mut rows = select.query([])?;
            while let Some(row) = rows.next()? {
                let (number, mut event): (i64, Event) = (row.get(0)?, json_column(row, 1)?);
                if event.subject.rename(&renames) {
                    update.execute(params![serde_json::to_string(&event)?, number])?;
                }
            }
            Ok(transaction.commit()?)
        })
    }

    pub fn cursor_key(&self) -> Result<CursorKey> {
        let key = |row: &rusqlite::Row| Ok(CursorKey::new(&row.get(0)?));
        self.0
            .database
            .write(|connection| Ok(connection.query_row("SELECT secret FROM cursor_key", [], key)?))
    }

    /// The position after the latest event.
    pub fn newest(&self) -> Result<Cursor> {
        self.0.database.write(|connection| newest(connection))
    }

    /// Where to continue reading from `cursor`, and whether events after it have expired.
    pub fn resume(&self, cursor: Option<Cursor>) -> Result<(Cursor, bool)> {
        self.0.database.write(|connection| {
            let newest = newest(connection)?;
            let oldest: Option<i64> =
                connection.query_row("SELECT min(number) FROM events", [], |row| row.get(0))?;
            let first = Cursor { number: oldest.map_or(newest.number, |oldest| oldest - 1), ..newest };
            Ok(match cursor {
                Some(cursor)
                    if cursor.log == newest.log
                        && (first.number..=newest.number).contains(&cursor.number) =>
                {
                    (cursor, false)
                }
                other => (first, other.is_some()),
            })
        })
    }

    pub fn after(&self, cursor: Cursor, most: u32) -> Result<Vec<StoredEvent>> {
        self.0.database.write(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT number, id, event FROM events WHERE number > ? ORDER BY number LIMIT ?",
            )?;
            let rows = select.query_and_then(params![cursor.number, most], |row| {
                let event = json_column(row, 2)?;
                Ok(StoredEvent { cursor: Cursor { number: row.get(0)?, ..cursor }, id: row.get(1)?, event })
            })?;
            rows.collect()
        })
    }

    /// The position just before the event with this id, unless it has expired.
    pub fn cursor_before(&self, id: &str) -> Result<Option<Cursor>> {
        self.0.database.write(|connection| {
            let select = "SELECT name, number - 1 FROM log, events WHERE id = ?";
            let cursor = |row: &rusqlite::Row| Ok(Cursor { log: row.get(0)?, number: row.get(1)? });
            Ok(connection.query_row(select, [id], cursor).optional()?)
        })
    }

    pub(super) fn progress<T: serde::de::DeserializeOwned>(&self) -> Result<Option<T>> {
        self.0.database.write(|connection| {
            let text: Option<String> =
                connection.query_row("SELECT progress FROM log", [], |row| row.get(0))?;
            Ok(text.as_deref().map(parse_json).transpose()?)
        })
    }

    /// Passes each key and value of the saved map with this name to `restore`.
    pub(super) fn read_saved_map(
        &self,
        name: &str,
        mut restore: impl FnMut(&str, &str) -> rusqlite::Result<()>,
    ) -> Result<()> {
        self.0.database.write(|connection| {
            let mut select = connection.prepare("SELECT key, value FROM ledgers WHERE name = ?")?;
            select
                .query_and_then([name], |row| {
                    Ok(restore(&row.get::<_, String>(0)?, &row.get::<_, String>(1)?)?)
                })?
                .collect()
        })
    }

    /// Stores the events and the watcher's progress in one transaction, so that a crash neither loses nor
    /// doubles any. Drops the oldest beyond `most`, and those raised before `expired`.
    pub(super) fn append(
        &self,
        events: &[Event],
        Checkpoint { progress, saved_maps }: Checkpoint,
        now: Time,
        most: u32,
        expired: Time,
    ) -> Result<()> {
        self.0.database.write(|connection| {
            let transaction = connection.transaction()?;
            let mut number = newest(&transaction)?.number;
            for event in events {
                let (id, text) = (uuid::Uuid::new_v4().to_string(), serde_json::to_string(event)?);
                let mut insert =
                    transaction.prepare_cached("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?)")?;
                number +=
                    insert.execute(params![number + 1, id, event.identity(), now.millis(), text])? as i64;
            }
            transaction.execute("UPDATE log SET newest = ?, progress = ?", params![number, progress])?;
            for (name, lines) in saved_maps {
                let mut put =
                    transaction.prepare_cached("INSERT OR REPLACE INTO ledgers VALUES (?, ?, ?)")?;
                let mut delete =
                    transaction.prepare_cached("DELETE FROM ledgers WHERE name = ? AND key = ?")?;
                for line in lines {
                    match line? {
                        (key, Some(value)) => put.execute([name, &key, &value]),
                        (key, None) => delete.execute([name, &key]),
                    }?;
                }
            }
            let fresh = "SELECT number FROM events WHERE raised >= ? ORDER BY number LIMIT 1";
            let first_fresh =
                transaction.query_row(fresh, [expired.millis()], |row| row.get(0)).optional()?;
            let first_kept = first_fresh.unwrap_or(number + 1).max(number + 1 - i64::from(most));
            transaction.execute("DELETE FROM events WHERE number < ?", [first_kept])?;
            Ok(transaction.commit()?)
        })
    }
}

fn newest(connection: &Connection) -> Result<Cursor> {
    let cursor = |row: &rusqlite::Row| Ok(Cursor { log: row.get(0)?, number: row.get(1)? });
    Ok(connection.query_row("SELECT name, newest FROM log", [], cursor)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{EventData, Subject};

    fn raise(log: &EventLog, times: &[i64], most: u32, expired: i64) {
        let event = |time: &i64| Event {
            time: Time::from_millis(*time),
            subject: Subject::Plant,
            what: EventData::ServerBack,
        };
        let events: Vec<_> = times.iter().map(event).collect();
        let checkpoint = Checkpoint { progress: "{}".into(), saved_maps: Vec::new() };
        log.append(&events, checkpoint, events[0].time, most, Time::from_millis(expired)).unwrap();
    }

    fn read(log: &EventLog, from: Option<Cursor>) -> (Vec<i64>, bool) {
        let (from, missed) = log.resume(from).unwrap();
        (log.after(from, 100).unwrap().iter().map(|stored| stored.event.time.millis()).collect(), missed)
    }

    #[test]
    fn what_the_first_version_kept_in_its_progress_moves_to_the_ledgers() {
        let folder = tempfile::tempdir().unwrap();
        let first =
            Database::new(folder.path().join(EventLog::FILE), Format { versions: &FORMAT.versions[..1] });
        let progress = r#"{"last_alarm":3,"plant":{"open":[[["P-ü","x",true],{"n":0.10}]]},"throttle":[[["Plant","alarms"],{}]]}"#;
        first.write(|connection| Ok(connection.execute("UPDATE log SET progress = ?", [progress])?)).unwrap();
        let (log, mut lines) = (EventLog::new(folder.path(), None), Vec::new());
        for name in ["open", "minutes"] {
            log.read_saved_map(name, |key, value| {
                lines.push(format!("{key} {value}"));
                Ok(())
            })
            .unwrap();
        }
        assert_eq!(lines, [r#"["P-ü","x",true] {"n":0.10}"#, r#"["Plant","alarms"] {}"#]);
        assert_eq!(log.progress().unwrap(), Some(serde_json::json!({ "last_alarm": 3 })));
    }

    #[test]
    fn an_event_is_stored_once_and_a_reader_learns_of_those_that_it_missed() {
        let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let log = EventLog::new(folder.path(), None);
        let beginning = log.newest().unwrap();
        raise(&log, &[1, 2], 4, 0);
        let two = Cursor::parse(&log.newest().unwrap().to_string());
        raise(&log, &[2, 3], 4, 0);
        assert_eq!(read(&log, Some(beginning)), (vec![1, 2, 3], false));
        raise(&log, &[4, 5, 6], 4, 0);
        assert_eq!(read(&log, Some(beginning)), (vec![3, 4, 5, 6], true));
        assert_eq!(read(&log, two), (vec![3, 4, 5, 6], false));
        raise(&log, &[9], 4, 5);
        assert_eq!(read(&EventLog::new(folder.path(), None), None), (vec![9], false));
        assert_eq!(read(&EventLog::new(other.path(), None), two), (vec![], true));
    }
}
