//! Reads a tag as cells: summaries of time intervals of one length, the step.
//!
//! Cells begin at multiples of the step in UTC. History keeps a summary of each quarter hour of a fast tag, so a
//! step of 15 minutes or more is read without decoding any samples.

use anyhow::Result;
use tagbridge_core::series::{Gaps, Summary, Time, Window};
use tagbridge_model::formula::Formula;
use tagbridge_model::{Kind, Tag};

use super::running::{is_running, total_millis};
use super::stats::{greatest, mean};
use crate::calendar::{DAY, HOUR, MINUTE, SECOND};
use crate::query::BLOCK_MILLIS;
use crate::{Digits, HistoryQuery, Part, Tally};

/// The lengths that a cell can have, which are the usual sampling intervals. Those from 15 minutes on are multiples of
/// 15 minutes.
#[rustfmt::skip]
const STEPS: [i64; 29] = [
    10, 20, 50, 100, 200, 250, 500,
    SECOND, 2 * SECOND, 3 * SECOND, 5 * SECOND, 10 * SECOND, 15 * SECOND, 20 * SECOND, 30 * SECOND,
    MINUTE, 2 * MINUTE, 3 * MINUTE, 5 * MINUTE, 6 * MINUTE, 10 * MINUTE, 15 * MINUTE, 30 * MINUTE,
    HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY,
];

/// One call decodes about this many samples at most, and works on stored summaries beyond that.
pub const SAMPLE_BUDGET: f64 = 25e6;
/// A larger magnitude is a device's marker for "no value", and its square would swamp every sum.
const MAX_MAGNITUDE: f64 = 1e30;

/// The shortest step that is no shorter than `millis`.
pub fn step_at_least(millis: f64) -> i64 {
    STEPS.into_iter().find(|step| *step as f64 >= millis).unwrap_or(DAY)
}

/// The longest step that is no longer than `millis`.
pub fn step_at_most(millis: f64) -> i64 {
    STEPS.into_iter().rfind(|step| *step as f64 <= millis).unwrap_or(STEPS[0])
}

/// The step for at most about `max_cells` cells, and for no fewer than about one sample in each.
pub fn step_for(millis: i64, max_cells: usize, sample_interval: f64) -> i64 {
    step_at_least((millis as f64 / max_cells as f64).max(0.85 * sample_interval))
}

/// The cells' time intervals. The first and the last are cut to the window.
pub fn grid(window: Window, step: i64) -> impl Iterator<Item = Window> {
    let first = window.start().millis().div_euclid(step);
    let boundary = move |n: i64| Time::from_millis(n * step);
    (first..).map_while(move |n| Window::new(boundary(n), boundary(n + 1)).overlap(window))
}

/// A summary of one interval. Its numbers are NaN if it has good values for less than half of the step.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub window: Window,
    /// For a counter, its rate per hour. For a state, its code if it has two, else the share of running time.
    pub mean: f64,
    pub stddev: f64,
    pub min: f64,
    pub max: f64,
    /// The extreme that came later. In a cell with at most one sample, this is the value at its end.
    pub later_extreme: f64,
    pub samples: u64,
    pub good_millis: i64,
}

impl Cell {
    fn new(window: Window, summary: &Summary, min_millis: i64) -> Cell {
        let (samples, good_millis, nan) = (summary.samples, summary.good_millis, f64::NAN);
        let missing = Cell {
            window,
            mean: nan,
            stddev: nan,
            min: nan,
            max: nan,
            later_extreme: nan,
            samples,
            good_millis,
        };
        let (Some(least), Some(most)) = (&summary.min, &summary.max) else { return missing };
        let (min, max) = (least.value.number().unwrap_or(nan), most.value.number().unwrap_or(nan));
        if good_millis < min_millis || min.abs().max(max.abs()) > MAX_MAGNITUDE {
            return missing;
        }
        let later_extreme = if least.at > most.at { min } else { max };
        let stddev = summary.stddev().unwrap_or(nan);
        Cell { mean: summary.mean, stddev, min, max, later_extreme, ..missing }
    }

    fn set_to(&mut self, value: f64) {
        *self = Cell { mean: value, stddev: 0.0, min: value, max: value, later_extreme: value, ..*self };
    }

    pub fn is_present(&self) -> bool {
        !self.mean.is_nan()
    }

    pub fn is_flat(&self) -> bool {
        self.min == self.max
    }
}

pub struct Cells {
    pub step: i64,
    pub cells: Vec<Cell>,
    pub digits: Digits,
    /// The gaps in all of the window, including any time that was not selected.
    pub gaps: Gaps,
}

impl Cells {
    pub fn means(&self) -> Vec<f64> {
        self.cells.iter().map(|cell| cell.mean).collect()
    }

    pub fn present(&self) -> Vec<Cell> {
        self.cells.iter().copied().filter(Cell::is_present).collect()
    }

    pub fn samples(&self) -> u64 {
        self.cells.iter().map(|cell| cell.samples).sum()
    }

    pub fn good_millis(&self) -> i64 {
        self.cells.iter().map(|cell| cell.good_millis).sum()
    }

    /// From the first cell with any good time to the last.
    pub fn time_with_data(&self) -> Option<Window> {
        let mut good = self.cells.iter().filter(|cell| cell.good_millis > 0).map(|cell| cell.window);
        let first = good.next()?;
        Some(Window::new(first.start(), good.next_back().unwrap_or(first).end()))
    }

    /// The mean time between samples in milliseconds, or `None` for a tag with fewer than two.
    pub fn sample_interval(&self) -> Option<f64> {
        let samples = self.samples();
        (samples > 1).then(|| self.good_millis() as f64 / samples as f64)
    }

