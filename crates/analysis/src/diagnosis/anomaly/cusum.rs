//! Finds the cells in which any residual departs from its baseline, by cumulative sums (CUSUM).
//!
//! A CUSUM adds up how far a series lies above an allowance, and never falls below 0. A large allowance finds
//! brief, strong departures and times them exactly. A small one finds slight departures that last. The allowances
//! are tried from large to small, and cells that are already flagged add no evidence to a later sum. Otherwise
//! a strong fault would also flag the normal time around it.

use std::ops::Range;

use super::residuals::{Residual, ResidualKind, drift, nearly_normal};
use crate::diagnosis::stats::{greatest, mean, mean_and_stddev, or_zero, prefix_sums, true_runs};

/// The allowances, in standard deviations of the baseline. A `pass` is a position in this list.
const ALLOWANCES: [f64; 5] = [4.0, 2.0, 1.0, 0.5, 0.3];
/// A sum must exceed this many of its own standard deviations. It is high because thousands of sums are tried.
const SIGNIFICANCE: f64 = 6.0;
/// A sum of magnitudes must exceed this many times as much, since noise levels vary more than means do.
const MAGNITUDE_MARGIN: f64 = 1.4;
/// A sum must also exceed this multiple of the highest that it reached in the baseline.
const BEYOND_BASELINE: f64 = 1.5;
/// The amount of drift that pure noise shows, and the weight given to drift in excess of that.
const CHANCE_DRIFT: f64 = 0.05;
const DRIFT_WEIGHT: f64 = 6.0;
/// A residual that drifts more than this is left out of the series that pools all tags.
const MAX_POOLED_DRIFT: f64 = 0.25;
/// Episodes are joined across this many cells, or across half the length of the shorter one.
const JOIN_CELLS: usize = 3;

/// A control chart: a series in which high values are evidence of an anomaly.
struct Chart {
    window: Vec<f32>,
    /// The decision threshold for each allowance, which is infinite for those that do not apply.
    thresholds: [f64; ALLOWANCES.len()],
}

/// For runs of 1, 2, 4 and so on cells, returns the length and the most that the run's sum reaches by chance.
fn chance_sums(baseline: &[f64], window_cells: usize, drift: f64, margin: f64) -> Vec<(f64, f64)> {
    let (count, sums) = (baseline.len() as f64, prefix_sums(baseline.iter().copied()));
    let lengths =
        (0..).map(|power| 1 << power).take_while(|length| *length < window_cells).chain([window_cells]);
    // `inflation` is the variance of a run's sum over that of as many independent values.
    let mut inflation = 1.0;
    let inflate = |length: usize| {
        if 16 * length <= baseline.len() {
            let variance = mean(sums.iter().zip(&sums[length..]).map(|(a, b)| (b - a) * (b - a)));
            inflation = f64::max(inflation, variance / length as f64 / (1.0 - length as f64 / count));
        }
        (length as f64, inflation)
    };
    let inflations: Vec<(f64, f64)> = lengths.map(inflate).collect();
    // The variance of the baseline's mean, which shifts every cell of the window alike.
    let mean_variance = inflation / count;
    // The typical distance of a random walk from the mean of its earlier values, in standard deviations of those
    // values.
    let random_walk_distance = (2.0 + 6.0 * window_cells as f64 / count).sqrt();
    let wander = DRIFT_WEIGHT * random_walk_distance * (drift - CHANCE_DRIFT).max(0.0);
    let significance = margin * SIGNIFICANCE * (1.0 + 8.0 * mean_variance);
    let bound = |(length, inflation): (f64, f64)| {
        let stddev = (length * inflation + length * length * mean_variance).sqrt();
        (length, significance * stddev + length * wander)
    };
    inflations.into_iter().map(bound).collect()
}

