//! The list of imports, and for each import a file with the exact time that it filled in each series.
//!
//! The list is part of the manifest, so an import is listed if and only if its samples are stored.

use std::collections::BTreeMap;

use tagbridge_core::series::{GapReason, Sample, Window};

use super::catalog::{SeriesId, UnitAndScaleId};
use super::disk::{self, File, Magic};
use super::manifest::ImportRecord;
use super::segment::Unpublished;
use super::store::Store;
use super::track::Sink;
use super::windows::{enclosing, enclosing_all};
use super::{Error, encoding};

const MAGIC: Magic = b"TBRGimpo";
/// The list is limited to this many imports, and to this total size of their coverage files. Older imports are dropped
/// from it and can no longer be undone, but their samples stay.
const MAX_IMPORTS: usize = 1000;
const MAX_COVERAGE_BYTES: u64 = 32 << 20;

impl ImportRecord {
    fn coverage_file(&self) -> String {
        format!("import-{}.coverage", self.id)
    }
}

pub fn next_revision(imports: &[ImportRecord]) -> u64 {
    imports.iter().map(|import| import.revision).max().unwrap_or(0) + 1
}

/// The windows that an import filled in each series, in time order and not overlapping.
pub type Coverage = BTreeMap<SeriesId, Vec<Window>>;

/// Passes a series on, and records the time for which it had data.
pub struct CoverageRecorder<'a> {
    pub sink: &'a mut dyn Sink,
    pub filled: Vec<Window>,
}

impl Sink for CoverageRecorder<'_> {
    fn holds(&mut self, samples: &[Sample], unit_scale: UnitAndScaleId, window: Window) {
        match self.filled.last_mut() {
            Some(last) if last.end() == window.start() => *last = enclosing(Some(*last), window),
            _ => self.filled.push(window),
        }
        self.sink.holds(samples, unit_scale, window);
    }

    fn gap(&mut self, window: Window, reason: GapReason) {
        self.sink.gap(window, reason);
    }
}

impl Store {
    /// Returns the list of imports, oldest first.
    pub fn imports(&self) -> Vec<ImportRecord> {
        self.file_set.lock().manifest.imports.clone()
    }

    /// Publishes an import's segments together with its entry in the list, and returns its id. The caller
    /// holds `segment_lock`.
    pub fn publish_import(
        &self,
        segments: Unpublished,
        file: &str,
        samples: u64,
        coverage: &Coverage,
    ) -> Result<Option<u64>, Error> {
        let Some(window) = enclosing_all(coverage.values().flatten().copied()) else { return Ok(None) };
        let mut imports = self.imports();
        let corrections_before = self.file_set.lock().manifest.corrected.count;
        let record = ImportRecord {
            id: imports.last().map_or(0, |last| last.id) + 1,
            file: file.into(),
            time: self.clock.now(),
            samples,
            tags: coverage.len() as u64,
            window,
            undone_at: None,
            revision: next_revision(&imports),
            corrections_before,
        };
        // If publishing fails, the next import has the same id and overwrites this file.
        let output = self.folder.create(&record.coverage_file())?;
        output.write(0, &disk::encode_file(MAGIC, coverage))?;
        output.sync()?;

        let mut total_bytes = 0;
        let fits = |import: &&ImportRecord| {
            total_bytes += self.folder.size_of(&import.coverage_file());
            total_bytes <= MAX_COVERAGE_BYTES
        };
        let kept = imports.iter().rev().take(MAX_IMPORTS - 1).take_while(fits).count();
        let dropped: Vec<_> = imports.drain(..imports.len() - kept).collect();
        let id = record.id;
        imports.push(record);
        self.publish(segments, |manifest| manifest.imports.clone_from(&imports))?;
        dropped.iter().for_each(|import| self.folder.remove(&import.coverage_file()));
        Ok(Some(id))
    }

    pub fn open_coverage(&self, import: &ImportRecord) -> Result<File, Error> {
        self.folder.open(&import.coverage_file(), MAGIC)
    }

    pub fn coverage(&self, import: &ImportRecord) -> Result<Coverage, Error> {
        let file = self.open_coverage(import)?;
        encoding::take(&mut &file.read_body()?[..]).map_err(|_| file.damaged())
    }
}
