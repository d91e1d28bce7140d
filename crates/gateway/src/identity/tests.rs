use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::routing::get;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use tagbridge_model::config::{OAuth, SecretFile, UserHeader};
use tempfile::TempDir;

use super::*;

const ISSUER: &str = "https://id.example.com";
const AUDIENCE: &str = "https://relay.example.com";
const RESOURCE: &str = "https://relay.example.com/sites/a/mcp";

struct Signer(&'static str, EncodingKey);

impl Signer {
    fn new(id: &'static str) -> Signer {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        Signer(id, EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref()))
    }

    fn key_set(&self) -> String {
        let mut key = Jwk::from_encoding_key(&self.1, Algorithm::ES256).unwrap();
        key.common.key_id = Some(self.0.into());
        json!({ "keys": [{ "kty": "future" }, { "kty": "oct", "k": "c2VjcmV0" }, key] }).to_string()
    }

    fn typed(&self, typ: &str, changes: Value) -> String {
        let header =
            Header { kid: Some(self.0.into()), typ: Some(typ.into()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, &claims(changes), &self.1).unwrap()
    }

    fn token(&self, changes: Value) -> String {
        self.typed("at+jwt", changes)
    }
}

fn now() -> u64 {
    jsonwebtoken::get_current_timestamp()
}

/// A null takes a claim out.
fn claims(changes: Value) -> Value {
    let mut claims =
        json!({ "iss": ISSUER, "aud": AUDIENCE, "exp": now() + 600, "sub": "ana", "client_id": "desk" });
    let members = claims.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    claims
}

fn oauth(issuer: &str, jwks_file: Option<std::path::PathBuf>) -> Auth {
    let oauth = OAuth {
        issuer: issuer.into(),
        audience: AUDIENCE.into(),
        scopes: Vec::new(),
        required_scope: None,
        jwks_file,
        ca_file: None,
    };
    Auth { oauth: Some(oauth), ..Auth::default() }
}

fn trusting(signer: &Signer) -> (TempDir, Authenticator) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("jwks.json"), signer.key_set()).unwrap();
    let authenticator = Authenticator::new(&oauth(ISSUER, Some(dir.path().join("jwks.json")))).unwrap();
    (dir, authenticator)
}

async fn verdict(authenticator: &Authenticator, token: &str) -> String {
    let found = authenticator.authenticate_token(token, Some(RESOURCE)).await;
    found.map_or_else(|refusal| refusal.to_string(), |caller| caller.to_string())
}

#[tokio::test]
async fn a_jwt_names_its_agent_and_user_or_is_refused_with_the_reason() {
    let signer = Signer::new("k1");
    let (_dir, authenticator) = trusting(&signer);
    for (changes, expected) in [
        (json!({ "azp": "other" }), "oauth:desk for ana"),
        (json!({ "act": { "sub": "helper" } }), "oauth:helper for ana"),
        (json!({ "client_id": null, "azp": "web", "sub": null }), "oauth:web"),
        (json!({ "client_id": null, "appid": "entra-v1" }), "oauth:entra-v1 for ana"),
        (json!({ "client_id": null, "cid": "okta" }), "oauth:okta for ana"),
        (json!({ "aud": ["https://erp.example.com", RESOURCE] }), "oauth:desk for ana"),
        (json!({ "aud": "https://relay.example.com/sites/b/mcp" }), "another audience"),
        (json!({ "aud": [] }), "another audience"),
        (json!({ "iss": "https://id.example.com/" }), "another issuer"),
        (json!({ "exp": now() - 45 }), "has expired"),
        (json!({ "nbf": now() + 300 }), "not valid yet"),
        (json!({ "exp": null }), "lacks"),
        (json!({ "exp": "never" }), "lacks"),
        (json!({ "aud": null }), "lacks"),
        (json!({ "iss": null }), "lacks"),
        (json!({ "client_id": null }), "names no agent"),
        (json!({ "sub": "ana\nroot" }), "not a name"),
        (json!({ "act": { "sub": 7 } }), "not a name"),
        (json!({ "cnf": { "jkt": "x" } }), "bound to a key"),
    ] {
        let verdict = verdict(&authenticator, &signer.token(changes.clone())).await;
        assert!(verdict.contains(expected), "{changes}: {verdict}");
    }
    let one_group = authenticator.authenticate_token(&signer.token(json!({ "groups": "ops" })), None).await;
    assert_eq!(one_group.unwrap().groups, ["ops"]);
}

#[tokio::test]
async fn roles_count_as_groups_and_a_required_scope_is_found_in_each_providers_spelling() {
    let signer = Signer::new("k1");
    let (dir, authenticator) = trusting(&signer);
    let mut auth = oauth(ISSUER, Some(dir.path().join("jwks.json")));
    auth.oauth.as_mut().unwrap().required_scope = Some("plant.read".into());
    authenticator.reload(&auth).unwrap();
    let check = async |changes| authenticator.authenticate_token(&signer.token(changes), None).await;
    for changes in [
        json!({ "scope": "openid plant.read" }),
        json!({ "scp": "plant.read x" }),
        json!({ "scp": ["plant.read"] }),
    ] {
        assert!(check(changes).await.is_ok());
    }
    for changes in [json!({}), json!({ "scope": "plant.reader" }), json!({ "roles": ["plant.read"] })] {
        assert_eq!(check(changes).await, Err(AuthError::InsufficientScope));
    }
    let caller = check(json!({ "scp": "plant.read", "groups": ["line2"], "roles": ["operator"] })).await;
    assert_eq!(caller.unwrap().groups, ["line2", "operator"]);
}

