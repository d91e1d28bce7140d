//! A session with a server: reads and browses in batches within its limits, and pauses between them.

mod batch;
mod data_types;
mod discovery;
mod failure;
mod handshake;
mod namespaces;
mod paths;
mod pending;
mod properties;
mod results;
mod target;

use std::time::Duration;

pub use batch::{BatchSize, pause_after};
pub use data_types::Layouts;
pub use failure::{ConnectError, Step};
pub use namespaces::{NamespacePins, Namespaces};
use opcua::types::{
    AttributeId, BrowseDescription, BrowseDirection, BrowseNextRequest, BrowseRequest, BrowseResult,
    DataValue, NodeClass, NodeId, ReadRequest, ReferenceDescription, ReferenceTypeId, StatusCode, VariableId,
};
pub use paths::{NodeName, PathEnd};
pub use pending::{NegotiatedSecurity, PendingSession, ResumeToken};
use results::read_request;
pub use results::{ends_session, is_temporary, read_start_time, split_refusal, unless_refused, value_as};
use tagbridge_core::series::Time;
pub use target::{Attempt, ServerTarget};
use tokio::time::{Instant, sleep};

use crate::wire::responses::NOT_REACHED;
use crate::wire::{self, Channel, RequestError, Service};

const REFERENCES_PER_PAGE: u32 = 1000;
const MAX_PAGES_PER_NODE: usize = 2000;

pub struct Session {
    pub channel: Channel,
    pub limits: ServerLimits,
    reads: BatchSize,
    browses: BatchSize,
    pub item_calls: BatchSize,
}

/// The limits that the server states in its ServerCapabilities.
#[derive(Clone, Copy, Debug, Default)]
pub struct ServerLimits {
    pub items_per_call: Option<usize>,
    pub items_per_subscription: Option<usize>,
    pub items: Option<usize>,
    pub subscriptions: Option<usize>,
}

/// A reading of the server's clock, which was taken at some moment between `sent` and `received`.
#[derive(Clone, Copy, Debug)]
pub struct ClockReading {
    pub theirs: Time,
    pub sent: Instant,
    pub received: Instant,
}

/// The references of one node.
pub struct Browsed {
    pub references: Vec<ReferenceDescription>,
    /// This is set if the server could not give all of them, for a temporary reason.
    pub refusal: Option<StatusCode>,
}

impl Session {
    /// Starts using an activated session, and reads the server's operation limits.
    pub async fn begin(channel: Channel) -> Result<Session, RequestError> {
        let [reads, browses, item_calls] = [None; 3].map(BatchSize::new);
        let mut session = Session { channel, limits: ServerLimits::default(), reads, browses, item_calls };
        let stated = [
            VariableId::Server_ServerCapabilities_OperationLimits_MaxNodesPerRead,
            VariableId::Server_ServerCapabilities_OperationLimits_MaxNodesPerBrowse,
            VariableId::Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall,
            VariableId::Server_ServerCapabilities_MaxMonitoredItemsPerSubscription,
            VariableId::Server_ServerCapabilities_MaxMonitoredItems,
            VariableId::Server_ServerCapabilities_MaxSubscriptionsPerSession,
        ];
        let stated = session.read(&stated.map(NodeId::from), AttributeId::Value).await?;
        let limit =
            |at: usize| value_as::<u32>(&stated[at]).filter(|limit| *limit > 0).map(|limit| limit as usize);
        [session.reads, session.browses, session.item_calls] = [0, 1, 2].map(limit).map(BatchSize::new);
        session.limits = ServerLimits {
            items_per_call: limit(2),
            items_per_subscription: limit(3),
            items: limit(4),
            subscriptions: limit(5),
        };
        Ok(session)
    }

    /// Closes the session and its channel. Returns whether the server confirmed that the session is closed.
    pub async fn close(&self) -> bool {
        let closed = pending::close_session(&self.channel).await;
        self.channel.close().await;
        closed
    }

    /// Returns one result for each operation in `all`, using as many requests as needed. When the server refuses a
    /// whole request, each of its operations gets that status.
    async fn batched<T: Sync, U: Send, R: Service>(
        &self,
        size: &BatchSize,
        mut all: &[T],
        request: impl Fn(&[T]) -> R,
        results: impl Fn(R::Response) -> Option<Vec<U>>,
        refused: impl Fn(StatusCode) -> U,
    ) -> Result<Vec<U>, RequestError> {
        let (mut done, mut pause) = (Vec::with_capacity(all.len()), Duration::ZERO);
        while !all.is_empty() {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            let (batch, start) = (&all[..size.get().min(all.len())], Instant::now());
            let outcome = self.channel.call(request(batch)).await.map(&results);
            pause = pause_after(start.elapsed());
            match outcome {
                Ok(Some(results)) if results.len() == batch.len() => {
                    size.record_duration(batch.len(), start.elapsed());
                    done.extend(results);
                }
                Ok(_) => return Err(RequestError::malformed("an answer has the wrong number of results")),
                Err(RequestError::Refused(status)) if size.shrink_after_refusal(batch.len(), status) => {
                    continue;
                }
                Err(RequestError::Refused(status)) if !ends_session(status) => {
                    done.extend(batch.iter().map(|_| refused(status)))
                }
                Err(fault) => return Err(fault),
            }
            all = &all[batch.len()..];
        }
        Ok(done)
    }

