//! `get_trends`: several series on one grid, optionally overlaid from other starts.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::calendar::{self, HOUR};
use tagbridge_analysis::{Digits, HistoryQuery, Part};
use tagbridge_core::series::readable::wall_clock;
use tagbridge_core::series::{Extreme, Gap, GapReason, Gaps, Summary, Time, Window};
use tagbridge_model::formula::Formula;
use tagbridge_model::{Asset, Kind, Limit, Limits, Tag};

use crate::chart::{Chart, Panel};
use crate::error::query_error;
use crate::history_tools::Seconds;
use crate::history_tools::summary::{FROM_HOURLY_SUMMARIES, SummaryOutput, min_mean_max};
use crate::output::{Rows, json_size};
use crate::{Completeness, Context, GapOutput, LimitsOutput, MaxWindow, Reading, Tool, ToolError};

/// The most series in a result, counting each overlay of each formula.
const MAX_SERIES: usize = 32;
/// The most points of all series together.
const MAX_TOTAL_POINTS: usize = 16_000;
/// Without `max_points`, the buckets are widened until the result has at most this size, or until only
/// `MIN_DEFAULT_POINTS` are left.
const MAX_DEFAULT_BYTES: usize = 10_000;
const MIN_DEFAULT_POINTS: usize = 16;
/// The most gaps of all series together. Each series lists its longest.
const MAX_GAPS: usize = 20;

pub struct GetTrends;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    asset_id: String,
    /// Tags or formulas, like [P-2].power / 2.
    #[schemars(length(max = 8))]
    series: Vec<String>,
    start: String,
    end: String,
    #[schemars(range(min = 1, max = 2000))]
    max_points: Option<usize>,
    /// Starts of other batches or shifts to overlay.
    #[schemars(length(max = 16))]
    overlay_starts: Option<Vec<String>>,
    chart: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub asset_id: Arc<str>,
    pub start: String,
    pub end: String,
    pub timezone: String,
    pub bucket_seconds: Seconds,
    // The start of each bucket.
    pub times: Vec<String>,
    pub series: Vec<SeriesOutput>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct SeriesOutput {
    pub formula: Arc<str>,
    /// With overlays: when its first bucket began.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub start: Option<String>,
    pub unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "LimitsOutput")]
    pub limits: Option<LimitsOutput>,
    pub min: Vec<Reading>,
    pub mean: Vec<Reading>,
    pub max: Vec<Reading>,
    // `get_tag_trend` describes the fields of these two, and `tools/list` has no room to repeat that.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub summary: SummaryOutput,
    #[schemars(with = "Rows")]
    pub gaps: Vec<GapOutput>,
}

impl Tool for GetTrends {
    const NAME: &'static str = "get_trends";
    const TITLE: &'static str = "Trends of several series";
    const DESCRIPTION: &'static str = "Read-only. Up to 8 series on one grid of min/mean/max buckets, which keep every \
        spike. At most 10 years. Do not use it for totals (calculate) or raw samples (get_tag_trend).";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let asset = context.asset(&arguments.asset_id)?;
        let formulas = arguments.series.iter().enumerate();
        let formulas =
            formulas.map(|(at, text)| context.numeric_series(asset, &format!("series[{at}]"), text));
        let formulas = formulas.collect::<Result<Vec<_>, _>>()?;
        let tags: Vec<&Tag> = formulas.iter().flat_map(|formula| context.inputs(formula)).collect();
        let window = context.window(&arguments.start, &arguments.end, MaxWindow::TenYears, &tags)?;
        let mut starts = vec![window.start()];
        for text in arguments.overlay_starts.iter().flatten() {
            let start = context.time("overlay_starts", text)?;
            starts.extend((!starts.contains(&start)).then_some(start));
        }
        let count = formulas.len() * starts.len();
        if !(1..=MAX_SERIES).contains(&count) {
            return Err(ToolError::invalid(format!(
                "That is {count} series with their overlays. Ask for 1 to {MAX_SERIES}."
            )));
        }
        let request =
            Request { asset, formulas, tags, window, starts, with_chart: arguments.chart == Some(true) };
        if let Some(points) = arguments.max_points {
            return request.answer(context, points.min(MAX_TOTAL_POINTS / count));
        }
        // A time takes 28 bytes, and a point of a series usually about 24. Values with many digits need a second try.
        let mut points = 7500 / (28 + 24 * count);
        loop {
            let output = request.answer(context, points.max(MIN_DEFAULT_POINTS))?;
            let bytes = json_size(&output);
            if bytes <= MAX_DEFAULT_BYTES || output.times.len().min(points) <= MIN_DEFAULT_POINTS {
                return Ok(output);
            }
            points = output.times.len() * (MAX_DEFAULT_BYTES * 9 / 10) / bytes;
        }
    }
}

