//! The store's errors.

use std::io::ErrorKind;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {cause}{}", path.display(), remedy(cause))]
    Disk { path: PathBuf, cause: std::io::Error },
    #[error(
        "{} has format version {found}, and this tagbridge reads up to {known}. It was left untouched; \
         install the newer tagbridge that wrote it", path.display()
    )]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("{} is damaged. Run: tagbridge history check", path.display())]
    Damaged { path: PathBuf },
    #[error("the system clock is earlier than the last recorded time. Set the clock, then try again")]
    NoClock,
    #[error("the disk has only {} free, too little for this. Free some space", bytesize::ByteSize(*free))]
    NoSpace { free: u64 },
    #[error("tagbridge is stopping, so nothing was stored. Try again")]
    Stopping,
    #[error("there is no import {id}. To list the imports, run: tagbridge history imports")]
    NoSuchImport { id: u64 },
    #[error("import {id} has already been undone")]
    AlreadyUndone { id: u64 },
    #[error(
        "import {id} cannot be undone: a clock correction has since moved data in the time that it filled, so \
         its samples can no longer be told from collected ones"
    )]
    ImportMoved { id: u64 },
    #[error("cannot make hourly summaries: {0:#}")]
    Summary(anyhow::Error),
}

/// Turns damage into `None`, and passes other errors on.
pub fn unless_damaged<T>(read: Result<T, Error>) -> Result<Option<T>, Error> {
    match read {
        Err(Error::Damaged { .. }) => Ok(None),
        other => other.map(Some),
    }
}

fn remedy(cause: &std::io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => ". Free some space on that disk",
        ErrorKind::ReadOnlyFilesystem => ". Check the disk, then mount it writable",
        ErrorKind::PermissionDenied => ". Give it to the user that tagbridge runs as",
        _ => "",
    }
}

impl Error {
    pub(super) fn io_error_kind(&self) -> Option<ErrorKind> {
        match self {
            Error::Disk { cause, .. } => Some(cause.kind()),
            _ => None,
        }
    }
}
