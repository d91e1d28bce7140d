//! The state that readers and writers share, and the one way in which the set of files changes.
//!
//! Locks are taken in the order of [`Store`]'s fields.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use tagbridge_core::clock::Clock;
use tagbridge_core::series::{Gap, Scale, Time, Window};
use tagbridge_model::{Model, Tag, config};

use super::Error;
use super::backfill_queue::BackfillQueue;
use super::catalog::{CATALOG, Catalog, TagRecord, UnitAndScaleId};
use super::disk::Folder;
use super::journal::Journal;
use super::layers::Layers;
use super::live::Live;
use super::manifest::{Correction, FileId, MANIFEST, Manifest, SetAside};
use super::segment::{Segment, Unpublished};
use super::summariser::Summariser;
use super::windows::enclosing_all;
use super::withdrawal::Withdrawn;

pub struct Store {
    pub folder: Folder,
    pub clock: Clock,
    /// Whether this is the running service, which records live values. It is false for a command.
    pub is_live: bool,
    pub last_id: AtomicU64,
    pub stopping: AtomicBool,
    /// This is held while segments are made or removed, so that no two of them come to hold the same time.
    pub segment_lock: Mutex<()>,
    pub saved: Mutex<Saved>,
    pub live: Mutex<Live>,
    pub file_set: Mutex<FileSet>,
    pub catalog: RwLock<Arc<Catalog>>,
    pub backfill: Mutex<BackfillQueue>,
    pub limits: Mutex<config::History>,
    pub summariser: Mutex<Option<Summariser>>,
}

/// Which versions of the catalog and the manifest are on the disk.
pub struct Saved {
    pub generation: u64,
    pub catalog_edits: Option<u64>,
}

#[derive(Default)]
pub struct FileSet {
    pub manifest: Manifest,
    /// Whether the manifest has changes that are not on the disk.
    pub unsaved: bool,
    pub segments: Vec<Arc<Segment>>,
    pub journals: Vec<Arc<Journal>>,
    /// The gap that says why nothing is being recorded now, if that is so.
    pub ongoing_gap: Option<Gap>,
    /// A cache, which every change clears.
    view: Option<Arc<View>>,
}

/// The files at one moment. They stay readable, even if they are removed meanwhile.
pub struct View {
    /// The segments that are read, in order of their start.
    pub segments: Vec<Arc<Segment>>,
    /// The journals, oldest first, each with the time at which the next takes over.
    pub journals: Vec<(Arc<Journal>, Time)>,
    /// The segments that are kept but not read, because of a clock correction.
    pub set_aside: Vec<(Arc<Segment>, SetAside)>,
    /// The files of hourly summaries, in order of their start.
    pub summaries: Vec<Arc<Segment>>,
    /// From the oldest sample that was removed to the newest.
    pub expired: Option<Window>,
    pub corrections: Vec<Correction>,
    pub gap_reasons: Vec<Gap>,
    pub withdrawn: Withdrawn,
    /// The earliest time that was ever stored.
    pub stored_from: Option<Time>,
}

impl View {
    pub fn layers(&self) -> Layers {
        Layers::new(&self.segments, &self.journals)
    }

    /// Returns the files that answers may use. Between a step of the clock and its correction, it leaves out every file
    /// whose times are from the old clock and are now in doubt.
    pub fn layers_for_answers(&self) -> Layers {
        let (mut segments, mut journals) = (self.segments.clone(), self.journals.clone());
        for correction in &self.corrections {
            let from = correction.affected_from();
            segments.retain(|segment| segment.window.end() <= from);
            journals.retain(|(it, _)| it.id > correction.last_file || it.window().end() <= from);
        }
        Layers::new(&segments, &journals)
    }

    /// Returns the segments that are read, the files of hourly summaries, and the segments that are set aside.
    pub fn all_segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.segments.iter().chain(&self.summaries).chain(self.set_aside.iter().map(|(segment, _)| segment))
    }

    /// The span of what is set aside with no known true time.
    pub fn left_aside(&self) -> Option<Window> {
        let left = self.set_aside.iter().filter(|(_, aside)| aside.move_by.is_none());
        enclosing_all(left.map(|(_, aside)| aside.window))
    }
}

