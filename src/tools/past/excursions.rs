//! `get_limit_excursions`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Seconds, SharedGap, SharedGaps, unit_of, unreadable};
use crate::analysis::{Excursion, LimitState, Past, is_watched};
use crate::model::Tag;
use crate::series::{Gaps, Time, Window};
use crate::tools::listing::bad_cursor;
use crate::tools::{Completeness, Context, Fault, Longest, Reading, Tool};

const MOST_EXCURSIONS: usize = 200;

pub struct GetLimitExcursions;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// With all below it. Default: everything.
    asset_id: Option<String>,
    start: String,
    end: String,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    start: String,
    end: String,
    excursions: Vec<ShownExcursion>,
    #[serde(flatten)]
    totals: ExcursionTotals,
    gaps: Vec<SharedGap>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(flatten)]
    completeness: Completeness,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct ExcursionTotals {
    tags_with_limits: usize,
    total_excursions: usize,
    total_seconds: Seconds,
}

#[derive(Serialize, JsonSchema)]
pub struct ShownExcursion {
    asset_id: String,
    tag: String,
    unit: Option<String>,
    #[schemars(with = "String")]
    level: LimitState,
    limit: Option<f64>,
    start: String,
    end: String,
    seconds: Seconds,
    peak: Reading,
    peak_at: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    began_before: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    continues_after: bool,
}

impl Tool for GetLimitExcursions {
    const NAME: &'static str = "get_limit_excursions";
    const TITLE: &'static str = "Limit excursions";
    const DESCRIPTION: &'static str = "Read-only. When tags at or below an asset were past their engineering limits \
        or in an abnormal state, in time order, with level and peak. Time in `gaps` is unknown, not within limits. \
        At most 7 days, 200 a page. Do not use it for the control system's alarms (get_alarm_events).";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, Fault> {
        let scope = context.scope(arguments.asset_id.as_deref())?;
        let watched: Vec<&Tag> = scope.tags.iter().copied().filter(|tag| is_watched(tag)).collect();
        let window = context.window_for(&arguments.start, &arguments.end, Longest::Week, &watched)?;
        let from =
            arguments.cursor.map_or(Some((Time::MIN, 0)), |cursor| place(&cursor)).ok_or_else(bad_cursor)?;

        // One more than a page is kept, however many there are: its place is the next cursor.
        let (mut past, mut gaps, mut earliest) =
            (context.past(&watched), SharedGaps::default(), BTreeMap::new());
        let (mut totals, mut remaining) = (ExcursionTotals::default(), 0);
        let mut past_the_page = (Time::MAX, 0);
        for (n, tag) in watched.iter().enumerate() {
            let unknown = totals.count(&mut past, tag, window, |excursion| {
                // A tag can be past a high limit and a low one at once, if a controller holds them.
                let place = (excursion.window.start(), 2 * n + usize::from(excursion.level.is_low()));
                remaining += usize::from(place >= from);
                if place < past_the_page && place >= from {
                    earliest.insert(place, (*tag, excursion));
                    if earliest.len() > MOST_EXCURSIONS + 1 {
                        past_the_page = earliest.pop_last().map_or(place, |(last, _)| last);
                    }
                }
            })?;
            gaps.add(tag, &unknown);
        }
        let mut completeness = Completeness::default();
        if let Some((time, n)) = earliest.keys().nth(MOST_EXCURSIONS) {
            completeness.continue_at(
                format!("{}.{n}", time.millis()),
                format_args!("{} more excursions", remaining - MOST_EXCURSIONS),
            );
        }
        let listed = earliest.values().take(MOST_EXCURSIONS);
        Ok(Output {
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            excursions: listed.map(|(tag, excursion)| ShownExcursion::new(context, tag, excursion)).collect(),
            totals,
            gaps: gaps.shown(context, &mut completeness),
            notes: context.notes_on_limits(&past, &scope.tags, window),
            completeness,
        })
    }
}

fn place(cursor: &str) -> Option<(Time, usize)> {
    let (time, n) = cursor.split_once('.')?;
    Some((Time::from_millis(time.parse().ok()?), n.parse().ok()?))
}

impl ExcursionTotals {
    /// Adds one tag's excursions, and shows `each` every one. Returns when they are unknown.
    pub fn count(
        &mut self,
        past: &mut Past,
        tag: &Tag,
        window: Window,
        mut each: impl FnMut(Excursion),
    ) -> Result<Gaps, Fault> {
        self.tags_with_limits += 1;
        let take = |excursion: Excursion| {
            self.total_excursions += 1;
            self.total_seconds.0 += excursion.window.millis();
            each(excursion);
        };
        past.each_excursion(tag, window, take).map_err(unreadable)
    }
}

impl ShownExcursion {
    pub fn new(context: &Context, tag: &Tag, excursion: &Excursion) -> ShownExcursion {
        ShownExcursion {
            asset_id: tag.asset_id.to_string(),
            tag: tag.name.to_string(),
            unit: unit_of(tag),
            level: excursion.level,
            limit: excursion.limit,
            start: context.stamp(excursion.window.start()),
            end: context.stamp(excursion.window.end()),
            seconds: Seconds(excursion.window.millis()),
            peak: Reading::of_value(tag, &excursion.peak.value),
            peak_at: context.stamp(excursion.peak.at),
            began_before: excursion.began_before,
            continues_after: excursion.continues_after,
        }
    }
}
