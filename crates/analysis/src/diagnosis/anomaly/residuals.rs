//! Turns each tag into series that have a mean of 0 and a standard deviation of 1 in the baseline.

use nalgebra::DMatrix;

use super::table::Table;
use super::{MIN_BASELINE_CELLS, regression};
use crate::diagnosis::stats::{chunk_means, count_present, mean, mean_and_stddev};

/// A residual's scale is at least this share of its tag's resolution, so that the last digit cannot look large.
const MIN_SCALE: f64 = 0.6;
/// Smaller ridges let the errors of nearly exact relations be dominated by their slight curvature.
const STATIC_RIDGE: f64 = 0.005;
const DYNAMIC_RIDGE: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ResidualKind {
    /// The value minus its mean.
    Value,
    /// The value minus its prediction from the other tags in the same cell.
    Static,
    /// As `Static`, but predicted from every tag's previous cell too.
    Dynamic,
    /// The standard deviation within the cell, minus its mean.
    Spread,
}

pub(super) struct Residual {
    pub column: usize,
    pub kind: ResidualKind,
    pub baseline: Vec<f64>,
    /// One for each cell of the window.
    pub window: Vec<f64>,
    /// The tag's resolution on this residual's scale.
    pub resolution: f64,
    pub drift: f64,
}

/// The share of a standardised series' variance that lies between its quarters. It is near 0 for noise, and
/// about 0.7 for a random walk.
pub(super) fn drift(series: &[f64]) -> f64 {
    mean(chunk_means(series, series.len().div_ceil(4)).into_iter().map(|level| level * level))
}

impl Residual {
    fn new(
        column: usize,
        kind: ResidualKind,
        mut baseline: Vec<f64>,
        mut window: Vec<f64>,
        resolution: f64,
    ) -> Residual {
        let (centre, stddev) = mean_and_stddev(&baseline);
        let scale = stddev.max(MIN_SCALE * resolution);
        baseline.iter_mut().chain(&mut window).for_each(|x| *x = (*x - centre) / scale);
        Residual { column, kind, drift: drift(&baseline), baseline, window, resolution: resolution / scale }
    }
}

pub(super) fn of(table: &Table) -> Vec<Residual> {
    let split = table.baseline_cells;
    let mut residuals = Vec::new();
    let own = |column: usize, kind: ResidualKind, series: &[f64], resolution: f64| {
        let baseline = series[..split].iter().copied().filter(|x| !x.is_nan()).collect();
        Residual::new(column, kind, baseline, series[split..].to_vec(), resolution)
    };
    // A state helps to predict other tags. Its own changes are for `find_changes` to report.
    for (at, column) in table.columns.iter().enumerate().filter(|(_, column)| column.tag.kind.is_numeric()) {
        residuals.push(own(at, ResidualKind::Value, &column.values, column.resolution));
        if let Some(spreads) = &column.spreads {
            let symmetric: Vec<f64> = spreads.iter().copied().map(nearly_normal).collect();
            let usual = mean(spreads[..split].iter().copied());
            let resolution = nearly_normal(usual + column.resolution / 2.0) - nearly_normal(usual);
            residuals.push(own(at, ResidualKind::Spread, &symmetric, resolution));
        }
    }
    let mut left: Vec<usize> =
        (0..table.columns.len()).filter(|at| table.columns[*at].moves(split)).collect();
    while !left.is_empty() {
        let joint = take_overlapping(table, &mut left);
        residuals.extend(predicted(table, &joint, ResidualKind::Static));
        residuals.extend(predicted(table, &joint, ResidualKind::Dynamic));
    }
    residuals
}

/// The magnitude of a normal variable is skewed. Its power of 2/3 is nearly normal (Wilson and Hilferty).
pub(super) fn nearly_normal(x: f64) -> f64 {
    (x * x).cbrt()
}

/// Takes as many columns as have values together in half of the baseline. Those with more gaps stay in `left`.
fn take_overlapping(table: &Table, left: &mut Vec<usize>) -> Vec<usize> {
    let split = table.baseline_cells;
    left.sort_by_cached_key(|at| std::cmp::Reverse(table.columns[*at].present_in_baseline(split)));
    let enough = (table.columns[left[0]].present_in_baseline(split) / 2).max(MIN_BASELINE_CELLS);
    let (mut shared, mut joint) = (Vec::from_iter(0..split), Vec::new());
    left.retain(|&at| {
        let both: Vec<usize> =
            shared.iter().copied().filter(|cell| !table.columns[at].values[*cell].is_nan()).collect();
        let fits = joint.is_empty() || both.len() >= enough;
        if fits {
            shared = both;
            joint.push(at);
        }
        !fits
    });
    joint
}

/// Returns the residuals from predicting each of the `joint` columns from the others.
fn predicted(table: &Table, joint: &[usize], kind: ResidualKind) -> Vec<Residual> {
    let (split, count) = (table.baseline_cells, joint.len());
    let standardise = |at: &usize| {
        let column = &table.columns[*at];
        let (centre, stddev) = mean_and_stddev(&column.values[..split]);
        let scale = stddev.max(MIN_SCALE * column.resolution);
        (Vec::from_iter(column.values.iter().map(|x| (x - centre) / scale)), column.resolution / scale)
    };
    let (series, resolutions): (Vec<Vec<f64>>, Vec<f64>) = joint.iter().map(standardise).unzip();
    let (size, ridge) =
        if kind == ResidualKind::Dynamic { (2 * count, DYNAMIC_RIDGE) } else { (count, STATIC_RIDGE) };
    let previous =
        |own: usize, cell: usize| if cell == 0 || cell == split { f64::NAN } else { series[own][cell - 1] };
    let variable =
        |at: usize, cell: usize| if at < count { series[at][cell] } else { previous(at - count, cell) };

    let complete: Vec<usize> =
        (0..split).filter(|cell| (0..size).all(|at| !variable(at, *cell).is_nan())).collect();
    // Cells without any value, such as those of a stop, need no prediction.
    let has_any = |cell: &usize| (size - count..size).any(|at| !variable(at, *cell).is_nan());
    let observed: Vec<usize> = (split..split + table.window_cells.len()).filter(has_any).collect();
    if complete.len() < MIN_BASELINE_CELLS - 1 || observed.is_empty() {
        return Vec::new();
    }
    let matrix = |cells: &[usize]| DMatrix::from_fn(size, cells.len(), |at, nth| variable(at, cells[nth]));
    let Some(errors) = regression::errors(&matrix(&complete), matrix(&observed), count, ridge) else {
        return Vec::new();
    };
    let residual = |own: usize| {
        // A slow tag repeats its value between samples. Only a new value can be predicted from the previous one.
        let error_if_new = |cell: usize, error: f64| {
            let is_repeat = kind == ResidualKind::Dynamic && series[own][cell] == previous(own, cell);
            if is_repeat { f64::NAN } else { error }
        };
        let baseline = Vec::from_iter(
            (0..complete.len()).map(|nth| error_if_new(complete[nth], errors.baseline[(own, nth)])),
        );
        let mut window = vec![f64::NAN; table.window_cells.len()];
        for (nth, cell) in observed.iter().enumerate() {
            window[cell - split] = error_if_new(*cell, errors.window[(own, nth)]);
        }
        let is_numeric = table.columns[joint[own]].tag.kind.is_numeric();
        (is_numeric && count_present(&baseline) >= MIN_BASELINE_CELLS / 2)
            .then(|| Residual::new(joint[own], kind, baseline, window, resolutions[own]))
    };
    (0..count).filter_map(residual).collect()
}
