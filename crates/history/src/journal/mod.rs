//! A journal is the write-ahead file for about a quarter of an hour of live values. One frame is appended each second.
//!
//! A frame holds the second's rows by shard, so that a series is read without the others. A journal
//! opens with every value in force, and so needs no other file.

mod checkpoint;
mod cursor;
mod frame;
mod recover;
mod replay;
mod rows;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use checkpoint::Checkpoints;
pub use cursor::JournalCursor;
use frame::Frame;
use parking_lot::{Mutex, MutexGuard};
pub use rows::{Change, FeedId, Payload, RowContent, Rows, read_rows};
use serde::{Deserialize, Serialize};
use tagbridge_core::series::{Time, Window};

use super::catalog::SeriesId;
use super::disk::{self, File, Folder, HEADER, Magic};
use super::manifest::FileId;
use super::windows::enclosing;
use super::{Error, SHARD, shard_of};

const MAGIC: Magic = b"TBRGjour";
/// A journal's size is always a multiple of this, and at least `MIN_FILE_SIZE`.
const PAGE: u64 = 4096;
const MIN_FILE_SIZE: u64 = 8 * PAGE;

/// How far recording has come. Every frame carries a copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    /// If this journal continues the one before without a break, this is the time at which it takes over.
    pub takes_over: Option<Time>,
    /// Every row and watermark lies within this window.
    pub window: Window,
    pub now: Time,
    /// This is false only in files of version 1 or 2, for a time that no server had confirmed.
    pub clock_is_sure: bool,
    /// For each feed, the time up to which all its changes have been written.
    pub watermarks: BTreeMap<FeedId, Time>,
}

impl Progress {
    /// Whether its times are in the range that the arithmetic on them needs.
    fn is_plausible(&self) -> bool {
        let is_sane = |time: &Time| time.millis().unsigned_abs() < 1 << 48;
        [self.window.start(), self.window.end(), self.now].iter().chain(self.watermarks.values()).all(is_sane)
            && self.window.start() <= self.window.end()
    }

    /// The time up to which every tag that was being collected is complete.
    pub fn recorded_until(&self) -> Time {
        // A feed that has been silent for longer has had its outage recorded.
        let recent = self.watermarks.values().filter(|watermark| self.now.millis_since(**watermark) < 30_000);
        recent.fold(self.now, |until, watermark| until.min(*watermark))
    }
}

pub struct Journal {
    pub id: FileId,
    file: OnceLock<File>,
    state: Mutex<JournalState>,
    checkpoints: Checkpoints,
    damaged: AtomicBool,
}

pub struct JournalState {
    pub progress: Progress,
    /// Whether no more rows will be added.
    pub finished: bool,
    /// Whether its last frame has been written too, so that it can be sealed.
    pub retired: bool,
    /// Counts changes, so that a reader can tell when its copy of the rows is out of date.
    version: u64,
    /// The progress of the last frame that is on the disk.
    durable: Option<Progress>,
    frames: Vec<Arc<Frame>>,
    /// For each shard, the rows of the frame that is being written. `waiting` has the rows for the next frame.
    being_written: Vec<Rows>,
    waiting: Vec<Rows>,
    /// The offset at which the last frame ends. `size` is that of the whole file.
    used: u64,
    size: u64,
}

impl JournalState {
    #[inline]
    pub fn push(&mut self, series: SeriesId, time: Time, content: &RowContent) {
        self.waiting_rows(series).push((series % SHARD) as u8, time, content);
    }

    /// The series' last row in this journal must be a sample.
    #[inline]
    pub fn push_change(&mut self, series: SeriesId, time: Time, change: Change) {
        self.waiting_rows(series).push_change((series % SHARD) as u8, time, change);
    }

    #[inline]
    fn waiting_rows(&mut self, series: SeriesId) -> &mut Rows {
        let shard = shard_of(series) as usize;
        if self.waiting.len() <= shard {
            self.waiting.resize_with(shard + 1, Rows::default);
        }
        &mut self.waiting[shard]
    }

    #[inline]
    pub fn extend_window_to(&mut self, time: Time) {
        let window = &mut self.progress.window;
        if time < window.start() || window.end() < time {
            *window = enclosing(Some(*window), Window::new(time, time));
        }
    }
}

impl Journal {
    pub const EXTENSION: &str = ".journal";

    pub fn name(id: FileId) -> String {
        format!("{id:010}{}", Journal::EXTENSION)
    }

