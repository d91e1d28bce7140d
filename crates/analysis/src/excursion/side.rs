//! Tracks a value against the limits on one side, high or low. Arrays of two are indexed by rank: 0 is the inner limit,
//! such as `high`, and 1 the outer one, such as `high_high`.

use std::cmp::Ordering;

use tagbridge_core::series::{BlockSummary, Extreme, Sample, Time, Value, Window, keep_extreme};
use tagbridge_model::{Level, Tag};

use super::{Excursion, LevelPassed};
use crate::digits::decimal_sum;
use crate::limits::PreparedLimit;
use crate::{Bounds, LimitState};

/// Where a value lies on one side.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct LimitPosition {
    /// Whether it is past the inner limit, and the outer one.
    past: [bool; 2],
    /// Whether it is back within the limit by at least the deadband.
    clear: bool,
}

/// An unbroken time past one limit.
#[derive(Clone, Copy)]
struct TimePastLimit {
    since: Time,
    /// This is `None` until the run reaches the window, and then the limit at that moment.
    limit: Option<Option<f64>>,
}

/// An excursion under way, or one that may yet last for the delay.
struct OpenExcursion {
    start: Time,
    runs: [Option<TimePastLimit>; 2],
    /// The mildest level that has lasted for the delay, inside the window or not, as a rank and a limit.
    lasted: Option<(usize, Option<f64>)>,
    /// The worst level that has lasted for the delay and reaches into the window.
    worst: Option<(usize, Option<f64>)>,
    peak: Option<Extreme>,
    /// The time past the inner and the outer limit, within the window.
    passed: [Option<LevelPassed>; 2],
}

/// The high side or the low one. Abnormal states go through the high side as its inner limit.
pub(super) struct Side {
    window: Window,
    delay: i64,
    deadband: f64,
    levels: [Level; 2],
    beyond: Ordering,
    limits: [Option<f64>; 2],
    /// The value that ends an excursion, which is the inner limit moved inwards by the deadband.
    clear_at: Option<f64>,
    /// The two limits, and `clear_at`.
    prepared_limits: [PreparedLimit; 3],
    open: Option<OpenExcursion>,
    /// Whether the state at the window's start is certain, so that looking further back would change nothing.
    pub start_is_known: bool,
    pub found: Vec<Excursion>,
}

fn limit_state(level: Level, limit: Option<f64>) -> LimitState {
    if limit.is_some() { level.into() } else { LimitState::Abnormal }
}

