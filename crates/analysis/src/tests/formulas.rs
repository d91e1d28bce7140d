//! Compares the evaluator with a second-by-second calculation, on random formulas over random history.

use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tagbridge_core::series::{GapReason, Sample, Status, Time, Value, Window};
use tagbridge_model::formula::{Checker, Formula};
use tagbridge_model::{AssetIx, Calendar};

use crate::calendar::{self, By};
use crate::in_memory::{MemoryHistory, at, between, series};
use crate::{MeasureRequest, MeasureValue, MeasuredRow, Part, PeriodSearch, TooMuchWork, WorkBudget};

/// Ten hours, which is more than one chunk.
const SECONDS: usize = 36_000;
/// They begin on 27 March 2027 at 20:00 UTC, five hours before the clocks in Berlin go forward.
const BEGIN: f64 = (85 * 86_400 + 20 * 3600) as f64;
const STATES: [&str; 3] = ["off", "run", "jam"];

/// A value for each second, and `None` in a gap.
type Reference = Vec<Option<f64>>;

fn time(second: usize) -> Time {
    at(BEGIN + second as f64)
}

fn seconds_of(window: Window) -> Range<usize> {
    let second = |moment: Time| (moment.millis_since(time(0)) / 1000) as usize;
    second(window.start())..second(window.end())
}

struct Plant {
    history: MemoryHistory,
    x: Reference,
    y: Reference,
    state: Reference,
    /// What the counter gained at each second.
    pieces: Vec<f64>,
    random: StdRng,
}

fn zip(a: &Reference, b: &Reference, operation: impl Fn(f64, f64) -> f64) -> Reference {
    a.iter().zip(b).map(|(a, b)| Some(operation((*a)?, (*b)?)).filter(|x| x.is_finite())).collect()
}

