//! Imports, exports, verifies and compares tag models.
//!
//! An import has four steps. First, `formats` reads all files into one *outline*, which has folders and points under
//! the files' own names. Second, `join` matches the rows of instrument lists to the points of controller exports.
//! Third, `arrange` turns the outline into a *draft*, which has the model's asset ids and tag names. Last, `write`
//! writes the draft as a new model, or `merge` merges it into an existing one.

mod arrange;
mod conventions;
mod crawl;
mod diff;
mod draft;
mod edit;
mod export;
mod formats;
mod import;
mod isa;
mod join;
mod keys;
mod known_types;
mod locate;
mod merge;
mod names;
mod notes;
mod outline;
mod selection;
mod space;
mod space_outline;
mod suggestions;
mod tag_mapping;
mod template;
mod tree;
mod types;
mod verify;
mod write;

pub use crawl::{CrawlOptions, crawl, look_up};
pub use diff::{Change, TagSummary, diff, summarise};
pub use export::InstrumentList;
pub use formats::{ImportOptions, read_node_set};
pub use import::{Destination, Imported, import_files, import_space};
pub(crate) use names::snake_case;
pub use notes::{Note, Topic};
pub use selection::Selection;
pub use space::{AddressSpace, Class, Field, NodeAttributes, SpaceNode};
pub use verify::{Verified, verify, verify_located};
pub use write::REVIEW;
