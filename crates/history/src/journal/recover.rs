//! Recovers a journal after a stop of any kind, and distinguishes a torn last write from damage.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tagbridge_core::series::{Time, Window};

use super::frame::{Frame, MARKER, Table};
use super::{Journal, MAGIC, MIN_FILE_SIZE, PAGE};
use crate::disk::{File, Folder, HEADER};
use crate::error::unless_damaged;
use crate::manifest::FileId;
use crate::{Error, QUARTER_HOUR, next_multiple};

pub struct Recovered {
    /// This is `None` if no frame could be read.
    pub journal: Option<Journal>,
    /// If the file is damaged: the time that is lost. An unknown start is given as 1970, and an unknown end as
    /// `Time::MAX`.
    pub lost: Option<Window>,
}

/// Reads the unbroken sequence of frames from `offset` on. It returns them with the tables of the last two.
fn chain(file: &File, mut offset: u64) -> Result<(Vec<Frame>, [Option<Table>; 2]), Error> {
    let (mut frames, mut tables) = (Vec::new(), [None, None]);
    while let Some((frame, table)) = unless_damaged(Frame::read(file, offset))? {
        offset = frame.end();
        frames.push(frame);
        tables = [tables[1].take(), Some(table)];
    }
    Ok((frames, tables))
}

/// The last undamaged table anywhere after `offset`.
fn last_table_after(file: &File, offset: u64, size: u64) -> Result<Option<Table>, Error> {
    const STEP: u64 = 1 << 20;
    for start in (0..(size.saturating_sub(offset)).div_ceil(STEP)).rev().map(|step| offset + step * STEP) {
        let length = (size - start).min(STEP + MARKER.len() as u64) as usize;
        let bytes = unless_damaged(file.read(start, length))?.unwrap_or_default();
        for at in memchr::memmem::rfind_iter(&bytes, MARKER) {
            if let Some((_, table)) = unless_damaged(Frame::read(file, start + at as u64))? {
                return Ok(Some(table));
            }
        }
    }
    Ok(None)
}

impl Journal {
    /// Reads only the tables, and the last frame. Other rows are verified when they are read.
    pub fn recover(folder: &Folder, id: FileId) -> Result<Recovered, Error> {
        let file = folder.open_unchecked(&Journal::name(id))?;
        let (size, header) = (file.size()?, unless_damaged(file.check_header(MAGIC))?);
        let (mut frames, [before_last, mut last]) = chain(&file, HEADER as u64)?;
        let end = frames.last().map_or(HEADER as u64, Frame::end);
        let later = last_table_after(&file, end + 1, size)?;
        let truncated =
            size % PAGE != 0 || last.as_ref().is_none_or(|table| size < table.file_size.max(MIN_FILE_SIZE));
        let mut damaged = truncated || later.is_some() || header.is_none();
        // Only the last frame can have been partly written.
        if let Some(frame) = frames.last()
            && unless_damaged(frame.verify(&file))?.is_none()
        {
            frames.pop();
            last = before_last;
            damaged |= last.is_none();
        }
        let lost = damaged.then(|| {
            let from = last.as_ref().map(|table| table.progress.recorded_until());
            let start = from.or(later.as_ref().map(|table| table.progress.window.start()));
            let to_quarter = last
                .as_ref()
                .map(|table| next_multiple(table.progress.now, QUARTER_HOUR).plus_millis(60_000));
            let end = later.map(|table| table.progress.window.end()).or(to_quarter);
            Window::new(start.unwrap_or_default(), end.unwrap_or(Time::MAX))
        });
        let journal = last.map(|table| {
            let journal = Journal::new(id, table.progress.clone());
            let mut state = journal.state();
            (state.finished, state.retired, state.durable) = (true, true, Some(table.progress));
            (state.used, state.size) = (frames.last().map_or(0, Frame::end), size);
            state.frames = frames.into_iter().map(Arc::new).collect();
            drop(state);
            journal.file.get_or_init(|| file);
            journal
        });
        Ok(Recovered { journal, lost })
    }

    /// Reads every committed byte again.
    pub fn verify(&self) -> Result<(), Error> {
        let Some((file, used, size)) = self.committed() else { return Ok(()) };
        let verify = || {
            if file.is_deleted() || file.size()? < size {
                return Err(file.damaged());
            }
            file.check_header(MAGIC)?;
            let mut offset = HEADER as u64;
            while offset < used {
                let (frame, _) = Frame::read(file, offset)?;
                frame.verify(file)?;
                offset = frame.end();
            }
            Ok(())
        };
        if unless_damaged(verify())?.is_none() {
            self.note_damage();
        }
        Ok(())
    }

    pub fn note_damage(&self) {
        self.damaged.store(true, Ordering::Relaxed);
    }
}
