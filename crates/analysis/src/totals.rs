//! A tag's statistics for several periods, optionally over only the time in which a condition holds.

use anyhow::Result;
use tagbridge_core::series::Window;
use tagbridge_model::{Condition, Kind, Tag};

use crate::query::push_step;
use crate::steps::StepReader;
use crate::tally::Tallier;
use crate::{CounterTotal, Digits, HistoryQuery, Part, Step, Tally};

/// A condition is applied this many steps at a time, so that one that changes every second needs little memory.
const BATCH_STEPS: usize = 20_000;

/// Each list has an entry for each period.
pub struct Totals {
    pub tallies: Vec<Tally>,
    /// Only a counter has these.
    pub counts: Option<Vec<CounterTotal>>,
    /// The time in which the condition did not hold.
    pub excluded_millis: Vec<i64>,
    pub digits: Digits,
}

/// Keeps the latest condition's steps if they fit one batch, since the tags of an asset share their condition.
#[derive(Default)]
pub struct ConditionCache(Option<(Condition, Window, Vec<Step<bool>>)>);

impl HistoryQuery<'_> {
    /// `periods` must be in time order, and must not overlap.
    pub fn totals(
        &mut self,
        tag: &Tag,
        periods: &[Window],
        only_while: Option<(&Condition, &mut ConditionCache)>,
    ) -> Result<Totals> {
        let mut totals = Totals {
            tallies: vec![Tally::default(); periods.len()],
            counts: (tag.kind == Kind::Counter).then(|| vec![CounterTotal::default(); periods.len()]),
            excluded_millis: vec![0; periods.len()],
            digits: Digits::default(),
        };
        let whole = Part::whole(periods.iter().copied());
        let (Some((condition, cache)), Some(span)) = (only_while, Part::span(&whole)) else {
            self.add_parts(tag, &whole, &mut totals)?;
            return Ok(totals);
        };
        let is_cached = |(known, window, _): &&(Condition, Window, _)| (known, *window) == (condition, span);
        if let Some((.., steps)) = cache.0.as_ref().filter(is_cached) {
            self.add_while(tag, &whole, steps, &mut totals)?;
            return Ok(totals);
        }
        let (mut states, mut batch) = (StepReader::states(self.model.tag(condition.tag), span), Vec::new());
        while let Some(Step { window, value }) = states.next(self)? {
            push_step(&mut batch, window, value.map(|state| condition.allows(&state)));
            if batch.len() > BATCH_STEPS {
                // The last step stays, because the next may extend it.
                self.add_while(tag, &whole, &batch[..BATCH_STEPS], &mut totals)?;
                batch.drain(..BATCH_STEPS);
            }
        }
        self.add_while(tag, &whole, &batch, &mut totals)?;
        if batch.first().is_some_and(|first| first.window.start() == span.start()) {
            cache.0 = Some((condition.clone(), span, batch));
        }
        Ok(totals)
    }

    fn add_while(
        &mut self,
        tag: &Tag,
        whole: &[Part],
        holds: &[Step<bool>],
        totals: &mut Totals,
    ) -> Result<()> {
        for part in Part::only_while(whole, holds, false) {
            totals.excluded_millis[part.period] += part.window.millis();
        }
        self.add_parts(tag, &Part::only_while(whole, holds, true), totals)
    }

    /// `parts` must come after all that were added before.
    fn add_parts(&mut self, tag: &Tag, parts: &[Part], totals: &mut Totals) -> Result<()> {
        let Some(span) = Part::span(parts) else { return Ok(()) };
        let mut walker = Tallier::new(Some(tag), parts, 0);
        // Statistics list no gaps, so few need to be kept.
        (walker.takes_hours, walker.max_gaps) = (self.uses_hours(), 100);
        (walker.tallies.periods, walker.tallies.digits) =
            (std::mem::take(&mut totals.tallies), totals.digits);
        self.walk(tag, span, &mut walker)?;
        (totals.tallies, totals.digits) = (walker.tallies.periods, walker.tallies.digits);
        if let Some(counts) = &mut totals.counts {
            let more = self.counted(tag, parts, counts.len())?;
            counts.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::in_memory::{MemoryHistory, between, series};

    #[test]
    fn a_tally_lists_a_bounded_number_of_gaps_and_knows_their_whole_length() {
        let mut history = MemoryHistory::new(&[("flow", "")]);
        let every_other =
            |second: u32| (f64::from(second), if second.is_multiple_of(2) { f64::NAN } else { 1.0 });
        history.samples.insert("flow", series((0..20_000).map(every_other)));
        let parts = Part::whole([between(0.0, 20_000.0)]);
        let gaps = history.query().tally(history.tag("flow"), &parts, 1).unwrap().gaps;
        assert_eq!((gaps.len() < 5000, gaps.millis()), (true, 10_000_000));
    }

    #[test]
    fn a_condition_with_more_steps_than_a_batch_gives_the_same_totals_every_time() {
        let mut history = MemoryHistory::new(&[("count", "kind = 'counter'"), ("on", "kind = 'state'")]);
        // The counter rises by 1 in each second. The condition holds in the odd ones.
        history
            .samples
            .insert("count", series((0..50_000).map(|second| (f64::from(second), f64::from(second)))));
        history
            .samples
            .insert("on", series((0..50_000).map(|second| (f64::from(second), f64::from(second % 2)))));
        let (condition, mut cache) =
            (Condition { tag: history.tag("on").ix, states: ["1".into()].into() }, ConditionCache::default());
        for seconds in [25_000, 25_000, 100, 100] {
            let periods = [0.0, 1.0].map(|n| between(n * f64::from(seconds), (n + 1.0) * f64::from(seconds)));
            let totals = history
                .query()
                .totals(history.tag("count"), &periods, Some((&condition, &mut cache)))
                .unwrap();
            let half = i64::from(seconds) * 500;
            assert_eq!(totals.excluded_millis, [half; 2]);
            assert!(totals.tallies.iter().all(|tally| tally.summary.good_millis == half));
            assert!(
                totals.counts.unwrap().iter().all(|count| count.total.number() == f64::from(seconds / 2))
            );
        }
    }
}
