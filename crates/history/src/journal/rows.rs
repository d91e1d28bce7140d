//! A journal's rows. Each is one sample or gap of one series.
//!
//! A row's first byte has two flags and six more bits. Numbers are postcard's, of variable length.
//!
//! | Flags | The six bits | What follows |
//! |---|---|---|
//! | None | The series' place in its shard | The time since the row before, and a [`RowContent`] |
//! | `SAME_TIME` | The place | A [`RowContent`] |
//! | `CHANGE` | The place | The time since the row before, and a [`Change`] |
//! | Both | The lowest bits of a [`Change`], for the place after that of the row before | Its other bits |

use serde::{Deserialize, Serialize};
use tagbridge_core::series::{GapReason, Sample, Status, Time, Value};

use crate::SHARD;
use crate::catalog::UnitAndScaleId;
use crate::encoding::{self, Corrupt, unzigzag, zigzag};

/// Identifies a feed within one run of the service.
pub type FeedId = u32;

const SAME_TIME: u8 = 0x80;
const CHANGE: u8 = 0x40;
const SIX_BITS: u8 = 0x3f;
const _: () = assert!(SHARD == SIX_BITS as u32 + 1);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum RowContent {
    // Samples with a good status have short forms for the commonest types.
    F32(f32),
    F64(f64),
    Int(i64),
    Sample(Option<Value>, Status),
    /// A gap, which lasts until the next sample.
    Gap(GapReason),
    /// Samples from here on have this unit and scale, and hold up to this feed's watermark. The next sample may be
    /// older than this row, and is then in force from this row's time.
    FeedAndScale {
        feed: FeedId,
        unit_scale: UnitAndScaleId,
    },
}

impl RowContent {
    #[inline]
    pub fn of(sample: &Sample) -> RowContent {
        match (&sample.value, sample.status) {
            (Some(Value::F32(x)), Status::GOOD) => RowContent::F32(*x),
            (Some(Value::F64(x)), Status::GOOD) => RowContent::F64(*x),
            (Some(Value::Int(n)), Status::GOOD) => RowContent::Int(*n),
            (value, status) => RowContent::Sample(value.clone(), status),
        }
    }

    #[inline]
    pub fn into_sample(self, time: Time) -> Option<Sample> {
        Some(match self {
            RowContent::F32(x) => Sample::good(time, Value::F32(x)),
            RowContent::F64(x) => Sample::good(time, Value::F64(x)),
            RowContent::Int(n) => Sample::good(time, Value::Int(n)),
            RowContent::Sample(value, status) => Sample { time, value, status },
            RowContent::Gap(_) | RowContent::FeedAndScale { .. } => return None,
        })
    }
}

/// A sample with the type and status of its series' last one, as the difference of their bits. A float that moves a
/// little keeps its leading bits, so this is shorter than the value.
#[derive(Clone, Copy)]
pub struct Change(u64);

impl Change {
    #[inline]
    pub fn between(last: &Sample, next: &Sample) -> Option<Change> {
        let difference = match (last.value.as_ref()?, next.value.as_ref()?) {
            _ if last.status != next.status => return None,
            (Value::F32(a), Value::F32(b)) => b.to_bits().wrapping_sub(a.to_bits()).cast_signed().into(),
            (Value::F64(a), Value::F64(b)) => b.to_bits().wrapping_sub(a.to_bits()).cast_signed(),
            (Value::Int(a), Value::Int(b)) => b.wrapping_sub(*a),
            (Value::UInt(a), Value::UInt(b)) => b.wrapping_sub(*a).cast_signed(),
            _ => return None,
        };
        Some(Change(zigzag(difference)))
    }

    #[inline]
    pub fn apply(self, last: &Sample, time: Time) -> Result<Sample, Corrupt> {
        let difference = unzigzag(self.0);
        let value = match last.value {
            Some(Value::F32(x)) => Value::F32(f32::from_bits(x.to_bits().wrapping_add(difference as u32))),
            Some(Value::F64(x)) => Value::F64(f64::from_bits(x.to_bits().wrapping_add_signed(difference))),
            Some(Value::Int(n)) => Value::Int(n.wrapping_add(difference)),
            Some(Value::UInt(n)) => Value::UInt(n.wrapping_add_signed(difference)),
            _ => return Err(Corrupt),
        };
        Ok(Sample { time, value: Some(value), status: last.status })
    }
}

/// Rows being written.
#[derive(Clone, Default)]
pub struct Rows {
    pub bytes: Vec<u8>,
    /// The time and the place of the last row, against which the next is encoded.
    time: Time,
    place: u8,
}

impl Rows {
    pub fn with_capacity(bytes: usize) -> Rows {
        Rows { bytes: Vec::with_capacity(bytes), ..Rows::default() }
    }

    #[inline]
    pub fn push(&mut self, place: u8, time: Time, content: &RowContent) {
        if time == self.time {
            self.bytes.push(place | SAME_TIME);
        } else {
            encoding::put(&mut self.bytes, &(place, time.millis_since(self.time)));
        }
        encoding::put(&mut self.bytes, content);
        (self.time, self.place) = (time, place);
    }

    #[inline]
    pub fn push_change(&mut self, place: u8, time: Time, Change(change): Change) {
        if time == self.time && place == self.place + 1 {
            encoding::put(&mut self.bytes, &(change as u8 | SAME_TIME | CHANGE, change >> 6));
        } else {
            encoding::put(&mut self.bytes, &(place | CHANGE, time.millis_since(self.time), change));
        }
        (self.time, self.place) = (time, place);
    }

    #[inline]
    pub fn copy(&mut self, row: Row) {
        match row.payload {
            Payload::Whole(content) => self.push(row.place, row.time, &content),
            Payload::Change(change) => self.push_change(row.place, row.time, change),
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        (self.time, self.place) = Default::default();
    }
}

pub struct Row {
    pub place: u8,
    pub time: Time,
    pub payload: Payload,
}

/// What a row holds besides its place and time.
pub enum Payload {
    Whole(RowContent),
    Change(Change),
}

#[inline]
pub fn read_rows(mut bytes: &[u8], mut each: impl FnMut(Row) -> Result<(), Corrupt>) -> Result<(), Corrupt> {
    let (mut time, mut place) = (Time::default(), 0);
    while let [first, rest @ ..] = bytes {
        bytes = rest;
        if first & SAME_TIME == 0 {
            time = time.plus_millis(encoding::take(&mut bytes)?);
        }
        let is_next_place = *first >= SAME_TIME | CHANGE;
        place = if is_next_place { place + 1 } else { *first } & SIX_BITS;
        if first & CHANGE == 0 {
            each(Row { place, time, payload: Payload::Whole(encoding::take(&mut bytes)?) })?;
        } else {
            let number: u64 = encoding::take(&mut bytes)?;
            let change = if is_next_place { number << 6 | u64::from(first & SIX_BITS) } else { number };
            each(Row { place, time, payload: Payload::Change(Change(change)) })?;
        }
    }
    Ok(())
}
