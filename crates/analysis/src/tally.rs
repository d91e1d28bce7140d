//! Calculates a tally (a summary, and the time in each state) for each of several periods, in one walk through history.

use anyhow::Result;
use indexmap::IndexMap;
use tagbridge_core::series::{
    BlockSummary, Gap, Gaps, HourSummary, Sample, Summary, Time, Value, Walker, Window, during, each_hold,
};
use tagbridge_model::{Kind, Tag};

use crate::query::value_or_gap;
use crate::{Digits, HistoryQuery, Step};

/// Time that counts towards one period. A list of parts is in time order, and none overlaps another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub window: Window,
    pub period: usize,
}

impl Part {
    /// One part for each whole period.
    pub fn whole(periods: impl IntoIterator<Item = Window>) -> Vec<Part> {
        periods.into_iter().enumerate().map(|(period, window)| Part { window, period }).collect()
    }

    /// The pieces of the parts in which the condition has the value `wanted`.
    pub fn only_while(parts: &[Part], condition: &[Step<bool>], wanted: bool) -> Vec<Part> {
        let mut left = Vec::new();
        for step in condition.iter().filter(|step| step.value == Ok(wanted)) {
            let cut = |part: &Part| Some(Part { window: part.window.overlap(step.window)?, ..*part });
            left.extend(Part::ending_after(parts, step.window.start()).iter().map_while(cut));
        }
        left
    }

    /// Returns the time from the first part's start to the last part's end, or `None` if there are no parts.
    pub(super) fn span(parts: &[Part]) -> Option<Window> {
        Some(Window::new(parts.first()?.window.start(), parts.last()?.window.end()))
    }

    /// Returns the parts that end after `time`.
    pub(super) fn ending_after(parts: &[Part], time: Time) -> &[Part] {
        &parts[parts.partition_point(|part| part.window.end() <= time)..]
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub summary: Summary,
    /// For a state tag, in order of first appearance.
    pub millis_in_state: IndexMap<String, i64>,
    /// How much of the good time is known only from hourly summaries.
    pub summarised_millis: i64,
}

impl Tally {
    /// The name in `millis_in_state` for all states beyond the first `MAX_STATES`.
    pub const OTHER_STATES: &str = "(others)";
}

/// This bounds memory for a state tag that holds identifiers.
const MAX_STATES: usize = 2000;

pub struct Tallies {
    pub periods: Vec<Tally>,
    pub digits: Digits,
    pub gaps: Gaps,
    /// How many short gaps are not in `gaps`. It is 0 unless their number was limited.
    pub dropped_gaps: usize,
}

impl HistoryQuery<'_> {
    /// One tally for each of `periods` periods, over the parts that belong to it. If there are many gaps, only the
    /// longest are listed, as [`Gaps::push_bounded`] does.
    pub fn tally(&mut self, tag: &Tag, parts: &[Part], periods: usize) -> Result<Tallies> {
        let mut walker = Tallier {
            takes_hours: self.uses_hours(),
            bounds_gaps: true,
            ..Tallier::new(Some(tag), parts, periods)
        };
        if let Some(span) = Part::span(parts) {
            self.walk(tag, span, &mut walker)?;
        }
        Ok(walker.tallies)
    }
}

/// A walker that adds each value to the tally of the period in which it holds.
pub(super) struct Tallier<'a> {
    /// The tag, if it is a state, whose time in each state is counted too.
    state_tag: Option<&'a Tag>,
    is_counter: bool,
    /// The parts that have not ended yet.
    parts: &'a [Part],
    pub(super) tallies: Tallies,
    pub(super) takes_hours: bool,
    /// If there are many more gaps than this, only this many of the longest are kept.
    pub(super) max_gaps: usize,
    /// Whether gaps are added with [`Gaps::push_bounded`], which keeps their total length and not their number.
    bounds_gaps: bool,
}

