//! Accepts HTTP connections, with or without TLS, and limits their number and idle time.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use axum::Router;
use axum::extract::ConnectInfo;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::Throttle;

/// At this many connections, the oldest one that has sent no valid token is closed. If there is none, new connections
/// wait in the kernel's queue. The number is below the usual limit of 1,024 open files.
const MAX_CONNECTIONS: usize = 768;
const MAX_STREAMS: u32 = 128;
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// The time allowed for the TLS handshake, and again for the first request's head.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// This is longer than load balancers keep an idle connection, so that they close it first and never lose a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// How long calls in progress may go on after a stop.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// A request extension, through which `HttpGuard` reports that the connection has shown a valid token.
#[derive(Clone, Default)]
pub(super) struct AuthenticatedFlag(Arc<AtomicBool>);

impl AuthenticatedFlag {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_unauthenticated(&self) -> bool {
        !self.0.load(Ordering::Relaxed)
    }
}

pub(super) struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    /// Read for each new connection, so a renewed certificate needs no restart.
    pub tls: Arc<ArcSwapOption<ServerConfig>>,
}

impl Listener {
    pub async fn bind(address: SocketAddr) -> anyhow::Result<Listener> {
        let socket =
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Listener { address: socket.local_addr()?, socket, tls: Arc::default() })
    }

    /// Serves until `shutdown`. Requests carry their peer as `ConnectInfo<SocketAddr>`.
    pub async fn serve(self, router: Router, shutdown: CancellationToken) {
        let mut connections = JoinSet::new();
        let mut unauthenticated = VecDeque::<(AbortHandle, AuthenticatedFlag)>::new();
        let failures = Arc::new(Throttle::default());
        loop {
            let accepted = tokio::select! {
                () = shutdown.cancelled() => break,
                Some(_) = connections.join_next() => continue,
                accepted = self.socket.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            };
            match accepted {
                Ok((stream, peer)) => {
                    unauthenticated.retain(|(task, authenticated)| {
                        authenticated.is_unauthenticated() && !task.is_finished()
                    });
                    if connections.len() + 1 == MAX_CONNECTIONS
                        && let Some((oldest, _)) = unauthenticated.pop_front()
                    {
                        oldest.abort();
                    }
                    let (router, shutdown, authenticated) =
                        (router.clone(), shutdown.clone(), AuthenticatedFlag::default());
                    let connection =
                        Connection { peer, router, shutdown, authenticated: authenticated.clone() };
                    let task =
                        connections.spawn(connection.open(stream, self.tls.load_full(), failures.clone()));
                    unauthenticated.push_back((task, authenticated));
                }
                Err(error) => {
                    if failures.admit().is_some() {
                        tracing::warn!("cannot accept a connection on {}: {error}", self.address);
                    }
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self.socket);
        let _ = timeout(SHUTDOWN_GRACE, async { while connections.join_next().await.is_some() {} }).await;
    }
}

struct Connection {
    peer: SocketAddr,
    authenticated: AuthenticatedFlag,
    router: Router,
    shutdown: CancellationToken,
}

impl Connection {
    async fn open(self, stream: TcpStream, tls: Option<Arc<ServerConfig>>, failures: Arc<Throttle>) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = tls else { return self.serve(stream).await };
        let handshake = timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls).accept(stream));
        match self.shutdown.run_until_cancelled(handshake).await {
            Some(Ok(Ok(stream))) => self.serve(stream).await,
            // A load balancer's probe connects and disconnects, so only a handshake that TLS itself refuses is logged.
            Some(Ok(Err(error))) if error.kind() == std::io::ErrorKind::InvalidData => {
                if let Some(not_logged) = failures.admit() {
                    tracing::warn!(peer = %self.peer, not_logged, "refused a TLS handshake: {error}");
                }
            }
            _ => {}
        }
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let (activity, mut requests) = watch::channel(());
        let service = service_fn(move |mut request: http::Request<Incoming>| {
            activity.send_replace(());
            request.extensions_mut().insert(ConnectInfo(self.peer));
            request.extensions_mut().insert(self.authenticated.clone());
            self.router.clone().oneshot(request)
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(MAX_HEAD_BYTES);
        builder
            .http2()
            .timer(TokioTimer::new())
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HEAD_BYTES as u32);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        let idle = async {
            let mut limit = HANDSHAKE_TIMEOUT;
            while let Ok(Ok(())) = timeout(limit, requests.changed()).await {
                limit = IDLE_TIMEOUT;
            }
        };
        tokio::select! {
            _ = connection.as_mut() => return,
            () = idle => {}
            () = self.shutdown.cancelled() => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = timeout(SHUTDOWN_GRACE, connection).await;
    }
}
