//! Finds the blocks of a window in which a tag's level, noise or extremes depart from its baseline.

use std::ops::Range;

use super::baseline::{Baseline, noise};
use crate::diagnosis::cells::Cell;
use crate::diagnosis::flat::flat_runs;
use crate::diagnosis::stats::{greatest, median, or_zero};

/// A move this many times the baseline's fastest is not drift.
const ABRUPT_FACTOR: f64 = 3.5;
/// For an abrupt move or a brief departure, the threshold is multiplied by this.
const FAR_FACTOR: f64 = 2.0;
/// Noisier blocks exceed these multiples of the baseline's usual noise and of its noisiest run of blocks.
const NOISIER_THAN_USUAL: f64 = 2.0;
const NOISIER_THAN_NOISIEST: f64 = 1.5;
/// A flat run counts as a change if it has at least this many times as many blocks as the baseline's longest plus one.
const FLAT_FACTOR: usize = 3;
/// A spike stands out from the blocks beside it by these multiples of their noise and of the baseline's largest.
const SPIKE_NOISES: f64 = 10.0;
const SPIKE_BEYOND_BASELINE: f64 = 2.5;
/// It is also this many of the baseline's standard deviations high, so that it is large compared with slow wandering.
const SPIKE_STDDEVS: f64 = 6.0;

/// Returns the unbroken run of blocks around `at` for which `passes` is true.
pub(super) fn run_around(blocks: &[Cell], at: usize, passes: impl Fn(&Cell) -> bool) -> Range<usize> {
    let start = blocks[..at].iter().rposition(|block| !passes(block)).map_or(0, |before| before + 1);
    start..at + 1 + blocks[at + 1..].iter().take_while(|block| passes(block)).count()
}

/// Whether a run takes less than a fifth of the window, and is over before its end.
fn is_brief(run: &Range<usize>, window: &[Cell]) -> bool {
    run.end < window.len() && 5 * run.len() < window.len()
}

/// The first block whose level departs from the baseline.
pub(super) fn first_shift(window: &[Cell], baseline: &Baseline) -> Option<usize> {
    let spans = 2..=(baseline.blocks.len() / 4).clamp(2, 12);
    let fastest = std::cell::LazyCell::new(|| Vec::from_iter(spans.map(|n| (n, baseline.fastest_move(n)))));
    let block_before = baseline.block_before(window);
    (0..window.len()).find(|&at| {
        let sign = (window[at].mean - baseline.mean).signum();
        let distance = |block: &Cell| sign * (block.mean - baseline.mean);
        // The mean of a noisy block is itself uncertain. One block alone must go twice as far as two in a row.
        let least_distance =
            |block: &Cell| distance(block) - 2.0 * block.stddev / (block.samples.max(1) as f64).sqrt();
        let (own, next) = (least_distance(&window[at]), window.get(at + 1).map_or(0.0, least_distance));
        let lasting = own.min(next).max(own / 2.0);
        if lasting <= baseline.abrupt_threshold {
            return false;
        }
        let (departure, is_far) = (distance(&window[at]), lasting > FAR_FACTOR * baseline.abrupt_threshold);
        if !is_far && is_brief(&run_around(window, at, |block| distance(block) > departure / 2.0), window) {
            return false;
        }
        let is_abrupt = |&(across, fastest): &(usize, f64)| {
            let earlier = at.checked_sub(across).map(|earlier| &window[earlier]).or(block_before);
            let rise = departure - earlier.map_or(0.0, distance);
            rise >= departure / 2.0 && rise > ABRUPT_FACTOR * fastest
        };
        lasting > baseline.threshold || is_far && fastest.iter().any(is_abrupt)
    })
}

/// Returns the blocks with the effect of a steady slope removed from their standard deviation, because a slope is not
/// noise.
fn without_slope(blocks: &[Cell]) -> Vec<Cell> {
    let corrected = |(at, block): (usize, &Cell)| {
        let slope = (blocks[(at + 1).min(blocks.len() - 1)].mean - blocks[at.saturating_sub(1)].mean) / 2.0;
        Cell { stddev: (block.stddev.powi(2) - slope.powi(2) / 12.0).max(0.0).sqrt(), ..*block }
    };
    blocks.iter().enumerate().map(corrected).collect()
}

