//! The relay's state for one site: its keys, whether it is online, and the calls that wait for its response.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::StatusCode;
use tokio::sync::oneshot;

use crate::link::wire::assembly::Assembly;
use crate::link::wire::envelope::{self, Direction, Epoch, MessageId};
use crate::link::wire::presence::{OnlineStatus, Presence, Will};
use crate::link::{DropReason, Key, status};
use crate::serve::Throttle;

const MAX_CALLS: usize = 512;

/// This keeps one caller from using up all calls that a site may have in progress.
const MAX_CALLS_PER_CALLER: usize = MAX_CALLS / 2;

/// Why a call got no answer from its site.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("this relay serves no such site")]
    UnknownSite,
    #[error("the relay is not connected to its broker")]
    NoBroker,
    #[error("the site is offline")]
    Offline,
    #[error("the site's status is encrypted with another key. Give the site and the relay the same key_file")]
    OtherKey,
    #[error("the site runs a newer release of tagbridge. Upgrade the relay")]
    Newer,
    #[error("the connection to the site was lost during the call")]
    Lost,
    #[error("the site did not answer, and has since been given up as offline")]
    Hung,
    #[error("the site has too many calls in progress")]
    SiteBusy,
    #[error("this caller has too many calls in progress")]
    CallerBusy,
    #[error("the request is larger than the link carries")]
    TooLarge,
    #[error("the site's answer could not be read")]
    Unreadable,
    #[error("the site did not answer within {0:?}")]
    Deadline(Duration),
    #[error("the site had not answered 1.5 s after half of the others had. Ask it alone")]
    Slow,
}

