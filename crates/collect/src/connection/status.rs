//! A server's health. Its task publishes a snapshot, so readers never touch the task's own state.

use std::sync::Arc;
use std::time::Duration;

use tagbridge_core::health::{Problem, ServerHealth, ServerState};
use tagbridge_core::series::Time;
use tokio::sync::watch;
use tokio::time::Instant;

use super::login::LiveSession;
use crate::server_log::ServerLog;
use crate::state::{SubscriptionState, TagFault};

/// Tag faults are listed again when they change, and also this often, to update the times in them.
const REFRESH_TAG_FAULTS: Duration = Duration::from_secs(60);
/// Subscribing that takes longer than this is reported.
const SLOW_SUBSCRIBING: Duration = Duration::from_secs(3);

pub struct HealthSnapshot {
    pub server: ServerHealth,
    pub tag_faults: Arc<Vec<TagFault>>,
    /// The session in use, if there is one.
    pub live: Option<LiveSession>,
}

pub struct HealthReporter {
    /// Its `warnings` stay empty here, and are filled in for each snapshot.
    server: ServerHealth,
    pub live: Option<LiveSession>,
    pub log: ServerLog,
    /// Warnings about certificates and the standby.
    pub session_warnings: Vec<Problem>,
    /// Set while the server's properties, conditions or history cannot be read.
    pub metadata_warning: Option<Problem>,
    pub conditions_warning: Option<Problem>,
    pub backfill_warning: Option<Problem>,
    /// When the round of creating items that is under way began.
    pub subscribing_since: Option<Instant>,
    item_warnings: Vec<Problem>,
    tag_faults: Arc<Vec<TagFault>>,
    tag_faults_listed: Instant,
    /// The last log line about the connection reported a fault, so its recovery is logged too.
    log_recovery: bool,
    snapshots: watch::Sender<Arc<HealthSnapshot>>,
}

impl HealthReporter {
    pub fn new(name: &str, now: Time) -> HealthReporter {
        let server = ServerHealth {
            name: name.to_owned(),
            state: ServerState::Connecting,
            since: now,
            clock_skew_seconds: None,
            problem: None,
            warnings: Vec::new(),
            security: None,
            on_standby: false,
            certificate_expires: None,
            counters: Default::default(),
        };
        let first = HealthSnapshot { server: server.clone(), tag_faults: Arc::default(), live: None };
        HealthReporter {
            server,
            live: None,
            log: ServerLog::new(name),
            session_warnings: Vec::new(),
            metadata_warning: None,
            conditions_warning: None,
            backfill_warning: None,
            subscribing_since: None,
            item_warnings: Vec::new(),
            tag_faults: Arc::default(),
            tag_faults_listed: Instant::now(),
            log_recovery: true,
            snapshots: watch::Sender::new(Arc::new(first)),
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<HealthSnapshot>> {
        self.snapshots.subscribe()
    }

    pub fn state(&self) -> ServerState {
        self.server.state
    }

    /// Whether the last session was with the standby.
    pub fn on_standby(&self) -> bool {
        self.server.on_standby
    }

    pub fn connected(&mut self, live: LiveSession, now: Time) {
        self.log_recovery |= self.server.on_standby != live.standby;
        self.server.security = Some(live.negotiated.security.clone());
        self.server.on_standby = live.standby;
        self.server.certificate_expires =
            live.negotiated.certificate.as_ref().map(|(theirs, _)| theirs.expires());
        self.live = Some(live);
        self.enter(ServerState::Connected, None, now);
    }

    pub fn enter(&mut self, state: ServerState, problem: Option<Problem>, now: Time) {
        self.log_recovery |= problem.as_ref().is_some_and(|problem| self.log.warn(problem));
        self.server.problem = problem;
        if self.server.state != state {
            (self.server.state, self.server.since) = (state, now);
        }
        if state == ServerState::Connected && std::mem::take(&mut self.log_recovery) {
            let ServerHealth { name, security, on_standby, .. } = &self.server;
            let place = if *on_standby { " to the standby" } else { "" };
            tracing::info!(
                "server {name}: connected{place}, with security {}",
                security.as_deref().unwrap_or_default()
            );
        }
    }

    /// Its cost does not depend on the number of tags, unless their problems have changed.
    pub fn publish(&mut self, state: &mut SubscriptionState, now: Time) {
        if std::mem::take(&mut state.due.tag_health) || self.tag_faults_listed.elapsed() > REFRESH_TAG_FAULTS
        {
            (self.tag_faults, self.tag_faults_listed) = (Arc::new(state.tag_faults(now)), Instant::now());
            self.item_warnings = state.item_warnings();
        }
        let is_slow = self.subscribing_since.is_some_and(|since| since.elapsed() > SLOW_SUBSCRIBING);
        let background = [&self.metadata_warning, &self.conditions_warning, &self.backfill_warning];
        let lasting =
            self.item_warnings.iter().chain(&self.session_warnings).chain(background.into_iter().flatten());
        let passing = state.timing_warnings().chain(is_slow.then(|| state.unsubscribed_warning()).flatten());
        let server = ServerHealth {
            warnings: lasting.cloned().chain(passing).collect(),
            clock_skew_seconds: state.skew.millis().map(|millis| millis as f64 / 1000.0),
            counters: state.counters,
            ..self.server.clone()
        };
        let snapshot =
            HealthSnapshot { server, tag_faults: self.tag_faults.clone(), live: self.live.clone() };
        self.snapshots.send_replace(Arc::new(snapshot));
    }
}
