//! A state or text tag as segments, each with its reason.

use std::sync::Arc;

use anyhow::Result;
use tagbridge_core::series::{Gap, Gaps, Window};
use tagbridge_model::Tag;

use crate::HistoryQuery;
use crate::state_class::StateClass;
use crate::steps::StepReader;
use crate::stop_reason::Reasons;

#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub state: Arc<str>,
    /// Cut to the window that was asked for.
    pub window: Window,
    pub reason: Option<Arc<str>>,
    pub began_before: bool,
    pub continues_after: bool,
}

impl Segment {
    /// Whether this segment of an asset's main state is a stop, or `None` if nothing tells.
    ///
    /// The tag's `stops` decide. Without them, it is a stop if its state is abnormal or named like a stop, or if it
    /// has a reason and is not named like running.
    pub fn is_stop(&self, tag: &Tag) -> Option<bool> {
        match StateClass::of(tag, &self.state) {
            StateClass::Stopped => Some(true),
            StateClass::Running => Some(false),
            _ if !tag.stops.is_empty() => Some(false),
            _ if self.reason.is_some() => Some(true),
            StateClass::Transition => Some(false),
            StateClass::Other => None,
        }
    }
}

impl HistoryQuery<'_> {
    /// All segments and gaps of the window, in memory. For a window that may be long, use
    /// [`HistoryQuery::each_segment`].
    pub fn timeline(&mut self, tag: &Tag, window: Window) -> Result<(Vec<Segment>, Gaps)> {
        let mut segments = Vec::new();
        let gaps = self.each_segment(tag, window, |segment| segments.push(segment))?;
        Ok((segments, gaps))
    }

    /// Passes each segment to `take` in time order, and returns the gaps. Together they cover the window.
    pub fn each_segment(&mut self, tag: &Tag, window: Window, mut take: impl FnMut(Segment)) -> Result<Gaps> {
        let mut reasons = Reasons::new(self, tag, window)?;
        // One more millisecond on each side shows whether the window cuts a segment.
        let wide = reasons.as_ref().map_or_else(|| self.widened(window, 1, 1), |reasons| reasons.window);
        let mut states = StepReader::states(tag, wide);
        let (mut gaps, mut previous) = (Gaps::default(), None);
        while let Some(step) = states.next(self)?.filter(|step| step.window.start() < window.end()) {
            let cut = step.window.overlap(window);
            let state = match step.value {
                Ok(state) => state,
                Err(reason) => {
                    cut.into_iter().for_each(|window| gaps.push_bounded(Gap { window, reason }));
                    previous = None;
                    continue;
                }
            };
            let mut reason = None;
            if let Some(reasons) = &mut reasons {
                let next = states.peek(self)?.filter(|next| next.value.is_ok()).map(|next| next.window);
                reason = reasons.of_segment(self, &state, step.window, [previous, next])?;
            }
            previous = Some(step.window);
            if let Some(cut) = cut {
                take(Segment {
                    state,
                    window: cut,
                    reason,
                    began_before: step.window.start() < window.start(),
                    continues_after: step.window.end() > window.end() || step.window.end() == wide.end(),
                });
            }
        }
        Ok(gaps)
    }
}
