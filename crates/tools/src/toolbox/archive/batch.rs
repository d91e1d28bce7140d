//! Makes the next batch of a round. A round is one pass over all the hours that may differ between history and the
//! archive.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use serde_json::json;
use tagbridge_analysis::calendar::DAY;
use tagbridge_archive::protocol::{Batch, HistoryBatch};
use tagbridge_archive::{TagName, gaps, samples};
use tagbridge_core::series::{Gaps, Sample, Window};
use tagbridge_model::Tag;

use super::plan::{self, Group, PendingHour};
use super::read::{Rows, read};
use super::store::{NO_FILES, SentHour, SentStore, UNKNOWN_FILES};
use super::{Contents, PreparedBatch, former_names, tag_file};
use crate::Context;

/// The limit on a batch's [`Rows::size`], which is about its number of samples. The site holds one batch in memory.
const MAX_BATCH_SIZE: usize = 500_000;

/// After comparing hours for this long, the site answers that the relay should ask again.
const COMPARE_FOR: Duration = Duration::from_secs(2);

/// Begins a round if there is none. Returns `None` if the round is over, or if the time for comparing has run out.
pub(super) fn next(
    context: &mut Context<'_>,
    store: &SentStore,
    round: &mut Option<VecDeque<PendingHour>>,
) -> Result<Option<PreparedBatch>> {
    let round = match round {
        Some(round) => round,
        None => {
            tag_file::record(context, store)?;
            round.insert(plan::pending_hours(context, store)?)
        }
    };
    if let Some(file) = tag_file::next(context, store)? {
        return Ok(Some(PreparedBatch {
            audit_arguments: json!({ "tags_since": file.since.timestamp() }),
            batch: Batch::Tags { since: file.since, file: file.bytes },
            contents: Contents::TagFile(file.id),
            assets: file.assets,
        }));
    }
    let (groups, began, mut unchanged) = (plan::groups(context), Instant::now(), Vec::new());
    let no_tags = Group::default();
    let group_of = |hour: &PendingHour| groups.get(&hour.sent.group).unwrap_or(&no_tags);
    while let Some(hour) = round.front_mut().filter(|_| began.elapsed() < COMPARE_FOR) {
        compare(context, &group_of(hour).tags, hour)?;
        if !hour.unsent().is_empty() {
            break;
        }
        unchanged.extend(round.pop_front().map(|hour| hour.sent));
    }
    store.save_hours(&unchanged)?;
    match round.front().filter(|hour| !hour.must_compare && !hour.unsent().is_empty()) {
        Some(first) => history_batch(context, store, group_of(first), round).map(Some),
        None => Ok(None),
    }
}

/// Marks the hour as unsent if the part that was sent has changed in history since. An hour whose samples have begun to
/// expire is not sent again.
fn compare(context: &mut Context<'_>, tags: &[&Tag], hour: &mut PendingHour) -> Result<()> {
    if hour.must_compare {
        let now = read(context, tags, Window::new(hour.sent.start, hour.sent.sent_until), None)?;
        if now.is_some_and(|now| now.checksum != hour.sent.checksum && !now.has_expired) {
            hour.sent = hour.sent.unsent();
        }
        hour.must_compare = false;
    }
    Ok(())
}

/// Makes a batch from the hours at the front of the round. It takes consecutive hours of one group and one day, until
/// the batch is large enough.
fn history_batch(
    context: &mut Context<'_>,
    store: &SentStore,
    Group { tags, moved_out }: &Group<'_>,
    round: &mut VecDeque<PendingHour>,
) -> Result<PreparedBatch> {
    let first = round.front().context("the round is over")?.sent;
    let (mut end, mut size) = (first.sent_until, 0);
    let mut rows: Vec<(Vec<Sample>, Gaps)> = vec![Default::default(); tags.len()];
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for hour in round.iter_mut().take_while(|hour| hour.sent.group == first.group) {
        let is_same_day = hour.sent.start.millis().div_euclid(DAY) == first.start.millis().div_euclid(DAY);
        if !is_same_day || size >= MAX_BATCH_SIZE / 2 || hour.sent.start > end {
            break;
        }
        compare(context, tags, hour)?;
        if hour.sent.sent_until != end || hour.unsent().is_empty() {
            break;
        }
        let (until, part) = read_what_fits(context, tags, hour.unsent())?;
        for ((samples, gaps), (more_samples, more_gaps)) in rows.iter_mut().zip(part.tags) {
            samples.extend(more_samples);
            more_gaps.iter().for_each(|gap| gaps.push(*gap));
        }
        (end, size) = (until.end(), size + part.size);
        before.push(hour.sent);
        after.push(SentHour {
            sent_until: end,
            checksum: hour.sent.checksum.wrapping_add(part.checksum),
            ..hour.sent
        });
    }
    // These rows include any import that happened after the round began. If that import is undone, history has the same
    // files as at the start of the round, and the change would go unnoticed. So such an hour is marked for the next
    // round to compare.
    let files = plan::files_by_hour(context, tags, end);
    for hour in &mut after {
        if files.get(&hour.start).copied().unwrap_or(NO_FILES) != hour.files {
            hour.files = UNKNOWN_FILES;
        }
    }
    // The following hour is saved too, so that it is sent as a gap if it expires before it is sent. Otherwise the last
    // values in the archive would seem to hold during it.
    let is_next = |hour: &SentHour| (hour.group, hour.start, hour.sent_until) == (first.group, end, end);
    before.extend(round.iter().map(|hour| hour.sent).find(is_next));
    // The hours are saved as unsent before the batch leaves, because the relay may write it and fail to report that.
    // They must then be sent again, even if history has lost their data by then, as it does when an import is undone.
    store.save_hours(&before)?;

    let window = Window::new(first.sent_until, end);
    let name = |tag: &Tag| -> TagName { (tag.asset_id.clone(), tag.name.clone()) };
    let all_names = |tag: &&Tag| std::iter::once(name(tag)).chain(former_names(context, tag)).collect();
    let count: usize = rows.iter().map(|(samples, _)| samples.len()).sum();
    let (samples, gaps) = tags
        .iter()
        .zip(rows)
        .map(|(tag, (samples, gaps))| ((name(tag), samples), (name(tag), gaps.to_vec())))
        .unzip();
    let (samples, gaps) = (samples::encode(&samples)?, gaps::encode(&gaps)?);
    let assets: BTreeSet<String> = tags.iter().map(|tag| tag.asset_id.to_string()).collect();
    Ok(PreparedBatch {
        batch: Batch::History(HistoryBatch {
            group: first.group,
            window,
            tags: tags.iter().chain(moved_out).map(all_names).collect(),
            lost: store.lost_windows()?,
            samples,
            gaps,
        }),
        contents: Contents::Hours(after),
        audit_arguments: json!({ "start": window.start().timestamp(), "end": window.end().timestamp(), "tags": tags.len(), "samples": count }),
        assets: assets.into_iter().collect(),
    })
}

/// Reads the window. If that is too large for a batch, it tries the first half, the first quarter and so on. It also
/// returns the window that it read.
fn read_what_fits(context: &mut Context<'_>, tags: &[&Tag], mut window: Window) -> Result<(Window, Rows)> {
    loop {
        let limit = if window.millis() > 1 { MAX_BATCH_SIZE } else { usize::MAX };
        match read(context, tags, window, Some(limit))? {
            Some(rows) => return Ok((window, rows)),
            None => window = Window::new(window.start(), window.start().plus_millis(window.millis() / 2)),
        }
    }
}
