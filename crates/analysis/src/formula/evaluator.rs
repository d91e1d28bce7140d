//! Evaluates an expression over a chunk of time, which gives a column.

use foldhash::HashMap;
use tagbridge_core::series::{GapReason, Time, Value, Window};
use tagbridge_model::formula::{Binary, Expr, Formula, Unary, ValueKind};
use tagbridge_model::{Tag, TagIx, same_state};

use super::column::{Column, Symbols, UNDEFINED, window_of};
use super::column_reader::{ColumnReader, ColumnUse, MAX_ROWS, Precision};
use super::operations::{self, Threshold};
use super::trailing_sum::TrailingSum;
use crate::TooMuchWork;
use crate::calendar::{HOUR, SECOND};
use crate::{HistoryQuery, Part};

/// Chunks are sized for columns of about this many rows, which fit a processor's cache.
const TARGET_ROWS: usize = 1 << 13;
const FIRST_CHUNK: i64 = 4 * HOUR;
const MAX_CHUNK: i64 = 1024 * HOUR;
/// A stored file of hourly summaries is decoded for each chunk that touches it, so chunks there span many files.
const MAX_SUMMARISED_CHUNK: i64 = 8 * MAX_CHUNK;
/// The most rows of tags' columns that are kept for reuse within a chunk.
const MAX_CACHED_ROWS: usize = 1 << 20;
/// The most entries that are carried from one chunk to the next. They can all be calculated again.
const MAX_CARRIED: usize = 1 << 15;
/// The fixed costs in steps, which bound a formula that reads little data but does so very often.
const STEPS_PER_OPERATION: usize = 100;
pub(super) const STEPS_PER_READ: usize = 5_000;

/// Why the evaluation of a chunk stopped.
pub(super) enum Interruption {
    /// A column would have too many rows. A shorter chunk will do.
    TooManyRows,
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Interruption {
    fn from(cause: anyhow::Error) -> Interruption {
        Interruption::Failed(cause)
    }
}

impl From<TooMuchWork> for Interruption {
    fn from(cause: TooMuchWork) -> Interruption {
        Interruption::Failed(cause.into())
    }
}

pub(super) type Evaluated<T> = Result<T, Interruption>;

/// Identifies an expression, by its address, at a moment.
pub(super) type ExprAt = (*const Expr, i64);

/// The parts of a window whose values matter. `None` means all of it.
pub(super) type Wanted<'p> = Option<&'p [Part]>;

pub(super) struct Evaluator<'q, 'a> {
    pub query: &'q mut HistoryQuery<'a>,
    pub symbols: Symbols,
    /// The precision of each stored tag that has been read.
    pub precision: HashMap<TagIx, Precision>,
    /// The whole columns of this chunk, by tag, whether they hold names, and window.
    columns: HashMap<(TagIx, bool, Window), Column>,
    cached_rows: usize,
    /// The rows of the longest column of this chunk.
    longest: usize,
    /// The value that a condition had just before a moment.
    previous_values: HashMap<ExprAt, f64>,
    pub trailing_sums: HashMap<ExprAt, TrailingSum>,
}

impl<'q, 'a> Evaluator<'q, 'a> {
    pub fn new(query: &'q mut HistoryQuery<'a>) -> Evaluator<'q, 'a> {
        Evaluator {
            query,
            symbols: Symbols::default(),
            precision: HashMap::default(),
            columns: HashMap::default(),
            cached_rows: 0,
            longest: 0,
            previous_values: HashMap::default(),
            trailing_sums: HashMap::default(),
        }
    }

    /// Calls `step` with chunks that fill the window, in order.
    ///
    /// After `TooManyRows` it is called again with a shorter chunk. So it must evaluate all its columns before it
    /// adds anything to its results.
    pub fn in_chunks(
        &mut self,
        window: Window,
        mut step: impl FnMut(&mut Self, Window) -> Evaluated<()>,
    ) -> anyhow::Result<()> {
        let (mut start, mut length, spent_before) =
            (window.start().millis(), FIRST_CHUNK, self.query.work.spent());
        while start < window.end().millis() {
            // Chunks end on whole hours of the plant's clock where they can, so that they cut no stored summary.
            let latest_end = Time::from_millis(start + length);
            let offset =
                i64::from(self.query.model.zone().to_offset(latest_end.timestamp()).seconds()) * SECOND;
            let end = latest_end.millis() - (latest_end.millis() + offset).rem_euclid(length.min(HOUR));
            let chunk = window_of(start, end.min(window.end().millis()));
            self.begin_chunk();
            match step(self, chunk) {
                Ok(()) => start = chunk.end().millis(),
                Err(Interruption::Failed(cause)) => return Err(cause),
                Err(Interruption::TooManyRows) => {
                    anyhow::ensure!(length > 1, "a formula has too many values in one millisecond");
                    length = (length / 4).max(1);
                    continue;
                }
            }
            if self.longest < TARGET_ROWS / 2 {
                length *= 2;
            } else if self.longest > TARGET_ROWS * 2 && length > HOUR {
                length /= 2;
            }
            let summarised_millis = self.query.summaries_until.millis() - start;
            length = length.min(summarised_millis.clamp(MAX_CHUNK, MAX_SUMMARISED_CHUNK));
            let share_done = (start - window.start().millis()) as f64 / window.millis() as f64;
            self.query.work.check_forecast(spent_before, share_done)?;
        }
        Ok(())
    }

