//! `tagbridge model import`: makes or updates a model from instrument lists and controllers' exports.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use jiff::tz::TimeZone;
use tagbridge_core::text::counted;
use tagbridge_import::tag_models::{self, Destination, ImportOptions, Imported, REVIEW, Selection, Topic};
use tagbridge_model::{Node, PathPattern};

use crate::cli::files;
use crate::cli::output::{self, say};

const SUBJECTS_SHOWN: usize = 25;

#[derive(clap::Args)]
pub struct Args {
    /// Instrument lists (CSV, xlsx), and exports of Studio 5000, TIA Portal, TwinCAT, CODESYS, KEPServerEX,
    /// Ignition, Telegraf and OPC Publisher, or NodeSet2 XML
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The model's folder. A model that is there is updated, and keeps its hand edits and comments
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// Say what a list's column is: asset, parent, tag, node, unit, range, high, description and so on
    #[arg(long = "column", value_name = "HEADER=NAME", value_parser = files::column)]
    columns: Vec<(String, String)>,
    /// The configuration's name for the server that has these tags
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// What makes a bare name a node id, such as 'ns=2;s=Channel1.Device1.'
    #[arg(long, value_name = "TEXT", value_parser = node_prefix)]
    node_prefix: Option<String>,
    /// Leave out the tags of an export that no list has
    #[arg(long)]
    listed_only: bool,
    /// Read Ignition's OPC tags from Ignition by their tag path, and not by their item path
    #[arg(long)]
    through_ignition: bool,
    /// Import the rest of a file that has rows which cannot be read
    #[arg(long)]
    skip_bad_rows: bool,
    #[command(flatten)]
    table: files::TableOptions,
    #[command(flatten)]
    target: ModelFolderOptions,
    /// Print the result as JSON, with every subject of every note
    #[arg(long)]
    json: bool,
}

/// How the model folder is treated.
#[derive(clap::Args)]
pub struct ModelFolderOptions {
    /// The plant's time zone, for a new model [default: this computer's]
    #[arg(long, value_name = "ZONE", value_parser = files::zone, requires = "out")]
    timezone: Option<TimeZone>,
    /// Where the model was edited by hand, take the imported values all the same
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Report, and write nothing
    #[arg(long, requires = "out")]
    pub dry_run: bool,
    #[command(flatten)]
    pub patterns: Patterns,
}

#[derive(clap::Args)]
pub struct Patterns {
    /// Take only what lies at or below such a path, as in 'Plant/Skid*'. A name ** stands for any levels
    #[arg(long, value_name = "PATTERN")]
    include: Vec<PathPattern>,
    /// Leave out what lies at or below such a path, as in '**/Diagnostics'
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<PathPattern>,
}

impl Patterns {
    pub fn selection(&self) -> Selection {
        Selection { include: self.include.clone(), exclude: self.exclude.clone() }
    }
}

impl ModelFolderOptions {
    pub fn destination(&self, folder: PathBuf, server: Option<String>) -> Destination {
        Destination {
            folder,
            server,
            zone: self.timezone.clone(),
            selection: self.patterns.selection(),
            overwrite: self.overwrite,
            dry_run: self.dry_run,
        }
    }
}

fn node_prefix(text: &str) -> Result<String, &'static str> {
    let node =
        format!("{text}name").parse::<Node>().map_err(|_| "write it like 'ns=2;s=Channel1.Device1.'")?;
    Ok(node.to_string().strip_suffix("name").unwrap_or(text).to_owned())
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options = ImportOptions {
        table_options: args.table.options(),
        columns: args.columns,
        node_prefix: args.node_prefix,
        through_ignition: args.through_ignition,
        skip_bad_rows: args.skip_bad_rows,
    };
    let to = args.target.destination(args.out, args.server);
    let imported = tag_models::import_files(&args.files, &options, args.listed_only, &to)?;
    report(&imported, args.target.dry_run, args.json)
}

pub fn report(imported: &Imported, dry_run: bool, json: bool) -> Result<ExitCode> {
    if json {
        output::json(imported)?;
        return Ok(ExitCode::SUCCESS);
    }
    for read in &imported.read {
        say!("Read {} ({}): {}.", read.file, read.format, counted(read.tags, "tag"))?;
    }
    for note in &imported.notes {
        let topic = match note.topic {
            Topic::Conflict => "Conflict",
            Topic::LeftOut => "Left out",
            Topic::Unmatched => "Not matched",
            Topic::Note => "Note",
        };
        say!("{topic} ({}): {}", note.subjects.len(), note.message)?;
        note.subjects.iter().take(SUBJECTS_SHOWN).try_for_each(|subject| say!("  {subject}"))?;
        if note.subjects.len() > SUBJECTS_SHOWN {
            say!("  and {} more, which --json lists", note.subjects.len() - SUBJECTS_SHOWN)?;
        }
    }
    let Imported { tags_added, values_changed, assets, tags, written, .. } = imported;
    let size = format!("The model has {} in {}.", counted(*tags, "tag"), counted(*assets, "asset"));
    if written.is_empty() {
        say!("Nothing to change. {size}")?;
    } else {
        let wrote = if dry_run { "Would write" } else { "Wrote" };
        let (added, changed) = (counted(*tags_added, "tag"), counted(*values_changed, "value"));
        say!("{wrote} {}: {added} added, {changed} changed. {size}", written.join(", "))?;
    }
    if imported.to_review > 0 {
        say!("To review: {}. Search the files for \"{REVIEW}\".", imported.to_review)?;
    }
    Ok(ExitCode::SUCCESS)
}
