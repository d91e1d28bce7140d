//! Restoring a backup. Nothing in the data folder is touched until all of it is unpacked and verified.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::json;
use tagbridge_core::text::shortened;
use tagbridge_model::config::Config;
use walkdir::WalkDir;

use super::{
    CHECKSUMS, ChecksumReader, Checksums, Contents, FILES, LABEL, Label, REPLACED, RESTORING, VERSION,
};
use crate::service::command::record_command;
use crate::service::{Appliance, Folder, system_user};

const MAX_JSON_BYTES: u64 = 64 << 20;
const INCOMPLETE: &str =
    "the backup is incomplete or damaged, so nothing was restored. Copy it again, or use another";

/// Restores a backup. With `replace`, the data that is already there is moved into a subfolder, whose path is returned.
pub fn restore(
    input: impl Read,
    config: &Config,
    replace: bool,
) -> anyhow::Result<(Contents, Option<PathBuf>)> {
    // Locking the folder may switch this process to the folder's owner.
    let user = system_user();
    let mut folder = Folder::open(&config.data_dir)?;
    folder.lock_for_service()?;
    let restored = unpack(input, &config.data_dir, replace);
    let arguments = match &restored {
        Ok((contents, aside)) => {
            json!({ "backup": contents, "replaced": aside.as_ref().map(|path| path.to_string_lossy()) })
        }
        Err(cause) => json!({ "problem": format!("{cause:#}") }),
    };
    // Starting an audit log only to record a failure would make the next attempt need --replace.
    if restored.is_ok() || stored_names(&config.data_dir).is_ok_and(|names| !names.is_empty()) {
        record_command(&Appliance::direct(config.clone()), &user, "restore", &arguments, restored.is_ok(), 0);
    }
    let (contents, aside) = restored?;
    let (made_at, now) = (contents.label.made_at.into(), jiff::Timestamp::now().into());
    tagbridge_tools::protect_archive_after_restore(config, made_at, now)
        .context("the backup was restored, but archive.db could not be written. Restore it again")?;
    Ok((contents, aside))
}

fn unpack(input: impl Read, data_dir: &Path, replace: bool) -> anyhow::Result<(Contents, Option<PathBuf>)> {
    let present = stored_names(data_dir)?;
    ensure!(
        replace || present.is_empty(),
        "{} already holds data, so nothing was restored. With --replace, that is moved into its folder `{REPLACED}`",
        data_dir.display()
    );
    let staging = data_dir.join(RESTORING);
    if staging.exists() {
        fs::remove_dir_all(&staging)?;
    }
    fs::create_dir(&staging).with_context(|| format!("cannot write in {}", data_dir.display()))?;
    let contents = extract(input, &staging).inspect_err(|_| drop(fs::remove_dir_all(&staging)))?;

    let mut aside = None;
    if !present.is_empty() {
        let unused =
            (1..).map(|number| data_dir.join(format!("{REPLACED}/{number}"))).find(|path| !path.exists());
        move_all(&present, data_dir, aside.insert(unused.context("no name is free")?))?;
    }
    move_all(&stored_names(&staging)?, &staging, data_dir)?;
    fs::remove_dir_all(&staging)?;
    Ok((contents, aside))
}

fn stored_names(folder: &Path) -> io::Result<Vec<OsString>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    let is_stored =
        |name: &str| !Folder::is_transient(name) && ![RESTORING, REPLACED, "lost+found"].contains(&name);
    Ok(names.into_iter().filter(|name| is_stored(&name.to_string_lossy())).collect())
}

fn move_all(names: &[OsString], from: &Path, to: &Path) -> anyhow::Result<()> {
    let moved = fs::create_dir_all(to)
        .and_then(|()| names.iter().try_for_each(|name| fs::rename(from.join(name), to.join(name))))
        .and_then(|()| File::open(to)?.sync_all());
    moved.with_context(|| format!("cannot move files into {}. Restore again, with --replace", to.display()))
}

fn read_label(entry: tar::Entry<impl Read>) -> Option<serde_json::Value> {
    (entry.path().ok()? == Path::new(LABEL))
        .then(|| serde_json::from_reader(entry.take(MAX_JSON_BYTES)).ok())?
}

fn extract(input: impl Read, staging: &Path) -> anyhow::Result<Contents> {
    let mut archive = tar::Archive::new(input);
    let mut entries = archive.entries()?;
    let label = entries.next().and_then(|entry| read_label(entry.ok()?));
    let label = label
        .context("this is not a file that `tagbridge backup` wrote. If it is compressed, unpack it first")?;
    if let Some(format) = label["format"].as_u64().filter(|format| *format > VERSION.into()) {
        bail!(
            "the backup has format version {format}, and this tagbridge reads up to {VERSION}. Install a newer tagbridge"
        );
    }
    let label: Label = serde_json::from_value(label).context(INCOMPLETE)?;

    let mut found = Checksums::new();
    for entry in entries {
        let entry = entry.context(INCOMPLETE)?;
        let path = entry.path().context(INCOMPLETE)?.into_owned();
        if path == Path::new(CHECKSUMS) {
            let listed: Checksums =
                serde_json::from_reader(entry.take(MAX_JSON_BYTES)).context(INCOMPLETE)?;
            ensure!(listed == found, INCOMPLETE);
            for folder in WalkDir::new(staging).into_iter().filter_entry(|entry| entry.file_type().is_dir()) {
                File::open(folder?.path())?.sync_all()?;
            }
            return Ok(Contents::new(label, &found));
        }
        let is_plain = |name: &&Path| name.components().all(|part| matches!(part, Component::Normal(_)));
        let name = path.strip_prefix(FILES).ok().filter(is_plain).and_then(Path::to_str);
        let Some(name) = name.filter(|_| entry.header().entry_type().is_file()) else {
            bail!(
                "nothing was restored, since `{}` has no place in a backup",
                shortened(&path.to_string_lossy(), 80)
            );
        };
        let target = staging.join(name);
        let checksum = write_file(entry, &target).with_context(|| format!("cannot restore {name}"))?;
        found.insert(name.into(), checksum);
    }
    bail!(INCOMPLETE)
}

fn write_file(contents: impl Read, path: &Path) -> io::Result<(u64, u32)> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let (mut contents, mut file) =
        (ChecksumReader::new(contents), BufWriter::with_capacity(256 << 10, File::create_new(path)?));
    io::copy(&mut contents, &mut file)?;
    file.into_inner()?.sync_all()?;
    Ok(contents.finish())
}
