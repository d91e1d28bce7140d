//! Compares the evaluator with a second-by-second calculation, on random formulas over random history.

use std::ops::Range;

use tagbridge_core::series::Window;
use tagbridge_model::Calendar;

use super::random_plant::{Plant, Reference, STATES, seconds_of, time, zip};
use super::{assert_close, assert_same, checked, measured};
use crate::calendar::{self, By};
use crate::{MeasureValue, Part, PeriodSearch};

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
