//! Starts each of a session's jobs when it is due, and applies what the job reports.

use std::time::Duration;

use opcua::types::{AttributeId, VariableId};
use tagbridge_core::health::Problem;
use tagbridge_core::series::Time;
use tagbridge_opcua::session::{Attempt, ServerTarget, Session, Step, unless_refused, value_as};
use tokio::time::{Instant, sleep_until};

use super::jobs::{BACKGROUND_PAUSE, JobReport};
use super::retry;
use super::session_loop::{SessionEnd, SessionLoop, panicked};
use super::task::TICK;
use crate::alarms::scan_conditions;
use crate::backfill::{Backfill, Progress};

/// After this much silence the server is asked for its time, in case it only publishes slowly.
const PROBE_AFTER: Duration = Duration::from_secs(3);
/// Without subscriptions, probes are what moves the watermark and measures the clock skew.
const PROBE_WITHOUT_SUBSCRIPTIONS: Duration = Duration::from_secs(1);
/// A server with at least this ServiceLevel calls itself healthy (Part 4, 6.6.2.4.2).
const MIN_HEALTHY_LEVEL: u8 = 200;
/// Backfill waits this long past the watermark for first values, since those end the gaps that it fills.
const FIRST_VALUES_MILLIS: i64 = 1000;
const MAX_WAIT_FOR_WATERMARK_MILLIS: i64 = 60_000;
/// All known units are read again this often, for servers that do not announce a change. The interval is longer for a
/// server with more than 2,000 items, so that the load per second stays the same.
const RECHECK_UNITS: Duration = Duration::from_secs(60);
const RECHECK_UNITS_PER_ITEM: Duration = Duration::from_millis(30);
/// They are also read again after a SemanticChangeEvent, but no more often than this.
const MIN_BETWEEN_UNIT_RECHECKS: Duration = Duration::from_secs(1);

