//! What a server's task owns across sessions, and the work that goes on whether or not it has a session.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tagbridge_core::clock::Clock;
use tagbridge_core::series::Time;
use tagbridge_history::alarms::AlarmLog;
use tagbridge_history::{Feed, History};
use tagbridge_model::config::Server;
use tagbridge_model::{Address, Model, Published};
use tagbridge_opcua::session::{ClockReading, ServerTarget};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::status::HealthReporter;
use crate::alarms::{AlarmBatch, AlarmWriter, RecoveredEvents, ScanResult, SourceIndex};
use crate::node_metadata::NodeMetadataCache;
use crate::state::{Action, SubscriptionState};

/// How often timeouts are checked, alarms are handed to their writer, and health is published.
pub const TICK: Duration = Duration::from_millis(250);

/// What the tasks of all servers write to.
#[derive(Clone)]
pub struct Stores {
    pub history: History,
    pub alarms: AlarmLog,
    pub node_metadata: NodeMetadataCache,
    pub clock: Clock,
}

/// What a reload may change.
#[derive(Clone)]
pub struct Settings {
    pub target: ServerTarget,
    /// The model as it is written, without what servers publish.
    pub model: Arc<Model>,
    /// How long history is kept.
    pub keep: Duration,
}

impl Settings {
    /// Whether the model names the server at all.
    pub(super) fn is_used(&self) -> bool {
        let name = self.target.server.name.as_str();
        self.model.tags_on(name).next().is_some()
            || self.model.assets().iter().any(|asset| asset.server.as_deref() == Some(name))
            || self.model.match_rules().iter().any(|rule| &*rule.server == name)
    }
}

pub enum Command {
    RemoveOutdatedTags { server: Option<Box<Server>>, model: Arc<Model>, done: oneshot::Sender<()> },
    ApplySettings { settings: Box<Settings>, done: oneshot::Sender<()> },
    CertificatesChanged,
}

/// Why [`ConnectionTask::next_event`] returned.
pub enum TaskEvent {
    Tick,
    Command(Command),
}

pub struct ConnectionTask {
    pub name: String,
    pub stores: Stores,
    pub settings: Settings,
    /// Counts the changes of settings and certificates.
    pub settings_version: u64,
    pub state: SubscriptionState,
    pub status: HealthReporter,
    pub stop: CancellationToken,
    feed: Feed,
    commands: mpsc::UnboundedReceiver<Command>,
    next_tick: Instant,
    clock_steps_seen: usize,
    alarm_batches: mpsc::Sender<AlarmBatch>,
    /// Built when the first event needs it. It is valid for one model and one set of node ids.
    pub alarm_sources: Option<Arc<SourceIndex>>,
    /// This and `condition_scan` are handed to the alarm writer with the next batch.
    pub recovered_events: Option<RecoveredEvents>,
    pub condition_scan: Option<ScanResult>,
    /// The start of the period of listening to events for which conditions have been scanned.
    pub conditions_scanned_for: Option<Time>,
    /// Properties that have been read and differ from the node metadata. They are stored together, because each change of
    /// the node metadata rebuilds the model.
    pub metadata_changes: Vec<(Address, Option<Published>)>,
    /// How many sessions in a row were lost while conditions or history were being read.
    pub sessions_lost_in_background_work: u32,
    /// How many sessions in a row were lost while properties were being read. This is counted separately, because
    /// values with a unit wait for that read.
    pub sessions_lost_reading_metadata: u32,
    /// Until this time the server is known to be slow, so silence during any request is attributed to that request.
    pub known_slow_until: Option<Instant>,
}

impl ConnectionTask {
    /// Also returns the future that stores the server's alarms. It ends after the task does.
    pub fn new(
        settings: Settings,
        stores: Stores,
        commands: mpsc::UnboundedReceiver<Command>,
        stop: CancellationToken,
    ) -> (ConnectionTask, impl Future<Output = ()> + Send) {
        let (name, files, now) =
            (settings.target.server.name.clone(), &settings.target.files, stores.clock.now());
        let (status, (alarm_batches, batches)) = (HealthReporter::new(&name, now), mpsc::channel(1));
        let writer =
            AlarmWriter::new(name.clone(), stores.alarms.clone(), stores.clock.clone(), status.log.clone());
        let mut task = ConnectionTask {
            state: SubscriptionState::new(files.load(), files.load(), now),
            feed: stores.history.feed(&[]),
            clock_steps_seen: stores.clock.steps_after(0).len(),
            name,
            stores,
            settings,
            settings_version: 0,
            status,
            stop,
            commands,
            next_tick: Instant::now(),
            alarm_batches,
            alarm_sources: None,
            recovered_events: None,
            condition_scan: None,
            conditions_scanned_for: None,
            metadata_changes: Vec::new(),
            sessions_lost_in_background_work: 0,
            sessions_lost_reading_metadata: 0,
            known_slow_until: None,
        };
        task.state.add_new_tags(&task.settings.target.server, &task.settings.model);
        task.apply_actions();
        (task, writer.run(batches))
    }

    pub fn now(&self) -> Time {
        self.stores.clock.now()
    }

    /// What our clock read at `moment`.
    pub fn time_at(&self, moment: Instant) -> Time {
        self.now() - moment.elapsed()
    }

