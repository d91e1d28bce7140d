//! Decides which clock the appliance follows. Every call is given the operating system's clocks, so nothing here does
//! I/O.
//!
//! 1. At a start, the system clock is followed, unless it reads a time before the last run's end. Then there is no
//!    credible time until the clock is set, or until a server reports its time, which is used meanwhile.
//! 2. While running, time advances with the monotonic clock. A difference from the system clock of up to 10 s is
//!    removed gradually within 15 s, without running backwards.
//! 3. A larger jump of the system clock is followed once something confirms it: a time service, most of the
//!    servers' clocks, or an orderly restart of the service.
//! 4. When a jump is followed, what was stored since the time was last known to be right is moved by the size of the
//!    jump. That needs proof that the error was constant: a server whose clock did not jump, or an opposite jump
//!    before.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ClockStep;
use super::retention::Retention;
use crate::series::Time;

/// Two clocks that differ by no more than this count as agreeing.
pub const TOLERANCE_MILLIS: i64 = 10_000;
/// A synchronised clock is followed after this long, in which the servers show whether their clocks jumped too.
const WAIT_FOR_SERVERS_MILLIS: i64 = 5_000;
/// After a longer stop, the system clock may have been set again, so its old difference says nothing.
const MAX_RESTART_MILLIS: i64 = 3_600_000;
/// An opposite jump within this time reverses the last step. A later one is treated as a new step.
const UNDO_WITHIN_MILLIS: i64 = 86_400_000;

/// The operating system's clocks at one moment.
#[derive(Clone, Copy)]
pub struct OsClocks {
    /// The milliseconds since this run began, on the monotonic clock.
    pub monotonic: i64,
    pub system: Time,
    /// Whether a time service has recently synchronised `system`.
    pub is_synchronised: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClockReading {
    pub now: Time,
    /// False while the system clock is earlier than the last recorded time and no server has given a time.
    pub is_credible: bool,
    /// How far the system clock is ahead of `now`, in milliseconds. Zero while it is followed.
    pub system_ahead: i64,
    /// How often `now` has jumped in this run.
    pub steps: usize,
    /// Milliseconds since this run began.
    pub running_for: i64,
}

/// The clock's state, which one run saves for the next. It is stored in history's manifest, so a new field goes at the
/// end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClockMemory {
    /// The last credible time.
    pub last_time: Option<Time>,
    /// How far each server's clock is ahead of the appliance's time, in milliseconds.
    pub(super) skews: BTreeMap<String, i64>,
    /// The start of the period in which nothing has confirmed the appliance's time and the servers' skews have been
    /// constant. A later step corrects data from this time on.
    unverified_since: Option<Time>,
    /// How far the system clock was ahead of `last_time` at an orderly stop.
    system_ahead_at_stop: i64,
    last_step: Option<ClockStep>,
    retention: Retention,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// There is no credible time.
    Unset,
    /// The system clock was not credible, so a server gave the time.
    FromServer,
    Following,
    /// The system clock jumped at this monotonic time, and nothing has confirmed that yet.
    Unconfirmed(i64),
}

/// A server's skew in this run.
struct Skew {
    /// The skew at its last change of more than the tolerance.
    settled: i64,
    latest: i64,
}

pub struct Timekeeper {
    /// The appliance's time is this plus the monotonic clock.
    origin: Time,
    mode: Mode,
    earliest: Time,
    memory: ClockMemory,
    servers: BTreeMap<String, Skew>,
    /// The value of `unverified_since` before a start or a jump. It is restored if a server's skew turns out to be
    /// unchanged, because that shows that the appliance's error has stayed constant.
    earlier_unverified_since: Option<Time>,
    /// The retention cutoffs before the last step, in case that is taken back.
    retention_before_step: Retention,
    /// The clocks at the last call.
    last: OsClocks,
    /// The monotonic time up to which retention has been advanced.
    retention_at: i64,
    /// The state that was restored. It is set only in a command, which must save that state again unchanged.
    restored: Option<ClockMemory>,
    pub steps: Vec<ClockStep>,
    pub is_stopping: bool,
}

fn agree(a: i64, b: i64) -> bool {
    a.saturating_sub(b).saturating_abs() <= TOLERANCE_MILLIS
}

/// Whether `near` is less than a quarter of `far`, ignoring signs. Chance is then an unlikely cause.
fn is_much_nearer(near: i64, far: i64) -> bool {
    near.saturating_abs() < far.saturating_abs() / 4
}

impl Timekeeper {
    pub fn new(clocks: OsClocks, earliest: Time, memory: ClockMemory) -> Timekeeper {
        let floor = memory.last_time.unwrap_or(earliest).max(earliest);
        let is_credible = clocks.system >= floor.plus_millis(-TOLERANCE_MILLIS);
        Timekeeper {
            origin: clocks.system.max(floor).plus_millis(-clocks.monotonic),
            mode: if is_credible { Mode::Following } else { Mode::Unset },
            earliest,
            memory,
            servers: BTreeMap::new(),
            earlier_unverified_since: None,
            retention_before_step: Retention::default(),
            last: clocks,
            retention_at: clocks.monotonic,
            restored: None,
            steps: Vec::new(),
            is_stopping: false,
        }
    }

