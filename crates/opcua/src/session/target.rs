//! One address of one server, with the configuration and the files that connecting to it needs.

use std::sync::Arc;
use std::time::Duration;

use opcua::types::EndpointDescription;
use tagbridge_core::clock::Clock;
use tagbridge_core::health::Problem;
use tagbridge_core::server::{Login, Server};

use super::failure::{ConnectError, Step};
use crate::security::{self, Authority, Certificate, OwnIdentity, Trust};
use crate::state_files::ServerFiles;
use crate::wire::{self, Listener, Transport};

#[derive(Clone, Copy)]
pub enum Attempt {
    First,
    /// The second connection of one handshake, just after we closed the first.
    Second,
}

impl Attempt {
    /// How long to wait for a Reverse Connect. A server that has just connected will do so again, but only after its
    /// own retry interval.
    fn time_limit(self) -> Duration {
        Duration::from_secs(match self {
            Attempt::First => 15,
            Attempt::Second => 120,
        })
    }
}

#[derive(Clone)]
pub struct ServerTarget {
    pub server: Arc<Server>,
    pub standby: bool,
    pub own: OwnIdentity,
    pub files: ServerFiles,
    pub clock: Clock,
}

impl ServerTarget {
    pub fn url(&self) -> &str {
        self.server.standby_url.as_ref().filter(|_| self.standby).unwrap_or(&self.server.url)
    }

    /// The other server of a redundant pair, if there is one.
    pub fn partner(&self) -> Option<ServerTarget> {
        self.server.standby_url.as_ref().map(|_| ServerTarget { standby: !self.standby, ..self.clone() })
    }

    pub fn listener(&self) -> Result<Option<Arc<Listener>>, ConnectError> {
        self.server.reverse_connect.map(Listener::at).transpose().map_err(|cause| {
            let remedy = "Set `reverse_connect` to an address of this computer and a free port";
            Step::Tcp.failed(Problem::new("we cannot listen for it", remedy).because(cause))
        })
    }

    /// Opens the TCP connection, or waits for the server's Reverse Connect. It also returns the URL to send in the
    /// Hello message.
    pub(super) async fn transport(&self, attempt: Attempt) -> Result<(Transport, String), ConnectError> {
        let addresses = wire::resolve(self.url()).await.map_err(|cause| {
            let problem = Problem::new(
                "its name does not resolve",
                "Check `url` and this computer's DNS, or use its address",
            );
            Step::Name.failed(problem.because(format!("{}: {cause}", self.url())))
        })?;
        let unreachable = |what, remedy| {
            move |fault| {
                Step::Tcp.failed(Problem::new(what, remedy).because(format!("{}: {fault}", self.url())))
            }
        };
        match self.listener()? {
            Some(listener) => listener.accept(&addresses, attempt.time_limit()).await.map_err(unreachable(
                "it has not dialled in",
                "Point its Reverse Connect at this computer; `url` must have the address it calls from and its own port",
            )),
            None => Ok((
                wire::connect(&addresses).await.map_err(unreachable(
                    "it cannot be reached",
                    "Check that it is running, and that `url` and the firewall are right",
                ))?,
                self.url().to_owned(),
            )),
        }
    }

    pub fn choose_endpoint<'a>(
        &self,
        offered: &'a [EndpointDescription],
    ) -> Result<&'a EndpointDescription, ConnectError> {
        let chosen = security::choose_endpoint(offered, self.server.security, self.server.min_policy);
        chosen.map_err(|problem| Step::Security.failed(problem))
    }

    /// Checks whether the certificate is trusted. The pins and the authority's files are read again each time.
    pub fn check_trust(&self, certificate: &Certificate) -> Result<Trust, Problem> {
        let (host, _) = wire::host_of(self.url()).unwrap_or_default();
        let (pins, authority) = (self.files.load(), Authority::load(&self.server)?);
        let at = (host.as_str(), self.standby);
        security::check_trust(&self.server.name, at, certificate, &pins, authority.as_ref(), self.clock.now())
    }

    /// Warnings about the server's, the user's and the authority's certificates. Ours is checked separately.
    pub fn certificate_warnings(&self, theirs: Option<&Certificate>) -> Vec<Problem> {
        let now = self.clock.now();
        let user = match &self.server.login {
            Login::Certificate(files) => Certificate::from_file(&files.cert_file).ok(),
            _ => None,
        };
        let user = user
            .and_then(|user| user.expiry_warning("its user certificate", "Replace `user_cert_file`", now));
        let remedy = "Have it renewed on the server, then trust the new one";
        let uri_mismatch = theirs.and_then(Certificate::uri_mismatch).map(|uris| {
            let what = "its application URI is not the one in its pinned certificate";
            Problem::new(what, "Have the server's certificate made anew, then trust the new one")
                .because(uris)
        });
        let theirs = theirs.and_then(|theirs| theirs.expiry_warning("its certificate", remedy, now));
        let authority = Authority::load(&self.server).ok().flatten().map(|authority| authority.warnings(now));
        theirs.into_iter().chain(uri_mismatch).chain(user).chain(authority.unwrap_or_default()).collect()
    }
}
