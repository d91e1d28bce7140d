//! The appliance's protection against replayed requests. It does not need the two ends' clocks to agree.
//!
//! A request names an epoch that the edge announced. The last two epochs are accepted, and each remembers
//! the requests made in it, so a recorded request is either remembered or too old.

use std::collections::{HashMap, HashSet};

use super::DropReason;
use super::assembly::Assembly;
use super::envelope::{Chunk, Epoch, MessageId};

/// How many requests of several chunks may be incomplete at once, in each epoch.
const MAX_UNFINISHED: usize = 16;
const MAX_REQUESTS_PER_EPOCH: usize = 500_000;

struct EpochRequests {
    epoch: Epoch,
    seen: HashSet<MessageId>,
    unfinished: HashMap<MessageId, Assembly>,
}

impl EpochRequests {
    fn new() -> EpochRequests {
        EpochRequests { epoch: rand::random(), seen: HashSet::new(), unfinished: HashMap::new() }
    }
}

pub struct ReplayGuard {
    /// The current epoch, followed by the previous one.
    epochs: [EpochRequests; 2],
}

impl Default for ReplayGuard {
    fn default() -> ReplayGuard {
        ReplayGuard { epochs: [EpochRequests::new(), EpochRequests::new()] }
    }
}

impl ReplayGuard {
    pub fn epoch(&self) -> Epoch {
        self.epochs[0].epoch
    }

    pub fn renew(&mut self) {
        self.epochs[1] = std::mem::replace(&mut self.epochs[0], EpochRequests::new());
    }

    /// Takes one chunk. Returns the whole request when its last chunk arrives, and never returns a request twice.
    pub fn admit(&mut self, chunk: Chunk) -> Result<Option<Vec<u8>>, DropReason> {
        let period = self.epochs.iter_mut().find(|period| period.epoch == chunk.epoch);
        let EpochRequests { seen, unfinished, .. } = period.ok_or(DropReason::Replayed)?;
        let id = chunk.id;
        if let Some(assembly) = unfinished.get_mut(&id) {
            let whole = assembly.add(chunk)?;
            if whole.is_some() {
                unfinished.remove(&id);
            }
            return Ok(whole);
        }
        if seen.contains(&id) {
            return Err(DropReason::Replayed);
        }
        if seen.len() >= MAX_REQUESTS_PER_EPOCH || (chunk.count > 1 && unfinished.len() >= MAX_UNFINISHED) {
            return Err(DropReason::Overflow);
        }
        let mut assembly = Assembly::default();
        let whole = assembly.add(chunk)?;
        seen.insert(id);
        if whole.is_none() {
            unfinished.insert(id, assembly);
        }
        Ok(whole)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn chunk(epoch: Epoch, id: u8, index: u16, count: u16) -> Chunk {
        Chunk { id: [id; 16], epoch, index, count, content: vec![id, index as u8] }
    }

    #[test]
    fn a_request_is_admitted_once_and_only_within_two_epochs() {
        let mut guard = ReplayGuard::default();
        let epoch = guard.epoch();
        assert_eq!(guard.admit(chunk(epoch, 1, 0, 1)), Ok(Some(vec![1, 0])));
        guard.renew();
        assert_eq!(guard.admit(chunk(epoch, 1, 0, 1)), Err(DropReason::Replayed));
        assert_eq!(guard.admit(chunk(epoch, 2, 0, 1)), Ok(Some(vec![2, 0])));
        guard.renew();
        assert_eq!(guard.admit(chunk(epoch, 3, 0, 1)), Err(DropReason::Replayed));
    }

    #[test]
    fn a_restarted_edge_admits_nothing_from_before() {
        assert_eq!(
            ReplayGuard::default().admit(chunk(ReplayGuard::default().epoch(), 1, 0, 1)),
            Err(DropReason::Replayed)
        );
    }

    #[test]
    fn chunks_may_come_in_any_order_and_a_repeated_one_spoils_nothing() {
        let mut guard = ReplayGuard::default();
        let epoch = guard.epoch();
        assert_eq!(guard.admit(chunk(epoch, 1, 2, 3)), Ok(None));
        assert_eq!(guard.admit(chunk(epoch, 1, 0, 3)), Ok(None));
        assert_eq!(guard.admit(chunk(epoch, 1, 2, 3)), Err(DropReason::Replayed));
        assert_eq!(guard.admit(chunk(epoch, 1, 1, 3)), Ok(Some(vec![1, 0, 1, 1, 1, 2])));
        assert_eq!(guard.admit(chunk(epoch, 1, 1, 3)), Err(DropReason::Replayed));
    }

    #[test]
    fn unfinished_requests_are_bounded_and_do_not_hold_up_small_ones() {
        let mut guard = ReplayGuard::default();
        let epoch = guard.epoch();
        for id in 0..MAX_UNFINISHED as u8 {
            assert_eq!(guard.admit(chunk(epoch, id, 0, 2)), Ok(None));
        }
        assert_eq!(guard.admit(chunk(epoch, 100, 0, 2)), Err(DropReason::Overflow));
        assert_eq!(guard.admit(chunk(epoch, 101, 0, 1)), Ok(Some(vec![101, 0])));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn in_any_order_a_request_comes_out_whole_and_at_most_once(
            arrivals in prop::collection::vec((0..4u8, 0..3u16, prop::bool::weighted(0.02)), 0..80)
        ) {
            let mut guard = ReplayGuard::default();
            let (epoch, mut admitted) = (guard.epoch(), HashSet::new());
            for (id, index, renew) in arrivals {
                if renew {
                    guard.renew();
                }
                if let Ok(Some(whole)) = guard.admit(chunk(epoch, id, index, 3)) {
                    prop_assert_eq!(whole, [id, 0, id, 1, id, 2]);
                    prop_assert!(admitted.insert(id));
                }
            }
        }
    }
}
