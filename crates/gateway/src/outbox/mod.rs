//! Serves each site's outbox from a relay: events to the webhook, drafts and queries to other systems, and
//! questions to partners. The relay stores nothing. It holds the addresses and credentials; the sites hold the items.

mod drafts;
mod endpoint;
mod partner;
mod records;
mod system;
mod webhook;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use endpoint::Failure;
use partner::Partners;
use system::SystemClient;
use tagbridge_core::log_limiter::LogLimiter;
use tagbridge_core::text::shortened;
use tagbridge_model::config::{DraftRequests, RecordsRequest, RelayConfig};
use tagbridge_model::toml_file::Problems;
use tagbridge_tools::outbox::{Delivery, Queue, Receipt};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use webhook::WebhookClient;
use worker::Worker;

use crate::link::Sites;

/// How long a stop waits for a post that is under way. One that is cut off is sent again when its lease ends.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// The limit on a request for which a tool call is waiting, whatever the configured timeout.
const MAX_REQUEST_TIME: Duration = Duration::from_secs(20);

/// The configured destinations, with their secrets read.
pub struct Destinations {
    webhook: Option<WebhookClient>,
    systems: Vec<SystemClient>,
    partners: Partners,
    /// How long one `wait` may last. It is well within the link's deadline.
    max_wait: Duration,
    log: LogLimiter,
}

/// What handles one queue of one site.
#[derive(Clone, Copy)]
enum Handler<'a> {
    Webhook(&'a WebhookClient),
    Drafts(&'a SystemClient, &'a DraftRequests),
    Records(&'a SystemClient, &'a RecordsRequest),
    Partners(&'a Partners),
}

impl Destinations {
    pub fn read(config: &RelayConfig) -> Result<Destinations, Problems> {
        let read = || -> anyhow::Result<Destinations> {
            Ok(Destinations {
                webhook: config.webhook.as_ref().map(WebhookClient::new).transpose()?,
                systems: config.systems.iter().map(SystemClient::new).collect::<Result<_, _>>()?,
                partners: Partners::new(&config.partners)?,
                max_wait: (config.link.deadline / 2).min(Duration::from_secs(20)),
                log: LogLimiter::default(),
            })
        };
        read().map_err(|cause| Problems::in_file_named_by(&config.path, cause))
    }

    fn handler(&self, site: &str, queue: Queue) -> Option<Handler<'_>> {
        fn of_kind<K: PartialEq, T>(entries: &[(K, T)], kind: K) -> Option<&T> {
            entries.iter().find(|(its, _)| *its == kind).map(|(_, entry)| entry)
        }
        let mut systems = self.systems.iter().filter(|system| system.settings.serves(site));
        match queue {
            Queue::Events => self.webhook.as_ref().map(Handler::Webhook),
            Queue::Drafts(kind) => {
                systems.find_map(|it| Some(Handler::Drafts(it, of_kind(&it.settings.drafts, kind)?)))
            }
            Queue::Records(kind) => {
                systems.find_map(|it| Some(Handler::Records(it, of_kind(&it.settings.records, kind)?)))
            }
            Queue::Partners => (!self.partners.is_empty()).then_some(Handler::Partners(&self.partners)),
        }
    }

    /// Makes the requests for one item, all within the handler's timeout, and logs a failure.
    async fn deliver(&self, handler: Handler<'_>, site: &str, queue: Queue, item: &Delivery) -> Receipt {
        let requests = async {
            match handler {
                Handler::Webhook(webhook) => webhook.post(site, item).await,
                Handler::Drafts(system, requests) => drafts::deliver(system, requests, site, item).await,
                Handler::Records(system, request) => records::read(system, request, site, item).await,
                Handler::Partners(partners) => partners.ask(item).await,
            }
        };
        let timeout = handler.timeout();
        let outcome =
            tokio::time::timeout(timeout, requests).await.unwrap_or_else(|_| Err(Failure::timed_out()));
        outcome.unwrap_or_else(|mut failure| {
            if failure.may_take_effect {
                failure.retry_after = failure.retry_after.max(handler.wait_after_unknown_outcome());
            }
            let summary = format!("a request to {} failed: {}", queue.destination(), failure.why);
            if self.log.allows(&format!("{site} {summary}")) {
                let (id, detail) = (shortened(&item.id, 80), shortened(&failure.detail, 300));
                tracing::warn!(site, %id, trace_id = %item.trace_id, "{summary}: {detail}");
            }
            failure.into_receipt()
        })
    }
}

impl Handler<'_> {
    fn timeout(&self) -> Duration {
        match self {
            Handler::Webhook(webhook) => webhook.endpoint.timeout,
            Handler::Drafts(system, _) => system.endpoint.timeout,
            Handler::Records(system, _) => system.endpoint.timeout.min(MAX_REQUEST_TIME),
            Handler::Partners(_) => MAX_REQUEST_TIME,
        }
    }

    /// How long to wait before retrying a request whose outcome is unknown. The system may still be creating the
    /// record, and `find` would not see it yet.
    fn wait_after_unknown_outcome(&self) -> Option<Duration> {
        matches!(self, Handler::Drafts(_, DraftRequests { find: Some(_), .. })).then(|| 3 * self.timeout())
    }

    /// How often to read a delivered draft's status, if the system has a request for that.
    fn follow_every(&self) -> Option<Duration> {
        match self {
            Handler::Drafts(system, DraftRequests { status: Some(_), .. }) => {
                Some(system.settings.follow_every)
            }
            _ => None,
        }
    }
}

/// Runs one [`Worker`] for each configured queue of each site that is online.
pub struct Dispatcher {
    destinations: watch::Sender<Arc<Destinations>>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Dispatcher {
    pub fn start(destinations: Destinations, sites: Sites) -> Dispatcher {
        let ((destinations, changes), stop) =
            (watch::channel(Arc::new(destinations)), CancellationToken::new());
        Dispatcher { destinations, task: tokio::spawn(run_workers(sites, changes, stop.clone())), stop }
    }

    /// The next item goes to the new destinations.
    pub fn reload(&self, destinations: Destinations) {
        self.destinations.send_replace(Arc::new(destinations));
    }

    /// Returns false if the dispatcher's task has panicked.
    pub fn is_alive(&self) -> bool {
        !self.task.is_finished()
    }

    /// Call this while the link is still up, so that the last post can be reported.
    pub async fn stop(self) {
        self.stop.cancel();
        let _ = tokio::time::timeout(STOP_GRACE, self.task).await;
    }
}

async fn run_workers(
    sites: Sites,
    destinations: watch::Receiver<Arc<Destinations>>,
    stop: CancellationToken,
) {
    let mut workers: HashMap<(String, Queue), JoinHandle<()>> = HashMap::new();
    while stop.run_until_cancelled(tokio::time::sleep(Duration::from_millis(500))).await.is_some() {
        workers.retain(|_, worker| !worker.is_finished());
        let current = destinations.borrow().clone();
        for site in sites.online() {
            for queue in Queue::all().filter(|queue| current.handler(&site, *queue).is_some()) {
                workers.entry((site.clone(), queue)).or_insert_with(|| {
                    let worker =
                        Worker { sites: sites.clone(), site: site.clone(), queue, stop: stop.clone() };
                    tokio::spawn(worker.run(destinations.clone()))
                });
            }
        }
    }
    futures::future::join_all(workers.into_values()).await;
}
