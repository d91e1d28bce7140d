//! Opens a TCP connection to a server, or with Reverse Connect accepts one from it.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::timeout;

use super::{RequestError, Transport};

/// This is short, so that an attempt that began during an outage does not delay the reconnection once it is over.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(15);

pub fn host_of(url: &str) -> Option<(String, u16)> {
    let url = url::Url::parse(url).ok()?;
    Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port().unwrap_or(4840)))
}

pub async fn resolve(url: &str) -> io::Result<Vec<SocketAddr>> {
    let host = host_of(url).ok_or_else(|| io::Error::other("it has no host"))?;
    Ok(timeout(RESOLVE_TIMEOUT, tokio::net::lookup_host(host)).await??.collect())
}

/// Connects to the first of the addresses that answers.
pub async fn connect(addresses: &[SocketAddr]) -> Result<Transport, RequestError> {
    let mut fault = RequestError::TimedOut;
    for address in addresses {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return Transport::new(stream),
            Ok(Err(cause)) => fault = cause.into(),
            Err(_) => fault = RequestError::TimedOut,
        }
    }
    Err(fault)
}

/// The socket of a Reverse Connect. The collector, `doctor` and `browse` share it while any of them needs it.
pub struct Listener(TcpListener);

impl Listener {
    pub fn at(address: SocketAddr) -> io::Result<Arc<Listener>> {
        static OPEN: Mutex<BTreeMap<SocketAddr, Weak<Listener>>> = Mutex::new(BTreeMap::new());
        let mut open = OPEN.lock();
        if let Some(listener) = open.get(&address).and_then(Weak::upgrade) {
            return Ok(listener);
        }
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = Arc::new(Listener(socket.listen(16)?));
        open.insert(address, Arc::downgrade(&listener));
        Ok(listener)
    }

    /// Waits for a connection from one of the server's addresses that announces the server's port, and returns it
    /// with the URL that it announces. Nothing is read from any other address.
    pub async fn accept(
        &self,
        server: &[SocketAddr],
        time_limit: Duration,
    ) -> Result<(Transport, String), RequestError> {
        let mut last_rejection = None;
        let waiting = async {
            loop {
                let (stream, caller) = self.0.accept().await?;
                let Some(expected) = server.iter().find(|known| known.ip() == caller.ip().to_canonical())
                else {
                    last_rejection = Some(format!("a caller from {} was turned away", caller.ip()));
                    continue;
                };
                let Ok(mut transport) = Transport::new(stream) else { continue };
                match transport.reverse_hello().await {
                    Ok(url) if host_of(&url).is_some_and(|(_, port)| port == expected.port()) => {
                        return Ok((transport, url));
                    }
                    Ok(url) => {
                        last_rejection = Some(format!("a caller that announced {url} was turned away"))
                    }
                    Err(fault) => last_rejection = Some(format!("a caller was turned away: {fault}")),
                }
            }
        };
        let outcome = timeout(time_limit, waiting).await;
        outcome.unwrap_or_else(|_| Err(last_rejection.map_or(RequestError::TimedOut, RequestError::Lost)))
    }
}