impl LinkError {
    pub fn status(&self) -> StatusCode {
        match self {
            LinkError::UnknownSite => StatusCode::NOT_FOUND,
            LinkError::CallerBusy => StatusCode::TOO_MANY_REQUESTS,
            LinkError::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            LinkError::Unreadable => StatusCode::BAD_GATEWAY,
            LinkError::Hung | LinkError::Slow | LinkError::Deadline(_) => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

struct WaitingCall {
    owner: String,
    connection: MessageId,
    assembly: Assembly,
    /// Dropping this sender makes the call fail as lost.
    answer: oneshot::Sender<Vec<u8>>,
}

pub(super) struct Site {
    /// The index of the relay's connection to the broker that carries this site.
    pub connection: usize,
    keys: Vec<Key>,
    presence: Presence,
    /// The last good status on this connection to the broker, and the key that decrypted it.
    last_status: Option<(Bytes, Key)>,
    /// The error for calls while there is no valid status.
    offline_reason: LinkError,
    waiting: HashMap<MessageId, WaitingCall>,
    /// Limits answers to probes, so that a flood of them at one site cannot crowd out the calls of others.
    pub echo_throttle: Throttle,
    pub requests: u64,
    pub dropped: BTreeMap<DropReason, u64>,
}

impl Site {
    pub fn new(connection: usize) -> Site {
        Site {
            connection,
            keys: Vec::new(),
            presence: Presence::default(),
            last_status: None,
            offline_reason: LinkError::Offline,
            waiting: HashMap::new(),
            echo_throttle: Throttle::default(),
            requests: 0,
            dropped: status::none_dropped(),
        }
    }

    pub fn set_keys(&mut self, keys: Vec<Key>) {
        self.keys = keys;
        if let Some((payload, _)) = self.last_status.take() {
            let _ = self.receive_status(payload);
        }
    }

    /// Call this when the connection to the broker ends. The site may go offline meanwhile, and the relay would miss
    /// its will.
    pub fn forget_status(&mut self) {
        (self.last_status, self.offline_reason) = (None, LinkError::Offline);
        self.waiting.clear();
    }

    pub fn online(&self) -> Result<(OnlineStatus, &Key), LinkError> {
        let key = self.last_status.as_ref().map(|(_, key)| key);
        self.presence.online(Instant::now()).zip(key).ok_or_else(|| self.offline_reason.clone())
    }

    pub fn receive_status(&mut self, payload: Bytes) -> Result<(), DropReason> {
        if let Some(will) = Will::read(&payload) {
            self.presence.receive_will(will)?;
            self.waiting.retain(|_, waiting| waiting.connection != will.connection());
        } else {
            let (online, key) = OnlineStatus::decrypt(&self.keys, &payload).inspect_err(|why| match why {
                DropReason::Forged => self.offline_reason = LinkError::OtherKey,
                DropReason::Newer => self.offline_reason = LinkError::Newer,
                _ => {}
            })?;
            self.presence.receive(online, Instant::now())?;
            self.last_status = Some((payload, key.clone()));
        }
        self.offline_reason = LinkError::Offline;
        Ok(())
    }

    pub fn receive_response(&mut self, payload: &[u8]) -> Result<(), DropReason> {
        let (chunk, _) = envelope::decrypt(&self.keys, Direction::Response, payload)?;
        let id = chunk.id;
        let waiting = self.waiting.get_mut(&id).ok_or(DropReason::Late)?;
        if let Some(whole) = waiting.assembly.add(chunk)?
            && let Some(waiting) = self.waiting.remove(&id)
        {
            let _ = waiting.answer.send(whole);
        }
        Ok(())
    }

    /// Builds the answer to a probe from `tagbridge doctor`. It proves that the relay has the probe's key.
    pub fn echo(&self, payload: &[u8]) -> Result<Vec<u8>, DropReason> {
        let (probe, key) = envelope::decrypt(&self.keys, Direction::Probe, payload)?;
        Ok(key.encrypt(Direction::Echo, probe.id, probe.epoch, &[])?.concat())
    }

    /// Registers a call. Returns the key and epoch to encrypt it with, and the channel on which its answer will come.
    pub fn begin_call(
        &mut self,
        id: MessageId,
        owner: String,
    ) -> Result<(Key, Epoch, oneshot::Receiver<Vec<u8>>), LinkError> {
        let (online, key) = self.online()?;
        let key = key.clone();
        if self.waiting.values().filter(|waiting| waiting.owner == owner).count() >= MAX_CALLS_PER_CALLER {
            return Err(LinkError::CallerBusy);
        }
        if self.waiting.len() >= MAX_CALLS {
            return Err(LinkError::SiteBusy);
        }
        let (answer, answered) = oneshot::channel();
        let (connection, assembly) = (online.connection, Assembly::default());
        self.waiting.insert(id, WaitingCall { owner, connection, assembly, answer });
        self.requests += 1;
        Ok((key, online.epoch, answered))
    }

    pub fn cancel_call(&mut self, id: &MessageId) {
        self.waiting.remove(id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn online() -> (Site, Will) {
        let (mut site, will) = (Site::new(0), Will::random());
        site.set_keys(vec![Key::new("plant-a", &[1; 32])]);
        let online = OnlineStatus { connection: will.connection(), sequence: 1, epoch: [2; 16] };
        site.receive_status(online.encrypt(&site.keys).into()).unwrap();
        (site, will)
    }

    #[test]
    fn a_caller_that_takes_all_its_places_leaves_some_for_others() {
        let (mut site, _) = online();
        let mut fill = |owner: &str| {
            let results = std::iter::repeat_with(|| site.begin_call(rand::random(), owner.to_owned()).err());
            results.enumerate().find_map(|(admitted, refusal)| Some((admitted, refusal?))).unwrap()
        };
        assert_eq!(fill("looping"), (MAX_CALLS_PER_CALLER, LinkError::CallerBusy));
        assert_eq!(fill("second"), (MAX_CALLS_PER_CALLER, LinkError::CallerBusy));
        assert_eq!(fill("third"), (0, LinkError::SiteBusy));
    }

    #[test]
    fn a_will_ends_the_calls_that_wait() {
        let (mut site, will) = online();
        let (_, _, mut answered) = site.begin_call([3; 16], "desk".to_owned()).unwrap();
        site.receive_status(will.write().into()).unwrap();
        assert_eq!(answered.try_recv(), Err(oneshot::error::TryRecvError::Closed));
        assert_eq!(site.online().err(), Some(LinkError::Offline));
    }
}
