//! The relay's side of the archive. It fetches batches of history from each site, and writes them as Parquet files. The
//! relay keeps no state, because each site records what it has sent.

mod replace;
mod site_archiver;
mod store;
mod write;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use store::ArchiveStore;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;

use crate::link::Sites;

const CHECK_SITES_EVERY: Duration = Duration::from_millis(500);

/// A batch is held in memory while it is merged into its file, so this bounds the relay's memory.
const MAX_BATCHES_AT_ONCE: usize = 3;

/// Runs the archive's tasks. They may be killed at any moment, because a site sends a batch again until the relay has
/// reported it as written.
pub struct Archiver {
    store: watch::Sender<Option<Arc<ArchiveStore>>>,
    task: JoinHandle<()>,
}

impl Archiver {
    /// Starts the background task, which does nothing while `store` is `None`.
    pub fn start(store: Option<ArchiveStore>, sites: Sites) -> Archiver {
        let (store, changes) = watch::channel(store.map(Arc::new));
        Archiver { store, task: tokio::spawn(serve_sites(sites, changes)) }
    }

    /// Switches to the new store, and asks every site for batches at once.
    pub fn reload(&self, store: Option<ArchiveStore>) {
        self.store.send_replace(store.map(Arc::new));
    }

    pub fn is_alive(&self) -> bool {
        !self.task.is_finished()
    }
}

/// Keeps one task for each site that is online.
async fn serve_sites(sites: Sites, changes: watch::Receiver<Option<Arc<ArchiveStore>>>) {
    let mut tasks: HashMap<String, JoinHandle<()>> = HashMap::new();
    let permits = Arc::new(Semaphore::new(MAX_BATCHES_AT_ONCE));
    loop {
        tasks.retain(|_, task| !task.is_finished());
        for site in sites.online().into_iter().filter(|_| changes.borrow().is_some()) {
            tasks.entry(site.clone()).or_insert_with(|| {
                let archiver =
                    site_archiver::SiteArchiver { sites: sites.clone(), site, permits: permits.clone() };
                tokio::spawn(archiver.run(changes.clone()))
            });
        }
        tokio::time::sleep(CHECK_SITES_EVERY).await;
    }
}