impl Chart {
    fn new(baseline: &[f64], window: &[f64], sign: f64, chance: &[(f64, f64)], min_allowance: f64) -> Chart {
        let threshold = |allowance: f64| {
            if allowance < min_allowance.min(ALLOWANCES[0]) {
                return f64::INFINITY;
            }
            let (mut sum, mut highest) = (0.0, 0.0);
            for x in baseline {
                sum = f64::max(sum + sign * or_zero(*x) - allowance, 0.0);
                highest = f64::max(highest, sum);
            }
            let by_chance = greatest(chance.iter().map(|(length, bound)| bound - allowance * length));
            by_chance.max(BEYOND_BASELINE * (highest + allowance) - allowance)
        };
        let window = window.iter().map(|x| (sign * or_zero(*x)).clamp(-1e9, 1e9) as f32).collect();
        Chart { window, thresholds: ALLOWANCES.map(threshold) }
    }

    /// A chart of how large some residuals are, whatever their sign.
    fn of_magnitudes(mut baseline: Vec<f64>, mut window: Vec<f64>, residual_drift: f64) -> Chart {
        let (centre, stddev) = mean_and_stddev(&baseline);
        baseline.iter_mut().chain(&mut window).for_each(|x| *x = (*x - centre) / stddev.max(0.01));
        let chance =
            chance_sums(&baseline, window.len(), drift(&baseline).max(residual_drift), MAGNITUDE_MARGIN);
        Chart::new(&baseline, &window, 1.0, &chance, 1.0)
    }

    /// What a cell adds to the sum at this allowance.
    fn gain(&self, pass: usize, flagged: &[bool], cell: usize) -> f64 {
        if flagged[cell] { 0.0 } else { f64::from(self.window[cell]) - ALLOWANCES[pass] }
    }

    /// Returns each run of cells from where the sum left 0 to where it peaked, with the peak as a multiple of the
    /// threshold. Runs that peak under the threshold are left out. The sum is capped, so that it returns to 0 soon
    /// after a strong departure ends.
    fn runs(&self, pass: usize, flagged: &[bool]) -> Vec<(Range<usize>, f64)> {
        let (threshold, mut runs) = (self.thresholds[pass], Vec::new());
        if threshold.is_infinite() {
            return runs;
        }
        let (mut sum, mut peak, mut run) = (0.0, 0.0, 0..0);
        for cell in 0..=self.window.len() {
            let gain =
                if cell < self.window.len() { self.gain(pass, flagged, cell) } else { f64::NEG_INFINITY };
            sum = f64::min(sum + gain, 2.0 * threshold);
            if sum <= 0.0 {
                if peak >= threshold {
                    runs.push((run, peak / threshold));
                }
                (sum, peak, run) = (0.0, 0.0, cell + 1..cell + 1);
            } else if sum >= peak && gain > 0.0 {
                (peak, run.end) = (sum, cell + 1);
            }
        }
        runs
    }

    fn flag(&self, pass: usize, flagged: &mut [bool]) {
        for (mut run, _) in self.runs(pass, flagged) {
            // A run that reaches beyond flagged cells keeps each end only if that has evidence of its own.
            let is_weak = |cells: Range<usize>| {
                cells.map(|cell| self.gain(pass, flagged, cell)).sum::<f64>() < self.thresholds[pass] / 2.0
            };
            let mut known = run.clone().filter(|cell| flagged[*cell]);
            if let Some(first) = known.next() {
                let last = known.next_back().unwrap_or(first);
                if is_weak(run.start..first) {
                    run.start = first;
                }
                if is_weak(last..run.end) {
                    run.end = last;
                }
            }
            let end = self.end_of_departure(&run, pass);
            flagged[run.start..end].fill(true);
        }
    }

    /// A sum peaks early if the departure is barely above the allowance. The departure goes on for as long as the
    /// series stays, in sum, above half of its recent level.
    fn end_of_departure(&self, run: &Range<usize>, pass: usize) -> usize {
        let recent = &self.window[run.end.saturating_sub(64).max(run.start)..run.end];
        let midway = mean(recent.iter().map(|x| f64::from(*x))).max(ALLOWANCES[pass]) / 2.0;
        let (mut sum, mut best) = (0.0, (0.0, run.end));
        for cell in run.end..self.window.len().min(run.end + run.len() / 2) {
            sum += (f64::from(self.window[cell]) - midway).min(3.0 * midway.max(1.0));
            if sum > best.0 {
                best = (sum, cell + 1);
            }
        }
        best.1
    }
}

