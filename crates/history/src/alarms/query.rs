//! A question to the alarm log, and one page of its answer.

use std::collections::BTreeSet;

use tagbridge_core::series::{Gap, Time, Window};
use tagbridge_model::{Asset, AssetIx, Model};

use super::AlarmEvent;

pub struct AlarmQuery<'a> {
    pub model: &'a Model,
    /// Returns whether the query includes an asset.
    pub assets: &'a dyn Fn(AssetIx) -> bool,
    /// Includes events that belong to no asset. Set it only for a caller who may see the whole plant and asked about it.
    pub unassigned: bool,
    pub window: Window,
    pub min_severity: u16,
    /// The page begins after the event with this time and id.
    pub after: Option<(Time, i64)>,
    /// Reverses the order of the events, and with it the meaning of `after`.
    pub newest_first: bool,
    pub limit: usize,
}

impl AlarmQuery<'_> {
    /// Returns the servers of the assets that the query includes.
    pub fn servers(&self) -> BTreeSet<&str> {
        let mut servers = BTreeSet::new();
        for asset in self.model.assets().iter().filter(|asset| (self.assets)(asset.ix)) {
            servers.extend(asset.server.as_deref());
            servers.extend(self.model.tags_of(asset.ix).iter().filter_map(|tag| tag.server()));
        }
        servers
    }

    pub(super) fn includes(&self, asset: Option<&Asset>) -> bool {
        asset.map_or(self.unassigned, |asset| (self.assets)(asset.ix))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AlarmPage {
    /// The events in order of time. `asset_id` is the asset's id in the present model, even if it has been renamed.
    pub events: Vec<AlarmEvent>,
    /// Whether another page follows.
    pub more: bool,
    /// The number of events in the whole window, on all pages.
    pub total: u64,
    /// For each server of these assets, the time whose events the log lacks.
    pub gaps: Vec<(String, Gap)>,
}
