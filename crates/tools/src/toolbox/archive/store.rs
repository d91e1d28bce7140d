//! `archive.db` records what has been sent to the archive. If the file is lost, everything is sent again, which creates
//! no duplicate rows.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rusqlite::{OptionalExtension, params};
use tagbridge_analysis::calendar::HOUR;
use tagbridge_core::series::{Time, Window};
use tagbridge_history::database::{Database, Format, json_column};

const FORMAT: Format = Format {
    versions: &["
        CREATE TABLE archive (id TEXT NOT NULL);
        CREATE TABLE hours (
            tag_group INTEGER NOT NULL, start INTEGER NOT NULL, sent_until INTEGER NOT NULL, checksum INTEGER NOT NULL,
            files INTEGER NOT NULL, PRIMARY KEY (tag_group, start)
        ) WITHOUT ROWID;
        CREATE TABLE tag_files (
            id INTEGER PRIMARY KEY AUTOINCREMENT, since INTEGER NOT NULL, bytes BLOB NOT NULL, assets TEXT NOT NULL,
            sent INTEGER NOT NULL
        );
        CREATE TABLE lost_windows (start INTEGER NOT NULL, end INTEGER NOT NULL)"],
};

/// While no relay fetches them, only this many versions of the tag model are kept.
const MAX_TAG_FILES: u32 = 100;

/// The value of [`SentHour::files`] for an hour that no file of history covers.
pub(super) const NO_FILES: u64 = 0;

/// The value of [`SentHour::files`] for an hour whose files changed during a round. The next round compares it.
pub(super) const UNKNOWN_FILES: u64 = 1;

pub(super) struct SentStore(Database);

/// Records how much of one hour of one group of tags has been sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct SentHour {
    pub group: u32,
    pub start: Time,
    pub sent_until: Time,
    /// The checksum of the samples and gaps from `start` to `sent_until`.
    pub checksum: u64,
    /// A checksum of the files that history had for this hour when `checksum` was last verified.
    pub files: u64,
}

impl SentHour {
    pub fn end(&self) -> Time {
        self.start.plus_millis(HOUR)
    }

    /// The same hour with nothing sent.
    pub fn unsent(self) -> SentHour {
        SentHour { sent_until: self.start, checksum: 0, ..self }
    }
}

pub(super) struct TagFile {
    pub id: i64,
    pub since: Time,
    pub bytes: Vec<u8>,
    pub assets: Vec<String>,
}

impl SentStore {
    pub fn new(data_dir: &Path) -> SentStore {
        SentStore(Database::new(data_dir.join("archive.db"), FORMAT))
    }

    /// Records that the store describes the archive with this id. If it described another archive, everything is marked
    /// as unsent, and the result is true.
    pub fn bind_to_archive(&self, archive_id: &str) -> Result<bool> {
        self.0.write(|connection| {
            let known: Option<String> =
                connection.query_row("SELECT id FROM archive", [], |row| row.get(0)).optional()?;
            if known.as_deref() == Some(archive_id) {
                return Ok(false);
            }
            tracing::info!("the archive is a new one, and will be sent all history");
            let transaction = connection.transaction()?;
            transaction
                .execute_batch("DELETE FROM archive; DELETE FROM hours; UPDATE tag_files SET sent = 0")?;
            transaction.execute("INSERT INTO archive VALUES (?)", [archive_id])?;
            transaction.commit()?;
            Ok(true)
        })
    }

    pub fn hours_of(&self, group: u32) -> Result<BTreeMap<Time, SentHour>> {
        self.0.read(|connection| {
            let mut select = connection
                .prepare_cached("SELECT start, sent_until, checksum, files FROM hours WHERE tag_group = ?")?;
            let rows = select.query_map([group], |row| {
                let (start, sent_until) = (Time::from_millis(row.get(0)?), Time::from_millis(row.get(1)?));
                let (checksum, files) =
                    (row.get::<_, i64>(2)?.cast_unsigned(), row.get::<_, i64>(3)?.cast_unsigned());
                Ok((start, SentHour { group, start, sent_until, checksum, files }))
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    /// Saves these hours. An hour that is completely sent, and for which history has no files any more, is deleted
    /// instead.
    pub fn save_hours(&self, hours: &[SentHour]) -> Result<()> {
        self.0.write(|connection| {
            let transaction = connection.transaction()?;
            for hour in hours {
                let (group, start) = (hour.group, hour.start.millis());
                if hour.files == NO_FILES && hour.sent_until == hour.end() {
                    let delete = "DELETE FROM hours WHERE tag_group = ? AND start = ?";
                    transaction.execute(delete, params![group, start])?;
                } else {
                    let (checksum, files) = (hour.checksum.cast_signed(), hour.files.cast_signed());
                    let mut insert =
                        transaction.prepare_cached("INSERT OR REPLACE INTO hours VALUES (?, ?, ?, ?, ?)")?;
                    insert.execute(params![group, start, hour.sent_until.millis(), checksum, files])?;
                }
            }
            Ok(transaction.commit()?)
        })
    }

    /// Records a window whose history was lost in a restore, and which the archive may still have.
    pub fn add_lost_window(&self, window: Window) -> Result<()> {
        self.0.write(|connection| {
            let row = [window.start(), window.end()].map(Time::millis);
            Ok(connection.execute("INSERT INTO lost_windows VALUES (?, ?)", row).map(drop)?)
        })
    }

    pub fn lost_windows(&self) -> Result<Vec<Window>> {
        self.0.read(|connection| {
            let mut select = connection.prepare_cached("SELECT start, end FROM lost_windows")?;
            let rows = select.query_map([], |row| {
                Ok(Window::new(Time::from_millis(row.get(0)?), Time::from_millis(row.get(1)?)))
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    /// Queues a version of the tag model, unless it is the same as the last one.
    pub fn add_tag_file(&self, since: Time, bytes: &[u8], assets: &[&str]) -> Result<()> {
        self.0.write(|connection| {
            let added = connection.execute(
                "INSERT INTO tag_files SELECT NULL, ?1, ?2, ?3, 0
                 WHERE ?2 IS NOT (SELECT bytes FROM tag_files ORDER BY id DESC LIMIT 1)",
                params![since.millis(), bytes, serde_json::to_string(assets)?],
            )?;
            if added > 0 {
                connection.execute(
                    "DELETE FROM tag_files WHERE sent OR id <= last_insert_rowid() - ?",
                    [MAX_TAG_FILES],
                )?;
            }
            Ok(())
        })
    }

    pub fn oldest_unsent_tag_file(&self) -> Result<Option<TagFile>> {
        self.0.read(|connection| {
            let file = |row: &rusqlite::Row| {
                Ok(TagFile {
                    id: row.get(0)?,
                    since: Time::from_millis(row.get(1)?),
                    bytes: row.get(2)?,
                    assets: json_column(row, 3)?,
                })
            };
            let select = "SELECT id, since, bytes, assets FROM tag_files WHERE NOT sent ORDER BY id";
            Ok(connection.query_row(select, [], file).optional()?)
        })
    }

    pub fn tag_file_sent(&self, id: i64) -> Result<()> {
        self.0.write(|connection| {
            Ok(connection.execute("UPDATE tag_files SET sent = 1 WHERE id = ?", [id]).map(drop)?)
        })
    }

    pub fn damage_warning(&self) -> Option<String> {
        self.0.damage_warning()
    }
}
