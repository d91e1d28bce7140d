//! Reads one series after another from a segment.

use std::sync::Arc;

use tagbridge_core::series::{GapReason, Time, Window};

use super::{Body, DirectoryEntry, Page, Segment, chunk, summary};
use crate::catalog::SeriesId;
use crate::layer::{Layer, ReadFailure};
use crate::track::{BlockOffer, Sink, Track};
use crate::{Error, encoding, shard_of};

pub struct SegmentCursor {
    segment: Arc<Segment>,
    read_failure: ReadFailure,
    page: Option<(u32, Page)>,
    directory: Directory,
    /// The block that was decoded last.
    track: Track,
}

#[derive(Default)]
struct Directory {
    series: Option<SeriesId>,
    unreadable: bool,
    bytes: Vec<u8>,
    /// Each block's time, and the offset of its entry in `bytes`.
    blocks: Vec<(Window, usize)>,
}

impl SegmentCursor {
    pub fn new(segment: Arc<Segment>, read_failure: ReadFailure) -> SegmentCursor {
        SegmentCursor {
            segment,
            read_failure,
            page: None,
            directory: Directory::default(),
            track: Track::default(),
        }
    }

    fn read_directory(&mut self, series: SeriesId) -> Result<Directory, Error> {
        let (segment, shard) = (&*self.segment, shard_of(series));
        let mut directory = Directory { series: Some(series), ..Directory::default() };
        let page = match &mut self.page {
            Some((loaded, page)) if *loaded == shard => page,
            other => &mut other.insert((shard, segment.page(shard)?)).1,
        };
        directory.bytes = segment.directory_in(page, series)?.unwrap_or_default();
        let (mut rest, mut end) = (&directory.bytes[..], Time::default());
        while !rest.is_empty() {
            let position = directory.bytes.len() - rest.len();
            let entry: DirectoryEntry = segment.or_damaged(encoding::take(&mut rest))?;
            let start = end.plus_millis(entry.after);
            end = start.plus_millis(entry.millis);
            let is_in_order = entry.millis > 0 && (entry.after >= 0 || directory.blocks.is_empty());
            if !is_in_order || start < segment.window.start() || segment.window.end() < end {
                return segment.or_damaged(Err(encoding::Corrupt));
            }
            directory.blocks.push((Window::new(start, end), position));
        }
        Ok(directory)
    }

    fn walk_block(&mut self, at: usize, part: Window, sink: &mut dyn Sink) -> Result<(), Error> {
        let (segment, (window, position)) = (&*self.segment, self.directory.blocks[at]);
        let entry: DirectoryEntry =
            segment.or_damaged(encoding::take(&mut &self.directory.bytes[position..]))?;
        let (shared_times, chunk, summary) = match entry.body {
            Body::Inline(_) => (None, None, &[][..]),
            Body::Separate { chunk, summary } => (None, Some(chunk), summary),
            Body::Shared { shared_times, chunk, summary } => (Some(shared_times), Some(chunk), summary),
        };
        if let Some(chunk) = chunk
            && part == window
            && !summary.is_empty()
        {
            let (unit_scale, block) = segment.or_damaged(summary::decode(summary, window))?;
            let (file, read) = (segment.id, &|range| segment.read(range));
            if sink.block(&BlockOffer { block, unit_scale, file, read, shared_times, chunk, summary }) {
                return Ok(());
            }
        }
        if self.track.window() != Some(window) {
            let shared_times =
                shared_times.map_or(Ok(Vec::new()), |shared_times| segment.read(shared_times))?;
            let bytes = match entry.body {
                Body::Inline(bytes) => bytes.to_vec(),
                Body::Separate { chunk, .. } | Body::Shared { chunk, .. } => segment.read(chunk)?,
            };
            let decoded = chunk::decode(&bytes, &shared_times, window.start(), &mut self.track);
            let fits = self.track.window() == Some(window) && self.track.is_in_order();
            let decoded = decoded.and(if fits { Ok(()) } else { Err(encoding::Corrupt) });
            segment.or_damaged(decoded).inspect_err(|_| self.track.clear())?;
        }
        self.track.walk(part, sink);
        Ok(())
    }
}

impl Layer for SegmentCursor {
    fn window(&self) -> Window {
        self.segment.window
    }

    fn seek(&mut self, series: SeriesId, _wanted: Window) -> Option<Window> {
        if self.directory.series != Some(series) {
            self.track.clear();
            self.directory = self.read_directory(series).unwrap_or_else(|error| {
                self.read_failure.note(error);
                Directory { series: Some(series), unreadable: true, ..Directory::default() }
            });
        }
        let blocks = &self.directory.blocks;
        if self.directory.unreadable {
            return Some(self.segment.window);
        }
        Some(Window::new(blocks.first()?.0.start(), blocks.last()?.0.end()))
    }

    fn walk(&mut self, window: Window, sink: &mut dyn Sink) {
        if self.directory.unreadable {
            return sink.gap(window, GapReason::Damaged);
        }
        let mut from = window.start();
        let first = self.directory.blocks.partition_point(|(block, _)| block.end() <= from);
        for at in first..self.directory.blocks.len() {
            let Some(part) = self.directory.blocks[at].0.overlap(window) else { break };
            if from < part.start() {
                sink.gap(Window::new(from, part.start()), GapReason::NotCollected);
            }
            if let Err(error) = self.walk_block(at, part, sink) {
                self.read_failure.note(error);
                sink.gap(part, GapReason::Damaged);
            }
            from = part.end();
        }
        if from < window.end() {
            sink.gap(Window::new(from, window.end()), GapReason::NotCollected);
        } else if self.directory.blocks.last().is_some_and(|(last, _)| last.end() == from) {
            // The cache is dropped here, or a walk through a year would keep a block of every day in memory.
            (self.directory, self.track) = Default::default();
        }
    }
}
