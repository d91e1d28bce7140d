//! Writing a backup, whether or not the service runs.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::Path;

use anyhow::Context;
use rusqlite::{Connection, OpenFlags};
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::{CHECKSUMS, ChecksumReader, Checksums, Contents, FILES, LABEL, Label, REPLACED};
use crate::service::{Appliance, Folder};

struct Archive<'a> {
    tar: tar::Builder<BufWriter<&'a mut dyn Write>>,
    checksums: Checksums,
    made_at: u64,
}

impl Archive<'_> {
    fn append(&mut self, path: &str, size: u64, contents: impl Read) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_mtime(self.made_at);
        self.tar.append_data(&mut header, path, contents)
    }

    fn append_json(&mut self, path: &str, value: &impl serde::Serialize) -> io::Result<()> {
        let json = serde_json::to_vec_pretty(value)?;
        self.append(path, json.len() as u64, &json[..])
    }

    /// A file that grows meanwhile is cut at `size`.
    fn add(&mut self, name: &str, size: u64, contents: impl Read) -> io::Result<()> {
        let mut contents = ChecksumReader::new(contents.take(size));
        self.append(&format!("{FILES}/{name}"), size, &mut contents)?;
        if contents.size < size {
            return Err(io::Error::other("it shrank while it was read. Try again"));
        }
        self.checksums.insert(name.into(), contents.finish());
        Ok(())
    }
}

pub fn pack(appliance: &Appliance, output: &mut dyn Write) -> anyhow::Result<Contents> {
    let (config, history) = (appliance.config(), appliance.history()?);
    let label = Label::new(&config.site, appliance.clock().now());
    let mut archive = Archive {
        tar: tar::Builder::new(BufWriter::with_capacity(64 << 10, output)),
        checksums: Checksums::new(),
        made_at: label.made_at.as_second().unsigned_abs(),
    };
    archive.append_json(LABEL, &label)?;
    history.snapshot(|name, size, contents| {
        archive.add(&format!("{}/{name}", tagbridge_history::FOLDER), size, contents)
    })?;

    let is_running = appliance.collector().is_some();
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_excluded = [tagbridge_history::FOLDER, REPLACED, "lost+found"].contains(&&*name)
            || Folder::is_transient(&name);
        // While the service runs, the copy of a database already includes its write-ahead log.
        let is_temporary = name.starts_with('.')
            || [".tmp", "-shm"].iter().any(|ending| name.ends_with(ending))
            || is_running && name.ends_with("-wal");
        !(is_temporary || entry.depth() == 1 && is_excluded)
    };
    let entries = WalkDir::new(&config.data_dir).min_depth(1).follow_links(true).sort_by_file_name();
    for entry in entries.into_iter().filter_entry(is_wanted) {
        let entry = match entry {
            Err(error) if error.io_error().is_some_and(|cause| cause.kind() == ErrorKind::NotFound) => {
                continue;
            }
            entry => entry?,
        };
        if entry.file_type().is_file() {
            let added = add_file(&mut archive, &config.data_dir, entry.path(), is_running);
            added.with_context(|| format!("cannot back up {}", entry.path().display()))?;
        }
    }
    let checksums = std::mem::take(&mut archive.checksums);
    archive.append_json(CHECKSUMS, &checksums)?;
    archive.tar.into_inner()?.flush()?;
    Ok(Contents::new(label, &checksums))
}

fn add_file(archive: &mut Archive, data_dir: &Path, path: &Path, is_running: bool) -> anyhow::Result<()> {
    let name = path.strip_prefix(data_dir)?.to_str().context("its name is not UTF-8")?;
    // A database is recognised by its name and is not opened to check, because closing any other handle on it would
    // drop SQLite's locks.
    let copy = match (is_running && name.ends_with(".db")).then(|| copy_database(path)).transpose() {
        // A damaged file that no store has opened yet is archived byte for byte, and set aside on first use.
        Err(cause) if tagbridge_history::database::is_damage(&cause) => None,
        copy => {
            copy.context("it cannot be copied while in use. If the disk is full, stop the service first")?
        }
    };
    let file = match File::open(copy.as_ref().map_or(path, NamedTempFile::path)) {
        // It expired after it was listed.
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    Ok(archive.add(name, file.metadata()?.len(), file)?)
}

/// Takes a consistent copy while others write. The copy is made away from the data's disk, which may be full.
fn copy_database(path: &Path) -> anyhow::Result<NamedTempFile> {
    let copy = NamedTempFile::new()?;
    let (from, mut to) =
        (Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?, Connection::open(&copy)?);
    let step = rusqlite::backup::Backup::new(&from, &mut to)?.step(-1)?;
    anyhow::ensure!(step == rusqlite::backup::StepResult::Done, "it is busy. Try again");
    Ok(copy)
}
