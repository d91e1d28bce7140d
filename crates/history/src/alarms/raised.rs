//! When each alarm was raised, for statistics over a long window.

use indexmap::IndexMap;
use rusqlite::{Connection, params};
use tagbridge_core::series::Time;

use super::tables::{COLUMNS, event};
use super::{AlarmChange, AlarmEvent, AlarmLog, AlarmQuery};
use crate::renames::Renames;

/// Every raising of an alarm in a window. Its memory is bounded because the log's size is.
#[derive(Debug, Default)]
pub struct RaisedAlarms {
    /// Each alarm's latest raising, with the times of all its raisings in order.
    pub alarms: Vec<(AlarmEvent, Vec<Time>)>,
    /// The time and severity of every raising, in order.
    pub raisings: Vec<(Time, u16)>,
    /// Events that are not alarms, and so are never raised.
    pub other_events: u64,
}

impl AlarmLog {
    /// Returns the alarms that were raised in the query's window. The query's paging is ignored.
    pub fn raised(&self, query: &AlarmQuery) -> anyhow::Result<RaisedAlarms> {
        self.read(|connection| raised(connection, query))
    }
}

fn raised(connection: &Connection, query: &AlarmQuery) -> anyhow::Result<RaisedAlarms> {
    let mut listing = connection.prepare(&format!(
        "SELECT {COLUMNS}, alarm_key FROM events
         WHERE time >= ? AND time < ? AND severity >= ? AND change IN ('raised', 'event') ORDER BY time, id"
    ))?;
    let (start, end) = (query.window.start().millis(), query.window.end().millis());
    let mut rows = listing.query(params![start, end, query.min_severity])?;
    let (renames, mut found) = (Renames::of(query.model), RaisedAlarms::default());
    let mut by_alarm = IndexMap::<(String, String), (AlarmEvent, Vec<Time>)>::new();
    while let Some(row) = rows.next()? {
        let mut event = event(row)?;
        let asset = event.asset_id.as_deref().and_then(|id| renames.find_asset(id));
        event.asset_id = asset.map(|asset| asset.id.to_string());
        match event.change {
            _ if !query.includes(asset) => {}
            AlarmChange::Raised => {
                found.raisings.push((event.time, event.severity));
                let key = (event.server.clone(), row.get("alarm_key")?);
                let (latest, times) = by_alarm.entry(key).or_insert_with(|| (event.clone(), Vec::new()));
                times.push(event.time);
                *latest = event;
            }
            _ => found.other_events += 1,
        }
    }
    Ok(RaisedAlarms { alarms: by_alarm.into_values().collect(), ..found })
}
