//! Answers MCP requests from the toolbox. Requests and responses can be serialised, because `tagbridge stdio` sends
//! them to the running service.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolResult, CompleteResult, CompletionInfo, ContentBlock, CreateTaskResult, ErrorCode,
    GetPromptResult, GetTaskResult, JsonObject, ListPromptsResult, ListResourcesResult, ListToolsResult,
    Prompt, PromptArgument, PromptMessage, ReadResourceResult, Resource, ResourceContents, Role, Tool,
    ToolAnnotations,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tagbridge_tools::report_tools::can_run_as_task;
use tagbridge_tools::{Origin, Risk, Spec, ToolError, ToolErrorKind, Toolbox};

use super::arguments::{CALL, NAMELESS};
use super::results::{failure, success};
use super::tasks;

#[derive(Serialize, Deserialize)]
pub enum McpRequest {
    Tools,
    Call { name: String, arguments: Value, takes_task: bool },
    Task { id: String },
    Cancel { id: String },
    Resources { cursor: Option<String> },
    Read { uri: String },
    Prompts,
    Prompt { name: String, arguments: JsonObject },
    Complete { of: String, argument: String, typed: String },
}

#[derive(Serialize, Deserialize)]
pub enum McpResponse {
    Tools(ListToolsResult),
    Called(CallToolResult),
    Started(CreateTaskResult),
    Task(GetTaskResult),
    Cancelled,
    Resources(ListResourcesResult),
    Read(ReadResourceResult),
    Prompts(ListPromptsResult),
    Prompt(GetPromptResult),
    Completed(CompleteResult),
}

impl McpRequest {
    /// Answers the request from the toolbox. This blocks, so do not call it on an async worker thread.
    pub fn answer(self, toolbox: &Arc<Toolbox>, origin: &Origin) -> Result<McpResponse, ErrorData> {
        Ok(match self {
            McpRequest::Tools => {
                let _permit = toolbox.admit(&origin.caller).map_err(protocol_error)?;
                McpResponse::Tools(ListToolsResult::with_all_items(
                    toolbox.list(&origin.caller).into_iter().map(tool).collect(),
                ))
            }
            McpRequest::Call { name, arguments, .. } if name == NAMELESS => {
                let error = ToolError::invalid(
                    "tools/call needs the tool's `name`, as text. tools/list gives the names.",
                );
                return Err(protocol_error(toolbox.refuse(origin, CALL, &arguments, error)));
            }
            McpRequest::Call { name, arguments, takes_task: true } if can_run_as_task(&name) => {
                match toolbox.start_task(origin, &name, arguments) {
                    Ok(task) => McpResponse::Started(tasks::created(&task)),
                    Err(error) => McpResponse::Called(failure(error.message)),
                }
            }
            McpRequest::Task { id } => {
                McpResponse::Task(tasks::current_state(toolbox.task(origin, &id).map_err(protocol_error)?))
            }
            McpRequest::Cancel { id } => {
                toolbox.cancel_task(origin, &id).map(|_| McpResponse::Cancelled).map_err(protocol_error)?
            }
            McpRequest::Call { name, arguments, .. } => {
                McpResponse::Called(call_result(toolbox.call(origin, &name, arguments)))
            }
            McpRequest::Resources { cursor } => {
                let page = toolbox.resources(origin, cursor.as_deref()).map_err(protocol_error)?;
                let list =
                    ListResourcesResult::with_all_items(page.resources.into_iter().map(resource).collect());
                McpResponse::Resources(ListResourcesResult { next_cursor: page.next_cursor, ..list })
            }
            McpRequest::Read { uri } => {
                let content = toolbox.read_resource(origin, &uri).map_err(|error| match error.kind {
                    ToolErrorKind::NotFound => {
                        ErrorData::resource_not_found(error.message, Some(json!({ "uri": uri })))
                    }
                    _ => protocol_error(error),
                })?;
                McpResponse::Read(contents(content, uri))
            }
            McpRequest::Prompts => {
                let _permit = toolbox.admit(&origin.caller).map_err(protocol_error)?;
                let prompts = toolbox.prompts(&origin.caller).into_iter().map(prompt);
                McpResponse::Prompts(ListPromptsResult::with_all_items(prompts.collect()))
            }
            McpRequest::Prompt { name, arguments } => {
                let text = toolbox.prompt(origin, &name, &arguments).map_err(protocol_error)?;
                McpResponse::Prompt(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]))
            }
            McpRequest::Complete { of, argument, typed } => {
                let (values, total) =
                    toolbox.complete(origin, &of, &argument, &typed).map_err(protocol_error)?;
                let has_more = total > values.len();
                let completion = CompletionInfo::with_pagination(values, total.try_into().ok(), has_more);
                McpResponse::Completed(CompleteResult::new(
                    completion.map_err(|why| ErrorData::internal_error(why, None))?,
                ))
            }
        })
    }
}

