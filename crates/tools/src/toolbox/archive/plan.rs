//! Finds the hours that may differ between history and the archive. It reads no samples.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;
use tagbridge_analysis::calendar::{DAY, HOUR};
use tagbridge_core::series::{Time, Window};
use tagbridge_model::Tag;

use super::read::mix;
use super::store::{NO_FILES, SentHour, SentStore};
use crate::Context;

const SERIES_PER_GROUP: u32 = 256;

/// Data that is newer than this is not sent, because it may not be on the site's own disk yet.
const HOLD_BACK_MILLIS: i64 = 3000;

#[derive(Clone, Copy, Debug)]
pub(super) struct PendingHour {
    /// Its `files` are those that history has now.
    pub sent: SentHour,
    /// Whether history's files have changed since the sent part was read, so that it must be compared.
    pub must_compare: bool,
    /// The hour can be sent up to this time, which is its end unless the hour is still in progress.
    pub ready_until: Time,
}

impl PendingHour {
    pub fn unsent(&self) -> Window {
        Window::new(self.sent.sent_until, self.ready_until.max(self.sent.sent_until))
    }
}

/// The tags that share files in the archive.
#[derive(Default)]
pub(super) struct Group<'a> {
    pub tags: Vec<&'a Tag>,
    /// Tags that were in this group until they took over the history of a tag in another. That group now has all their
    /// rows, so this group's batches remove them.
    pub moved_out: Vec<&'a Tag>,
}

/// The stored tags that may go to the archive, by group. A calculated tag has no samples of its own.
pub(super) fn groups<'a>(context: &Context<'a>) -> BTreeMap<u32, Group<'a>> {
    let (history, mut groups) = (context.history(), BTreeMap::<u32, Group>::new());
    for tag in context.visible_tags().filter(|tag| tag.server().is_some()) {
        let own = history.series_number(tag) / SERIES_PER_GROUP;
        groups.entry(own).or_default().tags.push(tag);
        let others = history.all_series_numbers(tag).into_iter().map(|series| series / SERIES_PER_GROUP);
        for other in others.filter(|other| *other != own) {
            groups.entry(other).or_default().moved_out.push(tag);
        }
    }
    groups
}

/// For each hour up to `until` that history has files for, returns a checksum of those files, the group's tags and the
/// setting `keep`. That setting is included because raising it makes samples readable again that were sent as an
/// `expired` gap, although no file changes.
pub(super) fn files_by_hour(context: &Context<'_>, tags: &[&Tag], until: Time) -> BTreeMap<Time, u64> {
    let (history, mut files) = (context.history(), BTreeMap::new());
    let members = tags.iter().fold(history.keep().as_secs(), |sum, tag| {
        sum.wrapping_add(mix(history.series_number(tag).into(), 1))
    });
    for extent in history.extents(tags) {
        // Whether an hour begins with a row depends on the millisecond before it, so an extent counts for that hour too.
        let start = extent.window.start().millis();
        let end = extent.window.end().min(until).millis();
        for hour in (start - start.rem_euclid(HOUR)..=end).step_by(HOUR as usize) {
            let sum = files.entry(Time::from_millis(hour)).or_insert(NO_FILES);
            *sum = sum.wrapping_add(mix(mix(members, extent.identity[0]), extent.identity[1]));
        }
    }
    files
}

/// Returns the hours that must be compared or sent, in order of day, group and hour.
pub(super) fn pending_hours(context: &Context<'_>, store: &SentStore) -> Result<VecDeque<PendingHour>> {
    let mut pending = Vec::new();
    for (group, Group { tags, .. }) in groups(context) {
        let ready_until =
            context.complete_until(tags.iter().copied()).min(context.now.plus_millis(-HOLD_BACK_MILLIS));
        let sent = store.hours_of(group)?;
        let mut files: BTreeMap<Time, u64> = sent.keys().map(|start| (*start, NO_FILES)).collect();
        files.extend(files_by_hour(context, &tags, ready_until));
        pending.extend(files.into_iter().filter_map(|(start, files)| {
            let known = sent.get(&start).copied();
            let nothing_sent = SentHour { group, start, sent_until: start, checksum: 0, files };
            let sent = known.map_or(nothing_sent, |known| SentHour { files, ..known });
            let must_compare = known.is_some_and(|known| known.files != files && known.sent_until > start);
            let hour = PendingHour {
                sent,
                must_compare,
                ready_until: ready_until.min(sent.end()).max(sent.sent_until),
            };
            (must_compare || !hour.unsent().is_empty()).then_some(hour)
        }));
    }
    pending.sort_by_key(|hour| (hour.sent.start.millis().div_euclid(DAY), hour.sent.group, hour.sent.start));
    Ok(pending.into())
}

/// Removes the hours that a batch has delivered from the front of the round.
pub(super) fn advance(round: &mut VecDeque<PendingHour>, delivered: &[SentHour]) {
    for hour in delivered {
        if let Some(front) =
            round.front_mut().filter(|front| (front.sent.group, front.sent.start) == (hour.group, hour.start))
        {
            front.sent = *hour;
            if front.unsent().is_empty() {
                round.pop_front();
            }
        }
    }
}
