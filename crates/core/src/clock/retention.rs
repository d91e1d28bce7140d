//! The one rule by which every store deletes, so that neither a wrong clock nor a typing error can empty it.
//!
//! - A store's cutoff advances by at most two days for each day of running, measured on the monotonic clock.
//! - A limit that is lowered comes into force after a day of running. One that is raised does so at once.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::series::{Time, readable};

/// A cutoff may advance at most this many times as fast as real time.
const MAX_CUTOFF_SPEED: i64 = 2;
/// A lowered limit comes into force after this much running time, which is one day.
const GRACE_MILLIS: i64 = 86_400_000;

/// The stores that have retention limits of their own. A variant is saved as its position, so add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Retained {
    /// Samples and alarms.
    History,
    Summaries,
    Events,
    Drafts,
    Tasks,
    Audit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limit {
    /// The limit is an age in milliseconds.
    Age,
    /// The limit is a size in bytes, or for events a count.
    Size,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct LimitState {
    configured: u64,
    in_force: u64,
    /// Milliseconds of running since `configured` was last lowered.
    waited: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Retention {
    /// The time from which ages are measured. It follows the present, but never advances faster than `MAX_CUTOFF_SPEED`
    /// allows.
    aged_to: Option<Time>,
    cutoffs: BTreeMap<Retained, Time>,
    settings: BTreeMap<(Retained, Limit), LimitState>,
}

impl Retention {
    /// Initialises a data folder that has no retention state yet. `known` is a time that has surely passed.
    pub fn begin_at(&mut self, known: Option<Time>) {
        self.aged_to = self.aged_to.or(known);
    }

    /// Gives a store that has data but no cutoff yet its first cutoff, which is the time of its `oldest` data.
    pub fn begin_cutoff(&mut self, store: Retained, oldest: Time) {
        self.cutoffs.entry(store).or_insert(oldest);
    }

    /// Accounts for `running` more milliseconds of running.
    pub fn advance(&mut self, now: Time, running: i64) {
        let towards = |from: Time, target: Time| from.plus_millis(MAX_CUTOFF_SPEED * running).min(target);
        self.aged_to = Some(towards(self.aged_to.unwrap_or(now), now));
        for ((store, limit), setting) in &mut self.settings {
            if let (Limit::Age, Some(cutoff)) = (limit, self.cutoffs.get_mut(store)) {
                *cutoff = towards(*cutoff, now - Duration::from_millis(setting.in_force));
            }
            setting.waited = (setting.waited + running).min(GRACE_MILLIS);
            if setting.waited == GRACE_MILLIS {
                setting.in_force = setting.configured;
            }
        }
    }

    /// A step backwards lowers every cutoff. When the step is reversed, this restores them at once and not at the
    /// catch-up rate.
    pub fn restore_cutoffs(&mut self, before_step: &Retention) {
        self.aged_to = self.aged_to.max(before_step.aged_to);
        for (store, cutoff) in &mut self.cutoffs {
            *cutoff = before_step.cutoffs.get(store).map_or(*cutoff, |before| *before.max(cutoff));
        }
    }

    pub fn aged_to(&self, now: Time) -> Time {
        self.aged_to.unwrap_or(now)
    }

    pub fn cutoff(&mut self, store: Retained, keep: Duration, now: Time) -> Time {
        let keep = self.configure(store, Limit::Age, keep.as_millis().try_into().unwrap_or(u64::MAX));
        let (keep, aged_to) = (Duration::from_millis(keep), self.aged_to(now));
        let cutoff = self.cutoffs.entry(store).or_insert(aged_to - keep);
        *cutoff = (now - keep).min(*cutoff).max(Time::MIN);
        *cutoff
    }

    pub fn size(&mut self, store: Retained, configured: u64) -> u64 {
        self.configure(store, Limit::Size, configured)
    }

    /// Records the configured value of a limit, and returns the value that is in force.
    fn configure(&mut self, store: Retained, limit: Limit, configured: u64) -> u64 {
        let first = LimitState { configured, in_force: configured, waited: 0 };
        let setting = self.settings.entry((store, limit)).or_insert(first);
        if configured < setting.configured {
            setting.waited = 0;
        }
        (setting.configured, setting.in_force) = (configured, setting.in_force.max(configured));
        setting.in_force
    }

    pub fn lowered(&self) -> Vec<LoweredLimit> {
        let lowered = self.settings.iter().filter(|(_, setting)| setting.configured < setting.in_force);
        let describe = |(&(store, limit), setting): (&(Retained, Limit), &LimitState)| LoweredLimit {
            store,
            limit,
            from: setting.in_force,
            to: setting.configured,
            millis_left: GRACE_MILLIS - setting.waited,
        };
        lowered.map(describe).collect()
    }
}

/// A limit that was lowered and is not yet in force. Raising it again now loses no data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LoweredLimit {
    pub store: Retained,
    pub limit: Limit,
    pub from: u64,
    pub to: u64,
    /// How much more running it takes to come into force.
    pub millis_left: i64,
}

impl fmt::Display for LoweredLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |millis: u64| readable::length((millis / 1000) as f64);
        let amount = |value: u64| match (self.limit, self.store) {
            (Limit::Age, _) => length(value),
            (Limit::Size, Retained::Events) => value.to_string(),
            (Limit::Size, _) => bytesize::ByteSize(value).to_string(),
        };
        let (table, data) = match self.store {
            Retained::History => ("history", "history"),
            Retained::Summaries => ("history", "hourly summaries"),
            Retained::Events => ("events", "events"),
            Retained::Drafts => ("drafts", "delivered drafts"),
            Retained::Tasks => ("tasks", "tasks"),
            Retained::Audit => ("audit", "audit records"),
        };
        let (key, which) = match (self.limit, self.store) {
            (Limit::Age, Retained::Summaries) => ("keep_summaries", "older than"),
            (Limit::Age, _) => ("keep", "older than"),
            (Limit::Size, Retained::Events) => ("max_events", "beyond the newest"),
            (Limit::Size, _) => ("max_size", "beyond the newest"),
        };
        let (from, to, left) = (amount(self.from), amount(self.to), length(self.millis_left as u64));
        write!(
            f,
            "{table}.{key} was lowered from {from} to {to}. After {left} more of running, tagbridge begins to \
             delete {data} {which} {to}. To prevent that, raise it again and reload"
        )
    }
}
