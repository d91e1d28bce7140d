//! Encodes the timestamps of a chunk's samples.
//!
//! A server gives the tags of one scan nearly the same timestamps, so their jitter is alike. One tag's times are
//! stored once, as *shared timestamps*, and each chunk keeps only where its own times differ from them.

use std::cell::LazyCell;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tagbridge_core::series::{Sample, Time};

use super::FileRange;
use super::MAX_SAMPLES;
use super::column::Column;
use crate::encoding::{self, Corrupt};
use crate::{Error, QUARTER_HOUR, SHARD};

/// How many sets of shared timestamps are tried for a block, since neighbouring tags may have different servers and
/// rates.
const MAX_CANDIDATES: usize = 4;
/// For how many quarter hours shared timestamps are remembered. This bounds the memory of a long import.
const MAX_QUARTERS: usize = 4096;

/// Times are in milliseconds from the chunk's start, except where they refer to shared timestamps.
#[derive(Serialize, Deserialize)]
pub enum Times {
    Even {
        first: i64,
        step: i64,
    },
    /// Versions 1 and 2 wrote this in place of `Intervals`.
    Uneven(Column<i64>),
    /// For each difference from the shared timestamps: how many times matched before it, how many shared timestamps
    /// it skips, and how far it is from the nearest one.
    Shared([Column<i64>; 3]),
    Intervals {
        first: i64,
        intervals: Column<i64>,
    },
}

impl Times {
    pub fn of(samples: &[Sample], start: Time) -> Times {
        let first = samples.first().map_or(0, |first| first.time.millis_since(start));
        let intervals =
            Vec::from_iter(samples.windows(2).map(|pair| pair[1].time.millis_since(pair[0].time)));
        let step = intervals.first().copied().unwrap_or(0);
        match intervals.iter().all(|interval| *interval == step) {
            true => Times::Even { first, step },
            false => Times::Intervals { first, intervals: Column::new(intervals) },
        }
    }

    /// The times in milliseconds since 1970. `shared_times` is empty if the chunk's directory entry names none.
    pub fn millis(self, start: Time, count: usize, mut shared_times: &[u8]) -> Result<Vec<i64>, Corrupt> {
        let from_start = |time: i64| time.wrapping_add(start.millis());
        Ok(match self {
            Times::Even { first, step } => {
                (0..count as i64).map(|n| from_start(first).wrapping_add(n.wrapping_mul(step))).collect()
            }
            Times::Uneven(column) => column.numbers()?.into_iter().map(from_start).collect(),
            Times::Intervals { first, intervals } => {
                let (mut times, mut time) = (intervals.numbers()?, from_start(first));
                times.push(0);
                for entry in &mut times {
                    (*entry, time) = (time, time.wrapping_add(*entry));
                }
                times
            }
            Times::Shared(differences) => {
                apply_differences(&decode_shared_times(&mut shared_times)?, differences, count)?
            }
        })
    }
}

/// Decodes shared timestamps, which are stored as the start, count and times of the chunk that they came from.
fn decode_shared_times(bytes: &mut &[u8]) -> Result<Vec<i64>, Corrupt> {
    let (start, count, times): (Time, usize, Times) = encoding::take(bytes)?;
    if count > 2 * MAX_SAMPLES {
        return Err(Corrupt);
    }
    times.millis(start, count, &[])
}

