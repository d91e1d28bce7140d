//! A cache of the OAuth issuer's public keys, which come from a file or from the URL in the issuer's metadata.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tagbridge_model::config::OAuth;
use url::Url;

use crate::http_client;

const MAX_BYTES: usize = 1 << 20;
/// A key that the issuer has withdrawn is honoured for at most this long, while the issuer answers.
const MAX_AGE_FROM_ISSUER: Duration = Duration::from_secs(60);
const MAX_AGE_FROM_FILE: Duration = Duration::from_secs(1);
/// The last keys stay in use for this long while the issuer does not answer.
const MAX_AGE_IN_OUTAGE: Duration = Duration::from_secs(24 * 3600);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Key {
    id: Option<String>,
    algorithm: Option<String>,
    pub key: DecodingKey,
}

impl Key {
    pub fn can_verify(&self, header: &Header) -> bool {
        (header.kid.is_none() || self.id.is_none() || header.kid == self.id)
            && self.key.family() == header.alg.family()
            && self.algorithm.as_ref().is_none_or(|name| name.parse() == Ok(header.alg))
    }
}

pub(super) type KeySet = Arc<[Key]>;

/// Parses a JSON Web Key Set. It skips encryption keys, shared secrets and unknown key types.
fn parse(json: &[u8]) -> anyhow::Result<KeySet> {
    #[derive(Deserialize)]
    struct Set {
        keys: Vec<Value>,
    }
    let set: Set = serde_json::from_slice(json).context("it is not a JSON Web Key Set")?;
    let usable = |written: &Value| {
        let jwk = Jwk::deserialize(written).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        let signs = jwk.common.public_key_use.is_none_or(|purpose| purpose == PublicKeyUse::Signature)
            && jwk.common.key_operations.is_none_or(|operations| operations.contains(&KeyOperations::Verify));
        signs.then(|| Key { id: jwk.common.key_id, algorithm: written["alg"].as_str().map(Into::into), key })
    };
    Ok(set.keys.iter().filter_map(usable).collect())
}

fn read(path: &Path) -> anyhow::Result<KeySet> {
    let text = tagbridge_core::files::read_utf8(path, MAX_BYTES as u64).map_err(anyhow::Error::from);
    text.and_then(|text| parse(text.as_bytes())).with_context(|| format!("cannot use {}", path.display()))
}

enum KeySource {
    File(PathBuf),
    Issuer { name: String, url: Url, client: reqwest::Client },
}

#[derive(Clone, Default)]
struct CachedKeys {
    keys: Option<(KeySet, Instant)>,
    last_attempt: Option<Instant>,
    is_failing: bool,
}

pub(super) struct KeyCache {
    source: KeySource,
    cached: Mutex<CachedKeys>,
    fetching: tokio::sync::Mutex<()>,
    /// Anyone can send a token with a made-up key id, and that must not cause a flood of requests to the issuer.
    limiter: DefaultDirectRateLimiter,
}

impl KeyCache {
    /// Reads a key file at once. An issuer is not asked until a token comes, so it may be down at the start.
    pub fn new(oauth: &OAuth) -> anyhow::Result<KeyCache> {
        let mut cached = CachedKeys::default();
        let source = if let Some(path) = &oauth.jwks_file {
            let keys = read(path)?;
            ensure!(
                !keys.is_empty(),
                "{} holds no public RSA, EC or Ed25519 key for signatures",
                path.display()
            );
            cached.keys = Some((keys, Instant::now()));
            KeySource::File(path.clone())
        } else {
            let url = Url::parse(&oauth.issuer).context("the issuer is not a URL")?;
            let client = http_client::client(&url, oauth.ca_file.as_deref(), FETCH_TIMEOUT)?;
            KeySource::Issuer { name: oauth.issuer.clone(), url, client }
        };
        let quota = Quota::per_minute(const { NonZeroU32::new(12).unwrap() });
        let limiter = RateLimiter::direct(quota.allow_burst(const { NonZeroU32::new(4).unwrap() }));
        Ok(KeyCache { source, cached: Mutex::new(cached), fetching: tokio::sync::Mutex::default(), limiter })
    }

