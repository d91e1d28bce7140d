//! The store of alarm events, with the time during which each server's were received.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::de::DeserializeOwned;

use super::inbox::Span;
use super::{AlarmEvent, Raw};
use crate::database::Format;
use crate::model::{Asset, AssetIx, Model, id_key};
use crate::series::{Gap, GapReason, Gaps, Time, Window};

/// Whatever `keep` says, so that a chattering alarm cannot fill the disk.
const MOST_EVENTS: i64 = 500_000;

const FORMAT: Format = Format {
    version: 1,
    schema: "
        CREATE TABLE events (
            id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL, server TEXT NOT NULL, asset TEXT, tag TEXT,
            source TEXT NOT NULL, condition TEXT, change TEXT NOT NULL, severity INTEGER NOT NULL,
            message TEXT NOT NULL, active INTEGER, acknowledged INTEGER, alarm_key TEXT NOT NULL, event_id BLOB NOT NULL
        );
        CREATE INDEX events_by_time ON events (time, id, severity, server, asset);
        CREATE INDEX events_by_alarm ON events (server, alarm_key, time);
        CREATE TABLE spans (
            server TEXT NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL, followed_by TEXT,
            PRIMARY KEY (server, start)
        ) WITHOUT ROWID;
        CREATE TABLE expiry (before INTEGER NOT NULL)",
};
const COLUMNS: &str =
    "id, time, server, asset, tag, source, condition, change, severity, message, active, acknowledged";

/// Cheap to clone. Every method blocks.
#[derive(Clone)]
pub struct AlarmLog(Arc<Inner>);

struct Inner {
    path: PathBuf,
    /// Opened by the first write, so that a command that only reads leaves no file.
    writer: Mutex<Option<Connection>>,
    /// Since when each server's events are being received.
    listening: Mutex<HashMap<String, Time>>,
}

pub struct AlarmQuery<'a> {
    pub model: &'a Model,
    /// The assets asked about.
    pub assets: &'a dyn Fn(AssetIx) -> bool,
    /// Also events that belong to no asset. Only for a caller who may see the whole plant, and asked about it.
    pub unassigned: bool,
    pub window: Window,
    pub min_severity: u16,
    /// Go on after the event with this time and id.
    pub after: Option<(Time, i64)>,
    pub limit: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AlarmPage {
    /// In order of time. `asset_id` is spelled as in today's model.
    pub events: Vec<AlarmEvent>,
    pub more: bool,
    /// Over the whole window, whatever the page.
    pub total: u64,
    /// For each server of these assets, the time whose events we do not have.
    pub gaps: Vec<(String, Gap)>,
}

pub(super) struct Entry {
    pub event: Raw,
    pub asset_id: Option<Arc<str>>,
    pub tag: Option<Arc<str>>,
}

impl AlarmLog {
    pub fn open(data_dir: &Path) -> anyhow::Result<AlarmLog> {
        let inner =
            Inner { path: data_dir.join("alarms.db"), writer: Mutex::default(), listening: Mutex::default() };
        let log = AlarmLog(Arc::new(inner));
        match log.reader() {
            Err(cause) if is_damage(&cause) => log.set_aside(&cause)?,
            other => drop(other?),
        }
        Ok(log)
    }

    /// Its time then reads as not collected, and the rest of the appliance carries on.
    fn set_aside(&self, cause: &anyhow::Error) -> anyhow::Result<()> {
        let aside = self.0.path.with_extension("damaged");
        std::fs::rename(&self.0.path, &aside)?;
        ["db-wal", "db-shm"]
            .into_iter()
            .for_each(|ending| drop(std::fs::remove_file(self.0.path.with_extension(ending))));
        tracing::warn!("the alarm store is damaged, and was set aside as {}: {cause:#}", aside.display());
        Ok(())
    }

    /// A connection of its own, so that no query holds up a write. `None` while nothing is stored.
    fn reader(&self) -> anyhow::Result<Option<Connection>> {
        if !self.0.path.exists() {
            return Ok(None);
        }
        let connection = FORMAT.open_to_read(&self.0.path)?;
        Ok(connection.table_exists(None, "events")?.then_some(connection))
    }

    pub(super) fn set_listening(&self, server: &str, window: Option<Window>) {
        let mut listening = self.0.listening.lock();
        match window {
            Some(window) => listening.insert(server.to_owned(), window.start()),
            None => listening.remove(server),
        };
    }

