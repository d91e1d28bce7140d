//! The listener that an `[http]` section describes, with `HttpGuard` in front of its routes.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::ensure;
use arc_swap::ArcSwapOption;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use rustls::ServerConfig;
use tagbridge_model::config;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::guard::HttpGuard;
use super::hosts::Hosts;
use super::{Base, Listener, Refused, console};
use crate::identity::Authenticator;
use crate::tls;

/// `[http]`, with every file that it names already read.
pub struct Prepared {
    hosts: Hosts,
    tls: Option<Arc<ServerConfig>>,
}

impl Prepared {
    fn read(config: &config::Http) -> anyhow::Result<Prepared> {
        let tls =
            config.tls.as_ref().map(|it| tls::server(it, config.client_ca_file.as_deref())).transpose()?;
        let (public_url, on_loopback) = (config.public_url.clone(), config.listen.ip().is_loopback());
        Ok(Prepared { hosts: Hosts { public_url, on_loopback, has_tls: tls.is_some() }, tls })
    }
}

pub struct Http {
    configured: SocketAddr,
    address: SocketAddr,
    guard: Arc<HttpGuard>,
    tls: Arc<ArcSwapOption<ServerConfig>>,
    shutdown: DropGuard,
    task: TaskTracker,
}

impl Http {
    /// Serves `router` to callers with a valid token. Its requests carry a [`Base`] and a `Caller`. The routes of `open`
    /// need no token, but the Host and Origin checks apply to them too. `has_console` says whether they include the
    /// console.
    pub async fn start(
        open: Router,
        has_console: bool,
        config: &config::Http,
        authenticator: Authenticator,
        router: Router,
    ) -> anyhow::Result<Http> {
        let prepared = Prepared::read(config)?;
        let listener = Listener::bind(config.listen).await?;
        let (address, tls) = (listener.address(), listener.tls.clone());
        tracing::info!("listening on {}://{address}", if prepared.tls.is_some() { "https" } else { "http" });
        tls.store(prepared.tls);
        let guard = Arc::new(HttpGuard::new(prepared.hosts, authenticator, router));
        let request_guard = guard.clone();
        let host_guard = guard.clone();
        let own_host_only = from_fn(move |request: Request, next: Next| {
            let (mut head, body) = request.into_parts();
            // A load balancer probes by address, not by name.
            let base = (head.uri.path() != "/healthz").then(|| host_guard.hosts.load().check(&head));
            async move {
                if let Some(base) = base {
                    head.extensions.insert(Base(base?));
                }
                Ok::<_, Refused>(next.run(Request::from_parts(head, body)).await)
            }
        });

        let router = open.layer(own_host_only).fallback(async move |request: Request| {
            let is_for_a_person = has_console && console::is_from_browser(request.headers());
            match request_guard.answer(request).await {
                // A person who mistyped the console's address gets a page, not a demand for a token in JSON.
                answer if is_for_a_person && answer.status() == StatusCode::UNAUTHORIZED => {
                    console::not_found().await
                }
                answer => answer,
            }
        });
        let (shutdown, task) = (CancellationToken::new(), TaskTracker::new());
        task.spawn(listener.serve(router, shutdown.clone()));
        task.close();
        Ok(Http { configured: config.listen, address, guard, tls, shutdown: shutdown.drop_guard(), task })
    }

    /// Reads the certificates as a start would, and listens on nothing.
    pub fn check(config: &config::Http) -> anyhow::Result<()> {
        Prepared::read(config).map(drop)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Reads the files for a reload. `apply` then makes the change, and cannot fail.
    pub fn prepare(&self, config: &config::Http) -> anyhow::Result<Prepared> {
        ensure!(config.listen == self.configured, "a change of http.listen needs a restart");
        Prepared::read(config)
    }

    /// New certificates apply to new connections.
    pub fn apply(&self, prepared: Prepared) {
        self.guard.hosts.store(Arc::new(prepared.hosts));
        self.tls.store(prepared.tls);
    }

    pub fn is_alive(&self) -> bool {
        !self.task.is_empty()
    }

    /// Lets calls in progress finish.
    pub async fn stop(&self) {
        self.shutdown.token().cancel();
        self.task.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_browser_without_a_token_gets_a_console_page_only_where_there_is_a_console() {
        let listen = SocketAddr::from(([127, 0, 0, 1], 0));
        let config = config::Http { listen, public_url: None, tls: None, client_ca_file: None };
        for (has_console, status) in [(true, 404), (false, 401)] {
            let open = Router::new().route("/healthz", axum::routing::get("ok"));
            let authenticator = Authenticator::new(&config::Auth::default()).unwrap();
            let http = Http::start(open, has_console, &config, authenticator, Router::new()).await.unwrap();
            let url = format!("http://{}/mcp", http.address()).parse().unwrap();
            let client = crate::http_client::client(&url, None, std::time::Duration::from_secs(30)).unwrap();
            let response = client.get(url).header("accept", "text/html").send().await.unwrap();
            assert_eq!(response.status(), status);
        }
    }
}
