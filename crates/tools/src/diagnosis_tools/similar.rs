//! `find_similar`: the episodes in history whose shape is most like that of a given window.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_analysis::diagnosis::similar::BadPattern;
use tagbridge_core::series::Gap;
use tagbridge_core::text::backticked;

use super::{duration_text, to_decimals, to_significant_digits};
use crate::error::query_error;
use crate::history_tools::{Seconds, gap_outputs};
use crate::output::Rows;
use crate::{Completeness, Context, GapOutput, MaxWindow, Tool, ToolError};

pub struct FindSimilar;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    asset_id: String,
    /// Tags or formulas.
    #[schemars(length(max = 8))]
    series: Vec<String>,
    pattern_start: String,
    pattern_end: String,
    start: String,
    end: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    pub start: String,
    pub end: String,
    pub pattern_start: String,
    pub pattern_end: String,
    pub resolution_seconds: Seconds,
    pub matches: Vec<MatchOutput>,
    #[schemars(with = "Rows")]
    pub gaps: Vec<GapOutput>,
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub completeness: Completeness,
}

#[derive(Serialize, JsonSchema)]
pub struct MatchOutput {
    pub start: String,
    pub end: String,
    pub similarity: f64,
    pub size_ratio: f64,
}

impl Tool for FindSimilar {
    const NAME: &'static str = "find_similar";
    const TITLE: &'static str = "Similar episodes";
    const DESCRIPTION: &'static str = "Read-only. Has this happened before? Finds the 10 episodes from start to \
        end, at most 366 days, whose shape is most like the pattern's; 1 is identical. Not for a condition on \
        values.";
    type Arguments = Arguments;
    type Output = Output;

    fn run(context: &mut Context<'_>, arguments: Arguments) -> Result<Output, ToolError> {
        let asset = context.asset(&arguments.asset_id)?;
        if arguments.series.is_empty() {
            return Err(ToolError::invalid("`series` is empty. Name the tags whose shape is to be found."));
        }
        let series = arguments.series.iter().map(|text| context.numeric_series(asset, "series", text));
        let series = series.collect::<Result<Vec<_>, _>>()?;
        let tags = Vec::from_iter(series.iter().flat_map(|formula| context.inputs(formula)));
        let ends = (("pattern_start", &*arguments.pattern_start), ("pattern_end", &*arguments.pattern_end));
        let pattern = context.named_window(ends.0, ends.1, MaxWindow::Year, &tags)?;
        let window = context.window(&arguments.start, &arguments.end, MaxWindow::Year, &tags)?;
        if window.millis() < pattern.millis() {
            return Err(ToolError::invalid(
                "The pattern is longer than the time from `start` to `end`, in which it is sought.",
            ));
        }
        let found = context.query(&tags).similar(&series, pattern, window).map_err(query_error)?;
        let found = found.map_err(|bad| pattern_error(&bad, &arguments.series))?;

        let mut notes = context.notes_on_calculated_tags(&tags);
        if found.searched_share < 0.995 {
            let percent = (100.0 * found.searched_share).floor();
            notes.push(format!("Only {percent}% of the window had enough good data to be searched."));
        }
        let note = if found.matches.is_empty() {
            "No episode has a similarity of 0.6 or more and a size within five times the pattern's. The same shape \
             at another speed is not found."
        } else {
            "Similarity compares shape, not level. A simple shape also occurs by chance, so check each match in a \
             trend."
        };
        notes.push(note.into());
        let mut gaps: Vec<Gap> = found.gaps.iter().flat_map(|gaps| gaps.iter().copied()).collect();
        gaps.sort_by_key(|gap| (gap.window.start(), gap.window.end()));
        gaps.dedup();
        let matches = found.matches.iter().map(|episode| MatchOutput {
            start: context.stamp(episode.window.start()),
            end: context.stamp(episode.window.end()),
            similarity: to_decimals(episode.similarity, 3),
            size_ratio: to_significant_digits(episode.size_ratio, 2),
        });
        let mut completeness = Completeness::default();
        if found.has_more {
            completeness
                .leave_out("More episodes match, none better than those listed: search a shorter window.");
        }
        Ok(Output {
            start: context.stamp(window.start()),
            end: context.stamp(window.end()),
            pattern_start: context.stamp(pattern.start()),
            pattern_end: context.stamp(pattern.end()),
            resolution_seconds: Seconds(found.step_millis),
            matches: matches.collect(),
            gaps: gap_outputs(context, &gaps, &mut completeness),
            notes,
            completeness,
        })
    }
}

fn pattern_error(bad: &BadPattern, series: &[String]) -> ToolError {
    ToolError::invalid(match *bad {
        BadPattern::HasGaps(at) => format!(
            "{} has no good value for more than a tenth of the pattern. Choose a pattern without gaps.",
            backticked(&series[at])
        ),
        BadPattern::IsFlat(at) => format!(
            "{} is constant throughout the pattern, so it has no shape. Leave it out, or choose another pattern.",
            backticked(&series[at])
        ),
        BadPattern::TooShort { min_millis } => format!(
            "For a window of this length the pattern must last at least {}. Lengthen it, or search a shorter window.",
            duration_text(min_millis)
        ),
    })
}
