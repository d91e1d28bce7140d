//! `[http]`: the listening socket.

use std::net::SocketAddr;
use std::path::PathBuf;

use url::Url;

use super::{Files, Identity};
use crate::toml_file::Table;

#[derive(Clone, Debug, PartialEq)]
pub struct Http {
    pub listen: SocketAddr,
    /// The URL that callers use. It gives the `Host` and `Origin` headers that are accepted.
    pub public_url: Option<Url>,
    /// `cert_file` and `key_file`. Always set if `listen` is not a loopback address.
    pub tls: Option<Identity>,
    /// If this is set, callers must present a certificate from this CA.
    pub client_ca_file: Option<PathBuf>,
}

impl Http {
    pub(super) fn read(table: &Table<'_>, files: &mut Files) -> Option<Http> {
        let tls = files.identity(table, "cert_file", "key_file");
        let public_url = table
            .read("public_url", |item| super::url(item, &["https", "http"], "https://relay.example.com"));
        let client_ca_file = table.read("client_ca_file", |item| match tls {
            Some(_) => files.public(item),
            None => item.refuse("`client_ca_file` needs TLS", "add `cert_file` and `key_file`"),
        });
        let item = table.require("listen", "\"127.0.0.1:8787\"")?;
        let listen = super::socket_address(item)?;
        if tls.is_none() && !listen.ip().is_loopback() {
            return item.refuse(
                format_args!("listening on {listen} needs TLS"),
                "add `cert_file` and `key_file`, or listen on a loopback address",
            );
        }
        Some(Http { listen, public_url, tls, client_ca_file })
    }
}
