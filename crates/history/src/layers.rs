//! Reads many files as one history. The files are layers: where one has no data, the next is asked.

use std::sync::Arc;

use tagbridge_core::series::{GapReason, Sample, Time, Window};

use super::Error;
use super::catalog::{SeriesId, UnitAndScaleId};
use super::journal::{Journal, JournalCursor};
use super::layer::{Layer, ReadFailure};
use super::segment::{Segment, SegmentCursor};
use super::track::{BlockOffer, Sink};

type Stack = Vec<Box<dyn Layer>>;

pub struct Layers {
    segments: Vec<Arc<Segment>>,
    journals: Vec<(Arc<Journal>, Time)>,
    /// One stack of cursors for each series of a tag. A tag has several series only after a late rename.
    stacks: Vec<Stack>,
    read_failure: ReadFailure,
}

impl Layers {
    /// Segments come in order of their start. Journals come oldest first, each with the time at which
    /// the next takes over.
    pub fn new(segments: &[Arc<Segment>], journals: &[(Arc<Journal>, Time)]) -> Layers {
        let (segments, journals) = (segments.to_vec(), journals.to_vec());
        Layers { segments, journals, stacks: Vec::new(), read_failure: ReadFailure::default() }
    }

    pub fn of_segment(segment: &Arc<Segment>) -> Layers {
        Layers::new(std::slice::from_ref(segment), &[])
    }

    /// Gives the sink samples and gaps that fill `window` exactly. `series` are the series of one tag, and each fills
    /// the gaps of those before it.
    pub fn walk(&mut self, series: &[SeriesId], window: Window, sink: &mut dyn Sink) -> Result<(), Error> {
        while self.stacks.len() < series.len() {
            let mut stack = Stack::new();
            for segment in &self.segments {
                stack.push(Box::new(SegmentCursor::new(segment.clone(), self.read_failure.clone())));
            }
            for (journal, handover) in &self.journals {
                let cursor = JournalCursor::new(journal.clone(), *handover, self.read_failure.clone());
                stack.push(Box::new(cursor));
            }
            self.stacks.push(stack);
        }
        if !window.is_empty() {
            walk_stacks(&mut self.stacks, series, window, sink);
        }
        self.read_failure.result()
    }
}

fn walk_stacks(stacks: &mut [Stack], series: &[SeriesId], window: Window, sink: &mut dyn Sink) {
    match (stacks, series) {
        ([stack, ..], [only]) => walk_layers(stack, *only, window, sink),
        ([stack, stacks @ ..], [first, series @ ..]) => {
            let below = &mut |gap, sink: &mut dyn Sink| walk_stacks(stacks, series, gap, sink);
            walk_layers(stack, *first, window, &mut GapFiller { sink, below });
        }
        _ => sink.gap(window, GapReason::NotCollected),
    }
}

fn walk_layers(mut layers: &mut [Box<dyn Layer>], series: SeriesId, window: Window, sink: &mut dyn Sink) {
    let mut left = window;
    while let [layer, lower @ ..] = layers {
        let wanted = layer.window().overlap(left);
        if let Some(part) = wanted.and_then(|wanted| layer.seek(series, wanted)?.overlap(left)) {
            if left.start() < part.start() {
                walk_layers(lower, series, Window::new(left.start(), part.start()), sink);
            }
            let below = &mut |gap, sink: &mut dyn Sink| walk_layers(lower, series, gap, sink);
            layer.walk(part, &mut GapFiller { sink, below });
            left = Window::new(part.end(), left.end());
            if left.is_empty() {
                return;
            }
        }
        layers = lower;
    }
    sink.gap(left, GapReason::NotCollected);
}

/// Passes data on, and fills each gap from the lower layers.
struct GapFiller<'a> {
    sink: &'a mut dyn Sink,
    below: &'a mut dyn FnMut(Window, &mut dyn Sink),
}

impl Sink for GapFiller<'_> {
    fn block(&mut self, offer: &BlockOffer) -> bool {
        self.sink.block(offer)
    }

    fn holds(&mut self, samples: &[Sample], unit_scale: UnitAndScaleId, window: Window) {
        self.sink.holds(samples, unit_scale, window);
    }

    fn gap(&mut self, window: Window, reason: GapReason) {
        match reason {
            GapReason::NotCollected => (self.below)(window, self.sink),
            reason => (self.below)(window, &mut ReasonOverride { sink: self.sink, reason }),
        }
    }
}

/// Passes on what the lower layers have. Where they have a gap too, the gap gets the upper layer's reason.
struct ReasonOverride<'a> {
    sink: &'a mut dyn Sink,
    reason: GapReason,
}

impl Sink for ReasonOverride<'_> {
    fn block(&mut self, offer: &BlockOffer) -> bool {
        self.sink.block(offer)
    }

    fn holds(&mut self, samples: &[Sample], unit_scale: UnitAndScaleId, window: Window) {
        self.sink.holds(samples, unit_scale, window);
    }

    fn gap(&mut self, window: Window, below: GapReason) {
        // The lower layer may have had data here, so `damaged` is the truer reason.
        self.sink.gap(window, if below == GapReason::Damaged { below } else { self.reason });
    }
}