fn charts_of(residual: &Residual) -> Vec<Chart> {
    let Residual { baseline, window, kind, resolution, drift, .. } = residual;
    let min_allowance = resolution.max(match kind {
        // Slow movement that all tags share is normal within wide limits.
        ResidualKind::Value => 4.0,
        ResidualKind::Spread => 2.0,
        ResidualKind::Static | ResidualKind::Dynamic => 0.0,
    });
    let margin = if *kind == ResidualKind::Spread { MAGNITUDE_MARGIN } else { 1.0 };
    let chance = chance_sums(baseline, window.len(), *drift, margin);
    let mut charts =
        Vec::from([1.0, -1.0].map(|sign| Chart::new(baseline, window, sign, &chance, min_allowance)));
    if has_magnitude(residual) {
        let magnitudes = |series: &[f64]| series.iter().copied().map(nearly_normal).collect();
        charts.push(Chart::of_magnitudes(magnitudes(baseline), magnitudes(window), *drift));
    }
    charts
}

/// Whether the size of a residual means anything. It does not if the tag moves only in its last digit.
fn has_magnitude(residual: &Residual) -> bool {
    matches!(residual.kind, ResidualKind::Static | ResidualKind::Dynamic) && residual.resolution < 1.5
}

/// The size of all residuals of one view together, which shows a fault that disturbs many tags slightly.
fn pooled_chart(residuals: &[Residual], kind: ResidualKind) -> Option<Chart> {
    let fits = |residual: &&Residual| {
        residual.kind == kind && has_magnitude(residual) && residual.drift <= MAX_POOLED_DRIFT
    };
    let cells = residuals.iter().find(fits)?.baseline.len();
    let members: Vec<&Residual> =
        residuals.iter().filter(fits).filter(|other| other.baseline.len() == cells).collect();
    let pool = |series: fn(&Residual) -> &Vec<f64>| {
        // A missing residual counts as one of the usual size.
        let square = |x: f64| if x.is_nan() { 1.0 } else { x * x };
        let size = |cell: usize| mean(members.iter().map(|member| square(series(member)[cell]))).cbrt();
        Vec::from_iter((0..series(members[0]).len()).map(size))
    };
    let drift = greatest(members.iter().map(|member| member.drift)) / (members.len() as f64).sqrt();
    (members.len() > 1)
        .then(|| Chart::of_magnitudes(pool(|own| &own.baseline), pool(|own| &own.window), drift))
}

/// The cells of each anomaly, in order. `present` says which cells of the window have any data.
pub(super) fn episodes(residuals: &[Residual], present: &[bool]) -> Vec<Range<usize>> {
    let pooled = [ResidualKind::Static, ResidualKind::Dynamic]
        .into_iter()
        .filter_map(|kind| pooled_chart(residuals, kind));
    let charts: Vec<Chart> = residuals.iter().flat_map(charts_of).chain(pooled).collect();
    let mut flagged = vec![false; present.len()];
    for pass in 0..ALLOWANCES.len() {
        let evidence = |chart: &Chart| chart.runs(pass, &flagged).iter().map(|(_, peak)| peak).sum::<f64>();
        let mut alarmed: Vec<_> =
            charts.iter().map(|chart| (evidence(chart), chart)).filter(|it| it.0 > 0.0).collect();
        alarmed.sort_by(|a, b| b.0.total_cmp(&a.0));
        alarmed.into_iter().for_each(|(_, chart)| chart.flag(pass, &mut flagged));
    }

    let mut episodes: Vec<Range<usize>> = Vec::new();
    let is_anomalous: Vec<bool> =
        flagged.iter().zip(present).map(|(flagged, present)| *flagged && *present).collect();
    for mut episode in true_runs(&is_anomalous) {
        while let Some(earlier) = episodes.pop_if(|earlier| {
            let between = &present[earlier.end..episode.start];
            between.len() <= JOIN_CELLS.max(earlier.len().min(episode.len()) / 2)
                && between.iter().filter(|is_present| !**is_present).count() <= JOIN_CELLS
        }) {
            episode.start = earlier.start;
        }
        episodes.push(episode);
    }
    episodes
}
