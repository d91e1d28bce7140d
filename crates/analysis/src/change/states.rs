//! Finds a state or text that is new, or that takes far more of the time than it did in the baseline.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use tagbridge_core::series::{Gap, Gaps, Time, Window};
use tagbridge_model::{Kind, Tag};

use super::{Change, ChangeKind, Compared, Evidence, Verdict, has_enough};
use crate::diagnosis::Comparison;
use crate::{HistoryQuery, Step};

/// A state that occurred in the baseline must gain this share of the time.
const MIN_GAIN: f64 = 0.15;
/// It must also gain this many times what chance gives, or last this many times as long as it ever did.
const BEYOND_CHANCE: f64 = 6.0;
/// No more different values are followed in one window. A tag with more holds identifiers, such as serial numbers.
const MAX_STATES: usize = 4096;

/// The periods that a tag spent in one state during one window. Lengths are shares of the window's good time.
struct StatePeriods {
    count: usize,
    share: f64,
    squares: f64,
    first: Time,
    longest: (f64, Time),
}

impl HistoryQuery<'_> {
    /// The periods of the first [`MAX_STATES`] states of the window, and its gaps.
    fn periods_in_states(
        &mut self,
        tag: &Tag,
        window: Window,
    ) -> Result<(IndexMap<Arc<str>, StatePeriods>, Gaps)> {
        let (mut states, mut gaps) = (IndexMap::<Arc<str>, StatePeriods>::new(), Gaps::default());
        let name = |value: &_| Some(Arc::<str>::from(tag.state_name(value)));
        self.each_step(tag, window, name, |Step { window, value }| match value {
            Err(reason) => gaps.push_bounded(Gap { window, reason }),
            Ok(state) if states.len() >= MAX_STATES && !states.contains_key(&state) => {}
            Ok(state) => {
                let (length, start) = (window.millis() as f64, window.start());
                let none =
                    StatePeriods { count: 0, share: 0.0, squares: 0.0, first: start, longest: (0.0, start) };
                let periods = states.entry(state).or_insert(none);
                periods.count += 1;
                periods.share += length;
                periods.squares += length * length;
                if length > periods.longest.0 {
                    periods.longest = (length, start);
                }
            }
        })?;
        let good_millis = (window.millis() - gaps.millis()) as f64;
        for periods in states.values_mut() {
            periods.share /= good_millis;
            periods.squares /= good_millis * good_millis;
            periods.longest.0 /= good_millis;
        }
        Ok((states, gaps))
    }

    pub(super) fn compare_states(&mut self, tag: &Tag, comparison: &Comparison) -> Result<Compared> {
        let (before, baseline_gaps) = self.periods_in_states(tag, comparison.baseline)?;
        let (after, window_gaps) = self.periods_in_states(tag, comparison.window)?;
        let baseline_millis = comparison.baseline.millis() - baseline_gaps.millis();
        let window_millis = comparison.window.millis() - window_gaps.millis();
        let compared = |verdict| Ok(Compared { verdict, baseline_gaps, window_gaps, baseline_millis });
        let commonest = before.iter().max_by(|a, b| a.1.share.total_cmp(&b.1.share));
        let is_enough = has_enough(baseline_millis, window_millis, comparison.window.millis());
        let Some((commonest, _)) = commonest.filter(|_| is_enough) else {
            return compared(Verdict::TooLittleData);
        };
        // A text that keeps taking new values, such as a batch number, is expected to go on doing so.
        let always_new =
            tag.kind == Kind::Text && before.len() > 2 && before.values().all(|periods| periods.count == 1);
        let window_ratio = window_millis as f64 / baseline_millis as f64;

        let gained = after.iter().filter(|_| !always_new).filter_map(|(state, now)| {
            let (share, onset, min_score) = match before.get(state) {
                None if before.len() >= MAX_STATES => return None,
                None => (0.0, now.first, 5.0),
                Some(then) => {
                    let gain = now.share - then.share;
                    let more = gain > BEYOND_CHANCE * (then.squares / window_ratio.min(1.0)).sqrt();
                    let stuck = now.longest.0 * window_ratio > BEYOND_CHANCE * then.longest.0;
                    (gain > MIN_GAIN && (more || stuck)).then_some(())?;
                    (then.share, if stuck { now.longest.1 } else { now.first }, 3.0)
                }
            };
            let shares = [share, now.share];
            let evidence =
                Evidence::States { baseline: Arc::clone(commonest), observed: Arc::clone(state), shares };
            let score = min_score + 15.0 * (now.share - share);
            Some(Change::new(ChangeKind::State, evidence, onset, score))
        });
        let change = gained.rev().max_by(|a, b| a.score.total_cmp(&b.score));
        compared(change.map_or(Verdict::Unchanged(None), |change| Verdict::Changed(vec![change])))
    }
}
