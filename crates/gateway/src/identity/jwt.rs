//! Checking a JWT access token, and reading the caller from it.

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header, Validation};
use serde_json::Value;
use tagbridge_model::config::OAuth;
use tagbridge_tools::access::Caller;

use super::AuthError::{self, BadToken};
use super::keys::{Key, KeyCache};
use super::{UNKNOWN_TOKEN, is_name};

/// How far the issuer's clock may differ from ours.
const LEEWAY_SECONDS: u64 = 30;
const UNSIGNED: AuthError = BadToken("the token is not signed by a key of the issuer");

pub(super) struct Issuer {
    pub settings: OAuth,
    pub keys: KeyCache,
}

impl Issuer {
    pub async fn verify(&self, token: &str, resource: Option<&str>) -> Result<Caller, AuthError> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| UNKNOWN_TOKEN)?;
        check_algorithm_and_type(&header)?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[&self.settings.audience, resource.unwrap_or(&self.settings.audience)]);
        (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);

        let verify_with = |keys: &[Key]| {
            let candidates = keys.iter().filter(|key| key.can_verify(&header));
            let mut tries = candidates.map(|key| claims(token, key, &validation));
            tries.find(|tried| *tried != Err(UNSIGNED)).unwrap_or(Err(UNSIGNED))
        };
        let first = verify_with(&self.keys.current().await.ok_or(AuthError::NoKeys)?);
        // The issuer may have begun to sign with a new key.
        let claims = match first {
            Err(UNSIGNED) => verify_with(&self.keys.refresh().await.ok_or(AuthError::NoKeys)?),
            outcome => outcome,
        };
        let caller = caller(&claims?)?;
        match &self.settings.required_scope {
            Some(required) if !caller.scopes.contains(required) => Err(AuthError::InsufficientScope),
            _ => Ok(caller),
        }
    }
}

/// Refuses HMAC algorithms, and token types other than access tokens. An issuer signs other tokens, such as logout
/// tokens, with the same keys.
fn check_algorithm_and_type(header: &Header) -> Result<(), AuthError> {
    if header.alg.family() == AlgorithmFamily::Hmac {
        return Err(BadToken("the token's algorithm is not accepted; use RS, PS, ES or EdDSA"));
    }
    let kind = header.typ.as_deref().unwrap_or("jwt").to_ascii_lowercase();
    match kind.strip_prefix("application/").unwrap_or(&kind) {
        "jwt" | "at+jwt" | "jose" => Ok(()),
        "oauth-id-jag+jwt" => {
            Err(BadToken("an ID-JAG is a grant; exchange it for an access token at the authorization server"))
        }
        _ => Err(BadToken("the token's type is not that of an access token")),
    }
}

fn claims(token: &str, key: &Key, validation: &Validation) -> Result<Value, AuthError> {
    let decoded = jsonwebtoken::decode(token, &key.key, validation);
    decoded.map(|token| token.claims).map_err(|error| match error.kind() {
        ErrorKind::ExpiredSignature => BadToken("the token has expired"),
        ErrorKind::ImmatureSignature => BadToken("the token is not valid yet"),
        ErrorKind::InvalidIssuer => BadToken("the token is from another issuer"),
        ErrorKind::InvalidAudience => BadToken("the token is for another audience"),
        ErrorKind::MissingRequiredClaim(_) => BadToken("the token lacks exp, iss or aud"),
        ErrorKind::InvalidClaimFormat(_) | ErrorKind::Json(_) => BadToken("the token's claims are malformed"),
        _ => UNSIGNED,
    })
}

fn caller(claims: &Value) -> Result<Caller, AuthError> {
    // A token with `cnf` is bound to a key. Accepting it as a bearer token would bypass that binding.
    if !claims["cnf"].is_null() {
        return Err(BadToken("the token is bound to a key, and only bearer tokens are accepted"));
    }
    let name = |claim: &Value| match claim {
        Value::Null => Ok(None),
        Value::String(name) if is_name(name) => Ok(Some(name.clone())),
        _ => Err(BadToken("the token's agent or user is not a name of up to 256 printable characters")),
    };
    // Entra ID's version 1 tokens name the client in `appid`, and Okta's in `cid`.
    let agent =
        [&claims["act"]["sub"], &claims["client_id"], &claims["azp"], &claims["appid"], &claims["cid"]];
    let agent = name(agent.into_iter().find(|id| !id.is_null()).unwrap_or(&Value::Null))?;
    let agent = agent.ok_or(BadToken("the token names no agent in act.sub, client_id, azp, appid or cid"))?;
    let groups = strings(&claims["groups"]).chain(strings(&claims["roles"])).map(Into::into).collect();
    let mut caller = Caller::new(format!("oauth:{agent}"), name(&claims["sub"])?, groups);
    // RFC 9068 has `scope`. Entra ID writes `scp` as one string, and Okta as a list.
    let scopes = strings(&claims["scope"]).chain(strings(&claims["scp"]));
    caller.scopes = scopes.flat_map(str::split_whitespace).map(Into::into).collect();
    Ok(caller)
}

/// The strings of a claim that is a string or a list of them.
fn strings(claim: &Value) -> impl Iterator<Item = &str> {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice).iter().filter_map(Value::as_str)
}
