//! Implements `history check`, which reads every file in order to find damage before an answer needs that part.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tagbridge_core::series::{GapReason, Sample, Window};

use super::Error;
use super::catalog::{CATALOG, Catalog, UnitAndScaleId};
use super::error::unless_damaged;
use super::hour_codec::read_hours;
use super::journal::Journal;
use super::layers::Layers;
use super::manifest::{Damage, MANIFEST, Manifest};
use super::store::Store;
use super::track::{BlockOffer, Sink};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckReport {
    pub files: u64,
    pub bytes: u64,
    /// The number of samples in segments. Those still in journals are not counted.
    pub samples: u64,
    /// Every damaged file that was set aside and has not yet expired.
    pub damaged: Vec<DamagedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DamagedFile {
    pub path: PathBuf,
    /// The time that it held, if it held any and that is known.
    pub window: Option<Window>,
    /// Whether its undamaged parts were kept.
    pub salvaged: bool,
    /// Whether this is the first check to report it.
    pub is_new: bool,
}

struct SampleCounter(u64);

impl Sink for SampleCounter {
    /// A block whose checksums are right is as it was written, so it need not be decoded.
    fn block(&mut self, offer: &BlockOffer) -> bool {
        let is_intact =
            offer.shared_times.into_iter().chain([offer.chunk]).all(|part| (offer.read)(part).is_ok());
        self.0 += if is_intact { offer.block.summary.samples } else { 0 };
        is_intact
    }

    fn holds(&mut self, samples: &[Sample], _unit_scale: UnitAndScaleId, window: Window) {
        self.0 += samples.len() as u64 - u64::from(samples[0].time < window.start());
    }

    fn gap(&mut self, _window: Window, _reason: GapReason) {}
}

impl Store {
    pub fn check(&self) -> Result<CheckReport, Error> {
        let (view, mut samples) = (self.view(), SampleCounter(0));
        for segment in &view.segments {
            unless_damaged(segment.verify_header_and_footer())?;
            let mut layers = Layers::of_segment(segment);
            for series in segment.series() {
                self.ensure_not_stopping()?;
                layers.walk(&[series], segment.window, &mut samples)?;
            }
        }
        for file in &view.summaries {
            file.verify_header_and_footer()
                .or_else(|error| if file.is_damaged() { Ok(()) } else { Err(error) })?;
            file.series().try_for_each(|series| read_hours(file, series).map(drop))?;
        }
        view.journals.iter().try_for_each(|(journal, _)| journal.verify())?;
        self.check_mirrored_files()?;

        // On a disk that takes no writes, damage is still reported, though it cannot be set aside.
        let mut repair = self.salvage();
        if view.journals.iter().any(|(journal, _)| journal.is_damaged()) {
            repair = repair.and(self.seal_journals(u64::MAX));
        }
        if let Err(error) = repair {
            tracing::warn!("history: cannot set damaged files aside for now: {error}");
        }
        let damaged = self.damaged_files();
        if damaged.iter().any(|file| file.is_new) {
            self.change_manifest(|manifest| {
                manifest.damage.iter_mut().for_each(|damage| damage.reported = true)
            })
            .ok();
        }
        let files = (view.segments.len() + view.summaries.len() + view.journals.len()) as u64;
        Ok(CheckReport { files, bytes: self.bytes_used(), samples: samples.0, damaged })
    }

    /// The damaged files that are set aside, and those that are about to be.
    pub fn damaged_files(&self) -> Vec<DamagedFile> {
        let (view, aside) = (self.view(), self.file_set.lock().manifest.damage.clone());
        let segments = view.all_segments().filter(|segment| segment.is_damaged());
        let segments = segments.map(|segment| (segment.file.name().to_owned(), segment.window));
        let journals = view.journals.iter().filter(|(journal, _)| journal.is_damaged());
        let journals = journals.map(|(it, _)| (Journal::name(it.id), it.window()));
        let file = |name: &str, window, salvaged, is_new| DamagedFile {
            path: self.folder.path().join(name),
            window,
            salvaged,
            is_new,
        };
        let waiting =
            segments.chain(journals).filter(|(name, _)| aside.iter().all(|damage| damage.file != *name));
        let waiting = waiting.map(|(name, window)| file(&name, Some(window), true, true));
        aside.iter().map(|it| file(&it.file, it.window, it.salvaged, !it.reported)).chain(waiting).collect()
    }

    /// Verifies both copies of the catalog and the manifest. A damaged copy is written again from memory.
    fn check_mirrored_files(&self) -> Result<(), Error> {
        let mut saved = self.saved.lock();
        let (catalog, manifest) =
            (CATALOG.load::<Catalog>(&self.folder)?, MANIFEST.load::<Manifest>(&self.folder)?);
        for name in catalog.damaged.iter().chain(&manifest.damaged) {
            saved.catalog_edits = None;
            self.change_file_set(|file_set| {
                file_set.manifest.damage.retain(|damage| damage.file != *name);
                file_set.manifest.damage.push(Damage::new(name, None, false, self.clock.now()));
                file_set.unsaved = true;
            });
        }
        Ok(())
    }
}
