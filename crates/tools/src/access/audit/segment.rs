//! The log's files: a header line, records, and in the newest file padding for records to come.
//!
//! The padding is the log's reserved disk space. Writing over it also changes no file system
//! metadata, so a sync costs one small write and never waits for the file system's journal.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tagbridge_core::series::Time;

use super::record::Head;

pub(super) const VERSION: u32 = 1;
/// JSON readers skip this byte as white space, and no record contains it.
const PAD: u8 = b'\t';
static PADDING: [u8; 64 * 1024] = [PAD; 64 * 1024];
/// The limit on one write. A power cut can therefore damage only this many bytes at the end of the log.
pub(super) const MAX_WRITE_BYTES: usize = 256 * 1024;

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub tagbridge_audit: u32,
    pub opened: Time,
    /// The head of the chain before this file's first record.
    pub after: Head,
}

/// The log's files, oldest first.
pub(super) fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        let numbered = path.file_stem().and_then(|stem| stem.to_str()?.parse::<u64>().ok()).is_some();
        numbered && path.extension().is_some_and(|extension| extension == "jsonl")
    });
    paths.sort();
    Ok(paths)
}

fn first_line(path: &Path) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    BufReader::new(File::open(path)?.take(4096)).read_until(b'\n', &mut line)?;
    Ok(line)
}

pub(super) fn version(path: &Path) -> Option<u64> {
    let header: serde_json::Value = serde_json::from_slice(&first_line(path).ok()?).ok()?;
    header["tagbridge_audit"].as_u64()
}

pub(super) fn header(path: &Path) -> io::Result<Option<Header>> {
    Ok(serde_json::from_slice(&first_line(path)?).ok())
}

/// Returns the offset at which the padding starts.
fn end_of_text(file: &File) -> io::Result<u64> {
    let (mut end, mut block) = (file.metadata()?.len(), vec![0; PADDING.len()]);
    while end > 0 {
        let start = end.saturating_sub(PADDING.len() as u64);
        let block = &mut block[..(end - start) as usize];
        match file.read_exact_at(block, start) {
            // The writer has just moved on to a new file and cut the padding off this one.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return end_of_text(file),
            read => read?,
        }
        if *block != PADDING[..block.len()] {
            return Ok(start + block.iter().rposition(|&byte| byte != PAD).map_or(0, |last| last as u64 + 1));
        }
        end = start;
    }
    Ok(0)
}

/// The sectors of one write reach the disk in any order, so a torn write may have padding in the middle.
/// A single stray tab is not such a hole. It is damage, and is left for `verify` to report.
fn first_hole(text: &[u8], offset: u64) -> Option<usize> {
    const SECTOR: usize = 512;
    memchr::memchr_iter(PAD, text).find(|&at| {
        let length = text[at..].iter().take(SECTOR).take_while(|&&byte| byte == PAD).count();
        let ends_a_sector = (offset + (at + length) as u64).is_multiple_of(SECTOR as u64);
        length == SECTOR || (ends_a_sector && text[..at].ends_with(b"\n"))
    })
}

/// Overwrites an incomplete last write with padding. Returns the offset at which the complete lines end, and the bytes
/// just before it.
fn remove_torn_write(file: &File, mut written: u64) -> io::Result<(u64, Vec<u8>)> {
    loop {
        let start = written.saturating_sub(MAX_WRITE_BYTES as u64);
        let mut tail = vec![0; (written - start) as usize];
        file.read_exact_at(&mut tail, start)?;
        let hole = first_hole(&tail, start);
        let whole = memchr::memrchr(b'\n', &tail[..hole.unwrap_or(tail.len())]).map_or(0, |last| last + 1);
        if hole.is_none() && Head::claimed_by(&tail[whole..]).is_some() {
            // Only the line break is missing.
            file.write_all_at(b"\n", written)?;
            return Ok((written + 1, tail));
        }
        file.write_all_at(&vec![PAD; tail.len() - whole], start + whole as u64)?;
        tail.truncate(whole);
        if whole > 0 || start == 0 {
            return Ok((start + whole as u64, tail));
        }
        written = end_of_text(file)?;
    }
}

