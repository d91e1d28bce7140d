//! Chooses the baseline for a window, and the time in each that is compared.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use tagbridge_core::series::{Time, Window};
use tagbridge_model::{Tag, TagIx};

use super::running::{SETTLING_MILLIS, total_millis};
use crate::HistoryQuery;
use crate::calendar::{DAY, HOUR};

/// A default baseline is the first of these lengths, and no shorter than the window, that has enough good time in the
/// window's running state.
const DEFAULT_BASELINES: [i64; 3] = [DAY, 3 * DAY, 7 * DAY];
const ENOUGH_BASELINE_MILLIS: i64 = 12 * HOUR;

/// Which time of a window was compared with its baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// All of it: the machine ran throughout, or has no state tag.
    AllTime,
    /// Only the time in which the machine ran.
    Running,
    /// The machine was stopped, and is compared with earlier stops.
    Stopped,
    /// All of it, although the baseline has too little time in the window's running state.
    Mismatched,
    /// As `Running` or `Stopped`, but there were so many stops that the shortest count as running.
    FrequentStops,
}

/// The time to compare, for the tags that share a running state.
pub(crate) struct Selection {
    pub baseline: Window,
    pub baseline_spans: Vec<Window>,
    pub window_spans: Vec<Window>,
    basis: Basis,
}

/// A window and its baseline. One comparison serves every tag of a call.
pub struct Comparison {
    pub window: Window,
    /// As given, or the default of a day, before any extension.
    pub(crate) baseline: Window,
    is_default: bool,
    earliest: Time,
    /// The selections for the state tag that was used last, from the shortest baseline on. Tags come in the
    /// model's order, so those that share a state tag mostly follow each other.
    cached: Vec<Arc<Selection>>,
    cached_state: Option<TagIx>,
    bases: BTreeSet<(Basis, TagIx)>,
}

impl Comparison {
    /// Without a `baseline`, it is the day before the window, or as long as the window if that is longer.
    pub fn new(baseline: Option<Window>, window: Window) -> Comparison {
        let (is_default, baseline) = (baseline.is_none(), baseline.unwrap_or(before(window, DAY)));
        Comparison {
            window,
            baseline,
            is_default,
            earliest: baseline.start(),
            cached: Vec::new(),
            cached_state: None,
            bases: BTreeSet::new(),
        }
    }

    /// The baseline, as far back as any tag has needed it so far.
    pub fn baseline(&self) -> Window {
        Window::new(self.earliest, self.baseline.end())
    }

    /// Adds what another comparison of the same window has found out about other tags.
    pub fn merge(&mut self, mut other: Comparison) {
        self.earliest = self.earliest.min(other.earliest);
        self.bases.append(&mut other.bases);
    }

    /// The state tags whose machines were compared on this basis.
    pub fn state_tags(&self, basis: Basis) -> impl Iterator<Item = TagIx> {
        self.bases.iter().filter(move |(own, _)| *own == basis).map(|(_, state)| *state)
    }

    /// Chooses the time to compare for tags whose machine has the main state tag `state`. `read` reads a possible
    /// baseline, and returns what it read and its good time. The reading of the chosen one is returned with it.
    pub(crate) fn select<T>(
        &mut self,
        query: &mut HistoryQuery,
        state: Option<&Tag>,
        mut read: impl FnMut(&mut HistoryQuery, &Selection) -> Result<(T, i64)>,
    ) -> Result<(Arc<Selection>, T)> {
        let mut chosen = self.selection(query, state, 0)?;
        let has_stops = total_millis(&chosen.baseline_spans) < chosen.baseline.millis();
        let (mut reading, mut good_millis) = read(query, &chosen)?;
        for longer in 1..DEFAULT_BASELINES.len() {
            if self.is_default && good_millis < ENOUGH_BASELINE_MILLIS {
                let selection = self.selection(query, state, longer)?;
                let (other, millis) = read(query, &selection)?;
                if millis > good_millis {
                    (chosen, reading, good_millis) = (selection, other, millis);
                }
            }
        }
        if has_stops && good_millis < total_millis(&chosen.window_spans).min(self.baseline.millis()) / 5 {
            let selection = self.all_time(self.baseline, Basis::Mismatched);
            let (other, millis) = read(query, &selection)?;
            if millis > 2 * good_millis {
                (chosen, reading) = (Arc::new(selection), other);
            }
        }
        self.bases.extend(state.map(|state| (chosen.basis, state.ix)));
        self.earliest = self.earliest.min(chosen.baseline.start());
        Ok((chosen, reading))
    }

    fn all_time(&self, baseline: Window, basis: Basis) -> Selection {
        Selection { baseline, baseline_spans: vec![baseline], window_spans: vec![self.window], basis }
    }

    /// The selection with the `nth` of the default baselines. They must be asked for in order.
    fn selection(
        &mut self,
        query: &mut HistoryQuery,
        state: Option<&Tag>,
        nth: usize,
    ) -> Result<Arc<Selection>> {
        let key = state.map(|state| state.ix);
        if self.cached_state != key {
            self.cached_state = key;
            self.cached.clear();
        }
        if let Some(known) = self.cached.get(nth) {
            return Ok(known.clone());
        }
        let baseline = if nth == 0 { self.baseline } else { before(self.window, DEFAULT_BASELINES[nth]) };
        let mut selection = self.all_time(baseline, Basis::AllTime);
        if let Some(state) = state {
            let (during, before) = (query.runs(state, self.window)?, query.runs(state, baseline)?);
            let running = during.settled_spans(self.window, true);
            let runs = total_millis(&running) >= (self.window.millis() / 10).min(SETTLING_MILLIS);
            if !runs {
                (selection.basis, selection.window_spans) =
                    (Basis::Stopped, during.settled_spans(self.window, false));
            } else if running != selection.window_spans {
                (selection.basis, selection.window_spans) = (Basis::Running, running);
            }
            selection.baseline_spans = before.settled_spans(baseline, runs);
            if during.ignores_short_stops || before.ignores_short_stops {
                selection.basis = Basis::FrequentStops;
            }
        }
        let selection = Arc::new(selection);
        self.cached.push(selection.clone());
        Ok(selection)
    }
}

/// The time just before the window, of this length or of the window's own if that is longer.
fn before(window: Window, millis: i64) -> Window {
    Window::new(window.start().plus_millis(-millis.max(window.millis())), window.start())
}
