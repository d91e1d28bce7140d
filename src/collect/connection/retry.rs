//! When to try again, and when to say so again. Pure.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::collect::session::Step;

const QUIET_FOR: Duration = Duration::from_secs(3600);

/// The pause after the last of `failures` failed attempts in a row.
pub fn pause(step: Step, failures: u32) -> Duration {
    let doubling = |first: u64, most: u64| {
        Duration::from_millis((first << failures.saturating_sub(1).min(16)).min(most))
    };
    match step {
        // These cost the server nothing, and data must resume promptly when it is back.
        Step::Name | Step::Tcp | Step::Endpoints => doubling(125, 1000),
        Step::Session => doubling(125, 2000),
        // These wait for a person. Each attempt may leave a line in the server's log.
        Step::Security | Step::TheirCertificate | Step::OurCertificate => doubling(1000, 5000),
        // Accounts commonly lock after three to five failures within a quarter of an hour.
        Step::Login if failures <= 1 => Duration::from_secs(300),
        Step::Login => doubling(600_000, 3_600_000),
    }
}

/// The pause before items that the server has refused `rounds` times are tried again.
pub fn item_pause(rounds: u32) -> Duration {
    Duration::from_secs((2 << rounds.min(4)).min(30))
}

/// Lets each message through once an hour, so that neither a lasting fault nor a flapping one fills the log.
#[derive(Default)]
pub struct Hush(HashMap<String, Instant>);

impl Hush {
    pub fn lets_through(&mut self, message: &str, now: Instant) -> bool {
        self.0.retain(|_, said| now - *said < QUIET_FOR);
        // Figures change while the fault stays the same.
        let kind = message.replace(|c: char| c.is_ascii_digit(), "");
        !self.0.contains_key(&kind) && self.0.insert(kind, now).is_none()
    }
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
    fn a_fault_is_logged_again_only_after_an_hour() {
        let (mut hush, start) = (Hush::default(), Instant::now());
        assert!(hush.lets_through("3 s ahead", start) && hush.lets_through("unreachable", start));
        assert!(!hush.lets_through("4 s ahead", start + Duration::from_secs(3599)));
        assert!(hush.lets_through("4 s ahead", start + QUIET_FOR));
    }
}