    /// Creates a journal in memory. It has no file until its first commit.
    pub fn new(id: FileId, progress: Progress) -> Journal {
        let state = JournalState {
            progress,
            finished: false,
            retired: false,
            version: 0,
            durable: None,
            frames: Vec::new(),
            being_written: Vec::new(),
            waiting: Vec::new(),
            used: HEADER as u64,
            size: 0,
        };
        Journal {
            id,
            file: OnceLock::new(),
            state: Mutex::new(state),
            checkpoints: Checkpoints::default(),
            damaged: false.into(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, JournalState> {
        self.state.lock()
    }

    /// Locks the state, and tells readers that it has changed.
    pub fn state_to_change(&self) -> MutexGuard<'_, JournalState> {
        let mut state = self.state.lock();
        state.version += 1;
        state
    }

    /// Returns the time that its rows span so far.
    pub fn window(&self) -> Window {
        self.state().progress.window
    }

    pub fn size(&self) -> u64 {
        self.state().size
    }

    /// Returns the file, the offset at which its last frame ends, and its size. It is `None` before the first commit.
    pub fn committed(&self) -> Option<(&File, u64, u64)> {
        let state = self.state();
        state.durable.as_ref().and(self.file.get()).map(|file| (file, state.used, state.size))
    }

    pub fn shards(&self) -> std::ops::Range<u32> {
        0..self.state().frames.iter().map(|frame| frame.shards()).max().unwrap_or(0)
    }

    /// Whether any read has found damage.
    pub fn is_damaged(&self) -> bool {
        self.damaged.load(Ordering::Relaxed)
    }

    /// Makes all that has been pushed durable. Only one thread commits, and pushing goes on meanwhile.
    /// `prepare` runs once the frame's rows are fixed, and before they are written.
    pub fn commit(&self, folder: &Folder, prepare: impl Fn() -> Result<(), Error>) -> Result<(), Error> {
        let mut state = self.state();
        let (used, size, progress) = (state.used, state.size, state.progress.clone());
        let JournalState { being_written, waiting, .. } = &mut *state;
        std::mem::swap(being_written, waiting);
        let (frame, bytes) = Frame::encode(used, size, &progress, being_written);
        drop(state);
        prepare()?;

        let append = |file: &File| {
            let size = grow_file(file, size, used, bytes.len() as u64)?;
            file.write(used, &bytes)?;
            Ok(size)
        };
        let size = match self.file.get() {
            Some(file) => append(file).and_then(|size| file.sync().map(|()| size))?,
            None => {
                // The file gets its final name only once its first frame is durable, so an empty journal means
                // damage.
                let name = Journal::name(self.id);
                let mut file = folder.create(&format!("{name}.new"))?;
                let named = append(&file).and_then(|size| {
                    file.write(0, &disk::header(MAGIC))?;
                    file.sync()?;
                    file.rename(&name)?;
                    folder.sync().map(|()| size)
                });
                let size = named.inspect_err(|_| folder.remove(file.name()))?;
                self.file.get_or_init(|| file);
                size
            }
        };

        let mut state = self.state();
        state.frames.push(Arc::new(frame));
        state.being_written.iter_mut().for_each(Rows::clear);
        (state.used, state.size, state.durable) = (used + bytes.len() as u64, size, Some(progress));
        Ok(())
    }

    /// Discards what is not yet on the disk. Returns the progress of the last durable frame, if there is one.
    pub fn abandon(&self) -> Option<Progress> {
        let mut state = self.state_to_change();
        (state.finished, state.retired, state.being_written, state.waiting) =
            (true, true, Vec::new(), Vec::new());
        state.progress = state.durable.clone()?;
        state.durable.clone()
    }
}

/// Keeps the file longer than its frames, and returns its new size. A file that is too short has then been truncated,
/// which distinguishes it from one whose last frame was only partly written.
fn grow_file(file: &File, size: u64, used: u64, frame: u64) -> Result<u64, Error> {
    if used + 2 * frame <= size {
        return Ok(size);
    }
    let wanted = (used + (4 * frame).max(MIN_FILE_SIZE)).next_multiple_of(PAGE);
    if frame > 2 * PAGE {
        return file.lengthen(wanted).map(|()| wanted);
    }
    // A small frame that overwrites zeros syncs with no write to the file system's own journal. The zeros are written
    // a page at a time, because the kernel caches a larger write as one unit and would flush all of it for each
    // frame.
    (size..wanted).step_by(PAGE as usize).try_for_each(|offset| file.write(offset, &[0; PAGE as usize]))?;
    Ok(wanted)
}
