//! A rate limit for log lines and answers that anyone on the network can cause.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

const BURST: NonZeroU32 = NonZeroU32::new(100).unwrap();

/// Admits a burst, and then one a second.
pub struct Throttle {
    limiter: DefaultDirectRateLimiter,
    refused: AtomicU64,
}

impl Default for Throttle {
    fn default() -> Throttle {
        let quota = Quota::per_second(NonZeroU32::MIN).allow_burst(BURST);
        Throttle { limiter: RateLimiter::direct(quota), refused: AtomicU64::new(0) }
    }
}

impl Throttle {
    /// Returns `None` if the rate is exceeded, and otherwise how many were refused since the last that was admitted.
    pub fn admit(&self) -> Option<u64> {
        if self.limiter.check().is_ok() {
            return Some(self.refused.swap(0, Ordering::Relaxed));
        }
        self.refused.fetch_add(1, Ordering::Relaxed);
        None
    }
}
