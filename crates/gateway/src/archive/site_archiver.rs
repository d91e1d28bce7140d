//! Archives one site. It asks for a batch, fetches it, writes it and reports it, until the site has no more.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use serde::Serialize;
use tagbridge_archive::protocol::{
    Batch, LEASE, MAX_BATCH_BYTES, OFFER_PATH, Offer, OfferRequest, PART_PATH, PartRequest, REPORT_PATH,
    Report,
};
use tagbridge_core::backoff::Backoff;
use tagbridge_core::log_limiter::LogLimiter;
use tagbridge_core::text::{printable, shortened};
use tagbridge_tools::access::Caller;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep};

use super::ArchiveStore;
use super::write::SiteWriter;
use crate::link::Sites;

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(500);

pub(super) struct SiteArchiver {
    pub sites: Sites,
    pub site: String,
    pub permits: Arc<Semaphore>,
}

/// The site has no access rule for the archive, or runs a release without an archive. This is not logged as a warning.
#[derive(Debug, thiserror::Error)]
#[error("it sends nothing to the archive, since no access rule there grants export_history to relay:archive")]
struct NotGranted;

impl SiteArchiver {
    /// Ends when the site is offline, or there is no archive any more.
    pub async fn run(self, mut changes: watch::Receiver<Option<Arc<ArchiveStore>>>) {
        let (log, mut failures) = (LogLimiter::default(), 0);
        while self.sites.online().contains(&self.site) {
            let Some(store) = changes.borrow_and_update().clone() else { return };
            let pause = match self.archive_all_batches(&store).await {
                Ok(()) => {
                    log.reset();
                    failures = 0;
                    store.every
                }
                Err(cause) => {
                    let text = printable(&format!("{cause:#}")).into_owned();
                    if log.allows(&shortened(&text, 60)) {
                        if cause.is::<NotGranted>() {
                            tracing::info!(site = self.site, "{text}");
                        } else {
                            tracing::warn!(
                                site = self.site,
                                "archive: {text}. Nothing is lost, and it is tried again"
                            );
                        }
                    }
                    failures += 1;
                    Backoff { first: Duration::from_secs(1), longest: store.every }.after(failures)
                }
            };
            tokio::select! {
                () = sleep(pause) => {}
                Ok(()) = changes.changed() => {}
            }
        }
    }

    async fn archive_all_batches(&self, store: &ArchiveStore) -> Result<()> {
        let request = OfferRequest { archive_id: self.report_failure(None, store.id().await).await? };
        loop {
            match serde_json::from_slice(&self.call_site(OFFER_PATH, &request).await?)? {
                Offer::Nothing => return Ok(()),
                Offer::AskAgain => sleep(ASK_AGAIN_AFTER).await,
                Offer::Batch { lease, bytes } => {
                    self.report_failure(Some(lease), self.transfer(store, lease, bytes).await).await?;
                    self.call_site(REPORT_PATH, &Report::Written { lease }).await?;
                }
            }
        }
    }

    /// Returns `outcome` unchanged. An error is also reported to the site, so that its `status` can show it.
    async fn report_failure<T>(&self, lease: Option<u64>, outcome: Result<T>) -> Result<T> {
        if let Err(cause) = &outcome {
            self.call_site(REPORT_PATH, &Report::Failed { lease, problem: format!("{cause:#}") }).await.ok();
        }
        outcome
    }

    async fn transfer(&self, store: &ArchiveStore, lease: u64, length: usize) -> Result<()> {
        ensure!(length <= MAX_BATCH_BYTES, "the site offers a batch of {length} bytes, which is too large");
        // Each request for a part renews the lease. We count from before the request and the site counts from its
        // arrival, so we always see the lease end before the site does.
        let lease_ends = Mutex::new(Instant::now());
        let part = async |offset: usize| {
            let asked = Instant::now();
            let part = self.call_site(PART_PATH, &PartRequest { lease, offset }).await?;
            *lease_ends.lock() = asked + LEASE;
            anyhow::Ok(part)
        };
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let next = part(bytes.len()).await?;
            ensure!(!next.is_empty(), "the site's batch ended early");
            bytes.extend(&next);
        }
        let write = async {
            let _permit = self.permits.acquire().await?;
            let has_lease = || Instant::now() < *lease_ends.lock();
            SiteWriter { store, site: &self.site, has_lease: &has_lease }.write(Batch::decode(&bytes)?).await
        };
        // A write is never cancelled, because it could then finish after its lock is released. It checks `has_lease`
        // before each file instead. Meanwhile, asking for the empty part at the end of the batch renews the lease.
        let renew = async {
            loop {
                sleep(LEASE / 5).await;
                part(length).await.ok();
            }
        };
        tokio::select! {
            written = write => written,
            never = renew => never,
        }
    }

    async fn call_site(&self, path: &str, message: &impl Serialize) -> Result<Bytes> {
        let request = http::Request::post(path).header(http::header::CONTENT_TYPE, "application/json");
        let response = self
            .sites
            .exchange(&self.site, &Caller::archive(), request.body(serde_json::to_vec(message)?.into())?)
            .await?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Err(NotGranted.into()),
            status => bail!(
                "the site answered {status}: {}",
                shortened(&String::from_utf8_lossy(response.body()), 300)
            ),
        }
    }
}
