//! The relay's `/mcp` and REST, for all sites.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::archive::at;
use super::{Fleet, TOKEN};
use crate::access::{records, rule};
use crate::support::agent::Agent;
use crate::support::{ALLOW_ALL, node, run, wait_until};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

fn pumps(count: usize) -> String {
    let pump = |n| format!("assets.P-{n} = {{ type = 'pump', server = 'line2', vars = {{ id = '{n}' }} }}\n");
    let flow = "types.pump.tags.flow = { node = 'ns=2;s={id}', unit = 'm3/h' }";
    format!("timezone = 'UTC'\n{flow}\n{}", (1..=count).map(pump).collect::<String>())
}

fn column(rows: &Value, key: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap().to_owned()).collect()
}

#[test]
fn one_call_asks_every_site_under_its_own_rules_and_names_those_that_did_not_answer() {
    let fleet = Fleet::new(&["a", "b", "closed", "narrow", "off", "tanks"], "");
    let _relay = fleet.start_relay();
    let sites = [
        ("a", pumps(60), ALLOW_ALL.to_owned()),
        ("b", pumps(3), rule("*", "['P-2']", "['*']")),
        ("closed", pumps(1), String::new()),
        ("narrow", pumps(1), rule("*", "['*']", "['get_data_health']")),
        ("tanks", "timezone = 'UTC'\n[assets.T-1]\n".into(), ALLOW_ALL.to_owned()),
    ];
    let sites = sites.map(|(name, model, rules)| (name, fleet.site(name, &model, &rules)));
    let services = sites.each_ref().map(|(name, site)| fleet.start(name, site));
    let agent = fleet.agent().with("traceparent", &format!("00-{TRACE}-00f067aa0ba902b7-01"));

    let listed = agent.call("list_sites", json!({}));
    assert_eq!(column(&listed["sites"], "site"), ["a", "b", "narrow", "off", "tanks"]);
    assert_eq!(listed["sites"][3]["online"], false);

    let first = agent.call("find_assets", json!({ "site": "*", "type": "pump" }));
    assert_eq!(column(&first["sites_missing"], "site"), ["narrow", "off"]);
    assert_eq!((&first["sites_without_such_assets"], &first["complete"]), (&json!(["tanks"]), &json!(false)));
    let second = agent.call("find_assets", json!({ "site": "*", "type": "pump", "cursor": first["cursor"] }));
    let rows = [&first, &second].map(|page| column(&page["assets"], "site")).concat();
    assert_eq!((rows.len(), &*rows[60], &second["assets"][10]["asset_id"]), (61, "b", &json!("P-2")));
    assert!(second["cursor"].is_null());
    for (_, site) in &sites[..2] {
        assert_eq!(records(site, &["--tool", "find_assets"])[0]["trace_id"], TRACE);
    }

    let refusal =
        |site: &str| agent.try_call("find_assets", json!({ "site": site }))["content"][0]["text"].to_string();
    assert!(
        refusal("closed").contains("There is no site `closed`")
            && refusal("nowhere").contains("There is no site")
    );
    assert!(refusal("narrow").contains("No access rule") && refusal("off").contains("offline"));
    let mistake = agent.post("/api/tools/find_assets", json!({ "site": "*", "type": "pumpp" }));
    assert_eq!((mistake.status, mistake.body.contains("nearest first: pump")), (404, true), "{mistake:?}");
    assert_eq!(
        agent.post("/api/tools/describe_asset", json!({ "site": "b", "asset_id": "P-2" })).status,
        200
    );
    assert_eq!(
        agent.post("/api/tools/describe_asset", json!({ "site": "*", "asset_id": "P-2" })).status,
        400
    );
    assert!(agent.get("/openapi.json").json()["paths"]["/api/tools/list_sites"].is_object());

    // The official client checks each result against the tool's output schema.
    let calls = json!([["list_sites", {}], ["get_data_health", { "site": "*" }], ["describe_asset", { "site": "a", "asset_id": "P-1" }]]);
    let mut client = node("mcp_client.mjs");
    let seen =
        run(client.args(["v2", &calls.to_string(), &format!("{}/mcp", agent.base)]).env("TOKEN", TOKEN))
            .json();
    assert_eq!(seen["results"][1]["structuredContent"]["tags"]["bad"], 62);
    assert_eq!(seen["results"][2]["structuredContent"]["asset_id"], "P-1");

    services[1].signal(Signal::SIGSTOP);
    let began = Instant::now();
    let without_b = agent.call("get_current_values", json!({ "site": "*" }));
    assert!(began.elapsed() < Duration::from_secs(10), "it waited for the site that hangs");
    assert!(column(&without_b["sites_missing"], "site").contains(&"b".to_owned()));
}

#[test]
fn a_relay_with_more_sites_than_one_connection_may_subscribe_to_serves_them_all() {
    let names: Vec<_> = (10..50).map(|n| format!("s{n}")).collect();
    let fleet = Fleet::new(&names[1..], "");
    let relay = fleet.start_relay();
    let key = format!("[sites.s10]\nkey_file = {:?}\n", fleet.files.path("link.key"));
    fleet.files.append("relay.toml", &key);
    relay.reload();
    for name in ["s10", "s11", "s30"] {
        let site = fleet.site(name, &pumps(1), ALLOW_ALL);
        let _service = fleet.start(name, &site);
        assert_eq!(
            fleet.agent().call("find_assets", json!({ "site": name }))["assets"][0]["asset_id"],
            "P-1"
        );
    }
    assert_eq!(relay.log().matches("connected to the broker").count(), 3);
}

