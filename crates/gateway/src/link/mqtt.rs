//! One connection to the broker. Each is new, with a clean start: nothing is resumed or sent again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures::FutureExt;
use rumqttc::{
    AsyncClient, ClientError, Event, EventLoop, LastWill, MqttOptions, NetworkOptions, Outgoing, Packet,
    Proxy, ProxyAuth, ProxyType, PubAckReason, PublishOptions, PublishProperties, QoS, SubscribeFilterInput,
    SubscribeReasonCode, TlsConfiguration, Transport,
};
use tagbridge_model::config::{Broker, SecretFile};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::quick_ack::QuickAck;
use super::wire::presence::RENEWAL;
use crate::link::problems;
use crate::tls;
use tagbridge_core::health::Problem;

/// The MQTT keep-alive, in seconds. We notice a dead connection within twice this time, and the broker within 1.5
/// times.
const KEEP_ALIVE: u16 = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// While a site is online, its status arrives at least this often.
const STATUS_TIMEOUT: Duration = RENEWAL.saturating_add(Duration::from_secs(10));
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// This is well above the size of a chunk, so that an oversized message is received and counted. The broker does not
/// deliver larger packets.
const MAX_PACKET_BYTES: u32 = 2 << 20;

/// How many messages may wait to be sent. When the queue is full, senders wait.
const SEND_QUEUE: usize = 256;

/// How many received messages may wait to be handled. When the queue is full, the socket is not read.
const RECEIVE_QUEUE: usize = 16;

/// AWS IoT Core accepts at most this many topics in one SUBSCRIBE packet.
const TOPICS_PER_SUBSCRIPTION: usize = 8;

pub struct Message {
    pub topic: Bytes,
    pub payload: Bytes,
    /// Whether the broker had stored this message before we subscribed.
    pub retained: bool,
}

pub enum BrokerEvent {
    Message(Message),
    /// The broker has answered every subscription.
    Subscribed,
    /// The broker refused a subscription or a message, and the connection goes on.
    Refusal(Problem),
}

/// How to reach the broker, with every file already read.
pub struct Connector {
    options: MqttOptions,
    /// The settings that this was built from. A reload reconnects only if they have changed.
    pub broker: Broker,
    /// The broker's URL without any login, for messages.
    pub address: Arc<str>,
}

fn proxy(url: &Url, password_file: Option<&SecretFile>) -> anyhow::Result<Proxy> {
    let auth = match url.username() {
        "" => ProxyAuth::None,
        user => ProxyAuth::Basic {
            username: percent_encoding::percent_decode_str(user).decode_utf8_lossy().into(),
            password: password_file.map(SecretFile::read).transpose()?.unwrap_or_default(),
        },
    };
    let ty = match url.scheme() {
        "https" => ProxyType::Https(TlsConfiguration::Rustls(tls::client(None, None)?)),
        _ => ProxyType::Http,
    };
    let (addr, port) = (url.host_str().unwrap_or_default().into(), url.port_or_known_default().unwrap_or(80));
    Ok(Proxy { ty, auth, addr, port })
}

fn tls_configuration(broker: &Broker) -> anyhow::Result<TlsConfiguration> {
    Ok(TlsConfiguration::Rustls(tls::client(broker.ca_file.as_deref(), broker.client.as_ref())?))
}

