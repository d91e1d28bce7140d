//! Finds the periods in which a tag was past its limits or in an abnormal state.

mod side;

use std::cmp::Ordering;

use anyhow::Result;
use tagbridge_core::series::{BlockSummary, Extreme, Gap, Gaps, Sample, Time, Walker, Window, each_hold};
use tagbridge_model::{Level, Limits, Tag};

use self::side::Side;
use crate::calendar::{DAY, HOUR, MINUTE, round_down};
use crate::query::value_or_gap;
use crate::{Bounds, HistoryQuery, LimitState, Step};

/// How far to look back, in turn, to learn whether an excursion was under way at the window's start.
/// Only a value that stays within the deadband needs more than the first.
const LOOK_BACK: [i64; 5] = [1, MINUTE, HOUR, DAY, 400 * DAY];
/// Limits that depend on other tags are loaded for this much time at once, which bounds their memory.
const LIMITS_SLICE: i64 = 6 * HOUR;

#[derive(Clone, Debug, PartialEq)]
pub struct Excursion {
    /// The worst level that lasted for the delay.
    pub level: LimitState,
    /// That level's limit when it was passed. An abnormal state has none.
    pub limit: Option<f64>,
    /// Each limit that the value passed, the inner one first.
    pub levels: Vec<LevelPassed>,
    /// The whole excursion, at any level. It is cut to the window that was asked for, as are the levels and the peak.
    pub window: Window,
    /// The furthest value, or the first abnormal state.
    pub peak: Extreme,
    pub began_before: bool,
    /// Whether it had not been seen to end by the window's end.
    pub continues_after: bool,
}

/// The time that an excursion spent past one limit. Unlike the excursion itself, it ignores delay and deadband.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct LevelPassed {
    pub level: LimitState,
    /// The limit when it was first passed. An abnormal state has none.
    pub limit: Option<f64>,
    pub start: Time,
    pub millis: i64,
}

#[derive(Debug, Default)]
pub struct Excursions {
    /// In order of their start.
    pub found: Vec<Excursion>,
    /// When the value, a limit or the condition was unknown.
    pub gaps: Gaps,
}

impl HistoryQuery<'_> {
    pub fn excursions(&mut self, tag: &Tag, window: Window) -> Result<Excursions> {
        let mut found = Vec::new();
        let gaps = self.each_excursion(tag, window, &mut |excursion| found.push(excursion))?;
        found.sort_by_key(|excursion| (excursion.window.start(), excursion.level.is_low()));
        Ok(Excursions { found, gaps })
    }

    /// Passes each excursion to `take`, in no set order, and returns the gaps. It keeps no excursion in
    /// memory, because a tag that chatters has 100,000 in a week.
    pub fn each_excursion(
        &mut self,
        tag: &Tag,
        window: Window,
        take: &mut dyn FnMut(Excursion),
    ) -> Result<Gaps> {
        let plain = Limits::default();
        let limits = tag.limits.as_deref().unwrap_or(&plain);
        let delay = limits.delay.as_millis().min(400 * DAY as u128) as i64;
        let mut look_backs = LOOK_BACK.into_iter();
        loop {
            let look_back = look_backs.next().unwrap_or_default();
            let wide = self.widened(window, delay + look_back, delay + 1);
            let side = |levels, beyond| Side::new(window, delay, limits.deadband, levels, beyond);
            let mut sides = [
                side([Level::High, Level::HighHigh], Ordering::Greater),
                side([Level::Low, Level::LowLow], Ordering::Less),
            ];
            let (is_last_try, mut gaps) = (look_backs.len() == 0, Gaps::default());
            let (is_fixed, mut from) = (limits.references().next().is_none(), wide.start());
            loop {
                let slice_end = round_down(from, LIMITS_SLICE).plus_millis(LIMITS_SLICE);
                let slice = Window::new(from, if is_fixed { wide.end() } else { slice_end.min(wide.end()) });
                let bounds = &self.bounds(limits, slice)?;
                let (sides, unknown, take) = (&mut sides, &mut gaps, &mut *take);
                let mut walker =
                    ExcursionWalker { tag, window, bounds, sides, gaps: unknown, is_last_try, take };
                self.walk(tag, slice, &mut walker)?;
                from = slice.end();
                if from >= wide.end() {
                    walker.sides.iter_mut().for_each(|side| side.close(from, false));
                    if walker.flush() {
                        return Ok(gaps);
                    }
                    break;
                }
            }
        }
    }
}

