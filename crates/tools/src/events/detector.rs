//! Finds excursions and state changes, one window at a time, with the same queries that the tools use.

use std::cell::LazyCell;
use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use tagbridge_analysis::calendar::{DAY, SECOND};
use tagbridge_analysis::{Excursion, HistoryQuery, is_watched};
use tagbridge_core::clock::ClockStep;
use tagbridge_core::series::{Time, Window};
use tagbridge_history::renames::Renames;
use tagbridge_model::{Kind, Model, Tag};

use super::saved_map::SavedMap;
use super::throttle::PassEvents;
use super::{Event, EventData, ExcursionSoFar, Subject};
use crate::output::unit_of;

/// A state with a reason is raised this much later, since controllers often write the reason late.
const WAIT_FOR_REASON: i64 = 5 * SECOND;
/// The longest window that the tools take.
const WEEK: i64 = 7 * DAY;

/// An excursion that has started and not ended.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenExcursion {
    subject: Subject,
    // The stored name of this field must not change.
    #[serde(rename = "passed")]
    so_far: ExcursionSoFar,
    was_raised: bool,
}

#[derive(Default)]
pub(super) struct Detector {
    /// The key is the asset id, the tag name, and whether the excursion is past a low limit.
    pub open: SavedMap<(Arc<str>, Arc<str>, bool), OpenExcursion>,
    /// Each state tag's last known state, if it has had one. History gives it again after a restart.
    states: HashMap<(Arc<str>, Arc<str>), Option<String>>,
}

/// A tag that is the `reason_tag` of another raises no events of its own. Its value appears in the other tag's events.
fn has_state_events(model: &Model, tag: &Tag) -> bool {
    tag.kind == Kind::State && !model.gives_reasons(tag)
}

pub(super) fn raises_events(tag: &Tag) -> bool {
    tag.kind == Kind::State || is_watched(tag)
}

fn subject(model: &Model, tag: &Tag, others: impl Iterator<Item = tagbridge_model::TagIx>) -> Subject {
    let named = others.map(|other| model.tag(other)).chain([tag]);
    let others = named.flat_map(|named| named.inputs().iter().map(|input| model.tag(*input)).chain([named]));
    let others = others.filter(|other| other.asset != tag.asset);
    Subject::Asset {
        id: tag.asset_id.to_string(),
        through: others.map(|other| other.asset_id.to_string()).collect(),
    }
}

fn so_far(tag: &Tag, excursion: &Excursion) -> ExcursionSoFar {
    ExcursionSoFar {
        tag: tag.name.to_string(),
        unit: unit_of(tag),
        level: excursion.level,
        limit: excursion.limit,
        start: excursion.window.start(),
        peak: excursion.peak.clone(),
        levels: Vec::new(),
    }
}

/// The excursion on one side that is under way at `time`, as the tools give it for the window.
fn excursion_at(
    query: &mut HistoryQuery,
    tag: &Tag,
    is_low: bool,
    time: Time,
    window: Window,
) -> Result<Option<Excursion>> {
    let window = Window::new(window.start().max(window.end().plus_millis(-WEEK)), window.end());
    let is_it =
        |found: &Excursion| found.level.is_low() == is_low && found.window.contains(time.max(window.start()));
    let mut wanted = None;
    query.each_excursion(tag, window, &mut |found| {
        if is_it(&found) {
            wanted = Some(found);
        }
    })?;
    Ok(wanted)
}

impl Detector {
    /// Corrects the start of each open excursion after the system clock has stepped.
    pub fn follow_step(&mut self, step: ClockStep) {
        for (key, mut open) in Vec::from_iter(self.open.remove_if(|_, _| true)) {
            open.so_far.start = step.corrected(open.so_far.start);
            self.open.set(key, Some(open));
        }
    }

    /// Raises the events of one window. It must begin where the previous call's window ended.
    pub fn watch(
        &mut self,
        model: &Model,
        query: &mut HistoryQuery,
        window: Window,
        pass: &mut PassEvents,
    ) -> Result<()> {
        // A reload may have renamed a tag or its asset, or taken away the tag or its limits.
        let is_gone = |(id, name, _): &(Arc<str>, Arc<str>, bool), _: &OpenExcursion| {
            !model.lookup(id, name).is_some_and(|tag| is_watched(tag) && tag.asset_id == *id)
        };
        for ((id, name, is_low), mut open) in Vec::from_iter(self.open.remove_if(is_gone)) {
            open.subject.rename(&Renames::of(model));
            let was_called = |(former_id, former_name): (&str, &str)| {
                former_id.eq_ignore_ascii_case(&id) && former_name.eq_ignore_ascii_case(&name)
            };
            match model.tags().iter().find(|tag| is_watched(tag) && model.former_names(tag).any(was_called)) {
                Some(tag) => self.open.set((tag.asset_id.clone(), tag.name.clone(), is_low), Some(open)),
                None => {
                    let what = EventData::ExcursionEnded(open.so_far);
                    let event = Event { time: window.start(), subject: open.subject, what };
                    pass.raise_or_count(event, open.was_raised);
                }
            }
        }
        let with_open =
            HashSet::from_iter(self.open.keys().filter_map(|(id, name, _)| Some(model.lookup(id, name)?.ix)));
        for tag in model.tags() {
            if is_watched(tag) {
                let found = query.excursions(tag, window)?.found;
                if !found.is_empty() || with_open.contains(&tag.ix) {
                    self.watch_excursions(model, query, tag, window, &found, pass)?;
                }
            }
            if has_state_events(model, tag) {
                self.watch_states(model, query, tag, window, pass)?;
            }
        }
        Ok(())
    }

