//! How much disk space history uses and has left, and the margin that it leaves to the other stores.

use std::path::Path;

use nix::sys::statvfs::{FsFlags, statvfs};

use super::Error;
use super::catalog::CATALOG;
use super::manifest::MANIFEST;
use super::store::Store;

const MAX_MARGIN: u64 = 32 << 20;
/// A file that holds space for one more manifest, without which nothing could expire from a disk that
/// something else has filled. It exists only while the service runs.
const RESERVE: &str = "reserve";

pub struct DiskSpace {
    pub free: u64,
    /// Sealing, merging and importing leave this much free, and the journal half of it.
    pub margin: u64,
}

/// The most that history may hold while no file is being written. The remaining eighth is for the file that is being
/// made.
pub fn max_size_between_writes(max_size: u64) -> u64 {
    max_size - max_size / 8
}

impl Store {
    pub fn disk_space(&self) -> Result<DiskSpace, Error> {
        let path = self.folder.path().ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
        let disk = statvfs(path).map_err(|errno| self.folder.disk_error("")(errno.into()))?;
        // The types of these fields differ between architectures, so both are widened.
        let bytes = |blocks| (u128::from(blocks) * u128::from(disk.fragment_size())) as u64;
        Ok(DiskSpace {
            free: bytes(disk.blocks_available()),
            margin: MAX_MARGIN.min(bytes(disk.blocks()) / 16),
        })
    }

    pub fn is_read_only(&self) -> bool {
        statvfs(self.folder.path()).is_ok_and(|disk| disk.flags().contains(FsFlags::ST_RDONLY))
    }

    pub fn ensure_space_for(&self, bytes: u64) -> Result<(), Error> {
        let DiskSpace { free, margin } = self.disk_space()?;
        if free < bytes + margin { Err(Error::NoSpace { free }) } else { Ok(()) }
    }

    /// Fails if the disk is too full to record. Resuming needs twice the room of continuing, so that recording does
    /// not start and stop repeatedly.
    pub fn ensure_space_for_journal(&self, resuming: bool) -> Result<(), Error> {
        let DiskSpace { free, margin } = self.disk_space()?;
        if free < if resuming { margin } else { margin / 2 } {
            return Err(Error::NoSpace { free });
        }
        // The reserve must hold two copies of the manifest, each rounded up to whole blocks.
        let wanted = 2 * (self.folder.size_of(&MANIFEST.copies()[0]) + 4096).next_multiple_of(4096);
        if self.folder.size_of(RESERVE) < wanted {
            self.folder.create_if_missing()?;
            self.folder.create(RESERVE)?.write(0, &vec![0xff; wanted as usize])?;
        }
        Ok(())
    }

    pub fn release_reserve(&self) {
        self.folder.remove(RESERVE);
    }

    /// Files are kept to about this size, because `max_size` removes whole files.
    pub fn max_file_size(&self) -> u64 {
        self.limits().max_size / 16
    }

    pub fn bytes_used(&self) -> u64 {
        let view = self.view();
        let aside: Vec<_> =
            self.file_set.lock().manifest.damage.iter().map(|damage| damage.name_when_set_aside()).collect();
        let others =
            aside.into_iter().chain(CATALOG.copies()).chain(MANIFEST.copies()).chain([RESERVE.into()]);
        let journals = view.journals.iter().map(|(journal, _)| journal.size());
        let segments = view.all_segments().map(|segment| segment.size);
        others.map(|name| self.folder.size_of(&name)).chain(journals).chain(segments).sum()
    }
}
