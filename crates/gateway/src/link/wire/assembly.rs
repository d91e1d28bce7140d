//! Puts one message's chunks together.

use std::collections::BTreeMap;

use super::DropReason;
use super::envelope::Chunk;

/// Chunks may arrive in any order, because cloud brokers do not promise to keep it. The envelope limits their number.
#[derive(Default)]
pub struct Assembly {
    chunks: BTreeMap<u16, Vec<u8>>,
}

impl Assembly {
    /// Returns the whole message if this was its last missing chunk.
    pub fn add(&mut self, chunk: Chunk) -> Result<Option<Vec<u8>>, DropReason> {
        if self.chunks.contains_key(&chunk.index) {
            return Err(DropReason::Replayed);
        }
        self.chunks.insert(chunk.index, chunk.content);
        if self.chunks.len() < usize::from(chunk.count) {
            return Ok(None);
        }
        Ok(std::mem::take(&mut self.chunks).into_values().reduce(|mut whole, next| {
            whole.extend(next);
            whole
        }))
    }
}
