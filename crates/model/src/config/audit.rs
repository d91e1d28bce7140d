//! `[audit]`: how much of the audit log is kept.

use std::time::Duration;

use crate::toml_file::{Item, Table};

/// Sizes are in bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Audit {
    pub keep: Duration,
    pub max_size: u64,
    /// Disk space that is preallocated, so that calls can be recorded on a full disk.
    pub reserve: u64,
}

impl Default for Audit {
    fn default() -> Audit {
        Audit { keep: Duration::from_secs(400 * 86_400), max_size: 1 << 30, reserve: 4 << 20 }
    }
}

impl Audit {
    pub(super) fn read(table: &Table<'_>) -> Audit {
        let default = Audit::default();
        let keep = table.read("keep", Item::retention).unwrap_or(default.keep);
        let max_size = table.read("max_size", Item::size).unwrap_or(default.max_size);
        let reserve = table.read("reserve", Item::size).unwrap_or(default.reserve.min(max_size / 4));
        if reserve > max_size / 4 {
            table.error("`reserve` is more than a quarter of `max_size`", "lower it, or raise `max_size`");
        }
        Audit { keep, max_size, reserve }
    }
}
