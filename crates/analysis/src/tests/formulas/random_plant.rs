//! Random history and random formulas over it, each with the value that it should have at every second.

use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tagbridge_core::series::{Sample, Status, Time, Value, Window};

use crate::in_memory::{MemoryHistory, at, series};

/// Ten hours, which is more than one chunk.
const SECONDS: usize = 36_000;
/// They begin on 27 March 2027 at 20:00 UTC, five hours before the clocks in Berlin go forward.
const BEGIN: f64 = (85 * 86_400 + 20 * 3600) as f64;
pub const STATES: [&str; 3] = ["off", "run", "jam"];

/// A value for each second, and `None` in a gap.
pub type Reference = Vec<Option<f64>>;

pub fn time(second: usize) -> Time {
    at(BEGIN + second as f64)
}

pub fn seconds_of(window: Window) -> Range<usize> {
    let second = |moment: Time| (moment.millis_since(time(0)) / 1000) as usize;
    second(window.start())..second(window.end())
}

pub struct Plant {
    pub history: MemoryHistory,
    pub x: Reference,
    pub y: Reference,
    pub state: Reference,
    /// What the counter gained at each second.
    pub pieces: Vec<f64>,
    random: StdRng,
}

pub fn zip(a: &Reference, b: &Reference, operation: impl Fn(f64, f64) -> f64) -> Reference {
    a.iter().zip(b).map(|(a, b)| Some(operation((*a)?, (*b)?)).filter(|x| x.is_finite())).collect()
}

impl Plant {
    pub fn new(seed: u64) -> Plant {
        let mut history = MemoryHistory::new(&[
            ("x", ""),
            ("y", ""),
            ("state", "kind = 'state'\nstates = { 0 = 'off', 1 = 'run', 2 = 'jam' }"),
            ("pieces", "kind = 'counter'\nwraps_at = 1000"),
            ("sum", "formula = 'x + y'"),
            ("twice", "formula = 'pieces + pieces'\nkind = 'counter'"),
        ]);
        let mut random = StdRng::seed_from_u64(seed);
        let mut tag = |name, rate: f64, levels: i32, gaps: f64| {
            let (mut samples, mut held, mut values) = (Vec::new(), None, Vec::new());
            for second in 0..SECONDS {
                // Some hours are calm or free of gaps, so that whole blocks are settled by their summaries.
                let hour = second / 3600 + seed as usize;
                if second == 0 || random.random_bool(rate) && !hour.is_multiple_of(5) {
                    let is_gap = hour.is_multiple_of(2) && random.random_bool(gaps);
                    held = (!is_gap).then(|| {
                        f64::from(random.random_range(0..if hour.is_multiple_of(3) { 3 } else { levels }))
                    });
                    let status = if is_gap { Status::BAD } else { Status::GOOD };
                    samples.push(Sample { time: time(second), value: held.map(Value::F64), status });
                }
                values.push(held);
            }
            history.samples.insert(name, samples);
            values
        };
        let (x, y, state) = (tag("x", 0.3, 10, 0.02), tag("y", 0.01, 10, 0.1), tag("state", 0.003, 3, 0.1));
        let pieces: Vec<f64> = (0..SECONDS)
            .map(|second| if second > 0 { random.random_range(0..3).into() } else { 0.0 })
            .collect();
        let counts = pieces.iter().enumerate().scan(0.0, |count, (second, gain)| {
            *count = (*count + gain) % 1000.0;
            Some((BEGIN + second as f64, *count))
        });
        history.samples.insert("pieces", series(counts));
        Plant { history, x, y, state, pieces, random }
    }

    pub fn number(&mut self, depth: u32) -> (String, Reference) {
        let choice = self.random.random_range(0..if depth == 0 { 4 } else { 11 });
        let binary = |plant: &mut Plant, template: &str, operation: fn(f64, f64) -> f64| {
            let ((a, left), (b, right)) = (plant.number(depth - 1), plant.number(depth - 1));
            (template.replace('A', &a).replace('B', &b), zip(&left, &right, operation))
        };
        match choice {
            0 => ("x".into(), self.x.clone()),
            1 => ("y".into(), self.y.clone()),
            2 => ("sum".into(), zip(&self.x, &self.y, |x, y| x + y)),
            3 => ("4".into(), vec![Some(4.0); SECONDS]),
            4 => binary(self, "(A - B)", |a, b| a - b),
            5 => binary(self, "(A * B)", |a, b| a * b),
            6 => binary(self, "(A / B)", |a, b| a / b),
            7 => {
                binary(self, "greatest(A, sqrt(B))", |a, b| if b < 0.0 { f64::NAN } else { a.max(b.sqrt()) })
            }
            8 => {
                let (lag, (x, values)) = (self.random.random_range(1..2000), self.number(depth - 1));
                // No formula of constants alone is lagged, because that would have values before the history.
                let values = zip(&values, &self.y, |x, y| x + y);
                (
                    format!("lag({x} + y, '{lag}s')"),
                    (0..SECONDS).map(|n| values[n.checked_sub(lag)?]).collect(),
                )
            }
            _ => {
                let ((c, holds), (a, left), (b, right)) =
                    (self.condition(depth - 1), self.number(depth - 1), self.number(depth - 1));
                (
                    format!("if({c}, {a}, {b})"),
                    (0..SECONDS).map(|n| if holds[n]? == 1.0 { left[n] } else { right[n] }).collect(),
                )
            }
        }
    }

    pub fn condition(&mut self, depth: u32) -> (String, Reference) {
        let test = |values: &Reference, holds: &dyn Fn(f64) -> bool| {
            values.iter().map(|x| Some(holds((*x)?).into())).collect()
        };
        match self.random.random_range(0..if depth == 0 { 4 } else { 7 }) {
            0 => ("state in ['run', 'jam']".into(), test(&self.state, &|code| code > 0.0)),
            1 => ("not x >= 5".into(), test(&self.x, &|x| x < 5.0)),
            2 => ("good(y)".into(), self.y.iter().map(|y| Some(y.is_some().into())).collect()),
            3 => {
                let ((a, left), (b, right)) = (self.number(depth.saturating_sub(1)), self.number(0));
                (format!("{a} <= {b}"), zip(&left, &right, |a, b| (a <= b).into()))
            }
            choice => {
                let ((a, left), (b, right)) = (self.condition(depth - 1), self.condition(depth - 1));
                let (word, deciding) = if choice == 4 { ("or", Some(1.0)) } else { ("and", Some(0.0)) };
                let value = |(a, b): (&Option<f64>, &Option<f64>)| {
                    if *a == deciding || *b == deciding { deciding } else { a.and(*b) }
                };
                (format!("({a} {word} {b})"), left.iter().zip(&right).map(value).collect())
            }
        }
    }

    pub fn window(&mut self) -> Window {
        Window::new(
            time(self.random.random_range(1..9000)),
            time(self.random.random_range(27_000..SECONDS - 1)),
        )
    }
}