    fn begin_chunk(&mut self) {
        self.symbols.forget_texts();
        self.columns.clear();
        (self.cached_rows, self.longest) = (0, 0);
        if self.previous_values.len() + self.trailing_sums.len() > MAX_CARRIED {
            self.previous_values.clear();
            self.trailing_sums.clear();
        }
    }

    /// Evaluates the expression. Outside the `wanted` parts, the column's values are arbitrary.
    pub fn column(&mut self, expr: &Expr, window: Window, wanted: Wanted) -> Evaluated<Column> {
        let column = match expr {
            Expr::Number(x) => Ok(Column::constant(*x, window)),
            Expr::Text(text) => Ok(Column::constant(self.symbols.text_value(text), window)),
            Expr::Tag(tag) => self.tag(*tag, ColumnUse::Numbers, window, wanted),
            Expr::StateName(tag) => self.tag(*tag, ColumnUse::Names, window, wanted),
            Expr::Unary(operator, x) => self.unary(*operator, x, window, wanted),
            Expr::Binary(operator, a, b) => self.binary(*operator, a, b, window, wanted),
            Expr::IsOneOf(x, names) => self.is_one_of(x, names, window, wanted),
            Expr::SameText(a, b) => self.same_text(a, b, window, wanted),
            Expr::If(operands) => self.choice(operands, window, wanted),
            Expr::Lag(x, millis) => self.lag(x, *millis, window),
            Expr::MovingMean(x, millis) => self.moving_mean(x, *millis, window),
            // The checker allows aggregates only in measures, whose series hold none.
            Expr::Aggregate(_) => Ok(Column::constant(UNDEFINED, window)),
        }?;
        self.query.work.spend(STEPS_PER_OPERATION + column.len())?;
        self.longest = self.longest.max(column.len());
        if column.len() > MAX_ROWS { Err(Interruption::TooManyRows) } else { Ok(column) }
    }

    /// A condition's column, and the value that it had just before the window.
    pub fn condition_with_previous(&mut self, condition: &Expr, window: Window) -> Evaluated<(Column, f64)> {
        let (start, end) = (window.start().millis(), window.end().millis());
        let previous = match self.previous_values.get(&(condition, start)) {
            Some(previous) => *previous,
            None => self.column(condition, window_of(start - 1, start), None)?.last(),
        };
        let column = self.column(condition, window, None)?;
        self.previous_values.insert((condition, end), column.last());
        Ok((column, previous))
    }

    pub fn lag(&mut self, x: &Expr, millis: i64, window: Window) -> Evaluated<Column> {
        let earlier = window_of(window.start().millis() - millis, window.end().millis() - millis);
        Ok(self.column(x, earlier, None)?.delayed(millis))
    }

    /// An operand, with a tag read only as exactly as this use needs.
    fn operand(&mut self, x: &Expr, usage: ColumnUse, window: Window, wanted: Wanted) -> Evaluated<Column> {
        match x {
            Expr::Tag(tag) => self.tag(*tag, usage, window, wanted),
            _ => self.column(x, window, wanted),
        }
    }

    fn unary(&mut self, operator: Unary, x: &Expr, window: Window, wanted: Wanted) -> Evaluated<Column> {
        let usage = if operator == Unary::Good { ColumnUse::Presence } else { ColumnUse::Numbers };
        Ok(operations::unary(operator, &self.operand(x, usage, window, wanted)?))
    }

