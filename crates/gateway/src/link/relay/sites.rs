//! All of a relay's sites, and the way to call one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use tagbridge_tools::access::Caller;

use super::KeysBySite;
use super::known_grants::KnownGrants;
use super::site::{LinkError, Site};
use crate::link::mqtt::{Message, Publisher};
use crate::link::wire::envelope::{Direction, MessageId};
use crate::link::wire::message::{self, Sender};
use crate::link::{DropReason, Status, status, topics};
use crate::serve::BaseUrl;
use tagbridge_core::health::Problem;

/// The broker publishes a hung site's will before the call's deadline. If the call has waited this long by then, it is
/// reported as timed out, and otherwise as lost.
const HUNG_AFTER: Duration = Duration::from_secs(5);

/// A site needs three subscriptions, and AWS IoT Core allows 50 on one connection.
const SITES_PER_CONNECTION: usize = 16;

struct State {
    sites: BTreeMap<String, Site>,
    /// Sites that a reload has removed count too, because their subscriptions stay until the next reconnect.
    sites_ever_added: usize,
    connections: Vec<BrokerConnection>,
    deadline: Duration,
}

struct BrokerConnection {
    /// `None` while it is down.
    publisher: Option<Publisher>,
    status: Status,
}

impl State {
    /// The site and the connection that carries it, or why there is none.
    fn route(&mut self, site: &str) -> Result<(&mut Site, &Publisher), LinkError> {
        let site = self.sites.get_mut(site).ok_or(LinkError::UnknownSite)?;
        let publisher = self.connections[site.connection].publisher.as_ref();
        Ok((site, publisher.ok_or(LinkError::NoBroker)?))
    }

    fn sites_on(&mut self, connection: usize) -> impl Iterator<Item = (&String, &mut Site)> {
        self.sites.iter_mut().filter(move |(_, site)| site.connection == connection)
    }
}

/// A handle to the relay's sites. Clones share the same state.
#[derive(Clone)]
pub struct Sites {
    /// A random id, which distinguishes the answers for this relay from those for other relays on the broker.
    relay: u64,
    broker: Arc<str>,
    state: Arc<Mutex<State>>,
    pub(super) known_grants: Arc<KnownGrants>,
}

/// Removes a call from its site's calls in progress on drop, however the call ends.
struct PendingCall<'a> {
    sites: &'a Sites,
    site: &'a str,
    id: MessageId,
}

impl Drop for PendingCall<'_> {
    fn drop(&mut self) {
        if let Some(site) = self.sites.state.lock().sites.get_mut(self.site) {
            site.cancel_call(&self.id);
        }
    }
}

impl Sites {
    pub(super) fn new(broker: Arc<str>) -> Sites {
        let state = State {
            sites: BTreeMap::new(),
            sites_ever_added: 0,
            connections: Vec::new(),
            deadline: Duration::ZERO,
        };
        Sites {
            relay: rand::random(),
            broker,
            state: Arc::new(Mutex::new(state)),
            known_grants: Arc::default(),
        }
    }

    /// Sends a request to a site's HTTP service on the caller's behalf. It is never sent a second time.
    pub async fn exchange(
        &self,
        site: &str,
        caller: &Caller,
        request: Request<Bytes>,
    ) -> Result<Response<Bytes>, LinkError> {
        let call = PendingCall { sites: self, site, id: rand::random() };
        let (deadline, publisher, (key, epoch, answered)) = {
            let mut state = self.state.lock();
            let (deadline, (known, publisher)) = (state.deadline, state.route(site)?);
            (deadline, publisher.clone(), known.begin_call(call.id, caller.owner())?)
        };
        let base = request.extensions().get().map(|BaseUrl(base)| base.clone()).unwrap_or_default();
        let message = message::write_request(&Sender { relay: self.relay, caller, base }, &request);
        let chunks =
            key.encrypt(Direction::Request, call.id, epoch, &message).map_err(|_| LinkError::TooLarge)?;
        let (topic, response_topic) = (topics::of(site, topics::REQUEST), topics::response(site, self.relay));
        let round_trip = async {
            let sending = publisher.send(&topic, chunks, &call.id, Some(&response_topic), deadline);
            sending.await.map_err(|_| LinkError::NoBroker)?;
            let sent = Instant::now();
            answered
                .await
                .map_err(|_| if sent.elapsed() < HUNG_AFTER { LinkError::Lost } else { LinkError::Hung })
        };
        let whole =
            tokio::time::timeout(deadline, round_trip).await.map_err(|_| LinkError::Deadline(deadline))?;
        message::read_response(whole?).map_err(|_| LinkError::Unreadable)
    }

