//! Events against the tools' arithmetic, however time is cut into passes and whenever the watcher restarts.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tagbridge_analysis::in_memory::{MemoryHistory, at, between, series};
use tagbridge_model::Model;

use super::detector::Detector;
use super::throttle::Throttle;
use super::{Event, EventData, Subject};

const END: f64 = 3000.0;

/// NaN is a bad sample. All is calm at either end.
fn random_history(random: &mut StdRng, delay: u32) -> MemoryHistory {
    let limits =
        format!("limits = {{ low = 20, high = 80, high_high = 90, delay = '{delay}s', deadband = 3 }}");
    let mut history = MemoryHistory::new(&[
        ("x", &limits),
        ("s", "kind = 'state'\nreason_tag = 'why'"),
        ("why", "kind = 'state'"),
    ]);
    let mut draw = |values: &[f64]| {
        let mut points = vec![(-10.0, values[0])];
        for second in 1..END as u32 - 100 {
            if random.random_bool(0.15) {
                points.push((second.into(), values[random.random_range(0..values.len())]));
            }
        }
        series(points.into_iter().chain([(END - 100.0, values[0])]))
    };
    history.samples.insert("x", draw(&[50.0, 79.0, 81.0, 85.0, 91.0, 95.0, 21.0, 19.0, f64::NAN]));
    history.samples.insert("s", draw(&[0.0, 1.0, 2.0, f64::NAN]));
    history.samples.insert("why", series([(-10.0, 7.0)]));
    history
}

fn watched(history: &MemoryHistory, random: &mut StdRng) -> Vec<Event> {
    let (mut detector, mut throttle, mut from, mut events) =
        (Detector::default(), Throttle::default(), 0.0, Vec::new());
    let mut saved = std::collections::BTreeMap::new();
    while from < END {
        let to = from + [0.5, 1.0, 1.0, 2.0, 40.0][random.random_range(0..5)];
        let mut pass = throttle.start_pass(at(to), u32::MAX);
        detector
            .watch(&history.model, &mut history.query_until(at(to)), between(from, to), &mut pass)
            .unwrap();
        events.extend(pass.raised);
        saved.extend(detector.open.changes().map(Result::unwrap));
        if random.random_bool(0.1) {
            detector = Detector::default();
            let lines = saved.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
            lines.for_each(|(key, value)| detector.open.restore(key, value).unwrap());
        }
        from = to;
    }
    events.sort_by_key(|event| event.time);
    events
}

#[test]
fn events_never_disagree_with_the_tools() {
    for seed in 0..24 {
        let mut random = StdRng::seed_from_u64(seed);
        let history = random_history(&mut random, [0, 1, 5, 12][seed as usize % 4]);
        let (mut started, mut ended, mut changed) = (Vec::new(), Vec::new(), Vec::new());
        for Event { time, what, .. } in watched(&history, &mut random) {
            match what {
                EventData::ExcursionStarted(_) => started.push(time),
                EventData::ExcursionEnded(passed) => {
                    ended.push((passed.start, time, passed.level, passed.limit, passed.peak, passed.levels))
                }
                EventData::StateChanged { from, to, reason, after_gap, .. } => {
                    changed.push((time, from, to, reason, after_gap))
                }
                _ => {}
            }
        }

        let found = history.query().excursions(history.tag("x"), between(0.0, END)).unwrap().found;
        assert!(found.len() > 10);
        assert_eq!(started, Vec::from_iter(found.iter().map(|found| found.window.start())), "seed {seed}");
        let rows = found
            .into_iter()
            .map(|row| (row.window.start(), row.window.end(), row.level, row.limit, row.peak, row.levels));
        assert_eq!(ended, Vec::from_iter(rows), "seed {seed}");

        let (segments, _) = history.query().timeline(history.tag("s"), between(0.0, END)).unwrap();
        let changes = segments.windows(2).filter(|pair| pair[0].state != pair[1].state).map(|pair| {
            let (time, reason) = (pair[1].window.start(), pair[1].reason.as_deref().map(String::from));
            (time, pair[0].state.to_string(), pair[1].state.to_string(), reason, pair[0].window.end() < time)
        });
        assert_eq!(changed, Vec::from_iter(changes), "seed {seed}");
    }
}

#[test]
fn an_excursion_depends_on_another_asset_to_its_end_though_a_reload_drops_the_condition() {
    let model = |condition: &str| {
        let text = format!(
            "timezone = 'UTC'\n[assets.LINE]\nserver = 's'\ntags.mode = {{ node = 'i=1', kind = 'state' }}\n\
             [assets.A]\nserver = 's'\ntags.x = {{ node = 'i=2', limits = {{ high = 80, high_high = 90{condition} }} }}"
        );
        Model::from_toml(&text).unwrap()
    };
    let mut history = MemoryHistory::new(&[]);
    history.samples.insert("mode", series([(-10.0, 1.0)]));
    history.samples.insert("x", series([(-10.0, 50.0), (5.0, 85.0), (15.0, 95.0), (25.0, 50.0)]));
    let (mut detector, mut throttle) = (Detector::default(), Throttle::default());
    let mut pass = throttle.start_pass(at(30.0), u32::MAX);
    let condition = ", only_while = { asset = 'LINE', tag = 'mode', state = 1 }";
    for (from, condition) in [(0.0, condition), (10.0, ""), (20.0, "")] {
        history.model = model(condition);
        detector.watch(&history.model, &mut history.query(), between(from, from + 10.0), &mut pass).unwrap();
    }
    let subject = Subject::Asset { id: "A".into(), through: vec!["LINE".into()] };
    assert_eq!(
        Vec::from_iter(pass.raised.iter().map(|event| (event.type_name(), &event.subject))),
        ["excursion_started", "excursion_worsened", "excursion_ended"].map(|name| (name, &subject))
    );
}

#[test]
fn an_excursion_that_is_open_during_a_rename_starts_and_ends_once() {
    let mut history = MemoryHistory::new(&[]);
    history.samples.insert("x", series([(-10.0, 50.0), (5.0, 85.0), (15.0, 50.0)]));
    let (mut detector, mut throttle) = (Detector::default(), Throttle::default());
    let mut pass = throttle.start_pass(at(30.0), u32::MAX);
    for (from, asset) in [(0.0, "[assets.A]"), (10.0, "[assets.B]\nrenamed_from = 'A'")] {
        let text =
            format!("timezone = 'UTC'\n{asset}\nserver = 's'\ntags.x = {{ node = 'i=2', limits.high = 80 }}");
        history.model = Model::from_toml(&text).unwrap();
        detector.watch(&history.model, &mut history.query(), between(from, from + 10.0), &mut pass).unwrap();
    }
    let asset = |id: &str| Subject::Asset { id: id.into(), through: Vec::new() };
    assert_eq!(
        Vec::from_iter(pass.raised.iter().map(|event| (
            event.type_name(),
            event.time,
            event.subject.clone()
        ))),
        [("excursion_started", at(5.0), asset("A")), ("excursion_ended", at(15.0), asset("B"))]
    );
}
