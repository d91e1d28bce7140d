//! Appending to the chain: when a file is closed, when the reserve is topped up, and what expires.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use serde_json::json;
use tagbridge_core::clock::{Clock, Retained};
use tagbridge_core::series::Time;
use tagbridge_model::config::Audit;

use super::record::{Head, Outcome, RecordFields, printable_json, time_of};
use super::segment::{self, Segment};

/// The record that accounts for the files that retention removes.
pub(super) const EXPIRY: &str = "audit_expired";
const MAX_FILE_BYTES: u64 = 16 << 20;
const DAY: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Writer {
    folder: PathBuf,
    clock: Clock,
    /// Readers of the files hold this lock, so that no file is removed while it is being read.
    readers: Arc<RwLock<()>>,
    segment: Option<Segment>,
    disk_full_at: Option<Instant>,
    pub head: Head,
}

impl Writer {
    pub fn new(folder: PathBuf, clock: Clock, readers: Arc<RwLock<()>>) -> Writer {
        Writer { folder, clock, readers, segment: None, disk_full_at: None, head: Head::of_empty_log() }
    }

    pub fn reserved(&self) -> u64 {
        self.segment.as_ref().map_or(0, Segment::reserved)
    }

    /// Writes the records with one sync. After a failure the next batch starts from what is on the disk.
    pub fn commit(&mut self, batch: &[RecordFields], settings: &Audit) -> io::Result<()> {
        let mut segment = match self.segment.take().filter(Segment::is_in_place) {
            Some(segment) => segment,
            None => self.open(settings)?,
        };
        if !batch.is_empty()
            && self.needs_new_file(&segment, settings)
            && let Some(next) = self.next_file(settings)
        {
            let closed = std::mem::replace(&mut segment, next).finish();
            if let Err(error) = closed.and_then(|()| self.expire(&mut segment, settings)) {
                tracing::warn!("cannot remove expired audit records from {}: {error}", self.folder.display());
            }
        }
        if segment.reserved() < settings.reserve / 8 * 7 {
            // If the reserve cannot be refilled, health warns, and calls go on while any of it is left.
            let _ = segment.pad_to(settings.reserve);
        }
        self.append(&mut segment, batch)?;
        self.segment = Some(segment);
        Ok(())
    }