pub(crate) fn resource(resource: tagbridge_tools::Resource) -> Resource {
    Resource::new(resource.uri, resource.name).with_title(resource.title).with_mime_type(resource.mime_type)
}

pub(crate) fn contents(content: tagbridge_tools::Content, uri: String) -> ReadResourceResult {
    ReadResourceResult::new(vec![ResourceContents::text(content.text, uri).with_mime_type(content.mime_type)])
}

/// Shortens an output schema to the type of each top-level field, and only the names of the fields nested in it. The
/// whole schemas would add 12 kB to every `tools/list`, so they are given only in the OpenAPI document.
fn outline(schema: &JsonObject) -> JsonObject {
    let outline_of = |(name, field): (&String, &Value)| {
        let kept = ["type", "enum", "description"].map(|key| Some((key.to_owned(), field.get(key)?.clone())));
        let mut outline = JsonObject::from_iter(kept.into_iter().flatten());
        if let Some(inner) = field.get("items").unwrap_or(field)["properties"].as_object() {
            let names = Vec::from_iter(inner.keys().map(String::as_str)).join(" ");
            outline.insert("description".into(), names.into());
        }
        (name.clone(), Value::Object(outline))
    };
    let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten().map(outline_of);
    let mut outline =
        JsonObject::from_iter([("type".into(), "object".into()), ("properties".into(), fields.collect())]);
    outline.extend(
        schema.get("additionalProperties").map(|allowed| ("additionalProperties".into(), allowed.clone())),
    );
    outline
}

pub(crate) fn tool(spec: Spec) -> Tool {
    let sends_out = spec.risk == Risk::SendsOut;
    let annotations = ToolAnnotations::new().read_only(spec.risk == Risk::ReadOnly);
    let mut tool = Tool::new(spec.name, spec.description, spec.input_schema)
        .with_title(spec.title)
        .with_raw_output_schema(Arc::new(outline(&spec.output_schema)))
        .with_annotations(annotations.destructive(false).idempotent(!sends_out).open_world(sends_out));
    tool.meta = super::app::tool_meta(spec.name);
    tool
}

fn call_result(outcome: Result<tagbridge_tools::Answer, ToolError>) -> CallToolResult {
    match outcome {
        Ok(answer) => {
            let mut result = success(answer.text, answer.result);
            result
                .content
                .extend(answer.png.map(|png| ContentBlock::image(STANDARD.encode(png), "image/png")));
            result
        }
        Err(error) => failure(error.message),
    }
}

fn prompt(prompt: tagbridge_tools::Prompt) -> Prompt {
    let argument = |it: &tagbridge_tools::PromptArgument| {
        PromptArgument::new(it.name).with_description(it.description).with_required(false)
    };
    let arguments = prompt.arguments.iter().map(argument).collect();
    Prompt::new(prompt.name, Some(prompt.description), Some(arguments)).with_title(prompt.title)
}

fn protocol_error(error: ToolError) -> ErrorData {
    let code = match error.kind {
        ToolErrorKind::Busy { .. } | ToolErrorKind::Unavailable => ErrorCode::INTERNAL_ERROR,
        _ => ErrorCode::INVALID_PARAMS,
    };
    ErrorData::new(code, error.message, None)
}
