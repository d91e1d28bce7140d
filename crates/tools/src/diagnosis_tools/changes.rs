//! `find_changes`: the tags whose behaviour in a window differs from a baseline.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::calendar::HOUR;
use tagbridge_analysis::diagnosis::Comparison;
use tagbridge_analysis::{
    Change, ChangeKind, Compared, Digits, Evidence, HistoryQuery, Sensitivity, Verdict, rank_changes,
};
use tagbridge_core::series::Window;
use tagbridge_model::{Kind, Tag};

use super::baseline::{StateTags, given_baseline, notes_on_time};
use super::{duration_text, frozen, level_unit, note_on_tags, rounded_score, to_significant_digits};
use crate::error::query_error;
use crate::history_tools::{SharedGap, SharedGaps};
use crate::output::{Rows, full_name};
use crate::{Completeness, Context, MaxWindow, Number, Tool, ToolError, page};

const MAX_CHANGES: usize = 25;
/// How many tags a note describes one by one.
const DESCRIBED: usize = 3;
/// A baseline with less good time than this is called short.
const SHORT_BASELINE_MILLIS: i64 = 8 * HOUR;

pub struct FindChanges;

#[derive(Clone, Copy, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Score,
    Onset,
}

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// With all below it. Default: everything.
    asset_id: Option<String>,
    start: String,
    end: String,
    /// Default: the day before `start`, or longer.
    baseline_start: Option<String>,
    baseline_end: Option<String>,
    /// Default: score.
    order: Option<Order>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub start: String,
    pub end: String,
    pub baseline_start: String,
    pub baseline_end: String,
    pub changes: Vec<ChangeOutput>,
    pub tags_compared: usize,
    #[schemars(with = "Rows")]
    pub gaps: Vec<SharedGap>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct ChangeOutput {
    pub asset_id: String,
    pub tag: String,
    pub unit: Option<String>,
    pub kind: ChangeKind,
    /// A level, a state, a counter's rate, or if noisier a standard deviation.
    pub baseline: Number,
    pub observed: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "f64")]
    pub later_level: Option<Number>,
    /// The observed state's, of baseline and window.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<f64>")]
    pub shares: Option<[f64; 2]>,
    pub onset: String,
    pub score: f64,
}

impl Tool for FindChanges {
    const NAME: &'static str = "find_changes";
    const TITLE: &'static str = "What changed";
    const DESCRIPTION: &'static str = "Read-only. Ranks the tags at or below an asset by how far a window departs \
        from a baseline, with each one's first departure. To see what led to a stop, end the window there and order \
        by onset. Evidence, never a cause. Each window is at most 7 days; 25 a page. Do not use it to check limits \
        (get_limit_excursions).";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let cursor = context.resume(arguments.cursor.as_deref())?;
        let tags = context.scope(arguments.asset_id.as_deref())?.tags;
        let window = context.window(&arguments.start, &arguments.end, MaxWindow::Week, &tags)?;
        let ends = [arguments.baseline_start.as_deref(), arguments.baseline_end.as_deref()];
        let given = given_baseline(context, ends, window, &tags)?;
        let (mut search, mut gaps) = (ChangeSearch::new(given, window), SharedGaps::default());
        let parts = context.read_in_parallel(
            &tags,
            || ChangeSearch::new(given, window),
            |part, query, _, tag| part.read(context, query, tag),
            |tag, compared| {
                search.add(tag, &compared);
                gaps.add(tag, &compared.baseline_gaps);
                gaps.add(tag, &compared.window_gaps);
            },
        )?;
        parts.into_iter().for_each(|part| search.comparison.merge(part.comparison));
        let baseline = search.comparison.baseline();
        let tags_compared = tags.len() - search.not_compared.len();
        let (changes, notes) = search.finish(context, arguments.order.unwrap_or(Order::Score));
        let (changes, mut completeness) = page(changes, cursor.as_deref(), MAX_CHANGES, "changes")?;
        Ok(Output {
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            baseline_start: context.stamp(baseline.start()),
            baseline_end: context.stamp(baseline.end()),
            changes,
            tags_compared,
            gaps: gaps.into_output(context, &mut completeness),
            notes,
            completeness: context.with_time_in_cursor(completeness),
        })
    }
}

