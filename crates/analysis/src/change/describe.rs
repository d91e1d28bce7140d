//! Decides what kind of change a departure is, and finds the sample at which it began.

use anyhow::Result;
use tagbridge_core::series::{Time, Value, Window};
use tagbridge_model::{Kind, Tag};

use super::baseline::{Baseline, level, noise};
use super::detect::{Spike, first_noisy_run, first_shift, flat_run, run_around, spikes};
use super::upsets::{BeyondUpsets, beyond_upsets};
use super::{Change, ChangeKind, Evidence};
use crate::diagnosis::cells::{Cell, step_for};
use crate::diagnosis::stats::{greatest, mean, median, root_mean_square, start_of_greatest_run};
use crate::{Digits, HistoryQuery};

/// The kind of a change is judged on this many blocks from the first that departs. They are read in at most
/// `MAX_FINE_CELLS` cells.
const BLOCKS_AFTER_ONSET: usize = 8;
const MAX_FINE_CELLS: usize = 600;
/// A change is a step if it goes from the first to the second of these shares of its full size within a block and a
/// half.
const STEP_START: f64 = 0.2;
const STEP_END: f64 = 0.6;
/// A squared prediction error counts as at most this, so that one block cannot move an onset far.
const MAX_SQUARE: f64 = 16.0;
/// The early part of a departure is taken to have at most this multiple of the baseline's variance, however
/// large it grows later.
const MAX_EARLY_VARIANCE: f64 = 6.0;
/// An onset is moved back if the squared errors before it exceed the usual by the first of these sums. With the second,
/// earlier swings count as the change.
const MIN_EVIDENCE: f64 = 5.0;
const MIN_SWING_EVIDENCE: f64 = 16.0;
/// A level within this multiple of the baseline's range may be ordinary wandering.
const WANDERED_RANGES: f64 = 1.25;

pub(super) struct Describer<'a, 'q> {
    pub query: &'a mut HistoryQuery<'q>,
    pub tag: &'a Tag,
    /// The time of the window that is compared.
    pub spans: &'a [Window],
    pub window: &'a [Cell],
    pub block_millis: i64,
    pub sample_interval: f64,
    pub baseline: &'a Baseline<'a>,
    pub digits: Digits,
}

/// The time around the start of a departure, in cells that are finer than blocks.
struct OnsetDetail {
    cells: Vec<Cell>,
    /// The level just before the departure.
    before: f64,
    /// For each cell, the mean distance from `before` over the half block that begins with it.
    smoothed: Vec<f64>,
}

impl OnsetDetail {
    /// Whether the values swing to both sides of their earlier level, and do not move to one side.
    fn swings(&self, stddev: f64, usual_noise: f64) -> bool {
        let distances = || self.cells.iter().map(|cell| cell.mean - self.before);
        let size = root_mean_square(distances());
        if noise(&self.cells).powi(2) - usual_noise.powi(2) > size * size {
            return true;
        }
        let clear = (2.0 * stddev).max(size / 2.0);
        let sides: Vec<bool> = distances().filter(|x| x.abs() > clear).map(|x| x > 0.0).collect();
        let crossings = sides.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let above = sides.iter().filter(|is_above| **is_above).count();
        let jumps = mean(self.cells.windows(2).map(|pair| (pair[1].mean - pair[0].mean).abs()));
        let is_rough = jumps > 0.4 * size;
        8 * above.min(sides.len() - above) >= sides.len() && crossings >= if is_rough { 1 } else { 6 }
    }
}

/// The root mean square of the samples' distances from a level.
fn spread_about(level: f64, blocks: &[Cell]) -> f64 {
    root_mean_square(blocks.iter().map(|block| (block.mean - level).hypot(block.stddev)))
}

/// A departure may stay under its threshold for a while. This looks back from the first block that passed it, to
/// where the squared prediction `errors` began to be, in sum, more like the later ones than like the baseline's.
fn earlier_start(errors: &[f64], first: usize) -> usize {
    let later =
        mean(errors[first..].iter().map(|square| square.min(MAX_SQUARE))).clamp(2.5, MAX_EARLY_VARIANCE);
    // A square above this is likelier with the later variance than with the baseline's.
    let midway = later.ln() * later / (later - 1.0);
    let (mut sum, mut best) = (0.0, (MIN_EVIDENCE, first));
    for (at, square) in errors[..first].iter().enumerate().rev() {
        sum += square.min(MAX_SQUARE) - midway;
        if sum > best.0 {
            best = (sum, at);
        }
    }
    best.1
}

