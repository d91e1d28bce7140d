//! `tagbridge relay`: runs the relay with its archive and outbox tasks, and reloads them on SIGHUP.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tagbridge_gateway::archive::{ArchiveStore, Archiver};
use tagbridge_gateway::link::Relay;
use tagbridge_gateway::outbox::{Destinations, Dispatcher};
use tagbridge_model::config::RelayConfig;

use crate::service::{SignalRequest, Supervisor};

#[derive(clap::Args)]
pub struct Args {
    /// The relay's configuration file
    #[arg(long, value_name = "FILE", env = "TAGBRIDGE_CONFIG", default_value = "/etc/tagbridge/relay.toml")]
    config: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    tokio::runtime::Runtime::new()?.block_on(serve(&args.config))?;
    Ok(ExitCode::SUCCESS)
}

fn load(path: &Path) -> anyhow::Result<RelayConfig> {
    let config = RelayConfig::load(path)?;
    config.check_files()?;
    for warning in config.warnings.listed() {
        tracing::warn!("{}", warning.log_line());
    }
    Ok(config)
}

async fn serve(path: &Path) -> anyhow::Result<()> {
    let mut supervisor = Supervisor::new()?;
    let config = load(path)?;
    let destinations = Destinations::read(&config)?;
    let store = ArchiveStore::read(&config)?;
    let relay = Relay::start(&config).await?;
    let archiver = Archiver::start(store, relay.sites());
    let dispatcher = Dispatcher::start(destinations, relay.sites());
    let reload = |config| {
        let destinations = Destinations::read(&config)?;
        let store = ArchiveStore::read(&config)?;
        relay.reload(&config)?;
        dispatcher.reload(destinations);
        archiver.reload(store);
        Ok(())
    };
    tracing::info!(sites = config.sites.len(), "the relay is running");
    while supervisor.next(|| relay.is_alive() && dispatcher.is_alive() && archiver.is_alive()).await
        == SignalRequest::Reload
    {
        match load(path).and_then(reload) {
            Ok(()) => tracing::info!("reloaded the configuration"),
            Err(error) => tracing::error!("reload refused, and nothing has changed: {error:#}"),
        }
    }
    dispatcher.stop().await;
    relay.stop().await;
    Ok(())
}
