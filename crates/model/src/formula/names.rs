//! Resolving the names in a formula to tags and measures.

use tagbridge_core::text::backticked;

use super::error::{Checked, FormulaError, Span, suggest_among};
use super::parse::{Node, Owner, Syntax};
use super::typed::Typed;
use super::{Binary, Checker, Expr, Formula, ValueKind};
use crate::{Asset, Tag, id_key};

impl<'a> Checker<'a> {
    pub(super) fn name(&mut self, owner: &Owner, name: &str, span: &Span) -> Checked<Typed> {
        if *owner == Owner::Unstated {
            if let Ok(flag) = name.parse::<bool>() {
                return Ok(Typed::new(Expr::Number(flag.into()), ValueKind::Condition, span));
            }
            if self.is_measure
                && let Some(measure) = self.measure_named(name, span)?
            {
                return Ok(measure);
            }
        }
        let asset = self.owner(owner, span)?;
        let Some(tag) = self.model.find_tag(asset.ix, name) else {
            return Err(self.no_such_tag(asset, name, span));
        };
        if self.is_measure {
            return Err(self.needs_an_aggregate(span));
        }
        self.tag(tag, span)
    }

    pub(super) fn needs_an_aggregate(&self, span: &Span) -> Box<FormulaError> {
        let written = backticked(self.text_at(span));
        let problem = format!("{written} changes over time, and a measure is one value for a period");
        self.error(
            span,
            problem,
            "put it inside an aggregate such as mean(…), max(…), total(…) or seconds(…)",
        )
    }

    fn no_such_tag(&self, asset: &Asset, name: &str, span: &Span) -> Box<FormulaError> {
        let tags = self.model.tags_of(asset.ix);
        let measures = asset.measures.iter().map(|(name, _)| name).filter(|_| self.is_measure);
        let written = self.text.get(span.start..).unwrap_or_default();
        let before_dot = written.split_once('.').and_then(|(id, _)| self.model.find_asset(id));
        let suggestion = if let Some(other) = before_dot.filter(|other| (self.may_see)(other.ix)) {
            format!("put an asset's id in brackets, as in `[{}].tag`", other.id)
        } else if tags.iter().any(|tag| tag.state_code(name).is_some()) {
            format!("put the name of a state in quotation marks, as in \"{name}\"")
        } else if asset.measures.iter().any(|(known, _)| **known == *name) {
            "it is a measure, which can stand only in `measures` and outside any aggregate".to_owned()
        } else {
            suggest_among(name, tags.iter().map(|tag| &tag.name).chain(measures).map(|name| &**name))
        };
        let what = if self.is_measure { "tag or measure" } else { "tag" };
        self.error(span, format!("{} has no {what} {}", asset.id, backticked(name)), suggestion)
    }

