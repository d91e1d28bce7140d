//! How many operations to put in one request, and how long to pause after it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use opcua::types::StatusCode;

/// The limit for a server that states none.
const DEFAULT_LIMIT: usize = 500;
const MAX_LIMIT: usize = 1000;

/// The first request is small, because a controller may take 20 ms for each item and do nothing else meanwhile.
const FIRST_SIZE: usize = 25;
/// Requests are sized to take about this long, but are not made smaller than `MIN_PACED_SIZE` for that reason.
const TARGET_TIME: Duration = Duration::from_secs(2);
const MIN_PACED_SIZE: usize = 10;

#[derive(Debug)]
pub struct BatchSize {
    /// What the server accepts.
    limit: AtomicUsize,
    /// What the server can do in `TARGET_TIME`.
    paced: AtomicUsize,
}

impl BatchSize {
    pub fn new(stated: Option<usize>) -> BatchSize {
        let limit = stated.map_or(DEFAULT_LIMIT, |stated| stated.clamp(1, MAX_LIMIT));
        BatchSize { limit: limit.into(), paced: FIRST_SIZE.into() }
    }

    pub fn get(&self) -> usize {
        self.limit().min(self.paced.load(Ordering::Relaxed))
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Ordering::Relaxed)
    }

    /// Sets the size of the next request from how long one with `count` operations took. The size grows at most
    /// fourfold.
    pub fn record_duration(&self, count: usize, took: Duration) {
        let fitting = (count as f64 * TARGET_TIME.div_duration_f64(took)) as usize;
        if took > TARGET_TIME {
            self.paced.fetch_min(fitting.max(MIN_PACED_SIZE), Ordering::Relaxed);
        } else {
            self.paced.fetch_max(fitting.min(4 * count), Ordering::Relaxed);
        }
    }

    /// Call this when a request with `tried` operations was refused. If the refusal means that the request was too
    /// large, it halves the limit and returns true, so that the caller sends a smaller one.
    pub fn shrink_after_refusal(&self, tried: usize, refusal: StatusCode) -> bool {
        let too_large = [
            StatusCode::BadTooManyOperations,
            StatusCode::BadRequestTooLarge,
            StatusCode::BadResponseTooLarge,
            StatusCode::BadEncodingLimitsExceeded,
            StatusCode::BadTcpMessageTooLarge,
            StatusCode::BadOutOfMemory,
        ];
        let shrinks = tried > 1 && too_large.contains(&refusal);
        if shrinks {
            self.limit.fetch_min(tried / 2, Ordering::Relaxed);
        }
        shrinks
    }
}

/// The pause after a request. It is as long as the request took, up to a second, so that the server has time for other
/// clients.
pub fn pause_after(worked: Duration) -> Duration {
    worked.clamp(Duration::from_millis(5), Duration::from_secs(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_start_small_and_grow_to_what_the_server_does_in_two_seconds() {
        let sizes = |micros_each: u64| {
            let size = BatchSize::new(None);
            [(); 4].map(|()| {
                let count = size.get();
                size.record_duration(count, Duration::from_micros(micros_each * count as u64));
                count
            })
        };
        assert_eq!(
            [100, 25_000, 1_000_000].map(sizes),
            [[25, 100, 400, 500], [25, 80, 80, 80], [25, 10, 10, 10]]
        );
    }

    #[test]
    fn a_batch_halves_on_refusal_down_to_one() {
        let size = BatchSize::new(None);
        let mut tried = Vec::new();
        while size.shrink_after_refusal(size.limit(), StatusCode::BadTooManyOperations) {
            tried.push(size.limit());
        }
        assert_eq!(tried, [250, 125, 62, 31, 15, 7, 3, 1]);
    }

    #[test]
    fn a_stated_limit_holds_and_another_refusal_changes_nothing() {
        let size = BatchSize::new(Some(100));
        assert!(!size.shrink_after_refusal(100, StatusCode::BadUserAccessDenied));
        assert_eq!((size.limit(), BatchSize::new(Some(1 << 30)).limit()), (100, MAX_LIMIT));
    }
}