impl Connector {
    pub fn new(broker: &Broker) -> anyhow::Result<Connector> {
        let url = &broker.url;
        let host = url.host_str().context("the broker's URL has no host")?;
        let port = url.port_or_known_default().unwrap_or(if url.scheme() == "mqtts" { 8883 } else { 1883 });
        let mut options = match url.scheme() {
            "ws" => MqttOptions::new("", rumqttc::Broker::websocket(url.as_str())?),
            "wss" => MqttOptions::websocket_with_tls_config("", url.as_str(), tls_configuration(broker)?)?,
            _ => MqttOptions::new("", rumqttc::Broker::tcp(host, port)),
        };
        if url.scheme() == "mqtts" {
            options.set_transport(Transport::tls_with_config(tls_configuration(broker)?));
        }
        if let Some(username) = &broker.username {
            match &broker.password_file {
                Some(file) => options.set_credentials(username, file.read()?),
                None => options.set_username(username),
            };
        }
        if let Some(url) = &broker.proxy {
            options.set_proxy(proxy(url, broker.proxy_password_file.as_ref())?);
        }
        // Without this, each round trip waits 40 ms for a delayed acknowledgement.
        let mut network = NetworkOptions::new();
        network.set_tcp_nodelay(true);
        options
            .set_network_options(network)
            .set_socket_connector(async |host, network| {
                rumqttc::default_socket_connect(host, network).await.map(QuickAck)
            })
            .set_connect_timeout(CONNECT_TIMEOUT)
            .set_keep_alive(KEEP_ALIVE)
            .set_max_packet_size(Some(MAX_PACKET_BYTES))
            .set_receive_maximum(Some(256))
            .set_outgoing_inflight_upper_limit(256);
        let address = format!("{}://{host}:{port}", url.scheme()).into();
        Ok(Connector { options, broker: broker.clone(), address })
    }

    /// Connects. `will` is a topic and a payload for the broker to retain if the connection breaks.
    pub async fn connect(
        &self,
        client_id: &str,
        will: Option<(&str, Vec<u8>)>,
    ) -> Result<Connection, Problem> {
        let mut options = self.options.clone();
        options.set_client_id(client_id.to_owned());
        if let Some((topic, payload)) = will {
            options.set_last_will(LastWill::new(topic, payload, QoS::AtLeastOnce, true, None));
        }
        let (client, mut events) =
            AsyncClient::builder(options).capacity(SEND_QUEUE).try_build().map_err(problems::unexpected)?;
        let keep_alive = loop {
            let event = Box::pin(events.poll()).await.map_err(problems::from_error)?;
            if let Event::Incoming(Packet::ConnAck(ack)) = event {
                break ack.properties.and_then(|it| it.server_keep_alive).unwrap_or(0).max(KEEP_ALIVE);
            }
        };
        let (sender, inbox) = mpsc::channel(RECEIVE_QUEUE);
        let silence_timeout = Duration::from_secs(u64::from(keep_alive) * 5 / 2);
        let mut tasks = JoinSet::new();
        tasks.spawn(poll_events(events, silence_timeout, sender.clone()));
        Ok(Connection { publisher: Publisher(client), inbox, sender, last_message: Instant::now(), tasks })
    }
}

type EventSender = mpsc::Sender<Result<BrokerEvent, Problem>>;

/// Returns early if the connection ends. `poll_events` reports that.
async fn subscribe(client: AsyncClient, topics: Vec<String>, sender: EventSender) -> Option<()> {
    for topics in topics.chunks(TOPICS_PER_SUBSCRIPTION) {
        let filters = topics.iter().map(|topic| SubscribeFilterInput::new(topic, QoS::AtLeastOnce));
        let answer = client.subscribe_many_tracked(filters).await.ok()?.wait_async().await.ok()?;
        for (topic, code) in topics.iter().zip(answer.return_codes) {
            if !matches!(code, SubscribeReasonCode::Success(_)) {
                let refusal = problems::not_allowed(format!("the subscription to {topic} ({code:?})"));
                sender.send(Ok(BrokerEvent::Refusal(refusal))).await.ok()?;
            }
        }
    }
    sender.send(Ok(BrokerEvent::Subscribed)).await.ok()
}

