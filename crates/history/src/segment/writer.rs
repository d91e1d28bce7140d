//! Writes one segment file, a series at a time.

use tagbridge_core::series::{Time, Window};

use super::{Body, DirectoryEntry, FileRange, Footer, MAGIC, Page, Segment};
use crate::catalog::SeriesId;
use crate::disk::{self, File, Folder};
use crate::manifest::FileId;
use crate::windows::enclosing;
use crate::{Error, encoding, shard_of};

/// An import has a writer open for each of its days, so each writer's buffer is small.
const BUFFER: usize = 16 << 10;
/// The file is synced after this many bytes. With more unsynced, the journal's next commit may have to wait for it.
const SYNC_EVERY: u64 = 8 << 20;

/// New segment files that the manifest does not list yet. Dropping this removes them.
pub struct Unpublished {
    folder: Folder,
    ids: Vec<FileId>,
    pub segments: Vec<Segment>,
}

impl Unpublished {
    pub fn new(folder: &Folder) -> Unpublished {
        Unpublished { folder: folder.clone(), ids: Vec::new(), segments: Vec::new() }
    }

    pub fn append(&mut self, mut other: Unpublished) {
        self.ids.append(&mut other.ids);
        self.segments.append(&mut other.segments);
    }

    /// Returns the segments, whose files are then no longer removed on drop.
    pub fn into_segments(mut self) -> Vec<Segment> {
        self.ids.clear();
        std::mem::take(&mut self.segments)
    }
}

impl Drop for Unpublished {
    fn drop(&mut self) {
        self.ids.iter().for_each(|id| self.folder.remove(&Segment::name(*id)));
    }
}

pub struct SegmentWriter {
    id: FileId,
    file: File,
    buffer: Vec<u8>,
    flushed: u64,
    window: Option<Window>,
    directory: Vec<u8>,
    listed_until: Time,
    page: Page,
    pages: Vec<(u32, FileRange)>,
    holds_summaries: bool,
}

impl SegmentWriter {
    pub fn create(files: &mut Unpublished, id: FileId) -> Result<SegmentWriter, Error> {
        files.ids.push(id);
        Ok(SegmentWriter {
            id,
            file: files.folder.create(&Segment::name(id))?,
            buffer: disk::header(MAGIC),
            flushed: 0,
            window: None,
            directory: Vec::new(),
            listed_until: Time::default(),
            page: Page::new(),
            pages: Vec::new(),
            holds_summaries: false,
        })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<FileRange, Error> {
        let start = self.buffer.len();
        self.buffer.extend(bytes);
        encoding::add_checksum(&mut self.buffer, start);
        let range =
            FileRange { offset: self.flushed + start as u64, length: (self.buffer.len() - start) as u32 };
        if self.buffer.len() >= BUFFER {
            self.flush()?;
        }
        Ok(range)
    }

    fn flush(&mut self) -> Result<(), Error> {
        let before = self.flushed;
        self.file.write(before, &self.buffer)?;
        self.flushed += self.buffer.len() as u64;
        self.buffer.clear();
        if before / SYNC_EVERY == self.flushed / SYNC_EVERY { Ok(()) } else { self.file.sync() }
    }

    /// Lists the next block of the present series.
    pub fn list(&mut self, window: Window, body: Body) {
        let after = window.start().millis_since(self.listed_until);
        encoding::put(&mut self.directory, &DirectoryEntry { after, millis: window.millis(), body });
        self.listed_until = window.end();
        self.window = Some(enclosing(self.window, window));
    }

    /// Gives the present series its hourly summaries in place of a directory. `window` is that of the whole file.
    pub fn put_summaries(&mut self, window: Window, bytes: Vec<u8>) {
        (self.window, self.directory, self.holds_summaries) = (Some(window), bytes, true);
    }

    /// Writes the directory of the blocks listed since the last call. Series must come in rising order.
    pub fn end_series(&mut self, series: SeriesId) -> Result<(), Error> {
        if self.directory.is_empty() {
            return Ok(());
        }
        if self.page.last().is_some_and(|(last, _)| shard_of(*last) != shard_of(series)) {
            self.end_page()?;
        }
        let directory = std::mem::take(&mut self.directory);
        let range = self.append(&directory)?;
        self.page.push((series, range));
        self.listed_until = Time::default();
        Ok(())
    }

    fn end_page(&mut self) -> Result<(), Error> {
        let page = std::mem::take(&mut self.page);
        if let Some((series, _)) = page.first() {
            let range = self.append(&encoding::bytes_of(&page))?;
            self.pages.push((shard_of(*series), range));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Segment, Error> {
        self.end_page()?;
        let window = self.window.unwrap_or(Window::new(Time::default(), Time::default()));
        let footer = encoding::bytes_of(&Footer {
            window,
            pages: std::mem::take(&mut self.pages),
            holds_summaries: self.holds_summaries,
        });
        let length = self.append(&footer)?.length;
        self.append(&length.to_le_bytes())?;
        self.flush()?;
        self.file.sync()?;
        Segment::from_file(self.file, self.id)
    }
}
