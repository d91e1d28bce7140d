//! Calculates a counter's total increase, allowing for wraps, resets, glitches and jitter.

use std::ops::{Add, AddAssign, Sub};

use anyhow::Result;
use tagbridge_core::series::{BlockSummary, Gap, HourSummary, Sample, Scale, Time, Value, Walker, Window};
use tagbridge_model::Tag;

use crate::calendar::DAY;
use crate::query::value_or_gap;
use crate::{Digits, HistoryQuery, Part};

/// A glitch is a single reading that falls to under half and then returns, as in 5000, 0, 5003. Only a fall from above
/// this can be one, because a counter that was really reset soon passes a small count again.
const GLITCH_FLOOR: f64 = 100.0;
/// Imported values have no scale, so the scale can seem to change where it did not. Next to such values, a rescaled
/// reading is believed only if it fits this many times better.
const CLEARLY_NEARER: f64 = 100.0;
/// A counter that stays below its highest reading for longer than this was set to a lower value, and counts from there.
const MAX_JITTER_MILLIS: i64 = DAY;
/// How far back to look for the readings before a window. The first finds the start of any jitter that is still going
/// on. The second is for a counter that seldom moves.
const LOOK_BACK: [i64; 2] = [MAX_JITTER_MILLIS, 400 * DAY];
/// This many readings are needed from before a window: the previous one, one that gives the increase before it, and one
/// that tells whether that was a glitch.
const READINGS_BEFORE: u64 = 3;

/// A reading or an increase. Whole numbers stay exact, however large.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    whole: i128,
    rest: f64,
}

impl Count {
    fn of(value: &Value) -> Option<Count> {
        match value.integer().filter(|whole| whole.unsigned_abs() <= 1 << 64) {
            Some(whole) => Some(Count { whole, rest: 0.0 }),
            None => value.decimal().map(|rest| Count { whole: 0, rest }),
        }
    }

    pub fn number(self) -> f64 {
        self.whole as f64 + self.rest
    }

    /// Returns the number as a tool's result shows it. A whole number is exact.
    pub fn json(self, digits: Digits) -> serde_json::Value {
        match (u64::try_from(self.whole), i64::try_from(self.whole)) {
            _ if self.rest != 0.0 => digits.json(Some(self.number())),
            (Ok(whole), _) => Value::UInt(whole).to_json(),
            (_, Ok(negative)) => Value::Int(negative).to_json(),
            _ => self.whole.to_string().into(),
        }
    }
}

impl From<f64> for Count {
    fn from(number: f64) -> Count {
        Count::of(&Value::F64(number)).unwrap_or_default()
    }
}

impl Add for Count {
    type Output = Count;
    fn add(self, other: Count) -> Count {
        Count { whole: self.whole + other.whole, rest: self.rest + other.rest }
    }
}

impl Sub for Count {
    type Output = Count;
    fn sub(self, other: Count) -> Count {
        Count { whole: self.whole - other.whole, rest: self.rest - other.rest }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CounterTotal {
    pub total: Count,
    /// The part of the total that came at some unknown time during gaps.
    pub across_gaps: Count,
    pub wraps: u64,
    pub resets: u64,
}

impl AddAssign for CounterTotal {
    fn add_assign(&mut self, other: CounterTotal) {
        (self.total, self.across_gaps) = (self.total + other.total, self.across_gaps + other.across_gaps);
        (self.wraps, self.resets) = (self.wraps + other.wraps, self.resets + other.resets);
    }
}

impl HistoryQuery<'_> {
    /// The total for each of `periods` periods. An increase counts where its later sample lies, so the
    /// totals of neighbouring windows add up.
    pub fn counted(&mut self, tag: &Tag, parts: &[Part], periods: usize) -> Result<Vec<CounterTotal>> {
        let terms = tag.formula().and_then(|formula| formula.expr.counter_terms(self.model, &*self.may_see));
        if let Some(terms) = terms.filter(|_| self.may_read(tag)) {
            // A calculated counter is in a gap where its samples have expired, so its total leaves that time out too.
            return self.with_hours_if(false, |query| query.counted_terms(&terms, parts, periods));
        }
        let mut counter = Counter::new(tag, parts, periods);
        let Some(window) = Part::span(parts) else { return Ok(counter.totals) };
        for look_back in LOOK_BACK {
            counter = Counter { takes_hours: self.uses_hours(), ..Counter::new(tag, parts, periods) };
            self.walk(tag, self.widened(window, look_back, 0), &mut counter)?;
            if counter.readings_before >= READINGS_BEFORE || !counter.has_later_readings {
                break;
            }
        }
        if counter.fall.is_some() {
            self.walk(tag, Window::new(window.end(), self.widened(window, 0, DAY).end()), &mut counter)?;
        }
        if let Some(fall) = counter.fall.take() {
            counter.reset(fall);
        }
        Ok(counter.totals)
    }
}

#[derive(Clone, Copy)]
struct Reading {
    time: Time,
    count: Count,
    after_gap: bool,
}

/// A walker that adds each increase of a counter to the total of its period.
struct Counter<'a> {
    tag: &'a Tag,
    parts: &'a [Part],
    totals: Vec<CounterTotal>,
    /// The scale of the readings that are being walked.
    scale: Option<Scale>,
    /// What `previous` would read under that scale, if it was stored under another.
    rescaled: Option<f64>,
    /// Whether one of the two had no scale, and so may have been imported.
    maybe_imported: bool,
    wraps_at: Option<Count>,
    zero: Count,
    previous: Option<Reading>,
    /// The highest reading so far. It is above `previous` during jitter.
    high: Count,
    /// During jitter, the time of the first reading below `high`.
    jitter_since: Option<Time>,
    last_increase: f64,
    /// A drop that is a reset, unless the next reading is back at the old value. It is not yet `previous`.
    fall: Option<Reading>,
    in_gap: bool,
    readings_before: u64,
    /// Whether any reading lies in or after the first part.
    has_later_readings: bool,
    takes_hours: bool,
}