impl FileSet {
    pub fn view(&mut self) -> Arc<View> {
        let view = self.view.take().unwrap_or_else(|| self.make_view());
        self.view.insert(view).clone()
    }

    pub fn make_view(&self) -> Arc<View> {
        let (mut segments, mut set_aside, mut summaries) = (Vec::new(), Vec::new(), Vec::new());
        for segment in self.segments.iter().cloned() {
            match self.manifest.set_aside.iter().find(|aside| aside.id == segment.id) {
                Some(aside) => set_aside.push((segment, *aside)),
                None if segment.holds_summaries => summaries.push(segment),
                None => segments.push(segment),
            }
        }
        segments.sort_by_key(|segment| segment.window.start());
        summaries.sort_by_key(|file| file.window.start());
        let cuts = self.journals.iter().skip(1).map(|next| next.state().progress.takes_over);
        let cuts = cuts.chain([None]).map(|cut| cut.unwrap_or(Time::MAX));
        let windows = self.journals.iter().map(|journal| journal.window());
        let windows = windows.chain(segments.first().map(|first| first.window)).chain(self.manifest.expired);
        Arc::new(View {
            stored_from: windows.map(|window| window.start()).min(),
            segments,
            journals: self.journals.iter().cloned().zip(cuts).collect(),
            set_aside,
            summaries,
            expired: self.manifest.expired,
            corrections: self.manifest.corrections.clone(),
            gap_reasons: self.manifest.gap_reasons(self.ongoing_gap),
            withdrawn: self.manifest.withdrawn.clone(),
        })
    }
}

impl Store {
    pub fn view(&self) -> Arc<View> {
        self.file_set.lock().view()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().clone()
    }

    pub fn limits(&self) -> config::History {
        self.limits.lock().clone()
    }