impl Describer<'_, '_> {
    /// The first lasting change, and the first of the high spikes if that change does not explain it.
    pub fn changes(&mut self) -> Result<Vec<Change>> {
        let spikes =
            if self.tag.kind == Kind::Counter { Vec::new() } else { spikes(self.window, self.baseline) };
        let highest = greatest(spikes.iter().map(|spike| spike.height()));
        let spike = spikes.iter().copied().find(|spike| spike.height() >= highest / 2.0);
        // A high spike also moves the mean of its block, which must not be taken for a change of level.
        let mut without_spikes = self.window.to_vec();
        let mut found = Vec::new();
        if let Some(spike) = spike
            && let Some(change) = self.spike(spike)?
        {
            let stddev = noise(self.baseline.blocks);
            for Spike { at, level, .. } in spikes {
                without_spikes[at] = Cell { mean: level, stddev, ..without_spikes[at] };
            }
            found.push(change);
        }
        let mut lasting = self.departure(&without_spikes)?;
        if lasting.is_none() {
            lasting = self.flat()?;
        }
        if lasting.is_none() {
            lasting = beyond_upsets(&without_spikes, self.baseline)
                .map(|found| self.past_upsets(&found))
                .transpose()?;
        }
        if let Some(lasting) = lasting {
            let just_before = lasting.onset.plus_millis(-self.block_millis);
            found.retain(|spike| spike.onset < just_before || spike.score > 2.0 * lasting.score);
            found.insert(0, lasting);
        }
        Ok(found)
    }

    /// Describes a departure that goes beyond the baseline's own upsets, which would otherwise hide it.
    fn past_upsets(&mut self, found: &BeyondUpsets) -> Result<Change> {
        let BeyondUpsets { calm_mean, calm_stddev, blocks, furthest } = found;
        let share = |x: f64| (x - calm_mean) / (furthest - calm_mean);
        // The first block may hold only a part of a step.
        let is_step = blocks.iter().take(3).any(|block| share(block.mean) >= STEP_END);
        let (kind, onset) = match is_step {
            true => (ChangeKind::Step, self.exact_onset(blocks, 0, |x| share(x) - STEP_END / 2.0)?),
            false => (ChangeKind::Ramp, blocks[0].window.start()),
        };
        let score = (furthest - calm_mean).abs() / calm_stddev;
        Ok(Change::new(kind, self.numbers(*calm_mean, *furthest), onset, score))
    }

    fn numbers(&self, baseline: f64, observed: f64) -> Evidence {
        Evidence::Numbers { baseline, observed, digits: self.digits }
    }

    /// Finds the first change of level or of noise, and describes it.
    fn departure(&mut self, window: &[Cell]) -> Result<Option<Change>> {
        let baseline = self.baseline;
        let (shift, noisy) = (first_shift(window, baseline), first_noisy_run(window, baseline));
        let Some(first) = shift.into_iter().chain(noisy.as_ref().map(|(run, _)| run.start)).min() else {
            return Ok(None);
        };
        let errors = baseline.prediction_errors(window);
        let start = earlier_start(&errors, first);
        let end = (start + BLOCKS_AFTER_ONSET).max(first + 2).min(window.len());
        let onset_detail = self.onset_detail(window, start, end)?;
        let moved = shift.is_some_and(|at| at < end)
            || greatest(onset_detail.smoothed.iter().map(|x| x.abs())) > baseline.abrupt_threshold;
        let usual_noise = noise(baseline.blocks);
        let noisy = noisy.filter(|(run, _)| run.start < end).map(|(_, observed)| (usual_noise, observed));
        let is_level =
            self.tag.kind == Kind::Counter || moved && !onset_detail.swings(baseline.stddev, usual_noise);
        let level_change = is_level.then(|| self.shift(window, &onset_detail)).transpose()?;
        // A tag that swung more widely well before it moved this far has become noisier.
        let swung_before = |change: &Change| {
            let before_onset = window.partition_point(|block| block.window.end() <= change.onset);
            let earlier = start..before_onset.saturating_sub(1).max(start);
            let evidence =
                errors[earlier.clone()].iter().map(|square| square.min(MAX_SQUARE) - 2.0).sum::<f64>();
            // A slight shift gives large errors too, but no spread about its own level.
            let spread = spread_about(level(&window[earlier.clone()]), &window[earlier]);
            self.tag.kind != Kind::Counter
                && start < first
                && evidence > MIN_SWING_EVIDENCE
                && spread > 1.5 * baseline.prediction_stddev
        };
        let level_change = level_change.filter(|change| !swung_before(change));
        // A first swing that stays within the baseline's own range is a part of the noise.
        let mut change = match level_change.filter(|change| change.score >= 2.5 || noisy.is_none()) {
            Some(change) => change,
            None => {
                let spread = spread_about(onset_detail.before, &window[start..end]);
                let (usual, observed) = noisy.unwrap_or((baseline.stddev, spread));
                // Later bursts may be larger, and must not draw the onset away from a start that is already known.
                let latest =
                    window[if start < first { (start + 2).min(end - 1) } else { end - 1 }].window.end();
                let cells = &onset_detail.cells
                    [..onset_detail.cells.partition_point(|cell| cell.window.start() < latest).max(1)];
                self.noisier(usual, observed, cells)?
            }
        };

        let away = |level: f64| (level - baseline.mean).abs();
        if let (Some(shift), Evidence::Numbers { observed, .. }) = (shift, &change.evidence) {
            let levels = window[shift..].iter().map(|block| block.mean);
            let furthest = levels.max_by(|a, b| away(*a).total_cmp(&away(*b))).unwrap_or(baseline.mean);
            let first_reach =
                if change.kind == ChangeKind::Noisier { 2.0 * observed } else { away(*observed) };
            if away(furthest) > 2.0 * first_reach {
                change.later_level = Some(furthest);
                change.score = change.score.max(away(furthest) / baseline.stddev);
            }
        }
        Ok(Some(change))
    }