    fn owner(&mut self, owner: &Owner, span: &Span) -> Checked<&'a Asset> {
        let (model, may_see) = (self.model, self.may_see);
        let own = model.asset(self.asset);
        let found = match owner {
            Owner::Unstated => return Ok(own),
            Owner::Ancestor(levels) => {
                (0..*levels).try_fold(own, |asset, _| Some(model.asset(asset.parent?)))
            }
            Owner::Asset(id) => model.find_asset(id),
        };
        self.named_assets.extend(found.map(|asset| asset.ix));
        found.filter(|asset| may_see(asset.ix)).ok_or_else(|| match owner {
            Owner::Asset(id) => {
                let ids = model.assets().iter().filter(|asset| may_see(asset.ix)).map(|asset| &*asset.id);
                self.error(span, format!("there is no asset {}", backticked(id)), suggest_among(id, ids))
            }
            _ => self.error(span, format!("{} has no such parent", own.id), "name the asset, as in [ID].tag"),
        })
    }

    fn tag(&self, tag: &Tag, span: &Span) -> Checked<Typed> {
        if tag.formula().is_some_and(Formula::is_unchecked) {
            let mut error =
                self.error(span, format!("`{}` has a mistake of its own", tag.name), "correct that first");
            error.waits_for = Some(tag.ix);
            return Err(error);
        }
        if !tag.kind.is_numeric() {
            return Ok(Typed::new(Expr::StateName(tag.ix), ValueKind::Text, span));
        }
        let is_difference = tag.formula().is_some_and(|formula| formula.is_difference);
        Ok(Typed {
            unit: tag.unit.clone(),
            is_difference,
            ..Typed::new(Expr::Tag(tag.ix), ValueKind::Number, span)
        })
    }

    /// An earlier measure of the same list, or else one that the model gives this asset.
    fn measure_named(&mut self, name: &str, span: &Span) -> Checked<Option<Typed>> {
        // A measure of the model cannot use the caller's own measures.
        let earlier = self.earlier.iter().find(|known| id_key(&known.name) == name);
        if let Some(formula) =
            earlier.filter(|_| self.expanding.is_empty()).map(|known| known.formula.clone())
        {
            self.count_operations(formula.operations, span)?;
            let (unit, is_difference) = (formula.unit, formula.is_difference);
            return Ok(Some(Typed { unit, is_difference, ..Typed::new(formula.expr, formula.kind, span) }));
        }
        let measures = &self.model.asset(self.asset).measures;
        let Some((name, text)) = measures.iter().find(|(known, _)| **known == *name) else { return Ok(None) };
        if self.expanding.contains(name) {
            return Err(self.error(
                span,
                format!("the measure `{name}` depends on itself"),
                "break the cycle",
            ));
        }
        self.expanding.push(name.clone());
        let value =
            self.check_model_formula(&format!("the measure `{name}`"), text, true, span, |_, value| {
                Ok(value)
            });
        self.expanding.pop();
        Ok(Some(value?.map(span, |expr| expr)))
    }

    /// Checks a formula that the model holds. Its errors must not name an asset that the caller may not see.
    pub(super) fn check_model_formula<T>(
        &mut self,
        what: &str,
        text: &str,
        is_measure: bool,
        span: &Span,
        convert: impl FnOnce(&Self, Typed) -> Checked<T>,
    ) -> Checked<T> {
        let named_before = self.named_assets.len();
        self.check_text(text, 0, is_measure, convert).map_err(|inner| {
            if self.named_assets[named_before..].iter().all(|asset| (self.may_see)(*asset)) {
                return self.error(span, format!("in {what}, {}", inner.problem), inner.suggestion);
            }
            let problem = format!("{what} depends on data that you may not see");
            self.error(span, problem, "write a formula over the tags that you can see")
        })
    }

    /// `sum_below(tag, "type")`: the sum of a tag over the assets of that type, at any depth below this one.
    pub(super) fn sum_below(&mut self, tag: &Node, type_name: &str, span: &Span) -> Checked<Typed> {
        let (model, own) = (self.model, self.model.asset(self.asset));
        let Syntax::Name(Owner::Unstated, name) = &tag.syntax else {
            let suggestion = "to sum a formula, make it a calculated tag of the type";
            return Err(self.error(&tag.span, "`sum_below` takes the plain name of a tag", suggestion));
        };
        // Whoever may see an asset may see all below it.
        let below = &model.subtree(own.ix)[1..];
        let has_type = |asset: &&Asset| asset.type_name.as_deref().map(id_key) == Some(id_key(type_name));
        let (mut terms, mut first) = (Vec::new(), None::<(&Asset, Typed)>);
        for asset in below.iter().filter(has_type) {
            self.count_operations(2, span)?;
            let found =
                model.find_tag(asset.ix, name).ok_or_else(|| self.no_such_tag(asset, name, &tag.span))?;
            let value = self.as_number(self.tag(found, &tag.span)?)?;
            let (other, reference) = first.get_or_insert_with(|| (asset, value.clone()));
            match (&reference.unit, &value.unit) {
                (Some(a), Some(b)) if !a.agrees_with(b) => {
                    let problem = format!("`{name}` is in {a} on {}, but in {b} on {}", other.id, asset.id);
                    return Err(self.error(&tag.span, problem, "sum a calculated tag that uses `convert`"));
                }
                (None, Some(_)) => (*other, *reference) = (asset, value.clone()),
                _ => {}
            }
            terms.push(value.expr);
        }
        match (first, Expr::joined(Binary::Add, terms)) {
            (Some((_, first)), Some(sum)) => Ok(first.map(span, |_| sum)),
            _ => {
                let problem = format!("there is no asset of type {} below {}", backticked(type_name), own.id);
                let types = below.iter().filter_map(|asset| asset.type_name.as_deref());
                Err(self.error(span, problem, suggest_among(type_name, types)))
            }
        }
    }
}
