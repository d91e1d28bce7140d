//! The fleet at `/mcp`.

use axum::Router;
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, CompleteResult, ListPromptsResult, ListResourcesResult, ListToolsResult};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tagbridge_tools::{Content, Resource, ToolError, ToolErrorKind};
use tokio::runtime::Handle;

use super::{Fleet, Routed};
use crate::link::Sites;
use crate::serve::mcp::{self, McpRequest, McpResponse, Server};

pub(super) fn routes(sites: Sites) -> Router {
    let answer = move |origin, request| {
        Handle::current().block_on(Fleet { sites: sites.clone(), origin }.answer(request))
    };
    mcp::routes_to(Server::new(None, answer).for_fleet())
}

impl Fleet {
    async fn answer(&self, request: McpRequest) -> Result<McpResponse, ErrorData> {
        Ok(match request {
            McpRequest::Tools => McpResponse::Tools(ListToolsResult::with_all_items(
                self.tools().await.into_iter().map(mcp::tool).collect(),
            )),
            McpRequest::Call { name, arguments, .. } => McpResponse::Called(
                self.call(&name, arguments).await.unwrap_or_else(|error| mcp::failure(error.message)),
            ),
            McpRequest::Resources { .. } => McpResponse::Resources(ListResourcesResult::with_all_items(
                vec![mcp::resource(Resource::grammar())],
            )),
            McpRequest::Read { uri } if uri == Resource::grammar().uri => {
                McpResponse::Read(mcp::contents(Content::grammar(), uri))
            }
            McpRequest::Prompts => McpResponse::Prompts(ListPromptsResult::default()),
            McpRequest::Complete { .. } => McpResponse::Completed(CompleteResult::default()),
            McpRequest::Read { .. }
            | McpRequest::Prompt { .. }
            | McpRequest::Task { .. }
            | McpRequest::Cancel { .. } => {
                let message =
                    "A site's resources, prompts and tasks are at that site's own address, /sites/SITE/mcp.";
                return Err(ErrorData::invalid_params(message, None));
            }
        })
    }

    async fn call(&self, tool: &str, arguments: Value) -> Result<CallToolResult, ToolError> {
        match self.route(tool, arguments).await? {
            Routed::Answered(result) => Ok(mcp::success(result.to_string(), result)),
            Routed::ToSite(site, arguments) => {
                let call = json!({ "name": tool, "arguments": arguments });
                let outcome = self.ask_by_mcp::<CallToolResult>(&site, "tools/call", call).await;
                match &outcome {
                    Ok(result) if result.is_error == Some(true) => self.hide_after_refusal(&site).await?,
                    Ok(_) => self.note_grant(&site, true),
                    Err(_) => self.hide_unless_visible(&site).await?,
                }
                outcome
            }
        }
    }

    async fn ask_by_mcp<T: DeserializeOwned>(
        &self,
        site: &str,
        method: &str,
        params: Value,
    ) -> Result<T, ToolError> {
        let failed = |why: &dyn std::fmt::Display| {
            ToolError::new(ToolErrorKind::Unavailable, format!("{site}: {why}."))
        };
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let (_, mut answer) = self.post(site, "/mcp", &message).await.map_err(|why| failed(&why))?;
        let result = answer.get_mut("result").and_then(|result| serde_json::from_value(result.take()).ok());
        result.ok_or_else(|| {
            failed(&answer["error"]["message"].as_str().unwrap_or("its answer could not be read"))
        })
    }
}
