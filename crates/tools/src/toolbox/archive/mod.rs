//! The site's part of the archive. It finds the history that has not been sent yet, and makes batches of it for a
//! relay.
//!
//! History keeps no log of changes. Backfill, an import and the undoing of an import all change the past, so a cursor
//! is not enough to track what has been sent. For each hour of each group of tags, `SentStore` therefore keeps one
//! checksum of what was sent and one of the files that it was read from. When those files change, the hour is read
//! again, and it is sent again only if its checksum has changed.

mod batch;
mod plan;
mod read;
mod status;
mod store;
mod tag_file;

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use plan::PendingHour;
pub use status::ArchiveStatus;
use store::{SentHour, SentStore};
use tagbridge_archive::TagName;
use tagbridge_archive::protocol::{Batch, LEASE, Offer, OfferRequest, PART_BYTES, PartRequest, Report};
use tagbridge_core::series::{Time, Window};
use tagbridge_core::text::excerpt;
use tagbridge_model::config::{self, Config};
use tagbridge_model::{Tag, id_key};

use crate::access::{ARCHIVE_PERMISSION, Caller, TraceId};
use crate::{Context, Origin, ToolError, Toolbox};

pub(super) struct Archive {
    store: SentStore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    settings: config::Archive,
    /// The hours that the current round still has to compare or send, oldest day first. It is `None` between rounds.
    round: Option<VecDeque<PendingHour>>,
    lease: Option<Lease>,
    /// When the bandwidth limit allows the next part.
    next_part_at: Option<Instant>,
    /// Why the relay could not write, as it last reported.
    problem: Option<String>,
    status: Option<(Instant, ArchiveStatus)>,
}

struct Lease {
    id: u64,
    ends: Instant,
    bytes: Bytes,
    contents: Contents,
}

/// What is marked as sent once the relay has written a batch.
enum Contents {
    Hours(Vec<SentHour>),
    TagFile(i64),
}

struct PreparedBatch {
    batch: Batch,
    contents: Contents,
    /// The arguments and assets of its audit record.
    audit_arguments: serde_json::Value,
    assets: Vec<String>,
}

impl Archive {
    /// Does not touch the disk.
    pub fn new(data_dir: &Path, settings: config::Archive) -> Archive {
        Archive { store: SentStore::new(data_dir), state: Mutex::new(State { settings, ..State::default() }) }
    }
}

/// Call this after a restore. The archive may have history from after the backup was made. That time is now a gap at
/// the site, and the gap must not replace the archive's rows.
pub fn protect_archive_after_restore(config: &Config, made_at: Time, now: Time) -> anyhow::Result<()> {
    if config.access.iter().all(|rule| rule.agent != Caller::archive().agent) {
        return Ok(());
    }
    // A backup of a running service lacks the last seconds before it was made.
    SentStore::new(&config.data_dir).add_lost_window(Window::new(made_at - Duration::from_secs(60), now))
}

/// The other names under which the archive may have a tag's rows. History remembers those that the model has dropped.
fn former_names(context: &Context<'_>, tag: &Tag) -> Vec<TagName> {
    let mut names: Vec<TagName> =
        context.former_names(tag).map(|(asset, tag)| (asset.into(), tag.into())).collect();
    for (asset, tag) in context.history().former_names(tag) {
        if !names.iter().any(|known| id_key(&known.0) == asset && *known.1 == tag) {
            names.push((asset.into(), tag.into()));
        }
    }
    names
}

fn unavailable(cause: anyhow::Error) -> ToolError {
    ToolError::unavailable("The site could not prepare history for the archive", cause)
}

fn lease_has_ended() -> ToolError {
    ToolError::invalid("The lease on this batch has ended.")
}

