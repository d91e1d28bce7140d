//! The A2A client for `ask_partner`. It checks the partner's pinned card before every call.

use std::collections::HashMap;

use a2a::{Message, Part, PartContent, Role, SendMessageResponse, TaskState};
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tagbridge_core::backoff::Backoff;
use tagbridge_core::text::shortened;
use tagbridge_model::config::Partner;
use tagbridge_tools::access::TraceId;
use tagbridge_tools::outbox::{Delivery, PartnerAnswer, PartnerQuestion, Receipt};
use tokio::time::Instant;

use super::MAX_REQUEST_TIME;
use super::endpoint::{Endpoint, Failure, fetch_json};

const MAX_PARTS: usize = 20;
const MAX_REPLY_CHARS: usize = 8000;
const MAX_ID_BYTES: usize = 256;
const POLLING: Backoff = Backoff::from_millis(100, 2000);

pub(super) struct Partners(HashMap<String, PartnerClient>);

struct PartnerClient {
    settings: Partner,
    endpoint: Endpoint,
}

impl Partners {
    pub fn new(partners: &[Partner]) -> anyhow::Result<Partners> {
        let mut clients = HashMap::new();
        for settings in partners {
            let client = PartnerClient { settings: settings.clone(), endpoint: Endpoint::new(&settings.to)? };
            clients.insert(settings.name.clone(), client);
        }
        Ok(Partners(clients))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub async fn ask(&self, item: &Delivery) -> Result<Receipt, Failure> {
        let question = PartnerQuestion::deserialize(&item.body);
        let question = question.map_err(|cause| Failure::new("the question could not be read", cause))?;
        let partner = self.0.get(&question.partner);
        let partner = partner.ok_or_else(|| Failure::rejection("it is not among the relay's [partners]"))?;
        Ok(Receipt::Answered(json!(partner.ask(question, item.trace_id).await?)))
    }
}

impl PartnerClient {
    async fn ask(&self, question: PartnerQuestion, trace_id: TraceId) -> Result<PartnerAnswer, Failure> {
        // A task that is still working by then is returned as it is, and the caller asks again.
        let follow_until = Instant::now() + self.endpoint.timeout.min(MAX_REQUEST_TIME * 3 / 4);
        self.check_card(trace_id).await?;
        let (task_id, context_id) = question.task.unzip();
        let mut task = match question.text {
            None => self.call(a2a::methods::GET_TASK, json!({ "id": task_id }), trace_id).await?,
            Some(text) => {
                let evidence =
                    question.evidence.map(|data| Part::data(data).with_media_type("application/json"));
                let parts = std::iter::once(Part::text(text)).chain(evidence).collect();
                let message = Message { task_id, context_id, ..Message::new(Role::User, parts) };
                let params = json!({ "message": message, "configuration": { "returnImmediately": true } });
                match self.call(a2a::methods::SEND_MESSAGE, params, trace_id).await? {
                    SendMessageResponse::Task(task) => task,
                    SendMessageResponse::Message(reply) => {
                        return Ok(answer(None, "completed".into(), reply.parts));
                    }
                }
            }
        };
        for attempt in 1.. {
            if !matches!(task.status.state, TaskState::Submitted | TaskState::Working) {
                break;
            }
            let next = async {
                tokio::time::sleep(POLLING.after(attempt)).await;
                self.call(a2a::methods::GET_TASK, json!({ "id": task.id }), trace_id).await
            };
            // After an error the caller still needs the task's id, and gets the error when it asks again.
            let Ok(Ok(later)) = tokio::time::timeout_at(follow_until, next).await else { break };
            task = later;
        }
        if task.id.len().max(task.context_id.len()) > MAX_ID_BYTES {
            return Err(Failure::new("its answer is not valid A2A", "the task's id is too long"));
        }
        let state = match &task.status.state {
            TaskState::Submitted => "working".into(),
            other => {
                json!(other).as_str().unwrap_or_default().trim_start_matches("TASK_STATE_").to_lowercase()
            }
        };
        let status_parts = task.status.message.into_iter().flat_map(|message| message.parts);
        let parts =
            status_parts.chain(task.artifacts.into_iter().flatten().flat_map(|artifact| artifact.parts));
        Ok(answer(Some((task.id, task.context_id)), state, parts.collect()))
    }

    /// Fails unless the partner's agent card has the configured SHA-256. The digest is over compact JSON with sorted
    /// keys, because servers do not keep the order of keys.
    async fn check_card(&self, trace_id: TraceId) -> Result<(), Failure> {
        let request = self.endpoint.request(Method::GET, self.settings.card_url.clone(), trace_id);
        let mut card = fetch_json(request).await?;
        card.sort_all_objects();
        let digest = hex::encode(Sha256::digest(card.to_string()));
        if digest != self.settings.card_sha256 {
            let detail = format!(
                "the card of {} now has the digest {digest}. Review the card, and set `card_sha256` if you accept it",
                self.settings.name
            );
            return Err(Failure::new(
                "its agent card is not the one that was approved, so nothing was sent",
                detail,
            ));
        }
        Ok(())
    }

    /// The request goes to the configured endpoint, whatever address the card names.
    async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
        trace_id: TraceId,
    ) -> Result<T, Failure> {
        let request = self.endpoint.request(Method::POST, self.endpoint.url.clone(), trace_id);
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let answer = fetch_json(request.header(a2a::SVC_PARAM_VERSION, a2a::VERSION).json(&body)).await?;
        if let Some(code) = answer["error"]["code"].as_i64() {
            return Err(Failure::new(format!("it answered with A2A error {code}"), &answer["error"]));
        }
        T::deserialize(&answer["result"]).map_err(|cause| Failure::new("its answer is not valid A2A", cause))
    }
}

/// Keeps text and data parts, up to the limits. A file is never fetched or passed on.
fn answer(task: Option<(String, String)>, state: String, parts: Vec<Part>) -> PartnerAnswer {
    let (mut answer, mut chars_left) =
        (PartnerAnswer { task, state, parts: Vec::new(), is_cut_short: false }, MAX_REPLY_CHARS);
    for part in parts {
        let text = match part.content {
            PartContent::Text(text) => Some(text),
            PartContent::Data(data) => Some(data.to_string()),
            PartContent::Raw(_) | PartContent::Url(_) => None,
        };
        let text = text.filter(|_| chars_left > 0 && answer.parts.len() < MAX_PARTS);
        let length = text.as_ref().map_or(0, |text| text.chars().count());
        answer.is_cut_short |= text.is_none() || length > chars_left;
        answer.parts.extend(text.map(|text| shortened(&text, chars_left).into_owned()));
        chars_left = chars_left.saturating_sub(length);
    }
    answer
}
