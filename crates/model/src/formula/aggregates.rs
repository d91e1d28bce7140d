//! Checking calls of the aggregates, which turn a series into one value for a period.

use super::error::{Checked, Span};
use super::parse::{Node, Syntax};
use super::typed::Typed;
use super::{Aggregate, Binary, Checker, Expr, Statistic, ValueKind};
use crate::Unit;
use crate::expression::conversion::integral_unit;

impl Checker<'_> {
    pub(super) fn aggregate(&mut self, name: &str, arguments: &[Node], span: &Span) -> Checked<Typed> {
        if matches!(name, "min" | "max") && arguments.len() > 1 {
            return Err(self.wrong_call(name, span));
        }
        if !self.is_measure {
            let problem =
                format!("`{name}` gives one value for a period, and a series over time is needed here");
            let suggestion = "use aggregates only in measures, and not inside each other; moving_mean(x, \"10min\") \
                              gives a series";
            return Err(self.error(span, problem, suggestion));
        }
        self.is_measure = false;
        let value = self.aggregate_of_series(name, arguments, span);
        self.is_measure = true;
        value
    }

    fn aggregate_of_series(&mut self, name: &str, arguments: &[Node], span: &Span) -> Checked<Typed> {
        let of = |statistic, series: Typed| series.map(span, |series| Expr::aggregate(statistic, series));
        let number = |expr, unit| Typed { unit, ..Typed::new(expr, ValueKind::Number, span) };
        let seconds = || Some(Unit::new("s"));
        Ok(match (name, arguments) {
            ("mean", [x]) => of(Statistic::Mean, self.check_number(x)?),
            ("min", [x]) => of(Statistic::Min, self.check_number(x)?),
            ("max", [x]) => of(Statistic::Max, self.check_number(x)?),
            ("stddev", [x]) => Typed { is_difference: true, ..of(Statistic::Stddev, self.check_number(x)?) },
            ("first", [x]) => of(Statistic::First, self.check(x)?),
            ("last", [x]) => of(Statistic::Last, self.check(x)?),
            ("percentile", [x, share]) => match share.syntax {
                Syntax::Number(share) if share <= 100.0 => {
                    of(Statistic::Percentile(share), self.check_number(x)?)
                }
                _ => {
                    let problem = "the share must be a number from 0 to 100";
                    return Err(self.error(&share.span, problem, "write it like percentile(x, 95)"));
                }
            },
            ("integral", [x, per]) => {
                let (x, per) = (self.check_number(x)?, self.millis(per)?);
                let unit = x.unit.and_then(|rate| integral_unit(&rate, per));
                number(Expr::aggregate(Statistic::Integral(per), x.expr), unit)
            }
            ("slope", [x, per]) => {
                let (x, per) = (self.check_number(x)?, self.millis(per)?);
                number(Expr::aggregate(Statistic::Slope(per), x.expr), None)
            }
            ("total", [x]) => {
                let x = self.check_number(x)?;
                self.total(x, span)?
            }
            ("seconds", [c]) => {
                number(Expr::aggregate(Statistic::Integral(1000), self.check_condition(c)?), seconds())
            }
            ("count", [c]) => number(Expr::aggregate(Statistic::Count, self.check_condition(c)?), None),
            ("duration", []) => number(Expr::Aggregate(Box::new(Aggregate::Duration)), seconds()),
            ("availability" | "performance" | "quality" | "oee", []) => {
                number(self.oee_factor(name, span)?, None)
            }
            _ => return Err(self.wrong_call(name, span)),
        })
    }

    fn total(&self, x: Typed, span: &Span) -> Checked<Typed> {
        if let Expr::Tag(ix) = x.expr
            && let Some(integrate) = &self.model.tag(ix).integrate
        {
            let integral = Expr::aggregate(Statistic::Integral(integrate.per.as_millis() as i64), x.expr);
            return Ok(Typed {
                unit: Some(integrate.unit.clone()),
                ..Typed::new(integral, ValueKind::Number, span)
            });
        }
        let total = self.counter_total(&x, None)?;
        Ok(x.map(span, |_| total))
    }

    /// The total increase of a counter, or of a weighted sum of counters.
    pub(super) fn counter_total(&self, x: &Typed, only_while: Option<&Expr>) -> Checked<Expr> {
        let term = |(factor, counter)| {
            let counted =
                Expr::Aggregate(Box::new(Aggregate::Counted { counter, only_while: only_while.cloned() }));
            if factor == 1.0 {
                counted
            } else {
                Expr::binary(Binary::Multiply, counted, Expr::Number(factor))
            }
        };
        let terms = x.expr.counter_terms(self.model, self.may_see).unwrap_or_default();
        Expr::joined(Binary::Add, terms.into_iter().map(term).collect()).ok_or_else(|| {
            let problem = format!("{} is not a counter or a sum of counters", self.excerpt(x));
            self.error(&x.span, problem, "for a rate, write integral(x, \"1h\") with the rate's unit of time")
        })
    }
}
