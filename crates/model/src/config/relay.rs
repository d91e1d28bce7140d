//! Reads `relay.toml`, the configuration of a relay.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::{Auth, Files, Http, LinkKeys, Partner, RelayArchive, RelayLink, System, Webhook};
use crate::toml_file::{Item, Problems, Table, TomlFile};

#[derive(Clone, Debug)]
pub struct RelayConfig {
    /// The file that this was read from.
    pub path: PathBuf,
    pub http: Http,
    pub link: RelayLink,
    pub sites: IndexMap<String, LinkKeys>,
    pub auth: Auth,
    pub archive: Option<RelayArchive>,
    pub webhook: Option<Webhook>,
    /// The `[systems.NAME]` sections, and `[cmms]` if there is one.
    pub systems: Vec<System>,
    /// The agents that `ask_partner` may ask.
    pub partners: Vec<Partner>,
    pub warnings: Problems,
    pub(super) files: Files,
}

impl RelayConfig {
    /// Reads this one file only, and no secret.
    pub fn load(path: &Path) -> Result<RelayConfig, Problems> {
        RelayConfig::from_source(path, &super::open(path)?)
    }

    /// Reads `text` as if it were in a file at `path`.
    pub fn from_toml(path: &Path, text: &str) -> Result<RelayConfig, Problems> {
        RelayConfig::from_source(path, &TomlFile::new(path, text.to_owned()))
    }

    fn from_source(path: &Path, source: &TomlFile) -> Result<RelayConfig, Problems> {
        let mut problems = Problems::default();
        match source.read(&mut problems, |top| RelayConfig::read(path, top)) {
            Some(config) => Ok(RelayConfig { warnings: problems.into_result()?, ..config }),
            None => Err(problems),
        }
    }

    pub(super) fn read(path: &Path, top: &Table<'_>) -> Option<RelayConfig> {
        let mut files = Files::default();
        let section = |key, example| top.require(key, example).and_then(Item::table);
        let http = section("http", "{ listen = \"127.0.0.1:8080\" }")
            .and_then(|table| Http::read(&table, &mut files));
        let link = section("link", "{ broker = \"mqtts://broker.example.com:8883\" }")
            .and_then(|table| RelayLink::read(&table, &mut files));
        let site = |item: Item<'_>| {
            super::name(item, item.key(), "a site").zip(LinkKeys::read(&item.table()?, &mut files))
        };
        let sites = top.require("sites", "{ plant-a = { key_file = \"link.key\" } }").map(Item::entries);
        let sites: IndexMap<String, LinkKeys> = sites.into_iter().flatten().filter_map(site).collect();
        let auth = top.section("auth", |table| Some(Auth::read(table, &mut files))).unwrap_or_default();
        let webhook = top.section("webhook", |table| Webhook::read(table, &mut files));
        let systems = System::read_all(top, &mut files, &Vec::from_iter(sites.keys().map(String::as_str)));
        let partners =
            top.named("partners").into_iter().filter_map(|item| Partner::read(item, &mut files)).collect();
        let archive = top.section("archive", |table| RelayArchive::read(table, &mut files));
        let warnings = Problems::default();
        Some(RelayConfig {
            path: path.to_owned(),
            http: http?,
            link: link?,
            sites,
            auth,
            archive,
            webhook,
            systems,
            partners,
            warnings,
            files,
        })
    }

    /// Fails if a certificate, key or secret that the configuration names is not there.
    pub fn check_files(&self) -> Result<(), Problems> {
        self.files.check()
    }
}
