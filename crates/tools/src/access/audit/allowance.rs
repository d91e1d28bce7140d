//! Limits how fast one caller may fill the log, so that its calls cannot push out everyone else's records.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::record::Outcome;

/// At the allowed rate, one caller takes this long to write `max_size` bytes.
const TIME_TO_FILL_LOG: Duration = Duration::from_secs(7 * 24 * 3600);
/// The burst that a caller may write, expressed as time at that rate. It equals half of `max_size`.
const BURST: Duration = Duration::from_secs(TIME_TO_FILL_LOG.as_secs() / 2);
/// A denial counts this many times, because any valid token can cause denials without any access rule.
const WEIGHT_OF_DENIAL: f64 = 16.0;

/// For each caller, the time by which the allowed rate would have permitted all its writes so far. This is the generic
/// cell rate algorithm.
#[derive(Default)]
pub(super) struct Allowances(HashMap<String, Instant>);

impl Allowances {
    /// Counts a record against its caller. `share` is the record's size as a fraction of `max_size`.
    pub fn charge(&mut self, owner: String, share: f64, outcome: Outcome, now: Instant) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, allowed_at| *allowed_at > now);
        }
        let weight = if outcome == Outcome::Denied { WEIGHT_OF_DENIAL } else { 1.0 };
        let allowed_at = self.0.entry(owner).or_insert(now);
        *allowed_at = now.max(*allowed_at) + TIME_TO_FILL_LOG.mul_f64((share * weight).min(1.0));
    }

    /// How long the caller must wait, if it has used up its burst.
    pub fn wait_needed(&self, owner: &str, now: Instant) -> Option<Duration> {
        self.0.get(owner)?.checked_duration_since(now + BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_may_fill_half_the_log_at_once_but_far_less_with_denials() {
        let (mut allowances, now) = (Allowances::default(), Instant::now());
        let mut records_until_refused = |owner: &str, outcome| {
            let mut records = 0;
            while allowances.wait_needed(owner, now).is_none() {
                allowances.charge(owner.into(), 0.003, outcome, now);
                records += 1;
            }
            records
        };
        assert_eq!(
            (records_until_refused("a", Outcome::Ok), records_until_refused("b", Outcome::Denied)),
            (167, 11)
        );
        let wait = allowances.wait_needed("a", now).unwrap();
        assert_eq!(allowances.wait_needed("a", now + wait + Duration::from_secs(1)), None);
    }
}
