//! What `calculate` and `find_periods` share: their assets, their measures, and the order and pages of their rows.

use std::cmp::Ordering;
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
use crate::listing::bad_cursor;
use crate::output::json_size;
use crate::{Completeness, Context, ToolError, ToolErrorKind};

const MAX_ASSETS: usize = 10_000;
/// If the formulas fit none of this many assets, the mistake is in the formulas.
const ASSETS_TRIED: usize = 50;
/// The most rows that a cursor may skip, which bounds the rows that are held for sorting.
const MAX_SKIPPED: usize = 1_000_000;

/// The formulas of a call, as the caller wrote them.
pub(super) struct Question<'q> {
    pub asset_id: Option<&'q str>,
    pub type_name: Option<&'q str>,
    pub measures: &'q [String],
    pub condition: Option<&'q str>,
    /// The argument's name and its value.
    pub grouping: (&'static str, Option<&'q str>),
}

/// One asset, with the formulas checked for it.
pub(super) struct Subject<'a> {
    pub asset: &'a Asset,
    pub measures: Vec<Measure>,
    pub condition: Option<Formula>,
    pub grouping: Option<Formula>,
}

pub(super) struct Subjects<'a> {
    /// In the model's order. There is at least one.
    pub each: Vec<Subject<'a>>,
    pub tags: Vec<&'a Tag>,
    /// The unit of each measure that has the same known unit for all assets.
    pub units: IndexMap<Arc<str>, String>,
    pub notes: Vec<String>,
    /// The positions of the measures whose units differ between assets.
    in_mixed_units: Vec<usize>,
}

impl Question<'_> {
    fn assets<'a>(&self, context: &mut Context<'a>) -> Result<Vec<&'a Asset>, ToolError> {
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

    fn subject<'a>(&self, checker: &mut Checker, asset: &'a Asset) -> Result<Subject<'a>, ToolError> {
        let measures = self.measures.iter().enumerate().map(|(at, text)| {
            checker.measure(text).map_err(|error| formula_error(&format!("measures[{at}]"), text, &error))
        });
        Ok(Subject {
            asset,
            measures: measures.collect::<Result<_, _>>()?,
            condition: condition(checker, self.condition)?,
            grouping: grouping(checker, self.grouping.0, self.grouping.1)?,
        })
    }

    /// Assets of a type that the formulas do not fit, such as one that omits a tag, are left out with a note.
    pub fn check<'a>(&self, context: &mut Context<'a>) -> Result<Subjects<'a>, ToolError> {
        let (mut each, mut unfit, mut first_error) = (Vec::new(), Vec::new(), None);
        for asset in self.assets(context)? {
            match context.with_checker(asset, |checker| self.subject(checker, asset)) {
                Ok(subject) => each.push(subject),
                Err(error) if each.is_empty() && unfit.len() == ASSETS_TRIED => {
                    return Err(first_error.unwrap_or(error));
                }
                Err(error) => {
                    unfit.push(&*asset.id);
                    first_error.get_or_insert(error);
                }
            }
        }
        let mut notes = Vec::new();
        match first_error {
            Some(error) if each.is_empty() => return Err(error),
            Some(error) => {
                let some = unfit[..unfit.len().min(5)].join(", ");
                notes.push(format!(
                    "The formulas do not fit {} of the assets, which are left out: {some}. {error}",
                    unfit.len()
                ));
            }
            None => {}
        }
        let formulas = each.iter().flat_map(|subject| {
            let measures = subject.measures.iter().map(|measure| &measure.formula);
            measures.chain(&subject.condition).chain(&subject.grouping)
        });
        let mut tags: Vec<&Tag> = formulas.flat_map(|formula| context.inputs(formula)).collect();
        tags.sort_by_key(|tag| tag.ix);
        tags.dedup_by_key(|tag| tag.ix);
        notes.extend(context.notes_on_calculated_tags(&tags));

        let (mut units, mut in_mixed_units) = (IndexMap::new(), Vec::new());
        for (at, Measure { name, .. }) in each[0].measures.iter().enumerate() {
            let mut known = each.iter().filter_map(|subject| subject.measures[at].formula.unit.as_ref());
            let Some(unit) = known.next() else { continue };
            if let Some(other) = known.find(|other| !other.agrees_with(unit)) {
                let name = backticked(name);
                notes.push(format!("{name} is in {unit} for some assets and in {other} for others. Use `convert` to compare them."));
                in_mixed_units.push(at);
            } else {
                units.insert(name.clone(), unit.to_string());
            }
        }
        Ok(Subjects { each, tags, units, notes, in_mixed_units })
    }
}

// Each measure's name and value. A value is a number, a text, true or false, or null if it is unknown.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct MeasureValues(pub serde_json::Map<String, Value>);

