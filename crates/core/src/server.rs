//! The settings for one OPC UA server. The configuration reads them, and the client connects with them.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::files::{Identity, SecretFile};
use crate::node::Node;

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub name: String,
    pub url: String,
    pub standby_url: Option<String>,
    pub security: Security,
    /// The weakest security policy that is accepted.
    pub min_policy: Policy,
    pub login: Login,
    pub sampling: Duration,
    pub timestamps: Timestamps,
    pub trust_ca_file: Option<PathBuf>,
    pub crl_files: Vec<PathBuf>,
    /// Where to listen for this server's Reverse Connect.
    pub reverse_connect: Option<SocketAddr>,
    pub heartbeat: Option<Heartbeat>,
    pub backfill: bool,
    pub alarms: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Security {
    None,
    Sign,
    #[default]
    SignAndEncrypt,
}

/// The security policies that a secure channel may use, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Policy {
    #[default]
    Aes128Sha256RsaOaep,
    Basic256Sha256,
    Aes256Sha256RsaPss,
}

impl Policy {
    const ALL: [Policy; 3] =
        [Policy::Aes128Sha256RsaOaep, Policy::Basic256Sha256, Policy::Aes256Sha256RsaPss];

    pub fn from_uri(uri: &str) -> Option<Policy> {
        Policy::ALL.into_iter().find(|policy| policy.uri() == uri)
    }

    pub fn uri(self) -> String {
        let name = ["Aes128_Sha256_RsaOaep", "Basic256Sha256", "Aes256_Sha256_RsaPss"][self as usize];
        format!("http://opcfoundation.org/UA/SecurityPolicy#{name}")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Login {
    #[default]
    Anonymous,
    Password {
        username: String,
        password_file: Option<SecretFile>,
    },
    Certificate(Identity),
}

/// Which time a sample is stored under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timestamps {
    #[default]
    Auto,
    Source,
    Receipt,
}

/// A node whose value changes at least once in every period of `within`, for as long as the controller runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Heartbeat {
    pub node: Node,
    pub within: Duration,
}
