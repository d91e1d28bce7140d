//! The arithmetic of every answer. Pure: no I/O and no clock.

mod summary;
mod walk;

pub use summary::{Extreme, Stretch, Summary};
pub use walk::Walker;
