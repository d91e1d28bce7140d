//! Appends samples, and reads a window back as samples, summaries and gaps.
#![allow(unused_variables, reason = "the bodies follow")]

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::analysis::Walker;
use crate::clock::Clock;
use crate::config;
use crate::model::{Model, Tag};
use crate::series::{GapReason, Sample, Time, Window};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {cause}", path.display())]
    Disk { path: PathBuf, cause: std::io::Error },
}

/// Clones share one store.
#[derive(Clone)]
pub struct History;

impl History {
    pub fn open(
        data_dir: &Path,
        limits: &config::History,
        clock: Clock,
        model: &Model,
        live: bool,
    ) -> Result<History, Error> {
        todo!()
    }
    /// Takes a new model, and new limits on space.
    pub fn set_model(&self, model: &Model) {
        todo!()
    }
    pub fn set_limits(&self, limits: &config::History) {
        todo!()
    }
    pub fn close(&self) {
        todo!()
    }
    pub fn health(&self) -> Health {
        todo!()
    }
    pub fn feed(&self, tags: &[&Tag]) -> Feed {
        todo!()
    }
    pub fn backfill(&self, tag: &Tag, covered: Window, samples: Vec<Sample>) -> Result<(), Error> {
        todo!()
    }
    pub fn import(&self) -> Import {
        todo!()
    }
    pub fn reader(&self) -> Reader {
        todo!()
    }
}

/// Frees some of the space that is held back for the audit log. False if none is left.
pub fn release_reserve(data_dir: &Path) -> bool {
    false
}

pub struct Feed;

impl Feed {
    pub fn add(&mut self, tag: &Tag) -> usize {
        todo!()
    }
    pub fn remove(&mut self, slot: usize) {
        todo!()
    }
    pub fn push(&mut self, slot: usize, sample: Sample) {
        todo!()
    }
    pub fn covered_to(&mut self, time: Time) {
        todo!()
    }
    pub fn outage(&mut self, from: Time, reason: GapReason) {
        todo!()
    }
    pub fn gap(&mut self, slot: usize, window: Window, reason: GapReason) {
        todo!()
    }
}

pub struct Import;

impl Import {
    pub fn push(&mut self, tag: &Tag, sample: Sample) -> Result<(), Error> {
        todo!()
    }
    pub fn push_until(&mut self, tag: &Tag, sample: Sample, until: Time) -> Result<(), Error> {
        todo!()
    }
    pub fn commit(self, max_gap: std::time::Duration) -> Result<Imported, Error> {
        todo!()
    }
}

/// What became of an import's values. Each is counted once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Imported {
    pub stored: u64,
    /// Replaced by a later row for the same tag and time.
    pub repeated: u64,
    pub already_had_data: u64,
    pub older_than_keep: u64,
    pub in_the_future: u64,
    /// Set if the oldest history, imported or not, was removed to stay within `max_size`.
    pub expired_before: Option<Time>,
}

/// What a tag has at one moment.
#[derive(Clone, Debug, PartialEq)]
pub enum InForce {
    Sample(Sample),
    Gap { reason: GapReason, since: Option<Time> },
}

pub struct Reader;

impl Reader {
    pub fn walk(&mut self, tag: &Tag, window: Window, walker: &mut dyn Walker) -> Result<(), Error> {
        todo!()
    }
    pub fn current(&mut self, tag: &Tag) -> Result<InForce, Error> {
        todo!()
    }
    pub fn at(&mut self, tag: &Tag, time: Time) -> Result<InForce, Error> {
        todo!()
    }
    pub fn history_from(&mut self, tag: &Tag) -> Result<Option<Time>, Error> {
        todo!()
    }
    pub fn limits_changed_at(&self, tag: &Tag) -> Option<Time> {
        todo!()
    }
    pub fn complete_until<'a>(&self, tags: impl IntoIterator<Item = &'a Tag>) -> Time {
        todo!()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Recording,
    /// The service is not running.
    Stopped,
    StorageFull,
    ReadOnly,
    ClockInvalid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub state: State,
    /// What is wrong and what to do. They name no paths.
    pub problems: Vec<String>,
    pub bytes: u64,
    pub max_size: u64,
    pub free_bytes: u64,
    pub keep_days: f64,
    /// At the recent rate of growth, within `max_size` and the disk. Unknown at first.
    pub days_that_fit: Option<f64>,
    pub oldest: Option<Time>,
    pub damaged_files: u64,
    /// Since the start.
    pub samples_written: u64,
    pub bytes_written: u64,
    /// How long the latest commit took to reach the disk.
    pub commit_seconds: f64,
}
