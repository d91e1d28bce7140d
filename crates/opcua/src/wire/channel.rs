//! A secure channel: one task that owns the connection, matches responses to requests and renews the keys.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bytes::BytesMut;
use foldhash::HashMap;
use opcua::core::RequestMessage;
use opcua::types::{
    CloseSecureChannelRequest, NodeId, OpenSecureChannelRequest, RequestHeader, SecurityTokenRequestType,
    StatusCode,
};
use parking_lot::Mutex;
use tagbridge_core::series::Time;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::chunks::{ChannelSecurity, Chunk, ChunkCodec};
use super::limits::MAX_MESSAGE_BYTES;
use super::responses::Response;
use super::service::Service;
use super::transport::Transport;
use super::values::Decoder;
use super::{RequestError, date_time, time_of};

/// A busy controller may take half a minute to answer.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const TOKEN_LIFETIME_MILLIS: u32 = 3_600_000;
/// Bounds the memory of requests that the server never answers.
const MAX_UNANSWERED: usize = 1000;
/// An oversized response is read and discarded, unless it goes on for longer than this.
const MAX_DISCARDED_BYTES: usize = 8 * MAX_MESSAGE_BYTES;

/// A response that is not yet decoded.
pub struct RawResponse {
    body: Vec<u8>,
    pub sent: Instant,
    pub received: Instant,
}

impl RawResponse {
    pub fn decode<R: Service>(&self) -> Result<R::Response, RequestError> {
        let mut decoder = Decoder::new(&self.body);
        let kind = decoder.node_id()?;
        let result = Decoder::new(decoder.rest).response_header()?.service_result;
        if result.is_bad() {
            Err(RequestError::Refused(result))
        } else if kind == R::RESPONSE_ID {
            Ok(R::Response::decode(&mut decoder)?)
        } else {
            Err(RequestError::malformed("a response is not of the kind that was requested"))
        }
    }
}

/// Where a response is delivered. It is unbounded, but never holds more than one for each request.
pub type Replies = mpsc::UnboundedSender<Result<RawResponse, RequestError>>;

/// A handle on an open secure channel. Dropping it closes the connection.
pub struct Channel {
    requests: mpsc::UnboundedSender<(RequestMessage, Replies)>,
    state: Arc<SharedState>,
    /// The session's authentication token, or null before there is a session.
    pub token: NodeId,
    /// Each request that waits for its response holds a clone, so the reference count is the number of pending
    /// requests.
    pending: Arc<()>,
    _task: AbortOnDropHandle<()>,
}

struct SharedState {
    last_received: Mutex<Instant>,
    ended: Mutex<Option<RequestError>>,
    /// A reading of the server's clock, and when it was taken. Some servers refuse a request whose timestamp is far
    /// from their own time.
    server_time: Mutex<(Time, Instant)>,
    handle: AtomicU32,
}

impl SharedState {
    fn header(&self, token: &NodeId) -> RequestHeader {
        let (time, at) = *self.server_time.lock();
        RequestHeader {
            authentication_token: token.clone(),
            timestamp: date_time(time + at.elapsed()),
            request_handle: self.handle.fetch_add(1, Ordering::Relaxed),
            timeout_hint: 60_000,
            ..RequestHeader::default()
        }
    }
}

impl Channel {
    /// `now` is the timestamp of the first request.
    pub async fn open(
        mut transport: Transport,
        url: &str,
        security: Option<ChannelSecurity>,
        now: Time,
    ) -> Result<Channel, RequestError> {
        let codec = ChunkCodec::new(security, transport.hello(url).await?);
        let state = Arc::new(SharedState {
            last_received: Mutex::new(Instant::now()),
            ended: Mutex::default(),
            server_time: Mutex::new((now, Instant::now())),
            handle: AtomicU32::new(1),
        });
        let mut channel_task = ChannelTask {
            transport,
            codec,
            state: state.clone(),
            out: BytesMut::new(),
            last_id: 0,
            unanswered: HashMap::default(),
            opening: None,
            renew_at: Instant::now(),
        };
        channel_task.request_token(SecurityTokenRequestType::Issue)?;
        let (requests, mut queue) = mpsc::unbounded_channel();
        while channel_task.opening.is_some() {
            channel_task.run_once(&mut queue).await?;
        }
        let task = tokio::spawn(async move {
            let fault = loop {
                if let Err(fault) = channel_task.run_once(&mut queue).await {
                    break fault;
                }
            };
            *channel_task.state.ended.lock() = Some(fault);
        });
        Ok(Channel {
            requests,
            state,
            token: NodeId::null(),
            pending: Arc::default(),
            _task: AbortOnDropHandle::new(task),
        })
    }

    /// Sends a request without waiting for its response. Responses reach `replies` in the order in which they arrive.
    pub fn send<R: Service>(&self, mut request: R, replies: Replies) {
        *request.header() = self.state.header(&self.token);
        // If the task has ended, `replies` is dropped and `ended` says why.
        let _ = self.requests.send((request.into(), replies));
    }

    /// Sends a request, and returns its response without decoding it.
    pub async fn call_raw<R: Service>(&self, request: R) -> Result<RawResponse, RequestError> {
        let (replies, mut answers) = mpsc::unbounded_channel();
        let _pending = self.pending.clone();
        self.send(request, replies);
        match timeout(REQUEST_TIMEOUT, answers.recv()).await {
            Ok(Some(answer)) => answer,
            Ok(None) => Err(self.ended().await),
            Err(_) => Err(RequestError::TimedOut),
        }
    }

    /// Sends a request, and returns its decoded response.
    pub async fn call<R: Service>(&self, request: R) -> Result<R::Response, RequestError> {
        self.call_raw(request).await?.decode::<R>()
    }

