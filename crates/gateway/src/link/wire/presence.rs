//! The appliance's retained status and MQTT will, from which a relay decides whether a site is online.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::DropReason;
use super::envelope::{self, Direction, Epoch, Key, MessageId};

/// How often the edge renews its epoch and announces it.
pub const RENEWAL: Duration = Duration::from_secs(30);

/// A status this old names an epoch that the edge no longer accepts.
pub const LIFETIME: Duration = RENEWAL.saturating_mul(2);

/// The sequence number recorded for a connection whose will has arrived. No later status can exceed it.
const ENDED: u64 = u64::MAX;
const MAX_KEYS: usize = 2;
const MAX_CONNECTIONS: usize = 64;

/// The MQTT will message, which tells relays that one of the appliance's connections to the broker has ended.
///
/// The broker holds it for as long as the connection lasts, which may be longer than any key is in use, so it is not
/// encrypted. It is a random secret instead, and the encrypted statuses give its hash as the connection's id. Only the
/// appliance and the broker know it, so nobody else can forge the will.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Will([u8; 32]);

impl Will {
    /// A status starts with the length of its first copy, which is never 0, so this tells a will from a status.
    const PREFIX: [u8; 2] = [0, 0];

    pub fn random() -> Will {
        Will(rand::random())
    }

    pub fn connection(&self) -> MessageId {
        let hash = Sha256::digest(self.0);
        std::array::from_fn(|at| hash[at])
    }

    pub fn write(&self) -> Vec<u8> {
        [&Will::PREFIX[..], &self.0].concat()
    }

    pub fn read(payload: &[u8]) -> Option<Will> {
        payload.strip_prefix(&Will::PREFIX)?.try_into().ok().map(Will)
    }
}

/// The status of an edge that is online.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OnlineStatus {
    pub connection: MessageId,
    /// This increases with each status of a connection, so that a replayed status is recognised.
    pub sequence: u64,
    pub epoch: Epoch,
}

impl OnlineStatus {
    /// Writes one copy for each key, each after its length, so that either end may be given a new key first.
    pub fn encrypt(&self, keys: &[Key]) -> Vec<u8> {
        let sequence = self.sequence.to_be_bytes();
        let copies = keys
            .iter()
            .flat_map(|key| key.encrypt(Direction::Status, self.connection, self.epoch, &sequence));
        copies.flatten().flat_map(|copy| (copy.len() as u16).to_be_bytes().into_iter().chain(copy)).collect()
    }

    /// Returns the status, and the first of the appliance's keys that the relay has too.
    pub fn decrypt<'k>(keys: &'k [Key], mut payload: &[u8]) -> Result<(OnlineStatus, &'k Key), DropReason> {
        if payload.len() > envelope::MAX_CHUNK_BYTES {
            return Err(DropReason::Oversized);
        }
        let mut why = DropReason::Malformed;
        for _ in 0..MAX_KEYS {
            let Some((length, rest)) = payload.split_first_chunk() else { break };
            let Some((copy, rest)) = rest.split_at_checked(u16::from_be_bytes(*length).into()) else { break };
            match envelope::decrypt(keys, Direction::Status, copy) {
                Ok((chunk, key)) => {
                    let sequence =
                        u64::from_be_bytes(*chunk.content.first_chunk().ok_or(DropReason::Malformed)?);
                    return Ok((OnlineStatus { connection: chunk.id, sequence, epoch: chunk.epoch }, key));
                }
                Err(dropped) => why = dropped,
            }
            payload = rest;
        }
        Err(why)
    }
}

/// Tracks whether one site is online, from the statuses and wills that a relay receives.
#[derive(Default)]
pub struct Presence {
    /// The highest sequence heard in each recent connection, the newest connection last.
    highest: VecDeque<(MessageId, u64)>,
    latest: Option<(OnlineStatus, Instant)>,
}

impl Presence {
    fn highest(&mut self, connection: MessageId) -> Option<&mut u64> {
        self.highest.iter_mut().find(|(known, _)| *known == connection).map(|(_, highest)| highest)
    }

