//! `find_periods`: when a condition held, or each batch, with measures for each.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::{FoundPeriod, HistoryQuery, MeasureRequest, MeasuredRow, PeriodSearch};
use tagbridge_core::series::{GapReason, Window};

use super::measures::{AssetFormulas, FormulaArguments, MeasureValues, note_on_totals_across_gaps};
use super::ranking::{Ranking, SortKey, shorten_to_fit};
use crate::error::query_error;
use crate::history_tools::Seconds;
use crate::history_tools::summary::rounded_coverage;
use crate::times::parse_millis;
use crate::{Completeness, Context, MaxWindow, Tool, ToolError};

const PAGE: usize = 40;
/// The most periods of one asset that are measured in order to sort them by a measure.
const MAX_MEASURED: usize = 100_000;

pub struct FindPeriods;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    asset_id: Option<String>,
    r#type: Option<String>,
    start: String,
    end: String,
    /// Like power > 15.
    r#where: Option<String>,
    /// A state or text tag.
    per: Option<String>,
    /// Like 5min.
    min_duration: Option<String>,
    merge_within: Option<String>,
    #[schemars(length(max = 32))]
    measures: Option<Vec<String>>,
    /// A measure, or seconds.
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
    pub periods: Vec<PeriodOutput>,
    pub total_periods: usize,
    pub total_seconds: Seconds,
    pub unknown_seconds: Seconds,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub gap_reasons: BTreeSet<GapReason>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct PeriodOutput {
    pub asset_id: Arc<str>,
    pub start: String,
    pub end: String,
    pub seconds: Seconds,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub value: Option<Arc<str>>,
    pub values: MeasureValues,
    pub coverage: f64,
    pub began_before: bool,
    pub continues_after: bool,
    /// A note names these rows.
    #[serde(skip)]
    counted_across_gap: bool,
}

