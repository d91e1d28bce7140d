//! Keeps a journal open whenever the clock and the disk allow, and records the reason when they do not.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use tagbridge_core::clock::{ClockReading, ClockStep};
use tagbridge_core::series::{Gap, GapReason, Time, Window, readable};

use super::health::clock_problem;
use super::journal::{Journal, Progress};
use super::live::{Live, WriteGuard};
use super::manifest::Correction;
use super::recording::WriteFailure;
use super::store::Store;
use super::windows::overlay_gap;
use super::{Error, QUARTER_HOUR, next_multiple};

/// After a start, a tag's time counts as `appliance_down` until its first value, but for at most this many
/// milliseconds.
const MAX_STARTUP_GAP_MILLIS: i64 = 60_000;
/// While the disk is full, the manifest is saved at intervals of this many seconds.
const SAVE_WHILE_FULL_SECONDS: i64 = 20;

fn gap(start: Time, end: Time, reason: GapReason) -> Gap {
    Gap { window: Window::new(start, end), reason }
}

impl Store {
    /// Runs `write` with the current values and the open journal locked. Before that, it records any step of the clock,
    /// and ends or opens a journal as the clock and the disk require. `write(|_| {})` does only that.
    pub fn write<T>(&self, write: impl FnOnce(&mut WriteGuard) -> T) -> T {
        let live = &mut *self.live.lock();
        let clock = self.clock.read();
        let can_record =
            self.is_live && clock.is_credible && live.recording.fault.is_none() && !live.recording.closed;
        let seen = std::mem::replace(&mut live.recording.clock_steps, clock.steps);
        if seen != clock.steps || !can_record {
            self.end_journal(live, GapReason::ClockInvalid);
        }
        if seen != clock.steps && self.is_live {
            let steps = self.clock.steps_after(seen).into_iter().take(clock.steps - seen);
            steps.for_each(|step| self.note_step(live, step));
        }
        if can_record && live.journal.is_none() {
            self.end_downtime(live, clock);
            self.open_journal(live, clock, None);
        }
        let journal = live.journal.clone();
        let mut state = journal.as_ref().map(|journal| journal.state_to_change());
        if let Some(state) = &mut state {
            state.extend_window_to(clock.now);
            state.progress.now = clock.now.max(state.progress.now);
        }
        write(&mut WriteGuard { live, journal: state.as_deref_mut(), now: clock.now })
    }

    /// Records a clock step, so that upkeep corrects what was stored before it.
    fn note_step(&self, live: &mut Live, step: ClockStep) {
        let (size, way) = (step.millis().abs() / 1000, if step.millis() < 0 { "back" } else { "forward" });
        let moved = step.wrong_since.map(|since| format!(" What was stored since {since} moves with it."));
        let (size, moved) = (readable::length(size as f64), moved.unwrap_or_default());
        tracing::warn!("history: the time steps {way} by {size}, from {} to {}.{moved}", step.from, step.to);
        let correction = Correction { step, last_file: self.last_id.load(Ordering::Relaxed) };
        for gap in live.series.iter_mut().filter_map(|series| series.gap.as_mut()) {
            gap.1 = gap.1.min(step.to);
        }
        self.change_file_set(|file_set| {
            if let Some(since) = step.wrong_since {
                // Downtime that was noted under the wrong clock is at the wrong time too.
                let downtime = &mut file_set.manifest.downtime;
                overlay_gap(downtime, gap(since, Time::MAX, GapReason::NotCollected));
                overlay_gap(downtime, gap(since, step.to, GapReason::ClockInvalid));
            }
            if let Some(Gap { window, .. }) = &mut file_set.ongoing_gap
                && step.wrong_since.is_some_and(|since| since <= window.start())
            {
                *window = Window::new(window.start().plus_millis(step.millis()), Time::MAX);
            }
            file_set.manifest.withdrawn.follow_clock_step(step);
            file_set.manifest.corrections.push(correction);
            file_set.unsaved = true;
        });
    }

