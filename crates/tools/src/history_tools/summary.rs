//! A summary as trends and statistics show it.

use schemars::JsonSchema;
use serde::Serialize;
use tagbridge_analysis::Digits;
use tagbridge_core::series::{Extreme, Summary, Window};
use tagbridge_model::{Kind, Tag};

use crate::{Context, Reading};

/// The note on every answer that used hourly summaries.
pub const FROM_HOURLY_SUMMARIES: &str = "Some samples have expired, so this answer uses hourly summaries for their \
    time. Those have no times for extremes or for gaps within an hour, and an hour that a period covers only in \
    part counts as a gap.";

#[derive(Serialize, JsonSchema)]
pub struct SummaryOutput {
    samples: u64,
    min: Reading,
    min_at: Option<String>,
    max: Reading,
    max_at: Option<String>,
    mean: Reading,
    pub coverage: f64,
}

impl SummaryOutput {
    pub fn new(
        context: &Context,
        tag: &Tag,
        summary: &Summary,
        digits: Digits,
        window: Window,
    ) -> SummaryOutput {
        let [min, mean, max] = min_mean_max(tag, summary, digits);
        // A counter gets no mean. The mean of its readings has no use, and could be mistaken for a rate.
        let mean = if tag.kind == Kind::Counter { Reading::default() } else { mean };
        SummaryOutput::with_values(context, [min, mean, max], summary, window)
    }

    pub fn with_values(
        context: &Context,
        [min, mean, max]: [Reading; 3],
        summary: &Summary,
        window: Window,
    ) -> SummaryOutput {
        let at = |extreme: &Option<Extreme>| Some(context.stamp(extreme.as_ref()?.time()?));
        let coverage = rounded_coverage(summary.good_millis as f64 / window.millis() as f64);
        SummaryOutput {
            samples: summary.samples,
            min,
            min_at: at(&summary.min),
            max,
            max_at: at(&summary.max),
            mean,
            coverage,
        }
    }
}

/// Rounds a coverage. The result is 1 only if nothing is missing, so that rounding hides no gap.
pub fn rounded_coverage(share: f64) -> f64 {
    if share < 1.0 { Digits::default().round(share).min(0.999_999) } else { 1.0 }
}

/// For a state tag these are the names of its lowest and highest code, and no mean, because codes are not quantities.
pub fn min_mean_max(tag: &Tag, summary: &Summary, digits: Digits) -> [Reading; 3] {
    let value =
        |extreme: &Option<Extreme>| extreme.as_ref().map(|extreme| Reading::of_value(tag, &extreme.value));
    let mean = match &summary.min {
        _ if !tag.kind.is_numeric() => Reading::default(),
        Some(only) if summary.is_flat() && !matches!(only.value, tagbridge_core::series::Value::Bool(_)) => {
            Reading::of_value(tag, &only.value)
        }
        _ => Reading(digits.json(summary.mean())),
    };
    [value(&summary.min).unwrap_or_default(), mean, value(&summary.max).unwrap_or_default()]
}
