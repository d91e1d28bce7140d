//! How many Publish requests to keep waiting at a server.
//!
//! A server can send one message for each. Many limit a message to a thousand values, so with only a few requests
//! waiting, the round-trip time would limit the rate of values.

/// Requests beyond one for each subscription, so that the server has one while the next is on its way.
const MIN_SPARE: usize = 2;
/// Republish can recover this many messages after a lost connection.
const MAX_SPARE: usize = 50;

pub struct PublishWindow {
    waiting: usize,
    spare: usize,
    /// Lowered when the server says that it has too many.
    allowed: usize,
    is_paused: bool,
}

impl Default for PublishWindow {
    fn default() -> PublishWindow {
        PublishWindow { waiting: 0, spare: MIN_SPARE, allowed: usize::MAX, is_paused: false }
    }
}

impl PublishWindow {
    /// Returns how many requests to send now, and counts them as waiting.
    pub fn requests_to_send(&mut self, subscriptions: usize) -> usize {
        let wanted = if subscriptions == 0 || self.is_paused {
            0
        } else {
            self.allowed.min(subscriptions + self.spare)
        };
        let missing = wanted.saturating_sub(self.waiting);
        self.waiting += missing;
        missing
    }

    /// A request has been answered or refused.
    pub fn request_ended(&mut self) {
        self.waiting = self.waiting.saturating_sub(1);
    }

    /// Keeps more requests waiting while the server has `more` to send, and fewer once it has not. `after_loss` says
    /// that an earlier response never came, so its request is no longer waiting.
    pub fn adjust_spare(&mut self, more: bool, after_loss: bool) {
        self.spare = if more { self.spare + 1 } else { self.spare - 1 }.clamp(MIN_SPARE, MAX_SPARE);
        if after_loss {
            self.request_ended();
        }
    }

    /// Sends no request until [`Self::resume`], so that a server that refuses them at once is not flooded.
    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    pub fn resume(&mut self) {
        self.is_paused = false;
    }

    /// Call this on BadTooManyPublishRequests. No more requests than are waiting now are kept waiting from then on.
    pub fn lower_limit(&mut self) {
        self.allowed = self.waiting.max(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Answers all that wait, and returns how many are sent next.
    fn round_trip(window: &mut PublishWindow, more: bool) -> usize {
        for _ in 0..window.waiting {
            window.request_ended();
            window.adjust_spare(more, false);
        }
        window.requests_to_send(1)
    }

    #[test]
    fn the_window_doubles_with_each_round_trip_of_a_backlog_and_then_falls_back() {
        let mut window = PublishWindow::default();
        assert_eq!((window.requests_to_send(0), window.requests_to_send(1)), (0, 3));
        assert_eq!([true; 5].map(|more| round_trip(&mut window, more)), [6, 12, 24, 48, 51]);
        assert_eq!(round_trip(&mut window, false), 3);
    }

    #[test]
    fn a_server_that_takes_few_is_not_sent_more_again() {
        let mut window = PublishWindow::default();
        window.requests_to_send(1);
        window.request_ended();
        window.lower_limit();
        assert_eq!((window.requests_to_send(1), round_trip(&mut window, true)), (0, 2));
    }
}
