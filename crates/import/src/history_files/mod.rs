//! Imports the history files that historians and spreadsheets export, and exports history as CSV or Parquet.
//!
//! The command reads the file, so the service never parses one. The samples reach the store in [`transfer`]'s frames,
//! and are kept only if the last frame arrives.

mod activity;
mod column;
mod export;
mod headers;
mod layout;
mod names;
mod quality;
mod read;
mod request;
mod roles;
mod rows;
mod time_columns;
mod times;
pub mod transfer;
mod values;
mod vendors;
mod zones;

pub use export::{ExportFormat, Exported, export};
pub use names::{find_asset, no_such_tag};
pub use quality::QualityCodes;
pub use read::{HistoryFile, Outcome};
pub use request::{DEFAULT_MAX_GAP, Occurrence, Request, Values};
pub use rows::Entry;