    fn open_journal(&self, live: &mut Live, clock: ClockReading, takes_over: Option<Time>) {
        let (now, at) = (clock.now, takes_over.unwrap_or(clock.now));
        live.watermarks.values_mut().for_each(|watermark| *watermark = now.min(*watermark));
        let (window, watermarks) = (Window::new(at, now), live.watermarks.clone());
        let journal = Arc::new(Journal::new(
            self.next_id(),
            Progress { takes_over, window, now, clock_is_sure: true, watermarks },
        ));
        WriteGuard { live, journal: Some(&mut journal.state_to_change()), now }
            .write_current_values(at, takes_over.is_some());
        if let Some(before) = live.journal.replace(journal.clone()) {
            before.state_to_change().finished = true;
        }
        self.change_file_set(|file_set| file_set.journals.push(journal));
    }

    fn end_journal(&self, live: &mut Live, reason: GapReason) {
        if let Some(journal) = live.journal.take() {
            journal.state_to_change().finished = true;
            let from = journal.state().progress.recorded_until();
            self.change_file_set(|file_set| file_set.ongoing_gap = Some(gap(from, Time::MAX, reason)));
        }
    }

    /// Records why nothing was stored from the end of the last journal until now.
    fn end_downtime(&self, live: &mut Live, clock: ClockReading) {
        let (now, is_first) = (clock.now, live.recording.began.is_none());
        let lacked_clock =
            is_first && clock.steps > 0 && (live.recording.dropped_samples || clock.running_for > 10_000);
        live.recording.began.get_or_insert(now);
        self.change_file_set(|file_set| {
            let downtime = &mut file_set.manifest.downtime;
            // If the clock went back, downtime that was noted under the wrong clock lies in the future, and is
            // erased.
            overlay_gap(downtime, gap(now, Time::MAX, GapReason::NotCollected));
            if let Some(Gap { window, reason }) = file_set.ongoing_gap.take() {
                let end = now.plus_millis(if is_first { MAX_STARTUP_GAP_MILLIS } else { 0 });
                overlay_gap(downtime, gap(window.start(), end, reason));
            }
            if lacked_clock {
                overlay_gap(downtime, gap(now.plus_millis(-clock.running_for), now, GapReason::ClockInvalid));
            }
            file_set.unsaved = true;
        });
    }

    /// Runs once a second. It starts a new journal if one is due, and makes all that has arrived durable.
    pub fn commit(&self) {
        self.write(|_| {});
        self.rotate_journal();
        self.end_startup_gap();
        let mut live = self.live.lock();
        let has_fault = live.recording.fault.is_some();
        live.recording.last_commit_attempt = Instant::now();
        let problem = clock_problem(self.clock.read());
        let differed = std::mem::replace(&mut live.recording.clock_differs, problem.is_some());
        drop(live);
        if let Some(problem) = problem.filter(|_| !differed) {
            tracing::warn!("history: {problem}");
        }
        if has_fault {
            // A real write is the only proof that writing works again.
            if self.ensure_space_for_journal(true).and_then(|()| self.change_manifest(|_| {})).is_ok() {
                tracing::info!("history: the disk takes writes again, so recording resumes");
                self.live.lock().recording.fault = None;
                self.write(|_| {});
            } else if self.clock.now().millis() / 1000 % SAVE_WHILE_FULL_SECONDS == 0 {
                self.save_progress().ok();
            }
        } else if let Err(error) = self.commit_journals().and_then(|()| self.ensure_space_for_journal(false))
        {
            self.stop_after_write_failure(&error);
        }
    }

    /// Starts a new journal shortly after each quarter hour, or sooner if the open one is too large or damaged.
    fn rotate_journal(&self) {
        let (live, largest) = (&mut *self.live.lock(), self.max_file_size());
        let clock = self.clock.read();
        let Some(journal) = live.journal.as_ref().filter(|_| clock.steps == live.recording.clock_steps)
        else {
            return;
        };
        let before_grace = clock.now.plus_millis(-live.recording.grace);
        let quarter = next_multiple(before_grace, QUARTER_HOUR).plus_millis(-QUARTER_HOUR);
        let too_large = journal.committed().is_some_and(|(_, used, _)| used >= largest.max(32 << 10));
        if quarter > live.opened {
            self.open_journal(live, clock, Some(quarter));
        } else if too_large || journal.is_damaged() {
            self.open_journal(live, clock, Some(before_grace.max(live.opened)));
        }
    }

