//! Compares an analog value, or a counter's rate, with its baseline.

use anyhow::Result;
use tagbridge_model::Tag;

use super::baseline::Baseline;
use super::describe::Describer;
use super::detect::{first_noisy_run, first_shift, flat_run, spikes};
use super::upsets::beyond_upsets;
use super::{Change, Compared, Sensitivity, Verdict, has_enough};
use crate::HistoryQuery;
use crate::calendar::SECOND;
use crate::diagnosis::cells::{Cell, Cells, step_at_least, step_at_most};
use crate::diagnosis::comparison::{Comparison, Selection};
use crate::diagnosis::running::total_millis;
use crate::query::BLOCK_MILLIS;

const MAX_WINDOW_BLOCKS: f64 = 100.0;
const MAX_BASELINE_BLOCKS: f64 = 10_000.0;
/// Blocks are widened until they hold this many samples, but not so far that fewer than `MIN_BLOCKS` remain.
const SAMPLES_IN_A_BLOCK: f64 = 5.0;
const MIN_BLOCKS: f64 = 8.0;
/// History keeps quarter-hour summaries of a tag that is sampled at least this often.
const SUMMARISED_INTERVAL: f64 = 3.0 * SECOND as f64;
/// A window with this many quarter hours is read from those summaries, and so is a baseline with twice as many.
const ENOUGH_SUMMARIES: i64 = 12;

fn block_width(window_millis: i64, baseline_millis: i64, sample_interval: Option<f64>) -> i64 {
    let shorter = window_millis.min(baseline_millis);
    let interval = sample_interval.unwrap_or(0.0);
    let with_samples = step_at_least(0.85 * SAMPLES_IN_A_BLOCK * interval)
        .min(step_at_most(shorter as f64 / MIN_BLOCKS).max(step_at_most(interval.min(shorter as f64 / 4.0))));
    let use_summaries = interval <= SUMMARISED_INTERVAL && shorter >= ENOUGH_SUMMARIES * BLOCK_MILLIS;
    let few_enough =
        (shorter as f64 / MAX_WINDOW_BLOCKS).max(window_millis as f64 / (7.0 * MAX_WINDOW_BLOCKS));
    step_at_least(few_enough).max(with_samples).max(if use_summaries { BLOCK_MILLIS } else { 0 })
}

fn departs(window: &[Cell], baseline: &Baseline) -> bool {
    first_shift(window, baseline).is_some()
        || first_noisy_run(window, baseline).is_some()
        || !spikes(window, baseline).is_empty()
        || flat_run(window, baseline).is_some()
        || beyond_upsets(window, baseline).is_some()
}

fn unchanged(window: &[Cell], baseline: &Baseline) -> Verdict {
    let distance = |level: &f64| (level - baseline.mean).abs();
    let furthest = window.iter().map(|block| block.mean).max_by(|a, b| distance(a).total_cmp(&distance(b)));
    Verdict::Unchanged(furthest.map(|furthest| Sensitivity {
        baseline_mean: baseline.mean,
        baseline_stddev: baseline.stddev,
        threshold: baseline.threshold,
        furthest,
    }))
}

impl HistoryQuery<'_> {
    pub(super) fn compare_numbers(
        &mut self,
        tag: &Tag,
        state: Option<&Tag>,
        comparison: &mut Comparison,
    ) -> Result<Compared> {
        let (time, coarse) = comparison.select(self, state, |query, time| {
            let cells = query.coarse_cells(tag, time.baseline, &time.baseline_spans)?;
            let good_millis = cells.good_millis();
            Ok((cells, good_millis))
        })?;
        let window = comparison.window;
        let (baseline_millis, selected_millis) = (coarse.good_millis(), total_millis(&time.window_spans));
        let width = match baseline_millis {
            0 => coarse.step,
            _ => block_width(selected_millis, baseline_millis, coarse.sample_interval()),
        };
        let width = width.max(step_at_least(window.millis() as f64 / MAX_BASELINE_BLOCKS));
        let observed = self.cells(tag, window, width, &time.window_spans)?;
        let verdict = match has_enough(baseline_millis, observed.good_millis(), selected_millis) {
            true => self.verdict(tag, &time, &coarse, &observed)?,
            false => Verdict::TooLittleData,
        };
        Ok(Compared { verdict, baseline_gaps: coarse.gaps, window_gaps: observed.gaps, baseline_millis })
    }

    fn verdict(&mut self, tag: &Tag, time: &Selection, coarse: &Cells, observed: &Cells) -> Result<Verdict> {
        let (window, coarse_blocks) = (observed.present(), coarse.present());
        let Some(with_data) = coarse.time_with_data().filter(|_| !window.is_empty()) else {
            return Ok(Verdict::TooLittleData);
        };
        let ratio = observed.good_millis() as f64 / coarse.good_millis() as f64;
        let resolution = coarse.resolution_beside(tag, observed);
        // Decoding a long baseline of a fast tag is costly, so that is done only if its summaries show a change.
        let is_fast = coarse.sample_interval().is_none_or(|interval| interval <= SUMMARISED_INTERVAL);
        if is_fast && observed.step < coarse.step && coarse_blocks.len() as i64 >= 2 * ENOUGH_SUMMARIES {
            let baseline = Baseline::new(&coarse_blocks, resolution, ratio);
            if !departs(&window, &baseline) {
                return Ok(unchanged(&window, &baseline));
            }
        }
        let width = observed.step.max(step_at_least(with_data.millis() as f64 / MAX_BASELINE_BLOCKS));
        let fine = (width != coarse.step).then(|| self.cells(tag, with_data, width, &time.baseline_spans));
        let fine = fine.transpose()?;
        let cells = fine.as_ref().unwrap_or(coarse);
        let blocks = cells.present();
        if blocks.is_empty() {
            return Ok(Verdict::TooLittleData);
        }
        let baseline = Baseline::new(&blocks, resolution, ratio);
        let sample_interval =
            [coarse, observed].iter().filter_map(|cells| cells.sample_interval()).reduce(f64::min);
        let mut describer = Describer {
            query: self,
            tag,
            spans: &time.window_spans,
            window: &window,
            block_millis: observed.step,
            sample_interval: sample_interval.unwrap_or(0.0),
            baseline: &baseline,
            digits: cells.digits.max(observed.digits),
        };
        let changes: Vec<Change> = describer.changes()?;
        Ok(if changes.is_empty() { unchanged(&window, &baseline) } else { Verdict::Changed(changes) })
    }
}