    fn onset_detail(&mut self, window: &[Cell], start: usize, end: usize) -> Result<OnsetDetail> {
        // The block just before the start may already hold a part of the change.
        let from = start.saturating_sub(1);
        let before = match (from, self.baseline.block_before(window)) {
            (0, Some(last)) => self.baseline.expected_after(last),
            (0, None) => self.baseline.mean,
            _ => level(&window[from.saturating_sub(3)..from]),
        };
        let time = Window::new(window[from].window.start(), window[end - 1].window.end());
        let step = step_for(time.millis(), MAX_FINE_CELLS, self.sample_interval).min(self.block_millis);
        let mut cells = self.query.cells(self.tag, time, step, self.spans)?.present();
        if cells.is_empty() {
            cells = window[from..end].to_vec();
        }
        let half_block = (self.block_millis / step / 2).max(1) as usize;
        let smooth = |at: usize| level(&cells[at..(at + half_block).min(cells.len())]) - before;
        Ok(OnsetDetail { smoothed: (0..cells.len()).map(smooth).collect(), cells, before })
    }

    /// Describes a change of level as a step or a ramp, judging by its first move to one side.
    fn shift(&mut self, window: &[Cell], onset_detail: &OnsetDetail) -> Result<Change> {
        let OnsetDetail { cells, before, smoothed } = onset_detail;
        let baseline = self.baseline;
        let largest = greatest(smoothed.iter().map(|x| x.abs()));
        let clear = baseline.abrupt_threshold.min(largest * 0.75);
        let clear_at = smoothed.iter().position(|x| x.abs() >= clear).unwrap_or(0);
        let sign = smoothed[clear_at].signum();
        let swing_end = clear_at + smoothed[clear_at..].iter().take_while(|x| sign * **x >= 0.0).count();
        let peak = greatest(smoothed[clear_at..swing_end].iter().map(|x| sign * x));

        let midway = (peak / 2.0).min((3.0 * baseline.stddev).max(peak / 10.0));
        let beyond = |x: f64| (sign * (x - before) - midway).min(midway);
        let onset_at =
            start_of_greatest_run(cells[..swing_end].iter().map(|cell| beyond(cell.mean))).unwrap_or(0);
        let onset = cells[onset_at].window.start();
        let reached =
            (onset_at..swing_end).find(|at| sign * smoothed[*at] >= STEP_END * peak).unwrap_or(onset_at);
        let left =
            smoothed[..reached].iter().rposition(|x| sign * x <= STEP_START * peak).map_or(0, |at| at + 1);
        let rise_millis = cells[reached].window.start().millis_since(cells[left].window.start());
        let swing_millis = cells[swing_end - 1].window.end().millis_since(onset);
        // A slow ramp rises little within the detailed cells, and is already well above the baseline where they begin.
        let was_near_baseline = sign * (before - baseline.mean) <= peak / 4.0;
        let is_quick = rise_millis <= (3 * self.block_millis / 2).min(swing_millis / 5);
        let is_jump = rise_millis <= self.block_millis / 2 && peak > baseline.abrupt_threshold;
        let is_step = was_near_baseline && is_quick || is_jump;

        let (kind, onset, observed) = if is_step {
            let high = (onset_at..swing_end).filter(|at| sign * smoothed[*at] >= peak / 2.0);
            let observed = before + median(high.map(|at| smoothed[at]));
            (ChangeKind::Step, self.exact_onset(cells, onset_at, beyond)?, observed)
        } else {
            let away = |block: &Cell| sign * (block.mean - baseline.mean);
            let inside = window.partition_point(|block| block.window.end() <= cells[reached].window.start());
            let inside = inside.min(window.len() - 1);
            let run =
                run_around(window, inside, |block| away(block) > 2.0 * baseline.scatter + baseline.drift);
            let furthest = greatest(window[run.clone()].iter().map(away)).max(peak);
            let began = window[run.start].window;
            let mut onset = if began.end() <= onset { began.start() } else { onset };
            // A tag may have been wandering towards the ramp before it. The straight line then tells where it began.
            let ramp_start = cells[left].window.start().plus_millis(-rise_millis / 2);
            let wandered = window[run.clone()].iter().take_while(|block| block.window.end() <= ramp_start);
            if greatest(wandered.map(away)) <= WANDERED_RANGES * baseline.range {
                onset = onset.max(ramp_start.min(cells[onset_at].window.start()));
            }
            (ChangeKind::Ramp, onset, baseline.mean + sign * furthest)
        };
        let observed = if observed.is_nan() { before + sign * peak } else { observed };
        let score = (observed - baseline.mean).abs() / baseline.stddev;
        Ok(Change::new(kind, self.numbers(baseline.mean, observed), onset, score))
    }

