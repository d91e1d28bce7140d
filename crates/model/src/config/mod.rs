//! Reads `tagbridge.toml` and `relay.toml` into checked values with resolved paths. Each section has a module here.

mod access;
mod archive;
mod audit;
mod auth;
mod destination;
mod drafts;
mod events;
mod files;
mod history;
mod http;
mod limits;
mod link;
mod relay;
mod servers;
mod survey;
mod systems;
mod template;

use std::path::{Path, PathBuf};

pub use access::Rule;
pub use archive::{Archive, ArchiveLocation, RelayArchive, S3Location};
pub use audit::Audit;
pub use auth::{Auth, OAuth, UserHeader};
pub use destination::{Destination, Partner, Webhook};
pub use drafts::{DraftKind, Drafts};
pub use events::Events;
use files::Files;
pub use history::History;
pub use http::Http;
use indexmap::IndexMap;
pub use limits::Limits;
pub use link::{Broker, Link, LinkKeys, RelayLink};
pub use relay::RelayConfig;
pub use survey::{Role, Survey};
pub use systems::{
    DRAFT_FIELDS, DraftRequests, FindRequest, RecordKind, RecordsRequest, RequestTemplate, StatusRequest,
    System,
};
pub use tagbridge_core::files::{Identity, SecretFile};
pub use tagbridge_core::server::{Heartbeat, Login, Policy, Security, Server, Timestamps};
pub use template::{FieldPath, Template};

use crate::Model;
use crate::toml_file::{Item, Place, Problems, Table, TomlFile, suggest};

/// The appliance's configuration.
#[derive(Clone, Debug)]
pub struct Config {
    /// The file that this was read from.
    pub path: PathBuf,
    pub site: String,
    pub data_dir: PathBuf,
    pub models: PathBuf,
    /// In the order written.
    pub servers: IndexMap<String, Server>,
    /// `[opcua]`: our OPC UA certificate, if the plant supplies it.
    pub opcua: Option<Identity>,
    pub history: History,
    pub link: Option<Link>,
    pub http: Option<Http>,
    pub auth: Auth,
    pub access: Vec<Rule>,
    pub limits: Limits,
    pub audit: Audit,
    pub archive: Archive,
    pub events: Option<Events>,
    pub drafts: Option<Drafts>,
    pub warnings: Problems,
    files: Files,
    /// Asset ids that the configuration names, to be found in the model.
    named_assets: Vec<(Place, String)>,
    named_tools: Vec<(Place, String)>,
}

impl Config {
    /// Reads this one file only: neither the model nor any secret.
    pub fn load(path: &Path) -> Result<Config, Problems> {
        Config::from_source(path, &open(path)?)
    }

    /// Reads `text` as if it were in a file at `path`.
    pub fn from_toml(path: &Path, text: &str) -> Result<Config, Problems> {
        Config::from_source(path, &TomlFile::new(path, text.to_owned()))
    }

    fn from_source(path: &Path, source: &TomlFile) -> Result<Config, Problems> {
        let mut problems = Problems::default();
        let config = source.read(&mut problems, |top| Config::read(path, top));
        Ok(Config { warnings: problems.into_result()?, ..config })
    }

    /// If there was a mistake, the result is incomplete, and must be used only to look for further mistakes.
    fn read(path: &Path, top: &Table<'_>) -> Config {
        let mut files = Files::default();
        let (mut named_assets, mut named_tools) = (Vec::new(), Vec::new());
        let site = top.require("site", "\"plant-a\"").and_then(|item| name(item, item.text()?, "a site"));
        let data_dir = top.require("data_dir", "\"data\"").and_then(Item::path);
        let models = top.require("models", "\"tag-models\"").and_then(Item::path);
        let auth = top.section("auth", |table| Some(Auth::read(table, &mut files))).unwrap_or_default();
        let rules = top.get("access").map(Item::list).unwrap_or_default();
        Config {
            path: path.to_owned(),
            site: site.unwrap_or_default(),
            data_dir: data_dir.unwrap_or_default(),
            models: models.unwrap_or_default(),
            servers: servers::read_all(top, &mut files),
            opcua: top.section("opcua", |table| files.identity(table, "cert_file", "key_file")),
            history: top.section("history", |table| Some(History::read(table))).unwrap_or_default(),
            link: top.section("link", |table| Link::read(table, &mut files)),
            http: top.section("http", |table| Http::read(table, &mut files)),
            auth,
            access: rules
                .into_iter()
                .filter_map(|rule| Rule::read(&rule.table()?, &mut named_assets, &mut named_tools))
                .collect(),
            limits: top.section("limits", |table| Some(Limits::read(table))).unwrap_or_default(),
            audit: top.section("audit", |table| Some(Audit::read(table))).unwrap_or_default(),
            archive: top.section("archive", |table| Some(Archive::read(table))).unwrap_or_default(),
            events: top.section("events", |table| Some(Events::read(table))),
            drafts: top.section("drafts", |table| Some(Drafts::read(table))),
            warnings: Problems::default(),
            files,
            named_assets,
            named_tools,
        }
    }