impl Plant {
    fn new(seed: u64) -> Plant {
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

    fn number(&mut self, depth: u32) -> (String, Reference) {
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

    fn condition(&mut self, depth: u32) -> (String, Reference) {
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

    fn window(&mut self) -> Window {
        Window::new(
            time(self.random.random_range(1..9000)),
            time(self.random.random_range(27_000..SECONDS - 1)),
        )
    }
}

fn checked(history: &MemoryHistory, text: &str) -> Formula {
    Checker::new(&history.model, AssetIx(0), &|_| true).series(text).unwrap()
}

fn measured(
    history: &MemoryHistory,
    texts: &[&str],
    periods: &[Window],
    [condition, group]: [Option<&str>; 2],
) -> Vec<MeasuredRow> {
    let mut checker = Checker::new(&history.model, AssetIx(0), &|_| true);
    let measures: Vec<_> = texts.iter().map(|text| checker.measure(text).unwrap()).collect();
    let [condition, group] = [condition, group].map(|text| text.map(|text| checked(history, text)));
    let (condition, group_by) = (condition.as_ref(), group.as_ref());
    let request = MeasureRequest { measures: &measures, periods, counter_periods: None, condition, group_by };
    let rows = history.query().measure(request).unwrap().rows;
    let mut divided = history.query().with_threads(3, || history.query());
    divided.threads.as_mut().unwrap().min_steps = 0;
    let by_threads = divided.measure(request).unwrap().rows;
    assert_eq!(by_threads.len(), rows.len());
    for (got, wanted) in by_threads.iter().zip(&rows) {
        let exact = |row: &MeasuredRow| (row.period, row.millis, row.coverage, row.gap_reasons.clone());
        assert_eq!(exact(got), exact(wanted), "{texts:?} by threads");
        for ((got, wanted), text) in got.values.iter().zip(&wanted.values).zip(texts) {
            assert_same(got, wanted, text);
        }
    }
    rows
}

#[track_caller]
fn assert_same(got: &MeasureValue, wanted: &MeasureValue, what: &str) {
    match wanted {
        MeasureValue::Number(wanted) => assert_close(got, Some(*wanted), what),
        _ => assert_eq!(got, wanted, "{what}"),
    }
}

#[track_caller]
fn assert_close(got: &MeasureValue, wanted: Option<f64>, what: &str) {
    match (got, wanted) {
        (MeasureValue::Number(got), Some(wanted)) if (got - wanted).abs() <= 1e-5 * wanted.abs().max(1.0) => {
        }
        (MeasureValue::Unknown, None) => {}
        _ => panic!("{what}: got {got:?}, and it should be {wanted:?}"),
    }
}

/// The mean, min, max, stddev, first, last, integral a minute, 90th percentile and slope an hour.
fn statistics(points: &[(usize, f64)]) -> Option<[f64; 9]> {
    let (count, first, last) = (points.len() as f64, points.first()?.1, points.last()?.1);
    let average =
        |term: &dyn Fn(f64, f64) -> f64| points.iter().map(|(t, x)| term(*t as f64, *x)).sum::<f64>() / count;
    let (middle, mean) = (average(&|t, _| t), average(&|_, x| x));
    let slope =
        average(&|t, x| (t - middle) * (x - mean)) / (average(&|t, _| (t - middle).powi(2)) + 1.0 / 12.0);
    let mut ordered: Vec<f64> = points.iter().map(|(_, x)| *x).collect();
    ordered.sort_by(f64::total_cmp);
    let (stddev, percentile) =
        (average(&|_, x| (x - mean).powi(2)).sqrt(), ordered[(points.len() * 9).div_ceil(10) - 1]);
    Some([
        mean,
        ordered[0],
        ordered[points.len() - 1],
        stddev,
        first,
        last,
        mean * count / 60.0,
        percentile,
        slope * 3600.0,
    ])
}

#[test]
fn measures_agree_with_brute_force_across_gaps_wraps_and_a_clock_change() {
    let berlin = Calendar {
        zone: jiff::tz::TimeZone::get("Europe/Berlin").unwrap(),
        day_starts: jiff::civil::Time::new(4, 0, 0, 0).unwrap(),
        shifts: Vec::new(),
    };
    for seed in 0..24 {
        let mut plant = Plant::new(seed);
        let ((x, values), (c, holds), (kept, is_kept)) =
            (plant.number(seed as u32 % 4), plant.condition(2), plant.condition(seed as u32 % 2));
        let by = if seed % 2 == 0 { By::Hour } else { By::Day };
        let periods: Vec<_> =
            calendar::periods(&berlin, plant.window(), by).iter().map(|period| period.window).collect();
        let options = [(seed % 3 > 0).then_some(&*kept), (seed % 5 > 2).then_some("state")];
        let texts = [
            "mean(X)",
            "min(X)",
            "max(X)",
            "stddev(X)",
            "first(X)",
            "last(X)",
            "integral(X, '1min')",
            "percentile(X, 90)",
            "slope(X, '1h')",
        ];
        let mut texts = texts.map(|text| text.replace('X', &x)).to_vec();
        texts.extend([
            format!("seconds({c})"),
            format!("count({c})"),
            "total(twice) / 2".into(),
            "duration()".into(),
            "s = stddev(y)".into(),
        ]);
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();

        let rows = measured(&plant.history, &texts, &periods, options);
        // Without `percentile` and `count`, the same measures may be summed by several threads and under a mask.
        let is_plain = |at: &usize| !texts[*at].starts_with("percentile") && !texts[*at].starts_with("count");
        let plain = Vec::from_iter((0..texts.len()).filter(is_plain));
        let plain_rows =
            measured(&plant.history, &Vec::from_iter(plain.iter().map(|at| texts[*at])), &periods, options);
        assert_eq!(plain_rows.len(), rows.len());
        for (got, wanted) in plain_rows.iter().zip(&rows) {
            assert_eq!(got.millis, wanted.millis, "seed {seed}");
            got.values
                .iter()
                .zip(&plain)
                .for_each(|(got, at)| assert_same(got, &wanted.values[*at], texts[*at]));
        }
        assert!(rows.len() >= periods.len() / 2 && rows.is_sorted_by_key(|row| row.period));
        for row in rows {
            let in_row = seconds_of(periods[row.period]).filter(|n| {
                row.group
                    .as_deref()
                    .is_none_or(|group| plant.state[*n].is_some_and(|code| STATES[code as usize] == group))
            });
            let keeps = |n: usize| options[0].is_none() || is_kept[n] == Some(1.0);
            let seconds: Vec<usize> = in_row.clone().filter(|n| keeps(*n)).collect();
            let good = |values: &Reference| {
                seconds.iter().filter_map(|n| Some((*n, values[*n]?))).collect::<Vec<_>>()
            };
            let mut wanted = statistics(&good(&values)).map_or([None; 9], |all| all.map(Some)).to_vec();
            let known = Some(good(&holds)).filter(|known| !known.is_empty());
            wanted.extend([
                known.as_ref().map(|known| known.iter().map(|(_, holds)| holds).sum()),
                known.map(|known| {
                    known.iter().filter(|(n, now)| *now == 1.0 && holds[n - 1] == Some(0.0)).count() as f64
                }),
                Some(in_row.filter(|n| keeps(n - 1)).map(|n| plant.pieces[n]).sum())
                    .filter(|pieces| !seconds.is_empty() || *pieces != 0.0),
                Some(seconds.len() as f64),
                statistics(&good(&plant.y)).map(|all| all[3]),
            ]);
            for ((got, wanted), text) in row.values.iter().zip(wanted).zip(&texts) {
                assert_close(
                    got,
                    wanted,
                    &format!("seed {seed}, {text} with {options:?} in period {}", row.period),
                );
            }
            assert_eq!(row.coverage < 1.0, !row.gap_reasons.is_empty(), "seed {seed}: {row:?}");
        }
    }
}

#[test]
fn periods_agree_with_brute_force() {
    for seed in 0..24 {
        let mut plant = Plant::new(seed);
        let (window, (text, holds)) = (plant.window(), plant.condition(2));
        let (merge, min, is_per_state) = (seed as usize % 3 * 7, seed as usize % 4 * 5, seed % 2 == 0);
        let state = |n: usize| if is_per_state { plant.state[n] } else { Some(0.0) };
        let inside = |n: usize| state(n).filter(|_| holds[n] == Some(1.0));
        let mut wanted: Vec<(Range<usize>, f64)> = Vec::new();
        for (n, value) in seconds_of(window).filter_map(|n| Some((n, inside(n)?))) {
            let only_lacks_value =
                |from: usize| (from..n).all(|n| state(n).is_none() && holds[n] != Some(0.0));
            match wanted.last_mut() {
                Some((last, same))
                    if *same == value && (n - last.end <= merge || only_lacks_value(last.end)) =>
                {
                    last.end = n + 1
                }
                _ => wanted.push((n..n + 1, value)),
            }
        }
        wanted.retain(|(seconds, _)| seconds.len() >= min);
        let began_before = |(seconds, value): &(Range<usize>, f64)| {
            time(seconds.start) == window.start() && inside(seconds.start - 1) == Some(*value)
        };
        let wanted: Vec<_> = wanted.iter().map(|period| (period.0.clone(), began_before(period))).collect();

        let (condition, per) = (checked(&plant.history, &text), checked(&plant.history, "state"));
        let (merge_millis, min_millis) = (merge as i64 * 1000, min as i64 * 1000);
        let search = PeriodSearch {
            condition: Some(&condition),
            per: is_per_state.then_some(&per),
            merge_millis,
            min_millis,
        };
        let mut found = Vec::new();
        let unknown = plant.history.query().find_periods(search, window, |period| {
            found.push((seconds_of(period.window), period.began_before))
        });
        assert_eq!(found, wanted, "seed {seed}: {text}");
        let is_unknown = |n: &usize| holds[*n] != Some(0.0) && inside(*n).is_none();
        assert_eq!(unknown.unwrap().millis, seconds_of(window).filter(is_unknown).count() as i64 * 1000);
    }
}

#[test]
fn a_moving_mean_agrees_with_brute_force_wherever_the_window_starts() {
    for seed in 0..6 {
        let mut plant = Plant::new(seed);
        let (window, length) = (plant.window(), [60, 600][seed as usize % 2]);
        let (text, values) = [
            ("x", plant.x.clone()),
            ("y", plant.y.clone()),
            ("x * y", zip(&plant.x, &plant.y, |x, y| x * y)),
        ][seed as usize % 3]
            .clone();
        let formula = checked(&plant.history, &format!("moving_mean({text}, '{length}s')"));
        let probes: Vec<usize> = seconds_of(window).step_by(37).collect();
        let parts = Part::whole(probes.iter().map(|n| Window::new(time(*n), time(n + 1))));
        let tallies = plant.history.query().tally_formula(&formula, &parts, parts.len()).unwrap();
        for (n, tally) in probes.into_iter().zip(tallies.periods) {
            let before: Vec<f64> = values[n.saturating_sub(length)..n].iter().flatten().copied().collect();
            let wanted = values[n].map(|x| {
                if before.is_empty() { x } else { before.iter().sum::<f64>() / before.len() as f64 }
            });
            assert_close(
                &tally.summary.mean().map_or(MeasureValue::Unknown, MeasureValue::Number),
                wanted,
                &format!("seed {seed} at {n}"),
            );
        }
    }
}

#[test]
fn a_single_precision_reading_equals_the_decimal_that_it_shows_and_a_division_by_zero_is_undefined() {
    let mut history = MemoryHistory::new(&[("x", "unit = 'degC'"), ("y", "")]);
    history
        .samples
        .insert("x", vec![Sample::good(at(0.0), Value::F32(2.1)), Sample::good(at(10.0), Value::F32(100.0))]);
    history.samples.insert("y", series([(0.0, 0.0)]));
    let texts = [
        "seconds(x >= 2.1)",
        "seconds(x == 2.1)",
        "min(x)",
        "seconds(convert(x, 'degF') == 212)",
        "mean(x / y)",
    ];
    let row = measured(&history, &texts, &[between(0.0, 30.0)], [None, None]).remove(0);
    assert_eq!(row.values[..4], [30.0, 10.0, 2.1, 20.0].map(MeasureValue::Number));
    assert_eq!(
        (&row.values[4], Vec::from_iter(row.gap_reasons)),
        (&MeasureValue::Unknown, vec![GapReason::Undefined])
    );
}

#[test]
fn a_moving_mean_keeps_no_trace_of_a_huge_value_that_has_left_its_window() {
    for huge in [9.91e37, -1e17, 1.7e308] {
        let mut history = MemoryHistory::new(&[("x", "")]);
        let point = |n: i32| {
            (f64::from(n * 60) + f64::from(n % 7) * 0.137, if n == 10 { huge } else { f64::from(20 + n % 3) })
        };
        history.samples.insert("x", series((0..120).map(point)));
        let (before, after) = (between(0.0, 3600.0), between(3600.0, 7200.0));
        let texts = ["mean(moving_mean(x, '10min'))", "max(abs(moving_mean(x, '10min')))"];
        let rows = measured(&history, &texts, &[before, after], [None, None]);
        assert_close(&rows[0].values[1], Some(huge.abs() / 600.0 * 60.137), "while it is in the window");
        assert_eq!(rows[1].values, measured(&history, &texts, &[after], [None, None])[0].values, "{huge}");
    }
}

#[test]
fn a_mean_whose_sum_overflows_is_unknown() {
    let mut history = MemoryHistory::new(&[("x", "")]);
    history.samples.insert("x", series([(0.0, 5.0), (10.0, 1.7e308), (20.0, 5.0)]));
    let rows = measured(&history, &["mean(x * 1)"], &[between(0.0, 60.0)], [None, None]);
    assert_eq!(rows[0].values, [MeasureValue::Unknown]);
}

#[test]
fn a_calculated_value_equals_the_number_that_it_is_shown_as() {
    let mut history = MemoryHistory::new(&[
        ("x", ""),
        ("y", ""),
        ("rise", "formula = 'x - y'"),
        ("single", ""),
        ("id", ""),
    ]);
    for (name, x) in [("x", 20.1), ("y", 15.1), ("id", 401_234_567_890_123.0)] {
        history.samples.insert(name, series([(0.0, x)]));
    }
    history.samples.insert("single", vec![Sample::good(at(0.0), Value::F32(2.2))]);
    for text in [
        "seconds(rise > 5) == 0",
        "seconds(x - y == 5) == 60",
        "seconds(x - 5 == y) == 60",
        "seconds(rise > 4.999999999999) == 60",
        "seconds(id + 1 > id) == 60",
        "max(rise) <= 5",
        "max(single) <= 2.2",
    ] {
        let rows = measured(&history, &[text], &[between(0.0, 60.0)], [None, None]);
        assert_eq!(rows[0].values, [MeasureValue::Condition(true)], "{text}");
    }
}

#[test]
fn the_last_piece_of_a_run_that_ends_with_its_period_is_counted_in_the_next() {
    let mut history = MemoryHistory::new(&[("on", ""), ("pieces", "kind = 'counter'")]);
    history.samples.insert("on", series([(0.0, 1.0), (60.0, 0.0)]));
    history.samples.insert("pieces", series([(0.0, 0.0), (30.0, 20.0), (60.0, 50.0)]));
    let minutes = [0.0, 60.0, 120.0].map(|start| between(start, start + 60.0));
    let rows = measured(&history, &["total(pieces)"], &minutes, [Some("on > 0"), None]);
    assert_eq!(
        Vec::from_iter(rows.into_iter().flat_map(|row| row.values)),
        [MeasureValue::Number(20.0), MeasureValue::Number(30.0), MeasureValue::Unknown]
    );
}

#[test]
fn oee_leaves_out_the_pieces_of_an_outage_and_is_zero_for_planned_time_with_none() {
    let model = "timezone = 'UTC'\n[assets.A]\noee = { planned = 'state > 0', running = 'state == 1', good = 'good', ideal_per_hour = 3600 }\n\
        tags.state.node = 'i=1'\ntags.good = { node = 'i=2', kind = 'counter' }";
    let mut history = MemoryHistory {
        model: tagbridge_model::Model::from_toml(model).unwrap(),
        samples: Default::default(),
    };
    let lost = f64::NAN;
    history
        .samples
        .insert("state", series([(0.0, 1.0), (100.0, lost), (900.0, 1.0), (1000.0, 2.0), (1200.0, 0.0)]));
    history
        .samples
        .insert("good", series([(0.0, 0.0), (99.0, 50.0), (100.0, lost), (900.0, 450.0), (999.0, 500.0)]));
    let periods = [between(0.0, 1100.0), between(1100.0, 1200.0), between(1200.0, 1300.0)];
    let rows = measured(
        &history,
        &["availability()", "performance()", "quality()", "oee()"],
        &periods,
        [None, None],
    );
    let wanted = [
        [Some(2.0 / 3.0), Some(0.5), Some(1.0), Some(1.0 / 3.0)],
        [Some(0.0), None, None, Some(0.0)],
        [None; 4],
    ];
    for (row, wanted) in rows.iter().zip(wanted) {
        row.values
            .iter()
            .zip(wanted)
            .for_each(|(got, wanted)| assert_close(got, wanted, &format!("{row:?}")));
    }
    assert_eq!(rows[0].coverage, 300.0 / 1100.0);
}

#[test]
fn dense_data_after_a_long_silence_is_evaluated_in_shorter_chunks_and_too_much_work_is_refused() {
    let mut history = MemoryHistory::new(&[("x", "")]);
    let start = 100.0 * 86_400.0;
    history
        .samples
        .insert("x", series((0..700_000).map(|n| (start + f64::from(n) / 100.0, f64::from(n % 2)))));
    let window = between(0.0, start + 7000.0);
    assert_eq!(
        measured(&history, &["integral(x * 2, '1s')"], &[window], [None, None])[0].values,
        [MeasureValue::Number(7000.0)]
    );

    let (mut query, formula) = (history.query(), checked(&history, "x * 2"));
    query.work = WorkBudget::of(500_000);
    assert!(
        query
            .tally_formula(&formula, &Part::whole([window]), 1)
            .is_err_and(|cause| cause.is::<TooMuchWork>())
    );
}
