//! Deletes the oldest files for `keep` and `max_size`, under the retention rule that all stores share.

use std::collections::BTreeSet;
use std::sync::Arc;

use tagbridge_core::clock::Retained;
use tagbridge_core::series::{Time, Window};

use super::manifest::{Damage, FileId, Manifest};
use super::space::max_size_between_writes;
use super::store::{Store, View};
use super::windows::enclosing;
use super::{DAY, Error};

/// Data older than these times may be deleted.
#[derive(Clone, Copy)]
pub struct Cutoffs {
    pub samples: Time,
    pub summaries: Time,
}

impl Cutoffs {
    pub const NONE: Cutoffs = Cutoffs { samples: Time::MIN, summaries: Time::MIN };
}

/// The files that cutoffs and a size limit remove.
#[derive(Default)]
pub struct Removal {
    files: BTreeSet<FileId>,
    pub bytes: u64,
    /// `window` spans the samples that are removed, and `summarised` the hourly summaries.
    pub window: Option<Window>,
    pub summarised: Option<Window>,
    /// The end of the data that is removed because of the size limit and not because of its age.
    over_size_until: Option<Time>,
}

impl Store {
    /// Answers show the time before this as expired.
    pub fn horizon(&self) -> Time {
        self.clock.hidden_before(self.limits().keep)
    }

    /// The `max_size` that applies now. A lowered one applies at once only if the disk is short of space.
    fn max_size_in_force(&self) -> u64 {
        let configured = self.limits().max_size;
        let in_force = self.clock.size_in_force(Retained::History, configured);
        if in_force > configured && self.ensure_space_for(self.max_file_size()).is_ok() {
            in_force
        } else {
            configured
        }
    }

    /// Selects the files that are older than their cutoff. It then adds the oldest of the rest, until the summaries fit
    /// in a quarter of `max_size` and all files fit in `max_size`.
    pub fn removal(&self, view: &View, cutoffs: Cutoffs, max_size: u64) -> Removal {
        let (mut removal, mut newer_summaries) = (Removal::default(), 0);
        for file in view.summaries.iter().rev() {
            newer_summaries += file.size;
            if file.window.end() <= cutoffs.summaries || newer_summaries > max_size / 4 {
                removal.bytes += file.size;
                removal.files.insert(file.id);
                removal.summarised = Some(enclosing(removal.summarised, file.window));
            }
        }
        // The age of a file that is set aside counts from when it was set aside, because its own times may be wrong.
        let aside = view.set_aside.iter().filter(|(_, aside)| aside.move_by.is_none());
        let aside = aside.map(|(segment, aside)| (aside.since, segment, None));
        let readable =
            view.segments.iter().map(|segment| (segment.window.end(), segment, Some(segment.window)));
        let mut files: Vec<_> = readable.chain(aside).collect();
        files.sort_by_key(|(end, ..)| *end);
        let excess = self.bytes_used().saturating_sub(max_size_between_writes(max_size));
        for (end, segment, window) in files {
            if end > cutoffs.samples {
                if removal.bytes >= excess {
                    break;
                }
                removal.over_size_until = window.map(Window::end).or(removal.over_size_until);
            }
            removal.bytes += segment.size;
            removal.files.insert(segment.id);
            removal.window = window.map(|window| enclosing(removal.window, window)).or(removal.window);
        }
        removal
    }

    /// Removes the files that are over the limits. Returns the end of the data that was removed because of the size
    /// limit.
    pub fn expire(self: &Arc<Store>) -> Result<Option<Time>, Error> {
        let _segment_lock = self.segment_lock.lock();
        let cutoffs = self.cutoffs();
        // An empty write records a clock step that has just happened. Until that step is corrected, stored times cannot
        // be compared with the clock.
        self.write(|_| {});
        // A command must be quick and delete nothing unexpectedly, so only the service removes files for their age.
        let cutoffs =
            if self.is_live && self.view().corrections.is_empty() { cutoffs } else { Cutoffs::NONE };
        let removal = || self.removal(&self.view(), cutoffs, self.max_size_in_force());
        // On a full disk, removing must go ahead even though no summaries can be written.
        let (view, planned) = (self.view(), removal());
        let summarised = self.summarise(planned.window);
        self.ensure_not_stopping()?;
        let removal = if Arc::ptr_eq(&view, &self.view()) { planned } else { removal() };
        let before = removal.over_size_until.unwrap_or(cutoffs.samples);
        let is_past = |damage: &Damage| damage.window.map_or(damage.found_at, Window::end) <= before;
        if removal.files.is_empty() && !self.file_set.lock().manifest.damage.iter().any(is_past) {
            return summarised.map(|()| None);
        }
        self.change_manifest(|manifest: &mut Manifest| {
            manifest.segments.retain(|(id, _)| !removal.files.contains(id));
            manifest.expired =
                removal.window.map(|window| enclosing(manifest.expired, window)).or(manifest.expired);
            manifest.downtime.retain(|gap| gap.window.end() > before);
            manifest.damage.retain(|damage| !is_past(damage));
            // A segment that is kept may begin before `before`, but not more than a day before.
            manifest.withdrawn.forget_before(before.plus_millis(-DAY));
        })?;
        if let Err(error) = summarised {
            tracing::warn!(
                "history: samples were removed before their hourly summaries could be made: {error}"
            );
        }
        Ok(removal.over_size_until)
    }

    fn cutoffs(&self) -> Cutoffs {
        let limits = self.limits();
        Cutoffs {
            samples: self.clock.expired_before(Retained::History, limits.keep),
            summaries: self.clock.expired_before(Retained::Summaries, limits.summaries_kept_for()),
        }
    }

    /// Sets new limits. For a lowered limit, this starts the day in which it can be raised again without loss.
    pub fn set_limits(&self, limits: &tagbridge_model::config::History) {
        *self.limits.lock() = limits.clone();
        self.cutoffs();
        self.clock.size_in_force(Retained::History, limits.max_size);
    }
}
