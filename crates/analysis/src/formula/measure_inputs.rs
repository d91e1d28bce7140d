//! Reads the series and the counters' conditions that measures need, for one chunk.

use tagbridge_core::series::Window;
use tagbridge_model::formula::Expr;

use super::accumulator::Needs;
use super::calculated::Output;
use super::column::{Column, UNDEFINED};
use super::evaluator::{Evaluated, Evaluator, STEPS_PER_READ};
use super::plan::PlannedSeries;
use crate::calendar::MINUTE;
use crate::query::BLOCK_MILLIS;
use crate::tally::Tallier;
use crate::{Part, Tallies};

/// The cost, in steps of the work budget, of reading a block's summary and of decoding the block at the end of a part.
const STEPS_PER_SUMMARY: usize = 50;
const STEPS_PER_PART: usize = 1_000;

/// A series in one chunk, read but not yet added to the rows.
pub(super) enum SeriesData {
    /// With the value just before the chunk, where transitions are counted.
    Column(Column, f64),
    Summaries(Tallies),
}

pub(super) fn steps_to_summarise(chunk: Window, parts: &[Part]) -> usize {
    let blocks = (chunk.millis() / BLOCK_MILLIS) as usize + 1;
    STEPS_PER_READ + blocks * STEPS_PER_SUMMARY + parts.len().min(blocks) * STEPS_PER_PART
}

/// Whether the condition held just before each moment. An hour that is known only from summaries counts as a whole.
pub(super) fn held_before(
    evaluator: &mut Evaluator,
    condition: &Expr,
    chunk: Window,
    takes_hours: bool,
) -> Evaluated<Column> {
    let (holds, previous) = evaluator.condition_with_previous(condition, chunk)?;
    let (held, query) = (holds.just_before(previous), &mut *evaluator.query);
    let has_hours = takes_hours && chunk.start() < query.summaries_until;
    let Some(form) = has_hours.then(|| query.hourly_form(condition)).flatten() else { return Ok(held) };
    let (mut times, mut values) = (vec![chunk.start().millis()], vec![UNDEFINED]);
    for hour in query.summarised_hours(condition, &form, Output::Exact, chunk, chunk.end())? {
        if times.last() == Some(&hour.window.start().millis()) {
            times.pop();
            values.pop();
        }
        let held_throughout = hour.summary.mean == 1.0 && hour.summary.good_millis == hour.window.millis();
        times.extend([hour.window.start().millis(), hour.window.end().millis()]);
        values.extend([f64::from(held_throughout), UNDEFINED]);
    }
    if times.last() == Some(&chunk.end().millis()) {
        times.pop();
        values.pop();
    }
    let by_hour = Column::new(times, values, chunk.end().millis());
    Ok(held.zip(&by_hour, |held, hour| if hour.is_nan() { held } else { hour }).without_repeats())
}

/// A stored tag is read by its blocks' summaries, unless the parts are so short that every block is cut anyway.
/// There is at least one part.
pub(super) fn read(
    evaluator: &mut Evaluator,
    &PlannedSeries { ref expr, needs, takes_hours }: &PlannedSeries,
    chunk: Window,
    parts: &[Part],
    rows: usize,
) -> Evaluated<SeriesData> {
    let query = &mut *evaluator.query;
    let stored = query.stored_number(expr);
    let has_long_parts = parts.len() as i64 <= 1 + chunk.millis() / MINUTE;
    let has_hours = takes_hours && chunk.start() < query.summaries_until;
    if has_hours || stored.is_some() && needs == Needs::default() && has_long_parts {
        query.work.spend(steps_to_summarise(chunk, parts))?;
        let mut tallier = Tallier::new(stored, parts, rows);
        tallier.takes_hours = takes_hours;
        let span = Window::new(parts[0].window.start(), parts[parts.len() - 1].window.end());
        query.walk_numbers(expr, span, &mut tallier)?;
        if let Some(tag) = stored {
            let precision = evaluator.precision.entry(tag.ix).or_default();
            precision.digits = precision.digits.max(tallier.tallies.digits);
        }
        return Ok(SeriesData::Summaries(tallier.tallies));
    }
    let (column, previous) = match needs.transitions {
        true => evaluator.condition_with_previous(expr, chunk)?,
        false => (evaluator.column(expr, chunk, Some(parts))?, UNDEFINED),
    };
    Ok(SeriesData::Column(column, previous))
}
