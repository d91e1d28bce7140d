//! How often a caller may call, and how much work runs at once.

use std::collections::{HashMap, HashSet, VecDeque};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota};
use parking_lot::{Condvar, Mutex};
use tagbridge_model::config::Limits;

use super::Caller;

/// Each waiting call holds a thread, and the runtime has 512 for blocking work.
const MAX_WAITING: usize = 256;
const MAX_WAITING_PER_CALLER: usize = 128;
/// This is shorter than the link's deadline, so that the caller gets our refusal and not a timeout.
const MAX_WAIT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Busy {
    #[error(
        "Rate limit: this caller may make {per_second} calls a second. Wait a moment, and ask about a whole \
         area in one call instead of repeating it for each tag."
    )]
    TooOften { per_second: u32, retry_after: Duration },
    #[error("Rate limit: this caller has had its share of the site's audit log for now. Call less often.")]
    AuditShareUsed { retry_after: Duration },
    #[error("Too many calls are running at once. Wait for earlier answers, then try again.")]
    TooMany,
}

impl Busy {
    pub fn retry_after(&self) -> Duration {
        match self {
            Busy::TooOften { retry_after, .. } | Busy::AuditShareUsed { retry_after } => *retry_after,
            Busy::TooMany => Duration::from_secs(1),
        }
    }
}

#[derive(Clone)]
pub struct Limiter(Arc<Mutex<State>>);

/// A concurrency permit, released on drop.
pub struct Permit {
    limiter: Limiter,
    owner: String,
}

struct State {
    limits: Limits,
    rate: DefaultKeyedRateLimiter<String>,
    running: HashMap<String, usize>,
    waiting: VecDeque<Waiter>,
    /// Waiting calls that have been given a permit, and whose threads have not yet woken.
    admitted: HashSet<u64>,
    calls: u64,
}

struct Waiter {
    ticket: u64,
    owner: String,
    wake: Arc<Condvar>,
}

fn rate_limiter(limits: &Limits) -> DefaultKeyedRateLimiter<String> {
    let at_least_one = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
    let quota =
        Quota::per_second(at_least_one(limits.calls_per_second)).allow_burst(at_least_one(limits.burst));
    governor::RateLimiter::keyed(quota)
}

impl Limiter {
    pub fn new(limits: &Limits) -> Limiter {
        Limiter(Arc::new(Mutex::new(State {
            limits: limits.clone(),
            rate: rate_limiter(limits),
            running: HashMap::new(),
            waiting: VecDeque::new(),
            admitted: HashSet::new(),
            calls: 0,
        })))
    }

    pub fn reload(&self, limits: &Limits) {
        let mut state = self.0.lock();
        if state.limits != *limits {
            (state.limits, state.rate) = (limits.clone(), rate_limiter(limits));
            state.admit_waiters();
        }
    }

    /// Blocks until a permit is free. The caller with the least work running goes first.
    pub fn admit(&self, caller: &Caller) -> Result<Permit, Busy> {
        let (owner, mut state) = (caller.owner(), self.0.lock());
        state.calls += 1;
        if state.calls.is_multiple_of(1024) {
            state.rate.retain_recent();
        }
        if let Err(refused) = state.rate.check_key(&owner) {
            let retry_after = refused.wait_time_from(state.rate.clock().now());
            return Err(Busy::TooOften { per_second: state.limits.calls_per_second, retry_after });
        }
        // A caller with no call waiting may join even a full queue, so that many calls from others cannot lock it out.
        let ahead = state.waiting.iter().filter(|waiter| waiter.owner == owner).count();
        let room = if ahead == 0 { MAX_WAITING + MAX_WAITING / 2 } else { MAX_WAITING };
        if ahead >= MAX_WAITING_PER_CALLER || state.waiting.len() >= room {
            return Err(Busy::TooMany);
        }
        let (ticket, wake, deadline) = (state.calls, Arc::new(Condvar::new()), Instant::now() + MAX_WAIT);
        state.waiting.push_back(Waiter { ticket, owner: owner.clone(), wake: wake.clone() });
        state.admit_waiters();
        while !state.admitted.remove(&ticket) {
            if Instant::now() >= deadline {
                state.waiting.retain(|waiter| waiter.ticket != ticket);
                return Err(Busy::TooMany);
            }
            wake.wait_until(&mut state, deadline);
        }
        Ok(Permit { limiter: self.clone(), owner })
    }

