//! The store's health, including how many days of history fit on the disk.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tagbridge_core::clock::{ClockReading, Limit, LoweredLimit, Retained};
use tagbridge_core::series::{Time, readable};

use super::DAY;
use super::expiry::Cutoffs;
use super::recording::WriteFailure;
use super::space::max_size_between_writes;
use super::store::{Store, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RecordingState {
    Recording,
    /// The service is not running.
    Stopped,
    StorageFull,
    /// The disk is mounted read-only, or fails to write.
    ReadOnly,
    ClockInvalid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryHealth {
    pub state: RecordingState,
    /// Each says what is wrong and what to do. None names a path, so agents may see them.
    pub problems: Vec<String>,
    /// How far the system clock is ahead of the appliance's time. Zero while it is followed.
    pub clock_difference_seconds: f64,
    pub bytes: u64,
    pub max_size: u64,
    pub free_bytes: u64,
    pub keep_days: f64,
    /// How many days fit within `max_size` and the disk, at the recent rate of growth. None until that rate is known.
    pub days_that_fit: Option<f64>,
    pub oldest: Option<Time>,
    pub damaged_files: u64,
    /// Counted since this process started.
    pub samples_written: u64,
    pub bytes_written: u64,
    /// How long the latest commit took to reach the disk.
    pub commit_seconds: f64,
}

/// Returns the bytes that history grows by in a day. The rate is measured on the newest day of segments, or is
/// estimated from the journals if those span under ten minutes.
fn bytes_a_day(view: &View) -> Option<f64> {
    let newest = view.segments.iter().map(|segment| segment.window.end()).max().unwrap_or(Time::MIN);
    let (mut bytes, mut millis, mut until) = (0, 0, Time::MIN);
    for segment in view.segments.iter().filter(|segment| newest.millis_since(segment.window.end()) < DAY) {
        bytes += segment.size;
        millis += segment.window.end().millis_since(segment.window.start().max(until)).max(0);
        until = until.max(segment.window.end());
    }
    if millis < 600_000 {
        for (journal, _) in &view.journals {
            // A segment is a little under half the size of its journal.
            bytes += journal.committed().map_or(0, |(_, used, _)| used * 2 / 5);
            millis += journal.window().millis();
        }
    }
    (millis >= 5_000 && bytes > 0).then(|| bytes as f64 * DAY as f64 / millis as f64)
}

/// Returns a message for the engineer if the appliance is not following the system clock.
pub fn clock_problem(clock: ClockReading) -> Option<String> {
    if !clock.is_credible {
        return Some(
            "the system clock is earlier than the last recorded time, and no server has given a credible time, so \
             no history is stored. Set the clock or, if it is right, restart tagbridge"
                .into(),
        );
    }
    (clock.system_ahead != 0).then(|| {
        format!(
            "the system clock is {} {} the time that the service is using. Set the clock or, if it is right, restart \
             tagbridge, which then follows it",
            readable::length((clock.system_ahead.abs() / 1000) as f64),
            if clock.system_ahead > 0 { "ahead of" } else { "behind" },
        )
    })
}

impl Store {
    /// Returns a message for each limit that was lowered and is not yet in force. It says what the limit will remove.
    pub fn lowered_limits(&self) -> Vec<String> {
        let (view, limits, now) = (self.view(), self.limits(), self.clock.now());
        let describe = |lowered: LoweredLimit| {
            let (cutoffs, max_size) = match (lowered.store, lowered.limit) {
                (Retained::History, Limit::Age) => {
                    (Cutoffs { samples: now - limits.keep, ..Cutoffs::NONE }, u64::MAX)
                }
                (Retained::History, Limit::Size) => (Cutoffs::NONE, lowered.to),
                (Retained::Summaries, _) if !view.summaries.is_empty() => {
                    (Cutoffs { summaries: now - limits.summaries_kept_for(), ..Cutoffs::NONE }, u64::MAX)
                }
                _ => return None,
            };
            let removal = self.removal(&view, cutoffs, max_size);
            let spans = [("samples", removal.window), ("hourly summaries", removal.summarised)].map(
                |(what, window)| {
                    window.map(|window| format!("{what} from {} to {}", window.start(), window.end()))
                },
            );
            Some(match Vec::from_iter(spans.into_iter().flatten()).join(" and ") {
                spans if spans.is_empty() => format!("{lowered}. Nothing stored is affected yet"),
                spans => {
                    format!("{lowered}. As of now that is {} of {spans}", bytesize::ByteSize(removal.bytes))
                }
            })
        };
        self.clock.lowered_limits().into_iter().filter_map(describe).collect()
    }

    pub fn health(&self) -> HistoryHealth {
        let (view, limits, clock, bytes) = (self.view(), self.limits(), self.clock.read(), self.bytes_used());
        let live = self.live.lock();
        let (fault, samples_written, last_commit) =
            (live.recording.fault.clone(), live.samples, live.recording.last_commit);
        drop(live);
        let (free_bytes, margin) = self.disk_space().map_or((0, 0), |room| (room.free, room.margin));
        let on_disk = (bytes + free_bytes).saturating_sub(margin);
        let summaries = view.summaries.iter().map(|file| file.size).sum();
        let days_that_fit = bytes_a_day(&view).map(|rate| {
            max_size_between_writes(limits.max_size).min(on_disk).saturating_sub(summaries) as f64 / rate
        });
        let (keep_days, damaged) = (limits.keep.as_secs_f64() / 86_400.0, self.damaged_files());
        let is_read_only = self.is_read_only();

        let mut problems = Vec::new();
        let mut problem = |state, text: &str| {
            problems.push(text.to_owned());
            state
        };
        let state = match fault {
            Some(WriteFailure::Full) if !is_read_only => problem(
                RecordingState::StorageFull,
                "the disk is full, so no history is stored; current values are still served. Free some space, \
                 or lower history.max_size, and recording resumes by itself",
            ),
            Some(WriteFailure::Failing(cause)) if !is_read_only => problem(
                RecordingState::ReadOnly,
                &format!("writing to the disk fails ({cause}), so no history is stored. Check the disk"),
            ),
            _ if is_read_only || fault.is_some() => problem(
                RecordingState::ReadOnly,
                "the disk is read-only, so neither history nor audit records are stored, and tools are \
                 refused. Check the disk, then mount it writable",
            ),
            _ if !clock.is_credible => RecordingState::ClockInvalid,
            _ if self.is_live => RecordingState::Recording,
            _ => RecordingState::Stopped,
        };
        problems.extend(clock_problem(clock));
        problems.extend(self.lowered_limits());
        if let Some(window) = view.left_aside() {
            problems.push(format!(
                "what was stored for {} to {} is set aside, because the clock was corrected and that time has other \
                 data or had not come yet. If you know its true time, run: tagbridge history put-back",
                window.start(),
                window.end()
            ));
        }
        if let Some(days) = days_that_fit.filter(|days| *days < keep_days) {
            let remedy = if on_disk < max_size_between_writes(limits.max_size) {
                "The disk will fill first, and recording will stop: lower history.max_size, or free some space"
            } else {
                "Raise history.max_size, or lower history.keep"
            };
            problems.push(format!(
                "about {days:.1} days of history fit, not the {keep_days:.1} of history.keep. {remedy}"
            ));
        }
        if damaged.iter().any(|file| file.is_new) {
            problems
                .push("a history file is damaged, and was set aside. Run: tagbridge history check".into());
        }
        let journals = view.journals.first().map(|(journal, _)| journal.window());
        let oldest = view.segments.first().map(|segment| segment.window).or(journals);
        HistoryHealth {
            state,
            problems,
            clock_difference_seconds: clock.system_ahead as f64 / 1000.0,
            bytes,
            max_size: limits.max_size,
            free_bytes,
            keep_days,
            days_that_fit,
            oldest: oldest.map(|window| window.start().max(self.horizon())),
            damaged_files: damaged.len() as u64,
            samples_written,
            bytes_written: self.folder.bytes_written(),
            commit_seconds: last_commit.as_secs_f64(),
        }
    }
}
