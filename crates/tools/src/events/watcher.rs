//! The thread that looks at history, alarms and the servers' health, and stores what has happened.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use tagbridge_analysis::HistoryQuery;
use tagbridge_analysis::calendar::DAY;
use tagbridge_core::clock::{Clock, Retained, TOLERANCE_MILLIS};
use tagbridge_core::health::{Health, ServerState};
use tagbridge_core::series::{Time, Walker, Window};
use tagbridge_history::ReadOnlyHistory;
use tagbridge_history::alarms::{AlarmChange, AlarmLog};
use tagbridge_model::{Model, Tag, config};

use super::detector::{Detector, raises_events};
use super::log::Checkpoint;
use super::throttle::{PassEvents, Throttle};
use super::{Event, EventData, EventLog, Subject};

const TICK: Duration = Duration::from_millis(500);
/// The pause between two reads of history is this many times as long as a read takes. On a large site events
/// therefore come later, and the CPU load stays low.
const PAUSE_FACTOR: u32 = 6;
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// With nothing to raise, progress is stored only this often, to limit wear on flash storage.
const IDLE_SAVE_INTERVAL: Duration = Duration::from_secs(300);
const MAX_ALARMS_PER_TICK: usize = 10_000;

/// Takes a snapshot of the collector's health, with tags indexed as in the given model.
pub type CollectionHealth = Arc<dyn Fn(&Model) -> Health + Send + Sync>;

pub struct EventSources {
    pub clock: Clock,
    pub history: ReadOnlyHistory,
    pub alarms: AlarmLog,
    pub collection: CollectionHealth,
    pub model: Box<dyn Fn() -> Arc<Model> + Send>,
}

pub struct Watcher {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

/// What the watcher needs in order to continue after a restart.
#[derive(Serialize, Deserialize)]
struct Progress {
    watched_to: Time,
    last_alarm: i64,
    /// For each lost server, whether its `server_lost` was raised or held back.
    lost_servers: BTreeMap<String, bool>,
    #[serde(skip)]
    detector: Detector,
    #[serde(skip)]
    throttle: Throttle,
    /// How many of this run's clock steps have been applied to the times here.
    #[serde(skip)]
    clock_steps: usize,
}

/// The names under which the saved maps of `detector` and `throttle` are stored.
const OPEN_EXCURSIONS: &str = "open";
const MINUTE_COUNTS: &str = "minutes";

struct WatcherState {
    log: EventLog,
    sources: EventSources,
    /// It is `None` until it has been read from the log, and again after a pass has failed.
    progress: Option<Progress>,
    read_history_at: Instant,
    save_at: Instant,
}

impl Watcher {
    /// Starts the thread, which does nothing while events are switched off.
    pub fn start(log: EventLog, sources: EventSources) -> std::io::Result<Watcher> {
        let (stop, stopped) = mpsc::channel();
        let mut watch = WatcherState {
            log,
            sources,
            progress: None,
            read_history_at: Instant::now(),
            save_at: Instant::now(),
        };
        let thread = std::thread::Builder::new().name("events".into()).spawn(move || {
            watch.tick();
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                watch.tick();
            }
        })?;
        Ok(Watcher { stop, thread })
    }

    /// Blocks until the current pass is stored.
    pub fn stop(self) {
        drop(self.stop);
        if self.thread.join().is_err() {
            tracing::error!("the event watcher had failed");
        }
    }
}

impl Progress {
    /// Keeps the watcher's place in history when the clock steps, so that no event is missed or raised twice.
    fn follow_clock(&mut self, clock: &Clock) {
        for step in clock.steps_after(self.clock_steps) {
            self.clock_steps += 1;
            self.watched_to = step.corrected(self.watched_to);
            self.detector.follow_step(step);
        }
        // The clock went back while the service was stopped.
        let clock = clock.read();
        if clock.steps == self.clock_steps && self.watched_to.millis_since(clock.now) > TOLERANCE_MILLIS {
            self.watched_to = clock.now.plus_millis(-clock.running_for);
        }
    }
}

impl WatcherState {
    fn tick(&mut self) {
        let outcome = self.log.settings().map_or(Ok(()), |settings| {
            catch_unwind(AssertUnwindSafe(|| self.run_pass(&settings)))
                .unwrap_or_else(|_| Err(anyhow!("a round failed inside tagbridge")))
        });
        let problem = "Events are not being raised, because the appliance cannot read history or store them.";
        let was_failing = self.log.set_problem(outcome.is_err().then_some(problem));
        if let (Err(cause), false) = (outcome, was_failing) {
            tracing::error!("events are not being raised, and will be caught up with: {cause:#}");
        }
    }

