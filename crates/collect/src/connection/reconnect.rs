//! The outer loop of a server's task: open a session, run it until it ends, wait, and open the next.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tagbridge_core::health::ServerState;
use tagbridge_opcua::security::Credentials;
use tagbridge_opcua::session::{ConnectError, ServerTarget, Step};
use tagbridge_opcua::wire::RequestError;
use tokio::time::{Instant, sleep, sleep_until};

use super::login::{OpenedSession, ResumeTokens, open_session};
use super::retry::{Outcome, Schedule};
use super::session_loop::{SessionEnd, SessionLoop, needs_new_session, panicked};
use super::task::ConnectionTask;
use crate::timing::Skew;

/// A session that is resumed within this time of the server's last message leaves no gap. The last values count as
/// current until then, so this must stay well under the 10 s in which a lost link is to be noticed.
const RESUME_WITHIN: Duration = Duration::from_secs(6);
const MIN_TIME_TO_RESUME: Duration = Duration::from_millis(1500);

impl ConnectionTask {
    /// Runs until the task is told to stop.
    pub async fn run(mut self) {
        self.reconnect_loop().await;
        self.state.expire_session(Instant::now() + RESUME_WITHIN);
        self.finish().await;
    }

    async fn reconnect_loop(&mut self) {
        let mut resume_tokens: ResumeTokens = self.settings.target.files.load();
        let (mut schedule, mut _listener) = (Schedule::new(Instant::now()), None);
        while !self.stop.is_cancelled() {
            if !self.settings.is_used() {
                self.status.enter(ServerState::Unused, None, self.now());
                _listener = None;
                self.wait_unless(pending::<()>(), |_| true).await;
                continue;
            }
            let is_pair = self.settings.target.partner().is_some();
            let target = ServerTarget { standby: schedule.next(is_pair).0, ..self.settings.target.clone() };
            _listener = target.listener().ok();
            let (start, version) = (Instant::now(), self.settings_version);
            let (outcome, problem) = match self.run_session(&target, &mut resume_tokens).await {
                Ok(SessionEnd::Restart) => (Outcome::Closed, None),
                Ok(SessionEnd::SwitchToPartner) => (Outcome::LeftForPartner, None),
                Ok(SessionEnd::Broken(fault)) => {
                    (Outcome::Broke { after: start.elapsed() }, Some(fault.into()))
                }
                Err(ConnectError { step, problem, .. }) => {
                    self.state.connection_lost(Instant::now());
                    (
                        Outcome::Failed { step, may_resume: self.state.resumable_until().is_some() },
                        Some(problem),
                    )
                }
            };
            schedule.record(target.standby, outcome, Instant::now());
            if problem.is_some() {
                self.status.enter(ServerState::Disconnected, problem, self.now());
            }
            self.publish_health();
            let login_refused = matches!(outcome, Outcome::Failed { step: Step::Login, .. });
            let due = schedule.next(is_pair).1;
            let pause = async {
                tokio::select! {
                    () = sleep_until(due) => true,
                    () = new_credentials(&target), if login_refused => false,
                }
            };
            // Whatever has changed may have corrected the fault, so the rest of the pause is skipped.
            if version != self.settings_version || self.wait_unless(pause, |_| true).await != Some(true) {
                schedule.retry_now(Instant::now());
            }
        }
    }

    /// Runs one session from its start to its end.
    async fn run_session(
        &mut self,
        target: &ServerTarget,
        resume_tokens: &mut ResumeTokens,
    ) -> Result<SessionEnd, ConnectError> {
        let resumable_until =
            self.state.resumable_until().filter(|_| self.status.on_standby() == target.standby);
        // The library's decoders are given bytes from the network. If one panics, only this session is lost.
        let opening = AssertUnwindSafe(open_session(target, resume_tokens, resumable_until)).catch_unwind();
        let Some(opened) = self.wait_unless(opening, |settings| needs_new_session(settings, target)).await
        else {
            return Ok(SessionEnd::Restart);
        };
        let opened = opened.map_err(|_| Step::Session.request_failed(&panicked()))??;
        let live = opened.live.clone();
        self.begin(opened).map_err(|fault| Step::Session.request_failed(&fault))?;
        let ended = AssertUnwindSafe(SessionLoop::new(self, target, &live).run()).catch_unwind().await;
        let end = ended.unwrap_or_else(|_| {
            self.state.abandon_session();
            panicked().into()
        });
        (self.status.live, self.status.subscribing_since) = (None, None);
        if matches!(&end, SessionEnd::Broken(fault) if !matches!(fault, RequestError::Refused(_))) {
            let left = RESUME_WITHIN.saturating_sub(live.session.channel.silence());
            self.state.connection_lost(Instant::now() + left.max(MIN_TIME_TO_RESUME));
            return Ok(end);
        }
        // A stop is the appliance's own outage, which history marks by itself.
        if !self.stop.is_cancelled() {
            self.state.abandon_session();
        }
        if self.wait_for(live.session.close()).await {
            resume_tokens.0.remove(target.url());
            self.wait_for(target.files.try_save(resume_tokens)).await;
        }
        Ok(end)
    }

    fn begin(
        &mut self,
        OpenedSession { live, resumed, namespaces, clock, facts }: OpenedSession,
    ) -> Result<(), RequestError> {
        if let Some(reading) = clock {
            self.state.skew = Skew::default();
            self.observe_clock(reading);
        }
        if !resumed {
            self.state.begin_session(namespaces, facts);
            self.alarm_sources = None;
        } else if !(namespaces.extends(&self.state.namespaces) && self.state.resume_session(Instant::now())) {
            self.state.abandon_session();
            return Err(RequestError::Lost("its session was resumed too late".into()));
        }
        self.status.connected(live, self.now());
        self.publish_health();
        Ok(())
    }
}

/// Waits until the login's files hold other credentials than those that were refused.
async fn new_credentials(target: &ServerTarget) {
    let refused = Credentials::load(&target.server.login).ok();
    while Credentials::load(&target.server.login).ok().is_none_or(|now| Some(now) == refused) {
        sleep(Duration::from_secs(2)).await;
    }
}
