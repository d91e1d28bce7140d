//! Sums the rows of a batch of periods, one chunk of time after another.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use tagbridge_core::series::{GapReason, Time, Window};
use tagbridge_model::formula::Measure;

use super::column::{Column, LEFT_OUT, UNDEFINED};
use super::evaluator::{Evaluated, Evaluator};
use super::measure_inputs::{SeriesData, held_before, read, steps_to_summarise};
use super::plan::{Plan, PlannedCounter, RowSums};
use super::request::{MeasureRequest, MeasuredRow, Measurements};
use crate::calendar::SECOND;
use crate::{Digits, Part, TooMuchWork};

/// Groups can give a batch up to this many accumulators.
const MAX_ACCUMULATORS: usize = 500_000;
/// A percentile is exact up to this many values in a period.
const MAX_EXACT_VALUES: usize = 1_000_000;
/// A condition chatters if its rows are shorter than this on average.
const CHATTER_MILLIS: i64 = 20 * SECOND;

fn cut_to(parts: &[Part], chunk: Window) -> Vec<Part> {
    let not_after =
        Part::ending_after(parts, chunk.start()).iter().take_while(|part| part.window.start() < chunk.end());
    not_after.filter_map(|part| Some(Part { window: part.window.overlap(chunk)?, ..*part })).collect()
}

fn where_true(parts: &[Part], condition: &Column) -> Vec<Part> {
    let mut kept = Vec::new();
    condition.split(parts, |part, holds| kept.extend((holds == 1.0).then_some(part)));
    kept
}

/// A row whose period is not over yet.
struct OpenRow {
    period: usize,
    group: Option<Arc<str>>,
    sums: RowSums,
    /// The time in which the condition was in a gap.
    unknown_millis: i64,
    gap_reasons: BTreeSet<GapReason>,
}

pub(super) struct Batch<'a> {
    request: MeasureRequest<'a>,
    plan: &'a Plan<'a>,
    /// The batch's periods, and the time in which their counters count. Neither is empty.
    periods: Vec<Part>,
    counter_periods: Vec<Part>,
    /// In order of period.
    open: Vec<OpenRow>,
    /// The position in `open` of each period and group.
    positions: HashMap<(usize, Option<Arc<str>>), usize>,
    pub result: Measurements,
}

