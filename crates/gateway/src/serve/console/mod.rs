//! The web console, served on `[http]` only. Its pages are built from tool calls, so they show what an agent
//! would be told, under the same access rules and with the same audit records.

mod alarm_load;
mod alarms;
mod anomalies;
mod asset;
mod audit;
mod calculate;
mod chart;
mod compare;
mod document;
mod drafts;
mod excursions;
mod format;
mod forms;
mod health;
mod layout;
mod links;
mod oee;
mod overview;
mod paths;
mod periods;
mod picker;
mod request;
mod scope;
mod search;
mod sessions;
mod sign_in;
mod states;
mod tree;
mod values;
mod widgets;
mod window;

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::middleware::map_response;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use maud::{Markup, html};
use request::PageRequest;
use sessions::Sessions;
use tagbridge_tools::{RecordedRepeats, ToolError, Toolbox};

use super::Throttle;
use super::rest::status_and_code;
use crate::identity::Authenticator;

/// Inline scripts and styles are forbidden, so markup that is left unescaped by mistake can neither run nor fetch
/// anything.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
                      img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

static SCRIPT: LazyLock<String> = LazyLock::new(|| super::chart::script(include_str!("console.js")));
static STYLE: LazyLock<String> = LazyLock::new(|| super::chart::style(include_str!("console.css")));

type Rendered = Result<Markup, ToolError>;

struct Console {
    site: Arc<str>,
    toolbox: Arc<Toolbox>,
    authenticator: Authenticator,
    sessions: Sessions,
    refreshes: RecordedRepeats,
    refusals: Throttle,
}

/// Each request must have passed the Host and Origin checks, and carry a [`BaseUrl`](super::BaseUrl).
pub fn routes(site: &str, toolbox: Arc<Toolbox>, authenticator: Authenticator) -> Router {
    let console = Console {
        site: site.into(),
        toolbox,
        authenticator,
        sessions: Sessions::default(),
        refreshes: RecordedRepeats::default(),
        refusals: Throttle::default(),
    };
    let file =
        |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    let go_home = || get(async || Redirect::to(paths::HOME));
    Router::new()
        .route("/", go_home())
        .route("/console/", go_home())
        .route(paths::HOME, page(overview::page))
        .route(paths::HOME_LIVE, live_part(paths::HOME, overview::status))
        .route(paths::HOME_EXCURSIONS, live_part(paths::HOME, overview::recent_excursions))
        .route(paths::SEARCH, page(search::page))
        .route(paths::ASSET, page(asset::page))
        .route(paths::ASSET_LIVE, live_part(paths::ASSET, asset::live))
        .route(paths::STATES, page(states::page))
        .route(paths::EXCURSIONS, page(excursions::page))
        .route(paths::ALARMS, page(alarms::page))
        .route(paths::ALARM_LOAD, page(alarm_load::page))
        .route(paths::COMPARE, page(compare::page))
        .route(paths::CALCULATE, page(calculate::page))
        .route(paths::PERIODS, page(periods::page))
        .route(paths::OEE, page(oee::page))
        .route(paths::ANOMALIES, page(anomalies::page))
        .route(paths::DRAFTS, page(drafts::page))
        .route(paths::FORMULAS, page(document::formulas))
        .route(paths::DOCUMENT, page(document::page))
        .route(paths::HEALTH, page(health::page))
        .route(paths::HEALTH_LIVE, live_part(paths::HEALTH, health::live))
        .route(paths::AUDIT, page(audit::page))
        .route(paths::CHART_DATA, signed_in(|request| script_response(chart::data(&request))))
        .route(paths::SIGN_IN, get(sign_in::form).post(sign_in::sign_in))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console/console.css", file("text/css; charset=utf-8", &STYLE))
        .route("/console/console.js", file("text/javascript; charset=utf-8", &SCRIPT))
        .route("/console/{*unknown}", get(not_found))
        .layer(DefaultBodyLimit::max(64 << 10))
        .layer(map_response(with_security_headers))
        .with_state(Arc::new(console))
}

/// Whether a request comes from a person's browser rather than from a program.
pub(super) fn is_from_browser(headers: &HeaderMap) -> bool {
    let accept = headers.get(header::ACCEPT).map_or(&[][..], HeaderValue::as_bytes);
    accept.starts_with(b"text/html") && !headers.contains_key(header::AUTHORIZATION)
}

/// The page for an address that does not exist. It says nothing about the site, so it needs no sign-in.
pub(super) async fn not_found() -> Response {
    let content = html! {
        h1 { "There is no page at this address" }
        p { a href=(paths::HOME) { "Go to the console's first page" } }
    };
    let page =
        layout::document("No such page", html! { main.centred { div { (layout::brand()) (content) } } });
    with_security_headers((StatusCode::NOT_FOUND, Html(page.0)).into_response()).await
}

async fn with_security_headers(mut response: Response) -> Response {
    let headers = [
        ("content-security-policy", CONTENT_SECURITY_POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ];
    response.headers_mut().extend(
        headers.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))),
    );
    response
}

/// Runs `answer` on a thread that may block, or redirects to the sign-in form.
fn signed_in(
    answer: impl Fn(PageRequest) -> Response + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<Console>> {
    get(async move |State(console): State<Arc<Console>>, headers: HeaderMap, uri: Uri| {
        let Some(caller) = console.caller(&headers).await else {
            return sign_in::redirect_to_form(&uri).into_response();
        };
        let request = PageRequest::new(console, caller, &uri);
        let answered = tokio::task::spawn_blocking(move || answer(request)).await;
        answered.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
    })
}

/// An answer to the page's script. An error is plain text, which the script shows.
fn script_response(outcome: Result<impl IntoResponse, ToolError>) -> Response {
    outcome.map_err(|error| (status_and_code(error.kind).0, format::error_message(&error))).into_response()
}

fn page(render: fn(&PageRequest) -> Rendered) -> MethodRouter<Arc<Console>> {
    signed_in(move |request| match render(&request) {
        Ok(page) => Html(page.0).into_response(),
        Err(error) => {
            let content = html! { h1 { "This cannot be shown" } (widgets::error(&error)) };
            (status_and_code(error.kind).0, Html(layout::page(&request, "Not shown", None, content).0))
                .into_response()
        }
    })
}

/// The route for a live part of the page at `page_path`. The page's script fetches such a part again every few seconds.
fn live_part(page_path: &'static str, render: fn(&PageRequest) -> Rendered) -> MethodRouter<Arc<Console>> {
    signed_in(move |request| {
        script_response(render(&request.into_refresh(page_path)).map(|part| Html(part.0)))
    })
}
