//! The rules on series held in memory, and offered as history offers them.

mod changes;
mod rules;

use std::collections::HashMap;

use super::past::STRETCH_MILLIS;
use super::{Past, Stretch, Walker};
use crate::model::{Model, Tag};
use crate::series::{Gap, GapReason, Sample, Time, Value, Window, during};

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

/// One asset, `A`, whose tags' last samples hold for ever.
pub struct Bench {
    pub model: Model,
    pub samples: HashMap<&'static str, Vec<Sample>>,
}

impl Bench {
    /// Each tag is its name and the keys of its table, less the node.
    pub fn new(tags: &[(&str, &str)]) -> Bench {
        let table =
            |(name, keys): &(&str, &str)| format!("[assets.A.tags.{name}]\nnode = 'ns=2;s={name}'\n{keys}\n");
        let text = format!(
            "timezone = 'UTC'\n[assets.A]\nserver = 's'\n{}",
            tags.iter().map(table).collect::<String>()
        );
        Bench { model: Model::from_toml(&text).unwrap(), samples: HashMap::new() }
    }

    pub fn tag(&self, name: &str) -> &Tag {
        self.model.lookup("A", name).unwrap()
    }

    pub fn past(&self) -> Past<'_> {
        self.past_until(Time::MAX)
    }

    pub fn past_until(&self, known_until: Time) -> Past<'_> {
        Past::new(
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
        let next = start.plus_millis(STRETCH_MILLIS - start.millis().rem_euclid(STRETCH_MILLIS));
        let piece = Window::new(start, next.min(window.end()));
        let holding = during(samples, piece);
        if !Stretch::of(holding, piece).is_some_and(|stretch| walker.stretch(&stretch)) {
            walker.holds(holding, piece);
        }
        start = next;
    }
}