pub fn shown_value(value: &MeasureValue) -> Value {
    match value {
        MeasureValue::Number(x) => json_number(*x),
        MeasureValue::Condition(holds) => (*holds).into(),
        MeasureValue::Text(text) => (**text).into(),
        MeasureValue::Unknown => Value::Null,
    }
}

impl MeasureValues {
    pub fn new(measures: &[Measure], values: &[MeasureValue]) -> MeasureValues {
        let entry = |(measure, value): (&Measure, _)| (measure.name.to_string(), shown_value(value));
        MeasureValues(measures.iter().zip(values).map(entry).collect())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SortKey {
    Seconds,
    /// The position of a measure.
    Measure(usize),
}

impl Subjects<'_> {
    pub fn sort_key(&self, sort_by: Option<&str>) -> Result<Option<SortKey>, ToolError> {
        let Some(wanted) = sort_by.map(str::trim) else { return Ok(None) };
        let names = || self.each[0].measures.iter().map(|measure| &*measure.name);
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

/// Collects one page of rows from any number of them, in the order given or sorted.
pub(super) struct Ranking<T> {
    key: Option<SortKey>,
    is_ascending: bool,
    skipped: usize,
    page_size: usize,
    /// How many rows have been pushed.
    total: usize,
    kept: Vec<(MeasureValue, T)>,
}

impl<T> Ranking<T> {
    pub fn new(
        key: Option<SortKey>,
        ascending: Option<bool>,
        cursor: Option<&str>,
        page_size: usize,
    ) -> Result<Ranking<T>, ToolError> {
        let skipped = cursor.map_or(Ok(0), str::parse).map_err(|_| bad_cursor())?;
        if skipped > MAX_SKIPPED {
            return Err(bad_cursor());
        }
        let is_ascending = ascending == Some(true);
        Ok(Ranking { key, is_ascending, skipped, page_size, total: 0, kept: Vec::new() })
    }

    /// `values` may be empty unless the rows are sorted by a measure.
    pub fn push(&mut self, millis: i64, values: &[MeasureValue], row: T) {
        self.total += 1;
        let key = match self.key {
            None if self.total <= self.skipped || self.kept.len() == self.page_size => return,
            None | Some(SortKey::Seconds) => MeasureValue::Number(millis as f64),
            Some(SortKey::Measure(at)) => values[at].clone(),
        };
        self.kept.push((key, row));
        if self.kept.len() > 2 * (self.skipped + self.page_size) {
            self.keep_best();
        }
    }

    /// Unknown values come last in both directions, and equal rows keep their order.
    fn keep_best(&mut self) {
        use MeasureValue::{Condition, Number, Text, Unknown};
        self.kept.sort_by(|(a, _), (b, _)| {
            let rising = match (a, b) {
                (Unknown, _) | (_, Unknown) => return (*a == Unknown).cmp(&(*b == Unknown)),
                (Number(a), Number(b)) => a.total_cmp(b),
                (Text(a), Text(b)) => a.cmp(b),
                (Condition(a), Condition(b)) => a.cmp(b),
                // A model may define one measure differently for two assets.
                (Number(_), _) | (Condition(_), Text(_)) => Ordering::Less,
                _ => Ordering::Greater,
            };
            if self.is_ascending { rising } else { rising.reverse() }
        });
        self.kept.truncate(self.skipped + self.page_size);
    }

    /// The rows of the page, and where it stands among all rows.
    pub fn page(mut self) -> (Vec<T>, PagePosition) {
        if self.key.is_some() {
            self.keep_best();
            self.kept.drain(..self.skipped.min(self.kept.len()));
        }
        let position = PagePosition { skipped: self.skipped, total: self.total };
        (self.kept.into_iter().map(|(_, row)| row).collect(), position)
    }
}

pub(super) struct PagePosition {
    skipped: usize,
    /// How many rows there are in all.
    pub total: usize,
}

impl PagePosition {
    /// For a page that lists this many rows.
    pub fn completeness(&self, listed: usize, plural: &str) -> Completeness {
        Completeness::of_page(self.skipped + listed, self.total, plural)
    }
}

/// Drops the last rows of a page that would make its answer larger than 10 KB, but keeps at least ten.
pub(super) fn shorten_to_fit<T: Serialize>(rows: &mut Vec<T>) {
    const MAX_BYTES: usize = 9_000;
    const MIN_ROWS: usize = 10;
    let mut bytes = 0;
    let fits = |row: &&T| {
        bytes += json_size(row) + 1;
        bytes <= MAX_BYTES
    };
    let fitting = rows.iter().take_while(fits).count();
    rows.truncate(fitting.max(MIN_ROWS));
}
