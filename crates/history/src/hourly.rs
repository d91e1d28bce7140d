//! Hourly summaries, which outlive the samples.
//!
//! Each file holds 32 days of every tag. A day is summarised once it is over, and again whenever its samples
//! change. The arithmetic lives outside this crate, so the store is given a function that does it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tagbridge_core::series::{Time, Walker, Window};
use tagbridge_model::Tag;

use super::catalog::SeriesId;
use super::hour_codec::{self, StoredHour, read_hours};
use super::manifest::FileId;
use super::segment::{Segment, Unpublished};
use super::segment_output::SegmentOutput;
use super::store::{Store, View};
use super::summariser::{Summariser, SummaryJob};
use super::windows::{days_of, overlaps};
use super::{DAY, Error, HOUR, Reader};

const DAYS_A_FILE: i64 = 32;
/// A day is summarised this long after its end, when its last hour is complete in every time zone.
const WAIT_AFTER_DAY: i64 = HOUR + 600_000;

impl Store {
    /// Summarises the days that are over, and any other in `expiring`. The caller holds `segment_lock`.
    pub fn summarise(self: &Arc<Store>, expiring: Option<Window>) -> Result<(), Error> {
        let Some(summariser) = self.summariser.lock().clone().filter(|_| self.clock.is_credible()) else {
            return Ok(());
        };
        let (view, is_on) = (self.view(), self.limits().keep_summaries.is_some());
        let days = self.change_unsummarised_days(&view, is_on);
        let first_open_day = self.clock.now().plus_millis(-WAIT_AFTER_DAY).millis().div_euclid(DAY);
        let is_due =
            |day: &i64| *day < first_open_day || expiring.is_some_and(|it| days_of(it).contains(day));
        let due = Vec::from_iter(days.into_iter().filter(is_due).filter(|_| view.corrections.is_empty()));
        for days in due.chunk_by(|a, b| a.div_euclid(DAYS_A_FILE) == b.div_euclid(DAYS_A_FILE)) {
            self.summarise_days(&summariser, days, first_open_day)?;
        }
        Ok(())
    }

    /// Starts or stops keeping track of the days that lack summaries, and returns them.
    fn change_unsummarised_days(&self, view: &View, is_on: bool) -> BTreeSet<i64> {
        let days = &mut self.file_set.lock().manifest.unsummarised_days;
        if !is_on {
            *days = None;
            return BTreeSet::new();
        }
        days.get_or_insert_with(|| view.segments.iter().flat_map(|segment| days_of(segment.window)).collect())
            .clone()
    }

    /// Writes a new version of the file that holds these days, with their summaries calculated again.
    fn summarise_days(
        self: &Arc<Store>,
        summariser: &Summariser,
        days: &[i64],
        first_open_day: i64,
    ) -> Result<(), Error> {
        let (model, view) = (&*summariser.model, self.view());
        let period = Time::from_millis(days[0].div_euclid(DAYS_A_FILE) * DAYS_A_FILE * DAY);
        let old =
            view.summaries.iter().find(|file| (0..HOUR).contains(&file.window.start().millis_since(period)));
        // Hours follow the plant's clock, so that they add up to its days where that is half an hour off UTC.
        let offset = i64::from(model.zone().to_offset(period.timestamp()).seconds()) * 1000;
        let start = old.map_or(period.plus_millis((-offset).rem_euclid(HOUR)), |old| old.window.start());
        let hours_of = |day: &i64| {
            let first = start.plus_millis(day.rem_euclid(DAYS_A_FILE) * DAY);
            (0..24).map(move |hour| Window::new(first, first.plus_millis(HOUR)).moved_by(hour * HOUR))
        };
        let runs: Vec<Vec<Window>> =
            days.chunk_by(|a, b| a + 1 == *b).map(|run| run.iter().flat_map(hours_of).collect()).collect();
        let is_outdated = |hour: Window| days.binary_search(&hour.start().millis().div_euclid(DAY)).is_ok();
        let expired_until = view.expired.map_or(Time::MIN, Window::end);

        let collected = model.tags().iter().filter(|tag| tag.server().is_some());
        let tags: BTreeMap<SeriesId, &Tag> = collected.map(|tag| (self.record(tag).series, tag)).collect();
        let mut readers =
            Vec::from_iter(runs.iter().map(|run| Reader::for_summaries(self.clone(), run[0].start())));
        let files = self.rewrite_summaries(old, start, tags.keys().copied(), |series, hours| {
            let Some(tag) = tags.get(&series) else { return Ok(()) };
            // Where samples have expired, the old summary was made from more data. It is kept unless the new one has
            // more good time.
            hours.retain(|old| !is_outdated(old.hour.window) || old.hour.window.start() < expired_until);
            let unit = self.record(tag).unit_scale;
            for (run, reader) in runs.iter().zip(&mut readers) {
                let complete_until = reader.complete_until([*tag]);
                let walk = &mut |window, walker: &mut dyn Walker| Ok(reader.walk(tag, window, walker)?);
                let new = (summariser.summarise)(SummaryJob { model, tag, hours: run, complete_until, walk })
                    .map_err(Error::Summary)?;
                hours.extend(new.into_iter().map(|hour| StoredHour { unit, hour }));
            }
            hours.sort_by_key(|it| (it.hour.window.start(), -it.hour.summary.good_millis));
            hours.dedup_by_key(|it| it.hour.window.start());
            Ok(())
        })?;
        let damage = Vec::from_iter(old.and_then(|old| self.damage_of(old)));
        self.publish(files, |manifest| {
            manifest.segments.retain(|(id, _)| Some(*id) != old.map(|old| old.id));
            manifest.damage.extend(damage.iter().cloned());
            if let Some(unsummarised) = &mut manifest.unsummarised_days {
                unsummarised.retain(|day| *day >= first_open_day || days.binary_search(day).is_err());
            }
        })
    }