impl Tool for FindPeriods {
    const NAME: &'static str = "find_periods";
    const TITLE: &'static str = "Find periods and batches";
    const DESCRIPTION: &'static str = "Read-only. The periods in which `where` held, or one `per` batch, each with \
        `measures` as in calculate, and their total time. At most 366 days. Do not use it for stop reasons \
        (get_state_timeline).";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let cursor = context.resume(arguments.cursor.as_deref())?;
        if arguments.r#where.is_none() && arguments.per.is_none() {
            return Err(ToolError::invalid(
                "Give `where`, a condition such as power > 15, or `per`, a tag such as the batch number.",
            ));
        }
        let given = FormulaArguments {
            asset_id: arguments.asset_id.as_deref(),
            type_name: arguments.r#type.as_deref(),
            measures: arguments.measures.as_deref().unwrap_or_default(),
            condition: arguments.r#where.as_deref(),
            grouping: ("per", arguments.per.as_deref()),
        };
        let mut checked = given.check(context)?;
        let sort_key = checked.sort_key(arguments.sort_by.as_deref())?;
        let millis = |argument, text: Option<&str>| text.map_or(Ok(0), |text| parse_millis(argument, text));
        let merge_millis = millis("merge_within", arguments.merge_within.as_deref())?;
        let min_millis = millis("min_duration", arguments.min_duration.as_deref())?;
        let window = context.window(&arguments.start, &arguments.end, MaxWindow::Year, &checked.tags)?;

        let mut ranking = Ranking::new(sort_key, arguments.ascending, cursor.as_deref(), PAGE)?;
        let sorts_by_measure = matches!(sort_key, Some(SortKey::Measure(_)));
        let mut query = context.query(&checked.tags);
        let (mut total_millis, mut unknown_millis, mut gap_reasons) = (0, 0, BTreeSet::new());
        for (at, formulas) in checked.assets.iter().enumerate() {
            query.work.expect_repeats(checked.assets.len() - at - 1);
            let (condition, per) = (formulas.condition.as_ref(), formulas.grouping.as_ref());
            let mut to_measure = Vec::new();
            let found = |period: FoundPeriod| {
                total_millis += period.window.millis();
                if !sorts_by_measure {
                    ranking.push(period.window.millis(), &[], (at, period));
                } else if to_measure.len() <= MAX_MEASURED {
                    to_measure.push(period);
                }
            };
            let search = PeriodSearch { condition, per, merge_millis, min_millis };
            let unknown = query.find_periods(search, window, found).map_err(query_error)?;
            unknown_millis += unknown.millis;
            gap_reasons.extend(unknown.reasons);
            if to_measure.len() > MAX_MEASURED {
                return Err(ToolError::invalid(format!(
                    "{} has more than {MAX_MEASURED} periods, too many to sort by a measure. Use `min_duration`, \
                     `merge_within` or a shorter window.",
                    formulas.asset.id
                )));
            }
            let rows = measured(&mut query, formulas, &to_measure)?;
            for (period, row) in to_measure.into_iter().zip(rows) {
                ranking.push(period.window.millis(), &row.values, (at, period));
            }
        }
        let (listed, position) = ranking.page();

        // The listed periods are measured asset by asset in time order, and then put back in their places.
        let mut in_time_order: Vec<_> = listed.into_iter().enumerate().collect();
        in_time_order.sort_by_key(|(_, (at, period))| (*at, period.window.start()));
        let mut periods = Vec::new();
        for of_one_asset in in_time_order.chunk_by(|(_, (a, _)), (_, (b, _))| a == b) {
            let formulas = &checked.assets[of_one_asset[0].1.0];
            let found: Vec<FoundPeriod> =
                of_one_asset.iter().map(|(_, (_, period))| period.clone()).collect();
            for ((place, (_, period)), row) in
                of_one_asset.iter().zip(measured(&mut query, formulas, &found)?)
            {
                periods.push((*place, PeriodOutput::new(context, formulas, period, &row)));
                gap_reasons.extend(row.gap_reasons);
            }
        }
        periods.sort_by_key(|(place, _)| *place);
        let mut periods = Vec::from_iter(periods.into_iter().map(|(_, period)| period));
        shorten_to_fit(&mut periods);
        let completeness = position.completeness(periods.len(), "periods");
        let across_gaps = periods.iter().filter(|period| period.counted_across_gap);
        let across_gaps =
            across_gaps.map(|period| (&*period.asset_id, period.value.as_deref(), &*period.start));
        checked.notes.extend(note_on_totals_across_gaps(across_gaps));
        if checked.assets.len() > 1 {
            checked.notes.push(format!("The totals are sums over {} assets.", checked.assets.len()));
        }
        Ok(Output {
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            units: checked.units,
            periods,
            total_periods: position.total,
            total_seconds: Seconds(total_millis),
            unknown_seconds: Seconds(unknown_millis),
            gap_reasons,
            notes: checked.notes,
            completeness: context.with_time_in_cursor(completeness),
        })
    }
}

/// One row for each period. The periods are in time order.
fn measured(
    query: &mut HistoryQuery,
    formulas: &AssetFormulas,
    periods: &[FoundPeriod],
) -> Result<Vec<MeasuredRow>, ToolError> {
    let windows: Vec<Window> = periods.iter().map(|period| period.window).collect();
    let counter_windows: Vec<Window> = periods.iter().map(|period| period.counter_window).collect();
    let request = MeasureRequest {
        measures: &formulas.measures,
        periods: &windows,
        counter_periods: Some(&counter_windows),
        condition: None,
        group_by: None,
    };
    Ok(query.measure(request).map_err(query_error)?.rows)
}

impl PeriodOutput {
    fn new(
        context: &Context,
        formulas: &AssetFormulas,
        period: &FoundPeriod,
        row: &MeasuredRow,
    ) -> PeriodOutput {
        let known = 1.0 - period.unknown_millis as f64 / period.window.millis() as f64;
        PeriodOutput {
            asset_id: formulas.asset.id.clone(),
            start: context.stamp(period.window.start()),
            end: context.stamp(period.window.end()),
            seconds: Seconds(period.window.millis()),
            value: period.value.clone(),
            values: MeasureValues::new(&formulas.measures, &row.values),
            coverage: rounded_coverage(known.min(row.coverage)),
            began_before: period.began_before,
            continues_after: period.continues_after,
            counted_across_gap: row.counted_across_gap,
        }
    }
}
