//! The appliance's end of the link: it connects to the broker, announces itself and answers requests.

mod answer;
mod connection;

use std::sync::Arc;

use axum::Router;
use parking_lot::Mutex;
use tagbridge_model::config;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::mqtt::Connector;
use super::status::ReconnectDelay;
use super::wire::replay_guard::ReplayGuard;
use super::{Key, Status, keys};

/// `[link]`, with every file that it names already read.
struct Settings {
    connector: Connector,
    keys: Vec<Key>,
}

impl Settings {
    fn read(site: &str, link: &config::Link) -> anyhow::Result<Arc<Settings>> {
        let (connector, keys) = (Connector::new(&link.broker)?, keys::read(site, &link.keys)?);
        Ok(Arc::new(Settings { connector, keys }))
    }
}

pub struct Edge {
    site: String,
    settings: watch::Sender<Arc<Settings>>,
    status: Arc<Mutex<Status>>,
    stop: CancellationToken,
    task: Mutex<Option<JoinHandle<()>>>,
}

impl Edge {
    /// Fails only if a key or certificate file is unusable. An unreachable broker is retried indefinitely, and the
    /// status reports it.
    pub fn start(site: &str, link: &config::Link, router: Router) -> anyhow::Result<Edge> {
        let (settings, changes) = watch::channel(Settings::read(site, link)?);
        let status = Arc::new(Mutex::new(Status::new(&changes.borrow().connector.address)));
        let stop = CancellationToken::new();
        let edge = EdgeTask {
            site: site.to_owned(),
            router,
            guard: ReplayGuard::default(),
            settings: changes,
            status: status.clone(),
            stop: stop.clone(),
        };
        let task = Mutex::new(Some(tokio::spawn(edge.run())));
        Ok(Edge { site: site.to_owned(), settings, status, stop, task })
    }

    /// Reads the keys and certificates as a start would, and connects to nothing.
    pub fn check(site: &str, link: &config::Link) -> anyhow::Result<()> {
        Settings::read(site, link).map(drop)
    }

    /// Whether the link's task has ended before it was told to, which only a panic causes.
    pub fn has_failed(&self) -> bool {
        self.task.lock().as_ref().is_some_and(JoinHandle::is_finished)
    }

    pub fn status(&self) -> Status {
        self.status.lock().clone()
    }

    /// Applies new settings. New keys take effect on the open connection, and only a change of the broker's settings
    /// causes a reconnect.
    pub fn reload(&self, link: &config::Link) -> anyhow::Result<()> {
        self.settings.send_replace(Settings::read(&self.site, link)?);
        Ok(())
    }

    /// Lets calls in progress finish, and tells the relays that the site is offline.
    pub async fn stop(&self) {
        self.stop.cancel();
        let task = self.task.lock().take();
        if let Some(task) = task {
            let _ = task.await;
        }
    }
}

impl Drop for Edge {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// The state of the task that reconnects, which lasts from one connection to the next.
struct EdgeTask {
    site: String,
    router: Router,
    guard: ReplayGuard,
    settings: watch::Receiver<Arc<Settings>>,
    status: Arc<Mutex<Status>>,
    stop: CancellationToken,
}

impl EdgeTask {
    async fn run(mut self) {
        let mut delay = ReconnectDelay::default();
        while !self.stop.is_cancelled() {
            let settings = self.settings.borrow_and_update().clone();
            let outcome = connection::run_connection(&mut self, settings.clone()).await;
            self.status.lock().down(&settings.connector.address, outcome.as_ref().err());
            delay.pause(&self.stop, &mut self.settings).await;
        }
    }
}