    /// Writes a copy of `old` in which `change` has edited each series' hours, including those of `more_series`.
    fn rewrite_summaries(
        &self,
        old: Option<&Arc<Segment>>,
        start: Time,
        more_series: impl Iterator<Item = SeriesId>,
        mut change: impl FnMut(SeriesId, &mut Vec<StoredHour>) -> Result<(), Error>,
    ) -> Result<Unpublished, Error> {
        let (window, mut output) =
            (Window::new(start, start.plus_millis(DAYS_A_FILE * DAY)), SegmentOutput::new(self, None));
        let old_series = old.into_iter().flat_map(|old| old.series());
        for series in BTreeSet::from_iter(old_series.chain(more_series)) {
            let mut hours = old.map_or(Ok(Vec::new()), |old| read_hours(old, series))?;
            change(series, &mut hours)?;
            if !hours.is_empty() {
                output.writer(window)?.put_summaries(window, hour_codec::encode(start, &hours));
            }
            output.end_series(series)?;
        }
        output.finish()
    }

    /// The hours that overlap `window` and have a summary in any of these series, in order.
    pub fn summarised_hours(&self, series: &[SeriesId], window: Window) -> Result<Vec<Window>, Error> {
        let mut hours = Vec::new();
        for file in self.view().summaries.iter().filter(|file| file.window.overlap(window).is_some()) {
            for series in series {
                hours.extend(
                    read_hours(file, *series)?.iter().filter_map(|it| it.hour.window.overlap(window)),
                );
            }
        }
        hours.sort_by_key(|hour| hour.start());
        hours.dedup();
        Ok(hours)
    }

    /// Writes copies of the files that have hours in the `erased` windows, without those hours. The ids of the old
    /// files are added to `replaced`.
    pub fn summaries_without(
        &self,
        erased: &BTreeMap<SeriesId, Vec<Window>>,
        replaced: &mut BTreeSet<FileId>,
    ) -> Result<Unpublished, Error> {
        let mut files = Unpublished::new(&self.folder);
        let touches = |windows: &[Window], within: Window| overlaps(windows, within).next().is_some();
        for old in &self.view().summaries {
            if erased.values().any(|windows| touches(windows, old.window)) {
                let erase = |series, hours: &mut Vec<StoredHour>| {
                    if let Some(windows) = erased.get(&series) {
                        hours.retain(|stored| !touches(windows, stored.hour.window));
                    }
                    Ok(())
                };
                files.append(self.rewrite_summaries(
                    Some(old),
                    old.window.start(),
                    std::iter::empty(),
                    erase,
                )?);
                replaced.insert(old.id);
            }
        }
        Ok(files)
    }

    /// Rewrites a damaged file without its damaged parts. Hours whose samples are still stored are made again.
    pub fn salvage_summaries(&self, old: &Arc<Segment>) -> Result<(), Error> {
        let files =
            self.rewrite_summaries(Some(old), old.window.start(), std::iter::empty(), |_, _| Ok(()))?;
        let damage = self.damage_of(old);
        self.publish(files, |manifest| {
            manifest.remove_segment(old.id);
            manifest.damage.extend(damage.clone());
            manifest.outdate_summaries(old.window);
        })
    }
}