impl Side {
    pub(super) fn new(
        window: Window,
        delay: i64,
        deadband: f64,
        levels: [Level; 2],
        beyond: Ordering,
    ) -> Side {
        Side {
            window,
            delay,
            deadband,
            levels,
            beyond,
            limits: [None; 2],
            clear_at: None,
            prepared_limits: [PreparedLimit::new(None, beyond); 3],
            open: None,
            start_is_known: false,
            found: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn set_limits(&mut self, bounds: &Bounds) {
        let limits = self.levels.map(|level| bounds[level as usize]);
        if limits != self.limits {
            let inward = if self.beyond == Ordering::Greater { -self.deadband } else { self.deadband };
            self.clear_at = limits[0].or(limits[1]).map(|limit| decimal_sum(limit, inward));
            self.limits = limits;
            self.prepared_limits =
                [limits[0], limits[1], self.clear_at].map(|limit| PreparedLimit::new(limit, self.beyond));
        }
    }

    #[inline(always)]
    pub(super) fn position(&self, value: &Value, is_abnormal: bool) -> LimitPosition {
        let is_past = |index: usize| self.prepared_limits[index].is_passed_by(value);
        let past = [is_past(0) | (is_abnormal & (self.beyond == Ordering::Greater)), is_past(1)];
        LimitPosition { past, clear: !(past[0] | past[1] | is_past(2)) }
    }

    /// Records that the value was at `position` throughout `during`, and furthest out at `peak_at`.
    #[inline(always)]
    pub(super) fn add_hold(&mut self, during: Window, position: LimitPosition, peak: &Value, peak_at: Time) {
        if position.clear {
            return self.close(during.start(), true);
        }
        if position.past == [false; 2] && self.open.as_ref().is_none_or(|open| open.lasted.is_none()) {
            self.open = None;
            return;
        }
        let fresh = || OpenExcursion {
            start: during.start(),
            runs: [None; 2],
            lasted: None,
            worst: None,
            peak: None,
            passed: [None; 2],
        };
        let open = self.open.get_or_insert_with(fresh);
        let part = during.overlap(self.window);
        let inside = part.is_some();
        for rank in 0..2 {
            if !position.past[rank] {
                open.runs[rank] = None;
                continue;
            }
            if let Some(part) = part {
                let limit = self.limits[rank];
                let level = limit_state(self.levels[rank], limit);
                let first = LevelPassed { level, limit, start: part.start(), millis: 0 };
                open.passed[rank].get_or_insert(first).millis += part.millis();
            }
            let run = open.runs[rank].get_or_insert(TimePastLimit { since: during.start(), limit: None });
            run.limit = run.limit.or(inside.then_some(self.limits[rank]));
            if during.end().millis_since(run.since) >= self.delay {
                self.start_is_known |= run.since < self.window.start();
                if open.lasted.is_none_or(|(mildest, _)| rank <= mildest) {
                    open.lasted = Some((rank, self.limits[rank]));
                }
                if let Some(limit) = run.limit.filter(|_| open.worst.is_none_or(|(worst, _)| rank > worst)) {
                    open.worst = Some((rank, limit));
                }
            }
        }
        if inside && (open.peak.is_none() || self.clear_at.is_some()) {
            keep_extreme(&mut open.peak, peak, peak_at.max(self.window.start()), self.beyond);
        }
    }

    /// The fast path for good numbers that fill `window`, which must lie wholly inside or outside the query's
    /// window. Consecutive samples in one position are handled together.
    pub(super) fn add_samples(&mut self, samples: &[Sample], window: Window) {
        let mut values = samples.iter().filter_map(|sample| Some((sample.time, sample.value.as_ref()?)));
        let Some((_, first)) = values.next().filter(|_| self.clear_at.is_some()) else {
            return self.close(window.start(), true);
        };
        let (mut from, mut position, mut peak) =
            (window.start(), self.position(first, false), (window.start(), first));
        for (time, value) in values {
            let next = self.position(value, false);
            if next != position {
                self.add_hold(Window::new(from, time), position, peak.1, peak.0);
                (from, position, peak) = (time, next, (time, value));
            } else if !position.clear && value.compare(peak.1) == Some(self.beyond) {
                peak = (time, value);
            }
        }
        self.add_hold(Window::new(from, window.end()), position, peak.1, peak.0);
    }

    /// Ends the open excursion, if any. `seen` is false if the data ended and the value was not seen to return.
    #[inline(always)]
    pub(super) fn close(&mut self, end: Time, seen: bool) {
        self.start_is_known |= end <= self.window.start();
        if let Some(OpenExcursion { start, lasted: Some(lasted), worst, ref mut peak, passed, .. }) =
            self.open
            && let Some(window) = Window::new(start, end).overlap(self.window)
            && let Some(peak) = peak.take()
        {
            let (rank, limit) = worst.unwrap_or(lasted);
            self.found.push(Excursion {
                level: limit_state(self.levels[rank], limit),
                limit,
                levels: passed.into_iter().flatten().collect(),
                window,
                peak,
                began_before: start < self.window.start(),
                continues_after: end > self.window.end() || end == self.window.end() && !seen,
            });
        }
        self.open = None;
    }

    /// Returns one position for a whole block, with its furthest value, if the order of its samples cannot matter. If
    /// it returns `None`, the samples must be read.
    #[inline(always)]
    pub(super) fn block_position<'a>(
        &self,
        tag: &Tag,
        block: &'a BlockSummary,
    ) -> Option<(LimitPosition, &'a Extreme)> {
        let (min, max) = (block.summary.min.as_ref()?, block.summary.max.as_ref()?);
        let (near, far) = if self.beyond == Ordering::Greater { (min, max) } else { (max, min) };
        let position = |extreme: &Extreme| self.position(&extreme.value, tag.is_abnormal(&extreme.value));
        let worst = position(far);
        let mildest = if worst.clear { worst } else { position(near) };
        let uncut = !self.window.cuts(block.window);
        let fits = match &self.open {
            _ if mildest == worst => worst.clear || uncut,
            // No excursion can begin in this block. Before the window, it matters only whether the value
            // left the deadband, and not when.
            None if worst.past == [false; 2] => {
                self.start_is_known || !block.window.contains(self.window.start())
            }
            _ => false,
        };
        fits.then_some((mildest, far))
    }
}