    /// Records an authenticated status, unless it is older than one received before.
    pub fn receive(&mut self, online: OnlineStatus, now: Instant) -> Result<(), DropReason> {
        // The broker repeats the retained status whenever the relay subscribes.
        if self.latest.is_some_and(|(latest, _)| latest == online) {
            return Ok(());
        }
        match self.highest(online.connection) {
            Some(highest) if *highest >= online.sequence => {
                return Err(DropReason::Replayed);
            }
            Some(highest) => *highest = online.sequence,
            None => {
                if self.highest.len() == MAX_CONNECTIONS {
                    self.highest.pop_front();
                }
                self.highest.push_back((online.connection, online.sequence));
            }
        }
        self.latest = Some((online, now));
        Ok(())
    }

    /// Marks the will's own connection as ended, and no other. A broker cluster may deliver an old will after a new
    /// status.
    pub fn receive_will(&mut self, will: Will) -> Result<(), DropReason> {
        let connection = will.connection();
        self.latest.take_if(|(latest, _)| latest.connection == connection);
        let is_online = self.latest.is_some();
        match self.highest(connection) {
            Some(&mut ENDED) if is_online => return Err(DropReason::Replayed),
            Some(highest) => *highest = ENDED,
            None if is_online => return Err(DropReason::Forged),
            None => {}
        }
        Ok(())
    }

    pub fn online(&self, now: Instant) -> Option<OnlineStatus> {
        self.latest.filter(|(_, heard)| now.duration_since(*heard) < LIFETIME).map(|(online, _)| online)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn online(connection: u8, sequence: u64) -> OnlineStatus {
        OnlineStatus {
            connection: Will([connection; 32]).connection(),
            sequence,
            epoch: [sequence as u8; 16],
        }
    }

    #[test]
    fn a_status_opens_with_any_key_that_both_ends_have() {
        let [old, new, other] = [1, 2, 3].map(|secret| Key::new("plant-a", &[secret; 32]));
        let sealed = online(1, 5).encrypt(&[new.clone(), old.clone()]);
        assert_eq!(OnlineStatus::decrypt(&[old], &sealed).unwrap().0, online(1, 5));
        assert_eq!(OnlineStatus::decrypt(&[other.clone(), new], &sealed).unwrap().0, online(1, 5));
        assert_eq!(OnlineStatus::decrypt(&[other], &sealed).err(), Some(DropReason::Forged));
    }

    #[test]
    fn replayed_statuses_neither_end_nor_revive_a_site() {
        let (mut presence, now) = (Presence::default(), Instant::now());
        presence.receive(online(1, 1), now).unwrap();
        presence.receive_will(Will::read(&Will([1; 32]).write()).unwrap()).unwrap();
        assert_eq!(presence.receive(online(1, 1), now), Err(DropReason::Replayed));
        assert_eq!(presence.online(now), None);
        for status in [online(2, 1), online(2, 2)] {
            presence.receive(status, now).unwrap();
        }
        assert_eq!(presence.receive_will(Will([1; 32])), Err(DropReason::Replayed));
        assert_eq!(presence.receive(online(2, 1), now), Err(DropReason::Replayed));
        assert_eq!(presence.online(now), Some(online(2, 2)));
    }

    #[test]
    fn only_its_own_will_ends_a_connection() {
        let (mut presence, now) = (Presence::default(), Instant::now());
        for status in [online(1, 1), online(2, 1)] {
            presence.receive(status, now).unwrap();
        }
        presence.receive_will(Will([1; 32])).unwrap();
        assert_eq!(presence.receive_will(Will::random()), Err(DropReason::Forged));
        assert_eq!(presence.online(now), Some(online(2, 1)));
    }

    #[test]
    fn a_silent_site_goes_offline_however_often_its_status_is_repeated() {
        let (mut presence, start) = (Presence::default(), Instant::now());
        presence.receive(online(1, 1), start).unwrap();
        presence.receive(online(1, 1), start + RENEWAL).unwrap();
        assert!(presence.online(start + RENEWAL).is_some());
        assert_eq!(presence.online(start + LIFETIME), None);
    }
}