/// Visits each whole line after the header, with its line number.
pub(super) fn each_line(
    path: &Path,
    mut visit: impl FnMut(usize, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let file = File::open(path)?;
    let end = end_of_text(&file)?;
    let mut reader = BufReader::with_capacity(128 * 1024, file.take(end));
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        reader.read_until(b'\n', &mut line)?;
        match line.strip_suffix(b"\n") {
            Some(_) if number == 1 => {}
            Some(line) => visit(number, line)?,
            None => break,
        }
    }
    Ok(())
}

/// The newest file, open for writing.
pub(super) struct Segment {
    pub path: PathBuf,
    pub opened: Time,
    file: File,
    inode: u64,
    end: u64,
    length: u64,
}

/// What was found at the end of the newest file.
pub(super) struct Tail {
    pub head: Option<Head>,
    /// The remains of a write that was never confirmed, now removed.
    pub torn_bytes: u64,
}

impl Segment {
    /// A new file with `reserve` bytes of padding. It is written under a temporary name, and renamed when complete.
    pub fn create(folder: &Path, opened: Time, after: &Head, reserve: u64) -> io::Result<Segment> {
        let temporary = folder.join("next.tmp");
        let path = folder.join(format!("{:016}.jsonl", after.seq + 1));
        if path.exists() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let make = || {
            let file = OpenOptions::new()
                .read(true)
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(&temporary)?;
            let inode = file.metadata()?.ino();
            let mut segment = Segment { path, opened, file, inode, end: 0, length: 0 };
            segment.pad_to(reserve)?;
            let header = Header { tagbridge_audit: VERSION, opened, after: after.clone() };
            segment.append((serde_json::to_string(&header)? + "\n").as_bytes())?;
            fs::rename(&temporary, &segment.path)?;
            File::open(folder)?.sync_all()?;
            Ok(segment)
        };
        make().inspect_err(|_| drop(fs::remove_file(&temporary)))
    }

    pub fn resume(path: &Path) -> io::Result<(Segment, Tail)> {
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        let written = end_of_text(&file)?;
        let (end, tail) = remove_torn_write(&file, written)?;
        let (header, metadata) = (header(path)?, file.metadata()?);
        let opened = header.as_ref().map_or(Time::MIN, |header| header.opened);
        let mut head = tail.rsplit(|&byte| byte == b'\n').find_map(Head::claimed_by).map(|found| found.0);
        if head.is_none() {
            head = header.map(|header| header.after);
            each_line(path, |_, line| {
                head = Head::claimed_by(line).map(|found| found.0).or(head.take());
                Ok(())
            })?;
        }
        let segment =
            Segment { path: path.into(), opened, file, inode: metadata.ino(), end, length: metadata.len() };
        Ok((segment, Tail { head, torn_bytes: written.saturating_sub(end) }))
    }

    /// False once someone has replaced, removed or resized the file, since further records would then be lost.
    pub fn is_in_place(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|found| (found.ino(), found.len()) == (self.inode, self.length))
    }

    pub fn used(&self) -> u64 {
        self.end
    }

    pub fn reserved(&self) -> u64 {
        self.length - self.end
    }

    /// The lines are on the disk when this returns.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        self.file.write_all_at(lines, self.end)?;
        self.file.sync_data()?;
        self.end += lines.len() as u64;
        self.length = self.length.max(self.end);
        Ok(())
    }

    /// If the disk fills up part way, the padding written so far stays.
    pub fn pad_to(&mut self, reserve: u64) -> io::Result<()> {
        while self.reserved() < reserve {
            // A page at a time: the kernel caches a large write as one piece, and rewrites all of it for each record.
            let page = 4096 - self.length as usize % 4096;
            self.length += self.file.write_at(&PADDING[..page], self.length)? as u64;
        }
        Ok(())
    }

    /// Cuts off the padding, which frees its disk space.
    pub fn finish(self) -> io::Result<()> {
        self.file.set_len(self.end)
    }
}
