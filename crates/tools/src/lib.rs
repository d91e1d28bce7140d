//! The tools, and the one path that every call takes, whichever protocol it came by.
//!
//! Each layer uses only those below it. From the top: `toolbox` is the call path, `registry` lists the tools, the
//! `*_tools` modules hold them, and `context` is what a tool may see of the model and of the `stores`.

pub mod access;
mod arguments;
pub mod chart;
mod context;
pub mod diagnosis_tools;
mod error;
pub mod event_tools;
pub mod events;
pub mod formula_tools;
pub mod history_tools;
mod listing;
pub mod outbox;
mod output;
pub mod plant_tools;
mod registry;
pub mod report_tools;
mod resource_uri;
mod schema;
mod search;
mod stores;
mod system_tools;
pub mod tasks;
mod times;
mod tool;
mod toolbox;

pub use access::Origin;
pub use arguments::checked as checked_arguments;
pub use context::{Context, NO_SUCH_ASSET, Scope};
pub use error::{ToolError, ToolErrorKind};
pub use events::CollectionHealth;
pub use listing::{Completeness, bad_cursor, page, time_cursor};
pub use output::{GapOutput, LimitsOutput, Number, Reading};
pub use registry::grantable_names;
pub use stores::Stores;
pub use times::{MaxWindow, TIME_FORMS, parse_time, relative_time_after};
pub use tool::{Entry, Risk, Spec, Tool};
pub use toolbox::{
    Answer, ArchiveStatus, Calls, Content, Hierarchy, HierarchyAsset, Prompt, PromptArgument,
    RecordedRepeats, Resource, ResourcePage, Template, Toolbox, protect_archive_after_restore,
};
