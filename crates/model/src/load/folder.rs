//! Which files make up a model.

use std::path::{Path, PathBuf};

use crate::toml_file::{Place, Problems};

const MAX_DEPTH: usize = 16;
const MAX_ENTRIES: usize = 200_000;
const MAX_BYTES: u64 = 256 << 20;

/// Lists the model's TOML files in order of name. Hidden files and folders are skipped, since editors, version control
/// and macOS create them.
pub fn files(dir: &Path) -> Result<Vec<PathBuf>, Problems> {
    const ONLY_THE_MODEL: &str = "name a folder that holds the model and nothing else";
    let refuse =
        |path: &Path, message: String, remedy| Err(Problems::one(&Place::whole(path), message, remedy));
    let is_toml =
        |path: &Path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let walk = walkdir::WalkDir::new(dir).follow_links(true).sort_by_file_name().into_iter();
    let (mut files, mut bytes) = (Vec::new(), 0);
    for (seen, entry) in walk.filter_entry(|entry| entry.depth() == 0 || !hidden(entry.path())).enumerate() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let path = error.path().unwrap_or(dir);
                // An editor's lock file may be a hidden, dangling link.
                if error.depth() > 0 && hidden(path) {
                    continue;
                }
                let cause =
                    error.io_error().map_or("a link leads back to a folder above".into(), |e| e.to_string());
                return refuse(
                    path,
                    format!("cannot read the model: {cause}"),
                    "check the path and its permissions",
                );
            }
        };
        if entry.depth() > MAX_DEPTH {
            return refuse(
                entry.path(),
                format!("folders nest deeper than the limit of {MAX_DEPTH}"),
                ONLY_THE_MODEL,
            );
        }
        if seen > MAX_ENTRIES {
            return refuse(
                dir,
                format!("the folder holds more than the limit of {MAX_ENTRIES} files"),
                ONLY_THE_MODEL,
            );
        }
        if !entry.file_type().is_dir() && is_toml(entry.path()) {
            bytes += entry.metadata().map_or(0, |metadata| metadata.len());
            files.push(entry.into_path());
        }
    }
    if bytes > MAX_BYTES {
        let limit = bytesize::ByteSize(MAX_BYTES);
        return refuse(
            dir,
            format!("the model is larger than the limit of {limit}"),
            "declare like assets by a type",
        );
    }
    if files.is_empty() {
        return refuse(
            dir,
            "there is no *.toml file here".into(),
            "check the path; `tagbridge init` writes a first model",
        );
    }
    Ok(files)
}
