//! Who is calling, what they may see, how much they may ask, and the record of it.

mod caller;
mod trace;

pub use caller::Caller;
pub use trace::TraceId;