#[tokio::test]
async fn grants_shared_secrets_and_unsigned_tokens_are_not_access_tokens() {
    let signer = Signer::new("k1");
    let (_dir, authenticator) = trusting(&signer);
    let secret = EncodingKey::from_secret(b"secret").unwrap();
    let good = signer.token(json!({}));
    for (token, expected) in [
        (signer.typed("oauth-id-jag+jwt", json!({})), "ID-JAG"),
        (signer.typed("logout+jwt", json!({})), "type"),
        (jsonwebtoken::encode(&Header::default(), &claims(json!({})), &secret).unwrap(), "algorithm"),
        (format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap()), "not known"),
        (Signer::new("k1").token(json!({})), "not signed"),
    ] {
        let verdict = verdict(&authenticator, &token).await;
        assert!(verdict.contains(expected), "{expected}: {verdict}");
    }
}

#[tokio::test]
async fn a_changed_key_file_takes_effect_unasked() {
    let (old, new) = (Signer::new("k1"), Signer::new("k2"));
    let (dir, authenticator) = trusting(&old);
    std::fs::write(dir.path().join("jwks.json"), new.key_set()).unwrap();
    assert_eq!(verdict(&authenticator, &new.token(json!({}))).await, "oauth:desk for ana");
    assert!(verdict(&authenticator, &old.token(json!({}))).await.contains("not signed"));
}

#[tokio::test]
async fn the_issuers_keys_are_found_rotated_and_not_asked_for_without_end() {
    let (old, new, stranger) = (Signer::new("k1"), Signer::new("k2"), Signer::new("k3"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let issuer = format!("http://{}/realms/plant", listener.local_addr().unwrap());
    let served = Arc::new((Mutex::new(old.key_set()), AtomicUsize::new(0)));
    let (metadata, keys) =
        (json!({ "issuer": issuer, "jwks_uri": format!("{issuer}/keys") }), served.clone());
    let keys = move || {
        keys.1.fetch_add(1, SeqCst);
        std::future::ready(keys.0.lock().clone())
    };
    let routes = axum::Router::new()
        .route("/realms/plant/.well-known/openid-configuration", get(axum::Json(metadata)))
        .route("/realms/plant/keys", get(keys));
    tokio::spawn(axum::serve(listener, routes).into_future());

    let (auth, from) = (oauth(&issuer, None), json!({ "iss": issuer }));
    let authenticator = Authenticator::new(&auth).unwrap();
    assert_eq!(verdict(&authenticator, &old.token(from.clone())).await, "oauth:desk for ana");
    *served.0.lock() = new.key_set();
    assert_eq!(verdict(&authenticator, &new.token(from.clone())).await, "oauth:desk for ana");
    for _ in 0..50 {
        assert!(verdict(&authenticator, &stranger.token(from.clone())).await.contains("not signed"));
    }
    assert!(served.1.load(SeqCst) < 10);

    *served.0.lock() = "down for maintenance".into();
    authenticator.reload(&auth).unwrap();
    assert_eq!(verdict(&authenticator, &new.token(from.clone())).await, "oauth:desk for ana");
    let cold = Authenticator::new(&auth).unwrap();
    assert_eq!(cold.authenticate_token(&new.token(from), None).await, Err(AuthError::NoKeys));
}

#[tokio::test]
async fn only_the_named_gateway_states_a_user() {
    let dir = tempfile::tempdir().unwrap();
    let mut auth = Auth::default();
    for name in ["gateway", "desk"] {
        std::fs::write(dir.path().join(name), format!("{name}-0123456789abcdef\r\n")).unwrap();
        auth.tokens.insert(name.into(), SecretFile::new(dir.path().join(name)));
    }
    auth.user_header = Some(UserHeader { token: "gateway".into(), header: "X-User".parse().unwrap() });
    let authenticator = Authenticator::new(&auth).unwrap();
    let ask = async |name: &str, users: &[&str]| {
        let mut headers = HeaderMap::new();
        headers.insert("authorization", format!("bearer {name}-0123456789abcdef").parse().unwrap());
        for user in users {
            headers.append("x-user", http::HeaderValue::from_bytes(user.as_bytes()).unwrap());
        }
        authenticator
            .authenticate(&headers, None)
            .await
            .map(|caller| caller.to_string())
            .map_err(AuthError::status)
    };
    assert_eq!(ask("gateway", &["Jürgen"]).await.unwrap(), "token:gateway for Jürgen");
    assert_eq!(ask("desk", &["ana"]).await.unwrap(), "token:desk");
    assert_eq!(ask("gateway", &["ana", "bo"]).await.unwrap_err(), 400);
    assert_eq!(ask("nobody", &[]).await.unwrap_err(), 401);

    for (content, mistake) in [("\n", "must hold one token"), ("gateway-0123456789abcdef", "the same token")]
    {
        std::fs::write(dir.path().join("desk"), content).unwrap();
        assert!(authenticator.reload(&auth).unwrap_err().to_string().contains(mistake));
        assert!(ask("desk", &[]).await.is_ok(), "a failed reload changes nothing");
    }
}