    /// Ends the `appliance_down` gap of this start, once every tag has a value or a gap of its own.
    fn end_startup_gap(&self) {
        let (live, now) = (&mut *self.live.lock(), self.clock.now());
        let Some(began) = live.recording.began.filter(|_| !live.recording.startup_gap_ended) else { return };
        let limit = began.plus_millis(MAX_STARTUP_GAP_MILLIS);
        if now >= limit || !live.series.iter().any(|series| series.in_model && series.is_blank()) {
            live.recording.startup_gap_ended = true;
            self.change_file_set(|file_set| {
                if let Some(down) =
                    file_set.manifest.downtime.iter_mut().find(|gap| gap.window.end() == limit)
                {
                    down.window = Window::new(down.window.start(), now.min(limit));
                }
                // The clock now knows the servers' skews, which are saved in the manifest.
                file_set.unsaved = true;
            });
        }
    }

    fn commit_journals(&self) -> Result<(), Error> {
        let started = Instant::now();
        self.save()?;
        let view = self.view();
        let open =
            view.journals.iter().map(|(journal, _)| journal).filter(|journal| !journal.state().retired);
        let open: Vec<_> = open.map(|journal| (journal, journal.state().finished)).collect();
        for (journal, _) in &open {
            let is_new = journal.committed().is_none();
            // The rows may refer to a series or a scale that the catalog on the disk does not have yet.
            journal.commit(&self.folder, || self.save_catalog(&mut self.saved.lock()))?;
            // The manifest lists it from the next save on.
            self.file_set.lock().unsaved |= is_new;
        }
        // A journal is sealed only up to where its successor takes over, so that one must be durable first.
        open.iter().for_each(|(journal, finished)| journal.state().retired = *finished);
        self.save()?;
        self.live.lock().recording.last_commit = started.elapsed();
        Ok(())
    }

    /// Stops recording after a failed write. History ends at the last commit that worked.
    fn stop_after_write_failure(&self, error: &Error) {
        tracing::error!("history: recording stops until the disk takes writes again: {error}");
        let mut live = self.live.lock();
        (live.recording.fault, live.journal) = (Some(WriteFailure::of(error)), None);
        let opened = live.opened;
        self.change_file_set(|file_set| {
            let mut from = opened;
            file_set.journals.retain(|journal| {
                let was_open = !journal.state().retired;
                let durable = journal.abandon();
                if let Some(durable) = durable.as_ref().filter(|_| was_open) {
                    from = durable.recorded_until();
                }
                durable.is_some()
            });
            file_set.ongoing_gap = Some(gap(from, Time::MAX, GapReason::StorageFull));
        });
    }

    /// Commits for the last time.
    pub fn stop_recording(&self) {
        self.clock.note_orderly_stop();
        self.write(|_| {});
        let mut live = self.live.lock();
        live.recording.closed = true;
        self.end_journal(&mut live, GapReason::ApplianceDown);
        drop(live);
        if let Err(error) = self.commit_journals() {
            self.stop_after_write_failure(&error);
        }
    }

    /// Saves the manifest. On a full disk it also records that the service ran until now, so that the next run can
    /// tell `storage_full` from `appliance_down`.
    pub fn save_progress(&self) -> Result<(), Error> {
        let (now, ongoing_gap) = (self.clock.now(), self.file_set.lock().ongoing_gap);
        self.change_manifest(|manifest| {
            if let Some(Gap { window, reason: GapReason::StorageFull }) = ongoing_gap {
                overlay_gap(&mut manifest.downtime, gap(window.start(), now, GapReason::StorageFull));
                manifest.recorded_until = Some(now);
            }
        })
    }
}
