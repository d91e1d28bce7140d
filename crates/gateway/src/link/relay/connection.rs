//! Keeps the relay connected to the broker, and passes each message to [`Sites`].

use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Sites;
use crate::link::mqtt::{BrokerEvent, Connector};
use crate::link::status::ReconnectDelay;
use tagbridge_core::health::Problem;

type Changes = watch::Receiver<Arc<Connector>>;

/// Runs as many connections as the sites need. It ends early only if one of their tasks has panicked.
pub(super) async fn run_all(sites: Sites, mut changes: Changes, stop: CancellationToken) {
    let mut tasks = JoinSet::new();
    loop {
        for index in tasks.len()..sites.connection_count() {
            tasks.spawn(reconnect_loop(sites.clone(), index, changes.clone(), stop.clone()));
        }
        tokio::select! {
            Ok(()) = changes.changed() => {}
            _ = tasks.join_next() => break,
        }
    }
    while stop.is_cancelled() && tasks.join_next().await.is_some() {}
}

async fn reconnect_loop(sites: Sites, index: usize, mut changes: Changes, stop: CancellationToken) {
    let mut delay = ReconnectDelay::default();
    while !stop.is_cancelled() {
        let connector = changes.borrow_and_update().clone();
        let outcome = run_connection(&sites, index, &connector, &mut changes, &stop).await;
        sites.disconnected(index, &connector.address, outcome.as_ref().err());
        delay.pause(&stop, &mut changes).await;
    }
}

/// Returns `Ok` on a stop, or when the broker's settings have changed.
async fn run_connection(
    sites: &Sites,
    index: usize,
    connector: &Connector,
    changes: &mut Changes,
    stop: &CancellationToken,
) -> Result<(), Problem> {
    let (address, client_id) = (&connector.address, sites.client_id(index));
    let connecting = stop.run_until_cancelled(connector.connect(&client_id, None));
    let Some(mut connection) = connecting.await.transpose()? else { return Ok(()) };
    sites.connected(index, connection.publisher.clone());
    connection.subscribe(sites.topics(index));
    let mut refused = false;
    loop {
        tokio::select! {
            event = connection.next_or_stalled(sites.has_any_online(index)) => match event? {
                BrokerEvent::Message(message) => sites.receive(message),
                BrokerEvent::Subscribed => sites.change_status(index, |status| status.up(address, !refused)),
                BrokerEvent::Refusal(problem) => {
                    refused = true;
                    sites.change_status(index, |status| status.note_problem(address, &problem));
                }
            },
            Ok(()) = changes.changed() => {
                if changes.borrow_and_update().broker != connector.broker {
                    break;
                }
                // Subscribing again adds the new sites. It also makes the broker resend every status, which new keys
                // may now decrypt.
                connection.subscribe(sites.topics(index));
            }
            () = stop.cancelled() => break,
        }
    }
    connection.close().await;
    Ok(())
}
