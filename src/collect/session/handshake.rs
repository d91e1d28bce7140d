//! From a server's section of the configuration to a session, one step at a time.

use std::sync::Arc;
use std::time::Duration;

use opcua::crypto::{SecurityPolicy, X509, create_signature_data, random, verify_signature_data};
use opcua::types::{
    ActivateSessionRequest, ApplicationDescription, ApplicationType, ByteString, CloseSessionRequest,
    CreateSessionRequest, EndpointDescription, GetEndpointsRequest, NodeId, SignatureData,
};
use serde::{Deserialize, Serialize};

use super::failure::{Failure, Step};
use crate::clock::Clock;
use crate::collect::kept::Shelf;
use crate::collect::security::{self, Authority, Certificate, Credentials, Own, Trust};
use crate::collect::wire::{self, Channel, Line, Listener, Protection};
use crate::collect::{Problem, blocking};
use crate::config::{Config, Login, Security, Server};
use crate::series::Time;

/// A session that we lose holds one of the server's few places for this long.
const SESSION_TIMEOUT_MILLIS: f64 = 30_000.0;
const FIRST_CALL_PATIENCE: Duration = Duration::from_secs(15);
/// A server that has just dialled in will do so again, though perhaps only after its own pause.
const SECOND_CALL_PATIENCE: Duration = Duration::from_secs(120);

/// One address of one server, with all that connecting to it needs.
#[derive(Clone)]
pub struct Target {
    pub server: Arc<Server>,
    pub standby: bool,
    pub own: Own,
    pub shelf: Shelf,
    pub clock: Clock,
}

/// What takes a session up again over a new connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    token: String,
    nonce: String,
    /// For a token that may be given out again: when the server had started, by its own clock.
    server_started: Option<Time>,
}

impl Ticket {
    /// Some servers count their tokens up from a small number, and so give ours to another client after a restart.
    /// Without signatures nothing would stop us from taking that client's session away. Such a ticket is good
    /// only once a new session has shown that the server has not restarted.
    pub fn needs_witness(&self) -> bool {
        self.server_started.is_some()
    }

    pub fn is_from_the_same_run_as(&self, witness: &Ticket) -> bool {
        self.server_started == witness.server_started && self.server_started != Some(Time::MIN)
    }
}

/// A channel to a trusted server, with no session yet.
pub struct Door {
    pub channel: Channel,
    pub endpoint: EndpointDescription,
    /// Absent only when nothing depends on it: no security, and no login.
    pub certificate: Option<(Certificate, Trust)>,
    credentials: Credentials,
    protection: Option<Protection>,
    theirs: Option<X509>,
    application_uri: String,
}

impl Target {
    pub fn new(config: &Config, server: &Server, clock: Clock) -> Target {
        let shelf = Shelf::new(&config.data_dir, &server.name);
        Target { server: Arc::new(server.clone()), standby: false, own: Own::of(config), shelf, clock }
    }

    pub fn named(config: &Config, name: &str, clock: Clock) -> Result<Target, Problem> {
        let server = config.servers.values().find(|server| server.name.eq_ignore_ascii_case(name));
        server.map(|server| Target::new(config, server, clock)).ok_or_else(|| {
            let known = crate::text::nearest(name, config.servers.keys().map(String::as_str), 20);
            Problem::new("the configuration has no such server", format!("Choose from: {}", known.join(", ")))
                .because(name)
        })
    }

    pub fn url(&self) -> &str {
        self.server.standby_url.as_ref().filter(|_| self.standby).unwrap_or(&self.server.url)
    }

    /// The other of a redundant pair.
    pub fn partner(&self) -> Option<Target> {
        self.server.standby_url.as_ref().map(|_| Target { standby: !self.standby, ..self.clone() })
    }

    pub fn listener(&self) -> Result<Option<Arc<Listener>>, Failure> {
        self.server.reverse_connect.map(Listener::at).transpose().map_err(|cause| {
            let remedy = "Set `reverse_connect` to an address of this box and a free port";
            Step::Tcp.failed(Problem::new("we cannot listen for it", remedy).because(cause))
        })
    }

    /// Also returns the URL by which to greet the server.
    async fn line(&self, patience: Duration) -> Result<(Line, String), Failure> {
        let addresses = wire::resolve(self.url()).await.map_err(|cause| {
            let problem = Problem::new(
                "its name does not resolve",
                "Check `url` and this box's DNS, or use its address",
            );
            Step::Name.failed(problem.because(format!("{}: {cause}", self.url())))
        })?;
        let unreached = |what, remedy| {
            move |fault| {
                Step::Tcp.failed(Problem::new(what, remedy).because(format!("{}: {fault}", self.url())))
            }
        };
        match self.listener()? {
            Some(listener) => listener.accept(&addresses, patience).await.map_err(unreached(
                "it has not dialled in",
                "Point its Reverse Connect at this box; `url` must have the address it calls from and its own port",
            )),
            None => Ok((
                wire::dial(&addresses).await.map_err(unreached(
                    "it cannot be reached",
                    "Check that it is running, and that `url` and the firewall are right",
                ))?,
                self.url().to_owned(),
            )),
        }
    }

