//! Rice coding of whole numbers that are a wandering level with noise on it, as most sensors give.
//!
//! Each number is predicted by an exponential moving average of those before it. The error of the prediction is split:
//! its low bits are stored as they are, and the rest as a count of zero bits that a one ends. This needs no table, so on
//! a block of a few hundred numbers it is smaller and quicker than `pco`. Other kinds of column are left to `pco`.

use serde::{Deserialize, Serialize};

use super::MAX_SAMPLES;
use crate::encoding::{Corrupt, unzigzag, zigzag};

/// After each number, the average moves by the prediction's error divided by 2 to one of these powers. With 0, the
/// prediction is simply the previous number.
const SMOOTHINGS: [u8; 5] = [0, 1, 2, 3, 5];
/// The average keeps this many bits below the point.
const FRACTION_BITS: u8 = 8;
/// No number may be 2 to this power or more away from the first, so that no sum here overflows.
const MAX_BITS: u8 = 40;
/// The smoothing is chosen on this many numbers at the column's start.
const PROBES: usize = 128;
/// About what `pco` needs for its header and a small table.
const PCO_TABLE_BITS: f64 = 240.0;

#[derive(Serialize, Deserialize)]
pub struct Rice {
    count: u32,
    first: i64,
    smoothing: u8,
    low_bits: u8,
    /// The low bits of all errors, and from the next whole byte their counts. It is empty if all numbers are equal.
    #[serde(with = "serde_bytes")]
    bits: Vec<u8>,
}

/// The moving average, as a distance from the first number.
#[derive(Clone, Copy)]
struct Predictor {
    level: i64,
    gain: u8,
}

impl Predictor {
    fn new(smoothing: u8) -> Predictor {
        Predictor { level: 0, gain: FRACTION_BITS - smoothing }
    }

    /// Decodes the number that has this prediction error, and updates the average.
    #[inline]
    fn number(&mut self, error: i64) -> i64 {
        let number = (self.level >> FRACTION_BITS).wrapping_add(error);
        self.level = self.level.wrapping_add(error << self.gain);
        number
    }

    /// Returns the prediction error of this number, and updates the average.
    #[inline]
    fn error(&mut self, number: i64) -> i64 {
        let error = number - (self.level >> FRACTION_BITS);
        self.level += error << self.gain;
        error
    }
}

impl Rice {
    /// Encodes the numbers, or returns `None` if `pco` would compress them better.
    pub fn of<T: Copy + Into<i64>>(numbers: &[T]) -> Option<Rice> {
        let (count, first) = (numbers.len(), (*numbers.first()?).into());
        let distances = Vec::from_iter(numbers.iter().map(|number| (*number).into().wrapping_sub(first)));
        let mut rice = Rice { count: count as u32, first, smoothing: 0, low_bits: 0, bits: Vec::new() };
        match distances.iter().fold(0, |all, distance| all | zigzag(*distance)) {
            _ if count > 2 * MAX_SAMPLES => return None,
            0 => return Some(rice),
            widest if widest >> MAX_BITS != 0 => return None,
            _ => {}
        }
        let probes = &distances[..count.min(PROBES)];
        rice.smoothing = best_smoothing(probes)?;
        let mut predictor = Predictor::new(rice.smoothing);
        let errors = Vec::from_iter(distances.iter().map(|distance| zigzag(predictor.error(*distance))));

        let size = |low_bits: u8| {
            count as u64 * u64::from(low_bits + 1) + errors.iter().map(|error| error >> low_bits).sum::<u64>()
        };
        let near = (errors.iter().sum::<u64>() / count as u64).max(1).ilog2() as u8;
        let (size, low_bits) =
            [near.saturating_sub(1), near].map(|bits| (size(bits), bits)).into_iter().min()?;
        let is_small = size as f64 <= size_by_classes(&errors) + count as f64 / 4.0 + PCO_TABLE_BITS;
        if !is_small || count >= PROBES / 2 && skips_numbers(probes, low_bits) {
            return None;
        }
        (rice.low_bits, rice.bits) = (low_bits, pack(&errors, low_bits, size as usize));
        Some(rice)
    }

