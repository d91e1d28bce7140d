//! Every read and write of the history folder, and the header that gives each file its version.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

#[cfg(test)]
use super::tests::power::{Change, Changes};
use super::{Error, encoding};

/// The format version of every file in the folder.
pub const VERSION: u32 = 3;
pub const HEADER: usize = 16;

/// The first eight bytes of a file, which say what it is.
pub type Magic = &'static [u8; 8];

pub fn header(magic: Magic) -> Vec<u8> {
    let mut bytes = [&magic[..], &VERSION.to_le_bytes()].concat();
    encoding::add_checksum(&mut bytes, 0);
    bytes
}

/// Returns the contents of a file that holds one value: the header, the value and its checksum.
pub fn encode_file(magic: Magic, value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = header(magic);
    encoding::put(&mut bytes, value);
    encoding::add_checksum(&mut bytes, HEADER);
    bytes
}

#[derive(Clone)]
pub struct Folder {
    path: Arc<Path>,
    written: Arc<AtomicU64>,
    #[cfg(test)]
    pub changes: Changes,
}

pub struct File {
    file: fs::File,
    name: String,
    folder: Folder,
}

impl Folder {
    pub fn new(path: &Path) -> Folder {
        Folder {
            path: path.into(),
            written: Arc::default(),
            #[cfg(test)]
            changes: Changes::default(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes_written(&self) -> u64 {
        self.written.load(Ordering::Relaxed)
    }

    /// Returns a function that adds the file's path to an I/O error.
    pub fn disk_error(&self, name: &str) -> impl Fn(io::Error) -> Error {
        move |cause| Error::Disk { path: self.path.join(name), cause }
    }

    pub fn create_if_missing(&self) -> Result<(), Error> {
        if !self.path.is_dir() {
            fs::create_dir_all(&self.path).map_err(self.disk_error(""))?;
            if let Some(parent) = self.path.parent().filter(|parent| parent.is_dir()) {
                fs::File::open(parent).and_then(|parent| parent.sync_all()).map_err(self.disk_error(".."))?;
            }
        }
        Ok(())
    }

    pub fn names(&self) -> Result<Vec<String>, Error> {
        let entries = match fs::read_dir(&self.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(self.disk_error(""))?,
        };
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.collect::<io::Result<_>>().map_err(self.disk_error(""))
    }

    pub fn size_of(&self, name: &str) -> u64 {
        fs::metadata(self.path.join(name)).map_or(0, |metadata| metadata.len())
    }

    /// Opens a file for reading. It fails if the file is of another kind or of a newer version.
    pub fn open(&self, name: &str, magic: Magic) -> Result<File, Error> {
        let file = self.open_unchecked(name)?;
        file.check_header(magic)?;
        Ok(file)
    }

    pub fn open_unchecked(&self, name: &str) -> Result<File, Error> {
        let file = fs::File::open(self.path.join(name)).map_err(self.disk_error(name))?;
        Ok(File { file, name: name.into(), folder: self.clone() })
    }

    pub fn create(&self, name: &str) -> Result<File, Error> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(true).mode(0o640);
        let file = options.open(self.path.join(name)).map_err(self.disk_error(name))?;
        #[cfg(test)]
        self.changes.note(|| Change::Create(name.into()));
        Ok(File { file, name: name.into(), folder: self.clone() })
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<(), Error> {
        #[cfg(test)]
        self.changes.note(|| Change::Rename(from.into(), to.into()));
        fs::rename(self.path.join(from), self.path.join(to)).map_err(self.disk_error(from))
    }

    /// Removes a file. A failure is only logged, because the next start removes leftover files.
    pub fn remove(&self, name: &str) {
        #[cfg(test)]
        self.changes.note(|| Change::Remove(name.into()));
        if let Err(cause) = fs::remove_file(self.path.join(name)) {
            tracing::debug!("{}", self.disk_error(name)(cause));
        }
    }

    /// Makes the files' names durable.
    pub fn sync(&self) -> Result<(), Error> {
        #[cfg(test)]
        self.changes.note(|| Change::SyncNames);
        fs::File::open(&self.path).and_then(|folder| folder.sync_all()).map_err(self.disk_error(""))
    }
}

impl File {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn rename(&mut self, to: &str) -> Result<(), Error> {
        self.folder.rename(&self.name, to)?;
        self.name = to.into();
        Ok(())
    }

    fn path(&self) -> PathBuf {
        self.folder.path.join(&self.name)
    }

    pub fn damaged(&self) -> Error {
        Error::Damaged { path: self.path() }
    }

    pub fn check_header(&self, magic: Magic) -> Result<(), Error> {
        let header = self.read_checked(0, HEADER)?;
        let version = header.strip_prefix(magic).and_then(|rest| rest.try_into().ok());
        match version.map(u32::from_le_bytes).ok_or_else(|| self.damaged())? {
            found if found > VERSION => Err(Error::Newer { path: self.path(), found, known: VERSION }),
            _ => Ok(()),
        }
    }

    pub fn size(&self) -> Result<u64, Error> {
        Ok(self.file.metadata().map_err(self.folder.disk_error(&self.name))?.len())
    }

    /// Whether it was deleted or replaced after it was opened. It can still be read until it is closed.
    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }

    /// Fills `bytes`. A file that ends too soon, or a sector that cannot be read, counts as damage.
    pub fn read_into(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.file.read_exact_at(bytes, offset).map_err(|cause| {
            if cause.kind() == ErrorKind::UnexpectedEof || cause.raw_os_error() == Some(nix::libc::EIO) {
                self.damaged()
            } else {
                self.folder.disk_error(&self.name)(cause)
            }
        })
    }

    /// Reads `length` bytes, which replace the contents of `bytes`.
    pub fn read_to(&self, offset: u64, length: usize, bytes: &mut Vec<u8>) -> Result<(), Error> {
        // A length from a damaged file must not take all memory.
        if length > 1 << 20 && length as u64 > self.size()? {
            return Err(self.damaged());
        }
        bytes.resize(length, 0);
        self.read_into(offset, bytes)
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.read_to(offset, length, &mut bytes).map(|()| bytes)
    }

    /// Reads `length` bytes that end in their checksum, and returns them without it.
    pub fn read_checked(&self, offset: u64, length: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = self.read(offset, length)?;
        let body = encoding::checked(&bytes).map_err(|_| self.damaged())?.len();
        bytes.truncate(body);
        Ok(bytes)
    }

    /// Reads the value's bytes from a file that [`encode_file`] made, and verifies their checksum.
    pub fn read_body(&self) -> Result<Vec<u8>, Error> {
        let length = usize::try_from(self.size()?).map_err(|_| self.damaged())?;
        self.read_checked(HEADER as u64, length.saturating_sub(HEADER))
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        #[cfg(test)]
        self.folder.changes.note(|| Change::Write(self.name.clone(), offset, bytes.into()));
        self.folder.written.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(bytes, offset).map_err(self.folder.disk_error(&self.name))
    }

    pub fn lengthen(&self, to: u64) -> Result<(), Error> {
        #[cfg(test)]
        self.folder.changes.note(|| Change::Write(self.name.clone(), to, Vec::new()));
        self.file.set_len(to).map_err(self.folder.disk_error(&self.name))
    }

    pub fn sync(&self) -> Result<(), Error> {
        #[cfg(test)]
        self.folder.changes.note(|| Change::Sync(self.name.clone()));
        self.file.sync_data().map_err(self.folder.disk_error(&self.name))
    }
}
