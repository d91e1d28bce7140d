//! Buffers an import's rows, which come in any order and number, and returns them by tag and day.
//!
//! When the buffer is full, each tag's rows of each day are spilled to a temporary file as one part. The
//! parts of a tag form a linked list in that file, so memory grows with the number of tags and not with
//! the time that they span.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};
use tagbridge_core::series::{GapReason, Sample, Time};

use super::journal::{Payload, RowContent, Rows, read_rows};
use super::store::Store;
use super::{DAY, Error, encoding};

const MAX_BUFFERED_BYTES: usize = 4 << 20;
/// What a tag's day costs in memory before its first row.
const DAY_OVERHEAD: usize = 100;

#[derive(Clone)]
pub struct ImportRow {
    pub sample: Sample,
    /// Where its hold ends, if that was given.
    pub until: Option<Time>,
}

/// An offset and a length in the file.
type PartRange = (u64, usize);

/// This is written after a part's rows. `earlier` points to the trailer of the tag's previous part.
#[derive(Serialize, Deserialize)]
struct PartTrailer {
    day: i64,
    rows: PartRange,
    earlier: Option<PartRange>,
}

#[derive(Default)]
struct Staged {
    /// Each day's buffered rows, and their count.
    days: BTreeMap<i64, (Rows, u64)>,
    last_trailer: Option<PartRange>,
}

#[derive(Default)]
pub struct Staging {
    tags: Vec<Staged>,
    in_memory: usize,
    /// An unnamed temporary file, so that a crash leaves nothing behind.
    file: Option<File>,
    size: u64,
    /// How many rows of each day are in the file.
    spilled: BTreeMap<i64, u64>,
}

impl Staging {
    /// Returns the index by which the other methods know the new tag.
    pub fn add_tag(&mut self) -> usize {
        self.tags.push(Staged::default());
        self.tags.len() - 1
    }

    #[inline]
    pub fn push(&mut self, store: &Store, tag: usize, row: &ImportRow) -> Result<(), Error> {
        let (rows, count) = self.tags[tag].days.entry(row.sample.time.millis().div_euclid(DAY)).or_default();
        let before = rows.bytes.len();
        rows.push(0, row.sample.time, &RowContent::of(&row.sample));
        if let Some(until) = row.until {
            rows.push(0, until, &RowContent::Gap(GapReason::NotCollected));
        }
        self.in_memory += rows.bytes.len() - before + if *count == 0 { DAY_OVERHEAD } else { 0 };
        *count += 1;
        // The limit grows with the number of tags, because with very many tags each part would otherwise have only a
        // row or two.
        if self.in_memory < MAX_BUFFERED_BYTES + 2 * DAY_OVERHEAD * self.tags.len() {
            return Ok(());
        }
        store.ensure_not_stopping()?;
        store.folder.create_if_missing()?;
        store.ensure_space_for(self.in_memory as u64)?;
        self.spill(store).map_err(store.folder.disk_error(""))
    }

    fn spill(&mut self, store: &Store) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(store.folder.path())?),
        };
        let mut file = BufWriter::with_capacity(64 << 10, file);
        let mut append = |bytes: &[u8]| {
            self.size += bytes.len() as u64;
            file.write_all(bytes).map(|()| (self.size - bytes.len() as u64, bytes.len()))
        };
        for tag in &mut self.tags {
            for (day, (rows, count)) in std::mem::take(&mut tag.days) {
                let trailer = PartTrailer { day, rows: append(&rows.bytes)?, earlier: tag.last_trailer };
                tag.last_trailer = Some(append(&encoding::bytes_of(&trailer))?);
                *self.spilled.entry(day).or_default() += count;
            }
        }
        self.in_memory = 0;
        file.flush()
    }

    /// How many rows the fullest day has.
    pub fn max_rows_a_day(&self) -> u64 {
        let mut counts = self.spilled.clone();
        for (day, (_, count)) in self.tags.iter().flat_map(|tag| &tag.days) {
            *counts.entry(*day).or_default() += count;
        }
        counts.into_values().max().unwrap_or(0)
    }

    fn read(&self, (offset, length): PartRange) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.iter().try_for_each(|file| file.read_exact_at(&mut bytes, offset))?;
        Ok(bytes)
    }

    /// A tag's days in order, each with its rows as they arrived.
    pub fn days(&self, tag: usize) -> io::Result<impl Iterator<Item = io::Result<Vec<ImportRow>>>> {
        let (tag, invalid_data) = (&self.tags[tag], |_| io::Error::from(io::ErrorKind::InvalidData));
        let mut parts: BTreeMap<i64, Vec<PartRange>> =
            tag.days.keys().map(|day| (*day, Vec::new())).collect();
        let mut next = tag.last_trailer;
        while let Some(place) = next {
            let trailer: PartTrailer = encoding::take(&mut &self.read(place)?[..]).map_err(invalid_data)?;
            parts.entry(trailer.day).or_default().push(trailer.rows);
            next = trailer.earlier;
        }
        Ok(parts.into_iter().map(move |(day, places)| {
            let mut rows = Vec::<ImportRow>::new();
            let mut add = |bytes: &[u8]| {
                read_rows(bytes, |row| {
                    let Payload::Whole(content) = row.payload else { return Err(encoding::Corrupt) };
                    match content.into_sample(row.time) {
                        Some(sample) => rows.push(ImportRow { sample, until: None }),
                        None => rows.last_mut().into_iter().for_each(|last| last.until = Some(row.time)),
                    }
                    Ok(())
                })
            };
            places.into_iter().rev().try_for_each(|place| add(&self.read(place)?).map_err(invalid_data))?;
            tag.days.get(&day).map_or(Ok(()), |(rows, _)| add(&rows.bytes)).map_err(invalid_data)?;
            Ok(rows)
        }))
    }
}
