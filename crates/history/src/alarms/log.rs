//! The store of alarm events. It also records the periods in which each server's events were received.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use parking_lot::Mutex;
use rusqlite::{Connection, params};
use tagbridge_core::clock::ClockStep;
use tagbridge_core::series::{Gaps, Time, Window};
use tagbridge_model::{Asset, Model};

use super::coverage::{Span, gaps_between};
use super::query::{AlarmPage, AlarmQuery};
use super::tables::{self, COLUMNS, FORMAT, event};
use super::{AlarmEvent, ConditionScan, Entry, StandingAlarm, StandingAlarms, standing};
use crate::database::Database;
use crate::renames::Renames;

/// A handle on `alarms.db`. It is cheap to clone, and every method blocks.
#[derive(Clone)]
pub struct AlarmLog(Arc<Inner>);

struct Inner {
    database: Database,
    /// For each server whose events are being received, the time at which that began.
    listening: Mutex<HashMap<String, Time>>,
}

impl AlarmLog {
    pub fn open(data_dir: &Path) -> Result<AlarmLog> {
        let database = Database::new(data_dir.join("alarms.db"), FORMAT);
        // This refuses a newer format, and sets a damaged file aside, before the service starts.
        database.read_concurrently(|connection| Ok(connection.table_exists(None, "events")?))?;
        Ok(AlarmLog(Arc::new(Inner { database, listening: Mutex::default() })))
    }

    pub fn damage_warning(&self) -> Option<String> {
        self.0.database.damage_warning()
    }

    /// Moves stored alarms to the ids that the model's `renamed_from` keys give them.
    pub fn follow_renames(&self, model: &Model) -> Result<()> {
        let renames = Renames::of(model);
        if renames.is_empty() {
            return Ok(());
        }
        self.0.database.read(|connection| {
            for table in ["events", "states"] {
                let mut stored = connection.prepare(&format!("SELECT DISTINCT asset FROM {table} WHERE asset IS NOT NULL"))?;
                let stored = stored.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
                let moves: HashMap<_, _> = stored.iter().filter_map(|id| Some((id, &renames.get(id)?.id))).collect();
                let update = format!("UPDATE {table} SET asset = moves.value FROM json_each(?) AS moves WHERE asset = moves.key");
                connection.execute(&update, [serde_json::to_string(&moves)?])?;
            }
            Ok(())
        })
    }

    pub fn set_listening(&self, server: &str, window: Option<Window>) {
        let mut listening = self.0.listening.lock();
        match window {
            Some(window) => listening.insert(server.to_owned(), window.start()),
            None => listening.remove(server),
        };
    }

    /// Writes in one transaction. A recovered event that is already stored is skipped, and events older than `expired`
    /// are deleted.
    pub fn write(
        &self,
        server: &str,
        entries: &[Entry],
        spans: &[Span],
        expired: Option<Time>,
    ) -> Result<()> {
        self.0.database.write(|connection| tables::write(connection, server, entries, spans, expired))
    }

    /// Moves a server's alarms that were stored under a wrong clock. Call it before storing any by the new clock.
    pub fn follow_clock_step(&self, server: &str, step: ClockStep) -> Result<()> {
        self.0.database.write(|connection| super::clock_step::follow_step(connection, server, step))
    }

    /// Stores the state of a server's conditions, as it was read after connecting.
    pub fn write_scan(&self, server: &str, scan: &ConditionScan) -> Result<()> {
        self.0.database.write(|connection| {
            let transaction = connection.transaction()?;
            standing::add_scan(&transaction, server, scan)?;
            Ok(transaction.commit()?)
        })
    }

    /// Records that the server's event history was read without error up to `time`. It is therefore known which alarms
    /// were active then.
    pub fn write_baseline(&self, server: &str, time: Time) -> Result<()> {
        self.0.database.write(|connection| Ok(standing::add_baseline(connection, server, time)?))
    }