    /// Describes a rise in noise from the standard deviation `usual` to `observed`.
    fn noisier(&mut self, usual: f64, observed: f64, cells: &[Cell]) -> Result<Change> {
        let usual_or_floor = usual.max(self.baseline.floor);
        let ratio = observed / usual_or_floor;
        // A squared distance above this is likelier with the new noise than with the old.
        let midway = 2.0 * usual_or_floor.powi(2) * ratio.ln().max(1.0);
        let beyond = |square: f64| (square - midway).min(4.0 * midway);
        let distance = |at: usize| cells[at].mean - level(&cells[at.saturating_sub(8)..at.max(1)]);
        let squares = (0..cells.len()).map(|at| beyond(distance(at).powi(2) + cells[at].stddev.powi(2)));
        let onset_at = start_of_greatest_run(squares).unwrap_or(0);
        let centre = cells[onset_at].mean - distance(onset_at);
        let onset = self.exact_onset(cells, onset_at, |x| beyond((x - centre).powi(2)))?;
        Ok(Change::new(ChangeKind::Noisier, self.numbers(usual, observed), onset, ratio))
    }

    fn flat(&mut self) -> Result<Option<Change>> {
        let window = self.window;
        let Some(run) = flat_run(window, self.baseline) else { return Ok(None) };
        let value = window[run.start].min;
        let time = self.query.flat_time(self.tag, window, run.clone())?;
        let score = 3.0 + 7.0 * run.len() as f64 / window.len() as f64;
        let change =
            Change::new(ChangeKind::Flat, self.numbers(self.baseline.mean, value), time.start(), score);
        Ok(Some(Change { until: (run.end < window.len()).then_some(time.end()), ..change }))
    }

    /// Describes a spike. It returns `None` if the value has not come back by the end of the window and counts as a
    /// change of level.
    fn spike(&mut self, spike: Spike) -> Result<Option<Change>> {
        let sign = (spike.peak - spike.level).signum();
        let beyond = |x: f64| sign * (x - spike.level) - spike.height() / 2.0;
        let held = self.held_values(self.window[spike.at].window)?;
        let stays = spike.at + 1 == self.window.len() && held.last().is_some_and(|(_, x)| beyond(*x) > 0.0);
        if stays && first_shift(self.window, self.baseline).is_some() {
            return Ok(None);
        }
        let onset = held.iter().find(|(_, x)| beyond(*x) > 0.0).map(|(time, _)| time.start());
        let onset = onset.unwrap_or(self.window[spike.at].window.start());
        let evidence = self.numbers(self.baseline.mean, spike.peak);
        let score = spike.height() / self.baseline.stddev;
        Ok(Some(Change::new(ChangeKind::Spike, evidence, onset, score)))
    }

    fn held_values(&mut self, window: Window) -> Result<Vec<(Window, f64)>> {
        let steps = self.query.steps(self.tag, window, Value::number)?;
        let is_selected = |time: Window| {
            let later = self.spans.partition_point(|span| span.end() <= time.start());
            self.spans.get(later).is_some_and(|span| span.start() < time.end())
        };
        let selected = steps.into_iter().filter(|step| is_selected(step.window));
        Ok(selected.filter_map(|step| Some((step.window, step.value.ok()?))).collect())
    }

    /// Returns the time of the sample near cell `at` at which the change began. `beyond` is positive for a value that
    /// is more like those after the change than those before it. The onset begins the run with its greatest sum.
    fn exact_onset(&mut self, cells: &[Cell], at: usize, beyond: impl Fn(f64) -> f64) -> Result<Time> {
        if self.tag.kind == Kind::Counter {
            return Ok(cells[at].window.start());
        }
        let (first, last) = (&cells[at.saturating_sub(1)], &cells[(at + 1).min(cells.len() - 1)]);
        let held = self.held_values(Window::new(first.window.start(), last.window.end()))?;
        let onset = start_of_greatest_run(held.iter().map(|(time, x)| beyond(*x) * time.seconds()));
        Ok(onset.map_or(cells[at].window, |onset| held[onset].0).start())
    }
}
