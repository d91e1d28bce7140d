//! The tools as an MCP server, for revision 2026-07-28 and for clients that still send `initialize`.

mod app;
mod arguments;
mod requests;
mod results;
mod server;
mod stdio;
mod tasks;

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::routing::any;
use http::header::ACCEPT;
use http::{HeaderValue, StatusCode};
pub use requests::{McpRequest, McpResponse};
pub(crate) use requests::{contents, resource, tool};
pub(crate) use results::{failure, success};
pub use rmcp::ErrorData;
use rmcp::model::ProtocolVersion;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
pub use server::Server;
use tagbridge_tools::Toolbox;

use super::{MAX_BODY_BYTES, Refused};

/// The MCP revisions that we serve, newest first.
pub fn revisions() -> Vec<&'static str> {
    ProtocolVersion::KNOWN_VERSIONS.iter().rev().map(ProtocolVersion::as_str).collect()
}

pub(super) fn routes(toolbox: Arc<Toolbox>) -> Router {
    routes_to(Server::new(None, move |origin, request| request.answer(&toolbox, &origin)))
}

/// Serves `server` at `/mcp`. There are no sessions and no streams, so each request can come through any relay.
pub(crate) fn routes_to(server: Server) -> Router {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_BODY_BYTES)
        // `HttpGuard` has checked Host and Origin.
        .disable_allowed_hosts();
    let service = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let handler = any(async move |mut request: Request| {
        // The library insists that a client takes event streams too, though we never send one.
        let takes_json =
            |accept: &HeaderValue| accept.to_str().is_ok_and(|it| it.contains("/json") || it.contains("*/*"));
        if request.headers().get(ACCEPT).is_none_or(takes_json) {
            request
                .headers_mut()
                .insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        }
        let (mut head, body) = request.into_parts();
        let too_large = |_| Refused::new(StatusCode::PAYLOAD_TOO_LARGE, "the request's body is too large");
        let body = to_bytes(body, MAX_BODY_BYTES).await.map_err(too_large)?;
        let rewritten = arguments::rewrite_malformed(&body);
        if rewritten.as_ref().is_some_and(|rewritten| rewritten.is_nameless) {
            head.headers.insert("mcp-name", HeaderValue::from_static(arguments::NAMELESS));
        }
        let body = rewritten.map_or(Body::from(body), |rewritten| Body::from(rewritten.message));
        Ok::<_, Refused>(service.handle(Request::from_parts(head, body)).await)
    });
    Router::new().route("/mcp", handler.clone()).route("/mcp/", handler)
}
