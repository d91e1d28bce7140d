//! Checking calls of the functions that work on a series moment by moment.

use tagbridge_core::text::{backticked, closest_match};

use super::error::{Checked, FormulaError, Span};
use super::operators::are_differences;
use super::parse::{Node, Syntax};
use super::typed::Typed;
use super::{Binary, Checker, Conversion, Expr, Unary, ValueKind};
use crate::Unit;
use crate::toml_file::parse_duration;

/// The longest `lag` or `moving_mean`.
const MAX_LOOK_BACK_DAYS: i64 = 366;

/// An example call of each function.
#[rustfmt::skip]
const FUNCTIONS: &[&str] = &[
    "abs(x)", "sqrt(x)", "exp(x)", "ln(x)", "round(x)", "least(a, b)", "greatest(a, b)", "if(condition, a, b)",
    "good(x)", "convert(x, \"L/s\")", "lag(x, \"5min\")", "moving_mean(x, \"10min\")", "sum_below(power, \"pump\")",
];
#[rustfmt::skip]
const AGGREGATES: &[&str] = &[
    "mean(x)", "min(x)", "max(x)", "stddev(x)", "first(x)", "last(x)", "total(counter)", "integral(x, \"1h\")",
    "percentile(x, 95)", "slope(x, \"1d\")", "seconds(condition)", "count(condition)", "duration()",
    "availability()", "performance()", "quality()", "oee()",
];
/// Names from other languages, and what to write for them.
const SYNONYMS: &[(&[&str], &str)] = &[
    (&["avg", "average"], "mean(x)"),
    (&["sum", "integrate", "delta", "increase"], "total(counter) or integral(rate, \"1h\")"),
    (&["median"], "percentile(x, 50)"),
    (&["std", "stdev"], "stddev(x)"),
    (&["log"], "ln(x)"),
    (&["pow", "power"], "a ^ b"),
];

fn name_in(example: &str) -> &str {
    example.split('(').next().unwrap_or(example)
}

