//! The alarm store's format, and the statements that write it.

use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::de::DeserializeOwned;
use tagbridge_core::series::{Time, Window};

use super::coverage::Span;
use super::{AlarmEvent, Entry, standing};
use crate::database::Format;

/// This limit holds whatever `keep` says, so that a chattering alarm cannot fill the disk.
const MAX_EVENTS: i64 = 500_000;

pub const FORMAT: Format = Format {
    versions: &["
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
        CREATE TABLE expiry (before INTEGER NOT NULL)", standing::TABLES],
};
pub const COLUMNS: &str =
    "id, time, server, asset, tag, source, condition, change, severity, message, active, acknowledged";

/// Stores events and spans, and deletes events that are older than `expired` or beyond `MAX_EVENTS`, in one
/// transaction.
pub fn write(
    connection: &mut Connection,
    server: &str,
    entries: &[Entry],
    spans: &[Span],
    expired: Option<Time>,
) -> anyhow::Result<()> {
    let transaction = connection.transaction()?;
    for entry @ Entry { event, asset_id, tag } in entries {
        let (time, key) = (event.time.millis(), &event.alarm_key);
        // Servers reuse event ids after a restart, so an id alone does not identify an event.
        let mut duplicate = transaction.prepare_cached(
            "SELECT 1 FROM events WHERE server = ?1 AND alarm_key = ?2 AND time BETWEEN ?3 - 2000 AND ?3 + 2000 AND event_id = ?4
             AND message = ?5 AND active IS ?6 AND acknowledged IS ?7 AND (time = ?3 OR length(event_id) > 0)",
        )?;
        if event.is_recovered
            && duplicate.exists(params![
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
        let before = if event.active.is_some() && !event.is_branch {
            let before = standing::state_at(&transaction, server, key, event.time, event.is_recovered)?;
            standing::add_state(&transaction, server, entry, event.time, before.as_ref(), false)?;
            before.map(|before| (Some(before.active), before.alarm.acknowledged))
        } else {
            transaction
                .prepare_cached("SELECT active, acknowledged FROM events WHERE server = ? AND alarm_key = ? AND time <= ? ORDER BY time DESC, id DESC LIMIT 1")?
                .query_row(params![server, key, time], |row| Ok((row.get(0)?, row.get(1)?)))
                .optional()?
        };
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
    // `+time` keeps SQLite off the index by time, which it would scan through all the newer events.
    let mut surplus = transaction
        .prepare_cached("SELECT max(+time) + 1 FROM events WHERE id <= (SELECT max(id) FROM events) - ?")?;
    let before =
        surplus.query_row([MAX_EVENTS], |row| row.get::<_, Option<i64>>(0))?.max(expired.map(Time::millis));
    drop(surplus);
    if let Some(before) = before.filter(|before| {
        transaction.execute("DELETE FROM events WHERE time < ?", [before]).is_ok_and(|gone| gone > 0)
    }) {
        transaction.execute("DELETE FROM spans WHERE end < ?", [before])?;
        transaction.execute("INSERT OR REPLACE INTO expiry (rowid, before) SELECT 1, max(?1, coalesce(max(before), ?1)) FROM expiry", [before])?;
    }
    Ok(transaction.commit()?)
}

/// A server's spans that start before `end`, and the time before which events have expired.
pub fn spans(connection: &Connection, server: &str, end: Time) -> rusqlite::Result<(Vec<Span>, Time)> {
    let mut listing =
        connection.prepare("SELECT start, end, followed_by FROM spans WHERE server = ? AND start < ?")?;
    let span = |row: &Row| {
        let window = Window::new(Time::from_millis(row.get(0)?), Time::from_millis(row.get(1)?));
        Ok((window, row.get::<_, Option<String>>(2)?.map(variant_named).transpose()?))
    };
    let spans = listing.query_map(params![server, end.millis()], span)?.collect::<Result<_, _>>()?;
    let expired = connection.query_row("SELECT before FROM expiry", [], |row| row.get(0)).optional()?;
    Ok((spans, expired.map_or(Time::MIN, Time::from_millis)))
}

/// Parses an enum variant from its serialised name.
fn variant_named<T: DeserializeOwned>(name: String) -> rusqlite::Result<T> {
    crate::database::parse_json(&serde_json::Value::from(name).to_string())
}

/// Reads an event from a row of [`COLUMNS`].
pub fn event(row: &Row) -> rusqlite::Result<AlarmEvent> {
    Ok(AlarmEvent {
        id: row.get(0)?,
        time: Time::from_millis(row.get(1)?),
        server: row.get(2)?,
        asset_id: row.get(3)?,
        tag: row.get(4)?,
        source: row.get(5)?,
        condition: row.get(6)?,
        change: variant_named(row.get(7)?)?,
        severity: row.get(8)?,
        message: row.get(9)?,
        active: row.get(10)?,
        acknowledged: row.get(11)?,
    })
}
