//! Why a session could not be opened, with the step that failed and a remedy.

use opcua::types::StatusCode;
use tagbridge_core::health::Problem;

use crate::security::{Credentials, OwnIdentity};
use crate::wire::{RequestError, name};

/// The steps of connecting, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Name,
    Tcp,
    Endpoints,
    /// The server and our configuration must agree on mode, policy and kind of login.
    Security,
    TheirCertificate,
    OurCertificate,
    /// A failure at this step is always the server's refusal of the credentials, which may count towards locking the
    /// account.
    Login,
    Session,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConnectError {
    pub step: Step,
    pub problem: Problem,
    /// The server did not respond at all, so it has neither accepted nor refused the request.
    pub unanswered: bool,
}

impl Step {
    pub fn failed(self, problem: Problem) -> ConnectError {
        ConnectError { step: self, problem, unanswered: false }
    }

    pub fn request_failed(self, fault: &RequestError) -> ConnectError {
        ConnectError {
            step: self,
            problem: fault.into(),
            unanswered: matches!(fault, RequestError::TimedOut | RequestError::Lost(_)),
        }
    }
}

impl From<&RequestError> for Problem {
    fn from(fault: &RequestError) -> Problem {
        const CHECK_NETWORK: &str = "Check the server and the network between";
        match fault {
            RequestError::Lost(cause) => {
                Problem::new("the connection was lost", CHECK_NETWORK).because(cause)
            }
            RequestError::TimedOut => Problem::new("it does not answer", CHECK_NETWORK),
            RequestError::Malformed(cause) => Problem::new(
                "it sent a malformed or oversized reply, so the connection was dropped",
                "Check that `url` is an OPC UA server's, and that nothing on the way alters traffic",
            )
            .because(cause),
            RequestError::Refused(_) | RequestError::ClosedByServer(..)
                if fault.status().is_some_and(is_out_of_sessions) =>
            {
                Problem::new(
                    "it has no room for another session",
                    "Close other clients, or raise the server's limit",
                )
                .because(fault)
            }
            RequestError::Refused(status) => Problem::new(
                format!("it refused a request with {}", name(*status)),
                "See the server's own log",
            ),
            RequestError::ClosedByServer(status, reason) => {
                Problem::new(format!("it hung up with {}", name(*status)), "See the server's own log")
                    .because(reason)
            }
        }
    }
}

impl From<RequestError> for Problem {
    fn from(fault: RequestError) -> Problem {
        (&fault).into()
    }
}

impl From<ConnectError> for Problem {
    fn from(error: ConnectError) -> Problem {
        error.problem
    }
}

fn is_out_of_sessions(status: StatusCode) -> bool {
    [StatusCode::BadTooManySessions, StatusCode::BadMaxConnectionsReached, StatusCode::BadTcpServerTooBusy]
        .contains(&status)
}

fn is_about_certificates(status: StatusCode) -> bool {
    status == StatusCode::BadSecurityChecksFailed || name(status).starts_with("BadCertificate")
}

impl ConnectError {
    fn of_our_certificate(what: &str, fault: &RequestError, own: &OwnIdentity) -> ConnectError {
        let sha256 = own.certificate().map(|ours| ours.facts.sha256.to_string()).unwrap_or_default();
        let remedy = format!(
            "On the server, trust {}; it is often waiting there among the rejected certificates",
            own.public_file().display()
        );
        Step::OurCertificate.failed(Problem::new(format!("{what} (SHA-256 {sha256})"), remedy).because(fault))
    }

    /// Many servers close the connection to a client that they do not trust, without giving a reason.
    pub fn of_secure_channel(fault: &RequestError, own: &OwnIdentity) -> ConnectError {
        match fault {
            RequestError::Lost(_) => {
                let what = "it hung up on a secure channel, so it probably does not trust our certificate";
                ConnectError::of_our_certificate(what, fault, own)
            }
            _ => ConnectError::of_session(fault, own),
        }
    }

    pub fn of_session(fault: &RequestError, own: &OwnIdentity) -> ConnectError {
        if fault.status().is_some_and(is_about_certificates) {
            ConnectError::of_our_certificate("it does not trust our certificate", fault, own)
        } else {
            Step::Session.request_failed(fault)
        }
    }

    /// `own` is our identity, if we have presented its certificate to this server.
    pub fn of_login(
        fault: &RequestError,
        credentials: &Credentials,
        own: Option<&OwnIdentity>,
    ) -> ConnectError {
        let refusals = [
            StatusCode::BadUserAccessDenied,
            StatusCode::BadIdentityTokenRejected,
            StatusCode::BadIdentityTokenInvalid,
            StatusCode::BadUserSignatureInvalid,
        ];
        // By now it has accepted our own certificate, so a complaint about security is about the user.
        let is_refusal = |status: &StatusCode| refusals.contains(status) || is_about_certificates(*status);
        let Some(status) = fault.status().filter(is_refusal) else {
            return Step::Session.request_failed(fault);
        };
        let remedy = match (credentials, own) {
            // An anonymous login has no account to lock, and some servers refuse an untrusted client only at this step.
            (Credentials::Anonymous, Some(own)) => {
                let what = "it refused an anonymous login with our certificate";
                let mut error = ConnectError::of_our_certificate(what, fault, own);
                error.problem.remedy += ". If it needs a login, set `username` and `password_file`";
                return error;
            }
            (Credentials::Anonymous, None) => "Set `username` and `password_file`",
            (Credentials::Password { .. }, _) => "Check `username` and the password in `password_file`",
            (Credentials::Certificate(_), _) => "Have the server accept the certificate in `user_cert_file`",
        };
        Step::Login.failed(Problem::new(format!("it refused the login with {}", name(status)), remedy))
    }
}
