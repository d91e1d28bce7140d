//! Reads a whole history file as samples of the model's tags.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use tagbridge_core::series::{Quality, Time};
use tagbridge_model::{Kind, Model, Tag};

use super::activity::LoggerActivity;
use super::headers::Headers;
use super::layout::{ColumnReading, Layout, Shape, several_tables};
use super::request::{DEFAULT_MAX_GAP, Request};
use super::rows::{Entry, RowReader};
use crate::sheet::{BadRows, Table};

#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub rows: u64,
    pub values: u64,
    /// Cells that say there was no value, and are stored as bad quality.
    pub without_value: u64,
    /// Values that a quality column marks as bad or uncertain.
    pub not_good: u64,
    pub tags: u64,
    pub columns: Vec<ColumnReading>,
    pub skipped_columns: Vec<String>,
    /// The zone in which times with no offset were read, and where that zone comes from.
    pub zone: Option<String>,
    /// The earliest and the latest time, in the plant's offset.
    pub first_time: Option<String>,
    pub last_time: Option<String>,
    /// The times at which the logger stopped or fell silent. No value holds past them.
    #[serde(skip)]
    pub logging_stops: Vec<Time>,
    /// The longest interval between two rows that is normal for this file.
    #[serde(skip)]
    pub logging_interval: Duration,
    pub bad_rows: BadRows,
    pub notes: Vec<String>,
}

pub struct HistoryFile<'m> {
    model: &'m Model,
    request: &'m Request,
    table: Table,
}

impl<'m> HistoryFile<'m> {
    pub fn open(path: &Path, model: &'m Model, request: &'m Request) -> Result<HistoryFile<'m>> {
        let headers = Headers::new(model, request.asset.as_deref(), &request.columns)?;
        let table = Table::open(path, &request.table_options, &|row| headers.count_known(row))?;
        Ok(HistoryFile { model, request, table })
    }

    pub fn size(&self) -> u64 {
        self.table.size()
    }

    /// Calls `take` with each sample, in the order of the file. After an error, the caller must discard all of them.
    pub fn read(&self, progress: &dyn Fn(u64), mut take: impl FnMut(Entry) -> Result<()>) -> Result<Outcome> {
        let HistoryFile { model, request, table } = self;
        let headers = Headers::new(model, request.asset.as_deref(), &request.columns)?;
        let layout = Layout::of(table, &headers)?;
        let mut outcome = Outcome { columns: layout.readings(), notes: table.notes(), ..Outcome::default() };
        table.require_results(|at| outcome.columns.get(at).is_some_and(|column| column.read_as.is_some()))?;
        let mut reader = RowReader::new(table, &headers, &layout, request);
        let mut activity = LoggerActivity::new(request.max_gap.unwrap_or(DEFAULT_MAX_GAP));
        let mut has_values = vec![false; model.tags().len()];
        let mut calculated = std::collections::BTreeSet::new();
        table.rows_with_progress(progress, |row| {
            if layout.units_line == Some(row.line) {
                return Ok(ControlFlow::Continue(()));
            }
            outcome.rows += 1;
            let fits = table.too_many_cells(row).map_or(Ok(()), |message| Err(message.into()));
            match fits.and_then(|()| reader.read(row, !outcome.bad_rows.is_full())) {
                // Skipping such a row would read the rows below it under the wrong headers.
                Err(_) if headers.is_header(row) => bail!(several_tables(table.header().line, row.line)),
                Err(error) => outcome.bad_rows.note(row.line, error)?,
                Ok(()) if outcome.bad_rows.count > 0 && !request.skip_bad_rows => {}
                Ok(()) => {
                    let content = &mut reader.content;
                    content.times.iter().for_each(|time| activity.row_at(*time));
                    outcome.logging_stops.extend(content.stop);
                    outcome.without_value += content.without_value;
                    for entry in content.entries.drain(..) {
                        if entry.tag.formula().is_some() {
                            calculated.insert(entry.tag.ix);
                            continue;
                        }
                        outcome.values += 1;
                        outcome.not_good += u64::from(entry.sample.status.quality() != Quality::Good);
                        has_values[entry.tag.ix.index()] = true;
                        take(entry)?;
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        // A `--column` name that the tag column did not have must be a header.
        for (_, (typed, _)) in
            headers.mapped.iter().filter(|(name, _)| !reader.mapped_names_met.contains(*name))
        {
            table.header().require(typed)?;
        }
        let calculated_note = |tag: &Tag| {
            format!(
                "{} {} is calculated from its formula, so its values were left out",
                tag.asset_id, tag.name
            )
        };
        let left_out: Vec<_> = calculated.into_iter().map(|ix| calculated_note(model.tag(ix))).collect();
        ensure!(
            outcome.values > 0 || left_out.is_empty() || outcome.bad_rows.count > 0,
            "{}",
            left_out.join("; ")
        );
        outcome.notes.extend(left_out);
        let Outcome { rows, bad_rows, .. } = &outcome;
        ensure!(
            bad_rows.count == 0 || (request.skip_bad_rows && bad_rows.count < *rows),
            "{} of its {rows} rows cannot be read; correct them, or leave them out with --skip-bad-rows{bad_rows}",
            bad_rows.count
        );
        ensure!(outcome.values > 0, "it has no values below the header in line {}", table.header().line);

        let tags = || model.tags().iter().filter(|tag| has_values[tag.ix.index()]);
        let skipped =
            outcome.columns.iter().filter(|column| column.read_as.is_none() && !column.header.is_empty());
        outcome.skipped_columns = skipped.map(|column| column.header.clone()).collect();
        outcome.not_good -= outcome.without_value;
        outcome.tags = tags().count() as u64;
        outcome.zone = reader.times.iter().find_map(|times| times.zone_used());
        (outcome.first_time, outcome.last_time) = activity
            .span()
            .map(|(first, last)| (first.in_zone(model.zone()), last.in_zone(model.zone())))
            .unzip();
        outcome.logging_interval = activity.interval();

        // A file that has only state changes normally has long pauses, and a file with `until` states its own gaps.
        let has_until = matches!(&layout.shape, Shape::Long(long) if long.until.is_some());
        let writes_often = activity.is_cyclic() || tags().any(|tag| tag.kind == Kind::Analog);
        let long_pauses = match request.max_gap {
            Some(_) => activity.long_pauses(Duration::ZERO),
            None if writes_often && !has_until => activity.long_pauses(outcome.logging_interval),
            None => Vec::new(),
        };
        if let Some(first) = long_pauses.first() {
            outcome.notes.push(format!(
                "the file has no row at all for longer than --max-gap in {} of its pauses, so no value holds there; \
                 the first such gap starts at {}",
                long_pauses.len(),
                first.in_zone(model.zone())
            ));
        }
        outcome.logging_stops.extend(long_pauses);
        outcome.logging_stops.dedup();
        Ok(outcome)
    }
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod vendor_tests;