/// In engineering units: the span after which a counter wraps, and the reading that a raw 0 gives.
fn span_and_zero(tag: &Tag, scale: Option<Scale>) -> (Option<Count>, Count) {
    let wraps_at = tag.wraps_at.map(|raw| match scale {
        Some(scale) => Count::from(scale.span(raw as f64)),
        None => Count { whole: raw as i128, rest: 0.0 },
    });
    (wraps_at, scale.map_or(0.0, |scale| scale.number(0.0)).into())
}

impl<'a> Counter<'a> {
    fn new(tag: &'a Tag, parts: &'a [Part], periods: usize) -> Counter<'a> {
        let (wraps_at, zero) = span_and_zero(tag, tag.scale);
        Counter {
            tag,
            parts,
            totals: vec![CounterTotal::default(); periods],
            scale: tag.scale,
            rescaled: None,
            maybe_imported: false,
            wraps_at,
            zero,
            previous: None,
            high: Count::default(),
            jitter_since: None,
            last_increase: 0.0,
            fall: None,
            in_gap: false,
            readings_before: 0,
            has_later_readings: false,
            takes_hours: false,
        }
    }

    fn count_readings(&mut self, time: Time, readings: u64) {
        match self.parts.first() {
            Some(first) if time < first.window.start() => self.readings_before += readings,
            _ => self.has_later_readings |= readings > 0,
        }
    }

    /// Makes the reading the new `high`, adds its increase to the total of its period, and returns that total.
    fn add_increase(&mut self, reading: Reading, increase: Count) -> Option<&mut CounterTotal> {
        (self.previous, self.high, self.last_increase) = (Some(reading), reading.count, increase.number());
        (self.rescaled, self.jitter_since) = (None, None);
        let next = Part::ending_after(self.parts, reading.time).first();
        let part = next.filter(|part| part.window.contains(reading.time))?;
        let sums = &mut self.totals[part.period];
        sums.total = sums.total + increase;
        if reading.after_gap {
            sums.across_gaps = sums.across_gaps + increase;
        }
        Some(sums)
    }

    fn reset(&mut self, reading: Reading) {
        let increase = Some(reading.count - self.zero).filter(|increase| increase.number() > 0.0);
        if let Some(sums) = self.add_increase(reading, increase.unwrap_or_default()) {
            sums.resets += 1;
        }
    }

    /// Returns the increase if this drop is a wrap, which it is if that increase is plausibly small.
    fn wrapped(&self, reading: Reading) -> Option<Count> {
        let span = self.wraps_at?;
        let increase = span + reading.count - self.high;
        let max_increase = span.number() / if reading.after_gap { 4.0 } else { 100.0 };
        (0.0..=max_increase.max(2.0 * self.last_increase)).contains(&increase.number()).then_some(increase)
    }

    /// A corrected scale moves the reading although nothing was counted. But a scale is also changed to keep the
    /// reading in place when the controller's unit changes. So the previous reading is taken either as it was or
    /// rescaled, whichever is nearer to the new one.
    fn follow_scale(&mut self, reading: Reading) {
        let (Some(rescaled), Some(previous)) = (self.rescaled.take(), &mut self.previous) else { return };
        let now = reading.count.number();
        let increase = now - rescaled;
        let nearer = if self.maybe_imported { CLEARLY_NEARER } else { 1.0 };
        // The small shares allow for rounding: that of a 32-bit float, and that of a double.
        if increase >= -1e-6 * now.abs() && nearer * increase < (now - previous.count.number()).abs() {
            previous.count = if increase <= 1e-14 * now.abs() { reading.count } else { rescaled.into() };
            self.high = previous.count;
        }
    }

    fn read(&mut self, mut reading: Reading) {
        self.follow_scale(reading);
        if let (Some(fall), Some(before)) = (self.fall.take(), self.previous) {
            if (reading.count - before.count).number() >= 0.0 {
                reading.after_gap |= fall.after_gap;
            } else {
                self.reset(fall);
            }
        }
        let Some(previous) = self.previous else {
            (self.previous, self.high) = (Some(reading), reading.count);
            return;
        };
        if self.jitter_since.take_if(|since| reading.time.millis_since(*since) > MAX_JITTER_MILLIS).is_some()
        {
            self.high = previous.count;
        }
        let (before, now) = ((previous.count - self.zero).number(), (reading.count - self.zero).number());
        let dropped = (reading.count - previous.count).number() < 0.0;
        if (reading.count - self.high).number() >= 0.0 {
            self.add_increase(reading, reading.count - self.high);
        } else if let Some(increase) = self.wrapped(reading).filter(|_| dropped) {
            if let Some(sums) = self.add_increase(reading, increase) {
                sums.wraps += 1;
            }
        } else if !(dropped && before > 0.0 && now < before / 2.0) {
            (self.previous, self.last_increase) = (Some(reading), 0.0);
            self.jitter_since.get_or_insert(reading.time);
        } else if before > GLITCH_FLOOR {
            self.fall = Some(reading);
        } else {
            self.reset(reading);
        }
    }
}