    /// All or nothing. An event that is already there is skipped. Whatever is older than `expired` goes.
    pub(super) fn write(
        &self,
        server: &str,
        entries: &[Entry],
        spans: &[Span],
        expired: Option<Time>,
    ) -> anyhow::Result<()> {
        let mut writer = self.0.writer.lock();
        let mut connection = writer.take().map_or_else(|| FORMAT.open(&self.0.path), Ok)?;
        match write(&mut connection, server, entries, spans, expired) {
            Ok(()) => *writer = Some(connection),
            Err(cause) => {
                drop(connection);
                if is_damage(&cause) {
                    self.set_aside(&cause)?;
                }
                return Err(cause);
            }
        }
        Ok(())
    }

    pub fn query(&self, query: &AlarmQuery) -> anyhow::Result<AlarmPage> {
        let AlarmQuery { model, window, .. } = *query;
        let mut page = AlarmPage::default();
        let connection = self.reader()?;
        let asked = model.assets().iter().filter(|asset| (query.assets)(asset.ix));
        let servers = asked.flat_map(|asset| {
            asset.server.iter().chain(model.tags_of(asset.ix).iter().map(|tag| &tag.server))
        });
        for server in servers.collect::<BTreeSet<_>>() {
            page.gaps.extend(
                self.gaps_in(connection.as_ref(), server, window)?
                    .iter()
                    .map(|gap| (server.to_string(), *gap)),
            );
        }
        let Some(connection) = connection else { return Ok(page) };
        let mut known = HashMap::<String, Option<&Asset>>::default();
        let mut listing = connection.prepare("SELECT time, id, asset FROM events WHERE time >= ? AND time < ? AND severity >= ? ORDER BY time, id")?;
        let mut fetch = connection.prepare(&format!("SELECT {COLUMNS} FROM events WHERE id = ?"))?;
        let mut rows =
            listing.query(params![window.start().millis(), window.end().millis(), query.min_severity])?;
        while let Some(row) = rows.next()? {
            let (time, id) = (Time::from_millis(row.get(0)?), row.get(1)?);
            let asset = row
                .get::<_, Option<String>>(2)?
                .and_then(|id| *known.entry(id).or_insert_with_key(|id| asset_named(model, id)));
            if !asset.map_or(query.unassigned, |asset| (query.assets)(asset.ix)) {
                continue;
            }
            page.total += 1;
            if Some((time, id)) > query.after {
                page.more = page.events.len() >= query.limit;
                if !page.more {
                    page.events.push(AlarmEvent {
                        asset_id: asset.map(|asset| asset.id.to_string()),
                        ..fetch.query_row([id], event)?
                    });
                }
            }
        }
        Ok(page)
    }

    /// Up to `limit` events stored after the one with this id, in the order stored.
    pub fn after(&self, id: i64, limit: usize) -> anyhow::Result<Vec<AlarmEvent>> {
        let Some(connection) = self.reader()? else { return Ok(Vec::new()) };
        let mut listing =
            connection.prepare(&format!("SELECT {COLUMNS} FROM events WHERE id > ? ORDER BY id LIMIT ?"))?;
        Ok(listing.query_map([id, limit.try_into().unwrap_or(i64::MAX)], event)?.collect::<Result<_, _>>()?)
    }

    /// The id of the latest event stored, or 0.
    pub fn last_id(&self) -> anyhow::Result<i64> {
        let Some(connection) = self.reader()? else { return Ok(0) };
        Ok(connection.query_row("SELECT coalesce(max(seq), 0) FROM sqlite_sequence", [], |row| row.get(0))?)
    }

    pub(in crate::collect) fn gaps(&self, server: &str, window: Window) -> anyhow::Result<Gaps> {
        self.gaps_in(self.reader()?.as_ref(), server, window)
    }

    fn gaps_in(&self, connection: Option<&Connection>, server: &str, window: Window) -> anyhow::Result<Gaps> {
        let mut spans: Vec<Span> = Vec::new();
        let mut expired = Time::MIN;
        if let Some(connection) = connection {
            let mut listing = connection
                .prepare("SELECT start, end, followed_by FROM spans WHERE server = ? AND start < ?")?;
            let span = |row: &Row| {
                let window = Window::new(Time::from_millis(row.get(0)?), Time::from_millis(row.get(1)?));
                Ok((window, row.get::<_, Option<String>>(2)?.map(by_name).transpose()?))
            };
            spans =
                listing.query_map(params![server, window.end().millis()], span)?.collect::<Result<_, _>>()?;
            expired = connection
                .query_row("SELECT before FROM expiry", [], |row| row.get(0))
                .optional()?
                .map_or(Time::MIN, Time::from_millis);
        }
        spans.extend(self.0.listening.lock().get(server).map(|since| (Window::new(*since, Time::MAX), None)));
        Ok(between(spans, expired, window))
    }
}

