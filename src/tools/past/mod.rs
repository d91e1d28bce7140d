//! The tools that reckon over a window of history.

use super::Entry;

pub(super) fn tools() -> Vec<Entry> {
    Vec::new()
}
