//! The protocols through which tools are called: MCP, REST, A2A and the console. There is no plant logic here.

mod a2a;
mod archive;
mod chart;
pub mod console;
mod guard;
mod hosts;
mod http;
mod listener;
pub mod mcp;
mod outbox;
mod partners;
mod refused;
pub mod rest;
mod throttle;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
pub(crate) use guard::site_of;

pub use refused::Refused;
use tagbridge_tools::Toolbox;
pub(crate) use throttle::Throttle;

pub use self::http::{Http, HttpSettings};

/// The limit on the body of a request.
const MAX_BODY_BYTES: usize = 1 << 20;

/// A request extension: the URL under which the caller reaches this site, with no slash at the end.
#[derive(Clone, Debug)]
pub struct BaseUrl(pub String);

/// The appliance's one HTTP service, behind both `[http]` and the link. Each request must carry a `Caller`.
pub fn router(toolbox: Arc<Toolbox>) -> Router {
    mcp::routes(toolbox.clone())
        .merge(rest::routes(toolbox.clone()))
        .merge(archive::routes(toolbox.clone()))
        .merge(outbox::routes(toolbox.clone()))
        .route_layer(axum::middleware::from_fn_with_state(toolbox.clone(), partners::refuse_partners))
        .merge(a2a::routes(toolbox))
        .method_not_allowed_fallback(async || {
            Refused::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this path takes only the methods in the Allow header",
            )
        })
        .fallback(async || {
            let why =
                "no such path. A site serves MCP at /mcp, and REST at /api/tools/NAME (see /openapi.json)";
            Refused::new(StatusCode::NOT_FOUND, why)
        })
}
