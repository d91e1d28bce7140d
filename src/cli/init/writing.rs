//! Writes a set of new files: either all or none, and each readable only by the accounts that need it.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, fchown, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use nix::unistd::{Uid, User};

/// Who may read a file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReadableBy {
    /// The services run under accounts of their own, and must read it whatever the umask is.
    Everyone,
    Owner,
    /// A secret that belongs to the broker's account.
    Broker,
}

pub(super) struct File {
    pub name: PathBuf,
    pub readable_by: ReadableBy,
    pub text: String,
}

pub(super) struct Account {
    pub name: String,
    pub uid: Uid,
}

/// Chooses the account that Mosquitto switches to if root starts it. This is `mosquitto` if we run as root and that
/// account can reach `dir`, and otherwise the current user.
pub(super) fn broker_user(dir: &Path) -> anyhow::Result<Account> {
    let current = Uid::effective();
    let is_searchable_by_all =
        |folder: &Path| folder.metadata().is_ok_and(|it| it.permissions().mode() & 0o001 != 0);
    let existing = dir.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
    let mosquitto = match current.is_root() && existing.ancestors().all(is_searchable_by_all) {
        true => User::from_name("mosquitto")?,
        false => None,
    };
    Ok(match mosquitto.or(User::from_uid(current)?) {
        Some(user) => Account { name: user.name, uid: user.uid },
        None => Account { name: "mosquitto".to_owned(), uid: current },
    })
}

pub(super) fn ensure_absent(dir: &Path, files: &[File]) -> anyhow::Result<()> {
    let present = files.iter().filter(|file| dir.join(&file.name).symlink_metadata().is_ok());
    let present: Vec<_> = present.map(|file| file.name.display().to_string()).collect();
    ensure!(
        present.is_empty(),
        "{} already has {}. Nothing was written: init never replaces a file, so give it another folder",
        dir.display(),
        present.join(", ")
    );
    Ok(())
}

/// Creates the folder and those above it, readable by everyone whatever the umask is.
pub(super) fn create_public_folder(dir: &Path) -> io::Result<()> {
    let missing: Vec<_> = dir.ancestors().take_while(|folder| !folder.exists()).collect();
    missing.into_iter().rev().try_for_each(|folder| {
        fs::create_dir(folder).and_then(|()| fs::set_permissions(folder, Permissions::from_mode(0o755)))
    })
}

pub(super) fn write_all(dir: &Path, files: &[File], broker: &Account) -> anyhow::Result<()> {
    ensure_absent(dir, files)?;
    let mut made = Vec::new();
    let outcome = files.iter().try_for_each(|file| {
        let path = dir.join(&file.name);
        write(dir, file, broker, &mut made).with_context(|| format!("cannot write {}", path.display()))
    });
    if outcome.is_err() {
        for path in made.iter().rev() {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
    outcome
}

fn write(dir: &Path, file: &File, broker: &Account, made: &mut Vec<PathBuf>) -> io::Result<()> {
    let path = dir.join(&file.name);
    let owner = (file.readable_by == ReadableBy::Broker).then_some(broker.uid.as_raw());
    let is_public = file.readable_by == ReadableBy::Everyone;
    let missing: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
    for folder in missing.into_iter().rev() {
        let is_private = !is_public && Some(folder) == path.parent();
        fs::DirBuilder::new().mode(0o700).create(folder)?;
        made.push(folder.to_owned());
        if is_private {
            lchown(folder, owner, None)?;
        } else {
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
    }
    let mut new = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
    made.push(path);
    fchown(&new, owner, None)?;
    if is_public {
        new.set_permissions(Permissions::from_mode(0o644))?;
    }
    new.write_all(file.text.as_bytes())?;
    new.sync_all()
}
