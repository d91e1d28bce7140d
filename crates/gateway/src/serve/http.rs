//! The listener that an `[http]` section describes, with `HttpGuard` in front of its routes.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::ensure;
use arc_swap::ArcSwapOption;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use rustls::ServerConfig;
use tagbridge_model::config;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::guard::HttpGuard;
use super::hosts::HostPolicy;
use super::listener::Listener;
use super::{BaseUrl, Refused, console};
use crate::identity::Authenticator;
use crate::tls;

/// `[http]`, with every file that it names already read.
pub struct HttpSettings {
    hosts: HostPolicy,
    tls: Option<Arc<ServerConfig>>,
}

impl HttpSettings {
    fn read(config: &config::Http) -> anyhow::Result<HttpSettings> {
        let tls =
            config.tls.as_ref().map(|it| tls::server(it, config.client_ca_file.as_deref())).transpose()?;
        let (public_url, on_loopback) = (config.public_url.clone(), config.listen.ip().is_loopback());
        Ok(HttpSettings { hosts: HostPolicy { public_url, on_loopback, has_tls: tls.is_some() }, tls })
    }
}

pub struct Http {
    /// The configured address. Its port may be 0, in which case `address` has the one that was chosen.
    pub listen: SocketAddr,
    address: SocketAddr,
    guard: Arc<HttpGuard>,
    tls: Arc<ArcSwapOption<ServerConfig>>,
    shutdown: DropGuard,
    task: TaskTracker,
}

impl Http {
    /// Serves `protected` to callers with a valid token. Its requests carry a [`BaseUrl`] and a `Caller`. The `public`
    /// routes need no token, but the Host and Origin checks apply to them too. `has_console` says whether they include
    /// the console.
    pub async fn start(
        public: Router,
        has_console: bool,
        config: &config::Http,
        authenticator: Authenticator,
        protected: Router,
    ) -> anyhow::Result<Http> {
        let settings = HttpSettings::read(config)?;
        let listener = Listener::bind(config.listen).await?;
        let (address, tls) = (listener.address, listener.tls.clone());
        tracing::info!("listening on {}://{address}", if settings.tls.is_some() { "https" } else { "http" });
        tls.store(settings.tls);
        let guard = Arc::new(HttpGuard::new(settings.hosts, authenticator, protected));
        let router = public.layer(from_fn_with_state(guard.clone(), check_host)).fallback({
            let guard = guard.clone();
            async move |request: Request| {
                let wants_page = has_console && console::is_from_browser(request.headers());
                let response = guard.answer(request).await;
                // A person who mistyped the console's address gets a page, not a demand for a token in JSON.
                if wants_page && response.status() == StatusCode::UNAUTHORIZED {
                    return console::not_found().await;
                }
                response
            }
        });
        let (shutdown, task) = (CancellationToken::new(), TaskTracker::new());
        task.spawn(listener.serve(router, shutdown.clone()));
        task.close();
        Ok(Http { listen: config.listen, address, guard, tls, shutdown: shutdown.drop_guard(), task })
    }

    /// Reads the certificates as a start would, and listens on nothing.
    pub fn check(config: &config::Http) -> anyhow::Result<()> {
        HttpSettings::read(config).map(drop)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Reads the files for a reload. `apply` then makes the change, and cannot fail.
    pub fn prepare(&self, config: &config::Http) -> anyhow::Result<HttpSettings> {
        ensure!(config.listen == self.listen, "a change of http.listen needs a restart");
        HttpSettings::read(config)
    }

    /// New certificates apply to new connections.
    pub fn apply(&self, settings: HttpSettings) {
        self.guard.hosts.store(Arc::new(settings.hosts));
        self.tls.store(settings.tls);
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

/// Applies the Host and Origin checks to a route that needs no token.
async fn check_host(
    State(guard): State<Arc<HttpGuard>>,
    request: Request,
    next: Next,
) -> Result<Response, Refused> {
    let (mut head, body) = request.into_parts();
    // A load balancer probes by IP address, so the health check accepts any host.
    if head.uri.path() != "/healthz" {
        let base = guard.hosts.load().check(&head)?;
        head.extensions.insert(BaseUrl(base));
    }
    Ok(next.run(Request::from_parts(head, body)).await)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_browser_without_a_token_gets_a_console_page_only_where_there_is_a_console() {
        let listen = SocketAddr::from(([127, 0, 0, 1], 0));
        let config = config::Http { listen, public_url: None, tls: None, client_ca_file: None };
        for (has_console, status) in [(true, 404), (false, 401)] {
            let public = Router::new().route("/healthz", axum::routing::get("ok"));
            let authenticator = Authenticator::new(&config::Auth::default()).unwrap();
            let http = Http::start(public, has_console, &config, authenticator, Router::new()).await.unwrap();
            let url = format!("http://{}/mcp", http.address()).parse().unwrap();
            let client = crate::http_client::client(&url, None, std::time::Duration::from_secs(30)).unwrap();
            let response = client.get(url).header("accept", "text/html").send().await.unwrap();
            assert_eq!(response.status(), status);
        }
    }
}
