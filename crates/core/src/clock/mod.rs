//! The appliance's time, and the retention rule that depends on it.
//!
//! `rules` decides which clock to follow, and `retention` how much each store may delete. Neither does any I/O.

mod retention;
mod rules;
#[cfg(test)]
mod simulation;
mod source;
mod step;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
pub use retention::{Limit, LoweredLimit, Retained};
pub use rules::{ClockMemory, ClockReading, TOLERANCE_MILLIS};
use rules::{OsClocks, Timekeeper};
use source::Source;
pub use step::ClockStep;

use crate::series::Time;

/// 2026-01-01, before the first release. A clock that reads an earlier time was never set.
const EARLIEST: Time = Time::from_millis(1_767_225_600_000);
/// 2000-01-01, so that tests can use older recordings.
const EARLIEST_IN_TESTS: Time = Time::from_millis(946_684_800_000);

/// The appliance's clock. All clones of one clock read the same time.
#[derive(Clone)]
pub struct Clock(Arc<Mutex<State>>);

struct State {
    source: Source,
    keeper: Timekeeper,
    /// False until it is known how far earlier runs had deleted. Nothing expires meanwhile.
    knows_retention: bool,
}

impl Clock {
    pub fn system() -> Clock {
        Clock::from_source(Source::system(), EARLIEST, false)
    }

    /// A clock for tests, which advances only when told to. Any `start` after 2000 is credible.
    pub fn manual(start: Time) -> Clock {
        let clocks = OsClocks { monotonic: 0, system: start, is_synchronised: false };
        Clock::from_source(Source::Manual(clocks), EARLIEST_IN_TESTS, true)
    }

    fn from_source(mut source: Source, earliest: Time, knows_retention: bool) -> Clock {
        let keeper = Timekeeper::new(source.read(), earliest, ClockMemory::default());
        Clock(Arc::new(Mutex::new(State { source, keeper, knows_retention })))
    }

    /// Lets time pass on a manual clock.
    pub fn advance(&self, by: Duration) {
        self.change_manual(|clocks| {
            clocks.monotonic += by.as_millis() as i64;
            clocks.system = clocks.system + by;
        });
    }

    /// Sets the simulated system clock of a manual clock, as `date -s` would.
    pub fn set_system_clock(&self, to: Time) {
        self.change_manual(|clocks| clocks.system = to);
    }

    /// Sets whether the simulated system clock of a manual clock counts as synchronised by a time service.
    pub fn set_synchronised(&self, is_synchronised: bool) {
        self.change_manual(|clocks| clocks.is_synchronised = is_synchronised);
    }

    fn change_manual(&self, change: impl FnOnce(&mut OsClocks)) {
        if let Source::Manual(clocks) = &mut self.0.lock().source {
            change(clocks);
        }
    }

    /// The present time. While the system clock is not credible, this is instead a lower bound: a time that has surely
    /// passed.
    pub fn now(&self) -> Time {
        self.read().now
    }

    pub fn is_credible(&self) -> bool {
        self.read().is_credible
    }

    pub fn read(&self) -> ClockReading {
        self.with_keeper(Timekeeper::read)
    }

    /// Returns the clock steps since the process started, leaving out the first `seen` of them. Code that keeps times
    /// in memory must adjust them for each step.
    pub fn steps_after(&self, seen: usize) -> Vec<ClockStep> {
        self.0.lock().keeper.steps.get(seen..).unwrap_or_default().to_vec()
    }

    /// Records a reading of a server's clock. Call it before assigning times to that server's values.
    pub fn observe_server_clock(&self, server: &str, server_time: Time) {
        self.with_keeper(|keeper, clocks| keeper.observe_server_clock(clocks, server, server_time));
    }

    /// Restores the state that the last run saved. `stored_until` is the end of the newest stored data.
    ///
    /// Only the service resolves a difference between clocks. A command leaves that part of the saved state unchanged.
    pub fn restore(&self, memory: &ClockMemory, stored_until: Option<Time>, is_service: bool) {
        self.with_keeper(|keeper, clocks| keeper.restore(clocks, memory, stored_until, is_service));
        self.0.lock().knows_retention = true;
    }

    /// The state to save for the next run.
    pub fn memory(&self) -> ClockMemory {
        self.with_keeper(Timekeeper::memory)
    }

    /// Marks an orderly stop, after which the next start accepts the system clock as it reads now.
    pub fn note_orderly_stop(&self) {
        self.0.lock().keeper.is_stopping = true;
    }

    /// Returns the time before which the store may delete its data. No store deletes for age by any other rule.
    pub fn expired_before(&self, store: Retained, keep: Duration) -> Time {
        if !self.0.lock().knows_retention {
            return Time::MIN;
        }
        self.with_keeper(|keeper, clocks| {
            let (now, retention) = keeper.retention(clocks);
            now.map_or(Time::MIN, |now| retention.cutoff(store, keep, now))
        })
    }

    /// Tells the retention rule where a store's data begins. That matters only for data from before the rule was in
    /// use, or after its state was lost, when there is no earlier `keep` to compare a mistyped one with.
    pub fn note_oldest(&self, store: Retained, oldest: Time) {
        self.with_keeper(|keeper, clocks| keeper.retention(clocks).1.begin_cutoff(store, oldest));
    }

    /// Answers show data older than this time as expired. A change of `keep` moves it at once, because hiding data can
    /// be undone. A forward jump of the clock moves it no further than the time up to which data may be deleted.
    pub fn hidden_before(&self, keep: Duration) -> Time {
        self.with_keeper(|keeper, clocks| match keeper.retention(clocks) {
            (Some(now), retention) => (retention.aged_to(now) - keep).max(Time::MIN),
            (None, _) => Time::MIN,
        })
    }

    /// The size or count limit that applies now. For a day after a limit is lowered, this is still the old, higher one.
    pub fn size_in_force(&self, store: Retained, configured: u64) -> u64 {
        self.with_keeper(|keeper, clocks| keeper.retention(clocks).1.size(store, configured))
    }

    /// The limits that were lowered and are not yet in force.
    pub fn lowered_limits(&self) -> Vec<LoweredLimit> {
        self.with_keeper(|keeper, clocks| keeper.retention(clocks).1.lowered())
    }

    /// Reads the operating system's clocks, and passes them to `action` together with the locked timekeeper.
    fn with_keeper<T>(&self, action: impl FnOnce(&mut Timekeeper, OsClocks) -> T) -> T {
        let state = &mut *self.0.lock();
        action(&mut state.keeper, state.source.read())
    }
}

impl std::fmt::Debug for Clock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.read().fmt(f)
    }
}
