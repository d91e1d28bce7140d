//! The hourly summaries of a formula, calculated from those of its tags.
//!
//! A summary does not say when in its hour a value held, so only two kinds of formula can be calculated from it:
//!
//! - A weighted sum of tags, such as `convert(flow, "L/s")`. With several tags, only its mean is known.
//! - A function of one state tag, such as `state == "run"`. The time in each state decides all its statistics.

use anyhow::Result;
use tagbridge_core::series::{
    BlockSummary, Extreme, Gap, HourSummary, Sample, Status, Summary, Time, Value, Walker, Window, during,
};
use tagbridge_model::formula::{Binary, Expr, Unary};
use tagbridge_model::{Kind, Tag, TagIx};

use super::calculated::Output;
use super::operations::without_float_error;
use crate::HistoryQuery;
use crate::calendar::HOUR;

/// The steps of the work budget that reading one tag's hour costs.
const STEPS_PER_HOUR: usize = 50;

/// How the summary of an expression's hour follows from those of stored tags.
pub(super) enum HourlyForm {
    WeightedSum(WeightedSum),
    /// The expression uses the value of one state tag. Of `counters` it asks only whether they are good, as OEE does.
    OfState {
        state: TagIx,
        counters: Vec<TagIx>,
    },
}

#[derive(Default)]
pub(super) struct WeightedSum {
    terms: Vec<(f64, TagIx)>,
    offset: f64,
}

impl HourlyForm {
    /// Whether it gives the extremes and the standard deviation too, and not only the mean.
    pub fn gives_spread(&self) -> bool {
        !matches!(self, HourlyForm::WeightedSum(sum) if sum.terms.len() > 1)
    }

    fn tags(&self) -> Vec<TagIx> {
        match self {
            HourlyForm::WeightedSum(sum) => sum.terms.iter().map(|(_, tag)| *tag).collect(),
            HourlyForm::OfState { state, counters } => [state].into_iter().chain(counters).copied().collect(),
        }
    }
}

impl WeightedSum {
    fn times(mut self, factor: f64) -> WeightedSum {
        self.terms.iter_mut().for_each(|(own, _)| *own *= factor);
        WeightedSum { offset: self.offset * factor, ..self }
    }

    fn plus(mut self, other: WeightedSum) -> WeightedSum {
        self.terms.extend(other.terms);
        WeightedSum { offset: self.offset + other.offset, ..self }
    }

    fn constant(offset: f64) -> WeightedSum {
        WeightedSum { offset, terms: Vec::new() }
    }

    /// `hours` has the same hour of each term. With several terms, the extremes are set to the mean.
    fn summary(&self, hours: &[&HourSummary]) -> Option<Summary> {
        let weighted = self.terms.iter().zip(hours).map(|((factor, _), hour)| factor * hour.summary.mean);
        let (mean, first, factor) = (weighted.sum::<f64>() + self.offset, &hours[0].summary, self.terms[0].0);
        let mapped = |extreme: &Option<Extreme>| {
            let x = without_float_error(extreme.as_ref()?.value.decimal()? * factor);
            Some(without_float_error(x + self.offset))
        };
        let (a, b, m2) = match hours.len() {
            1 => (mapped(&first.min)?, mapped(&first.max)?, first.m2 * factor * factor),
            _ => (mean, mean, 0.0),
        };
        let extreme = |x| Some(Extreme { value: Value::F64(x), at: Extreme::NO_TIME });
        let summary = Summary { min: extreme(a.min(b)), max: extreme(a.max(b)), mean, m2, ..*first };
        [a, b, mean, m2].iter().all(|x| x.is_finite()).then_some(summary)
    }
}

/// Whether a tag was good throughout an hour, and counted nothing that belongs to a gap before it.
fn is_whole(hour: &HourSummary) -> bool {
    hour.summary.good_millis == hour.window.millis()
        && hour.count.is_none_or(|count| count.across_gaps == 0.0)
}

