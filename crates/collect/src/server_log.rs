//! Logs a server's faults, each at most once an hour.

use std::sync::Arc;

use tagbridge_core::health::Problem;
use tagbridge_core::log_limiter::LogLimiter;

/// Clones share one limit.
#[derive(Clone)]
pub struct ServerLog(Arc<(String, LogLimiter)>);

impl ServerLog {
    pub fn new(server: &str) -> ServerLog {
        ServerLog(Arc::new((server.to_owned(), LogLimiter::default())))
    }

    /// Returns whether it was logged this time.
    pub fn warn(&self, problem: &Problem) -> bool {
        let (server, limiter) = &*self.0;
        let is_new = limiter.allows(&problem.summary);
        if is_new {
            tracing::warn!("server {server}: {problem}");
        }
        is_new
    }

    pub fn warn_all<'a>(&self, problems: impl IntoIterator<Item = &'a Problem>) {
        for problem in problems {
            self.warn(problem);
        }
    }
}
