//! Runs one session.
//!
//! Requests that change the subscriptions are sent one after another, by ordinary sequential code. That code waits for
//! each answer with [`SessionLoop::serve_during`], which handles Publish responses, commands, ticks and finished jobs
//! meanwhile. So one task does everything that touches the state machine, and needs no lock.

use std::convert::Infallible;
use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use opcua::types::{StatusCode, SubscriptionAcknowledgement};
use tagbridge_core::health::{Problem, ServerState};
use tagbridge_model::config::{Security, Server};
use tagbridge_opcua::security::{Authority, Certificate};
use tagbridge_opcua::session::{ServerTarget, Session};
use tagbridge_opcua::wire::{RawResponse, RequestError};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::confirm::ConfirmationRounds;
use super::jobs::Jobs;
use super::login::LiveSession;
use super::publish_window::PublishWindow;
use super::task::{ConnectionTask, Settings, TaskEvent};
use crate::state::Subscription;

/// The link counts as lost after this much silence.
const LINK_TIMEOUT: Duration = Duration::from_secs(7);
/// A subscription counts as gone once its message is this much overdue, even though its server answers other requests.
const SUBSCRIPTION_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a server counts as slow after it has gone silent during a request.
const KNOWN_SLOW_FOR: Duration = Duration::from_secs(600);
/// All paths and numeric node ids are checked this often, even those whose values have not changed.
const RELOCATE_AFTER: Duration = Duration::from_secs(300);
/// A new revocation list takes effect within this time, without a reload.
const RECHECK_CERTIFICATES: Duration = Duration::from_secs(60);

pub enum SessionEnd {
    /// We close the session and start another, unless the task is stopping.
    Restart,
    /// We close the session and connect to the other server of the redundant pair.
    SwitchToPartner,
    Broken(RequestError),
}

impl From<RequestError> for SessionEnd {
    fn from(fault: RequestError) -> SessionEnd {
        SessionEnd::Broken(fault)
    }
}

/// The error that ends a session after a panic in the code that handles the server's replies.
pub fn panicked() -> RequestError {
    RequestError::malformed("a reply could not be processed")
}

/// Whether a session that was made for `target` cannot go on under these settings.
pub fn needs_new_session(settings: &Settings, target: &ServerTarget) -> bool {
    let connection_settings = |server: &Server| {
        let Server { url, standby_url, security, min_policy, login, reverse_connect, .. } = server.clone();
        (url, standby_url, security, min_policy, login, reverse_connect)
    };
    connection_settings(&settings.target.server) != connection_settings(&target.server)
        || settings.target.own != target.own
        || !settings.is_used()
}

type PublishAnswer = Result<RawResponse, RequestError>;

/// What ended one wait of the loop.
enum WakeReason<T> {
    WorkDone(T),
    Publish(PublishAnswer),
    /// Something else, which has been handled.
    Handled,
}

pub struct SessionLoop<'a> {
    pub task: &'a mut ConnectionTask,
    pub session: Arc<Session>,
    pub target: &'a ServerTarget,
    pub jobs: Jobs,
    pub publish_window: PublishWindow,
    pub acknowledgements: Vec<SubscriptionAcknowledgement>,
    pub publish_replies: mpsc::UnboundedSender<PublishAnswer>,
    publish_answers: mpsc::UnboundedReceiver<PublishAnswer>,
    /// When items that failed are requested again, and how many rounds of that have failed.
    pub retry_at: Option<Instant>,
    pub retry_rounds: u32,
    relocate_at: Instant,
    pub confirmation_rounds: ConfirmationRounds,
    /// The certificates with which the session was made.
    their_certificate: Option<Certificate>,
    our_certificate: Option<Certificate>,
    /// When the settings and certificates were last checked, and which version of them.
    checked: Option<(Instant, u64)>,
    overflows_logged: u64,
}

fn our_certificate(target: &ServerTarget) -> Option<Certificate> {
    target.own.certificate().filter(|_| target.server.security != Security::None)
}

