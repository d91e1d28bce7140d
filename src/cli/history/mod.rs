//! `tagbridge history`: import, export and check what is stored.

mod import;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use jiff::tz::TimeZone;
use serde_json::json;
use tagbridge_history::ImportRecord;
use tagbridge_import::history_files::ExportFormat;
use tagbridge_model::config::Config;

use super::output::{self, say};
use super::{ConfigFile, files};
use crate::service::{self, commands};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Fill time that has no data from a CSV or xlsx file: all of it, or none
    Import(import::Args),
    /// List the imports, oldest first
    Imports {
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove all that one import stored
    Undo {
        /// The import's id, as `history imports` lists it
        id: u64,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Write history as CSV or Parquet: time, asset_id, tag, value, quality
    Export(Export),
    /// Bring back what a clock correction has set aside, into time that has no data
    PutBack {
        /// How far to move it, such as -2h; 0s if its times were right
        #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = signed_millis)]
        by: i64,
    },
    /// Verify every checksum in the store
    Check {
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
struct Export {
    /// This asset and all below it [default: the whole plant]
    #[arg(long, value_name = "ID")]
    asset: Option<String>,
    /// Only tags of this name; may be repeated
    #[arg(long = "tag", value_name = "NAME")]
    tags: Vec<String>,
    /// RFC 3339, plant time with no offset, or such as -8h
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    start: String,
    /// Not included
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, default_value = "now")]
    end: String,
    /// [default: parquet if the file's name ends in .parquet, else csv]
    #[arg(long, value_parser = ["csv", "parquet"], ignore_case = true)]
    format: Option<String>,
    /// Write here and not to stdout. CSV is marked as UTF-8 for Excel
    #[arg(long, short, value_name = "FILE", alias = "output")]
    out: Option<PathBuf>,
}

fn signed_millis(text: &str) -> Result<i64, &'static str> {
    let (sign, length) = text.strip_prefix('-').map_or((1, text), |length| (-1, length));
    let length =
        tagbridge_model::toml_file::parse_duration(length).ok_or("write a duration such as -2h or 14d")?;
    Ok(sign * length.as_millis() as i64)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = args.config.load()?;
    match args.action {
        Action::Import(args) => import::run(&config, args),
        Action::Imports { json } => list_imports(&config, json),
        Action::Undo { id, json } => undo(&config, id, json),
        Action::Export(Export { asset, tags, start, end, format, out }) => {
            let named = format.or_else(|| Some(out.as_ref()?.extension()?.to_str()?.to_owned()));
            let is_parquet = named.is_some_and(|name| name.eq_ignore_ascii_case("parquet"));
            anyhow::ensure!(
                !(is_parquet && out.is_none() && io::stdout().is_terminal()),
                "Parquet is not text, so it is not written to a terminal; give --out FILE"
            );
            let format = if is_parquet { ExportFormat::Parquet } else { ExportFormat::Csv };
            let marked = out.is_some() && !is_parquet;
            let command = commands::history_files::Export { asset, tags, start, end, format, marked };
            let exported = files::write_to(out.as_deref(), |file| {
                service::send(&config, command, &mut io::empty(), file)
            })?;
            if let Some(out) = out {
                say!("Wrote {} rows to {}.", exported.rows, out.display())?;
            }
            Ok(ExitCode::SUCCESS)
        }
        Action::PutBack { by } => {
            let outcome = service::ask(&config, commands::storage::PutBack { by_millis: by })?;
            Ok(output::diagnostics(outcome, false)?)
        }
        Action::Check { json } => {
            Ok(output::diagnostics(service::ask(&config, commands::storage::Check)?, json)?)
        }
    }
}

fn import_json(import: &ImportRecord, zone: &TimeZone) -> serde_json::Value {
    json!({
        "id": import.id,
        "file": import.file,
        "time": import.time.in_zone(zone),
        "samples": import.samples,
        "tags": import.tags,
        "start": import.window.start().in_zone(zone),
        "end": import.window.end().in_zone(zone),
    })
}

fn list_imports(config: &Config, as_json: bool) -> Result<ExitCode> {
    let (model, imports) =
        (config.load_model()?, service::ask(config, commands::history_files::ListImports)?);
    let not_undone = imports.iter().filter(|import| import.undone_at.is_none());
    let rows: Vec<_> = not_undone.map(|import| import_json(import, model.zone())).collect();
    if as_json {
        output::json(&json!({ "imports": rows }))?;
    } else if rows.is_empty() {
        say!("There are no imports.")?;
    } else {
        let header = ["id", "time", "samples", "tags", "start", "end", "file"];
        let cell =
            |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        output::table(&header, rows.iter().map(|row| header.map(|name| cell(&row[name]))))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn undo(config: &Config, id: u64, as_json: bool) -> Result<ExitCode> {
    let (model, import) = (config.load_model()?, service::ask(config, commands::history_files::Undo { id })?);
    if as_json {
        output::json(&json!({ "undone": import_json(&import, model.zone()) }))?;
    } else {
        say!("Removed the {} samples that import {id} stored from {}.", import.samples, import.file)?;
    }
    Ok(ExitCode::SUCCESS)
}
