//! The whole data folder as one tar archive: a label, the files, then a checksum of each.

mod pack;
mod unpack;

use std::collections::BTreeMap;
use std::io::{self, Read};

pub use pack::pack;
use serde::{Deserialize, Serialize};
use tagbridge_core::series::Time;
pub use unpack::restore;

const VERSION: u32 = 1;
const LABEL: &str = "tagbridge-backup.json";
const FILES: &str = "data";
const CHECKSUMS: &str = "checksums.json";

/// The subfolders of the data folder for a restore in progress, and for the data that restores have replaced.
const RESTORING: &str = ".restoring";
const REPLACED: &str = "replaced";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub format: u32,
    pub tagbridge: String,
    pub site: String,
    pub made_at: jiff::Timestamp,
}

impl Label {
    fn new(site: &str, now: Time) -> Label {
        Label {
            format: VERSION,
            tagbridge: tagbridge_core::VERSION.into(),
            site: site.into(),
            made_at: now.timestamp(),
        }
    }
}

/// What went into a backup, or came out of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contents {
    #[serde(flatten)]
    pub label: Label,
    pub files: u64,
    pub bytes: u64,
}

/// The size and CRC-32 of each file, by its path in the data folder.
type Checksums = BTreeMap<String, (u64, u32)>;

impl Contents {
    fn new(label: Label, checksums: &Checksums) -> Contents {
        Contents {
            label,
            files: checksums.len() as u64,
            bytes: checksums.values().map(|(size, _)| size).sum(),
        }
    }
}

/// Counts the bytes that are read through it, and computes their CRC-32.
struct ChecksumReader<R> {
    inner: R,
    size: u64,
    hasher: crc32fast::Hasher,
}

impl<R> ChecksumReader<R> {
    fn new(inner: R) -> ChecksumReader<R> {
        ChecksumReader { inner, size: 0, hasher: crc32fast::Hasher::new() }
    }

    fn finish(self) -> (u64, u32) {
        (self.size, self.hasher.finalize())
    }
}

impl<R: Read> Read for ChecksumReader<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(bytes)?;
        self.size += length as u64;
        self.hasher.update(&bytes[..length]);
        Ok(length)
    }
}