    /// Writes to history what the state machine has decided. None of it waits for the disk.
    pub fn apply_actions(&mut self) {
        for action in self.state.take_actions() {
            match action {
                Action::Sample { slot, sample } => self.feed.push(slot, sample),
                Action::HoldAgain { slot, sample } => self.feed.hold_again(slot, sample),
                Action::AddTag(tag) => _ = self.feed.add(self.settings.model.tag(tag)),
                Action::RemoveTag { slot } => self.feed.remove(slot),
                Action::Gap { slot, window, reason } => self.feed.gap(slot, window, reason),
                Action::Withdraw { slot, window, reason } => self.feed.withdraw(slot, window, reason),
                Action::Outage(from, reason) => self.feed.outage(from, reason),
                Action::Watermark(time) => self.feed.advance_watermark(time),
                Action::AllowLateOutages(by) => self.feed.outages_may_be_late_by(by),
            }
        }
    }

    /// Tells our clock and the skew estimate what the server's clock read.
    pub fn observe_clock(&mut self, ClockReading { theirs, sent, received }: ClockReading) {
        self.stores.clock.observe_server_clock(&self.name, theirs);
        self.follow_clock_steps();
        let (sent, received) = (self.time_at(sent), self.time_at(received));
        self.state.skew.observe(theirs, sent, received);
    }

    fn follow_clock_steps(&mut self) {
        for step in self.stores.clock.steps_after(self.clock_steps_seen) {
            self.clock_steps_seen += 1;
            self.state.clock_stepped(step.from, step.to);
            self.state.alarms.follow_clock_step(step);
        }
    }

    /// Waits for the next tick or command. It is safe to cancel. Pass the result to [`Self::handle`].
    pub async fn next_event(&mut self) -> TaskEvent {
        self.apply_actions();
        tokio::select! {
            () = sleep_until(self.next_tick) => TaskEvent::Tick,
            Some(command) = self.commands.recv() => TaskEvent::Command(command),
        }
    }

    pub fn handle(&mut self, event: TaskEvent) {
        self.follow_clock_steps();
        let done = match event {
            TaskEvent::Tick => {
                self.next_tick = Instant::now() + TICK;
                self.state.expire_session(Instant::now());
                if let Ok(permit) = self.alarm_batches.clone().try_reserve_owned() {
                    permit.send(self.alarm_batch(false));
                }
                None
            }
            TaskEvent::Command(Command::RemoveOutdatedTags { server, model, done }) => {
                self.apply_actions();
                self.state.follow_renames(&model, |slot, tag| self.feed.carries(slot, tag));
                self.state.remove_outdated_tags(server.as_deref(), &model);
                Some(done)
            }
            TaskEvent::Command(Command::ApplySettings { settings, done }) => {
                (self.settings, self.alarm_sources) = (*settings, None);
                self.settings_version += 1;
                self.state.add_new_tags(&self.settings.target.server, &self.settings.model);
                Some(done)
            }
            TaskEvent::Command(Command::CertificatesChanged) => {
                self.settings_version += 1;
                None
            }
        };
        self.publish_health();
        if let Some(done) = done {
            let _ = done.send(());
        }
    }

    pub fn publish_health(&mut self) {
        self.apply_actions();
        let now = self.now();
        self.status.publish(&mut self.state, now);
    }

    /// Waits for `work` outside a session, and handles ticks and commands meanwhile.
    pub async fn wait_for<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                event = self.next_event() => self.handle(event),
            }
        }
    }

    /// As [`Self::wait_for`], but returns `None` as soon as the task is told to stop, or the settings change in a way
    /// that `matters`.
    pub async fn wait_unless<T>(
        &mut self,
        work: impl Future<Output = T>,
        matters: impl Fn(&Settings) -> bool,
    ) -> Option<T> {
        let (mut work, stop) = (pin!(work), self.stop.clone());
        loop {
            let version = self.settings_version;
            tokio::select! {
                done = &mut work => return Some(done),
                () = stop.cancelled() => return None,
                event = self.next_event() => self.handle(event),
            }
            if self.settings_version != version && matters(&self.settings) {
                return None;
            }
        }
    }

    fn alarm_batch(&mut self, is_last: bool) -> AlarmBatch {
        let (received, recovered) = (self.state.alarms.take(), self.recovered_events.take());
        // A scan is stored only after the events from before its end, and is useless if events were missed meanwhile.
        let listening = received.listening;
        self.condition_scan
            .take_if(|scan| listening.is_none_or(|window| window.start() != scan.listening_since));
        let scan =
            self.condition_scan.take_if(|scan| listening.is_some_and(|window| window.end() > scan.finished));
        if !received.events.is_empty() || recovered.is_some() || scan.is_some() {
            let build = || {
                SourceIndex::new(&self.settings.model, &self.name, |address| self.state.resolve(address).ok())
            };
            self.alarm_sources.get_or_insert_with(|| Arc::new(build()));
        }
        AlarmBatch {
            received,
            recovered,
            scan,
            sources: self.alarm_sources.clone(),
            session: self.status.live.as_ref().map(|live| live.session.clone()),
            model: self.settings.model.clone(),
            keep: self.settings.keep,
            is_last,
        }
    }

    /// Hands the last events to the alarm writer, which then ends.
    pub async fn finish(mut self) {
        self.apply_actions();
        let batch = self.alarm_batch(true);
        let _ = self.alarm_batches.send(batch).await;
    }
}
