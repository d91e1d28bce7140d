//! The life of a connection: get a session, use it until it ends, and again.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::oversee::Footing;
use super::{Connection, Settings, retry};
use crate::collect::ServerState;
use crate::collect::intake::Skew;
use crate::collect::kept::Kept;
use crate::collect::security::{self, Credentials};
use crate::collect::session::{Door, Failure, Session, Step, Target, Ticket};
use crate::collect::wire::Fault;
use crate::config::Server;

/// For this long after the last sign of life, a session that is taken up again leaves no gap. Until then the
/// last values still count as current, so it must stay well inside the time in which a loss is to be noticed.
const GRACE: Duration = Duration::from_secs(6);
const LEAST_GRACE: Duration = Duration::from_millis(1500);
/// A session that ends sooner than this counts as a failed attempt.
const STEADY: Duration = Duration::from_secs(10);

/// Our sessions that may still be open, by URL. They are on disk so that not even a crash leaks one.
#[derive(Default, Serialize, Deserialize)]
struct Tickets(BTreeMap<String, Ticket>);

impl Kept for Tickets {
    const FILE: &str = "sessions.json";
}

pub enum Ending {
    /// We close the session, and start another.
    Afresh,
    /// We close the session, and go to the other of the pair.
    Switch,
    Broken(Fault),
}

impl From<Fault> for Ending {
    fn from(fault: Fault) -> Ending {
        Ending::Broken(fault)
    }
}

/// Whether a session made for one can go on under the other.
fn connects_alike(a: &Target, b: &Target) -> bool {
    let way = |server: &Server| {
        (
            server.url.clone(),
            server.standby_url.clone(),
            server.security,
            server.min_policy,
            server.login.clone(),
            server.reverse_connect,
        )
    };
    way(&a.server) == way(&b.server) && a.own == b.own
}

impl Connection {
    pub(super) async fn attend(&self) {
        let mut tickets: Tickets = self.settings().target.shelf.load();
        let (mut standby, mut failures, mut refusals) = (false, 0, 0);
        let mut _listening = None;
        while !self.stop.is_cancelled() {
            let mut changes = self.settings.subscribe();
            let settings = changes.borrow_and_update().clone();
            if !settings.is_used() {
                self.enter(ServerState::Unused, None);
                _listening = None;
                self.stop.run_until_cancelled(changes.changed()).await;
                continue;
            }
            let target =
                Target { standby: standby && settings.target.partner().is_some(), ..settings.target };
            _listening = target.listener().ok();
            let start = Instant::now();
            let failure = match self.visit(&target, &mut tickets).await {
                Ok(Ending::Afresh) => continue,
                Ok(Ending::Switch) => {
                    standby = !target.standby;
                    continue;
                }
                Ok(Ending::Broken(fault)) => {
                    (failures, refusals) = (if start.elapsed() > STEADY { 0 } else { failures }, 0);
                    Step::Session.faulted(&fault)
                }
                Err(failure) => {
                    self.intake.lock().cut(Instant::now());
                    standby = !target.standby;
                    failure
                }
            };
            failures += 1;
            refusals += u32::from(failure.step == Step::Login);
            self.enter(ServerState::Disconnected, Some(failure.problem));
            let pause = match failure.step {
                Step::Login => retry::pause(Step::Login, refusals),
                _ if self.intake.lock().can_resume() => retry::pause(Step::Tcp, failures.min(3)),
                step => retry::pause(step, failures),
            };
            tokio::select! {
                () = sleep(pause) => {}
                () = self.stop.cancelled() => {}
                _ = changes.changed() => {}
                () = new_credentials(&target), if failure.step == Step::Login => {}
            }
        }
        self.intake.lock().expire(Instant::now() + GRACE);
    }

    /// One session, from its start to its end.
    async fn visit(&self, target: &Target, tickets: &mut Tickets) -> Result<Ending, Failure> {
        let (session, footing) = tokio::select! {
            connected = self.connect(target, tickets) => connected?,
            () = self.outdated(target) => return Ok(Ending::Afresh),
        };
        let session = Arc::new(session);
        *self.session.lock() = Some(session.clone());
        let serving = async {
            tokio::select! {
                () = self.outdated(target) => Ending::Afresh,
                Err(fault) = self.publish(&session) => fault.into(),
                Err(ending) = self.keep_subscribed(&session) => ending,
                Err(fault) = self.do_chores(&session) => fault.into(),
                ending = self.oversee(target, &footing) => ending,
            }
        };
        // The library's decoders meet bytes that nobody has vetted. A panic costs this session and no more.
        let ending = AssertUnwindSafe(serving).catch_unwind().await.unwrap_or_else(|_| {
            self.intake.lock().give_up();
            Fault::malformed("a reply could not be processed").into()
        });
        *self.session.lock() = None;
        if let Ending::Broken(Fault::Lost(_) | Fault::Silent | Fault::Malformed(_) | Fault::Dismissed(..)) =
            ending
        {
            self.intake
                .lock()
                .cut(Instant::now() + GRACE.saturating_sub(session.channel.silence()).max(LEAST_GRACE));
            return Ok(ending);
        }
        // A stop is the appliance's own outage, which history marks.
        if !self.stop.is_cancelled() {
            self.intake.lock().give_up();
        }
        if session.close().await {
            tickets.0.remove(target.url());
            target.shelf.note(tickets).await;
        }
        Ok(ending)
    }

