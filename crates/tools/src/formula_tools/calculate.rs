//! `calculate`: measures for each asset, period and group.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::calendar::{By, Period};
use tagbridge_analysis::{MeasureRequest, MeasuredRow};
use tagbridge_core::series::{GapReason, Window, readable};
use tagbridge_core::text::backticked;

use super::measures::{AssetFormulas, FormulaArguments, MeasureValues, note_on_totals_across_gaps};
use super::ranking::{Ranking, shorten_to_fit};
use crate::error::query_error;
use crate::history_tools::Seconds;
use crate::history_tools::summary::{FROM_HOURLY_SUMMARIES, rounded_coverage};
use crate::{Completeness, Context, MaxWindow, Tool, ToolError, page};

const PAGE: usize = 200;
/// A ranking is read from the top, so its pages are shorter.
const SORTED_PAGE: usize = 40;
/// The most rows that are calculated in order to sort or group them.
const MAX_ROWS: usize = 1_000_000;

pub struct Calculate;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    asset_id: Option<String>,
    /// Each asset of this type, below asset_id.
    r#type: Option<String>,
    start: String,
    end: String,
    #[schemars(length(max = 32))]
    measures: Vec<String>,
    /// Like state == "run".
    r#where: Option<String>,
    by: Option<By>,
    /// A state or text tag.
    group_by: Option<String>,
    sort_by: Option<String>,
    ascending: Option<bool>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub start: String,
    pub end: String,
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub units: IndexMap<Arc<str>, String>,
    pub rows: Vec<Row>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct Row {
    pub asset_id: Arc<str>,
    pub start: String,
    pub end: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub shift: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub group: Option<Arc<str>>,
    /// The time kept by where and group_by.
    pub seconds: Seconds,
    pub values: MeasureValues,
    pub coverage: f64,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub gap_reasons: BTreeSet<GapReason>,
    /// A note names these rows.
    #[serde(skip)]
    counted_across_gap: bool,
}

impl Tool for Calculate {
    const NAME: &'static str = "calculate";
    const TITLE: &'static str = "Calculate measures";
    const DESCRIPTION: &'static str = "Read-only. Time-weighted measures by asset, time or product, ranked: mean(x), \
        total(count), seconds(x > 5), kwh = integral(power, \"1h\"), oee(), a model's own. Grammar: \
        tagbridge://formulas. At most 10 years. Do not use it to list batches (find_periods).";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let cursor = context.resume(arguments.cursor.as_deref())?;
        if arguments.measures.is_empty() {
            return Err(ToolError::invalid("`measures` is empty. Give at least one, such as mean(power)."));
        }
        let given = FormulaArguments {
            asset_id: arguments.asset_id.as_deref(),
            type_name: arguments.r#type.as_deref(),
            measures: &arguments.measures,
            condition: arguments.r#where.as_deref(),
            grouping: ("group_by", arguments.group_by.as_deref()),
        };
        let mut checked = given.check(context)?;
        let sort_key = checked.sort_key(arguments.sort_by.as_deref())?;
        let window = context.window(&arguments.start, &arguments.end, MaxWindow::TenYears, &checked.tags)?;
        let periods = context.periods(window, arguments.by);
        let windows: Vec<Window> = periods.iter().map(|period| period.window).collect();

        // With no sorting or grouping, the rows of a page are known beforehand, and only those are calculated.
        let (all, cursor) = (checked.assets.len() * periods.len(), cursor.as_deref());
        let (wanted, known_page) = if sort_key.is_none() && arguments.group_by.is_none() {
            let (rows, completeness) = page(0..all, cursor, PAGE, "rows")?;
            (rows.first().map_or(0..0, |first| *first..first + rows.len()), Some(completeness))
        } else if all > MAX_ROWS {
            return Err(ToolError::invalid(format!(
                "That is {all} rows, and at most {MAX_ROWS} can be sorted or grouped. Use a longer `by` or fewer assets."
            )));
        } else {
            (0..all, None)
        };
        let page_size = if sort_key.is_some() { SORTED_PAGE } else { PAGE };
        let mut ranking =
            Ranking::new(sort_key, arguments.ascending, cursor.filter(|_| known_page.is_none()), page_size)?;
        let mut query = context.query_with_summaries(&checked.tags);
        let (mut ungrouped_millis, mut used_hourly_summaries) = (0, false);
        let mut needing_samples = BTreeSet::new();
        let assets = wanted.start / periods.len()..wanted.end.div_ceil(periods.len());
        for at in assets.clone() {
            let (formulas, offset) = (&checked.assets[at], at * periods.len());
            let own = wanted.start.saturating_sub(offset)..(wanted.end - offset).min(periods.len());
            query.work.expect_repeats(assets.end - at - 1);
            let request = MeasureRequest {
                measures: &formulas.measures,
                periods: &windows[own.clone()],
                counter_periods: None,
                condition: formulas.condition.as_ref(),
                group_by: formulas.grouping.as_ref(),
            };
            let measured = query.measure(request).map_err(query_error)?;
            ungrouped_millis += measured.ungrouped_millis;
            if measured.used_hourly_summaries {
                used_hourly_summaries = true;
                needing_samples
                    .extend(measured.needing_samples.iter().map(|at| &*formulas.measures[*at].name));
            }
            for row in measured.rows {
                let period = &periods[own.start + row.period];
                ranking.push(row.millis, &row.values.clone(), (formulas, period, row));
            }
        }
        let (rows, position) = ranking.page();
        let mut rows = Vec::from_iter(
            rows.into_iter().map(|(formulas, period, row)| Row::new(context, formulas, period, row)),
        );
        if sort_key.is_some() {
            shorten_to_fit(&mut rows);
        }
        let completeness = known_page.unwrap_or_else(|| position.completeness(rows.len(), "rows"));
        if let Some(group_by) = arguments.group_by.filter(|_| ungrouped_millis > 0) {
            let length = readable::length(ungrouped_millis as f64 / 1000.0);
            checked.notes.push(format!(
                "{} was unknown for {length} in all, and that time is in no row.",
                backticked(&group_by)
            ));
        }
        let across_gaps = rows.iter().filter(|row| row.counted_across_gap);
        let across_gaps = across_gaps.map(|row| (&*row.asset_id, row.group.as_deref(), &*row.start));
        checked.notes.extend(note_on_totals_across_gaps(across_gaps));
        checked.notes.extend(used_hourly_summaries.then(|| FROM_HOURLY_SUMMARIES.into()));
        if !needing_samples.is_empty() {
            checked.notes.push(format!(
                "Hourly summaries cannot give these measures, so they cover only the time that still has samples: {}.",
                Vec::from_iter(needing_samples.into_iter().map(backticked)).join(", ")
            ));
        }
        Ok(Output {
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            units: checked.units,
            rows,
            notes: checked.notes,
            completeness: context.with_time_in_cursor(completeness),
        })
    }
}

impl Row {
    fn new(context: &Context, formulas: &AssetFormulas, period: &Period, row: MeasuredRow) -> Row {
        Row {
            asset_id: formulas.asset.id.clone(),
            start: context.stamp(period.window.start()),
            end: context.stamp(period.window.end()),
            shift: period.shift.clone(),
            group: row.group,
            seconds: Seconds(row.millis),
            values: MeasureValues::new(&formulas.measures, &row.values),
            coverage: rounded_coverage(row.coverage),
            gap_reasons: row.gap_reasons,
            counted_across_gap: row.counted_across_gap,
        }
    }
}
