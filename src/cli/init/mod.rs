//! `tagbridge init`: writes the configuration, model and keys for a first site.

mod args;
mod contents;
mod server;
mod writing;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
pub use args::Args;
use tagbridge_import::tag_models::Imported;

use super::{model, output, usage_error};

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let dir = std::path::absolute(&args.dir).context("cannot tell where that folder is")?;
    let dir: PathBuf = dir.components().collect();
    let name = dir.to_str().filter(|name| !name.contains(char::is_control));
    let name = name.context("Mosquitto's configuration cannot name that folder. Choose a plainer name")?;
    ensure!(!dir.exists() || dir.is_dir(), "{name} is not a folder");

    let broker_user = writing::broker_user(&dir)?;
    let files = contents::files(&args, name, &broker_user.name)?;
    match &args.server.url {
        Some(url) => {
            let imported =
                write_from_server(&args, url, &dir, dir.join(args.data_dir(name)?), files, &broker_user)?;
            model::import::report(&imported, false, false)?;
        }
        None if args.server.patterns.selection().is_everything() => {
            writing::write_all(&dir, &files, &broker_user)?
        }
        None => return Err(usage_error("--include and --exclude need --url")),
    }
    output::lines(&next_steps(&args, name))?;
    if broker_user.uid.is_root() {
        output::lines(
            "\nMosquitto is set to stay root, as no `mosquitto` account can reach this folder. For lasting use, \
             give broker/ to that account and change `user` in mosquitto.conf.",
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Our certificate is kept even if this fails, so that the server can be told to trust it before the next attempt.
fn write_from_server(
    args: &Args,
    url: &str,
    dir: &Path,
    data_dir: PathBuf,
    mut files: Vec<writing::File>,
    broker_user: &writing::Account,
) -> anyhow::Result<Imported> {
    writing::ensure_absent(dir, &files)?;
    let is_data_inside = data_dir.starts_with(dir);
    let trial = server::TrialConnection::prepare(&args.server, url, &args.site, data_dir)?;
    let outcome = trial.draft(args.zone.clone()).and_then(|(drafted, imported)| {
        files.extend(drafted);
        writing::write_all(dir, &files, broker_user).map(|()| imported)
    });
    if is_data_inside && trial.has_certificates() {
        writing::create_public_folder(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    }
    let kept = trial.keep_certificates();
    outcome.and_then(|imported| kept.map(|()| imported))
}

fn next_steps(args: &Args, folder: &str) -> String {
    let Args { site, relay_port, .. } = args;
    let first = match args.server.url {
        Some(_) => "Start collecting, and ask from a second terminal. In that folder:",
        None => {
            "Name your OPC UA server in tagbridge.toml and your tags in tag-models/. Then, in that folder:"
        }
    };
    let commands = match args.has_link() {
        true => {
            "  tagbridge check --config tagbridge.toml
  mosquitto -c mosquitto.conf
  tagbridge relay --config relay.toml
  tagbridge run --config tagbridge.toml
  tagbridge doctor --config tagbridge.toml"
        }
        false => {
            "  tagbridge run --config tagbridge.toml
  tagbridge call get_current_values --config tagbridge.toml

Nothing leaves this computer yet. To connect a gateway, add the link and start the broker and the relay:

  cat link.toml >> tagbridge.toml
  mosquitto -c mosquitto.conf
  tagbridge relay --config relay.toml"
        }
    };
    format!(
        "Wrote the site {site} to {folder}:

  the appliance   tagbridge.toml, tag-models/, secrets/, site.crt, ca.crt
  the relay       relay.toml, relay-secrets/, relay.crt, ca.crt
  the broker      mosquitto.conf, broker/, ca.crt
  none of them    authority/ca.key signs certificates for further sites: keep it offline

{first}

{commands}

Give the gateway http://127.0.0.1:{relay_port}/sites/{site}/mcp and the bearer token in relay-secrets/gateway.token."
    )
}
