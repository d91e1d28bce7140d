//! A tag's engineering limits.

use std::sync::Arc;
use std::time::Duration;

use super::TagIx;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    LowLow,
    Low,
    High,
    HighHigh,
}

impl Level {
    /// From the lowest limit to the highest.
    pub const ALL: [Level; 4] = [Level::LowLow, Level::Low, Level::High, Level::HighHigh];

    pub const fn name(self) -> &'static str {
        ["low_low", "low", "high", "high_high"][self as usize]
    }

    pub fn is_high(self) -> bool {
        self >= Level::High
    }
}

/// One limit of a tag, in engineering units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Fixed(f64),
    /// A limit that the controller holds in another tag: that tag's value at the time, plus `offset`.
    Held {
        tag: TagIx,
        offset: f64,
    },
}

/// State names match without regard to case.
pub fn same_state(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// A condition that is true while a state or text tag has one of these states.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub tag: TagIx,
    pub states: Arc<[Arc<str>]>,
}

impl Condition {
    /// `state` is what [`super::TagSpec::state_name`] gives for the condition's tag.
    pub fn allows(&self, state: &str) -> bool {
        self.states.iter().any(|allowed| same_state(allowed, state))
    }
}

/// A state tag has no levels, but may have a `delay` and an `only_while` for its abnormal states.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub low_low: Option<Limit>,
    pub low: Option<Limit>,
    pub high: Option<Limit>,
    pub high_high: Option<Limit>,
    pub delay: Duration,
    pub deadband: f64,
    pub only_while: Option<Condition>,
}

impl Limits {
    pub fn get(&self, level: Level) -> Option<Limit> {
        [self.low_low, self.low, self.high, self.high_high][level as usize]
    }

    /// Those that are set, from the lowest to the highest.
    pub fn levels(&self) -> impl Iterator<Item = (Level, Limit)> + '_ {
        Level::ALL.into_iter().filter_map(|level| Some((level, self.get(level)?)))
    }

    /// The other tags that these limits depend on.
    pub fn references(&self) -> impl Iterator<Item = TagIx> + '_ {
        let held = self.levels().filter_map(|(_, limit)| match limit {
            Limit::Held { tag, .. } => Some(tag),
            Limit::Fixed(_) => None,
        });
        held.chain(self.only_while.iter().map(|condition| condition.tag))
    }
}
