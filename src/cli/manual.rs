//! `tagbridge manual`: writes man pages and shell completions.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap_complete::Shell;

/// Where each shell looks, below /usr/share.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Zsh, "zsh/vendor-completions"),
    (Shell::Fish, "fish/vendor_completions.d"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write below, laid out like /usr/share
    #[arg(value_name = "DIR")]
    share: PathBuf,
}

pub fn run(Args { share }: Args) -> anyhow::Result<ExitCode> {
    write(&share).with_context(|| format!("cannot write below {}", share.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn write(share: &Path) -> std::io::Result<()> {
    let folder = |name: &str| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(super::command(), folder("man/man1")?)?;
    for (shell, name) in COMPLETIONS {
        clap_complete::generate_to(shell, &mut super::command(), "tagbridge", folder(name)?)?;
    }
    Ok(())
}