/// Returns the three columns of [`Times::Shared`]. For example, with shared timestamps 0, 1000, 2000 and 3000, the
/// times 0, 2000 and 3004 have two differences. After 1 match, 1 timestamp is skipped with an offset of 0. Then, after
/// 0 matches, 0 are skipped with an offset of 4.
fn differences(samples: &[Sample], shared_times: &[i64]) -> [Vec<i64>; 3] {
    let (mut found, mut next, mut matched) = (<[Vec<i64>; 3]>::default(), 0usize, 0);
    for time in samples.iter().map(|sample| sample.time.millis()) {
        if shared_times.get(next) == Some(&time) {
            (next, matched) = (next + 1, matched + 1);
            continue;
        }
        let mut nearest = next.saturating_sub(1);
        while shared_times.get(nearest + 1).is_some_and(|later| later - time <= time - shared_times[nearest])
        {
            nearest += 1;
        }
        let (skipped, offset) = (nearest as i64 - next as i64, time - shared_times[nearest]);
        matched += 1;
        if (skipped, offset) != (0, 0) {
            found
                .iter_mut()
                .zip([matched - 1, skipped, offset])
                .for_each(|(column, number)| column.push(number));
            matched = 0;
        }
        next = nearest + 1;
    }
    found
}

/// Reverses [`differences`], and returns `count` times.
fn apply_differences(
    shared_times: &[i64],
    [matched, skipped, offset]: [Column<i64>; 3],
    count: usize,
) -> Result<Vec<i64>, Corrupt> {
    let (mut times, mut next) = (Vec::with_capacity(count), 0usize);
    let slice = |from: usize, count: usize| {
        shared_times.get(from..).and_then(|rest| rest.get(..count)).ok_or(Corrupt)
    };
    let (matched, skipped, offset) = (matched.numbers()?, skipped.numbers()?, offset.numbers()?);
    for ((matched, skipped), offset) in matched.into_iter().zip(skipped).zip(offset) {
        times.extend(slice(next, matched as usize)?);
        let nearest = next.wrapping_add_signed(matched.wrapping_add(skipped) as isize);
        times.push(slice(nearest, 1)?[0].wrapping_add(offset));
        next = nearest + 1;
    }
    times.extend(slice(next, count.wrapping_sub(times.len()))?);
    Ok(times)
}

struct SharedTimes {
    bytes: Vec<u8>,
    range: FileRange,
    /// How many chunks use these times. Damage to the times would lose all those chunks, so their number is limited to
    /// what one damaged page would lose.
    users: u32,
}

/// Returns the position of the shared timestamps from which the samples' times differ least, and the differences.
fn closest(known: &[SharedTimes], samples: &[Sample]) -> Option<(usize, [Vec<i64>; 3])> {
    let cost = |[matched, _, offset]: &[Vec<i64>; 3]| {
        (offset.iter().filter(|offset| **offset != 0).count(), matched.len())
    };
    let mut best: Option<(usize, [Vec<i64>; 3])> = None;
    for (at, shared_times) in known.iter().enumerate() {
        // If this tag has more samples than the shared timestamps, its own times are the better ones to share.
        let times = decode_shared_times(&mut &shared_times.bytes[..]).ok();
        let Some(times) = times.filter(|times| 50 * times.len() >= 49 * samples.len()) else { continue };
        let found = differences(samples, &times);
        if 16 * cost(&found).0 <= samples.len() {
            return Some((at, found));
        }
        best = best.into_iter().chain([(at, found)]).min_by_key(|(_, found)| cost(found));
    }
    best
}

/// The latest shared timestamps of each quarter hour in the segments that are being written, last used first.
#[derive(Default)]
pub struct SharedTimesCache(HashMap<i64, Vec<SharedTimes>>);

