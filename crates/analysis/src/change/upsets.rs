//! Finds a departure that goes beyond the upsets of a baseline.
//!
//! A baseline with a few upsets or stops has a large standard deviation, so its thresholds are out of reach even for
//! a failure. Such a window is compared with the calm rest of the baseline, and with the upsets themselves.

use super::baseline::Baseline;
use super::detect::run_around;
use crate::diagnosis::cells::Cell;
use crate::diagnosis::stats::{greatest, median};

/// The median distance of normal values from their median, in standard deviations.
const MEDIAN_DISTANCE: f64 = 0.6745;
/// A block is a part of an upset if it is further from the median than this many standard deviations of the calm time.
const UPSET_STDDEVS: f64 = 3.5;
/// A departure must go this many times as far as any upset on its side.
const FURTHER_THAN_UPSETS: f64 = 1.2;
/// It must stay beyond them for this share of the length of the longest, and for this many blocks.
const SHARE_OF_LONGEST: f64 = 0.5;
const MIN_BLOCKS: usize = 3;

pub(super) struct BeyondUpsets {
    pub calm_mean: f64,
    pub calm_stddev: f64,
    /// The blocks of the departure, from the one in which it left the calm level.
    pub blocks: Vec<Cell>,
    /// The level of the block that went furthest.
    pub furthest: f64,
}

fn millis(blocks: &[Cell]) -> f64 {
    blocks.iter().map(|block| block.good_millis as f64).sum()
}

pub(super) fn beyond_upsets(window: &[Cell], baseline: &Baseline) -> Option<BeyondUpsets> {
    let centre = median(baseline.blocks.iter().map(|block| block.mean));
    let distance = |block: &Cell| (block.mean - centre).hypot(block.stddev);
    let bound =
        UPSET_STDDEVS * (median(baseline.blocks.iter().map(distance)) / MEDIAN_DISTANCE).max(baseline.floor);
    let calm_blocks =
        Vec::from_iter(baseline.blocks.iter().copied().filter(|block| distance(block) <= bound));
    if calm_blocks.len() == baseline.blocks.len() {
        return None;
    }
    let ratio = millis(window) / millis(&calm_blocks);
    let calm = Baseline::new(&calm_blocks, 2.0 * baseline.floor, ratio);
    // The baseline's whole range already allows for its drift.
    let threshold = calm.threshold.min(2.0 * calm.abrupt_threshold * ratio.max(1.0));
    let on_side = |sign: f64| {
        let away = |block: &Cell| sign * (block.mean - calm.mean);
        let furthest_upset = greatest(baseline.blocks.iter().map(away));
        let is_upset = |block: &Cell| away(block) > bound;
        let upsets =
            baseline.blocks.chunk_by(|a, b| is_upset(a) == is_upset(b)).filter(|run| is_upset(&run[0]));
        let min_millis = SHARE_OF_LONGEST * greatest(upsets.map(millis));

        // An upset to the other side, such as a stop, does not interrupt a departure.
        let is_opposite_upset =
            |block: &Cell| [block.min, block.max].iter().any(|x| sign * (calm.mean - x) > threshold);
        let window = Vec::from_iter(window.iter().copied().filter(|block| !is_opposite_upset(block)));
        let is_beyond = |block: &Cell| away(block) > furthest_upset.max(calm.abrupt_threshold);
        let is_enough = |run: &&[Cell]| {
            is_beyond(&run[0])
                && run.len() >= MIN_BLOCKS
                && millis(run) >= min_millis
                && greatest(run.iter().map(away)) > (FURTHER_THAN_UPSETS * furthest_upset).max(threshold)
        };
        let beyond = window.chunk_by(|a, b| is_beyond(a) == is_beyond(b)).find(is_enough)?;
        let at = window.partition_point(|block| block.window.end() <= beyond[0].window.start());
        let blocks = window[run_around(&window, at, |block| away(block) > 2.0 * calm.stddev)].to_vec();
        let furthest = calm.mean + sign * greatest(blocks.iter().map(away));
        Some(BeyondUpsets { calm_mean: calm.mean, calm_stddev: calm.stddev, blocks, furthest })
    };
    [1.0, -1.0].into_iter().filter_map(on_side).min_by_key(|found| found.blocks[0].window.start())
}
