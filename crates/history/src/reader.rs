//! Reads a tag's history in engineering units, with a reason for every gap.

use std::sync::Arc;

use tagbridge_core::series::{BlockSummary, Gap, GapReason, Sample, Scale, Time, Value, Walker, Window};
use tagbridge_model::Tag;

use super::catalog::{Catalog, TagRecord, UnitAndScaleId, all_scaled, scaled};
use super::hour_codec::{StoredHour, read_hours};
use super::layers::Layers;
use super::segment::chunk::decode_numbers;
use super::store::{Store, View};
use super::track::{BlockOffer, Sink};
use super::{DAY, Error, HOUR};

/// A tag's sample or gap at one moment.
#[derive(Clone, Debug, PartialEq)]
pub enum InForce {
    Sample(Sample),
    Gap { reason: GapReason, since: Option<Time> },
}

/// Reads tags' history. It caches what it last read, so it is quickest when tags are read in the model's order.
pub struct Reader {
    store: Arc<Store>,
    files: Option<(Arc<View>, Layers)>,
    /// Set while summaries are made from this time on. They use all samples that are stored, whatever `keep` hides.
    summarising_from: Option<Time>,
}

impl Reader {
    pub(super) fn new(store: Arc<Store>) -> Reader {
        Reader { store, files: None, summarising_from: None }
    }

    pub(super) fn for_summaries(store: Arc<Store>, from: Time) -> Reader {
        Reader { store, files: None, summarising_from: Some(from) }
    }

    /// Gives `walker` pieces that fill `window` exactly.
    pub fn walk(&mut self, tag: &Tag, window: Window, walker: &mut dyn Walker) -> Result<(), Error> {
        let horizon = if self.summarising_from.is_some() { Time::MIN } else { self.store.horizon() };
        let from = if walker.takes_hours() {
            self.walk_hours(tag, window, horizon, walker)?
        } else {
            window.start()
        };
        self.walk_samples(tag, Window::new(from, window.end()), horizon, walker)
    }

    /// Returns the time before which hourly summaries replace expired samples. It is `Time::MIN` if none does.
    pub fn summaries_until(&self) -> Time {
        let view = self.store.view();
        let expired_until = view.expired_until(self.store.horizon());
        let is_used = view.summaries.iter().any(|file| file.window.start() < expired_until);
        if is_used { expired_until.plus_millis(HOUR) } else { Time::MIN }
    }

    /// Fills `window` up to the end of the last hourly summary that `walker` takes, and returns that time.
    fn walk_hours(
        &mut self,
        tag: &Tag,
        window: Window,
        horizon: Time,
        walker: &mut dyn Walker,
    ) -> Result<Time, Error> {
        let (view, record, catalog) = (self.store.view(), self.store.record(tag), self.store.catalog());
        let expired_until = view.expired_until(horizon);
        let kept_from = self.store.clock.hidden_before(self.store.limits().summaries_kept_for());
        let starts = Window::new(
            window.start().max(kept_from),
            expired_until.min(self.summarising_from.unwrap_or(window.end())),
        );
        // An import may have stored samples again where others had expired.
        let has_samples = |hour: Window| {
            let earlier = view.segments.iter().take_while(|segment| segment.window.start() <= hour.start());
            hour.start() >= horizon && earlier.into_iter().any(|segment| segment.window.covers(hour))
        };
        let mut from = window.start();
        for file in view.summaries.iter().filter(|file| file.window.overlap(starts).is_some()) {
            let mut hours = Vec::new();
            for series in record.all_series() {
                hours.append(&mut read_hours(file, series)?);
            }
            hours.sort_by_key(|stored| stored.hour.window.start());
            for StoredHour { unit, hour } in hours.iter().filter(|it| starts.contains(it.hour.window.start()))
            {
                let (start, end) = (hour.window.start(), hour.window.end());
                if start < from
                    || end > window.end()
                    || has_samples(hour.window)
                    || !catalog.same_unit(*unit, &record, tag)
                {
                    continue;
                }
                if from < start {
                    self.walk_samples(tag, Window::new(from, start), horizon, walker)?;
                }
                from = if walker.hour(hour) { end } else { start };
            }
        }
        Ok(from)
    }

    fn walk_samples(
        &mut self,
        tag: &Tag,
        window: Window,
        horizon: Time,
        walker: &mut dyn Walker,
    ) -> Result<(), Error> {
        let (store, view) = (&*self.store, self.store.view());
        let (view, layers) = match &mut self.files {
            Some((known, layers)) if Arc::ptr_eq(known, &view) => (&*known, layers),
            files => {
                let (view, layers) = files.insert((view.clone(), view.layers_for_answers()));
                (&*view, layers)
            }
        };
        let (record, now) = (store.record(tag), store.clock.now());
        let horizon = horizon.clamp(window.start(), window.end());
        let first = view.stored_from.unwrap_or(Time::MAX).clamp(window.start(), horizon);
        send_gap(walker, window.start(), first, GapReason::NotCollected);
        send_gap(walker, first, horizon, GapReason::Expired);
        let mut converter = UnitConverter { store, view, tag, record: &record, now, walker, known: None };
        let (series, mut from) = (record.all_series(), horizon);
        for gap in view.withdrawn.within(&series, Window::new(horizon, window.end())) {
            layers.walk(&series, Window::new(from, gap.window.start()), &mut converter)?;
            converter.gap(gap.window, gap.reason);
            from = gap.window.end();
        }
        layers.walk(&series, Window::new(from, window.end()), &mut converter)
    }

