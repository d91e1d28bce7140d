//! The gateway's end of the link: an HTTP server that forwards each call to its site.

mod connection;
mod fleet;
mod known_grants;
mod routes;
mod site;
mod sites;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use site::LinkError;
pub use sites::Sites;
use tagbridge_model::config::RelayConfig;
use tagbridge_model::toml_file::Problems;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::mqtt::Connector;
use super::{Key, keys};
use crate::identity::Authenticator;
use crate::serve::Http;

type KeysBySite = BTreeMap<String, Vec<Key>>;

fn read(config: &RelayConfig) -> anyhow::Result<(Arc<Connector>, KeysBySite)> {
    let keys = config.sites.iter().map(|(site, files)| Ok((site.clone(), keys::read(site, files)?)));
    let keys = keys.collect::<anyhow::Result<_>>()?;
    Ok((Arc::new(Connector::new(&config.link.broker)?), keys))
}

pub struct Relay {
    http: Http,
    authenticator: Authenticator,
    sites: Sites,
    connector: watch::Sender<Arc<Connector>>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Relay {
    /// Starts listening at once. The broker is retried indefinitely, and every site is unavailable until it is
    /// connected.
    pub async fn start(config: &RelayConfig) -> anyhow::Result<Relay> {
        let (connector, keys) = read(config)?;
        let authenticator = Authenticator::new(&config.auth)
            .map_err(|cause| Problems::in_file_named_by(&config.path, cause))?;
        let sites = Sites::new(connector.address.clone());
        sites.configure(keys, config.link.deadline);
        let (public, protected) = (routes::public(sites.clone()), routes::protected(sites.clone()));
        let http = Http::start(public, false, &config.http, authenticator.clone(), protected).await?;
        let (connector, changes) = watch::channel(connector);
        let stop = CancellationToken::new();
        let task = tokio::spawn(connection::run_all(sites.clone(), changes, stop.clone()));
        Ok(Relay { http, authenticator, sites, connector, stop, task })
    }

    /// Reads the link's keys and certificates as a start would, and connects to nothing.
    pub fn check(config: &RelayConfig) -> anyhow::Result<()> {
        read(config).map(drop)
    }

    /// Whether the relay's tasks still run, for systemd's watchdog. A lost broker does not count, because a restart
    /// would not help.
    pub fn is_alive(&self) -> bool {
        self.http.is_alive() && !self.task.is_finished() && self.sites.is_responsive()
    }

    pub fn sites(&self) -> Sites {
        self.sites.clone()
    }

    /// Reloads tokens, keys, sites and certificates without losing calls. On an error nothing changes.
    pub fn reload(&self, config: &RelayConfig) -> anyhow::Result<()> {
        let (connector, keys) = read(config)?;
        let http = self.http.prepare(&config.http)?;
        self.authenticator.reload(&config.auth)?;
        self.http.apply(http);
        self.sites.configure(keys, config.link.deadline);
        self.connector.send_replace(connector);
        Ok(())
    }

    /// Lets calls in progress finish.
    pub async fn stop(self) {
        self.http.stop().await;
        self.stop.cancel();
        let _ = self.task.await;
    }
}
