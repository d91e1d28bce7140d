//! `[auth]`: how callers prove who they are.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::{Files, SecretFile};
use crate::toml_file::{Item, Table, suggest};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Auth {
    /// Agents' names, each with the file that holds its bearer token.
    pub tokens: IndexMap<String, SecretFile>,
    /// The names of other firms' agents, each with the file that holds its bearer token.
    pub partners: IndexMap<String, SecretFile>,
    pub oauth: Option<OAuth>,
    pub user_header: Option<UserHeader>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OAuth {
    pub issuer: String,
    pub audience: String,
    /// The scopes that clients are told to request from the issuer.
    pub scopes: Vec<String>,
    /// A token is accepted only if it has this scope.
    pub required_scope: Option<String>,
    pub jwks_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

/// An HTTP header that names the user. It is accepted only from the agent that holds `token`.
#[derive(Clone, Debug, PartialEq)]
pub struct UserHeader {
    pub token: String,
    pub header: ::http::HeaderName,
}

impl Auth {
    pub(super) fn read(table: &Table<'_>, files: &mut Files) -> Auth {
        let mut holders = |key| -> IndexMap<String, SecretFile> {
            let holder = |item: Item<'_>| super::name(item, item.key(), "an agent").zip(files.secret(item));
            table.named(key).into_iter().filter_map(holder).collect()
        };
        let (tokens, partners) = (holders("tokens"), holders("partners"));
        let oauth = table.section("oauth", |table| OAuth::read(table, files));
        let user_header = table.section("user_header", |table| UserHeader::read(table, &tokens));
        Auth { tokens, partners, oauth, user_header }
    }
}

impl OAuth {
    fn read(table: &Table<'_>, files: &mut Files) -> Option<OAuth> {
        let issuer = table.require("issuer", "\"https://id.example.com\"");
        let audience = table.require("audience", "\"https://relay.example.com\"").and_then(Item::string);
        let jwks_file = table.read("jwks_file", |item| files.public(item));
        let ca_file = table.read("ca_file", |item| files.public(item));
        // The issuer is kept as written, because a token's `iss` must match it exactly.
        let issuer = issuer.filter(|item| {
            jwks_file.is_some() || super::protected_url(*item, "https://id.example.com").is_some()
        });
        let (scopes, required_scope) =
            (table.read("scopes", |item| item.each(scope)), table.read("required_scope", scope));
        let (issuer, audience) = (issuer?.string()?, audience?);
        let scopes = scopes.unwrap_or_else(|| match is_entra(&issuer) {
            true => vec![format!("{audience}/.default")],
            false => required_scope.iter().cloned().collect(),
        });
        Some(OAuth { issuer, audience, scopes, required_scope, jwks_file, ca_file })
    }
}

/// Microsoft Entra ID refuses a request with no scope. It takes `AUDIENCE/.default` as all scopes that the client
/// has been given for that audience.
fn is_entra(issuer: &str) -> bool {
    ["https://login.microsoftonline.", "https://sts.windows.net/"]
        .iter()
        .any(|start| issuer.starts_with(start))
}

/// A scope goes into a quoted header value, and RFC 6749, 3.3 allows only these characters in it.
fn scope(item: Item<'_>) -> Option<String> {
    match item.string()? {
        scope if scope.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\')) => {
            Some(scope)
        }
        scope => item.refuse(
            format_args!("`{scope}` is not an OAuth scope"),
            "write one scope to a string, with no space, quote or backslash in it",
        ),
    }
}

impl UserHeader {
    fn read(table: &Table<'_>, tokens: &IndexMap<String, SecretFile>) -> Option<UserHeader> {
        let token = table.require("token", "\"gateway\"").and_then(|item| match item.text()? {
            name if tokens.contains_key(name) => Some(name.to_owned()),
            name => item.refuse(
                format_args!("[auth.tokens] has no `{name}`"),
                suggest(name, tokens.keys().map(String::as_str)),
            ),
        });
        let header = table.require("header", "\"X-User\"").and_then(|item| match super::header_name(item)? {
            ::http::header::AUTHORIZATION => item.refuse(
                "that header holds the token, which is never recorded",
                "name another, such as X-User",
            ),
            name => Some(name),
        });
        Some(UserHeader { token: token?, header: header? })
    }
}