fn write(
    connection: &mut Connection,
    server: &str,
    entries: &[Entry],
    spans: &[Span],
    expired: Option<Time>,
) -> anyhow::Result<()> {
    let transaction = connection.transaction()?;
    for Entry { event, asset_id, tag } in entries {
        let (time, key) = (event.time.millis(), &event.alarm_key);
        // Servers count ids afresh after a restart, so an id alone does not tell events apart.
        let mut twin = transaction.prepare_cached(
            "SELECT 1 FROM events WHERE server = ?1 AND alarm_key = ?2 AND time BETWEEN ?3 - 2000 AND ?3 + 2000 AND event_id = ?4
             AND message = ?5 AND active IS ?6 AND acknowledged IS ?7 AND (time = ?3 OR length(event_id) > 0)",
        )?;
        if event.is_recovered
            && twin.exists(params![
                server,
                key,
                time,
                event.event_id,
                event.message,
                event.active,
                event.acknowledged
            ])?
        {
            continue;
        }
        let before = transaction
            .prepare_cached("SELECT active, acknowledged FROM events WHERE server = ? AND alarm_key = ? AND time <= ? ORDER BY time DESC, id DESC LIMIT 1")?
            .query_row(params![server, key, time], |row| Ok((row.get(0)?, row.get(1)?)))
            .optional()?;
        let change = serde_json::to_value(event.change(before))?;
        transaction
            .prepare_cached("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
            .execute(params![
                time,
                server,
                asset_id,
                tag,
                event.source,
                event.condition,
                change.as_str(),
                event.severity,
                event.message,
                event.active,
                event.acknowledged,
                key,
                event.event_id
            ])?;
    }
    for (window, followed_by) in spans {
        transaction.execute(
            "INSERT INTO spans VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
             SET end = max(end, excluded.end), followed_by = coalesce(excluded.followed_by, followed_by)",
            params![
                server,
                window.start().millis(),
                window.end().millis(),
                followed_by.map(|reason| reason.to_string())
            ],
        )?;
    }
    let mut surplus = transaction
        .prepare_cached("SELECT max(time) + 1 FROM events WHERE id <= (SELECT max(id) FROM events) - ?")?;
    let before =
        surplus.query_row([MOST_EVENTS], |row| row.get::<_, Option<i64>>(0))?.max(expired.map(Time::millis));
    drop(surplus);
    if let Some(before) = before.filter(|before| {
        transaction.execute("DELETE FROM events WHERE time < ?", [before]).is_ok_and(|gone| gone > 0)
    }) {
        transaction.execute("DELETE FROM spans WHERE end < ?", [before])?;
        transaction.execute("INSERT OR REPLACE INTO expiry (rowid, before) SELECT 1, max(?1, coalesce(max(before), ?1)) FROM expiry", [before])?;
    }
    Ok(transaction.commit()?)
}

/// The time in `window` that no span covers. Each gap has the reason that the last span before it gives.
fn between(mut spans: Vec<Span>, expired: Time, window: Window) -> Gaps {
    let (mut gaps, mut covered, mut reason) = (Gaps::default(), expired, GapReason::NotCollected);
    let mut add = |from, to, reason| {
        Window::new(from, to).overlap(window).into_iter().for_each(|window| gaps.push(Gap { window, reason }))
    };
    add(Time::MIN, expired, GapReason::Expired);
    spans.sort_by_key(|(span, _)| span.start());
    for (span, followed_by) in spans {
        add(covered, span.start(), reason);
        (covered, reason) = (covered.max(span.end()), followed_by.unwrap_or(reason));
    }
    add(covered, Time::MAX, reason);
    gaps
}

/// By its id today, or one that it was renamed from.
fn asset_named<'a>(model: &'a Model, id: &str) -> Option<&'a Asset> {
    let key = id_key(id);
    model.find_asset(id).or_else(|| {
        model.assets().iter().find(|asset| asset.renamed_from.iter().any(|former| id_key(former) == key))
    })
}

