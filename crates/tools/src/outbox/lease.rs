//! One queue's lease and back-off. They are kept at the appliance, so any number of relays act as one.
//!
//! A restart forgets both. At worst an item then goes out once more, under the same id.

use std::time::{Duration, Instant};

use tagbridge_core::backoff::Backoff;

use crate::access::TraceId;

const BACKOFF: Backoff = Backoff::from_millis(1000, 60_000);
/// The limit on what a destination may ask for with `Retry-After`.
pub(super) const MAX_RETRY_AFTER: Duration = Duration::from_secs(900);
const MAX_LEASE: Duration = Duration::from_secs(180);
/// A relay that is set up for the queue asks about every 20 s. After this long, health says that none is.
const NO_RELAY_AFTER: Duration = Duration::from_secs(120);

/// Why an item was leased, which decides what its receipt changes.
#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    /// Holds the cursor after the event.
    NewEvent(String),
    RejectedEvent,
    CreateDraft,
    /// Holds the system's id for the draft.
    FollowDraft(String),
}

/// What is remembered of an item while a relay holds its lease.
#[derive(Clone, Debug, PartialEq)]
pub struct LeasedItem {
    pub id: String,
    pub asset_id: Option<String>,
    pub trace_id: TraceId,
    pub purpose: Purpose,
}

pub struct QueueState {
    leased: Option<(u64, LeasedItem)>,
    blocked_until: Instant,
    /// How many attempts in a row have failed.
    pub failures: u32,
    problem: Option<String>,
    polled_at: Instant,
}

impl QueueState {
    pub fn new(now: Instant) -> QueueState {
        QueueState { leased: None, blocked_until: now, failures: 0, problem: None, polled_at: now }
    }

    /// Records that a relay has polled the queue, and returns whether it may lease an item now.
    pub fn poll(&mut self, now: Instant) -> bool {
        self.polled_at = now;
        now >= self.blocked_until
    }

    pub fn lease(&mut self, item: LeasedItem, now: Instant, length: Duration) -> u64 {
        self.blocked_until = now + length.min(MAX_LEASE);
        self.leased.insert((rand::random(), item)).0
    }

    /// Returns the leased item, or `None` if a newer lease has replaced this one.
    pub fn end_lease(&mut self, lease: u64) -> Option<LeasedItem> {
        self.leased.take_if(|(held, _)| *held == lease).map(|(_, item)| item)
    }

    /// Returns whether the queue had been failing.
    pub fn succeeded(&mut self, now: Instant) -> bool {
        (self.blocked_until, self.failures) = (now, 0);
        self.problem.take().is_some()
    }

    /// Returns whether the problem differs from the last one.
    pub fn failed(&mut self, now: Instant, why: &str, retry_after: Option<Duration>) -> bool {
        self.failures = self.failures.saturating_add(1);
        // The jitter keeps a hundred sites from all retrying in the same second.
        let pause = BACKOFF.after(self.failures).mul_f64(rand::random_range(0.75..=1.0));
        self.blocked_until = now + pause.max(retry_after.unwrap_or_default().min(MAX_RETRY_AFTER));
        self.problem.replace(why.into()).is_none_or(|before| before != why)
    }

    /// Lets the next item go at once, without counting a success or a failure.
    pub fn unblock(&mut self, now: Instant) {
        self.blocked_until = now;
    }

    /// Why items are not getting through.
    pub fn problem(&self, now: Instant) -> Option<&str> {
        match now.duration_since(self.polled_at) > NO_RELAY_AFTER {
            true => Some("no relay is asking for them"),
            false => self.problem.as_deref(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_lease_keeps_other_relays_out_until_it_ends() {
        let start = Instant::now();
        let item = LeasedItem {
            id: "a".into(),
            asset_id: None,
            trace_id: TraceId::new(),
            purpose: Purpose::CreateDraft,
        };
        let mut state = QueueState::new(start);
        let first = state.lease(item.clone(), start, SECOND * 15);
        assert!(!state.poll(start + SECOND * 14) && state.poll(start + SECOND * 15));
        let second = state.lease(item.clone(), start + SECOND * 15, SECOND * 15);
        assert_eq!(
            (state.end_lease(first), state.end_lease(second), state.end_lease(second)),
            (None, Some(item), None)
        );
    }

    #[test]
    fn pauses_double_up_to_a_minute_and_end_with_a_success() {
        let now = Instant::now();
        let mut state = QueueState::new(now);
        for (failure, most) in [1, 2, 4, 8, 16, 32, 60, 60].into_iter().enumerate() {
            assert_eq!(state.failed(now, "it answered 503", None), failure == 0);
            assert!(!state.poll(now + SECOND * most / 2) && state.poll(now + SECOND * most));
        }
        state.failed(now, "it answered 429", Some(SECOND * 300));
        assert!(!state.poll(now + SECOND * 299));
        assert!(state.succeeded(now) && state.poll(now));
        assert_eq!((state.problem(now), state.problem(now + SECOND * 121).is_some()), (None, true));
    }
}
