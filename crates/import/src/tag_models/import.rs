//! Imports files or a browsed server into a model folder. Nothing is written unless the resulting model is valid.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use tagbridge_model::{MatchRule, Model};

use super::draft::{Draft, DraftAsset};
use super::formats::{self, FileRead, ImportOptions};
use super::keys::{self, Key};
use super::names::UniqueNames;
use super::notes::{Note, Topic};
use super::outline::Outline;
use super::selection::Selection;
use super::space::AddressSpace;
use super::{join, merge, types, write};

/// The file that records what earlier imports added. A later import uses it to tell a hand edit from a change in the
/// imported files.
const RECORD: &str = ".last-import.json";
const RECORD_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record<T> {
    version: u32,
    imported: T,
}

#[derive(Clone, Debug, Default)]
pub struct Destination {
    pub folder: PathBuf,
    /// The time zone for a new model.
    pub zone: Option<TimeZone>,
    /// The server for tags whose file names none.
    pub server: Option<String>,
    pub selection: Selection,
    /// Let the files overrule hand edits.
    pub overwrite: bool,
    pub dry_run: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Imported {
    pub read: Vec<FileRead>,
    /// This and `tags` count the whole model after the import.
    pub assets: usize,
    pub tags: usize,
    pub tags_added: usize,
    pub values_changed: usize,
    pub written: Vec<String>,
    pub to_review: usize,
    pub notes: Vec<Note>,
}

/// With `listed_only`, an export's tags that no list has are left out.
pub fn import_files(
    paths: &[PathBuf],
    options: &ImportOptions,
    listed_only: bool,
    to: &Destination,
) -> Result<Imported> {
    let mut outline = Outline::default();
    let read = formats::read(paths, options, &mut outline)?;
    join::join(&mut outline, options.node_prefix.as_deref(), listed_only);
    Ok(Imported { read, ..import(outline, to)? })
}

pub fn import_space(space: &AddressSpace, to: &Destination) -> Result<Imported> {
    let mut outline = Outline::default();
    space.outline(&mut outline)?;
    import(outline, to)
}

fn import(mut outline: Outline, to: &Destination) -> Result<Imported> {
    to.selection.apply(&mut outline, "not selected by --include and --exclude");
    if outline.points.is_empty() {
        let notes = outline.notes.into_list();
        let why = notes.iter().map(|note| format!("\n  {}: {}", note.message, note.some_subjects(5)));
        return Err(anyhow!("there is no tag to import{}", why.collect::<String>()));
    }
    prepare(&mut outline, to);
    let existing = existing_files(&to.folder)?;
    let model = (!existing.is_empty()).then(|| Model::load(&to.folder)).transpose();
    let model = model.context("the model that is there has mistakes; correct them first\n")?;
    let is_searched = |rule: &&MatchRule| {
        rule.server.is_empty() || to.server.as_ref().is_none_or(|it| **it == *rule.server)
    };
    let matched =
        model.iter().flat_map(Model::match_rules).filter(is_searched).map(|rule| rule.pattern.clone());
    let unmatched = Selection { exclude: matched.collect(), include: Vec::new() };
    unmatched.apply(&mut outline, "a type's `match` covers them");
    let draft = Draft::arrange(&mut outline);
    let mut imported = Imported::default();
    let (changed, record) = if let Some(model) = model {
        if let Some(zone) = to.zone.as_ref().filter(|zone| *zone != model.zone()) {
            let name = zone.iana_name().unwrap_or_default();
            outline.notes.add(Topic::Conflict, "the model's timezone was kept", name);
        }
        let merged =
            merge::merge(&model, &existing, read_record(&to.folder)?, draft, &mut outline, to.overwrite)?;
        (imported.tags_added, imported.values_changed) = (merged.tags_added, merged.values_changed);
        (merged.files, merged.record)
    } else {
        imported.tags_added = draft.tags().count();
        (new_files(&draft, &outline, to), draft)
    };

    let kept = existing.iter().filter(|(path, _)| changed.iter().all(|(other, _)| other != path));
    let mut all: Vec<_> =
        kept.chain(&changed).map(|(path, text)| (path.display().to_string(), text.as_str())).collect();
    all.sort();
    let texts: Vec<_> = all.iter().map(|(path, text)| (path.as_str(), *text)).collect();
    // The problems become plain text, so that the exit status is not that of a bad configuration.
    let model = Model::from_texts(&texts).map_err(|problems| {
        anyhow!("the result would not pass the check, so nothing was written:\n{problems}")
    })?;
    for warning in model.warnings().listed() {
        let subject = format!("{}: {}", warning.subject, warning.message);
        outline.notes.add(Topic::Note, "warnings of the check", subject);
    }
    if !to.dry_run {
        let record = serde_json::to_string(&Record { version: RECORD_VERSION, imported: record })?;
        replace_all(&to.folder, changed.iter().chain([&(PathBuf::from(RECORD), record + "\n")]))?;
    }
    Ok(Imported {
        assets: model.assets().len(),
        tags: model.tags().len(),
        written: changed.iter().map(|(path, _)| path.display().to_string()).collect(),
        to_review: texts
            .iter()
            .map(|(_, text)| text.lines().filter(|line| line.starts_with(write::REVIEW)).count())
            .sum(),
        notes: outline.notes.into_list(),
        ..imported
    })
}

/// Applies the steps that are the same for every format. It sets the default server, turns namespace URIs into
/// variables, and drops references to documents that the model folder does not have.
fn prepare(outline: &mut Outline, to: &Destination) {
    let mut uris = indexmap::IndexSet::new();
    for point in &mut outline.points {
        if let Some(server) = to.server.as_ref().filter(|_| !point.keys.contains_key(&Key::Formula)) {
            point.keys.entry(Key::Server).or_insert_with(|| server.as_str().into());
        }
        let node = keys::text(&point.keys, Key::Node).filter(|_| point.browse_path.is_none());
        let uri = node.and_then(|node| node.strip_prefix("nsu=")?.split_once(';'));
        uris.extend(
            uri.filter(|(uri, _)| !uris.contains(*uri) && !uri.contains(['{', '}']))
                .map(|(uri, _)| uri.to_owned()),
        );
    }
    uris.iter().for_each(|uri| outline.add_var("plc", uri, None));
    for folder in &mut outline.folders {
        let Some(documents) = folder.keys.get_mut(&Key::Documents).and_then(toml::Value::as_array_mut) else {
            continue;
        };
        for missing in
            documents.extract_if(.., |name| !name.as_str().is_some_and(|name| to.folder.join(name).is_file()))
        {
            let subject = format!("{}: {}", folder.name, keys::inline(&missing));
            outline.notes.left_out("documents that are not in the model folder", subject);
        }
        folder.keys.retain(|_, value| value.as_array().is_none_or(|items| !items.is_empty()));
    }
}

/// Reads the model's files. Each path is relative to the folder.
fn existing_files(folder: &Path) -> Result<Vec<(PathBuf, String)>> {
    ensure!(!folder.is_file(), "{} is a file; give --out a folder", folder.display());
    let is_toml = |entry: walkdir::DirEntry| {
        entry.path().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    };
    if !walkdir::WalkDir::new(folder).into_iter().flatten().any(is_toml) {
        return Ok(Vec::new());
    }
    let read = |path: PathBuf| {
        let text = tagbridge_model::encoding::read_text(&path, tagbridge_model::toml_file::MAX_FILE_BYTES)
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok((path.strip_prefix(folder)?.to_owned(), text))
    };
    tagbridge_model::files(folder)?.into_iter().map(read).collect()
}

fn read_record(folder: &Path) -> Result<Draft> {
    let path = folder.join(RECORD);
    let unreadable = || {
        format!("cannot read {}; if you delete it, every difference counts as a hand edit", path.display())
    };
    let text = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Draft::default()),
        text => text.with_context(unreadable)?,
    };
    let Record { version, imported } =
        serde_json::from_str::<Record<&serde_json::value::RawValue>>(&text).with_context(unreadable)?;
    ensure!(
        version <= RECORD_VERSION,
        "{} was written by a newer tagbridge; import with that one",
        path.display()
    );
    serde_json::from_str(imported.get()).with_context(unreadable)
}

