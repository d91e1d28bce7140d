//! The baseline that a caller asks for, and the state tag that says when a tag's machine runs.

use tagbridge_analysis::diagnosis::{Basis, Comparison, tells_running};
use tagbridge_core::series::Window;
use tagbridge_model::{AssetIx, Tag};

use super::note_on_tags;
use crate::{Context, MaxWindow, ToolError};

/// Parses `baseline_start` and `baseline_end`, and returns `None` if neither is given. If only one is given, the
/// baseline is as long as the window, except that a baseline which starts before the window ends at the window's start
/// at the latest.
pub(super) fn given_baseline(
    context: &Context,
    ends: [Option<&str>; 2],
    window: Window,
    tags: &[&Tag],
) -> Result<Option<Window>, ToolError> {
    let (start, end) = match ends {
        [None, None] => return Ok(None),
        [Some(start), Some(end)] => (start.to_owned(), end.to_owned()),
        [None, Some(end)] => {
            (context.stamp(context.time("baseline_end", end)?.plus_millis(-window.millis())), end.to_owned())
        }
        [Some(start), None] => {
            let from = context.time("baseline_start", start)?;
            let end = from.plus_millis(window.millis());
            let end = if from < window.start() { end.min(window.start()) } else { end };
            (start.to_owned(), context.stamp(end))
        }
    };

    context.named_window(("baseline_start", &start), ("baseline_end", &end), MaxWindow::Week, tags).map(Some)
}

/// Finds the main state tag of a tag's asset, or else of the nearest asset above it that the caller may see.
#[derive(Default)]
pub(super) struct StateTags<'a> {
    latest: Option<(AssetIx, Option<&'a Tag>)>,
}

impl<'a> StateTags<'a> {
    pub fn of(&mut self, context: &Context<'a>, tag: &Tag) -> Option<&'a Tag> {
        if let Some((_, state)) = self.latest.filter(|(asset, _)| *asset == tag.asset) {
            return state;
        }
        let mut upwards = context.ancestry(tag.asset).rev();
        let state =
            upwards.find_map(|asset| context.main_state_tag(asset).filter(|tag| tells_running(asset, tag)));
        self.latest.insert((tag.asset, state)).1
    }
}

/// Returns notes on which time was compared, if that was not simply the whole window with the whole baseline.
pub(super) fn notes_on_time(context: &Context, comparison: &Comparison) -> Vec<String> {
    let bases = [
        (Basis::Running, "Stops, and the minutes after each start, were left out, as told by"),
        (Basis::Stopped, "The equipment was stopped, and was compared with its earlier stops, as told by"),
        (
            Basis::FrequentStops,
            "The equipment stopped so often that its shortest stops were counted as running, as told by",
        ),
        (
            Basis::Mismatched,
            "The baseline has too little time in the window's running state, so differences may only show that \
             the equipment started or stopped, as told by",
        ),
    ];
    let note = |(basis, prefix): (Basis, &str)| {
        note_on_tags(
            prefix,
            &Vec::from_iter(comparison.state_tags(basis).filter_map(|state| context.visible_tag(state))),
        )
    };
    let overlap = comparison.baseline().overlap(comparison.window).map(|_| {
        "The baseline overlaps the window, so whatever happened in that time counts as normal.".to_owned()
    });
    bases.into_iter().filter_map(note).chain(overlap).collect()
}