impl Checker<'_> {
    pub(super) fn call(&mut self, name: &str, arguments: &[Node], span: &Span) -> Checked<Typed> {
        if AGGREGATES.iter().any(|example| name_in(example) == name) {
            return self.aggregate(name, arguments, span);
        }
        if self.is_measure && matches!(name, "lag" | "moving_mean" | "sum_below") {
            return Err(self.needs_an_aggregate(span));
        }
        match (name, arguments) {
            ("abs", [x]) => Ok(self.check_number(x)?.map(span, |x| Expr::unary(Unary::Abs, x))),
            ("sqrt", [x]) => self.without_unit(Unary::Sqrt, x, span),
            ("exp", [x]) => self.without_unit(Unary::Exp, x, span),
            ("ln", [x]) => self.without_unit(Unary::Ln, x, span),
            ("round", [x]) => self.round(x, None, span),
            ("round", [x, decimals]) => self.round(x, Some(decimals), span),
            ("least", [first, rest @ ..]) if !rest.is_empty() => self.fold(Binary::Least, first, rest, span),
            ("greatest", [first, rest @ ..]) if !rest.is_empty() => {
                self.fold(Binary::Greatest, first, rest, span)
            }
            ("if", [condition, a, b]) => self.choice(condition, a, b, span),
            ("good", [x]) => {
                Ok(Typed::new(Expr::unary(Unary::Good, self.check(x)?.expr), ValueKind::Condition, span))
            }
            ("convert", [x, unit]) => self.convert(x, unit, span),
            ("lag", [x, length]) => {
                let millis = self.look_back(length)?;
                Ok(self.check(x)?.map(span, |x| Expr::Lag(Box::new(x), millis)))
            }
            ("moving_mean", [x, length]) => {
                let millis = self.look_back(length)?;
                Ok(self.check_number(x)?.map(span, |x| Expr::MovingMean(Box::new(x), millis)))
            }
            ("sum_below", [tag, type_name]) => self.sum_below(tag, self.quoted(type_name, "\"pump\"")?, span),
            _ => Err(self.wrong_call(name, span)),
        }
    }

    /// The error for an unknown function, or for a known one with the wrong number of arguments.
    pub(super) fn wrong_call(&self, name: &str, span: &Span) -> Box<FormulaError> {
        let examples = || FUNCTIONS.iter().chain(AGGREGATES);
        let example_of = |name: &str| examples().find(|example| name_in(example) == name);
        if let Some(example) = example_of(name) {
            let suggestion = match name {
                "min" => format!("write {example}, or least(a, b) for the smaller of two values"),
                "max" => format!("write {example}, or greatest(a, b) for the larger of two values"),
                _ => format!("write it like {example}"),
            };
            return self.error(span, format!("`{name}` has the wrong number of arguments"), suggestion);
        }
        let names = || examples().map(|example| name_in(example));
        let synonym = SYNONYMS.iter().find(|(names, _)| names.contains(&name)).map(|(_, example)| example);
        let suggestion = match synonym.or_else(|| example_of(closest_match(name, names())?)) {
            Some(example) => format!("did you mean {example}?"),
            None => format!("the functions are: {}", names().collect::<Vec<_>>().join(", ")),
        };
        self.error(span, format!("there is no function {}", backticked(name)), suggestion)
    }

    fn without_unit(&mut self, operator: Unary, x: &Node, span: &Span) -> Checked<Typed> {
        Ok(Typed::new(Expr::unary(operator, self.check_number(x)?.expr), ValueKind::Number, span))
    }

    fn round(&mut self, x: &Node, decimals: Option<&Node>, span: &Span) -> Checked<Typed> {
        let decimals = match decimals.map(|node| (node, &node.syntax)) {
            None => 0,
            Some((_, Syntax::Number(n))) if n.fract() == 0.0 && *n <= 15.0 => *n as i32,
            Some((node, _)) => {
                let problem = "the decimals must be a whole number from 0 to 15";
                return Err(self.error(&node.span, problem, "write it like round(x, 2)"));
            }
        };
        Ok(self.check_number(x)?.map(span, |x| Expr::unary(Unary::Round(decimals), x)))
    }

    fn fold(&mut self, operator: Binary, first: &Node, rest: &[Node], span: &Span) -> Checked<Typed> {
        let mut value = self.check(first)?;
        for node in rest {
            let (next, so_far) = (self.check(node)?, first.span.start..node.span.end);
            value = self.combine(operator, value, next, &so_far)?;
        }
        Ok(value.map(span, |expr| expr))
    }

    fn choice(&mut self, condition: &Node, a: &Node, b: &Node, span: &Span) -> Checked<Typed> {
        let condition = self.check_condition(condition)?;
        let (mut a, mut b) = (self.check(a)?, self.check(b)?);
        if a.kind != b.kind {
            (a, b) = (self.as_number(a)?, self.as_number(b)?);
        } else if a.kind == ValueKind::Text {
            self.refuse_text_in_measure(&a.span)?;
        }
        let (unit, is_difference) = (self.common_unit(&a, &b)?, are_differences(&a, &b));
        Ok(Typed { unit, is_difference, ..Typed::new(Expr::choice(condition, a.expr, b.expr), a.kind, span) })
    }

    fn convert(&mut self, x: &Node, unit: &Node, span: &Span) -> Checked<Typed> {
        let (value, to) = (self.check_number(x)?, Unit::new(self.quoted(unit, "\"L/s\"")?));
        let Some(from) = &value.unit else {
            let problem = format!("the unit of {} is not known", self.excerpt(&value));
            let suggestion =
                "convert each tag before multiplying or dividing, and give each tag a `unit` in the model";
            return Err(self.error(&x.span, problem, suggestion));
        };
        let Some(conversion) = Conversion::between(from, &to, value.is_difference) else {
            let problem = format!("{from} cannot be converted to {}", backticked(to.as_str()));
            return Err(self.error(
                &unit.span,
                problem,
                "name a unit of the same quantity, or multiply by a factor",
            ));
        };
        Ok(Typed { unit: Some(to), ..value.map(span, |x| Expr::unary(Unary::Convert(conversion), x)) })
    }

    fn quoted<'n>(&self, node: &'n Node, example: &str) -> Checked<&'n str> {
        match &node.syntax {
            Syntax::Text(text) => Ok(text),
            _ => Err(self.error(
                &node.span,
                "a text in quotation marks is needed",
                format!("write it like {example}"),
            )),
        }
    }

    /// A length of time such as `"5min"`, in milliseconds.
    pub(super) fn millis(&self, node: &Node) -> Checked<i64> {
        let text = self.quoted(node, "\"1h\"")?;
        let length = parse_duration(text).or_else(|| parse_duration(&format!("1{text}")));
        length.map(|length| length.as_millis() as i64).filter(|millis| *millis > 0).ok_or_else(|| {
            let problem = format!("{} is not a length of time", backticked(text));
            self.error(
                &node.span,
                problem,
                "write a number above 0 with ms, s, min, h, d or w, like \"5min\"",
            )
        })
    }

    fn look_back(&self, node: &Node) -> Checked<i64> {
        let too_long = format!("a formula can look back {MAX_LOOK_BACK_DAYS} days at most");
        Some(self.millis(node)?)
            .filter(|millis| *millis <= MAX_LOOK_BACK_DAYS * 86_400_000)
            .ok_or_else(|| self.error(&node.span, too_long, "shorten the time"))
    }
}
