//! The control commands that list drafts, discard one, and report each agent's approval rate.

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use tagbridge_tools::Origin;
use tagbridge_tools::access::{Caller, Outcome, Record, TraceId};
use tagbridge_tools::outbox::drafts::{DraftReport, DraftState, StoredDraft};

use crate::service::{Appliance, ControlCommand, Streams};

#[derive(Serialize, Deserialize)]
pub struct List;

impl ControlCommand for List {
    const NAME: &'static str = "drafts list";
    type Reply = Vec<StoredDraft>;

    fn run(self, appliance: &Appliance, _: Streams) -> anyhow::Result<Vec<StoredDraft>> {
        appliance.toolbox()?.stores().outbox.drafts.list()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Discard {
    pub draft_id: String,
    /// The system user who asks.
    pub user: String,
}

impl ControlCommand for Discard {
    const NAME: &'static str = "drafts discard";
    type Reply = ();

    fn run(self, appliance: &Appliance, _: Streams) -> anyhow::Result<()> {
        let (stores, id) = (appliance.toolbox()?.stores(), self.draft_id);
        let found = stores.outbox.drafts.get(&id)?;
        let Some(StoredDraft { draft, state, .. }) = found else {
            anyhow::bail!("there is no draft {id}; `tagbridge drafts list` shows them");
        };
        ensure!(
            matches!(state, DraftState::Waiting | DraftState::Rejected),
            "draft {id} is already {}",
            state.name()
        );
        stores.audit.record(Record {
            caller: &Caller::local(self.user),
            trace_id: draft.trace_id,
            tool: "draft_discarded",
            arguments: &serde_json::json!({ "draft_id": id }),
            assets: &[draft.asset_id],
            outcome: Outcome::Ok,
            bytes: 0,
        })?;
        let discarded = stores.outbox.drafts.set_state(&id, DraftState::Discarded, None, None)?;
        ensure!(discarded, "draft {id} has just been delivered");
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct ReportDrafts {
    /// The system user who asks.
    pub user: String,
}

impl ControlCommand for ReportDrafts {
    const NAME: &'static str = "drafts report";
    type Reply = DraftReport;

    fn run(self, appliance: &Appliance, _: Streams) -> anyhow::Result<DraftReport> {
        let origin = Origin { caller: Caller::local(self.user), trace_id: TraceId::new() };
        Ok(appliance.toolbox()?.draft_report(&origin)?)
    }
}
