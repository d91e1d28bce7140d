//! The manifest lists the segments that make up the store, and the reasons for time that has no data.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tagbridge_core::clock::{ClockMemory, ClockStep};
use tagbridge_core::series::{Gap, GapReason, Time, Window};

use super::mirrored_file::MirroredFile;
use super::windows::{days_of, overlay_gap};
use super::withdrawal::Withdrawn;

pub const MANIFEST: MirroredFile = MirroredFile { name: "manifest", magic: b"TBRGmani" };

/// Journals and segments are numbered from one counter.
pub type FileId = u64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub segments: Vec<(FileId, Window)>,
    /// Journals up to this one have been sealed into segments, and are no longer needed.
    pub sealed_through: FileId,
    /// The time up to which the last sealed journal was complete for every tag.
    pub recorded_until: Option<Time>,
    /// Times when nothing could be recorded. They are in order and do not overlap.
    pub downtime: Vec<Gap>,
    /// The time from the oldest sample that was removed to the newest.
    pub expired: Option<Window>,
    pub damage: Vec<Damage>,
    pub clock: ClockMemory,
    /// The journals that had a file when this was saved, each with its start, so that a deleted one is noticed.
    pub journals: Vec<(FileId, Time)>,
    /// Steps of the clock whose stored data is not yet set aside, oldest first.
    pub corrections: Vec<Correction>,
    /// Those of `segments` that are not read, because of a clock correction.
    pub set_aside: Vec<SetAside>,
    pub corrected: Corrected,
    /// The list of imports, oldest first.
    pub imports: Vec<ImportRecord>,
    /// The days, counted from 1970, whose hourly summaries are missing or out of date. None while none are made.
    pub unsummarised_days: Option<BTreeSet<i64>>,
    pub withdrawn: Withdrawn,
}

/// A step of the clock, and the files that were written before it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    pub step: ClockStep,
    /// Journals up to this one hold the old clock's times, as do all segments.
    pub last_file: FileId,
}

impl Correction {
    /// Returns the time from which those files hold data that was stored under the wrong clock, or that lies ahead of
    /// the new one.
    pub fn affected_from(self) -> Time {
        let ahead_from = if self.step.millis() < 0 { self.step.to } else { Time::MAX };
        self.step.wrong_since.map_or(ahead_from, |since| since.min(ahead_from))
    }
}

/// A segment that is kept but not read, because the clock was wrong.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SetAside {
    pub id: FileId,
    /// Its time, according to the clock under which it was stored.
    pub window: Window,
    /// When it was set aside.
    pub since: Time,
    /// If its true time is known: the milliseconds by which upkeep will move it.
    pub move_by: Option<i64>,
}

/// The windows from which clock corrections took data, or into which they moved it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Corrected {
    /// How many such windows there have ever been.
    pub count: u64,
    /// The latest ones, oldest first. The first also covers all earlier ones.
    pub recent: Vec<Window>,
}

/// A damaged file, which was set aside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    /// Its name in the history folder, where it now ends in `.damaged`.
    pub file: String,
    /// The time that it held. None for a file that had a second copy.
    pub window: Option<Window>,
    /// Whether its undamaged parts were kept. If not, all of `window` is lost.
    pub salvaged: bool,
    pub found_at: Time,
    /// Whether `history check` has reported it.
    pub reported: bool,
}

impl Damage {
    pub fn new(file: &str, window: Option<Window>, salvaged: bool, found_at: Time) -> Damage {
        tracing::error!("history: {file} is damaged, and is set aside. Run: tagbridge history check");
        Damage { file: file.into(), window, salvaged, found_at, reported: false }
    }

    pub fn name_when_set_aside(&self) -> String {
        format!("{}.damaged", self.file)
    }
}

impl Manifest {
    /// Returns the gaps that explain time about which no file has a record. Where they overlap, expiry has priority,
    /// then damage, then downtime, and then a wrong clock.
    pub fn gap_reasons(&self, ongoing_gap: Option<Gap>) -> Vec<Gap> {
        let lost = self.damage.iter().filter(|damage| !damage.salvaged).filter_map(|damage| damage.window);
        let damaged = lost.map(|window| Gap { window, reason: GapReason::Damaged });
        let expired = self.expired.map(|window| Gap { window, reason: GapReason::Expired });
        let aside = self.set_aside.iter().map(|aside| aside.window.moved_by(aside.move_by.unwrap_or(0)));
        let pending = self.corrections.iter().map(|it| Window::new(it.affected_from(), it.step.to));
        let mut reasons = Vec::new();
        let wrong_clock = aside.chain(pending).map(|window| Gap { window, reason: GapReason::ClockInvalid });
        wrong_clock.for_each(|gap| overlay_gap(&mut reasons, gap));
        if reasons.is_empty() {
            reasons.clone_from(&self.downtime);
        } else {
            self.downtime.iter().for_each(|gap| overlay_gap(&mut reasons, *gap));
        }
        ongoing_gap.into_iter().chain(damaged).chain(expired).for_each(|gap| overlay_gap(&mut reasons, gap));
        reasons
    }

    pub fn remove_segment(&mut self, id: FileId) {
        self.segments.retain(|(listed, _)| *listed != id);
    }

    /// Notes that the samples in `window` have changed.
    pub fn outdate_summaries(&mut self, window: Window) {
        if let Some(days) = &mut self.unsummarised_days {
            days.extend(days_of(window));
        }
    }
}

/// One entry in the list of imports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportRecord {
    /// Counts from 1, and is never reused.
    pub id: u64,
    /// The file's name, as the user gave it.
    pub file: String,
    pub time: Time,
    pub samples: u64,
    pub tags: u64,
    /// From the first time that it filled to the last.
    pub window: Window,
    pub undone_at: Option<Time>,
    /// One counter orders all imports and undos. This is its value at this import's latest change.
    pub revision: u64,
    /// How many clock corrections there had been before it.
    pub(crate) corrections_before: u64,
}
