//! History as one caller may see it, and tags read as steps.

use anyhow::Result;
use tagbridge_core::series::{Gap, GapReason, Sample, Time, Value, Walker, Window};
use tagbridge_model::{AssetIx, Condition, Model, Tag};

use crate::WorkBudget;
use crate::calendar::{MINUTE, round_down, round_up};
use crate::threads::Threads;

/// The stored blocks of history begin at multiples of this.
pub(super) const BLOCK_MILLIS: i64 = 15 * MINUTE;

type Walk<'a> = Box<dyn FnMut(&Tag, Window, &mut dyn Walker) -> Result<()> + 'a>;

/// Answers questions about history. Each kind of question is a method, defined in the file for its subject.
pub struct HistoryQuery<'a> {
    pub(super) model: &'a Model,
    /// Rules that look past a window's end look no further than this.
    pub(super) known_until: Time,
    /// Before this time, tallies and counter totals use hourly summaries where the samples have expired.
    pub(super) summaries_until: Time,
    /// Limits the evaluation of formulas. It is unlimited at first.
    pub work: WorkBudget,
    pub(super) threads: Option<Threads<'a>>,
    pub(super) walk: Walk<'a>,
    pub(super) may_see: Box<dyn Fn(AssetIx) -> bool + 'a>,
}

/// What a tag was throughout some time, or why that is unknown.
#[derive(Clone, Debug, PartialEq)]
pub struct Step<T> {
    pub window: Window,
    pub value: Result<T, GapReason>,
}

impl<'a> HistoryQuery<'a> {
    pub fn new(
        model: &'a Model,
        known_until: Time,
        may_see: impl Fn(AssetIx) -> bool + 'a,
        walk: impl FnMut(&Tag, Window, &mut dyn Walker) -> Result<()> + 'a,
    ) -> HistoryQuery<'a> {
        HistoryQuery {
            model,
            known_until,
            summaries_until: Time::MIN,
            work: WorkBudget::UNLIMITED,
            threads: None,
            walk: Box::new(walk),
            may_see: Box::new(may_see),
        }
    }

    /// Makes tallies and counter totals use the hourly summaries, of which none reaches past `until`. An answer must
    /// then say where it used them.
    pub fn with_hourly_summaries(self, until: Time) -> HistoryQuery<'a> {
        HistoryQuery { summaries_until: until, ..self }
    }

    pub(super) fn uses_hours(&self) -> bool {
        self.summaries_until > Time::MIN
    }

    /// Runs `read`. Unless `may_use_hours`, hourly summaries are turned off meanwhile.
    pub(super) fn with_hours_if<T>(&mut self, may_use_hours: bool, read: impl FnOnce(&mut Self) -> T) -> T {
        let until = self.summaries_until;
        self.summaries_until = if may_use_hours { until } else { Time::MIN };
        let result = read(self);
        self.summaries_until = until;
        result
    }

    /// Whether a limit or condition of this tag refers to an asset that the caller may not see.
    pub fn hides_limits_of(&self, tag: &Tag) -> bool {
        let mut references = tag.limits.iter().flat_map(|limits| limits.references());
        references.any(|other| !self.may_read(self.model.tag(other)))
    }

    /// Whether the caller may see the tag's asset, and those of all the tags that it is calculated from.
    pub fn may_read(&self, tag: &Tag) -> bool {
        let inputs = tag.inputs().iter().map(|input| self.model.tag(*input));
        inputs.chain([tag]).all(|tag| (self.may_see)(tag.asset))
    }

    /// Gives the walker a stored or calculated tag. One that the caller may not read appears as never collected,
    /// so that nothing of it shows through another tag's limits or formula.
    pub fn walk(&mut self, tag: &Tag, window: Window, walker: &mut dyn Walker) -> Result<()> {
        if window.is_empty() {
            return Ok(());
        }
        if !self.may_read(tag) {
            walker.gap(Gap { window, reason: GapReason::NotCollected });
            return Ok(());
        }
        match tag.formula() {
            Some(formula) => self.walk_calculated(tag, formula, window, walker),
            None => (self.walk)(tag, window, walker),
        }
    }

    /// Extends the window by at least `before` milliseconds at its start, and by `after` at its end as far as data is
    /// known.
    pub(super) fn widened(&self, window: Window, before: i64, after: i64) -> Window {
        // Ending on block boundaries lets summaries be used there. For a short window that saves nothing.
        let grain = if window.millis() + before < BLOCK_MILLIS { 1 } else { BLOCK_MILLIS };
        let (start, end) = (window.start().plus_millis(-before), window.end().plus_millis(after));
        let end = if after == 0 { end } else { round_up(end, grain) };
        Window::new(round_down(start, grain), end.min(self.known_until).max(window.end()))
    }

    /// All steps of the window, in memory. For a window that may be long, use [`HistoryQuery::each_step`].
    pub fn steps<T: PartialEq + Clone>(
        &mut self,
        tag: &Tag,
        window: Window,
        convert: impl FnMut(&Value) -> Option<T>,
    ) -> Result<Vec<Step<T>>> {
        let mut steps = Vec::new();
        self.each_step(tag, window, convert, |step| steps.push(step))?;
        Ok(steps)
    }

    /// Returns whether the condition held, as steps over the window.
    pub fn condition(&mut self, condition: &Condition, window: Window) -> Result<Vec<Step<bool>>> {
        let tag = self.model.tag(condition.tag);
        self.steps(tag, window, |value| Some(condition.allows(&tag.state_name(value))))
    }
}

/// Adds the next step, or lengthens the last if it is alike.
pub(super) fn push_step<T: PartialEq>(steps: &mut Vec<Step<T>>, window: Window, value: Result<T, GapReason>) {
    match steps.last_mut() {
        Some(last) if last.value == value => last.window = Window::new(last.window.start(), window.end()),
        _ => steps.push(Step { window, value }),
    }
}

/// The sample's good value, or why its time is a gap.
#[inline]
pub(super) fn value_or_gap(sample: &Sample) -> Result<&Value, GapReason> {
    match (sample.quality().gap_reason(), &sample.value) {
        (None, Some(value)) => Ok(value),
        (reason, _) => Err(reason.unwrap_or(GapReason::BadQuality)),
    }
}
