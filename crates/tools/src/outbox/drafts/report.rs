//! The outcomes of each agent's drafts: approval rate, error rate and time to decision.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tagbridge_core::series::Time;

use super::store::state_and_decision;
use super::{DraftState, DraftStore};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DraftReport {
    /// The report covers the drafts that were created from `start` to `end`.
    pub start: String,
    pub end: String,
    /// In order of name.
    pub agents: Vec<AgentDrafts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentDrafts {
    pub agent: String,
    pub drafts: u32,
    pub released: u32,
    pub declined: u32,
    /// Waiting for delivery, or for a person.
    pub undecided: u32,
    /// Rejected by the system's API, discarded, or declined as wrong.
    pub errors: u32,
    /// Released, as a share of released and declined. `None` while there is no decision.
    pub approval_rate: Option<f64>,
    /// Errors, as a share of all drafts but the undecided.
    pub error_rate: Option<f64>,
    /// From a draft's creation to its release or decline.
    pub median_seconds_to_decision: Option<f64>,
    pub longest_seconds_to_decision: Option<f64>,
}

impl DraftStore {
    pub(crate) fn by_agent(
        &self,
        since: Time,
        is_visible: impl Fn(&str) -> bool,
    ) -> Result<Vec<AgentDrafts>> {
        let mut agents = BTreeMap::<String, (AgentDrafts, Vec<i64>)>::new();
        self.database.read(|connection| {
            let select = "SELECT draft ->> 'agent', draft ->> 'asset_id', created, state, decision FROM drafts WHERE created >= ?";
            let mut select = connection.prepare(select)?;
            let mut rows = select.query([since.millis()])?;
            while let Some(row) = rows.next()? {
                if !is_visible(&row.get::<_, String>(1)?) {
                    continue;
                }
                let (counts, waits) = agents.entry(row.get(0)?).or_default();
let created = Time::from_millis(row.get(2)?);
                let (state, decision) = state_and_decision(row)?;
                counts.drafts += 1;
                match state {
                    DraftState::Released => counts.released += 1,
                    DraftState::Declined => counts.declined += 1,
                    DraftState::Waiting | DraftState::Delivered => counts.undecided += 1,
                    DraftState::Rejected | DraftState::Discarded => counts.errors += 1,
                }
                if let Some(decision) = decision {
                    counts.errors += u32::from(decision.is_error);
                    waits.extend(decision.at.map(|at| at.millis_since(created).max(0)));
                }
            }
            Ok(())
        })?;
        Ok(agents
            .into_iter()
            .map(|(agent, (counts, waits))| with_rates(AgentDrafts { agent, ..counts }, waits))
            .collect())
    }
}

fn with_rates(counts: AgentDrafts, mut waits: Vec<i64>) -> AgentDrafts {
    let share = |part: u32, whole: u32| (whole > 0).then(|| f64::from(part) / f64::from(whole));
    waits.sort_unstable();
    let middle = waits.get(waits.len() / 2).map(|upper| upper + waits[(waits.len() - 1) / 2]);
    AgentDrafts {
        approval_rate: share(counts.released, counts.released + counts.declined),
        error_rate: share(counts.errors, counts.drafts - counts.undecided),
        median_seconds_to_decision: middle.map(|sum| sum as f64 / 2000.0),
        longest_seconds_to_decision: waits.last().map(|millis| *millis as f64 / 1000.0),
        ..counts
    }
}
