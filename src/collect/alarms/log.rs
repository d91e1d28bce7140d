//! The store of alarm events, with the time during which each server's were received.

use std::path::Path;

use super::AlarmEvent;
use crate::model::{AssetIx, Model};
use crate::series::{Gap, Time, Window};

/// Cheap to clone. Every method blocks.
#[derive(Clone)]
pub struct AlarmLog;

pub struct AlarmQuery<'a> {
    pub model: &'a Model,
    /// The assets asked about.
    pub assets: &'a dyn Fn(AssetIx) -> bool,
    /// Also events that belong to no asset. Only for a caller who may see the whole plant, and asked about it.
    pub unassigned: bool,
    pub window: Window,
    pub min_severity: u16,
    /// Go on after the event with this time and id.
    pub after: Option<(Time, i64)>,
    pub limit: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AlarmPage {
    /// In order of time. `asset_id` is spelled as in today's model.
    pub events: Vec<AlarmEvent>,
    pub more: bool,
    /// Over the whole window, whatever the page.
    pub total: u64,
    /// For each server of these assets, the time whose events we do not have.
    pub gaps: Vec<(String, Gap)>,
}

impl AlarmLog {
    pub fn open(_data_dir: &Path) -> anyhow::Result<AlarmLog> {
        Ok(AlarmLog)
    }

    pub fn query(&self, _query: &AlarmQuery) -> anyhow::Result<AlarmPage> {
        todo!()
    }

    /// Up to `limit` events stored after the one with this id, in the order stored.
    pub fn after(&self, _id: i64, _limit: usize) -> anyhow::Result<Vec<AlarmEvent>> {
        todo!()
    }

    /// The id of the latest event stored, or 0.
    pub fn last_id(&self) -> anyhow::Result<i64> {
        todo!()
    }
}