impl SharedTimesCache {
    /// Encodes the times against known shared timestamps if any suit them. Otherwise they become new shared
    /// timestamps, which `store` writes.
    pub fn encode(
        &mut self,
        samples: &[Sample],
        start: Time,
        store: impl FnOnce(&[u8]) -> Result<FileRange, Error>,
    ) -> Result<(Times, Option<FileRange>), Error> {
        let quarter = start.millis().div_euclid(QUARTER_HOUR);
        let interval = |pair: &[Sample]| pair[1].time.millis_since(pair[0].time);
        let is_even = samples.windows(3).all(|three| interval(three) == interval(&three[1..]));
        if is_even || self.0.len() >= MAX_QUARTERS && !self.0.contains_key(&quarter) {
            return Ok((Times::of(samples, start), None));
        }
        let known = self.0.entry(quarter).or_default();
        known.retain(|shared_times| shared_times.users < SHARD);
        let best =
            closest(known, samples).map(|(at, found)| (at, Times::Shared(found.map(Column::unrelated))));
        let own = LazyCell::new(|| encoding::bytes_of(&(start, samples.len(), Times::of(samples, start))));
        // The chunk's own uneven times would take at least about a bit each. If the differences take much less than
        // that, the own times need not be encoded for comparison.
        let is_worth_it = |size: usize| 12 * size < samples.len() || 4 * size < 3 * own.len();
        let times = match best.filter(|(_, times)| is_worth_it(encoding::bytes_of(times).len())) {
            Some((at, times)) => {
                known[..=at].rotate_right(1);
                times
            }
            None => {
                known.truncate(MAX_CANDIDATES - 1);
                known.insert(0, SharedTimes { range: store(&own)?, bytes: own.clone(), users: 0 });
                Times::Shared(<[Vec<i64>; 3]>::default().map(Column::new))
            }
        };
        known[0].users += 1;
        Ok((times, Some(known[0].range)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use tagbridge_core::series::Value;

    use super::*;

    /// The stored size of these chunks' times, shared timestamps included. It also checks that every time comes back.
    fn stored(chunks: &[Vec<i64>]) -> usize {
        let (mut cache, mut separate, mut size) = (SharedTimesCache::default(), Vec::<Vec<u8>>::new(), 0);
        for times in chunks {
            let samples =
                Vec::from_iter(times.iter().map(|at| Sample::good(Time::from_millis(*at), Value::Int(0))));
            let (start, offset) = (Time::from_millis(QUARTER_HOUR), separate.len() as u64);
            let store = |bytes: &[u8]| {
                separate.push(bytes.into());
                Ok(FileRange { offset, length: 0 })
            };
            let (fitted, shared_times) = cache.encode(&samples, start, store).unwrap();
            let (bytes, shared_times) = (
                encoding::bytes_of(&fitted),
                shared_times.map_or(&[][..], |shared_times| &separate[shared_times.offset as usize]),
            );
            let back =
                encoding::take::<Times>(&mut &bytes[..]).unwrap().millis(start, times.len(), shared_times);
            assert_eq!(&back.unwrap(), times);
            size += bytes.len();
        }
        size + separate.concat().len()
    }

    #[test]
    fn the_tags_of_two_scans_share_their_jitter() {
        let mut random = StdRng::seed_from_u64(1);
        let scans = [0, 400]
            .map(|late| Vec::from_iter((900..1800).map(|n| n * 1000 + late + random.random_range(0..32))));
        let changed =
            |tag: usize| scans[tag % 2].iter().copied().filter(|_| random.random_bool(0.98)).collect();
        let tags = Vec::from_iter((0..64).map(changed));
        let alone: usize = tags.chunks(1).map(stored).sum();
        assert!(3 * stored(&tags) < alone, "{} against {alone}", stored(&tags));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_times_come_back_whatever_shared_timestamps_they_use(
            scan in prop::collection::vec(1..3000i64, 1..120),
            tags in prop::collection::vec(prop::collection::vec(prop_oneof![12 => Just(0), 1 => -4000..4000i64], 120), 1..8),
            long_ago in 0..1i64 << 40,
        ) {
            let times = |offs: &Vec<i64>| {
                let scans = scan.iter().scan(QUARTER_HOUR, |at, step| { *at += step; Some(*at) });
                let matched = scans.zip(offs).filter(|(_, offset)| **offset % 3 != 1).map(|(at, offset)| at + offset);
                let older = (offs[0] != 0).then_some(-long_ago);
                Vec::from_iter(std::collections::BTreeSet::from_iter(matched.chain(older)))
            };
            stored(&Vec::from_iter(tags.iter().map(times)));
        }
    }
}
