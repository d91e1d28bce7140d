//! The state of recording in this run, and why it may have stopped.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use tagbridge_core::series::Time;

use super::{Error, QUARTER_HOUR};

/// A quarter hour's journal stays open for at least this many more milliseconds, for samples that arrive late.
const GRACE_MILLIS: i64 = 15_000;

/// Why history cannot be written.
#[derive(Clone, Debug, PartialEq)]
pub enum WriteFailure {
    Full,
    ReadOnly,
    Failing(String),
}

impl WriteFailure {
    pub fn of(error: &Error) -> WriteFailure {
        match error {
            Error::NoSpace { .. } => WriteFailure::Full,
            Error::Disk { cause, .. } => match cause.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => WriteFailure::Full,
                ErrorKind::ReadOnlyFilesystem => WriteFailure::ReadOnly,
                _ => WriteFailure::Failing(cause.to_string()),
            },
            other => WriteFailure::Failing(other.to_string()),
        }
    }
}

/// The state of this run's recording.
pub struct Recording {
    pub fault: Option<WriteFailure>,
    /// Whether any sample arrived while no journal was open.
    pub dropped_samples: bool,
    /// How long the latest commit took.
    pub last_commit: Duration,
    pub last_commit_attempt: Instant,
    /// For how many milliseconds a journal stays open after its quarter hour.
    pub grace: i64,
    /// Whether recording has stopped for good, because the store is closing.
    pub closed: bool,
    /// How many of the clock's steps have been dealt with.
    pub clock_steps: usize,
    /// Whether the last log line about the clock said that the system clock is not being followed.
    pub clock_differs: bool,
    /// When the first journal was opened.
    pub began: Option<Time>,
    pub startup_gap_ended: bool,
}

impl Recording {
    pub fn new() -> Recording {
        Recording {
            fault: None,
            dropped_samples: false,
            last_commit: Duration::ZERO,
            last_commit_attempt: Instant::now(),
            grace: GRACE_MILLIS,
            closed: false,
            clock_steps: 0,
            clock_differs: false,
            began: None,
            startup_gap_ended: false,
        }
    }

    pub fn wait_for_outages(&mut self, late_by: Duration) {
        self.grace = self.grace.max(GRACE_MILLIS + late_by.as_millis().min(QUARTER_HOUR as u128) as i64);
    }
}