    /// Returns the tag's present sample or gap. While the service runs this comes from memory, so it works even when
    /// nothing can be stored.
    pub fn current(&mut self, tag: &Tag) -> Result<InForce, Error> {
        let record = self.store.record(tag);
        let series = self.store.live.lock().series.get(record.series as usize).cloned();
        let Some(series) = series.filter(|series| !series.is_blank()) else {
            return self.at(tag, self.store.clock.now());
        };
        let conversion = conversion(&self.store.catalog(), series.unit_scale, &record, tag);
        Ok(match (series.gap, series.sample, conversion) {
            (Some((reason, since)), ..) => InForce::Gap { reason, since: Some(since) },
            (None, Some(raw), Ok(scale)) => InForce::Sample(scaled(&raw, scale.as_ref())),
            (None, _, conversion) => {
                InForce::Gap { reason: conversion.err().unwrap_or(GapReason::NotCollected), since: None }
            }
        })
    }

    /// What was in force at `time`. The start of a gap is looked for up to a month back.
    pub fn at(&mut self, tag: &Tag, time: Time) -> Result<InForce, Error> {
        let mut ends = WalkEnds::default();
        for back in [0, HOUR, DAY, 31 * DAY] {
            let window = Window::new(time.plus_millis(-back), time.plus_millis(1));
            ends = WalkEnds::default();
            self.walk(tag, window, &mut ends)?;
            match (ends.last_sample.take(), ends.last_gap) {
                (Some(sample), None) => return Ok(InForce::Sample(sample)),
                (_, Some(gap)) if gap.window.start() > window.start() => {
                    return Ok(InForce::Gap { reason: gap.reason, since: Some(gap.window.start()) });
                }
                _ => {}
            }
        }
        Ok(InForce::Gap {
            reason: ends.last_gap.map_or(GapReason::NotCollected, |gap| gap.reason),
            since: None,
        })
    }

    /// The earliest moment at which the tag has a value in its present unit.
    pub fn history_from(&mut self, tag: &Tag) -> Result<Option<Time>, Error> {
        let Some(first) = self.store.view().stored_from else { return Ok(None) };
        let now = self.store.clock.now();
        let (mut from, mut step) = (first.max(self.store.horizon()), HOUR);
        while from <= now {
            let mut ends = WalkEnds::default();
            self.walk(tag, Window::new(from, from.plus_millis(step)), &mut ends)?;
            if ends.first_held.is_some() {
                return Ok(ends.first_held);
            }
            (from, step) = (from.plus_millis(step), step * 2);
        }
        Ok(None)
    }

    /// Whether data for `time` or later is still being moved to its true time by a clock correction, and reads as a gap
    /// meanwhile.
    pub fn is_being_corrected_from(&self, time: Time) -> bool {
        self.store.write(|_| {});
        let view = self.store.view();
        let mut targets =
            view.set_aside.iter().filter_map(|(_, aside)| Some(aside.window.moved_by(aside.move_by?)));
        !view.corrections.is_empty() || targets.any(|target| target.end() > time)
    }

    pub fn limits_changed_at(&self, tag: &Tag) -> Option<Time> {
        self.store.record(tag).limits_changed_at
    }

    /// The watermark of these tags: the latest time up to which all their data has arrived. A server that is down
    /// does not hold it back.
    pub fn complete_until<'a>(&self, tags: impl IntoIterator<Item = &'a Tag>) -> Time {
        let (catalog, now) = (self.store.catalog(), self.store.clock.now());
        let (live, mut until) = (self.store.live.lock(), now);
        let oldest = live.watermarks.values().copied().fold(now, Time::min);
        for tag in tags {
            // A calculated tag may read from any server.
            if until == oldest || tag.formula().is_some() {
                return oldest;
            }
            let series = catalog.record(tag).and_then(|record| live.series.get(record.series as usize));
            until = series
                .and_then(|series| live.watermarks.get(&series.feed))
                .map_or(until, |watermark| until.min(*watermark));
        }
        until
    }
}

impl View {
    /// The time before which samples are deleted, or hidden by `horizon`.
    fn expired_until(&self, horizon: Time) -> Time {
        self.expired.map_or(horizon, |expired| horizon.max(expired.end()))
    }
}

fn send_gap(walker: &mut dyn Walker, start: Time, end: Time, reason: GapReason) {
    if start < end {
        walker.gap(Gap { window: Window::new(start, end), reason });
    }
}

