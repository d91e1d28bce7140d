//! Sorts the rows of `calculate` and `find_periods`, and cuts them into pages.

use std::cmp::Ordering;

use serde::Serialize;
use tagbridge_analysis::MeasureValue;

use crate::listing::bad_cursor;
use crate::output::json_size;
use crate::{Completeness, ToolError};

/// The most rows that a cursor may skip, which bounds the rows that are held for sorting.
const MAX_SKIPPED: usize = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SortKey {
    Seconds,
    /// The position of a measure.
    Measure(usize),
}

/// Collects one page of rows from any number of them, in the order given or sorted.
pub(super) struct Ranking<T> {
    key: Option<SortKey>,
    is_ascending: bool,
    skipped: usize,
    page_size: usize,
    /// How many rows have been pushed.
    total: usize,
    kept: Vec<(MeasureValue, T)>,
}

impl<T> Ranking<T> {
    pub fn new(
        key: Option<SortKey>,
        ascending: Option<bool>,
        cursor: Option<&str>,
        page_size: usize,
    ) -> Result<Ranking<T>, ToolError> {
        let skipped = cursor.map_or(Ok(0), str::parse).map_err(|_| bad_cursor())?;
        if skipped > MAX_SKIPPED {
            return Err(bad_cursor());
        }
        let is_ascending = ascending == Some(true);
        Ok(Ranking { key, is_ascending, skipped, page_size, total: 0, kept: Vec::new() })
    }

    /// `values` may be empty unless the rows are sorted by a measure.
    pub fn push(&mut self, millis: i64, values: &[MeasureValue], row: T) {
        self.total += 1;
        let key = match self.key {
            None if self.total <= self.skipped || self.kept.len() == self.page_size => return,
            None | Some(SortKey::Seconds) => MeasureValue::Number(millis as f64),
            Some(SortKey::Measure(at)) => values[at].clone(),
        };
        self.kept.push((key, row));
        if self.kept.len() > 2 * (self.skipped + self.page_size) {
            self.keep_best();
        }
    }

    /// Unknown values come last in both directions, and equal rows keep their order.
    fn keep_best(&mut self) {
        use MeasureValue::{Condition, Number, Text, Unknown};
        self.kept.sort_by(|(a, _), (b, _)| {
            let rising = match (a, b) {
                (Unknown, _) | (_, Unknown) => return (*a == Unknown).cmp(&(*b == Unknown)),
                (Number(a), Number(b)) => a.total_cmp(b),
                (Text(a), Text(b)) => a.cmp(b),
                (Condition(a), Condition(b)) => a.cmp(b),
                // A model may define one measure differently for two assets.
                (Number(_), _) | (Condition(_), Text(_)) => Ordering::Less,
                _ => Ordering::Greater,
            };
            if self.is_ascending { rising } else { rising.reverse() }
        });
        self.kept.truncate(self.skipped + self.page_size);
    }

    /// Returns the rows of the page, and the page's position among all rows.
    pub fn page(mut self) -> (Vec<T>, PagePosition) {
        if self.key.is_some() {
            self.keep_best();
            self.kept.drain(..self.skipped.min(self.kept.len()));
        }
        let position = PagePosition { skipped: self.skipped, total: self.total };
        (self.kept.into_iter().map(|(_, row)| row).collect(), position)
    }
}

pub(super) struct PagePosition {
    skipped: usize,
    /// How many rows there are in all.
    pub total: usize,
}

impl PagePosition {
    /// Says what follows the page. `listed` is the number of rows that the page has in the end.
    pub fn completeness(&self, listed: usize, plural: &str) -> Completeness {
        Completeness::of_page(self.skipped + listed, self.total, plural)
    }
}

/// Drops the last rows of a page that would make its answer larger than 10 KB, but keeps at least ten.
pub(super) fn shorten_to_fit<T: Serialize>(rows: &mut Vec<T>) {
    const MAX_BYTES: usize = 9_000;
    const MIN_ROWS: usize = 10;
    let mut bytes = 0;
    let fits = |row: &&T| {
        bytes += json_size(row) + 1;
        bytes <= MAX_BYTES
    };
    let fitting = rows.iter().take_while(fits).count();
    rows.truncate(fitting.max(MIN_ROWS));
}