impl SessionLoop<'_> {
    pub fn start_due_jobs(&mut self) {
        self.start_probe();
        self.start_poll();
        self.start_partner_check();
        self.schedule_unit_recheck();
        let state = &self.task.state;
        if !(state.due.subscribing || state.is_changing_subscriptions || self.jobs.has_background_work()) {
            self.start_scan();
            self.start_backfill();
        }
    }

    fn schedule_unit_recheck(&mut self) {
        let state = &mut self.task.state;
        let interval = if state.alarms.semantics_changed {
            MIN_BETWEEN_UNIT_RECHECKS
        } else {
            RECHECK_UNITS.max(RECHECK_UNITS_PER_ITEM * state.handle_count())
        };
        // A round that is still under way is finished first, so that it reaches the last node too.
        if self.jobs.units_rechecked.elapsed() > interval && !state.due.metadata {
            (self.jobs.units_rechecked, state.alarms.semantics_changed) = (Instant::now(), false);
            self.recheck_all_units();
        }
    }

    fn start_probe(&mut self) {
        let is_due = if self.task.state.subscriptions.is_empty() {
            self.jobs.probed.elapsed() > PROBE_WITHOUT_SUBSCRIPTIONS
        } else {
            self.session.channel.silence() > PROBE_AFTER
        };
        if is_due && !std::mem::replace(&mut self.jobs.is_probing, true) {
            let session = self.session.clone();
            let probe = async move { unless_refused(session.read_clock().await).map(Option::flatten) };
            self.jobs.running.spawn(async { JobReport::Probed(probe.await) });
        }
    }

    fn start_poll(&mut self) {
        let (session, time) = (self.session.clone(), self.task.now());
        if let Some(poll) = self.task.state.start_poll(time, Instant::now() + TICK) {
            self.jobs.running.spawn(async move {
                sleep_until(poll.due).await;
                let values = session.read(&poll.nodes, AttributeId::Value).await;
                JobReport::Polled(poll, values)
            });
        }
    }

    /// Conditions are scanned once for each unbroken period of receiving events.
    fn start_scan(&mut self) {
        let task = &mut *self.task;
        let Some(listening_since) = task.state.alarms.listening().map(|window| window.start()) else {
            return;
        };
        if task.conditions_scanned_for == Some(listening_since) || !self.jobs.scan.is_ready() {
            return;
        }
        // Without alarm states in its events, what a scan finds could never be seen to change.
        if !task.state.receives_alarm_states() {
            task.conditions_scanned_for = Some(listening_since);
            return;
        }
        let (session, clock, correction) =
            (self.session.clone(), task.stores.clock.clone(), task.state.skew.correction());
        self.jobs.scan.is_running = true;
        self.jobs.running.spawn(async move {
            JobReport::Scanned(scan_conditions(&session, &clock, listening_since, correction).await)
        });
    }

    fn start_backfill(&mut self) {
        let (now, task, jobs) = (self.task.now(), &mut *self.task, &mut self.jobs);
        if std::mem::take(&mut task.state.due.backfill) {
            jobs.backfill_after.get_or_insert(now.plus_millis(FIRST_VALUES_MILLIS));
        }
        let is_due = |after: Time| {
            task.state.watermark() > after || now.millis_since(after).abs() > MAX_WAIT_FOR_WATERMARK_MILLIS
        };
        let is_waiting = jobs.scan.is_running || task.state.due.metadata || !jobs.backfill.is_ready();
        if is_waiting || jobs.backfill_after.take_if(|after| is_due(*after)).is_none() {
            return;
        }
        let backfill = Backfill {
            session: self.session.clone(),
            history: task.stores.history.clone(),
            alarms: task.stores.alarms.clone(),
            target: task.settings.target.clone(),
            model: task.settings.model.clone(),
            keep: task.settings.keep,
            plan: task.state.backfill_plan(&task.settings.model),
            failed_rounds: jobs.backfill.failures,
            progress: jobs.progress_sender.clone(),
        };
        jobs.backfill.is_running = true;
        jobs.running.spawn(async { JobReport::BackfillEnded(backfill.run().await) });
    }

    fn start_partner_check(&mut self) {
        let Some(level) = self.task.state.service_level.filter(|level| *level < MIN_HEALTHY_LEVEL) else {
            return;
        };
        let Some(partner) = self.target.partner().filter(|_| self.jobs.partner.is_ready()) else { return };
        let summary = format!("its ServiceLevel is down to {level}");
        self.task.status.log.warn(&Problem::new(summary, "Check the server and its devices"));
        self.jobs.partner.is_running = true;
        self.jobs.running.spawn(async move { JobReport::PartnerLevel(service_level(&partner).await) });
    }

    pub fn handle_job_report(&mut self, report: JobReport) -> Result<(), SessionEnd> {
        let (task, jobs) = (&mut *self.task, &mut self.jobs);
        let background_pause = |failures| BACKGROUND_PAUSE.after(failures);
        match report {
            JobReport::Probed(reading) => {
                (jobs.is_probing, jobs.probed) = (false, Instant::now());
                if let Some(reading) = reading? {
                    task.observe_clock(reading);
                }
            }
            JobReport::Polled(poll, values) => {
                let (values, time, now) = (values?.into_iter().map(Into::into), task.now(), Instant::now());
                task.state.end_stall(time, now);
                task.state.finish_poll(&poll, values, time, now);
                self.start_poll();
            }
            JobReport::Scanned(scan) => {
                jobs.scan.ended(scan.is_ok(), background_pause);
                task.status.conditions_warning = scan.as_ref().err().map(|fault| {
                    let summary = "its conditions cannot be read, so the alarms that stand are not known";
                    Problem::new(summary, "It is tried again; see the server's own log").because(fault)
                });
                task.status.log.warn_all(&task.status.conditions_warning);
                if let Ok(scan) = scan {
                    (task.conditions_scanned_for, task.condition_scan) =
                        (Some(scan.listening_since), Some(scan));
                }
            }
            JobReport::BackfillProgress(Progress::Values(count)) => {
                task.state.counters.backfilled_values += count
            }
            JobReport::BackfillProgress(Progress::Events(events)) => task.recovered_events = Some(events),
            JobReport::BackfillEnded(outcome) => {
                jobs.backfill.ended(outcome.is_ok(), background_pause);
                match outcome {
                    Ok(()) => task.sessions_lost_in_background_work = 0,
                    Err(_) => task.state.due.backfill = true,
                }
                task.status.backfill_warning = outcome.err().map(Problem::from);
                task.status.log.warn_all(&task.status.backfill_warning);
            }
            // Only a better partner is switched to, so that two degraded servers are not swapped back and forth.
            JobReport::PartnerLevel(theirs) => match (theirs, task.state.service_level) {
                (Ok(Some(theirs)), Some(ours)) if theirs > ours && ours < MIN_HEALTHY_LEVEL => {
                    return Err(SessionEnd::SwitchToPartner);
                }
                (Err(Step::Login), _) => jobs.partner.ended(false, |tries| retry::pause(Step::Login, tries)),
                _ => jobs.partner.ended(false, |tries| retry::ITEM_PAUSE.after(tries)),
            },
            JobReport::Panicked => return Err(panicked().into()),
        }
        Ok(())
    }
}

async fn service_level(target: &ServerTarget) -> Result<Option<u8>, Step> {
    let mut pending = target.open_channel(Attempt::First).await.map_err(|failure| failure.step)?;
    pending.log_in(target).await.map_err(|failure| failure.step)?;
    let session = Session::begin(pending.channel).await.or(Err(Step::Session))?;
    let level = session.read_one(VariableId::Server_ServiceLevel, AttributeId::Value).await;
    session.close().await;
    Ok(level.ok().as_ref().and_then(value_as))
}
