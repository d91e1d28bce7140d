//! `get_state_timeline`: the states of one tag over time, with reasons and totals.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::Segment;
use tagbridge_core::series::Time;
use tagbridge_model::{Asset, Tag, same_state};

use super::gaps::gap_outputs;
use super::{Seconds, StateTotals, has_states, state_named};
use crate::listing::bad_cursor;
use crate::{Completeness, Context, GapOutput, MaxWindow, Tool, ToolError, ToolErrorKind};

const DEFAULT_SEGMENTS: usize = 200;

pub struct GetStateTimeline;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    asset_id: String,
    start: String,
    end: String,
    /// Default: the main state.
    tag: Option<String>,
    state: Option<String>,
    newest_first: Option<bool>,
    #[schemars(range(min = 1, max = 1000))]
    max_segments: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub asset_id: String,
    pub tag: String,
    pub start: String,
    pub end: String,
    pub segments: Vec<SegmentOutput>,
    #[serde(flatten)]
    pub totals: StateTotals,
    pub gap_seconds: Seconds,
    pub gaps: Vec<GapOutput>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct SegmentOutput {
    pub state: String,
    pub start: String,
    pub end: String,
    pub seconds: Seconds,
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub began_before: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub continues_after: bool,
}

impl Tool for GetStateTimeline {
    const NAME: &'static str = "get_state_timeline";
    const TITLE: &'static str = "States, stops and reasons";
    const DESCRIPTION: &'static str = "Read-only. An asset's states over time, with stop reasons and \
        totals. At most 7 days. Do not use it for analog values (get_tag_trend).";
    type Arguments = Arguments;
    type Output = Output;

    fn takes_tag(tag: &Tag) -> bool {
        has_states(tag)
    }

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let asset = context.asset(&arguments.asset_id)?;
        let tag = chosen_tag(context, asset, arguments.tag.as_deref())?;
        let state = arguments.state.map(|state| state_named(tag, &state)).transpose()?;
        let window = context.window_for(&arguments.start, &arguments.end, MaxWindow::Week, &[tag])?;
        // The cursor is a time and not a count, so that no segment is skipped or repeated when `start` is relative,
        // such as `-8h`.
        let from = arguments.cursor.map(|cursor| cursor.parse().map(Time::from_millis));
        let from = from.transpose().map_err(|_| bad_cursor())?;

        let is_wanted =
            |segment: &Segment| state.as_ref().is_none_or(|state| same_state(state, &segment.state));
        let mut completeness = Completeness::default();
        let newest_first = arguments.newest_first == Some(true);
        let page_size = arguments.max_segments.unwrap_or(DEFAULT_SEGMENTS);
        // The list keeps one more segment than a page holds, because the start of that one is the next cursor.
        let (mut listed, mut remaining) = (VecDeque::new(), 0);
        let list = |segment: Segment| {
            let start = segment.window.start();
            let is_on_earlier_page =
                from.is_some_and(|from| if newest_first { start > from } else { start < from });
            if is_wanted(&segment) && !is_on_earlier_page {
                remaining += 1;
                if newest_first {
                    listed.push_front(segment)
                } else {
                    listed.push_back(segment)
                }
                listed.truncate(page_size + 1);
            }
        };
        let (totals, gaps) =
            StateTotals::count(&mut context.query(&[tag]), tag, window, is_wanted, list, &mut completeness)?;
        let shown =
            listed.iter().take(page_size).map(|segment| SegmentOutput::new(context, segment)).collect();
        if let Some(next) = listed.get(page_size) {
            let cursor = next.window.start().millis().to_string();
            completeness.continue_at(cursor, format_args!("{} more segments", remaining - page_size));
        }
        Ok(Output {
            asset_id: asset.id.to_string(),
            tag: tag.name.to_string(),
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            segments: shown,
            totals,
            gap_seconds: Seconds(gaps.millis()),
            gaps: gap_outputs(context, &gaps, &mut completeness),
            completeness,
        })
    }
}

fn chosen_tag<'a>(context: &Context<'a>, asset: &Asset, name: Option<&str>) -> Result<&'a Tag, ToolError> {
    let problem =
        match name.map(|name| context.tag(asset, name)).transpose()?.or(context.main_state_tag(asset)) {
            Some(tag) if has_states(tag) => return Ok(tag),
            Some(tag) => {
                format!("{} is {}, so it has no states; get_tag_trend shows it", tag.name, tag.kind.name())
            }
            None => format!("{} has no main state tag, so `tag` must name a state or text tag", asset.id),
        };
    let choices = context.tags_of(asset).iter().filter(|tag| has_states(tag)).map(|tag| &*tag.name);
    Err(ToolError::with_choices(ToolErrorKind::Invalid, problem, name.unwrap_or("state"), choices))
}

impl SegmentOutput {
    pub fn new(context: &Context, segment: &Segment) -> SegmentOutput {
        SegmentOutput {
            state: segment.state.to_string(),
            start: context.stamp(segment.window.start()),
            end: context.stamp(segment.window.end()),
            seconds: Seconds(segment.window.millis()),
            reason: segment.reason.as_deref().map(String::from),
            began_before: segment.began_before,
            continues_after: segment.continues_after,
        }
    }
}