    fn open(&mut self, settings: &Audit) -> io::Result<Segment> {
        let Some(newest) = segment::list(&self.folder)?.pop() else {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            self.folder.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())?;
            let create = |reserve| Segment::create(&self.folder, self.clock.now(), &self.head, reserve);
            return create(settings.reserve).or_else(|_| create(0));
        };
        let (mut segment, tail) = Segment::resume(&newest)?;
        if segment.used() == 0 {
            // The file has lost even its header.
            fs::remove_file(&newest)?;
            return self.open(settings);
        }
        // The head never moves back. If someone cuts records off, their numbers stay missing, and `verify` reports it.
        if let Some(found) = tail.head.filter(|found| found.seq > self.head.seq) {
            self.head = found;
        }
        if tail.torn_bytes > 0 {
            let note = json!({ "unconfirmed_bytes_removed": tail.torn_bytes });
            self.append(&mut segment, &[RecordFields::of_service("audit_repaired", Outcome::Ok, &note)])?;
        }
        Ok(segment)
    }

    /// Returns `None` on a full disk. Records then go into the old file's reserve.
    fn next_file(&mut self, settings: &Audit) -> Option<Segment> {
        if self.disk_full_at.is_some_and(|at| at.elapsed() < Duration::from_secs(10)) {
            return None;
        }
        let next = Segment::create(&self.folder, self.clock.now(), &self.head, settings.reserve);
        self.disk_full_at =
            next.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::AlreadyExists).then(Instant::now);
        next.ok()
    }

    fn append(&mut self, segment: &mut Segment, batch: &[RecordFields]) -> io::Result<()> {
        let (now, mut lines, mut heads) = (self.clock.now(), String::new(), Vec::new());
        let mut head = self.head.clone();
        for (index, facts) in batch.iter().enumerate() {
            head.extend(now, facts, &mut lines);
            heads.push(head.clone());
            // A record is well under half of the largest write.
            if lines.len() > segment::MAX_WRITE_BYTES / 2 || index + 1 == batch.len() {
                segment.append(lines.as_bytes())?;
                lines.clear();
            }
        }
        self.head = head;
        batch.iter().zip(&heads).for_each(|(facts, head)| log_for_siem(facts, head));
        Ok(())
    }

    fn needs_new_file(&self, segment: &Segment, settings: &Audit) -> bool {
        let old = self.clock.is_credible() && segment.opened + DAY.min(settings.keep / 8) < self.clock.now();
        old || segment.used() >= MAX_FILE_BYTES.min(settings.max_size / 16)
    }

    /// Removes the oldest files as `keep` and `max_size` demand, after writing a record of that.
    fn expire(&mut self, current: &mut Segment, settings: &Audit) -> io::Result<()> {
        let readers = self.readers.clone();
        let Some(_no_readers) = readers.try_write() else { return Ok(()) };
        let files = segment::list(&self.folder)?;
        let closed = &files[..files.len().saturating_sub(1)];
        let too_old = count_older_than(closed, self.clock.expired_before(Retained::Audit, settings.keep))?;
        // A new file with its whole reserve has just been made, so the disk has room for the old size.
        let max_size = self.clock.size_in_force(Retained::Audit, settings.max_size);
        let room = max_size.saturating_sub(settings.reserve + MAX_FILE_BYTES.min(max_size / 16));
        let too_many = count_over_size(closed, room)?;
        let count = too_old.max(too_many);
        if count == 0 {
            return Ok(());
        }
        let through = segment::header(&files[count])?.map(|header| header.after);
        let reason = if too_many > too_old { "max_size" } else { "keep" };
        let note = json!({ "through": through, "reason": reason });
        self.append(current, &[RecordFields::of_service(EXPIRY, Outcome::Ok, &note)])?;
        if too_many > too_old {
            tracing::warn!(
                "audit records younger than audit.keep were removed to stay within audit.max_size"
            );
        }
        files[..count].iter().try_for_each(fs::remove_file)
    }
}

/// How many of the oldest files hold only records from before `limit`.
fn count_older_than(files: &[PathBuf], limit: Time) -> io::Result<usize> {
    let (limit, mut count) = (limit.to_string(), 0);
    for (index, path) in files.iter().enumerate() {
        let newest = newest_time(path)?;
        if newest.as_slice() >= limit.as_bytes() {
            break;
        }
        // Records from a computer that booted in 1970 are of unknown age, so they are removed only with a later file.
        if newest.as_slice() >= b"2020".as_slice() {
            count = index + 1;
        }
    }
    Ok(count)
}

fn newest_time(path: &Path) -> io::Result<Vec<u8>> {
    let mut newest = Vec::new();
    segment::each_line(path, |_, line| {
        if let Some(time) = time_of(line).filter(|time| *time > newest.as_slice()) {
            time.clone_into(&mut newest);
        }
        Ok(())
    })?;
    Ok(newest)
}

/// How many of the oldest files must go for the rest to fit in `room` bytes.
fn count_over_size(files: &[PathBuf], room: u64) -> io::Result<usize> {
    let mut total = 0;
    for (index, path) in files.iter().enumerate().rev() {
        total += fs::metadata(path)?.len();
        if total > room {
            return Ok(index + 1);
        }
    }
    Ok(0)
}

/// Logs a line for the firm's SIEM. The head in it can later prove that the log was not rewritten.
fn log_for_siem(facts: &RecordFields, head: &Head) {
    tracing::info!(
        target: "audit",
        agent = &*tagbridge_core::text::printable(&facts.agent),
        user = facts.user.as_deref().map(tagbridge_core::text::printable).as_deref(),
        tool = &*tagbridge_core::text::printable(&facts.tool),
        outcome = facts.outcome.name(),
        bytes = facts.bytes,
        trace_id = %facts.trace_id,
        head = %head,
        arguments = %printable_json(&facts.arguments),
        "audit"
    );
}
