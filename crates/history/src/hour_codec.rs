//! Encodes one tag's hourly summaries in one file as compressed columns.
//!
//! Counts, times and a counter's readings are exact. A mean keeps six significant digits of its distance from the
//! minimum, and a standard deviation five. Other minimums and maximums are rounded to seven digits if storing them
//! exactly would take too much space.

use serde::{Deserialize, Serialize};
use tagbridge_core::series::{Extreme, HourCount, HourSummary, Sample, Summary, Time, Value, Window};

use crate::catalog::{SeriesId, UnitAndScaleId};
use crate::encoding::{self, Corrupt};
use crate::error::unless_damaged;
use crate::segment::{Column, Segment};
use crate::{Error, HOUR};

/// How many of a double's 52 bits of fraction are dropped.
const MEAN_BITS_DROPPED: u32 = 32;
const STDDEV_BITS_DROPPED: u32 = 36;
/// Extremes that take more than this are rounded to 32-bit floats.
const MAX_BYTES_AN_EXTREME: usize = 3;
/// This is more hours than any file holds. A larger count means that the file is damaged.
const MAX_HOURS: usize = 1_024;

/// These flags say which columns have a number for an hour.
const HAS_NUMBERS: i64 = 1;
const HAS_COUNT: i64 = 2;
/// The hour's extremes were integers, and are read back as integers.
const IS_WHOLE: i64 = 4;

/// An hour, and the unit that its numbers are in.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredHour {
    pub unit: UnitAndScaleId,
    pub hour: HourSummary,
}

#[derive(Serialize, Deserialize)]
struct Block {
    hours: usize,
    /// For every hour: how many were skipped before it, its unit, its flags, its milliseconds without a good
    /// value, its samples, and how many states it had.
    common: [Integers; 6],
    extremes: [Numbers; 2],
    /// The mean minus the minimum, and the standard deviation, as the leading bits of doubles.
    moments: [Integers; 2],
    /// The total, the part of it across gaps, and the last reading unless that is the maximum.
    counts: [Numbers; 3],
    /// Wraps, resets, and whether the last reading is stored.
    count_events: [Integers; 3],
    state_values: Vec<Value>,
    /// Each hour's states as positions in `state_values`, longest first; and the milliseconds of all but the longest.
    states: [Integers; 2],
}

#[derive(Serialize, Deserialize)]
enum Integers {
    Constant(i64),
    Varying(Column<i64>),
}

impl Integers {
    fn new(numbers: Vec<i64>) -> Integers {
        match numbers.first().copied().unwrap_or(0) {
            first if numbers.iter().all(|number| *number == first) => Integers::Constant(first),
            _ => Integers::Varying(Column::new(numbers)),
        }
    }

    fn read(self) -> Result<Cursor<i64>, Corrupt> {
        Ok(match self {
            Integers::Constant(number) => Cursor { rest: Vec::new().into_iter(), constant: Some(number) },
            Integers::Varying(column) => Cursor { rest: column.numbers()?.into_iter(), constant: None },
        })
    }
}

#[derive(Serialize, Deserialize)]
enum Numbers {
    Zeros,
    Singles(Column<f32>),
    Doubles(Column<f64>),
}

impl Numbers {
    fn new(numbers: Vec<f64>, may_round: bool) -> Numbers {
        if numbers.iter().all(|x| *x == 0.0) {
            return Numbers::Zeros;
        }
        let singles = Vec::from_iter(numbers.iter().map(|x| *x as f32));
        if singles.iter().zip(&numbers).all(|(single, x)| f64::from(*single) == *x)
            && numbers.iter().any(|x| x.fract() != 0.0)
        {
            return Numbers::Singles(Column::of_floats(singles));
        }
        // A short column is not compressed, so its size says nothing about its digits.
        let may_round =
            may_round && numbers.len() >= 48 && singles.iter().all(|x| x.is_normal() || *x == 0.0);
        let (is_whole, max_bytes) =
            (numbers.iter().all(|x| x.fract() == 0.0), MAX_BYTES_AN_EXTREME * numbers.len() + 64);
        let exact = Numbers::Doubles(Column::of_floats(numbers));
        if may_round && !is_whole && encoding::bytes_of(&exact).len() > max_bytes {
            Numbers::Singles(Column::of_floats(singles))
        } else {
            exact
        }
    }

