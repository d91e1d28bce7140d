//! The tools, and the one path that every call takes, whichever door it came by.

mod arguments;
mod context;
mod drafts;
pub mod events;
mod fault;
mod listing;
pub mod past;
pub mod plant;
mod prompts;
mod registry;
pub mod reports;
mod resources;
mod schema;
mod shown;
pub mod tasks;
mod times;
mod toolbox;

pub use context::{Context, Scope};
pub use fault::{Fault, FaultKind};
pub use listing::{Completeness, page};
pub use prompts::{Prompt, PromptArgument};
pub use registry::{Entry, Risk, Spec, Tool, grantable_names};
pub use resources::{Content, Resource, ResourcePage, Template};
pub use shown::{Number, Reading, ShownGap, ShownLimits};
pub use times::{Longest, TIME_FORMS, parse_time};
pub use toolbox::{Answer, Calls, MOST_ENUMERATED_TAGS, Origin, Stores, Toolbox};