    /// The smallest difference that means anything: one in the last digit, or the server's deadband.
    pub fn resolution(&self, tag: &Tag) -> f64 {
        self.resolution_beside(tag, self)
    }

    /// As [`Cells::resolution`], for the cells `later` that are compared with these and may show more digits.
    pub fn resolution_beside(&self, tag: &Tag, later: &Cells) -> f64 {
        let digits = self.digits.max(later.digits);
        let last_digit = tag.scale.map_or(0.0, |scale| scale.span(1.0).abs()).max(digits.last_place());
        if tag.kind == Kind::Counter {
            return last_digit * HOUR as f64 / later.step as f64;
        }
        let size = greatest(self.cells.iter().chain(&later.cells).map(|cell| cell.mean.abs()));
        let level = mean(self.means());
        let spread = greatest(self.cells.iter().map(|cell| (cell.max - level).max(level - cell.min)));
        // A value that never moves is usually a setpoint. Its digits say nothing about how finely it can be set,
        // and even a small change in it is deliberate.
        let (most, least) =
            if spread <= size * 1e-12 { (size / 150.0, size * 4e-4) } else { (size / 50.0, 0.0) };
        last_digit.min(most).max(tag.min_change.unwrap_or(0.0)).max(least).max(size * 1e-9).max(1e-100)
    }
}

/// Divides `window` into the parts of each cell that lie in `spans`. The rest goes to one further period, so
/// that the gaps of the whole window are found.
fn parts_of(cells: &[Window], spans: &[Window]) -> Vec<Part> {
    let (mut parts, rest) = (Vec::with_capacity(cells.len()), cells.len());
    for (period, cell) in cells.iter().enumerate() {
        let later = &spans[spans.partition_point(|span| span.end() <= cell.start())..];
        let mut from = cell.start();
        for selected in later.iter().map_while(|span| span.overlap(*cell)) {
            parts.push(Part { window: Window::new(from, selected.start()), period: rest });
            parts.push(Part { window: selected, period });
            from = selected.end();
        }
        parts.push(Part { window: Window::new(from, cell.end()), period: rest });
    }
    parts.retain(|part| !part.window.is_empty());
    parts.dedup_by(|later, earlier| {
        let is_same = later.period == earlier.period;
        if is_same {
            earlier.window = Window::new(earlier.window.start(), later.window.end());
        }
        is_same
    });
    parts
}

fn cells_of(grid: &[Window], step: i64, tallies: &[Tally]) -> Vec<Cell> {
    let min_millis = step.min(total_millis(grid)) / 2;
    grid.iter().zip(tallies).map(|(window, tally)| Cell::new(*window, &tally.summary, min_millis)).collect()
}

fn running_share(tag: &Tag, tally: &Tally) -> f64 {
    let running = tally.millis_in_state.iter().filter(|(state, _)| is_running(tag, state));
    running.map(|(_, millis)| *millis).sum::<i64>() as f64 / tally.summary.good_millis as f64
}

impl HistoryQuery<'_> {
    /// The cells of `window`, over the time that lies in `spans`, which are in order and do not overlap.
    pub(crate) fn cells(&mut self, tag: &Tag, window: Window, step: i64, spans: &[Window]) -> Result<Cells> {
        self.cells_at(tag, &Vec::from_iter(grid(window, step)), step, spans)
    }

    /// As [`HistoryQuery::cells`], for intervals that adjoin but need not begin at multiples of the step.
    fn cells_at(&mut self, tag: &Tag, grid: &[Window], step: i64, spans: &[Window]) -> Result<Cells> {
        let parts = parts_of(grid, spans);
        let tallies = self.tally(tag, &parts, grid.len() + 1)?;
        let mut cells = cells_of(grid, step, &tallies.periods);
        if tag.kind == Kind::State && tag.states.len() > 2 {
            for (cell, tally) in cells.iter_mut().zip(&tallies.periods).filter(|(cell, _)| cell.is_present())
            {
                cell.set_to(running_share(tag, tally));
            }
        }
        if tag.kind == Kind::Counter {
            let counts = self.counted(tag, &parts, grid.len() + 1)?;
            for (cell, count) in cells.iter_mut().zip(counts).filter(|(cell, _)| cell.is_present()) {
                let increase = (count.total - count.across_gaps).number();
                cell.set_to(increase * HOUR as f64 / cell.good_millis as f64);
            }
        }
        Ok(Cells { step, cells, digits: tallies.digits, gaps: tallies.gaps })
    }

    /// The cells of a formula, for intervals that adjoin.
    pub(crate) fn series_cells(&mut self, series: &Formula, grid: &[Window], step: i64) -> Result<Cells> {
        if let Some(tag) = series.as_tag() {
            return self.cells_at(self.model.tag(tag), grid, step, &[Window::new(Time::MIN, Time::MAX)]);
        }
        let tallies = self.tally_formula(series, &Part::whole(grid.iter().copied()), grid.len())?;
        Ok(Cells {
            step,
            cells: cells_of(grid, step, &tallies.periods),
            digits: tallies.digits,
            gaps: tallies.gaps,
        })
    }

    /// At most about 700 cells of 15 minutes or more. They are cheap to read, and tell how often a tag is sampled.
    pub(crate) fn coarse_cells(&mut self, tag: &Tag, window: Window, spans: &[Window]) -> Result<Cells> {
        self.cells(tag, window, step_at_least(window.millis() as f64 / 700.0).max(BLOCK_MILLIS), spans)
    }
}
