//! A2A's methods, on the tasks that MCP's task extension also uses.

use std::sync::Arc;
use std::time::Duration;

use a2a::methods::*;
use a2a::{A2AError, ListTasksResponse, Message, Part, PartContent, SendMessageResponse};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tagbridge_core::backoff::Backoff;
use tagbridge_core::text::shortened;
use tagbridge_tools::tasks::{Task, TaskState};
use tagbridge_tools::{Origin, ToolError, ToolErrorKind, Toolbox};
use tokio::time::Instant;

use super::{REPORT_TOOL, output};
use crate::serve::rest::run_blocking;

/// How long `SendMessage` waits for a report, which is less than the link's deadline. After that, the partner gets the
/// task in its present state.
const MAX_WAIT: Duration = Duration::from_secs(20);
const POLLING: Backoff = Backoff::from_millis(25, 20_000);
const MAX_NAMED_ASSETS: usize = 100;

pub(super) struct A2aCall {
    pub toolbox: Arc<Toolbox>,
    pub origin: Origin,
}

/// What a partner's message asks for.
enum Intent {
    /// Holds the report's arguments.
    Report(Value),
    /// Holds the list of assets that the partner may ask about.
    Unclear { assets: Value },
}

fn parse_params<T: DeserializeOwned>(params: Option<Value>) -> Result<T, A2AError> {
    serde_json::from_value(params.unwrap_or_else(|| json!({})))
        .map_err(|cause| A2AError::invalid_params(shortened(&cause.to_string(), 300)))
}

impl A2aCall {
    pub async fn answer(&self, method: &str, params: Option<Value>) -> Result<Value, A2AError> {
        match method {
            SEND_MESSAGE => Ok(json!(self.send(parse_params(params)?).await?)),
            GET_TASK => {
                Ok(json!(self.to_a2a(self.task(&parse_params::<a2a::GetTaskRequest>(params)?.id).await?)))
            }
            LIST_TASKS => Ok(json!(self.list(parse_params(params)?).await?)),
            CANCEL_TASK => Ok(json!(self.cancel(&parse_params::<a2a::CancelTaskRequest>(params)?.id).await?)),
            CREATE_PUSH_CONFIG | GET_PUSH_CONFIG | LIST_PUSH_CONFIGS | DELETE_PUSH_CONFIG => {
                Err(A2AError::push_notification_not_supported())
            }
            known if is_valid(known) => {
                Err(A2AError::unsupported_operation(format!("{known} is not offered")))
            }
            unknown => Err(A2AError::method_not_found(&shortened(unknown, 80))),
        }
    }

