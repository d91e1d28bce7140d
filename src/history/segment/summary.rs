//! The summary that is stored beside a block, in engineering units.

use serde::{Deserialize, Serialize};

use crate::analysis::{Extreme, Stretch, Summary};
use crate::history::catalog::{Catalog, MeaningId, all_scaled};
use crate::history::track::{Filling, Run, Track};
use crate::history::wire::{self, Corrupt};
use crate::series::{Sample, Status, Value, Window};

/// Times count from the block's start.
#[derive(Serialize, Deserialize)]
struct Stored {
    meaning: MeaningId,
    samples: u64,
    min: (i64, Value),
    max: (i64, Value),
    mean: f64,
    m2: f64,
    first: (i64, Value, Status),
    last: (i64, Value, Status),
    last_rise: Option<f64>,
}

/// None unless the track is good numbers of one meaning throughout.
pub fn encode(track: &Track, catalog: &Catalog) -> Option<Vec<u8>> {
    let [Run { window, filling: Filling::Held { meaning, .. } }] = track.runs[..] else { return None };
    let scale = catalog.meaning(meaning)?.scale;
    let stretch = Stretch::of(&all_scaled(&track.samples, scale.as_ref()), window)?;
    let extreme = |extreme: Extreme| (extreme.at.millis_since(window.start()), extreme.value);
    let sample =
        |sample: Sample| Some((sample.time.millis_since(window.start()), sample.value?, sample.status));
    Some(wire::bytes_of(&Stored {
        meaning,
        samples: stretch.summary.samples,
        min: extreme(stretch.summary.min?),
        max: extreme(stretch.summary.max?),
        mean: stretch.summary.mean,
        m2: stretch.summary.m2,
        first: sample(stretch.first)?,
        last: sample(stretch.last)?,
        last_rise: stretch.last_rise,
    }))
}

pub fn decode(mut bytes: &[u8], window: Window) -> Result<(MeaningId, Stretch), Corrupt> {
    let Stored { meaning, samples, min, max, mean, m2, first, last, last_rise } = wire::take(&mut bytes)?;
    let extreme = |(at, value)| Some(Extreme { value, at: window.start().plus_millis(at) });
    let sample =
        |(at, value, status)| Sample { time: window.start().plus_millis(at), value: Some(value), status };
    let summary =
        Summary { samples, good_millis: window.millis(), min: extreme(min), max: extreme(max), mean, m2 };
    Ok((meaning, Stretch { window, summary, first: sample(first), last: sample(last), last_rise }))
}
