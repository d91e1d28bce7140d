//! The interface through which segments and journals are read.

use std::sync::Arc;

use parking_lot::Mutex;
use tagbridge_core::series::Window;

use super::Error;
use super::catalog::SeriesId;
use super::track::Sink;

/// A cursor on a segment or a journal.
pub trait Layer: Send + Sync {
    /// The file has no data outside this window.
    fn window(&self) -> Window;

    /// Selects a series, and gives the time that it spans in this file.
    fn seek(&mut self, series: SeriesId, wanted: Window) -> Option<Window>;

    /// Gives the sink pieces that exactly fill `window`, which lies within the time that `seek` gave.
    fn walk(&mut self, window: Window, sink: &mut dyn Sink);
}

/// Keeps the first read error other than damage. Damage is not an error here, because it reads as a gap.
#[derive(Clone, Default)]
pub struct ReadFailure(Arc<Mutex<Option<Error>>>);

impl ReadFailure {
    pub fn result(&self) -> Result<(), Error> {
        self.0.lock().take().map_or(Ok(()), Err)
    }

    pub fn note(&self, error: Error) {
        if !matches!(error, Error::Damaged { .. }) {
            self.0.lock().get_or_insert(error);
        }
    }
}
