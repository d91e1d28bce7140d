//! Reads a group's tags over the baseline and the window, in cells of one step.

use anyhow::Result;
use tagbridge_core::series::{Gaps, Window};
use tagbridge_model::{Kind, Tag};

use super::{GroupAnomalies, MIN_BASELINE_CELLS};
use crate::calendar::HOUR;
use crate::diagnosis::cells::{Cell, SAMPLE_BUDGET, grid, step_for};
use crate::diagnosis::comparison::{Comparison, Selection};
use crate::diagnosis::stats::{count_present, or_zero, quantile, true_runs};
use crate::query::BLOCK_MILLIS;
use crate::{Digits, HistoryQuery};

/// The number of cells of all tags together, and the limits on the cells of each.
const MAX_TABLE_CELLS: usize = 400_000;
const CELLS_OF_A_TAG: (usize, usize) = (1500, 6000);
/// Stored quarter-hour summaries replace the samples only for a window and a baseline of at least these lengths.
const SUMMARISED_WINDOW: i64 = 2 * HOUR;
const SUMMARISED_BASELINE: i64 = 12 * HOUR;

/// One tag. Each list has the baseline's cells followed by the window's, with NaN where there is no value.
pub(super) struct Column<'a> {
    pub tag: &'a Tag,
    pub values: Vec<f64>,
    /// The standard deviation within each cell, if the cells have enough samples for it.
    pub spreads: Option<Vec<f64>>,
    pub resolution: f64,
    pub digits: Digits,
}

pub(super) struct Table<'a> {
    pub columns: Vec<Column<'a>>,
    pub baseline_cells: usize,
    pub window_cells: Vec<Window>,
}

/// What a first, cheap reading of the baseline shows.
struct BaselineOverview {
    with_data: Window,
    /// The lower quartile of the tags' sample intervals, in milliseconds.
    sample_interval: f64,
    samples_per_milli: f64,
    /// The gaps of each numeric tag.
    gaps: Vec<Gaps>,
}

impl BaselineOverview {
    /// Reads the baseline in coarse cells. It also returns the upper quartile of the tags' good times.
    fn take(query: &mut HistoryQuery, tags: &[&Tag], time: &Selection) -> Result<(BaselineOverview, i64)> {
        let (mut good_times, mut gaps) = (Vec::new(), Vec::new());
        let (mut intervals, mut with_data) = (Vec::new(), None::<Window>);
        for tag in tags.iter().filter(|tag| tag.kind.is_numeric()) {
            let cells = query.coarse_cells(tag, time.baseline, &time.baseline_spans)?;
            good_times.push(cells.good_millis() as f64);
            intervals.extend(cells.sample_interval());
            if let Some(own) = cells.time_with_data() {
                let all = with_data.unwrap_or(own);
                with_data = Some(Window::new(all.start().min(own.start()), all.end().max(own.end())));
            }
            gaps.push(cells.gaps);
        }
        let overview = BaselineOverview {
            with_data: with_data.unwrap_or(time.baseline),
            sample_interval: or_zero(quantile(intervals.iter().copied(), 0.25)),
            samples_per_milli: intervals.iter().map(|interval| 1.0 / interval).sum(),
            gaps,
        };
        Ok((overview, quantile(good_times, 0.75) as i64))
    }

    /// The part of the baseline to read, and the step.
    fn plan(&self, window: Window, tags: usize, budget_share: f64) -> (Window, i64) {
        let max_cells = (MAX_TABLE_CELLS / tags.max(1)).clamp(CELLS_OF_A_TAG.0, CELLS_OF_A_TAG.1);
        let step =
            |baseline: Window| step_for(baseline.millis() + window.millis(), max_cells, self.sample_interval);
        let affordable = budget_share * SAMPLE_BUDGET / self.samples_per_milli - window.millis() as f64;
        let baseline = self.with_data;
        let suits_summaries =
            window.millis() >= SUMMARISED_WINDOW && baseline.millis() >= SUMMARISED_BASELINE;
        if baseline.millis() as f64 > affordable && suits_summaries {
            return (baseline, step(baseline).max(BLOCK_MILLIS));
        }
        // A short window must still have several cells.
        let resolvable = max_cells as f64 * self.sample_interval.max(window.millis() as f64 / 8.0);
        let longest =
            affordable.min(resolvable).max(4.0 * window.millis() as f64).min(baseline.millis() as f64);
        let baseline = Window::new(baseline.end().plus_millis(-longest as i64), baseline.end());
        (baseline, step(baseline))
    }
}