    fn read(self) -> Result<Cursor<Value>, Corrupt> {
        let (numbers, constant): (Vec<Value>, _) = match self {
            Numbers::Zeros => (Vec::new(), Some(Value::F64(0.0))),
            Numbers::Singles(column) => (column.floats()?.into_iter().map(Value::F32).collect(), None),
            Numbers::Doubles(column) => (column.floats()?.into_iter().map(Value::F64).collect(), None),
        };
        Ok(Cursor { rest: numbers.into_iter(), constant })
    }
}

/// Gives a column's numbers in turn.
struct Cursor<T> {
    rest: std::vec::IntoIter<T>,
    constant: Option<T>,
}

impl<T: Clone> Cursor<T> {
    fn take(&mut self) -> Result<T, Corrupt> {
        self.rest.next().or_else(|| self.constant.clone()).ok_or(Corrupt)
    }
}

fn read_all<C, T, const N: usize>(
    columns: [C; N],
    read: impl Fn(C) -> Result<Cursor<T>, Corrupt>,
) -> Result<[Cursor<T>; N], Corrupt> {
    columns.into_iter().map(read).collect::<Result<Vec<_>, _>>()?.try_into().map_err(|_| Corrupt)
}

fn push_all<T, const N: usize>(columns: &mut [Vec<T>; N], row: [T; N]) {
    columns.iter_mut().zip(row).for_each(|(column, number)| column.push(number));
}

fn leading_bits(x: f64, dropped: u32) -> i64 {
    (x.to_bits().wrapping_add(1 << (dropped - 1)) >> dropped) as i64
}

fn from_leading_bits(bits: i64, dropped: u32) -> f64 {
    f64::from_bits((bits as u64) << dropped)
}

/// Encodes hours that are in order, and that each begin a whole number of hours after `start`.
pub fn encode(start: Time, hours: &[StoredHour]) -> Vec<u8> {
    let (mut common, mut moments, mut count_events) = Default::default();
    let (mut extremes, mut counts): ([Vec<f64>; 2], [Vec<f64>; 3]) = Default::default();
    let (mut state_values, mut next) = (indexmap::IndexMap::<Vec<u8>, Value>::new(), start);
    let (mut positions, mut state_millis) = (Vec::new(), Vec::new());
    for StoredHour { unit, hour: HourSummary { window, summary, count, states: held } } in hours {
        let number = |extreme: &Option<Extreme>| extreme.as_ref()?.value.number();
        // A state tag's numbers follow from its time in each state.
        let range = number(&summary.min).zip(number(&summary.max)).filter(|_| held.is_empty());
        let mut flags = 0;
        if let Some((min, max)) = range {
            let is_float = |it: &Extreme| matches!(it.value, Value::F32(_) | Value::F64(_));
            flags |=
                HAS_NUMBERS | if summary.min.iter().chain(&summary.max).any(is_float) { 0 } else { IS_WHOLE };
            push_all(&mut extremes, [min, max]);
            let (above_min, stddev) = ((summary.mean - min).max(0.0), summary.stddev().unwrap_or(0.0));
            let leading =
                [leading_bits(above_min, MEAN_BITS_DROPPED), leading_bits(stddev, STDDEV_BITS_DROPPED)];
            push_all(&mut moments, leading);
        }
        if let Some(count) = count.filter(|_| range.is_some()) {
            flags |= HAS_COUNT;
            let has_last = summary.max.as_ref().and_then(|max| max.value.decimal()) != Some(count.last);
            counts[0].push(count.total);
            counts[1].push(count.across_gaps);
            counts[2].extend(has_last.then_some(count.last));
            push_all(&mut count_events, [count.wraps as i64, count.resets as i64, has_last.into()]);
        }
        let mut longest_first = Vec::from_iter(held);
        longest_first.sort_by_key(|(_, millis)| -millis);
        for (at, (value, held_for)) in longest_first.into_iter().enumerate() {
            positions.push(state_values.insert_full(encoding::bytes_of(value), value.clone()).0 as i64);
            state_millis.extend((at > 0).then_some(*held_for));
        }
        let skipped = window.start().millis_since(std::mem::replace(&mut next, window.end())) / HOUR;
        let (missing, samples) = (HOUR - summary.good_millis, summary.samples as i64);
        push_all(&mut common, [skipped, (*unit).into(), flags, missing, samples, held.len() as i64]);
    }
    let may_round = counts[0].is_empty();
    encoding::bytes_of(&Block {
        hours: hours.len(),
        common: common.map(Integers::new),
        extremes: extremes.map(|column| Numbers::new(column, may_round)),
        moments: moments.map(Integers::new),
        counts: counts.map(|column| Numbers::new(column, false)),
        count_events: count_events.map(Integers::new),
        state_values: state_values.into_values().collect(),
        states: [positions, state_millis].map(Integers::new),
    })
}