    fn binary(
        &mut self,
        operator: Binary,
        a: &Expr,
        b: &Expr,
        window: Window,
        wanted: Wanted,
    ) -> Evaluated<Column> {
        if let (Binary::Compare(comparison), Expr::Number(constant)) = (operator, b) {
            let is_stored = matches!(a, Expr::Tag(tag) if self.query.model.tag(*tag).formula().is_none());
            let threshold = Threshold::new(comparison, *constant, is_stored);
            let a = self.operand(a, ColumnUse::ComparedWith(threshold), window, wanted)?;
            return Ok(threshold.apply(&a));
        }
        let a = self.column(a, window, wanted)?;
        if operator == Binary::And && a.is_always(0.0) || operator == Binary::Or && a.is_always(1.0) {
            return Ok(a);
        }
        Ok(operations::binary(operator, &a, &self.column(b, window, wanted)?))
    }

    fn choice(&mut self, [condition, a, b]: &[Expr; 3], window: Window, wanted: Wanted) -> Evaluated<Column> {
        let condition = self.column(condition, window, wanted)?;
        let mut branch = |x, taken_when: f64| match condition.is_always(1.0 - taken_when) {
            true => Ok(Column::constant(UNDEFINED, window)),
            false => self.column(x, window, wanted),
        };
        Ok(operations::choice(&condition, &branch(a, 1.0)?, &branch(b, 0.0)?))
    }

    fn is_one_of(
        &mut self,
        x: &Expr,
        names: &[std::sync::Arc<str>],
        window: Window,
        wanted: Wanted,
    ) -> Evaluated<Column> {
        let texts = self.column(x, window, wanted)?;
        self.query.work.spend(texts.len() * names.len())?;
        let is_listed = |x| names.iter().any(|name| same_state(name, self.symbols.text(x)));
        Ok(texts.map(|x| if x.is_nan() { x } else { is_listed(x).into() }).without_repeats())
    }

    fn same_text(&mut self, a: &Expr, b: &Expr, window: Window, wanted: Wanted) -> Evaluated<Column> {
        let (a, b) = (self.column(a, window, wanted)?, self.column(b, window, wanted)?);
        let same = |a: f64, b: f64| match [a, b].into_iter().find(|x| x.is_nan()) {
            Some(gap) => gap,
            None => same_state(self.symbols.text(a), self.symbols.text(b)).into(),
        };
        Ok(a.zip(&b, same).without_repeats())
    }

    fn tag(&mut self, ix: TagIx, usage: ColumnUse, window: Window, wanted: Wanted) -> Evaluated<Column> {
        let (tag, as_names) = (self.query.model.tag(ix), matches!(usage, ColumnUse::Names));
        let key = (ix, as_names, window);
        if let Some(column) = self.columns.get(&key) {
            return Ok(column.clone());
        }
        let (column, is_whole) = match tag.formula() {
            Some(formula) => (self.calculated_tag(tag, formula, as_names, window, wanted)?, wanted.is_none()),
            None => self.stored_tag(tag, usage, window, wanted)?,
        };
        self.longest = self.longest.max(column.len());
        if is_whole && self.cached_rows + column.len() <= MAX_CACHED_ROWS {
            self.cached_rows += column.len();
            self.columns.insert(key, column.clone());
        }
        Ok(column)
    }

    /// The column, and whether it holds every value.
    fn stored_tag(
        &mut self,
        tag: &Tag,
        usage: ColumnUse,
        window: Window,
        wanted: Wanted,
    ) -> Evaluated<(Column, bool)> {
        let precision = self.precision.entry(tag.ix).or_default();
        let mut reader = ColumnReader::new(tag, usage, wanted, &mut self.symbols, precision);
        self.query.walk(tag, window, &mut reader)?;
        self.query.work.spend(STEPS_PER_READ + reader.samples_read)?;
        let is_whole = !reader.has_skipped_samples;
        Ok((reader.finish(window).ok_or(Interruption::TooManyRows)?, is_whole))
    }

    fn calculated_tag(
        &mut self,
        tag: &Tag,
        formula: &Formula,
        as_names: bool,
        window: Window,
        wanted: Wanted,
    ) -> Evaluated<Column> {
        if !self.query.may_read(tag) {
            return Ok(Column::constant(self.symbols.gap_value(GapReason::NotCollected), window));
        }
        let (column, symbols) = (self.column(&formula.expr, window, wanted)?, &mut self.symbols);
        Ok(match (formula.kind == ValueKind::Text, as_names) {
            (false, true) => column.without_repeats().map(|code| match code.is_nan() {
                true => code,
                false => symbols.text_value(&tag.state_name(&Value::F64(code))),
            }),
            (true, false) => column.map(|name| match name.is_nan() {
                true => name,
                false => tag.state_code(symbols.text(name)).map_or(UNDEFINED, |code| code as f64),
            }),
            _ => column,
        })
    }
}
