//! Generates plausible values for a tag from its kind, unit, range and limits.

use tagbridge_core::series::{Time, Value};
use tagbridge_model::{Kind, Limit, Model, Tag, TagIx, same_state};

use super::Plant;

/// Returns a pseudo-random number from -1 to 1, which is always the same for the same arguments.
pub(super) fn random(seed: u64, step: i64) -> f64 {
    // The finaliser of SplitMix64.
    let mut x = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(step as u64);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    (x ^ (x >> 31)) as i64 as f64 / i64::MAX as f64
}

/// Returns a number from -1 to 1 that moves smoothly to a new level in each `period` of milliseconds.
fn drift(seed: u64, time: Time, period: i64) -> f64 {
    let (step, part) =
        (time.millis().div_euclid(period), time.millis().rem_euclid(period) as f64 / period as f64);
    let (from, to) = (random(seed, step), random(seed, step + 1));
    from + (to - from) * part * part * (3.0 - 2.0 * part)
}

/// Returns a sensor's noise, from -1 to 1. It is a slow drift of the process plus random measurement error.
pub(super) fn noise(seed: u64, time: Time) -> f64 {
    0.5 * drift(!seed, time, 45_000) + 0.25 * (random(seed, time.millis()) + random(seed, !time.millis()))
}

pub(super) fn seed(tag: &Tag) -> u64 {
    crc32fast::hash(format!("{}/{}", tag.asset_id, tag.name).as_bytes()).into()
}

/// What the controller would hold for this value in engineering units, at an instrument's resolution.
pub(super) fn raw_analog(tag: &Tag, value: f64, resolution: f64) -> Value {
    match tag.scale {
        Some(scale) => {
            let raw = scale.raw[0] + (value - scale.to[0]) / scale.span(1.0);
            let counts =
                scale.span(1.0).abs() < 10.0 * resolution && scale.raw.iter().all(|end| end.abs() < 1e8);
            if counts { Value::Int(raw.round() as i64) } else { Value::F64(raw) }
        }
        None => Value::F32(((value / resolution).round() * resolution) as f32),
    }
}

enum Signal {
    Analog {
        level: f64,
        amplitude: f64,
        resolution: f64,
    },
    Counter,
    /// Mostly `usual`, and now and then one of `others` for a minute.
    State {
        usual: i64,
        others: Vec<i64>,
    },
    Text,
}

/// A healthy plant: values stay within their limits, and no state is abnormal.
pub struct HealthyPlant {
    started: Time,
    signals: Vec<(u64, Signal)>,
}

impl HealthyPlant {
    pub fn new(model: &Model, started: Time) -> HealthyPlant {
        let signal = |tag: &Tag| match tag.kind {
            _ if tag.bit.is_some() => state(tag),
            Kind::Analog => {
                let (level, amplitude) = level_and_amplitude(model, tag, true);
                Signal::Analog {
                    level,
                    amplitude,
                    resolution: 10_f64.powf((amplitude / 20.0).log10().floor()),
                }
            }
            Kind::Counter => Signal::Counter,
            Kind::State => state(tag),
            Kind::Text => Signal::Text,
        };
        let mut signals: Vec<_> = model.tags().iter().map(|tag| (seed(tag), signal(tag))).collect();
        // A reason tag shares its state's seed, so it is non-zero exactly when the state is not the usual one.
        for (tag, reason) in model.tags().iter().filter_map(|tag| Some((tag, tag.reason_tag?))) {
            let seed = signals[tag.ix.index()].0;
            if let (reasons_seed, Signal::State { usual, others }) = &mut signals[reason.index()] {
                others.push(*usual);
                others.retain(|code| *code != 0);
                (*reasons_seed, *usual) = (seed, 0);
            }
        }
        HealthyPlant { started, signals }
    }
}

fn state(tag: &Tag) -> Signal {
    const WORKING_STATES: [&str; 8] = ["execute", "running", "run", "auto", "open", "on", "ok", "normal"];
    let listed: Vec<_> =
        if tag.states.is_empty() { vec![0, 1] } else { tag.states.iter().map(|(code, _)| *code).collect() };
    let mut others: Vec<_> = listed.into_iter().filter(|code| !tag.is_abnormal(&Value::Int(*code))).collect();
    let is_working =
        |code: &i64| WORKING_STATES.iter().any(|name| same_state(name, &tag.state_name(&Value::Int(*code))));
    let usual = others.iter().copied().find(is_working).or(others.first().copied()).unwrap_or(0);
    others.retain(|code| *code != usual);
    Signal::State { usual, others }
}