impl Walker for Counter<'_> {
    fn scale(&mut self, scale: Option<Scale>) {
        let before = std::mem::replace(&mut self.scale, scale);
        if before == scale {
            return;
        }
        if let Some(fall) = self.fall.take() {
            self.reset(fall);
        }
        self.maybe_imported = before.is_none() || scale.is_none();
        let last = self.rescaled.or(self.previous.map(|previous| previous.count.number()));
        let raw = last.map(|x| before.map_or(x, |Scale { raw, to }| Scale { raw: to, to: raw }.number(x)));
        self.rescaled = raw.map(|raw| scale.map_or(raw, |scale| scale.number(raw)));
        (self.wraps_at, self.zero) = span_and_zero(self.tag, scale.or(self.tag.scale));
    }

    fn block(&mut self, block: &BlockSummary) -> bool {
        let count = |sample: &Sample| sample.value.as_ref().and_then(Count::of);
        let (Some(last_rise), Some(first), Some(last)) =
            (block.last_rise, count(&block.first), count(&block.last))
        else {
            return false;
        };
        let next = Part::ending_after(self.parts, block.window.start()).first();
        let only_rises = self.fall.is_none()
            && self.jitter_since.is_none()
            && (self.previous.is_none() || (first - self.high).number() >= 0.0);
        if next.is_some_and(|part| part.window.cuts(block.window)) || !only_rises {
            return false;
        }
        self.hold(&block.first, block.window);
        if block.last.time != block.first.time {
            let first_is_new = block.first.time == block.window.start();
            self.count_readings(block.last.time, block.summary.samples.saturating_sub(first_is_new.into()));
            self.add_increase(Reading { time: block.last.time, count: last, after_gap: false }, last - first);
            self.last_increase = last_rise;
        }
        true
    }

    fn takes_hours(&self) -> bool {
        self.takes_hours
    }

    fn hour(&mut self, hour: &HourSummary) -> bool {
        let Some(count) = hour.count else { return false };
        let part = Part::ending_after(self.parts, hour.window.start()).first();
        // An hour's total needs no earlier reading, and the samples that follow need only its last one.
        self.readings_before = READINGS_BEFORE;
        (self.fall, self.rescaled, self.jitter_since, self.in_gap) = (None, None, None, false);
        if let Some(part) = part.filter(|part| part.window.start() < hour.window.end()) {
            if !part.window.covers(hour.window) {
                // Any samples that are left of this hour are counted from the first of them.
                self.previous = None;
                return false;
            }
            let (total, across_gaps) = (count.total.into(), count.across_gaps.into());
            self.totals[part.period] +=
                CounterTotal { total, across_gaps, wraps: count.wraps, resets: count.resets };
        }
        let (time, last) = (hour.window.end().plus_millis(-1), Count::from(count.last));
        (self.previous, self.high) = (Some(Reading { time, count: last, after_gap: false }), last);
        true
    }

    fn hold(&mut self, sample: &Sample, _: Window) {
        let count = value_or_gap(sample).ok().and_then(Count::of);
        let after_gap = std::mem::replace(&mut self.in_gap, count.is_none());
        let is_new = self.fall.or(self.previous).is_none_or(|latest| latest.time < sample.time);
        if let (Some(count), true) = (count, is_new) {
            self.count_readings(sample.time, 1);
            self.read(Reading { time: sample.time, count, after_gap });
        }
    }

    fn gap(&mut self, _: Gap) {
        self.in_gap = true;
    }
}
