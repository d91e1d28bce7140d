//! Lists where stored data lies, for a reader that must notice when older history has changed.

use std::collections::BTreeSet;

use tagbridge_core::series::{Gap, GapReason, Window};
use tagbridge_model::Tag;

use crate::catalog::SeriesId;
use crate::shard_of;
use crate::store::Store;

/// A file or a recorded outage, with the window that it covers. What a reader gets for some time can change only if the
/// set of extents at that time changes too. The reverse does not hold, because merging files changes only the extents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub window: Window,
    /// Differs between extents, and changes when an extent's contents do.
    pub identity: [u64; 2],
}

impl Store {
    pub(crate) fn series_number(&self, tag: &Tag) -> SeriesId {
        self.record(tag).all_series().into_iter().min().unwrap_or_default()
    }

    pub(crate) fn extents(&self, tags: &[&Tag]) -> Vec<Extent> {
        let shards: BTreeSet<u32> =
            tags.iter().flat_map(|tag| self.record(tag).all_series()).map(shard_of).collect();
        let view = self.view();
        let segments =
            view.segments.iter().filter(|segment| segment.shards().any(|shard| shards.contains(&shard)));
        let segments = segments.map(|segment| Extent { window: segment.window, identity: [segment.id, 0] });
        let journals = view.journals.iter().map(|(journal, until)| {
            let recorded = journal.window();
            Extent {
                window: Window::new(recorded.start(), *until),
                identity: [journal.id, recorded.end().millis() as u64],
            }
        });
        let outages = view.gap_reasons.iter().filter(|gap| gap.reason != GapReason::Expired);
        let outages = outages.map(|&Gap { window, .. }| Extent {
            window,
            identity: [window.start().millis() as u64, window.end().millis() as u64],
        });
        segments.chain(journals).chain(outages).collect()
    }
}
