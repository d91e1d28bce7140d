//! `tagbridge run`: runs the appliance's service.

use std::process::ExitCode;

use super::ConfigFile;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    crate::service::run(&args.config.path, |_, _| {})?;
    Ok(ExitCode::SUCCESS)
}
