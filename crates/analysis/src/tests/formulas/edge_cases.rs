//! Formulas over fixed histories whose answers are known: rounding, overflow, outages and the limit on work.

use tagbridge_core::series::{GapReason, Sample, Value};

use super::{assert_close, checked, measured};
use crate::in_memory::{MemoryHistory, at, between, series};
use crate::{MeasureValue, Part, TooMuchWork, WorkBudget};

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
