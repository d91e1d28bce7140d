//! Why authentication failed, and the HTTP response for each reason.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use serde_json::json;

/// The messages never contain text from the caller, so they are safe in a log and in a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AuthError {
    #[error("no bearer token was sent")]
    NoToken,
    #[error("{0}")]
    BadToken(&'static str),
    #[error("{0}")]
    BadRequest(&'static str),
    #[error("the token lacks the scope that this server requires")]
    InsufficientScope,
    #[error("the identity provider's keys cannot be fetched")]
    NoKeys,
}

impl AuthError {
    pub fn status(self) -> StatusCode {
        match self {
            AuthError::NoToken | AuthError::BadToken(_) => StatusCode::UNAUTHORIZED,
            AuthError::BadRequest(_) => StatusCode::BAD_REQUEST,
            AuthError::InsufficientScope => StatusCode::FORBIDDEN,
            // A 401 would make the client discard a token that may well be valid.
            AuthError::NoKeys => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// `metadata_url` is where this resource's RFC 9728 metadata is served, if it has any. `scopes` are those
    /// that a client should ask the issuer for.
    pub fn response(self, metadata_url: Option<&str>, scopes: &[String]) -> Response {
        let code = match self {
            AuthError::NoToken => "unauthorized",
            AuthError::BadToken(_) => "invalid_token",
            AuthError::BadRequest(_) => "invalid_request",
            AuthError::InsufficientScope => "insufficient_scope",
            AuthError::NoKeys => "temporarily_unavailable",
        };
        let mut challenge = String::from(r#"Bearer realm="tagbridge""#);
        // RFC 6750 gives no error code for a request that sent no token.
        if self != AuthError::NoToken {
            challenge += &format!(r#", error="{code}", error_description="{self}""#);
        }
        if !scopes.is_empty() {
            challenge += &format!(r#", scope="{}""#, scopes.join(" "));
        }
        challenge.extend(metadata_url.map(|url| format!(r#", resource_metadata="{url}""#)));
        let body = Json(json!({ "error": code, "error_description": self.to_string() }));
        let mut response = (self.status(), body).into_response();
        if self == AuthError::NoKeys {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(5));
        } else if let Ok(challenge) = HeaderValue::try_from(challenge) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}
