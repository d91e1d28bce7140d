//! The archive's backlog, for `status`.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tagbridge_analysis::calendar::DAY;
use tagbridge_core::series::Time;

use super::plan;
use crate::Toolbox;

/// Finding the backlog reads all of `archive.db`, so the result is cached for this long.
const REUSE_FOR: Duration = Duration::from_secs(10);

/// Unsent history is a problem once it has used up this share of the time for which history is kept.
const WARN_AT_SHARE: f64 = 0.75;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArchiveStatus {
    /// The start of the oldest history that the archive does not have yet.
    pub oldest_unsent: Option<Time>,
    /// The largest amount of unsent time that any one group of tags has.
    pub backlog_seconds: f64,
    pub warnings: Vec<String>,
    /// Set when unsent history will soon expire.
    pub problem: Option<String>,
}

impl Toolbox {
    /// `None` if no rule lets history go to an archive.
    pub fn archive_status(&self) -> anyhow::Result<Option<ArchiveStatus>> {
        let archive = &self.archive;
        let (known, relay_problem) = {
            let state = archive.state.lock();
            (state.status.clone(), state.problem.clone())
        };
        if let Some((_, status)) = known.filter(|(at, _)| at.elapsed() < REUSE_FOR) {
            return Ok(Some(status));
        }
        let Some(pending) =
            self.as_archive(|context| plan::pending_hours(context, &archive.store)).transpose()?
        else {
            return Ok(None);
        };
        let unsent = pending.iter().filter(|hour| !hour.unsent().is_empty());
        let oldest_unsent = unsent.clone().map(|hour| hour.sent.sent_until).min();
        let mut by_group = foldhash::HashMap::<u32, f64>::default();
        for hour in unsent {
            *by_group.entry(hour.sent.group).or_default() += hour.unsent().seconds();
        }
        let history = self.stores.history.health();
        let kept_days = history.days_that_fit.map_or(history.keep_days, |days| days.min(history.keep_days));
        let age_days =
            oldest_unsent.map(|oldest| self.stores.clock.now().millis_since(oldest) as f64 / DAY as f64);
        let problem = age_days.filter(|age| *age > WARN_AT_SHARE * kept_days).map(|age| {
            format!(
                "archive: history from {age:.1} days ago has not been sent, and history is kept for {kept_days:.1} days. Check \
                 that a relay with [archive] runs, and read its log; or raise `keep` and `max_size` in [history]"
            )
        });
        let relay_problem = relay_problem.map(|problem| format!("archive: the relay reports: {problem}"));
        let status = ArchiveStatus {
            oldest_unsent,
            backlog_seconds: by_group.into_values().fold(0.0, f64::max),
            warnings: relay_problem.into_iter().chain(archive.store.damage_warning()).collect(),
            problem,
        };
        archive.state.lock().status = Some((Instant::now(), status.clone()));
        Ok(Some(status))
    }
}
