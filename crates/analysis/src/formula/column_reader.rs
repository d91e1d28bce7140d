//! Reads a stored tag into a column.

use tagbridge_core::series::{BlockSummary, Gap, GapReason, Sample, Value, Walker, Window};
use tagbridge_model::Tag;

use super::column::{Column, Symbols, UNDEFINED};
use super::operations::Threshold;
use crate::digits::{probes, summary_values};
use crate::query::value_or_gap;
use crate::{Digits, Part};

/// The most rows in a column, which then takes 8 MB. A chunk that needs more is evaluated in shorter ones.
pub(super) const MAX_ROWS: usize = 1 << 19;

/// What the reader of a column will do with it, which decides when a block's summary is enough.
#[derive(Clone, Copy)]
pub(super) enum ColumnUse {
    Numbers,
    /// The text, or the state's name.
    Names,
    /// It asks only whether there is a value.
    Presence,
    ComparedWith(Threshold),
}

/// How exact a tag's values are, judged from some of them.
#[derive(Clone, Copy, Default)]
pub(super) struct Precision {
    pub digits: Digits,
    pub has_singles: bool,
    pub has_doubles: bool,
}

impl Precision {
    pub fn merge(&mut self, other: Precision) {
        self.digits = self.digits.max(other.digits);
        self.has_singles |= other.has_singles;
        self.has_doubles |= other.has_doubles;
    }

    fn see(&mut self, value: &Value) {
        self.digits.see(value);
        self.has_singles |= matches!(value, Value::F32(_));
        self.has_doubles |= matches!(value, Value::F64(_));
    }
}

pub(super) struct ColumnReader<'a> {
    tag: &'a Tag,
    usage: ColumnUse,
    /// The only time whose values matter, if that is known.
    wanted: Option<&'a [Part]>,
    symbols: &'a mut Symbols,
    precision: &'a mut Precision,
    times: Vec<i64>,
    values: Vec<f64>,
    /// Whether a block was replaced by one value. Such a column is valid only for this use, and must not be cached.
    pub has_skipped_samples: bool,
    pub samples_read: usize,
}

impl<'a> ColumnReader<'a> {
    pub fn new(
        tag: &'a Tag,
        usage: ColumnUse,
        wanted: Option<&'a [Part]>,
        symbols: &'a mut Symbols,
        precision: &'a mut Precision,
    ) -> ColumnReader<'a> {
        ColumnReader {
            tag,
            usage,
            wanted,
            symbols,
            precision,
            times: Vec::new(),
            values: Vec::new(),
            has_skipped_samples: false,
            samples_read: 0,
        }
    }

    fn is_full(&self) -> bool {
        self.values.len() > MAX_ROWS
    }

    /// Gives `None` if the window has too many rows.
    pub fn finish(self, window: Window) -> Option<Column> {
        (!self.is_full()).then(|| Column::new(self.times, self.values, window.end().millis()))
    }

    fn push(&mut self, start: i64, value: f64) {
        if !self.is_full() && self.values.last().is_none_or(|last| last.to_bits() != value.to_bits()) {
            self.times.push(start);
            self.values.push(value);
        }
    }
}

/// The number of a sample that is not a plain good number. A state that is sent as text has its code.
#[cold]
fn number_or_gap(tag: &Tag, sample: &Sample, symbols: &mut Symbols) -> f64 {
    let code = |value: &Value| tag.state_code(&tag.state_name(value)).ok_or(GapReason::BadQuality);
    value_or_gap(sample).and_then(code).map_or_else(|reason| symbols.gap_value(reason), |code| code as f64)
}

impl Walker for ColumnReader<'_> {
    fn block(&mut self, block: &BlockSummary) -> bool {
        let (summary, start) = (&block.summary, block.window.start());
        let overlaps = |parts| {
            let next = Part::ending_after(parts, start).first();
            next.is_some_and(|next| next.window.start() < block.window.end())
        };
        if self.is_full() || self.wanted.is_some_and(|parts| !overlaps(parts)) {
            self.has_skipped_samples = true;
            self.push(start.millis(), UNDEFINED);
            return true;
        }
        let extremes = summary.min.as_ref().zip(summary.max.as_ref());
        let range = extremes.and_then(|(min, max)| min.value.number().zip(max.value.number()));
        let is_settled = match (self.usage, range) {
            (ColumnUse::Presence, _) => true,
            (ColumnUse::ComparedWith(threshold), Some((min, max))) => threshold.is_settled_by(min, max),
            _ => false,
        };
        if !summary.is_flat() {
            if !is_settled {
                return false;
            }
            self.has_skipped_samples = true;
        }
        self.hold(&block.first, block.window);
        true
    }

    fn takes_numbers(&self) -> bool {
        !matches!(self.usage, ColumnUse::Names)
    }

    fn numbers(&mut self, block: &BlockSummary, times: &[i64], numbers: &[f64]) {
        self.samples_read += numbers.len();
        summary_values(block).for_each(|value| self.precision.see(value));
        self.times.extend_from_slice(times);
        self.values.extend_from_slice(numbers);
    }

    fn hold(&mut self, sample: &Sample, during: Window) {
        self.holds(std::slice::from_ref(sample), during);
    }

    fn holds(&mut self, samples: &[Sample], window: Window) {
        if self.is_full() {
            return;
        }
        self.samples_read += samples.len();
        let start_of = |sample: &Sample| sample.time.max(window.start()).millis();
        if matches!(self.usage, ColumnUse::Names) {
            for run in samples.chunk_by(|a, b| (&a.value, a.status) == (&b.value, b.status)) {
                let value = match value_or_gap(&run[0]) {
                    Ok(value) => self.symbols.text_value(&self.tag.state_name(value)),
                    Err(reason) => self.symbols.gap_value(reason),
                };
                self.push(start_of(&run[0]), value);
            }
            return;
        }
        probes(samples).for_each(|value| self.precision.see(value));
        let (tag, symbols) = (self.tag, &mut *self.symbols);
        self.times.extend(samples.iter().map(start_of));
        self.values.extend(
            samples
                .iter()
                .map(|sample| sample.good_number().unwrap_or_else(|| number_or_gap(tag, sample, symbols))),
        );
    }

    fn gap(&mut self, gap: Gap) {
        let value = self.symbols.gap_value(gap.reason);
        self.push(gap.window.start().millis(), value);
    }
}
