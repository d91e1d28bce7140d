//! `tagbridge doctor`: checks the servers, the link, the disk and the clock.

use std::process::ExitCode;

use super::{ConfigFile, output};
use crate::service::commands::status::Doctor;

#[derive(clap::Args)]
#[command(after_help = "While the service runs, the trials run inside it, with its sandbox and credentials.")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigFile,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let findings = crate::service::ask(&args.config.load()?, Doctor)?;
    Ok(output::diagnostics(findings, args.json)?)
}
