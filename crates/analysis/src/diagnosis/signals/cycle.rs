//! Finds a regular oscillation as a narrow peak in a signal's power spectrum.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use anyhow::Result;
use tagbridge_core::series::Window;

use super::{Signal, SignalFault, SignalFinding};
use crate::HistoryQuery;
use crate::calendar::DAY;
use crate::diagnosis::cells::{Cell, Cells, step_for};
use crate::diagnosis::spectrum::Fourier;
use crate::diagnosis::stats::{chunk_means, detrended, greatest, mean, median, or_zero, prefix_sums};

const MIN_CYCLES: f64 = 6.0;
const MIN_CELLS_IN_A_CYCLE: f64 = 3.0;
/// The peak is the power within this share of its frequency.
const PEAK_WIDTH: f64 = 0.15;
/// The peak must hold this share of all power from a third of its frequency upwards.
const MIN_POWER_SHARE: f64 = 0.4;
/// The peak's power density must be this many times that of the spectrum on either side. The second number, divided by
/// the number of cycles, is added, so the threshold is higher if there are few cycles.
const CONTRAST: f64 = 6.0;
const CONTRAST_FOR_ONE_CYCLE: f64 = 150.0;

struct Cycle {
    period_cells: f64,
    amplitude: f64,
    /// The cells from its first appearance to its last.
    cells: Range<usize>,
}

/// The period of the spectrum's strongest narrow peak, in cells.
fn peak_period(values: &[f64], fourier: &mut Fourier) -> Result<Option<f64>> {
    let (count, size) = (values.len(), (2 * values.len()).next_power_of_two());
    // Tapering the first and last twentieth keeps slow movement from leaking into all frequencies.
    let taper = |at: usize| {
        (0.5 * PI * (20.0 * (at.min(count - 1 - at) as f64 + 0.5) / count as f64).min(1.0)).sin().powi(2)
    };
    let tapered = Vec::from_iter(values.iter().enumerate().map(|(at, x)| x * taper(at)));
    let power = Vec::from_iter(fourier.spectrum(&tapered, size)?.iter().map(|bin| bin.norm_sqr()));
    let sums = prefix_sums(power.iter().copied());
    let bins = |from: f64, to: f64| {
        (from.round() as usize).min(power.len() - 1)..(to.round() as usize + 1).min(power.len())
    };
    let total = |bins: Range<usize>| sums[bins.end] - sums[bins.start];
    let density = |bins: Range<usize>| total(bins.clone()) / bins.len() as f64;
    let around = |bin: usize| bins(bin as f64 * (1.0 - PEAK_WIDTH), bin as f64 * (1.0 + PEAK_WIDTH));

    let is_peak = |bin: &usize| {
        let (at, cycles) = (*bin as f64, (*bin * count) as f64 / size as f64);
        let beside = density(bins(0.5 * at, 0.75 * at)).max(density(bins(1.3 * at, 1.8 * at)));
        total(around(*bin)) >= MIN_POWER_SHARE * total(bin / 3..power.len())
            && density(around(*bin)) > (CONTRAST + CONTRAST_FOR_ONE_CYCLE / cycles) * beside
    };
    let candidates =
        (MIN_CYCLES * size as f64 / count as f64) as usize..=(size as f64 / MIN_CELLS_IN_A_CYCLE) as usize;
    let Some(best) = candidates.filter(is_peak).max_by(|a, b| power[*a].total_cmp(&power[*b])) else {
        return Ok(None);
    };
    let weighted =
        |of: fn(f64) -> f64| around(best).map(|bin| of(bin as f64) * power[bin] * power[bin]).sum::<f64>();
    Ok(Some(size as f64 * weighted(|_| 1.0) / weighted(|bin| bin)))
}