    /// The names of the sites that can be called now.
    pub fn online(&self) -> Vec<String> {
        let state = self.state.lock();
        state.sites.iter().filter(|(_, site)| site.online().is_ok()).map(|(name, _)| name.clone()).collect()
    }

    /// The names of all configured sites, in alphabetical order.
    pub(super) fn names(&self) -> Vec<String> {
        self.state.lock().sites.keys().cloned().collect()
    }

    pub(super) fn has_any_online(&self, connection: usize) -> bool {
        self.state.lock().sites_on(connection).any(|(_, site)| site.online().is_ok())
    }

    pub(super) fn connection_count(&self) -> usize {
        self.state.lock().connections.len()
    }

    pub(super) fn is_responsive(&self) -> bool {
        self.state.try_lock_for(Duration::from_secs(1)).is_some()
    }

    pub(super) fn is_connected(&self) -> bool {
        self.state.lock().connections.iter().all(|connection| connection.status.connected)
    }

    /// Returns the state of one site's link, for `GET /sites/SITE/link`.
    pub(super) fn report(&self, site: &str) -> Result<serde_json::Value, LinkError> {
        let mut state = self.state.lock();
        let problem = state.route(site).and_then(|(known, _)| known.online().map(drop)).err();
        let known = state.sites.get(site).ok_or(LinkError::UnknownSite)?;
        Ok(serde_json::json!({
            "site": site,
            "online": problem.is_none(),
            "problem": problem.map(|problem| problem.to_string()),
            "requests": known.requests,
            "dropped": known.dropped,
        }))
    }

    pub(super) fn configure(&self, keys: KeysBySite, new_deadline: Duration) {
        let State { sites, sites_ever_added, connections, deadline } = &mut *self.state.lock();
        *deadline = new_deadline;
        sites.retain(|name, _| keys.contains_key(name));
        for (name, keys) in keys {
            let site = sites.entry(name).or_insert_with(|| {
                *sites_ever_added += 1;
                Site::new((*sites_ever_added - 1) / SITES_PER_CONNECTION)
            });
            site.set_keys(keys);
        }
        let down = || BrokerConnection { publisher: None, status: Status::new(&self.broker) };
        connections.resize_with(sites_ever_added.div_ceil(SITES_PER_CONNECTION).max(1), down);
    }

    pub(super) fn client_id(&self, connection: usize) -> String {
        format!("tagbridge-relay-{:016x}-{connection}", self.relay)
    }

    /// The topics have no wildcards, so that a broker may give a relay some sites and not others.
    pub(super) fn topics(&self, connection: usize) -> Vec<String> {
        let of_site = |(site, _): (&String, &mut Site)| {
            [
                topics::response(site, self.relay),
                topics::of(site, topics::PROBE),
                topics::of(site, topics::STATUS),
            ]
        };
        self.state.lock().sites_on(connection).flat_map(of_site).collect()
    }

    pub(super) fn change_status(&self, connection: usize, change: impl FnOnce(&mut Status)) {
        change(&mut self.state.lock().connections[connection].status);
    }

    pub(super) fn connected(&self, connection: usize, publisher: Publisher) {
        self.state.lock().connections[connection].publisher = Some(publisher);
    }

    pub(super) fn disconnected(&self, connection: usize, broker: &str, problem: Option<&Problem>) {
        let mut state = self.state.lock();
        state.connections[connection].publisher = None;
        state.connections[connection].status.down(broker, problem);
        state.sites_on(connection).for_each(|(_, site)| site.forget_status());
    }

    pub(super) fn receive(&self, message: Message) {
        let Some((name, leaf)) = topics::parse(&message.topic) else { return };
        let mut state = self.state.lock();
        let Ok((site, publisher)) = state.route(name) else { return };
        let was_online = site.online().is_ok();
        let outcome = match leaf {
            topics::STATUS => site.receive_status(message.payload),
            _ if message.retained => Err(DropReason::Retained),
            topics::PROBE if site.echo_throttle.admit().is_none() => Err(DropReason::Overflow),
            topics::PROBE => {
                let echo = site.echo(&message.payload);
                // An empty echo tells `doctor` that a relay is here, but has another key.
                publisher.try_send(&topics::of(name, topics::ECHO), echo.clone().unwrap_or_default());
                echo.map(drop)
            }
            _ => site.receive_response(&message.payload),
        };
        if let Err(why) = outcome {
            status::count(&mut site.dropped, name, why);
        }
        if site.online().is_ok() != was_online {
            tracing::info!(site = name, "the site is {}", if was_online { "offline" } else { "online" });
        }
    }
}
