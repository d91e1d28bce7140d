//! The formula tools and calculated tags, as callers see them. The evaluator's arithmetic has its own tests.

use serde_json::{Value, json};

use super::{all_pages, at, list, pick, second, serve};
use crate::support::Site;

const MODEL: &str = r#"
timezone = "Europe/Berlin"
[types.press]
oee = { running = 'state == "run"', good = "good", ideal_per_hour = 60 }
measures.kwh = 'integral(power, "1h")'
[types.press.tags]
power = { node = 'ns=2;s={id}.power', unit = "kW" }
flow = { node = 'ns=2;s={id}.flow', unit = "m3/h" }
batch = { node = 'ns=2;s={id}.batch', kind = "text" }
product = { node = 'ns=2;s={id}.product', kind = "text" }
good = { node = 'ns=2;s={id}.good', kind = "counter", wraps_at = 10000 }
state = { formula = "power > 2", kind = "state", states = { 0 = "off", 1 = "run" } }
watts = { formula = 'convert(power, "W")', limits = { high = 15000, only_while = { tag = "state", state = "run" } } }
[assets.HALL]
server = "line2"
tags.power.formula = 'sum_below(power, "press")'
[assets.P-1]
type = "press"
parent = "HALL"
vars.id = "1"
measures.lead = "mean(power - [SECRET].power)"
tags.share.formula = "power / parent.power"
tags.billed = { formula = "[SECRET].billed", kind = "counter" }
[assets.SECRET]
type = "press"
parent = "HALL"
vars.id = "2"
tags.billed = { formula = "7 * [P-1].good", kind = "counter" }
"#;

/// Two hours. P-1 makes a batch in each, stands for the last 20 minutes of the first, and overloads in the second.
fn site() -> Site {
    let mut rows = Vec::new();
    for minute in 0..=120 {
        let power = match minute {
            40..60 => 1,
            90..100 => 20,
            _ => 10,
        };
        let made = minute.min(40) + (minute - 60).max(0) / 2;
        let (batch, product) = if minute < 60 { ("B1", "cola") } else { ("B2", "water") };
        let own = [
            ("power", power.to_string()),
            ("flow", "3.6".into()),
            ("good", ((9990 + made) % 10_000).to_string()),
            ("batch", batch.into()),
            ("product", product.into()),
        ];
        rows.extend(own.map(|(tag, value)| format!("{},P-1,{tag},{value},good\n", at(minute * 60))));
        rows.push(format!("{},SECRET,power,30,good\n", at(minute * 60)));
    }
    let site = Site::offline(MODEL, "");
    site.import(&rows.concat());
    site
}

fn over_two_hours(mut arguments: Value) -> Value {
    (arguments["start"], arguments["end"]) = (at(0).into(), at(7200).into());
    arguments
}

#[test]
fn measures_are_given_by_product_by_batch_and_ranked_by_asset() {
    let site = site();
    let (_service, agent) = serve(&site, "*");
    let call = |tool, arguments| agent.call(tool, over_two_hours(arguments));

    let by_product = call(
        "calculate",
        json!({ "asset_id": "P-1", "measures": ["kwh", "n = total(good)", "oee()"], "group_by": "product" }),
    );
    assert_eq!(
        pick(&by_product["rows"], &["group", "seconds", "values", "coverage"]),
        json!([["cola", 3600, { "kwh": 7, "n": 40, "oee()": 0.666667 }, 1.0], ["water", 3600, { "kwh": 11.6667, "n": 29, "oee()": 0.483333 }, 1.0]])
    );
    assert_eq!(by_product["units"], json!({ "kwh": "kWh" }));

    let ranked = call(
        "calculate",
        json!({ "type": "press", "measures": ["p = mean(power)", "f = mean(flow)"], "sort_by": "f", "ascending": true }),
    );
    assert_eq!(
        pick(&ranked["rows"], &["asset_id", "gap_reasons"]),
        json!([["P-1", null], ["SECRET", ["not_collected"]]])
    );

    let runs = call(
        "find_periods",
        json!({ "asset_id": "P-1", "where": "state", "measures": ["n = total(good)", "last(batch)"], "sort_by": "n", "ascending": true }),
    );
    assert_eq!(
        pick(&runs["periods"], &["seconds", "values", "continues_after"]),
        json!([[3600, { "n": 29, "last(batch)": "B2" }, true], [2400, { "n": 40, "last(batch)": "B1" }, false]])
    );
    assert_eq!((&runs["total_seconds"], &runs["unknown_seconds"]), (&json!(6000), &json!(0)));

    // The fortieth piece is counted at the moment when the press stops.
    let runs_by_batch =
        json!({ "asset_id": "P-1", "where": "state", "per": "batch", "measures": ["total(good)"] });
    assert_eq!(
        pick(&call("find_periods", runs_by_batch)["periods"], &["value", "values"]),
        json!([["B1", { "total(good)": 40 }], ["B2", { "total(good)": 29 }]])
    );

    let every_other_minute =
        json!({ "asset_id": "P-1", "where": "round(good / 2) * 2 == good", "sort_by": "seconds" });
    let (periods, first) = all_pages(&agent, "find_periods", over_two_hours(every_other_minute), "periods");
    assert_eq!(
        (periods.len(), &first["total_periods"], &periods[0]["seconds"]),
        (35, &json!(35), &json!(1320))
    );
    let many_measures = Vec::from_iter((0..12).map(|n| format!("mean(power + {n})")));
    let long_rows =
        json!({ "asset_id": "P-1", "where": "round(good / 2) * 2 == good", "measures": many_measures });
    let (periods, first) = all_pages(&agent, "find_periods", over_two_hours(long_rows), "periods");
    assert!(periods.len() == 35 && periods.is_sorted_by(|a, b| second(&a["start"]) < second(&b["start"])));
    assert!(first.to_string().len() <= 10_000 && first["complete"] == false, "{first}");
    let hourly = json!({ "type": "press", "measures": ["duration()"], "by": "hour", "start": at(-3600 * 148), "end": at(7200) });
    let (rows, first) = all_pages(&agent, "calculate", hourly, "rows");
    assert_eq!((rows.len(), list(&first["rows"]).len(), second(&rows[200]["start"])), (300, 200, -3600 * 98));
}

