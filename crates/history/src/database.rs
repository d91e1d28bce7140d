//! The SQLite files in the data folder: opened on first use, durable, versioned, and replaced when damaged.

mod salvage;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, RowIndex};
pub use salvage::Salvage;
use serde::de::DeserializeOwned;

/// How many damaged copies of one file are kept. After that, each new one replaces the last.
const MAX_DAMAGED_COPIES: u32 = 5;

/// The schema of one kind of file.
#[derive(Clone, Copy)]
pub struct Format {
    /// For each version, from 1, the statements that upgrade the previous version to it.
    pub versions: &'static [&'static str],
}

/// One SQLite file. Every method blocks.
///
/// A damaged file is renamed (`events.db` to `events.damaged`) and an empty one takes its place. If the damage
/// shows when the file is opened, the caller does not notice. If it shows during the caller's work, that one
/// call fails and the next succeeds.
pub struct Database {
    path: PathBuf,
    format: Format,
    connection: Mutex<Option<Connection>>,
    /// Where this process has moved damaged files, oldest first. Changed only while `connection` is locked.
    set_aside: Mutex<Vec<PathBuf>>,
    salvage: Option<Salvage>,
    /// How many rows were copied from the file that was last set aside.
    salvaged_rows: AtomicUsize,
}

impl Database {
    /// Does not touch the disk.
    pub fn new(path: PathBuf, format: Format) -> Database {
        let (connection, set_aside, salvaged_rows) = Default::default();
        Database { path, format, connection, set_aside, salvage: None, salvaged_rows }
    }

    /// The replacement of a damaged file then starts with the rows of that table that can still be read.
    pub fn with_salvage(self, salvage: Salvage) -> Database {
        Database { salvage: Some(salvage), ..self }
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Runs `work` on the shared connection, creating or upgrading the file first if necessary.
    /// A commit is on the disk when it returns.
    pub fn write<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut shared = self.connection.lock();
        let connection = match &mut *shared {
            Some(open) => open,
            closed => closed.insert(match self.open_to_write() {
                Err(cause) if is_damage(&cause) => {
                    self.move_aside(&cause)?;
                    self.open_to_write()?
                }
                opened => opened?,
            }),
        };
        match work(connection) {
            Err(cause) if is_damage(&cause) => {
                *shared = None;
                self.move_aside(&cause)?;
                Err(cause)
            }
            done => done,
        }
    }

