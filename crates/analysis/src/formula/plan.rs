//! The series and counters that a list of measures needs, and the measures' values once those are summed.

use std::borrow::Cow;
use std::sync::Arc;

use tagbridge_core::series::{Time, Value};
use tagbridge_model::TagIx;
use tagbridge_model::formula::{Aggregate, Binary, Expr, Measure, Statistic, ValueKind};

use super::accumulator::{Accumulator, Needs};
use super::column::{Column, UNDEFINED, window_of};
use super::operations::{self, Threshold};
use crate::calendar::SECOND;
use crate::{Digits, HistoryQuery};

/// The value of a measure for one period.
#[derive(Clone, Debug, PartialEq)]
pub enum MeasureValue {
    /// Rounded as results show it.
    Number(f64),
    Condition(bool),
    Text(Arc<str>),
    /// There was no good time, or the result is not finite.
    Unknown,
}

/// Each series and counter occurs once, however many measures use it.
#[derive(Default)]
pub(super) struct Plan<'m> {
    pub series: Vec<PlannedSeries<'m>>,
    pub counters: Vec<PlannedCounter<'m>>,
    /// The positions of the measures that cannot use hourly summaries.
    pub needing_samples: Vec<usize>,
    /// For each aggregate, by its address: the position of its series, and that of its counter if it has one.
    positions: foldhash::HashMap<usize, (usize, Option<usize>)>,
}

pub(super) struct PlannedSeries<'m> {
    pub expr: Cow<'m, Expr>,
    pub needs: Needs,
    /// Whether hourly summaries stand in for its expired samples.
    pub takes_hours: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct PlannedCounter<'m> {
    pub tag: TagIx,
    /// The condition under which its increases count.
    pub only_while: Option<&'m Expr>,
    pub takes_hours: bool,
}

/// What has been summed for one row of the result.
pub(super) struct RowSums {
    /// The time that the row keeps.
    pub millis: i64,
    /// In the order of the plan's series and counters.
    pub series: Vec<Accumulator>,
    pub counted: Vec<f64>,
    /// Whether one of `counted` includes an increase across a gap.
    pub counted_across_gap: bool,
}

impl RowSums {
    pub fn merge(&mut self, later: RowSums) {
        self.millis += later.millis;
        self.series.iter_mut().zip(later.series).for_each(|(sums, later)| sums.merge(later));
        self.counted.iter_mut().zip(later.counted).for_each(|(total, later)| *total += later);
        self.counted_across_gap |= later.counted_across_gap;
    }
}

fn address(aggregate: &Aggregate) -> usize {
    std::ptr::from_ref(aggregate).addr()
}

fn position_or_push<T>(items: &mut Vec<T>, is_same: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> usize {
    items.iter().position(is_same).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    })
}

/// Whether a summary of a block or of an hour is enough for this statistic.
fn is_in_summaries(statistic: Statistic) -> bool {
    use Statistic::{Integral, Max, Mean, Min, Stddev};
    matches!(statistic, Mean | Min | Max | Stddev | Integral(_))
}

/// Whether hourly summaries give every aggregate of a measure.
fn is_in_hourly_summaries(query: &HistoryQuery, measure: &Expr) -> bool {
    let Expr::Aggregate(aggregate) = measure else {
        return measure.operands().into_iter().all(|operand| is_in_hourly_summaries(query, operand));
    };
    match &**aggregate {
        Aggregate::Duration => true,
        Aggregate::Of(Statistic::Mean | Statistic::Integral(_), series) => {
            query.hourly_form(series).is_some()
        }
        Aggregate::Of(statistic, series) => {
            is_in_summaries(*statistic) && query.hourly_form(series).is_some_and(|form| form.gives_spread())
        }
        Aggregate::Counted { counter, only_while } => {
            query.stored_number(&Expr::Tag(*counter)).is_some()
                && only_while.as_ref().is_none_or(|condition| query.hourly_form(condition).is_some())
        }
    }
}

