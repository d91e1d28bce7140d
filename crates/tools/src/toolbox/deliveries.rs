//! Leases the outbox's items to a relay, and applies its reports. Nothing is sent before it is in the audit log.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use tagbridge_core::text::excerpt;

use super::webhook;
use crate::access::{Outcome, Record, TraceId};
use crate::event_tools::GetEvents;
use crate::outbox::drafts::{Decision, DraftState, StoredDraft};
use crate::outbox::{Delivery, DeliveryReport, LeasedItem, Poll, Purpose, Queue, QueueState, Receipt};
use crate::{Origin, Tool, ToolError, Toolbox};

/// These HTTP statuses may mean either that the webhook rejects one event, or that it is not working at all.
const AMBIGUOUS_STATUSES: [u16; 4] = [403, 406, 415, 500];
/// An event that gets one of them this many times in a row, which takes about two minutes, counts as rejected.
const MAX_AMBIGUOUS_FAILURES: u32 = 8;
/// After this many attempts to deliver a draft, reading the status of other drafts takes priority over it.
const ATTEMPTS_BEFORE_STATUS_FIRST: u32 = 3;

fn unavailable(cause: anyhow::Error) -> ToolError {
    ToolError::unavailable("The outbox could not be read or written", cause)
}

/// Makes text from a relay safe to store and to show.
fn cleaned(text: &str) -> String {
    excerpt(text, 120)
}

impl Toolbox {
    pub fn has_delivery(&self, queue: Queue, poll: Poll) -> Result<bool, ToolError> {
        let outbox = &self.stores.outbox;
        let Some(state) = outbox.states.get(&queue) else { return Ok(outbox.requests.is_ready(queue)) };
        let mut state = state.lock();
        Ok(state.poll(Instant::now()) && self.next_item(queue, poll).map_err(unavailable)?.is_some())
    }

    pub fn lease_delivery(&self, queue: Queue, poll: Poll) -> Result<Option<Delivery>, ToolError> {
        let outbox = &self.stores.outbox;
        let Some(state) = outbox.states.get(&queue) else { return Ok(outbox.requests.take(queue)) };
        self.lease_stored(queue, poll, &mut state.lock()).map_err(unavailable)
    }

    pub fn report_delivery(&self, queue: Queue, report: DeliveryReport) -> Result<(), ToolError> {
        let (outbox, DeliveryReport { lease, receipt }) = (&self.stores.outbox, report);
        let Some(state) = outbox.states.get(&queue) else {
            outbox.requests.answer(queue, lease, receipt);
            return Ok(());
        };
        let mut state = state.lock();
        let Some(item) = state.end_lease(lease) else { return Ok(()) };
        let applied = if let Purpose::FollowDraft(reference) = &item.purpose {
            // A status that cannot be read must not delay new drafts, so it starts no back-off.
            state.unblock(Instant::now());
            self.apply_status(queue, &item, reference, receipt)
        } else {
            self.apply_receipt(queue, &item, receipt, &mut state)
        };
        applied.map_err(unavailable)
    }

    fn lease_stored(&self, queue: Queue, poll: Poll, state: &mut QueueState) -> Result<Option<Delivery>> {
        if !state.poll(Instant::now()) {
            return Ok(None);
        }
        let Some((item, body)) = self.next_item(queue, poll)? else { return Ok(None) };
        let reference = match &item.purpose {
            // A status request needs no audit record, because it sends only ids that the system already has. The
            // decision is recorded when it arrives.
            Purpose::FollowDraft(reference) => Some(reference.clone()),
            purpose => {
                self.record_step(queue, "sent", &item, json!({}), Outcome::Ok, body.to_string().len())?;
                if *purpose == Purpose::CreateDraft {
                    let drafts = &self.stores.outbox.drafts;
                    drafts.count_attempt(&item.id)?;
                    if let Some(wait) = poll.wait_if_unreported {
                        drafts.postpone(&item.id, poll.duration.saturating_add(wait))?;
                    }
                }
                None
            }
        };
        let (id, trace_id) = (item.id.clone(), item.trace_id);
        let lease = state.lease(item, Instant::now(), poll.duration);
        Ok(Some(Delivery { lease, id, trace_id, body, reference }))
    }

