//! A consistent copy of the store. Segments never change and journals only grow, so it blocks nothing.

use std::io::{self, Read};

use super::catalog::CATALOG;
use super::disk::File;
use super::manifest::MANIFEST;
use super::store::Store;

type Receiver<'a> = dyn FnMut(&str, u64, &mut dyn Read) -> io::Result<()> + 'a;

/// Reads the first `end` bytes of a file, which may have been removed since it was opened.
struct FilePrefix<'a> {
    file: &'a File,
    offset: u64,
    end: u64,
}

impl Read for FilePrefix<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let length = (self.end - self.offset).min(bytes.len() as u64) as usize;
        self.file.read_into(self.offset, &mut bytes[..length]).map_err(io::Error::other)?;
        self.offset += length as u64;
        Ok(length)
    }
}

impl Store {
    pub fn snapshot(&self, each: &mut Receiver) -> io::Result<()> {
        let mut file_set = self.file_set.lock();
        let (view, manifest) = (file_set.view(), file_set.manifest.clone());
        drop(file_set);
        // The newest is looked at first, because once a journal has a frame, the one before it is complete.
        let journals: Vec<_> =
            view.journals.iter().rev().filter_map(|(journal, _)| journal.committed()).collect();
        // The catalog is copied last, so that it knows every series in the other files.
        for (mirrored, bytes) in
            [(CATALOG, CATALOG.bytes(0, &*self.catalog())), (MANIFEST, MANIFEST.bytes(0, &manifest))]
        {
            mirrored.copies().iter().try_for_each(|name| each(name, bytes.len() as u64, &mut &bytes[..]))?;
        }
        // An import whose coverage file cannot be read cannot be undone here either.
        for file in manifest.imports.iter().filter_map(|import| self.open_coverage(import).ok()) {
            let end = file.size().map_err(io::Error::other)?;
            each(file.name(), end, &mut FilePrefix { file: &file, offset: 0, end })?;
        }
        let segments = view.all_segments().map(|segment| (&segment.file, segment.size, segment.size));
        for (file, end, size) in segments.chain(journals) {
            // A journal's file is longer than its frames, and the rest is zeros.
            let mut contents = FilePrefix { file, offset: 0, end }.chain(io::repeat(0).take(size - end));
            each(file.name(), size, &mut contents)?;
        }
        Ok(())
    }
}
