//! The set of segment files that one sealing, merge or import is writing.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use tagbridge_core::series::Window;

use crate::Error;
use crate::catalog::SeriesId;
use crate::segment::{SegmentWriter, Unpublished};
use crate::store::Store;

const CHECK_SPACE_EVERY: u64 = 256 << 10;

pub struct SegmentOutput<'a> {
    store: &'a Store,
    /// If this is set, a separate segment is written for each period of this many milliseconds.
    pub span: Option<i64>,
    writers: BTreeMap<i64, SegmentWriter>,
    files: Unpublished,
    /// How much had been written to the folder when the disk was last seen to have room.
    checked_at: u64,
}

impl<'a> SegmentOutput<'a> {
    pub fn new(store: &'a Store, span: Option<i64>) -> SegmentOutput<'a> {
        let (files, checked_at) = (Unpublished::new(&store.folder), store.folder.bytes_written());
        SegmentOutput { store, span, writers: BTreeMap::new(), files, checked_at }
    }

    /// The writer of the segment that a block with this time belongs in.
    pub fn writer(&mut self, block: Window) -> Result<&mut SegmentWriter, Error> {
        let written = self.store.folder.bytes_written();
        if written >= self.checked_at + CHECK_SPACE_EVERY {
            self.checked_at = written;
            self.store.ensure_space_for(CHECK_SPACE_EVERY)?;
        }
        Ok(match self.writers.entry(self.span.map_or(0, |span| block.start().millis().div_euclid(span))) {
            Entry::Occupied(writer) => writer.into_mut(),
            Entry::Vacant(place) => {
                place.insert(SegmentWriter::create(&mut self.files, self.store.next_id())?)
            }
        })
    }

    pub fn end_series(&mut self, series: SeriesId) -> Result<(), Error> {
        self.store.ensure_not_stopping()?;
        self.writers.values_mut().try_for_each(|writer| writer.end_series(series))
    }

    pub fn finish(mut self) -> Result<Unpublished, Error> {
        for writer in self.writers.into_values() {
            self.files.segments.push(writer.finish()?);
        }
        Ok(self.files)
    }
}