    /// Asks, without security as the standard has it, what the server offers.
    pub async fn discover(&self) -> Result<(Channel, Vec<EndpointDescription>), Failure> {
        let (line, url) = self.line(FIRST_CALL_PATIENCE).await?;
        let asking = async {
            let channel = Channel::open(line, &url, None, self.clock.now()).await?;
            let request = GetEndpointsRequest { endpoint_url: url.as_str().into(), ..Default::default() };
            let endpoints = channel.call(request).await?.endpoints.unwrap_or_default();
            Ok((channel, endpoints))
        };
        asking.await.map_err(|fault| Step::Endpoints.faulted(&fault))
    }

    pub fn choose<'a>(&self, offered: &'a [EndpointDescription]) -> Result<&'a EndpointDescription, Failure> {
        let chosen = security::choose(offered, self.server.security, self.server.min_policy);
        chosen.map_err(|problem| Step::Security.failed(problem))
    }

    /// By the files as they are now.
    pub fn judge(&self, certificate: &Certificate) -> Result<Trust, Problem> {
        let (host, _) = wire::host_of(self.url()).unwrap_or_default();
        let (pins, authority) = (self.shelf.load(), Authority::load(&self.server)?);
        let at = (host.as_str(), self.standby);
        security::judge(&self.server.name, at, certificate, &pins, authority.as_ref(), self.clock.now())
    }

    /// For all that this server's connection rests on, apart from our own certificate.
    pub fn expiry_warnings(&self, theirs: Option<&Certificate>) -> Vec<Problem> {
        let now = self.clock.now();
        let user = match &self.server.login {
            Login::Certificate(files) => Certificate::from_file(&files.cert_file).ok(),
            _ => None,
        };
        let user = user
            .and_then(|user| user.expiry_warning("its user certificate", "Replace `user_cert_file`", now));
        let remedy = "Have it renewed on the server, then trust the new one";
        let theirs = theirs.and_then(|theirs| theirs.expiry_warning("its certificate", remedy, now));
        let authority = Authority::load(&self.server).ok().flatten().map(|authority| authority.warnings(now));
        theirs.into_iter().chain(user).chain(authority.unwrap_or_default()).collect()
    }

    pub async fn approach(&self) -> Result<Door, Failure> {
        let (mut channel, offered) = self.discover().await?;
        let endpoint = self.choose(&offered)?.clone();
        let secured = self.server.security != Security::None;
        if secured {
            channel.close().await;
        }
        let credentials =
            Credentials::load(&self.server.login).map_err(|problem| Step::Security.failed(problem))?;
        credentials.policy(&endpoint).map_err(|problem| Step::Security.failed(problem))?;
        let (mut certificate, mut theirs, mut protection) = (None, None, None);
        if secured || credentials != Credentials::Anonymous {
            let (trusted, x509) =
                self.trusted(&endpoint).map_err(|problem| Step::TheirCertificate.failed(problem))?;
            (certificate, theirs) = (Some(trusted), Some(x509));
        }
        let mut application_uri = format!("urn:tagbridge:{}", self.own.site);
        if let Some(theirs) = theirs.clone().filter(|_| secured) {
            let (own, now) = (self.own.clone(), self.clock.now());
            let ours = blocking(move || own.load(now))
                .await
                .map_err(|problem| Step::OurCertificate.failed(problem))?;
            application_uri = ours.certificate.facts.application_uri.unwrap_or_default();
            let policy = SecurityPolicy::from_uri(endpoint.security_policy_uri.as_ref());
            protection = Some(Protection {
                policy,
                mode: endpoint.security_mode,
                ours: ours.x509,
                key: ours.key,
                theirs,
            });
            let (line, url) = self.line(SECOND_CALL_PATIENCE).await?;
            let opened = Channel::open(line, &url, protection.clone(), self.clock.now()).await;
            channel = opened.map_err(|fault| Failure::of_secure_channel(&fault, &self.own))?;
        }
        Ok(Door { channel, endpoint, certificate, credentials, protection, theirs, application_uri })
    }

    fn trusted(&self, endpoint: &EndpointDescription) -> Result<((Certificate, Trust), X509), Problem> {
        let unusable = || {
            Problem::new(
                "its certificate cannot be used",
                "Give the server a certificate with an RSA key of 2048 to 4096 bits",
            )
        };
        let certificate = Certificate::from_chain(endpoint.server_certificate.as_ref());
        let certificate = certificate.map_err(|cause| unusable().because(cause))?;
        let trust = self.judge(&certificate)?;
        let is_strong = |x509: &X509| x509.key_length().is_ok_and(|bits| (2048..=4096).contains(&bits));
        let x509 = X509::from_der(&certificate.der).ok().filter(is_strong).ok_or_else(unusable)?;
        Ok(((certificate, trust), x509))
    }
}

