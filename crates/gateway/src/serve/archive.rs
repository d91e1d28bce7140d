//! The appliance's routes for a relay that writes the archive. They answer only `Caller::archive()`, which no bearer
//! token can stand for.

use std::sync::Arc;

use axum::extract::{Extension, Request, State};
use axum::middleware::{Next, from_fn};
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use tagbridge_archive::protocol::{
    OFFER_PATH, Offer, OfferRequest, PART_PATH, PartRequest, REPORT_PATH, Report,
};
use tagbridge_tools::Toolbox;
use tagbridge_tools::access::Caller;

use super::rest::{ErrorResponse, run_blocking};

pub(super) fn routes(toolbox: Arc<Toolbox>) -> Router {
    let archive_only = async |Extension(caller): Extension<Caller>, request: Request, next: Next| {
        if caller == Caller::archive() { Ok(next.run(request).await) } else { Err(StatusCode::NOT_FOUND) }
    };
    Router::new()
        .route(OFFER_PATH, post(offer))
        .route(PART_PATH, post(part))
        .route(REPORT_PATH, post(report))
        .route_layer(from_fn(archive_only))
        .with_state(toolbox)
}

async fn offer(
    State(toolbox): State<Arc<Toolbox>>,
    Json(request): Json<OfferRequest>,
) -> Result<Json<Offer>, ErrorResponse> {
    Ok(Json(run_blocking(&toolbox, move |toolbox| toolbox.offer_archive_batch(&request)).await?))
}

async fn part(
    State(toolbox): State<Arc<Toolbox>>,
    Json(request): Json<PartRequest>,
) -> Result<Bytes, ErrorResponse> {
    let (part, wait) = run_blocking(&toolbox, move |toolbox| toolbox.archive_part(&request)).await?;
    if !wait.is_zero() {
        tokio::time::sleep(wait).await;
    }
    Ok(part)
}

async fn report(
    State(toolbox): State<Arc<Toolbox>>,
    Json(report): Json<Report>,
) -> Result<(), ErrorResponse> {
    Ok(run_blocking(&toolbox, move |toolbox| toolbox.report_archive_batch(report)).await?)
}
