//! The service from start to stop.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use arc_swap::ArcSwap;
use tagbridge_collect::Collector;
use tagbridge_history::History;
use tagbridge_model::Model;
use tagbridge_tools::events::Watcher;
use tracing::{error, info, warn};

use super::appliance::filled_in;
use super::discovery::{Discovery, NewObjects};
use super::frontends::Frontends;
use super::setup::Setup;
use super::{Appliance, Folder, SignalRequest, Supervisor, control, retention};

/// Collecting and answering wait on sockets; the heavy work has threads of its own.
const MAX_WORKERS: usize = 2;

/// Runs until SIGTERM or SIGINT. `on_ready` gets the address of `[http]`, and must not block.
pub fn run(
    config_file: &Path,
    on_ready: impl FnOnce(&Arc<Appliance>, Option<SocketAddr>),
) -> anyhow::Result<()> {
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut supervisor = Supervisor::new()?;
        let setup = Setup::load(config_file)?;
        let mut folder = Folder::open(&setup.config.data_dir)?;
        folder.lock_for_service()?;
        let mut service = Service::start(setup).await?;
        let commands = control::listen(&folder, service.appliance.clone(), super::commands::all());
        if commands.is_ok() {
            on_ready(&service.appliance, service.frontends.http_address());
            service.serve(&mut supervisor).await;
        }
        let closed = commands.map(|commands| commands.abort());
        service.stop().await;
        closed.map(|()| folder)
    });
    // The folder's lock outlasts any command that is still being carried out.
    runtime.shutdown_timeout(Duration::from_secs(2));
    outcome.map(drop)
}

/// Moves stored alarms and events to the ids that `renamed_from` gives them.
fn follow_renames(appliance: &Appliance, model: &Model) -> anyhow::Result<()> {
    let stores = appliance.toolbox()?.stores();
    // A full disk must not stop the service. Readers follow `renamed_from` themselves for as long as it is declared.
    for cause in [stores.alarms.follow_renames(model), stores.events.follow_renames(model)]
        .into_iter()
        .filter_map(Result::err)
    {
        warn!(
            "cannot update asset ids in stored alarms or events. Keep any `renamed_from`, and reload: {cause:#}"
        );
    }
    Ok(())
}

struct Service {
    appliance: Arc<Appliance>,
    /// The model as written in its files, without the units and ranges that servers publish.
    written: Arc<Model>,
    collector: Collector,
    frontends: Frontends,
    watcher: Watcher,
    discovery: Discovery,
}

impl Service {
    async fn start(Setup { config, model: written, authenticator }: Setup) -> anyhow::Result<Service> {
        let model = filled_in(&written, &tagbridge_collect::stored_metadata(&config.data_dir));
        let appliance = Arc::new(Appliance::live(config));
        appliance.model.get_or_init(|| ArcSwap::new(model));
        let (history, alarms) = (appliance.history()?.clone(), appliance.alarms()?.clone());
        retention::apply_limits(&appliance)?;
        // These clock steps happened while history was opened. Each server's task applies the later ones.
        for step in appliance.clock().steps_after(0).into_iter().filter(|step| step.wrong_since.is_some()) {
            let config = appliance.config();
            if let Err(cause) =
                config.servers.values().try_for_each(|server| alarms.follow_clock_step(&server.name, step))
            {
                warn!("alarms keep the times that a wrong clock gave them: {cause:#}");
            }
        }
        let collector = Collector::start(
            &appliance.config(),
            written.clone(),
            history,
            alarms,
            appliance.clock().clone(),
        )?;
        appliance.collector.get_or_init(|| collector.clone());
        follow_renames(&appliance, &written)?;
        appliance.toolbox()?.reload_archive(appliance.config().archive);
        let watcher = appliance.toolbox()?.watch_for_events({
            let collector = collector.clone();
            Arc::new(move |_| collector.server_health())
        })?;
        appliance.toolbox()?.resume_tasks();
        match Frontends::open(&appliance, authenticator).await {
            Ok(frontends) => {
                let discovery = Discovery::start(
                    &appliance.config(),
                    written.clone(),
                    &collector,
                    &appliance.discovery_status,
                );
                Ok(Service { appliance, written, collector, frontends, watcher, discovery })
            }
            Err(cause) => {
                watcher.stop();
                collector.stop().await;
                appliance.close();
                Err(cause)
            }
        }
    }

