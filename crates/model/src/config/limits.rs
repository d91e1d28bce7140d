//! `[limits]`: how much work callers may ask for.

use crate::toml_file::Table;

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    /// This limit and `burst` apply to each caller separately.
    pub calls_per_second: u32,
    pub burst: u32,
    pub concurrent_per_caller: u32,
    pub concurrent: u32,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { calls_per_second: 1000, burst: 2000, concurrent_per_caller: 4, concurrent: 8 }
    }
}

impl Limits {
    pub(super) fn read(table: &Table<'_>) -> Limits {
        let default = Limits::default();
        let count = |key, default| table.read(key, |item| item.integer(1..=1_000_000)).unwrap_or(default);
        Limits {
            calls_per_second: count("calls_per_second", default.calls_per_second),
            burst: count("burst", default.burst),
            concurrent_per_caller: count("concurrent_per_caller", default.concurrent_per_caller),
            concurrent: count("concurrent", default.concurrent),
        }
    }
}