    fn run_pass(&mut self, settings: &config::Events) -> Result<()> {
        let EventSources { clock, alarms, .. } = &self.sources;
        let now = clock.now();
        let mut progress = match self.progress.take() {
            Some(progress) => progress,
            None => match self.log.progress::<Progress>()? {
                Some(mut progress) => {
                    let Progress { detector, throttle, .. } = &mut progress;
                    self.log
                        .read_saved_map(OPEN_EXCURSIONS, |key, value| detector.open.restore(key, value))?;
                    self.log.read_saved_map(MINUTE_COUNTS, |key, value| throttle.0.restore(key, value))?;
                    progress
                }
                None => Progress {
                    watched_to: now,
                    last_alarm: alarms.last_id()?,
                    lost_servers: BTreeMap::new(),
                    detector: Detector::default(),
                    throttle: Throttle::default(),
                    clock_steps: clock.read().steps,
                },
            },
        };
        progress.follow_clock(clock);
        let mut pass = progress.throttle.start_pass(now, settings.max_per_minute);
        self.watch_servers(&mut progress.lost_servers, &mut pass);
        self.watch_alarms(&mut progress.last_alarm, &mut pass)?;
        // History is not read while a clock correction is rewriting its times. That data would read as a gap, which
        // would end an open excursion.
        if Instant::now() >= self.read_history_at
            && !self.sources.history.reader().is_being_corrected_from(progress.watched_to)
        {
            let began = Instant::now();
            self.watch_history(&mut progress.detector, &mut progress.watched_to, &mut pass)?;
            self.read_history_at = began + (PAUSE_FACTOR * began.elapsed()).min(MAX_PAUSE);
        }

        let PassEvents { mut raised, has_changes, .. } = pass;
        if has_changes || Instant::now() >= self.save_at {
            raised.sort_by_key(|event| event.time);
            let expired = clock.expired_before(Retained::Events, settings.keep);
            let max_events = clock.size_in_force(Retained::Events, settings.max_events.into()) as u32;
            let text = serde_json::to_string(&progress)?;
            let mut open = progress.detector.open.changes();
            let mut minutes = progress.throttle.0.changes();
            let saved_maps = vec![(OPEN_EXCURSIONS, &mut open as _), (MINUTE_COUNTS, &mut minutes as _)];
            self.log.append(&raised, Checkpoint { progress: text, saved_maps }, now, max_events, expired)?;
            self.save_at = Instant::now() + IDLE_SAVE_INTERVAL;
        }
        self.progress = Some(progress);
        Ok(())
    }

    fn watch_history(
        &self,
        detector: &mut Detector,
        watched_to: &mut Time,
        pass: &mut PassEvents,
    ) -> Result<()> {
        let (model, mut reader) = ((self.sources.model)(), self.sources.history.reader());
        let watched = model.tags().iter().filter(|tag| raises_events(tag));
        let until = reader.complete_until(
            watched.flat_map(|tag| tag.references().map(|other| model.tag(other)).chain([tag])),
        );
        // No events are raised for data that is more than a day old.
        let from = until.plus_millis(-DAY).max(*watched_to);
        if from < until {
            let walk = |tag: &Tag, window, walker: &mut dyn Walker| Ok(reader.walk(tag, window, walker)?);
            let mut query = HistoryQuery::new(&model, until, |_| true, walk);
            detector.watch(&model, &mut query, Window::new(from, until), pass)?;
        }
        *watched_to = from.max(until);
        Ok(())
    }

    fn watch_alarms(&self, last: &mut i64, pass: &mut PassEvents) -> Result<()> {
        // The alarm store may have been restored from an older backup.
        *last = self.sources.alarms.last_id()?.min(*last);
        for alarm in self.sources.alarms.after(*last, MAX_ALARMS_PER_TICK)? {
            *last = alarm.id;
            if alarm.change != AlarmChange::Updated {
                let subject = match &alarm.asset_id {
                    Some(id) => Subject::Asset { id: id.clone(), through: Vec::new() },
                    None => Subject::Plant,
                };
                pass.offer(Event { time: alarm.time, subject, what: EventData::Alarm(alarm) });
            }
        }
        Ok(())
    }

    fn watch_servers(&self, lost: &mut BTreeMap<String, bool>, pass: &mut PassEvents) {
        for server in (self.sources.collection)(&(self.sources.model)()).servers {
            let event =
                |what| Event { time: server.since, subject: Subject::Server(server.name.clone()), what };
            match (server.state, lost.get(&server.name).copied()) {
                (ServerState::Disconnected | ServerState::Stale, None) => {
                    let problem = server.problem.as_ref().map(|problem| problem.summary.clone());
                    let was_raised = pass.offer(event(EventData::ServerLost { problem }));
                    lost.insert(server.name.clone(), was_raised);
                }
                (ServerState::Connected, Some(was_raised)) => {
                    pass.raise_or_count(event(EventData::ServerBack), was_raised);
                    lost.remove(&server.name);
                }
                _ => {}
            }
        }
    }
}