    async fn serve(&mut self, supervisor: &mut Supervisor) {
        let (site, tags) = (self.appliance.config().site.clone(), self.written.tags().len());
        info!("tagbridge {} is running for site {site}, with {tags} tags", tagbridge_core::VERSION);
        let mut published = self.collector.published();
        loop {
            let outcome = tokio::select! {
                demand = supervisor.next(|| self.is_progressing()) => match demand {
                    SignalRequest::Stop => return,
                    SignalRequest::Reload => self.reload().await,
                },
                Ok(()) = published.changed() => self.take_model(),
                Some(found) = self.discovery.next() => self.add_objects(found).await,
            };
            if let Err(cause) = outcome {
                error!("{cause:#}");
            }
        }
    }

    fn is_progressing(&self) -> bool {
        self.frontends.is_alive()
            && self.appliance.failed_part().is_none()
            && self.appliance.history().is_ok_and(History::is_progressing)
    }

    async fn reload(&mut self) -> anyhow::Result<()> {
        let outcome = self.try_reload().await.map_err(|cause| format!("{cause:#}"));
        *self.appliance.refused_reload.lock() = outcome.as_ref().err().cloned();
        // The memory that reading the model took goes back to the system now, and not some seconds later.
        mimalloc::collect(true);
        let recorded = self.appliance.audit()?.record_reload(outcome.clone());
        match outcome {
            Ok(changes) => info!("reloaded: {changes}"),
            Err(why) => {
                let why: Vec<_> = why.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
                warn!("reload refused, so nothing has changed: {}", why.join(" | "));
            }
        }
        Ok(recorded?)
    }

    /// Every step that can fail comes before the first change, so a refused reload changes nothing.
    async fn try_reload(&mut self) -> anyhow::Result<serde_json::Value> {
        let before = self.appliance.config();
        let setup = tokio::task::block_in_place(|| Setup::load(&before.path))?;
        if (&setup.config.site, &setup.config.data_dir) != (&before.site, &before.data_dir) {
            bail!("`site` and `data_dir` change only with a restart");
        }
        let changes = setup.changes_from(&before, &self.written);
        let Setup { config, model, authenticator } = setup;
        let frontends = self.frontends.prepare(&config, authenticator).await?;

        self.appliance.audit()?.reload(&config.audit);
        self.appliance.config.store(Arc::new(config));
        retention::apply_limits(&self.appliance)?;
        // This is done with the old model too, because a row may have been stored under a former id while that model
        // was loading.
        let earlier = std::mem::replace(&mut self.written, model);
        tokio::task::block_in_place(|| {
            [&earlier, &self.written].into_iter().try_for_each(|model| follow_renames(&self.appliance, model))
        })?;
        self.take_model()?;
        self.collector.reload(&self.appliance.config(), self.written.clone()).await;
        self.discovery = Discovery::start(
            &self.appliance.config(),
            self.written.clone(),
            &self.collector,
            &self.appliance.discovery_status,
        );
        self.frontends.apply(frontends).await;
        Ok(changes)
    }

    /// Adds an asset for each object that a type's `match` has found.
    async fn add_objects(&mut self, found: NewObjects) -> anyhow::Result<()> {
        let Some(model) = tokio::task::block_in_place(|| {
            super::new_objects::record(&self.appliance, &self.written, &found)
        }) else {
            return Ok(());
        };
        self.written = Arc::new(model);
        self.take_model()?;
        self.collector.reload(&self.appliance.config(), self.written.clone()).await;
        self.discovery.set_model(self.written.clone());
        Ok(())
    }

    /// Gives history and the tools the model as written, filled in with what servers have published.
    fn take_model(&self) -> anyhow::Result<()> {
        let node_metadata = self.collector.published().borrow().clone();
        tokio::task::block_in_place(|| {
            let model = filled_in(&self.written, &node_metadata);
            if let Some(conflict) = model.tags().iter().find_map(|tag| tag.formula_conflict()) {
                warn!("{conflict} get_data_health lists all such tags.");
            }
            self.appliance.history()?.set_model(&model);
            self.appliance.history()?.set_summariser(super::summaries::summariser(model.clone()));
            self.appliance.toolbox()?.reload(&self.appliance.config(), model.clone());
            self.appliance.model.get().inspect(|held| held.store(model));
            self.collector.metadata_applied(&node_metadata);
            Ok(())
        })
    }

    async fn stop(self) {
        drop(self.discovery);
        tokio::task::block_in_place(|| self.watcher.stop());
        tokio::join!(self.frontends.close(), self.collector.stop());
        tokio::task::block_in_place(|| self.appliance.close());
        info!("stopped");
    }
}
