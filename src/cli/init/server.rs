//! `init --url`: connects to the plant's server, trusts its certificate, and drafts the model from its nodes.
//!
//! All of it happens in a temporary folder, so that a failure leaves no half-written site.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use tagbridge_collect::Explorer;
use tagbridge_collect::certificates::{self, Fingerprint};
use tagbridge_core::clock::Clock;
use tagbridge_core::health::Problem;
use tagbridge_import::tag_models::{self, CrawlOptions, Destination, Imported};
use tagbridge_model::config::{self, Config, Login, Security};
use tagbridge_opcua::state_files;
use tempfile::TempDir;

use super::writing::{File, ReadableBy};
use crate::cli::cert::print_facts;
use crate::cli::model::import::Patterns;
use crate::cli::output::say;
use crate::service::Folder;

const MAX_NODES: usize = 1_000_000;
const MAX_PASSWORD_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
#[group(id = "server_options")]
pub(super) struct Options {
    /// Browse this OPC UA server, and draft the tag model from its nodes
    #[arg(long, value_name = "URL")]
    pub url: Option<String>,
    /// The server's name in the configuration
    #[arg(long = "server", value_name = "NAME", default_value = "plc", value_parser = name, requires = "url")]
    server_name: String,
    /// How the channel to the server is secured
    #[arg(long, value_name = "MODE", default_value = "sign-and-encrypt", requires = "url",
        value_parser = ["sign-and-encrypt", "sign", "none"])]
    security: String,
    /// Log in as this user, and not anonymously
    #[arg(long, value_name = "NAME", requires = "url")]
    username: Option<String>,
    /// A file with that user's password. It is copied into secrets/
    #[arg(long, value_name = "FILE", requires = "username")]
    password_file: Option<PathBuf>,
    /// The SHA-256 of the server's certificate [default: show the certificate, and ask]
    #[arg(long, value_name = "SHA256", requires = "url")]
    fingerprint: Option<Fingerprint>,
    #[command(flatten)]
    pub patterns: Patterns,
}

pub(super) fn name(name: &str) -> Result<String, &'static str> {
    config::is_name(name).then(|| name.to_owned()).ok_or(config::NAME_RULE)
}

impl Options {
    fn password_name(&self) -> String {
        format!("secrets/{}.password", self.server_name)
    }

    /// The server's table of the configuration.
    pub fn table(&self, url: &str) -> String {
        let line = |key: &str, value: &str| format!("{key} = {}\n", toml::Value::from(value));
        let lines = [
            Some(line("url", url)),
            (self.security != "sign-and-encrypt").then(|| line("security", &self.security)),
            self.username.as_ref().map(|name| line("username", name)),
            self.password_file.as_ref().map(|_| line("password_file", &self.password_name())),
        ];
        let name = &self.server_name;
        let key = if name.contains('.') { format!("\"{name}\"") } else { name.clone() };
        format!("[servers.{key}]\n{}", lines.into_iter().flatten().collect::<String>())
    }
}

/// A first connection to the server, with a configuration and a data folder that are temporary.
pub(super) struct TrialConnection<'a> {
    options: &'a Options,
    folder: TempDir,
    config: Config,
    /// The site's real data folder.
    data_dir: PathBuf,
    password: Option<String>,
}

