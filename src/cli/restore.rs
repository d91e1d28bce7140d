//! `tagbridge restore`: a backup into the data folder.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use bytesize::ByteSize;

use super::ConfigFile;
use super::output::{self, say};
use crate::service::backup::restore;

#[derive(clap::Args)]
pub struct Args {
    /// A file that `tagbridge backup` wrote; `-` is stdin
    file: PathBuf,
    /// Go ahead although the data folder holds data, which is then moved into its folder `replaced`
    #[arg(long)]
    replace: bool,
    /// Print what was restored as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigFile,
}

pub fn run(Args { file, replace, json, config }: Args) -> anyhow::Result<ExitCode> {
    let config = config.load()?;
    let input: Box<dyn Read> = if file.as_os_str() == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(&file).with_context(|| format!("cannot read {}", file.display()))?)
    };
    let (contents, aside) = restore(BufReader::with_capacity(256 << 10, input), &config, replace)?;
    let (site, made_at) = (&contents.label.site, contents.label.made_at);
    if *site != config.site {
        tracing::warn!("the backup is of site {site:?}, and this is {:?}", config.site);
    }
    if json {
        output::json(&contents)?;
        return Ok(ExitCode::SUCCESS);
    }
    say!("Restored {} files, {}, of {site} as of {made_at:.0}", contents.files, ByteSize(contents.bytes))?;
    if let Some(aside) = aside {
        say!("What was there before is in {}. Delete it when you no longer need it.", aside.display())?;
    }
    Ok(ExitCode::SUCCESS)
}
