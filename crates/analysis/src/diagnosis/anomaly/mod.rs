//! Learns from a baseline how a group of tags moves together, and finds when it stops doing so.
//!
//! `table` reads the tags. `residuals` turns each into series that stay near 0 while the group behaves as in the
//! baseline, with the help of `regression`. `cusum` finds the time in which any of those series departs, and
//! `origin` ranks the tags of each such episode.

mod cusum;
mod origin;
mod regression;
mod residuals;
mod table;

use anyhow::Result;
use tagbridge_core::series::{Gaps, Time, Window};
use tagbridge_model::Tag;

use self::table::Table;
use super::Comparison;
use crate::{Digits, HistoryQuery};

/// The most tags that are modelled together. The work grows with the cube of this number.
pub const MAX_GROUP_TAGS: usize = 256;
/// A tag needs this many cells of baseline.
pub const MIN_BASELINE_CELLS: usize = 40;

/// What about a tag was unusual.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    // It left its usual range.
    Value,
    // It stayed in its range, but did not fit the other tags.
    Relation,
    // It jumped or fluctuated more, or less, than usual.
    Variation,
}

#[derive(Clone, Debug)]
pub struct Contribution<'a> {
    pub tag: &'a Tag,
    /// Its share of the evidence, with the early part of the anomaly counting most.
    pub share: f64,
    pub onset: Time,
    pub aspect: Aspect,
    /// The means over the baseline and over the anomaly. For a counter they are rates per hour.
    pub baseline: f64,
    pub observed: f64,
    pub digits: Digits,
}

#[derive(Clone, Debug)]
pub struct Anomaly<'a> {
    pub window: Window,
    /// The largest residual of any tag, in standard deviations of its baseline.
    pub score: f64,
    /// The likeliest origin comes first.
    pub tags: Vec<Contribution<'a>>,
}

/// The anomalies of one group, and what limited the search for them.
#[derive(Default)]
pub struct GroupAnomalies<'a> {
    pub anomalies: Vec<Anomaly<'a>>,
    pub step_millis: i64,
    pub used: usize,
    pub lacking_data: Vec<&'a Tag>,
    /// Tags whose baseline drifted so much that a slow move in the window could not be told from it.
    pub drifting: Vec<&'a Tag>,
    /// The length of the baseline's latest part, if only that was read.
    pub baseline_cut_to: Option<i64>,
    /// The time in which no tag of the group changed its value, although the baseline had no such pauses.
    pub paused_millis: i64,
}

impl HistoryQuery<'_> {
    /// `tags` are analog, counter or state tags of machines with the main state tag `state`. `budget_share` is the
    /// group's share of the samples that a call may decode. `take_gaps` gets each tag's gaps.
    pub fn anomalies<'a>(
        &mut self,
        tags: &[&'a Tag],
        state: Option<&Tag>,
        comparison: &mut Comparison,
        budget_share: f64,
        take_gaps: &mut dyn FnMut(&'a Tag, &Gaps),
    ) -> Result<GroupAnomalies<'a>> {
        let mut found = GroupAnomalies::default();
        let table = Table::read(self, tags, state, comparison, budget_share, take_gaps, &mut found)?;
        let residuals = residuals::of(&table);
        let drifts = |residual: &&residuals::Residual| {
            residual.kind == residuals::ResidualKind::Static && residual.drift > 0.4
        };
        found.drifting =
            residuals.iter().filter(drifts).map(|residual| table.columns[residual.column].tag).collect();
        let episodes = cusum::episodes(&residuals, &table.present_in_window());
        found.anomalies = episodes
            .into_iter()
            .flat_map(|cells| origin::split_at_escalation(&residuals, cells))
            .map(|cells| origin::describe(&table, &residuals, cells))
            .collect();
        Ok(found)
    }
}
