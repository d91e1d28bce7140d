//! The tools that reach other systems through the outbox. Each is offered only where an access rule names it.

mod draft;
mod draft_kinds;
mod draft_status;
mod evidence;
mod partner;
mod records;

use tagbridge_core::text::is_invisible;

use super::{Entry, ToolError};

pub(super) fn tools() -> Vec<Entry> {
    vec![
        Entry::of::<records::GetOpenWorkOrders>(),
        Entry::of::<records::GetProductionOrders>(),
        Entry::of::<draft_kinds::CreateWorkRequestDraft>(),
        Entry::of::<draft_kinds::CreateDeviationDraft>(),
        Entry::of::<draft_kinds::CreateScheduleChangeDraft>(),
        Entry::of::<draft_kinds::CreateRequisitionDraft>(),
        Entry::of::<draft_status::GetDraftStatus>(),
        Entry::of::<partner::AskPartner>(),
    ]
}

/// Refuses invisible characters, because a person must be able to read all of the text that they approve.
fn checked_text(argument: &str, text: &str) -> Result<String, ToolError> {
    let is_hidden = |c: &char| is_invisible(*c) && !matches!(c, '\n' | '\r' | '\t' | '\u{200c}' | '\u{200d}');
    match text.chars().find(is_hidden) {
        Some(c) => {
            Err(ToolError::invalid(format!("`{argument}` holds the invisible character U+{:04X}.", c as u32)))
        }
        None if text.trim().is_empty() => Err(ToolError::invalid(format!("`{argument}` is blank."))),
        None => Ok(text.trim().into()),
    }
}

fn properties(asset: &tagbridge_model::Asset) -> serde_json::Map<String, serde_json::Value> {
    asset.properties.iter().map(|(name, value)| (name.to_string(), serde_json::json!(value))).collect()
}