    /// How many calls are running, and how many wait.
    pub fn load(&self) -> (usize, usize) {
        let state = self.0.lock();
        (state.running.values().sum(), state.waiting.len())
    }
}

impl State {
    fn admit_waiters(&mut self) {
        while self.running.values().sum::<usize>() < self.limits.concurrent as usize {
            let loads =
                self.waiting.iter().map(|waiter| self.running.get(&waiter.owner).copied().unwrap_or(0));
            let next = loads.enumerate().min_by_key(|&(_, load)| load);
            let next = next.filter(|&(_, load)| load < self.limits.concurrent_per_caller as usize);
            let Some(waiter) = next.and_then(|(index, _)| self.waiting.remove(index)) else { return };
            *self.running.entry(waiter.owner).or_default() += 1;
            self.admitted.insert(waiter.ticket);
            waiter.wake.notify_one();
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.limiter.0.lock();
        let running = state.running.remove(&self.owner).unwrap_or(0);
        if running > 1 {
            state.running.insert(std::mem::take(&mut self.owner), running - 1);
        }
        state.admit_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn until(holds: impl Fn() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(15);
        while !holds() {
            assert!(Instant::now() < deadline);
            std::thread::yield_now();
        }
    }

    #[test]
    fn one_callers_rate_is_not_anothers() {
        let limiter = Limiter::new(&Limits { calls_per_second: 1, burst: 3, ..Limits::default() });
        let looping = Caller::token("gateway");
        assert!((0..3).all(|_| limiter.admit(&looping).is_ok()));
        assert!(matches!(limiter.admit(&looping), Err(Busy::TooOften { .. })));
        assert!(limiter.admit(&Caller::new("token:gateway", Some("ana".into()), Vec::new())).is_ok());
    }

    #[test]
    fn a_newcomer_goes_before_a_busy_callers_backlog() {
        let limiter = Limiter::new(&Limits { concurrent: 2, concurrent_per_caller: 2, ..Limits::default() });
        let looping = Caller::token("looping");
        let other = Caller::token("other");
        let order = Mutex::new(Vec::new());
        let (first, _second) = (limiter.admit(&looping).unwrap(), limiter.admit(&looping).unwrap());
        std::thread::scope(|threads| {
            for (waiting, caller) in [&looping, &looping, &other].into_iter().enumerate() {
                threads.spawn(|| {
                    let _permit = limiter.admit(caller).unwrap();
                    order.lock().push(caller.agent.clone());
                });
                until(|| limiter.load() == (2, waiting + 1));
            }
            drop(first);
        });
        assert_eq!(*order.lock(), ["token:other", "token:looping", "token:looping"]);
    }

    #[test]
    fn a_backlog_is_bounded_and_leaves_places_for_others() {
        let limiter = Limiter::new(&Limits { concurrent_per_caller: 1, ..Limits::default() });
        let looping = Caller::token("looping");
        let held = limiter.admit(&looping).unwrap();
        std::thread::scope(|threads| {
            for _ in 0..MAX_WAITING_PER_CALLER {
                threads.spawn(|| drop(limiter.admit(&looping).unwrap()));
            }
            until(|| limiter.load() == (1, MAX_WAITING_PER_CALLER));
            assert_eq!(limiter.admit(&looping).err(), Some(Busy::TooMany));
            assert!(limiter.admit(&Caller::token("other")).is_ok());
            drop(held);
        });
        assert_eq!(limiter.load(), (0, 0));
    }
}
