//! `[link]`: the MQTT broker between a site and its relays, and the keys that encrypt what crosses it.

use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use super::{Files, Identity, SecretFile};
use crate::toml_file::{Item, Table};

/// The `[link]` section of a site.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub broker: Broker,
    pub keys: LinkKeys,
}

/// The `[link]` section of a relay.
#[derive(Clone, Debug, PartialEq)]
pub struct RelayLink {
    pub broker: Broker,
    /// How long a site has to answer.
    pub deadline: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Broker {
    /// The scheme is `mqtts` or `wss`. On a loopback address it may also be `mqtt` or `ws`.
    pub url: Url,
    pub ca_file: Option<PathBuf>,
    /// `client_cert_file` and `client_key_file`.
    pub client: Option<Identity>,
    pub username: Option<String>,
    pub password_file: Option<SecretFile>,
    /// An HTTP proxy that allows CONNECT. A user name goes in the URL.
    pub proxy: Option<Url>,
    pub proxy_password_file: Option<SecretFile>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LinkKeys {
    pub key_file: SecretFile,
    /// This key is accepted too, so that the key can be changed without an outage.
    pub previous_key_file: Option<SecretFile>,
}

impl Link {
    pub(super) fn read(table: &Table<'_>, files: &mut Files) -> Option<Link> {
        let (broker, keys) = (Broker::read(table, files), LinkKeys::read(table, files));
        Some(Link { broker: broker?, keys: keys? })
    }
}

impl RelayLink {
    pub(super) fn read(table: &Table<'_>, files: &mut Files) -> Option<RelayLink> {
        let deadline = table.read("deadline", |item| match item.duration()? {
            // The listener closes a connection as idle after 120 s, so the deadline must be shorter.
            deadline if deadline > Duration::from_secs(100) => {
                item.refuse("`deadline` is too long", "use at most 100s")
            }
            deadline => Some(deadline),
        });
        let deadline = deadline.unwrap_or(Duration::from_secs(30));
        Some(RelayLink { broker: Broker::read(table, files)?, deadline })
    }
}

impl Broker {
    fn read(table: &Table<'_>, files: &mut Files) -> Option<Broker> {
        const EXAMPLE: &str = "mqtts://broker.example.com:8883";
        let url = table.require("broker", &format!("\"{EXAMPLE}\"")).and_then(|item| {
            let url = super::url(item, &["mqtts", "wss", "mqtt", "ws"], EXAMPLE)?;
            if matches!(url.scheme(), "mqtt" | "ws") && !super::is_loopback(&url) {
                let message = format!("{}:// has no TLS, so it is for a loopback address only", url.scheme());
                return item.refuse(message, "use mqtts:// or wss://");
            }
            if !url.username().is_empty() {
                return item.refuse("`broker` holds a user name", "put it in `username`");
            }
            Some(url)
        });
        let ca_file = table.read("ca_file", |item| files.public(item));
        let client = files.identity(table, "client_cert_file", "client_key_file");
        let username = table.read("username", Item::string);
        let password_file = table.read("password_file", |item| match username {
            Some(_) => files.secret(item),
            None => item.refuse("`password_file` needs a user name", "add `username`"),
        });
        let proxy =
            table.read("proxy", |item| super::url(item, &["http", "https"], "http://proxy.example.com:3128"));
        let proxy_password_file = table.read("proxy_password_file", |item| match &proxy {
            Some(proxy) if !proxy.username().is_empty() => files.secret(item),
            _ => item.refuse(
                "`proxy_password_file` needs a user name",
                "write it like proxy = \"http://USER@proxy.example.com:3128\"",
            ),
        });
        Some(Broker { url: url?, ca_file, client, username, password_file, proxy, proxy_password_file })
    }
}

impl LinkKeys {
    pub(super) fn read(table: &Table<'_>, files: &mut Files) -> Option<LinkKeys> {
        let key_file = table.require("key_file", "\"link.key\"").and_then(|item| files.secret(item));
        let previous_key_file = table.read("previous_key_file", |item| files.secret(item));
        Some(LinkKeys { key_file: key_file?, previous_key_file })
    }
}
