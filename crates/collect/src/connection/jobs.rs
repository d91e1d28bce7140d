//! Work that runs beside the session loop, each in a task of its own: polling, probing a quiet server, scanning
//! conditions, backfill, and asking the standby for its ServiceLevel. A job gets all that it needs when it starts, and
//! reports back to the loop. Jobs end with their session.

use std::time::Duration;

use opcua::types::DataValue;
use tagbridge_core::backoff::Backoff;
use tagbridge_core::series::Time;
use tagbridge_opcua::session::{ClockReading, Step};
use tagbridge_opcua::wire::RequestError;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::alarms::ScanResult;
use crate::backfill::{BackfillError, Progress};
use crate::state::Poll;

/// The pause after a round of background work, which grows while the rounds fail.
pub const BACKGROUND_PAUSE: Backoff = Backoff::from_millis(10_000, 600_000);
/// If this many sessions in a row were lost during background work, that work may be the cause, and it waits.
const MAX_SESSIONS_LOST: u32 = 3;
const PAUSE_AFTER_LOST_SESSIONS: Duration = Duration::from_secs(60);

pub enum JobReport {
    Probed(Result<Option<ClockReading>, RequestError>),
    Polled(Poll, Result<Vec<DataValue>, RequestError>),
    Scanned(Result<ScanResult, RequestError>),
    BackfillProgress(Progress),
    BackfillEnded(Result<(), BackfillError>),
    PartnerLevel(Result<Option<u8>, Step>),
    Panicked,
}

/// When a job that repeats may next start.
pub struct Pacing {
    pub is_running: bool,
    not_before: Instant,
    pub failures: u32,
}

impl Pacing {
    pub fn is_ready(&self) -> bool {
        !self.is_running && self.not_before <= Instant::now()
    }

    /// Records the end of a run. `pause` gets the number of failures in a row, and gives the time until the next run.
    pub fn ended(&mut self, succeeded: bool, pause: impl FnOnce(u32) -> Duration) {
        self.failures = if succeeded { 0 } else { self.failures + 1 };
        (self.is_running, self.not_before) = (false, Instant::now() + pause(self.failures));
    }
}

pub struct Jobs {
    pub running: JoinSet<JobReport>,
    pub progress_sender: mpsc::Sender<Progress>,
    progress: mpsc::Receiver<Progress>,
    pub is_probing: bool,
    pub probed: Instant,
    pub metadata: Pacing,
    pub unit_checks: Pacing,
    /// When all units were last marked to be read again.
    pub units_rechecked: Instant,
    pub scan: Pacing,
    pub backfill: Pacing,
    /// A round of backfill is wanted once the watermark has passed this time.
    pub backfill_after: Option<Time>,
    pub partner: Pacing,
}

impl Jobs {
    pub fn new(sessions_lost: u32, lost_reading_metadata: u32) -> Jobs {
        let now = Instant::now();
        let from = |not_before| Pacing { is_running: false, not_before, failures: 0 };
        let start = |lost: u32| if lost >= MAX_SESSIONS_LOST { now + PAUSE_AFTER_LOST_SESSIONS } else { now };
        let (progress_sender, progress) = mpsc::channel(1);
        Jobs {
            running: JoinSet::new(),
            progress_sender,
            progress,
            is_probing: false,
            probed: now,
            metadata: from(start(lost_reading_metadata)),
            unit_checks: from(start(lost_reading_metadata)),
            units_rechecked: now,
            scan: from(start(sessions_lost)),
            backfill: from(start(sessions_lost)),
            backfill_after: None,
            partner: from(now),
        }
    }

    pub fn has_background_work(&self) -> bool {
        self.metadata.is_running || self.scan.is_running || self.backfill.is_running
    }

    /// Waits for the next report of any job. It is safe to cancel.
    pub async fn next_report(&mut self) -> JobReport {
        tokio::select! {
            Some(progress) = self.progress.recv() => JobReport::BackfillProgress(progress),
            Some(ended) = self.running.join_next() => ended.unwrap_or(JobReport::Panicked),
        }
    }
}
