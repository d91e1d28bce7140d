//! All servers' connections, as the service sees them.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tagbridge_core::clock::Clock;
use tagbridge_core::health::{Health, Problem, TagProblem, TagProblemKind};
use tagbridge_history::History;
use tagbridge_history::alarms::AlarmLog;
use tagbridge_model::Model;
use tagbridge_model::config::{Config, Security, Server};
use tagbridge_opcua::security::{Authority, Credentials, OwnIdentity};
use tagbridge_opcua::session::ServerTarget;
use tagbridge_opcua::state_files::ServerFiles;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use crate::connection::{Connection, LiveSession, Settings, Stores};
use crate::node_metadata::NodeMetadataCache;
use crate::targets;
use crate::{NodeMetadata, stored_metadata};

/// A handle on the tasks of all servers. It is cheap to clone.
#[derive(Clone)]
pub struct Collector(Arc<Inner>);

struct Inner {
    stores: Stores,
    /// This receiver is never marked as seen, so each clone of it reports every change since the start.
    published: watch::Receiver<Arc<NodeMetadata>>,
    tasks: TaskTracker,
    running: Mutex<Running>,
}

#[derive(Clone, Default)]
struct Running {
    connections: IndexMap<String, Connection>,
    /// The model as it is written, which is compared with what servers publish.
    model: Option<Arc<Model>>,
    /// Our own certificate, if any server needs it.
    own: Option<OwnIdentity>,
}

impl Collector {
    /// Must be called inside tokio, and returns at once. `model` is as it is written, without what servers publish.
    pub fn start(
        config: &Config,
        model: Arc<Model>,
        history: History,
        alarms: AlarmLog,
        clock: Clock,
    ) -> anyhow::Result<Collector> {
        config
            .servers
            .keys()
            .try_for_each(|server| ServerFiles::new(&config.data_dir, server).check_version())?;
        let node_metadata = NodeMetadataCache::new(stored_metadata(&config.data_dir));
        let collector = Collector(Arc::new(Inner {
            published: node_metadata.subscribe(),
            stores: Stores { history, alarms, node_metadata, clock },
            tasks: TaskTracker::new(),
            running: Mutex::default(),
        }));
        collector.start_connections(config, model, &IndexMap::new());
        Ok(collector)
    }

    /// Call it after `History::set_model`. It cannot fail, because [`check_files`] has found bad files beforehand. A
    /// tag that is the same as before keeps its monitored item, and so loses nothing.
    pub async fn reload(&self, config: &Config, model: Arc<Model>) {
        let before = self.0.running.lock().connections.clone();
        for (name, connection) in &before {
            connection.remove_outdated_tags(config.servers.get(name).cloned(), model.clone()).await;
        }
        for (name, connection) in &before {
            match config.servers.get(name) {
                Some(server) => connection.apply_settings(self.settings(config, server, &model)).await,
                None => connection.stop(),
            }
        }
        self.start_connections(config, model, &before);
    }

    /// Starts a task for each configured server that is not in `existing`.
    fn start_connections(&self, config: &Config, model: Arc<Model>, existing: &IndexMap<String, Connection>) {
        let start = |server| {
            let (connection, task) =
                Connection::new(self.settings(config, server, &model), self.0.stores.clone());
            self.0.tasks.spawn(task);
            connection
        };
        let connection = |name, server| existing.get(name).cloned().unwrap_or_else(|| start(server));
        let connections =
            config.servers.iter().map(|(name, server)| (name.clone(), connection(name, server))).collect();
        *self.0.running.lock() = Running {
            connections,
            model: Some(model),
            own: is_secured(config).then(|| targets::own_identity(config)),
        };
    }

    fn settings(&self, config: &Config, server: &Server, model: &Arc<Model>) -> Settings {
        let target = targets::of(config, server, self.0.stores.clock.clone());
        Settings { target, model: model.clone(), keep: config.history.keep }
    }

