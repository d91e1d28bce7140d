//! Series held in memory and offered as the store offers them, for tests in this and other crates.

use std::collections::HashMap;

use tagbridge_core::series::{BlockSummary, Gap, GapReason, Sample, Time, Value, Walker, Window, during};
use tagbridge_model::{Model, Tag};

use crate::HistoryQuery;
use crate::calendar::round_down;
use crate::query::BLOCK_MILLIS;

/// A midnight in UTC.
const ORIGIN: i64 = 1_798_761_600_000;

pub fn at(seconds: f64) -> Time {
    Time::from_millis(ORIGIN + (seconds * 1000.0).round() as i64)
}

pub fn between(start: f64, end: f64) -> Window {
    Window::new(at(start), at(end))
}

pub fn series(points: impl IntoIterator<Item = (f64, f64)>) -> Vec<Sample> {
    points.into_iter().map(|(seconds, x)| Sample::good(at(seconds), Value::F64(x))).collect()
}

/// A model of one asset, `A`, with its samples. Each tag's last sample holds for ever.
pub struct MemoryHistory {
    pub model: Model,
    pub samples: HashMap<&'static str, Vec<Sample>>,
}

impl MemoryHistory {
    /// Each tag is given as its name and the keys of its table. A node is added unless the keys begin with `formula`.
    pub fn new(tags: &[(&str, &str)]) -> MemoryHistory {
        let table = |(name, keys): &(&str, &str)| match keys.starts_with("formula") {
            true => format!("[assets.A.tags.{name}]\n{keys}\n"),
            false => format!("[assets.A.tags.{name}]\nnode = 'ns=2;s={name}'\n{keys}\n"),
        };
        let text = format!(
            "timezone = 'UTC'\n[assets.A]\nserver = 's'\n{}",
            tags.iter().map(table).collect::<String>()
        );
        MemoryHistory { model: Model::from_toml(&text).unwrap(), samples: HashMap::new() }
    }

    pub fn tag(&self, name: &str) -> &Tag {
        self.model.lookup("A", name).unwrap()
    }

    pub fn query(&self) -> HistoryQuery<'_> {
        self.query_until(Time::MAX)
    }

    pub fn query_until(&self, known_until: Time) -> HistoryQuery<'_> {
        HistoryQuery::new(
            &self.model,
            known_until,
            |_| true,
            |tag, window, walker| {
                offer(&self.samples[&*tag.name], window, walker);
                Ok(())
            },
        )
    }
}

fn offer(samples: &[Sample], window: Window, walker: &mut dyn Walker) {
    if let Some(window) = Window::new(Time::MIN, samples[0].time).overlap(window) {
        walker.gap(Gap { window, reason: GapReason::NotCollected });
    }
    let mut start = window.start().max(samples[0].time);
    while start < window.end() {
        let next = round_down(start, BLOCK_MILLIS).plus_millis(BLOCK_MILLIS);
        let piece = Window::new(start, next.min(window.end()));
        let holding = during(samples, piece);
        match BlockSummary::of(holding, piece) {
            Some(block) if walker.block(&block) => {}
            Some(block) if walker.takes_numbers() => {
                let times = Vec::from_iter(holding.iter().map(|sample| sample.time.max(start).millis()));
                let numbers = Vec::from_iter(holding.iter().filter_map(Sample::good_number));
                walker.numbers(&block, &times, &numbers);
            }
            _ => walker.holds(holding, piece),
        }
        start = next;
    }
}
