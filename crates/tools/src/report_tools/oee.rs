//! An asset's OEE in a report, with the planned time that was lost and why.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use tagbridge_analysis::{HistoryQuery, MeasureRequest, MeasureValue, PeriodSearch, Segment};
use tagbridge_core::series::Window;
use tagbridge_model::Asset;
use tagbridge_model::formula::{Formula, FormulaError, Measure};

use crate::error::query_error;
use crate::formula_tools::MeasureValues;
use crate::history_tools::Seconds;
use crate::history_tools::summary::rounded_coverage;
use crate::{Context, ToolError};

/// The reasons of downtime that are listed for one asset. The rest are summed.
const MAX_REASONS: usize = 10;
const FACTORS: [&str; 4] =
    ["oee = oee()", "availability = availability()", "performance = performance()", "quality = quality()"];

#[derive(Serialize)]
pub struct OeeRow {
    pub asset_id: Arc<str>,
    #[serde(flatten)]
    pub factors: MeasureValues,
    pub planned_seconds: Seconds,
    pub running_seconds: Seconds,
    /// The largest first. With the time that the good pieces take at the ideal rate, they add up to the planned time.
    pub losses: Vec<Loss>,
    pub coverage: f64,
}

#[derive(Serialize)]
pub struct Loss {
    /// `availability`, `performance` or `quality`.
    pub factor: &'static str,
    pub reason: Arc<str>,
    pub seconds: Seconds,
}

/// An asset's `oee` table, checked for one caller.
pub(super) struct AssetOee<'a> {
    asset: &'a Asset,
    factors: Vec<Measure>,
    running: Formula,
    downtime: Formula,
}

/// The planned time in which an asset did not run.
pub(super) struct Downtime {
    /// In order.
    periods: Vec<Window>,
    /// The time during which the condition for downtime was unknown.
    pub unknown_millis: i64,
}

impl Downtime {
    fn millis_within(&self, window: Window) -> i64 {
        let later = &self.periods[self.periods.partition_point(|down| down.end() <= window.start())..];
        later.iter().map_while(|down| down.overlap(window)).map(Window::millis).sum()
    }

    /// Whether most of a state's segment is downtime, which makes it a stop whatever the state is called.
    pub fn covers_most_of(&self, segment: &Segment) -> bool {
        2 * self.millis_within(segment.window) > segment.window.millis()
    }
}

/// Returns the milliseconds in which the condition was unknown.
fn each_period(
    query: &mut HistoryQuery,
    condition: &Formula,
    window: Window,
    mut each: impl FnMut(Window),
) -> Result<i64, ToolError> {
    let search = PeriodSearch { condition: Some(condition), per: None, merge_millis: 0, min_millis: 0 };
    query
        .find_periods(search, window, |period| each(period.window))
        .map(|unknown| unknown.millis)
        .map_err(query_error)
}

impl<'a> AssetOee<'a> {
    /// `None` if the asset has no `oee`. It is an error if that names an asset that the caller may not see, or does
    /// not fit the units and states that a server has published.
    pub fn of(context: &Context, asset: &'a Asset) -> Option<Result<AssetOee<'a>, FormulaError>> {
        asset.oee.as_ref()?;
        Some(context.with_unrecorded_checker(asset, |checker| {
            let factors = FACTORS.iter().map(|text| checker.measure(text)).collect::<Result<_, _>>()?;
            let (running, downtime) = checker.oee_conditions()?;
            Ok(AssetOee { asset, factors, running, downtime })
        }))
    }

    /// The OEE of each of the assets that has one, and a note if some cannot be calculated.
    pub fn of_each(context: &Context, assets: &[&'a Asset]) -> (Vec<AssetOee<'a>>, Option<String>) {
        let (mut usable, mut unusable) = (Vec::new(), Vec::new());
        for &asset in assets {
            match AssetOee::of(context, asset) {
                Some(Ok(oee)) => usable.push(oee),
                Some(Err(error)) => unusable.push((asset, error.problem)),
                None => {}
            }
        }
        let note = unusable.first().map(|(asset, problem)| {
            let others = match unusable.len() - 1 {
                0 => String::new(),
                count => format!(" That of {count} more assets is left out too."),
            };
            format!("The OEE of {} is left out: {problem}.{others}", asset.id)
        });
        (usable, note)
    }

    pub fn downtime(&self, query: &mut HistoryQuery, window: Window) -> Result<Downtime, ToolError> {
        let mut periods = Vec::new();
        let unknown_millis = each_period(query, &self.downtime, window, |period| periods.push(period))?;
        Ok(Downtime { periods, unknown_millis })
    }

    pub fn row(
        &self,
        context: &Context,
        query: &mut HistoryQuery,
        window: Window,
    ) -> Result<Option<OeeRow>, ToolError> {
        let request = MeasureRequest {
            measures: &self.factors,
            periods: &[window],
            counter_periods: None,
            condition: None,
            group_by: None,
        };
        let Some(measured) = query.measure(request).map_err(query_error)?.rows.pop() else { return Ok(None) };
        let (downtime, mut running) = (self.downtime(query, window)?, 0);
        each_period(query, &self.running, window, |period| running += period.millis())?;

        let mut losses = self.downtime_by_reason(context, query, window, &downtime)?;
        if let [_, _, MeasureValue::Number(performance), quality] = &measured.values[..] {
            // The factors are rounded, so these times are given in whole seconds.
            let mut lose = |factor, reason: &str, share: f64| {
                let seconds = Seconds((running as f64 * share / 1000.0).round() as i64 * 1000);
                losses.push(Loss { factor, reason: reason.into(), seconds });
            };
            lose("performance", "slower than the ideal rate", 1.0 - performance);
            if let MeasureValue::Number(quality) = quality {
                lose("quality", "rejects", performance * (1.0 - quality));
            }
        }
        losses.retain(|loss| loss.seconds.0 != 0);
        losses.sort_by_key(|loss| Reverse(loss.seconds.0));
        Ok(Some(OeeRow {
            asset_id: self.asset.id.clone(),
            factors: MeasureValues::new(&self.factors, &measured.values),
            planned_seconds: Seconds(running + downtime.millis_within(window)),
            running_seconds: Seconds(running),
            losses,
            coverage: rounded_coverage(measured.coverage),
        }))
    }

    /// Totals the downtime by reason. The reason is that of the main state's segment or, if it has none, the name of
    /// the state.
    fn downtime_by_reason(
        &self,
        context: &Context,
        query: &mut HistoryQuery,
        window: Window,
        downtime: &Downtime,
    ) -> Result<Vec<Loss>, ToolError> {
        let mut by_reason = IndexMap::<Arc<str>, i64>::new();
        if let Some(state) = context.main_state_tag(self.asset) {
            let add = |segment: Segment| {
                if let millis @ 1.. = downtime.millis_within(segment.window) {
                    *by_reason.entry(segment.reason.unwrap_or(segment.state)).or_default() += millis;
                }
            };
            query.each_segment(state, window, add).map_err(query_error)?;
        }
        let unexplained = downtime.millis_within(window) - by_reason.values().sum::<i64>();
        by_reason.sort_by_cached_key(|_, millis| Reverse(*millis));
        let others = by_reason.drain(MAX_REASONS.min(by_reason.len())..).map(|(_, millis)| millis).sum();
        let all =
            by_reason.into_iter().chain([("(others)".into(), others), ("(unknown)".into(), unexplained)]);
        Ok(all
            .map(|(reason, millis)| Loss { factor: "availability", reason, seconds: Seconds(millis) })
            .collect())
    }
}
