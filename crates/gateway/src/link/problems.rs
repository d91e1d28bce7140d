//! The messages and remedies for failures of the connection to the broker. In a message, "it" is the broker.

use std::error::Error;
use std::fmt::Display;
use std::io;

use rumqttc::{ConnectReturnCode, ConnectionError, DisconnectReasonCode, StateError};
use rustls::{AlertDescription, CertificateError};
use tagbridge_core::health::Problem;
use tagbridge_core::text::excerpt;

const CHECK_NETWORK: &str =
    "Check link.broker, that the broker runs, and that the firewall lets this connection out";
const CHECK_CLIENT_CERTIFICATE: &str =
    "Check link.client_cert_file and link.client_key_file against the broker's authority";
const CHECK_BROKER_LOG: &str =
    "The broker's log may say why. It must speak MQTT 5, with QoS 1 and retained messages";

fn problem(what: impl Display, remedy: &'static str) -> Problem {
    Problem::new(excerpt(&what.to_string(), 400), remedy)
}

pub fn unexpected(error: impl Display) -> Problem {
    problem(error, CHECK_BROKER_LOG)
}

pub fn timed_out() -> Problem {
    problem("it did not answer in time", CHECK_NETWORK)
}

pub fn silent() -> Problem {
    problem("the connection went silent", "If this recurs, check the network path to the broker")
}

pub fn stalled() -> Problem {
    problem("it has stopped delivering messages", "If this recurs, read the broker's log")
}

pub fn closed() -> Problem {
    let remedy = "If this recurs, read the broker's log. Check that the scheme in link.broker suits the port, \
                      that it accepts our certificate, and that no other appliance has this site's name";
    problem("it closed the connection", remedy)
}

pub fn not_allowed(what: String) -> Problem {
    problem(format_args!("it refused {what}"), "Allow this site's topics in the broker's access list")
}

/// Explains the error with which the MQTT library ended a connection.
pub fn from_error(error: ConnectionError) -> Problem {
    match error {
        ConnectionError::ConnectionRefused(code)
        | ConnectionError::MqttState(StateError::ConnFail { reason: code }) => match code {
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => {
                let remedy = "Check link.username and link.password_file, or the client certificate";
                problem("it refused the login", remedy)
            }
            other => problem(format_args!("it refused the connection ({other:?})"), CHECK_BROKER_LOG),
        },
        ConnectionError::MqttState(StateError::ServerDisconnect {
            reason_code: DisconnectReasonCode::SessionTakenOver,
            ..
        }) => problem("another client connected under our name", "Give each appliance its own site name"),
        ConnectionError::MqttState(StateError::AwaitPingResp) => silent(),
        ConnectionError::MqttState(StateError::ConnectionAborted) => closed(),
        // This variant does not return its cause from `source()`.
        ConnectionError::MqttState(StateError::Deserialization(cause)) => from_cause(&cause),
        ConnectionError::Timeout(_) => timed_out(),
        ConnectionError::Proxy(error) => {
            let remedy = "Check link.proxy, its login, and that it allows CONNECT to the broker's port";
            problem(format!("the proxy gave no tunnel: {}", error.to_string().trim_end_matches('.')), remedy)
        }
        other => from_cause(&other),
    }
}

/// Looks for a TLS or socket error among the causes.
fn from_cause(error: &(dyn Error + 'static)) -> Problem {
    let mut causes = std::iter::successors(Some(error), |&cause| cause.source());
    let Some(socket) = causes.find_map(|cause| cause.downcast_ref::<io::Error>()) else {
        return unexpected(error);
    };
    match socket.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(cause) => tls(cause),
        None if matches!(socket.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset) => {
            closed()
        }
        None => problem(format_args!("cannot reach it: {socket}"), CHECK_NETWORK),
    }
}

fn tls(error: &rustls::Error) -> Problem {
    use CertificateError::{ExpiredContext, NotValidForNameContext, NotValidYetContext};
    match error {
        rustls::Error::InvalidCertificate(why) => {
            let remedy = match why {
                NotValidForNameContext { .. } => "Put a name from its certificate in link.broker",
                ExpiredContext { .. } | NotValidYetContext { .. } => {
                    "Check this computer's clock, or renew it"
                }
                _ => "Put the certificate of the authority that signed it in link.ca_file",
            };
            problem(format_args!("its certificate is not trusted ({why})"), remedy)
        }
        rustls::Error::AlertReceived(AlertDescription::CertificateRequired) => {
            problem("it requires a client certificate", CHECK_CLIENT_CERTIFICATE)
        }
        rustls::Error::AlertReceived(alert) => problem(
            format_args!("it refused our TLS handshake or certificate ({alert:?})"),
            CHECK_CLIENT_CERTIFICATE,
        ),
        other => problem(format_args!("TLS failed: {other}"), "Check that this port speaks TLS"),
    }
}