impl HistoryQuery<'_> {
    /// Returns how hourly summaries give the expression, or `None` if it needs samples.
    pub(super) fn hourly_form(&self, expr: &Expr) -> Option<HourlyForm> {
        if let Some(sum) = self.weighted_sum(expr) {
            return Some(HourlyForm::WeightedSum(sum));
        }
        let (mut state, mut counters, mut unvisited) = (None, Vec::new(), vec![expr]);
        while let Some(expr) = unvisited.pop() {
            match expr {
                Expr::Unary(Unary::Good, x) => {
                    match self.stored_number(x).filter(|tag| tag.kind == Kind::Counter) {
                        Some(tag) => counters.push(tag.ix),
                        None => unvisited.push(x),
                    }
                }
                Expr::Tag(ix) | Expr::StateName(ix) => {
                    let tag = self.model.tag(*ix);
                    let is_only_state = tag.kind == Kind::State && state.is_none_or(|known| known == *ix);
                    match tag.formula() {
                        _ if !self.may_read(tag) => return None,
                        Some(formula) => unvisited.push(&formula.expr),
                        None if is_only_state => state = Some(*ix),
                        None => return None,
                    }
                }
                Expr::Lag(..) | Expr::MovingMean(..) => return None,
                _ => unvisited.extend(expr.operands()),
            }
        }
        counters.sort_unstable();
        counters.dedup();
        state.map(|state| HourlyForm::OfState { state, counters })
    }

    fn weighted_sum(&self, expr: &Expr) -> Option<WeightedSum> {
        let sum = |x: &Expr| self.weighted_sum(x);
        match expr {
            Expr::Number(x) => Some(WeightedSum::constant(*x)),
            Expr::Tag(ix) => match (self.model.tag(*ix), self.model.tag(*ix).formula()) {
                (tag, _) if !tag.kind.is_numeric() || !self.may_read(tag) => None,
                (_, Some(formula)) => sum(&formula.expr),
                _ => Some(WeightedSum { terms: vec![(1.0, *ix)], offset: 0.0 }),
            },
            Expr::Unary(Unary::Negate, x) => Some(sum(x)?.times(-1.0)),
            Expr::Unary(Unary::Convert(to), x) => {
                Some(sum(x)?.times(to.factor).plus(WeightedSum::constant(to.offset)))
            }
            Expr::Binary(operator, a, b) => match (operator, sum(a)?, sum(b)?) {
                (Binary::Add, a, b) => Some(a.plus(b)),
                (Binary::Subtract, a, b) => Some(a.plus(b.times(-1.0))),
                (Binary::Multiply, x, n) | (Binary::Multiply, n, x) if n.terms.is_empty() => {
                    Some(x.times(n.offset))
                }
                (Binary::Divide, x, n) if n.terms.is_empty() && n.offset != 0.0 => {
                    Some(x.times(1.0 / n.offset))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The expression's hours that begin in `starts` and end by `end`, in order. If it reads several tags, those
    /// are only the hours in which all of them were good throughout, since their gaps may or may not coincide.
    pub(super) fn summarised_hours(
        &mut self,
        expr: &Expr,
        form: &HourlyForm,
        output: Output,
        starts: Window,
        end: Time,
    ) -> Result<Vec<HourSummary>> {
        let window = Window::new(starts.start(), starts.end().plus_millis(HOUR - 1).min(end));
        let (tags, mut stored) = (form.tags(), Vec::new());
        for tag in &tags {
            let mut hours = StoredHours(Vec::new());
            self.walk(self.model.tag(*tag), window, &mut hours)?;
            self.work.spend(STEPS_PER_HOUR * hours.0.len())?;
            stored.push(hours.0);
        }
        // For each hour that all the tags have, their summaries of it.
        let mut shared = Vec::<Vec<&HourSummary>>::new();
        for hour in stored.first().into_iter().flatten() {
            let same_hour = stored.iter().map(|hours| {
                let at = hours.binary_search_by_key(&hour.window.start(), |own| own.window.start()).ok()?;
                Some(&hours[at]).filter(|own| tags.len() == 1 || is_whole(own))
            });
            shared.extend(same_hour.collect::<Option<Vec<_>>>());
        }
        let mut hours = Vec::from_iter(shared.iter().map(|of_tags| {
            let summary = match form {
                HourlyForm::WeightedSum(sum) => sum.summary(of_tags).unwrap_or_default(),
                HourlyForm::OfState { .. } => Summary::default(),
            };
            HourSummary { window: of_tags[0].window, summary, count: None, states: Vec::new() }
        }));
        if let HourlyForm::OfState { state, .. } = form {
            let of_first_tag = Vec::from_iter(shared.iter().map(|of_tags| of_tags[0]));
            self.evaluate_on_states(expr, output, *state, &of_first_tag, &mut hours)?;
        }
        hours.retain(|hour| hour.summary.good_millis > 0);
        Ok(hours)
    }

    /// Fills `results` by evaluating the expression on a history in which each hour's states follow one another.
    /// That order is made up, and no statistic of a whole hour depends on it.
    fn evaluate_on_states(
        &mut self,
        expr: &Expr,
        output: Output,
        state: TagIx,
        hours: &[&HourSummary],
        results: &mut [HourSummary],
    ) -> Result<()> {
        let (Some(first), Some(last)) = (hours.first(), hours.last()) else { return Ok(()) };
        let span = Window::new(first.window.start(), last.window.end());
        let (mut states, always_good) = (Vec::new(), [Sample::good(span.start(), Value::Int(0))]);
        for hour in hours {
            let mut time = hour.window.start();
            for (value, millis) in hour.states.iter().filter(|(_, millis)| *millis > 0) {
                states.push(Sample::good(time, value.clone()));
                time = time.plus_millis(*millis);
            }
            if time < hour.window.end() {
                states.push(Sample { time, value: None, status: Status::BAD });
            }
        }
        let walk = |tag: &Tag, window: Window, walker: &mut dyn Walker| {
            walker.holds(during(if tag.ix == state { &states } else { &always_good }, window), window);
            Ok(())
        };
        let mut query = HistoryQuery::new(self.model, Time::MAX, |_| true, walk);
        query.walk_samples_of(expr, output, span, &mut HourSummariser(results))?;
        self.work.spend(query.work.spent() as usize)?;
        for (result, hour) in results.iter_mut().zip(hours) {
            result.summary.samples = hour.summary.samples;
            let extremes = result.summary.min.iter_mut().chain(&mut result.summary.max);
            extremes.for_each(|extreme| extreme.at = Extreme::NO_TIME);
        }
        Ok(())
    }
}

/// Collects a stored tag's hourly summaries, and passes over its samples.
struct StoredHours(Vec<HourSummary>);

impl Walker for StoredHours {
    fn block(&mut self, _: &BlockSummary) -> bool {
        true
    }

    fn takes_hours(&self) -> bool {
        true
    }

    fn hour(&mut self, hour: &HourSummary) -> bool {
        self.0.push(hour.clone());
        true
    }

    fn hold(&mut self, _: &Sample, _: Window) {}

    fn gap(&mut self, _: Gap) {}
}

/// Adds samples to the summaries of these hours, which are in order.
struct HourSummariser<'a>(&'a mut [HourSummary]);

impl Walker for HourSummariser<'_> {
    fn hold(&mut self, sample: &Sample, during: Window) {
        let Some(value) = sample.good_value() else { return };
        let first = self.0.partition_point(|hour| hour.window.end() <= during.start());
        for hour in &mut self.0[first..] {
            let Some(shared) = hour.window.overlap(during) else { break };
            hour.summary.hold(sample, shared);
            hour.states.push((value.clone(), shared.millis()));
        }
    }

    fn gap(&mut self, _: Gap) {}
}
