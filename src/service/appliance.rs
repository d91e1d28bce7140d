//! The parts that a command works with, each opened when first needed.

use std::sync::{Arc, OnceLock};

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::Mutex;
use tagbridge_collect::Collector;
use tagbridge_core::clock::Clock;
use tagbridge_core::series::Time;
use tagbridge_gateway::link::Edge;
use tagbridge_history::History;
use tagbridge_history::alarms::AlarmLog;
use tagbridge_model::Model;
use tagbridge_model::config::Config;
use tagbridge_tools::access::AuditLog;
use tagbridge_tools::events::EventLog;
use tagbridge_tools::tasks::Tasks;
use tagbridge_tools::{CollectionHealth, Stores, Toolbox};
use tokio::runtime::{Handle, Runtime};

use super::discovery::DiscoveryStatus;

/// The service opens every part before it shares this. A command that works alone opens only what it uses.
pub struct Appliance {
    pub(super) config: ArcSwap<Config>,
    clock: Clock,
    pub(super) running_since: Option<Time>,
    pub(super) edge: ArcSwapOption<Edge>,
    /// Why the last reload was refused. While it is set, the files on disk differ from what is running.
    pub(super) refused_reload: Mutex<Option<String>>,
    pub(super) discovery_status: Arc<DiscoveryStatus>,
    pub(super) model: OnceLock<ArcSwap<Model>>,
    history: OnceLock<History>,
    alarms: OnceLock<AlarmLog>,
    audit: OnceLock<AuditLog>,
    toolbox: OnceLock<Arc<Toolbox>>,
    pub(super) collector: OnceLock<Collector>,
    runtime: OnceLock<(Handle, Option<Runtime>)>,
}

fn once<T>(cell: &OnceLock<T>, open: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<&T> {
    if let Some(part) = cell.get() {
        return Ok(part);
    }
    let part = open()?;
    Ok(cell.get_or_init(|| part))
}

impl Appliance {
    /// For a command that holds the folder's lock.
    pub(super) fn direct(config: Config) -> Appliance {
        Appliance::new(config, false)
    }

    /// For the service. Call it inside the runtime.
    pub(super) fn live(config: Config) -> Appliance {
        let appliance = Appliance::new(config, true);
        appliance.runtime.get_or_init(|| (Handle::current(), None));
        appliance
    }

    fn new(config: Config, is_live: bool) -> Appliance {
        let clock = Clock::system();
        Appliance {
            config: ArcSwap::from_pointee(config),
            running_since: is_live.then(|| clock.now()),
            clock,
            edge: ArcSwapOption::empty(),
            refused_reload: Mutex::default(),
            discovery_status: Arc::default(),
            model: OnceLock::new(),
            history: OnceLock::new(),
            alarms: OnceLock::new(),
            audit: OnceLock::new(),
            toolbox: OnceLock::new(),
            collector: OnceLock::new(),
            runtime: OnceLock::new(),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The model, completed with the units and ranges that servers have published.
    pub fn model(&self) -> anyhow::Result<Arc<Model>> {
        let load = || {
            let config = self.config();
            Ok(ArcSwap::new(filled_in(
                &Arc::new(config.load_model()?),
                &tagbridge_collect::stored_metadata(&config.data_dir),
            )))
        };
        Ok(once(&self.model, load)?.load_full())
    }

    pub fn history(&self) -> anyhow::Result<&History> {
        once(&self.history, || {
            let (config, model) = (self.config(), self.model()?);
            let history = History::open(
                &config.data_dir,
                &config.history,
                self.clock.clone(),
                &model,
                self.running_since.is_some(),
            )?;
            history.set_summariser(super::summaries::summariser(model));
            Ok(history)
        })
    }

    pub fn alarms(&self) -> anyhow::Result<&AlarmLog> {
        once(&self.alarms, || AlarmLog::open(&self.config().data_dir))
    }

    pub fn audit(&self) -> anyhow::Result<&AuditLog> {
        once(&self.audit, || {
            let config = self.config();
            Ok(AuditLog::open(&config.data_dir, &config.audit, self.clock.clone())?)
        })
    }

    pub fn toolbox(&self) -> anyhow::Result<&Arc<Toolbox>> {
        once(&self.toolbox, || {
            let stores = Stores {
                clock: self.clock.clone(),
                history: self.history()?.read_only(),
                alarms: self.alarms()?.clone(),
                audit: self.audit()?.clone(),
                events: EventLog::new(&self.config().data_dir, self.config().events.clone()),
                tasks: Tasks::new(&self.config().data_dir),
                outbox: tagbridge_tools::outbox::Outbox::new(&self.config(), self.clock.clone()),
                collection: self.collector().map(health_of),
                status_name: tagbridge_opcua::status_name,
            };
            Ok(Arc::new(Toolbox::new(&self.config(), self.model()?, stores)))
        })
    }

    /// `None` unless this is the running service.
    pub fn collector(&self) -> Option<&Collector> {
        self.collector.get()
    }

    /// For a command to block on.
    pub fn runtime(&self) -> anyhow::Result<&Handle> {
        let start = || {
            let runtime =
                tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
            Ok((runtime.handle().clone(), Some(runtime)))
        };
        Ok(&once(&self.runtime, start)?.0)
    }

    /// The part of the service, if any, that has panicked and that only a restart brings back.
    pub(super) fn failed_part(&self) -> Option<&'static str> {
        let parts = [
            ("history", self.history.get().is_some_and(History::has_failed)),
            ("the collector", self.collector.get().is_some_and(Collector::has_failed)),
            ("the audit log", self.audit.get().is_some_and(AuditLog::has_failed)),
            ("the link", self.edge.load().as_deref().is_some_and(Edge::has_failed)),
        ];
        parts.into_iter().find_map(|(name, has_failed)| has_failed.then_some(name))
    }

    /// Makes durable what the stores still hold in memory.
    pub(super) fn close(&self) {
        self.history.get().inspect(|history| history.close());
        self.audit.get().inspect(|audit| audit.close());
    }
}

/// Tools get only this health snapshot of the collector.
fn health_of(collector: &Collector) -> CollectionHealth {
    let collector = collector.clone();
    Arc::new(move |model| collector.health(model))
}

/// The same model, not a copy, if the servers have nothing to add.
pub(super) fn filled_in(model: &Arc<Model>, node_metadata: &tagbridge_collect::NodeMetadata) -> Arc<Model> {
    match model.tags().iter().any(|tag| node_metadata.get(tag).is_some()) {
        true => Arc::new(model.filled_in(|tag| node_metadata.get(tag))),
        false => model.clone(),
    }
}
