//! Checkpoints let a read of the last few seconds skip the frames before them.
//!
//! Readers make them as they go, and they are kept in memory only. Without them, the event watcher would read the whole
//! quarter hour of every tag each second.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tagbridge_core::series::Time;

use super::replay::Replay;
use super::rows::Rows;
use crate::track::Track;

/// A shard's checkpoints are at least this many frames apart.
const MIN_SPACING: usize = 4;
/// A shard keeps this many checkpoints. Each is about twice as old as the next, so they reach back one or two minutes.
const MAX_FOR_A_SHARD: usize = 6;

/// The state of one shard's series after some of the journal's frames.
pub struct Checkpoint {
    /// How many of the journal's first frames the checkpoint replaces.
    pub frames: usize,
    /// From this time on, its rows followed by those of the later frames give the same result as all the frames.
    pub valid_from: Time,
    pub rows: Box<[u8]>,
}

/// The checkpoints of each shard, oldest first.
#[derive(Default)]
pub struct Checkpoints(Mutex<HashMap<u32, Vec<Arc<Checkpoint>>>>);

impl Checkpoints {
    /// Returns the latest checkpoint with which the shard can be read from `time` on.
    pub fn before(&self, shard: u32, time: Time) -> Option<Arc<Checkpoint>> {
        self.0.lock().get(&shard)?.iter().rfind(|checkpoint| checkpoint.valid_from <= time).cloned()
    }

    /// Makes a checkpoint if one is due. `series` has the rows of each series in the first `frames` frames of a journal
    /// that begins at `start`.
    pub fn offer(&self, shard: u32, frames: usize, series: &[Rows], start: Time) {
        let is_due =
            |kept: &[Arc<Checkpoint>]| frames >= kept.last().map_or(0, |last| last.frames) + MIN_SPACING;
        if !is_due(self.0.lock().entry(shard).or_default()) {
            return;
        }
        let (mut state, mut track, mut valid_from) = (Rows::default(), Track::default(), Time::MIN);
        for (place, rows) in (0..).zip(series) {
            let mut replay = Replay::new(&mut track, start);
            if replay.read(rows).is_err() {
                return;
            }
            valid_from = valid_from.max(replay.write_state(place, &mut state));
        }
        let mut all = self.0.lock();
        if let Some(kept) = all.get_mut(&shard).filter(|kept| is_due(kept)) {
            kept.push(Arc::new(Checkpoint { frames, valid_from, rows: state.bytes.into() }));
            if kept.len() > MAX_FOR_A_SHARD {
                // A checkpoint is removed if the distance between its two neighbours is no more than the age of the
                // later neighbour. If none is like that, the oldest is removed.
                let is_spare =
                    |three: &[Arc<Checkpoint>]| three[2].frames - three[0].frames <= frames - three[2].frames;
                kept.remove(kept.windows(3).position(is_spare).map_or(0, |at| at + 1));
            }
        }
    }
}