fn usual_span(tag: &Tag) -> [f64; 2] {
    let by_unit = match tag.unit.as_ref().and_then(|unit| unit.code()) {
        Some("BAR" | "MPA" | "C16") => [0.0, 8.0],
        Some("RPM") => [0.0, 3000.0],
        Some("VLT") => [380.0, 420.0],
        Some("HTZ") => [48.0, 52.0],
        Some("KEL") => [280.0, 360.0],
        Some("4K") => [4.0, 20.0],
        Some("Q30") => [5.0, 9.0],
        _ => [0.0, 100.0],
    };
    let scaled = tag.scale.map(|scale| [scale.to[0].min(scale.to[1]), scale.to[0].max(scale.to[1])]);
    tag.range.or(scaled).unwrap_or(by_unit)
}

/// Returns a level within the tag's limits, and the amplitude of its noise. `follow` says whether to evaluate limits
/// that other tags hold. It is false for those tags, so that two tags that hold each other's limits cannot recurse
/// without end.
fn level_and_amplitude(model: &Model, tag: &Tag, follow: bool) -> (f64, f64) {
    let level_of = |other: TagIx| follow.then(|| level_and_amplitude(model, model.tag(other), false).0);
    let bound = |limit: Option<Limit>| match limit? {
        Limit::Fixed(limit) => Some(limit),
        Limit::Held { tag, offset } => Some(level_of(tag)? + offset),
    };
    let limits = tag.limits.as_deref().cloned().unwrap_or_default();
    let [from, to] = usual_span(tag);
    let margin = |limit: f64| limit.abs().max(1.0) / 2.0;
    let [low, high] = match (bound(limits.low.or(limits.low_low)), bound(limits.high.or(limits.high_high))) {
        (Some(low), Some(high)) if low < high => [low, high],
        (_, Some(high)) => [if from < high { from } else { high - margin(high) }, high],
        (Some(low), None) => [low, if to > low { to } else { low + margin(low) }],
        (None, None) => [from, to],
    };
    (low + (high - low) * (0.5 + 0.1 * random(seed(tag), 0)), (high - low) * 0.03)
}

impl Plant for HealthyPlant {
    fn value(&self, tag: &Tag, time: Time) -> Value {
        let (seed, signal) = &self.signals[tag.ix.index()];
        let minute = time.millis().div_euclid(60_000);
        match signal {
            Signal::Analog { level, amplitude, resolution } => {
                raw_analog(tag, level + amplitude * noise(*seed, time), *resolution)
            }
            Signal::Counter => {
                // The drift changes more slowly than the count rises, so the count never falls.
                let seconds =
                    time.millis_since(self.started) as f64 / 1000.0 + 5.0 * drift(*seed, time, 30_000);
                let count = (1000.0 + seconds * (2.0 + random(*seed, 0))).max(0.0) as u128;
                Value::UInt(tag.wraps_at.map_or(count, |wraps_at| count % wraps_at) as u64)
            }
            Signal::State { usual, others } => {
                let unusual = !others.is_empty() && random(*seed, minute) > 0.8;
                Value::Int(if unusual { others[minute as usize % others.len()] } else { *usual })
            }
            Signal::Text => Value::Text(format!("Batch {}", (minute / 60) % 10_000).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_move_within_their_limits_and_counters_only_rise() {
        let model = Model::from_toml(
            r#"timezone = "UTC"
            [assets.A.tags]
            narrow = { node = 'i=1', range = [0, 1000], limits = { low = 0.01, high = 0.02 } }
            scaled = { node = 'i=2', scale = { raw = [27648, 0], to = [0, 25] }, limits.high = 4.5 }
            frozen = { node = 'i=3', limits.high = -18 }
            count = { node = 'i=4', kind = "counter" }
            state = { node = 'i=5', kind = "state", states = { 0 = "fault", 1 = "idle", 2 = "running" }, abnormal = "fault" }"#,
        )
        .unwrap();
        let plant = HealthyPlant::new(&model, Time::from_millis(0));
        let series = |tag: &Tag| -> Vec<f64> {
            let raw = (0..20_000)
                .map(|second| plant.value(tag, Time::from_millis(second * 1000)).number().unwrap());
            raw.map(|raw| tag.scale.map_or(raw, |scale| scale.number(raw))).collect()
        };
        let [narrow, scaled, frozen, count, state] = model.tags() else { panic!() };
        for (tag, within) in
            [(narrow, 0.01..0.02), (scaled, 0.0..4.5), (frozen, -40.0..-18.0), (state, 1.0..2.1)]
        {
            let values = series(tag);
            assert!(values.iter().all(|value| within.contains(value)), "{}", tag.name);
            assert!(values.iter().any(|value| *value != values[0]), "{}", tag.name);
        }
        assert!(series(count).is_sorted() && series(count)[19_999] > 20_000.0);
    }
}
