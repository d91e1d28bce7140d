//! The summary that is stored beside a block, in engineering units.

use serde::{Deserialize, Serialize};
use tagbridge_core::series::{BlockSummary, Extreme, Sample, Status, Summary, Value, Window};

use crate::catalog::{Catalog, UnitAndScaleId, all_scaled};
use crate::encoding::{self, Corrupt};
use crate::track::{Run, RunContent, Track};

/// The stored form of a block's summary. Its times are milliseconds from the block's start.
#[derive(Serialize, Deserialize)]
struct StoredSummary {
    unit_scale: UnitAndScaleId,
    samples: u64,
    min: (i64, StoredNumber),
    max: (i64, StoredNumber),
    mean: f64,
    m2: f64,
    first: (i64, StoredNumber, Status),
    last: (i64, StoredNumber, Status),
    last_rise: Option<f64>,
}

/// A [`Value`] that is not a text.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum StoredNumber {
    Bool(bool),
    Int(i64),
    UInt(u64),
    F32(f32),
    F64(f64),
    /// A shorter form of `F64`: its digits, and how many of them are decimals.
    Decimal(i32, u8),
}

impl StoredNumber {
    fn of(value: &Value) -> Option<StoredNumber> {
        Some(match *value {
            Value::Bool(flag) => StoredNumber::Bool(flag),
            Value::Int(n) => StoredNumber::Int(n),
            Value::UInt(n) => StoredNumber::UInt(n),
            Value::F32(x) => StoredNumber::F32(x),
            Value::F64(x) => {
                let is_exact =
                    |(digits, decimals): &(i32, u8)| decimal(*digits, *decimals).to_bits() == x.to_bits();
                let mut forms = POWERS_OF_TEN.iter().map(|power| (x * power).round() as i32).zip(0..);
                forms.find(is_exact).map_or(StoredNumber::F64(x), |(digits, decimals)| {
                    StoredNumber::Decimal(digits, decimals)
                })
            }
            Value::Text(_) => return None,
        })
    }

    #[inline]
    fn value(self) -> Value {
        match self {
            StoredNumber::Bool(flag) => Value::Bool(flag),
            StoredNumber::Int(n) => Value::Int(n),
            StoredNumber::UInt(n) => Value::UInt(n),
            StoredNumber::F32(x) => Value::F32(x),
            StoredNumber::F64(x) => Value::F64(x),
            StoredNumber::Decimal(digits, decimals) => Value::F64(decimal(digits, decimals)),
        }
    }
}

const POWERS_OF_TEN: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

#[inline]
fn decimal(digits: i32, decimals: u8) -> f64 {
    f64::from(digits) / POWERS_OF_TEN[usize::from(decimals) % POWERS_OF_TEN.len()]
}

/// Encodes the summary of a block. It returns `None` unless the whole track is good numbers with one unit and scale.
pub fn encode(track: &Track, catalog: &Catalog) -> Option<Vec<u8>> {
    let [Run { window, content: RunContent::Held { unit_scale, .. } }] = track.runs[..] else { return None };
    let scale = catalog.unit_scale(unit_scale)?.scale;
    let block = BlockSummary::of(&all_scaled(&track.samples, scale.as_ref()), window)?;
    let extreme =
        |extreme: Extreme| Some((extreme.at.millis_since(window.start()), StoredNumber::of(&extreme.value)?));
    let sample = |sample: Sample| {
        Some((sample.time.millis_since(window.start()), StoredNumber::of(&sample.value?)?, sample.status))
    };
    Some(encoding::bytes_of(&StoredSummary {
        unit_scale,
        samples: block.summary.samples,
        min: extreme(block.summary.min?)?,
        max: extreme(block.summary.max?)?,
        mean: block.summary.mean,
        m2: block.summary.m2,
        first: sample(block.first)?,
        last: sample(block.last)?,
        last_rise: block.last_rise,
    }))
}

#[inline]
pub fn decode(mut bytes: &[u8], window: Window) -> Result<(UnitAndScaleId, BlockSummary), Corrupt> {
    let StoredSummary { unit_scale, samples, min, max, mean, m2, first, last, last_rise } =
        encoding::take(&mut bytes)?;
    let time = |millis| window.start().plus_millis(millis);
    let extreme = |(at, number): (i64, StoredNumber)| Some(Extreme { value: number.value(), at: time(at) });
    let sample = |(at, number, status): (i64, StoredNumber, Status)| Sample {
        time: time(at),
        value: Some(number.value()),
        status,
    };
    let summary =
        Summary { samples, good_millis: window.millis(), min: extreme(min), max: extreme(max), mean, m2 };
    Ok((unit_scale, BlockSummary { window, summary, first: sample(first), last: sample(last), last_rise }))
}
