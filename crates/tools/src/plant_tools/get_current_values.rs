//! `get_current_values`: every tag's value at one moment, compared with its limits.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::{LimitState, is_watched};
use tagbridge_core::series::{GapReason, Quality, Status, Time};
use tagbridge_history::InForce;
use tagbridge_model::Tag;

use crate::output::unit_of;
use crate::{Completeness, Context, Reading, Tool, ToolError, page};

const MAX_VALUES: usize = 200;
const MAX_UNJUDGED: usize = 50;

pub struct GetCurrentValues;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// This asset and all below it. Left out: the whole plant.
    asset_id: Option<String>,
    /// Only tags of these names.
    tags: Option<Vec<String>>,
    /// A past moment: RFC 3339, plant-local time, or -8h. Left out: now.
    at: Option<String>,
    /// Only values past a limit or in an abnormal state.
    only_abnormal: Option<bool>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub at: String,
    pub values: Vec<Row>,
    /// With only_abnormal: tags whose value, limit or condition is unknown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_judged: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits_changed: Option<String>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct Row {
    pub asset_id: Arc<str>,
    pub tag: Arc<str>,
    pub value: Reading,
    pub unit: Option<String>,
    /// Since when it holds.
    pub time: Option<String>,
    pub quality: Quality,
    #[schemars(with = "Option<String>")]
    pub reason: Option<GapReason>,
    // The name of the OPC UA status. It is left out if the status is exactly Good.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    pub limit_state: Option<LimitState>,
}

impl Tool for GetCurrentValues {
    const NAME: &'static str = "get_current_values";
    const TITLE: &'static str = "Get current values";
    const DESCRIPTION: &'static str = "Read-only. Each tag's value, quality and state against its limits, now or \
        at a past moment, for an asset or a whole area. An unchanged value is current however old its time. \
        Do not poll it, or use it for a period: use get_tag_trend. At most 200 values a page.";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let mut scope = context.scope(arguments.asset_id.as_deref())?;
        scope.keep_tags(arguments.tags.as_deref())?;
        let at = arguments.at.map(|at| context.time("at", &at)).transpose()?.unwrap_or(context.now);
        // A caller's clock may be a little ahead of ours.
        if at > context.now.plus_millis(5_000) {
            let (at, now) = (context.stamp(at), context.stamp(context.now));
            return Err(ToolError::invalid(format!("`at` ({at}) is in the future: it is now {now}.")));
        }
        let at = at.min(context.now);

        let (mut tags, mut not_judged) = (scope.tags, Vec::new());
        if arguments.only_abnormal == Some(true) {
            tags.retain(|tag| is_watched(tag));
        }
        let limits_changed = context.note_on_changed_limits(tags.iter().copied(), at);
        if arguments.only_abnormal == Some(true) {
            let mut abnormal = Vec::new();
            for tag in tags {
                match context.value_and_limit_state(tag, at)?.1 {
                    Some(state) if state.is_excursion() => abnormal.push(tag),
                    Some(LimitState::Unknown) => not_judged.push(format!("{} {}", tag.asset_id, tag.name)),
                    _ => {}
                }
            }
            tags = abnormal;
        }
        let (tags, mut completeness) = page(tags, arguments.cursor.as_deref(), MAX_VALUES, "values")?;
        completeness.cap(&mut not_judged, MAX_UNJUDGED, "tags not judged", "ask about a smaller area");
        let values = tags.into_iter().map(|tag| row(context, tag, at)).collect::<Result<_, _>>()?;
        Ok(Output { at: context.stamp(at), values, not_judged, limits_changed, completeness })
    }
}

fn row(context: &mut Context<'_>, tag: &Tag, at: Time) -> Result<Row, ToolError> {
    let (found, limit_state) = context.value_and_limit_state(tag, at)?;
    let (value, time, quality, reason, status) = match found {
        InForce::Sample(sample) => {
            let status = (sample.status != Status::GOOD).then(|| context.status_name(sample.status));
            let quality = sample.quality();
            (Reading::of(tag, &sample), Some(sample.time), quality, quality.gap_reason(), status)
        }
        InForce::Gap { reason, since } => (Reading::default(), since, Quality::Bad, Some(reason), None),
    };
    let time = if tag.formula().is_some() { context.last_change(tag, at)? } else { time };
    Ok(Row {
        asset_id: tag.asset_id.clone(),
        tag: tag.name.clone(),
        value,
        unit: unit_of(tag),
        time: time.map(|time| context.stamp(time)),
        quality,
        reason,
        status,
        limit_state,
    })
}
