//! The HTTP client for addresses from the configuration: an issuer, a webhook, a CMMS.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::{Client, Response, redirect};
use tagbridge_model::config::is_loopback;
use url::Url;

/// Builds a client that follows no redirects, so that a request can only go to the configured address.
pub fn client(to: &Url, ca_file: Option<&Path>, timeout: Duration) -> anyhow::Result<Client> {
    let tls = rustls::ClientConfig::clone(&*crate::tls::client(ca_file, None)?);
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(redirect::Policy::none())
        .timeout(timeout)
        .user_agent(concat!("tagbridge/", env!("CARGO_PKG_VERSION")));
    let builder = if is_loopback(to) { builder.no_proxy() } else { builder.https_only(true) };
    builder.build().context("cannot set up an HTTP client")
}

/// Reads the response's body, and fails if it is longer than `max_bytes`.
pub async fn body(mut response: Response, max_bytes: usize) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= max_bytes, "the answer is larger than {max_bytes} bytes");
    }
    Ok(body)
}
