//! The four tools that create drafts.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tagbridge_model::config::DraftKind;

use super::checked_text;
use super::draft::{DraftArguments, DraftOutput};
use crate::{Context, Risk, Stores, Tool, ToolError};

fn fields<const N: usize>(fields: [(&str, Value); N]) -> Map<String, Value> {
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn optional_text(argument: &str, text: Option<String>) -> Result<Value, ToolError> {
    Ok(text.map(|text| checked_text(argument, &text)).transpose()?.into())
}

pub struct CreateWorkRequestDraft;

impl Tool for CreateWorkRequestDraft {
    const NAME: &'static str = "create_work_request_draft";
    const TITLE: &'static str = "Draft a work request";
    const DESCRIPTION: &'static str = "Staged write. Records a draft work request for a person to approve in the \
        maintenance system, with the statistics of an evidence window. It approves and releases nothing, and \
        changes nothing in the control system. Not for emergencies, and not unless the user wants one. Repeating \
        a call returns the same draft. At most 50 tags.";
    const RISK: Risk = Risk::StagedWrite;
    type Arguments = DraftArguments;
    type Output = DraftOutput;

    fn is_offered(stores: &Stores) -> bool {
        stores.outbox.has_rule_for(Self::NAME) || stores.outbox.draft_settings().is_some()
    }

    fn run(context: &mut Context<'_>, arguments: DraftArguments) -> Result<DraftOutput, ToolError> {
        arguments.create(context, DraftKind::WorkRequest, Map::new())
    }
}

pub struct CreateDeviationDraft;

#[derive(Deserialize, JsonSchema)]
pub struct DeviationArguments {
    #[serde(flatten)]
    draft: DraftArguments,
    /// The batch or lot that is affected.
    #[schemars(length(max = 100))]
    batch: Option<String>,
}

impl Tool for CreateDeviationDraft {
    const NAME: &'static str = "create_deviation_draft";
    const TITLE: &'static str = "Draft a quality deviation";
    const DESCRIPTION: &'static str = "Staged write. Records a draft quality deviation for a person to assess, with \
        the statistics and limit excursions of a window of at most 7 days. It holds or releases no product. Not \
        unless the user wants one. Repeating a call returns the same draft. At most 50 tags.";
    const RISK: Risk = Risk::StagedWrite;
    type Arguments = DeviationArguments;
    type Output = DraftOutput;

    fn run(context: &mut Context<'_>, arguments: DeviationArguments) -> Result<DraftOutput, ToolError> {
        let own = fields([("batch", optional_text("batch", arguments.batch)?)]);
        arguments.draft.create(context, DraftKind::Deviation, own)
    }
}

pub struct CreateScheduleChangeDraft;

#[derive(Deserialize, JsonSchema)]
pub struct ScheduleChangeArguments {
    #[serde(flatten)]
    draft: DraftArguments,
    /// The production order's id.
    #[schemars(length(min = 1, max = 100))]
    order: String,
    /// When the order should start instead.
    proposed_start: Option<String>,
}

impl Tool for CreateScheduleChangeDraft {
    const NAME: &'static str = "create_schedule_change_draft";
    const TITLE: &'static str = "Draft a schedule change";
    const DESCRIPTION: &'static str = "Staged write. Records a proposed change to a production order for a planner \
        to decide, with the statistics and stops of a window of at most 7 days. It changes no order. Not unless \
        the user wants one. Repeating a call returns the same draft. At most 50 tags.";
    const RISK: Risk = Risk::StagedWrite;
    type Arguments = ScheduleChangeArguments;
    type Output = DraftOutput;

    fn run(context: &mut Context<'_>, arguments: ScheduleChangeArguments) -> Result<DraftOutput, ToolError> {
        let proposed =
            arguments.proposed_start.map(|text| context.time("proposed_start", &text)).transpose()?;
        if proposed.is_some_and(|start| start <= context.now) {
            return Err(ToolError::invalid("`proposed_start` must be in the future."));
        }
        let own = fields([
            ("order", checked_text("order", &arguments.order)?.into()),
            ("proposed_start", proposed.map(|start| context.stamp(start)).into()),
        ]);
        arguments.draft.create(context, DraftKind::ScheduleChange, own)
    }
}

pub struct CreateRequisitionDraft;

#[derive(Deserialize, JsonSchema)]
pub struct RequisitionArguments {
    #[serde(flatten)]
    draft: DraftArguments,
    /// The part or service, by number or in words.
    #[schemars(length(min = 1, max = 200))]
    item: String,
    quantity: f64,
    /// A date, such as 2027-03-01.
    needed_by: Option<String>,
}

impl Tool for CreateRequisitionDraft {
    const NAME: &'static str = "create_requisition_draft";
    const TITLE: &'static str = "Draft a purchase requisition";
    const DESCRIPTION: &'static str = "Staged write. Records a draft purchase requisition for a person to approve, \
        with the statistics of an evidence window. It orders nothing. Not unless the user wants one. Repeating a \
        call returns the same draft. At most 50 tags.";
    const RISK: Risk = Risk::StagedWrite;
    type Arguments = RequisitionArguments;
    type Output = DraftOutput;

    fn run(context: &mut Context<'_>, arguments: RequisitionArguments) -> Result<DraftOutput, ToolError> {
        if arguments.quantity <= 0.0 {
            return Err(ToolError::invalid("`quantity` must be more than 0."));
        }
        let date = arguments.needed_by.map(|text| text.trim().parse::<jiff::civil::Date>()).transpose();
        let date = date.map_err(|_| ToolError::invalid("`needed_by` must be a date, such as 2027-03-01."))?;
        let own = fields([
            ("item", checked_text("item", &arguments.item)?.into()),
            ("quantity", tagbridge_analysis::json_number(arguments.quantity)),
            ("needed_by", date.map(|date| date.to_string()).into()),
        ]);
        arguments.draft.create(context, DraftKind::Requisition, own)
    }
}
