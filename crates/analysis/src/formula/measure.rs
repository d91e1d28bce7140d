//! Calculates measures for a list of periods, optionally under a condition and by group.

use anyhow::Result;
use tagbridge_core::series::{Time, Window};

use super::batch::Batch;
use super::evaluator::Evaluator;
use super::plan::Plan;
use super::request::{MeasureRequest, Measurements};
use crate::HistoryQuery;
use crate::calendar::{HOUR, round_down};
use crate::query::BLOCK_MILLIS;

/// Periods are taken in batches of about this many accumulators, which take some 3 MB.
const BATCH_ACCUMULATORS: usize = 20_000;
/// The work for this much time at the start shows whether the rest is worth several threads.
const TRIAL_MILLIS: i64 = 4 * HOUR;

impl HistoryQuery<'_> {
    pub fn measure(&mut self, request: MeasureRequest) -> Result<Measurements> {
        let start = request.periods.first().map_or(Time::MAX, |first| first.start());
        let plan = Plan::of(request.measures, self, start);
        // Groups and percentiles take too much memory to be held by several threads.
        let may_divide =
            request.group_by.is_none() && plan.series.iter().all(|series| !series.needs.distribution);
        let mut evaluator = Evaluator::new(self);
        let mut result = Measurements { needing_samples: plan.needing_samples.clone(), ..Default::default() };
        let size = (BATCH_ACCUMULATORS / plan.series.len().max(1)).clamp(1, 2048);
        for first in (0..request.periods.len()).step_by(size) {
            let new_batch = || Batch::new(request, &plan, first..request.periods.len().min(first + size));
            let mut batch = new_batch();
            batch.result = result;
            let (span, samples_from) = (batch.span(), evaluator.query.summaries_until);
            let mut slices = vec![span];
            if may_divide && samples_from <= span.start() && span.millis() > 2 * TRIAL_MILLIS {
                let from = round_down(span.start().plus_millis(TRIAL_MILLIS), BLOCK_MILLIS);
                let spent = evaluator.query.work.spent();
                batch.add(&mut evaluator, Window::new(span.start(), from))?;
                let steps = (evaluator.query.work.spent() - spent) * (span.millis() / TRIAL_MILLIS) as u64;
                slices = equal_slices(Window::new(from, span.end()), evaluator.query.threads_for(steps));
            }
            if let [only] = slices[..] {
                batch.add(&mut evaluator, only)?;
            } else {
                let later = evaluator.query.in_threads(&slices, |query, slice| {
                    let (mut evaluator, mut batch) = (Evaluator::new(query), new_batch());
                    batch.add_leaving_rows_open(&mut evaluator, *slice)?;
                    Ok((batch, evaluator.precision))
                })?;
                for (later, precision) in later {
                    for (tag, seen) in precision {
                        evaluator.precision.entry(tag).or_default().merge(seen);
                    }
                    batch.merge(later);
                }
                batch.close_rows(&evaluator, span.end());
            }
            result = batch.result;
        }
        Ok(result)
    }
}

/// Divides `window` into `count` slices of about equal length, which cut no stored block. `window` begins at the start
/// of a block.
fn equal_slices(window: Window, count: usize) -> Vec<Window> {
    let length = |slices: usize| window.millis() / count as i64 * slices as i64;
    let end = |slice: usize| match slice == count {
        true => window.end(),
        false => round_down(window.start().plus_millis(length(slice)), BLOCK_MILLIS),
    };
    (0..count).map(|slice| Window::new(end(slice), end(slice + 1))).collect()
}
