//! `Context`: the model and the stores, restricted to what the caller of one call may see.
//!
//! The model is private to this module, and its methods return only the assets and tags that the caller may see. Every
//! read of history takes a tag, so a tool cannot read a hidden one.

mod assets;
mod calculated_tags;
mod events;
mod history;
mod limits;
mod parallel;
mod plant;
mod scope;
mod windows;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use parking_lot::Mutex;
pub(crate) use plant::Plant;
pub use scope::Scope;
use tagbridge_core::health::Health;
use tagbridge_core::series::{Status, Time};
use tagbridge_history::Reader;
use tagbridge_model::formula::Checker;
use tagbridge_model::{Asset, AssetIx, Calendar, Model};

use crate::access::{AuditLog, Caller, Origin, Visible, audit};
use crate::chart::Chart;
use crate::outbox::Outbox;
use crate::{Stores, ToolError};

/// The first words of the error for an unknown asset or type. A relay that calls every site uses them to recognise the
/// sites that do not have the asset.
pub const NO_SUCH_ASSET: &str = "There is no asset";

/// How many threads one call may use. More than four would slow other callers for little gain.
static MAX_THREADS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4)));

pub struct Context<'a> {
    pub now: Time,
    pub origin: &'a Origin,
    /// A tool sets this to return a chart with its result.
    pub chart: Option<Chart>,
    model: &'a Model,
    plant: &'a Plant,
    reader: Reader,
    stores: &'a Stores,
    visible: Visible,
    named: NamedAssets,
    /// While this is set, it collects every asset whose history is read.
    assets_read: Option<Mutex<BTreeSet<AssetIx>>>,
}

/// The assets that a call named. Only the audit record gets them.
#[derive(Clone, Default)]
pub(crate) struct NamedAssets {
    pub ids: Vec<String>,
    pub has_hidden: bool,
}

impl<'a> Context<'a> {
    /// `None` if no rule grants `permission` to the caller.
    pub(crate) fn new(
        plant: &'a Plant,
        stores: &'a Stores,
        origin: &'a Origin,
        permission: &str,
    ) -> Option<Self> {
        Some(Context {
            visible: plant.rules.grant(&origin.caller, permission)?,
            model: &plant.model,
            reader: stores.history.reader(),
            now: stores.clock.now(),
            origin,
            stores,
            chart: None,
            plant,
            named: NamedAssets::default(),
            assets_read: None,
        })
    }

    pub fn calendar(&self) -> &'a Calendar {
        self.model.calendar()
    }

    pub fn zone(&self) -> &'a jiff::tz::TimeZone {
        self.model.zone()
    }

    pub fn audit(&self) -> &'a AuditLog {
        &self.stores.audit
    }

    pub(crate) fn outbox(&self) -> &'a Outbox {
        &self.stores.outbox
    }

    /// `None` while the service is not running.
    pub(crate) fn collector_health(&self) -> Option<Health> {
        self.stores.collection.as_ref().map(|health| health(self.model))
    }

    /// What is wrong with the stores other than history. Any agent may read it.
    pub(crate) fn store_problems(&self) -> Vec<String> {
        [self.stores.problems(), self.stores.damage_warnings()].concat()
    }

    pub(crate) fn status_name(&self, status: Status) -> String {
        (self.stores.status_name)(status)
    }

    pub(crate) fn named(&self) -> &NamedAssets {
        &self.named
    }

    /// Adds an asset to the call's audit record.
    pub(crate) fn record_named(&mut self, asset: &Asset) {
        self.named.ids.push(asset.id.to_string());
        self.named.has_hidden |= !self.sees(asset.ix);
    }

    /// Adds the ids of visible assets to the call's audit record.
    pub(crate) fn record_ids(&mut self, ids: Vec<String>) {
        self.named.ids.extend(ids);
    }

    /// Restricts a search of the audit log to an asset. See [`audit::Filter::set_asset`].
    pub fn filter_audit_by_asset(&self, filter: &mut audit::Filter, id: &str, with_areas: bool) {
        filter.set_asset(self.model, id, with_areas);
    }

    /// For the rest of the call, only the assets that `tool` is granted on for both the caller and the partner stay
    /// visible. If the partner has no such rule for `asset`, nothing changes, and the error lists the partners that
    /// have one.
    pub(crate) fn restrict_to_partner(
        &mut self,
        partner: &str,
        tool: &'a str,
        asset: &Asset,
    ) -> Result<(), Vec<&'a str>> {
        let rules = &self.plant.rules;
        let shared = rules.grant(&Caller::partner(partner), tool).filter(|shared| shared.contains(asset.ix));
        let shared = shared.ok_or_else(|| Vec::from_iter(rules.partners_granted(tool, asset.ix)))?;
        self.visible = self.visible.intersection(&shared);
        Ok(())
    }

    /// Runs `check` with a checker for a caller's formulas about this asset, and adds the assets that they name to the
    /// audit record.
    pub fn with_checker<T>(
        &mut self,
        asset: &Asset,
        check: impl FnOnce(&mut Checker) -> Result<T, ToolError>,
    ) -> Result<T, ToolError> {
        let (checked, named) = self.with_unrecorded_checker(asset, |checker| {
            (check(checker), std::mem::take(&mut checker.named_assets))
        });
        for asset in named.into_iter().map(|ix| self.model.asset(ix)) {
            if !self.named.ids.iter().any(|known| **known == *asset.id) {
                self.record_named(asset);
            }
        }
        checked
    }

    /// As [`Context::with_checker`], for the model's own formulas. It adds nothing to the audit record.
    pub fn with_unrecorded_checker<T>(&self, asset: &Asset, check: impl FnOnce(&mut Checker) -> T) -> T {
        check(&mut Checker::new(self.model, asset.ix, &|asset| self.sees(asset)))
    }
}
