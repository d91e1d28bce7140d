//! The report on each agent's drafts, for a caller with the permission `audit`.

use serde_json::json;
use tagbridge_analysis::calendar::DAY;

use crate::outbox::drafts::DraftReport;
use crate::output::json_size;
use crate::{Origin, ToolError, Toolbox};

const DAYS: i64 = 60;

impl Toolbox {
    /// The report covers the last 60 days, or `[drafts] keep` if that is less. It needs the permission `audit`, and
    /// counts only the drafts for the assets on which that permission is granted.
    pub fn draft_report(&self, origin: &Origin) -> Result<DraftReport, ToolError> {
        self.run_authorized(origin, "drafts/report", "audit", &json!({}), |context| {
            let outbox = context.outbox();
            let keep = outbox.draft_settings().unwrap_or_default().keep;
            let start = context.now.plus_millis(-DAYS * DAY).max(context.now - keep);
            let agents = outbox.drafts.by_agent(start, context.id_filter());
            let agents =
                agents.map_err(|cause| ToolError::unavailable("The drafts could not be read", cause))?;
            let report = DraftReport { start: context.stamp(start), end: context.stamp(context.now), agents };
            let bytes = json_size(&report);
            Ok((report, bytes))
        })
    }
}