#[test]
fn a_note_names_the_batch_whose_total_includes_what_was_counted_during_a_gap() {
    let site = Site::offline(MODEL, "");
    let rows = [(0, "B1", "0"), (600, "B1", "10"), (1200, "", ""), (3000, "B3", "50"), (3600, "B3", "60")];
    let rows = rows.map(|(second, batch, good)| {
        let (time, quality) = (at(second), if batch.is_empty() { "bad" } else { "good" });
        format!("{time},P-1,batch,{batch},{quality}\n{time},P-1,good,{good},{quality}\n")
    });
    site.import(&rows.concat());
    let (start, end) = (format!("start={}", at(0)), format!("end={}", at(3600)));
    for (tool, grouping) in [("find_periods", "per=batch"), ("calculate", "group_by=batch")] {
        let answer = site.call(tool, &["asset_id=P-1", &start, &end, grouping, "measures=total(good)"]);
        let notes = answer["notes"].to_string();
        assert!(notes.contains("such a gain: P-1 `B3` from") && !notes.contains("B1"), "{answer}");
    }
}

#[test]
fn later_pages_keep_the_window_of_the_first_although_its_times_are_relative() {
    let site = site();
    let (_service, agent) = serve(&site, "*");
    for (tool, mut arguments) in [
        ("calculate", json!({ "measures": ["duration()"], "by": "hour" })),
        ("get_tag_statistics", json!({ "tags": ["power"], "by": "hour" })),
    ] {
        (arguments["asset_id"], arguments["start"], arguments["end"]) =
            ("P-1".into(), "-300h".into(), "-1h".into());
        let first = agent.call(tool, arguments.clone());
        arguments["cursor"] = first["cursor"].clone();
        let next = agent.call(tool, arguments);
        assert_eq!((&next["start"], &next["end"]), (&first["start"], &first["end"]), "{tool}");
    }
}

#[test]
fn trends_share_a_grid_and_overlay_batches_from_their_starts() {
    let site = site();
    let window =
        [format!("start={}", at(0)), format!("end={}", at(3600)), format!("overlay_starts={}", at(3600))];
    let series = "series=power,convert(flow, \"L/s\")";
    let trends = site
        .call("get_trends", &["asset_id=P-1", series, "max_points=2", &window[0], &window[1], &window[2]]);
    assert_eq!(list(&trends["times"]).iter().map(second).collect::<Vec<_>>(), [0, 1800]);
    assert_eq!(
        pick(&trends["series"], &["unit", "mean", "max"]),
        json!([
            ["kW", [10.0, 4], [10.0, 10.0]],
            ["kW", [10.0, 13.3333], [10.0, 20.0]],
            ["L/s", [1, 1], [1, 1]],
            ["L/s", [1, 1], [1, 1]]
        ])
    );
    let years = site.call("get_trends", &["asset_id=HALL", "series=power", "start=-3600d", "end=now"]);
    assert!(years.to_string().len() < 10_000 && years["series"][0]["summary"]["max"] == 50, "{years}");
}