/// A call's arguments, checked.
struct Request<'a> {
    asset: &'a Asset,
    formulas: Vec<Formula>,
    tags: Vec<&'a Tag>,
    window: Window,
    /// The window's own start, and then those of the overlays.
    starts: Vec<Time>,
    with_chart: bool,
}

impl<'a> Request<'a> {
    fn answer(&self, context: &mut Context<'a>, points: usize) -> Result<Output, ToolError> {
        let &Request { asset, ref formulas, ref tags, window, ref starts, with_chart } = self;
        let count = formulas.len() * starts.len();
        // A bucket that is shorter than an hour could not use its summary.
        let has_summaries = starts.iter().any(|start| start.plus_millis(HOUR) < context.summaries_until());
        let min_width = if has_summaries { HOUR } else { 0 };
        let (width, buckets) = match starts.len() {
            1 => calendar::long_buckets(context.zone(), window, points, min_width),
            _ => calendar::buckets_from_start(window, points, min_width),
        };
        let buckets: Vec<Window> = buckets.iter().filter_map(|bucket| bucket.overlap(window)).collect();

        let known_until = context.complete_until(tags.iter().copied());
        let (mut query, mut trends) = (context.query_with_summaries(tags), Vec::new());
        for formula in formulas {
            for start in starts {
                query.work.expect_repeats(count - trends.len() - 1);
                let shift = start.millis_since(window.start());
                let moved: Vec<Window> = buckets.iter().map(|bucket| bucket.moved_by(shift)).collect();
                let trend = Trend::read(&mut query, formula, &moved, known_until, (MAX_GAPS / count).max(1));
                trends.push((formula, window.moved_by(shift), trend.map_err(query_error)?));
            }
        }
        drop(query);
        if with_chart {
            context.chart = Some(chart(context, asset, window, &buckets, &trends));
        }
        let mut completeness = Completeness::default();
        if let unlisted @ 1.. = trends.iter().map(|(_, _, trend)| trend.unlisted_gaps).sum() {
            completeness.leave_out(format!(
                "{unlisted} more gaps, none longer than those listed: ask for a shorter window."
            ));
        }
        let shown = |(formula, window, trend): &(&Formula, Window, Trend)| {
            let start = (starts.len() > 1).then(|| context.stamp(window.start()));
            SeriesOutput { start, ..SeriesOutput::new(context, formula, *window, trend) }
        };
        let mut notes = context.notes_on_calculated_tags(tags);
        if trends.iter().any(|(_, _, trend)| trend.used_hourly_summaries) {
            notes.push(FROM_HOURLY_SUMMARIES.into());
        }
        Ok(Output {
            asset_id: asset.id.clone(),
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            timezone: context.calendar().zone_name().into(),
            bucket_seconds: Seconds(width),
            times: buckets.iter().map(|bucket| context.stamp(bucket.start())).collect(),
            series: trends.iter().map(shown).collect(),
            notes,
            completeness,
        })
    }
}