    async fn with_toolbox<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Toolbox>, &Origin) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let origin = self.origin.clone();
        run_blocking(&self.toolbox, move |toolbox| work(toolbox, &origin)).await
    }

    fn to_a2a(&self, task: Task) -> a2a::Task {
        output::task(&self.origin.caller, task)
    }

    async fn task(&self, id: &str) -> Result<Task, A2AError> {
        let owned = id.to_owned();
        let task = self.with_toolbox(move |toolbox, origin| toolbox.task(origin, &owned)).await;
        task.map_err(output::task_error(id))
    }

    async fn send(&self, request: a2a::SendMessageRequest) -> Result<SendMessageResponse, A2AError> {
        let Message { parts, task_id, context_id, .. } = request.message;
        // Push notifications are refused, because tagbridge never connects to an address that a caller gives.
        if request.configuration.as_ref().is_some_and(|it| it.task_push_notification_config.is_some()) {
            return Err(A2AError::push_notification_not_supported());
        }
        let waiting = match task_id.filter(|id| !id.is_empty()) {
            Some(id) => Some(self.task(&id).await?),
            None => None,
        };
        if waiting.as_ref().is_some_and(|task| task.state != TaskState::InputRequired) {
            return Err(A2AError::unsupported_operation(
                "This task takes no further messages. Leave out `taskId`.",
            ));
        }
        if context_id.is_some_and(|id| !id.is_empty() && id != output::context_id(&self.origin.caller)) {
            return Err(A2AError::invalid_params(
                "`contextId` is not one that this agent gave. Leave it out.",
            ));
        }
        let arguments = match self.intent_of_message(parts).await? {
            Intent::Report(arguments) => arguments,
            Intent::Unclear { assets } => {
                let waiting = self.with_toolbox(|toolbox, origin| {
                    waiting.map_or_else(|| toolbox.start_task_without_input(origin, REPORT_TOOL), Ok)
                });
                let mut task = self.to_a2a(waiting.await.map_err(output::error)?);
                if let Some(message) = &mut task.status.message {
                    message.parts.push(Part::data(assets));
                }
                return Ok(SendMessageResponse::Task(task));
            }
        };
        let started = self.with_toolbox(|toolbox, origin| match waiting {
            Some(waiting) => toolbox.continue_task(origin, waiting, arguments),
            None => toolbox.start_task(origin, REPORT_TOOL, arguments),
        });
        let mut task = started.await.map_err(output::error)?;
        let waits = request.configuration.and_then(|it| it.return_immediately) != Some(true);
        // Each read of the task writes an audit record, so the pauses between them grow.
        let (until, mut reads) = (Instant::now() + MAX_WAIT, 1);
        while waits && task.state == TaskState::Working && Instant::now() < until {
            tokio::time::sleep_until(until.min(Instant::now() + POLLING.after(reads))).await;
            (task, reads) = (self.task(&task.id).await?, reads + 1);
        }
        Ok(SendMessageResponse::Task(self.to_a2a(task)))
    }

    async fn intent_of_message(&self, parts: Vec<Part>) -> Result<Intent, A2AError> {
        let mut text = String::new();
        for part in parts {
            match part.content {
                PartContent::Data(arguments) => return Ok(Intent::Report(arguments)),
                PartContent::Text(more) => text = text + " " + &more,
                PartContent::Raw(_) | PartContent::Url(_) => {
                    return Err(A2AError::content_type_not_supported());
                }
            }
        }
        if let Ok(arguments @ Value::Object(_)) = serde_json::from_str(&text) {
            return Ok(Intent::Report(arguments));
        }
        let intent = self.with_toolbox(move |toolbox, origin| intent_of_text(toolbox, origin, &text)).await;
        intent.map_err(output::error)
    }

    async fn cancel(&self, id: &str) -> Result<a2a::Task, A2AError> {
        let owned = id.to_owned();
        let task = self.with_toolbox(move |toolbox, origin| toolbox.cancel_task(origin, &owned)).await;
        match task.map_err(output::task_error(id))? {
            task if task.state == TaskState::Cancelled => Ok(self.to_a2a(task)),
            _ => Err(A2AError::task_not_cancelable(id)),
        }
    }

    async fn list(&self, request: a2a::ListTasksRequest) -> Result<ListTasksResponse, A2AError> {
        let all = self.with_toolbox(|toolbox, origin| toolbox.tasks(origin)).await.map_err(output::error)?;
        let mut all: Vec<_> = all.into_iter().map(|task| self.to_a2a(task)).collect();
        all.retain(|task| {
            request.context_id.as_ref().is_none_or(|id| id.is_empty() || *id == task.context_id)
                && request
                    .status
                    .as_ref()
                    .is_none_or(|state| [&a2a::TaskState::Unspecified, &task.status.state].contains(&state))
                && task.status.timestamp >= request.status_timestamp_after
        });
        all.sort_by_key(|task| std::cmp::Reverse(task.status.timestamp));
        let token = request.page_token.filter(|token| !token.is_empty());
        let skipped = token.map_or(Ok(0), |token| token.parse::<usize>());
        let skipped =
            skipped.map_err(|_| A2AError::invalid_params("`pageToken` is not one that this agent gave."))?;
        let with_reports = request.include_artifacts == Some(true);
        let page_size =
            request.page_size.filter(|&size| size > 0).unwrap_or(50).min(if with_reports { 10 } else { 100 });
        let (total, next) = (all.len(), skipped.saturating_add(page_size as usize));
        let mut tasks: Vec<_> = all.into_iter().take(next).skip(skipped).collect();
        for task in tasks.iter_mut().filter(|_| with_reports) {
            task.artifacts = self.task(&task.id).await.ok().and_then(|whole| self.to_a2a(whole).artifacts);
        }
        let next_page_token = if next < total { next.to_string() } else { String::new() };
        Ok(ListTasksResponse { tasks, next_page_token, page_size, total_size: total as i32 })
    }
}

/// Looks for an asset id in free text. If the text names exactly one asset that the partner may see, it asks for that
/// asset's report.
fn intent_of_text(toolbox: &Toolbox, origin: &Origin, text: &str) -> Result<Intent, ToolError> {
    let mut listed = Value::Null;
    let found =
        toolbox.run_authorized(origin, "a2a/message", REPORT_TOOL, &json!({ "text": text }), |context| {
            let words = text
                .split_whitespace()
                .flat_map(|word| [word, word.trim_matches(|c: char| !c.is_alphanumeric())]);
            let mut words = words.chain([text]);
            let named_assets: indexmap::IndexSet<_> =
                words.clone().filter_map(|word| Some(&context.visible_asset(word)?.id)).collect();
            if let [only] = Vec::from_iter(named_assets)[..] {
                return Ok((Some(json!({ "asset_id": only })), 0));
            }
            let assets =
                context.visible_assets().map(|asset| json!({ "asset_id": asset.id, "name": asset.name }));
            let mut assets: Vec<_> = assets.take(MAX_NAMED_ASSETS + 1).collect();
            let complete = assets.len() <= MAX_NAMED_ASSETS;
            assets.truncate(MAX_NAMED_ASSETS);
            listed = json!({ "assets": assets, "complete": complete });
            // Looking up a hidden asset fails, which makes the audit record a denial. The partner gets the same guidance either way.
            words.find(|word| context.is_hidden(word)).map(|word| context.asset(word)).transpose()?;
            Ok((None, listed.to_string().len()))
        });
    let arguments =
        found.or_else(|error| if error.kind == ToolErrorKind::NotFound { Ok(None) } else { Err(error) })?;
    Ok(arguments.map_or(Intent::Unclear { assets: listed }, Intent::Report))
}
