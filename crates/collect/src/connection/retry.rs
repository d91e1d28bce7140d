//! When to try a server again.

use std::time::Duration;

use tagbridge_core::backoff::Backoff;
use tagbridge_opcua::session::Step;
use tokio::time::Instant;

/// The pause before items that the server has refused are requested again.
pub const ITEM_PAUSE: Backoff = Backoff::from_millis(2000, 30_000);

/// A session that ends sooner than this counts as a failed attempt.
const MIN_STABLE_SESSION: Duration = Duration::from_secs(10);

/// How an attempt ended.
#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    Closed,
    LeftForPartner,
    Broke {
        after: Duration,
    },
    /// `may_resume` says that the previous session can still be resumed.
    Failed {
        step: Step,
        may_resume: bool,
    },
}

/// Decides which address to try next, and when. Each server of a redundant pair has its own backoff, so neither delays
/// the other.
pub struct Schedule {
    /// The server at `url`, and its standby.
    addresses: [Address; 2],
    preferred: usize,
}

#[derive(Clone, Copy)]
struct Address {
    due: Instant,
    failures: u32,
    refused_logins: u32,
}

impl Schedule {
    pub fn new(now: Instant) -> Schedule {
        Schedule { addresses: [Address { due: now, failures: 0, refused_logins: 0 }; 2], preferred: 0 }
    }

    /// Returns whether the next attempt goes to the standby, and when it is due.
    pub fn next(&self, is_pair: bool) -> (bool, Instant) {
        let (one, other) = (self.preferred, 1 - self.preferred);
        let sooner = if self.addresses[other].due < self.addresses[one].due { other } else { one };
        let at = if is_pair { sooner } else { 0 };
        (at == 1, self.addresses[at].due)
    }

    pub fn record(&mut self, standby: bool, outcome: Outcome, now: Instant) {
        self.preferred = standby.into();
        let address = &mut self.addresses[self.preferred];
        address.failures = match outcome {
            Outcome::Failed { .. } => address.failures.saturating_add(1),
            Outcome::Broke { after } if after < MIN_STABLE_SESSION => address.failures.saturating_add(1),
            _ => 1,
        };
        address.refused_logins = match outcome {
            Outcome::Failed { step, .. } => address.refused_logins + u32::from(step == Step::Login),
            _ => 0,
        };
        let due = now
            + match outcome {
                Outcome::Failed { step: Step::Login, .. } => pause(Step::Login, address.refused_logins),
                Outcome::Failed { may_resume: true, .. } => pause(Step::Tcp, address.failures.min(3)),
                Outcome::Failed { step, .. } => pause(step, address.failures),
                _ => pause(Step::Session, address.failures),
            };
        address.due = due;
        let other = &mut self.addresses[1 - self.preferred];
        match outcome {
            // The address that had the session is tried first, because resuming that session loses nothing.
            Outcome::Closed | Outcome::Broke { .. } => other.due = other.due.max(due),
            Outcome::LeftForPartner => other.due = now,
            Outcome::Failed { .. } => {}
        }
    }

    /// Makes both addresses due at once, because a setting or a credential has changed.
    pub fn retry_now(&mut self, now: Instant) {
        self.addresses.iter_mut().for_each(|address| address.due = now);
    }
}

/// The pause after `failures` failed attempts in a row, the last of which failed at `step`.
pub fn pause(step: Step, failures: u32) -> Duration {
    let backoff = match step {
        // Attempts that fail at these steps put no load on the server, and data must resume promptly when it is back.
        Step::Name | Step::Tcp | Step::Endpoints => Backoff::from_millis(125, 1000),
        Step::Session => Backoff::from_millis(125, 2000),
        // Failures at these steps last until a person corrects them, and each attempt may add a line to the server's
        // log.
        Step::Security | Step::TheirCertificate | Step::OurCertificate => Backoff::from_millis(1000, 5000),
        // Accounts commonly lock after three to five failures within a quarter of an hour.
        Step::Login if failures <= 1 => return Duration::from_secs(300),
        Step::Login => Backoff::from_millis(600_000, 3_600_000),
    };
    backoff.after(failures)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_server_is_tried_every_second_for_ever() {
        assert!(
            [1, 5, 100, u32::MAX]
                .iter()
                .all(|failures| pause(Step::Tcp, *failures) <= Duration::from_secs(1))
        );
    }

    #[test]
    fn a_wrong_password_is_sent_at_most_twice_in_any_quarter_of_an_hour() {
        assert!((1..40).all(|failures| pause(Step::Login, failures) + pause(Step::Login, failures + 1)
            > Duration::from_secs(900)));
    }

    #[test]
    fn a_standby_that_refuses_the_login_does_not_hold_up_its_partner() {
        let now = Instant::now();
        let (mut schedule, failed) = (Schedule::new(now), |step| Outcome::Failed { step, may_resume: false });
        schedule.record(false, Outcome::Broke { after: MIN_STABLE_SESSION }, now);
        let (standby, now) = schedule.next(true);
        assert!(!standby, "the one that had the session comes first");
        schedule.record(false, failed(Step::Tcp), now);
        assert_eq!((schedule.next(true), schedule.next(false).0), ((true, now), false));
        schedule.record(true, failed(Step::Login), now);
        assert!(matches!(schedule.next(true), (false, due) if due - now <= Duration::from_secs(1)));
    }
}