/// Polls the connection until it ends. Pings count as events, so a wait longer than `silence_timeout` means that a
/// write is stuck.
async fn poll_events(mut events: EventLoop, silence_timeout: Duration, sender: EventSender) {
    let problem = loop {
        let event = match timeout(silence_timeout, events.poll()).await {
            Err(_) => break problems::silent(),
            Ok(Err(error)) => break problems::from_error(error),
            Ok(Ok(Event::Outgoing(Outgoing::Disconnect))) => break problems::closed(),
            Ok(Ok(Event::Incoming(Packet::Publish(it)))) => {
                BrokerEvent::Message(Message { topic: it.topic, payload: it.payload, retained: it.retain })
            }
            Ok(Ok(Event::Incoming(Packet::PubAck(ack)))) => match ack.reason {
                PubAckReason::Success | PubAckReason::NoMatchingSubscribers => continue,
                reason => BrokerEvent::Refusal(problems::not_allowed(format!("a message ({reason:?})"))),
            },
            Ok(Ok(_)) => continue,
        };
        if sender.send(Ok(event)).await.is_err() {
            return;
        }
    };
    let _ = sender.send(Err(problem)).await;
}

pub struct Connection {
    pub publisher: Publisher,
    inbox: mpsc::Receiver<Result<BrokerEvent, Problem>>,
    sender: EventSender,
    last_message: Instant,
    tasks: JoinSet<()>,
}

impl Connection {
    /// Returns at once. The outcome arrives through `next`.
    pub fn subscribe(&mut self, topics: Vec<String>) {
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(subscribe(self.publisher.0.clone(), topics, self.sender.clone()).map(drop));
    }

    /// Returns the next event, or an error once the connection has ended. It is safe to cancel.
    pub async fn next(&mut self) -> Result<BrokerEvent, Problem> {
        let event = self.inbox.recv().await.unwrap_or_else(|| Err(problems::closed()));
        if let Ok(BrokerEvent::Message(_)) = event {
            self.last_message = Instant::now();
        }
        event
    }

    /// Like `next`, but if a site's status is due and no message comes, that too ends the connection.
    ///
    /// A broker can answer pings and deliver nothing: Mosquitto 2.0.11 does, once it has withheld as many
    /// oversized packets as we allow in flight.
    pub async fn next_or_stalled(&mut self, status_is_due: bool) -> Result<BrokerEvent, Problem> {
        if !status_is_due {
            return self.next().await;
        }
        timeout_at(self.last_message + STATUS_TIMEOUT, self.next()).await.map_err(|_| problems::stalled())?
    }

    /// Sends what is queued and then DISCONNECT, so that the broker discards the will.
    pub async fn close(mut self) {
        let client = self.publisher.0.clone();
        let drain = async { while self.next().await.is_ok() {} };
        let _ = timeout(CLOSE_TIMEOUT, async { tokio::join!(client.disconnect(), drain) }).await;
    }
}

#[derive(Clone)]
pub struct Publisher(AsyncClient);

impl Publisher {
    /// Publishes one message's chunks. It may wait, so the task that calls `next` must not call it.
    pub async fn send(
        &self,
        topic: &str,
        chunks: Vec<Vec<u8>>,
        id: &[u8],
        response_topic: Option<&str>,
        lifetime: Duration,
    ) -> Result<(), ClientError> {
        let properties = PublishProperties {
            response_topic: response_topic.map(str::to_owned),
            correlation_data: Some(Bytes::copy_from_slice(id)),
            ..properties_with_expiry(lifetime)
        };
        for chunk in chunks {
            let options = PublishOptions::at_least_once().properties(properties.clone());
            self.0.publish(topic, chunk, options).await?;
        }
        Ok(())
    }

    /// Queues a message without waiting, unless there is no room.
    pub fn try_send(&self, topic: &str, payload: Vec<u8>) {
        let _ = self.0.try_publish(topic, payload, PublishOptions::at_least_once());
    }

    /// Queues a retained message without waiting, and says whether there was room.
    pub fn try_send_retained(&self, topic: &str, payload: Bytes, lifetime: Option<Duration>) -> bool {
        let properties = lifetime.map(properties_with_expiry).unwrap_or_default();
        self.0
            .try_publish(topic, payload, PublishOptions::at_least_once().retained().properties(properties))
            .is_ok()
    }
}

fn properties_with_expiry(lifetime: Duration) -> PublishProperties {
    let seconds = u32::try_from(lifetime.as_secs() + 1).unwrap_or(u32::MAX);
    PublishProperties { message_expiry_interval: Some(seconds), ..PublishProperties::default() }
}
