//! A frame is one commit on the disk. It has a header, a table, and then each shard's rows. Each part has its own
//! checksum.

use serde::{Deserialize, Serialize};

use super::{Progress, Rows};
use crate::disk::File;
use crate::{Error, encoding};

/// Every frame starts with these bytes, so that the frames after a damaged one can be found.
pub const MARKER: &[u8; 4] = b"\xffTBf";
/// The length of the header: the marker, the table's length and their checksum.
const FRAME_HEADER: usize = 12;

#[derive(Serialize, Deserialize)]
pub struct Table {
    /// Where this frame starts, so that a copy of its bytes at another offset is not taken for a frame.
    offset: u64,
    /// The size that the file had durably reached before this frame.
    pub file_size: u64,
    pub progress: Progress,
    /// The length of each shard's rows with their checksum, or 0.
    lengths: Vec<u32>,
}

/// Where a frame's rows are.
pub struct Frame {
    rows: u64,
    /// Where each shard's rows end, counted from `rows`.
    ends: Box<[u32]>,
}

impl Frame {
    fn new(rows: u64, lengths: &[u32]) -> Frame {
        let ends = lengths.iter().scan(0, |end: &mut u32, length| {
            *end = end.saturating_add(*length);
            Some(*end)
        });
        Frame { rows, ends: ends.collect() }
    }

    pub fn encode(offset: u64, file_size: u64, progress: &Progress, shards: &[Rows]) -> (Frame, Vec<u8>) {
        let length =
            |rows: &Rows| if rows.bytes.is_empty() { 0 } else { rows.bytes.len() + encoding::CHECKSUM };
        let lengths: Vec<_> = shards.iter().map(|rows| length(rows) as u32).collect();
        let table = Table { offset, file_size, progress: progress.clone(), lengths };
        let table_bytes = encoding::bytes_of(&table);
        let header = [*MARKER, ((table_bytes.len() + encoding::CHECKSUM) as u32).to_le_bytes()];
        let frame = Frame::new(
            offset + (FRAME_HEADER + table_bytes.len() + encoding::CHECKSUM) as u64,
            &table.lengths,
        );
        let mut bytes = Vec::with_capacity((frame.end() - offset) as usize);
        let rows = shards.iter().map(|rows| &rows.bytes[..]).filter(|rows| !rows.is_empty());
        for part in [header.as_flattened(), &table_bytes].into_iter().chain(rows) {
            let start = bytes.len();
            bytes.extend_from_slice(part);
            encoding::add_checksum(&mut bytes, start);
        }
        (frame, bytes)
    }

    /// Reads the header and the table, but not the rows.
    pub fn read(file: &File, offset: u64) -> Result<(Frame, Table), Error> {
        let header = file.read_checked(offset, FRAME_HEADER)?;
        let length = header.strip_prefix(MARKER).and_then(|length| length.try_into().ok());
        let length = length.map(u32::from_le_bytes).ok_or_else(|| file.damaged())?;
        let bytes = file.read_checked(offset + FRAME_HEADER as u64, length as usize)?;
        let table = encoding::take(&mut &bytes[..])
            .ok()
            .filter(|table: &Table| table.offset == offset && table.progress.is_plausible());
        let table = table.ok_or_else(|| file.damaged())?;
        Ok((Frame::new(offset + FRAME_HEADER as u64 + u64::from(length), &table.lengths), table))
    }

    pub fn shards(&self) -> u32 {
        self.ends.len() as u32
    }

    pub fn end(&self) -> u64 {
        self.rows + u64::from(self.ends.last().copied().unwrap_or(0))
    }

    pub fn read_shard<'a>(
        &self,
        file: &File,
        shard: u32,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], Error> {
        let start =
            shard.checked_sub(1).and_then(|before| self.ends.get(before as usize)).copied().unwrap_or(0);
        let Some(end) = self.ends.get(shard as usize).filter(|end| **end > start) else { return Ok(&[]) };
        file.read_to(self.rows + u64::from(start), (end - start) as usize, buffer)?;
        encoding::checked(buffer).map_err(|_| file.damaged())
    }

    pub fn verify(&self, file: &File) -> Result<(), Error> {
        let mut buffer = Vec::new();
        (0..self.shards()).try_for_each(|shard| self.read_shard(file, shard, &mut buffer).map(drop))
    }
}