/// Series with the same unit share a panel, and so do the overlays of one formula.
fn chart(
    context: &Context,
    asset: &Asset,
    window: Window,
    buckets: &[Window],
    trends: &[(&Formula, Window, Trend)],
) -> Chart {
    let share_axis = |a: &Formula, b: &Formula| a == b || (a.unit.is_some() && a.unit == b.unit);
    let mut panels: Vec<(&Formula, Panel)> = Vec::new();
    for (formula, own_window, trend) in trends {
        let tag = formula.as_tag().and_then(|tag| context.visible_tag(tag));

        let at = panels.iter().position(|(first, _)| share_axis(first, formula)).unwrap_or(panels.len());
        if at == panels.len() {
            let has_one_formula =
                trends.iter().all(|(other, ..)| other == formula || !share_axis(formula, other));
            let title =
                if has_one_formula { format!("{} {}", asset.id, formula.text) } else { asset.id.to_string() };
            let mut panel = Panel::new(title, formula.unit.as_ref().map(ToString::to_string));
            let limits = tag.and_then(|tag| tag.limits.as_deref()).filter(|_| has_one_formula);
            for (level, limit) in limits.into_iter().flat_map(Limits::levels) {
                if let Limit::Fixed(limit) = limit {
                    panel.add_limit(level, vec![(window, limit)]);
                }
            }
            panels.push((formula, panel));
        }
        let name = match trends.iter().all(|(_, other, _)| *other == window) {
            true => formula.text.to_string(),
            false => {
                format!("{} {}", wall_clock(&context.stamp(own_window.start()), "%F %H:%M"), formula.text)
            }
        };
        let shift = window.start().millis_since(own_window.start());
        let gaps: Vec<Gap> =
            trend.gaps.iter().map(|gap| Gap { window: gap.window.moved_by(shift), ..*gap }).collect();
        panels[at].1.add_buckets(name, tag, buckets.iter().copied().zip(&trend.buckets), &gaps);
    }
    Chart {
        zone: context.zone().clone(),
        window,
        panels: panels.into_iter().map(|(_, panel)| panel).collect(),
    }
}

/// One series, as a summary for each bucket.
struct Trend {
    buckets: Vec<Summary>,
    digits: Digits,
    /// The longest gaps, in time order.
    gaps: Gaps,
    unlisted_gaps: usize,
    used_hourly_summaries: bool,
}

impl Trend {
    fn read(
        query: &mut HistoryQuery,
        formula: &Formula,
        buckets: &[Window],
        known_until: Time,
        max_gaps: usize,
    ) -> anyhow::Result<Trend> {
        let known = buckets.iter().map_while(|bucket| bucket.overlap(Window::new(Time::MIN, known_until)));
        let mut tallies =
            query.tally_with_longest_gaps(formula, &Part::whole(known), buckets.len(), max_gaps)?;
        // An overlay can reach into the future.
        if let (Some(first), Some(last)) = (buckets.first(), buckets.last()) {
            let window = Window::new(known_until.max(first.start()), last.end());
            tallies.gaps.push(Gap { window, reason: GapReason::NotCollected });
        }
        let unlisted_gaps = tallies.dropped_gaps + tallies.gaps.keep_longest(max_gaps);
        let used_hourly_summaries = tallies.periods.iter().any(|tally| tally.summarised_millis > 0);
        let buckets = tallies.periods.into_iter().map(|tally| tally.summary).collect();
        Ok(Trend {
            buckets,
            digits: tallies.digits,
            gaps: tallies.gaps,
            unlisted_gaps,
            used_hourly_summaries,
        })
    }
}

impl SeriesOutput {
    fn new(context: &Context, formula: &Formula, window: Window, trend: &Trend) -> SeriesOutput {
        let tag = formula.as_tag().and_then(|tag| context.visible_tag(tag));
        let values =
            |summary: &Summary| match tag.filter(|tag| tag.formula().is_none() || !tag.kind.is_numeric()) {
                Some(tag) => min_mean_max(tag, summary, trend.digits),
                // A calculated number has more digits than are significant, so it is rounded.
                None => {
                    let number = |extreme: &Option<Extreme>| extreme.as_ref()?.value.number();
                    [number(&summary.min), summary.mean(), number(&summary.max)]
                        .map(|x| Reading(Digits::default().json(x)))
                }
            };
        let (mut whole, mut columns) = (Summary::default(), <[Vec<Reading>; 3]>::default());
        for bucket in &trend.buckets {
            whole.merge(bucket);
            columns.iter_mut().zip(values(bucket)).for_each(|(column, value)| column.push(value));
        }
        let [min, mean, max] = columns;
        SeriesOutput {
            formula: formula.text.clone(),
            start: None,
            unit: formula.unit.as_ref().map(ToString::to_string),
            limits: tag.map(|tag| context.limits_output(tag)).filter(|limits| !limits.0.is_empty()),
            min,
            mean,
            max,
            summary: match tag.filter(|tag| tag.kind == Kind::Counter) {
                Some(counter) => SummaryOutput::new(context, counter, &whole, trend.digits, window),
                None => SummaryOutput::with_values(context, values(&whole), &whole, window),
            },
            gaps: trend.gaps.iter().map(|gap| context.gap_output(gap)).collect(),
        }
    }
}
