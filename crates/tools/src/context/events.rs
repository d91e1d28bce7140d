//! The stored events that the caller may see.

use anyhow::Result;
use foldhash::HashSet;
use tagbridge_history::renames::Renames;
use tagbridge_model::{Asset, AssetIx};

use super::Context;
use crate::events::{Cursor, CursorKey, StoredEvent, Subject};

const EVENTS_PER_READ: u32 = 500;
/// A call reads the log at most this often, however few of the events the caller may see.
const MAX_READS: u32 = 40;

pub struct EventBatch {
    pub events: Vec<StoredEvent>,
    pub missed: bool,
    pub more: bool,
    /// It also counts the events that the caller may not see, so it must be encrypted before a caller gets it.
    pub cursor: Cursor,
}

impl Context<'_> {
    pub(crate) fn event_cursor_key(&self) -> Result<CursorKey> {
        self.stores.events.cursor_key()
    }

    pub(crate) fn cursor_after_all_events(&self) -> Result<Cursor> {
        self.stores.events.newest()
    }

    /// Returns up to `most` of the events that the caller may see. Without a cursor, it starts at the oldest.
    pub(crate) fn events_after(
        &self,
        after: Option<Cursor>,
        under: Option<&Asset>,
        most: usize,
    ) -> Result<EventBatch> {
        let (log, renames) = (&self.stores.events, Renames::of(self.model));
        let (cursor, missed) = log.resume(after)?;
        let mut filter = EventFilter { context: self, under, servers: None };
        let mut batch = EventBatch { events: Vec::new(), missed, more: true, cursor };
        for _ in 0..MAX_READS {
            let read = log.after(batch.cursor, EVENTS_PER_READ)?;
            let is_last = read.len() < EVENTS_PER_READ as usize;
            for mut stored in read {
                stored.event.subject.rename(&renames);
                let is_included = filter.includes(&stored.event.subject);
                if is_included && batch.events.len() == most {
                    return Ok(batch);
                }
                batch.cursor = stored.cursor;
                batch.events.extend(is_included.then_some(stored));
            }
            if is_last {
                return Ok(EventBatch { more: false, ..batch });
            }
        }
        Ok(batch)
    }

    /// The event with this id, unless it has expired or the caller may not see it.
    pub(crate) fn event(&self, id: &str) -> Result<Option<StoredEvent>> {
        let Some(before) = self.stores.events.cursor_before(id)? else { return Ok(None) };
        Ok(self.events_after(Some(before), None, 1)?.events.pop().filter(|event| event.id == id))
    }
}

struct EventFilter<'a> {
    context: &'a Context<'a>,
    under: Option<&'a Asset>,
    /// The servers of the tags in scope, found when first needed.
    servers: Option<HashSet<&'a str>>,
}

impl EventFilter<'_> {
    fn includes(&mut self, subject: &Subject) -> bool {
        let (context, under, model) = (self.context, self.under, self.context.model);
        let in_scope = |asset: AssetIx| {
            let is_below = |top: &Asset| {
                (top.ix.index()..top.ix.index() + model.subtree(top.ix).len()).contains(&asset.index())
            };
            context.sees(asset) && under.is_none_or(is_below)
        };
        let is_whole_plant = context.sees_everything() && under.is_none();
        match subject {
            Subject::Asset { id, through } => {
                let own = model.find_asset(id).map_or(is_whole_plant, |asset| in_scope(asset.ix));
                own && through.iter().all(|id| context.visible.contains_id(model, id))
            }
            Subject::Server(name) => {
                let tags = model.tags().iter().filter(|tag| in_scope(tag.asset));
                let servers =
                    self.servers.get_or_insert_with(|| tags.filter_map(|tag| tag.server()).collect());
                servers.contains(name.as_str())
            }
            Subject::Plant => is_whole_plant,
        }
    }
}
