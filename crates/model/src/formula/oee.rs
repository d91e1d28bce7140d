//! Overall equipment effectiveness (ISO 22400-2), written out as ordinary aggregates.

use super::error::{Checked, FormulaError, Span};
use super::typed::Typed;
use super::{Binary, Checker, Comparison, Expr, Formula, Statistic, Unary, ValueKind};

const SECOND: i64 = 1000;
const HOUR: i64 = 3600 * SECOND;

/// The parts of an [`Oee`](crate::formula::Oee), checked.
struct OeeParts {
    planned: Expr,
    /// Running in planned time.
    running: Expr,
    good: Typed,
    rejects: Option<Typed>,
    ideal_per_hour: Expr,
}

fn and(a: Expr, b: Expr) -> Expr {
    Expr::binary(Binary::And, a, b)
}

fn is_known(x: Expr) -> Expr {
    Expr::unary(Unary::Good, x)
}

fn ratio(a: Expr, b: Expr) -> Expr {
    Expr::binary(Binary::Divide, a, b)
}

fn is_zero(x: Expr) -> Expr {
    Expr::binary(Binary::Compare(Comparison::Equal), x, Expr::Number(0.0))
}

impl OeeParts {
    /// Time in which it is unknown whether the asset ran counts as neither planned nor running.
    fn planned_seconds(&self) -> Expr {
        Expr::aggregate(
            Statistic::Integral(SECOND),
            and(self.planned.clone(), is_known(self.running.clone())),
        )
    }

    fn running_seconds(&self) -> Expr {
        Expr::aggregate(Statistic::Integral(SECOND), self.running.clone())
    }

    fn availability(&self) -> Expr {
        ratio(self.running_seconds(), self.planned_seconds())
    }
}

impl Checker<'_> {
    fn oee_parts(&mut self, span: &Span) -> Checked<OeeParts> {
        let asset = self.model.asset(self.asset);
        let Some(oee) = &asset.oee else {
            let problem = format!("the model gives {} no `oee` table", asset.id);
            return Err(self.error(
                span,
                problem,
                "calculate the shares from seconds(…) and total(…) instead",
            ));
        };
        let mut condition =
            |key, text| self.check_model_formula(key, text, false, span, Checker::as_condition);
        let running = condition("`oee.running`", &oee.running)?;
        let (planned, running) = match &oee.planned {
            Some(text) => {
                condition("`oee.planned`", text).map(|planned| (planned.clone(), and(planned, running)))?
            }
            None => (Expr::Number(1.0), running),
        };
        let mut counter = |key, text| {
            self.check_model_formula(key, text, false, span, |checker, x| {
                checker.counter_total(&x, None).map(|_| x)
            })
        };
        let good = counter("`oee.good`", &oee.good)?;
        let rejects = oee.rejects.as_ref().map(|text| counter("`oee.rejects`", text)).transpose()?;
        let ideal = self.check_model_formula(
            "`oee.ideal_per_hour`",
            &oee.ideal_per_hour,
            false,
            span,
            Checker::as_number,
        )?;
        Ok(OeeParts { planned, running, good, rejects, ideal_per_hour: ideal.expr })
    }

    /// The conditions that the asset runs in planned time, and that it is stopped in planned time.
    pub fn oee_conditions(&mut self) -> Result<(Formula, Formula), FormulaError> {
        self.operations = 0;
        let OeeParts { planned, running, .. } = self.oee_parts(&(0..0)).map_err(|error| *error)?;
        let downtime = and(planned, Expr::unary(Unary::Not, running.clone()));
        let finish = |expr| {
            self.finish("oee", Typed::new(expr, ValueKind::Condition, &(0..0))).map_err(|error| *error)
        };
        Ok((finish(running)?, finish(downtime)?))
    }

    fn pieces(&self, parts: &OeeParts, only_while: Option<&Expr>) -> Checked<Expr> {
        let good = self.counter_total(&parts.good, only_while)?;
        let Some(rejects) = &parts.rejects else { return Ok(good) };
        Ok(Expr::binary(Binary::Add, good, self.counter_total(rejects, only_while)?))
    }

    /// The actual and the ideal number of pieces, both counted only while the counters, the running condition and the
    /// ideal rate all have a value. Otherwise the pieces made during a lost link would be compared with a running time
    /// that does not include the outage.
    fn actual_and_ideal(&mut self, parts: &OeeParts, span: &Span) -> Checked<(Expr, Expr)> {
        let rate = Expr::choice(parts.running.clone(), parts.ideal_per_hour.clone(), Expr::Number(0.0));
        let counters = [&parts.good].into_iter().chain(&parts.rejects);
        let terms: Vec<_> = counters
            .flat_map(|x| x.expr.counter_terms(self.model, self.may_see).unwrap_or_default())
            .collect();
        // Each counter gets a copy of the condition.
        self.count_operations(terms.len() * (self.operations + 3 * terms.len()), span)?;
        let operands = terms.into_iter().map(|(_, counter)| Expr::Tag(counter)).chain([rate.clone()]);
        let known = Expr::joined(Binary::And, operands.map(is_known).collect()).unwrap_or(Expr::Number(1.0));
        let pieces = self.pieces(parts, Some(&known))?;
        Ok((pieces, Expr::aggregate(Statistic::Integral(HOUR), Expr::choice(known, rate, Expr::Number(0.0)))))
    }

    /// `name` is `availability`, `performance`, `quality` or `oee`.
    pub(super) fn oee_factor(&mut self, name: &str, span: &Span) -> Checked<Expr> {
        let parts = self.oee_parts(span)?;
        if name == "availability" {
            return Ok(parts.availability());
        }
        let pieces = self.pieces(&parts, None)?;
        let quality = ratio(self.counter_total(&parts.good, None)?, pieces.clone());
        if name == "quality" {
            return Ok(quality);
        }
        let (actual, ideal) = self.actual_and_ideal(&parts, span)?;
        if name == "performance" {
            return Ok(ratio(actual, ideal));
        }
        // With no pieces or no running time a factor is undefined, but the product is 0. Multiplying by the
        // availability keeps it undefined where no time was planned.
        let made_nothing = Expr::binary(Binary::Or, is_zero(pieces), is_zero(parts.availability()));
        let rest = Expr::binary(Binary::Multiply, ratio(actual, ideal), quality);
        Ok(Expr::binary(
            Binary::Multiply,
            parts.availability(),
            Expr::choice(made_nothing, Expr::Number(0.0), rest),
        ))
    }
}
