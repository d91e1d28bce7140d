//! A track as compressed columns, each value in its own type and exact to the bit.

use std::sync::Arc;

use indexmap::IndexSet;
use pco::data_types::Number;
use pco::{ChunkConfig, DeltaSpec, ModeSpec};
use serde::{Deserialize, Serialize};

use crate::history::catalog::MeaningId;
use crate::history::track::{Filling, Run, Track};
use crate::history::wire::{self, Corrupt};
use crate::series::{GapReason, Sample, Status, Time, Value, Window};

/// Fewer numbers than this take less room without pco's tables.
const WORTH_COMPRESSING: usize = 24;
/// On recorded sensors, half the work of pco's default for 1% more bytes.
const LEVEL: usize = 6;

#[derive(Serialize, Deserialize)]
struct Chunk {
    /// Each with its length in milliseconds.
    runs: Vec<(i64, StoredRun)>,
    /// From the start of the first run.
    times: Times,
    /// How many samples in a row have this type and status.
    marks: Vec<(u32, Type, Status)>,
    /// Integers, truth values, and positions in `texts`.
    wholes: Column<i64>,
    singles: Column<f32>,
    doubles: Column<f64>,
    texts: Vec<Arc<str>>,
}

#[derive(Serialize, Deserialize)]
enum StoredRun {
    Gap(GapReason),
    Held { meaning: MeaningId, samples: u32 },
}

#[derive(Serialize, Deserialize)]
enum Times {
    Even { first: i64, step: i64 },
    Uneven(Column<i64>),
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

#[derive(Serialize, Deserialize)]
enum Column<T> {
    Plain(Vec<T>),
    Pco(Vec<u8>),
}

impl<T: Number> Column<T> {
    fn new(numbers: Vec<T>, config: &ChunkConfig) -> Column<T> {
        let worth_it = numbers.len() >= WORTH_COMPRESSING;
        match worth_it.then(|| pco::standalone::simple_compress(&numbers, config)) {
            Some(Ok(bytes)) => Column::Pco(bytes),
            _ => Column::Plain(numbers),
        }
    }

    fn numbers(self) -> Result<std::vec::IntoIter<T>, Corrupt> {
        Ok(match self {
            Column::Plain(numbers) => numbers.into_iter(),
            Column::Pco(bytes) => {
                pco::standalone::simple_decompress(&bytes).map_err(|_| Corrupt)?.into_iter()
            }
        })
    }
}

impl Times {
    fn new(times: Vec<i64>) -> Times {
        let (first, step) = match times[..] {
            [] => (0, 0),
            [first] => (first, 0),
            [first, second, ..] => (first, second - first),
        };
        if times.windows(2).all(|pair| pair[1] - pair[0] == step) {
            return Times::Even { first, step };
        }
        let config = ChunkConfig::default()
            .with_mode_spec(ModeSpec::Classic)
            .with_delta_spec(DeltaSpec::TryConsecutive(1));
        Times::Uneven(Column::new(times, &config))
    }
}

pub fn encode(track: &Track) -> Vec<u8> {
    let start = track.window().map_or(Time::default(), Window::start);
    let (mut wholes, mut singles, mut doubles) = (Vec::new(), Vec::new(), Vec::new());
    let (mut texts, mut marks) = (IndexSet::new(), Vec::<(u32, Type, Status)>::new());
    fn add<T>(column: &mut Vec<T>, number: T, kind: Type) -> Type {
        column.push(number);
        kind
    }
    for sample in &track.samples {
        let kind = match &sample.value {
            None => Type::Missing,
            Some(Value::Bool(flag)) => add(&mut wholes, i64::from(*flag), Type::Bool),
            Some(Value::Int(n)) => add(&mut wholes, *n, Type::Int),
            Some(Value::UInt(n)) => add(&mut wholes, n.cast_signed(), Type::UInt),
            Some(Value::F32(x)) => add(&mut singles, *x, Type::F32),
            Some(Value::F64(x)) => add(&mut doubles, *x, Type::F64),
            Some(Value::Text(text)) => add(&mut wholes, texts.insert_full(text.clone()).0 as i64, Type::Text),
        };
        match marks.last_mut() {
            Some((count, same, status)) if (*same, *status) == (kind, sample.status) => *count += 1,
            _ => marks.push((1, kind, sample.status)),
        }
    }
    let stored = |run: &Run| match &run.filling {
        Filling::Gap(reason) => StoredRun::Gap(*reason),
        Filling::Held { meaning, samples } => {
            StoredRun::Held { meaning: *meaning, samples: samples.len() as u32 }
        }
    };
    let config = ChunkConfig::default().with_compression_level(LEVEL);
    wire::bytes_of(&Chunk {
        runs: track.runs.iter().map(|run| (run.window.millis(), stored(run))).collect(),
        times: Times::new(track.samples.iter().map(|sample| sample.time.millis_since(start)).collect()),
        marks,
        wholes: Column::new(wholes, &config),
        singles: Column::new(singles, &config),
        doubles: Column::new(doubles, &config),
        texts: texts.into_iter().collect(),
    })
}

/// Fills `track` with a chunk whose checksum has been verified.
pub fn decode(mut bytes: &[u8], start: Time, track: &mut Track) -> Result<(), Corrupt> {
    let chunk: Chunk = wire::take(&mut bytes)?;
    track.clear();
    let (mut from, mut count) = (start, 0);
    for (millis, run) in chunk.runs {
        let filling = match run {
            StoredRun::Gap(reason) => Filling::Gap(reason),
            StoredRun::Held { meaning, samples } => {
                count += samples as usize;
                Filling::Held { meaning, samples: count - samples as usize..count }
            }
        };
        track.runs.push(Run { window: Window::new(from, from.plus_millis(millis)), filling });
        from = from.plus_millis(millis);
    }
    let mut times = match chunk.times {
        Times::Even { first, step } => {
            Vec::from_iter((0..count as i64).map(|n| first + n * step)).into_iter()
        }
        Times::Uneven(column) => column.numbers()?,
    };
    let (mut wholes, mut singles, mut doubles) =
        (chunk.wholes.numbers()?, chunk.singles.numbers()?, chunk.doubles.numbers()?);
    track.samples.reserve(times.len());
    for (in_a_row, kind, status) in chunk.marks {
        for _ in 0..in_a_row {
            let mut whole = || wholes.next().ok_or(Corrupt);
            let value = match kind {
                Type::Missing => None,
                Type::Bool => Some(Value::Bool(whole()? != 0)),
                Type::Int => Some(Value::Int(whole()?)),
                Type::UInt => Some(Value::UInt(whole()?.cast_unsigned())),
                Type::F32 => Some(Value::F32(singles.next().ok_or(Corrupt)?)),
                Type::F64 => Some(Value::F64(doubles.next().ok_or(Corrupt)?)),
                Type::Text => Some(Value::Text(chunk.texts.get(whole()? as usize).ok_or(Corrupt)?.clone())),
            };
            track.samples.push(Sample {
                time: start.plus_millis(times.next().ok_or(Corrupt)?),
                value,
                status,
            });
        }
    }
    if track.samples.len() == count { Ok(()) } else { Err(Corrupt) }
}
