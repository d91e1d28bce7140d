//! Calculates the hourly summaries that outlive a tag's samples, by the same arithmetic as any answer.

use anyhow::Result;
use tagbridge_core::series::{BlockSummary, Gap, HourCount, HourSummary, Sample, Value, Walker, Window};
use tagbridge_model::{Kind, Tag};

use crate::{CounterTotal, HistoryQuery, Part};

/// A state tag with more values than this in one hour has no summary for that hour.
const MAX_STATES_AN_HOUR: usize = 64;

impl HistoryQuery<'_> {
    /// A summary for each of `hours` that has any good time. They are in order and adjoin.
    pub fn summarise_hours(&mut self, tag: &Tag, hours: &[Window]) -> Result<Vec<HourSummary>> {
        let parts = Part::whole(hours.iter().copied());
        let Some(span) = Part::span(&parts) else { return Ok(Vec::new()) };
        let tallies = self.tally(tag, &parts, hours.len())?.periods;
        if tallies.iter().all(|tally| tally.summary.good_millis == 0) {
            return Ok(Vec::new());
        }
        let is_state = tag.kind == Kind::State;
        let mut values = HourValues { parts: &parts, is_state, hours: vec![Vec::new(); hours.len()] };
        if is_state || tag.kind == Kind::Counter {
            self.walk(tag, span, &mut values)?;
        }
        let totals =
            (tag.kind == Kind::Counter).then(|| self.counted(tag, &parts, hours.len())).transpose()?;

        let mut summaries = Vec::new();
        for (at, (tally, values)) in tallies.into_iter().zip(values.hours).enumerate() {
            if tally.summary.good_millis == 0 || values.len() > MAX_STATES_AN_HOUR {
                continue;
            }
            let count = totals.as_ref().and_then(|totals| {
                let CounterTotal { total, across_gaps, wraps, resets } = totals[at];
                let last = values.last()?.0.decimal()?;
                Some(HourCount {
                    total: total.number(),
                    across_gaps: across_gaps.number(),
                    wraps,
                    resets,
                    last,
                })
            });
            let states = if is_state { values } else { Vec::new() };
            summaries.push(HourSummary { window: hours[at], summary: tally.summary, count, states });
        }
        Ok(summaries)
    }
}

/// Collects values for each hour. For a state tag it keeps each value with its milliseconds, and for a counter only the
/// last value.
struct HourValues<'a> {
    parts: &'a [Part],
    is_state: bool,
    hours: Vec<Vec<(Value, i64)>>,
}

impl Walker for HourValues<'_> {
    fn block(&mut self, block: &BlockSummary) -> bool {
        let is_in_one_hour =
            || Part::ending_after(self.parts, block.window.start())[0].window.covers(block.window);
        let is_enough = block.summary.is_flat() || !self.is_state && is_in_one_hour();
        if is_enough {
            self.hold(&block.last, block.window);
        }
        is_enough
    }

    fn hold(&mut self, sample: &Sample, during: Window) {
        let Some(value) = sample.good_value() else { return };
        for part in Part::ending_after(self.parts, during.start()) {
            let Some(shared) = part.window.overlap(during) else { break };
            let values = &mut self.hours[part.period];
            if !self.is_state {
                values.clear();
            }
            match values.iter().position(|(known, _)| known == value) {
                Some(at) => values[at].1 += shared.millis(),
                None if values.len() <= MAX_STATES_AN_HOUR => values.push((value.clone(), shared.millis())),
                None => {}
            }
        }
    }

    fn gap(&mut self, _: Gap) {}
}