    /// Like [`Database::write`], but returns the default if there is no file, and does not create one.
    pub fn read<T: Default>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        if self.exists() { self.write(work) } else { Ok(T::default()) }
    }

    /// Runs `work` on a read-only connection of its own, so that a long query does not delay writes.
    /// Returns `None` if nothing is stored, which includes a file that has just been found damaged.
    pub fn read_concurrently<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<Option<T>> {
        let replacements = self.set_aside.lock().len();
        if !self.exists() {
            return Ok(None);
        }
        let opened = self.connect(OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX);
        let done = opened.and_then(|(connection, version)| {
            // Version 0 is a file whose tables are still being created.
            if version == 0 {
                return Ok(None);
            }
            if version < self.latest_version() {
                self.write(|_| Ok(()))?;
            }
            work(&connection).map(Some)
        });
        match done {
            Err(cause) if is_damage(&cause) => {
                let mut shared = self.connection.lock();
                // Another thread may have found the same damage, and already replaced the file.
                if self.set_aside.lock().len() == replacements {
                    *shared = None;
                    self.move_aside(&cause)?;
                }
                Ok(None)
            }
            done => done,
        }
    }

    /// A warning for health, from when this process sets the file aside until someone removes the copy.
    pub fn damage_warning(&self) -> Option<String> {
        let copy = self.set_aside.lock().iter().rfind(|copy| copy.exists())?.clone();
        let replacement = match self.salvaged_rows.load(Ordering::Relaxed) {
            0 => "an empty file, so its earlier contents are missing".to_owned(),
            rows => format!(
                "a file with the records that could still be read, {rows} in all. Others may be missing"
            ),
        };
        Some(format!(
            "{} was damaged and has been replaced by {replacement}. Remove {} from the data folder to clear this warning.",
            self.path.file_name()?.display(),
            copy.file_name()?.display()
        ))
    }

    fn latest_version(&self) -> u32 {
        self.format.versions.len() as u32
    }

    fn open_to_write(&self) -> Result<Connection> {
        let (connection, found) = self.connect(OpenFlags::default())?;
        let mut setup = String::from("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;");
        for (version, statements) in (1..).zip(self.format.versions).skip(found as usize) {
            setup += &format!("BEGIN; {statements}; PRAGMA user_version = {version}; COMMIT;");
        }
        connection.execute_batch(&setup).with_context(|| format!("cannot open {}", self.path.display()))?;
        Ok(connection)
    }

    /// Also returns the file's format version.
    fn connect(&self, flags: OpenFlags) -> Result<(Connection, u32)> {
        let open = || -> rusqlite::Result<(Connection, u32)> {
            let connection = Connection::open_with_flags(&self.path, flags)?;
            connection.busy_timeout(Duration::from_secs(5))?;
            let found = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            Ok((connection, found))
        };
        let (connection, found) = open().with_context(|| format!("cannot open {}", self.path.display()))?;
        let known = self.latest_version();
        if found > known {
            return Err(crate::Error::Newer { path: self.path.clone(), found, known }.into());
        }
        Ok((connection, found))
    }

    /// The caller holds the lock on `connection`, and has closed the connection.
    fn move_aside(&self, cause: &anyhow::Error) -> Result<()> {
        let name = |copy| match copy {
            1 => self.path.with_extension("damaged"),
            _ => self.path.with_extension(format!("{copy}.damaged")),
        };
        let free = (1..MAX_DAMAGED_COPIES).map(name).find(|copy| !copy.exists());
        let copy = free.unwrap_or_else(|| name(MAX_DAMAGED_COPIES));
        // The write-ahead log moves first, so that it is never applied to the new file. It is often absent.
        std::fs::rename(with_suffix(&self.path, "-wal"), with_suffix(&copy, "-wal")).ok();
        std::fs::remove_file(with_suffix(&self.path, "-shm")).ok();
        std::fs::rename(&self.path, &copy)
            .with_context(|| format!("{} is damaged, and cannot be renamed", self.path.display()))?;
        tracing::warn!(
            "{} is damaged, and is set aside as {}: {cause:#}",
            self.path.display(),
            copy.display()
        );
        self.salvaged_rows.store(self.salvage_from(&copy), Ordering::Relaxed);
        self.set_aside.lock().push(copy);
        Ok(())
    }

    /// Returns how many rows were copied. This is done once in each run, because a second damaged file may be the result
    /// of a copied row, and copying that again would keep the store failing.
    fn salvage_from(&self, damaged: &Path) -> usize {
        let Some(salvage) = self.salvage.filter(|_| self.set_aside.lock().is_empty()) else { return 0 };
        let copied =
            self.open_to_write().and_then(|mut new| salvage.copy_rows(damaged, &self.path, &mut new));
        copied.unwrap_or_else(|cause| {
            tracing::warn!("nothing could be copied from {}: {cause:#}", damaged.display());
            0
        })
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Parses stored JSON. SQLite has no checksums, so text that does not parse counts as damage to the file.
pub fn parse_json<T: DeserializeOwned>(text: &str) -> rusqlite::Result<T> {
    serde_json::from_str(text)
        .map_err(|cause| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, cause.into()))
}

/// Reads a column that holds JSON, as [`parse_json`] does.
pub fn json_column<T: DeserializeOwned>(row: &Row, column: impl RowIndex) -> rusqlite::Result<T> {
    parse_json(&row.get::<_, String>(column)?)
}

/// Whether the error means that the file's contents are wrong. A full disk or a missing permission does not.
pub fn is_damage(error: &anyhow::Error) -> bool {
    use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType, Utf8Error};
    error.chain().filter_map(|cause| cause.downcast_ref::<rusqlite::Error>()).any(|cause| {
        matches!(cause, FromSqlConversionFailure(..) | InvalidColumnType(..) | Utf8Error(..))
            || matches!(cause.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
    })
}

#[cfg(test)]
mod tests;