    pub async fn read(
        &self,
        nodes: &[NodeId],
        attribute: AttributeId,
    ) -> Result<Vec<DataValue>, RequestError> {
        let refused = |status| DataValue { status: Some(status), ..DataValue::null() };
        let request = |nodes: &[NodeId]| read_request(nodes, attribute);
        let mut values = self.batched(&self.reads, nodes, request, |read| read.results, refused).await?;
        // After a value that cannot be decoded, the rest of its response cannot be decoded either. Those nodes are read
        // again without it, for as long as that makes progress.
        let mut previous_count = nodes.len();
        loop {
            let not_reached: Vec<_> =
                (0..nodes.len()).filter(|at| values[*at].status().bits() == NOT_REACHED).collect();
            if not_reached.is_empty() || not_reached.len() >= previous_count {
                return Ok(values);
            }
            previous_count = not_reached.len();
            let again: Vec<_> = not_reached.iter().map(|at| nodes[*at].clone()).collect();
            let again = self.batched(&self.reads, &again, request, |read| read.results, refused).await?;
            not_reached.into_iter().zip(again).for_each(|(at, value)| values[at] = value);
        }
    }

    pub async fn read_one(
        &self,
        node: impl Into<NodeId>,
        attribute: AttributeId,
    ) -> Result<DataValue, RequestError> {
        Ok(self.read(&[node.into()], attribute).await?.remove(0))
    }

    pub async fn read_clock(&self) -> Result<Option<ClockReading>, RequestError> {
        let node = [VariableId::Server_ServerStatus_CurrentTime.into()];
        let answer = self.channel.call_raw(read_request(&node, AttributeId::Value)).await?;
        let read = answer.decode::<ReadRequest>()?;
        // The header's timestamp is preferred, since some servers update the variable only once a second.
        let stated = read.results.iter().flatten().find_map(value_as).and_then(wire::time_of);
        let theirs = wire::time_of(read.response_header.timestamp).or(stated);
        Ok(theirs.map(|theirs| ClockReading { theirs, sent: answer.sent, received: answer.received }))
    }

    pub async fn read_namespaces(&self) -> Result<Namespaces, RequestError> {
        let table = self.read_one(VariableId::Server_NamespaceArray, AttributeId::Value).await?;
        let refused = RequestError::Refused(if table.status().is_bad() {
            table.status()
        } else {
            StatusCode::BadNoData
        });
        value_as::<Vec<String>>(&table).map(Namespaces::new).ok_or(refused)
    }

    /// The references of one kind and its subtypes, for each node. A node that the server refuses has none, so use
    /// [`Self::browse_checked`] where a missing reference is taken to mean something.
    pub async fn browse(
        &self,
        nodes: &[NodeId],
        kind: ReferenceTypeId,
        browse_direction: BrowseDirection,
    ) -> Result<Vec<Vec<ReferenceDescription>>, RequestError> {
        let browsed = self.browse_checked(nodes, kind, browse_direction, NodeClass::Unspecified).await?;
        Ok(browsed.into_iter().map(|browsed| browsed.references).collect())
    }

    /// As [`Self::browse`], but says which lists are incomplete. It gives only targets of `class`, if that is specified.
    pub async fn browse_checked(
        &self,
        nodes: &[NodeId],
        kind: ReferenceTypeId,
        browse_direction: BrowseDirection,
        class: NodeClass,
    ) -> Result<Vec<Browsed>, RequestError> {
        let describe = |node: &NodeId| BrowseDescription {
            node_id: node.clone(),
            browse_direction,
            reference_type_id: kind.into(),
            include_subtypes: true,
            node_class_mask: class as u32,
            result_mask: 0x3f,
        };
        let first_pages = |nodes| {
            let request = |nodes: &[NodeId]| BrowseRequest {
                requested_max_references_per_node: REFERENCES_PER_PAGE,
                nodes_to_browse: Some(nodes.iter().map(describe).collect()),
                ..Default::default()
            };
            let refused = |status_code| BrowseResult { status_code, ..Default::default() };
            self.batched(&self.browses, nodes, request, |browsed| browsed.results, refused)
        };
        let mut all = Vec::with_capacity(nodes.len());
        for batch in nodes.chunks(self.browses.limit()) {
            let start = Instant::now();
            let mut without_continuation = Vec::new();
            for (node, page) in batch.iter().zip(first_pages(batch).await?) {
                if page.status_code == StatusCode::BadNoContinuationPoints {
                    without_continuation.push((all.len(), node));
                }
                all.push(self.browse_remaining_pages(page).await?);
            }
            // A server has few continuation points. They are free again now, so these nodes are browsed one by one.
            for (at, node) in without_continuation {
                all[at] = self
                    .browse_remaining_pages(first_pages(std::slice::from_ref(node)).await?.remove(0))
                    .await?;
            }
            if all.len() < nodes.len() {
                sleep(pause_after(start.elapsed())).await;
            }
        }
        Ok(all)
    }

    async fn browse_remaining_pages(&self, mut page: BrowseResult) -> Result<Browsed, RequestError> {
        let mut references = Vec::new();
        for _ in 0..MAX_PAGES_PER_NODE {
            references.extend(page.references.into_iter().flatten());
            if page.continuation_point.is_null_or_empty() {
                return Ok(Browsed {
                    references,
                    refusal: Some(page.status_code).filter(|it| is_temporary(*it)),
                });
            }
            let request = BrowseNextRequest {
                continuation_points: Some(vec![page.continuation_point]),
                ..Default::default()
            };
            let start = Instant::now();
            page = self.channel.call(request).await?.results.into_iter().flatten().next().unwrap_or_default();
            sleep(pause_after(start.elapsed())).await;
        }
        Err(RequestError::malformed("a node's list of references does not end"))
    }
}
