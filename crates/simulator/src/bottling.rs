//! The demo's bottling plant. In its latest night shift, a feed pump's vibration rises until the pump trips.

use std::sync::Arc;

use tagbridge_core::series::{Sample, Time, Value, Window};
use tagbridge_model::{Kind, Model, Tag};

use super::signal::{noise, random, raw_analog, seed};
use super::{HealthyPlant, Plant};

pub(super) const SECOND: i64 = 1000;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub(super) const DAY: i64 = 24 * HOUR;

/// PackML states, and the stop codes of `types/line.toml`.
const EXECUTE: i64 = 6;
const SUSPENDED: i64 = 5;
const ABORTED: i64 = 9;
const HELD: i64 = 11;
const EVERYDAY_STOPS: [(i64, i64); 3] = [(SUSPENDED, 11), (SUSPENDED, 12), (HELD, 21)];
pub(super) const PUMP_TRIPPED: i64 = 31;

const VIBRATION_RISES_FOR: i64 = 160 * MINUTE;

pub(super) struct Stop {
    pub(super) window: Window,
    state: i64,
    pub(super) code: i64,
}

pub(super) struct Line {
    /// The first digit of its equipment's numbers.
    pub(super) number: char,
    bottles_a_minute: f64,
    /// In order of time.
    pub(super) stops: Vec<Stop>,
    /// Element `n` is the total time lost in the first `n` stops.
    stopped_millis: Vec<i64>,
}

/// What a line is doing at one moment.
struct LineState<'a> {
    stop: Option<&'a Stop>,
    stops_so_far: usize,
    /// The time for which the line has run since the start of the week.
    minutes_run: f64,
    /// How warm the equipment is: 1 at operating temperature, and 0 once it has cooled down.
    warmth: f64,
}

impl Line {
    fn new(number: char, bottles_a_minute: f64, stops: Vec<Stop>) -> Line {
        let mut stopped_millis = vec![0];
        for (at, stop) in stops.iter().enumerate() {
            stopped_millis.push(stopped_millis[at] + stop.window.millis());
        }
        Line { number, bottles_a_minute, stops, stopped_millis }
    }

    fn at(&self, time: Time, since: Time) -> LineState<'_> {
        let stops_so_far = self.stops.partition_point(|stop| stop.window.start() <= time);
        let last = self.stops[..stops_so_far].last();
        let stop_remaining = last.map_or(0, |stop| stop.window.end().millis_since(time).max(0));
        let decay = |millis: i64| (-(millis.max(0) as f64) / (20 * MINUTE) as f64).exp();
        let cooled = last.map_or(0.0, |Stop { window, .. }| {
            (1.0 - decay(window.millis() - stop_remaining)) * decay(time.millis_since(window.end()))
        });
        LineState {
            stop: last.filter(|stop| stop.window.contains(time)),
            stops_so_far,
            minutes_run: (time.millis_since(since) - self.stopped_millis[stops_so_far] + stop_remaining)
                as f64
                / MINUTE as f64,
            warmth: 1.0 - cooled,
        }
    }
}

pub struct Bottling {
    model: Arc<Model>,
    pub(super) week: Window,
    densely_sampled: Window,
    pub(super) trip: Window,
    pub(super) lines: [Line; 2],
    seeds: Vec<u64>,
    others: HealthyPlant,
}

impl Bottling {
    /// Its model's files, by their paths in the model folder.
    pub const FILES: [(&str, &str); 8] = {
        macro_rules! embedded {
            ($($path:literal),+) => { [$(($path, include_str!(concat!("../../../tag-models/", $path)))),+] };
        }
        embedded!(
            "bottling-plant.toml",
            "types/line.toml",
            "types/motor.toml",
            "types/pid-loop.toml",
            "types/pump.toml",
            "types/tank.toml",
            "types/valve.toml",
            "sop/feed-pump-restart.md"
        )
    };

    /// `night` is the shift in which the pump trips.
    pub fn new(model: Arc<Model>, now: Time, night: Window) -> Bottling {
        let week = Window::new(now.plus_millis(-7 * DAY - HOUR), now);
        let tripped = night.end().plus_millis(-170 * MINUTE);
        let trip = Window::new(tripped, tripped.plus_millis(47 * MINUTE));
        // Most four-hour periods have a stop of a few minutes. There is none near the night of the trip, which must
        // stand out.
        let around_trip = Window::new(night.start().plus_millis(-2 * HOUR), night.end().plus_millis(HOUR));
        let everyday = |line: u64| {
            let stop = move |period: i64| {
                let start = night
                    .start()
                    .plus_millis(period * 4 * HOUR + (random(line, period) * 90.0) as i64 * MINUTE);
                let length = (300.0 + 180.0 * random(!line, period)) as i64 * SECOND;
                let (state, code) = EVERYDAY_STOPS[(random(line + 9, period).abs() * 2.99) as usize];
                Stop { window: Window::new(start, start.plus_millis(length)), state, code }
            };
            (-48..2000).map(stop).filter(move |stop| {
                stop.window.start() > week.start() && around_trip.overlap(stop.window).is_none()
            })
        };
        let mut second: Vec<_> =
            everyday(2).chain([Stop { window: trip, state: ABORTED, code: PUMP_TRIPPED }]).collect();
        second.sort_by_key(|stop| stop.window.start());
        Bottling {
            lines: [Line::new('1', 150.0, everyday(1).collect()), Line::new('2', 240.0, second)],
            seeds: model.tags().iter().map(seed).collect(),
            others: HealthyPlant::new(&model, week.start()),
            model,
            week,
            densely_sampled: around_trip,
            trip,
        }
    }

