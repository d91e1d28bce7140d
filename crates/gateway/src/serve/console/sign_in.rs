//! Signing in, which exchanges a token for a session cookie, and signing out.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use maud::html;
use serde::Deserialize;
use tagbridge_tools::access::Caller;

use super::request::link;
use super::sessions::Cookie;
use super::{Console, layout, paths};
use crate::serve::BaseUrl;

const COOKIE: &str = "tagbridge_console";

#[derive(Deserialize)]
pub struct SignInForm {
    #[serde(default)]
    token: String,
    #[serde(default)]
    next: String,
}

fn cookies(headers: &HeaderMap) -> impl Iterator<Item = Cookie> {
    let pairs =
        headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let values =
        pairs.filter_map(|pair| pair.trim_ascii().strip_prefix(COOKIE.as_bytes())?.strip_prefix(b"="));
    values.filter_map(|value| hex::FromHex::from_hex(value).ok())
}

impl Console {
    pub(super) async fn caller(&self, headers: &HeaderMap) -> Option<Caller> {
        let token = cookies(headers).find_map(|cookie| self.sessions.token(&cookie))?;
        self.authenticate(&token).await.ok()
    }

    async fn authenticate(&self, token: &str) -> Result<Caller, String> {
        match self.authenticator.authenticate_token(token, None).await {
            Ok(caller) if caller.is_partner() => Err("a partner's token does not open the console".into()),
            outcome => outcome.map_err(|refusal| refusal.to_string()),
        }
    }
}

/// After signing in, the user is sent back to `wanted`.
pub fn redirect_to_form(wanted: &Uri) -> Redirect {
    let next = wanted.path_and_query().map(|wanted| wanted.as_str()).filter(|wanted| *wanted != paths::HOME);
    Redirect::to(&link(paths::SIGN_IN, next.map(|next| ("next", next))))
}

fn page(next: &str, refusal: Option<&str>) -> Html<String> {
    let body = html! {
        main.centred {
            form method="post" action=(paths::SIGN_IN) {
                (layout::brand())
                h1 { "Sign in" }
                p.quiet { "You will see what an agent with the same token would, and each view is recorded." }
                @if let Some(refusal) = refusal { p.fault role="alert" { "Not signed in: " (refusal) "." } }
                label { "Token" input name="token" type="password" autocomplete="off" required autofocus; }
                input type="hidden" name="next" value=(next);
                button.primary { "Sign in" }
            }
        }
    };
    Html(layout::document("Sign in", body).0)
}

pub async fn form(Query(SignInForm { next, .. }): Query<SignInForm>) -> Html<String> {
    page(&next, None)
}

fn set_cookie(value: &str, base: &BaseUrl, more: &str) -> [(header::HeaderName, String); 1] {
    let secure = if base.0.starts_with("https:") { "; Secure" } else { "" };
    [(
        header::SET_COOKIE,
        format!("{COOKIE}={value}; Path=/console; HttpOnly; SameSite=Strict{secure}{more}"),
    )]
}

pub async fn sign_in(
    State(console): State<Arc<Console>>,
    Extension(base): Extension<BaseUrl>,
    Form(SignInForm { token, next }): Form<SignInForm>,
) -> Response {
    let caller = match console.authenticate(&token).await {
        Ok(caller) => caller,
        Err(why) => {
            if let Some(not_logged) = console.refusals.admit() {
                tracing::warn!(not_logged, "refused a sign-in to the console: {why}");
            }
            return (StatusCode::FORBIDDEN, page(&next, Some(&why))).into_response();
        }
    };
    let Some(cookie) = console.sessions.open(caller.owner(), &token) else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    tracing::info!("{caller} signed in to the console");
    let is_ours = next.starts_with("/console/") && next.bytes().all(|byte| byte.is_ascii_graphic());
    (set_cookie(&hex::encode(cookie), &base, ""), Redirect::to(if is_ours { &next } else { paths::HOME }))
        .into_response()
}

pub async fn sign_out(
    State(console): State<Arc<Console>>,
    Extension(base): Extension<BaseUrl>,
    headers: HeaderMap,
) -> Response {
    cookies(&headers).for_each(|cookie| console.sessions.close(&cookie));
    (set_cookie("", &base, "; Max-Age=0"), Redirect::to(paths::SIGN_IN)).into_response()
}
