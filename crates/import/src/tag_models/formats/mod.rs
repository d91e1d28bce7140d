//! Reads instrument lists and the exports of controllers and other collectors into an outline. A file's format is
//! recognised by its content.

mod codesys;
mod columns;
mod curly_quotes;
mod ignition;
mod json;
mod kepware;
mod list;
mod list_cells;
mod list_header;
mod list_hierarchy;
mod logix;
mod node_list;
mod nodeset;
mod options;
mod plc;
mod publisher;
mod table_rows;
mod telegraf;
mod tia;
mod twincat;
mod xml;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use tagbridge_model::encoding::decoded;

pub use self::columns::{Column, HEADER};
pub use self::list_cells::NAME_SEPARATORS;
use self::nodeset::NodeSet;
pub use self::options::ImportOptions;
use self::plc::Program;
use super::notes::Topic;
use super::outline::{MAX_POINTS, Outline};
use super::space::AddressSpace;
use crate::sheet::{self, Table};

/// Files other than tables are held in memory while they are read.
const MAX_DOCUMENT_BYTES: u64 = 256 << 20;

#[derive(Debug, Serialize)]
pub struct FileRead {
    pub file: String,
    pub format: &'static str,
    pub tags: usize,
}

enum Syntax {
    Xml,
    Json,
    Toml,
    TiaSource,
    Table,
}

/// A file whose types may be defined in another file, so it is expanded only after all have been read.
enum Pending {
    NodeSet(NodeSet),
    Ignition(serde_json::Value),
    Program(Program),
}

fn syntax(path: &Path, options: &ImportOptions) -> Result<Syntax> {
    if path == Path::new("-") || !path.metadata()?.is_file() {
        return Ok(Syntax::Table);
    }
    let mut head = Vec::new();
    // The characters that identify a format are the same in every encoding that has no byte-order mark.
    decoded(path, options.table_options.encoding.or(Some(encoding_rs::UTF_8)))?
        .take(1 << 20)
        .read_to_end(&mut head)?;
    let head = String::from_utf8_lossy(&head).replace('\r', "\n");
    let mut signs = head.chars().filter(|c| !c.is_whitespace());
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    Ok(match (signs.next(), signs.next()) {
        (Some('<'), _) => Syntax::Xml,
        _ if head.starts_with("PK") => Syntax::Table,
        _ if tia::is_source(&head) => Syntax::TiaSource,
        _ if head.lines().any(|line| line.trim_start().starts_with("[[inputs.")) => Syntax::Toml,
        // A list's title may be in brackets too.
        (Some('['), Some('{' | '/' | ']')) | (Some('{'), _) | (Some('/'), Some('/' | '*')) => Syntax::Json,
        _ if extension == "json" => Syntax::Json,
        _ if extension == "conf" || extension == "toml" => Syntax::Toml,
        _ => Syntax::Table,
    })
}

fn document(path: &Path, table_options: &sheet::Options) -> Result<String> {
    let limit = MAX_DOCUMENT_BYTES >> 20;
    let too_large = format!("it is larger than the limit of {limit} MiB; export the plant in parts");
    ensure!(path.metadata()?.len() <= MAX_DOCUMENT_BYTES, too_large);
    let mut text = String::new();
    decoded(path, table_options.encoding)?
        .take(4 * MAX_DOCUMENT_BYTES)
        .read_to_string(&mut text)
        .context("if it is not in UTF-8, name its encoding with --encoding")?;
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text)
}

pub fn read_node_set(path: &Path) -> Result<AddressSpace> {
    let space = || NodeSet::parse(&document(path, &sheet::Options::default())?)?.space(&[]);
    space().with_context(|| format!("cannot read {}", path.display()))
}

pub fn read(paths: &[PathBuf], options: &ImportOptions, outline: &mut Outline) -> Result<Vec<FileRead>> {
    let cannot_import = |path: &Path| format!("cannot import {}", path.display());
    let added_since = |before: usize, outline: &Outline| {
        ensure!(outline.points.len() <= MAX_POINTS, "there are more than the limit of {MAX_POINTS} tags");
        Ok(outline.points.len() - before)
    };
    let (mut reads, mut pending) = (Vec::new(), Vec::new());
    for path in paths {
        let before = outline.points.len();
        let (format, rest) = read_file(path, options, outline).with_context(|| cannot_import(path))?;
        pending.extend(rest.map(|rest| (reads.len(), rest)));
        reads.push(FileRead {
            file: path.display().to_string(),
            format,
            tags: added_since(before, outline)?,
        });
    }
    let (mut node_sets, mut ignition_exports, mut data_types) =
        (Vec::new(), Vec::new(), foldhash::HashMap::default());
    for (_, file) in &pending {
        match file {
            Pending::NodeSet(node_set) => node_sets.push(node_set),
            Pending::Ignition(export) => ignition_exports.push(export),
            Pending::Program(program) => data_types.extend(program.types.clone()),
        }
    }
    let mut variables = foldhash::HashSet::default();
    for (at, file) in &pending {
        let before = outline.points.len();
        match file {
            Pending::NodeSet(node_set) => node_set.space(&node_sets).and_then(|space| space.outline(outline)),
            Pending::Ignition(export) => ignition::read(export, &ignition_exports, options, outline),
            Pending::Program(program) => program.outline(&data_types, &mut variables, outline),
        }
        .with_context(|| cannot_import(&paths[*at]))?;
        reads[*at].tags = added_since(before, outline)?;
        if reads[*at].tags == 0 && file.defines_types() {
            let message = if paths.len() > 1 {
                "files that define types only"
            } else {
                "files that define types only and have no instances; give the file that has the instances too"
            };
            outline.notes.add(Topic::Note, message, &reads[*at].file);
        }
    }
    Ok(reads)
}