    pub fn restore(
        &mut self,
        clocks: OsClocks,
        memory: &ClockMemory,
        stored_until: Option<Time>,
        is_service: bool,
    ) {
        *self = Timekeeper::new(clocks, self.earliest, memory.clone());
        self.memory.retention.begin_at(memory.last_time.or(stored_until));
        if !is_service {
            self.restored = Some(memory.clone());
            return;
        }
        // A backfill may store the time since `stored_until`, by this run's clock.
        let run_start = stored_until.unwrap_or(Time::MAX).min(self.now());
        self.earlier_unverified_since = self.memory.unverified_since.replace(run_start);

        let ahead = std::mem::take(&mut self.memory.system_ahead_at_stop);
        let Some(last_time) = memory.last_time.filter(|_| ahead != 0 && clocks.system >= self.earliest)
        else {
            return;
        };
        let stopped_for = clocks.system.millis_since(last_time.plus_millis(ahead));
        // A clock that was behind and now reads a later time than history may have been set during the stop.
        let error_is_unchanged = stopped_for >= -TOLERANCE_MILLIS && (ahead > 0 || self.mode == Mode::Unset);
        if error_is_unchanged && stopped_for <= MAX_RESTART_MILLIS {
            self.set_now(clocks.system.plus_millis(-ahead));
            self.step_to(clocks.system, memory.unverified_since);
        } else if error_is_unchanged && self.mode == Mode::Unset {
            self.step_to(clocks.system, None);
        }
    }

    pub fn memory(&mut self, clocks: OsClocks) -> ClockMemory {
        let (now, _) = self.retention(clocks);
        if let Some(restored) = &self.restored {
            return ClockMemory { retention: self.memory.retention.clone(), ..restored.clone() };
        }
        let mut memory = ClockMemory { last_time: now.or(self.memory.last_time), ..self.memory.clone() };
        memory.skews.extend(self.servers.iter().map(|(name, skew)| (name.clone(), skew.latest)));
        if let Some(last_time) = memory.last_time.filter(|_| self.is_stopping && self.mode != Mode::Following)
        {
            memory.system_ahead_at_stop = clocks.system.millis_since(last_time);
        }
        if self.mode == Mode::Unset {
            memory.unverified_since = None;
        }
        memory
    }

    /// Advances the retention state to the present. Returns the time, if it is credible, and that state.
    pub fn retention(&mut self, clocks: OsClocks) -> (Option<Time>, &mut Retention) {
        let now = Some(self.read(clocks)).filter(|reading| reading.is_credible).map(|reading| reading.now);
        let running = clocks.monotonic - std::mem::replace(&mut self.retention_at, clocks.monotonic);
        if let Some(now) = now {
            self.memory.retention.advance(now, running);
        }
        (now, &mut self.memory.retention)
    }

    pub fn read(&mut self, clocks: OsClocks) -> ClockReading {
        let last = std::mem::replace(&mut self.last, clocks);
        let has_jumped = !agree(clocks.system.millis_since(last.system), clocks.monotonic - last.monotonic);
        let ahead = clocks.system.millis_since(self.now());
        let is_after_last_run = clocks.system >= self.earliest_start().plus_millis(TOLERANCE_MILLIS);
        let is_synchronised = clocks.is_synchronised && clocks.system >= self.earliest;
        match self.mode {
            Mode::Unset if is_after_last_run || is_synchronised => self.step_to(clocks.system, None),
            Mode::Unset => {}
            _ if agree(ahead, 0) => {
                // The clock is slewed: it runs at 0.25 to 1.75 times its normal rate until the difference is gone.
                let max_slew = clocks.monotonic * 3 / 4 - last.monotonic * 3 / 4;
                (self.origin, self.mode) =
                    (self.origin.plus_millis(ahead.clamp(-max_slew, max_slew)), Mode::Following);
                if is_synchronised {
                    self.restart_unverified_time();
                }
            }
            Mode::FromServer if is_synchronised || has_jumped && is_after_last_run => self.follow_jump(),
            Mode::FromServer => {}
            Mode::Following => {
                self.mode = Mode::Unconfirmed(clocks.monotonic);
                let now = self.now();
                let since = self.memory.unverified_since.replace(now);
                self.earlier_unverified_since = since;
            }
            Mode::Unconfirmed(at) if is_synchronised && clocks.monotonic - at >= WAIT_FOR_SERVERS_MILLIS => {
                self.follow_jump();
            }
            Mode::Unconfirmed(_) => {}
        }
        let now = self.now();
        ClockReading {
            now,
            is_credible: self.mode != Mode::Unset,
            system_ahead: if self.mode == Mode::Following { 0 } else { clocks.system.millis_since(now) },
            steps: self.steps.len(),
            running_for: clocks.monotonic,
        }
    }

