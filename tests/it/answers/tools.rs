//! What the tools say beyond their arithmetic: caps, notices, refusals, hidden assets and charts.

use serde_json::{Value, json};

use super::{all_pages, at, list, pick, second, serve};
use crate::support::Site;

const MODEL: &str = r#"
timezone = "Europe/Berlin"
[assets.SECRET-LINE]
server = "line2"
tags.mode = { node = 'ns=2;i=1', kind = "state", states = { 0 = "idle", 1 = "covert" } }
[assets.P]
parent = "SECRET-LINE"
[assets.P.tags]
status = { node = 'ns=2;i=2', kind = "state", states = { 0 = "stopped", 1 = "running" } }
batch = { node = 'ns=2;i=3', kind = "text" }
count = { node = 'ns=2;i=4', kind = "counter" }
flow = { node = 'ns=2;i=5', unit = "m3/h", integrate = { per = "1h", unit = "m3" }, limits.high = 80 }
heat = { node = 'ns=2;i=6', limits = { high = 80, only_while = { asset = "SECRET-LINE", tag = "mode", state = "covert" } } }
"#;

fn site_with(rows: impl IntoIterator<Item = (i64, impl std::fmt::Display)>) -> Site {
    let site = Site::offline(MODEL, "");
    site.import(
        &rows.into_iter().map(|(second, row)| format!("{},{row},good\n", at(second))).collect::<String>(),
    );
    site
}

fn ask(site: &Site, tool: &str, end: i64, more: &[&str]) -> crate::support::Ran {
    site.try_call(
        tool,
        &[&["asset_id=P", &format!("start={}", at(0)), &format!("end={}", at(end))], more].concat(),
    )
}

#[test]
fn nothing_of_a_hidden_asset_shows_through_a_condition() {
    let answers = |mode_at_100: &str| {
        let line = [(0, "covert"), (100, mode_at_100), (300, "covert")]
            .map(|(second, mode)| (second, format!("SECRET-LINE,mode,{mode}")));
        let site = site_with(line.into_iter().chain([(0, "P,heat,95".into()), (300, "P,heat,95".into())]));
        let seen_by_all = ask(&site, "get_limit_excursions", 300, &[]).json()["total_seconds"].take();
        let (_service, agent) = serve(&site, "P");
        let calls = [
            ("get_limit_excursions", json!({})),
            ("get_tag_trend", json!({ "tag": "heat" })),
            ("build_condition_report", json!({})),
            ("get_tag_statistics", json!({ "only_while": { "tag": "mode", "state": "0" } })),
        ];
        let answers = calls.map(|(tool, mut arguments)| {
            (arguments["asset_id"], arguments["start"], arguments["end"]) =
                ("P".into(), at(0).into(), at(300).into());
            agent.try_call(tool, arguments)
        });
        let moments = [false, true].map(|only_abnormal| {
            agent.call("get_current_values", json!({ "at": at(200), "only_abnormal": only_abnormal }))
        });
        assert_eq!(moments[1]["not_judged"], json!(["P flow", "P heat"]));
        (seen_by_all, json!([&answers[..], &moments[..]].concat()))
    };
    let ((throughout, first), (at_times, second)) = (answers("covert"), answers("idle"));
    assert_eq!((throughout, at_times), (json!(300), json!(100)));
    assert_eq!(first, second);
    assert!(!["SECRET", "covert", "idle"].iter().any(|word| first.to_string().contains(word)), "{first}");
    let excursions = &first[0]["structuredContent"];
    assert!(
        excursions["gaps"].to_string().contains("P/heat")
            && excursions["notes"].to_string().contains("may not see")
    );
}

#[test]
fn an_answer_says_when_its_limits_are_younger_than_its_window() {
    let site = site_with([(0, "P,flow,70"), (1800, "P,flow,70")]);
    assert_eq!(ask(&site, "get_limit_excursions", 1800, &[]).json()["notes"], Value::Null);
    site.set_model(&MODEL.replace("limits.high = 80", "limits.high = 60"));
    let excursions = ask(&site, "get_limit_excursions", 1800, &[]).json();
    assert_eq!(pick(&excursions["excursions"], &["limit", "seconds"]), json!([[60.0, 1800]]));
    for result in [excursions, ask(&site, "get_tag_trend", 1800, &["tag=flow"]).json()] {
        assert!(result["notes"][0].as_str().unwrap().contains("limits of P flow changed"), "{result}");
    }
}

#[test]
fn totals_of_rates_and_of_huge_counters_are_exact() {
    let site = site_with([
        (0, "P,flow,10"),
        (1800, "P,flow,30.5"),
        (3600, "P,flow,0"),
        (0, "P,count,9007199254740993"),
        (10, "P,count,18446744073709551615"),
        (3600, "P,count,18446744073709551615"),
    ]);
    let rows = ask(&site, "get_tag_statistics", 3600, &["tags=flow,count"]).json()["statistics"].take();
    let want = json!([["18437736874454810622", null, "9007199254740993"], [20.25, "m3", 10.0]]);
    assert_eq!(pick(&rows, &["total", "total_unit", "min"]), want);
}

