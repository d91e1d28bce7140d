//! Verifies a request's bearer token, and returns the [`Caller`] that it stands for. The token is not passed on.

mod error;
mod jwt;
mod keys;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use arc_swap::ArcSwap;
use aws_lc_rs::digest;
pub use error::AuthError;
use http::{HeaderMap, HeaderName, header};
use jwt::Issuer;
use keys::KeyCache;
use serde_json::{Value, json};
use tagbridge_model::config::Auth;
use tagbridge_tools::access::Caller;

const MAX_TOKEN_BYTES: usize = 32 * 1024;
const UNKNOWN_TOKEN: AuthError = AuthError::BadToken("the token is not known");

#[derive(Clone)]
pub struct Authenticator(Arc<ArcSwap<Credentials>>);

struct Credentials {
    /// The key is the token's SHA-256, so that the time a look-up takes reveals nothing about a token.
    tokens: HashMap<Vec<u8>, Caller>,
    issuer: Option<Issuer>,
    /// The one agent that may name the user for whom it acts, and the header in which it does so.
    user_header: Option<(Caller, HeaderName)>,
}

fn token_hash(token: &str) -> Vec<u8> {
    digest::digest(&digest::SHA256, token.as_bytes()).as_ref().to_vec()
}

fn is_name(text: &str) -> bool {
    (1..=256).contains(&text.chars().count()) && !text.contains(char::is_control)
}

impl Credentials {
    fn load(auth: &Auth) -> anyhow::Result<Credentials> {
        let own = auth.tokens.iter().map(|(name, file)| (Caller::token(name), file));
        let partners = auth.partners.iter().map(|(name, file)| (Caller::partner(name), file));
        let mut tokens = HashMap::new();
        for (caller, file) in own.chain(partners) {
            let (text, path) = (file.read()?, file.path().display());
            let token = text.trim();
            ensure!(
                !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
                "{path} must hold one token, on one line; make one with: openssl rand -base64 32"
            );
            if token.len() < 16 {
                tracing::warn!(
                    "the token in {path} is short enough to guess; make one with: openssl rand -base64 32"
                );
            }
            if let Some(other) = tokens.insert(token_hash(token), caller.clone()) {
                bail!(
                    "{other} and {caller} have the same token, so they cannot be told apart; give each its own"
                );
            }
        }
        let issuer =
            auth.oauth.clone().map(|settings| KeyCache::new(&settings).map(|keys| Issuer { settings, keys }));
        let user_header =
            auth.user_header.clone().map(|stated| (Caller::token(&stated.token), stated.header));
        Ok(Credentials { tokens, issuer: issuer.transpose().context("[auth.oauth]")?, user_header })
    }
}

impl Authenticator {
    pub fn new(auth: &Auth) -> anyhow::Result<Authenticator> {
        Ok(Authenticator(Arc::new(ArcSwap::from_pointee(Credentials::load(auth)?))))
    }

    /// Reads tokens and keys again. On an error nothing changes.
    pub fn reload(&self, auth: &Auth) -> anyhow::Result<()> {
        self.adopt(&Authenticator::new(auth)?);
        Ok(())
    }

    /// Switches to tokens and keys that were already read, for a reload that must first check other files too.
    pub fn adopt(&self, next: &Authenticator) {
        let (earlier, next) = (self.0.load_full(), next.0.load_full());
        if let (Some(earlier), Some(next)) = (&earlier.issuer, &next.issuer)
            && earlier.settings == next.settings
        {
            next.keys.fall_back_on(&earlier.keys);
        }
        self.0.store(next);
    }

    /// `resource` is the URL that the metadata gives for what is being called. A JWT may be for that or for
    /// the configured audience, so it must come from the configuration and never from the request.
    pub async fn authenticate(
        &self,
        headers: &HeaderMap,
        resource: Option<&str>,
    ) -> Result<Caller, AuthError> {
        let credentials = single_header(headers, &header::AUTHORIZATION)?.ok_or(AuthError::NoToken)?;
        let token = credentials.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let mut caller = self.authenticate_token(token.ok_or(AuthError::NoToken)?.1, resource).await?;
        if let Some((gateway, name)) = &self.0.load().user_header
            && *gateway == caller
            && let Some(user) = single_header(headers, name)?.filter(|user| !user.is_empty())
        {
            if !is_name(user) {
                return Err(AuthError::BadRequest(
                    "the user header is not a name of up to 256 printable characters",
                ));
            }
            caller.user = Some(user.into());
        }
        Ok(caller)
    }

    pub async fn authenticate_token(&self, token: &str, resource: Option<&str>) -> Result<Caller, AuthError> {
        let (credentials, token) = (self.0.load_full(), token.trim());
        if token.len() > MAX_TOKEN_BYTES {
            return Err(AuthError::BadToken("the token is longer than 32 KiB"));
        }
        match (credentials.tokens.get(&token_hash(token)), &credentials.issuer) {
            (Some(caller), _) => Ok(caller.clone()),
            (None, Some(issuer)) => issuer.verify(token, resource).await,
            (None, None) => Err(UNKNOWN_TOKEN),
        }
    }

    /// RFC 9728 metadata for the resource at this URL, if there is an issuer to point clients to.
    pub fn metadata(&self, resource: &str) -> Option<Value> {
        self.0.load().issuer.as_ref().map(|issuer| {
            let mut metadata = json!({
                "resource": resource,
                "resource_name": "tagbridge",
                "authorization_servers": [issuer.settings.issuer],
                "bearer_methods_supported": ["header"],
            });
            if !issuer.settings.scopes.is_empty() {
                metadata["scopes_supported"] = json!(issuer.settings.scopes);
            }
            metadata
        })
    }

    /// The scopes that a client should ask the issuer for.
    pub fn scopes(&self) -> Vec<String> {
        self.0.load().issuer.iter().flat_map(|issuer| issuer.settings.scopes.clone()).collect()
    }
}

/// Returns a header's single value. A repeated header is refused, because a proxy might use a different one of its
/// values than we do.
fn single_header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, AuthError> {
    let mut values = headers.get_all(name).iter().map(|value| std::str::from_utf8(value.as_bytes()));
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value.trim())),
        (Some(Err(_)), None) if name == header::AUTHORIZATION => Err(UNKNOWN_TOKEN),
        _ => Err(AuthError::BadRequest("a header that names the caller is repeated, or is not UTF-8")),
    }
}
