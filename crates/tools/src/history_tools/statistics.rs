//! `get_tag_statistics`: time-weighted statistics and totals for each tag and period.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::calendar::{By, Period};
use tagbridge_analysis::{ConditionCache, HistoryQuery, Totals};
use tagbridge_core::text::backticked;
use tagbridge_model::{Condition, Kind, Tag};

use super::state_totals::longest_first;
use super::summary::{FROM_HOURLY_SUMMARIES, SummaryOutput};
use super::{Seconds, has_states, state_named};
use crate::error::query_error;
use crate::output::{tag_list, unit_of};
use crate::{Completeness, Context, MaxWindow, Number, Tool, ToolError, ToolErrorKind, page};

const MAX_ROWS: usize = 200;

pub struct GetTagStatistics;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    asset_id: Option<String>,
    start: String,
    end: String,
    tags: Option<Vec<String>>,
    r#type: Option<String>,
    by: Option<By>,
    /// The tag is each asset's own or a parent's.
    only_while: Option<OnlyWhile>,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct OnlyWhile {
    asset: Option<String>,
    tag: String,
    state: States,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a state's name, or a list of names")]
enum States {
    One(String),
    Several(Vec<String>),
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub start: String,
    pub end: String,
    pub statistics: Vec<Row>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct Row {
    pub asset_id: String,
    pub tag: String,
    pub unit: Option<String>,
    pub start: String,
    pub end: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub shift: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Number")]
    pub total: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub total_unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Number")]
    pub total_across_gaps: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64")]
    pub wraps: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64")]
    pub resets: Option<u64>,
    #[serde(flatten)]
    pub summary: SummaryOutput,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Number")]
    pub stddev: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "std::collections::BTreeMap<String, f64>")]
    pub seconds_in_state: Option<IndexMap<String, Seconds>>,
    /// When only_while did not hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Seconds")]
    pub excluded_seconds: Option<Seconds>,
    /// Good time that is known only from hourly summaries.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Seconds")]
    pub summarised_seconds: Option<Seconds>,
    pub gap_seconds: Seconds,
}

impl Tool for GetTagStatistics {
    const NAME: &'static str = "get_tag_statistics";
    const TITLE: &'static str = "Statistics and totals";
    const DESCRIPTION: &'static str = "Read-only. Time-weighted statistics of all tags at or below an \
        asset: totals of counters and rates, time in each state. At most 366 days. Do not use it for \
        formulas (calculate).";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let cursor = context.resume(arguments.cursor.as_deref())?;
        let mut scope = context.scope(arguments.asset_id.as_deref())?;
        scope.keep_type(arguments.r#type.as_deref())?;
        scope.keep_tags(arguments.tags.as_deref())?;
        let mut notes = context.notes_on_calculated_tags(&scope.tags);
        let subjects: Vec<(&Tag, Option<Condition>)> = match &arguments.only_while {
            Some(only_while) => only_while.resolve(context, &scope.tags, &mut notes)?,
            None => scope.tags.iter().map(|tag| (*tag, None)).collect(),
        };
        let conditions =
            subjects.iter().filter_map(|(_, condition)| context.visible_tag(condition.as_ref()?.tag));
        let needed: Vec<&Tag> = scope.tags.iter().copied().chain(conditions).collect();
        let window = context.window(&arguments.start, &arguments.end, MaxWindow::Year, &needed)?;
        let periods = context.periods(window, arguments.by);

        // Only the rows of this page are worked out.
        let all = 0..subjects.len() * periods.len();
        let (wanted, mut completeness) = page(all, cursor.as_deref(), MAX_ROWS, "rows")?;
        let (mut query, mut statistics) = (context.query_with_summaries(&needed), Vec::new());
        let mut cache = ConditionCache::default();
        for of_one_tag in wanted.chunk_by(|a, b| a / periods.len() == b / periods.len()) {
            let (tag, condition) = &subjects[of_one_tag[0] / periods.len()];
            let periods = &periods[of_one_tag[0] % periods.len()..][..of_one_tag.len()];
            let only_while = condition.as_ref().map(|condition| (condition, &mut cache));
            statistics.extend(rows(context, &mut query, tag, periods, only_while, &mut completeness)?);
        }
        if statistics.iter().any(|row: &Row| row.summarised_seconds.is_some()) {
            notes.push(FROM_HOURLY_SUMMARIES.into());
        }
        Ok(Output {
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            statistics,
            notes,
            completeness: context.with_time_in_cursor(completeness),
        })
    }
}

