//! Who is calling, what they may see, how much they may ask, and the record of it.

pub mod audit;
mod caller;
mod identity;
mod limiter;
pub mod outbound;
mod rules;
mod trace;

pub use audit::{AuditError, AuditHealth, AuditLog, Outcome, Record};
pub use caller::Caller;
pub use identity::{Authenticator, Refusal};
pub use limiter::{Busy, Limiter, Permit};
pub use rules::{DRAFT_TOOL, NAMED_ONLY, Rules, Visible};
pub use trace::TraceId;
