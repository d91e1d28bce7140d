//! When a tag was past its limits or in an abnormal state.

use std::cmp::Ordering;

use anyhow::Result;

use super::calendar::{DAY, HOUR, MINUTE};
use super::digits::decimal_sum;
use super::limits::Edge;
use super::past::good;
use super::summary::keep;
use super::{Bounds, Extreme, LimitState, Past, Step, Stretch, Walker};
use crate::model::{Level, Limits, Tag};
use crate::series::{Gap, Gaps, Sample, Time, Value, Window, each_hold};

/// How far back to seek a moment that settles whether an excursion was under way at a window's start.
/// Only a value that lingers in the deadband needs more than the first.
const LOOK_BACK: [i64; 5] = [1, MINUTE, HOUR, DAY, 400 * DAY];

#[derive(Clone, Debug, PartialEq)]
pub struct Excursion {
    pub level: LimitState,
    /// That level's limit when it was passed. An abnormal state has none.
    pub limit: Option<f64>,
    /// Cut to the window that was asked for, as are the level and the peak.
    pub window: Window,
    /// The furthest value, or the first abnormal state.
    pub peak: Extreme,
    pub began_before: bool,
    /// It had not been seen to end by the window's end.
    pub continues_after: bool,
}

#[derive(Debug, Default)]
pub struct Excursions {
    /// In order of their start.
    pub found: Vec<Excursion>,
    /// When the value, a limit or the condition was unknown.
    pub gaps: Gaps,
}

impl Past<'_> {
    pub fn excursions(&mut self, tag: &Tag, window: Window) -> Result<Excursions> {
        let mut found = Vec::new();
        let gaps = self.each_excursion(tag, window, |excursion| found.push(excursion))?;
        found.sort_by_key(|excursion| (excursion.window.start(), excursion.level.is_low()));
        Ok(Excursions { found, gaps })
    }

    /// Hands them over in no set order, and keeps none: a tag that chatters has 100,000 in a week.
    pub fn each_excursion(
        &mut self,
        tag: &Tag,
        window: Window,
        mut take: impl FnMut(Excursion),
    ) -> Result<Gaps> {
        let plain = Limits::default();
        let limits = tag.limits.as_deref().unwrap_or(&plain);
        let delay = Time::default().millis_since(Time::default() - limits.delay).min(400 * DAY);
        let mut look_backs = LOOK_BACK.into_iter();
        loop {
            let look_back = look_backs.next().unwrap_or_default();
            let wide = self.widened(window, delay + look_back, delay + 1);
            let bounds = self.bounds(limits, wide)?;
            let side = |levels, beyond| Side::new(window, delay, limits.deadband, levels, beyond);
            let sides = [
                side([Level::High, Level::HighHigh], Ordering::Greater),
                side([Level::Low, Level::LowLow], Ordering::Less),
            ];
            let (is_last_try, take) = (look_backs.len() == 0, &mut take);
            let mut watch =
                Watch { tag, window, bounds: &bounds, sides, gaps: Gaps::default(), is_last_try, take };
            self.walk(tag, wide, &mut watch)?;
            watch.sides.iter_mut().for_each(|side| side.close(wide.end(), false));
            if watch.hand_over() {
                return Ok(watch.gaps);
            }
        }
    }
}

/// Where a value lies on one side.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    /// Of the inner limit and the outer one.
    past: [bool; 2],
    /// Back by the deadband or more.
    clear: bool,
}

/// An unbroken time past one limit.
#[derive(Clone, Copy)]
struct Run {
    since: Time,
    /// The limit as it first stood within the window, once the run has got there.
    limit: Option<Option<f64>>,
}

/// An excursion under way, or one that may yet last for the delay.
struct Open {
    start: Time,
    runs: [Option<Run>; 2],
    /// The mildest level that has lasted, anywhere.
    lasted: Option<(usize, Option<f64>)>,
    /// The worst that has lasted and reaches into the window.
    worst: Option<(usize, Option<f64>)>,
    peak: Option<Extreme>,
}

/// The high side or the low one. Abnormal states go through the high side as its inner limit.
struct Side {
    window: Window,
    delay: i64,
    deadband: f64,
    levels: [Level; 2],
    beyond: Ordering,
    limits: [Option<f64>; 2],
    clear_at: Option<f64>,
    /// The two limits, and `clear_at`.
    edges: [Edge; 3],
    open: Option<Open>,
    /// Whether what came before the walk can no longer matter at the window's start.
    settled: bool,
    found: Vec<Excursion>,
}

