//! Builds Read requests, and interprets a server's results and refusals.

use opcua::types::{
    AttributeId, DataValue, NodeId, ReadRequest, ReadValueId, StatusCode, TimestampsToReturn, TryFromVariant,
    VariableId, Variant,
};
use tagbridge_core::series::Time;

use crate::wire::{self, Channel, RequestError};

/// The value of a good result, if it is of that type or converts to it.
pub fn value_as<T: TryFromVariant>(result: &DataValue) -> Option<T> {
    result
        .value
        .clone()
        .filter(|value| !result.status().is_bad() && *value != Variant::Empty)?
        .try_cast_to()
        .ok()
}

/// When the server started, by its own clock.
pub async fn read_start_time(channel: &Channel) -> Result<Option<Time>, RequestError> {
    let request = read_request(&[VariableId::Server_ServerStatus_StartTime.into()], AttributeId::Value);
    let results = unless_refused(channel.call(request).await)?.and_then(|read| read.results);
    Ok(results.iter().flatten().find_map(value_as).and_then(wire::time_of))
}

pub(super) fn read_request(nodes: &[NodeId], attribute: AttributeId) -> ReadRequest {
    ReadRequest {
        // A value from the server's cache will do, and spares the device behind it.
        max_age: 1000.0,
        timestamps_to_return: TimestampsToReturn::Both,
        nodes_to_read: Some(nodes.iter().map(|node| ReadValueId::new(node.clone(), attribute)).collect()),
        ..Default::default()
    }
}

/// Whether a refusal says only that the server cannot answer just now, and so nothing about the node.
pub fn is_temporary(status: StatusCode) -> bool {
    [
        StatusCode::BadResourceUnavailable,
        StatusCode::BadOutOfMemory,
        StatusCode::BadTooManyOperations,
        StatusCode::BadTcpServerTooBusy,
        StatusCode::BadTimeout,
        StatusCode::BadRequestTimeout,
        StatusCode::BadNoContinuationPoints,
        StatusCode::BadContinuationPointInvalid,
        StatusCode::BadCommunicationError,
        StatusCode::BadNoCommunication,
        StatusCode::BadNotConnected,
        StatusCode::BadOutOfService,
        StatusCode::BadWaitingForInitialData,
        StatusCode::BadServerHalted,
        StatusCode::BadShutdown,
    ]
    .contains(&wire::without_flags(status))
}

/// Whether a refusal means that every later request in this session will be refused too.
pub fn ends_session(status: StatusCode) -> bool {
    [
        StatusCode::BadSessionIdInvalid,
        StatusCode::BadSessionClosed,
        StatusCode::BadSessionNotActivated,
        StatusCode::BadSecureChannelIdInvalid,
        StatusCode::BadSubscriptionIdInvalid,
        StatusCode::BadServerHalted,
        StatusCode::BadShutdown,
    ]
    .contains(&wire::without_flags(status))
}

/// Separates the refusal of one request, which becomes the inner error, from an error that ends the session.
pub fn split_refusal<T>(outcome: Result<T, RequestError>) -> Result<Result<T, StatusCode>, RequestError> {
    match outcome {
        Err(RequestError::Refused(status)) if !ends_session(status) => Ok(Err(status)),
        other => other.map(Ok),
    }
}

/// Turns the refusal of an optional request into `None`.
pub fn unless_refused<T>(outcome: Result<T, RequestError>) -> Result<Option<T>, RequestError> {
    split_refusal(outcome).map(Result::ok)
}
