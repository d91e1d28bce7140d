//! MCP clients that we did not write, unmodified, through the relay.

use serde_json::{Value, json};

use super::{MODEL, linked, records};
use crate::support::broker::Gateway;
use crate::support::{ALLOW_ALL, Site, node, peer_tool, python, run};

fn calls() -> String {
    let trend = json!({"asset_id": "P-2301", "tag": "flow", "start": "-1h", "end": "now"});
    json!([["find_assets", {"query": "pump"}], ["get_tag_trend", trend], ["describe_asset", {"asset_id": "P-2310"}]])
        .to_string()
}

#[track_caller]
fn assert_served(seen: &Value, revision: &str) {
    assert_eq!(seen["revision"], revision);
    assert!(seen["tools"].as_array().unwrap().contains(&json!("get_tag_trend")));
    let results = &seen["results"];
    assert_eq!(results[0]["structuredContent"]["assets"][0]["asset_id"], "P-2301");
    assert_eq!(results[1]["structuredContent"]["unit"], "l/min");
    let as_text: Value = serde_json::from_str(results[1]["content"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(as_text["gaps"], results[1]["structuredContent"]["gaps"]);
    assert_eq!(results[2]["isError"], true);
    assert!(results[2]["content"][0]["text"].as_str().unwrap().contains("P-2301"));
}

#[track_caller]
fn assert_python_served(seen: &Value, revision: &str) {
    assert_served(seen, revision);
    assert!(seen["resource"]["contents"][0]["text"].as_str().unwrap().contains("Feed pump"));
    assert!(seen["prompt"]["messages"][0]["content"]["text"].as_str().unwrap().contains("P-2301"));
    assert_eq!(seen["completion"], json!(["P-2301"]));
}

const PYTHON_MODES: [(&str, &str); 2] = [("auto", "2026-07-28"), ("legacy", "2025-11-25")];

#[test]
fn the_python_and_typescript_clients_are_served_with_and_without_initialize() {
    let gateway = Gateway::start();
    let (site, _edge) = linked(&gateway);
    let url = gateway.agent().base + "/mcp";
    for (mode, revision) in PYTHON_MODES {
        let seen =
            run(python("mcp_client.py").args([mode, &calls(), &url]).env("TOKEN", gateway.token())).json();
        assert_python_served(&seen, revision);
    }
    for (generation, revision) in [("v2", "2026-07-28"), ("v1", "2025-11-25")] {
        let seen =
            run(node("mcp_client.mjs").args([generation, &calls(), &url]).env("TOKEN", gateway.token()))
                .json();
        assert_served(&seen, revision);
    }
    assert_eq!(records(&site, "get_tag_trend").len(), 4);
}

#[test]
fn the_python_client_is_served_over_stdio() {
    let site = Site::offline(MODEL, ALLOW_ALL);
    for (mode, revision) in PYTHON_MODES {
        let mut client = python("mcp_client.py");
        client.args([mode, &calls(), env!("CARGO_BIN_EXE_tagbridge"), "stdio", "--config"]);
        assert_python_served(&run(client.arg(site.path("tagbridge.toml"))).json(), revision);
    }
}

#[test]
fn the_inspector_finds_the_schemas_portable_and_calls_a_tool() {
    let gateway = Gateway::start();
    let (site, _edge) = linked(&gateway);
    let inspect = |words: &[&str]| {
        let mut inspector = peer_tool("mcp-inspector");
        inspector.env("HOME", site.path("")).args(["--cli", &(gateway.agent().base + "/mcp")]).args(words);
        run(inspector.args(["--header", &format!("Authorization: Bearer {}", gateway.token())])).json()
    };
    let listed = inspect(&["--method", "tools/list", "--strict"]);
    assert!(
        listed["tools"].as_array().unwrap().iter().all(|tool| tool["annotations"]["readOnlyHint"] == true)
    );
    let found =
        inspect(&["--method", "tools/call", "--tool-name", "find_assets", "--tool-arg", "query=pump"]);
    assert_eq!(found["structuredContent"]["assets"][0]["asset_id"], "P-2301");
}

/// The scenarios that do not rest on the suite's own example tools, each with its checks that do.
const SCENARIOS: [(&str, &[&str]); 14] = [
    ("server-initialize", &[]),
    ("ping", &[]),
    ("tools-list@2025-11-25", &[]),
    ("tools-list@2026-07-28", &[]),
    ("resources-list", &[]),
    ("prompts-list", &[]),
    ("sep-2164-resource-not-found", &[]),
    ("dns-rebinding-protection", &[]),
    ("caching", &[]),
    ("http-header-validation", &[]),
    ("input-required-result-unsupported-methods", &[]),
    (
        "server-stateless",
        &["sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400"],
    ),
    ("tasks-capability-negotiation", &["tasks-per-request-meta-opt-in"]),
    (
        "tasks-dispatch-and-envelope",
        &["tasks-server-directed-creation-no-hint", "sep-2663-durable-create-strong-consistency"],
    ),
];

#[test]
fn the_conformance_scenarios_that_apply_pass() {
    let gateway = Gateway::start();
    let (site, _edge) = linked(&gateway);
    let mut suite = node("conformance.mjs");
    suite.arg(gateway.agent().base + "/mcp").arg(site.path("results")).args(SCENARIOS.map(|(name, _)| name));
    let results = run(suite.env("TOKEN", gateway.token())).json();
    for (scenario, needing_examples) in SCENARIOS {
        let checks = results[scenario].as_array().unwrap();
        let is_short = |check: &&Value| check["status"] == "FAILURE" || check["status"] == "WARNING";
        let short: Vec<_> =
            checks.iter().filter(is_short).map(|check| check["id"].as_str().unwrap()).collect();
        assert_eq!(short, needing_examples, "{scenario}: {checks:#?}");
        assert!(checks.iter().any(|check| check["status"] == "SUCCESS"), "{scenario}");
    }
}
