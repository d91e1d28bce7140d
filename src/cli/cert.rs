//! `tagbridge cert`: shows, trusts and renews OPC UA certificates.

use std::io;
use std::process::ExitCode;

use tagbridge_collect::certificates::{CertificateFacts, Fingerprint, Overview, OwnCertificate, Trust};

use super::ConfigFile;
use super::output::{self, say};
use crate::service::ask;
use crate::service::commands::cert;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show our certificate, and the one that each server presents
    Show(Options),
    /// Trust a server's certificate, in place of the one trusted so far
    Trust {
        /// Its name in the configuration
        server: String,
        /// The certificate's SHA-256, which you have compared with what the server itself shows
        #[arg(long, value_name = "SHA256")]
        fingerprint: Fingerprint,
        #[command(flatten)]
        options: Options,
    },
    /// Replace our certificate and key. Collection stops until each server trusts the new one
    Renew(Options),
}

#[derive(clap::Args)]
struct Options {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigFile,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Show(options) => {
            let overview = ask(&options.config.load()?, cert::Show)?;
            if options.json { output::json(&overview) } else { print_overview(&overview) }?;
        }
        Command::Trust { server, fingerprint, options } => {
            let command = cert::Trust { server: server.clone(), fingerprint: fingerprint.clone() };
            let seen = ask(&options.config.load()?, command)?;
            if options.json {
                output::json(
                    &serde_json::json!({ "server": server, "sha256": fingerprint, "certificate": seen }),
                )?;
            } else if let Some(facts) = seen {
                say!("Server {server} is now trusted with this certificate")?;
                print_facts(&facts)?;
            } else {
                say!(
                    "Server {server} cannot be reached just now. It will be trusted if it presents SHA-256 {fingerprint}"
                )?;
            }
        }
        Command::Renew(options) => {
            let own = ask(&options.config.load()?, cert::Renew)?;
            if options.json {
                output::json(&own)?;
            } else {
                print_own(&own)?;
                say!("Each server must now be told to trust it")?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_overview(overview: &Overview) -> io::Result<()> {
    print_own(&overview.own)?;
    for server in &overview.servers {
        let trust = match (server.trust, &server.certificate) {
            (Some(Trust::Pinned), _) => "trusted by its fingerprint",
            (Some(Trust::Authority), _) => "trusted by the plant's authority",
            (None, Some(_)) => "NOT TRUSTED",
            (None, None) => "not seen",
        };
        say!()?;
        say!("Server {} at {}: {trust}", server.server, server.url)?;
        server.certificate.iter().try_for_each(print_facts)?;
        if server.trust.is_none() {
            server.pinned.iter().try_for_each(|pin| say!("  pinned   {pin}"))?;
        }
        server.problem.iter().try_for_each(|problem| say!("  → {problem}"))?;
    }
    Ok(())
}

fn print_own(own: &OwnCertificate) -> io::Result<()> {
    say!("Our certificate: {}", own.file.display())?;
    print_facts(&own.facts)
}

pub(super) fn print_facts(facts: &CertificateFacts) -> io::Result<()> {
    let day = |moment: jiff::Timestamp| moment.strftime("%Y-%m-%d").to_string();
    let rows = [
        ("subject", facts.subject.clone()),
        ("issuer", if facts.issuer == facts.subject { "itself".into() } else { facts.issuer.clone() }),
        ("URI", facts.application_uri.clone().unwrap_or_default()),
        ("hosts", facts.hosts.join(", ")),
        ("valid", format!("{} to {}", day(facts.not_before), day(facts.not_after))),
        ("SHA-256", facts.sha256.to_string()),
        ("SHA-1", facts.sha1.clone()),
    ];
    rows.iter().try_for_each(|(label, text)| say!("  {label:<8} {text}"))
}
