//! The fleet at `/api/tools/NAME`.

use axum::body::Body;
use axum::extract::{Extension, Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use http::header::{ACCEPT, CACHE_CONTROL};
use http::{HeaderMap, Method};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Fleet, Routed};
use crate::link::Sites;
use crate::serve::rest::{ErrorResponse, RequestOrigin, openapi, parse_arguments};
use crate::serve::{BaseUrl, Refused};

pub(super) fn routes(sites: Sites) -> Router {
    Router::new()
        .route("/api/tools/{name}", post(call))
        .route("/openapi.json", get(describe))
        .with_state(sites)
}

async fn call(
    State(sites): State<Sites>,
    Path(tool): Path<String>,
    RequestOrigin(origin): RequestOrigin,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, ErrorResponse> {
    let fleet = Fleet { sites, origin };
    let (site, arguments) = match fleet.route(&tool, parse_arguments(&body)?).await? {
        Routed::Answered(result) => return Ok(([(CACHE_CONTROL, "no-store")], Json(result)).into_response()),
        Routed::ToSite(site, arguments) => (site, Value::Object(arguments)),
    };
    let path = format!("/api/tools/{}", utf8_percent_encode(&tool, NON_ALPHANUMERIC));
    let passed_on = headers.iter().filter(|(name, _)| *name == ACCEPT || *name == "idempotency-key");
    let request = passed_on
        .fold(fleet.request(Method::POST, &path), |request, (name, value)| request.header(name, value));
    match fleet.send(&site, request, arguments.to_string().into()).await {
        Ok(response) => {
            match response.status().is_success() {
                true => fleet.note_grant(&site, true),
                false => fleet.hide_after_refusal(&site).await?,
            }
            Ok(response.map(Body::from))
        }
        Err(why) => {
            fleet.hide_unless_visible(&site).await?;
            Ok(Refused::from(why).into_response())
        }
    }
}

async fn describe(
    State(sites): State<Sites>,
    Extension(BaseUrl(base)): Extension<BaseUrl>,
    RequestOrigin(origin): RequestOrigin,
) -> Response {
    let document = openapi::document(&base, &Fleet { sites, origin }.tools().await);
    ([(CACHE_CONTROL, "private, no-cache")], Json(document)).into_response()
}
