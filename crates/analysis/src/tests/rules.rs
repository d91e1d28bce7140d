//! The rules' edge cases, each by a worked example.

use tagbridge_core::series::{Sample, Scale, Status, Time, Value, Window};

use super::{MemoryHistory, at, between, series};
use crate::{Count, Digits, HistoryQuery, LimitState, Part};

fn history(keys: &str, points: &[(f64, f64)]) -> MemoryHistory {
    let mut history = MemoryHistory::new(&[("x", keys)]);
    history.samples.insert("x", series(points.iter().copied()));
    history
}

/// The total, that across gaps, wraps and resets. A NaN is a bad sample.
fn counted(keys: &str, readings: &[f64]) -> (f64, f64, u64, u64) {
    let points: Vec<_> = (0..).map(f64::from).zip(readings.iter().copied()).collect();
    let history = history(&format!("kind = 'counter'\n{keys}"), &points);
    let sums = history.query().counted(history.tag("x"), &Part::whole([between(0.0, 60.0)]), 1).unwrap()[0];
    (sums.total.number(), sums.across_gaps.number(), sums.wraps, sums.resets)
}

#[test]
fn a_change_of_scale_adds_nothing_to_a_counters_total() {
    let history = history("kind = 'counter'\nwraps_at = 65536", &[]);
    // Each reading is raw, with the factor that it was stored under.
    let total = |readings: &[(f64, Option<f64>)]| {
        let mut past = HistoryQuery::new(
            &history.model,
            Time::MAX,
            |_| true,
            |_, _, walker| {
                for (second, (raw, factor)) in (0..).map(f64::from).zip(readings) {
                    let scale = factor.map(|factor| Scale { raw: [0.0, 1.0], to: [0.0, factor] });
                    let value = Value::F64(scale.map_or(*raw, |scale| scale.number(*raw)));
                    walker.scale(scale);
                    walker.hold(&Sample::good(at(second), value), between(second, second + 1.0));
                }
                Ok(())
            },
        );
        past.counted(history.tag("x"), &Part::whole([between(0.0, 60.0)]), 1).unwrap()[0].total.number()
    };
    assert_eq!(total(&[(1000.0, None), (1001.0, None), (1001.0, Some(6.0)), (1003.0, Some(6.0))]), 13.0);
    assert_eq!(total(&[(1001.0, Some(0.3)), (1001.0, Some(0.1)), (1001.0, Some(0.7))]), 0.0);
    assert_eq!(total(&[(65530.0, Some(2.0)), (4.0, Some(2.0))]), 20.0);
    // The controller went from cases to bottles, or the first reading was imported.
    assert_eq!(total(&[(1000.0, Some(6.0)), (6002.0, None)]), 2.0);
    assert_eq!(total(&[(6000.0, None), (1001.0, Some(6.0))]), 6.0);
    assert_eq!(total(&[(50.0, Some(0.1)), (60.0, None)]), 55.0);
}

#[test]
fn a_counters_drop_is_a_wrap_a_reset_a_glitch_or_jitter() {
    let wraps = "wraps_at = 65536";
    assert_eq!(counted(wraps, &[65530.0, 4.0]), (10.0, 0.0, 1, 0));
    assert_eq!(counted(wraps, &[60000.0, 64000.0, 2464.0]), (8000.0, 0.0, 1, 0));
    assert_eq!(counted(wraps, &[60000.0, 2464.0]), (2464.0, 0.0, 0, 1));
    assert_eq!(counted(wraps, &[60000.0, f64::NAN, 2464.0]), (8000.0, 8000.0, 1, 0));
    assert_eq!(counted(wraps, &[32767.0, -32768.0]), (1.0, 0.0, 1, 0));
    assert_eq!(
        counted("wraps_at = 65536\nscale = { raw = [0, 2], to = [0, 1] }", &[32765.0, 2.5]),
        (5.5, 0.0, 1, 0)
    );
    assert_eq!(counted("", &[5000.0, 0.0, 5003.0]), (3.0, 0.0, 0, 0));
    assert_eq!(counted("", &[100.0, 0.0, 103.0]), (103.0, 0.0, 0, 1));
    assert_eq!(counted("", &[1000.0, 990.0, 995.0, 1004.0]), (4.0, 0.0, 0, 0));
}

#[test]
fn a_counter_is_read_across_its_windows_edges() {
    let days_ago = -9.0 * 86_400.0;
    let history =
        history("kind = 'counter'", &[(days_ago, 500.0), (10.0, 520.0), (19.0, 0.0), (25.0, 521.0)]);
    let total = |start, end| {
        history.query().counted(history.tag("x"), &Part::whole([between(start, end)]), 1).unwrap()[0]
    };
    assert_eq!((total(10.0, 20.0).total.number(), total(10.0, 20.0).resets), (20.0, 0));
    assert_eq!(total(20.0, 30.0).total.number(), 1.0);
}