impl OnlyWhile {
    /// Pairs each tag with its condition. A tag for which no condition can be found is left out, with a note.
    fn resolve<'a>(
        &self,
        context: &mut Context<'a>,
        tags: &[&'a Tag],
        notes: &mut Vec<String>,
    ) -> Result<Vec<(&'a Tag, Option<Condition>)>, ToolError> {
        let typed = match &self.state {
            States::One(state) => std::slice::from_ref(state),
            States::Several(states) if (1..=200).contains(&states.len()) => states,
            States::Several(_) => {
                return Err(ToolError::invalid("`only_while.state` must name 1 to 200 states."));
            }
        };
        let named = self.asset.as_deref().map(|id| context.asset(id)).transpose()?;
        let named = named.map(|asset| context.tag(asset, &self.tag)).transpose()?;
        let context = &*context;
        let ancestors = |tag: &Tag| context.ancestry(tag.asset).rev();
        let condition = |tag: &Tag| {
            let Some(other) =
                named.or_else(|| ancestors(tag).find_map(|asset| context.find_tag(asset, &self.tag)))
            else {
                let problem = format!("`only_while`: {} has no tag {}", tag.asset_id, backticked(&self.tag));
                let tags = ancestors(tag).flat_map(|asset| context.tags_of(asset));
                let choices = tags.filter(|tag| has_states(tag)).map(|tag| &*tag.name);
                return Err(ToolError::with_choices(ToolErrorKind::NotFound, problem, &self.tag, choices));
            };
            if !has_states(other) {
                let kind = other.kind.name();
                return Err(ToolError::invalid(format!(
                    "`only_while` needs a state or text tag, and {} is {kind}.",
                    other.name
                )));
            }
            let states = typed
                .iter()
                .map(|state| state_named(other, state).map(Into::into))
                .collect::<Result<_, _>>()?;
            Ok(Condition { tag: other.ix, states })
        };

        let (mut subjects, mut without, mut first_error) = (Vec::new(), Vec::new(), None);
        for of_one_asset in tags.chunk_by(|a, b| a.asset == b.asset) {
            match condition(of_one_asset[0]) {
                Ok(condition) => {
                    subjects.extend(of_one_asset.iter().map(|tag| (*tag, Some(condition.clone()))))
                }
                Err(error) => {
                    without.extend(of_one_asset);
                    // An error about a misspelt state is more useful than one about an asset that lacks the tag, so it
                    // is kept.
                    first_error = first_error
                        .filter(|first: &ToolError| first.kind == ToolErrorKind::Invalid)
                        .or(Some(error));
                }
            }
        }
        match first_error {
            Some(error) if subjects.is_empty() => return Err(error),
            Some(_) => notes.push(format!(
                "No rows for {}: their assets lack the tag or state of `only_while`.",
                tag_list(&without)
            )),
            None => {}
        }
        Ok(subjects)
    }
}

/// Returns a row for each period. With `only_while`, a row covers only the time in which the condition holds.
pub fn rows(
    context: &Context,
    query: &mut HistoryQuery,
    tag: &Tag,
    periods: &[Period],
    only_while: Option<(&Condition, &mut ConditionCache)>,
    completeness: &mut Completeness,
) -> Result<Vec<Row>, ToolError> {
    let windows = Vec::from_iter(periods.iter().map(|period| period.window));
    let has_condition = only_while.is_some();
    let Totals { tallies, counts, excluded_millis: excluded, digits } =
        query.totals(tag, &windows, only_while).map_err(query_error)?;

    let row = |(n, (period, tally)): (usize, (&Period, tagbridge_analysis::Tally))| {
        let (summary, count) = (&tally.summary, counts.as_ref().map(|counts| counts[n]));
        let if_known =
            |number: serde_json::Value| Number(if summary.good_millis > 0 { number } else { ().into() });
        let integral = tag.integrate.as_ref().map(|integrate| digits.json(summary.integral(integrate.per)));
        let in_state = (tag.kind == Kind::State).then(|| longest_first(tally.millis_in_state, completeness));
        Row {
            asset_id: tag.asset_id.to_string(),
            tag: tag.name.to_string(),
            unit: unit_of(tag),
            start: context.stamp(period.window.start()),
            end: context.stamp(period.window.end()),
            shift: period.shift.as_deref().map(String::from),
            summary: SummaryOutput::new(context, tag, summary, digits, period.window),
            stddev: (tag.kind == Kind::Analog).then(|| Number(digits.json(summary.stddev()))),
            total: count.map(|count| count.total.json(digits)).or(integral).map(if_known),
            total_unit: tag.integrate.as_ref().map(|integrate| integrate.unit.to_string()),
            total_across_gaps: count.map(|count| if_known(count.across_gaps.json(digits))),
            wraps: count.map(|count| count.wraps),
            resets: count.map(|count| count.resets),
            seconds_in_state: in_state,
            excluded_seconds: has_condition.then_some(Seconds(excluded[n])),
            summarised_seconds: (tally.summarised_millis > 0).then_some(Seconds(tally.summarised_millis)),
            gap_seconds: Seconds(period.window.millis() - excluded[n] - summary.good_millis),
        }
    };
    Ok(periods.iter().zip(tallies).enumerate().map(row).collect())
}
