//! `tagbridge model`: import, export, verify and compare tag models.

pub mod import;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tagbridge_import::tag_models::{self, InstrumentList};
use tagbridge_model::Model;

use super::output::{self, say};
use super::{ConfigFile, files};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make or update a model from instrument lists and controllers' exports; needs no configuration
    Import(Box<import::Args>),
    /// Write the model as an instrument list, which imports back unchanged
    Export {
        /// The model's folder [default: the configuration's]
        #[arg(long, value_name = "DIR")]
        models: Option<PathBuf>,
        /// A .xlsx or .csv file [default: CSV on stdout]
        #[arg(long, short, value_name = "FILE", alias = "output")]
        out: Option<PathBuf>,
    },
    /// Compare the model with its live servers, or with a NodeSet file
    Verify(verify::Args),
    /// Say what a change of model means for tags, limits, history and tools
    Diff {
        /// The folder or file of the model as it is
        old: PathBuf,
        /// The folder or file of the model as it will be
        new: PathBuf,
        /// Exit with status 1 if they differ
        #[arg(long)]
        exit_code: bool,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the JSON Schema of model files, for editors
    Schema,
}

fn load(models: Option<&PathBuf>, config: &ConfigFile) -> Result<Model> {
    Ok(match models {
        Some(folder) => Model::load(folder)?,
        None => Model::load(&config.load()?.models)?,
    })
}

pub fn run(Args { config, action }: Args) -> Result<ExitCode> {
    match action {
        Action::Import(args) => return import::run(*args),
        Action::Verify(args) => return verify::run(&args, &config),
        Action::Export { models, out } => {
            let list = InstrumentList::of(&load(models.as_ref(), &config)?);
            let is_workbook = out
                .as_ref()
                .and_then(|out| out.extension())
                .is_some_and(|extension| extension.eq_ignore_ascii_case("xlsx"));
            files::write_to(out.as_deref(), |file| {
                if is_workbook { list.write_workbook(file) } else { list.write_csv(file) }
            })?;
            if let Some(out) = out {
                say!("Wrote {} rows to {}.", list.rows(), out.display())?;
            }
        }
        Action::Diff { old, new, exit_code, json } => {
            let changes = tag_models::diff(&Model::load(&old)?, &Model::load(&new)?);
            if json {
                output::json(&serde_json::json!({ "changes": changes }))?;
            } else {
                print_changes(&changes)?;
            }
            return Ok(output::exit_code(changes.is_empty() || !exit_code));
        }
        Action::Schema => output::lines(&serde_json::to_string_pretty(&tagbridge_model::schema())?)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_changes(changes: &[tag_models::Change]) -> std::io::Result<()> {
    if changes.is_empty() {
        return say!("No changes.");
    }
    for group in changes.chunk_by(|a, b| a.change == b.change) {
        say!("{} ({})", group[0].heading(), group.len())?;
        for change in group {
            let subject: Vec<_> = change.asset_id.iter().chain(&change.tag).map(String::as_str).collect();
            say!("  {}{}{}", subject.join(" "), if subject.is_empty() { "" } else { "  " }, change.detail)?;
        }
    }
    Ok(())
}
