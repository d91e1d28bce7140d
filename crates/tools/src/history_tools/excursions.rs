//! `get_limit_excursions`: the periods in which tags were past their limits or in an abnormal state.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::{Excursion, HistoryQuery, LevelPassed, LimitState, is_watched};
use tagbridge_core::series::{Gaps, Window};
use tagbridge_model::Tag;

use super::{Seconds, SharedGap, SharedGaps};
use crate::error::query_error;
use crate::listing::time_cursor;
use crate::output::unit_of;
use crate::{Completeness, Context, MaxWindow, Reading, Tool, ToolError};

const MAX_EXCURSIONS: usize = 200;

pub struct GetLimitExcursions;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    asset_id: Option<String>,
    start: String,
    end: String,
    tags: Option<Vec<String>>,
    newest_first: Option<bool>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub start: String,
    pub end: String,
    pub excursions: Vec<ExcursionOutput>,
    #[serde(flatten)]
    pub totals: ExcursionTotals,
    pub gaps: Vec<SharedGap>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct ExcursionTotals {
    pub tags_with_limits: usize,
    pub total_excursions: usize,
    pub total_seconds: Seconds,
}

#[derive(Serialize, JsonSchema)]
pub struct ExcursionOutput {
    pub asset_id: String,
    pub tag: String,
    pub unit: Option<String>,
    #[schemars(with = "String")]
    pub level: LimitState,
    pub limit: Option<f64>,
    pub start: String,
    pub end: String,
    /// At any level. `levels` has the time past each limit.
    pub seconds: Seconds,
    pub levels: Vec<LevelOutput>,
    pub peak: Reading,
    pub peak_at: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub began_before: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub continues_after: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct LevelOutput {
    #[schemars(with = "String")]
    pub level: LimitState,
    pub limit: Option<f64>,
    pub start: String,
    pub seconds: Seconds,
}

impl LevelOutput {
    pub fn list(context: &Context, levels: &[LevelPassed]) -> Vec<LevelOutput> {
        let output = |&LevelPassed { level, limit, start, millis }: &LevelPassed| LevelOutput {
            level,
            limit,
            start: context.stamp(start),
            seconds: Seconds(millis),
        };
        levels.iter().map(output).collect()
    }
}

impl Tool for GetLimitExcursions {
    const NAME: &'static str = "get_limit_excursions";
    const TITLE: &'static str = "Limit excursions";
    const DESCRIPTION: &'static str = "Read-only. When tags at or below an asset were past their limits \
        or in an abnormal state. Time in `gaps` is unknown. At most 7 days. Do not use it for alarms \
        (get_alarm_events).";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let mut scope = context.scope(arguments.asset_id.as_deref())?;
        scope.keep_tags(arguments.tags.as_deref())?;
        let watched: Vec<&Tag> = scope.tags.iter().copied().filter(|tag| is_watched(tag)).collect();
        let window = context.window_for(&arguments.start, &arguments.end, MaxWindow::Week, &watched)?;
        let from = arguments.cursor.as_deref().map_or(Ok((i64::MIN, 0)), time_cursor)?;

        // Negating the start time reverses the order of the list and of its cursors.
        let direction = if arguments.newest_first == Some(true) { -1 } else { 1 };
        let mut gaps = SharedGaps::default();
        let parts = context.read_in_parallel(
            &watched,
            || (ExcursionTotals::default(), Page::starting_at(from)),
            |(totals, page), query, n, tag| {
                totals.count(query, tag, window, |excursion| {
                    // A tag can be past a high limit and a low limit at once, if the limits are read from other tags.
                    let side = usize::from(excursion.level.is_low());
                    page.offer((direction * excursion.window.start().millis(), 2 * n + side), tag, excursion);
                })
            },
            |tag, unknown| gaps.add(tag, &unknown),
        )?;
        let (mut totals, mut earliest, mut remaining) = (ExcursionTotals::default(), BTreeMap::new(), 0);
        for (part, mut page) in parts {
            totals.tags_with_limits += part.tags_with_limits;
            totals.total_excursions += part.total_excursions;
            totals.total_seconds.0 += part.total_seconds.0;
            remaining += page.remaining;
            earliest.append(&mut page.earliest);
        }
        let mut completeness = Completeness::default();
        if let Some((time, n)) = earliest.keys().nth(MAX_EXCURSIONS) {
            completeness.continue_at(
                format!("{time}.{n}"),
                format_args!("{} more excursions", remaining - MAX_EXCURSIONS),
            );
        }
        let listed = earliest.values().take(MAX_EXCURSIONS);
        Ok(Output {
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            excursions: listed
                .map(|(tag, excursion)| ExcursionOutput::new(context, tag, excursion))
                .collect(),
            totals,
            gaps: gaps.into_output(context, &mut completeness),
            notes: context.notes_on_limits(&context.query(&watched), &scope.tags, window),
            completeness,
        })
    }
}

/// An excursion's position in the list. It is sorted by its start, and then by a number for its tag and its side (high
/// or low).
type Position = (i64, usize);

/// Collects the first excursions at or after a cursor. It keeps one more than a page holds, because the position of
/// that one is the next cursor.
struct Page<'a> {
    from: Position,
    /// No excursion at or after this position can be on the page.
    end: Position,
    earliest: BTreeMap<Position, (&'a Tag, Excursion)>,
    /// How many excursions there are from the cursor on.
    remaining: usize,
}

impl<'a> Page<'a> {
    fn starting_at(from: Position) -> Page<'a> {
        Page { from, end: (i64::MAX, 0), earliest: BTreeMap::new(), remaining: 0 }
    }

    fn offer(&mut self, position: Position, tag: &'a Tag, excursion: Excursion) {
        self.remaining += usize::from(position >= self.from);
        if (self.from..self.end).contains(&position) {
            self.earliest.insert(position, (tag, excursion));
            if self.earliest.len() > MAX_EXCURSIONS + 1 {
                self.end = self.earliest.pop_last().map_or(position, |(last, _)| last);
            }
        }
    }
}

impl ExcursionTotals {
    /// Adds one tag's excursions to the totals, and passes each to `each`. Returns the gaps, during which it is unknown
    /// whether the tag was past a limit.
    pub fn count(
        &mut self,
        query: &mut HistoryQuery,
        tag: &Tag,
        window: Window,
        mut each: impl FnMut(Excursion),
    ) -> Result<Gaps, ToolError> {
        self.tags_with_limits += 1;
        let take = &mut |excursion: Excursion| {
            self.total_excursions += 1;
            self.total_seconds.0 += excursion.window.millis();
            each(excursion);
        };
        query.each_excursion(tag, window, take).map_err(query_error)
    }
}

impl ExcursionOutput {
    pub fn new(context: &Context, tag: &Tag, excursion: &Excursion) -> ExcursionOutput {
        ExcursionOutput {
            asset_id: tag.asset_id.to_string(),
            tag: tag.name.to_string(),
            unit: unit_of(tag),
            level: excursion.level,
            limit: excursion.limit,
            start: context.stamp(excursion.window.start()),
            end: context.stamp(excursion.window.end()),
            seconds: Seconds(excursion.window.millis()),
            levels: LevelOutput::list(context, &excursion.levels),
            peak: Reading::of_value(tag, &excursion.peak.value),
            peak_at: context.stamp(excursion.peak.at),
            began_before: excursion.began_before,
            continues_after: excursion.continues_after,
        }
    }
}
