//! Serves one queue of one site. It waits for an item, leases it, delivers it, and reports the outcome to the site.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tagbridge_tools::outbox::{Delivery, DeliveryReport, Poll, Queue};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Destinations;
use crate::link::Sites;

/// A lease lasts this much longer than the destination's timeout, to allow for the link's delay in both directions.
const LEASE_MARGIN: Duration = Duration::from_secs(3);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Worker {
    pub sites: Sites,
    pub site: String,
    pub queue: Queue,
    pub stop: CancellationToken,
}

impl Worker {
    /// Ends at any error from the site. The link and the appliance report those themselves.
    pub async fn run(self, destinations: watch::Receiver<Arc<Destinations>>) {
        if let Err(error) = self.serve(destinations).await {
            tracing::debug!(
                "site {}: its queue `{}` cannot be served for now: {error:#}",
                self.site,
                self.queue.name()
            );
            self.stop.run_until_cancelled(tokio::time::sleep(PAUSE_AFTER_ERROR)).await;
        }
    }

    async fn serve(&self, destinations: watch::Receiver<Arc<Destinations>>) -> anyhow::Result<()> {
        while !self.stop.is_cancelled() {
            let destinations = destinations.borrow().clone();
            let Some(handler) = destinations.handler(&self.site, self.queue) else { break };
            let poll = Poll {
                duration: handler.timeout() + LEASE_MARGIN,
                follow_every: handler.follow_every(),
                wait_if_unreported: handler.wait_after_unknown_outcome(),
            };
            match self.call_site("lease", poll).await? {
                // Callers are waiting, so requests run side by side. The site limits how many there are.
                Some(item) if self.queue.is_request() => {
                    drop(tokio::spawn(self.clone().deliver(destinations, item)))
                }
                Some(item) => self.clone().deliver(destinations, item).await?,
                None => {
                    let waiting =
                        self.call_site::<()>("wait", Poll { duration: destinations.max_wait, ..poll });
                    self.stop.run_until_cancelled(waiting).await.transpose()?;
                }
            }
        }
        Ok(())
    }

    async fn deliver(self, destinations: Arc<Destinations>, item: Delivery) -> anyhow::Result<()> {
        let Some(handler) = destinations.handler(&self.site, self.queue) else { return Ok(()) };
        let receipt = destinations.deliver(handler, &self.site, self.queue, &item).await;
        self.call_site("report", DeliveryReport { lease: item.lease, receipt }).await
    }

    async fn call_site<T: DeserializeOwned>(&self, step: &str, message: impl Serialize) -> anyhow::Result<T> {
        let request = http::Request::post(format!("/courier/{}/{step}", self.queue.name()))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(&message)?.into())?;
        let response = self.sites.exchange(&self.site, &self.queue.relay(), request).await?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        Ok(serde_json::from_slice(response.body())?)
    }
}
