//! Reads series from a journal one shard at a time, including rows that are not yet on the disk.

use std::sync::Arc;

use tagbridge_core::series::{GapReason, Time, Window};

use super::replay::Replay;
use super::rows::{Rows, read_rows};
use super::{Journal, Progress};
use crate::catalog::SeriesId;
use crate::encoding::Corrupt;
use crate::layer::{Layer, ReadFailure};
use crate::track::{RunContent, Sink, Track};
use crate::{Error, SHARD, shard_of};

/// A typical size of a row, which is used to size the buffer for a series' rows.
const USUAL_ROW_BYTES: usize = 6;

pub struct JournalCursor {
    journal: Arc<Journal>,
    /// The time at which the next journal takes over.
    handover: Time,
    window: Window,
    read_failure: ReadFailure,
    shard: Option<Shard>,
    series: Option<SeriesId>,
    track: Track,
}

/// One shard's rows, sorted by series, as they stood at one moment.
struct Shard {
    number: u32,
    /// If the rows begin at a checkpoint, they are valid only from this time on.
    valid_from: Time,
    version: u64,
    progress: Progress,
    finished: bool,
    rows: Vec<Rows>,
    /// A frame could not be read, so the rows end there.
    damaged: bool,
}

impl JournalCursor {
    pub fn new(journal: Arc<Journal>, handover: Time, read_failure: ReadFailure) -> JournalCursor {
        let state = journal.state();
        let end = if state.finished { state.progress.window.end() } else { Time::MAX };
        let window = Window::new(state.progress.window.start(), end);
        drop(state);
        JournalCursor {
            journal,
            handover,
            window,
            read_failure,
            shard: None,
            series: None,
            track: Track::default(),
        }
    }

    /// Loads at least the rows that are needed from `from` on.
    fn load(&self, number: u32, from: Time) -> Shard {
        let checkpoint = self.journal.checkpoints.before(number, from);
        let (skipped, valid_from) =
            checkpoint.as_ref().map_or((0, Time::MIN), |it| (it.frames, it.valid_from));
        let state = self.journal.state();
        let (version, finished, progress) = (state.version, state.finished, state.progress.clone());
        let frames = state.frames[skipped..].to_vec();
        let unwritten =
            [&state.being_written, &state.waiting].map(|shards| shards.get(number as usize).cloned());
        drop(state);

        let mut rows =
            Vec::from_iter((0..SHARD).map(|_| Rows::with_capacity(USUAL_ROW_BYTES * (frames.len() + 6))));
        let written = self.journal.file.get().map_or(Ok(()), |file| {
            let mut sort = |bytes: &[u8]| sort_by_series(bytes, &mut rows).map_err(|_| file.damaged());
            checkpoint.iter().try_for_each(|checkpoint| sort(&checkpoint.rows))?;
            let mut buffer = Vec::new();
            frames.iter().try_for_each(|frame| sort(frame.read_shard(file, number, &mut buffer)?))
        });
        if written.is_ok() && from > progress.window.start() {
            self.journal.checkpoints.offer(number, skipped + frames.len(), &rows, progress.window.start());
        }
        let damaged = match written {
            Ok(()) => unwritten.iter().flatten().any(|more| sort_by_series(&more.bytes, &mut rows).is_err()),
            Err(Error::Damaged { .. }) => {
                self.journal.note_damage();
                true
            }
            Err(error) => {
                self.read_failure.note(error);
                true
            }
        };
        Shard { number, valid_from, version, progress, finished, rows, damaged }
    }

    /// Whether rows for a part of `wanted` may have arrived since the shard was loaded.
    fn is_behind(&self, wanted: Window) -> bool {
        self.shard.as_ref().is_some_and(|shard| {
            let holding = self.track.runs.last().filter(|run| matches!(run.content, RunContent::Held { .. }));
            wanted.end() > holding.map_or(shard.progress.now, |run| run.window.end())
                && shard.version != self.journal.state().version
        })
    }
}

fn sort_by_series(bytes: &[u8], series: &mut [Rows]) -> Result<(), Corrupt> {
    read_rows(bytes, |row| {
        series[usize::from(row.place)].copy(row);
        Ok(())
    })
}

impl Shard {
    fn replay(&self, series: SeriesId, handover: Time, track: &mut Track) {
        let mut replay = Replay::new(track, self.progress.window.start());
        let read = replay.read(&self.rows[(series % SHARD) as usize]);
        let earliest_next = replay.earliest_next;
        let end = if self.damaged || read.is_err() {
            replay.gap(earliest_next, GapReason::Damaged);
            self.progress.window.end()
        } else {
            match replay.holding_feed() {
                Some(feed) => {
                    self.progress.watermarks.get(&feed).copied().unwrap_or(earliest_next).min(handover)
                }
                None if self.finished => self.progress.now.min(handover),
                None => Time::MAX,
            }
        };
        track.end_at(end.max(earliest_next));
        if !track.is_in_order() {
            track.clear();
            track.gap_from(self.progress.window.start(), GapReason::Damaged);
            track.end_at(self.progress.window.end());
        }
    }
}

impl Layer for JournalCursor {
    fn window(&self) -> Window {
        self.window
    }

    fn seek(&mut self, series: SeriesId, wanted: Window) -> Option<Window> {
        let loaded = self
            .shard
            .as_ref()
            .filter(|shard| shard.number == shard_of(series) && shard.valid_from <= wanted.start());
        if let Some(shard) = loaded.filter(|_| self.series != Some(series)) {
            shard.replay(series, self.handover, &mut self.track);
        }
        if loaded.is_none() || self.is_behind(wanted) {
            self.shard = None;
            let shard = self.load(shard_of(series), wanted.start());
            self.shard.insert(shard).replay(series, self.handover, &mut self.track);
        }
        self.series = Some(series);
        self.track.window()
    }

    fn walk(&mut self, window: Window, sink: &mut dyn Sink) {
        self.track.walk(window, sink);
    }
}
