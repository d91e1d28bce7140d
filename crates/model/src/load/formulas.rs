//! The model's formulas: reading `measures` and `oee`, and checking them and the calculated tags.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;

use super::agent_text::warn_if_suspicious;
use super::tag_values::tag_name;
use super::{At, at};
use crate::formula::{Checker, FormulaError, Oee};
use crate::toml_file::{Item, Place, Problems, Table};
use crate::{AssetIx, Model, TagIx};

type Text = At<Arc<str>>;

/// The most measures in one type or asset.
const MAX_MEASURES: usize = 100;
/// The most memory for the formulas of all calculated tags. A type's formula is expanded for each of its assets.
const MAX_FORMULA_MEGABYTES: usize = 256;

pub const OEE_KEYS: [(&str, &str); 5] = [
    ("planned", "A condition: when production is planned. By default, always."),
    ("running", "A condition: when the asset produces."),
    ("good", "The counter of good pieces."),
    ("rejects", "The counter of rejected pieces. By default there are none."),
    ("ideal_per_hour", "A number or a formula: the pieces in an hour at the ideal rate."),
];

/// The `measures` and `oee` of one type or asset.
#[derive(Clone, Default)]
pub struct DeclaredMeasures {
    measures: Vec<(Arc<str>, Text)>,
    /// In the order of [`OEE_KEYS`].
    oee: Option<At<[Option<Text>; 5]>>,
}

fn formula_text(item: Item<'_>) -> Option<Arc<str>> {
    let text = item.scalar()?;
    warn_if_suspicious(item, &text);
    Some(text.trim().into())
}

impl DeclaredMeasures {
    pub fn read(table: &Table<'_>) -> DeclaredMeasures {
        let measure = |item: Item<'_>| Some((tag_name(item, item.key()), at(formula_text)(item)?));
        let oee = |item: Item<'_>| {
            item.table().map(|keys| OEE_KEYS.map(|(key, _)| keys.read(key, at(formula_text))))
        };
        let items = table.named("measures");
        if let Some(extra) = items.get(MAX_MEASURES) {
            extra.error(
                format_args!("there are more than the limit of {MAX_MEASURES} measures"),
                "define fewer",
            );
        }
        DeclaredMeasures {
            measures: items.into_iter().take(MAX_MEASURES).filter_map(measure).collect(),
            oee: table.read("oee", at(oee)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.measures.is_empty() && self.oee.is_none()
    }

    /// An asset's own measures and `oee` keys, with those of its type that it does not override.
    pub fn merged_over(&self, of_type: Option<&DeclaredMeasures>) -> DeclaredMeasures {
        let mut merged = of_type.cloned().unwrap_or_default();
        merged.measures.retain(|(name, _)| self.measures.iter().all(|(own, _)| own != name));
        merged.measures.extend(self.measures.iter().cloned());
        if let Some(mut own) = self.oee.clone() {
            let inherited = merged.oee.into_iter().flat_map(|oee| oee.value);
            own.value.iter_mut().zip(inherited).for_each(|(own, inherited)| *own = own.take().or(inherited));
            merged.oee = Some(own);
        }
        merged
    }

    pub fn measures(&self) -> Vec<(Arc<str>, Arc<str>)> {
        self.measures.iter().map(|(name, text)| (name.clone(), text.value.clone())).collect()
    }

    pub fn oee(&self, problems: &mut Problems) -> Option<Box<Oee>> {
        let At { value: keys, place } = self.oee.as_ref()?;
        match keys.clone().map(|text| text.map(|text| text.value)) {
            [planned, Some(running), Some(good), rejects, Some(ideal_per_hour)] => {
                Some(Box::new(Oee { planned, running, good, rejects, ideal_per_hour }))
            }
            _ => {
                let example = "write it like oee = { running = 'state == \"run\"', good = \"output\", ideal_per_hour = 900 }";
                problems.error(place, "`oee` needs `running`, `good` and `ideal_per_hour`", example);
                None
            }
        }
    }
}

/// The formulas of a model that is being built, which can be checked only once all its tags exist.
#[derive(Default)]
pub struct UncheckedFormulas {
    /// Each calculated tag, and where its formula is written.
    pub tags: Vec<(TagIx, Place)>,
    pub measures: Vec<(AssetIx, DeclaredMeasures)>,
}

fn report(problems: &mut Problems, place: &Place, what: std::fmt::Arguments<'_>, error: &FormulaError) {
    let FormulaError { problem, suggestion, position, .. } = error;
    problems.error(place, format_args!("{what}, at character {position}: {problem}"), suggestion);
}

impl UncheckedFormulas {
    pub fn check(&self, model: &mut Model, problems: &mut Problems) {
        self.check_tags(model, problems);
        for (asset, declared) in &self.measures {
            let checker = || Checker::new(model, *asset, &|_| true);
            for (name, At { value: text, place }) in &declared.measures {
                if model.find_tag(*asset, name).is_some() {
                    let message =
                        format_args!("{} has both a tag and a measure `{name}`", model.asset(*asset).id);
                    problems.error(place, message, "rename the measure");
                } else if let Err(error) = checker().model_measure(name, text) {
                    report(problems, place, format_args!("in the measure `{name}`"), &error);
                }
            }
            if let Some(oee) = declared.oee.as_ref().filter(|_| model.asset(*asset).oee.is_some())
                && let Err(error) = checker().measure("oee()")
            {
                problems.error(&oee.place, error.problem, error.suggestion);
            }
        }
    }

    /// A tag is checked after the calculated tags that it uses, because it takes its unit from theirs.
    fn check_tags(&self, model: &mut Model, problems: &mut Problems) {
        let mut unchecked: HashMap<TagIx, &Place> =
            self.tags.iter().map(|(tag, place)| (*tag, place)).collect();
        let mut bytes = 0;
        for (first, _) in &self.tags {
            // This is a stack: each tag in it uses the next one, which must be checked first.
            let mut waiting = IndexSet::from([*first]);
            while let Some((&ix, &place)) = waiting.last().and_then(|ix| unchecked.get_key_value(ix)) {
                let tag = model.tag(ix);
                match model.checked_formula(tag) {
                    Ok(formula) => {
                        bytes += formula.bytes();
                        if bytes > MAX_FORMULA_MEGABYTES << 20 {
                            let message = format!(
                                "the calculated tags take more than the limit of {MAX_FORMULA_MEGABYTES} MB"
                            );
                            return problems.error(place, message, "use fewer or simpler ones");
                        }
                        if let Err(error) = model.set_formula(ix, formula) {
                            problems.error(place, error.problem, error.suggestion);
                        }
                    }
                    Err(FormulaError { waits_for: Some(other), .. }) if waiting.contains(&other) => {
                        let cycle = waiting.iter().skip_while(|member| **member != other).chain([&other]);
                        let name =
                            |ix: &TagIx| format!("{}/{}", model.tag(*ix).asset_id, model.tag(*ix).name);
                        let cycle = cycle.map(name).collect::<Vec<_>>().join(" uses ");
                        problems.error(
                            place,
                            format_args!("the formulas form a cycle: {cycle}"),
                            "change one of them",
                        );
                    }
                    Err(FormulaError { waits_for: Some(other), .. }) if unchecked.contains_key(&other) => {
                        waiting.insert(other);
                        continue;
                    }
                    // The mistake of the other tag has been reported.
                    Err(FormulaError { waits_for: Some(_), .. }) => {}
                    Err(error) => {
                        report(problems, place, format_args!("in the formula of `{}`", tag.name), &error)
                    }
                }
                unchecked.remove(&ix);
                waiting.pop();
            }
        }
    }
}
