//! Recognises a formula that is a weighted sum of counters.

use super::{Binary, Expr, Unary};
use crate::{AssetIx, Kind, Model, TagIx};

impl Expr {
    /// The counters with their factors, if this is a weighted sum of counters such as `good + 6 * cases`.
    ///
    /// Such a sum must be totalled counter by counter, because each one wraps and resets by itself. A calculated
    /// counter is replaced by its own terms only if the caller may see all the tags that it is calculated from.
    pub fn counter_terms(
        &self,
        model: &Model,
        may_see: &dyn Fn(AssetIx) -> bool,
    ) -> Option<Vec<(f64, TagIx)>> {
        let times = |x: &Expr, factor: f64| {
            Some(
                x.counter_terms(model, may_see)?
                    .into_iter()
                    .map(|(own, tag)| (own * factor, tag))
                    .collect::<Vec<_>>(),
            )
        };
        match self {
            Expr::Tag(ix) => {
                let tag = model.tag(*ix);
                let is_visible = tag.inputs().iter().all(|input| may_see(model.tag(*input).asset));
                let expanded = || tag.formula().filter(|_| is_visible)?.expr.counter_terms(model, may_see);
                (tag.kind == Kind::Counter).then(|| expanded().unwrap_or_else(|| vec![(1.0, *ix)]))
            }
            Expr::Unary(Unary::Convert(conversion), x) => times(x, conversion.factor),
            Expr::Binary(operator, a, b) => match (operator, &**a, &**b) {
                (Binary::Add | Binary::Subtract, x, Expr::Number(_)) | (Binary::Add, Expr::Number(_), x) => {
                    times(x, 1.0)
                }
                (Binary::Add, a, b) => Some([times(a, 1.0)?, times(b, 1.0)?].concat()),
                (Binary::Subtract, a, b) => Some([times(a, 1.0)?, times(b, -1.0)?].concat()),
                (Binary::Multiply, x, Expr::Number(n)) | (Binary::Multiply, Expr::Number(n), x) => {
                    times(x, *n)
                }
                (Binary::Divide, x, Expr::Number(n)) if *n != 0.0 => times(x, 1.0 / n),
                _ => None,
            },
            _ => None,
        }
    }
}
