//! Reads history and alarms for the tags and assets that the caller may see.

use tagbridge_analysis::{HistoryQuery, WorkBudget};
use tagbridge_core::series::{Time, Window};
use tagbridge_history::alarms::{AlarmLog, AlarmQuery};
use tagbridge_history::{ReadOnlyHistory, Reader};
use tagbridge_model::Tag;

use super::{Context, MAX_THREADS, Scope};
use crate::{MaxWindow, ToolError};

impl<'a> Context<'a> {
    /// Returns these tags, and the visible tags that their limits, reasons and formulas refer to.
    pub(crate) fn with_references(&self, tags: &[&'a Tag]) -> Vec<&'a Tag> {
        let references = tags.iter().flat_map(|tag| tag.references()).map(|other| self.model.tag(other));
        let named: Vec<&Tag> = tags.iter().copied().chain(references).collect();
        let inputs = named.iter().flat_map(|tag| tag.inputs());
        let inputs =
            inputs.collect::<std::collections::BTreeSet<_>>().into_iter().map(|input| self.model.tag(*input));
        named.iter().copied().chain(inputs).filter(|tag| self.sees(tag.asset)).collect()
    }

    /// Like [`Context::window`], but the watermark also covers the tags that these tags' limits and reasons refer to.
    pub fn window_for(
        &self,
        start: &str,
        end: &str,
        longest: MaxWindow,
        tags: &[&'a Tag],
    ) -> Result<Window, ToolError> {
        self.window(start, end, longest, &self.with_references(tags))
    }

    /// Returns a query that reads only what this caller may see, up to the watermark of these tags.
    pub fn query(&self, tags: &[&'a Tag]) -> HistoryQuery<'_> {
        let known_until = self.complete_until(self.with_references(tags));
        self.query_until(known_until).with_threads(*MAX_THREADS, move || self.query_until(known_until))
    }

    fn query_until(&self, known_until: Time) -> HistoryQuery<'_> {
        let mut reader = self.stores.history.reader();
        let walk = move |tag: &Tag, window, walker: &mut dyn tagbridge_core::series::Walker| {
            Ok(reader.walk(tag, window, walker)?)
        };
        let may_read = |asset| {
            let is_visible = self.sees(asset);
            if let Some(read) = self.assets_read.as_ref().filter(|_| is_visible) {
                read.lock().insert(asset);
            }
            is_visible
        };
        let mut query = HistoryQuery::new(self.model, known_until, may_read, walk);
        query.work = WorkBudget::ONE_CALL;
        query
    }

    /// Like [`Context::query`], with hourly summaries where the samples have expired.
    pub fn query_with_summaries(&self, tags: &[&'a Tag]) -> HistoryQuery<'_> {
        self.query(tags).with_hourly_summaries(self.summaries_until())
    }

    /// Hourly summaries are used in place of samples only before this time.
    pub fn summaries_until(&self) -> Time {
        self.reader.summaries_until()
    }

    /// Runs `read`, and also returns the ids of all assets whose history it read.
    pub(crate) fn with_assets_read<T>(&mut self, read: impl FnOnce(&Self) -> T) -> (T, Vec<&'a str>) {
        self.assets_read = Some(Default::default());
        let result = read(self);
        let assets = self.assets_read.take().unwrap_or_default().into_inner();
        (result, assets.into_iter().map(|asset| &*self.model.asset(asset).id).collect())
    }

    /// The watermark of these tags: the latest moment up to which all their data has arrived.
    pub fn complete_until<'t>(&self, tags: impl IntoIterator<Item = &'t Tag>) -> Time {
        self.reader.complete_until(tags).min(self.now)
    }

    pub(crate) fn history(&self) -> &'a ReadOnlyHistory {
        &self.stores.history
    }

    /// The reader gives stored samples only. Use [`Context::query`] for calculated tags.
    pub(crate) fn reader(&mut self) -> &mut Reader {
        &mut self.reader
    }

    /// Runs `read` with a query for the alarms of a scope. The query is oldest first and has a `limit` of 0, which
    /// `read` must raise if it wants a list of events.
    pub(crate) fn read_alarms<T>(
        &self,
        scope: &Scope<'_>,
        window: Window,
        min_severity: Option<u16>,
        read: impl FnOnce(&AlarmLog, AlarmQuery<'_>) -> anyhow::Result<T>,
    ) -> Result<T, ToolError> {
        let query = AlarmQuery {
            model: self.model,
            assets: &|asset| scope.contains(asset),
            unassigned: scope.root.is_none() && self.sees_everything(),
            window,
            min_severity: min_severity.unwrap_or(0),
            after: None,
            newest_first: false,
            limit: 0,
        };
        read(&self.stores.alarms, query)
            .map_err(|cause| ToolError::unavailable("Alarms could not be read", cause))
    }
}
