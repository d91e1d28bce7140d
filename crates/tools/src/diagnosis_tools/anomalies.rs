//! `find_anomalies`: the times at which an asset's tags stopped moving together as they did in a baseline.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::diagnosis::Comparison;
use tagbridge_analysis::diagnosis::anomaly::{
    Anomaly, Aspect, Contribution, MAX_GROUP_TAGS, MIN_BASELINE_CELLS,
};
use tagbridge_core::series::{Gaps, Window};
use tagbridge_model::{Kind, Tag};

use super::baseline::{StateTags, given_baseline, notes_on_time};
use super::{duration_text, level_unit, note_on_tags, rounded_score, tags_in, to_decimals};
use crate::error::query_error;
use crate::history_tools::{Seconds, SharedGap, SharedGaps};
use crate::output::Rows;
use crate::{Completeness, Context, MaxWindow, Number, Scope, Tool, ToolError, page};

const MAX_ANOMALIES: usize = 20;
/// Where a scope must be split, neighbouring assets are modelled together up to this many tags.
const SPLIT_GROUP_TAGS: usize = 64;

pub struct FindAnomalies;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// With all below it.
    asset_id: Option<String>,
    start: String,
    end: String,
    /// Normal running. Default: the day before.
    baseline_start: Option<String>,
    baseline_end: Option<String>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub start: String,
    pub end: String,
    pub baseline_start: String,
    pub baseline_end: String,
    pub resolution_seconds: Seconds,
    pub anomalies: Vec<AnomalyOutput>,
    pub tags_used: usize,
    #[schemars(with = "Rows")]
    pub gaps: Vec<SharedGap>,
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct AnomalyOutput {
    pub start: String,
    pub end: String,
    pub score: f64,
    pub tags: Vec<ContributionOutput>,
}

#[derive(Serialize, JsonSchema)]
pub struct ContributionOutput {
    pub asset_id: String,
    pub tag: String,
    pub unit: Option<String>,
    pub share: f64,
    pub onset: String,
    #[schemars(with = "String")]
    pub unusual: Aspect,
    pub baseline: Number,
    pub observed: Number,
}

impl Tool for FindAnomalies {
    const NAME: &'static str = "find_anomalies";
    const TITLE: &'static str = "Anomalies";
    const DESCRIPTION: &'static str = "Read-only. Learns from a baseline how an asset's tags move together and \
        lists when they stopped doing so, likeliest origin first. Evidence to check in a trend, not a verdict. \
        At most 7 days and 2,000 tags. Not for limits.";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let cursor = context.resume(arguments.cursor.as_deref())?;
        let tags = modelled_tags(&context.scope(arguments.asset_id.as_deref())?)?;
        let window = context.window(&arguments.start, &arguments.end, MaxWindow::Week, &tags)?;
        let ends = [arguments.baseline_start.as_deref(), arguments.baseline_end.as_deref()];
        let found =
            search(context, &tags, given_baseline(context, ends, window, &tags)?, window, &|| Ok(()))?;
        let (anomalies, mut completeness) =
            page(&found.anomalies, cursor.as_deref(), MAX_ANOMALIES, "anomalies")?;
        Ok(Output {
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            baseline_start: context.stamp(found.baseline.start()),
            baseline_end: context.stamp(found.baseline.end()),
            resolution_seconds: Seconds(found.step_millis),
            anomalies: anomalies.into_iter().map(|anomaly| AnomalyOutput::new(context, anomaly)).collect(),
            tags_used: found.used,
            gaps: found.gaps.into_output(context, &mut completeness),
            notes: found.notes,
            completeness: context.with_time_in_cursor(completeness),
        })
    }
}

pub(super) fn modelled_tags<'a>(scope: &Scope<'a>) -> Result<Vec<&'a Tag>, ToolError> {
    tags_in(scope, "analog, counter or state", |tag| tag.kind != Kind::Text)
}

pub(super) struct FoundAnomalies<'a> {
    /// In time order.
    pub anomalies: Vec<Anomaly<'a>>,
    pub notes: Vec<String>,
    baseline: Window,
    step_millis: i64,
    used: usize,
    gaps: SharedGaps<'a>,
}

