//! A filter that lets new data through only where none is stored, so that history is never overwritten.

use std::sync::Arc;

use tagbridge_core::series::{GapReason, Sample, Time, Window, during};

use super::Error;
use super::catalog::{Catalog, SeriesId, UnitAndScaleId, scaled};
use super::layers::Layers;
use super::track::{BlockOffer, Sink};
use super::windows::overlaps;

/// A period in which the series has no stored data, so that new data may fill it.
struct Hole {
    window: Window,
    /// The sample that was in force just before the hole, in engineering units.
    previous: Option<Sample>,
    /// The sample that is in force just after the hole, if that is known.
    next: Option<Sample>,
}

/// A sink that lists the holes in a series.
struct HoleFinder {
    catalog: Arc<Catalog>,
    holes: Vec<Hole>,
    last: Option<Sample>,
}

impl HoleFinder {
    fn of(
        stored: &mut Layers,
        catalog: Arc<Catalog>,
        series: &[SeriesId],
        window: Window,
    ) -> Result<HoleFinder, Error> {
        let mut finder = HoleFinder { catalog, holes: Vec::new(), last: None };
        stored.walk(series, window, &mut finder).map(|()| finder)
    }

    fn scaled(&self, raw: &Sample, unit_scale: UnitAndScaleId) -> Sample {
        scaled(raw, self.catalog.unit_scale(unit_scale).and_then(|unit_scale| unit_scale.scale.as_ref()))
    }
}

impl Sink for HoleFinder {
    fn block(&mut self, offer: &BlockOffer) -> bool {
        self.last = Some(offer.block.last.clone());
        true
    }

    fn holds(&mut self, samples: &[Sample], unit_scale: UnitAndScaleId, window: Window) {
        if let Some(at) =
            self.holes.len().checked_sub(1).filter(|at| self.holes[*at].window.end() == window.start())
        {
            self.holes[at].next = samples.first().map(|first| self.scaled(first, unit_scale));
        }
        self.last = samples.last().map(|last| self.scaled(last, unit_scale));
    }

    fn gap(&mut self, window: Window, _reason: GapReason) {
        match self.holes.last_mut() {
            Some(hole) if hole.window.end() == window.start() => {
                hole.window = Window::new(hole.window.start(), window.end());
            }
            _ => self.holes.push(Hole { window, previous: self.last.take(), next: None }),
        }
    }
}

/// A sink that passes on only what lies in the holes of the stored series. It reports all other time as `NotCollected`.
pub struct Mask<'a> {
    finder: HoleFinder,
    sink: &'a mut dyn Sink,
    /// How many samples were let through at their own time.
    pub passed: u64,
}

impl<'a> Mask<'a> {
    /// The mask lets nothing through outside `window`.
    pub fn new(
        stored: &mut Layers,
        catalog: Arc<Catalog>,
        series: &[SeriesId],
        window: Window,
        sink: &'a mut dyn Sink,
    ) -> Result<Mask<'a>, Error> {
        // The millisecond before the window shows which sample was in force before a hole at its start.
        let searched = Window::new(window.start().plus_millis(-1), window.end());
        let mut finder = HoleFinder::of(stored, catalog, series, searched)?;
        if let Some(first) = finder.holes.first_mut() {
            first.window = Window::new(first.window.start().max(window.start()), first.window.end());
        }
        Ok(Mask { finder, sink, passed: 0 })
    }

    /// Also blocks new data in these windows, which are in order and do not overlap.
    pub fn exclude(&mut self, windows: &[Window]) {
        for mut hole in std::mem::take(&mut self.finder.holes) {
            let whole = hole.window;
            for taken in overlaps(windows, whole) {
                let part = Window::new(hole.window.start(), taken.start());
                self.finder.holes.push(Hole { window: part, previous: hole.previous.take(), next: None });
                hole.window = Window::new(taken.end(), whole.end());
            }
            self.finder.holes.push(hole);
        }
        self.finder.holes.retain(|hole| !hole.window.is_empty());
    }

    /// Extends a hole that ends at `time` by one millisecond, if the sample there only repeats `held`. Segments are
    /// read before journals, so the repeat then continues `held` and does not count as a new sample. If the repeat is
    /// already in a `sealed` segment, nothing changes and the result is true, because no two segments may hold the
    /// same time.
    pub fn absorb_repeat(
        &mut self,
        (held, unit_scale): (&Sample, UnitAndScaleId),
        time: Time,
        sealed: &mut Layers,
        series: &[SeriesId],
    ) -> Result<bool, Error> {
        let (held, moment) = (self.finder.scaled(held, unit_scale), Window::new(time, time.plus_millis(1)));
        let HoleFinder { catalog, holes, .. } = &mut self.finder;
        let repeats = |first: &Sample| held.time < time && first.time == time && first.reads_like(&held);
        if let Ok(at) = holes.binary_search_by_key(&time, |hole| hole.window.end())
            && holes[at].next.as_ref().is_some_and(repeats)
        {
            if HoleFinder::of(sealed, catalog.clone(), series, moment)?.holes.is_empty() {
                return Ok(true);
            }
            holes[at].window = Window::new(holes[at].window.start(), moment.end());
        }
        Ok(false)
    }

    /// Gives `fill` each part of `window` that has no data.
    fn each_hole(
        &mut self,
        window: Window,
        mut fill: impl FnMut(&HoleFinder, &mut dyn Sink, Window, Option<&Sample>),
    ) {
        let (holes, mut from) = (&self.finder.holes, window.start());
        let skip = |sink: &mut dyn Sink, from: Time, to: Time| {
            if from < to {
                sink.gap(Window::new(from, to), GapReason::NotCollected);
            }
        };
        let later = &holes[holes.partition_point(|hole| hole.window.end() <= from)..];
        for hole in later.iter().take_while(|hole| hole.window.start() < window.end()) {
            let Some(part) = hole.window.overlap(window) else { continue };
            skip(self.sink, from, part.start());
            let previous = hole.previous.as_ref().filter(|_| part.start() == hole.window.start());
            fill(&self.finder, self.sink, part, previous);
            from = part.end();
        }
        skip(self.sink, from, window.end());
    }
}

impl Sink for Mask<'_> {
    fn holds(&mut self, samples: &[Sample], unit_scale: UnitAndScaleId, window: Window) {
        let mut passed = 0;
        self.each_hole(window, |finder, sink, part, previous| {
            let samples = during(samples, part);
            let first = finder.scaled(&samples[0], unit_scale);
            let is_older = first.time < part.start();
            passed += samples.len() as u64 - u64::from(is_older);
            let time = match previous.filter(|_| is_older) {
                Some(earlier) if earlier.reads_like(&first) => earlier.time,
                // The sample follows a different value, so it gets this later time to keep the times in order.
                Some(_) => part.start(),
                None => first.time,
            };
            if time != first.time {
                let mut samples = samples.to_vec();
                samples[0].time = time;
                sink.holds(&samples, unit_scale, part);
            } else {
                sink.holds(samples, unit_scale, part);
            }
        });
        self.passed += passed;
    }

    fn gap(&mut self, window: Window, reason: GapReason) {
        self.each_hole(window, |_, sink, part, _| sink.gap(part, reason));
    }
}
