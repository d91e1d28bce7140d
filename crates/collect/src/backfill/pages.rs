//! Reads a node's history from its server, a page at a time (Part 11, 6.3).
//!
//! A read ends cleanly only when the server has said that there is nothing more. Anything else is an error, so that no
//! caller takes time that was not read for time in which nothing happened.

use std::marker::PhantomData;

use opcua::types::{
    ByteString, DataValue, ExtensionObject, HistoryData, HistoryEvent, HistoryEventFieldList,
    HistoryReadRequest, HistoryReadValueId, NodeId, ReadEventDetails, ReadRawModifiedDetails, StatusCode,
    TimestampsToReturn,
};
use tagbridge_core::health::Problem;
use tagbridge_core::series::{Time, Window};
use tagbridge_opcua::session::{Session, ends_session, pause_after};
use tagbridge_opcua::wire::{RequestError, date_time, name, time_of, without_flags};
use tokio::time::{Instant, sleep};

use crate::alarms::{self, EventFields};
use crate::state::is_unsupported;

const PAGE_SIZE: usize = 1000;
/// A server may send empty pages while it searches, but not without end.
const MAX_EMPTY_PAGES: u32 = 100;

#[derive(Debug, thiserror::Error)]
pub enum BackfillError {
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error("{0}")]
    Store(String),
    /// This gap could not be read to its end. A later attempt may succeed.
    #[error("{0}")]
    Incomplete(String),
    /// The server has no history of this node for us, and asking again will not change that.
    #[error("the server keeps no history of the node")]
    NotKept,
    #[error("the server has no HistoryRead")]
    Unsupported,
}

impl From<tagbridge_history::Error> for BackfillError {
    fn from(cause: tagbridge_history::Error) -> BackfillError {
        BackfillError::Store(cause.to_string())
    }
}

impl From<BackfillError> for Problem {
    fn from(error: BackfillError) -> Problem {
        let problem = match error {
            BackfillError::Store(_) => Problem::new("its history cannot be stored", "Check the disk"),
            _ => Problem::new(
                "its history cannot be read, so some gaps are not filled yet",
                "It is tried again; see the server's own log",
            ),
        };
        problem.because(error)
    }
}

fn refusal(status: StatusCode) -> BackfillError {
    let permanent = [
        StatusCode::BadHistoryOperationUnsupported,
        StatusCode::BadHistoryOperationInvalid,
        StatusCode::BadNodeIdUnknown,
        StatusCode::BadNotReadable,
        StatusCode::BadUserAccessDenied,
    ];
    if permanent.contains(&without_flags(status)) || is_unsupported(status) {
        BackfillError::NotKept
    } else {
        BackfillError::Incomplete(format!("the server answers HistoryRead with {}", name(status)))
    }
}

/// The two kinds of history: values and events.
pub trait HistoryKind {
    type Entry;

    fn details(start: Time, end: Time, count: u32) -> ExtensionObject;
    fn entries(data: ExtensionObject) -> Option<Vec<Self::Entry>>;
    fn time(entry: &Self::Entry) -> Option<Time>;
}

impl HistoryKind for HistoryData {
    type Entry = DataValue;

    fn details(start: Time, end: Time, num_values_per_node: u32) -> ExtensionObject {
        let (start_time, end_time) = (date_time(start), date_time(end));
        ExtensionObject::new(ReadRawModifiedDetails {
            start_time,
            end_time,
            num_values_per_node,
            ..Default::default()
        })
    }

    fn entries(data: ExtensionObject) -> Option<Vec<DataValue>> {
        let mut values = data.into_inner_as::<HistoryData>()?.data_values.unwrap_or_default();
        values.retain(|value| without_flags(value.status()) != StatusCode::BadBoundNotFound);
        for value in &mut values {
            value.source_timestamp =
                value.source_timestamp.filter(|it| time_of(*it).is_some()).or(value.server_timestamp);
        }
        Some(values)
    }

    fn time(value: &DataValue) -> Option<Time> {
        value.source_timestamp.and_then(time_of)
    }
}

impl HistoryKind for HistoryEvent {
    type Entry = HistoryEventFieldList;

    fn details(start: Time, end: Time, num_values_per_node: u32) -> ExtensionObject {
        let (start_time, end_time, filter) =
            (date_time(start), date_time(end), alarms::filter(EventFields::All));
        ExtensionObject::new(ReadEventDetails { start_time, end_time, num_values_per_node, filter })
    }

    fn entries(data: ExtensionObject) -> Option<Vec<HistoryEventFieldList>> {
        Some(data.into_inner_as::<HistoryEvent>()?.events.unwrap_or_default())
    }

    fn time(event: &HistoryEventFieldList) -> Option<Time> {
        alarms::event_time(event.event_fields.as_deref()?)
    }
}

/// One node's history, read forwards.
pub struct HistoryPages<'a, K> {
    session: &'a Session,
    node: NodeId,
    /// The window of the present request, by the server's clock.
    window: Window,
    continuation: ByteString,
    /// The time of the latest entry that the present request has given.
    latest: Option<Time>,
    ended: bool,
    kind: PhantomData<fn() -> K>,
}

