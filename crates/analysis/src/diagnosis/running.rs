//! Selects the time in which a machine was running, so that running is compared only with running.

use anyhow::Result;
use tagbridge_core::series::{Value, Window};
use tagbridge_model::formula::{Checker, Formula};
use tagbridge_model::{Asset, Kind, Tag, same_state};

use crate::calendar::{MINUTE, SECOND};
use crate::state_class::{StateClass, is_running_flag};
use crate::{HistoryQuery, Step};

/// After a start, values need time to settle. This much is left out, but no more than the stop lasted, and no
/// more than a quarter of the run.
pub(super) const SETTLING_MILLIS: i64 = 10 * MINUTE;
/// A state and the other tags are sampled separately, so this much before a stop is left out.
const SKEW_MILLIS: i64 = 2 * SECOND;
/// This bounds memory. In a window with more stops, those shorter than its length divided by this count as running.
const MAX_STOPS: usize = 50_000;

/// The periods in which a machine ran and did not run, in order. Running and stopped periods alternate.
pub(super) struct Runs {
    list: Vec<(Window, bool)>,
    /// The length of the window, in milliseconds.
    millis: i64,
    /// Whether there were more than `MAX_STOPS` stops, so that the short ones count as running.
    pub ignores_short_stops: bool,
}

impl Runs {
    fn add(&mut self, window: Window, is_running: bool) {
        let is_short =
            |stop: Window| self.ignores_short_stops && stop.millis() <= self.millis / MAX_STOPS as i64;
        if let Some((stop, _)) =
            self.list.pop_if(|(last, was_running)| is_running && !*was_running && is_short(*last))
        {
            return self.extend(Window::new(stop.start(), window.end()), true);
        }
        self.extend(window, is_running);
        if self.list.len() > 2 * MAX_STOPS && !std::mem::replace(&mut self.ignores_short_stops, true) {
            std::mem::take(&mut self.list)
                .into_iter()
                .for_each(|(window, is_running)| self.add(window, is_running));
        }
    }

    fn extend(&mut self, window: Window, is_running: bool) {
        match self.list.last_mut() {
            Some((last, was_running)) if *was_running == is_running => {
                *last = Window::new(last.start(), window.end())
            }
            _ => self.list.push((window, is_running)),
        }
    }

    /// The parts of `window` in which the machine was `running` or, for false, was not, less the time around each
    /// transition.
    pub fn settled_spans(&self, window: Window, running: bool) -> Vec<Window> {
        let runs = &self.list;
        let settled = |at: usize| {
            let run = runs[at].0;
            let before = at.checked_sub(1).map_or(0, |earlier| runs[earlier].0.millis());
            let settling = SETTLING_MILLIS.min(before).min(run.millis() / 4);
            let skew = if at + 1 < runs.len() { SKEW_MILLIS.min(run.millis() / 4) } else { 0 };
            Window::new(run.start().plus_millis(settling), run.end().plus_millis(-skew)).overlap(window)
        };
        (0..runs.len()).filter(|at| runs[*at].1 == running).filter_map(settled).collect()
    }
}

/// Whether this state means that the machine runs. A state of unknown meaning counts as running.
pub(super) fn is_running(tag: &Tag, state: &str) -> bool {
    matches!(StateClass::of(tag, state), StateClass::Running | StateClass::Other)
}

/// Whether this main state tag, or its asset's `oee`, tells running from stopped. The states `ok` and `alarm` do not.
pub fn tells_running(asset: &Asset, tag: &Tag) -> bool {
    let is_running_or_stop = |state: &str| {
        matches!(StateClass::of(tag, state), StateClass::Running | StateClass::Stopped)
            && !tag.abnormal.iter().any(|name| same_state(name, state))
    };
    asset.oee.is_some()
        || tag.kind == Kind::Text
        || !tag.stops.is_empty()
        || is_running_flag(tag)
        || tag.states.iter().any(|(_, name)| is_running_or_stop(name))
}

pub fn total_millis(spans: &[Window]) -> i64 {
    spans.iter().map(|span| span.millis()).sum()
}

impl HistoryQuery<'_> {
    /// The `oee.running` of the state tag's asset, which is more exact than the names of its states.
    fn running_condition(&self, state: &Tag) -> Option<Formula> {
        let oee = self.model.asset(state.asset).oee.as_ref()?;
        Checker::new(self.model, state.asset, &*self.may_see).condition(&oee.running).ok()
    }

    /// The time in which the machine was `running` or, for false, was not, without the time around each transition.
    /// Time in which its state is unknown counts as running.
    pub(crate) fn spans_while(&mut self, state: &Tag, window: Window, running: bool) -> Result<Vec<Window>> {
        Ok(self.runs(state, window)?.settled_spans(window, running))
    }

    pub(super) fn runs(&mut self, state: &Tag, window: Window) -> Result<Runs> {
        let known = Window::new(window.start().plus_millis(-SETTLING_MILLIS), window.end());
        let mut runs = Runs { list: Vec::new(), millis: known.millis(), ignores_short_stops: false };
        let add = |step: Step<bool>| runs.add(step.window, step.value.unwrap_or(true));
        match self.running_condition(state) {
            Some(condition) => {
                self.each_formula_step(&condition, known, |holds| Some(*holds == Value::Int(1)), add)?
            }
            None => {
                self.each_step(state, known, |value| Some(is_running(state, &state.state_name(value))), add)?
            }
        }
        Ok(runs)
    }
}

#[cfg(test)]
mod tests {
    use crate::in_memory::{MemoryHistory, between, series};

    #[test]
    fn a_state_that_changes_every_second_takes_bounded_memory_and_keeps_its_long_stop() {
        let mut history =
            MemoryHistory::new(&[("state", "kind = 'state'\nstates = { 0 = 'stopped', 1 = 'running' }")]);
        let seconds = (0..200_000).filter(|second| !(150_001..160_001).contains(second));
        history
            .samples
            .insert("state", series(seconds.map(|second| (f64::from(second), f64::from(second % 2)))));
        let runs = history.query().runs(history.tag("state"), between(1000.0, 200_000.0)).unwrap();
        let stops: Vec<_> =
            runs.list.iter().filter(|(_, is_running)| !is_running).map(|(stop, _)| *stop).collect();
        assert!(runs.ignores_short_stops);
        assert_eq!(stops, [between(150_000.0, 160_001.0)]);
    }
}