    /// Runs `work` on a connection of its own. Returns the default if nothing is stored.
    pub(super) fn read<T: Default>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        Ok(self.0.database.read_concurrently(work)?.unwrap_or_default())
    }

    /// Like [`AlarmLog::read`], but runs `work` with `None` if nothing is stored, because there are gaps even then.
    fn read_even_if_empty<T>(&self, work: impl Fn(Option<&Connection>) -> Result<T>) -> Result<T> {
        self.0.database.read_concurrently(|connection| work(Some(connection)))?.map_or_else(|| work(None), Ok)
    }

    pub fn query(&self, query: &AlarmQuery) -> Result<AlarmPage> {
        self.read_even_if_empty(|connection| self.query_in(connection, query))
    }

    fn query_in(&self, connection: Option<&Connection>, query: &AlarmQuery) -> Result<AlarmPage> {
        let AlarmQuery { model, window, .. } = *query;
        let mut page = AlarmPage::default();
        for server in query.servers() {
            let gaps = self.gaps_in(connection, server, window)?;
            page.gaps.extend(gaps.iter().map(|gap| (server.to_string(), *gap)));
        }
        let Some(connection) = connection else { return Ok(page) };
        let renames = Renames::of(model);
        let mut known = HashMap::<String, Option<&Asset>>::default();
        let order = if query.newest_first { "time DESC, id DESC" } else { "time, id" };
        let mut listing = connection.prepare(&format!("SELECT time, id, asset FROM events WHERE time >= ? AND time < ? AND severity >= ? ORDER BY {order}"))?;
        let mut fetch = connection.prepare(&format!("SELECT {COLUMNS} FROM events WHERE id = ?"))?;
        let mut rows =
            listing.query(params![window.start().millis(), window.end().millis(), query.min_severity])?;
        while let Some(row) = rows.next()? {
            let (time, id) = (Time::from_millis(row.get(0)?), row.get(1)?);
            let asset_id: Option<String> = row.get(2)?;
            let asset =
                asset_id.and_then(|id| *known.entry(id).or_insert_with_key(|id| renames.find_asset(id)));
            if !query.includes(asset) {
                continue;
            }
            page.total += 1;
            let is_past = |cursor| if query.newest_first { (time, id) < cursor } else { (time, id) > cursor };
            if query.after.is_none_or(is_past) {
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

    /// The alarms that are active at the end of the query's window. Its paging is ignored.
    pub fn standing(&self, query: &AlarmQuery) -> Result<StandingAlarms> {
        self.read(|connection| self.standing_in(connection, query))
    }

    fn standing_in(&self, connection: &Connection, query: &AlarmQuery) -> Result<StandingAlarms> {
        let renames = Renames::of(query.model);
        let select = |alarm: &mut StandingAlarm| {
            let asset = alarm.asset_id.as_deref().and_then(|id| renames.find_asset(id));
            alarm.asset_id = asset.map(|asset| asset.id.to_string());
            query.includes(asset) && alarm.severity >= query.min_severity
        };
        let (end, mut all) = (query.window.end(), StandingAlarms { alarms: Vec::new(), known: true });
        for server in query.servers() {
            let gaps = self.gaps_in(Some(connection), server, Window::new(Time::MIN, end))?;
            let found = standing::standing(connection, server, end.plus_millis(-1), &gaps, select)?;
            all.known &= found.known;
            all.alarms.extend(found.alarms);
        }
        all.alarms.sort_by_key(|alarm| (std::cmp::Reverse(alarm.severity), alarm.since));
        Ok(all)
    }

    /// Returns up to `limit` events that were stored after the one with this id, in the order of storing.
    pub fn after(&self, id: i64, limit: usize) -> Result<Vec<AlarmEvent>> {
        self.read(|connection| {
            let select = format!("SELECT {COLUMNS} FROM events WHERE id > ? ORDER BY id LIMIT ?");
            let (mut listing, limit) = (connection.prepare(&select)?, limit.try_into().unwrap_or(i64::MAX));
            Ok(listing.query_map([id, limit], event)?.collect::<Result<_, _>>()?)
        })
    }

    /// The id of the latest event stored, or 0.
    pub fn last_id(&self) -> Result<i64> {
        let select = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence";
        self.read(|connection| Ok(connection.query_row(select, [], |row| row.get(0))?))
    }

    /// Returns the time in `window` for which the log lacks this server's events.
    pub fn gaps(&self, server: &str, window: Window) -> Result<Gaps> {
        self.read_even_if_empty(|connection| self.gaps_in(connection, server, window))
    }

    fn gaps_in(&self, connection: Option<&Connection>, server: &str, window: Window) -> Result<Gaps> {
        let stored = connection.map(|connection| tables::spans(connection, server, window.end()));
        let (mut spans, expired) = stored.transpose()?.unwrap_or((Vec::new(), Time::MIN));
        spans.extend(self.0.listening.lock().get(server).map(|since| (Window::new(*since, Time::MAX), None)));
        Ok(gaps_between(spans, expired, window))
    }
}

#[cfg(test)]
mod tests {
    use tagbridge_core::series::GapReason;

    use super::*;
    use crate::alarms::{AlarmChange, NewEvent};

    const MODEL: &str =
        "timezone = 'UTC'\n[assets.P-2]\nserver = 'plc'\nrenamed_from = 'P-1'\ntags.flow.node = 'i=1'";

    fn window(start: i64, end: i64) -> Window {
        Window::new(Time::from_millis(start), Time::from_millis(end))
    }

    fn entry(time: i64, asset: Option<&str>, active: bool) -> Entry {
        let alarm_key = format!("{asset:?}");
        let event = NewEvent {
            time: Time::from_millis(time),
            alarm_key,
            active: Some(active),
            severity: 500,
            is_recovered: true,
            ..NewEvent::default()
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
            newest_first: false,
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
