//! Finds which alarms are standing (active) at a given time, and whether that list is known to be complete.
//!
//! `states` has a row for each known change of an alarm's state. Rows come from events, and from reading a server's
//! conditions after connecting. `baselines` has the times at which the state of all of a server's alarms was known.
//! The list is complete from a baseline until the next gap in that server's events.

use foldhash::HashSet;
use rusqlite::{Connection, OptionalExtension, params};
use tagbridge_core::series::{GapReason, Gaps, Time};

use super::new_event::Entry;

/// The clock skew is measured anew in each session, so one server timestamp may map to times this far apart.
const JITTER_MILLIS: i64 = 500;

/// Version 2 of the format. Only the state of an alarm itself is kept, and its key ends in the null BranchId. The
/// trigger removes states along with old events, but keeps the state of an alarm that still stands.
pub const TABLES: &str = "
    CREATE TABLE states (
        server TEXT NOT NULL, alarm_key TEXT NOT NULL, time INTEGER NOT NULL, active INTEGER NOT NULL,
        acknowledged INTEGER, since INTEGER NOT NULL, browsed INTEGER NOT NULL, asset TEXT, source TEXT NOT NULL,
        condition TEXT, severity INTEGER NOT NULL, message TEXT NOT NULL, PRIMARY KEY (server, alarm_key, time)
    ) WITHOUT ROWID;
    CREATE TABLE baselines (server TEXT NOT NULL, time INTEGER NOT NULL, PRIMARY KEY (server, time)) WITHOUT ROWID;
    CREATE TABLE exposed (server TEXT NOT NULL, alarm_key TEXT NOT NULL, PRIMARY KEY (server, alarm_key)) WITHOUT ROWID;
    CREATE TRIGGER expire_states AFTER DELETE ON events BEGIN
        DELETE FROM states WHERE server = old.server AND alarm_key = old.alarm_key AND time <= old.time
            AND (time < old.time OR NOT active);
    END;
    INSERT INTO states
    SELECT server, alarm_key, time, active, acknowledged, coalesce((
        SELECT min(time) FROM events WHERE server = last.server AND alarm_key = last.alarm_key AND active AND time > (
            SELECT coalesce(max(time), 0) FROM events
            WHERE server = last.server AND alarm_key = last.alarm_key AND NOT active
        )
    ), time), 0, asset, source, condition, severity, message
    FROM (SELECT *, max(time) FROM events WHERE active NOTNULL AND alarm_key LIKE '%|i=0' GROUP BY server, alarm_key) AS last";

/// An alarm that is active. Its text comes from a server and is untrusted.
#[derive(Clone, Debug, PartialEq)]
pub struct StandingAlarm {
    pub server: String,
    /// `None` when the source belongs to no asset of the model.
    pub asset_id: Option<String>,
    pub source: String,
    pub condition: Option<String>,
    pub severity: u16,
    pub message: String,
    /// When it became active. If the server does not say, this is when it was first seen active.
    pub since: Time,
    pub acknowledged: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StandingAlarms {
    /// The most severe first, and then the oldest.
    pub alarms: Vec<StandingAlarm>,
    /// If false, other alarms may stand too, and a listed one may have cleared.
    pub known: bool,
}

/// The state of the conditions that a server exposes, read while its events were being received.
pub struct ConditionScan {
    /// When receiving events began. Every later change arrived as an event, and those events are stored first.
    pub listening_since: Time,
    pub conditions: Vec<Entry>,
    /// False if some conditions could not be read.
    pub complete: bool,
}

/// A row of `states`.
pub struct AlarmState {
    time: Time,
    pub active: bool,
    pub alarm: StandingAlarm,
}

/// The alarm's last state at or before `time`. With `skip_own_scan`, a state that was read by browsing is ignored if
/// it may be the result of the very event at `time`.
pub fn state_at(
    connection: &Connection,
    server: &str,
    alarm_key: &str,
    time: Time,
    skip_own_scan: bool,
) -> rusqlite::Result<Option<AlarmState>> {
    let browsed_until = if skip_own_scan { time.plus_millis(-JITTER_MILLIS) } else { time };
    let mut select = connection.prepare_cached(
        "SELECT time, active, asset, source, condition, severity, message, since, acknowledged FROM states
         WHERE server = ? AND alarm_key = ? AND time <= ? AND (NOT browsed OR time <= ?) ORDER BY time DESC LIMIT 1",
    )?;
    let state = select.query_row(params![server, alarm_key, time.millis(), browsed_until.millis()], |row| {
        let alarm = StandingAlarm {
            server: server.to_owned(),
            asset_id: row.get(2)?,
            source: row.get(3)?,
            condition: row.get(4)?,
            severity: row.get(5)?,
            message: row.get(6)?,
            since: Time::from_millis(row.get(7)?),
            acknowledged: row.get(8)?,
        };
        Ok(AlarmState { time: Time::from_millis(row.get(0)?), active: row.get(1)?, alarm })
    });
    state.optional()
}

/// Stores the state that `entry` gives its alarm from `time` on. `before` is the state that it replaces.
pub fn add_state(
    connection: &Connection,
    server: &str,
    Entry { event, asset_id, .. }: &Entry,
    time: Time,
    before: Option<&AlarmState>,
    browsed: bool,
) -> rusqlite::Result<()> {
    // A transition time from before the last known state is ignored, because some servers never update it.
    let stated = event.transition_time.filter(|stated| before.is_none_or(|before| *stated > before.time));
    let active_since = before.filter(|before| before.active).map(|before| before.alarm.since);
    let since = stated.or(active_since).unwrap_or(time).min(time);
    let active = event.active == Some(true);
    let mut insert = connection
        .prepare_cached("INSERT OR REPLACE INTO states VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    insert.execute(params![
        server,
        event.alarm_key,
        time.millis(),
        active,
        event.acknowledged,
        since.millis(),
        browsed,
        asset_id,
        event.source,
        event.condition,
        event.severity,
        if active { &event.message } else { "" },
    ])?;
    Ok(())
}

