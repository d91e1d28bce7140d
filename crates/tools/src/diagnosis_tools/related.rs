//! `find_related`: the tags that correlate most with a given tag or formula.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::calendar::HOUR;
use tagbridge_analysis::diagnosis::related::{Correlated, MAX_RELATED};
use tagbridge_core::series::Window;
use tagbridge_core::text::backticked;
use tagbridge_model::{Asset, Kind, Tag};

use super::{duration_text, max_tags_over, note_on_tags, to_decimals};
use crate::error::query_error;
use crate::history_tools::{Seconds, gap_outputs};
use crate::output::Rows;
use crate::times::parse_millis;
use crate::{Completeness, Context, GapOutput, MaxWindow, Tool, ToolError};

const MAX_CANDIDATES: usize = 5000;

pub struct FindRelated;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    asset_id: String,
    /// Or a formula.
    tag: String,
    start: String,
    end: String,
    /// The asset to search. Default: all.
    under: Option<String>,
    /// Such as `10min`.
    max_lag: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub start: String,
    pub end: String,
    pub max_lag_seconds: Seconds,
    pub related: Vec<RelatedOutput>,
    pub tags_compared: usize,
    #[schemars(with = "Rows")]
    pub gaps: Vec<GapOutput>,
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct RelatedOutput {
    pub asset_id: String,
    pub tag: String,
    pub correlation: f64,
    pub correlation_of: Correlated,
    pub lag_seconds: Seconds,
}

impl Tool for FindRelated {
    const NAME: &'static str = "find_related";
    const TITLE: &'static str = "Related tags";
    const DESCRIPTION: &'static str = "Read-only. Ranks the 20 tags that move most with one, ignoring shared \
        drift. A positive lag means that the listed tag moves first. Correlation is not cause. At most 366 days and \
        5,000 tags.";
    type Arguments = Arguments;
    type Output = Output;

    /// `tag` may be a formula, so its schema cannot list the choices.
    fn takes_tag(_tag: &Tag) -> bool {
        false
    }

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let asset = context.asset(&arguments.asset_id)?;
        let series = context.numeric_series(asset, "tag", &arguments.tag)?;
        let inputs = context.inputs(&series);
        let asked = context.window(&arguments.start, &arguments.end, MaxWindow::Year, &inputs)?;
        let most = max_tags_over(asked, MAX_CANDIDATES);
        let (mut candidates, mut notes) = candidates(context, asset, arguments.under.as_deref(), most)?;
        notes.extend(context.notes_on_calculated_tags(&inputs));
        match series.as_tag() {
            Some(own) => candidates.retain(|tag| tag.ix != own),
            None => {
                candidates.retain(|tag| !series.inputs.contains(&tag.ix));
                notes.extend(note_on_tags(
                    "The formula's own tags move with it by definition, and are left out",
                    &inputs,
                ));
            }
        }
        let all = Vec::from_iter(candidates.iter().chain(&inputs).copied());
        let window = context.window(&arguments.start, &arguments.end, MaxWindow::Year, &all)?;
        let max_lag = max_lag(arguments.max_lag.as_deref(), window)?;
        let mut found =
            context.query(&all).related(&series, &candidates, window, max_lag).map_err(query_error)?;
        if found.series_is_still {
            candidates.clear();
            notes.push(format!(
                "Nothing was compared: {} hardly moves in this window, or has too little good data. Choose a window \
                 in which it moves. For a single step, find_changes lists what else changed, and when.",
                backticked(&arguments.tag)
            ));
        }
        notes.extend(note_on_tags("Not compared, for lack of good data", &found.lacking_data));
        if found.screened_out > 0 {
            notes.push(format!(
                "{} tags were ruled out on their averages over 15 minutes or more, which can hide a faster relation. \
                 A smaller `under` or a shorter window compares all in detail.",
                found.screened_out
            ));
        }
        if found.relations.is_empty() && !found.series_is_still {
            notes.push(format!(
                "No tag's changes follow this one's beyond chance, at {} intervals and lags up to {}. A relation \
                 that is not linear, or is weaker than 0.3, is not seen.",
                duration_text(found.step_millis),
                duration_text(max_lag)
            ));
        }
        let mut completeness = Completeness::default();
        completeness.cap(
            &mut found.relations,
            MAX_RELATED,
            "related tags, all weaker",
            "narrow the search with `under`",
        );
        let related = found.relations.iter().map(|(tag, relation)| RelatedOutput {
            asset_id: tag.asset_id.to_string(),
            tag: tag.name.to_string(),
            correlation: to_decimals(relation.correlation, 3),
            correlation_of: relation.of,
            lag_seconds: Seconds(relation.lag_millis),
        });
        Ok(Output {
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            max_lag_seconds: Seconds(max_lag),
            related: related.collect(),
            tags_compared: candidates.len() - found.lacking_data.len(),
            gaps: gap_outputs(context, &found.gaps, &mut completeness),
            notes,
            completeness,
        })
    }
}

/// Returns the tags to compare. If the whole plant has more than `most`, it takes the highest ancestor of `asset` whose
/// subtree is small enough, and returns a note that says so.
fn candidates<'a>(
    context: &mut Context<'a>,
    asset: &Asset,
    under: Option<&str>,
    most: usize,
) -> Result<(Vec<&'a Tag>, Vec<String>), ToolError> {
    let mut places = vec![under.map(str::to_owned)];
    if under.is_none() {
        let path = context.ancestry(asset.ix);
        places.extend(path.map(|asset| Some(asset.id.to_string())));
    }
    let mut count = 0;
    for (tried, place) in places.iter().enumerate() {
        let mut tags = context.scope(place.as_deref())?.tags;
        tags.retain(|tag| tag.kind != Kind::Text);
        count = tags.len();
        if count <= most {
            let narrowed = place.iter().filter(|_| tried > 0);
            let note = narrowed
                .map(|place| format!("The plant is too large for one search, so only {place} was searched."));
            return Ok((tags, note.collect()));
        }
    }
    Err(ToolError::invalid(format!(
        "There are {count} tags to compare, and the most for this window is {most}. Give a smaller asset as `under`."
    )))
}

fn max_lag(given: Option<&str>, window: Window) -> Result<i64, ToolError> {
    let Some(text) = given else { return Ok((window.millis() / 10).min(HOUR.max(window.millis() / 100))) };
    Some(parse_millis("max_lag", text)?).filter(|lag| *lag <= window.millis() / 2).ok_or_else(|| {
        ToolError::invalid(format!(
            "`max_lag` may be at most half of the window, which is {}. Shorten it, or lengthen the window.",
            duration_text(window.millis() / 2)
        ))
    })
}