#[test]
fn a_default_trend_stays_under_ten_kilobytes_however_many_digits_its_values_have() {
    let site = Site::offline(MODEL, "");
    let row = |n: i32| format!("{},P-1,power,{},good\n", at(n * 30), 1000.0 * f64::from(n).sin());
    site.import(&(0..=288).map(row).collect::<String>());
    let window = [format!("start={}", at(0)), format!("end={}", at(8640))];
    let trend = site.call("get_trends", &["asset_id=P-1", "series=power", &window[0], &window[1]]);
    assert!(trend.to_string().len() <= 10_000 && list(&trend["times"]).len() > 50, "{trend}");
}

#[test]
fn a_calculated_tag_serves_wherever_a_tag_does() {
    let site = site();
    let window = [format!("start={}", at(0)), format!("end={}", at(7200))];
    let call =
        |tool, more: &[&str]| site.call(tool, &[&["asset_id=P-1", &window[0], &window[1]], more].concat());
    assert_eq!(
        pick(&call("get_limit_excursions", &[])["excursions"], &["tag", "unit", "seconds", "peak"]),
        json!([["watts", "W", 600, 20000.0]])
    );
    assert_eq!(
        pick(&call("get_state_timeline", &[])["segments"], &["state", "seconds"]),
        json!([["run", 2400], ["off", 1200], ["run", 3600]])
    );
    assert_eq!(call("get_limit_excursions", &["tags=power"])["total_excursions"], 0);
    assert_eq!(call("get_tag_statistics", &["tags=share"])["statistics"][0]["max"], 0.4);
    let moment =
        site.call("get_current_values", &["asset_id=P-1", "tags=state", &format!("at={}", at(5500))]);
    assert_eq!((&moment["values"][0]["value"], second(&moment["values"][0]["time"])), (&json!("run"), 3600));
    let described = site.call("describe_asset", &["asset_id=P-1"]);
    assert_eq!(
        (&described["measures"]["kwh"], &described["tags"][5]["formula"]),
        (&json!("integral(power, \"1h\")"), &json!("power > 2"))
    );
    assert_eq!(second(&described["tags"][5]["history_from"]), 0);
}

#[test]
fn a_formula_shows_nothing_of_a_hidden_asset() {
    let site = site();
    let (_service, agent) = serve(&site, "P-1");
    let measure = |text: &str| {
        agent.try_call("calculate", over_two_hours(json!({ "asset_id": "P-1", "measures": [text] })))
    };
    assert_eq!(
        measure("mean([SECRET].power)").to_string(),
        measure("mean([SECRES].power)").to_string().replace("SECRES", "SECRET")
    );
    let through_a_tag = measure("mean(share)");
    assert_eq!(through_a_tag["structuredContent"]["rows"][0]["values"]["mean(share)"], Value::Null);
    assert!(through_a_tag.to_string().contains("may not see"));
    // The count is P-1's own, but the factor is the hidden asset's.
    assert_eq!(measure("n = total(billed)")["structuredContent"]["rows"][0]["values"], json!({ "n": null }));
    let moment = agent.call("get_current_values", json!({ "tags": ["share"], "at": at(100) }));
    assert_eq!(pick(&moment["values"], &["value", "time"]), json!([[null, null]]));
    for answer in [
        measure("lead"),
        measure("mean(parent.power)"),
        agent.call("describe_asset", json!({ "asset_id": "P-1" })),
    ] {
        assert!(!["SECRET", "HALL"].iter().any(|hidden| answer.to_string().contains(hidden)), "{answer}");
    }
}

#[test]
fn every_example_in_the_grammar_resource_is_answered() {
    let site = site();
    let (_service, agent) = serve(&site, "*");
    let grammar = agent.result("resources/read", json!({ "uri": "tagbridge://formulas" }));
    let rows = grammar["contents"][0]["text"]
        .as_str()
        .unwrap()
        .lines()
        .map(|line| line.split('`').collect::<Vec<_>>());
    let examples: Vec<_> = rows.filter(|cells| cells.len() == 5 && cells[3].starts_with('{')).collect();
    assert!(examples.len() >= 8);
    for cells in examples {
        assert_eq!(
            agent.call(cells[1], over_two_hours(serde_json::from_str(cells[3]).unwrap()))["complete"],
            true
        );
    }
}

