//! Loads a model in two steps: it reads what each file declares, and then builds the model from all declarations.

mod address;
mod agent_text;
mod assets;
mod build;
mod calendar;
mod declared;
mod folder;
mod formulas;
mod json_schema;
mod match_keys;
mod matching;
mod merged;
mod rebuild;
mod references;
mod schema;
mod settings;
mod tag_keys;
mod tag_values;
mod template;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use declared::Declared;
pub use folder::files;
pub use rebuild::MatchState;
use rebuild::ModelSources;
pub use schema::schema;
pub use tag_keys::{LIMIT_KEYS, TAG_KEYS, TagKey};

use super::{Matches, Model};
use crate::toml_file::{Item, Place, Problems, TomlFile};

pub const MAX_TAGS: usize = 1_000_000;
pub const MAX_ASSET_DEPTH: usize = 64;

impl Model {
    /// Merges every `*.toml` below `dir`.
    pub fn load(dir: &Path) -> Result<Model, Problems> {
        Model::load_with(dir, None, || Ok(Matches::default()))
    }

    /// With `servers`, each tag must be on one of them. If there is only one, it need not be named.
    ///
    /// `matches` gives the objects that have been found so far. It is called only if a type has a `match`.
    pub(crate) fn load_with(
        dir: &Path,
        servers: Option<&[&str]>,
        matches: impl FnOnce() -> Result<Matches, Problems>,
    ) -> Result<Model, Problems> {
        let files = files(dir)?;
        // Reading in pieces saves memory, but a wrong split can cause false errors. After any error the files are read
        // whole.
        let in_pieces = declare(&files, true).ok().filter(|(_, problems)| problems.errors() == 0);
        let (declared, problems) = in_pieces.map_or_else(|| declare(&files, false), Ok)?;
        let folder = if dir.is_file() { dir.parent().unwrap_or(dir) } else { dir };
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        let first = Place { line: 1, ..Place::whole(files.first().map_or(dir, |path| path)) };
        if declared.types.values().all(|of_type| of_type.matching.is_none()) {
            return build::model(&declared, &first, Some(folder), servers, problems);
        }
        drop(declared);
        let texts =
            files.into_iter().map(|path| TomlFile::open(&path).map(|source| (path, source.into_text())));
        let servers = servers.map(|names| names.iter().map(|name| (*name).to_owned()).collect());
        let sources = ModelSources {
            texts: texts.collect::<Result<_, _>>()?,
            folder: Some(folder.into()),
            servers,
            first,
        };
        Arc::new(sources).build(matches()?)
    }

    /// A model of one file.
    pub fn from_toml(text: &str) -> Result<Model, Problems> {
        Model::from_texts(&[("model.toml", text)])
    }

    /// A model of files that are not on disk, each given as its name and text. Its documents cannot be read.
    pub fn from_texts(files: &[(&str, &str)]) -> Result<Model, Problems> {
        let texts = files.iter().map(|(name, text)| (PathBuf::from(name), (*text).to_owned())).collect();
        let first = Place { line: 1, ..Place::whole(Path::new(files.first().map_or("", |(name, _)| name))) };
        Arc::new(ModelSources { texts, folder: None, servers: None, first }).build(Matches::default())
    }
}

/// Reads the declarations of all files. It fails if a file cannot be read, since every reference to what that file
/// defines would be reported as an error too.
fn declare(files: &[PathBuf], in_pieces: bool) -> Result<(Declared, Problems), Problems> {
    let (mut declared, mut problems, mut all_read) = (Declared::default(), Problems::default(), true);
    for path in files {
        let mut read = |source: TomlFile| source.read(&mut problems, |top| declared.read(top));
        match TomlFile::open(path) {
            Ok(source) if in_pieces => source.pieces("assets").for_each(read),
            Ok(source) => read(source),
            Err(unreadable) => {
                problems.merge(unreadable);
                all_read = false;
            }
        }
    }
    if all_read { Ok((declared, problems)) } else { Err(problems) }
}

/// Parses a state's code, which is an integer in decimal or like `0x1F`. False is 0 and true is 1.
fn state_code(text: &str) -> Option<i64> {
    match text.trim().to_ascii_lowercase().as_str() {
        "false" => Some(0),
        "true" => Some(1),
        text => text.strip_prefix("0x").map_or(text.parse(), |digits| i64::from_str_radix(digits, 16)).ok(),
    }
}

/// A value, with where it is written.
#[derive(Clone)]
struct At<T> {
    value: T,
    place: Place,
}

/// Wraps a reader of values, so that it also returns where the value is written.
fn at<'a, T>(as_type: impl Fn(Item<'a>) -> Option<T>) -> impl Fn(Item<'a>) -> Option<At<T>> {
    move |item| Some(At { value: as_type(item)?, place: item.place() })
}
