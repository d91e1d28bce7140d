//! Time without a good value, and why.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Window;

/// Stored by position, so a new reason goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GapReason {
    NotCollected,
    ApplianceDown,
    LinkLost,
    BadQuality,
    UncertainQuality,
    Overflow,
    Stale,
    StorageFull,
    Damaged,
    ClockInvalid,
    Expired,
    UnitChanged,
    /// A formula has no finite result, as after a division by zero. This is never stored.
    Undefined,
}

impl std::fmt::Display for GapReason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub window: Window,
    pub reason: GapReason,
}

/// A list of gaps in time order. Adjoining gaps with the same reason are merged into one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gaps {
    list: Vec<Gap>,
    /// The total length of the gaps that [`Gaps::push_bounded`] has dropped.
    dropped_millis: i64,
}

impl Gaps {
    /// [`Gaps::push_bounded`] keeps at least this many. A list of this length or more may be incomplete.
    pub const KEPT: usize = 1000;

    /// Like [`Gaps::push`], but drops the shorter gaps once there are many. [`Gaps::millis`] still counts them.
    pub fn push_bounded(&mut self, gap: Gap) {
        self.push(gap);
        // The last gap stays, because the next one may extend it.
        if let Some(last) = self.list.pop() {
            if self.list.len() > 4 * Gaps::KEPT {
                let before = self.millis();
                self.keep_longest(Gaps::KEPT);
                self.dropped_millis += before - self.millis();
            }
            self.list.push(last);
        }
    }

    pub fn push(&mut self, gap: Gap) {
        match self.list.last_mut() {
            _ if gap.window.is_empty() => {}
            Some(last) if last.reason == gap.reason && last.window.end() >= gap.window.start() => {
                last.window = Window::new(last.window.start(), last.window.end().max(gap.window.end()));
            }
            _ => self.list.push(gap),
        }
    }

    /// Keeps the `count` longest, still in time order, and returns how many it dropped.
    pub fn keep_longest(&mut self, count: usize) -> usize {
        let dropped = self.list.len().saturating_sub(count);
        self.list.sort_by_key(|gap| std::cmp::Reverse(gap.window.millis()));
        self.list.truncate(count);
        self.list.sort_by_key(|gap| gap.window.start());
        dropped
    }

    pub fn millis(&self) -> i64 {
        self.list.iter().map(|gap| gap.window.millis()).sum::<i64>() + self.dropped_millis
    }
}

impl std::ops::Deref for Gaps {
    type Target = [Gap];
    fn deref(&self) -> &[Gap] {
        &self.list
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::series::Time;

    #[test]
    fn a_bounded_list_keeps_the_longest_gaps_and_the_whole_length() {
        let mut gaps = Gaps::default();
        for n in 0..20_000 {
            let window = Window::new(
                Time::from_millis(10 * n),
                Time::from_millis(10 * n + if n == 7 { 5 } else { 1 }),
            );
            gaps.push_bounded(Gap { window, reason: GapReason::BadQuality });
        }
        assert!(gaps.len() <= 4 * Gaps::KEPT + 1 && gaps.iter().any(|gap| gap.window.millis() == 5));
        assert_eq!(gaps.millis(), 20_004);
    }
}