impl Side {
    fn new(window: Window, delay: i64, deadband: f64, levels: [Level; 2], beyond: Ordering) -> Side {
        let (limits, found) = ([None; 2], Vec::new());
        Side {
            window,
            delay,
            deadband,
            levels,
            beyond,
            limits,
            clear_at: None,
            edges: [Edge::new(None, beyond); 3],
            open: None,
            settled: false,
            found,
        }
    }

    #[inline]
    fn apply(&mut self, bounds: &Bounds) {
        let limits = self.levels.map(|level| bounds[level as usize]);
        if limits != self.limits {
            let inward = if self.beyond == Ordering::Greater { -self.deadband } else { self.deadband };
            self.clear_at = limits[0].or(limits[1]).map(|limit| decimal_sum(limit, inward));
            self.limits = limits;
            self.edges = [limits[0], limits[1], self.clear_at].map(|limit| Edge::new(limit, self.beyond));
        }
    }

    #[inline(always)]
    fn place(&self, value: &Value, is_abnormal: bool) -> Place {
        let [inner, outer, unclear] = self.edges.map(|edge| edge.is_passed_by(value));
        let past = [inner | (is_abnormal & (self.beyond == Ordering::Greater)), outer];
        Place { past, clear: !(past[0] | past[1] | unclear) }
    }

    /// The value was at `place` throughout `during`, and furthest out at `peak_at`.
    #[inline(always)]
    fn stay(&mut self, during: Window, place: Place, peak: &Value, peak_at: Time) {
        if place.clear {
            return self.close(during.start(), true);
        }
        if place.past == [false; 2] && self.open.as_ref().is_none_or(|open| open.lasted.is_none()) {
            self.open = None;
            return;
        }
        let fresh = || Open { start: during.start(), runs: [None; 2], lasted: None, worst: None, peak: None };
        let open = self.open.get_or_insert_with(fresh);
        let inside = during.overlap(self.window).is_some();
        for rank in 0..2 {
            if !place.past[rank] {
                open.runs[rank] = None;
                continue;
            }
            let run = open.runs[rank].get_or_insert(Run { since: during.start(), limit: None });
            run.limit = run.limit.or(inside.then_some(self.limits[rank]));
            if during.end().millis_since(run.since) >= self.delay {
                self.settled |= run.since < self.window.start();
                if open.lasted.is_none_or(|(mildest, _)| rank <= mildest) {
                    open.lasted = Some((rank, self.limits[rank]));
                }
                if let Some(limit) = run.limit.filter(|_| open.worst.is_none_or(|(worst, _)| rank > worst)) {
                    open.worst = Some((rank, limit));
                }
            }
        }
        if inside && (open.peak.is_none() || self.clear_at.is_some()) {
            keep(&mut open.peak, peak, peak_at.max(self.window.start()), self.beyond);
        }
    }

    /// Takes good numbers that fill `window`, which no edge of the one asked for cuts. Neighbours in one
    /// place go as one.
    fn follow(&mut self, samples: &[Sample], window: Window) {
        let mut values = samples.iter().filter_map(|sample| Some((sample.time, sample.value.as_ref()?)));
        let Some((_, first)) = values.next().filter(|_| self.clear_at.is_some()) else {
            return self.close(window.start(), true);
        };
        let (mut from, mut place, mut peak) =
            (window.start(), self.place(first, false), (window.start(), first));
        for (time, value) in values {
            let next = self.place(value, false);
            if next != place {
                self.stay(Window::new(from, time), place, peak.1, peak.0);
                (from, place, peak) = (time, next, (time, value));
            } else if !place.clear && value.compare(peak.1) == Some(self.beyond) {
                peak = (time, value);
            }
        }
        self.stay(Window::new(from, window.end()), place, peak.1, peak.0);
    }

    /// `seen` is false where the record ends, rather than the excursion.
    #[inline(always)]
    fn close(&mut self, end: Time, seen: bool) {
        self.settled |= end <= self.window.start();
        if let Some(Open { start, lasted: Some(lasted), worst, ref mut peak, .. }) = self.open
            && let Some(window) = Window::new(start, end).overlap(self.window)
            && let Some(peak) = peak.take()
        {
            let (rank, limit) = worst.unwrap_or(lasted);
            self.found.push(Excursion {
                level: if limit.is_some() { self.levels[rank].into() } else { LimitState::Abnormal },
                limit,
                window,
                peak,
                began_before: start < self.window.start(),
                continues_after: end > self.window.end() || end == self.window.end() && !seen,
            });
        }
        self.open = None;
    }

