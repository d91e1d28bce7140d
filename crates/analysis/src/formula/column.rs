//! A series over one chunk of time, as two columns.

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexSet;
use tagbridge_core::series::{GapReason, Time, Window};

use crate::Part;

/// This NaN marks a gap in which a result is not finite.
pub(super) const UNDEFINED: f64 = f64::from_bits(QUIET_NAN);
/// This NaN marks a gap in which samples have expired. It is the first of the reasons in [`Symbols`].
pub(super) const EXPIRED: f64 = f64::from_bits(QUIET_NAN | 1);
/// This NaN marks time that a measure's condition leaves out. It is not a gap, and occurs only in the columns that a
/// measure sums.
pub(super) const LEFT_OUT: f64 = f64::from_bits(QUIET_NAN | 1 << 8);
const QUIET_NAN: u64 = 0x7ff8 << 48;

/// Lets one column of numbers hold every kind of value.
///
/// A text is stored as its position in a list. A gap is a NaN, whose low bits say which reason it has.
pub(super) struct Symbols {
    texts: IndexSet<Arc<str>, foldhash::fast::RandomState>,
    reasons: Vec<GapReason>,
}

impl Default for Symbols {
    fn default() -> Symbols {
        Symbols { texts: IndexSet::default(), reasons: vec![GapReason::Expired] }
    }
}

impl Symbols {
    pub fn text_value(&mut self, text: &str) -> f64 {
        self.texts.get_index_of(text).unwrap_or_else(|| self.texts.insert_full(text.into()).0) as f64
    }

    pub fn text(&self, value: f64) -> &Arc<str> {
        &self.texts[value as usize]
    }

    /// Text values hold for one chunk only, so that a tag of serial numbers does not fill the memory.
    pub fn forget_texts(&mut self) {
        self.texts.clear();
    }

    pub fn gap_value(&mut self, reason: GapReason) -> f64 {
        let position = self.reasons.iter().position(|known| *known == reason).unwrap_or_else(|| {
            self.reasons.push(reason);
            self.reasons.len() - 1
        });
        f64::from_bits(QUIET_NAN | (position as u64 + 1))
    }

    pub fn reason(&self, gap: f64) -> GapReason {
        let position = usize::from(gap.to_bits() as u8).checked_sub(1);
        position.and_then(|position| self.reasons.get(position).copied()).unwrap_or(GapReason::Undefined)
    }
}

/// `values[n]` holds from `times[n]` to `times[n + 1]`, so there is one more time than values. There is at least
/// one value, and the times rise strictly. It is cheap to clone.
#[derive(Clone)]
pub(super) struct Column {
    pub times: Rc<Vec<i64>>,
    pub values: Rc<Vec<f64>>,
}

pub(super) fn window_of(start: i64, end: i64) -> Window {
    Window::new(Time::from_millis(start), Time::from_millis(end))
}

impl Column {
    /// `times` holds the start of each value.
    pub fn new(mut times: Vec<i64>, values: Vec<f64>, end: i64) -> Column {
        times.push(end);
        Column { times: Rc::new(times), values: Rc::new(values) }
    }