    pub fn next_id(&self) -> FileId {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Fails once the service is stopping. Long jobs call it regularly.
    pub fn ensure_not_stopping(&self) -> Result<(), Error> {
        if self.stopping.load(Ordering::Relaxed) { Err(Error::Stopping) } else { Ok(()) }
    }

    /// Changes the file set in memory only.
    pub fn change_file_set<T>(&self, change: impl FnOnce(&mut FileSet) -> T) -> T {
        let mut file_set = self.file_set.lock();
        let result = change(&mut file_set);
        file_set.view = None;
        result
    }

    pub fn set_model(&self, model: &Model) {
        let now = self.clock.now();
        let mut catalog = self.catalog.write();
        Catalog::follow_renames(&mut catalog, model);
        let records =
            model.tags().iter().map(|tag| Catalog::register_tag(&mut catalog, tag, now, self.is_live));
        let records: Vec<_> = records.map(|record| (record.series, record.unit_scale)).collect();
        Catalog::index_model(&mut catalog, model);
        drop(catalog);
        if self.is_live {
            self.write(|guard| guard.set_tags(&self.catalog(), model.tags().iter().zip(records)));
        }
    }

    /// A tag's record, which is created if the tag is not in the catalog yet.
    pub fn record(&self, tag: &Tag) -> TagRecord {
        let known = self.catalog.read().record(tag).cloned();
        known.unwrap_or_else(|| {
            Catalog::register_tag(&mut self.catalog.write(), tag, self.clock.now(), self.is_live)
        })
    }

    pub fn unit_scale(&self, tag: &Tag, scale: Option<Scale>) -> UnitAndScaleId {
        Catalog::unit_scale_for(&mut self.catalog.write(), tag, scale)
    }

    /// Writes the catalog and the manifest, if they have changed.
    pub fn save(&self) -> Result<(), Error> {
        if self.file_set.lock().unsaved {
            self.change_manifest(|_| {})
        } else {
            self.save_catalog(&mut self.saved.lock())
        }
    }

    pub fn save_catalog(&self, saved: &mut Saved) -> Result<(), Error> {
        let catalog = self.catalog();
        if saved.catalog_edits != Some(catalog.edits) {
            self.folder.create_if_missing()?;
            saved.generation += 1;
            CATALOG.prepare(&self.folder, saved.generation, &*catalog)?;
            CATALOG.commit(&self.folder)?;
            saved.catalog_edits = Some(catalog.edits);
        }
        Ok(())
    }

    pub fn change_manifest(&self, change: impl Fn(&mut Manifest)) -> Result<(), Error> {
        self.publish(Unpublished::new(&self.folder), change)
    }

    /// Adds segments and changes the manifest, as one step on the disk and then for readers. Files that
    /// it no longer names are removed.
    pub fn publish(&self, new: Unpublished, change: impl Fn(&mut Manifest)) -> Result<(), Error> {
        let mut saved = self.saved.lock();
        self.save_catalog(&mut saved)?;
        let added: Vec<_> = new.segments.iter().map(|segment| (segment.id, segment.window)).collect();
        let changed = new.segments.iter().filter(|segment| !segment.holds_summaries);
        let (changed, clock) = (Vec::from_iter(changed.map(|segment| segment.window)), self.clock.memory());
        let journals = self.view().journals.clone().into_iter().map(|(journal, _)| journal);
        let journals = journals.filter(|journal| journal.committed().is_some());
        let journals: Vec<_> = journals.map(|it| (it.id, it.window().start())).collect();
        let change = |manifest: &mut Manifest| {
            change(manifest);
            manifest.segments.extend(&added);
            changed.iter().for_each(|window| manifest.outdate_summaries(*window));
            manifest.set_aside.retain(|aside| manifest.segments.iter().any(|(id, _)| *id == aside.id));
            (manifest.clock, manifest.journals) = (clock.clone(), journals.clone());
        };
        let mut file_set = self.file_set.lock();
        let (mut new_manifest, was_unsaved) =
            (file_set.manifest.clone(), std::mem::take(&mut file_set.unsaved));
        drop(file_set);
        change(&mut new_manifest);
        saved.generation += 1;
        let write = || {
            if !added.is_empty() {
                self.folder.sync()?;
            }
            let prepare = || MANIFEST.prepare(&self.folder, saved.generation, &new_manifest);
            prepare().or_else(|_| {
                self.release_reserve();
                prepare()
            })?;
            // From here on the manifest on the disk may list the new files, so they must stay even if the commit
            // fails.
            let segments = new.into_segments();
            MANIFEST.commit(&self.folder).map(|()| segments)
        };
        let segments = write().inspect_err(|_| self.file_set.lock().unsaved |= was_unsaved)?;

        let obsolete = self.change_file_set(|file_set| {
            let mut obsolete: Vec<_> =
                file_set.manifest.damage.iter().map(|damage| damage.name_when_set_aside()).collect();
            change(&mut file_set.manifest);
            obsolete.retain(|name| {
                file_set.manifest.damage.iter().all(|damage| damage.name_when_set_aside() != *name)
            });
            let listed: BTreeSet<_> = file_set.manifest.segments.iter().map(|(id, _)| *id).collect();
            let unlisted = file_set.segments.extract_if(.., |segment| !listed.contains(&segment.id));
            let sealed =
                file_set.journals.extract_if(.., |journal| journal.id <= new_manifest.sealed_through);
            obsolete.extend(unlisted.map(|segment| Segment::name(segment.id)));
            obsolete.extend(sealed.map(|journal| Journal::name(journal.id)));
            file_set.segments.extend(segments.into_iter().map(Arc::new));
            obsolete
        });
        obsolete.iter().for_each(|name| self.discard(name, &new_manifest));
        Ok(())
    }

    /// Removes a file that is no longer in force, or sets it aside if it is damaged.
    pub fn discard(&self, name: &str, manifest: &Manifest) {
        match manifest.damage.iter().find(|damage| damage.file == name) {
            Some(damage) => drop(self.folder.rename(name, &damage.name_when_set_aside())),
            None => self.folder.remove(name),
        }
    }
}
