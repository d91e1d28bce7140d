//! The status of one connection to the broker, its log lines, and the delay before reconnecting.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tagbridge_core::backoff::Backoff;
use tagbridge_core::series::Time;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::DropReason;
use tagbridge_core::health::Problem;

const BACKOFF: Backoff = Backoff::from_millis(200, 4000);

/// A connection that ends sooner than this counts as a failed attempt.
const MIN_STABLE_TIME: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub broker: String,
    pub connected: bool,
    /// When `connected` last changed.
    pub since: Time,
    pub problem: Option<String>,
    pub connections: u64,
    pub requests: u64,
    pub dropped: BTreeMap<DropReason, u64>,
}

pub(super) fn none_dropped() -> BTreeMap<DropReason, u64> {
    DropReason::ALL.into_iter().map(|why| (why, 0)).collect()
}

/// Counts a dropped message. The log has the first of each kind, then the 2nd, 4th, 8th and so on.
pub(super) fn count(dropped: &mut BTreeMap<DropReason, u64>, site: &str, why: DropReason) {
    let count = dropped.entry(why).or_default();
    *count += 1;
    // A late answer only means that its caller has disconnected, which needs no log line.
    if count.is_power_of_two() && why != DropReason::Late {
        tracing::warn!(
            site,
            reason = why.name(),
            count,
            "dropped a message from the broker: {}",
            why.meaning()
        );
    }
}

fn now() -> Time {
    jiff::Timestamp::now().into()
}

impl Status {
    pub(super) fn new(broker: &str) -> Status {
        let (broker, dropped) = (broker.to_owned(), none_dropped());
        Status { broker, connected: false, since: now(), problem: None, connections: 0, requests: 0, dropped }
    }

    /// Notes that the connection is up. An earlier problem is cleared only if the broker has `refused_nothing` on it.
    pub(super) fn up(&mut self, broker: &str, refused_nothing: bool) {
        if refused_nothing {
            self.problem = None;
        }
        if !self.connected {
            tracing::info!("connected to the broker {broker}");
            (self.broker, self.connected, self.since) = (broker.to_owned(), true, now());
        }
    }

    pub(super) fn down(&mut self, broker: &str, problem: Option<&Problem>) {
        if std::mem::take(&mut self.connected) {
            self.since = now();
        }
        if let Some(problem) = problem {
            self.note_problem(broker, problem);
        }
    }

    /// Logs a problem once, however often it repeats.
    pub(super) fn note_problem(&mut self, broker: &str, problem: &Problem) {
        let text = Some(problem.to_string());
        if self.problem != text {
            tracing::warn!("broker {broker}: {problem}");
            (self.broker, self.problem) = (broker.to_owned(), text);
        }
    }
}

/// The back-off between attempts to connect.
pub(super) struct ReconnectDelay {
    failures: u32,
    last_attempt: Instant,
}

impl Default for ReconnectDelay {
    fn default() -> ReconnectDelay {
        ReconnectDelay { failures: 0, last_attempt: Instant::now() }
    }
}

impl ReconnectDelay {
    /// Waits longer after each failure, but not past a stop or new settings.
    pub async fn pause<T>(&mut self, stop: &CancellationToken, settings: &mut watch::Receiver<T>) {
        self.failures =
            if self.last_attempt.elapsed() >= MIN_STABLE_TIME { 1 } else { self.failures.saturating_add(1) };
        // The jitter keeps all sites from connecting at the same moment when a broker comes back.
        let pause = BACKOFF.after(self.failures).mul_f64(rand::random_range(0.5..1.0));
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            () = stop.cancelled() => {}
            Ok(()) = settings.changed() => {}
        }
        self.last_attempt = Instant::now();
    }
}