impl<'a> Batch<'a> {
    /// `numbers` are the positions of its periods in the request.
    pub fn new(
        request: MeasureRequest<'a>,
        plan: &'a Plan<'a>,
        numbers: std::ops::Range<usize>,
    ) -> Batch<'a> {
        let [periods, counter_periods] =
            [request.periods, request.counter_periods.unwrap_or(request.periods)].map(|all| {
                Vec::from_iter(numbers.clone().map(|period| Part { window: all[period], period }))
            });
        let (open, positions, result) = Default::default();
        Batch { request, plan, periods, counter_periods, open, positions, result }
    }

    pub fn span(&self) -> Window {
        let end = |parts: &[Part]| parts[parts.len() - 1].window.end();
        Window::new(self.periods[0].window.start(), end(&self.periods).max(end(&self.counter_periods)))
    }

    /// Adds the next window, and moves each row to the result once its period is over.
    pub fn add(&mut self, evaluator: &mut Evaluator, window: Window) -> Result<()> {
        evaluator.in_chunks(window, |evaluator, chunk| {
            self.add_chunk(evaluator, chunk).map(|()| self.close_rows(evaluator, chunk.end()))
        })
    }

    /// Adds a window whose rows will be merged into another batch.
    pub fn add_leaving_rows_open(&mut self, evaluator: &mut Evaluator, window: Window) -> Result<()> {
        evaluator.in_chunks(window, |evaluator, chunk| self.add_chunk(evaluator, chunk))
    }

    /// Adds the open rows of a batch that covers the next window. Those rows must not be grouped.
    pub fn merge(&mut self, later: Batch) {
        for mut later in later.open {
            let row = self.row(later.period, None);
            let row = &mut self.open[row];
            row.sums.merge(later.sums);
            row.unknown_millis += later.unknown_millis;
            row.gap_reasons.append(&mut later.gap_reasons);
        }
    }

    fn row(&mut self, period: usize, group: Option<Arc<str>>) -> usize {
        *self.positions.entry((period, group.clone())).or_insert_with(|| {
            self.open.push(OpenRow {
                period,
                group,
                sums: self.plan.empty_row(),
                unknown_millis: 0,
                gap_reasons: BTreeSet::new(),
            });
            self.open.len() - 1
        })
    }

    /// Cuts the parts wherever the group changes, and gives each piece the position of its row in `open` as its
    /// `period`. It also returns the milliseconds that are in no group.
    fn by_row(
        &mut self,
        evaluator: &Evaluator,
        parts: &[Part],
        groups: Option<&Column>,
    ) -> Evaluated<(Vec<Part>, i64)> {
        let Some(groups) = groups else {
            let in_row = |part: &Part| Part { period: self.row(part.period, None), ..*part };
            return Ok((parts.iter().map(in_row).collect(), 0));
        };
        let (mut grouped, mut ungrouped) = (Vec::new(), 0);
        let max_rows = MAX_ACCUMULATORS / self.plan.series.len().max(5);
        groups.split(parts, |part, group| match group.is_nan() {
            true => ungrouped += part.window.millis(),
            false if self.open.len() + self.result.rows.len() > max_rows => {}
            false => {
                let row = self.row(part.period, Some(evaluator.symbols.text(group).clone()));
                grouped.push(Part { period: row, ..part });
            }
        });
        if self.open.len() + self.result.rows.len() > max_rows {
            let message = format!("Grouping gives more than {max_rows} rows. Ask for a shorter window.");
            return Err(TooMuchWork(message).into());
        }
        Ok((grouped, ungrouped))
    }

    fn add_chunk(&mut self, evaluator: &mut Evaluator, chunk: Window) -> Evaluated<()> {
        let [periods, counter_periods] =
            &[&self.periods, &self.counter_periods].map(|parts| cut_to(parts, chunk));
        if periods.is_empty() && counter_periods.is_empty() {
            return Ok(());
        }
        let (request, plan) = (self.request, self.plan);
        let groups =
            request.group_by.map(|groups| evaluator.column(&groups.expr, chunk, None)).transpose()?;
        let condition =
            request.condition.map(|kept| evaluator.condition_with_previous(&kept.expr, chunk)).transpose()?;
        let (all_parts, ungrouped_millis) = self.by_row(evaluator, periods, groups.as_ref())?;
        // Cutting the parts at every change of a condition that chatters is slow. In that case the condition is instead
        // applied to each series as a mask.
        let mask = condition.as_ref().map(|(holds, _)| holds).filter(|holds| {
            holds.len() as i64 > 1 + chunk.millis() / CHATTER_MILLIS
                && chunk.start() >= evaluator.query.summaries_until
                && plan.series.iter().all(|series| !series.needs.transitions)
        });
        let kept =
            condition.as_ref().filter(|_| mask.is_none()).map(|(holds, _)| where_true(&all_parts, holds));
        let parts = kept.as_ref().unwrap_or(&all_parts);
        let mut counter_parts = Vec::new();
        if !plan.counters.is_empty() {
            counter_parts = self.by_row(evaluator, counter_periods, groups.as_ref())?.0;
            if let Some((holds, previous)) = &condition {
                counter_parts = where_true(&counter_parts, &holds.just_before(*previous));
            }
        }
        let rows = self.open.len();
        let series = plan.series.iter().filter(|_| !parts.is_empty());
        let series = series.map(|series| {
            let Some(mask) = mask else { return read(evaluator, series, chunk, parts, rows) };
            let column = evaluator.column(&series.expr, chunk, Some(parts))?;
            let masked = column.zip(mask, |x, holds| if holds == 1.0 { x } else { LEFT_OUT });
            Ok(SeriesData::Column(masked, UNDEFINED))
        });
        let series: Vec<_> = series.collect::<Evaluated<_>>()?;
        let counted = plan.counters.iter().map(|&PlannedCounter { tag, only_while, takes_hours }| {
            let held = only_while.map(|condition| held_before(evaluator, condition, chunk, takes_hours));
            let held = held.transpose()?.map(|holds| where_true(&counter_parts, &holds));
            let (parts, query) = (held.as_ref().unwrap_or(&counter_parts), &mut *evaluator.query);
            query.work.spend(steps_to_summarise(chunk, parts))?;
            Ok(query.with_hours_if(takes_hours, |query| query.counted(query.model.tag(tag), parts, rows))?)
        });
        let counted: Vec<_> = counted.collect::<Evaluated<_>>()?;

        // Nothing can fail from here on, so no chunk is added twice.
        self.result.ungrouped_millis += ungrouped_millis;
        match mask {
            Some(mask) => mask.for_each_part(parts, |part, rows| {
                self.open[part.period].sums.millis += mask.millis_at(1.0, rows, part.window)
            }),
            None => parts.iter().for_each(|part| self.open[part.period].sums.millis += part.window.millis()),
        }
        if let Some((holds, _)) = &condition {
            holds.for_each_gap(&all_parts, |part, gap| {
                self.open[part.period].unknown_millis += part.window.millis();
                self.open[part.period].gap_reasons.insert(evaluator.symbols.reason(gap));
            });
        }
        for (position, data) in series.iter().enumerate() {
            self.add_series(evaluator, position, data, parts);
        }
        for (position, totals) in counted.iter().enumerate() {
            for (row, total) in self.open.iter_mut().zip(totals) {
                row.sums.counted[position] += total.total.number();
                row.sums.counted_across_gap |= total.across_gaps.number() != 0.0;
            }
        }
        Ok(())
    }

    fn add_series(&mut self, evaluator: &Evaluator, position: usize, data: &SeriesData, parts: &[Part]) {
        let needs = self.plan.series[position].needs;
        match data {
            SeriesData::Summaries(tallies) => {
                for (row, tally) in self.open.iter_mut().zip(&tallies.periods) {
                    row.sums.series[position].add_summary(&tally.summary);
                    self.result.used_hourly_summaries |= tally.summarised_millis > 0;
                }
                for gap in tallies.gaps.iter() {
                    for part in cut_to(parts, gap.window) {
                        self.open[part.period].gap_reasons.insert(gap.reason);
                    }
                }
            }
            SeriesData::Column(column, previous) => {
                column.for_each_gap(parts, |part, gap| {
                    self.open[part.period].gap_reasons.insert(evaluator.symbols.reason(gap));
                });
                column.for_each_part(parts, |part, rows| {
                    let sums = &mut self.open[part.period].sums.series[position];
                    if needs.transitions {
                        sums.count_transitions(column, *previous, rows.clone(), part.window);
                    }
                    sums.add(column, rows, part.window, needs, &evaluator.symbols);
                });
            }
        }
    }

    /// Moves the rows whose periods end by `now` to the result, and bounds the memory of the others.
    pub fn close_rows(&mut self, evaluator: &Evaluator, now: Time) {
        let MeasureRequest { measures, periods, counter_periods, .. } = self.request;
        let is_over = |row: &OpenRow| {
            periods[row.period].end().max(counter_periods.unwrap_or(periods)[row.period].end()) <= now
        };
        let over = self.open.partition_point(is_over);
        if over > 0 {
            let digits_of = |measure: &Measure| {
                let known = measure.formula.inputs.iter().filter_map(|tag| evaluator.precision.get(tag));
                known.fold(Digits::default(), |digits, tag| digits.max(tag.digits))
            };
            let digits: Vec<Digits> = measures.iter().map(digits_of).collect();
            for OpenRow { period, group, mut sums, unknown_millis, gap_reasons } in self.open.drain(..over) {
                let good = sums.series.iter().map(|series| series.good_millis).min().unwrap_or(sums.millis);
                let possible = sums.millis + unknown_millis;
                let coverage = if possible == 0 { 1.0 } else { good as f64 / possible as f64 };
                let values = measures
                    .iter()
                    .zip(&digits)
                    .map(|(measure, digits)| self.plan.value(measure, &mut sums, *digits));
                let values = values.collect();
                self.result.rows.push(MeasuredRow {
                    period,
                    group,
                    millis: sums.millis,
                    values,
                    coverage,
                    gap_reasons,
                    counted_across_gap: sums.counted_across_gap,
                });
            }
            self.positions =
                self.open.iter().enumerate().map(|(at, row)| ((row.period, row.group.clone()), at)).collect();
        }
        for position in
            (0..self.plan.series.len()).filter(|position| self.plan.series[*position].needs.distribution)
        {
            let held: usize =
                self.open.iter().map(|row| row.sums.series[position].distribution.exact_values()).sum();
            if held > MAX_EXACT_VALUES {
                self.open.iter_mut().for_each(|row| row.sums.series[position].distribution.bin());
            }
        }
    }
}