impl Door {
    pub async fn log_in(&mut self, target: &Target) -> Result<Ticket, Failure> {
        let client_nonce = random::byte_string(32);
        let request = CreateSessionRequest {
            client_description: ApplicationDescription {
                application_uri: self.application_uri.as_str().into(),
                product_uri: "urn:tagbridge".into(),
                application_name: format!("tagbridge {}", target.own.site).into(),
                application_type: ApplicationType::Client,
                ..Default::default()
            },
            endpoint_url: target.url().into(),
            session_name: format!("tagbridge {}", target.own.site).into(),
            client_nonce: client_nonce.clone(),
            client_certificate: self
                .protection
                .as_ref()
                .map(|keys| keys.ours.as_byte_string())
                .unwrap_or_default(),
            requested_session_timeout: SESSION_TIMEOUT_MILLIS,
            ..Default::default()
        };
        self.channel.token = NodeId::null();
        let created =
            self.channel.call(request).await.map_err(|fault| Failure::of_session(&fault, &target.own))?;
        self.channel.token = created.authentication_token;
        let activating = async {
            if let Some(Protection { policy, ours, theirs, .. }) = &self.protection {
                verify_signature_data(
                    &created.server_signature,
                    *policy,
                    theirs,
                    ours,
                    client_nonce.as_ref(),
                )
                .map_err(|cause| Step::Session.faulted(&cause.into()))?;
                // The first list came unsigned. This one shows whether stronger endpoints were struck from it.
                let signed = created.server_endpoints.unwrap_or_default();
                if target.choose(&signed).is_ok_and(|best| security::is_stronger(best, &self.endpoint)) {
                    let what = "its list of endpoints was weakened on the way";
                    return Err(
                        Step::Security.failed(Problem::new(what, "Find what alters traffic to this server"))
                    );
                }
            }
            self.activate(&created.server_nonce, target).await
        };
        let activated = activating.await;
        if activated.is_err() {
            let _ = close_session(&self.channel).await;
        }
        activated
    }

    /// Closes the session. Not every server takes another on the same channel.
    pub async fn leave(self) {
        close_session(&self.channel).await;
        self.channel.close().await;
    }

    /// Moves an earlier session to this channel.
    pub async fn take_up(&mut self, ticket: &Ticket, target: &Target) -> Result<Ticket, Failure> {
        self.channel.token = ticket.token.parse().unwrap_or_default();
        self.activate(&ByteString::from_base64(&ticket.nonce).unwrap_or_default(), target).await
    }

    async fn activate(&self, nonce: &ByteString, target: &Target) -> Result<Ticket, Failure> {
        let token = self.credentials.token(&self.endpoint, self.theirs.as_ref(), nonce);
        let (user_identity_token, user_token_signature) =
            token.map_err(|problem| Step::Security.failed(problem))?;
        let client_signature = self.protection.as_ref().map_or(Ok(SignatureData::null()), |keys| {
            create_signature_data(&keys.key, keys.policy, &keys.theirs.as_byte_string(), nonce)
        });
        let request = ActivateSessionRequest {
            client_signature: client_signature.map_err(|cause| Step::Session.faulted(&cause.into()))?,
            user_identity_token,
            user_token_signature,
            ..Default::default()
        };
        let activated = self.channel.call(request).await;
        let activated =
            activated.map_err(|fault| Failure::of_login(&fault, &self.credentials, &target.own))?;
        let mut server_started = None;
        if self.protection.is_none() && self.channel.token.as_u32().is_some_and(|number| number < 1 << 20) {
            let started =
                super::read_start_time(&self.channel).await.map_err(|fault| Step::Session.faulted(&fault))?;
            server_started = Some(started.unwrap_or(Time::MIN));
        }
        Ok(Ticket {
            token: self.channel.token.to_string(),
            nonce: activated.server_nonce.as_base64(),
            server_started,
        })
    }
}

/// Its subscriptions go with it. True if the server has confirmed.
pub(super) async fn close_session(channel: &Channel) -> bool {
    let closing = channel.call(CloseSessionRequest { delete_subscriptions: true, ..Default::default() });
    matches!(tokio::time::timeout(Duration::from_secs(2), closing).await, Ok(Ok(_)))
}