#[test]
fn a_counter_that_was_set_back_counts_again_after_a_day_however_long_the_window_is() {
    // It rises by 1 in each hour. At hour 10 it is set back by 300,000, which is less than half.
    let reading = |hour: f64| (hour * 3600.0, hour + if hour < 10.0 { 1_000_000.0 } else { 700_000.0 });
    let history = history("kind = 'counter'", &Vec::from_iter((0..96).map(f64::from).map(reading)));
    let days = [0.0, 1.0, 2.0, 3.0].map(|day| between(day * 86_400.0, (day + 1.0) * 86_400.0));
    let totals = |days: &[Window]| {
        let counted = history.query().counted(history.tag("x"), &Part::whole(days.to_vec()), days.len());
        Vec::from_iter(counted.unwrap().iter().map(|sums| sums.total.number()))
    };
    assert_eq!(totals(&days), [9.0, 13.0, 24.0, 24.0]);
    assert_eq!(days.map(|day| totals(&[day])[0]), [9.0, 13.0, 24.0, 24.0]);
}

#[test]
fn a_negative_total_of_a_difference_of_counters_is_a_number() {
    assert_eq!(Count::from(-5.0).json(Digits::default()), -5);
}

#[test]
fn an_excursion_ends_at_exactly_the_deadband_whatever_the_floats_width() {
    for single in [false, true] {
        let mut history = history("limits = { high = 7.1, deadband = 0.2 }", &[]);
        let value = |x: f64| if single { Value::F32(x as f32) } else { Value::F64(x) };
        let points = [(0.0, 7.1), (10.0, 7.2), (20.0, 6.91), (30.0, 6.9)];
        history.samples.insert("x", points.map(|(time, x)| Sample::good(at(time), value(x))).into());
        let found = history.query().excursions(history.tag("x"), between(0.0, 60.0)).unwrap().found;
        assert_eq!(Vec::from_iter(found.iter().map(|found| found.window)), [between(10.0, 30.0)]);
    }
}

#[test]
fn a_value_that_has_lingered_in_the_deadband_for_days_is_still_in_its_excursion() {
    let keys = "limits = { high = 80, deadband = 2, delay = '10s' }";
    for (past_for, excursions) in [(10.0, 1), (9.999, 0)] {
        let history = history(keys, &[(-300_000.0, 85.0), (past_for - 300_000.0, 79.0)]);
        let found = history.query().excursions(history.tag("x"), between(0.0, 3600.0)).unwrap().found;
        assert_eq!(found.len(), excursions);
        assert!(
            found
                .iter()
                .all(|found| found.level == LimitState::High && found.began_before && found.continues_after)
        );
    }
}

#[test]
fn a_late_reason_counts_and_one_that_spills_into_the_next_segment_does_not() {
    let mut history =
        MemoryHistory::new(&[("x", "kind = 'state'\nreason_tag = 'why'"), ("why", "kind = 'state'")]);
    history.samples.insert("x", series([(0.0, 1.0), (100.0, 0.0), (200.0, 1.0), (300.0, 0.0)]));
    history
        .samples
        .insert("why", series([(0.0, 0.0), (130.0, 7.0), (150.0, 8.0), (200.3, 0.0), (299.5, 9.0)]));
    let reasons = |start, end| {
        let (segments, _) = history.query().timeline(history.tag("x"), between(start, end)).unwrap();
        segments.iter().map(|segment| segment.reason.as_deref().unwrap_or("-")).collect::<String>()
    };
    assert_eq!([reasons(0.0, 400.0), reasons(90.0, 110.0), reasons(160.0, 170.0)], ["-7-9", "-7", "7"]);
}

#[test]
fn a_brief_stop_keeps_a_code_that_is_written_just_before_it_ends() {
    let mut history =
        MemoryHistory::new(&[("x", "kind = 'state'\nreason_tag = 'why'"), ("why", "kind = 'state'")]);
    history.samples.insert("x", series([(0.0, 1.0), (100.0, 0.0), (103.0, 1.0)]));
    history.samples.insert("why", series([(0.0, 0.0), (102.0, 7.0), (105.0, 0.0)]));
    let (segments, _) = history.query().timeline(history.tag("x"), between(0.0, 400.0)).unwrap();
    let reasons: Vec<_> = segments.iter().map(|segment| segment.reason.as_deref()).collect();
    assert_eq!(reasons, [None, Some("7"), None]);
}