#[test]
fn pumps_are_ranked_across_sites_unless_their_units_differ() {
    let fleet = Fleet::new(&["a", "b"], "");
    let _relay = fleet.start_relay();
    let sites = [("a", 10), ("b", 15)].map(|(name, level)| {
        let site = fleet.site(name, &pumps(2), ALLOW_ALL);
        let row = |(second, pump): (i64, i64)| {
            format!("{},P-{pump},flow,{},good\n", at(second).timestamp(), level + 10 * pump)
        };
        site.import(&[(0, 1), (600, 1), (0, 2), (600, 2)].map(row).concat());
        (fleet.start(name, &site), site)
    });
    let (start, end) = (at(0).timestamp(), at(600).timestamp());
    let question = json!({ "site": "*", "type": "pump", "start": start, "end": end, "measures": ["f = mean(flow)"], "sort_by": "f" });
    let ranked = fleet.agent().call("calculate", question.clone());
    let flows: Vec<_> =
        ranked["rows"].as_array().unwrap().iter().map(|row| row["values"]["f"].as_f64().unwrap()).collect();
    assert_eq!(
        (column(&ranked["rows"], "site").concat(), flows),
        ("baba".into(), vec![35.0, 30.0, 25.0, 20.0])
    );
    assert_eq!((&ranked["complete"], &ranked["units"]["f"]), (&json!(true), &json!("m3/h")));
    let grammar = fleet.agent().result("resources/read", json!({ "uri": "tagbridge://formulas" }));
    assert!(grammar["contents"][0]["text"].as_str().unwrap().contains("convert"));

    // A later page keeps the window of the first, although its times are relative.
    let mut hourly = json!({ "site": "*", "type": "pump", "start": "-48h", "end": "-1h", "measures": ["duration()"], "by": "hour" });
    let start_of = |page: &Value| {
        let start = page["start"].as_str().or(page["sites"][0]["start"].as_str());
        start.unwrap().parse::<jiff::Timestamp>().unwrap()
    };
    let first = fleet.agent().call("calculate", hourly.clone());
    hourly["cursor"] = first["cursor"].clone();
    std::thread::sleep(Duration::from_secs(2));
    let moved = start_of(&fleet.agent().call("calculate", hourly)).duration_since(start_of(&first));
    assert!(moved.unsigned_abs() < Duration::from_secs(1), "{moved:?}");

    let (service, site) = &sites[1];
    site.set_model(&pumps(2).replace("m3/h", "L/s"));
    service.reload();
    assert!(
        fleet.agent().try_call("calculate", question).to_string().contains("cannot be ranked across sites")
    );
}

#[test]
fn a_site_that_cannot_say_what_it_grants_is_counted_and_not_named_unless_the_caller_may_know_it() {
    let fleet = Fleet::new(&["mine", "never", "theirs"], "");
    fleet.files.write("stranger.token", "stranger-0123456789abcdef");
    fleet.files.replace("relay.toml", "[auth.tokens]\n", "[auth.tokens]\nstranger = 'stranger.token'\n");
    let _relay = fleet.start_relay();
    let mine = fleet.site("mine", &pumps(1), &rule("token:gateway", "['*']", "['*']"));
    let theirs = fleet.site("theirs", &pumps(1), "[limits]\ncalls_per_second = 1\nburst = 2\n");
    let (own_service, their_service) = (fleet.start("mine", &mine), fleet.start("theirs", &theirs));
    let agent = fleet.agent();
    let stranger = Agent::new(&agent.base, "stranger-0123456789abcdef");
    let refusal = |agent: &Agent, site: &str| {
        let over_mcp =
            agent.try_call("find_assets", json!({ "site": site }))["content"][0]["text"].to_string();
        let over_rest = agent.post("/api/tools/find_assets", json!({ "site": site }));
        format!("{over_mcp} {} {}", over_rest.status, over_rest.body).replace(site, "NAME")
    };

    // Past its rate limit, a site no longer says that it grants nothing.
    for _ in 0..6 {
        assert_eq!(column(&agent.call("list_sites", json!({}))["sites"], "site"), ["mine", "never"]);
    }
    drop(their_service);
    wait_until("the site to go offline", || agent.get("/sites/theirs/link").json()["online"] == false);
    let listed = agent.call("list_sites", json!({}));
    assert_eq!((column(&listed["sites"], "site").len(), &listed["complete"]), (2, &json!(false)));
    let found = agent.call("find_assets", json!({ "site": "*" }));
    assert_eq!(column(&found["sites_missing"], "site"), ["never"]);
    assert!(
        found["left_out"].as_str().unwrap().contains("1 site that") && !found.to_string().contains("theirs")
    );
    assert_eq!(refusal(&agent, "theirs"), refusal(&agent, "nowhere"));

    let listed = stranger.call("list_sites", json!({}));
    assert_eq!((&listed["sites"], &listed["complete"]), (&json!([]), &json!(false)));
    let all = refusal(&stranger, "*");
    assert!(all.contains("2 sites that") && !all.contains("never") && !all.contains("theirs"), "{all}");
    assert_eq!(refusal(&stranger, "never"), refusal(&stranger, "nowhere"));

    drop(own_service);
    wait_until("the site to go offline", || agent.get("/sites/mine/link").json()["online"] == false);
    assert!(refusal(&agent, "mine").contains("the site is offline"));
}