impl<'m> Plan<'m> {
    /// A measure uses hourly summaries for all its aggregates or for none. Otherwise it could divide a month's
    /// energy by a year's pieces. `start` is that of the first period.
    pub fn of(measures: &'m [Measure], query: &HistoryQuery, start: Time) -> Plan<'m> {
        let (mut plan, has_hours) = (Plan::default(), start < query.summaries_until);
        for (at, Measure { formula, .. }) in measures.iter().enumerate() {
            let takes_hours = has_hours && is_in_hourly_summaries(query, &formula.expr);
            plan.needing_samples.extend((!takes_hours).then_some(at));
            plan.add(&formula.expr, formula.kind == ValueKind::Text, takes_hours);
        }
        plan
    }

    /// Returns the position of a series in the plan, and adds it if it is new. If some statistics of a tag can use
    /// stored summaries and others need samples, the tag is planned twice, so that its mean can always come from
    /// summaries.
    fn series_position(&mut self, expr: Cow<'m, Expr>, from_summaries: bool, takes_hours: bool) -> usize {
        let is_same = |known: &PlannedSeries| {
            (&known.expr, known.takes_hours) == (&expr, takes_hours)
                && (!matches!(*expr, Expr::Tag(_)) || from_summaries == (known.needs == Needs::default()))
        };
        let new = || PlannedSeries { expr: expr.clone(), needs: Needs::default(), takes_hours };
        position_or_push(&mut self.series, is_same, new)
    }

    fn add(&mut self, expr: &'m Expr, is_text: bool, takes_hours: bool) {
        let Expr::Aggregate(aggregate) = expr else {
            return expr.operands().into_iter().for_each(|operand| self.add(operand, is_text, takes_hours));
        };
        let positions = match &**aggregate {
            Aggregate::Duration => return,
            Aggregate::Of(statistic, series) => {
                let position =
                    self.series_position(Cow::Borrowed(series), is_in_summaries(*statistic), takes_hours);
                let needs = &mut self.series[position].needs;
                needs.ends |= matches!(statistic, Statistic::First | Statistic::Last);
                needs.slope |= matches!(statistic, Statistic::Slope(_));
                needs.distribution |= matches!(statistic, Statistic::Percentile(_));
                needs.transitions |= *statistic == Statistic::Count;
                needs.texts |= is_text;
                (position, None)
            }
            Aggregate::Counted { counter, only_while } => {
                let wanted = PlannedCounter { tag: *counter, only_while: only_while.as_ref(), takes_hours };
                let position = position_or_push(&mut self.counters, |known| *known == wanted, || wanted);
                // The counter's own series gives the good time that the total is based on.
                (self.series_position(Cow::Owned(Expr::Tag(*counter)), true, takes_hours), Some(position))
            }
        };
        self.positions.insert(address(aggregate), positions);
    }

    pub fn empty_row(&self) -> RowSums {
        let series = self.series.iter().map(|_| Accumulator::default()).collect();
        RowSums { millis: 0, series, counted: vec![0.0; self.counters.len()], counted_across_gap: false }
    }

    /// `digits` are those of the tags that the measure reads.
    pub fn value(&self, measure: &Measure, row: &mut RowSums, mut digits: Digits) -> MeasureValue {
        let (expr, kind) = (&measure.formula.expr, measure.formula.kind);
        if kind == ValueKind::Text {
            return self.text(expr, row).map_or(MeasureValue::Unknown, MeasureValue::Text);
        }
        match self.number(expr, row, &mut digits).last() {
            x if x.is_nan() => MeasureValue::Unknown,
            x if kind == ValueKind::Condition => MeasureValue::Condition(x == 1.0),
            x => MeasureValue::Number(digits.round(x) + 0.0),
        }
    }

    fn text(&self, expr: &Expr, row: &RowSums) -> Option<Arc<str>> {
        match expr {
            Expr::Text(text) => Some(text.clone()),
            Expr::Aggregate(aggregate) => {
                let Aggregate::Of(statistic, _) = **aggregate else { return None };
                row.series[self.positions[&address(aggregate)].0].text(statistic)
            }
            _ => None,
        }
    }

    /// Evaluates a measure for one row. The result is a column of one value, so that measures and series can use the
    /// same operations.
    fn number(&self, expr: &Expr, row: &mut RowSums, digits: &mut Digits) -> Column {
        let single = |x| Column::constant(x, window_of(0, 1));
        let mut number = |expr| self.number(expr, row, digits);
        match expr {
            Expr::Number(x) => single(*x),
            Expr::Unary(operator, x) => operations::unary(*operator, &number(x)),
            Expr::Binary(operator, a, b) => match (*operator, &**b) {
                (Binary::Compare(comparison), Expr::Number(constant)) => {
                    Threshold::new(comparison, *constant, false).apply(&number(a))
                }
                _ => operations::binary(*operator, &number(a), &number(b)),
            },
            Expr::If(parts) => operations::choice(&number(&parts[0]), &number(&parts[1]), &number(&parts[2])),
            Expr::Aggregate(aggregate) => single(self.aggregate(aggregate, row, digits)),
            // The checker allows nothing else outside an aggregate.
            _ => single(UNDEFINED),
        }
    }

    fn aggregate(&self, aggregate: &Aggregate, row: &mut RowSums, digits: &mut Digits) -> f64 {
        if matches!(aggregate, Aggregate::Duration | Aggregate::Of(Statistic::Integral(SECOND), _)) {
            // Seconds keep their milliseconds.
            digits.see(&Value::F64(0.001));
        }
        match (aggregate, self.positions.get(&address(aggregate))) {
            (Aggregate::Of(statistic, _), Some((series, _))) => row.series[*series].number(*statistic),
            // A row that keeps no time still has the increase at its start, if the condition held just before.
            (_, Some((series, Some(counter))))
                if row.series[*series].good_millis > 0 || row.counted[*counter] != 0.0 =>
            {
                row.counted[*counter]
            }
            (Aggregate::Duration, _) => row.millis as f64 / 1000.0,
            _ => UNDEFINED,
        }
    }
}
