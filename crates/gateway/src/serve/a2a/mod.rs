//! A2A 1.0 over JSON-RPC: a partner's agent asks for a condition report, and gets a task and an artifact.
//!
//! The types are the A2A project's. Its server crate is not used: tasks, their owners and their records
//! are the toolbox's, and the link carries no streams.

mod card;
mod methods;
mod output;

use std::sync::Arc;

use a2a::{A2AError, JsonRpcId, JsonRpcRequest, JsonRpcResponse};
use axum::extract::{Extension, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use http::HeaderMap;
use serde_json::Value;
use tagbridge_tools::report_tools::BuildConditionReport;
use tagbridge_tools::{Tool, Toolbox};

use super::rest::RequestOrigin;
use super::{BaseUrl, partners};

/// The tool that a partner's access rule must grant.
const REPORT_TOOL: &str = BuildConditionReport::NAME;

pub(super) fn routes(toolbox: Arc<Toolbox>) -> Router {
    Router::new()
        .route("/a2a", post(call))
        .route("/.well-known/agent-card.json", get(describe))
        .route_layer(from_fn_with_state(toolbox.clone(), partners_only))
        .with_state(toolbox)
}

async fn partners_only(
    State(toolbox): State<Arc<Toolbox>>,
    RequestOrigin(origin): RequestOrigin,
    request: Request,
    next: Next,
) -> Response {
    if origin.caller.is_partner() && toolbox.grants(&origin.caller, REPORT_TOOL) {
        return next.run(request).await;
    }
    partners::refuse(&toolbox, origin, request.uri().path(), "This site does not list you as a partner.")
        .await
}

async fn describe(
    State(toolbox): State<Arc<Toolbox>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
) -> Response {
    Json(card::card(&base, &toolbox.stores().outbox.site)).into_response()
}

async fn call(
    State(toolbox): State<Arc<Toolbox>>,
    RequestOrigin(origin): RequestOrigin,
    headers: HeaderMap,
    body: Bytes,
) -> Json<JsonRpcResponse> {
    let JsonRpcRequest { id, method, params, .. } = match parse_request(&body) {
        Ok(request) => request,
        Err(error) => return Json(JsonRpcResponse::error(JsonRpcId::Null, error.into())),
    };
    let answer = match check_version(&headers) {
        Ok(()) => methods::A2aCall { toolbox, origin }.answer(&method, params).await,
        Err(error) => Err(error),
    };
    Json(match answer {
        Ok(result) => JsonRpcResponse::success(id, result),
        Err(error) => JsonRpcResponse::error(id, error.into()),
    })
}

fn parse_request(body: &[u8]) -> Result<JsonRpcRequest, A2AError> {
    let message: Value =
        serde_json::from_slice(body).map_err(|cause| A2AError::parse_error(cause.to_string()))?;
    let request =
        serde_json::from_value::<JsonRpcRequest>(message).ok().filter(|request| request.jsonrpc == "2.0");
    request
        .ok_or_else(|| A2AError::invalid_request("Send one JSON-RPC 2.0 request, with an id and a method."))
}

/// A2A says that a request with no version header is of version 0.3.
fn check_version(headers: &HeaderMap) -> Result<(), A2AError> {
    let version = headers.get(a2a::SVC_PARAM_VERSION).and_then(|value| value.to_str().ok()).unwrap_or("0.3");
    if version.split('.').take(2).eq(a2a::VERSION.split('.')) {
        return Ok(());
    }
    Err(A2AError::version_not_supported(&format!("{version}. Send A2A-Version: {}", a2a::VERSION)))
}
