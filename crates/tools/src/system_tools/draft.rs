//! What the four tools that create drafts have in common.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_lc_rs::digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tagbridge_core::series::Time;
use tagbridge_model::Asset;
use tagbridge_model::config::DraftKind;

use super::evidence::Statistics;
use super::{checked_text, properties};
use crate::diagnosis_tools::evidence::diagnosis_for_draft;
use crate::history_tools::excursions::GetLimitExcursions;
use crate::outbox::drafts::{Draft, DraftRefusal, DraftState, RetryKey, StoredDraft};
use crate::report_tools::BuildShiftReport;
use crate::{Completeness, Context, ToolError, ToolErrorKind, parse_time};

/// A call with a relative time such as `-8h` counts as a retry of an identical call for only this long. After that, the
/// same words refer to different data.
const RELATIVE_RETRY: Duration = Duration::from_secs(12 * 3600);

#[derive(Deserialize, JsonSchema)]
pub struct DraftArguments {
    asset_id: String,
    /// What is wrong, in a sentence or two.
    #[schemars(length(min = 1, max = 500))]
    summary: String,
    #[schemars(length(max = 4000))]
    details: Option<String>,
    /// Start of the evidence window.
    start: String,
    end: String,
    /// The tags that show it; by default all.
    tags: Option<Vec<String>>,
    /// The same key always gives the same draft.
    #[schemars(length(max = 128))]
    idempotency_key: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct DraftOutput {
    draft_id: String,
    /// False if the call repeats an earlier one.
    created: bool,
    state: DraftState,
    /// The other system's id for it.
    reference: Option<String>,
    asset_id: String,
    start: String,
    end: String,
    statistics: Vec<Map<String, Value>>,
    #[serde(flatten)]
    completeness: Completeness,
}

impl DraftArguments {
    /// `fields` holds the kind's own arguments, which are already checked.
    pub fn create(
        self,
        context: &mut Context<'_>,
        kind: DraftKind,
        fields: Map<String, Value>,
    ) -> Result<DraftOutput, ToolError> {
        let (asset, outbox) = (context.asset(&self.asset_id)?, context.outbox());
        let retry = self.retry_key(context, asset, kind, &fields)?;
        if let Some(earlier) = outbox.drafts.earlier(&retry).map_err(store_error)? {
            return Ok(output(earlier, false));
        }
        let draft = self.compose(context, asset, kind, fields)?;
        // A call's audit record is written after its work. A draft must not be left behind without one.
        if context.audit().health().problem.is_some() {
            return Err(ToolError::new(
                ToolErrorKind::Unavailable,
                "No drafts are taken while the audit log is failing.",
            ));
        }
        let (id, settings) = (draft.draft_id.clone(), outbox.draft_settings().unwrap_or_default());
        let stored = outbox.drafts.add(&retry, draft, settings).map_err(store_error)?;
        outbox.has_work.notify_waiters();
        let created = stored.draft.draft_id == id;
        Ok(output(stored, created))
    }

    fn retry_key(
        &self,
        context: &Context<'_>,
        asset: &Asset,
        kind: DraftKind,
        fields: &Map<String, Value>,
    ) -> Result<RetryKey, ToolError> {
        let mut since = Time::MIN;
        let mut moment = |name, text: &str| {
            let time = context.time(name, text)?;
            let is_absolute = parse_time(text, context.now.plus_millis(1), context.zone()) == Ok(time);
            if !is_absolute {
                since = context.now - RELATIVE_RETRY;
            }
            Ok::<_, ToolError>(if is_absolute { json!(time) } else { json!(text.trim().to_lowercase()) })
        };
        let window = [moment("start", &self.start)?, moment("end", &self.end)?];
        let tags: BTreeSet<_> = self.tags.iter().flatten().map(|name| name.trim().to_lowercase()).collect();
        let mut asked =
            json!([asset.id, self.summary.trim(), self.details.as_deref().map(str::trim), window, tags]);
        // The digest of a work request leaves out the kind and its fields, so that it matches the digests stored by
        // version 1 of `drafts.db`.
        if kind != DraftKind::WorkRequest {
            asked = json!([asked, kind, fields]);
        }
        let content = hex::encode(digest::digest(&digest::SHA256, asked.to_string().as_bytes()));
        let (key, since) = match &self.idempotency_key {
            Some(key) => (format!("key:{key}"), Time::MIN),
            None => (content.clone(), since),
        };
        Ok(RetryKey { owner: context.origin.caller.owner(), key, content, since })
    }

    fn compose(
        self,
        context: &mut Context<'_>,
        asset: &Asset,
        kind: DraftKind,
        mut fields: Map<String, Value>,
    ) -> Result<Draft, ToolError> {
        let summary = checked_text("summary", &self.summary)?;
        let details = self.details.filter(|text| !text.trim().is_empty());
        let details = details.map(|text| checked_text("details", &text)).transpose()?;
        let evidence = Statistics::of(context, asset, [&self.start, &self.end], self.tags.as_deref())?;
        match kind {
            DraftKind::Deviation => {
                let names = ["excursions", "total_excursions"];
                fields.extend(evidence.more_from::<GetLimitExcursions>(context, asset, &names)?);
            }
            DraftKind::ScheduleChange => {
                let names = ["stops", "total_stops", "total_stop_seconds"];
                fields.extend(evidence.more_from::<BuildShiftReport>(context, asset, &names)?);
            }
            DraftKind::WorkRequest => {
                let diagnosis = diagnosis_for_draft(context, asset, [&evidence.start, &evidence.end])?;
                fields.insert("diagnosis".into(), diagnosis);
            }
            DraftKind::Requisition => {}
        }
        Ok(Draft {
            draft_id: uuid::Uuid::new_v4().to_string(),
            kind,
            site: context.outbox().site.clone(),
            asset_id: asset.id.to_string(),
            asset_name: asset.name.to_string(),
            properties: properties(asset),
            summary,
            details,
            start: evidence.start,
            end: evidence.end,
            statistics: evidence.statistics,
            agent: context.origin.caller.agent.clone(),
            user: context.origin.caller.user.clone(),
            trace_id: context.origin.trace_id,
            created: context.stamp(context.now),
            fields,
        })
    }
}

fn output(StoredDraft { draft, state, reference, .. }: StoredDraft, created: bool) -> DraftOutput {
    let Draft { draft_id, asset_id, start, end, statistics, .. } = draft;
    let completeness = Completeness::default();
    DraftOutput { draft_id, created, state, reference, asset_id, start, end, statistics, completeness }
}

fn store_error(error: anyhow::Error) -> ToolError {
    match error.downcast_ref() {
        Some(DraftRefusal::Full(_) | DraftRefusal::ShareFull(_)) => {
            let kind = ToolErrorKind::Busy { retry_after: Duration::from_secs(60) };
            ToolError::new(kind, format!("{error}. No draft was made: tell the user."))
        }
        Some(DraftRefusal::KeyTaken(_)) => {
            ToolError::invalid(format!("{error}. Use a new key for a new draft."))
        }
        None => ToolError::unavailable("The drafts' file cannot be used", error),
    }
}