impl<'a> Tallier<'a> {
    pub(super) fn new(tag: Option<&'a Tag>, parts: &'a [Part], periods: usize) -> Tallier<'a> {
        let periods = Vec::from_iter(std::iter::repeat_with(Tally::default).take(periods));
        let state_tag = tag.filter(|tag| tag.kind == Kind::State);
        Tallier {
            state_tag,
            is_counter: tag.is_some_and(|tag| tag.kind == Kind::Counter),
            parts,
            tallies: Tallies { periods, digits: Digits::default(), gaps: Gaps::default(), dropped_gaps: 0 },
            max_gaps: usize::MAX,
            bounds_gaps: false,
            takes_hours: false,
        }
    }

    #[inline]
    fn drop_parts_before(&mut self, time: Time) {
        while let [over, rest @ ..] = self.parts
            && over.window.end() <= time
        {
            self.parts = rest;
        }
    }

    fn count_state(&mut self, period: usize, value: &Value, millis: i64) {
        let Some(tag) = self.state_tag else { return };
        let (name, counted) = (tag.state_name(value), &mut self.tallies.periods[period].millis_in_state);
        let is_full = counted.len() >= MAX_STATES;
        match counted.get_mut(&*name) {
            Some(so_far) => *so_far += millis,
            None if is_full => *counted.entry(Tally::OTHER_STATES.into()).or_default() += millis,
            None => drop(counted.insert(name.into_owned(), millis)),
        }
    }
}

impl Walker for Tallier<'_> {
    fn block(&mut self, block: &BlockSummary) -> bool {
        self.drop_parts_before(block.window.start());
        let Some(part) = self.parts.first().filter(|part| part.window.start() < block.window.end()) else {
            return true;
        };
        let is_state = self.state_tag.is_some();
        if !part.window.covers(block.window) || is_state && !block.summary.is_flat() {
            return false;
        }
        self.tallies.periods[part.period].summary.merge(&block.summary);
        self.tallies.digits.see_block(block);
        if let (true, Some(value)) = (is_state, &block.first.value) {
            self.count_state(part.period, value, block.window.millis());
        }
        true
    }

    fn takes_hours(&self) -> bool {
        self.takes_hours
    }

    fn hour(&mut self, hour: &HourSummary) -> bool {
        self.drop_parts_before(hour.window.start());
        let Some(&Part { period, .. }) = self.parts.first().filter(|part| part.window.covers(hour.window))
        else {
            return false;
        };
        if !hour.suits(self.state_tag.is_some(), self.is_counter) {
            return false;
        }
        let tally = &mut self.tallies.periods[period];
        tally.summary.merge(&hour.summary);
        tally.summarised_millis += hour.summary.good_millis;
        hour.summary.min.iter().chain(&hour.summary.max).for_each(|it| self.tallies.digits.see(&it.value));
        if self.state_tag.is_some() {
            hour.states.iter().for_each(|(value, millis)| self.count_state(period, value, *millis));
        }
        true
    }

    #[inline]
    fn hold(&mut self, sample: &Sample, during: Window) {
        let value = match value_or_gap(sample) {
            Ok(value) => value,
            Err(reason) => return self.gap(Gap { window: during, reason }),
        };
        self.drop_parts_before(during.start());
        for part in self.parts {
            let Some(shared) = part.window.overlap(during) else { break };
            self.tallies.periods[part.period].summary.hold(sample, shared);
            self.tallies.digits.see(value);
            if self.state_tag.is_some() {
                self.count_state(part.period, value, shared.millis());
            }
        }
    }

    fn holds(&mut self, mut samples: &[Sample], window: Window) {
        let mut from = window.start();
        while from < window.end() {
            self.drop_parts_before(from);
            let part = self.parts.first().copied();
            let inside = part.filter(|part| part.window.start() <= from);
            let until = inside.map(|part| part.window.end()).or(part.map(|part| part.window.start()));
            let piece = Window::new(from, until.unwrap_or(Time::MAX).min(window.end()));
            let holding = during(samples, piece);
            let at_once = inside.filter(|_| self.state_tag.is_none());
            match at_once.and_then(|part| Some((part.period, Summary::of(holding, piece)?))) {
                Some((period, summary)) => {
                    self.tallies.periods[period].summary.merge(&summary);
                    self.tallies.digits.see_run(holding);
                }
                None => each_hold(holding, piece).for_each(|(sample, during)| self.hold(sample, during)),
            }
            (from, samples) = (piece.end(), &samples[holding.len() - 1..]);
        }
    }

    fn gap(&mut self, gap: Gap) {
        let gaps = &mut self.tallies.gaps;
        if self.bounds_gaps {
            return gaps.push_bounded(gap);
        }
        // The latest gap is known to be over only if the new one does not continue it.
        if gaps.len() / 2 > self.max_gaps
            && gaps.last().is_some_and(|last| last.window.end() < gap.window.start())
        {
            self.tallies.dropped_gaps += gaps.keep_longest(self.max_gaps);
        }
        gaps.push(gap);
    }
}