    fn watch_excursions(
        &mut self,
        model: &Model,
        query: &mut HistoryQuery,
        tag: &Tag,
        window: Window,
        found: &[Excursion],
        pass: &mut PassEvents,
    ) -> Result<()> {
        let subject =
            LazyCell::new(|| subject(model, tag, tag.limits.iter().flat_map(|limits| limits.references())));
        let event = |time, what| Event { time, subject: subject.clone(), what };
        for is_low in [false, true] {
            let key = (tag.asset_id.clone(), tag.name.clone(), is_low);
            let mut still_open = None;
            let mut found = found.iter().filter(|found| found.level.is_low() == is_low).peekable();
            if let Some(mut open) = self.open.get(&key).cloned() {
                // The excursion's start reveals something about the assets that its limits depended on at that time. So
                // those assets stay in its subject, even if a reload has changed the limits.
                open.subject.join(&subject);
                let event = |time, what| Event { time, subject: open.subject.clone(), what };
                let continued = found.next_if(|found| found.began_before);
                match continued.filter(|found| found.continues_after) {
                    Some(now) => {
                        if now.level.is_outer() && !open.so_far.level.is_outer() {
                            open.so_far = ExcursionSoFar { start: open.so_far.start, ..so_far(tag, now) };
                            let worsened =
                                event(window.end(), EventData::ExcursionWorsened(open.so_far.clone()));
                            pass.raise_or_count(worsened, open.was_raised);
                        }
                        still_open = Some(open);
                    }
                    None => {
                        let start = open.so_far.start;
                        let end = continued.map_or(window.start(), |last| last.window.end());
                        let whole = excursion_at(query, tag, is_low, start, Window::new(start, end))?;
                        let ended = whole.as_ref().map_or(open.so_far, |whole| ExcursionSoFar {
                            start,
                            levels: whole.levels.clone(),
                            ..so_far(tag, whole)
                        });
                        let end = whole.map_or(end, |whole| whole.window.end());
                        pass.raise_or_count(event(end, EventData::ExcursionEnded(ended)), open.was_raised);
                    }
                }
            }
            for new in found {
                // The excursion may have begun in an earlier window and only now lasted for its delay, or it may have
                // begun before the watcher started.
                let mut whole = new.clone();
                let delay = tag.limits.as_ref().map(|limits| limits.delay).unwrap_or_default();
                for from in [(window.start() - delay).plus_millis(-1), Time::MIN] {
                    if whole.began_before {
                        let longer = Window::new(from, new.window.end());
                        whole = excursion_at(query, tag, is_low, window.start(), longer)?.unwrap_or(whole);
                    }
                }
                let so_far = so_far(tag, &whole);
                let was_raised = pass.offer(event(so_far.start, EventData::ExcursionStarted(so_far.clone())));
                if new.continues_after {
                    still_open = Some(OpenExcursion { subject: subject.clone(), so_far, was_raised });
                } else {
                    let ended = EventData::ExcursionEnded(ExcursionSoFar { levels: whole.levels, ..so_far });
                    pass.raise_or_count(event(new.window.end(), ended), was_raised);
                }
            }
            self.open.set(key, still_open);
        }
        Ok(())
    }

    fn watch_states(
        &mut self,
        model: &Model,
        query: &mut HistoryQuery,
        tag: &Tag,
        window: Window,
        pass: &mut PassEvents,
    ) -> Result<()> {
        let wait = if tag.reason_tag.is_some() { WAIT_FOR_REASON } else { 0 };
        let window = Window::new(window.start().plus_millis(-wait), window.end().plus_millis(-wait));
        let name = |value: &_| Some(tag.state_name(value).into_owned());
        let last = match self.states.entry((tag.asset_id.clone(), tag.name.clone())) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(unknown) => {
                let before =
                    query.steps(tag, Window::new(window.start().plus_millis(-DAY), window.start()), name)?;
                unknown.insert(before.into_iter().rev().find_map(|step| step.value.ok()))
            }
        };
        // One more millisecond shows whether a gap came just before the window.
        let steps = query.steps(tag, Window::new(window.start().plus_millis(-1), window.end()), name)?;
        let mut segments = None;
        for (n, step) in steps.iter().enumerate() {
            let Ok(to) = &step.value else { continue };
            // The first step began before the window, so it differs from the last state only if the model has renamed
            // that state.
            let Some(from) = last.replace(to.clone()).filter(|from| n > 0 && from != to) else { continue };
            let time = step.window.start();
            if segments.is_none() && tag.reason_tag.is_some() {
                segments = Some(query.timeline(tag, window)?.0);
            }
            let segment = segments
                .as_ref()
                .and_then(|all| all.get(all.partition_point(|segment| segment.window.end() <= time)));
            let reason = segment.and_then(|segment| segment.reason.as_deref().map(String::from));
            let what = EventData::StateChanged {
                tag: tag.name.to_string(),
                from,
                to: to.clone(),
                reason,
                after_gap: steps[n - 1].value.is_err(),
            };
            pass.offer(Event { time, subject: subject(model, tag, tag.reason_tag.into_iter()), what });
        }
        Ok(())
    }
}
