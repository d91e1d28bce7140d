//! One connection of the appliance to the broker: it publishes the site's status and takes requests.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::answer::Call;
use super::{EdgeTask, Settings};
use crate::link::mqtt::{BrokerEvent, Connection, Message};
use crate::link::wire::envelope::{self, Direction};
use crate::link::wire::message;
use crate::link::wire::presence::{self, OnlineStatus, Will};
use crate::link::{DropReason, status, topics};
use tagbridge_core::health::Problem;

/// With this many calls in progress, a new one gets a 503. With twice as many, it is dropped without a response.
const MAX_CALLS: usize = 512;

/// How long calls in progress may go on after a stop.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);

/// However often others overwrite our status, we publish it no more often than this.
const MIN_STATUS_INTERVAL: Duration = Duration::from_millis(250);

struct EdgeConnection<'a> {
    edge: &'a mut EdgeTask,
    settings: Arc<Settings>,
    connection: Connection,
    will: Will,
    calls: JoinSet<()>,
    sequence: u64,
    published_status: Bytes,
    published_at: Instant,
    /// This is true while the broker's retained message may differ from our latest status.
    must_publish: bool,
    /// Whether we have received a message on our own status topic. Some brokers' access lists do not allow that.
    reads_own_status: bool,
}

/// Returns `Ok` on a stop, or when the broker's settings have changed.
pub(super) async fn run_connection(edge: &mut EdgeTask, settings: Arc<Settings>) -> Result<(), Problem> {
    let (will, status_topic) = (Will::random(), topics::of(&edge.site, topics::STATUS));
    // The client id is fixed, so a new connection makes the broker close an earlier one that has gone dead.
    let client_id = format!("tagbridge-site-{}", edge.site);
    let connecting = settings.connector.connect(&client_id, Some((&status_topic, will.write())));
    let Some(connection) = edge.stop.run_until_cancelled(connecting).await else { return Ok(()) };
    edge.guard.renew();
    let mut session = EdgeConnection {
        edge,
        settings,
        connection: connection?,
        will,
        calls: JoinSet::new(),
        sequence: 0,
        published_status: Bytes::new(),
        published_at: Instant::now(),
        must_publish: false,
        reads_own_status: false,
    };
    session.edge.status.lock().connections += 1;
    session.connection.subscribe(vec![topics::of(&session.edge.site, topics::REQUEST), status_topic.clone()]);
    session.serve().await?;
    // If the will cannot be queued, dropping the connection makes the broker publish it.
    if session.connection.publisher.try_send_retained(&status_topic, will.write().into(), None) {
        session.connection.close().await;
    }
    Ok(())
}

impl EdgeConnection<'_> {
    async fn serve(&mut self) -> Result<(), Problem> {
        let mut renewal = Instant::now() + presence::RENEWAL;
        let mut close_by = None;
        let mut refused = false;
        while close_by.is_none() || !self.calls.is_empty() {
            tokio::select! {
                event = self.connection.next_or_stalled(self.reads_own_status) => match event? {
                    BrokerEvent::Message(message) => self.receive(message),
                    BrokerEvent::Subscribed => {
                        self.publish_status();
                        self.edge.status.lock().up(&self.settings.connector.address, !refused);
                    }
                    BrokerEvent::Refusal(problem) => {
                        refused = true;
                        self.edge.status.lock().note_problem(&self.settings.connector.address, &problem);
                    }
                },
                Some(_) = self.calls.join_next() => {}
                () = sleep_until(renewal) => {
                    renewal = Instant::now() + presence::RENEWAL;
                    self.edge.guard.renew();
                    self.publish_status();
                }
                () = sleep_until(self.published_at + MIN_STATUS_INTERVAL), if self.must_publish => self.publish_status(),
                Ok(()) = self.edge.settings.changed(), if close_by.is_none() => {
                    let settings = self.edge.settings.borrow_and_update().clone();
                    if settings.connector.broker == self.settings.connector.broker {
                        self.settings = settings;
                        self.publish_status();
                    } else {
                        close_by = Some(Instant::now() + SHUTDOWN_GRACE);
                    }
                }
                () = self.edge.stop.cancelled(), if close_by.is_none() => close_by = Some(Instant::now() + SHUTDOWN_GRACE),
                () = sleep_until(close_by.unwrap_or(renewal)), if close_by.is_some() => break,
            }
        }
        Ok(())
    }

    fn publish_status(&mut self) {
        self.sequence += 1;
        let (connection, epoch) = (self.will.connection(), self.edge.guard.epoch());
        self.published_status =
            OnlineStatus { connection, sequence: self.sequence, epoch }.encrypt(&self.settings.keys).into();
        self.published_at = Instant::now();
        let topic = topics::of(&self.edge.site, topics::STATUS);
        let status = self.published_status.clone();
        self.must_publish =
            !self.connection.publisher.try_send_retained(&topic, status, Some(presence::LIFETIME));
    }

    fn receive(&mut self, message: Message) {
        if matches!(topics::parse(&message.topic), Some((_, topics::STATUS))) {
            // We receive our own status as the relays do. Anything else on that topic is a late will or a forgery.
            self.reads_own_status = true;
            self.must_publish = self.sequence > 0 && message.payload != self.published_status;
        } else if let Err(why) = self.take_request(message) {
            status::count(&mut self.edge.status.lock().dropped, &self.edge.site, why);
        }
    }

    fn take_request(&mut self, message: Message) -> Result<(), DropReason> {
        if message.retained {
            return Err(DropReason::Retained);
        }
        let (chunk, key) = envelope::decrypt(&self.settings.keys, Direction::Request, &message.payload)?;
        let (id, epoch) = (chunk.id, chunk.epoch);
        let Some(whole) = self.edge.guard.admit(chunk)? else { return Ok(()) };
        let (sender, request) = message::read_request(whole)?;
        if self.calls.len() >= 2 * MAX_CALLS {
            return Err(DropReason::Overflow);
        }
        self.edge.status.lock().requests += 1;
        let topic = topics::response(&self.edge.site, sender.relay);
        let call = Call { id, epoch, key: key.clone(), topic, publisher: self.connection.publisher.clone() };
        let router = (self.calls.len() < MAX_CALLS).then(|| self.edge.router.clone());
        self.calls.spawn(call.answer(router, sender, request));
        Ok(())
    }
}
