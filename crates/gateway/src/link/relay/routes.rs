//! The relay's HTTP paths.

use axum::body::{Body, to_bytes};
use axum::extract::{Extension, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::header::{CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{Method, StatusCode};
use tagbridge_tools::access::Caller;

use super::{LinkError, Sites};
use crate::link::wire::envelope::MAX_REQUEST_BODY_BYTES;
use crate::serve::{Refused, site_of};

/// The paths that need no token.
pub(super) fn public(sites: Sites) -> Router {
    let health = async |State(sites): State<Sites>| match sites.is_connected() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not connected to the broker\n"),
    };
    Router::new().route("/healthz", get(health)).with_state(sites)
}

/// The paths that need a token.
pub(super) fn protected(sites: Sites) -> Router {
    // All sites share this origin, so a browser must not run anything that one of them sends.
    let add_security_headers = async |response: Response| {
        ([(X_CONTENT_TYPE_OPTIONS, "nosniff"), (CONTENT_SECURITY_POLICY, "sandbox")], response)
    };
    let to_one_site = Router::new().fallback(forward).with_state(sites.clone());
    super::fleet::routes(sites).merge(to_one_site).layer(axum::middleware::map_response(add_security_headers))
}

/// Whether callers may reach this path of a site. Its other paths, for the archive and the outbox, are only for the
/// relay itself.
fn is_forwarded_path(path: &str) -> bool {
    matches!(path, "/mcp" | "/mcp/" | "/openapi.json" | "/a2a" | "/.well-known/agent-card.json" | "/metrics")
        || path.starts_with("/api/")
        || path.starts_with("/a2a/")
}

impl From<LinkError> for Refused {
    fn from(why: LinkError) -> Refused {
        Refused::new(why.status(), why.to_string())
    }
}

async fn forward(
    State(sites): State<Sites>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Refused> {
    let unknown = || {
        Refused::new(
            StatusCode::NOT_FOUND,
            "no such path. The MCP endpoint is /mcp for all sites, and /sites/SITE/mcp for one",
        )
    };
    let (mut head, body) = request.into_parts();
    let uri = std::mem::take(&mut head.uri);
    let (site, path) = site_of(uri.path()).ok_or_else(unknown)?;
    if path == "/link" && head.method == Method::GET && !caller.is_partner() {
        return Ok(Json(sites.report(site)?).into_response());
    }
    if !is_forwarded_path(path) {
        return Err(unknown());
    }
    let target = uri.query().map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
    head.uri = target.parse().map_err(|_| unknown())?;
    let body = to_bytes(body, MAX_REQUEST_BODY_BYTES).await.map_err(|_| LinkError::TooLarge)?;
    let answer = sites.exchange(site, &caller, http::Request::from_parts(head, body)).await?;
    Ok(answer.map(Body::from))
}
