//! Requests that a relay makes while a tool call waits for the answer.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tagbridge_core::text::excerpt;
use tagbridge_model::Asset;

use super::{Delivery, Outbox, Queue, Receipt};
use crate::access::{AuditLog, Origin, Outcome, Record};
use crate::{ToolError, ToolErrorKind};

/// A relay that serves the queue takes a request at once, or within a few seconds after it reconnects.
const TAKEN_WITHIN: Duration = Duration::from_secs(8);
/// This is within the link's default deadline, so that the caller learns the reason.
const ANSWERED_WITHIN: Duration = Duration::from_secs(27);

#[derive(Default)]
pub(crate) struct Requests(Mutex<Vec<Pending>>);

struct Pending {
    queue: Queue,
    lease: u64,
    /// `None` once a relay has taken it.
    delivery: Option<Delivery>,
    answer: Sender<Receipt>,
}

impl Requests {
    pub fn is_ready(&self, queue: Queue) -> bool {
        self.0.lock().iter().any(|pending| pending.queue == queue && pending.delivery.is_some())
    }

    pub fn take(&self, queue: Queue) -> Option<Delivery> {
        let mut requests = self.0.lock();
        requests
            .iter_mut()
            .filter(|pending| pending.queue == queue)
            .find_map(|pending| pending.delivery.take())
    }

    /// An answer that comes after its call has given up is dropped.
    pub fn answer(&self, queue: Queue, lease: u64, receipt: Receipt) {
        if let Some(pending) =
            self.0.lock().iter().find(|pending| (pending.queue, pending.lease) == (queue, lease))
        {
            pending.answer.send(receipt).ok();
        }
    }

    fn is_taken(&self, lease: u64) -> bool {
        self.0.lock().iter().any(|pending| pending.lease == lease && pending.delivery.is_none())
    }
}

impl Outbox {
    /// Records the request in the audit log, queues it for a relay, and waits for the answer.
    pub(crate) fn request<T: DeserializeOwned>(
        &self,
        audit: &AuditLog,
        origin: &Origin,
        queue: Queue,
        asset: &Asset,
        audit_arguments: Value,
        body: impl Serialize,
    ) -> Result<T, ToolError> {
        let (body, trace_id, lease) = (json!(body), origin.trace_id, rand::random());
        let record = Record {
            caller: &origin.caller,
            trace_id,
            tool: &format!("{}_sent", queue.item()),
            arguments: &audit_arguments,
            assets: &[asset.id.to_string()],
            outcome: Outcome::Ok,
            bytes: body.to_string().len(),
        };
        let max_requests = self.settings.lock().max_requests;
        let ((answer, answered), mut pending) = (channel(), self.requests.0.lock());
        if pending.len() >= max_requests {
            let busy = ToolErrorKind::Busy { retry_after: Duration::from_secs(2) };
            return Err(ToolError::new(
                busy,
                "Too many calls are waiting for other systems. Try again shortly.",
            ));
        }
        // The lock is held until the record is on the disk, so no relay can take the request before then.
        let recorded = audit.record(record);
        recorded.map_err(|cause| {
            ToolError::unavailable("The request could not be recorded, so it was not sent", cause)
        })?;
        let delivery = Some(Delivery { lease, id: format!("{lease:016x}"), trace_id, body, reference: None });
        pending.push(Pending { queue, lease, delivery, answer });
        drop(pending);
        self.has_work.notify_waiters();
        let receipt = self.wait_for_answer(lease, &answered);
        self.requests.0.lock().retain(|pending| pending.lease != lease);

        let why = match receipt {
            Ok(Receipt::Answered(answer)) => match serde_json::from_value(answer) {
                Ok(answer) => return Ok(answer),
                Err(_) => "the relay's answer could not be read".into(),
            },
            Ok(Receipt::Rejected { why } | Receipt::Failed { why, .. }) => why,
            Ok(_) => "the relay's answer could not be read".into(),
            Err(why) => why.into(),
        };
        let (destination, why) = (queue.destination(), excerpt(&why, 200));
        let message = format!("There is no answer from {destination}: {why}. Draw no conclusion from this.");
        Err(ToolError::new(ToolErrorKind::Unavailable, message))
    }

    fn wait_for_answer(&self, lease: u64, answered: &Receiver<Receipt>) -> Result<Receipt, &'static str> {
        let started = Instant::now();
        loop {
            match answered.recv_timeout(Duration::from_millis(250)) {
                Ok(receipt) => return Ok(receipt),
                Err(RecvTimeoutError::Timeout) if !self.closing.is_cancelled() => {}
                Err(_) => return Err("the site is stopping"),
            }
            if started.elapsed() > ANSWERED_WITHIN {
                return Err("the relay did not report in time");
            }
            if started.elapsed() > TAKEN_WITHIN && !self.requests.is_taken(lease) {
                return Err(
                    "no relay took the request. Either the link is down, or relay.toml has no entry for it",
                );
            }
        }
    }
}
