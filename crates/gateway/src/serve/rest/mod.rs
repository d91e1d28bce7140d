//! The tools as `POST /api/tools/NAME`, for callers that speak no MCP.

pub(crate) mod openapi;

use std::sync::Arc;

use axum::extract::{Extension, FromRequestParts, Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tagbridge_tools::access::{Caller, TraceId};
use tagbridge_tools::{Answer, Entry, Origin, Risk, ToolError, ToolErrorKind, Toolbox};

use super::BaseUrl;

/// Where a relay asks which tools a caller may use at this site.
pub(crate) const GRANTS_PATH: &str = "/api/grants";

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Grants {
    pub tools: Vec<String>,
}

pub(super) fn routes(toolbox: Arc<Toolbox>) -> Router {
    Router::new()
        .route("/api/tools/{name}", post(call))
        .route(GRANTS_PATH, get(grants))
        .route("/openapi.json", get(describe))
        .with_state(toolbox)
}

/// A tool's error as an HTTP response.
pub(crate) struct ErrorResponse(pub ToolError);

impl From<ToolError> for ErrorResponse {
    fn from(error: ToolError) -> ErrorResponse {
        ErrorResponse(error)
    }
}

/// Returns the HTTP status for a tool's error, and the `code` in the response's body.
pub(super) fn status_and_code(kind: ToolErrorKind) -> (StatusCode, &'static str) {
    match kind {
        ToolErrorKind::Invalid => (StatusCode::BAD_REQUEST, "invalid"),
        ToolErrorKind::Forbidden => (StatusCode::FORBIDDEN, "forbidden"),
        ToolErrorKind::NotFound => (StatusCode::NOT_FOUND, "not_found"),
        ToolErrorKind::UnknownTool => (StatusCode::NOT_FOUND, "unknown_tool"),
        ToolErrorKind::Busy { .. } => (StatusCode::TOO_MANY_REQUESTS, "busy"),
        ToolErrorKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        let ToolError { kind, message } = self.0;
        let (status, code) = status_and_code(kind);
        let mut response =
            (status, Json(json!({ "error": { "code": code, "message": message } }))).into_response();
        if let ToolErrorKind::Busy { retry_after } = kind {
            response.headers_mut().insert(RETRY_AFTER, (retry_after.as_secs() + 1).into());
        }
        response
    }
}

/// Extracts the caller that the guard has verified, and the trace id, from a request.
pub struct RequestOrigin(pub Origin);

impl<S: Sync> FromRequestParts<S> for RequestOrigin {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        let caller = parts.extensions.get::<Caller>().ok_or(StatusCode::UNAUTHORIZED)?.clone();
        let trace_id = TraceId::from_headers(&parts.headers).unwrap_or_default();
        Ok(RequestOrigin(Origin { caller, trace_id }))
    }
}

/// Runs `work` on a thread that may block. A panic becomes an `Unavailable` error.
pub(crate) async fn run_blocking<T: Send + 'static>(
    toolbox: &Arc<Toolbox>,
    work: impl FnOnce(&Arc<Toolbox>) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let toolbox = toolbox.clone();
    let done = tokio::task::spawn_blocking(move || work(&toolbox)).await;
    done.unwrap_or_else(|cause| Err(ToolError::unavailable("The call failed inside tagbridge", cause)))
}

async fn call(
    State(toolbox): State<Arc<Toolbox>>,
    Path(name): Path<String>,
    RequestOrigin(origin): RequestOrigin,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, ErrorResponse> {
    let key = headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
    let answer = run_blocking(&toolbox, move |toolbox| answer(toolbox, &origin, &name, &body, key)).await?;
    let wants_png = headers
        .get(ACCEPT)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|types| types.contains("image/png"));
    let (kind, body) = match answer.png.filter(|_| wants_png) {
        Some(png) => ("image/png", png),
        None => ("application/json", answer.text.into_bytes()),
    };
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-store")], body).into_response())
}

/// Calls the tool. A body that is not JSON is refused with an audit record, like any other invalid call.
fn answer(
    toolbox: &Toolbox,
    origin: &Origin,
    name: &str,
    body: &[u8],
    key: Option<String>,
) -> Result<Answer, ToolError> {
    let mut arguments =
        parse_arguments(body).map_err(|error| toolbox.refuse(origin, name, &Value::Null, error))?;
    let is_staged = Entry::named(name).is_some_and(|tool| tool.risk == Risk::StagedWrite);
    if is_staged && key.is_some() && arguments["idempotency_key"].is_null() {
        arguments["idempotency_key"] = key.into();
    }
    toolbox.call(origin, name, arguments)
}

pub(crate) fn parse_arguments(body: &[u8]) -> Result<Value, ToolError> {
    if body.trim_ascii().is_empty() {
        return Ok(json!({}));
    }
    serde_json::from_slice(body)
        .map(Value::Object)
        .map_err(|cause| ToolError::invalid(format!("The body must be a JSON object of arguments: {cause}.")))
}

async fn grants(
    State(toolbox): State<Arc<Toolbox>>,
    RequestOrigin(origin): RequestOrigin,
) -> Result<Json<Grants>, ErrorResponse> {
    let names = run_blocking(&toolbox, move |toolbox| {
        let _permit = toolbox.admit(&origin.caller)?;
        Ok(toolbox.granted_names(&origin.caller).into_iter().map(Into::into).collect())
    });
    Ok(Json(Grants { tools: names.await? }))
}

async fn describe(
    State(toolbox): State<Arc<Toolbox>>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    RequestOrigin(origin): RequestOrigin,
) -> Result<Response, ErrorResponse> {
    let document = run_blocking(&toolbox, move |toolbox| {
        let _permit = toolbox.admit(&origin.caller)?;
        Ok(openapi::document(&base, &toolbox.list(&origin.caller)))
    })
    .await?;
    Ok(([(CACHE_CONTROL, "private, no-cache")], Json(document)).into_response())
}
