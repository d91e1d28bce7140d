//! Keeps a fault that lasts or repeats from filling the log.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const REPEAT_AFTER: Duration = Duration::from_secs(3600);
/// No more than this many different messages are logged in an hour.
const MAX_MESSAGES: usize = 100;

/// Allows each message to be logged once an hour. Messages that differ only in their digits count as the same,
/// because figures change while a fault stays the same.
#[derive(Default)]
pub struct LogLimiter(Mutex<HashMap<String, Instant>>);

impl LogLimiter {
    /// Returns whether to log `message` now.
    pub fn allows(&self, message: &str) -> bool {
        self.allows_at(message, Instant::now())
    }

    /// Forgets what was logged. Call it when the fault is over, so that its return is logged at once.
    pub fn reset(&self) {
        self.0.lock().clear();
    }

    fn allows_at(&self, message: &str, now: Instant) -> bool {
        let mut logged = self.0.lock();
        logged.retain(|_, at| now - *at < REPEAT_AFTER);
        let without_digits = message.replace(|c: char| c.is_ascii_digit(), "");
        let is_new = logged.len() < MAX_MESSAGES && !logged.contains_key(&without_digits);
        if is_new {
            logged.insert(without_digits, now);
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_logged_again_only_after_an_hour() {
        let (limiter, start) = (LogLimiter::default(), Instant::now());
        assert!(limiter.allows_at("3 s ahead", start) && limiter.allows_at("unreachable", start));
        assert!(!limiter.allows_at("4 s ahead", start + Duration::from_secs(3599)));
        assert!(limiter.allows_at("4 s ahead", start + REPEAT_AFTER));
    }

    #[test]
    fn a_flood_of_different_messages_is_cut_off_until_a_reset() {
        let limiter = LogLimiter::default();
        assert_eq!((1..500).filter(|length| limiter.allows(&"x".repeat(*length))).count(), MAX_MESSAGES);
        limiter.reset();
        assert!(limiter.allows("x"));
    }
}
