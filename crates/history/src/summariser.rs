//! The arithmetic for hourly summaries, which the service supplies because history may not depend on it.

use std::sync::Arc;

use tagbridge_core::series::{HourSummary, Time, Walker, Window};
use tagbridge_model::{Model, Tag};

/// What one tag's hourly summaries are made from.
pub struct SummaryJob<'a> {
    pub model: &'a Model,
    pub tag: &'a Tag,
    /// The hours to summarise. They are in order, and each begins where the one before ends.
    pub hours: &'a [Window],
    /// The tag's data has all arrived up to this time.
    pub complete_until: Time,
    /// Reads any window of the tag.
    pub walk: &'a mut dyn FnMut(Window, &mut dyn Walker) -> anyhow::Result<()>,
}

#[derive(Clone)]
pub struct Summariser {
    pub model: Arc<Model>,
    /// Gives a summary for each of the job's hours that has any good time.
    pub summarise: fn(SummaryJob<'_>) -> anyhow::Result<Vec<HourSummary>>,
}