    pub fn numbers<T>(self, convert: impl Fn(i64) -> T) -> Result<Vec<T>, Corrupt> {
        let Rice { count, first, smoothing, low_bits, mut bits } = self;
        let (count, width) = (count as usize, usize::from(low_bits));
        if count > 2 * MAX_SAMPLES || smoothing > FRACTION_BITS || low_bits > MAX_BITS + 2 {
            return Err(Corrupt);
        }
        if bits.is_empty() {
            return Ok((0..count).map(|_| convert(first)).collect());
        }
        bits.extend([0; 8]);
        let ends = positions_of_ones(bits.get((count * width).div_ceil(8)..).ok_or(Corrupt)?, count)?;
        let (mut predictor, mut start, mask) = (Predictor::new(smoothing), 0, (1 << low_bits) - 1);
        let number = |(at, end): (usize, u32)| {
            let word = bits[at * width / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            let high = end - std::mem::replace(&mut start, end + 1);
            let error = u64::from(high) << low_bits | word >> (at * width % 8) & mask;
            convert(first.wrapping_add(predictor.number(unzigzag(error))))
        };
        Ok(ends.into_iter().enumerate().map(number).collect())
    }
}

/// Returns the smoothing with the smallest errors. It returns `None` for a smooth curve or a steady count, in which
/// each step is much like the step before, because `pco` suits those better.
fn best_smoothing(numbers: &[i64]) -> Option<u8> {
    let (mut predictors, mut errors) = (SMOOTHINGS.map(Predictor::new), [0; SMOOTHINGS.len()]);
    for number in numbers {
        for (predictor, sum) in predictors.iter_mut().zip(&mut errors) {
            *sum += predictor.error(*number).abs();
        }
    }
    let (least, smoothing) = errors.into_iter().zip(SMOOTHINGS).min()?;
    let second_differences: i64 =
        numbers.windows(3).map(|three| (three[2] - 2 * three[1] + three[0]).abs()).sum();
    (numbers.len() < PROBES / 4 || 2 * second_differences >= least).then_some(smoothing)
}

/// The bits that the errors would take if each length in bits had a code of the ideal length. Rice coding needs much
/// more than this if most errors are 0, or a few are very large.
fn size_by_classes(errors: &[u64]) -> f64 {
    let mut counts = [0u32; u64::BITS as usize + 1];
    errors.iter().for_each(|error| counts[(u64::BITS - error.leading_zeros()) as usize] += 1);
    let size = |(length, count): (usize, &u32)| {
        f64::from(*count)
            * ((errors.len() as f64 / f64::from(*count)).log2() + length.saturating_sub(1) as f64)
    };
    counts.iter().enumerate().filter(|(_, count)| **count > 0).map(size).sum()
}

/// Whether most whole numbers in the column's range never occur. For example, a 12-bit input card gives only multiples
/// of 8, and a coarse sensor that is written with many decimals gives the same few values again and again.
fn skips_numbers(numbers: &[i64], low_bits: u8) -> bool {
    let is_mostly = |count: usize| 4 * count >= 3 * numbers.len();
    let steps_of = |factor: i64| numbers.windows(2).filter(|pair| (pair[1] - pair[0]) % factor == 0).count();
    let repeats = || {
        let mut sorted = numbers.to_vec();
        sorted.sort_unstable();
        sorted.windows(2).filter(|pair| pair[0] == pair[1]).count()
    };
    low_bits >= 2 && (is_mostly(steps_of(2)) || is_mostly(steps_of(5)))
        || low_bits >= 7 && 3 * repeats() >= numbers.len()
}

/// Packs the errors into bytes. `size` is the number of bits that they take.
fn pack(errors: &[u64], low_bits: u8, size: usize) -> Vec<u8> {
    let (mut bytes, width) = (vec![0u8; size / 8 + 16], usize::from(low_bits));
    let (mut word, mut filled, mut at) = (0u64, 0, 0);
    for error in errors {
        word |= (error & ((1 << width) - 1)) << filled;
        bytes[at..at + 8].copy_from_slice(&word.to_le_bytes());
        let whole_bytes = (filled + width) / 8;
        (word, filled, at) = (word >> (8 * whole_bytes), (filled + width) % 8, at + whole_bytes);
    }
    let mut position = (errors.len() * width).next_multiple_of(8);
    for error in errors {
        position += (error >> width) as usize;
        bytes[position / 8] |= 1 << (position % 8);
        position += 1;
    }
    bytes.truncate(position.div_ceil(8));
    bytes
}

/// Returns the position of each set bit. `bytes` ends in 8 zero bytes, and must have exactly `count` set bits.
fn positions_of_ones(bytes: &[u8], count: usize) -> Result<Vec<u32>, Corrupt> {
    let mut positions = Vec::with_capacity(count);
    for (word, first) in bytes.as_chunks().0.iter().zip((0..u32::MAX - 64).step_by(64)) {
        let mut word = u64::from_le_bytes(*word);
        if positions.len() + word.count_ones() as usize > count {
            return Err(Corrupt);
        }
        positions.extend((0..word.count_ones()).map(|_| {
            let position = first + word.trailing_zeros();
            word &= word - 1;
            position
        }));
    }
    if positions.len() == count { Ok(positions) } else { Err(Corrupt) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn noise(spread: i64) -> impl Iterator<Item = i64> {
        let mut random = StdRng::seed_from_u64(1);
        (0..900).map(move |_| (0..3).map(|_| random.random_range(-spread..=spread)).sum())
    }

    #[test]
    fn noise_on_a_wandering_level_takes_little_more_than_its_entropy() {
        // The noise has a standard deviation of 100, which is 8.7 bits.
        let numbers = Vec::from_iter(noise(100).zip(0..).map(|(noise, n)| 14_000 + n / 2 + noise));
        let rice = Rice::of(&numbers).unwrap();
        assert!(8 * rice.bits.len() < 9 * numbers.len(), "{} bytes", rice.bits.len());
        assert_eq!(rice.numbers(|number| number).unwrap(), numbers);
    }

    #[test]
    fn columns_with_a_pattern_are_left_to_pco() {
        let steady_count = Vec::from_iter(noise(2).zip(0..).map(|(noise, n)| 1_000 * n + noise));
        let multiples = Vec::from_iter(noise(100).map(|noise| 8 * noise));
        let few_levels = Vec::from_iter(noise(1).map(|noise| 327_927 * noise));
        let nearly_constant = Vec::from_iter(noise(100).map(|noise| i64::from(noise > 200)));
        let one_outlier = Vec::from_iter(noise(100).chain([1 << 30]));
        for numbers in [steady_count, multiples, few_levels, nearly_constant, one_outlier] {
            assert!(Rice::of(&numbers).is_none(), "{:?}", &numbers[..9]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_numbers_come_back(first: i64, bits in 0..44u8, noise in prop::collection::vec(any::<i64>(), 1..300)) {
            let numbers = Vec::from_iter(noise.iter().map(|noise| first.wrapping_add(noise >> (63 - bits))));
            if let Some(rice) = Rice::of(&numbers) {
                prop_assert_eq!(rice.numbers(|number| number), Ok(numbers));
            } else {
                prop_assert!(!(2..MAX_BITS - 1).contains(&bits) || numbers.len() >= PROBES / 4);
            }
        }

        #[test]
        fn any_bytes_give_the_stated_count_or_an_error(
            (count, first, smoothing, low_bits) in (0..20u32, any::<i64>(), 0..10u8, 0..70u8),
            bits in prop::collection::vec(prop_oneof![Just(0), Just(1), any::<u8>()], 0..30),
        ) {
            let numbers = Rice { count, first, smoothing, low_bits, bits }.numbers(|number| number);
            prop_assert!(numbers.map_or(true, |numbers| numbers.len() == count as usize));
        }
    }
}
