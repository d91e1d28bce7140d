//! A tag's value at one moment, and how far back its history goes, whether it is stored or calculated.

use tagbridge_analysis::calendar::{DAY, HOUR, MINUTE};
use tagbridge_analysis::{HistoryQuery, WorkBudget};
use tagbridge_core::series::{Gap, GapReason, Sample, Time, Walker, Window};
use tagbridge_history::{InForce, Reader};
use tagbridge_model::Tag;

use super::Context;
use crate::error::{ToolError, query_error};
use crate::output::tag_list;

/// Keeps the last sample or gap of a walk through history, and the time at which it began.
struct LastValue {
    in_force: InForce,
    since: Time,
}

impl Walker for LastValue {
    fn hold(&mut self, sample: &Sample, during: Window) {
        *self = LastValue { in_force: InForce::Sample(sample.clone()), since: during.start() };
    }

    fn gap(&mut self, gap: Gap) {
        let in_force = InForce::Gap { reason: gap.reason, since: None };
        if self.in_force != in_force {
            *self = LastValue { in_force, since: gap.window.start() };
        }
    }
}

/// Walks history. For the time after the tag's watermark, which history does not cover yet, it uses the tag's latest
/// value.
fn walk_to_present(
    reader: &mut Reader,
    tag: &Tag,
    now: Time,
    window: Window,
    walker: &mut dyn Walker,
) -> anyhow::Result<()> {
    let stored_until = reader.complete_until([tag]).min(now).clamp(window.start(), window.end());
    if window.start() < stored_until {
        reader.walk(tag, Window::new(window.start(), stored_until), walker)?;
    }
    if stored_until == window.end() {
        return Ok(());
    }
    let (latest, mut from) = (reader.current(tag)?, stored_until);
    // Until the latest sample arrived, the last stored one still held.
    if let InForce::Sample(Sample { time, .. }) = latest
        && from < time
        && time < window.end()
        && let InForce::Sample(earlier) = reader.at(tag, from.plus_millis(-1))?
    {
        walker.hold(&earlier, Window::new(from, time));
        from = time;
    }
    let window = Window::new(from, window.end());
    match latest {
        InForce::Sample(sample) => walker.hold(&Sample { time: from, ..sample }, window),
        InForce::Gap { reason, .. } => walker.gap(Gap { window, reason }),
    }
    Ok(())
}

impl Context<'_> {
    /// Returns the sample or gap that holds at `at`. For a calculated tag, the time in the result is not meaningful:
    /// use [`Context::last_change`].
    pub fn in_force(&mut self, tag: &Tag, at: Time) -> Result<InForce, ToolError> {
        Ok(match tag.formula() {
            Some(_) => self.last_value(tag, at, 0)?.in_force,
            None if at >= self.now => self.reader.current(tag)?,
            None => self.reader.at(tag, at)?,
        })
    }

    /// When a calculated tag took the value that it has at `at`, if that was within the day before.
    pub fn last_change(&mut self, tag: &Tag, at: Time) -> Result<Option<Time>, ToolError> {
        for look_back in [MINUTE, HOUR, DAY] {
            let since = self.last_value(tag, at, look_back)?.since;
            if since > at.plus_millis(-look_back) {
                return Ok(Some(since));
            }
        }
        Ok(None)
    }

    fn last_value(&mut self, tag: &Tag, at: Time, look_back: i64) -> Result<LastValue, ToolError> {
        let Context { model, reader, visible, now, .. } = self;
        let walk =
            |tag: &Tag, window, walker: &mut dyn Walker| walk_to_present(reader, tag, *now, window, walker);
        let mut query = HistoryQuery::new(model, *now, |asset| visible.contains(asset), walk);
        query.work = WorkBudget::ONE_CALL;
        let window = Window::new(at.plus_millis(-look_back), at.plus_millis(1));
        let in_force = InForce::Gap { reason: GapReason::NotCollected, since: None };
        let mut last = LastValue { in_force, since: window.start() };
        query.walk(tag, window, &mut last).map_err(query_error)?;
        Ok(last)
    }

    /// Returns the time at which the tag's history begins. For a calculated tag, that is the time from which all its
    /// inputs have history.
    pub fn history_from(&mut self, tag: &Tag) -> Result<Option<Time>, ToolError> {
        if tag.formula().is_none() {
            return Ok(self.reader.history_from(tag)?);
        }
        if !self.sees_inputs_of(tag) {
            return Ok(None);
        }
        let mut latest = None;
        for input in
            tag.inputs().iter().map(|input| self.model.tag(*input)).filter(|input| input.formula().is_none())
        {
            let Some(from) = self.reader.history_from(input)? else { return Ok(None) };
            latest = latest.max(Some(from));
        }
        Ok(latest)
    }

    /// Whether the caller may see every tag that this one is calculated from.
    pub fn sees_inputs_of(&self, tag: &Tag) -> bool {
        tag.inputs().iter().all(|input| self.sees(self.model.tag(*input).asset))
    }

    /// Explains why a calculated tag has no value, if its formula or that of an input conflicts with what a server has
    /// published.
    pub fn formula_conflict(&self, tag: &Tag) -> Option<String> {
        let inputs = tag.inputs().iter().map(|input| self.model.tag(*input));
        let conflict = std::iter::once(tag).chain(inputs).find_map(Tag::formula_conflict);
        conflict.filter(|_| self.sees_inputs_of(tag))
    }

    /// Says why any calculated tags among these have no values for this caller.
    pub fn notes_on_calculated_tags(&self, tags: &[&Tag]) -> Vec<String> {
        let hidden: Vec<&Tag> = tags.iter().copied().filter(|tag| !self.sees_inputs_of(tag)).collect();
        let on_hidden = (!hidden.is_empty()).then(|| {
            format!(
                "The values of {} are calculated from data that you may not see, so they are unknown.",
                tag_list(&hidden)
            )
        });
        on_hidden.into_iter().chain(tags.iter().find_map(|tag| self.formula_conflict(tag))).collect()
    }
}