impl Pending {
    fn defines_types(&self) -> bool {
        match self {
            Pending::NodeSet(node_set) => node_set.defines_types(),
            Pending::Ignition(export) => ignition::defines_types(export),
            Pending::Program(program) => program.scopes.is_empty() && !program.types.is_empty(),
        }
    }
}

/// Returns the name of the file's format, and what is left to expand.
fn read_file(
    path: &Path,
    options: &ImportOptions,
    outline: &mut Outline,
) -> Result<(&'static str, Option<Pending>)> {
    let text = || document(path, &options.table_options);
    let program = |format, program| (format, Some(Pending::Program(program)));
    Ok(match syntax(path, options)? {
        Syntax::Xml => {
            let text = text()?;
            match xml::root_name(&text).as_deref() {
                Some(logix::ROOT) => program("Logix L5X", logix::read(&text, options, outline)?),
                Some(twincat::ROOT) => program("TwinCAT", twincat::read(&text, options, outline)?),
                Some(codesys::ROOT) => program("CODESYS", codesys::read(&text, options, outline)?),
                Some(tia::ROOT) => {
                    program("TIA Portal tag table", tia::read_xml_table(&text, options, outline)?)
                }
                Some("UANodeSet") | None => ("NodeSet", Some(Pending::NodeSet(NodeSet::parse(&text)?))),
                Some(other) => bail!(
                    "it is XML, but its root is {other} and not UANodeSet, {}, {}, {} or {}",
                    logix::ROOT,
                    twincat::ROOT,
                    codesys::ROOT,
                    tia::ROOT
                ),
            }
        }
        Syntax::Json => match json::parse(&text()?)? {
            document if publisher::is_node_list(&document) => {
                publisher::read(&document, outline);
                ("OPC Publisher", None)
            }
            document if kepware::is_project(&document) => {
                kepware::read_project(&document, options, outline);
                ("KEPServerEX project", None)
            }
            document if ignition::is_export(&document) => ("Ignition", Some(Pending::Ignition(document))),
            _ => bail!(
                "it is JSON, but neither an Ignition tag export (tagType), a KEPServerEX project (channels) nor OPC \
                 Publisher's node list (OpcNodes)"
            ),
        },
        Syntax::Toml => telegraf::read(&text()?, outline).map(|()| ("Telegraf", None))?,
        Syntax::TiaSource => program("TIA Portal source", tia::read_source(&text()?, options, outline)?),
        Syntax::Table => read_table(path, options, outline)?,
    })
}

fn read_table(
    path: &Path,
    options: &ImportOptions,
    outline: &mut Outline,
) -> Result<(&'static str, Option<Pending>)> {
    let headers = columns::HeaderNames::new(&options.columns)?;
    let known = |row: &sheet::Row| headers.count_known(row);
    let mut table = Table::open(path, &options.table_options, &known)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    table.notes().iter().for_each(|note| outline.notes.add(Topic::Note, note, &*name));
    // A tag table to which somebody has added columns such as `Unit` is an instrument list.
    let is_tias_own = |header: &str| {
        matches!(&*sheet::normalised(header), "name" | "datatype" | "comment")
            || headers.meaning(header).is_none()
    };
    if kepware::is_table(table.header()) {
        let device = path.file_stem().unwrap_or_default().to_string_lossy();
        kepware::read_table(&table, &device, options, outline)?;
        Ok(("KEPServerEX", None))
    } else if tia::is_table(table.header()) && table.header().texts().all(is_tias_own) {
        Ok((
            "TIA Portal tag table",
            Some(Pending::Program(tia::read_table(&table, &name, options, outline)?)),
        ))
    } else {
        table.fill_merged_cells()?;
        list::read(&table, &headers, &name, options, outline)?;
        Ok(("instrument list", None))
    }
}