    /// The number of the batch at that time. A batch lasts 12 hours, but the one around the trip lasts 36.
    fn batch(&self, time: Time) -> i64 {
        let since = time.millis_since(self.densely_sampled.end()).div_euclid(12 * HOUR);
        4100 + if since < 0 { (since + 2).min(-1) } else { since }
    }

    fn line_of(&self, tag: &Tag) -> Option<&Line> {
        let number = tag.asset_id.split_once('-')?.1;
        self.lines.iter().find(|line| number.starts_with(line.number))
    }

    /// Returns the tag's samples for the past week in engineering units, as a historian would have them. There is a
    /// value each minute, more around the trip, and each change of state at its exact time.
    pub fn history(&self, tag: &Tag) -> Vec<Sample> {
        let every = |step: i64, window: Window| {
            (window.start().millis() / step + 1..=window.end().millis() / step)
                .map(move |n| Time::from_millis(n * step))
        };
        let mut times = vec![self.week.start(), self.week.end()];
        if tag.kind.is_numeric() {
            times.extend(every(MINUTE, self.week));
            times.extend(every(10 * SECOND, self.densely_sampled).filter(|_| tag.asset_id.contains("-2")));
        }
        if tag.kind == Kind::Text {
            let changes = (-16..4).map(|n| self.densely_sampled.end().plus_millis(n * 12 * HOUR));
            times.extend(changes.filter(|time| self.week.contains(*time)));
        }
        let stops = self.line_of(tag).into_iter().flat_map(|line| &line.stops);
        times.extend(
            stops
                .flat_map(|Stop { window, .. }| [window.start(), window.end()])
                .filter(|time| self.week.contains(*time)),
        );
        times.sort_unstable();
        times.dedup();
        let sample = |time| {
            let raw = self.value(tag, time);
            Sample::good(time, tag.scale.map_or_else(|| raw.clone(), |scale| scale.apply(&raw)))
        };
        times.into_iter().map(sample).collect()
    }

    /// How far the strainer has blocked, from 0 to 1.
    fn blockage(&self, tag: &Tag, time: Time) -> f64 {
        let before_trip = self.trip.start().millis_since(time);
        let rising = &*tag.asset_id == "P-2301" && (1..VIBRATION_RISES_FOR).contains(&before_trip);
        if rising { (1.0 - before_trip as f64 / VIBRATION_RISES_FOR as f64).powf(1.4) } else { 0.0 }
    }
}

impl Plant for Bottling {
    fn value(&self, tag: &Tag, time: Time) -> Value {
        let noise_now = noise(self.seeds[tag.ix.index()], time);
        let analog = |level: f64, amplitude: f64| {
            raw_analog(tag, level + amplitude * noise_now, if amplitude < 0.5 { 0.01 } else { 0.1 })
        };
        let Some(line) = self.line_of(tag) else {
            return match (tag.kind, &*tag.name) {
                (Kind::State, _) => Value::Int(1),
                (_, "setpoint") => analog(80.0, 0.0),
                (_, "process_value") => analog(80.0, 0.9),
                _ => self.others.value(tag, time),
            };
        };
        let LineState { stop, stops_so_far, minutes_run, warmth } = line.at(time, self.week.start());
        let tripped = stop.is_some_and(|stop| stop.code == PUMP_TRIPPED);
        let (rate, blockage) = (line.bottles_a_minute, self.blockage(tag, time));
        let while_running =
            |level, amplitude| if stop.is_none() { analog(level, amplitude) } else { analog(0.0, 0.0) };
        let batch = self.batch(time);
        let is_flavoured = batch % 3 == 0;
        let count = |count: f64| Value::UInt(count as u64 % 65_536);
        match (self.model.asset(tag.asset).type_name.as_deref().unwrap_or_default(), &*tag.name) {
            ("line", "state") => Value::Int(stop.map_or(EXECUTE, |stop| stop.state)),
            ("line", "stop_code") => Value::Int(stop.map_or(0, |stop| stop.code)),
            ("line", "output") => count(minutes_run * rate),
            ("line", "rejects") => count(minutes_run * rate / 400.0),
            ("line", "speed") => while_running(rate, 2.0),
            ("line", "batch") => Value::Text(format!("L{}-{batch}", line.number).into()),
            ("line", "product") => {
                let products = if line.number == '1' {
                    ["Still 1.5 l", "Still lemon 1.5 l"]
                } else {
                    ["Sparkling 1 l", "Sparkling lime 1 l"]
                };
                Value::Text(products[usize::from(is_flavoured)].into())
            }
            // Flavoured water also needs the mixer.
            ("line", "power") if stop.is_none() => analog(rate / if is_flavoured { 3.4 } else { 4.0 }, 1.5),
            ("line", "power") => analog(9.0, 0.6),
            ("pump", "status") if tripped => Value::Int(2),
            ("pump" | "motor", "status") | ("valve", "state") => Value::Int(stop.is_none().into()),
            ("pump", "flow") => while_running(if line.number == '1' { 13.5 } else { 14.4 }, 0.3),
            ("pump", "pressure") => while_running(4.2 - 0.25 * blockage, 0.12),
            ("pump", "temperature") => analog(24.0 + 32.0 * warmth + 3.0 * blockage * blockage, 0.8),
            ("pump", "vibration") => while_running(2.1 + 5.4 * blockage, 0.15 + 0.15 * blockage),
            ("valve", "strokes") => count(4200.0 + stops_so_far as f64 - f64::from(u8::from(stop.is_some()))),
            ("motor", "speed") => while_running(rate * 6.0, 9.0),
            ("motor", "current") => while_running(rate / 14.0, 0.6),
            ("motor", "temperature") => analog(24.0 + 48.0 * warmth, 0.8),
            _ => self.others.value(tag, time),
        }
    }
}