pub fn decode(mut bytes: &[u8], start: Time) -> Result<Vec<StoredHour>, Corrupt> {
    let block: Block = encoding::take(&mut bytes)?;
    let [mut skipped, mut units, mut flags, mut missing, mut samples, mut state_counts] =
        read_all(block.common, Integers::read)?;
    let [mut mins, mut maxes] = read_all(block.extremes, Numbers::read)?;
    let [mut means, mut stddevs] = read_all(block.moments, Integers::read)?;
    let [mut totals, mut across_gaps, mut lasts] = read_all(block.counts, Numbers::read)?;
    let [mut wraps, mut resets, mut has_last] = read_all(block.count_events, Integers::read)?;
    let [mut positions, mut state_millis] = read_all(block.states, Integers::read)?;
    let within = |number: i64, most: i64| Some(number).filter(|it| (0..=most).contains(it)).ok_or(Corrupt);
    let number = |value: Value| value.number().filter(|x| x.is_finite()).ok_or(Corrupt);

    let (mut hours, mut next) = (Vec::with_capacity(block.hours.min(MAX_HOURS)), start);
    for _ in 0..within(block.hours as i64, MAX_HOURS as i64)? {
        let start = next.plus_millis(within(skipped.take()?, MAX_HOURS as i64)? * HOUR);
        next = start.plus_millis(HOUR);
        let (flags, good_millis) = (flags.take()?, HOUR - within(missing.take()?, HOUR - 1)?);
        let (mut summary, mut count, mut states) = (Summary::default(), None, Vec::new());
        if flags & HAS_NUMBERS != 0 {
            let (min, max) = (mins.take()?, maxes.take()?);
            let (low, high) = (number(min.clone())?, number(max.clone())?);
            let stddev = from_leading_bits(stddevs.take()?, STDDEV_BITS_DROPPED);
            summary.mean = (low + from_leading_bits(means.take()?, MEAN_BITS_DROPPED)).min(high);
            summary.m2 = stddev * stddev * good_millis as f64;
            if flags & HAS_COUNT != 0 {
                count = Some(HourCount {
                    total: number(totals.take()?)?,
                    across_gaps: number(across_gaps.take()?)?,
                    wraps: within(wraps.take()?, HOUR)? as u64,
                    resets: within(resets.take()?, HOUR)? as u64,
                    last: if has_last.take()? != 0 {
                        number(lasts.take()?)?
                    } else {
                        max.decimal().unwrap_or(high)
                    },
                });
            }
            let extreme = |value: Value| {
                let whole =
                    value.integer().filter(|_| flags & IS_WHOLE != 0).and_then(|it| it.try_into().ok());
                Some(Extreme { value: whole.map_or(value, Value::Int), at: Extreme::NO_TIME })
            };
            (summary.min, summary.max) = (extreme(min), extreme(max));
        }
        let mut rest = good_millis;
        for at in 0..within(state_counts.take()?, MAX_HOURS as i64)? {
            let value = block.state_values.get(positions.take()? as usize).ok_or(Corrupt)?;
            let millis = if at == 0 { 0 } else { within(state_millis.take()?, rest - 1)? };
            rest -= millis;
            states.push((value.clone(), millis));
        }
        if let Some((_, longest)) = states.first_mut() {
            *longest = rest;
        }
        for (value, millis) in &states {
            let during = Window::new(Extreme::NO_TIME, Extreme::NO_TIME.plus_millis(*millis));
            summary.hold(&Sample::good(Extreme::NO_TIME, value.clone()), during);
        }
        (summary.good_millis, summary.samples) = (good_millis, within(samples.take()?, HOUR)? as u64);
        let hour = HourSummary { window: Window::new(start, next), summary, count, states };
        hours.push(StoredHour { unit: units.take()?.try_into().map_err(|_| Corrupt)?, hour });
    }
    Ok(hours)
}

