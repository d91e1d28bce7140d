//! A segment is a file of history that never changes. It holds blocks of each series, and an index to them.
//!
//! The footer lists a page for each shard, a page lists a directory for each series, and a directory
//! lists that series' blocks with their summaries.

pub mod chunk;
mod column;
mod cursor;
mod grid;
mod rice;
pub mod summary;
pub mod times;
mod writer;

use std::sync::atomic::{AtomicBool, Ordering};

pub use column::Column;
pub use cursor::SegmentCursor;
use serde::{Deserialize, Serialize};
use tagbridge_core::series::Window;
pub use writer::{SegmentWriter, Unpublished};

use super::catalog::SeriesId;
use super::disk::{File, Folder, Magic};
use super::encoding::FileRange;
use super::manifest::FileId;
use super::{Error, encoding};

/// No block has more samples, so that reading a part of one stays quick.
pub const MAX_SAMPLES: usize = 16_384;

const MAGIC: Magic = b"TBRGsegm";
/// The size of the file's last part, which holds the footer's length and a checksum.
const TRAILER: u64 = 8;

#[derive(Serialize, Deserialize)]
struct Footer {
    window: Window,
    /// Where each shard's page is, in order of shard.
    pages: Vec<(u32, FileRange)>,
    /// If this is set, each series has its hourly summaries in place of a directory. Files before version 3 lack the
    /// field.
    holds_summaries: bool,
}

impl Footer {
    /// Whether its numbers are in the ranges that the arithmetic on them needs.
    fn is_plausible(&self) -> bool {
        const CENTURY: i64 = 36_525 * crate::DAY;
        const MAX_SHARDS: u32 = 1 << 20;
        self.window.start().millis().unsigned_abs() < 100 * CENTURY as u64
            && (0..2 * CENTURY).contains(&self.window.millis())
            && self.pages.is_sorted_by(|a, b| a.0 < b.0)
            && self.pages.last().is_none_or(|(shard, _)| *shard < MAX_SHARDS)
    }
}

/// Lists where each series of one shard has its directory, in order of series.
type Page = Vec<(SeriesId, FileRange)>;

/// One block's entry in a directory.
#[derive(Serialize, Deserialize)]
struct DirectoryEntry<'a> {
    /// Milliseconds since the end of the block before, or since 1970.
    after: i64,
    millis: i64,
    #[serde(borrow)]
    body: Body<'a>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Body<'a> {
    /// A chunk that is small enough to be stored in the directory itself.
    Inline(&'a [u8]),
    /// A chunk that is stored outside the directory. The summary is empty if there is none.
    Separate { chunk: FileRange, summary: &'a [u8] },
    /// The same, for a chunk that uses shared timestamps.
    Shared { shared_times: FileRange, chunk: FileRange, summary: &'a [u8] },
}

impl<'a> Body<'a> {
    pub fn separate(shared_times: Option<FileRange>, chunk: FileRange, summary: &'a [u8]) -> Body<'a> {
        match shared_times {
            Some(shared_times) => Body::Shared { shared_times, chunk, summary },
            None => Body::Separate { chunk, summary },
        }
    }
}

pub struct Segment {
    pub id: FileId,
    pub window: Window,
    pub size: u64,
    pub file: File,
    pub holds_summaries: bool,
    pages: Vec<(u32, FileRange)>,
    damaged: AtomicBool,
}

impl Segment {
    pub const EXTENSION: &str = ".segment";

    pub fn name(id: FileId) -> String {
        format!("{id:010}{}", Segment::EXTENSION)
    }

    pub fn open(folder: &Folder, id: FileId) -> Result<Segment, Error> {
        Segment::from_file(folder.open(&Segment::name(id), MAGIC)?, id)
    }

    fn from_file(file: File, id: FileId) -> Result<Segment, Error> {
        let (size, footer) = Segment::read_footer(&file)?;
        let Footer { window, pages, holds_summaries } = footer;
        Ok(Segment { id, window, size, file, holds_summaries, pages, damaged: false.into() })
    }

    fn read_footer(file: &File) -> Result<(u64, Footer), Error> {
        let size = file.size()?;
        let end = size.checked_sub(TRAILER).ok_or_else(|| file.damaged())?;
        let trailer = file.read_checked(end, TRAILER as usize)?;
        let length = u32::from_le_bytes(trailer.try_into().map_err(|_| file.damaged())?);
        let start = end.checked_sub(length.into()).ok_or_else(|| file.damaged())?;
        let mut bytes = file.read_checked(start, length as usize)?;
        // An older footer lacks its last field. This extra zero makes that field decode as false.
        bytes.push(0);
        let footer = encoding::take(&mut &bytes[..]).ok().filter(Footer::is_plausible);
        Ok((size, footer.ok_or_else(|| file.damaged())?))
    }

    /// Verifies the header and the footer, which are otherwise read only when the file is opened.
    pub fn verify_header_and_footer(&self) -> Result<(), Error> {
        if self.file.is_deleted() {
            return self.note_if_damaged(Err(self.file.damaged()));
        }
        self.note_if_damaged(
            self.file.check_header(MAGIC).and_then(|()| Segment::read_footer(&self.file).map(drop)),
        )
    }

    /// Whether any read has found damage.
    pub fn is_damaged(&self) -> bool {
        self.damaged.load(Ordering::Relaxed)
    }

    pub fn shards(&self) -> impl Iterator<Item = u32> {
        self.pages.iter().map(|(shard, _)| *shard)
    }

    /// Returns every series number in this file's shards. Some of those series may have no data here.
    pub fn series(&self) -> impl Iterator<Item = SeriesId> {
        crate::series_of(self.shards())
    }

    fn page(&self, shard: u32) -> Result<Page, Error> {
        let Ok(at) = self.pages.binary_search_by_key(&shard, |(shard, _)| *shard) else {
            return Ok(Page::new());
        };
        self.or_damaged(encoding::take(&mut &self.read(self.pages[at].1)?[..]))
    }

    fn directory_in(&self, page: &Page, series: SeriesId) -> Result<Option<Vec<u8>>, Error> {
        let Ok(at) = page.binary_search_by_key(&series, |(series, _)| *series) else { return Ok(None) };
        self.read(page[at].1).map(Some)
    }

    /// The bytes that a series' page points to, if the series is in this file.
    pub fn directory(&self, series: SeriesId) -> Result<Option<Vec<u8>>, Error> {
        self.directory_in(&self.page(crate::shard_of(series))?, series)
    }

    fn read(&self, range: FileRange) -> Result<Vec<u8>, Error> {
        self.note_if_damaged(self.file.read_checked(range.offset, range.length as usize))
    }

    /// Turns a decoding error into an error that names this file, and marks the file as damaged.
    pub fn or_damaged<T>(&self, result: Result<T, encoding::Corrupt>) -> Result<T, Error> {
        self.note_if_damaged(result.map_err(|_| self.file.damaged()))
    }

    fn note_if_damaged<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        if let Err(Error::Damaged { .. }) = result {
            self.damaged.store(true, Ordering::Relaxed);
        }
        result
    }
}
