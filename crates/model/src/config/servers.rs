//! `[servers.NAME]`: the OPC UA servers to collect from.

use std::time::Duration;

use indexmap::IndexMap;
use tagbridge_core::server::{Heartbeat, Login, Policy, Security, Server, Timestamps};

use super::Files;
use crate::toml_file::{Item, Table};

const SECURITIES: [(&str, Security); 4] = [
    ("sign-and-encrypt", Security::SignAndEncrypt),
    ("sign", Security::Sign),
    ("none", Security::None),
    ("SignAndEncrypt", Security::SignAndEncrypt),
];
const POLICIES: [(&str, Policy); 3] = [
    ("Aes128Sha256RsaOaep", Policy::Aes128Sha256RsaOaep),
    ("Basic256Sha256", Policy::Basic256Sha256),
    ("Aes256Sha256RsaPss", Policy::Aes256Sha256RsaPss),
];
const TIMESTAMPS: [(&str, Timestamps); 3] =
    [("auto", Timestamps::Auto), ("source", Timestamps::Source), ("receipt", Timestamps::Receipt)];

/// A server with a mistake is still listed, so that the tags that name it cause no further errors.
pub(super) fn read_all(top: &Table<'_>, files: &mut Files) -> IndexMap<String, Server> {
    let mut servers = IndexMap::<String, Server>::new();
    for item in top.named("servers") {
        let name = item.key();
        super::name(item, name, "a server");
        if let Some(first) = servers.keys().find(|known| known.eq_ignore_ascii_case(name)) {
            item.error(
                format_args!("server `{name}` is already defined, as `{first}`"),
                "rename one of the two",
            );
        }
        servers.extend(item.table().map(|table| (name.to_owned(), server(name, &table, files))));
    }
    servers
}

fn server(name: &str, table: &Table<'_>, files: &mut Files) -> Server {
    Server {
        name: name.to_owned(),
        url: table.require("url", "\"opc.tcp://plc.example:4840\"").and_then(endpoint).unwrap_or_default(),
        standby_url: table.read("standby_url", endpoint),
        security: table.read("security", |item| item.keyword(&SECURITIES)).unwrap_or_default(),
        min_policy: table.read("min_policy", |item| item.keyword(&POLICIES)).unwrap_or_default(),
        login: login(table, files),
        sampling: table.read("sampling", Item::duration).unwrap_or(Duration::from_secs(1)),
        timestamps: table.read("timestamps", |item| item.keyword(&TIMESTAMPS)).unwrap_or_default(),
        trust_ca_file: table.read("trust_ca_file", |item| files.public(item)),
        crl_files: table.read("crl_files", |list| list.each(|item| files.public(item))).unwrap_or_default(),
        reverse_connect: table.read("reverse_connect", super::socket_address),
        heartbeat: table.section("heartbeat", heartbeat),
        backfill: table.read("backfill", Item::boolean).unwrap_or(true),
        alarms: table.read("alarms", Item::boolean).unwrap_or(true),
    }
}

/// Returns the URL as written, with only the scheme in lower case, because some servers compare the text.
fn endpoint(item: Item<'_>) -> Option<String> {
    super::url(item, &["opc.tcp"], "opc.tcp://plc.example:4840")?;
    Some(format!("opc.tcp:{}", item.text()?.split_once(':')?.1))
}

fn login(table: &Table<'_>, files: &mut Files) -> Login {
    let (username, password) = (table.get("username"), table.get("password_file"));
    let certificate = files.identity(table, "user_cert_file", "user_key_file");
    let password_file = password.and_then(|item| files.secret(item));
    match (username, certificate) {
        (Some(item), Some(_)) => {
            item.refuse("a server has one login", "give `username` or `user_cert_file`, not both")
        }
        (Some(item), None) => item.string().map(|username| Login::Password { username, password_file }),
        (None, certificate) => {
            if let Some(item) = password {
                item.error("`password_file` has no `username`", "add the user's name");
            }
            certificate.map(Login::Certificate)
        }
    }
    .unwrap_or_default()
}

fn heartbeat(table: &Table<'_>) -> Option<Heartbeat> {
    let node = table.require("node", "'ns=2;s=Heartbeat'").and_then(|item| match item.verbatim()?.parse() {
        Ok(node) => Some(node),
        Err(cause) => {
            item.refuse(format_args!("`node` is no node id: {cause}"), "write it like 'ns=2;s=Heartbeat'")
        }
    });
    let within = table.require("within", "\"10s\"").and_then(Item::duration);
    Some(Heartbeat { node: node?, within: within? })
}
