//! The data folder: its owner, and the locks that let one process at a time work on it.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Gid, Uid, User, getgrouplist, setgid, setgroups, setuid};

const SOCKET: &str = "control.sock";
const SERVICE_LOCK: &str = "service.lock";

/// An open data folder. Its locks are held until it is dropped, or until the process ends in any way.
pub struct Folder {
    path: PathBuf,
    handle: File,
    service_lock: Option<File>,
}

impl Folder {
    /// Whether a file of this name belongs to the running process, and not to what is stored.
    pub fn is_transient(name: &str) -> bool {
        [SOCKET, SERVICE_LOCK].contains(&name)
    }

    pub fn open(path: &Path) -> anyhow::Result<Folder> {
        let handle =
            DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| File::open(path));
        let handle = handle.map_err(|cause| {
            let denied = cause.kind() == io::ErrorKind::PermissionDenied;
            let remedy = if denied { ". Run this with sudo, or as the folder's owner" } else { "" };
            anyhow::anyhow!("cannot open the data folder {}: {cause}{remedy}", path.display())
        })?;
        Ok(Folder { path: path.into(), handle, service_lock: None })
    }

    /// The socket's path goes through the folder's file descriptor, because such a path may be only 107 bytes long.
    pub(super) fn socket(&self) -> PathBuf {
        format!("/proc/self/fd/{}/{SOCKET}", self.handle.as_raw_fd()).into()
    }

    /// Tries to lock the folder for one command. Returns false while the service or another command has the lock.
    pub(super) fn try_lock_for_command(&self) -> anyhow::Result<bool> {
        let taken = try_lock(&self.handle).with_context(|| format!("cannot lock {}", self.path.display()))?;
        if taken {
            self.act_as_owner()?;
        }
        Ok(taken)
    }

    /// Locks the folder for the service or for a restore. It fails if a service already runs here, and waits if a
    /// command has the lock.
    pub fn lock_for_service(&mut self) -> anyhow::Result<()> {
        self.act_as_owner()?;
        let path = self.path.join(SERVICE_LOCK);
        let lock = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        if !try_lock(&lock)? {
            bail!("another tagbridge is already running on {}. Stop it first", self.path.display());
        }
        self.service_lock = Some(lock);
        if !try_lock(&self.handle)? {
            tracing::info!("waiting for a command that is working on the data folder");
            self.handle.lock()?;
        }
        Ok(())
    }

    /// If this process runs as root, switches to the folder's owner, because the service could not read files that root
    /// created.
    fn act_as_owner(&self) -> anyhow::Result<()> {
        umask(Mode::from_bits_truncate(0o077));
        let folder = self.handle.metadata()?;
        let (uid, gid) = (Uid::from_raw(folder.uid()), Gid::from_raw(folder.gid()));
        if !Uid::effective().is_root() || uid.is_root() {
            return Ok(());
        }
        let groups = match User::from_uid(uid)? {
            Some(owner) => getgrouplist(&std::ffi::CString::new(owner.name)?, owner.gid)?,
            None => Vec::new(),
        };
        setgroups(&groups)
            .and_then(|()| setgid(gid))
            .and_then(|()| setuid(uid))
            .with_context(|| format!("cannot act as the owner of {}", self.path.display()))
    }
}

fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}