    pub fn constant(value: f64, window: Window) -> Column {
        Column::new(vec![window.start().millis()], vec![value], window.end().millis())
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn end(&self) -> i64 {
        self.times[self.len()]
    }

    pub fn last(&self) -> f64 {
        self.values[self.len() - 1]
    }

    /// Whether it has this one value throughout.
    pub fn is_always(&self, value: f64) -> bool {
        self.values[..] == [value]
    }

    pub fn rows(&self) -> impl Iterator<Item = (Window, f64)> {
        self.times
            .windows(2)
            .zip(self.values.iter())
            .map(|(ends, value)| (window_of(ends[0], ends[1]), *value))
    }

    #[inline]
    pub fn map(&self, mut operation: impl FnMut(f64) -> f64) -> Column {
        Column {
            times: self.times.clone(),
            values: Rc::new(self.values.iter().map(|x| operation(*x)).collect()),
        }
    }

    /// The operation on the values in force in two columns of one window. The result changes when either does.
    #[inline]
    pub fn zip(&self, other: &Column, operation: impl Fn(f64, f64) -> f64) -> Column {
        let (left, right) = (&self.values[..], &other.values[..]);
        match (left, right) {
            (_, [only]) => return self.map(|x| operation(x, *only)),
            ([only], _) => return other.map(|x| operation(*only, x)),
            // Tags that one server scans together have the same times.
            _ if self.times == other.times => {
                let values = left.iter().zip(right).map(|(a, b)| operation(*a, *b)).collect();
                return Column { times: self.times.clone(), values: Rc::new(values) };
            }
            _ => {}
        }
        let (left_ends, right_ends) = (&self.times[1..=left.len()], &other.times[1..=right.len()]);
        let capacity = left.len() + right.len();
        let (mut times, mut values) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
        let (mut a, mut b, mut start) = (0, 0, self.times[0]);
        while a < left.len() && b < right.len() {
            times.push(start);
            values.push(operation(left[a], right[b]));
            start = left_ends[a].min(right_ends[b]);
            (a, b) = (a + usize::from(left_ends[a] == start), b + usize::from(right_ends[b] == start));
        }
        Column::new(times, values, self.end())
    }

    /// Returns the column with each run of equal values as one row. This makes a condition much shorter.
    pub fn without_repeats(&self) -> Column {
        let (mut times, mut values) = (vec![self.times[0]], vec![self.values[0]]);
        for (pair, time) in self.values.windows(2).zip(&self.times[1..]) {
            if pair[0].to_bits() != pair[1].to_bits() {
                times.push(*time);
                values.push(pair[1]);
            }
        }
        Column::new(times, values, self.end())
    }

    /// Like [`Column::without_repeats`], but returns the column unchanged unless that would remove most rows. Two tags
    /// of one scan then keep equal times, and combine quickly.
    pub fn with_few_repeats(self) -> Column {
        let pairs = self.values.iter().zip(&self.values[1..]);
        let changes: usize =
            pairs.map(|(before, after)| usize::from(before.to_bits() != after.to_bits())).sum();
        if 8 * changes > self.len() { self } else { self.without_repeats() }
    }

    /// For how many milliseconds of `part` it has this value. `rows` are those in force during the part.
    pub fn millis_at(&self, value: f64, rows: std::ops::Range<usize>, part: Window) -> i64 {
        self.spans(rows, part).map(|(start, end, x)| (end - start) * i64::from(x == value)).sum()
    }

    /// The start, end and value of each of the rows, cut to `part`.
    #[inline]
    pub fn spans(
        &self,
        rows: std::ops::Range<usize>,
        part: Window,
    ) -> impl DoubleEndedIterator<Item = (i64, i64, f64)> + Clone {
        let (from, to) = (part.start().millis(), part.end().millis());
        let times = self.times[rows.clone()].iter().zip(&self.times[rows.start + 1..=rows.end]);
        times.zip(&self.values[rows]).map(move |((start, end), x)| (from.max(*start), to.min(*end), *x))
    }

    pub fn delayed(&self, millis: i64) -> Column {
        Column {
            times: Rc::new(self.times.iter().map(|time| time + millis).collect()),
            values: self.values.clone(),
        }
    }

    /// The value one millisecond earlier, over the same window. `previous` is the value just before the window.
    pub fn just_before(&self, previous: f64) -> Column {
        let later = self.times.iter().map(|time| time + 1).take_while(|time| *time < self.end());
        let times: Vec<i64> = std::iter::once(self.times[0]).chain(later).collect();
        let values = std::iter::once(previous).chain(self.values.iter().copied()).take(times.len()).collect();
        Column::new(times, values, self.end())
    }

    /// The rows from `start` on, which must lie within the column.
    pub fn starting_at(&self, start: i64) -> Column {
        let first = self.times.partition_point(|time| *time <= start) - 1;
        let mut times = self.times[first..self.len()].to_vec();
        times[0] = start;
        Column::new(times, self.values[first..].to_vec(), self.end())
    }

    /// Calls `each` with every part and the range of rows that are in force during it.
    #[inline]
    pub fn for_each_part(&self, parts: &[Part], mut each: impl FnMut(&Part, std::ops::Range<usize>)) {
        let (ends, mut row) = (&self.times[1..], 0);
        for part in parts {
            row += ends[row..].partition_point(|end| *end <= part.window.start().millis());
            let first = row;
            row += ends[row..].partition_point(|end| *end < part.window.end().millis());
            each(part, first..row + 1);
        }
    }

    /// Calls `each` with every piece of the parts that is in a gap, and the gap's value.
    pub fn for_each_gap(&self, parts: &[Part], mut each: impl FnMut(Part, f64)) {
        let is_gap = |x: f64| x.is_nan() & (x.to_bits() as u32 != LEFT_OUT.to_bits() as u32);
        // Most columns have no gap, and this test for it has no branch.
        if self.values.iter().fold(false, |has_gap, x| has_gap | is_gap(*x)) {
            self.split(parts, |part, x| {
                if is_gap(x) {
                    each(part, x);
                }
            });
        }
    }

    /// Cuts the parts wherever the value changes, and calls `each` with every piece and its value.
    #[inline]
    pub fn split(&self, parts: &[Part], mut each: impl FnMut(Part, f64)) {
        self.for_each_part(parts, |part, rows| {
            for row in rows {
                let start = self.times[row].max(part.window.start().millis());
                let end = self.times[row + 1].min(part.window.end().millis());
                each(Part { window: window_of(start, end), ..*part }, self.values[row]);
            }
        });
    }
}
