//! Checks the link's key, the broker and the relays for `tagbridge doctor`, without disturbing a running service.

use std::time::Duration;

use tagbridge_core::diagnostic::Diagnostic;
use tagbridge_model::config::Config;
use tagbridge_model::toml_file::Problems;
use tokio::time::{Instant, timeout, timeout_at};

use super::mqtt::{BrokerEvent, Connection, Connector};
use super::wire::envelope::{self, Direction, MessageId};
use super::{Key, keys, topics};
use crate::link::problems;
use tagbridge_core::health::Problem;

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(10);
const ECHO_TIMEOUT: Duration = Duration::from_secs(3);

/// How long to wait for other relays after the first one has answered the probe.
const WAIT_FOR_OTHER_RELAYS: Duration = Duration::from_millis(300);

const KEY: &str = "link: key";
const BROKER: &str = "link: broker";
const RELAY: &str = "link: relay";

pub async fn doctor(config: &Config) -> Vec<Diagnostic> {
    let Some(link) = &config.link else { return Vec::new() };
    let keys = keys::read(&config.site, &link.keys).map_err(anyhow::Error::from);
    let mut findings = vec![match &keys {
        Err(error) => bad_file(KEY, error),
        Ok(keys) if keys.len() > 1 => Diagnostic::warning(
            KEY,
            "a previous key is still accepted",
            "When every relay has the new key, remove link.previous_key_file",
        ),
        Ok(_) => Diagnostic::ok(KEY, "32 bytes"),
    }];
    let connector = match Connector::new(&link.broker) {
        Ok(connector) => connector,
        Err(error) => {
            findings.push(bad_file(BROKER, &error));
            return findings;
        }
    };
    let failed =
        |it: Problem| Diagnostic::error(BROKER, format!("{}: {}", connector.address, it.detail), it.remedy);
    match connect(&connector, &config.site).await {
        Err(problem) => findings.push(failed(problem)),
        Ok(mut connection) => {
            match probe(&mut connection, &config.site, &keys.unwrap_or_default()).await {
                Err(problem) => findings.push(failed(problem)),
                Ok(relay) => {
                    findings.push(Diagnostic::ok(BROKER, format!("connected to {}", connector.address)));
                    findings.extend(relay);
                }
            }
            connection.close().await;
        }
    }
    findings
}

fn bad_file(subject: &str, error: &anyhow::Error) -> Diagnostic {
    match error.downcast_ref::<Problems>().and_then(|problems| problems.listed().first()) {
        Some(it) => Diagnostic::error(subject, format!("{}: {}", it.subject, it.message), it.remedy()),
        None => Diagnostic::error(subject, format!("{error:#}"), "Correct the files that [link] names"),
    }
}

async fn connect(connector: &Connector, site: &str) -> Result<Connection, Problem> {
    let mut connection =
        connector.connect(&format!("tagbridge-doctor-{:08x}", rand::random::<u32>()), None).await?;
    connection
        .subscribe([topics::REQUEST, topics::STATUS, topics::ECHO].map(|it| topics::of(site, it)).into());
    loop {
        match timeout(SUBSCRIBE_TIMEOUT, connection.next()).await.map_err(|_| problems::timed_out())?? {
            BrokerEvent::Subscribed => return Ok(connection),
            BrokerEvent::Refusal(problem) => return Err(problem),
            BrokerEvent::Message(_) => {}
        }
    }
}

/// Asks the relays to prove that they have the key.
async fn probe(connection: &mut Connection, site: &str, keys: &[Key]) -> Result<Option<Diagnostic>, Problem> {
    let Some(key) = keys.first() else { return Ok(None) };
    let id: MessageId = rand::random();
    let probe = key.encrypt(Direction::Probe, id, id, &[]).unwrap_or_default().concat();
    connection.publisher.try_send(&topics::of(site, topics::PROBE), probe);
    let (mut same_key, mut other_key, mut deadline) = (0, 0, Instant::now() + ECHO_TIMEOUT);
    while let Ok(event) = timeout_at(deadline, connection.next()).await {
        match event? {
            BrokerEvent::Refusal(problem) => return Err(problem),
            BrokerEvent::Message(it)
                if !it.retained && topics::parse(&it.topic) == Some((site, topics::ECHO)) =>
            {
                match envelope::decrypt(keys, Direction::Echo, &it.payload) {
                    Ok((echo, _)) if echo.id == id => same_key += 1,
                    _ if it.payload.is_empty() => other_key += 1,
                    _ => continue,
                }
                deadline = deadline.min(Instant::now() + WAIT_FOR_OTHER_RELAYS);
            }
            _ => {}
        }
    }
    Ok(Some(match (same_key, other_key) {
        (0, 0) => Diagnostic::warning(
            RELAY,
            "no relay answered, so nothing shows that the gateway's side has this key",
            format!("Start a relay with [sites.{site}] on this broker, and check the broker's access list"),
        ),
        (_, 0) => Diagnostic::ok(RELAY, format!("relays that have this site's key: {same_key}")),
        _ => Diagnostic::error(
            RELAY,
            format!("relays that have another key for this site: {other_key} of {}", same_key + other_key),
            format!("Copy link.key_file to the file that the relay's [sites.{site}] names, and reload it"),
        ),
    }))
}