    fn next_item(&self, queue: Queue, poll: Poll) -> Result<Option<(LeasedItem, Value)>> {
        let outbox = &self.stores.outbox;
        let Queue::Drafts(kind) = queue else {
            if !GetEvents::is_offered(&self.stores) {
                return Ok(None);
            }
            let origin = Origin { caller: queue.relay(), trace_id: TraceId::new() };
            let next = self.with_context(&origin, GetEvents::NAME, |context| webhook::next_event(context));
            return next.unwrap_or(Ok(None));
        };
        let next = match (outbox.drafts.next_to_create(kind)?, poll.follow_every) {
            (None, Some(every)) => outbox.drafts.next_to_follow(kind, every)?,
            // A draft that always fails must not keep the others' decisions from being read.
            (Some(failing), Some(every)) if failing.attempts >= ATTEMPTS_BEFORE_STATUS_FIRST => {
                outbox.drafts.next_to_follow(kind, every)?.or(Some(failing))
            }
            (next, _) => next,
        };
        let Some(StoredDraft { draft, reference, .. }) = next else { return Ok(None) };
        let (purpose, body) = match reference {
            None => (Purpose::CreateDraft, json!(draft)),
            Some(reference) => {
                let keys = json!({
                    "draft_id": draft.draft_id, "asset_id": draft.asset_id, "trace_id": draft.trace_id,
                    "properties": draft.properties,
                });
                (Purpose::FollowDraft(reference), keys)
            }
        };
        let asset_id = Some(draft.asset_id);
        Ok(Some((LeasedItem { id: draft.draft_id, asset_id, trace_id: draft.trace_id, purpose }, body)))
    }

    fn apply_receipt(
        &self,
        queue: Queue,
        item: &LeasedItem,
        receipt: Receipt,
        state: &mut QueueState,
    ) -> Result<()> {
        let is_rejection = |status: Option<u16>| {
            status.is_some_and(|status| AMBIGUOUS_STATUSES.contains(&status))
                && match item.purpose {
                    Purpose::NewEvent(_) => state.failures + 1 >= MAX_AMBIGUOUS_FAILURES,
                    _ => item.purpose == Purpose::RejectedEvent,
                }
        };
        let (outcome, reference, problem, retry_after) = match receipt {
            Receipt::Delivered { reference } => {
                (DraftState::Delivered, reference.as_deref().map(cleaned), None, None)
            }
            Receipt::Rejected { why } => (DraftState::Rejected, None, Some(cleaned(&why)), None),
            Receipt::Failed { why, status, .. } if is_rejection(status) => {
                (DraftState::Rejected, None, Some(cleaned(&why)), None)
            }
            Receipt::Failed { why, retry_after, .. } => {
                (DraftState::Waiting, None, Some(cleaned(&why)), retry_after)
            }
            Receipt::Status(_) | Receipt::Answered(_) => {
                anyhow::bail!("the relay's receipt is for another request")
            }
        };
        let (details, audited_as) = match &problem {
            None => (json!({ "reference": reference }), Outcome::Ok),
            Some(why) => (json!({ "problem": why }), Outcome::Error),
        };
        self.record_step(queue, "delivered", item, details, audited_as, 0)?;
        let outbox = &self.stores.outbox;
        if item.purpose == Purpose::CreateDraft {
            outbox.drafts.set_state(&item.id, outcome, reference.as_deref(), problem.as_deref())?;
            outbox.drafts.postpone(&item.id, retry_after.unwrap_or_default())?;
        } else if outcome != DraftState::Waiting {
            outbox.finish_event(item, outcome == DraftState::Delivered)?;
        }
        // A rejection shows that the destination works, so the next item goes at once.
        let (name, destination) = (queue.item(), queue.destination());
        match problem.filter(|_| outcome == DraftState::Waiting) {
            Some(why) if state.failed(Instant::now(), &why, retry_after) => {
                tracing::warn!(
                    "no {name}s are reaching {destination}: {why}. They are kept, and tried again"
                );
            }
            None if state.succeeded(Instant::now()) => tracing::info!("{destination} answers again"),
            _ => {}
        }
        Ok(())
    }

    fn apply_status(&self, queue: Queue, item: &LeasedItem, reference: &str, receipt: Receipt) -> Result<()> {
        let drafts = &self.stores.outbox.drafts;
        match receipt {
            Receipt::Status(None) => drafts.note_followed(&item.id, None),
            Receipt::Status(Some(decision)) => {
                let by = decision.by.as_deref().map(cleaned);
                let decision = Decision { system_state: cleaned(&decision.system_state), by, ..decision };
                let details = json!({ "reference": reference, "by": decision.by, "system_state": decision.system_state });
                self.record_step(queue, decision.state().name(), item, details, Outcome::Ok, 0)?;
                drafts.decide(&item.id, decision)
            }
            Receipt::Rejected { why } | Receipt::Failed { why, .. } => {
                drafts.note_followed(&item.id, Some(&cleaned(&why)))
            }
            Receipt::Delivered { .. } | Receipt::Answered(_) => {
                anyhow::bail!("the relay's receipt is for another request")
            }
        }
    }

    /// Writes an audit record such as `draft_sent`, under the item's trace id.
    fn record_step(
        &self,
        queue: Queue,
        step: &str,
        item: &LeasedItem,
        mut arguments: Value,
        outcome: Outcome,
        bytes: usize,
    ) -> Result<()> {
        arguments[format!("{}_id", queue.item())] = json!(item.id);
        let record = Record {
            caller: &queue.relay(),
            trace_id: item.trace_id,
            tool: &format!("{}_{step}", queue.item()),
            arguments: &arguments,
            assets: item.asset_id.as_slice(),
            outcome,
            bytes,
        };
        Ok(self.stores.audit.record(record)?)
    }
}