#[test]
fn long_lists_come_in_pages_and_totals_cover_the_whole_window() {
    let chatter = (0..=900).map(|second| (second, format!("P,flow,{}", 79 + second % 2 * 2)));
    let site = site_with(chatter.chain((0..=900).map(|second| (second, format!("P,batch,lot {second}")))));
    let (_service, agent) = serve(&site, "*");
    let window = json!({ "asset_id": "P", "start": at(0), "end": at(900) });
    let (excursions, first) = all_pages(&agent, "get_limit_excursions", window.clone(), "excursions");
    assert_eq!((list(&first["excursions"]).len(), &first["total_excursions"]), (200, &json!(450)));
    assert!(excursions.iter().map(|row| second(&row["start"])).eq((1..900).step_by(2)));

    let mut batches = window.clone();
    batches["tag"] = "batch".into();
    let (segments, first) = all_pages(&agent, "get_state_timeline", batches, "segments");
    assert_eq!(
        (segments.len(), &first["seconds_in_state"]["(others)"], &first["count_in_state"]["(others)"]),
        (900, &json!(800), &json!(800))
    );

    let year = json!({ "tags": ["flow"], "by": "day", "start": "2024-11-01", "end": "2025-11-01" });
    let (days, _) = all_pages(&agent, "get_tag_statistics", year, "statistics");
    assert_eq!((days.len(), days.iter().filter(|day| !day["mean"].is_null()).count()), (365, 1));
}

#[test]
fn a_wrong_call_names_the_fault_and_the_choices() {
    let site = Site::offline(MODEL, "");
    for (tool, argument, says) in [
        ("get_state_timeline", "state=runing", "nearest first: running, stopped"),
        ("get_state_timeline", "tag=flow", "flow is analog"),
        ("get_state_timeline", "cursor=next", "`cursor` is not one"),
        ("get_limit_excursions", "cursor=1", "`cursor` is not one"),
        ("get_tag_statistics", r#"only_while={"tag":"statsu","state":"running"}"#, "nearest first: status"),
        ("get_tag_statistics", r#"only_while={"tag":"status","state":["off"]}"#, "has no state `off`"),
        ("get_tag_statistics", r#"only_while={"tag":"flow","state":"1"}"#, "needs a state or text tag"),
        ("find_changes", "baseline_start=2025-10-26T02:30", "ambiguous"),
        ("build_shift_report", "shift=night", "either `shift`, or `start`"),
    ] {
        let message = ask(&site, tool, 60, &[argument]).failed_with(1);
        assert!(message.contains(says), "{tool} {argument}: {message}");
    }
}

#[test]
fn changes_are_ranked_and_tags_without_data_are_not_called_unchanged() {
    let wobble = |second: i64| (second * second * 7919 % 101) as f64 / 100.0;
    let row = |second: i64, tag: &str, step: f64| {
        (second, format!("P,{tag},{}", 20.0 + wobble(second) + if second >= 700 { step } else { 0.0 }))
    };
    let site =
        site_with((-1800..=1800).flat_map(|second| [row(second, "flow", 3.0), row(second, "heat", -9.0)]));
    let changed = ask(&site, "find_changes", 1800, &[]).json();
    assert_eq!(pick(&changed["changes"], &["tag", "kind"]), json!([["heat", "step"], ["flow", "step"]]));
    assert_eq!(second(&changed["changes"][0]["onset"]), 700);
    let before = ask(&site, "find_changes", 600, &[]).json();
    assert_eq!((&before["changes"], &before["tags_compared"]), (&json!([]), &json!(2)));
    assert!(before["notes"][0].as_str().unwrap().contains("P/status, P/batch, P/count"), "{before}");
}

#[test]
fn a_trend_is_drawn_for_the_command_line_and_for_an_agent() {
    let site = site_with([(0, "P,flow,70"), (600, "P,flow,85"), (1800, "P,flow,70")]);
    ask(&site, "get_tag_trend", 3600, &["tag=flow", "--chart", "flow.SVG"]).passed();
    assert!(
        ["P flow (m3/h)", "high 80", "not collected"].iter().all(|text| site.read("flow.SVG").contains(text))
    );
    assert!(
        ask(&site, "get_tag_trend", 3600, &["tag=flow", "--chart", "flow.gif"])
            .failed_with(2)
            .contains(".png or .svg")
    );
    let (_service, agent) = serve(&site, "*");
    let result = agent.try_call(
        "get_tag_trend",
        json!({ "asset_id": "P", "tag": "flow", "start": at(0), "end": at(3600), "chart": true }),
    );
    assert_eq!(result["content"][1]["mimeType"], "image/png");
    assert!(result["content"][1]["data"].as_str().unwrap().starts_with("iVBORw0KGgo"));
}
