//! The control system's alarms and events.

use super::*;
use crate::support::wait_until;

fn alarms_since(site: &Site, start: Timestamp, more: &[&str]) -> Value {
    site.call("get_alarm_events", &[&[&format!("start={start}"), "end=now"], more].concat())
}

fn column(answer: &Value, name: &str) -> Vec<String> {
    answer["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event[name].as_str().unwrap_or("-").to_owned())
        .collect()
}

/// Returns a time from which events are received.
fn listening(site: &Site) -> Timestamp {
    wait_for("events to be subscribed", || {
        let answer = site.call("get_alarm_events", &["start=-4s", "end=now"]);
        let since = answer["gaps"].as_array().unwrap().last().map_or(&answer["start"], |gap| &gap["end"]);
        (*since != answer["end"]).then(|| time_of(since))
    })
}

#[test]
fn an_alarm_is_raised_acknowledged_and_cleared_on_its_asset() {
    let mut plant = Plant::start_node(json!({ "flow": ["Int32", 0, { "alarm": "HighFlow" }] }), json!({}));
    let site = Site::new(&model(&[("flow", "")]), &plant.section());
    plant.trust_at(&site);
    let mut service = site.start();
    let start = listening(&site);
    for (active, acknowledged, severity) in [(true, false, 800), (true, true, 800), (false, true, 100)] {
        plant.order(json!({
            "do": "alarm", "node": "flow", "message": "Flow is high", "severity": severity,
            "active": active, "acknowledged": acknowledged,
        }));
    }
    let answer = wait_for("three events", || {
        Some(alarms_since(&site, start, &["asset_id=P"])).filter(|answer| answer["total"] == 3)
    });
    assert_eq!(column(&answer, "change"), ["raised", "acknowledged", "cleared"]);
    assert_eq!(
        [column(&answer, "condition"), column(&answer, "message")],
        [["HighFlow"; 3], ["Flow is high"; 3]]
    );
    assert_eq!(
        (&answer["gaps"], &alarms_since(&site, start, &["min_severity=500"])["total"]),
        (&json!([]), &json!(2))
    );
    plant.assert_only_read();

    service.stop();
    let _service = site.start();
    listening(&site);
    let answer = alarms_since(&site, start, &[]);
    assert_eq!((&answer["total"], &answer["gaps"][0]["reason"]), (&json!(3), &json!("appliance_down")));
}

#[test]
fn a_flood_starves_no_value_and_a_message_stays_short_text() {
    let mut plant = Plant::start(flow());
    let site = Site::new(&model(&[("flow", "")]), &plant.section());
    let _service = site.start();
    let (first, start) = (site.shows("flow", 0), listening(&site));
    plant.count("flow", 0.1);
    plant.order(json!({ "do": "event", "source": "Boiler", "message": format!("\u{1b}[2J\n{}", "x".repeat(100_000)) }));
    plant.order(json!({ "do": "event", "source": "Area/P", "message": "chatter", "times": 3000 }));
    let last = plant.stop_counting();
    site.shows("flow", last);
    assert_eq!(
        (site.values_since("flow", first), site.gaps_since("flow", first)),
        (counted_to(last), vec![])
    );
    wait_until("the flood to be stored", || alarms_since(&site, start, &["asset_id=P"])["total"] == 3000);
    let stray = &alarms_since(&site, start, &[])["events"][0];
    let message = stray["message"].as_str().unwrap();
    assert!(
        stray["asset_id"].is_null() && message.chars().count() <= 501 && !message.contains(char::is_control),
        "{stray}"
    );
}

#[test]
fn event_history_fills_what_was_missed_and_doubles_nothing() {
    let mut plant = Plant::start_with(flow(), json!({ "event_history": true }));
    let site = Site::new(&model(&[("flow", "")]), &plant.section());
    let mut raise = |message: &str| plant.order(json!({ "do": "event", "source": "P", "message": message }));
    let start = Timestamp::now();
    raise("before we ever came");
    let mut service = site.start();
    let live = listening(&site);
    raise("live");
    wait_until("both", || alarms_since(&site, start, &[])["total"] == 2);
    service.kill();
    raise("missed");
    let _service = site.start();
    wait_until("the gap to close", || {
        let answer = alarms_since(&site, live, &[]);
        answer["gaps"] == json!([]) && answer["total"] == 2
    });
    assert_eq!(
        column(&alarms_since(&site, start, &[]), "message"),
        ["before we ever came", "live", "missed"]
    );
}
