//! Appends samples, and reads a window back as samples, summaries and gaps.
//!
//! A [`Feed`] writes live values to the open journal, which is committed to the disk every second. Background upkeep
//! seals each finished journal into a compressed segment, merges segments, and removes the oldest. Imports and backfill
//! write segments directly. No two segments have data for one series at one time, so a [`Reader`] can read them in any
//! order. `docs/storage-format.md` describes the files.

pub mod alarms;
mod backfill;
mod backfill_queue;
mod catalog;
mod check;
mod correction;
pub mod database;
mod disk;
mod encoder;
mod encoding;
mod error;
mod expiry;
mod extents;
mod feed;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod health;
mod hour_codec;
mod hourly;
mod import;
mod import_log;
mod journal;
mod layer;
mod layers;
mod live;
mod manifest;
mod mask;
mod mirrored_file;
mod open;
mod read_only;
mod reader;
mod recorder;
mod recording;
pub mod renames;
mod segment;
mod segment_output;
mod snapshot;
mod space;
mod staging;
mod store;
mod summariser;
#[cfg(test)]
mod tests;
mod track;
mod undo;
mod upkeep;
mod windows;
mod withdrawal;
mod workers;

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use check::{CheckReport, DamagedFile};
pub use correction::PutBack;
pub use error::Error;
pub use extents::Extent;
pub use feed::Feed;
pub use health::{HistoryHealth, RecordingState};
pub use import::{Import, Imported};
pub use manifest::ImportRecord;
pub use read_only::ReadOnlyHistory;
pub use reader::{InForce, Reader};
use store::Store;
pub use summariser::{Summariser, SummaryJob};
use tagbridge_core::clock::Clock;
use tagbridge_core::series::{Sample, Time, Window};
use tagbridge_model::{Model, Tag, config};
use workers::Workers;

/// The name of history's folder within the data folder.
pub const FOLDER: &str = "history";
/// Series are read and indexed in shards of this many.
const SHARD: u32 = 64;

/// These three lengths are in milliseconds.
const QUARTER_HOUR: i64 = 900_000;
const HOUR: i64 = 4 * QUARTER_HOUR;
const DAY: i64 = 24 * HOUR;

fn shard_of(series: catalog::SeriesId) -> u32 {
    series / SHARD
}

fn series_of(shards: impl IntoIterator<Item = u32>) -> impl Iterator<Item = catalog::SeriesId> {
    shards.into_iter().flat_map(|shard| shard * SHARD..(shard + 1) * SHARD)
}

/// Returns the first multiple of `span` milliseconds after `time`.
fn next_multiple(time: Time, span: i64) -> Time {
    time.plus_millis(span - time.millis().rem_euclid(span))
}

/// Clones share one store, which closes when the last is dropped.
#[derive(Clone)]
pub struct History {
    store: Arc<Store>,
    workers: Arc<Workers>,
}

impl History {
    /// Opens the store. The caller must hold the data folder's lock. If `live`, the store records from now on. If not,
    /// it only answers and imports. A full, read-only or damaged store still opens, and reports that in its health.
    pub fn open(
        data_dir: &Path,
        limits: &config::History,
        clock: Clock,
        model: &Model,
        live: bool,
    ) -> Result<History, Error> {
        let folder = disk::Folder::new(&data_dir.join(FOLDER));
        let store = Arc::new(Store::open(folder, limits, clock, model, live)?);
        Ok(History { workers: Arc::new(Workers::start(&store)?), store })
    }

    /// Follows renames, and changes of unit, scale and limits. Call it before feeding the new tags.
    pub fn set_model(&self, model: &Model) {
        self.store.set_model(model);
    }

    /// Makes upkeep calculate hourly summaries for the tags of the summariser's model from now on.
    pub fn set_summariser(&self, summariser: Summariser) {
        *self.store.summariser.lock() = Some(summariser);
    }

    pub fn set_limits(&self, limits: &config::History) {
        self.store.set_limits(limits);
        self.store.change_file_set(|file_set| file_set.unsaved = true);
    }

    /// Moves what clock corrections have set aside by `by` milliseconds, into time that has no data.
    pub fn put_back(&self, by: i64) -> Result<PutBack, Error> {
        self.store.put_back(by)
    }

    /// Returns a message for each of `keep` and `max_size` that was lowered and is not yet in force. It says what the
    /// lower limit will remove.
    pub fn lowered_limits(&self) -> Vec<String> {
        self.store.lowered_limits()
    }

    /// Makes everything durable, and stops recording. Reading still works.
    pub fn close(&self) {
        self.workers.stop();
    }

    pub fn health(&self) -> HistoryHealth {
        self.store.health()
    }

    /// False if the thread that commits has hung. A full disk does not make it hang.
    pub fn is_progressing(&self) -> bool {
        let live = self.store.live.try_lock_for(Duration::from_secs(5));
        live.is_some_and(|live| live.recording.last_commit_attempt.elapsed() < Duration::from_secs(20))
    }

    /// True if the thread that commits, or the one that does upkeep, has panicked.
    pub fn has_failed(&self) -> bool {
        self.workers.has_failed()
    }

    /// Verifies every checksum, and sets aside what is damaged.
    pub fn check(&self) -> Result<CheckReport, Error> {
        self.store.check()
    }

    /// Calls `each` with the name, size and contents of each file of a consistent copy of the store. Recording and
    /// upkeep go on meanwhile.
    pub fn snapshot(
        &self,
        mut each: impl FnMut(&str, u64, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        self.store.snapshot(&mut each)
    }

    /// Creates a feed for live values. Its methods identify a tag by its slot, which is its position in `tags`.
    pub fn feed(&self, tags: &[&Tag]) -> Feed {
        Feed::new(self.store.clone(), tags)
    }

    /// Takes raw samples from a server's own history, which are complete for `covered`. The first may be older than
    /// that window. They fill only gaps, and are stored within a few seconds. If `covered` reaches a millisecond past
    /// a gap, and the first value after the gap repeats the last of these samples, that value does not count as a new
    /// sample.
    pub fn backfill(&self, tag: &Tag, covered: Window, samples: Vec<Sample>) -> Result<(), Error> {
        self.store.backfill(tag, covered, samples)
    }

    /// Writes the backfilled samples that are still waiting. They are on disk when it returns.
    pub fn flush_backfill(&self) -> Result<(), Error> {
        self.store.flush_backfill()
    }

    /// How often backfilled samples were dropped because they could not be written, in the background too.
    pub fn backfill_failures(&self) -> u64 {
        self.store.backfill.lock().failures
    }

    pub fn import(&self) -> Import {
        Import::new(self.store.clone())
    }

    /// Removes all that an import stored. The time that it filled has no data again.
    pub fn undo_import(&self, id: u64) -> Result<ImportRecord, Error> {
        self.store.undo_import(id)
    }

    pub fn read_only(&self) -> ReadOnlyHistory {
        ReadOnlyHistory::new(self.store.clone())
    }

    pub fn reader(&self) -> Reader {
        Reader::new(self.store.clone())
    }
}
