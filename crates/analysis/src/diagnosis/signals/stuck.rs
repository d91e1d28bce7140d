//! Finds a signal that stopped moving, or that is pinned at one end of its range.

use std::ops::Range;

use anyhow::Result;
use tagbridge_core::series::Window;

use super::{MIN_CELLS, Signal, SignalFault, SignalFinding, Unchecked};
use crate::HistoryQuery;
use crate::calendar::DAY;
use crate::diagnosis::cells::Cell;
use crate::diagnosis::flat::flat_runs;
use crate::diagnosis::stats::{greatest, median, or_zero, quantile};

/// A stuck signal keeps its value this many times as long as it usually does at most.
const BEYOND_USUAL: f64 = 20.0;
/// It also keeps it for at least this share of the window.
const MIN_STUCK_SHARE: f64 = 0.02;
/// A signal that moves only in its last digit is often constant. To count as stuck, it must be constant for this many
/// times as long as it was at any other time.
const BEYOND_LONGEST: f64 = 8.0;
/// A saturated signal is at its end for at least this share of the window.
const MIN_SATURATED_SHARE: f64 = 0.05;
/// At least one of its constant runs at that end is this many times as long as its usual constant runs.
const LONG_RUN_FACTOR: f64 = 4.0;
/// A move this many times the usual one is a jump.
const JUMP: f64 = 4.0;
/// A value this near to an end of the instrument's range, as a share of that range, is at that end.
const RANGE_TOLERANCE: f64 = 0.002;
/// How far back the last movement of a signal that is flat throughout the window is sought.
const LOOK_BACK: i64 = 7 * DAY;

/// How a signal behaves outside the runs at one value.
struct Movement {
    /// The number of cells in or before which it changed.
    changes: usize,
    /// The 95th percentile of the number of cells for which it keeps one value. `longest_flat_cells` is the maximum.
    usual_flat_cells: f64,
    longest_flat_cells: f64,
    usual_change: f64,
    /// Whether it mostly moves by its smallest step.
    is_coarse: bool,
}

impl Movement {
    fn apart_from(value: f64, cells: &[Cell], runs: &[Range<usize>], resolution: f64) -> Movement {
        let flats = Vec::from_iter(
            runs.iter().filter(|run| cells[run.start].min != value).map(|run| run.len() as f64),
        );
        let moving = cells.iter().filter(|cell| !cell.is_flat()).count();
        let sizes = cells.windows(2).map(|pair| pair[0].max.max(pair[1].max) - pair[0].min.min(pair[1].min));
        let sizes = Vec::from_iter(sizes.filter(|size| *size > 0.0));
        let usual_change = or_zero(median(sizes.iter().copied()));
        let smallest = sizes.iter().copied().fold(f64::INFINITY, f64::min);
        let by_smallest = sizes.iter().filter(|size| **size < 1.01 * smallest).count();
        Movement {
            changes: moving + flats.len(),
            usual_flat_cells: quantile(flats.iter().copied().chain(std::iter::repeat_n(0.5, moving)), 0.95),
            longest_flat_cells: greatest(flats),
            usual_change,
            is_coarse: 2 * by_smallest > sizes.len() || usual_change < 1.5 * resolution,
        }
    }

    fn is_unusual(&self, flat_cells: usize) -> bool {
        let flat_cells = flat_cells as f64;
        self.changes >= MIN_CELLS
            && flat_cells >= BEYOND_USUAL * self.usual_flat_cells
            && (!self.is_coarse || flat_cells >= BEYOND_LONGEST * self.longest_flat_cells)
    }
}

/// The runs at the value that a signal kept for longest.
struct FlatRuns<'a> {
    signal: &'a Signal<'a>,
    cells: &'a [Cell],
    value: f64,
    longest: Range<usize>,
    /// The runs that are long compared with the signal's other constant runs, in order. They include the longest.
    long: Vec<Range<usize>>,
    /// The number of cells in all of them, however short.
    total: usize,
    movement: Movement,
}

