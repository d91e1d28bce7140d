//! Encodes a track as compressed columns. Each value keeps its own type and is exact to the bit.

use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use tagbridge_core::series::{GapReason, Sample, Status, Time, Value, Window};

use super::MAX_SAMPLES;
use super::column::Column;
use super::times::Times;
use crate::catalog::UnitAndScaleId;
use crate::encoding::{self, Corrupt};
use crate::track::{Run, RunContent, Track};

#[derive(Serialize, Deserialize)]
struct Chunk {
    /// The runs of samples and gaps, each with its length in milliseconds.
    runs: Vec<(i64, StoredRun)>,
    times: Times,
    /// How many samples in a row have this type and status.
    type_runs: Vec<(u32, Type, Status)>,
    /// Integers, truth values, and positions in `texts`.
    integers: Column<i64>,
    singles: Column<f32>,
    doubles: Column<f64>,
    texts: Vec<Arc<str>>,
}

#[derive(Serialize, Deserialize)]
enum StoredRun {
    Gap(GapReason),
    Held { unit_scale: UnitAndScaleId, samples: u32 },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Type {
    Missing,
    Bool,
    Int,
    UInt,
    F32,
    F64,
    Text,
}

pub fn encode(track: &Track, times: Times) -> Vec<u8> {
    let (mut integers, mut singles, mut doubles) = (Vec::new(), Vec::new(), Vec::new());
    let (mut texts, mut type_runs) = (IndexSet::new(), Vec::<(u32, Type, Status)>::new());
    fn add<T>(column: &mut Vec<T>, number: T, kind: Type) -> Type {
        column.push(number);
        kind
    }
    for sample in &track.samples {
        let kind = match &sample.value {
            None => Type::Missing,
            Some(Value::Bool(flag)) => add(&mut integers, i64::from(*flag), Type::Bool),
            Some(Value::Int(n)) => add(&mut integers, *n, Type::Int),
            Some(Value::UInt(n)) => add(&mut integers, n.cast_signed(), Type::UInt),
            Some(Value::F32(x)) => add(&mut singles, *x, Type::F32),
            Some(Value::F64(x)) => add(&mut doubles, *x, Type::F64),
            Some(Value::Text(text)) => {
                add(&mut integers, texts.insert_full(text.clone()).0 as i64, Type::Text)
            }
        };
        match type_runs.last_mut() {
            Some((count, same, status)) if (*same, *status) == (kind, sample.status) => *count += 1,
            _ => type_runs.push((1, kind, sample.status)),
        }
    }
    let stored = |run: &Run| match &run.content {
        RunContent::Gap(reason) => StoredRun::Gap(*reason),
        RunContent::Held { unit_scale, samples } => {
            StoredRun::Held { unit_scale: *unit_scale, samples: samples.len() as u32 }
        }
    };
    encoding::bytes_of(&Chunk {
        runs: track.runs.iter().map(|run| (run.window.millis(), stored(run))).collect(),
        times,
        type_runs,
        integers: Column::new(integers),
        singles: Column::of_floats(singles),
        doubles: Column::of_floats(doubles),
        texts: texts.into_iter().collect(),
    })
}

/// Fills `track` from a chunk. The checksums of the chunk and of its shared timestamps have been verified.
pub fn decode(mut bytes: &[u8], shared_times: &[u8], start: Time, track: &mut Track) -> Result<(), Corrupt> {
    let chunk: Chunk = encoding::take(&mut bytes)?;
    track.clear();
    let (mut from, mut count) = (start, 0);
    for (millis, run) in chunk.runs {
        let content = match run {
            StoredRun::Gap(reason) => RunContent::Gap(reason),
            StoredRun::Held { unit_scale, samples } => {
                count = usize::checked_add(count, samples as usize)
                    .filter(|it| *it <= 2 * MAX_SAMPLES)
                    .ok_or(Corrupt)?;
                RunContent::Held { unit_scale, samples: count - samples as usize..count }
            }
        };
        track.runs.push(Run { window: Window::new(from, from.plus_millis(millis)), content });
        from = from.plus_millis(millis);
    }
    let times = chunk.times.millis(start, count, shared_times)?;
    let (integers, singles, doubles) =
        (chunk.integers.numbers()?, chunk.singles.floats()?, chunk.doubles.floats()?);
    let (mut times, mut integers, mut singles, mut doubles) =
        (&times[..], &integers[..], &singles[..], &doubles[..]);
    let text = |position: i64| chunk.texts.get(position as usize);
    for (in_a_row, kind, status) in chunk.type_runs {
        let times = times.split_off(..in_a_row as usize).ok_or(Corrupt)?;
        let uniform = UniformSamples { samples: &mut track.samples, times, status };
        match kind {
            Type::Missing => uniform.add(&mut &times[..], |_| None),
            Type::Bool => uniform.add(&mut integers, |n| Some(Value::Bool(n != 0))),
            Type::Int => uniform.add(&mut integers, |n| Some(Value::Int(n))),
            Type::UInt => uniform.add(&mut integers, |n| Some(Value::UInt(n.cast_unsigned()))),
            Type::F32 => uniform.add(&mut singles, |x| Some(Value::F32(x))),
            Type::F64 => uniform.add(&mut doubles, |x| Some(Value::F64(x))),
            Type::Text if integers.iter().take(times.len()).any(|n| text(*n).is_none()) => Err(Corrupt),
            Type::Text => uniform.add(&mut integers, |n| text(n).cloned().map(Value::Text)),
        }?;
    }
    if track.samples.len() == count { Ok(()) } else { Err(Corrupt) }
}

/// The times and raw numbers of a block that has a summary. The first time is moved to the start of `window`. It gives
/// `None` if the samples are of several types, or the chunk is not as such a block's must be.
pub fn decode_numbers(mut bytes: &[u8], shared_times: &[u8], window: Window) -> Option<(Vec<i64>, Vec<f64>)> {
    let chunk: Chunk = encoding::take(&mut bytes).ok()?;
    let [(count, kind, _)] = chunk.type_runs[..] else { return None };
    let numbers: Vec<f64> = match kind {
        Type::Bool | Type::Int => chunk.integers.numbers().ok()?.into_iter().map(|n| n as f64).collect(),
        Type::UInt => chunk.integers.numbers().ok()?.into_iter().map(|n| n.cast_unsigned() as f64).collect(),
        Type::F32 => chunk.singles.floats().ok()?.into_iter().map(f64::from).collect(),
        Type::F64 => chunk.doubles.floats().ok()?,
        Type::Missing | Type::Text => return None,
    };
    let mut times = chunk.times.millis(window.start(), numbers.len(), shared_times).ok()?;
    *times.first_mut()? = window.start().millis();
    let is_rising = times.iter().zip(&times[1..]).fold(true, |all, (earlier, later)| all & (earlier < later));
    let is_whole =
        [times.len(), numbers.len()] == [count as usize; 2] && *times.last()? < window.end().millis();
    (is_rising && is_whole).then_some((times, numbers))
}

/// Samples in a row with one type and status.
struct UniformSamples<'a> {
    samples: &'a mut Vec<Sample>,
    times: &'a [i64],
    status: Status,
}

impl UniformSamples<'_> {
    /// Adds the samples, taking their values from the front of `column`.
    fn add<T: Copy>(self, column: &mut &[T], value: impl Fn(T) -> Option<Value>) -> Result<(), Corrupt> {
        let UniformSamples { samples, times, status } = self;
        let numbers = column.split_off(..times.len()).ok_or(Corrupt)?;
        let sample = |(at, n): (&i64, &T)| Sample { time: Time::from_millis(*at), value: value(*n), status };
        samples.extend(times.iter().zip(numbers).map(sample));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_that_lacks_one_of_its_texts_is_corrupt() {
        let (start, mut track) = (Time::default(), Track::default());
        let samples = [Sample::good(start, Value::Text("Batch 7".into()))];
        track.extend(&samples, 0, Window::new(start, start.plus_millis(1)));
        let bytes = encode(&track, Times::of(&samples, start));
        assert_eq!(decode(&bytes, &[], start, &mut track), Ok(()));
        let lacking = Chunk { texts: Vec::new(), ..encoding::take(&mut &bytes[..]).unwrap() };
        assert_eq!(decode(&encoding::bytes_of(&lacking), &[], start, &mut track), Err(Corrupt));
    }
}