    pub fn observe_server_clock(&mut self, clocks: OsClocks, server: &str, server_time: Time) {
        self.read(clocks);
        if self.mode == Mode::Unset {
            self.take_time_from(server, server_time);
        }
        if self.mode == Mode::Unset {
            return;
        }
        self.record_skew(server, server_time.millis_since(self.now()));
        if self.mode != Mode::Following && clocks.system >= self.earliest {
            let ahead = clocks.system.millis_since(self.now());
            // Each server votes for the clock that is much nearer to its own: 1 for the system clock, and -1 for ours.
            let vote = |skew: &Skew| {
                let (from_ours, from_system) = (skew.latest, skew.latest.saturating_sub(ahead));
                i32::from(is_much_nearer(from_system, from_ours))
                    - i32::from(is_much_nearer(from_ours, from_system))
            };
            if self.servers.values().map(vote).sum::<i32>() > 0 {
                self.follow_jump();
            }
        }
    }

    /// While there is no credible time, the first server that reports one decides. If its time is close to the system
    /// clock, that clock is followed. Otherwise the time of the last run is continued, using the server's known skew.
    fn take_time_from(&mut self, server: &str, server_time: Time) {
        let (system, known_skew) = (self.last.system, self.memory.skews.get(server).copied());
        // This is what the last run's clock would read now.
        let continued_time = Some(server_time.plus_millis(-known_skew.unwrap_or(0)))
            .filter(|time| *time >= self.earliest_start());
        let (from_system, from_last_run) = (
            server_time.millis_since(system),
            server_time.millis_since(continued_time.unwrap_or(self.now())),
        );
        if system >= self.earliest && (agree(from_system, 0) || is_much_nearer(from_system, from_last_run)) {
            let verified_time = continued_time.filter(|_| known_skew.is_some());
            self.set_now(verified_time.unwrap_or(self.now()));
            self.step_to(system, verified_time.and(self.earlier_unverified_since));
        } else if let Some(continued_time) = continued_time {
            self.steps.push(ClockStep { from: self.now(), to: continued_time, wrong_since: None });
            self.set_now(continued_time);
            (self.mode, self.earlier_unverified_since) = (Mode::FromServer, None);
        }
    }

    /// Records a server's skew, and updates the period that a later step would correct.
    fn record_skew(&mut self, server: &str, latest: i64) {
        let in_this_run = self.servers.get(server).map(|skew| skew.settled);
        let before = in_this_run.or(self.memory.skews.get(server).copied());
        let unchanged = before.filter(|before| agree(*before, latest));
        self.servers.insert(server.to_owned(), Skew { settled: unchanged.unwrap_or(latest), latest });
        if self.mode == Mode::Following && agree(latest, 0) {
            self.restart_unverified_time();
        } else if unchanged.is_some() {
            self.memory.unverified_since =
                self.earlier_unverified_since.take().or(self.memory.unverified_since);
        } else if in_this_run.is_some() {
            self.restart_unverified_time();
        } else if before.is_some() {
            // One of the two clocks was changed during the stop, so the error is known to be constant only within this
            // run.
            self.earlier_unverified_since = None;
        }
    }

    /// Starts a new unverified period, so that a later step corrects no time from before now.
    fn restart_unverified_time(&mut self) {
        (self.memory.unverified_since, self.earlier_unverified_since) = (Some(self.now()), None);
    }

    fn follow_jump(&mut self) {
        self.step_to(self.last.system, self.memory.unverified_since);
    }

    /// Steps to the system clock's time, and follows it from now on.
    fn step_to(&mut self, to: Time, wrong_since: Option<Time>) {
        let mut step = ClockStep { from: self.now(), to, wrong_since };
        let undone = self.memory.last_step.take().filter(|last| {
            agree(last.millis(), -step.millis()) && step.from.millis_since(last.to) < UNDO_WITHIN_MILLIS
        });
        match undone {
            Some(last) => {
                step.wrong_since = Some(last.wrong_since.map_or(last.to, |it| it.plus_millis(last.millis())));
                self.memory.retention.restore_cutoffs(&self.retention_before_step);
            }
            None => {
                self.memory.last_step = Some(step);
                self.retention_before_step = self.memory.retention.clone();
            }
        }
        if self.mode != Mode::Unset || step.wrong_since.is_some() {
            let in_this_run =
                self.servers.values_mut().flat_map(|skew| [&mut skew.settled, &mut skew.latest]);
            in_this_run.chain(self.memory.skews.values_mut()).for_each(|skew| *skew -= step.millis());
        }
        self.steps.push(step);
        self.set_now(to);
        self.mode = Mode::Following;
        self.restart_unverified_time();
    }

    /// The earliest time at which this run can have started.
    fn earliest_start(&self) -> Time {
        self.memory.last_time.unwrap_or(self.earliest).max(self.earliest).plus_millis(-TOLERANCE_MILLIS)
    }

    fn now(&self) -> Time {
        self.origin.plus_millis(self.last.monotonic)
    }

    fn set_now(&mut self, now: Time) {
        self.origin = now.plus_millis(-self.last.monotonic);
    }
}
