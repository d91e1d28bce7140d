//! Presents a formula as a stream of samples and gaps, so that all arithmetic on tags works on calculated tags too.

use anyhow::Result;
use tagbridge_core::series::{Gap, GapReason, Sample, Time, Value, Walker, Window};
use tagbridge_model::formula::{Expr, Formula, ValueKind};
use tagbridge_model::{Kind, Tag, TagIx};

use super::evaluator::Evaluator;
use super::operations::without_float_error;
use crate::calendar::HOUR;
use crate::tally::Tallier;
use crate::{Count, CounterTotal, HistoryQuery, Part, Tallies};

/// How many samples a walker gets at once.
const BATCH: usize = 1024;
/// Hourly summaries are calculated for this much time at once, which bounds their memory.
const SUMMARISED_AT_ONCE: i64 = 1024 * HOUR;

/// Which type of value a formula's results become.
#[derive(Clone, Copy)]
pub(super) enum Output<'a> {
    /// Exactly as calculated, for a measure or a moving mean.
    Exact,
    Analog,
    /// Whole numbers where possible, for states, counters and conditions.
    Whole,
    /// The state's code if the tag lists that name, or else the text.
    Text(Option<&'a Tag>),
}

impl Output<'_> {
    /// `is_single` says that the formula's only floats have 32 bits. Its result then gets no more digits than they.
    fn value(self, x: f64, evaluator: &Evaluator, is_single: bool) -> Value {
        match self {
            Output::Exact => Value::F64(x),
            Output::Analog if is_single && x.abs() < 1e6 => Value::F32(x as f32),
            Output::Whole if x.abs() < 9e15 && x == x as i64 as f64 => Value::Int(x as i64),
            Output::Analog | Output::Whole => Value::F64(without_float_error(x)),
            Output::Text(tag) => {
                let text = evaluator.symbols.text(x);
                tag.and_then(|tag| tag.state_code(text)).map_or_else(|| Value::Text(text.clone()), Value::Int)
            }
        }
    }
}

impl<'a> HistoryQuery<'a> {
    /// Gives the walker the formula's series. It has a sample at the window's start and at each change of value.
    pub fn walk_formula(&mut self, formula: &Formula, window: Window, walker: &mut dyn Walker) -> Result<()> {
        let output = match formula.kind {
            ValueKind::Number => Output::Analog,
            ValueKind::Condition => Output::Whole,
            ValueKind::Text => Output::Text(None),
        };
        match formula.as_tag() {
            Some(tag) => self.walk(self.model.tag(tag), window, walker),
            None => self.walk_expr(&formula.expr, output, window, walker),
        }
    }

    /// Like [`HistoryQuery::tally`], for a formula.
    pub fn tally_formula(&mut self, formula: &Formula, parts: &[Part], periods: usize) -> Result<Tallies> {
        self.tally_with_longest_gaps(formula, parts, periods, usize::MAX)
    }

    /// Like [`HistoryQuery::tally_formula`], in bounded memory: gaps other than the `max_gaps` longest may be dropped.
    pub fn tally_with_longest_gaps(
        &mut self,
        formula: &Formula,
        parts: &[Part],
        periods: usize,
        max_gaps: usize,
    ) -> Result<Tallies> {
        let mut walker = Tallier::new(formula.as_tag().map(|tag| self.model.tag(tag)), parts, periods);
        (walker.max_gaps, walker.takes_hours) = (max_gaps, self.uses_hours());
        if let Some(span) = Part::span(parts) {
            self.walk_formula(formula, span, &mut walker)?;
        }
        Ok(walker.tallies)
    }

    /// The totals of a weighted sum of counters, from those of each counter.
    pub(crate) fn counted_terms(
        &mut self,
        terms: &[(f64, TagIx)],
        parts: &[Part],
        periods: usize,
    ) -> Result<Vec<CounterTotal>> {
        let mut sums = vec![CounterTotal::default(); periods];
        for (factor, counter) in terms {
            let weighted =
                |count: Count| if *factor == 1.0 { count } else { Count::from(count.number() * factor) };
            for (sum, term) in sums.iter_mut().zip(self.counted(self.model.tag(*counter), parts, periods)?) {
                *sum += CounterTotal {
                    total: weighted(term.total),
                    across_gaps: weighted(term.across_gaps),
                    ..term
                };
            }
        }
        Ok(sums)
    }

