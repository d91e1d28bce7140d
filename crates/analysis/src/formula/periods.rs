//! Finds the periods in which a condition held, or in which a state or text kept one value.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use tagbridge_core::series::{GapReason, Time, Window};
use tagbridge_model::formula::Formula;

use super::column::Column;
use super::evaluator::{Evaluated, Evaluator};
use crate::{HistoryQuery, Part};

#[derive(Clone, Copy)]
pub struct PeriodSearch<'a> {
    pub condition: Option<&'a Formula>,
    /// A text or state. A period ends where its value changes.
    pub per: Option<&'a Formula>,
    /// Periods that are at most this far apart become one.
    pub merge_millis: i64,
    /// Periods that are shorter than this after merging are dropped.
    pub min_millis: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FoundPeriod {
    /// Cut to the window that was searched.
    pub window: Window,
    /// The value that `per` had in this period.
    pub value: Option<Arc<str>>,
    /// The time in the gaps that it bridges.
    pub unknown_millis: i64,
    pub began_before: bool,
    pub continues_after: bool,
    /// The time in which a counter's increases belong to it.
    ///
    /// Where the condition begins or ends the period, an increase counts if the condition held just before it. So
    /// the piece that is counted at the moment when a machine stops belongs to the run that made it.
    pub counter_window: Window,
}

/// What is known about some time.
#[derive(Clone, PartialEq)]
enum Status {
    /// The condition holds. It has the value of `per`, if there is one.
    Inside(Option<Arc<str>>),
    Outside,
    Unknown {
        reason: GapReason,
        lacks_value: bool,
    },
}

/// The time in which a search could not tell whether it was in a period.
#[derive(Debug, Default, PartialEq)]
pub struct Unknown {
    pub millis: i64,
    pub reasons: BTreeSet<GapReason>,
}

impl PeriodSearch<'_> {
    fn for_each_status(
        &self,
        evaluator: &mut Evaluator,
        chunk: Window,
        mut each: impl FnMut(Window, Status),
    ) -> Evaluated<()> {
        let mut column = |formula: Option<&Formula>, default| match formula {
            Some(formula) => evaluator.column(&formula.expr, chunk, None),
            None => Ok(Column::constant(default, chunk)),
        };
        let (condition, values) = (column(self.condition, 1.0)?, column(self.per, 0.0)?);
        let unknown =
            |gap, lacks_value| Status::Unknown { reason: evaluator.symbols.reason(gap), lacks_value };
        let runs = values.rows().enumerate().map(|(period, (window, _))| Part { window, period });
        condition.split(&runs.collect::<Vec<_>>(), |part, holds| {
            let status = match values.values[part.period] {
                _ if holds == 0.0 => Status::Outside,
                gap if gap.is_nan() => unknown(gap, true),
                _ if holds.is_nan() => unknown(holds, false),
                value => Status::Inside(self.per.map(|_| evaluator.symbols.text(value).clone())),
            };
            each(part.window, status);
        });
        Ok(())
    }

    fn status_at(&self, evaluator: &mut Evaluator, time: Time) -> Result<Status> {
        let mut found = Status::Outside;
        evaluator.in_chunks(Window::new(time, time.plus_millis(1)), |evaluator, moment| {
            self.for_each_status(evaluator, moment, |_, status| found = status)
        })?;
        Ok(found)
    }
}

impl HistoryQuery<'_> {
    /// Calls `each` with the periods in time order. It returns the time in which the answer is unknown.
    pub fn find_periods(
        &mut self,
        search: PeriodSearch,
        window: Window,
        mut each: impl FnMut(FoundPeriod),
    ) -> Result<Unknown> {
        let reaches_present = window.end() >= self.known_until;
        let mut evaluator = Evaluator::new(self);
        let before = search.status_at(&mut evaluator, window.start().plus_millis(-1))?;
        let after = (!reaches_present).then(|| search.status_at(&mut evaluator, window.end())).transpose()?;
        let counter_lag = i64::from(search.condition.is_some());
        // `is_followed` says that a period with another value begins where this one ends.
        let mut close = |mut period: FoundPeriod, is_followed: bool| {
            let counted_until = period.window.end().plus_millis(if is_followed { 0 } else { counter_lag });
            period.counter_window =
                Window::new(period.counter_window.start(), counted_until.min(window.end()));
            let inside = Status::Inside(period.value.clone());
            period.began_before = period.window.start() == window.start() && before == inside;
            period.continues_after =
                period.window.end() == window.end() && after.as_ref().is_none_or(|after| *after == inside);
            if period.window.millis() >= search.min_millis {
                each(period);
            }
        };
        let (mut open, mut unknown) = (None::<FoundPeriod>, Unknown::default());
        // Since the open period's end: the unknown time, and the part of it in which `per` was in a gap.
        let (mut unknown_since, mut value_unknown_since) = (0, 0);
        evaluator.in_chunks(window, |evaluator, chunk| {
            search.for_each_status(evaluator, chunk, |during, status| match status {
                Status::Outside => {}
                Status::Unknown { reason, lacks_value } => {
                    unknown.millis += during.millis();
                    unknown.reasons.insert(reason);
                    unknown_since += during.millis();
                    value_unknown_since += if lacks_value { during.millis() } else { 0 };
                }
                Status::Inside(value) => {
                    let is_bridged = |period: &&mut FoundPeriod| {
                        let apart = during.start().millis_since(period.window.end());
                        period.value == value
                            && (apart <= search.merge_millis || apart == value_unknown_since)
                    };
                    if let Some(period) = open.as_mut().filter(is_bridged) {
                        period.window = Window::new(period.window.start(), during.end());
                        period.unknown_millis += unknown_since;
                    } else {
                        let follows_another = match &open {
                            Some(period) => period.window.end() == during.start(),
                            None => during.start() == window.start() && matches!(before, Status::Inside(_)),
                        };
                        let counted_from =
                            during.start().plus_millis(if follows_another { 0 } else { counter_lag });
                        let new = FoundPeriod {
                            window: during,
                            value,
                            unknown_millis: 0,
                            began_before: false,
                            continues_after: false,
                            counter_window: Window::new(counted_from, during.end()),
                        };
                        if let Some(period) = open.replace(new) {
                            close(period, follows_another);
                        }
                    }
                    (unknown_since, value_unknown_since) = (0, 0);
                }
            })
        })?;
        if let Some(period) = open {
            close(period, false);
        }
        Ok(unknown)
    }
}