fn cycle_in(cells: &Cells, resolution: f64, fourier: &mut Fourier) -> Result<Option<Cycle>> {
    if cells.cells.len() < (MIN_CYCLES * MIN_CELLS_IN_A_CYCLE) as usize {
        return Ok(None);
    }
    let values = detrended(&cells.means());
    let Some(period_cells) = peak_period(&values, fourier)?.filter(|period| period.is_finite()) else {
        return Ok(None);
    };

    // The amplitude at that period in each interval of two cycles.
    let length = (2.0 * period_cells).round() as usize;
    let amplitude = |chunk: &[f64]| {
        let centre = mean(chunk.iter().copied());
        let along = |wave: fn(f64) -> f64| {
            mean(chunk.iter().enumerate().map(|(at, x)| (x - centre) * wave(TAU * at as f64 / period_cells)))
        };
        2.0 * along(f64::sin).hypot(along(f64::cos))
    };
    let amplitudes: Vec<f64> = values.chunks(length).map(amplitude).collect();
    let whole = &amplitudes[..values.len() / length];
    let strong = greatest(
        whole.windows(3).map(|three| three.iter().copied().map(or_zero).fold(f64::INFINITY, f64::min)),
    );
    let is_on = |amplitude: &f64| *amplitude >= 0.5 * strong;
    let on = |pair: &[f64]| pair.iter().all(is_on);
    let (Some(first), Some(last)) = (whole.windows(2).position(on), whole.windows(2).rposition(on)) else {
        return Ok(None);
    };
    let amplitude = median(whole[first..last + 2].iter().copied().filter(is_on));
    let end = if whole[last + 2..].iter().filter(|x| !x.is_nan()).count() <= 1 {
        values.len()
    } else {
        (last + 2) * length
    };
    // A faster cycle can alias to this period. Most of its movement then lies within the cells.
    let within = chunk_means(&Vec::from_iter(cells.cells.iter().map(|cell| cell.stddev)), length);
    let is_alias = median(within[first..last + 2].iter().copied()) > 0.7 * amplitude;
    // A moving value that is updated at a steady rate, like an analyser's, has that rate in its spectrum too.
    let changes =
        cells.cells.windows(2).filter(|pair| pair[0].max > pair[1].min || pair[0].min < pair[1].max);
    let changes = changes.filter(|pair| !pair[0].is_flat() || pair[1].is_flat()).count();
    let is_update_rate = (changes as f64) < 1.3 * ((last + 2 - first) * length) as f64 / period_cells;
    let is_real = strong > 0.0 && amplitude >= resolution && !is_alias && !is_update_rate;
    Ok(is_real.then_some(Cycle { period_cells, amplitude, cells: first * length..end }))
}

/// Looks at the whole window, and then at ever shorter times up to its end, in which faster cycles can be seen.
pub(super) fn find(
    query: &mut HistoryQuery,
    signal: &Signal,
    max_cells: usize,
    max_samples: f64,
    fourier: &mut Fourier,
) -> Result<Option<SignalFinding>> {
    let Some(interval) = signal.cells.sample_interval() else { return Ok(None) };
    let (whole, end) = (signal.cells, signal.window.end());
    let (mut recent, mut length) = (None::<Cells>, signal.window.millis());
    loop {
        let cells = recent.as_ref().unwrap_or(whole);
        // A cycle of a day follows the weather or the shifts, and is no fault.
        let is_daily =
            |cycle: &Cycle| (cycle.period_cells * cells.step as f64 / DAY as f64 - 1.0).abs() < 0.05;
        if let Some(cycle) = cycle_in(cells, signal.resolution, fourier)?.filter(|cycle| !is_daily(cycle)) {
            let mut since = cells.cells[cycle.cells.start].window.start();
            let period_millis = cycle.period_cells * cells.step as f64;
            if recent.is_some() && cycle.cells.start == 0 {
                // It began earlier, where it shows as movement within intervals of the whole window's cells.
                let before = &whole.cells[..whole.cells.partition_point(|cell| cell.window.start() < since)];
                let intervals = before.rchunks((period_millis / whole.step as f64).ceil() as usize + 1);
                let moves = |interval: &&[Cell]| {
                    let centre = mean(interval.iter().map(|cell| cell.mean));
                    let present = interval.iter().any(Cell::is_present);
                    let variance =
                        mean(interval.iter().map(|cell| cell.stddev.powi(2) + (cell.mean - centre).powi(2)));
                    !present || variance.sqrt() >= 0.5 * cycle.amplitude
                };
                since =
                    intervals.take_while(moves).last().map_or(since, |interval| interval[0].window.start());
            }
            let until = cells.cells.get(cycle.cells.end).map(|cell| cell.window.start());
            let fault = SignalFault::Oscillating {
                period_seconds: period_millis / 1000.0,
                amplitude: cycle.amplitude,
            };
            return Ok(Some(SignalFinding { fault, since, until }));
        }
        length = (length / 8).min((max_samples.max(max_cells as f64) * interval) as i64);
        let is_finest = cells.step as f64 <= 2.0 * interval;
        if is_finest && recent.is_some() || (length as f64) < 48.0 * interval {
            return Ok(None);
        }
        let time = Window::new(end.plus_millis(-length), end);
        recent = Some(query.cells(signal.tag, time, step_for(length, max_cells, interval), signal.spans)?);
    }
}
