//! `[history]`: how much history is kept.

use std::time::Duration;

use crate::toml_file::{Item, Table};

#[derive(Clone, Debug, PartialEq)]
pub struct History {
    pub keep: Duration,
    /// How long hourly summaries are kept. None if none are made.
    pub keep_summaries: Option<Duration>,
    /// In bytes.
    pub max_size: u64,
}

impl Default for History {
    fn default() -> History {
        let days = |days: u64| Duration::from_secs(days * 86_400);
        // 1,827 days are five years.
        History { keep: days(35), keep_summaries: Some(days(1_827)), max_size: 8 << 30 }
    }
}

impl History {
    /// How long summaries are kept. Without `keep_summaries`, those that were made earlier expire with the samples.
    pub fn summaries_kept_for(&self) -> Duration {
        self.keep_summaries.unwrap_or(self.keep)
    }

    pub(super) fn read(table: &Table<'_>) -> History {
        let default = History::default();
        let keep = table.read("keep", Item::retention);
        History {
            keep: keep.unwrap_or(default.keep),
            // A user who set only `keep` may rely on no data being kept longer, so no summaries are made then.
            keep_summaries: table
                .read("keep_summaries", Item::retention)
                .or(default.keep_summaries.filter(|_| keep.is_none())),
            max_size: table.read("max_size", Item::size).unwrap_or(default.max_size),
        }
    }
}
