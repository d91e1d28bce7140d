//! Checks one analog signal for faults of its own: stuck, saturated, oscillating or drifting.

mod cycle;
mod drift;
mod stuck;

use anyhow::Result;
use tagbridge_core::series::{Gaps, Time, Window};
use tagbridge_model::{Level, Tag, TagIx};

use super::cells::{Cells, SAMPLE_BUDGET, step_for};
use super::spectrum::Fourier;
use crate::query::BLOCK_MILLIS;
use crate::{Digits, HistoryQuery};

/// The cells of all tags of a call together, and the limits on those of each.
const MAX_CALL_CELLS: usize = 1_000_000;
const CELLS_OF_A_TAG: (usize, usize) = (500, 10_000);
/// A signal with fewer good cells is not checked.
const MIN_CELLS: usize = 24;

/// When a drifting value will reach its next limit, if it goes on as it has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    pub level: Level,
    pub limit: f64,
    pub earliest: Time,
    pub likeliest: Time,
    pub latest: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SignalFault {
    Stuck {
        value: f64,
    },
    /// `share` is the part of the checked time that it spent at this value.
    Saturated {
        value: f64,
        share: f64,
    },
    Oscillating {
        period_seconds: f64,
        amplitude: f64,
    },
    Drifting {
        slope_per_day: f64,
        forecast: Option<Forecast>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SignalFinding {
    pub fault: SignalFault,
    pub since: Time,
    /// `None` if it lasted to the end of the checked time.
    pub until: Option<Time>,
}

/// Why a signal without a finding may still not be healthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unchecked {
    TooLittleData,
    /// Its machine did not run for long enough.
    Stopped,
    /// It had one value throughout, and in the week before too.
    NeverMoved,
    /// It dropped to exactly 0 and stayed there, and no state tag says whether its machine was off.
    RestedAtZero,
}

#[derive(Debug, Default)]
pub struct SignalReport {
    pub findings: Vec<SignalFinding>,
    pub unchecked: Option<Unchecked>,
    pub digits: Digits,
    pub gaps: Gaps,
    /// The step at which the whole window was read.
    pub step_millis: i64,
    /// Whether time in which its machine was stopped was left out.
    pub left_out_stops: bool,
}

/// What the checks of one call share.
pub struct SignalCheck {
    window: Window,
    max_cells: usize,
    max_samples: f64,
    fourier: Fourier,
    /// The state tag that was used last, and the time in which its machine ran.
    running: Option<(TagIx, Vec<Window>)>,
}

/// One signal as it was read.
struct Signal<'a> {
    tag: &'a Tag,
    state: Option<&'a Tag>,
    window: Window,
    spans: &'a [Window],
    cells: &'a Cells,
    resolution: f64,
}

impl SignalCheck {
    /// `tags` is the number of tags that the call will check.
    pub fn new(window: Window, tags: usize) -> SignalCheck {
        SignalCheck {
            window,
            max_cells: (MAX_CALL_CELLS / tags.max(1)).clamp(CELLS_OF_A_TAG.0, CELLS_OF_A_TAG.1),
            max_samples: SAMPLE_BUDGET / tags.max(1) as f64,
            fourier: Fourier::default(),
            running: None,
        }
    }

    /// `state` is the tag that tells whether the machine runs. Only running time is checked.
    pub fn check(
        &mut self,
        query: &mut HistoryQuery,
        tag: &Tag,
        state: Option<&Tag>,
    ) -> Result<SignalReport> {
        let (window, all) = (self.window, [self.window]);
        if let Some(state) =
            state.filter(|state| self.running.as_ref().is_none_or(|(known, _)| *known != state.ix))
        {
            self.running = Some((state.ix, query.spans_while(state, window, true)?));
        }
        let spans = self.running.as_ref().filter(|_| state.is_some()).map_or(&all[..], |(_, spans)| spans);
        let coarse = query.coarse_cells(tag, window, spans)?;
        let with_data = coarse.time_with_data().unwrap_or(window);
        let interval = coarse.sample_interval().unwrap_or(0.0).min(with_data.millis() as f64 / 200.0);
        let mut step = step_for(with_data.millis(), self.max_cells, interval);
        if coarse.samples() as f64 > self.max_samples && coarse.present().len() >= MIN_CELLS {
            step = step.max(BLOCK_MILLIS);
        }
        let cells = query.cells(tag, with_data, step, spans)?;
        let left_out_stops = spans != all;
        let mut report = SignalReport {
            digits: cells.digits,
            gaps: coarse.gaps,
            step_millis: step,
            left_out_stops,
            ..Default::default()
        };
        if cells.present().len() < MIN_CELLS {
            let has_data = 2 * report.gaps.millis() < window.millis();
            report.unchecked =
                Some(if left_out_stops && has_data { Unchecked::Stopped } else { Unchecked::TooLittleData });
            return Ok(report);
        }
        let signal =
            Signal { tag, state, window: with_data, spans, cells: &cells, resolution: cells.resolution(tag) };
        let (finding, unchecked) = stuck::find(query, &signal)?;
        (report.findings, report.unchecked) = (Vec::from_iter(finding), unchecked);
        let recent_cells = self.max_cells.min(4096);
        let cycle = cycle::find(query, &signal, recent_cells, self.max_samples, &mut self.fourier)?;
        report.findings.extend(cycle);
        report.findings.extend(drift::find(query, &signal)?);
        Ok(report)
    }
}