/// Reads one series' hours from a file. If they are damaged, it returns none and marks the file as damaged.
pub fn read_hours(file: &Segment, series: SeriesId) -> Result<Vec<StoredHour>, Error> {
    let read = file.directory(series).and_then(|bytes| match bytes {
        Some(bytes) => file.or_damaged(decode(&bytes, file.window.start())),
        None => Ok(Vec::new()),
    });
    Ok(unless_damaged(read)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// A file's hours, each of 60 readings that `read` gives for a minute counted from the start.
    fn hours(
        is_state: bool,
        is_counter: bool,
        mut read: impl FnMut(i64, &mut StdRng) -> Value,
    ) -> Vec<StoredHour> {
        let mut random = StdRng::seed_from_u64(1);
        let hour = |hour: i64| {
            let start = Time::from_millis(hour * HOUR);
            let (mut summary, mut states) = (Summary::default(), Vec::<(Value, i64)>::new());
            let mut ends =
                Vec::from_iter((0..59).map(|minute| minute * 60_000 + random.random_range(1..60_000)));
            ends.push(if hour % 100 == 7 { HOUR - 1 } else { HOUR });
            let mut from = start;
            for (minute, end) in (0..).zip(ends) {
                let (value, during) =
                    (read(hour * 60 + minute, &mut random), Window::new(from, start.plus_millis(end)));
                summary.hold(&Sample::good(from, value.clone()), during);
                match states.iter_mut().find(|(known, _)| *known == value) {
                    Some((_, millis)) => *millis += during.millis(),
                    None => states.extend(is_state.then_some((value, during.millis()))),
                }
                from = during.end();
            }
            states.sort_by_key(|(_, millis)| -millis);
            let [min, max] =
                [&summary.min, &summary.max].map(|it| it.as_ref().unwrap().value.decimal().unwrap());
            let count =
                is_counter.then_some(HourCount { total: max - min, last: max, ..HourCount::default() });
            let window = Window::new(start, start.plus_millis(HOUR));
            StoredHour { unit: 3, hour: HourSummary { window, summary, count, states } }
        };
        (0..768).filter(|hour| hour % 200 != 5).map(hour).collect()
    }

    #[test]
    fn an_hour_takes_at_most_twelve_bytes_and_keeps_its_numbers() {
        let mut counter = 4_000_000_000_000;
        let cases = [
            (
                "two decimals",
                0.0,
                hours(false, false, |_, it| Value::F64(f64::from(it.random_range(4_000..6_000)) / 100.0)),
            ),
            (
                "32-bit noise",
                0.0,
                hours(false, false, |at, it| {
                    Value::F32((at as f32 / 900.0).sin() * 40.0 + it.random::<f32>())
                }),
            ),
            ("64-bit noise", 1e-7, hours(false, false, |_, it| Value::F64(it.random_range(20.0..80.0)))),
            ("states", 0.0, hours(true, false, |_, it| Value::Int(it.random_range(0..4)))),
            (
                "counter",
                0.0,
                hours(false, true, |_, it| {
                    counter += it.random_range(0..500);
                    Value::Int(counter)
                }),
            ),
        ];
        for (name, rounding, hours) in cases {
            let bytes = encode(Time::default(), &hours);
            println!("{name}: {:.1} bytes an hour", bytes.len() as f64 / hours.len() as f64);
            assert!(bytes.len() <= 12 * hours.len(), "{name}: {} bytes", bytes.len());
            let back = decode(&bytes, Time::default()).unwrap();
            assert_eq!(back.len(), hours.len());
            for (StoredHour { hour: got, unit }, StoredHour { hour: want, .. }) in back.iter().zip(&hours) {
                let exact = |it: &HourSummary| {
                    (it.window, it.summary.samples, it.summary.good_millis, it.count, it.states.clone())
                };
                assert_eq!((exact(got), *unit), (exact(want), 3), "{name}");
                let numbers = |it: &HourSummary| {
                    let [min, max] = [&it.summary.min, &it.summary.max]
                        .map(|it| it.as_ref().unwrap().value.number().unwrap());
                    [min, max, it.summary.mean, it.summary.stddev().unwrap()]
                };
                let (got, want) = (numbers(got), numbers(want));
                let errors =
                    [rounding * want[0], rounding * want[1], 1e-6 * (want[1] - want[0]), 1e-5 * want[3]];
                assert!(
                    (0..4).all(|at| (got[at] - want[at]).abs() <= errors[at].abs()),
                    "{name}: {got:?} {want:?}"
                );
            }
            assert_eq!(decode(&encode(Time::default(), &back), Time::default()).unwrap().len(), back.len());
        }
    }
}