    /// The one place that stands for a whole stretch, with its furthest value, if the order of the samples
    /// in it cannot matter.
    fn settles<'a>(&self, tag: &Tag, stretch: &'a Stretch) -> Option<(Place, &'a Extreme)> {
        let (min, max) = (stretch.summary.min.as_ref()?, stretch.summary.max.as_ref()?);
        let (near, far) = if self.beyond == Ordering::Greater { (min, max) } else { (max, min) };
        let place = |extreme: &Extreme| self.place(&extreme.value, tag.is_abnormal(&extreme.value));
        let (mildest, worst) = (place(near), place(far));
        let uncut = !self.window.cuts(stretch.window);
        let fits = match &self.open {
            _ if mildest == worst => worst.clear || uncut,
            // Nothing can begin. Before the window it matters that the value came clear, but not when.
            None if worst.past == [false; 2] => self.settled || !stretch.window.contains(self.window.start()),
            // It chatters about the inner limit, but the excursion already counts and cannot end.
            Some(open) => open.worst.is_some() && !mildest.clear && mildest.past[1] == worst.past[1] && uncut,
            None => false,
        };
        fits.then_some((mildest, far))
    }
}

struct Watch<'a, F> {
    tag: &'a Tag,
    window: Window,
    /// Those that are not yet over.
    bounds: &'a [Step<Option<Bounds>>],
    sides: [Side; 2],
    gaps: Gaps,
    is_last_try: bool,
    take: F,
}

impl<F: FnMut(Excursion)> Watch<'_, F> {
    /// False, with nothing handed over, while a longer look back could still change what was found.
    fn hand_over(&mut self) -> bool {
        let is_sure = self.is_last_try || self.sides.iter().all(|side| side.settled);
        if is_sure {
            self.sides.iter_mut().for_each(|side| side.found.drain(..).for_each(&mut self.take));
        }
        is_sure
    }

    #[inline]
    fn reach(&mut self, time: Time) {
        while let [over, rest @ ..] = self.bounds
            && over.window.end() <= time
        {
            self.bounds = rest;
        }
    }
}

impl<F: FnMut(Excursion)> Walker for Watch<'_, F> {
    fn stretch(&mut self, stretch: &Stretch) -> bool {
        self.reach(stretch.window.start());
        let Some(step) = self.bounds.first().filter(|step| step.window.covers(stretch.window)) else {
            return false;
        };
        let Ok(Some(bounds)) = &step.value else {
            self.hold(&stretch.first, stretch.window);
            return true;
        };
        if !self.tag.abnormal.is_empty() && !stretch.summary.is_flat() {
            return false;
        }
        self.sides.iter_mut().for_each(|side| side.apply(bounds));
        let [Some(high), Some(low)] = self.sides.each_ref().map(|side| side.settles(self.tag, stretch))
        else {
            return false;
        };
        for (side, (place, peak)) in self.sides.iter_mut().zip([high, low]) {
            side.stay(stretch.window, place, &peak.value, peak.at);
        }
        true
    }

    #[inline]
    fn hold(&mut self, sample: &Sample, during: Window) {
        let value = match good(sample) {
            Ok(value) => value,
            Err(reason) => return self.gap(Gap { window: during, reason }),
        };
        self.reach(during.start());
        for step in self.bounds {
            let Some(shared) = step.window.overlap(during) else { break };
            match &step.value {
                Ok(Some(bounds)) => {
                    for side in &mut self.sides {
                        side.apply(bounds);
                        side.stay(
                            shared,
                            side.place(value, self.tag.is_abnormal(value)),
                            value,
                            shared.start(),
                        );
                    }
                }
                Ok(None) => self.sides.iter_mut().for_each(|side| side.close(shared.start(), true)),
                Err(reason) => self.gap(Gap { window: shared, reason: *reason }),
            }
        }
    }

    fn holds(&mut self, samples: &[Sample], window: Window) {
        self.reach(window.start());
        let throughout = self.bounds.first().filter(|step| step.window.covers(window));
        let is_plain = self.tag.abnormal.is_empty()
            && !self.window.cuts(window)
            && samples.iter().all(|sample| sample.good_number().is_some());
        match throughout.map(|step| &step.value) {
            Some(Ok(Some(bounds))) if is_plain => {
                for side in &mut self.sides {
                    side.apply(bounds);
                    side.follow(samples, window);
                }
            }
            _ => each_hold(samples, window).for_each(|(sample, during)| self.hold(sample, during)),
        }
        self.hand_over();
    }

    fn gap(&mut self, gap: Gap) {
        self.sides.iter_mut().for_each(|side| side.close(gap.window.start(), false));
        if let Some(window) = gap.window.overlap(self.window) {
            self.gaps.push(Gap { window, ..gap });
        }
    }
}