fn new_files(draft: &Draft, outline: &Outline, to: &Destination) -> Vec<(PathBuf, String)> {
    let mut calendar = outline.calendar.clone().unwrap_or_default();
    let zone_review = (to.zone.is_none() && !calendar.contains_key("timezone"))
        .then(|| "this is the zone of the computer that ran the import; set the plant's".to_owned());
    if to.zone.is_some() || zone_review.is_some() {
        let zone = to.zone.clone().unwrap_or_else(TimeZone::system);
        calendar.insert("timezone".into(), zone.iana_name().unwrap_or("UTC").into());
    }
    let assets: Vec<&DraftAsset> = draft.assets.values().collect();
    let found =
        types::find(&assets, &draft.vars, !outline.columns.contains(&Key::Type), &mut UniqueNames::default());
    let types = types::by_asset(&found);
    let files = [
        (write::PLANT_FILE, write::calendar(calendar, zone_review.as_ref()) + &write::vars(&draft.vars)),
        (write::TYPES_FILE, found.iter().map(|(of_type, _)| write::of_type(of_type)).collect()),
        (write::ASSETS_FILE, write::Assets { vars: &draft.vars, types }.write(&assets, &|_| None)),
    ];
    files
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(name, text)| (name.into(), text.trim_start().to_owned()))
        .collect()
}

/// Writes all files under temporary names before it renames any, so that a full disk leaves the model as it was.
fn replace_all<'a>(folder: &Path, files: impl Iterator<Item = &'a (PathBuf, String)>) -> Result<()> {
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let stage = |(path, text): &(PathBuf, String)| {
        let path = folder.join(path);
        let path = path.canonicalize().unwrap_or(path);
        let staged = || -> std::io::Result<_> {
            let permissions =
                path.metadata().map_or(std::fs::Permissions::from_mode(0o666), |old| old.permissions());
            let mut file = tempfile::Builder::new()
                .permissions(permissions)
                .tempfile_in(path.parent().unwrap_or(folder))?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all().map(|()| file)
        };
        Ok((staged().with_context(|| format!("cannot write {}", path.display()))?, path))
    };
    for (file, path) in files.map(stage).collect::<Result<Vec<_>>>()? {
        file.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