pub fn add_baseline(connection: &Connection, server: &str, time: Time) -> rusqlite::Result<()> {
    connection.execute("INSERT OR IGNORE INTO baselines VALUES (?, ?)", params![server, time.millis()])?;
    Ok(())
}

/// Stores each scanned state that differs from the state that the events gave.
pub fn add_scan(connection: &Connection, server: &str, scan: &ConditionScan) -> rusqlite::Result<()> {
    let start = scan.listening_since;
    let mut vanished = exposed(connection, server)?;
    for entry in &scan.conditions {
        let event = &entry.event;
        if !vanished.remove(&event.alarm_key) {
            let mut insert = connection.prepare_cached("INSERT OR IGNORE INTO exposed VALUES (?, ?)")?;
            insert.execute([server, &event.alarm_key])?;
        }
        // A state that dates from before `start` is compared with what was known then, even if events have followed.
        let compared_at = if event.time < start { start } else { Time::MAX };
        let last = state_at(connection, server, &event.alarm_key, compared_at, false)?;
        let differs = match &last {
            None => event.active == Some(true),
            Some(last) if last.time >= start => false,
            Some(last) if event.active != Some(last.active) => true,
            Some(last) => {
                let has_changed_since = event.time.millis_since(last.time) > JITTER_MILLIS;
                last.active && (has_changed_since || last.alarm.acknowledged != event.acknowledged)
            }
        };
        if differs {
            // The condition's own time is that of its last change, unless a restart of the server has reset it.
            let has_valid_time = last.as_ref().is_none_or(|last| event.time > last.time);
            let time = if has_valid_time { event.time.min(start) } else { start };
            add_state(connection, server, entry, time, last.as_ref(), true)?;
        }
    }
    if !scan.complete || (scan.conditions.is_empty() && vanished.is_empty()) {
        return Ok(());
    }
    // The server has deleted these conditions, or it exposes a condition only while it is active.
    for alarm_key in vanished {
        connection.execute("DELETE FROM exposed WHERE server = ? AND alarm_key = ?", [server, &alarm_key])?;
        let last = state_at(connection, server, &alarm_key, Time::MAX, false)?;
        if last.as_ref().is_some_and(|last| last.active && last.time < start) {
            let mut ended = Entry::default();
            ended.event.alarm_key = alarm_key;
            add_state(connection, server, &ended, start, last.as_ref(), true)?;
        }
    }
    add_baseline(connection, server, start)
}

/// The keys of the conditions that the last scan of the server found.
fn exposed(connection: &Connection, server: &str) -> rusqlite::Result<HashSet<String>> {
    let mut select = connection.prepare("SELECT alarm_key FROM exposed WHERE server = ?")?;
    select.query_map([server], |row| row.get(0))?.collect()
}

/// Returns one server's active alarms at `time`, of those that `select` accepts. `select` may also edit them. `gaps`
/// are all the gaps in the server's events up to and including `time`.
pub fn standing(
    connection: &Connection,
    server: &str,
    time: Time,
    gaps: &Gaps,
    mut select: impl FnMut(&mut StandingAlarm) -> bool,
) -> rusqlite::Result<StandingAlarms> {
    // Expiry removes old events, but not the states that they left behind.
    let last_gap = gaps.iter().rfind(|gap| gap.reason != GapReason::Expired || gap.window.contains(time));
    let unbroken_since = last_gap.map_or(Time::MIN, |gap| gap.window.end());
    let mut baseline =
        connection.prepare("SELECT 1 FROM baselines WHERE server = ? AND time BETWEEN ? AND ?")?;
    let known = baseline.exists(params![server, unbroken_since.millis(), time.millis()])?;
    let (mut found, exposed) = (StandingAlarms { alarms: Vec::new(), known }, exposed(connection, server)?);
    let mut next_key =
        connection.prepare("SELECT min(alarm_key) FROM states WHERE server = ? AND alarm_key > ?")?;
    let mut key = String::new();
    while let Some(next) = next_key.query_row([server, &key], |row| row.get(0))? {
        key = next;
        let Some(mut state) = state_at(connection, server, &key, time, false)? else { continue };
        if state.active && select(&mut state.alarm) {
            // An alarm that was last seen before a gap may have cleared in it, unless a scan has read it since.
            found.known &= state.time >= unbroken_since || exposed.contains(&key);
            found.alarms.push(state.alarm);
        }
    }
    Ok(found)
}
