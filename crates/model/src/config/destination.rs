//! Addresses that a relay sends requests to: the keys that all share, `[webhook]` and `[partners.NAME]`.

use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use super::{Files, SecretFile};
use crate::toml_file::{Item, Table};

const MAX_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    pub url: Url,
    pub ca_file: Option<PathBuf>,
    pub timeout: Duration,
    pub token_file: Option<SecretFile>,
    /// With neither this nor `username`, the token is sent as a bearer token.
    pub token_header: Option<http::HeaderName>,
    /// For HTTP Basic authentication, with the token as the password.
    pub username: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    pub to: Destination,
    pub secret_file: SecretFile,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Partner {
    pub name: String,
    /// Its A2A endpoint for JSON-RPC.
    pub to: Destination,
    pub card_url: Url,
    /// The digest of the agent card as compact JSON with sorted keys, in lower-case hexadecimal.
    pub card_sha256: String,
}

impl Destination {
    pub(super) fn read(table: &Table<'_>, files: &mut Files, example: &str) -> Option<Destination> {
        let url = table
            .require("url", &format!("\"{example}\""))
            .and_then(|item| super::protected_url(item, example));
        let timeout = table.read("timeout", |item| match item.duration()? {
            timeout if timeout <= MAX_TIMEOUT => Some(timeout),
            _ => item.refuse("`timeout` is more than 2 minutes", "shorten it; a failed post is tried again"),
        });
        let ca_file = table.read("ca_file", |item| files.public(item));
        let token_file = table.read("token_file", |item| files.secret(item));
        let token_header = table.read("token_header", super::header_name);
        let username = table.read("username", |item| match (&token_file, &token_header) {
            (Some(_), None) => item.string(),
            _ => item.refuse(
                "`username` needs `token_file`, and no `token_header`",
                "put the password in `token_file`",
            ),
        });
        Some(Destination {
            url: url?,
            ca_file,
            timeout: timeout.unwrap_or(Duration::from_secs(10)),
            token_file,
            token_header,
            username,
        })
    }
}

impl Webhook {
    pub(super) fn read(table: &Table<'_>, files: &mut Files) -> Option<Webhook> {
        let to = Destination::read(table, files, "https://events.example.com/plant");
        let secret_file =
            table.require("secret_file", "\"webhook.secret\"").and_then(|item| files.secret(item));
        Some(Webhook { to: to?, secret_file: secret_file? })
    }
}

impl Partner {
    pub(super) fn read(item: Item<'_>, files: &mut Files) -> Option<Partner> {
        const CARD: &str = "https://agent.example.com/.well-known/agent-card.json";
        let (name, table) = (super::name(item, item.key(), "a partner"), item.table()?);
        let to = Destination::read(&table, files, "https://agent.example.com/a2a");
        let card_url = table.read("card_url", |item| super::protected_url(item, CARD));
        let card_sha256 = table
            .require("card_sha256", "\"…\", from: curl -s CARD_URL | jq -cjS . | sha256sum")
            .and_then(|item| match item.text()? {
                digits if digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) => {
                    Some(digits.to_ascii_lowercase())
                }
                _ => item.refuse(
                    "`card_sha256` must be 64 hexadecimal digits",
                    "read the card, and then run: curl -s CARD_URL | jq -cjS . | sha256sum",
                ),
            });
        let to = to?;
        let card_url = card_url.or_else(|| to.url.join("/.well-known/agent-card.json").ok())?;
        Some(Partner { name: name?, to, card_url, card_sha256: card_sha256? })
    }
}
