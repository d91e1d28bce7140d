//! Opens the store after a stop of any kind. Everything is read before anything is changed, so a store from a newer
//! release is refused untouched.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use parking_lot::{Mutex, RwLock};
use tagbridge_core::clock::{Clock, ClockStep, Retained, TOLERANCE_MILLIS};
use tagbridge_core::series::{Gap, GapReason, Time, Window};
use tagbridge_model::{Model, config};

use super::catalog::{CATALOG, Catalog};
use super::disk::Folder;
use super::journal::Journal;
use super::live::Live;
use super::manifest::{Correction, Damage, FileId, MANIFEST, Manifest};
use super::segment::Segment;
use super::store::{FileSet, Saved, Store, View};
use super::{DAY, Error};

fn ids(names: &[String], ending: &str) -> BTreeSet<FileId> {
    names.iter().filter_map(|name| name.strip_suffix(ending)?.parse().ok()).collect()
}

/// The names of files that were found damaged, each with the time that it held.
type DamagedFiles = Vec<(String, Option<Window>)>;

fn open_segments(
    folder: &Folder,
    listed: Vec<(FileId, Option<Window>)>,
    file_set: &mut FileSet,
) -> Result<DamagedFiles, Error> {
    // Every segment stays open, so that a reader can go on using one that has been removed.
    if let Ok((allowed, most)) = getrlimit(Resource::RLIMIT_NOFILE)
        && allowed < most
    {
        setrlimit(Resource::RLIMIT_NOFILE, most, most).ok();
    }
    let mut found = DamagedFiles::new();
    for (id, window) in listed {
        match Segment::open(folder, id) {
            Ok(segment) => file_set.segments.push(Arc::new(segment)),
            Err(error)
                if matches!(error, Error::Damaged { .. })
                    || error.io_error_kind() == Some(ErrorKind::NotFound) =>
            {
                // It may have held summaries that can be made again.
                window.into_iter().for_each(|window| file_set.manifest.outdate_summaries(window));
                found.push((Segment::name(id), window));
            }
            Err(error) => return Err(error),
        }
    }
    file_set.manifest.segments =
        file_set.segments.iter().map(|segment| (segment.id, segment.window)).collect();
    Ok(found)
}

fn open_journals(folder: &Folder, names: &[String], file_set: &mut FileSet) -> Result<DamagedFiles, Error> {
    let (mut found, manifest) = (DamagedFiles::new(), &mut file_set.manifest);
    let present = ids(names, Journal::EXTENSION);
    for (at, &(id, start)) in manifest.journals.iter().enumerate() {
        if id > manifest.sealed_through && !present.contains(&id) {
            let end = manifest.journals.get(at + 1).map_or(Time::MAX, |(_, next_start)| *next_start);
            found.push((Journal::name(id), Some(Window::new(start, end))));
        }
    }
    let last_before_step = manifest.corrections.last().map(|correction| correction.last_file);
    for &id in present.range(manifest.sealed_through.saturating_add(1)..) {
        let recovered = Journal::recover(folder, id)?;
        if let Some(lost) = recovered.lost {
            let known_until = manifest.recorded_until.or(manifest.clock.last_time);
            let start = if lost.start() == Time::default() { known_until } else { Some(lost.start()) };
            found.push((Journal::name(id), start.map(|start| Window::new(start, lost.end()))));
        }
        if let Some(journal) = recovered.journal {
            let progress = journal.state().progress.clone();
            if last_before_step < Some(id) {
                // The manifest's times may be from before the clock step.
                let known = manifest.recorded_until.filter(|_| last_before_step.is_none());
                manifest.recorded_until = known.max(Some(progress.recorded_until()));
                let time = progress.clock_is_sure.then_some(progress.now);
                manifest.clock.last_time = manifest.clock.last_time.max(time);
            }
            file_set.journals.push(Arc::new(journal));
        }
    }
    Ok(found)
}

/// The end of the newest data that is read.
fn stored_until(view: &View) -> Option<Time> {
    let journals = view.journals.iter().map(|(journal, _)| journal.window());
    view.segments.iter().map(|segment| segment.window).chain(journals).map(Window::end).max()
}

/// Finds the steps that the clock took while the service was stopped, or too shortly before a crash to be stored.
fn correct_at_start(file_set: &mut FileSet, stored_until: Option<Time>, now: Time, last_file: FileId) {
    let manifest = &mut file_set.manifest;
    if let Some(from) = stored_until.filter(|until| until.millis_since(now) > TOLERANCE_MILLIS)
        && manifest.corrections.is_empty()
    {
        manifest
            .corrections
            .push(Correction { step: ClockStep { from, to: now, wrong_since: None }, last_file });
        file_set.unsaved = true;
    }
    // Some data was set aside because it lay far in the future. The clock has now jumped past it, so its times were
    // right.
    let skipped = Window::new(manifest.clock.last_time.unwrap_or(now).plus_millis(DAY), now);
    if manifest.set_aside.iter().any(|aside| aside.move_by.is_none() && skipped.contains(aside.window.end()))
    {
        let step = ClockStep { from: skipped.start().plus_millis(-DAY), to: now, wrong_since: None };
        manifest.corrections.push(Correction { step, last_file });
        file_set.unsaved = true;
    }
}

