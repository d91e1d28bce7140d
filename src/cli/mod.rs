//! The command line. Each command has a module that parses its options and prints its result.

mod audit;
mod backup;
mod browse;
mod call;
mod cert;
mod check;
mod crawl;
mod demo;
mod doctor;
mod drafts;
mod files;
mod history;
mod init;
mod log_writer;
mod logging;
mod manual;
mod model;
pub mod output;
mod relay;
mod restore;
mod result_tables;
mod run;
mod simulate;
mod status;
mod stdio;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tagbridge_core::text::printable;
use tagbridge_model::config::Config;
use tagbridge_model::toml_file::Problems;

/// The exit status `EX_CONFIG`. systemd does not restart the service after it, because that would not help.
const BAD_CONFIGURATION: u8 = 78;

/// Read-only bridge from OPC UA servers to AI agents, over MCP
#[derive(Parser)]
#[command(name = "tagbridge", version, after_help = "New here? Try: tagbridge demo")]
enum Command {
    /// Try it on a simulated plant with a week of history
    Demo(demo::Args),
    /// Write the configuration, model and keys for a first site
    Init(init::Args),
    /// Validate the configuration and the tag model, offline
    Check(check::Args),
    /// Run the appliance: collect, store and answer
    Run(run::Args),
    /// Run the gateway's end of the link
    Relay(relay::Args),
    /// Call a tool as an agent would
    Call(call::Args),
    /// Serve the tools over MCP on stdin and stdout
    Stdio(stdio::Args),
    /// Show servers, link, tags, disk and certificates
    Status(status::Args),
    /// Try every server, the link, the disk and the clock, and say what to fix
    Doctor(doctor::Args),
    /// List or search a server's address space
    Browse(browse::Args),
    /// Import, export, verify and compare tag models
    Model(model::Args),
    /// Show, trust and renew OPC UA certificates
    Cert(cert::Args),
    /// Import, export and check stored history
    History(history::Args),
    /// Copy the data folder to one file, while running or not
    Backup(backup::Args),
    /// Put a backup onto a new computer
    Restore(restore::Args),
    /// Search and verify the audit log
    Audit(audit::Args),
    /// List and discard drafts for other systems, and report how they fared
    Drafts(drafts::Args),
    /// Serve a tag model as an OPC UA server
    Simulate(simulate::Args),
    /// Write man pages and shell completions
    Manual(manual::Args),
}

#[derive(clap::Args)]
pub struct ConfigFile {
    /// The configuration file
    #[arg(
        long = "config",
        id = "config",
        global = true,
        value_name = "FILE",
        env = "TAGBRIDGE_CONFIG",
        default_value = "/etc/tagbridge/tagbridge.toml"
    )]
    pub path: PathBuf,
}

impl ConfigFile {
    pub fn load(&self) -> Result<Config, Problems> {
        Config::load(&self.path)
    }
}

/// Every command and option, for man pages and the manual's reference.
pub fn command() -> clap::Command {
    <Command as clap::CommandFactory>::command()
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    let is_service = matches!(command, Command::Run(_) | Command::Relay(_) | Command::Simulate(_));
    logging::start(is_service, is_service || matches!(command, Command::Demo(_) | Command::Stdio(_)));
    let outcome = match command {
        Command::Audit(args) => audit::run(args),
        Command::Backup(args) => backup::run(args),
        Command::Browse(args) => browse::run(args),
        Command::Call(args) => call::run(args),
        Command::Cert(args) => cert::run(args),
        Command::Check(args) => check::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Drafts(args) => drafts::run(args),
        Command::History(args) => history::run(args),
        Command::Init(args) => init::run(args),
        Command::Manual(args) => manual::run(args),
        Command::Model(args) => model::run(args),
        Command::Relay(args) => relay::run(args),
        Command::Restore(args) => restore::run(args),
        Command::Run(args) => run::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Status(args) => status::run(args),
        Command::Stdio(args) => stdio::run(args),
    };
    outcome.unwrap_or_else(|error| report(&error))
}

fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    }
    if error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let is_configuration = error.chain().any(|cause| cause.is::<Problems>());
    let message = if is_configuration { format!("{error:#}") } else { format!("error: {error:#}") };
    for line in message.lines() {
        eprintln!("{}", printable(line));
    }
    if is_configuration { ExitCode::from(BAD_CONFIGURATION) } else { ExitCode::FAILURE }
}

/// A mistake in the command line that only the command itself can see. It exits with status 2.
pub fn usage_error(message: impl std::fmt::Display) -> anyhow::Error {
    clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("{}\n", printable(&message.to_string())))
        .into()
}