struct ExcursionWalker<'a> {
    tag: &'a Tag,
    window: Window,
    /// The limits from the current time on.
    bounds: &'a [Step<Option<Bounds>>],
    sides: &'a mut [Side; 2],
    gaps: &'a mut Gaps,
    is_last_try: bool,
    take: &'a mut dyn FnMut(Excursion),
}

impl<'a> ExcursionWalker<'a> {
    /// Passes finished excursions to `take`. While a longer look back could still change them, it passes none
    /// and returns false.
    fn flush(&mut self) -> bool {
        let is_sure = self.is_last_try || self.sides.iter().all(|side| side.start_is_known);
        if is_sure {
            self.sides.iter_mut().for_each(|side| side.found.drain(..).for_each(&mut self.take));
        }
        is_sure
    }

    /// The limits, if they stay the same for all of `window`.
    fn bounds_throughout(&mut self, window: Window) -> Option<&'a Step<Option<Bounds>>> {
        self.drop_bounds_before(window.start());
        self.bounds.first().filter(|step| step.window.covers(window))
    }

    #[inline]
    fn drop_bounds_before(&mut self, time: Time) {
        while let [over, rest @ ..] = self.bounds
            && over.window.end() <= time
        {
            self.bounds = rest;
        }
    }
}

impl Walker for ExcursionWalker<'_> {
    fn block(&mut self, block: &BlockSummary) -> bool {
        let Some(step) = self.bounds_throughout(block.window) else { return false };
        let Ok(Some(bounds)) = &step.value else {
            self.hold(&block.first, block.window);
            return true;
        };
        if !self.tag.abnormal.is_empty() && !block.summary.is_flat() {
            return false;
        }
        self.sides.iter_mut().for_each(|side| side.set_limits(bounds));
        let [Some(high), Some(low)] = self.sides.each_ref().map(|side| side.block_position(self.tag, block))
        else {
            return false;
        };
        for (side, (position, peak)) in self.sides.iter_mut().zip([high, low]) {
            side.add_hold(block.window, position, &peak.value, peak.at);
        }
        true
    }

    #[inline]
    fn hold(&mut self, sample: &Sample, during: Window) {
        let value = match value_or_gap(sample) {
            Ok(value) => value,
            Err(reason) => return self.gap(Gap { window: during, reason }),
        };
        self.drop_bounds_before(during.start());
        for step in self.bounds {
            let Some(shared) = step.window.overlap(during) else { break };
            match &step.value {
                Ok(Some(bounds)) => {
                    for side in self.sides.iter_mut() {
                        side.set_limits(bounds);
                        let position = side.position(value, self.tag.is_abnormal(value));
                        side.add_hold(shared, position, value, shared.start());
                    }
                }
                Ok(None) => self.sides.iter_mut().for_each(|side| side.close(shared.start(), true)),
                Err(reason) => self.gap(Gap { window: shared, reason: *reason }),
            }
        }
    }

    fn holds(&mut self, samples: &[Sample], window: Window) {
        let is_plain = self.tag.abnormal.is_empty()
            && !self.window.cuts(window)
            && samples.iter().all(|sample| sample.good_number().is_some());
        match self.bounds_throughout(window).map(|step| &step.value) {
            Some(Ok(Some(bounds))) if is_plain => {
                for side in self.sides.iter_mut() {
                    side.set_limits(bounds);
                    side.add_samples(samples, window);
                }
            }
            _ => each_hold(samples, window).for_each(|(sample, during)| self.hold(sample, during)),
        }
        self.flush();
    }

    fn gap(&mut self, gap: Gap) {
        self.sides.iter_mut().for_each(|side| side.close(gap.window.start(), false));
        if let Some(window) = gap.window.overlap(self.window) {
            self.gaps.push_bounded(Gap { window, ..gap });
        }
    }
}
