//! Limits other firms' agents to A2A. Their rule names a tool, which must not let them use MCP or REST.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tagbridge_tools::{Origin, ToolError, ToolErrorKind, Toolbox};

use super::rest::{ErrorResponse, RequestOrigin, run_blocking};

pub(super) async fn refuse_partners(
    State(toolbox): State<Arc<Toolbox>>,
    RequestOrigin(origin): RequestOrigin,
    request: Request,
    next: Next,
) -> Response {
    if origin.caller.is_partner() {
        return refuse(&toolbox, origin, request.uri().path(), "A partner's credential is for A2A only.")
            .await;
    }
    next.run(request).await
}

/// Answers 403, and writes an audit record of it.
pub(super) async fn refuse(toolbox: &Arc<Toolbox>, origin: Origin, path: &str, why: &str) -> Response {
    let (arguments, error) = (json!({ "path": path }), ToolError::new(ToolErrorKind::Forbidden, why));
    let refused = run_blocking(toolbox, move |toolbox| {
        Err::<(), _>(toolbox.refuse(&origin, "request", &arguments, error))
    });
    refused.await.map_err(ErrorResponse).into_response()
}
