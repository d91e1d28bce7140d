//! Reads a tag as steps (unbroken times with one value, or one gap reason) in bounded memory.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use tagbridge_core::series::{BlockSummary, Gap, GapReason, Sample, Time, Value, Walker, Window, each_hold};
use tagbridge_model::Tag;
use tagbridge_model::formula::Formula;

use crate::calendar::round_up;
use crate::query::{BLOCK_MILLIS, value_or_gap};
use crate::{HistoryQuery, Step};

/// A [`StepReader`] stops reading ahead at the end of the block in which it has buffered this many steps.
const READ_AHEAD: usize = 4096;

impl HistoryQuery<'_> {
    /// Passes `take` steps that cover the window, in order. Neighbouring steps always differ.
    /// A value for which `convert` returns `None` counts as bad quality.
    pub fn each_step<T: PartialEq>(
        &mut self,
        tag: &Tag,
        window: Window,
        convert: impl FnMut(&Value) -> Option<T>,
        take: impl FnMut(Step<T>),
    ) -> Result<()> {
        steps_of(|walker| self.walk(tag, window, walker), convert, take)
    }

    /// Like [`HistoryQuery::each_step`], for a formula.
    pub(crate) fn each_formula_step<T: PartialEq>(
        &mut self,
        formula: &Formula,
        window: Window,
        convert: impl FnMut(&Value) -> Option<T>,
        take: impl FnMut(Step<T>),
    ) -> Result<()> {
        steps_of(|walker| self.walk_formula(formula, window, walker), convert, take)
    }
}

fn steps_of<T: PartialEq>(
    walk: impl FnOnce(&mut dyn Walker) -> Result<()>,
    convert: impl FnMut(&Value) -> Option<T>,
    mut take: impl FnMut(Step<T>),
) -> Result<()> {
    let take_all = |step| {
        take(step);
        true
    };
    let mut walker = StepWalker { convert, take: take_all, open: None, is_full: false, stopped_at: None };
    walk(&mut walker)?;
    let last = walker.open.take();
    last.into_iter().for_each(&mut take);
    Ok(())
}

/// Gives the same steps as [`HistoryQuery::each_step`], on demand, so that two tags can be read side by side.
pub(super) struct StepReader<'a, T> {
    tag: &'a Tag,
    convert: fn(&Tag, &Value) -> T,
    unread: Window,
    /// How much time the next walk asks for. It adapts to how densely the tag changes.
    slice_millis: i64,
    ready: VecDeque<Step<T>>,
    /// The latest step, which the next walk may extend.
    open: Option<Step<T>>,
}

impl<'a> StepReader<'a, Arc<str>> {
    pub fn states(tag: &'a Tag, window: Window) -> Self {
        StepReader::new(tag, window, |tag, value| tag.state_name(value).into())
    }
}

impl<'a, T: PartialEq> StepReader<'a, T> {
    pub fn new(tag: &'a Tag, window: Window, convert: fn(&Tag, &Value) -> T) -> Self {
        let slice_millis = window.millis();
        StepReader { tag, convert, unread: window, slice_millis, ready: VecDeque::new(), open: None }
    }

    pub fn next(&mut self, query: &mut HistoryQuery) -> Result<Option<Step<T>>> {
        self.peek(query)?;
        Ok(self.ready.pop_front())
    }

    pub fn peek(&mut self, query: &mut HistoryQuery) -> Result<Option<&Step<T>>> {
        while self.ready.is_empty() && !self.unread.is_empty() {
            self.read_ahead(query)?;
        }
        Ok(self.ready.front())
    }

    fn read_ahead(&mut self, query: &mut HistoryQuery) -> Result<()> {
        let (tag, convert, start) = (self.tag, self.convert, self.unread.start());
        let end = round_up(start.plus_millis(self.slice_millis), BLOCK_MILLIS).min(self.unread.end());
        let mut walker = StepWalker {
            convert: |value: &Value| Some(convert(tag, value)),
            take: |step| {
                self.ready.push_back(step);
                self.ready.len() < READ_AHEAD
            },
            open: self.open.take(),
            is_full: false,
            stopped_at: None,
        };
        query.walk(tag, Window::new(start, end), &mut walker)?;
        let StepWalker { open, stopped_at, .. } = walker;
        let reached = stopped_at.unwrap_or(end);
        self.slice_millis = 2 * reached.millis_since(start);
        (self.open, self.unread) = (open, Window::new(reached, self.unread.end()));
        if self.unread.is_empty() {
            self.ready.extend(self.open.take());
        }
        Ok(())
    }
}

struct StepWalker<T, C, F> {
    convert: C,
    /// Receives each finished step, and returns whether it has room for more.
    take: F,
    open: Option<Step<T>>,
    is_full: bool,
    /// The start of the first piece that was skipped because `take` had no room.
    stopped_at: Option<Time>,
}

impl<T: PartialEq, C: FnMut(&Value) -> Option<T>, F: FnMut(Step<T>) -> bool> StepWalker<T, C, F> {
    fn skips(&mut self, piece: Window) -> bool {
        if self.is_full {
            self.stopped_at.get_or_insert(piece.start());
        }
        self.is_full
    }

    fn add_sample(&mut self, sample: &Sample, during: Window) {
        let value = value_or_gap(sample).and_then(|value| (self.convert)(value).ok_or(GapReason::BadQuality));
        self.add(during, value);
    }

    fn add(&mut self, window: Window, value: Result<T, GapReason>) {
        match &mut self.open {
            Some(open) if open.value == value => open.window = Window::new(open.window.start(), window.end()),
            open => {
                if let Some(finished) = open.replace(Step { window, value }) {
                    self.is_full |= !(self.take)(finished);
                }
            }
        }
    }
}

impl<T: PartialEq, C: FnMut(&Value) -> Option<T>, F: FnMut(Step<T>) -> bool> Walker for StepWalker<T, C, F> {
    fn block(&mut self, block: &BlockSummary) -> bool {
        let is_flat = block.summary.is_flat();
        if is_flat {
            self.hold(&block.first, block.window);
        }
        is_flat || self.skips(block.window)
    }

    fn hold(&mut self, sample: &Sample, during: Window) {
        if !self.skips(during) {
            self.add_sample(sample, during);
        }
    }

    fn holds(&mut self, samples: &[Sample], window: Window) {
        if !self.skips(window) {
            each_hold(samples, window).for_each(|(sample, during)| self.add_sample(sample, during));
        }
    }

    fn gap(&mut self, gap: Gap) {
        if !self.skips(gap.window) {
            self.add(gap.window, Err(gap.reason));
        }
    }
}