impl<'a> FlatRuns<'a> {
    /// If the signal is `flat_throughout` the window, the cells reach back before it, and the last run counts.
    fn of(signal: &'a Signal<'a>, cells: &'a [Cell], flat_throughout: bool) -> Option<FlatRuns<'a>> {
        let runs = flat_runs(cells);
        let longest =
            if flat_throughout { runs.last() } else { runs.iter().max_by_key(|run| run.len()) }?.clone();
        let value = cells[longest.start].min;
        let mut movement = Movement::apart_from(value, cells, &runs, signal.resolution);
        if flat_throughout {
            // These cells are long, so a signal that moved in nearly all of them is stuck once a few are flat.
            movement.usual_flat_cells = movement.usual_flat_cells.min(movement.longest_flat_cells.max(0.1));
            movement.changes *= 3;
        }
        let mut long = Vec::from_iter(runs.into_iter().filter(|run| cells[run.start].min == value));
        let total = long.iter().map(Range::len).sum();
        long.retain(|run| *run == longest || run.len() as f64 >= LONG_RUN_FACTOR * movement.usual_flat_cells);
        Some(FlatRuns { signal, cells, value, longest, long, total, movement })
    }

    fn is_at_end_of_range(&self) -> bool {
        self.signal.tag.range.is_some_and(|[low, high]| {
            let tolerance = RANGE_TOLERANCE * (high - low);
            self.value <= low + tolerance || self.value >= high - tolerance
        })
    }

    /// Whether the signal jumped to this value, and did not reach it by its usual movement.
    fn is_reached_by_a_jump(&self) -> bool {
        let jump = |run: &Range<usize>| {
            let before = &self.cells[run.start.saturating_sub(2)..run.start];
            before.iter().map(|cell| (cell.mean - self.value).abs()).reduce(f64::max)
        };
        median(self.long.iter().filter_map(jump)) > JUMP * self.movement.usual_change
    }

    /// Whether the signal moved up to this value and never past it, as one that is clipped does.
    fn is_a_bound(&self) -> bool {
        let (cells, value) = (self.cells, self.value);
        let is_extreme =
            cells.iter().all(|cell| cell.max <= value) || cells.iter().all(|cell| cell.min >= value);
        self.is_at_end_of_range() || is_extreme && !self.movement.is_coarse && !self.is_reached_by_a_jump()
    }

    fn is_fault(&self, flat_throughout: bool) -> bool {
        let (longest, cells) = (self.longest.len() as f64, self.cells.len() as f64);
        let is_stuck = self.movement.is_unusual(self.longest.len())
            && (flat_throughout || longest >= MIN_STUCK_SHARE * cells);
        let is_clipped = self.movement.changes >= MIN_CELLS
            && self.total as f64 >= MIN_SATURATED_SHARE * cells
            && longest >= LONG_RUN_FACTOR * self.movement.usual_flat_cells;
        is_stuck || is_clipped && self.is_a_bound()
    }

    /// Whether this may only be a machine that was off.
    fn may_be_a_stop(&self) -> bool {
        let is_flat_from_start = self.long.len() == 1 && self.longest.start == 0;
        self.value == 0.0
            && self.signal.state.is_none()
            && (is_flat_from_start || self.is_reached_by_a_jump())
    }

    fn finding(&self, query: &mut HistoryQuery) -> Result<SignalFinding> {
        let (is_saturated, value) = (self.is_a_bound(), self.value);
        let runs = if is_saturated { &self.long[..] } else { std::slice::from_ref(&self.longest) };
        let (first, last) = (&runs[0], &runs[runs.len() - 1]);
        let since = query.flat_time(self.signal.tag, self.cells, first.clone())?.start();
        let until = query.flat_time(self.signal.tag, self.cells, last.clone())?.end();
        // A signal that is clipped again and again has not recovered just because it is not clipped at the last moment.
        let pauses = greatest(runs.windows(2).map(|pair| (pair[1].start - pair[0].end) as f64));
        let has_ended = last.end + (pauses as usize) < self.cells.len();
        let share = self.total as f64 / self.cells.len() as f64;
        let fault =
            if is_saturated { SignalFault::Saturated { value, share } } else { SignalFault::Stuck { value } };
        Ok(SignalFinding { fault, since, until: has_ended.then_some(until) })
    }
}

/// Returns a finding, and the reason why there may be a fault although none was found.
pub(super) fn find(
    query: &mut HistoryQuery,
    signal: &Signal,
) -> Result<(Option<SignalFinding>, Option<Unchecked>)> {
    let mut cells = signal.cells.present();
    let flat_throughout = flat_runs(&cells).first().is_some_and(|run| run.len() == cells.len());
    if flat_throughout {
        let longer = Window::new(signal.window.start().plus_millis(-LOOK_BACK), signal.window.end());
        let spans = signal.state.map_or(Ok(vec![longer]), |state| query.spans_while(state, longer, true))?;
        cells = query.coarse_cells(signal.tag, longer, &spans)?.present();
    }
    let Some(flats) =
        FlatRuns::of(signal, &cells, flat_throughout).filter(|flats| flats.is_fault(flat_throughout))
    else {
        return Ok((None, flat_throughout.then_some(Unchecked::NeverMoved)));
    };
    if !flats.may_be_a_stop() {
        return Ok((Some(flats.finding(query)?), None));
    }
    // The time at 0 must not hide a shorter time at another value.
    cells.retain(|cell| !flat_throughout && (cell.min, cell.max) != (0.0, 0.0));
    let other = FlatRuns::of(signal, &cells, false).filter(|flats| flats.is_fault(false));
    Ok((other.map(|flats| flats.finding(query)).transpose()?, Some(Unchecked::RestedAtZero)))
}
