//! The part of `doctor` that tries what the collector needs of subscriptions: a subscription, events and first values.

use std::time::Duration;

use opcua::types::{
    AttributeId, CreateMonitoredItemsRequest, DeleteSubscriptionsRequest, ExtensionObject,
    MonitoredItemCreateRequest, MonitoringMode, MonitoringParameters, NodeId, ObjectId, PublishRequest,
    ReadValueId, StatusCode,
};
use tagbridge_core::health::Problem;
use tagbridge_opcua::session::{Session, split_refusal, unless_refused};
use tagbridge_opcua::wire::{RequestError, name};
use tokio::time::{Instant, timeout_at};

use crate::alarms::{self, EventFields};
use crate::connection::{create_subscription_request, read_facts};
use crate::state::{
    Group, Notification, Publishing, Refusal, events_warning, is_out_of_room, is_unsupported, notifications,
    polling_warning,
};

/// Only so many tags are tried, to keep the load on the server small.
pub const MAX_TAGS_TRIED: usize = 10;
const FIRST_VALUES_WITHIN: Duration = Duration::from_secs(5);

pub enum Outcome {
    Works(&'static str),
    Limited(Problem),
    Fails(Problem),
}

/// Returns what was tried, with its outcome. `is_collecting` says that our own collector may be using the server's
/// last subscription. The session must not be the collector's, because this takes Publish responses.
pub async fn check_subscriptions(
    session: &Session,
    nodes: &[NodeId],
    alarms: bool,
    is_collecting: bool,
) -> Result<Vec<(&'static str, Outcome)>, RequestError> {
    let request = create_subscription_request(Group::Values(100), Publishing::every(100));
    let id = match split_refusal(session.channel.call(request).await)? {
        Ok(created) => created.subscription_id,
        Err(status) => {
            let outcome = match (is_out_of_room(status), is_collecting) {
                (false, _) => Outcome::Limited(polling_warning(status)),
                (true, true) => Outcome::Works("it has none to spare beside those of the running service"),
                (true, false) => Outcome::Fails(Problem::new(
                    format!("it has no room for another subscription ({})", name(status)),
                    "Close other clients, or raise the server's limit",
                )),
            };
            return Ok(vec![("subscriptions", outcome)]);
        }
    };
    let mut outcomes = vec![("subscriptions", check_values(session, id, nodes).await?)];
    if alarms {
        outcomes.push(("alarms", check_events(session, id).await?));
    }
    let request = DeleteSubscriptionsRequest { subscription_ids: Some(vec![id]), ..Default::default() };
    unless_refused(session.channel.call(request).await)?;
    Ok(outcomes)
}

async fn check_values(session: &Session, id: u32, nodes: &[NodeId]) -> Result<Outcome, RequestError> {
    let mut waiting = Vec::new();
    for (handle, node) in (0..).zip(nodes) {
        let value = ReadValueId::new(node.clone(), AttributeId::Value);
        match monitor(session, id, handle, value, ExtensionObject::null()).await? {
            status if is_unsupported(status) => return Ok(Outcome::Limited(polling_warning(status))),
            // A refusal that concerns only this node is reported with the tags.
            status => waiting.extend((!status.is_bad()).then_some(handle)),
        }
    }
    let (tried, deadline) = (waiting.len(), Instant::now() + FIRST_VALUES_WITHIN);
    while !waiting.is_empty() {
        let Ok(answer) = timeout_at(deadline, session.channel.call_raw(PublishRequest::default())).await
        else {
            let summary = format!("it sent no first value for {} of {tried} tags tried", waiting.len());
            return Ok(Outcome::Limited(Problem::new(summary, "Such tags are polled until it does")));
        };
        let response = match answer?.decode::<PublishRequest>() {
            Err(RequestError::Refused(status)) if is_unsupported(status) => {
                return Ok(Outcome::Limited(polling_warning(status)));
            }
            other => other?,
        };
        for notification in notifications(&response.notification_message) {
            if let Notification::Changes(changes) = notification? {
                changes.flatten().for_each(|(handle, _)| waiting.retain(|other| *other != handle));
            }
        }
    }
    Ok(Outcome::Works("it takes them"))
}

async fn check_events(session: &Session, id: u32) -> Result<Outcome, RequestError> {
    let with = |fields| {
        let notifier = ReadValueId::new(ObjectId::Server.into(), AttributeId::EventNotifier);
        monitor(session, id, u32::MAX, notifier, ExtensionObject::new(alarms::filter(fields)))
    };
    let status = with(EventFields::All).await?;
    Ok(if !status.is_bad() {
        Outcome::Works("its events can be subscribed to")
    } else if !read_facts(session).await?.has_events {
        Outcome::Works("it has no events, so it gives no alarms")
    } else if is_out_of_room(status) {
        Outcome::Limited(events_warning(Some(Refusal::NoRoom)))
    } else {
        let status = with(EventFields::Base).await?;
        Outcome::Limited(events_warning(status.is_bad().then_some(Refusal::Status(status))))
    })
}

/// Creates one monitored item, and returns its status.
async fn monitor(
    session: &Session,
    subscription_id: u32,
    client_handle: u32,
    item_to_monitor: ReadValueId,
    filter: ExtensionObject,
) -> Result<StatusCode, RequestError> {
    let requested_parameters = MonitoringParameters {
        client_handle,
        sampling_interval: 1000.0,
        filter,
        queue_size: 1,
        discard_oldest: true,
    };
    let item = MonitoredItemCreateRequest {
        item_to_monitor,
        monitoring_mode: MonitoringMode::Reporting,
        requested_parameters,
    };
    let request = CreateMonitoredItemsRequest {
        subscription_id,
        items_to_create: Some(vec![item]),
        ..Default::default()
    };
    Ok(match split_refusal(session.channel.call(request).await)? {
        Ok(response) => response.results.iter().flatten().next().map_or(StatusCode::Bad, |it| it.status_code),
        Err(status) => status,
    })
}