    /// Waits until this target is no longer what is wanted.
    async fn outdated(&self, target: &Target) {
        let mut settings = self.settings.subscribe();
        let differs = |now: &Settings| !connects_alike(&now.target, target) || !now.is_used();
        self.stop.run_until_cancelled(async { settings.wait_for(differs).await.map(drop) }).await;
    }

    async fn connect(&self, target: &Target, tickets: &mut Tickets) -> Result<(Session, Footing), Failure> {
        let (door, resumed) = self.get_in(target, tickets).await?;
        let footing = Footing::of(&door, target);
        let security = security::describe(&door.endpoint);
        let starting = async {
            let session = Session::begin(door.channel).await?;
            let (namespaces, reading) = (session.read_namespaces().await?, session.read_clock().await?);
            let mut intake = self.intake.lock();
            if let Some(reading) = reading {
                self.stores.clock.heard_from(&self.name, reading.theirs);
                intake.skew = Skew::default();
                intake.skew.observe(
                    reading.theirs,
                    self.time_at(reading.sent),
                    self.time_at(reading.received),
                );
            }
            if !resumed {
                intake.begin(namespaces);
            } else if !(namespaces.extends(&intake.namespaces) && intake.resume()) {
                intake.give_up();
                return Err(Fault::Lost("its session was taken up too late".into()));
            }
            Ok(session)
        };
        let session = starting.await.map_err(|fault| Step::Session.faulted(&fault))?;
        {
            let mut report = self.report.lock();
            report.complained |= report.on_standby != target.standby;
            (report.security, report.on_standby, report.certificate_expires) =
                (Some(security), target.standby, footing.expires());
        }
        self.enter(ServerState::Connected, None);
        Ok((session, footing))
    }

    /// Takes up the last session if its subscriptions are still of use, and says so. Otherwise closes it, so
    /// that it holds none of the server's places, and logs in anew.
    async fn get_in(&self, target: &Target, tickets: &mut Tickets) -> Result<(Door, bool), Failure> {
        let mut door = target.approach().await?;
        let (mut old, mut ticket, mut resumed) = (tickets.0.get(target.url()).cloned(), None, false);
        if old.as_ref().is_some_and(Ticket::needs_witness) {
            let witness = door.log_in(target).await?;
            old = old.filter(|old| old.is_from_the_same_run_as(&witness));
            if old.is_some() {
                door.leave().await;
                door = target.approach().await?;
            } else {
                ticket = Some(witness);
            }
        }
        if let Some(old) = old {
            let taken = door.take_up(&old, target).await;
            // Silence says nothing of the session. Any other outcome has used the ticket up.
            if taken.as_ref().err().is_none_or(|failure| failure.problem != Fault::Silent.into()) {
                tickets.0.remove(target.url());
            }
            resumed = taken.is_ok()
                && self.intake.lock().can_resume()
                && self.report.lock().on_standby == target.standby;
            match taken {
                Ok(renewed) if resumed => ticket = Some(renewed),
                Ok(_) => {
                    door.leave().await;
                    door = target.approach().await?;
                }
                Err(failure) if failure.step == Step::Login || failure.unanswered => return Err(failure),
                Err(_) => {}
            }
        }
        let ticket = match ticket {
            Some(ticket) => ticket,
            None => door.log_in(target).await?,
        };
        tickets.0.insert(target.url().to_owned(), ticket);
        target.shelf.note(tickets).await;
        Ok((door, resumed))
    }
}

/// Waits until the login's files hold something else, which is worth trying at once.
async fn new_credentials(target: &Target) {
    let refused = Credentials::load(&target.server.login).ok();
    while Credentials::load(&target.server.login).ok().is_none_or(|now| Some(now) == refused) {
        sleep(Duration::from_secs(2)).await;
    }
}