impl Store {
    pub fn open(
        folder: Folder,
        limits: &config::History,
        clock: Clock,
        model: &Model,
        is_live: bool,
    ) -> Result<Store, Error> {
        let names = folder.names()?;
        let (catalog, manifest) = (CATALOG.load::<Catalog>(&folder)?, MANIFEST.load::<Manifest>(&folder)?);
        let mut found: DamagedFiles =
            catalog.damaged.into_iter().chain(manifest.damaged).map(|name| (name, None)).collect();
        let copies_damaged = found.len();
        let listed = match &manifest.value {
            Some(manifest) => manifest.segments.iter().map(|(id, window)| (*id, Some(*window))).collect(),
            // Each segment describes its own contents, so the manifest can be rebuilt from them.
            None => ids(&names, Segment::EXTENSION).into_iter().map(|id| (id, None)).collect(),
        };
        let mut file_set = FileSet::default();
        file_set.manifest = manifest.value.unwrap_or_default();
        found.extend(open_segments(&folder, listed, &mut file_set)?);
        found.extend(open_journals(&folder, &names, &mut file_set)?);
        if catalog.value.is_none() {
            // Without the catalog, nothing says which tag a series belongs to.
            let segments =
                file_set.segments.drain(..).map(|segment| (Segment::name(segment.id), segment.window));
            let last_journal = file_set.journals.last().map(|journal| journal.id);
            let journals =
                file_set.journals.drain(..).map(|journal| (Journal::name(journal.id), journal.window()));
            found.extend(segments.chain(journals).map(|(name, window)| (name, Some(window))));
            file_set.manifest.segments.clear();
            file_set.manifest.sealed_through = last_journal.unwrap_or(file_set.manifest.sealed_through);
        }

        let stored_until = stored_until(&file_set.make_view());
        clock.restore(&file_set.manifest.clock, stored_until, is_live);
        let view = file_set.make_view();
        for (store, files) in [(Retained::History, &view.segments), (Retained::Summaries, &view.summaries)] {
            files.first().inspect(|oldest| clock.note_oldest(store, oldest.window.start()));
        }
        let now = clock.now();
        // The service always saves the manifest, so that a limit that was changed during the stop is recorded at once.
        file_set.unsaved = !manifest.in_sync || is_live;
        for (at, (name, window)) in found.into_iter().enumerate() {
            let damage = &mut file_set.manifest.damage;
            // A damaged catalog or manifest is rewritten at once, so damage to it is always new. A damaged journal
            // stays until it is sealed, and may already be on record.
            damage.retain(|damage| at >= copies_damaged || damage.file != name);
            if damage.iter().all(|damage| damage.file != name) {
                let window = window.map(|window| Window::new(window.start(), window.end().min(now)));
                damage.push(Damage::new(&name, window, false, now));
                file_set.unsaved = true;
            }
        }
        let down = |since| Gap { window: Window::new(since, Time::MAX), reason: GapReason::ApplianceDown };
        file_set.ongoing_gap = file_set.manifest.recorded_until.map(down);

        let numbers = names.iter().filter_map(|name| name.split('.').next()?.parse().ok());
        let damaged =
            file_set.manifest.damage.iter().filter_map(|damage| damage.file.split('.').next()?.parse().ok());
        let last_id: FileId = numbers.chain(damaged).fold(file_set.manifest.sealed_through, FileId::max);
        if is_live && clock.is_credible() && clock.read().steps == 0 {
            correct_at_start(&mut file_set, stored_until, now, last_id);
        }
        let saved = Saved {
            generation: catalog.generation.max(manifest.generation),
            catalog_edits: catalog.in_sync.then_some(0),
        };
        let store = Store {
            folder,
            live: Mutex::new(Live::new(now)),
            clock,
            is_live,
            last_id: last_id.into(),
            stopping: false.into(),
            segment_lock: Mutex::default(),
            saved: Mutex::new(saved),
            file_set: Mutex::new(file_set),
            catalog: RwLock::new(Arc::new(catalog.value.unwrap_or_default())),
            backfill: Mutex::default(),
            limits: Mutex::new(limits.clone()),
            summariser: Mutex::default(),
        };
        store.set_limits(limits);
        store.set_model(model);
        // On a full or read-only disk this waits for a later save, and reading works all the same.
        if (is_live || !names.is_empty()) && store.save().is_ok() {
            store.clear_leftovers(&names);
        }
        Ok(store)
    }

    /// Removes the files that a crash left partly written or no longer needed.
    fn clear_leftovers(&self, names: &[String]) {
        let (view, manifest) = (self.view(), self.file_set.lock().manifest.clone());
        let segments = view.all_segments().map(|segment| Segment::name(segment.id));
        let in_force: BTreeSet<_> =
            segments.chain(view.journals.iter().map(|(journal, _)| Journal::name(journal.id))).collect();
        let extensions = [Segment::EXTENSION, Journal::EXTENSION, ".new"];
        let is_ours = |name: &str| extensions.iter().any(|extension| name.ends_with(extension));
        for name in names.iter().filter(|name| is_ours(name) && !in_force.contains(*name)) {
            self.discard(name, &manifest);
        }
    }
}