/// The tags to model together, each group with its state tag. Machines that stop and start separately are
/// modelled separately. A group that is too large is split between assets.
fn groups<'a>(context: &Context<'a>, tags: &[&'a Tag]) -> Vec<(Option<&'a Tag>, Vec<&'a Tag>)> {
    let (mut states, mut by_state) = (StateTags::default(), IndexMap::<_, (_, Vec<&Tag>)>::new());
    for &tag in tags {
        let state = states.of(context, tag);
        by_state.entry(state.map(|state| state.ix)).or_insert((state, Vec::new())).1.push(tag);
    }
    let most = if tags.len() <= MAX_GROUP_TAGS { MAX_GROUP_TAGS } else { SPLIT_GROUP_TAGS };
    let mut groups = Vec::new();
    for (state, tags) in by_state.into_values() {
        let mut own: Vec<Vec<&Tag>> = Vec::new();
        for of_asset in tags.chunk_by(|a, b| a.asset == b.asset).flat_map(|all| all.chunks(MAX_GROUP_TAGS)) {
            match own.last_mut() {
                Some(last) if last.len() + of_asset.len() <= most => last.extend(of_asset),
                _ => own.push(of_asset.to_vec()),
            }
        }
        let has_numbers = |tags: &Vec<&Tag>| tags.iter().any(|tag| tag.kind.is_numeric());
        groups.extend(own.into_iter().filter(has_numbers).map(|tags| (state, tags)));
    }
    groups
}

/// `check_cancelled` is called before each group of tags.
pub(super) fn search<'a>(
    context: &Context<'a>,
    tags: &[&'a Tag],
    baseline: Option<Window>,
    window: Window,
    check_cancelled: &dyn Fn() -> Result<(), ToolError>,
) -> Result<FoundAnomalies<'a>, ToolError> {
    let (mut query, mut comparison) = (context.query(tags), Comparison::new(baseline, window));
    let (groups, mut gaps, mut results) = (groups(context, tags), SharedGaps::default(), Vec::new());
    for (state, own) in &groups {
        check_cancelled()?;
        let share = own.len() as f64 / tags.len() as f64;
        let mut take_gaps = |tag: &'a Tag, found: &Gaps| gaps.add(tag, found);
        results
            .push(query.anomalies(own, *state, &mut comparison, share, &mut take_gaps).map_err(query_error)?);
    }
    let step_millis = results.iter().filter(|group| group.used > 0).map(|group| group.step_millis).max();
    let used = results.iter().map(|group| group.used).sum();

    let mut notes = Vec::new();
    if used == 0 {
        notes.push("No tag could be compared, so this answer says nothing about the equipment.".to_owned());
    }
    let prefix = format!(
        "Left out, for lack of good data in the window or of {MIN_BASELINE_CELLS} intervals of it in the baseline"
    );
    notes.extend(note_on_tags(
        &prefix,
        &Vec::from_iter(results.iter().flat_map(|group| group.lacking_data.clone())),
    ));
    notes.extend(notes_on_time(context, &comparison));
    let prefix =
        "These tags drifted or changed level in the baseline, so a slow change in them may be missed";
    notes.extend(note_on_tags(
        prefix,
        &Vec::from_iter(results.iter().flat_map(|group| group.drifting.clone())),
    ));
    if let Some(millis) = results.iter().filter_map(|group| group.baseline_cut_to).min() {
        notes.push(format!(
            "To resolve so short a window, as little as the last {} of the baseline was used.",
            duration_text(millis)
        ));
    }
    if let Some(millis @ 1..) = results.iter().map(|group| group.paused_millis).max() {
        notes.push(format!(
            "No tag changed its value for {} in all, as when a logger pauses. That time was left out.",
            duration_text(millis)
        ));
    }
    if groups.len() > 1 {
        notes.push(format!(
            "The tags were modelled in {} groups, by machine. Relations between groups were not checked.",
            groups.len()
        ));
    }
    let mut anomalies: Vec<Anomaly> = results.into_iter().flat_map(|group| group.anomalies).collect();
    anomalies.sort_by_key(|anomaly| anomaly.window.start());
    if anomalies.is_empty() && used > 0 {
        notes.push("No anomaly means that the window was like the baseline. A fault that the baseline already had is not seen.".to_owned());
    }
    Ok(FoundAnomalies {
        anomalies,
        notes,
        baseline: comparison.baseline(),
        step_millis: step_millis.unwrap_or(0),
        used,
        gaps,
    })
}

impl AnomalyOutput {
    pub(super) fn new(context: &Context, anomaly: &Anomaly) -> AnomalyOutput {
        let show = |own: &Contribution| {
            let number = |x: f64| Number(own.digits.json(Some(x).filter(|x| x.is_finite())));
            ContributionOutput {
                asset_id: own.tag.asset_id.to_string(),
                tag: own.tag.name.to_string(),
                unit: level_unit(own.tag),
                share: to_decimals(own.share, 2),
                onset: context.stamp(own.onset),
                unusual: own.aspect,
                baseline: number(own.baseline),
                observed: number(own.observed),
            }
        };
        AnomalyOutput {
            start: context.stamp(anomaly.window.start()),
            end: context.stamp(anomaly.window.end()),
            score: rounded_score(anomaly.score),
            tags: anomaly.tags.iter().map(show).collect(),
        }
    }
}