/// The reason of each segment in the window, with `-` for none.
fn reasons(states: &str, state: &[(f64, f64)], why: &[(f64, f64)], start: f64, end: f64) -> String {
    let keys = format!("kind = 'state'\nreason_tag = 'why'\n{states}");
    let mut history = MemoryHistory::new(&[("x", &keys), ("why", "kind = 'state'")]);
    history.samples.insert("x", series(state.iter().copied()));
    history.samples.insert("why", series(why.iter().copied()));
    let (segments, _) = history.query().timeline(history.tag("x"), between(start, end)).unwrap();
    segments.iter().map(|segment| segment.reason.as_deref().unwrap_or("-")).collect()
}

const STATE_NAMES: [&str; 3] =
    ["states = { 0 = 'stopped', 1 = 'running' }", "states = { 0 = 'Halt', 1 = 'Betrieb' }", ""];

#[test]
fn a_code_left_standing_is_not_the_reason_of_the_running_that_follows_in_any_language() {
    let state = [0, 100, 200, 300, 400, 500, 600].map(|at| (f64::from(at), f64::from(1 - at / 100 % 2)));
    for names in STATE_NAMES {
        // The second stop repeats the first one's code. The third gets its own after ten seconds.
        let why = [(0.0, 0.0), (100.0, 7.0), (510.0, 9.0)];
        assert_eq!(reasons(names, &state, &why, 0.0, 700.0), "-7-7-9-", "{names}");
        assert_eq!(reasons(names, &state, &why, 300_000.0, 300_100.0), "-", "{names}");
        let cleared_by_next_stop = [(0.0, 0.0), (100.0, 7.0), (300.0, 0.0)];
        assert_eq!(reasons(names, &state, &cleared_by_next_stop, 0.0, 400.0), "-7--", "{names}");
        let interrupted = [(0.0, 0.0), (100.0, 7.0), (230.0, f64::NAN), (240.0, 7.0), (250.0, 0.0)];
        assert_eq!(reasons(names, &state, &interrupted, 0.0, 400.0), "-7--", "{names}");
    }
}

#[test]
fn a_code_that_comes_before_its_stop_is_the_stops_reason() {
    let (state, why) = ([(0.0, 1.0), (100.0, 0.0), (200.0, 1.0)], [(0.0, 0.0), (95.0, 7.0), (200.0, 0.0)]);
    assert_eq!(reasons(STATE_NAMES[0], &state, &why, 0.0, 300.0), "-7-");
    assert_eq!(reasons(STATE_NAMES[1], &state, &why, 100.0, 300.0), "7-");
}

#[test]
fn a_timeline_of_many_more_segments_than_are_read_at_once_is_whole() {
    let state: Vec<_> = (0..30_000).map(|n| (f64::from(n) * 7.0, f64::from(n % 2))).collect();
    let why: Vec<_> = state.iter().map(|(at, running)| (*at, 5.0 * (1.0 - running))).collect();
    assert!(reasons(STATE_NAMES[0], &state, &why, 0.0, 210_000.0) == "5-".repeat(15_000));
}

#[test]
fn an_excursion_says_how_long_each_limit_was_passed() {
    let points = [(0.0, 2.0), (10.0, 5.0), (40.0, 8.0), (50.0, 4.4), (60.0, 8.0), (63.0, 5.0), (70.0, 2.0)];
    let history = history("limits = { high = 4.5, high_high = 7.1, deadband = 0.2, delay = '5s' }", &points);
    let levels = |start| {
        let found = history.query().excursions(history.tag("x"), between(start, 100.0)).unwrap().found;
        Vec::from_iter(found[0].levels.iter().map(|passed| (passed.limit, passed.start, passed.millis)))
    };
    assert_eq!(levels(0.0), [(Some(4.5), at(10.0), 50_000), (Some(7.1), at(40.0), 13_000)]);
    assert_eq!(levels(55.0), [(Some(4.5), at(60.0), 10_000), (Some(7.1), at(60.0), 3_000)]);
}

#[test]
fn means_are_weighted_by_good_time_and_do_not_cancel() {
    let mut history = history("", &[(0.0, 1e9 + 10.0), (3540.0, 1e9 + 100.0), (3600.0, 0.0)]);
    history.samples.get_mut("x").unwrap()[2].status = Status::UNCERTAIN;
    let summary = history.query().trend(history.tag("x"), between(0.0, 7200.0), 200).unwrap().summary;
    assert!((summary.mean().unwrap() - (1e9 + 11.5)).abs() < 1e-6);
    assert!((summary.stddev().unwrap() - 132.75f64.sqrt()).abs() < 1e-6);
}