/// Sends a block to the walker as columns of times and numbers. It returns `None` if that fails. The block is then read
/// as samples, which also detects any damage to it.
fn send_numbers(walker: &mut dyn Walker, offer: &BlockOffer, scale: Option<Scale>) -> Option<()> {
    let shared_times = offer.shared_times.map(offer.read).transpose().ok()?.unwrap_or_default();
    let (times, mut numbers) =
        decode_numbers(&(offer.read)(offer.chunk).ok()?, &shared_times, offer.block.window)?;
    if let Some(scale) = scale {
        let is_single = matches!(offer.block.first.value, Some(Value::F32(_)));
        for x in &mut numbers {
            *x = scale.apply(&if is_single { Value::F32(*x as f32) } else { Value::F64(*x) }).number()?;
        }
    }
    walker.numbers(&offer.block, &times, &numbers);
    Some(())
}

/// The scale to apply to stored values, or the reason why they cannot be shown.
type Conversion = Result<Option<Scale>, GapReason>;

fn conversion(catalog: &Catalog, id: UnitAndScaleId, record: &TagRecord, tag: &Tag) -> Conversion {
    let unit_scale = catalog.unit_scale(id).ok_or(GapReason::Damaged)?;
    if catalog.same_unit(id, record, tag) { Ok(unit_scale.scale) } else { Err(GapReason::UnitChanged) }
}

/// A sink that converts raw values to engineering units, adds the manifest's reasons to gaps, and passes both to a
/// walker.
struct UnitConverter<'a> {
    store: &'a Store,
    view: &'a View,
    tag: &'a Tag,
    record: &'a TagRecord,
    now: Time,
    walker: &'a mut dyn Walker,
    known: Option<(UnitAndScaleId, Conversion)>,
}

impl UnitConverter<'_> {
    fn conversion(&mut self, id: UnitAndScaleId) -> Conversion {
        match self.known {
            Some((known, conversion)) if known == id => conversion,
            _ => self.known.insert((id, conversion(&self.store.catalog(), id, self.record, self.tag))).1,
        }
    }

    /// Gives gaps with the manifest's reasons for time about which no file has a record.
    fn send_with_reasons(&mut self, window: Window) {
        let (reasons, mut from) = (&self.view.gap_reasons, window.start());
        for gap in &reasons[reasons.partition_point(|gap| gap.window.end() <= from)..] {
            if gap.window.start() >= window.end() {
                break;
            }
            // Downtime from before the service first collected this tag is `not_collected`.
            let start = match gap.reason {
                GapReason::Damaged | GapReason::Expired | GapReason::ClockInvalid => from,
                _ => self.record.live_since.unwrap_or(Time::MAX).max(from),
            };
            if let Some(part) = gap.window.overlap(Window::new(start, window.end())) {
                send_gap(self.walker, from, part.start(), GapReason::NotCollected);
                send_gap(self.walker, part.start(), part.end(), gap.reason);
                from = part.end();
            }
        }
        send_gap(self.walker, from, window.end(), GapReason::NotCollected);
    }
}

impl Sink for UnitConverter<'_> {
    fn block(&mut self, offer: &BlockOffer) -> bool {
        match self.conversion(offer.unit_scale) {
            Ok(scale) => {
                self.walker.scale(scale);
                self.walker.block(&offer.block)
                    || self.walker.takes_numbers() && send_numbers(self.walker, offer, scale).is_some()
            }
            Err(reason) => {
                self.walker.gap(Gap { window: offer.block.window, reason });
                true
            }
        }
    }

    fn holds(&mut self, samples: &[Sample], unit_scale: UnitAndScaleId, window: Window) {
        match self.conversion(unit_scale).inspect(|scale| self.walker.scale(*scale)) {
            Ok(scale) => self.walker.holds(&all_scaled(samples, scale.as_ref()), window),
            Err(reason) => self.walker.gap(Gap { window, reason }),
        }
    }

    fn gap(&mut self, window: Window, reason: GapReason) {
        let future = self.now.plus_millis(1).clamp(window.start(), window.end());
        match reason {
            GapReason::NotCollected => self.send_with_reasons(Window::new(window.start(), future)),
            reason => send_gap(self.walker, window.start(), future, reason),
        }
        send_gap(self.walker, future, window.end(), GapReason::NotCollected);
    }
}

/// A walker that keeps only the start of the first value, and the last sample or gap.
#[derive(Default)]
struct WalkEnds {
    first_held: Option<Time>,
    last_sample: Option<Sample>,
    /// Set if the walk ends in a gap.
    last_gap: Option<Gap>,
}

impl Walker for WalkEnds {
    fn block(&mut self, block: &BlockSummary) -> bool {
        self.hold(&block.last, block.window);
        true
    }

    fn hold(&mut self, sample: &Sample, during: Window) {
        self.first_held.get_or_insert(during.start());
        (self.last_sample, self.last_gap) = (Some(sample.clone()), None);
    }

    fn gap(&mut self, gap: Gap) {
        let start = self.last_gap.filter(|last| last.reason == gap.reason).unwrap_or(gap).window.start();
        self.last_gap = Some(Gap { window: Window::new(start, gap.window.end()), ..gap });
    }
}