fn by_name<T: DeserializeOwned>(name: String) -> rusqlite::Result<T> {
    serde_json::from_value(name.into()).map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))
}

fn event(row: &Row) -> rusqlite::Result<AlarmEvent> {
    Ok(AlarmEvent {
        id: row.get(0)?,
        time: Time::from_millis(row.get(1)?),
        server: row.get(2)?,
        asset_id: row.get(3)?,
        tag: row.get(4)?,
        source: row.get(5)?,
        condition: row.get(6)?,
        change: by_name(row.get(7)?)?,
        severity: row.get(8)?,
        message: row.get(9)?,
        active: row.get(10)?,
        acknowledged: row.get(11)?,
    })
}

fn is_damage(error: &anyhow::Error) -> bool {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    let cause = match error.downcast_ref() {
        Some(crate::database::OpenError::Sqlite { cause, .. }) => Some(cause),
        _ => error.downcast_ref::<rusqlite::Error>(),
    };
    matches!(cause.and_then(rusqlite::Error::sqlite_error_code), Some(DatabaseCorrupt | NotADatabase))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collect::AlarmChange;

    const MODEL: &str =
        "timezone = 'UTC'\n[assets.P-2]\nserver = 'plc'\nrenamed_from = 'P-1'\ntags.flow.node = 'i=1'";

    fn window(start: i64, end: i64) -> Window {
        Window::new(Time::from_millis(start), Time::from_millis(end))
    }

    fn entry(time: i64, asset: Option<&str>, active: bool) -> Entry {
        let alarm_key = format!("{asset:?}");
        let event = Raw {
            time: Time::from_millis(time),
            alarm_key,
            active: Some(active),
            severity: 500,
            is_recovered: true,
            ..Raw::default()
        };
        Entry { event, asset_id: asset.map(Into::into), tag: None }
    }

    fn page(log: &AlarmLog, unassigned: bool, after: Option<(Time, i64)>) -> AlarmPage {
        let model = &Model::from_toml(MODEL).unwrap();
        log.query(&AlarmQuery {
            model,
            assets: &|_| true,
            unassigned,
            window: window(0, 100),
            min_severity: 1,
            after,
            limit: 1,
        })
        .unwrap()
    }

    #[test]
    fn events_are_stored_once_paged_and_follow_a_renamed_asset() {
        let folder = tempfile::tempdir().unwrap();
        let log = AlarmLog::open(folder.path()).unwrap();
        let entries = [entry(10, Some("P-1"), true), entry(20, None, true), entry(30, Some("P-1"), false)];
        (0..2).for_each(|_| log.write("plc", &entries, &[], None).unwrap());
        let first = page(&log, false, None);
        assert_eq!((first.total, first.more, first.events[0].asset_id.as_deref()), (2, true, Some("P-2")));
        let second = page(&log, false, Some((first.events[0].time, first.events[0].id)));
        assert_eq!((second.total, second.more, second.events[0].change), (2, false, AlarmChange::Cleared));
        assert_eq!(
            (page(&log, true, None).total, log.last_id().unwrap(), log.after(1, 9).unwrap().len()),
            (3, 3, 2)
        );
    }

    #[test]
    fn time_without_events_is_a_gap_with_the_reason_that_ended_the_last_span() {
        let folder = tempfile::tempdir().unwrap();
        let log = AlarmLog::open(folder.path()).unwrap();
        let spans = [
            (window(10, 20), Some(GapReason::LinkLost)),
            (window(25, 30), None),
            (window(40, 50), Some(GapReason::ApplianceDown)),
        ];
        log.write("plc", &[entry(1, None, true)], &spans, Some(Time::from_millis(5))).unwrap();
        log.set_listening("plc", Some(window(60, 61)));
        let gaps: Vec<_> = page(&log, true, None)
            .gaps
            .iter()
            .map(|(_, gap)| format!("{} {}", gap.window.millis(), gap.reason))
            .collect();
        assert_eq!(
            gaps,
            ["5 expired", "5 not_collected", "5 link_lost", "10 link_lost", "10 appliance_down"]
        );
    }

    #[test]
    fn a_damaged_store_is_set_aside() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("alarms.db"), [7; 4096]).unwrap();
        assert_eq!(AlarmLog::open(folder.path()).unwrap().last_id().unwrap(), 0);
        assert!(folder.path().join("alarms.damaged").exists());
    }
}
