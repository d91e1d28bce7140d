//! The appliance's routes through which a relay takes items from the outbox.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use http::request::Parts;
use tagbridge_tools::access::Caller;
use tagbridge_tools::outbox::{Delivery, DeliveryReport, Poll, Queue};
use tagbridge_tools::{ToolError, ToolErrorKind, Toolbox};
use tokio::time::Instant;

use super::rest::{ErrorResponse, run_blocking};

const MAX_WAIT: Duration = Duration::from_secs(20);
/// A waiting relay is not notified of new events, or of items that become due, so the queue is also checked this often.
const CHECK_EVERY: Duration = Duration::from_millis(400);

pub(super) fn routes(toolbox: Arc<Toolbox>) -> Router {
    Router::new()
        .route("/courier/{queue}/wait", post(wait))
        .route("/courier/{queue}/lease", post(lease))
        .route("/courier/{queue}/report", post(report))
        .with_state(toolbox)
}

/// The queue that the path names, if the caller is the relay that may take from it.
struct AllowedQueue(Queue);

impl<S: Send + Sync> FromRequestParts<S> for AllowedQueue {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<AllowedQueue, Response> {
        let name =
            Path::<String>::from_request_parts(parts, state).await.map(|Path(name)| name).unwrap_or_default();
        let own = Queue::all()
            .find(|queue| queue.name() == name && parts.extensions.get::<Caller>() == Some(&queue.relay()));
        own.map(AllowedQueue).ok_or_else(|| StatusCode::NOT_FOUND.into_response())
    }
}

async fn wait(
    State(toolbox): State<Arc<Toolbox>>,
    AllowedQueue(queue): AllowedQueue,
    Json(poll): Json<Poll>,
) -> Result<Json<()>, ErrorResponse> {
    let until = Instant::now() + poll.duration.min(MAX_WAIT);
    let outbox = &toolbox.stores().outbox;
    loop {
        // Created before the check, so that an item that is added during the check is not missed.
        let woken = outbox.has_work.notified();
        if Instant::now() >= until
            || run_blocking(&toolbox, move |toolbox| toolbox.has_delivery(queue, poll)).await?
        {
            return Ok(Json(()));
        }
        let pause = if queue.is_request() { until } else { Instant::now() + CHECK_EVERY };
        if outbox.closing.run_until_cancelled(tokio::time::timeout_at(pause, woken)).await.is_none() {
            return Err(ErrorResponse(ToolError::new(ToolErrorKind::Unavailable, "The site is stopping.")));
        }
    }
}

async fn lease(
    State(toolbox): State<Arc<Toolbox>>,
    AllowedQueue(queue): AllowedQueue,
    Json(poll): Json<Poll>,
) -> Result<Json<Option<Delivery>>, ErrorResponse> {
    Ok(Json(run_blocking(&toolbox, move |toolbox| toolbox.lease_delivery(queue, poll)).await?))
}

async fn report(
    State(toolbox): State<Arc<Toolbox>>,
    AllowedQueue(queue): AllowedQueue,
    Json(report): Json<DeliveryReport>,
) -> Result<Json<()>, ErrorResponse> {
    Ok(Json(run_blocking(&toolbox, move |toolbox| toolbox.report_delivery(queue, report)).await?))
}
