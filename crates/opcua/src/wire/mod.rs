//! OPC UA's binary transport. Every request is sent through [`Channel`], which accepts only the services that
//! `service.rs` lists.

mod channel;
pub(crate) mod chunks;
mod limits;
pub(crate) mod responses;
mod service;
mod tcp;
pub(crate) mod transport;
mod values;

pub use channel::{Channel, RawResponse};
pub use chunks::ChannelSecurity;
pub use limits::encoding_context;
use opcua::types::{DateTime, StatusCode};
pub use service::Service;
use tagbridge_core::series::{Status, Time};
pub use tcp::{Listener, connect, host_of, resolve};
pub use transport::Transport;
pub use values::{Decoded, Decoder, NOT_UTF8, Undecodable, decode_text};

/// Why a request has no usable response.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RequestError {
    /// The server or this client refused this one request. The connection can still be used.
    #[error("{}", name(*.0))]
    Refused(StatusCode),
    /// The server closed the connection with this status and reason.
    #[error("{} {}", name(*.0), .1)]
    ClosedByServer(StatusCode, String),
    #[error("{0}")]
    Lost(String),
    #[error("no answer in time")]
    TimedOut,
    #[error("{0}")]
    Malformed(String),
}

impl RequestError {
    pub fn malformed(cause: impl std::fmt::Display) -> RequestError {
        RequestError::Malformed(cause.to_string())
    }

    /// The server's reason, without flags.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            RequestError::Refused(status) | RequestError::ClosedByServer(status, _) => {
                Some(without_flags(*status))
            }
            _ => None,
        }
    }
}

impl From<opcua::types::Error> for RequestError {
    fn from(error: opcua::types::Error) -> RequestError {
        RequestError::malformed(error)
    }
}

impl From<std::io::Error> for RequestError {
    fn from(error: std::io::Error) -> RequestError {
        RequestError::Lost(error.to_string())
    }
}

/// The status code without its info bits.
pub fn without_flags(status: StatusCode) -> StatusCode {
    StatusCode::from(status.bits() & 0xffff_0000 & !NOT_UTF8)
}

/// The name of a status code, such as `BadTimeout`.
pub fn name(status: StatusCode) -> String {
    super::status_name(Status(status.bits()))
}

const MILLIS_FROM_1601_TO_1970: i64 = 11_644_473_600_000;

/// OPC UA counts tenths of a microsecond from 1601, and uses 0 for "no time".
#[inline]
pub fn time_of_ticks(ticks: i64) -> Option<Time> {
    (ticks > 0).then(|| Time::from_millis(ticks / 10_000 - MILLIS_FROM_1601_TO_1970))
}

pub fn time_of(moment: DateTime) -> Option<Time> {
    time_of_ticks(moment.checked_ticks())
}

pub fn date_time(time: Time) -> DateTime {
    DateTime::from((time.millis() + MILLIS_FROM_1601_TO_1970).max(0).saturating_mul(10_000))
}