    /// Copies the keys from before a reload if this cache has none yet, so that tokens still work if the issuer is down
    /// during the reload.
    pub fn fall_back_on(&self, earlier: &KeyCache) {
        let keys = earlier.cached.lock().keys.clone();
        let mut cached = self.cached.lock();
        cached.keys = cached.keys.take().or(keys);
    }

    fn usable_keys(&self) -> Option<KeySet> {
        let (keys, fetched_at) = self.cached.lock().keys.clone()?;
        (fetched_at.elapsed() < MAX_AGE_IN_OUTAGE).then_some(keys)
    }

    /// Returns the cached keys, and first fetches them again if they are too old.
    pub async fn current(&self) -> Option<KeySet> {
        let max_age =
            if matches!(self.source, KeySource::File(_)) { MAX_AGE_FROM_FILE } else { MAX_AGE_FROM_ISSUER };
        let cached = self.cached.lock().clone();
        // While a failing issuer is being tried again, only the request that tries it waits.
        let can_skip_fetch = cached.last_attempt.is_some_and(|at| at.elapsed() < max_age)
            || (cached.is_failing && self.is_fetching());
        match self.usable_keys() {
            Some(keys) if can_skip_fetch => Some(keys),
            _ => self.refresh().await,
        }
    }

    fn is_fetching(&self) -> bool {
        self.fetching.try_lock().is_err()
    }

    /// Fetches the keys again, within a rate limit. Requests that come together share one fetch.
    pub async fn refresh(&self) -> Option<KeySet> {
        let asked = Instant::now();
        let _fetching = self.fetching.lock().await;
        if self.cached.lock().last_attempt.is_some_and(|at| at > asked) {
            return self.usable_keys();
        }
        let fetched = match &self.source {
            KeySource::File(path) => read(path),
            KeySource::Issuer { .. } if self.limiter.check().is_err() => return self.usable_keys(),
            KeySource::Issuer { name, url, client } => discover(name, url, client).await,
        };
        self.record_fetch(fetched);
        self.usable_keys()
    }

    fn record_fetch(&self, fetched: anyhow::Result<KeySet>) {
        let mut cached = self.cached.lock();
        let was_failing = std::mem::replace(&mut cached.is_failing, fetched.is_err());
        cached.last_attempt = Some(Instant::now());
        match fetched {
            Ok(keys) => cached.keys = Some((keys, Instant::now())),
            Err(_) if was_failing => {}
            Err(error) => {
                let error = format!("{error:#}");
                tracing::warn!(
                    "cannot get the identity provider's keys: {}",
                    tagbridge_core::text::printable(&error)
                );
            }
        }
    }
}

/// Where RFC 8414 and OpenID Connect put an issuer's metadata.
fn metadata_urls(issuer: &Url) -> Vec<Url> {
    let path = issuer.path().trim_end_matches('/');
    let mut paths = vec![
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    paths.dedup();
    paths.iter().filter_map(|path| issuer.join(path).ok()).collect()
}

async fn discover(name: &str, issuer: &Url, client: &reqwest::Client) -> anyhow::Result<KeySet> {
    #[derive(Deserialize)]
    struct Metadata {
        issuer: String,
        jwks_uri: Url,
    }
    let mut other = None;
    for url in metadata_urls(issuer) {
        let response = client.get(url).send().await?;
        if !response.status().is_success() {
            continue;
        }
        match serde_json::from_slice::<Metadata>(&http_client::body(response, MAX_BYTES).await?) {
            Ok(Metadata { issuer: found, jwks_uri }) if found == name => {
                ensure!(
                    tagbridge_model::config::is_protected(&jwks_uri),
                    "its keys are at {jwks_uri}, which is not https"
                );
                let response = client.get(jwks_uri).send().await?.error_for_status()?;
                return parse(&http_client::body(response, MAX_BYTES).await?);
            }
            Ok(metadata) => other = Some(metadata.issuer),
            Err(_) => {}
        }
    }
    match other {
        Some(other) => bail!("it calls itself {other}, not {name}; `issuer` must match to the letter"),
        None => bail!("{name} publishes no metadata with a jwks_uri; check `issuer`, or set `jwks_file`"),
    }
}
