//! Finds the assets of a call to `calculate` or `find_periods`, and checks the call's formulas for each of them.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tagbridge_analysis::{MeasureValue, json_number};
use tagbridge_core::text::backticked;
use tagbridge_model::formula::{Checker, Formula, Measure};
use tagbridge_model::{Asset, Tag};

use super::checking::{condition, formula_error, grouping};
use super::ranking::SortKey;
use crate::{Context, ToolError, ToolErrorKind};

const MAX_ASSETS: usize = 10_000;
/// If the formulas are invalid for each of the first this many assets, the call fails without trying the rest.
const ASSETS_TRIED: usize = 50;

/// The formulas of a call, as the caller wrote them.
pub(super) struct FormulaArguments<'q> {
    pub asset_id: Option<&'q str>,
    pub type_name: Option<&'q str>,
    pub measures: &'q [String],
    pub condition: Option<&'q str>,
    /// The argument's name and its value.
    pub grouping: (&'static str, Option<&'q str>),
}

/// One asset, with the formulas checked for it.
pub(super) struct AssetFormulas<'a> {
    pub asset: &'a Asset,
    pub measures: Vec<Measure>,
    pub condition: Option<Formula>,
    pub grouping: Option<Formula>,
}

pub(super) struct CheckedFormulas<'a> {
    /// In the model's order. There is at least one.
    pub assets: Vec<AssetFormulas<'a>>,
    pub tags: Vec<&'a Tag>,
    /// The unit of each measure that has the same known unit for all assets.
    pub units: IndexMap<Arc<str>, String>,
    pub notes: Vec<String>,
    /// The positions of the measures whose units differ between assets.
    in_mixed_units: Vec<usize>,
}

impl FormulaArguments<'_> {
    fn find_assets<'a>(&self, context: &mut Context<'a>) -> Result<Vec<&'a Asset>, ToolError> {
        match (self.asset_id, self.type_name) {
            (None, None) => Err(ToolError::invalid("Give `asset_id`, or `type` for all assets of a type.")),
            (Some(id), None) => Ok(vec![context.asset(id)?]),
            (id, type_name) => {
                let mut scope = context.scope(id)?;
                scope.keep_type(type_name)?;
                if scope.assets.len() > MAX_ASSETS {
                    return Err(ToolError::invalid(format!(
                        "There are {} assets of that type, and the most is {MAX_ASSETS}. Give an `asset_id` to look below.",
                        scope.assets.len()
                    )));
                }
                Ok(scope.assets)
            }
        }
    }

    fn for_asset<'a>(&self, checker: &mut Checker, asset: &'a Asset) -> Result<AssetFormulas<'a>, ToolError> {
        let measures = self.measures.iter().enumerate().map(|(at, text)| {
            checker.measure(text).map_err(|error| formula_error(&format!("measures[{at}]"), text, &error))
        });
        Ok(AssetFormulas {
            asset,
            measures: measures.collect::<Result<_, _>>()?,
            condition: condition(checker, self.condition)?,
            grouping: grouping(checker, self.grouping.0, self.grouping.1)?,
        })
    }

    /// Checks the formulas for each asset. An asset for which they are invalid, such as one that lacks a tag, is left
    /// out with a note.
    pub fn check<'a>(&self, context: &mut Context<'a>) -> Result<CheckedFormulas<'a>, ToolError> {
        let (mut assets, mut left_out, mut first_error) = (Vec::new(), Vec::new(), None);
        for asset in self.find_assets(context)? {
            match context.with_checker(asset, |checker| self.for_asset(checker, asset)) {
                Ok(for_asset) => assets.push(for_asset),
                Err(error) if assets.is_empty() && left_out.len() == ASSETS_TRIED => {
                    return Err(first_error.unwrap_or(error));
                }
                Err(error) => {
                    left_out.push(&*asset.id);
                    first_error.get_or_insert(error);
                }
            }
        }
        let mut notes = Vec::new();
        match first_error {
            Some(error) if assets.is_empty() => return Err(error),
            Some(error) => {
                let some = left_out[..left_out.len().min(5)].join(", ");
                notes.push(format!(
                    "The formulas do not fit {} of the assets, which are left out: {some}. {error}",
                    left_out.len()
                ));
            }
            None => {}
        }
        let formulas = assets.iter().flat_map(|for_asset| {
            let measures = for_asset.measures.iter().map(|measure| &measure.formula);
            measures.chain(&for_asset.condition).chain(&for_asset.grouping)
        });
        let mut tags: Vec<&Tag> = formulas.flat_map(|formula| context.inputs(formula)).collect();
        tags.sort_by_key(|tag| tag.ix);
        tags.dedup_by_key(|tag| tag.ix);
        notes.extend(context.notes_on_calculated_tags(&tags));

        let (mut units, mut in_mixed_units) = (IndexMap::new(), Vec::new());
        for (at, Measure { name, .. }) in assets[0].measures.iter().enumerate() {
            let mut known =
                assets.iter().filter_map(|for_asset| for_asset.measures[at].formula.unit.as_ref());
            let Some(unit) = known.next() else { continue };
            if let Some(other) = known.find(|other| !other.agrees_with(unit)) {
                let name = backticked(name);
                notes.push(format!("{name} is in {unit} for some assets and in {other} for others. Use `convert` to compare them."));
                in_mixed_units.push(at);
            } else {
                units.insert(name.clone(), unit.to_string());
            }
        }
        Ok(CheckedFormulas { assets, tags, units, notes, in_mixed_units })
    }
}

