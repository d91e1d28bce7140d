//! Chooses the event that goes to the webhook next.

use anyhow::Result;
use serde_json::{Value, json};

use crate::Context;
use crate::access::TraceId;
use crate::event_tools::event_output;
use crate::events::{Cursor, StoredEvent};
use crate::outbox::{LeasedItem, Purpose};

/// Returns the oldest event that has not been sent, or else a rejected one that is due again. `context` belongs to the
/// agent `relay:webhook`, so the webhook gets what `get_events` would give that agent.
pub(super) fn next_event(context: &Context) -> Result<Option<(LeasedItem, Value)>> {
    let position = context.outbox().webhook_position()?;
    let batch = context.events_after(position.as_deref().and_then(Cursor::parse), None, 1)?;
    let cursor = batch.cursor.to_string();
    if let Some(event) = batch.events.first() {
        let (item, mut body) = event_item(context, event, Purpose::NewEvent(cursor));
        if batch.missed {
            body["missed_before"] = true.into();
        }
        return Ok(Some((item, body)));
    }
    // Skip the events that are not for the webhook. If some have expired, keep the position, so that the next event
    // can report the loss.
    if position.as_ref() != Some(&cursor) && (batch.more || !batch.missed) {
        context.outbox().set_webhook_position(&cursor)?;
    }
    next_rejected_event(context)
}

fn next_rejected_event(context: &Context) -> Result<Option<(LeasedItem, Value)>> {
    let Some(id) = context.outbox().due_rejected_event()? else { return Ok(None) };
    if let Some(event) = context.event(&id)? {
        return Ok(Some(event_item(context, &event, Purpose::RejectedEvent)));
    }
    tracing::warn!("event {id} never reached the webhook, and has now expired or may no longer be sent");
    context.outbox().forget_rejected_event(&id)?;
    Ok(None)
}

fn event_item(context: &Context, event: &StoredEvent, purpose: Purpose) -> (LeasedItem, Value) {
    let event = event_output(context, event);
    let body = json!(event);
    let trace_id = TraceId::of(&format!("{} {}", context.outbox().site, event.id));
    (LeasedItem { id: event.id, asset_id: event.asset_id, trace_id, purpose }, body)
}