impl Toolbox {
    /// Runs `work` with the plant as the archive may see it. Returns `None` if no rule grants it anything.
    fn as_archive<T>(&self, work: impl FnOnce(&mut Context<'_>) -> T) -> Option<T> {
        let origin = Origin { caller: Caller::archive(), trace_id: TraceId::new() };
        self.with_context(&origin, ARCHIVE_PERMISSION, work)
    }

    /// Call it after the model or the rules have changed. A batch that was made under the old rules is withdrawn.
    pub fn reload_archive(&self, settings: config::Archive) {
        let archive = &self.archive;
        let mut state = archive.state.lock();
        (state.settings, state.round, state.status) = (settings, None, None);
        // The old lease id becomes invalid, but no new batch is offered until the lease ends, because its relay may
        // still be writing.
        if let Some(lease) = &mut state.lease {
            (lease.id, lease.bytes) = (rand::random(), Bytes::new());
        }
        if let Some(Err(cause)) = self.as_archive(|context| tag_file::record(context, &archive.store)) {
            tracing::warn!("the archive will not get this version of the tag model: {cause:#}");
        }
    }

    pub fn offer_archive_batch(&self, request: &OfferRequest) -> Result<Offer, ToolError> {
        let archive = &self.archive;
        let mut state = archive.state.lock();
        if state.lease.as_ref().is_some_and(|lease| lease.ends > Instant::now()) {
            return Ok(Offer::AskAgain);
        }
        state.lease = None;
        let offer = self.as_archive(|context| {
            if archive.store.bind_to_archive(&request.archive_id).map_err(unavailable)? {
                state.round = None;
            }
            let Some(prepared) =
                batch::next(context, &archive.store, &mut state.round).map_err(unavailable)?
            else {
                if state.round.as_ref().is_some_and(|round| !round.is_empty()) {
                    return Ok(Offer::AskAgain);
                }
                (state.round, state.status, state.problem) = (None, None, None);
                return Ok(Offer::Nothing);
            };
            let bytes = Bytes::from(prepared.batch.encode().map_err(unavailable)?);
            let permission = ARCHIVE_PERMISSION;
            self.run_authorized(
                context.origin,
                permission,
                permission,
                &prepared.audit_arguments,
                |audited| {
                    audited.record_ids(prepared.assets);
                    Ok(((), bytes.len()))
                },
            )?;
            let id = rand::random();
            let offer = Offer::Batch { lease: id, bytes: bytes.len() };
            state.lease =
                Some(Lease { id, ends: Instant::now() + LEASE, bytes, contents: prepared.contents });
            Ok(offer)
        });
        offer.unwrap_or_else(|| {
            Err(ToolError::forbidden(format!("No access rule grants {ARCHIVE_PERMISSION} to relay:archive.")))
        })
    }

    /// Returns the part, and how long the bandwidth limit makes it wait.
    pub fn archive_part(&self, request: &PartRequest) -> Result<(Bytes, Duration), ToolError> {
        let State { settings, lease, next_part_at, .. } = &mut *self.archive.state.lock();
        let now = Instant::now();
        let lease = lease
            .as_mut()
            .filter(|lease| lease.id == request.lease && lease.ends > now)
            .ok_or_else(lease_has_ended)?;
        // Under a low limit parts are smaller, so that none waits longer than a second.
        let most = settings
            .max_bytes_per_second
            .map_or(PART_BYTES, |limit| PART_BYTES.min(limit.try_into().unwrap_or(usize::MAX)));
        let start = request.offset.min(lease.bytes.len());
        let part = lease.bytes.slice(start..lease.bytes.len().min(start + most));
        let send_at = next_part_at.map_or(now, |at| at.max(now));
        let delay = settings
            .max_bytes_per_second
            .map(|limit| Duration::from_secs_f64(part.len() as f64 / limit as f64));
        (*next_part_at, lease.ends) = (delay.map(|delay| send_at + delay), send_at + LEASE);
        Ok((part, send_at - now))
    }

    pub fn report_archive_batch(&self, report: Report) -> Result<(), ToolError> {
        let archive = &self.archive;
        let mut state = archive.state.lock();
        state.status = None;
        match report {
            Report::Failed { lease, problem } => {
                state.lease.take_if(|held| Some(held.id) == lease);
                state.problem = Some(excerpt(&problem, 600));
            }
            Report::Written { lease } => {
                let lease = state.lease.take_if(|held| held.id == lease).ok_or_else(lease_has_ended)?;
                state.problem = None;
                match lease.contents {
                    Contents::TagFile(id) => archive.store.tag_file_sent(id).map_err(unavailable)?,
                    Contents::Hours(hours) => {
                        archive.store.save_hours(&hours).map_err(unavailable)?;
                        if let Some(round) = &mut state.round {
                            plan::advance(round, &hours);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
