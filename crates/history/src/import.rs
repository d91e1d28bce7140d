//! Imports samples from another system. Either all are stored or none, and only where there is no data yet.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tagbridge_core::series::{GapReason, Sample, Time, Window};
use tagbridge_model::{Kind, Tag};

use super::catalog::{SeriesId, UnitAndScaleId};
use super::encoder::Encoder;
use super::import_log::{Coverage, CoverageRecorder};
use super::mask::Mask;
use super::staging::{ImportRow, Staging};
use super::store::Store;
use super::track::{Sink, put_in_order};
use super::windows::enclosing;
use super::{DAY, Error, QUARTER_HOUR};

/// An estimate of a row's size in a segment.
const BYTES_A_ROW: u64 = 3;

/// The result of an import. Each value is counted once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Imported {
    /// The id under which the import is listed. None if it filled no time.
    pub import_id: Option<u64>,
    pub stored: u64,
    /// The values that a later row for the same tag and time replaced.
    pub repeated: u64,
    pub already_had_data: u64,
    pub older_than_keep: u64,
    pub in_the_future: u64,
    /// How many of the values in `stored`, `repeated` and `already_had_data` are older than `keep`. Only hourly
    /// summaries of those are kept.
    pub only_summarised: u64,
    /// Set if the oldest history, imported or not, was removed to stay within `max_size`.
    pub expired_before: Option<Time>,
}

/// An import in progress, of tags from one model. Nothing is stored until [`Import::commit`].
pub struct Import {
    store: Arc<Store>,
    /// The time in which rows are accepted: from where `keep` or `keep_summaries` begins, up to now.
    allowed: Window,
    /// Where `keep` begins. Older samples are stored only until they have been summarised.
    kept_from: Time,
    /// For each tag of the model, its position in `targets` and in `staging`.
    places: Vec<Option<usize>>,
    targets: Vec<ImportedTag>,
    staging: Staging,
    report: Imported,
    /// The name under which the import is listed.
    pub file: String,
    /// Times at which the source stopped logging. No value holds past one, unless it has an `until`.
    pub logging_stops: Vec<Time>,
    /// The longest normal wait for the source's next row. A tag's `stale_after` never cuts a hold shorter.
    pub logging_interval: Duration,
}

struct ImportedTag {
    series: Vec<SeriesId>,
    unit_scale: UnitAndScaleId,
    is_analog: bool,
    stale_after: Option<Duration>,
    /// The newest row that is older than `keep`, which may still be in force where `keep` begins.
    last_expired: Option<ImportRow>,
    /// The time from the tag's first row to the end of its last.
    time_range: Option<Window>,
}

impl Import {
    pub(super) fn new(store: Arc<Store>) -> Import {
        // This uses the clock even if it is not confirmed. Otherwise old rows would be reported as stored,
        // and then expire without notice.
        let now = store.clock.now();
        let (limits, can_summarise) = (store.limits(), store.summariser.lock().is_some());
        let kept_from = (now - limits.keep).max(Time::MIN);
        let summarised_from =
            limits.keep_summaries.filter(|_| can_summarise).map_or(kept_from, |keep| now - keep);
        let allowed = Window::new(kept_from.min(summarised_from), now.plus_millis(1));
        let (places, targets, staging, report, file, logging_stops, logging_interval) = Default::default();
        Import {
            store,
            allowed,
            kept_from,
            places,
            targets,
            staging,
            report,
            file,
            logging_stops,
            logging_interval,
        }
    }

    /// Takes a sample in engineering units, in any order.
    #[inline]
    pub fn push(&mut self, tag: &Tag, sample: Sample) -> Result<(), Error> {
        self.add(tag, ImportRow { sample, until: None })
    }

    /// Takes a sample that holds until `until` or the next sample, whichever is earlier. `max_gap` does not shorten its
    /// hold, and it holds even if it is the tag's last sample.
    pub fn push_until(&mut self, tag: &Tag, sample: Sample, until: Time) -> Result<(), Error> {
        self.add(tag, ImportRow { sample, until: Some(until) })
    }

    #[inline]
    fn add(&mut self, tag: &Tag, row: ImportRow) -> Result<(), Error> {
        let place = self.places.get(tag.ix.index()).copied().flatten().unwrap_or_else(|| self.add_tag(tag));
        if row.sample.time >= self.allowed.end() {
            self.report.in_the_future += 1;
            return Ok(());
        }
        let target = &mut self.targets[place];
        target.time_range =
            Some(enclosing(target.time_range, Window::new(row.sample.time, row.end(Duration::ZERO))));
        if row.sample.time >= self.allowed.start() {
            self.report.only_summarised += u64::from(row.sample.time < self.kept_from);
            self.staging.push(&self.store, place, &row)?;
        } else {
            self.report.older_than_keep += 1;
            if target.last_expired.as_ref().is_none_or(|last| last.sample.time <= row.sample.time) {
                target.last_expired = Some(row);
            }
        }
        Ok(())
    }