    /// Loads the model, and checks that it names only configured servers, and has every asset that a rule names.
    pub fn load_model(&self) -> Result<Model, Problems> {
        let servers: Vec<_> = self.servers.keys().map(String::as_str).collect();
        let model = Model::load_with(&self.models, Some(&servers), || crate::Matches::load(&self.data_dir))?;
        let mut problems = Problems::default();
        for (place, id) in self.named_assets.iter().filter(|(_, id)| model.find_asset(id).is_none()) {
            let ids = model.assets().iter().map(|asset| &*asset.id);
            problems.error(place, format_args!("the model has no asset `{id}`"), suggest(id, ids));
        }
        problems.into_result().map(|_| model)
    }

    /// Fails if a certificate, key or secret that the configuration names is not there.
    pub fn check_files(&self) -> Result<(), Problems> {
        self.files.check()
    }

    /// Fails if an access rule names anything but these tools and permissions.
    pub fn check_tools(&self, known: &[&str]) -> Result<(), Problems> {
        let mut problems = Problems::default();
        for (place, tool) in self.named_tools.iter().filter(|(_, tool)| !known.contains(&tool.as_str())) {
            problems.error(
                place,
                format_args!("there is no tool `{tool}`"),
                suggest(tool, known.iter().copied()),
            );
        }
        problems.into_result().map(drop)
    }
}

/// Opens the file by its absolute path, so that the paths in it do not depend on the working directory.
fn open(path: &Path) -> Result<TomlFile, Problems> {
    TomlFile::open(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
}

pub const NAME_RULE: &str =
    "use up to 64 letters, digits, `-`, `_` and `.`, beginning with a letter or digit";

/// Whether a name is safe in a topic, a URL and a file name.
pub fn is_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed)
}

/// Checks a name with [`is_name`]. `of` says what it names, as in "a site".
fn name(item: Item<'_>, name: &str, of: &str) -> Option<String> {
    if is_name(name) {
        return Some(name.to_owned());
    }
    item.refuse(format_args!("`{name}` cannot name {of}"), NAME_RULE)
}

/// Reads a URL, which must have a host, one of these schemes, and no password.
fn url(item: Item<'_>, schemes: &[&str], example: &str) -> Option<url::Url> {
    let key = item.key();
    match url::Url::parse(item.text()?) {
        Ok(url) if url.password().is_some() => item.refuse(
            format_args!("`{key}` holds a password"),
            "take it out of the URL: secrets live in files of their own",
        ),
        Ok(url) if schemes.contains(&url.scheme()) && url.host_str().is_some_and(|host| !host.is_empty()) => {
            Some(url)
        }
        _ => item.refuse(
            format_args!("`{key}` must be a URL that begins with {}://", schemes.join(":// or ")),
            format_args!("write it like {key} = \"{example}\""),
        ),
    }
}

/// Whether the URL's host is this machine.
pub fn is_loopback(url: &url::Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

/// Whether nobody else can read or change HTTP traffic to this URL.
pub fn is_protected(url: &url::Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Reads the URL of a destination for HTTP requests. It must be https, unless it is on loopback.
fn protected_url(item: Item<'_>, example: &str) -> Option<url::Url> {
    let found = url(item, &["https", "http"], example)?;
    if is_protected(&found) {
        return Some(found);
    }
    item.refuse("http:// has no TLS, so it is for a loopback address only", "use https://")
}

fn header_name(item: Item<'_>) -> Option<::http::HeaderName> {
    let name = item.text()?;
    let refuse = || item.refuse(format_args!("`{name}` cannot name a header"), "use letters, digits and `-`");
    name.parse().ok().or_else(refuse)
}

fn socket_address(item: Item<'_>) -> Option<std::net::SocketAddr> {
    let text = item.text()?.to_lowercase().replacen("localhost:", "127.0.0.1:", 1);
    text.parse().ok().or_else(|| {
        let key = item.key();
        item.refuse(
            format_args!("`{key}` must be an IP address and a port"),
            format_args!("write it like {key} = \"127.0.0.1:8787\""),
        )
    })
}
