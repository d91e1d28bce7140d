//! Decides which code of a `reason_tag` is the reason of each segment of a state.
//!
//! Many controllers leave a stop's code standing after the machine restarts. For example, with
//! `running, stopped (code 7), running (still 7), stopped (still 7, then 9)`, the reasons are none, 7, none and 9.

use std::sync::Arc;

use anyhow::Result;
use tagbridge_core::series::{Time, Value, Window};
use tagbridge_model::Tag;

use crate::calendar::{DAY, HOUR, SECOND};
use crate::state_class::StateClass;
use crate::steps::StepReader;
use crate::{HistoryQuery, Step};

/// A state and its reason are sampled separately, so a code can overlap the neighbouring segment by this much.
const SKEW_MILLIS: i64 = 2 * SECOND;
/// How far back to look for the state in which a long-standing code was set.
const STANDING_LOOK_BACK: i64 = 35 * DAY;

/// The latest code, and what has happened since the controller wrote it.
struct Code {
    name: Arc<str>,
    set_at: Time,
    /// The state of the first segment that it applied to.
    first_state: Option<Arc<str>>,
    /// Whether it has stayed set into a segment that it does not explain.
    is_stale: bool,
}

/// Follows a reason tag alongside its state tag. Segments must be given in time order.
pub(super) struct Reasons<'a> {
    /// The time over which both tags are read. A segment may get its reason outside the query's window.
    pub window: Window,
    state_tag: &'a Tag,
    has_running_state: bool,
    codes: StepReader<'a, Option<Arc<str>>>,
    /// The step that was read last, if it reaches past the latest segment.
    unfinished: Option<Step<Option<Arc<str>>>>,
    /// It outlasts a gap in the reason tag, so the same value after a gap is not a new code.
    code: Option<Code>,
}

/// `None` for 0 and for empty text.
fn code_name(tag: &Tag, value: &Value) -> Option<Arc<str>> {
    let is_set = match value {
        Value::Text(text) => !matches!(text.trim(), "" | "0"),
        _ => value.number() != Some(0.0),
    };
    is_set.then(|| tag.state_name(value).into())
}

impl<'a> Reasons<'a> {
    /// `None` if the state has no reason tag.
    pub fn new<'m: 'a>(
        query: &mut HistoryQuery<'m>,
        state_tag: &'a Tag,
        asked: Window,
    ) -> Result<Option<Reasons<'a>>> {
        let Some(tag) = state_tag.reason_tag.map(|reason| query.model.tag(reason)) else { return Ok(None) };
        let mut window = query.widened(asked, DAY, HOUR);
        let mut codes = StepReader::new(tag, window, code_name);
        let has_stood_all_day = |step: &Step<Option<Arc<str>>>| {
            matches!(step.value, Ok(Some(_))) && step.window.end() > asked.start()
        };
        if codes.peek(query)?.is_some_and(has_stood_all_day) {
            window = query.widened(asked, STANDING_LOOK_BACK, HOUR);
            codes = StepReader::new(tag, window, code_name);
        }
        let has_running_state =
            state_tag.state_names().iter().any(|name| StateClass::of(state_tag, name) == StateClass::Running);
        Ok(Some(Reasons { window, state_tag, has_running_state, codes, unfinished: None, code: None }))
    }

    /// `neighbours` are the segments directly before and after this one, where no gap is between.
    pub fn of_segment(
        &mut self,
        query: &mut HistoryQuery,
        state: &Arc<str>,
        segment: Window,
        neighbours: [Option<Window>; 2],
    ) -> Result<Option<Arc<str>>> {
        let class = StateClass::of(self.state_tag, state);
        let (mut reason, mut stale_reason) = (None, None);
        while let Some(step) = self.next_step(query)? {
            let held = step.window;
            let applies = matches!(step.value, Ok(Some(_))) && !is_skew(held, segment, neighbours);
            if let Some(code) = self.code.as_mut().filter(|_| applies) {
                let is_carried_in = code.set_at <= segment.start().plus_millis(SKEW_MILLIS);
                let overrun = held.end().millis_since(segment.end());
                let explains = match class {
                    // A code that is set while running and lasts into the next segment explains that one.
                    StateClass::Running => !is_carried_in && overrun <= SKEW_MILLIS,
                    StateClass::Stopped => true,
                    StateClass::Transition | StateClass::Other => {
                        let is_cleared = self.codes.peek(query)?.is_some_and(|next| next.value == Ok(None));
                        // If no state has a name that means running, this state may be the running one. The code then
                        // explains it only if it was set just before it, as a fault code is set before the stop that it
                        // causes.
                        let came_just_before = |previous: Window| {
                            10 * previous.end().millis_since(code.set_at) < previous.millis()
                        };
                        let is_part_of_stop =
                            self.has_running_state || neighbours[0].is_some_and(came_just_before);
                        code.first_state.as_ref().map_or(!code.is_stale, |first| first == state)
                            || is_cleared && overrun.abs() <= SKEW_MILLIS && !code.is_stale && is_part_of_stop
                    }
                };
                if explains {
                    code.first_state.get_or_insert_with(|| state.clone());
                    let chosen = if code.is_stale { &mut stale_reason } else { &mut reason };
                    chosen.get_or_insert_with(|| code.name.clone());
                } else {
                    code.is_stale |= is_carried_in;
                }
            }
            if held.end() >= segment.end() {
                self.unfinished = Some(step);
                break;
            }
        }
        Ok(reason.or(stale_reason))
    }

    fn next_step(&mut self, query: &mut HistoryQuery) -> Result<Option<Step<Option<Arc<str>>>>> {
        if self.unfinished.is_some() {
            return Ok(self.unfinished.take());
        }
        let step = self.codes.next(query)?;
        if let Some(Step { window, value: Ok(name) }) = &step
            && self.code.as_ref().map(|code| &code.name) != name.as_ref()
        {
            let set_at = window.start();
            self.code = name.clone().map(|name| Code { name, set_at, first_state: None, is_stale: false });
        }
        Ok(step)
    }
}

/// Whether a code misses the segment, or overlaps it only because the two tags are sampled separately.
/// A brief stop keeps a code that is written just before it ends, because the code fills more of that stop.
fn is_skew(code: Window, segment: Window, neighbours: [Option<Window>; 2]) -> bool {
    let share = |of: Window| code.overlap(of).map_or(0.0, |both| both.seconds() / of.seconds());
    code.overlap(segment).is_none_or(|shared| {
        shared.millis() <= SKEW_MILLIS
            && 2 * shared.millis() < segment.millis()
            && neighbours.into_iter().flatten().any(|other| share(other) > share(segment))
    })
}