    /// Waits until the connection is gone.
    pub async fn ended(&self) -> RequestError {
        self.requests.closed().await;
        self.state
            .ended
            .lock()
            .clone()
            .unwrap_or_else(|| RequestError::malformed("a reply could not be processed"))
    }

    /// How many calls of [`Channel::call_raw`] are waiting for their answers.
    pub fn pending_requests(&self) -> usize {
        Arc::strong_count(&self.pending) - 1
    }

    /// The time since the last chunk arrived.
    pub fn silence(&self) -> Duration {
        self.state.last_received.lock().elapsed()
    }

    /// Sends CloseSecureChannel. It has no response; the server closes the connection.
    pub async fn close(&self) {
        let _ =
            timeout(Duration::from_millis(200), self.call_raw(CloseSecureChannelRequest::default())).await;
    }
}

struct ChannelTask {
    transport: Transport,
    codec: ChunkCodec,
    state: Arc<SharedState>,
    out: BytesMut,
    last_id: u32,
    unanswered: HashMap<u32, PendingRequest>,
    /// The id of the OpenSecureChannel request that is waiting for its response.
    opening: Option<u32>,
    /// When to renew the token or, while `opening`, when to give up waiting. It is on the monotonic clock, so that
    /// neither side's wall clock matters.
    renew_at: Instant,
}

struct PendingRequest {
    replies: Replies,
    sent: Instant,
    body: Vec<u8>,
    /// How much of the response has been discarded, because it is over the limit.
    discarded: usize,
}

impl ChannelTask {
    async fn run_once(
        &mut self,
        queue: &mut mpsc::UnboundedReceiver<(RequestMessage, Replies)>,
    ) -> Result<(), RequestError> {
        tokio::select! {
            biased;
            written = self.transport.writer.write_buf(&mut self.out), if !self.out.is_empty() => Ok(written.map(drop)?),
            Some((request, replies)) = queue.recv() => self.send(&request, replies),
            () = sleep_until(self.renew_at) => match self.opening {
                Some(_) => Err(RequestError::TimedOut),
                None => self.request_token(SecurityTokenRequestType::Renew),
            },
            frame = self.transport.frames.next() => {
                let chunk = self.codec.decode(frame?)?;
                self.receive(chunk)
            }
        }
    }

    fn send(&mut self, request: &RequestMessage, replies: Replies) -> Result<(), RequestError> {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        match self.codec.encode(self.last_id, request, &mut self.out) {
            Ok(()) if self.unanswered.len() >= MAX_UNANSWERED => return Err(RequestError::TimedOut),
            Ok(()) => {
                self.unanswered.insert(
                    self.last_id,
                    PendingRequest { replies, sent: Instant::now(), body: vec![], discarded: 0 },
                );
            }
            Err(refusal @ RequestError::Refused(_)) => drop(replies.send(Err(refusal))),
            Err(fault) => return Err(fault),
        }
        Ok(())
    }

    fn request_token(&mut self, request_type: SecurityTokenRequestType) -> Result<(), RequestError> {
        let request = OpenSecureChannelRequest {
            request_header: self.state.header(&NodeId::null()),
            client_protocol_version: 0,
            request_type,
            security_mode: self.codec.mode(),
            client_nonce: self.codec.new_nonce()?,
            requested_lifetime: TOKEN_LIFETIME_MILLIS,
        };
        self.send(&request.into(), mpsc::unbounded_channel().0)?;
        (self.opening, self.renew_at) = (Some(self.last_id), Instant::now() + REQUEST_TIMEOUT);
        Ok(())
    }

    fn receive(&mut self, chunk: Chunk) -> Result<(), RequestError> {
        let received = Instant::now();
        *self.state.last_received.lock() = received;
        let Some(mut request) = self.unanswered.remove(&chunk.request_id) else { return Ok(()) };
        let held: usize = self.unanswered.values().map(|other| other.body.len()).sum();
        if request.discarded > 0 || held + request.body.len() + chunk.body.len() > MAX_MESSAGE_BYTES {
            request.discarded += std::mem::take(&mut request.body).len() + chunk.body.len();
        } else {
            request.body.extend_from_slice(&chunk.body);
        }
        if request.discarded > MAX_DISCARDED_BYTES {
            return Err(RequestError::malformed(format_args!(
                "a reply is over {} MiB",
                MAX_DISCARDED_BYTES >> 20
            )));
        }
        let answer = match chunk.chunk_type {
            b'C' => {
                self.unanswered.insert(chunk.request_id, request);
                return Ok(());
            }
            b'F' if request.discarded > 0 => Err(RequestError::Refused(StatusCode::BadResponseTooLarge)),
            b'F' => Ok(RawResponse { body: request.body, sent: request.sent, received }),
            b'A' => Err(RequestError::Refused(Decoder::new(&chunk.body).status()?)),
            _ => return Err(RequestError::malformed("a chunk is neither final nor continued")),
        };
        if self.opening.take_if(|id| *id == chunk.request_id).is_none() {
            let _ = request.replies.send(answer);
            return Ok(());
        }
        // The new token is applied at once, since the next chunk may already use its keys.
        let opened = answer.and_then(|answer| answer.decode::<OpenSecureChannelRequest>());
        let opened = opened.map_err(|fault| match fault {
            RequestError::Refused(status) => {
                RequestError::ClosedByServer(status, "(it refused the secure channel)".into())
            }
            other => other,
        })?;
        let lifetime = opened.security_token.revised_lifetime.clamp(1000, TOKEN_LIFETIME_MILLIS);
        self.renew_at = received + Duration::from_millis(u64::from(lifetime) * 7 / 10);
        if let Some(time) = time_of(opened.response_header.timestamp) {
            *self.state.server_time.lock() = (time, received);
        }
        self.codec.use_token(&opened)
    }
}
