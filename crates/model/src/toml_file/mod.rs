//! Reading TOML that people wrote, so that one run finds every mistake, each with its file and line.
//!
//! A reader asks a [`Table`] for each key that it knows, and an [`Item`] for the type that it wants. An invalid value
//! is recorded as an error and reads as absent. Keys that nobody asked for are recorded as errors when the table is
//! dropped.

mod file;
mod parse;
mod problem;
mod table;
mod values;

pub use file::{MAX_FILE_BYTES, TomlFile};
pub use problem::{Place, Problems, suggest};
pub use table::{Item, Table};
pub use values::parse_duration;