    pub(crate) fn walk_calculated(
        &mut self,
        tag: &Tag,
        formula: &Formula,
        window: Window,
        walker: &mut dyn Walker,
    ) -> Result<()> {
        let output = match (formula.kind, tag.kind) {
            (ValueKind::Text, _) => Output::Text(Some(tag)),
            (ValueKind::Number, Kind::Analog) => Output::Analog,
            _ => Output::Whole,
        };
        match tag.kind {
            // The hourly summaries of a formula have no counter totals.
            Kind::Counter => self.walk_samples_of(&formula.expr, output, window, walker),
            _ => self.walk_expr(&formula.expr, output, window, walker),
        }
    }

    /// The tag, if the expression is nothing but a stored analog value or counter.
    pub(super) fn stored_number(&self, expr: &Expr) -> Option<&'a Tag> {
        let Expr::Tag(ix) = expr else { return None };
        Some(self.model.tag(*ix)).filter(|tag| tag.kind.is_numeric() && tag.formula().is_none())
    }

    /// Gives the walker the same numbers that the expression's column holds.
    pub(super) fn walk_numbers(
        &mut self,
        expr: &Expr,
        window: Window,
        walker: &mut dyn Walker,
    ) -> Result<()> {
        match self.stored_number(expr) {
            Some(stored) => self.walk(stored, window, walker),
            None => self.walk_expr(expr, Output::Exact, window, walker),
        }
    }

    /// Offers a walker that takes hourly summaries those that the expression has, and gives it samples in between.
    fn walk_expr(
        &mut self,
        expr: &Expr,
        output: Output,
        window: Window,
        walker: &mut dyn Walker,
    ) -> Result<()> {
        let (mut from, until) = (window.start(), self.summaries_until.min(window.end()));
        let form = (walker.takes_hours() && from < until).then(|| self.hourly_form(expr)).flatten();
        // A form that gives only the mean is enough only for a measure, whose plan has checked that it needs no more.
        if let Some(form) = form.filter(|form| form.gives_spread() || matches!(output, Output::Exact)) {
            for start in (from.millis()..until.millis()).step_by(SUMMARISED_AT_ONCE as usize) {
                let start = Time::from_millis(start);
                let starts = Window::new(start, start.plus_millis(SUMMARISED_AT_ONCE).min(until));
                for hour in self.summarised_hours(expr, &form, output, starts, window.end())? {
                    self.walk_samples_of(expr, output, Window::new(from, hour.window.start()), walker)?;
                    from = if walker.hour(&hour) { hour.window.end() } else { hour.window.start() };
                }
            }
        }
        self.walk_samples_of(expr, output, Window::new(from, window.end()), walker)
    }

    pub(super) fn walk_samples_of(
        &mut self,
        expr: &Expr,
        output: Output,
        window: Window,
        walker: &mut dyn Walker,
    ) -> Result<()> {
        let mut batch = SampleBatch { walker, samples: Vec::new() };
        Evaluator::new(self).in_chunks(window, |evaluator, chunk| {
            let column = evaluator.column(expr, chunk, None)?;
            let precisions = || evaluator.precision.values();
            let is_single =
                precisions().any(|tag| tag.has_singles) && !precisions().any(|tag| tag.has_doubles);
            for (during, x) in column.rows() {
                match x.is_nan() {
                    true => batch.gap(during, evaluator.symbols.reason(x)),
                    false => batch.value(during.start(), output.value(x, evaluator, is_single)),
                }
            }
            Ok(())
        })?;
        batch.flush(window.end());
        Ok(())
    }
}

/// Collects samples for a walker. A value that repeats the one before is no new sample.
struct SampleBatch<'a> {
    walker: &'a mut dyn Walker,
    samples: Vec<Sample>,
}

impl SampleBatch<'_> {
    fn value(&mut self, time: Time, value: Value) {
        if self.samples.last().is_some_and(|last| last.value.as_ref() == Some(&value)) {
            return;
        }
        if self.samples.len() == BATCH {
            self.flush(time);
        }
        self.samples.push(Sample::good(time, value));
    }

    fn gap(&mut self, window: Window, reason: GapReason) {
        self.flush(window.start());
        self.walker.gap(Gap { window, reason });
    }

    fn flush(&mut self, end: Time) {
        if let Some(first) = self.samples.first() {
            self.walker.holds(&self.samples, Window::new(first.time, end));
            self.samples.clear();
        }
    }
}
