//! `get_tag_trend`: one tag's samples or buckets, with its limits and gaps.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tagbridge_analysis::{HistoryQuery, Points, json_number};
use tagbridge_core::series::{Sample, Window};
use tagbridge_model::{Limit, Limits, Tag};

use super::Seconds;
use super::gaps::gap_outputs;
use super::summary::{SummaryOutput, min_mean_max};
use crate::chart::{Chart, Panel};
use crate::error::query_error;
use crate::output::unit_of;
use crate::{Completeness, Context, GapOutput, LimitsOutput, MaxWindow, Reading, Tool, ToolError};

const DEFAULT_POINTS: usize = 200;
/// The most values that are listed for a held limit, which is a limit that is read from another tag.
const MAX_LIMIT_STEPS: usize = 20;

type HeldLimits = IndexMap<&'static str, Vec<(String, Value)>>;

pub struct GetTagTrend;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    asset_id: String,
    tag: String,
    /// RFC 3339, plant time, now, or -8h.
    start: String,
    end: String,
    /// Default 200.
    #[schemars(range(min = 1, max = 2000))]
    max_points: Option<usize>,
    chart: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    asset_id: String,
    tag: String,
    start: String,
    end: String,
    timezone: String,
    unit: Option<String>,
    limits: LimitsOutput,
    /// [from, value] of each limit that a controller holds.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "serde_json::Map<String, Value>")]
    held_limits: HeldLimits,
    summary: SummaryOutput,
    #[schemars(extend("enum" = ["raw", "buckets"]))]
    resolution: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "f64")]
    bucket_seconds: Option<Seconds>,
    columns: &'static [&'static str],
    #[schemars(with = "Vec<Vec<Reading>>")]
    rows: Vec<Vec<Value>>,
    gaps: Vec<GapOutput>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(flatten)]
    completeness: Completeness,
}

impl Tool for GetTagTrend {
    const NAME: &'static str = "get_tag_trend";
    const TITLE: &'static str = "Trend of one tag";
    const DESCRIPTION: &'static str = "Read-only. Changes no setpoint. One tag's samples, or \
        min/mean/max buckets that keep every spike, with limits and gaps. At most 7 days. Do not use it \
        for totals (get_tag_statistics) or several tags (get_trends).";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let asset = context.asset(&arguments.asset_id)?;
        let tag = context.tag(asset, &arguments.tag)?;
        let window = context.window_for(&arguments.start, &arguments.end, MaxWindow::Week, &[tag])?;
        let (output, panel) = trend(context, tag, window, arguments.max_points.unwrap_or(DEFAULT_POINTS))?;
        let chart = || Chart { zone: context.zone().clone(), window, panels: vec![panel] };
        context.chart = (arguments.chart == Some(true)).then(chart);
        Ok(output)
    }
}

/// Returns the result, and a chart panel with the same values.
fn trend(
    context: &Context,
    tag: &Tag,
    window: Window,
    max_points: usize,
) -> Result<(Output, Panel), ToolError> {
    let (mut query, mut completeness) = (context.query(&[tag]), Completeness::default());
    let trend = query.trend(tag, window, max_points).map_err(query_error)?;
    let mut panel = Panel::new(format!("{} {}", tag.asset_id, tag.name), unit_of(tag));
    let (resolution, columns, bucket_seconds, rows): (_, &[&str], _, _) = match &trend.points {
        Points::Raw(samples) => {
            panel.add_samples(tag, samples, window, &trend.gaps);
            let row = |sample: &Sample| {
                let value = Reading::of(tag, sample);
                vec![context.stamp(sample.time).into(), value.0, sample.quality().name().into()]
            };
            ("raw", &["time", "value", "quality"], None, samples.iter().map(row).collect())
        }
        Points::Buckets { width_millis, buckets } => {
            let cut = buckets.iter().filter_map(|(bucket, summary)| Some((bucket.overlap(window)?, summary)));
            panel.add_buckets(String::new(), Some(tag), cut, &trend.gaps);
            if !tag.kind.is_numeric() {
                completeness.leave_out("The states within each bucket: get_state_timeline lists them.");
            }
            let rows = buckets.iter().map(|(bucket, summary)| {
                let [min, mean, max] = min_mean_max(tag, summary, trend.digits);
                vec![context.stamp(bucket.start()).into(), min.0, mean.0, max.0]
            });
            ("buckets", &["time", "min", "mean", "max"], Some(Seconds(*width_millis)), rows.collect())
        }
    };
    let output = Output {
        asset_id: tag.asset_id.to_string(),
        tag: tag.name.to_string(),
        start: context.stamp(window.start()),
        end: context.stamp(window.end()),
        timezone: context.calendar().zone_name().into(),
        unit: unit_of(tag),
        limits: context.limits_output(tag),
        held_limits: held_limits(context, &mut query, tag, window, &mut panel, &mut completeness)?,
        summary: SummaryOutput::new(context, tag, &trend.summary, trend.digits, window),
        resolution,
        bucket_seconds,
        columns,
        rows,
        gaps: gap_outputs(context, &trend.gaps, &mut completeness),
        notes: context.notes_on_limits(&query, &[tag], window),
        completeness,
    };
    Ok((output, panel))
}

/// Returns the values of the limits that are read from other tags. It also adds all limits to the panel, including the
/// fixed ones.
fn held_limits(
    context: &Context,
    query: &mut HistoryQuery,
    tag: &Tag,
    window: Window,
    panel: &mut Panel,
    completeness: &mut Completeness,
) -> Result<HeldLimits, ToolError> {
    let mut held = IndexMap::new();
    for (level, limit) in tag.limits.as_deref().into_iter().flat_map(Limits::levels) {
        let steps = match limit {
            Limit::Held { tag: other, offset } => {
                query.held_limit_if_steady(other, offset, window, MAX_LIMIT_STEPS)
            }
            Limit::Fixed(limit) => {
                panel.add_limit(level, vec![(window, limit)]);
                continue;
            }
        };
        let Some(steps) = steps.map_err(query_error)? else {
            completeness
                .leave_out(format!("The many values of the {} limit: trend its own tag.", level.name()));
            continue;
        };
        panel.add_limit(
            level,
            steps.iter().filter_map(|step| Some((step.window, step.value.ok()?))).collect(),
        );
        let steps = steps
            .iter()
            .map(|step| (context.stamp(step.window.start()), step.value.map_or(Value::Null, json_number)));
        held.insert(level.name(), steps.collect());
    }
    Ok(held)
}