/// The first run of noisier blocks, and their noise.
pub(super) fn first_noisy_run(window: &[Cell], baseline: &Baseline) -> Option<(Range<usize>, f64)> {
    // The noise of one block of few samples varies widely, so it is judged over several. A median is not raised
    // by one block that holds a step or a spike.
    let samples_in_a_block = median(baseline.blocks.iter().map(|block| block.samples as f64));
    let length = if samples_in_a_block < 10.0 { 5 } else { 3 };
    let typical = |run: &[Cell]| median(run.iter().map(|block| block.stddev));
    let (usual, noisiest) = (noise(baseline.blocks), greatest(baseline.blocks.windows(length).map(typical)));
    let threshold = (NOISIER_THAN_USUAL * usual.max(baseline.floor).max(baseline.scatter))
        .max(NOISIER_THAN_NOISIEST * noisiest)
        * baseline.uncertainty;
    let window = without_slope(window);
    (0..window.len()).find_map(|at| {
        let blocks = &window[at..(at + length).min(window.len())];
        let is_noisy = |block: &Cell| block.stddev > threshold;
        if !is_noisy(&blocks[0]) || blocks.iter().filter(|block| is_noisy(block)).count() < 3 {
            return None;
        }
        let lasting = typical(blocks);
        let around = run_around(&window, at, |block| block.stddev > threshold.min((usual + lasting) / 2.0));
        let run = around.start..around.end.max(at + blocks.len());
        let noisy = window[run.start..].iter().filter(|block| is_noisy(block)).count();
        let lasts = run.end == window.len() || 5 * noisy.max(around.len()) >= window.len();
        (lasts || lasting > FAR_FACTOR * threshold).then(|| (run.clone(), noise(&window[run])))
    })
}

fn longest_flat(blocks: &[Cell]) -> Range<usize> {
    flat_runs(blocks).into_iter().rev().max_by_key(Range::len).unwrap_or(0..0)
}

/// The blocks in which a tag was constant, although it never was in its baseline.
pub(super) fn flat_run(window: &[Cell], baseline: &Baseline) -> Option<Range<usize>> {
    let run = longest_flat(window);
    let moving = baseline.blocks.iter().filter(|block| !block.is_flat()).count();
    let always_moved = 5 * moving >= 4 * baseline.blocks.len();
    (always_moved && run.len() >= FLAT_FACTOR * (longest_flat(baseline.blocks).len() + 1)).then_some(run)
}

#[derive(Clone, Copy)]
pub(super) struct Spike {
    pub at: usize,
    pub peak: f64,
    /// The level of the blocks next to the spike.
    pub level: f64,
}

impl Spike {
    /// Measures how far a block's minimum and maximum lie beyond the levels of its neighbours, and returns the further
    /// one.
    fn of(blocks: &[Cell], at: usize) -> Spike {
        let beside = match at {
            0 => [1, 2],
            _ if at + 1 == blocks.len() => [at - 1, at.saturating_sub(2)],
            _ => [at - 1, at + 1],
        };
        let own = &blocks[at];
        let towards = |sign: f64, peak: f64, opposite: f64| {
            let levels = beside.iter().filter(|other| **other != at).filter_map(|other| blocks.get(*other));
            // A block of several samples that never comes back to its neighbours' level has moved, not spiked.
            let returns_to = (own.samples > 1 && own.min < own.max).then_some(opposite);
            let levels = levels.map(|block| block.mean).chain(returns_to).map(|level| sign * level);
            let level = sign * levels.reduce(f64::max).unwrap_or(sign * own.mean);
            Spike { at, peak: if sign * (peak - level) > 0.0 { peak } else { level }, level }
        };
        let (up, down) = (towards(1.0, own.max, own.min), towards(-1.0, own.min, own.max));
        if up.height() >= down.height() { up } else { down }
    }

    pub fn height(self) -> f64 {
        (self.peak - self.level).abs()
    }
}

pub(super) fn spikes(window: &[Cell], baseline: &Baseline) -> Vec<Spike> {
    let highest = greatest((0..baseline.blocks.len()).map(|at| Spike::of(baseline.blocks, at).height()));
    let usual = noise(baseline.blocks).hypot(baseline.scatter).max(baseline.floor) * baseline.uncertainty;
    let stands_out = |spike: &Spike| {
        let nearby_noise = |blocks: &[Cell]| {
            let jumps = median(blocks.windows(2).map(|pair| (pair[1].mean - pair[0].mean).abs()));
            or_zero(median(blocks.iter().map(|block| block.stddev))).max(or_zero(jumps))
        };
        let before = &window[spike.at.saturating_sub(5)..spike.at];
        let after = &window[spike.at + 1..(spike.at + 6).min(window.len())];
        spike.height() > (SPIKE_BEYOND_BASELINE * highest).max(SPIKE_NOISES * usual)
            && spike.height() > SPIKE_STDDEVS * baseline.stddev
            && spike.height() > SPIKE_NOISES * nearby_noise(before).max(nearby_noise(after))
    };
    (0..window.len()).map(|at| Spike::of(window, at)).filter(stands_out).collect()
}