    /// Checks each session against the pins and our certificate as they are now, and tries refused servers again.
    pub fn certificates_changed(&self) {
        self.0.running.lock().connections.values().for_each(Connection::certificates_changed);
    }

    /// The session that the collector has with the server, at either of its addresses.
    pub(super) fn live_session(&self, server: &str) -> Option<LiveSession> {
        self.0.running.lock().connections.get(server)?.health().live.clone()
    }

    /// The session that the collector has with this address of the server.
    pub(super) fn session_with(&self, target: &ServerTarget) -> Option<LiveSession> {
        let live = self.live_session(&target.server.name);
        live.filter(|live| live.standby == target.standby)
    }

    /// With Reverse Connect, a server may open only one connection at a time, so commands use the collector's session.
    pub(super) fn session_to_share(&self, target: &ServerTarget) -> Option<LiveSession> {
        target.server.reverse_connect.and_then(|_| self.session_with(target))
    }

    /// Whether a server's task has panicked. Only a restart of the service brings it back.
    pub fn has_failed(&self) -> bool {
        self.0.running.lock().connections.values().any(Connection::has_failed)
    }

    /// Closes the sessions.
    pub async fn stop(&self) {
        std::mem::take(&mut self.0.running.lock().connections).values().for_each(Connection::stop);
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }

    /// The health of the servers alone. Unlike [`Self::health`], its cost does not depend on the number of tags.
    pub fn server_health(&self) -> Health {
        let servers =
            self.0.running.lock().connections.values().map(|it| it.health().server.clone()).collect();
        Health { servers, ..Health::default() }
    }

    /// Built from the snapshots that the servers' tasks publish, so it never holds up collection. Tag positions are
    /// those of `model`.
    pub fn health(&self, model: &Model) -> Health {
        let (running, now) = (self.0.running.lock().clone(), self.0.stores.clock.now());
        let mut health = Health::default();
        for snapshot in running.connections.values().map(Connection::health) {
            health.servers.push(snapshot.server.clone());
            health.tag_problems.extend(snapshot.tag_faults.iter().filter_map(|fault| fault.describe(model)));
        }
        let node_metadata = self.0.stores.node_metadata.current();
        for written in running.model.iter().flat_map(|model| model.tags()) {
            for message in node_metadata.disagreements(written) {
                let tag = model.lookup(&written.asset_id, &written.name);
                health.tag_problems.extend(tag.map(|tag| TagProblem {
                    tag: tag.ix,
                    kind: TagProblemKind::Disagreement,
                    message,
                }));
            }
        }
        health.tag_problems.sort_by_key(|problem| (problem.tag, problem.kind));
        if let Some(own) = running.own {
            health.certificate_expires = own.certificate().map(|ours| ours.expires());
            health.warnings.extend(own.expiry_warning(now));
        }
        health
    }

    /// A receiver of what servers publish. It reports a change if there has been any since the start, however long ago.
    pub fn published(&self) -> watch::Receiver<Arc<NodeMetadata>> {
        self.0.published.clone()
    }

    /// The service must call this when history and the tools have the model as filled in from `node_metadata`. Values
    /// whose unit has changed wait for it.
    pub fn metadata_applied(&self, node_metadata: &NodeMetadata) {
        self.0.stores.node_metadata.mark_applied(node_metadata);
    }
}

fn is_secured(config: &Config) -> bool {
    config.servers.values().any(|server| server.security != Security::None)
}

/// Reads every password, certificate and key that the servers' sections name.
pub fn check_files(config: &Config) -> Result<(), Problem> {
    if config.opcua.is_some() {
        targets::own_identity(config).load(Default::default())?;
    }
    config.servers.values().try_for_each(|server| {
        let read = Credentials::load(&server.login).and_then(|_| Authority::load(server));
        read.map(drop).map_err(|problem| problem.of_server(&server.name))
    })
}
