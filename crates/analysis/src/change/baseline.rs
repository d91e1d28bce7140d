//! What a tag did in its baseline, and the thresholds that follow from it.
//!
//! Real sensors wander, so a test of significance would report nearly every one as changed. A change must instead be
//! large compared with the baseline's own variation, including its slow wandering. The threshold is lower for a tag
//! that did not wander.

use crate::diagnosis::cells::Cell;
use crate::diagnosis::stats::{correlation, greatest, mean, or_zero, root_mean_square};

/// A level must depart by the sum of these multiples of the baseline's standard deviation, scatter and drift.
const STDDEVS: f64 = 2.5;
const SCATTERS: f64 = 3.0;
const DRIFTS: f64 = 12.0;
/// A baseline is steady if its drift is within this multiple of what its scatter alone would give.
const STEADY_DRIFT: f64 = 2.0;
/// From a steady baseline, a level must depart by the greater of these multiples of the standard deviation of the
/// samples and of the blocks, plus a multiple of the drift.
const STEADY_STDDEVS: f64 = 2.0;
const STEADY_BLOCK_STDDEVS: f64 = 5.0;
const STEADY_DRIFTS: f64 = 2.0;
/// A baseline this many times as long as the window has shown how far the tag wanders. A level then needs to
/// depart by no more than `BEYOND_RANGE` times as far as any block of the baseline did.
const LONG_BASELINE: f64 = 4.0;
const BEYOND_RANGE: f64 = 2.0;

/// Returns the mean of the blocks' means.
pub(super) fn level(blocks: &[Cell]) -> f64 {
    mean(blocks.iter().map(|block| block.mean))
}

/// The standard deviation within blocks.
pub(super) fn noise(blocks: &[Cell]) -> f64 {
    root_mean_square(blocks.iter().map(|block| block.stddev))
}

pub(super) struct Baseline<'a> {
    pub blocks: &'a [Cell],
    pub mean: f64,
    /// The standard deviation of the samples. It is no less than `floor`.
    pub stddev: f64,
    /// Half of the tag's resolution, which is the smallest difference that means anything.
    pub floor: f64,
    /// The standard deviation that the differences between neighbouring blocks imply.
    pub scatter: f64,
    /// The standard deviation of the means of the baseline's quarters.
    pub drift: f64,
    /// The share of a block's distance from the mean that carries over to the next. It is 0 for pure noise.
    autocorrelation: f64,
    /// The standard deviation of the samples about the level that is predicted from the previous block.
    pub prediction_stddev: f64,
    /// How far the furthest block was from the mean.
    pub range: f64,
    /// A factor above 1 for a baseline with few samples, which say little about how far the next may stray.
    pub uncertainty: f64,
    /// How far a level must depart, with no allowance for drift.
    pub abrupt_threshold: f64,
    /// How far a level must depart if it moves no faster than the baseline did.
    pub threshold: f64,
}

impl<'a> Baseline<'a> {
    /// `window_ratio` is the length of the window divided by that of the baseline.
    pub fn new(blocks: &'a [Cell], resolution: f64, window_ratio: f64) -> Baseline<'a> {
        let (mean, floor) = (level(blocks), resolution / 2.0);
        let between_blocks = root_mean_square(blocks.iter().map(|block| block.mean - mean));
        let uncertainty = 1.0 + 8.0 / blocks.iter().map(|block| block.samples).sum::<u64>().max(2) as f64;
        let stddev = (between_blocks.hypot(noise(blocks)) * uncertainty).max(floor);
        let quarter = blocks.len().div_ceil(4);
        let drift = root_mean_square(blocks.chunks(quarter).map(|quarter| level(quarter) - mean));
        let differences = blocks.windows(2).map(|pair| pair[1].mean - pair[0].mean);
        let scatter = or_zero(root_mean_square(differences)) / 2f64.sqrt();
        let distances = Vec::from_iter(blocks.iter().map(|block| block.mean - mean));
        let autocorrelation = correlation(&distances, &distances[1..]).max(0.0);
        let errors =
            or_zero(root_mean_square(distances.windows(2).map(|pair| pair[1] - autocorrelation * pair[0])));
        let prediction_stddev = (errors.hypot(noise(blocks)) * uncertainty).max(floor);
        let range = greatest(distances.iter().map(|distance| distance.abs()));

        let further_drift = drift * window_ratio.max(1.0);
        let mut abrupt_threshold = STDDEVS * stddev + SCATTERS * scatter;
        let mut threshold = abrupt_threshold + DRIFTS * further_drift;
        if window_ratio * LONG_BASELINE <= 1.0 {
            threshold = threshold.min((BEYOND_RANGE * range + 2.0 * drift).max(abrupt_threshold));
        }
        if quarter > 1 && drift <= STEADY_DRIFT * scatter / (quarter as f64).sqrt() {
            let least = (STEADY_STDDEVS * stddev).max(STEADY_BLOCK_STDDEVS * between_blocks * uncertainty);
            let steady = least.max(STDDEVS * floor) + STEADY_DRIFTS * further_drift;
            (abrupt_threshold, threshold) = (abrupt_threshold.min(steady), threshold.min(steady));
        }
        Baseline {
            blocks,
            mean,
            stddev,
            floor,
            scatter,
            drift,
            autocorrelation,
            prediction_stddev,
            range,
            uncertainty,
            abrupt_threshold,
            threshold,
        }
    }

    /// The baseline's last block, if the window follows it directly.
    pub fn block_before(&self, window: &[Cell]) -> Option<&Cell> {
        self.blocks.last().filter(|last| last.window.end() == window[0].window.start())
    }

    /// The likeliest level of the block that follows this one, if nothing changes.
    pub fn expected_after(&self, block: &Cell) -> f64 {
        self.mean + self.autocorrelation * (block.mean - self.mean)
    }

    /// Returns, for each block, the squared distance of its samples from the level that the previous block predicts, as
    /// a multiple of the baseline's. Unlike the distances of a wandering tag from its mean, these are nearly
    /// independent.
    pub fn prediction_errors(&self, window: &[Cell]) -> Vec<f64> {
        let previous = std::iter::once(self.block_before(window).unwrap_or(&window[0])).chain(window);
        let square = |(block, previous): (&Cell, &Cell)| {
            ((block.mean - self.expected_after(previous)).hypot(block.stddev) / self.prediction_stddev)
                .powi(2)
        };
        window.iter().zip(previous).map(square).collect()
    }

    /// The largest move of the level across this many blocks.
    pub fn fastest_move(&self, across: usize) -> f64 {
        let moves = self.blocks.windows(across + 1).map(|run| (run[across].mean - run[0].mean).abs());
        greatest(moves).max(self.floor)
    }
}