impl<'a> Table<'a> {
    pub fn read(
        query: &mut HistoryQuery,
        tags: &[&'a Tag],
        state: Option<&Tag>,
        comparison: &mut Comparison,
        budget_share: f64,
        take_gaps: &mut dyn FnMut(&'a Tag, &Gaps),
        found: &mut GroupAnomalies<'a>,
    ) -> Result<Table<'a>> {
        let (time, overview) =
            comparison.select(query, state, |query, time| BaselineOverview::take(query, tags, time))?;
        let window = comparison.window;
        let (baseline, step) = overview.plan(window, tags.len(), budget_share);
        let numeric = tags.iter().filter(|tag| tag.kind.is_numeric());
        numeric.zip(&overview.gaps).for_each(|(tag, gaps)| take_gaps(tag, gaps));
        found.step_millis = step;
        found.baseline_cut_to = (baseline != overview.with_data).then_some(baseline.millis());
        let mut table = Table {
            columns: Vec::new(),
            baseline_cells: grid(baseline, step).count(),
            window_cells: grid(window, step).collect(),
        };
        let mut has_moved = vec![false; table.baseline_cells + table.window_cells.len()];
        for &tag in tags {
            let before = query.cells(tag, baseline, step, &time.baseline_spans)?;
            let after = query.cells(tag, window, step, &time.window_spans)?;
            take_gaps(tag, &after.gaps);
            let (present, cells) = (before.present().len(), || before.cells.iter().chain(&after.cells));
            if present < MIN_BASELINE_CELLS || !after.cells.iter().any(Cell::is_present) {
                found.lacking_data.push(tag);
                continue;
            }
            for (any, (earlier, cell)) in has_moved[1..].iter_mut().zip(cells().zip(cells().skip(1))) {
                *any |= cell.is_present() && !(cell.is_flat() && cell.min == earlier.later_extreme);
            }
            // With about one sample in a cell, its mean blends two samples in a ratio that depends on their
            // timing, which may differ between baseline and window. The latest value does not depend on it.
            let samples_in_a_cell = before.samples() as f64 / present as f64;
            let value = |cell: &Cell| if samples_in_a_cell < 1.5 { cell.later_extreme } else { cell.mean };
            let has_spreads = samples_in_a_cell >= 4.0 && tag.kind == Kind::Analog;
            table.columns.push(Column {
                tag,
                values: cells().map(value).collect(),
                spreads: has_spreads.then(|| cells().map(|cell| cell.stddev).collect()),
                resolution: before.resolution_beside(tag, &after),
                digits: before.digits.max(after.digits),
            });
        }
        found.used = table.columns.len();
        found.paused_millis = table.leave_out_pauses(&has_moved) as i64 * step;
        Ok(table)
    }

    /// When a logger pauses, every tag holds its last value, which is no evidence about the machine. Returns the
    /// number of the window's cells that were left out in runs of three or more.
    fn leave_out_pauses(&mut self, has_moved: &[bool]) -> usize {
        // Values that rest at 0 are those of a machine that stopped, which is evidence.
        let is_held = |at: usize| {
            let zeros = self
                .columns
                .iter()
                .filter(|column| column.values[at] == 0.0 && column.tag.kind == Kind::Analog);
            !has_moved[at] && self.is_present(at) && 2 * zeros.count() < self.columns.len()
        };
        let paused: Vec<bool> = (0..has_moved.len()).map(is_held).collect();
        let count = |cells: &[bool]| cells.iter().filter(|is_set| **is_set).count();
        let (before, after) = paused.split_at(self.baseline_cells);
        let sampled = self.columns.iter().filter(|column| column.moves(self.baseline_cells)).count();
        if sampled < 3 || 4 * count(before) > count(&has_moved[..self.baseline_cells]) {
            return 0;
        }
        let long_runs = |paused: &[bool]| true_runs(paused).into_iter().filter(|run| run.len() >= 3);
        for run in long_runs(&paused) {
            for column in &mut self.columns {
                for list in std::iter::once(&mut column.values).chain(&mut column.spreads) {
                    list[run.clone()].fill(f64::NAN);
                }
            }
        }
        long_runs(after).map(|run| run.len()).sum()
    }

    pub fn is_present(&self, cell: usize) -> bool {
        self.columns.iter().any(|column| !column.values[cell].is_nan())
    }

    pub fn present_in_window(&self) -> Vec<bool> {
        (0..self.window_cells.len()).map(|at| self.is_present(self.baseline_cells + at)).collect()
    }
}

impl Column<'_> {
    /// Whether it has more than one value in the baseline.
    pub fn moves(&self, baseline_cells: usize) -> bool {
        let mut values = self.values[..baseline_cells].iter().filter(|x| !x.is_nan());
        values.next().is_some_and(|first| values.any(|x| (x - first).abs() > 1e-3 * self.resolution))
    }

    pub fn present_in_baseline(&self, baseline_cells: usize) -> usize {
        count_present(&self.values[..baseline_cells])
    }
}