impl<'a, K: HistoryKind> HistoryPages<'a, K> {
    pub fn new(session: &'a Session, node: NodeId, window: Window) -> HistoryPages<'a, K> {
        let continuation = ByteString::null();
        HistoryPages { session, node, window, continuation, latest: None, ended: false, kind: PhantomData }
    }

    /// The last entry before the window, if the server can give it. A request whose end is before its start reads
    /// backwards, and more servers understand that than bounding values.
    pub async fn entry_before(&mut self) -> Result<Option<K::Entry>, BackfillError> {
        let details = K::details(self.window.start(), Time::default(), 1);
        let entries = match self.nonempty_page(&details).await {
            Err(BackfillError::NotKept | BackfillError::Incomplete(_)) => Vec::new(),
            other => other?,
        };
        self.release_point(details).await?;
        Ok(entries.into_iter().next())
    }

    /// Returns `None` at the clean end. Entries at the time of a page's last entry may come again in the next page.
    pub async fn next(&mut self) -> Result<Option<Vec<K::Entry>>, BackfillError> {
        if self.ended {
            return Ok(None);
        }
        let entries = self.nonempty_page(&self.details()).await?;
        if entries.iter().any(|entry| K::time(entry).is_none()) {
            self.release().await?;
            return Err(BackfillError::NotKept);
        }
        self.latest = self.latest.max(entries.iter().filter_map(K::time).max());
        // Some servers cut an answer short and give no continuation point, so the end is confirmed by asking again
        // from the latest entry.
        if self.continuation.is_null_or_empty() {
            match self.latest.take().filter(|latest| *latest > self.window.start()) {
                Some(latest) if latest < self.window.end() => {
                    self.window = Window::new(latest, self.window.end())
                }
                None if entries.len() >= PAGE_SIZE => {
                    return Err(BackfillError::Incomplete(
                        "a whole page of its history has one timestamp".into(),
                    ));
                }
                _ => self.ended = true,
            }
        }
        Ok(Some(entries))
    }

    /// Call this when stopping before the end, because a server keeps only a few continuation points.
    pub async fn release(&mut self) -> Result<(), BackfillError> {
        self.release_point(self.details()).await
    }

    fn details(&self) -> ExtensionObject {
        K::details(self.window.start(), self.window.end(), PAGE_SIZE as u32)
    }

    /// Follows continuation points past empty pages. The result is empty only if the request has no more entries.
    async fn nonempty_page(&mut self, details: &ExtensionObject) -> Result<Vec<K::Entry>, BackfillError> {
        for _ in 0..MAX_EMPTY_PAGES {
            let data = self.history_read(details.clone(), false).await?;
            let undecodable = || BackfillError::Incomplete("a page of its history cannot be decoded".into());
            let entries =
                if data.is_null() { Vec::new() } else { K::entries(data).ok_or_else(undecodable)? };
            if !entries.is_empty() || self.continuation.is_null_or_empty() {
                return Ok(entries);
            }
        }
        self.release_point(details.clone()).await?;
        Err(BackfillError::Incomplete(format!(
            "the server sent {MAX_EMPTY_PAGES} empty pages of history in a row"
        )))
    }

    async fn release_point(&mut self, details: ExtensionObject) -> Result<(), BackfillError> {
        if !self.continuation.is_null_or_empty()
            && let Err(fault @ BackfillError::Request(_)) = self.history_read(details, true).await
        {
            return Err(fault);
        }
        self.continuation = ByteString::null();
        Ok(())
    }

    async fn history_read(
        &mut self,
        details: ExtensionObject,
        release: bool,
    ) -> Result<ExtensionObject, BackfillError> {
        let continuation_point = std::mem::take(&mut self.continuation);
        let node =
            HistoryReadValueId { node_id: self.node.clone(), continuation_point, ..Default::default() };
        let request = HistoryReadRequest {
            history_read_details: details,
            timestamps_to_return: TimestampsToReturn::Source,
            release_continuation_points: release,
            nodes_to_read: Some(vec![node]),
            ..Default::default()
        };
        let start = Instant::now();
        let response = self.session.channel.call(request).await;
        // This is the heaviest request that we send, so the pause after it is twice as long as usual.
        sleep(2 * pause_after(start.elapsed())).await;
        let results = response.map_err(|fault| match fault {
            RequestError::Refused(status) if is_unsupported(status) => BackfillError::Unsupported,
            RequestError::Refused(status) if !ends_session(status) => refusal(status),
            fault => fault.into(),
        });
        let result = results?.results.and_then(|mut results| results.pop());
        let result = result.ok_or_else(|| BackfillError::Incomplete("HistoryRead gave no result".into()))?;
        // Some servers say with BadNoData what the others say with GoodNoData: the window has no entries.
        if !result.status_code.is_good() && without_flags(result.status_code) != StatusCode::BadNoData {
            return Err(refusal(result.status_code));
        }
        self.continuation = result.continuation_point;
        Ok(result.history_data)
    }
}
