//! Holding an import's rows, in any order and any number, until they can be read back by tag and day.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;

use super::journal::{Entry, Rows, read_rows};
use super::store::Store;
use super::{DAY, Error, wire};
use crate::series::{GapReason, Sample, Time};

/// Beyond this many bytes, rows go to a file that has no name, and so does not outlive a crash.
const IN_MEMORY: usize = 4 << 20;

#[derive(Clone)]
pub struct Row {
    pub sample: Sample,
    /// Where its hold ends, if that was given.
    pub until: Option<Time>,
}

/// One tag's rows.
#[derive(Default)]
pub struct Days(pub BTreeMap<i64, Day>);

#[derive(Default)]
pub struct Day {
    pub count: u64,
    rows: Rows,
    /// The offset and length of its latest part in the file, which begins with those of the one before.
    spilled: Option<(u64, usize)>,
}

#[derive(Default)]
pub struct Staging {
    pub tags: Vec<Days>,
    in_memory: usize,
    file: Option<File>,
    size: u64,
}

impl Staging {
    #[inline]
    pub fn push(&mut self, store: &Store, tag: usize, row: &Row) -> Result<(), Error> {
        let day = self.tags[tag].0.entry(row.sample.time.millis().div_euclid(DAY)).or_default();
        let before = day.rows.bytes.len();
        day.rows.push(0, row.sample.time, &Entry::of(&row.sample));
        if let Some(until) = row.until {
            day.rows.push(0, until, &Entry::Gap(GapReason::NotCollected));
        }
        day.count += 1;
        self.in_memory += day.rows.bytes.len() - before;
        if self.in_memory < IN_MEMORY { Ok(()) } else { self.spill(store) }
    }

    fn spill(&mut self, store: &Store) -> Result<(), Error> {
        store.go_on()?;
        store.folder.make()?;
        store.room_for(self.in_memory as u64)?;
        let mut write = || {
            let file = match &self.file {
                Some(file) => file,
                None => self.file.insert(tempfile::tempfile_in(store.folder.path())?),
            };
            let mut file = BufWriter::with_capacity(64 << 10, file);
            for day in self.tags.iter_mut().flat_map(|days| days.0.values_mut()) {
                if !day.rows.bytes.is_empty() {
                    let (link, rows) = (wire::bytes_of(&day.spilled), std::mem::take(&mut day.rows).bytes);
                    file.write_all(&link)?;
                    file.write_all(&rows)?;
                    day.spilled = Some((self.size, link.len() + rows.len()));
                    self.size += (link.len() + rows.len()) as u64;
                }
            }
            self.in_memory = 0;
            file.flush()
        };
        write().map_err(store.folder.failed(""))
    }

    /// A day's rows in order of time, with only the last to arrive of any that share one.
    pub fn read(&self, store: &Store, day: &Day) -> Result<Vec<Row>, Error> {
        let garbled = |_| Error::Damaged { path: store.folder.path().into() };
        let (mut parts, mut link) = (vec![day.rows.bytes.clone()], day.spilled);
        while let Some((file, (offset, length))) = self.file.as_ref().zip(link) {
            let mut part = vec![0; length];
            file.read_exact_at(&mut part, offset).map_err(store.folder.failed(""))?;
            let mut rest = &part[..];
            link = wire::take(&mut rest).map_err(garbled)?;
            parts.push(rest.to_vec());
        }
        let mut rows = Vec::<Row>::with_capacity(day.count as usize);
        for part in parts.iter().rev() {
            let read = read_rows(part, |row| match (row.entry.into_sample(row.time), rows.last_mut()) {
                (Some(sample), _) => rows.push(Row { sample, until: None }),
                (None, last) => last.into_iter().for_each(|last| last.until = Some(row.time)),
            });
            read.map_err(garbled)?;
        }
        rows.sort_by_key(|row| row.sample.time);
        rows.dedup_by(|later, kept| {
            let repeats = later.sample.time == kept.sample.time;
            if repeats {
                std::mem::swap(later, kept);
            }
            repeats
        });
        Ok(rows)
    }
}
