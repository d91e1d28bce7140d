//! Everything that waits at the appliance for a relay to send on: events for the webhook, drafts for other systems,
//! and requests whose answer a tool call is waiting for.
//!
//! The appliance opens no connection to those systems and has none of their credentials. A relay asks each
//! [`Queue`] for work over the link, makes the request, and reports the result.

pub mod drafts;
mod lease;
mod partner_tasks;
mod protocol;
mod requests;
mod webhook;

use std::time::Instant;

use drafts::DraftStore;
use foldhash::{HashMap, HashSet};
pub(crate) use lease::{LeasedItem, Purpose, QueueState};
use parking_lot::Mutex;
pub(crate) use partner_tasks::PartnerTask;
pub use protocol::{
    Delivery, DeliveryReport, PartnerAnswer, PartnerQuestion, Poll, Queue, Receipt, RecordsAnswer,
    RecordsQuery,
};
use requests::Requests;
use tagbridge_core::clock::Clock;
use tagbridge_history::database::{Database, Format};
use tagbridge_model::config::{Config, DraftKind, Drafts};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::access::Caller;

/// `delivery.db`, which holds the webhook's position and the tasks that partners are working on.
const FORMAT: Format = Format {
    versions: &[
        "CREATE TABLE webhook (cursor TEXT); INSERT INTO webhook VALUES (NULL)",
        "CREATE TABLE rejected_events (id TEXT PRIMARY KEY, attempts INTEGER NOT NULL, tried INTEGER NOT NULL);
         CREATE TABLE partner_tasks (id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, task TEXT NOT NULL)",
    ],
};

/// The SQL condition for a rejected item that is due again: after 10 s, doubling with each attempt up to an hour.
/// `?1` is the present time, and `tried` names the column with the time of the last attempt.
fn is_due_again(tried: &str) -> String {
    format!("abs(?1 - {tried}) >= min(3600000, 5000 << min(attempts, 10))")
}

/// Opens no file until one is needed.
pub struct Outbox {
    pub site: String,
    pub drafts: DraftStore,
    /// Wakes the relays that are waiting for work.
    pub has_work: Notify,
    /// Cancelled when the service stops, which a waiting relay must not delay.
    pub closing: CancellationToken,
    database: Database,
    pub(crate) requests: Requests,
    clock: Clock,
    settings: Mutex<Settings>,
    /// The lease and back-off of each queue of events or drafts. Their items go out one at a time.
    pub(crate) states: HashMap<Queue, Mutex<QueueState>>,
}

struct Settings {
    drafts: Option<Drafts>,
    named_tools: HashSet<String>,
    has_webhook_rule: bool,
    has_events: bool,
    max_requests: usize,
}

#[derive(Clone, Debug, Default)]
pub struct OutboxHealth {
    pub drafts_waiting: u32,
    pub drafts_rejected: u32,
    /// Any agent may read these: they name no asset and no address.
    pub problems: Vec<String>,
}

impl Settings {
    fn of(config: &Config) -> Settings {
        let webhook = Caller::webhook().agent;
        Settings {
            drafts: config.drafts,
            named_tools: config.access.iter().flat_map(|rule| rule.tools.iter().cloned()).collect(),
            has_webhook_rule: config.access.iter().any(|rule| rule.agent == webhook),
            has_events: config.events.is_some(),
            // A call keeps its concurrency permit while it waits, so a slow system must not get all of them.
            max_requests: (config.limits.concurrent as usize).div_ceil(2),
        }
    }
}

impl Outbox {
    pub fn new(config: &Config, clock: Clock) -> Outbox {
        let stored = Queue::all().filter(|queue| !queue.is_request());
        Outbox {
            site: config.site.clone(),
            drafts: DraftStore::new(&config.data_dir, clock.clone()),
            has_work: Notify::new(),
            closing: CancellationToken::new(),
            database: Database::new(config.data_dir.join("delivery.db"), FORMAT),
            requests: Requests::default(),
            clock,
            settings: Mutex::new(Settings::of(config)),
            states: stored.map(|queue| (queue, Mutex::new(QueueState::new(Instant::now())))).collect(),
        }
    }

    pub fn reload(&self, config: &Config) {
        *self.settings.lock() = Settings::of(config);
    }

    /// Whether an access rule names this tool, which is what turns it on.
    pub(crate) fn has_rule_for(&self, tool: &str) -> bool {
        self.settings.lock().named_tools.contains(tool)
    }

    /// The `[drafts]` table, if there is one.
    pub fn draft_settings(&self) -> Option<Drafts> {
        self.settings.lock().drafts
    }

    /// Whether there is a `[drafts]` table, or an access rule names a tool that creates drafts.
    pub fn takes_drafts(&self) -> bool {
        let has_rule_for = |kind: DraftKind| self.has_rule_for(&format!("create_{}_draft", kind.name()));
        self.draft_settings().is_some() || DraftKind::ALL.into_iter().any(has_rule_for)
    }

    pub fn damage_warnings(&self) -> [Option<String>; 2] {
        [self.drafts.damage_warning(), self.database.damage_warning()]
    }

    pub fn health(&self) -> OutboxHealth {
        let mut health = OutboxHealth::default();
        let mut queues_to_check = Vec::new();
        for kind in DraftKind::ALL {
            let Ok(counts) = self.drafts.counts(kind) else {
                health.problems.push("The drafts cannot be read: `tagbridge drafts list` says why.".into());
                break;
            };
            health.drafts_waiting += counts.waiting;
            health.drafts_rejected += counts.rejected;
            let (queue, remedy) = (Queue::Drafts(kind), "`tagbridge drafts list` says which");
            let system = queue.destination();
            if counts.rejected > 0 {
                health.problems.push(format!("T{} has rejected a draft: {remedy}.", &system[1..]));
            }
            if counts.not_followed > 0 {
                health
                    .problems
                    .push(format!("The status of a draft cannot be read from {system}: {remedy}."));
            }
            queues_to_check.extend((counts.waiting > 0).then_some(queue));
        }
        if self.settings.lock().has_webhook_rule {
            queues_to_check.push(Queue::Events);
            if !self.settings.lock().has_events {
                let problem = "A rule is for the webhook, but there are no events: add an [events] table.";
                health.problems.push(problem.into());
            }
            if let Ok(count @ 1..) = self.rejected_events() {
                health.problems.push(format!(
                    "The webhook has rejected {count} of the events. They are tried again, and later ones go ahead."
                ));
            }
        }
        for queue in queues_to_check {
            if let Some(why) = self.states[&queue].lock().problem(Instant::now()) {
                let (item, destination) = (queue.item(), queue.destination());
                health
                    .problems
                    .push(format!("No {item}s are reaching {destination}: {why}. They are kept for it."));
            }
        }
        health
    }
}