impl<'a> TrialConnection<'a> {
    pub fn prepare(
        options: &'a Options,
        url: &str,
        site: &str,
        data_dir: PathBuf,
    ) -> Result<TrialConnection<'a>> {
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        let text = format!(
            "site = \"{site}\"\ndata_dir = \"data\"\nmodels = \"tag-models\"\n{}",
            options.table(url)
        );
        let config = Config::from_toml(&folder.path().join("tagbridge.toml"), &text).map_err(|problems| {
            let said = problems.listed().iter().map(|it| format!("{}; {}", it.message, it.remedy()));
            crate::cli::usage_error(said.collect::<Vec<_>>().join("\n"))
        })?;
        let read = |path: &PathBuf| {
            tagbridge_core::files::read_utf8(path, MAX_PASSWORD_BYTES)
                .with_context(|| format!("cannot read {}", path.display()))
        };
        let password = options.password_file.as_ref().map(read).transpose()?;
        if let Some(password) = &password {
            state_files::replace(&folder.path().join(options.password_name()), password.as_bytes())?;
        }
        let trial = TrialConnection { options, folder, config, data_dir, password };
        // The server may already have been told to trust the certificate of an earlier attempt.
        for (name, bytes) in trial.certificate_files(&trial.data_dir) {
            state_files::replace(&state_files::folder(&trial.config.data_dir).join(name), &bytes)?;
        }
        Ok(trial)
    }

    /// Returns those files of our certificate and the server's pinned fingerprint that exist in `data_dir`.
    fn certificate_files(&self, data_dir: &Path) -> Vec<(String, Vec<u8>)> {
        let names = [
            "identity.pem".into(),
            "certificate.der".into(),
            format!("servers/{}/trust.json", self.options.server_name),
        ];
        let read = |name: String| {
            Some((name.clone(), std::fs::read(state_files::folder(data_dir).join(name)).ok()?))
        };
        names.into_iter().filter_map(read).collect()
    }

    pub fn has_certificates(&self) -> bool {
        !self.certificate_files(&self.config.data_dir).is_empty()
    }

    /// Browses the server and drafts the model. Returns the model's files and the password file, with the import's
    /// report.
    pub fn draft(&self, zone: Option<TimeZone>) -> Result<(Vec<File>, Imported)> {
        let (server, selection) = (&self.options.server_name, self.options.patterns.selection());
        let crawl_options =
            CrawlOptions { selection: selection.clone(), ..CrawlOptions::everything(MAX_NODES) };
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let space = runtime.block_on(async {
            self.trust().await?;
            let explorer =
                Explorer::connect(&self.config, server, None).await.map_err(|it| self.explain(&it))?;
            let space = tag_models::crawl(&explorer, None, &crawl_options).await;
            explorer.close().await;
            space.map_err(|problem| self.explain(&problem))
        })?;
        let space = space.context("the server has no Objects folder")?;
        ensure!(!space.cut_short, "the server has more than {MAX_NODES} nodes; choose some with --include");
        let folder = self.config.models.clone();
        let to =
            Destination { folder, zone, server: Some(server.clone()), selection, ..Destination::default() };
        let imported = tag_models::import_space(&space, &to)?;

        let mut files = Vec::new();
        for entry in std::fs::read_dir(&to.folder)? {
            let entry = entry?;
            let (name, text) =
                (Path::new("tag-models").join(entry.file_name()), std::fs::read_to_string(entry.path())?);
            files.push(File { name, readable_by: ReadableBy::Everyone, text });
        }
        let name = PathBuf::from(self.options.password_name());
        files.extend(self.password.clone().map(|text| File { name, readable_by: ReadableBy::Owner, text }));
        Ok((files, imported))
    }

    /// Adapts a problem's remedy to `init`. The remedy names the temporary folder and configuration keys, neither of
    /// which the user has seen.
    fn explain(&self, problem: &Problem) -> anyhow::Error {
        let (temporary, real) =
            (self.config.data_dir.display().to_string(), self.data_dir.display().to_string());
        let remedy = problem.remedy.replace(&temporary, &real);
        anyhow!(
            "{}\n{remedy}\nNo site was written. Run init again afterwards; --security, --username and \
             --password-file stand for the configuration's keys",
            problem.detail
        )
    }

    async fn trust(&self) -> Result<()> {
        let (name, clock) = (&self.options.server_name, Clock::system());
        let server = &self.config.servers[name];
        if server.security == Security::None && server.login == Login::Anonymous {
            return Ok(());
        }
        let overview =
            certificates::show(&self.config, &clock, None).await.map_err(|it| self.explain(&it))?;
        // A server that cannot be reached or has no certificate is reported when the session is opened.
        let Some((facts, trust)) =
            overview.servers.into_iter().find_map(|it| Some((it.certificate?, it.trust)))
        else {
            return Ok(());
        };
        let fingerprint = match &self.options.fingerprint {
            Some(given) => given.clone(),
            None if trust.is_some() => return Ok(()),
            None => {
                say!("The server presents this certificate:")?;
                print_facts(&facts)?;
                if !io::stdin().is_terminal() {
                    bail!(
                        "the server's certificate is not trusted yet. Compare its SHA-256 with what the server \
                         itself shows, and run init again with --fingerprint {}",
                        facts.sha256
                    );
                }
                say!("Does the server itself show the same SHA-256? Type yes to trust it.")?;
                let mut answer = String::new();
                io::stdin().read_line(&mut answer)?;
                ensure!(
                    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
                    "the server was not trusted"
                );
                facts.sha256
            }
        };
        certificates::trust(&self.config, name, fingerprint, &clock, None).await.map(drop)
    }

    /// Moves our certificate and the server's pinned fingerprint to the real data folder. Call this last, because a
    /// process that runs as root switches to that folder's owner here.
    pub fn keep_certificates(self) -> Result<()> {
        let files = self.certificate_files(&self.config.data_dir);
        drop(self.folder);
        if files.is_empty() {
            return Ok(());
        }
        let mut folder = Folder::open(&self.data_dir)?;
        folder.lock_for_service()?;
        files.iter().try_for_each(|(name, bytes)| {
            let path = state_files::folder(&self.data_dir).join(name);
            state_files::replace(&path, bytes).with_context(|| format!("cannot write {}", path.display()))
        })
    }
}