impl<'a> SessionLoop<'a> {
    pub fn new(
        task: &'a mut ConnectionTask,
        target: &'a ServerTarget,
        live: &LiveSession,
    ) -> SessionLoop<'a> {
        let (publish_replies, publish_answers) = mpsc::unbounded_channel();
        SessionLoop {
            session: live.session.clone(),
            target,
            jobs: Jobs::new(task.sessions_lost_in_background_work, task.sessions_lost_reading_metadata),
            publish_window: PublishWindow::default(),
            acknowledgements: Vec::new(),
            publish_replies,
            publish_answers,
            retry_at: None,
            retry_rounds: 0,
            relocate_at: Instant::now() + RELOCATE_AFTER,
            confirmation_rounds: ConfirmationRounds::new(task.state.handle_count()),
            their_certificate: live.negotiated.certificate.clone().map(|(certificate, _)| certificate),
            our_certificate: our_certificate(target),
            checked: None,
            overflows_logged: task.state.counters.overflows,
            task,
        }
    }

    pub async fn run(mut self) -> SessionEnd {
        let due = &mut self.task.state.due;
        (due.subscribing, due.metadata, due.backfill) = (true, true, true);
        let Err(end) = self.work().await;
        if matches!(end, SessionEnd::Broken(_)) && self.jobs.has_background_work() {
            self.task.sessions_lost_in_background_work += 1;
            self.task.sessions_lost_reading_metadata += u32::from(self.jobs.metadata.is_running);
        }
        // Waiting did not help, so the cause was the connection and not a slow server.
        if self.task.state.is_stalled() {
            self.task.known_slow_until = None;
        }
        end
    }

    async fn work(&mut self) -> Result<Infallible, SessionEnd> {
        self.check_settings()?;
        loop {
            self.check_held_units().await?;
            if self.relocate_at <= Instant::now() {
                self.relocate_at = Instant::now() + RELOCATE_AFTER;
                (self.task.state.due.locating, self.task.state.due.subscribing) = (true, true);
            }
            let retry = self.retry_at.take_if(|due| *due <= Instant::now()).is_some();
            if std::mem::take(&mut self.task.state.due.subscribing) || retry {
                self.update_subscriptions(retry).await?;
            } else if self.task.state.due.metadata && self.jobs.metadata.is_ready() {
                self.read_missing_metadata().await?;
            } else {
                self.confirm_new_values().await?;
            }
            self.serve_once(pin!(pending::<()>())).await?;
        }
    }

    /// Waits for `work`, and keeps the session running meanwhile.
    pub async fn serve_during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, SessionEnd> {
        let mut work = pin!(work);
        loop {
            if let Some(done) = self.serve_once(work.as_mut()).await? {
                return Ok(done);
            }
        }
    }

    /// As [`Self::serve_during`], but Publish responses wait. This is for recovering a message that comes before them.
    pub async fn pause_publish_during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, SessionEnd> {
        let mut work = pin!(work);
        loop {
            if let WakeReason::WorkDone(done) = self.wait(work.as_mut(), false).await? {
                return Ok(done);
            }
        }
    }

    async fn serve_once<T>(
        &mut self,
        work: Pin<&mut impl Future<Output = T>>,
    ) -> Result<Option<T>, SessionEnd> {
        self.send_publish_requests();
        match self.wait(work, true).await? {
            WakeReason::WorkDone(done) => return Ok(Some(done)),
            WakeReason::Publish(answer) => self.handle_publish_answer(answer).await?,
            WakeReason::Handled => {}
        }
        Ok(None)
    }

    async fn wait<T>(
        &mut self,
        work: Pin<&mut impl Future<Output = T>>,
        take_publish: bool,
    ) -> Result<WakeReason<T>, SessionEnd> {
        let stop = self.task.stop.clone();
        tokio::select! {
            done = work => return Ok(WakeReason::WorkDone(done)),
            Some(answer) = self.publish_answers.recv(), if take_publish => return Ok(WakeReason::Publish(answer)),
            fault = self.session.channel.ended() => return Err(fault.into()),
            () = stop.cancelled() => return Err(SessionEnd::Restart),
            report = self.jobs.next_report() => self.handle_job_report(report)?,
            event = self.task.next_event() => {
                let is_tick = matches!(event, TaskEvent::Tick);
                self.task.handle(event);
                self.check_settings()?;
                if is_tick {
                    self.tick(take_publish)?;
                }
            }
        }
        Ok(WakeReason::Handled)
    }

    fn tick(&mut self, is_publishing: bool) -> Result<(), SessionEnd> {
        self.check_silence(is_publishing)?;
        self.publish_window.resume();
        let now = self.task.now();
        let ConnectionTask { state, status, .. } = &mut *self.task;
        if std::mem::replace(&mut self.overflows_logged, state.counters.overflows) < state.counters.overflows
        {
            let remedy = "Sample less often, or check the network and the server's load";
            status.log.warn(&Problem::new("it dropped values before they reached us", remedy));
            state.due.backfill = true;
        }
        match (state.heartbeat_has_stopped(), status.state() == ServerState::Stale) {
            (true, false) => {
                let summary = "its heartbeat has stopped, so its values are stale";
                status.enter(
                    ServerState::Stale,
                    Some(Problem::new(summary, "Check the controller behind it")),
                    now,
                );
            }
            (false, true) => status.enter(ServerState::Connected, None, now),
            _ => {}
        }
        self.start_due_jobs();
        Ok(())
    }

    /// Decides what a silent server means. Some controllers send nothing at all while they work on a request, which
    /// looks just like a lost link. Waiting on a lost link would delay the reconnection. So we wait only while items
    /// are first created, or when an earlier silence during a request has shown that the server may be slow.
    fn check_silence(&mut self, is_publishing: bool) -> Result<(), RequestError> {
        let (silence, time, now) = (self.session.channel.silence(), self.task.now(), Instant::now());
        let task = &mut *self.task;
        if silence > LINK_TIMEOUT {
            let quick_requests = usize::from(self.jobs.is_probing)
                + usize::from(self.confirmation_rounds.expects_prompt_answer());
            if self.session.channel.pending_requests() <= quick_requests {
                return Err(RequestError::TimedOut);
            }
            let was_slow =
                task.known_slow_until.replace(now + KNOWN_SLOW_FOR).is_some_and(|until| now < until);
            if !was_slow && task.status.subscribing_since.is_none() {
                return Err(RequestError::TimedOut);
            }
            task.state.stall();
            return Ok(());
        }
        task.state.end_stall(time, now);
        let is_overdue = |known: &Subscription| {
            known.last_message.elapsed() > known.publishing.longest_quiet() + SUBSCRIPTION_TIMEOUT
        };
        // While a request is pending, the server may be holding its Publish responses back behind it.
        let is_idle = is_publishing && self.session.channel.pending_requests() == 0;
        if is_idle && self.publish_answers.is_empty() && task.state.subscriptions.iter().any(is_overdue) {
            return Err(RequestError::Refused(StatusCode::BadNoSubscription));
        }
        task.state.server_alive(time - silence, now);
        Ok(())
    }

    /// Ends the session if its settings have changed, the server's certificate is no longer trusted, or ours has been
    /// replaced.
    fn check_settings(&mut self) -> Result<(), SessionEnd> {
        let version = self.task.settings_version;
        if self.checked.is_some_and(|(at, checked)| checked == version && at.elapsed() < RECHECK_CERTIFICATES)
        {
            return Ok(());
        }
        self.checked = Some((Instant::now(), version));
        let target = ServerTarget { standby: self.target.standby, ..self.task.settings.target.clone() };
        // A file that cannot be read just now, perhaps because it is being replaced, does not withdraw trust.
        let unreadable = Authority::load(&target.server).err();
        let theirs = self.their_certificate.as_ref();
        if needs_new_session(&self.task.settings, self.target)
            || (unreadable.is_none() && theirs.is_some_and(|theirs| target.check_trust(theirs).is_err()))
            || our_certificate(&target).is_some_and(|ours| Some(ours) != self.our_certificate)
        {
            return Err(SessionEnd::Restart);
        }
        let mut warnings = target.certificate_warnings(theirs);
        warnings.extend(unreadable);
        warnings.extend(
            target.standby.then(|| Problem::new("its standby is in use", "Check the server at `url`")),
        );
        let own = self.our_certificate.as_ref().and_then(|_| target.own.expiry_warning(self.task.now()));
        self.task.status.log.warn_all(warnings.iter().chain(&own));
        self.task.status.session_warnings = warnings;
        Ok(())
    }
}