#[test]
fn a_calculated_tag_is_exported_by_name_and_cannot_be_imported() {
    let site = site();
    let (start, end) = (at(0), at(7200));
    let export = |more: &[&str]| {
        site.cli(&[&["history", "export", "--start", &start, "--end", &end], more].concat()).passed()
    };
    let states = export(&["--asset", "P-1", "--tag", "state"]);
    assert_eq!(
        states.lines().skip(1).map(|line| line.split(',').nth(3).unwrap()).collect::<Vec<_>>(),
        ["run", "off", "run"]
    );
    assert!(!export(&[]).contains(",state,"));
    site.write("states.csv", states);
    assert!(
        site.cli(&["history", "import", "states.csv"]).failed_with(1).contains("calculated by a formula")
    );
}

#[test]
fn series_in_two_units_are_drawn_in_two_panels() {
    let site = site();
    let window = [format!("start={}", at(0)), format!("end={}", at(7200))];
    let arguments = [
        "asset_id=P-1",
        "series=power,parent.power,watts,state",
        &window[0],
        &window[1],
        "--chart",
        "all.svg",
    ];
    site.try_call("get_trends", &arguments).passed();
    let chart = site.read("all.svg");
    assert!(
        ["P-1 (kW)", "parent.power", "P-1 watts (W)", "high 15000", "run"]
            .iter()
            .all(|text| chart.contains(text)),
        "{chart}"
    );
}

#[test]
fn the_model_says_which_states_are_stops_and_otherwise_they_are_unknown() {
    let model = |more: &str| {
        format!(
            "timezone = 'UTC'\n[assets.L]\nserver = 'line2'\n[assets.L.tags]\nn = {{ node = 'i=2', kind = 'counter' }}\n\
             [assets.L.tags.state]\nnode = 'i=1'\nkind = 'state'\nstates = {{ 0 = 'Pause', 1 = 'Betrieb', 2 = 'Störung' }}\n{more}"
        )
    };
    let site = Site::offline(&model(""), "");
    let rows = [(0, "Betrieb", 0), (1800, "Störung", 900), (2400, "Pause", 900), (3600, "Pause", 900)];
    site.import(
        &rows
            .map(|(second, state, n)| format!("{0},L,state,{state},good\n{0},L,n,{n},good\n", at(second)))
            .concat(),
    );
    let report = |more: &str| {
        site.set_model(&model(more));
        site.call(
            "build_shift_report",
            &["asset_id=L", &format!("start={}", at(0)), &format!("end={}", at(3600))],
        )
    };
    let unknown = report("");
    assert!(
        unknown["total_stops"].is_null() && unknown["notes"][0].as_str().unwrap().contains("`stops`"),
        "{unknown}"
    );
    assert_eq!(pick(&unknown["output"], &["total", "mean"]), json!([[900, null]]));
    // One English name does not say what the others mean.
    site.set_model(&model("").replace("'Betrieb'", "'run'"));
    let window = [format!("start={}", at(0)), format!("end={}", at(3600))];
    assert!(
        site.call("build_shift_report", &["asset_id=L", &window[0], &window[1]])["total_stops"].is_null()
    );
    assert_eq!(report("stops = ['Störung', 'Pause']")["total_stop_seconds"], 1800);
    let by_oee = report(
        "[assets.L.oee]\nplanned = 'state != \"Pause\"'\nrunning = 'state == \"Betrieb\"'\ngood = 'n'\nideal_per_hour = 2400",
    );
    let without_data = report(
        "[assets.L.tags.speed]\nnode = 'i=3'\n[assets.L.oee]\nrunning = 'speed > 0'\ngood = 'n'\nideal_per_hour = 1",
    );
    assert!(without_data["total_stops"].is_null(), "{without_data}");
    assert_eq!((&by_oee["total_stop_seconds"], &by_oee["oee"][0]["oee"]), (&json!(600), &json!(0.5625)));
    assert_eq!(
        pick(&by_oee["oee"][0]["losses"], &["reason", "seconds"]),
        json!([["Störung", 600], ["slower than the ideal rate", 450]])
    );
}

#[test]
fn a_report_says_when_a_hidden_asset_keeps_oee_from_deciding_the_stops() {
    let model = MODEL.replace("oee = { running", "oee = { planned = '[SECRET].power > 50', running");
    let site = site();
    site.set_model(&model);
    let (_service, agent) = serve(&site, "P-1");
    let report = agent.call("build_shift_report", over_two_hours(json!({ "asset_id": "P-1" })));
    assert_eq!(report["total_stop_seconds"], 1200);
    assert!(
        report["notes"].to_string().contains("The stops of P-1/state are judged by the names"),
        "{report}"
    );
}