    fn add_tag(&mut self, tag: &Tag) -> usize {
        let (series, unit_scale) = (self.store.record(tag).all_series(), self.store.unit_scale(tag, None));
        self.places.resize(self.places.len().max(tag.ix.index() + 1), None);
        self.places[tag.ix.index()] = Some(self.targets.len());
        self.targets.push(ImportedTag {
            series,
            unit_scale,
            is_analog: tag.kind == Kind::Analog,
            stale_after: tag.stale_after,
            last_expired: None,
            time_range: None,
        });
        self.staging.add_tag()
    }

    /// Stores the samples. Each holds until the tag's next one, but not past a stop of the logger or the
    /// tag's `stale_after`, and an analog value for at most `max_gap`.
    pub fn commit(mut self, max_gap: Duration) -> Result<Imported, Error> {
        let store = self.store.clone();
        if !store.clock.is_credible() {
            return Err(Error::NoClock);
        }
        let segment_lock = store.segment_lock.lock();
        store.ensure_space_for(0)?;
        store.save()?;
        let (mut stored, mut encoder) = (store.view().layers(), Encoder::new(&store, Some(self.span())));
        let mut places: Vec<_> = (0..self.targets.len()).collect();
        places.sort_by_key(|place| self.targets[*place].series[0]);
        self.logging_stops.sort();
        let mut coverage = Coverage::new();
        for place in places {
            let (target, failed) = (&self.targets[place], store.folder.disk_error(""));
            let Some(window) = target.time_range.and_then(|range| range.overlap(self.allowed)) else {
                continue;
            };
            let mut recorder = CoverageRecorder { sink: &mut encoder, filled: Vec::new() };
            let mut mask = Mask::new(&mut stored, store.catalog(), &target.series, window, &mut recorder)?;
            mask.exclude(
                &store.summarised_hours(&target.series, Window::new(window.start(), self.kept_from))?,
            );
            let (mut last, mut distinct) = (target.last_expired.clone(), 0);
            let until_stale = target.stale_after.map_or(Duration::MAX, |it| it.max(self.logging_interval));
            let max_hold = if target.is_analog { max_gap.min(until_stale) } else { until_stale };
            let hold_end = |row: &ImportRow| {
                let stops = &self.logging_stops;
                let next_stop = stops.get(stops.partition_point(|stop| *stop <= row.sample.time));
                row.end(max_hold)
                    .min(next_stop.filter(|_| row.until.is_none()).map_or(Time::MAX, |stop| *stop))
            };
            for rows in self.staging.days(place).map_err(&failed)? {
                store.ensure_not_stopping()?;
                let mut rows = rows.map_err(&failed)?;
                self.report.repeated += put_in_order(&mut rows, |row| row.sample.time);
                distinct += rows.len() as u64;
                last = write_holds(last.into_iter().chain(rows), hold_end, target.unit_scale, &mut mask);
            }
            if let Some(last) = last {
                let window = Window::new(last.sample.time, last.end(Duration::ZERO));
                mask.holds(&[last.sample], target.unit_scale, window);
            }
            self.report.stored += mask.passed;
            self.report.already_had_data += distinct - mask.passed;
            if !recorder.filled.is_empty() {
                coverage.insert(target.series[0], recorder.filled);
            }
            encoder.end_series(target.series[0])?;
        }
        self.report.import_id =
            store.publish_import(encoder.finish()?, &self.file, self.report.stored, &coverage)?;
        drop(segment_lock);
        // The import is stored by now. If expiry fails, upkeep tries it again later.
        self.report.expired_before = store.expire().unwrap_or(None);
        Ok(self.report)
    }

    /// Returns the longest time that one segment can hold without becoming too large.
    fn span(&self) -> i64 {
        let bytes_a_day = BYTES_A_ROW * self.staging.max_rows_a_day();
        let max_size = self.store.max_file_size();
        let fits = |span: &i64| bytes_a_day / (DAY / span) as u64 <= max_size;
        self.store.segment_spans().find(fits).unwrap_or(QUARTER_HOUR)
    }
}

impl ImportRow {
    /// The time until which a row's value holds if no row follows. It is always later than the row's own time.
    fn end(&self, max_hold: Duration) -> Time {
        self.until.unwrap_or(self.sample.time + max_hold).max(self.sample.time.plus_millis(1))
    }
}

/// Gives the sink all rows but the last. It returns the last, whose hold depends on the row that follows.
fn write_holds(
    rows: impl Iterator<Item = ImportRow>,
    hold_end: impl Fn(&ImportRow) -> Time,
    unit_scale: UnitAndScaleId,
    sink: &mut dyn Sink,
) -> Option<ImportRow> {
    let (mut rows, mut run) = (rows.peekable(), Vec::new());
    let mut flush = |run: &mut Vec<Sample>, end: Time, next: Time| {
        if let Some(first) = run.first() {
            sink.holds(run, unit_scale, Window::new(first.time, end));
        }
        sink.gap(Window::new(end, next), GapReason::NotCollected);
        run.clear();
    };
    while let Some(row) = rows.next() {
        let Some(next) = rows.peek().map(|next| next.sample.time) else {
            flush(&mut run, row.sample.time, row.sample.time);
            return Some(row);
        };
        let end = hold_end(&row);
        run.push(row.sample);
        if end < next {
            flush(&mut run, end, next);
        }
    }
    None
}