/// Compares many tags with one baseline, and collects the verdicts.
pub struct ChangeSearch<'a> {
    comparison: Comparison,
    states: StateTags<'a>,
    changed: Vec<(&'a Tag, Change)>,
    unchanged: Vec<(&'a Tag, Sensitivity)>,
    not_compared: Vec<&'a Tag>,
    analog_tags: usize,
    /// Each changed tag whose baseline is short, with its good time.
    short_baselines: Vec<(&'a Tag, i64)>,
}

impl<'a> ChangeSearch<'a> {
    pub fn new(baseline: Option<Window>, window: Window) -> ChangeSearch<'a> {
        ChangeSearch {
            comparison: Comparison::new(baseline, window),
            states: StateTags::default(),
            changed: Vec::new(),
            unchanged: Vec::new(),
            not_compared: Vec::new(),
            analog_tags: 0,
            short_baselines: Vec::new(),
        }
    }

    pub fn compare(
        &mut self,
        context: &Context<'a>,
        query: &mut HistoryQuery,
        tag: &'a Tag,
    ) -> Result<Compared, ToolError> {
        self.read(context, query, tag).inspect(|compared| self.add(tag, compared))
    }

    fn read(
        &mut self,
        context: &Context<'a>,
        query: &mut HistoryQuery,
        tag: &Tag,
    ) -> Result<Compared, ToolError> {
        query.compare(tag, self.states.of(context, tag), &mut self.comparison).map_err(query_error)
    }

    fn add(&mut self, tag: &'a Tag, compared: &Compared) {
        match &compared.verdict {
            Verdict::Changed(changes) => {
                self.changed.extend(changes.iter().map(|change| (tag, change.clone())));
                if compared.baseline_millis < SHORT_BASELINE_MILLIS {
                    self.short_baselines.push((tag, compared.baseline_millis));
                }
            }
            Verdict::Unchanged(sensitivity) => self.unchanged.extend(sensitivity.map(|own| (tag, own))),
            Verdict::TooLittleData => self.not_compared.push(tag),
        }
        self.analog_tags +=
            usize::from(tag.kind == Kind::Analog && compared.verdict != Verdict::TooLittleData);
    }

    /// Returns the changes in the given order, and the notes that go with them.
    pub fn finish(mut self, context: &Context, order: Order) -> (Vec<ChangeOutput>, Vec<String>) {
        let prefix = "Not compared, for lack of good data in the window or its baseline";
        let mut notes = Vec::from_iter(note_on_tags(prefix, &self.not_compared));
        notes.extend(notes_on_time(context, &self.comparison));
        let flat = |(tag, change): &(&'a Tag, Change)| {
            (change.kind == ChangeKind::Flat).then_some((*tag, change.onset, change.until))
        };
        let window = self.comparison.window;
        notes.extend(frozen::replace_with_notes(context, &mut self.changed, window, self.analog_tags, flat));

        rank_changes(&mut self.changed);
        if order == Order::Onset {
            self.changed.sort_by_key(|(_, change)| change.onset);
        }
        notes.extend(self.note_on_earliest(context));
        if let Some(longest) =
            self.short_baselines.iter().map(|(_, millis)| *millis).max().filter(|_| !self.changed.is_empty())
        {
            let prefix = format!(
                "The baseline has at most {} of good data for these tags, so slower normal variation may show as a change",
                duration_text(longest)
            );
            notes.extend(note_on_tags(
                &prefix,
                &Vec::from_iter(self.short_baselines.iter().map(|(tag, _)| *tag)),
            ));
        }
        notes.extend(self.note_on_sensitivity());
        (
            self.changed.into_iter().map(|(tag, change)| ChangeOutput::new(context, tag, change)).collect(),
            notes,
        )
    }

    /// Names the earliest changes if they are not first in the list. An effect is often larger than its cause, so the
    /// highest score may not show where a problem began.
    fn note_on_earliest(&self, context: &Context) -> Option<String> {
        let mut by_onset = Vec::from_iter(self.changed.iter().enumerate());
        by_onset.sort_by_key(|(_, (_, change))| change.onset);
        by_onset.truncate(DESCRIBED);
        let describe = |(_, (tag, change)): &(usize, &(&Tag, Change))| {
            format!("{} at {}", full_name(tag), context.stamp(change.onset))
        };
        (by_onset.first()?.0 > 0).then(|| {
            let earliest = Vec::from_iter(by_onset.iter().map(describe)).join(", ");
            format!("The largest change is not the earliest, and may be a consequence. First to change: {earliest}.")
        })
    }

    /// Says how large a change would have had to be in order to be listed. If some changes were found, it describes
    /// only the tags that came close to being listed.
    fn note_on_sensitivity(&mut self) -> Option<String> {
        let moved = |own: &Sensitivity| (own.furthest - own.baseline_mean).abs() / own.baseline_stddev;
        let nothing_found = self.changed.is_empty();
        self.unchanged.retain(|(_, own)| nothing_found || moved(own) > 4.0);
        self.unchanged.sort_by(|a, b| moved(&b.1).total_cmp(&moved(&a.1)));
        let describe = |(tag, own): &(&Tag, Sensitivity)| {
            // Enough digits to tell the level from the threshold beside it.
            let digits = 2
                + (own.baseline_mean.abs().max(own.furthest.abs()) / own.threshold)
                    .log10()
                    .clamp(0.0, 12.0)
                    .ceil() as usize;
            let [mean, furthest] =
                [own.baseline_mean, own.furthest].map(|x| to_significant_digits(x, digits));
            let unit = level_unit(tag).map(|unit| format!(" {unit}")).unwrap_or_default();
            let threshold = to_significant_digits(own.threshold, 2);
            format!(
                "{} went from {mean} to {furthest}{unit}, and needed to stay {threshold} away",
                full_name(tag)
            )
        };
        let closest = Vec::from_iter(self.unchanged.iter().take(DESCRIBED).map(describe)).join("; ");
        (!closest.is_empty()).then(|| {
            format!(
                "A change that is small beside the baseline's own variation, or brief, cannot be seen. Furthest of \
                 the tags not listed: {closest}. A calmer baseline, or find_anomalies, shows smaller changes."
            )
        })
    }
}

impl ChangeOutput {
    fn new(context: &Context, tag: &Tag, change: Change) -> ChangeOutput {
        let (baseline, observed, later_level, shares) = match change.evidence {
            Evidence::Numbers { baseline, observed, digits } => {
                let later_level = change.later_level.map(|level| Number(digits.json(Some(level))));
                (digits.json(Some(baseline)), digits.json(Some(observed)), later_level, None)
            }
            Evidence::States { baseline, observed, shares } => {
                let shares = shares.map(|share| Digits::default().round(share));
                ((*baseline).into(), (*observed).into(), None, Some(shares))
            }
        };
        ChangeOutput {
            asset_id: tag.asset_id.to_string(),
            tag: tag.name.to_string(),
            unit: level_unit(tag),
            kind: change.kind,
            baseline: Number(baseline),
            observed: Number(observed),
            later_level,
            shares,
            onset: context.stamp(change.onset),
            score: rounded_score(change.score),
        }
    }
}
