//! How much room history takes and has, and the reserve that keeps the audit log writable.

use std::fs::{self, OpenOptions};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::posix_fallocate;
use nix::sys::statvfs::{FsFlags, statvfs};

use super::catalog::CATALOG;
use super::manifest::MANIFEST;
use super::store::Store;
use super::{Error, FOLDER};

/// A file that holds space and nothing else. It exists only while the service runs.
const RESERVE: &str = "reserve";
const LARGEST_RESERVE: u64 = 16 << 20;
/// The reserve goes in parts, since whatever filled the disk may take each at once.
const PORTION: u64 = 512 << 10;

/// Frees some of the space that is held back for the audit log. False if none is left.
pub fn release_reserve(data_dir: &Path) -> bool {
    release(&data_dir.join(FOLDER))
}

fn release(folder: &Path) -> bool {
    OpenOptions::new().write(true).open(folder.join(RESERVE)).is_ok_and(|file| {
        let size = file.metadata().map_or(0, |about| about.len());
        size > 0 && file.set_len(size.saturating_sub(PORTION)).is_ok()
    })
}

pub struct Room {
    pub free: u64,
    /// What the reserve should hold.
    pub reserve: u64,
}

impl Store {
    pub fn room(&self) -> Result<Room, Error> {
        let path = self.folder.path().ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
        let disk = statvfs(path).map_err(|errno| self.folder.failed("")(errno.into()))?;
        // Their types differ between architectures.
        let bytes = |blocks| (u128::from(blocks) * u128::from(disk.fragment_size())) as u64;
        let reserve = LARGEST_RESERVE.min(self.limits().max_size / 16).min(bytes(disk.blocks()) / 16);
        Ok(Room { free: bytes(disk.blocks_available()), reserve })
    }

    pub fn is_read_only(&self) -> bool {
        statvfs(self.folder.path()).is_ok_and(|disk| disk.flags().contains(FsFlags::ST_RDONLY))
    }

    /// Other writers stop before the journal has to.
    pub fn room_for(&self, bytes: u64) -> Result<(), Error> {
        let Room { free, reserve } = self.room()?;
        if free < bytes + reserve { Err(Error::NoSpace { free }) } else { Ok(()) }
    }

    /// Fails if the journal should stop. To resume takes more room than to go on, or it would stutter.
    pub fn keep_reserve(&self, resuming: bool) -> Result<(), Error> {
        let Room { free, reserve } = self.room()?;
        let lacking = reserve.saturating_sub(self.folder.size_of(RESERVE));
        if free < lacking + if resuming { reserve } else { reserve / 2 } {
            return Err(Error::NoSpace { free });
        }
        if self.folder.size_of(RESERVE) != reserve {
            let (path, failed) = (self.folder.path().join(RESERVE), self.folder.failed(RESERVE));
            self.folder.make()?;
            let file =
                OpenOptions::new().write(true).create(true).truncate(false).open(path).map_err(&failed)?;
            // At most 16 MiB, so it fits any offset type.
            match posix_fallocate(&file, 0, reserve as _) {
                // Some file systems cannot set space aside; the margin that the journal leaves remains.
                Ok(()) | Err(Errno::EOPNOTSUPP | Errno::EINVAL) => file.set_len(reserve).map_err(failed)?,
                Err(errno) => return Err(failed(errno.into())),
            }
        }
        Ok(())
    }

    /// Gives the audit log room before it has to ask.
    pub fn spend_reserve(&self) {
        if self.room().is_ok_and(|room| room.free < PORTION.min(room.reserve / 4)) {
            release(self.folder.path());
        }
    }

    pub fn drop_reserve(&self) {
        fs::remove_file(self.folder.path().join(RESERVE)).ok();
    }

    /// Files are kept to about this size, since a whole one is what `max_size` removes.
    pub fn largest_file(&self) -> u64 {
        self.limits().max_size / 16
    }

    /// What history may hold at rest: the remainder is for the file that is being made.
    pub fn size_limit(&self) -> u64 {
        self.limits().max_size - 2 * self.largest_file()
    }

    pub fn bytes_used(&self) -> u64 {
        let view = self.view();
        let aside: Vec<_> =
            self.shelf.lock().manifest.damage.iter().map(|damage| damage.name_aside()).collect();
        let others =
            aside.into_iter().chain(CATALOG.copies()).chain(MANIFEST.copies()).chain([RESERVE.into()]);
        let journals = view.journals.iter().map(|(journal, _)| journal.size());
        let segments = view.segments.iter().map(|segment| segment.size);
        others.map(|name| self.folder.size_of(&name)).chain(journals).chain(segments).sum()
    }
}