// Each measure's name and value. A value is a number, a text, true or false, or null if it is unknown.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct MeasureValues(pub serde_json::Map<String, Value>);

fn measure_json(value: &MeasureValue) -> Value {
    match value {
        MeasureValue::Number(x) => json_number(*x),
        MeasureValue::Condition(holds) => (*holds).into(),
        MeasureValue::Text(text) => (**text).into(),
        MeasureValue::Unknown => Value::Null,
    }
}

impl MeasureValues {
    pub fn new(measures: &[Measure], values: &[MeasureValue]) -> MeasureValues {
        let entry = |(measure, value): (&Measure, _)| (measure.name.to_string(), measure_json(value));
        MeasureValues(measures.iter().zip(values).map(entry).collect())
    }
}

/// Returns the note for the listed rows whose totals include an increase across a gap. Each row is given as its asset's
/// id, its group or value, and its start.
pub(super) fn note_on_totals_across_gaps<'r>(
    rows: impl Iterator<Item = (&'r str, Option<&'r str>, &'r str)>,
) -> Option<String> {
    const NAMED: usize = 3;
    let mut names = rows.map(|(asset_id, group, start)| match group {
        Some(group) => format!("{asset_id} {} from {start}", backticked(group)),
        None => format!("{asset_id} from {start}"),
    });
    let named = Vec::from_iter(names.by_ref().take(NAMED)).join(", ");
    let others = match names.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    (!named.is_empty()).then(|| {
        format!(
            "What a counter gained during a gap is counted when the gap ends, so it may belong to an earlier period \
             or to another batch. The totals of these rows include such a gain: {named}{others}."
        )
    })
}

impl CheckedFormulas<'_> {
    pub fn sort_key(&self, sort_by: Option<&str>) -> Result<Option<SortKey>, ToolError> {
        let Some(wanted) = sort_by.map(str::trim) else { return Ok(None) };
        let names = || self.assets[0].measures.iter().map(|measure| &*measure.name);
        match names().position(|name| name.eq_ignore_ascii_case(wanted)) {
            Some(at) if self.in_mixed_units.contains(&at) => Err(ToolError::invalid(format!(
                "The assets cannot be ranked by {}, because their units differ. Use `convert` in the measure.",
                backticked(wanted)
            ))),
            Some(at) => Ok(Some(SortKey::Measure(at))),
            None if wanted.eq_ignore_ascii_case("seconds") => Ok(Some(SortKey::Seconds)),
            None => {
                let problem = format!("`sort_by` cannot be {}", backticked(wanted));
                let choices = names().chain(["seconds"]);
                Err(ToolError::with_choices(ToolErrorKind::Invalid, problem, wanted, choices))
            }
        }
    }
}
