//! MCP's tasks extension, through the link.

use serde_json::{Value, json};

use super::{linked, search};
use crate::support::broker::Gateway;
use crate::support::wait_for;

pub fn with_tasks(mut params: Value) -> Value {
    let extensions = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    params["_meta"] = json!({"io.modelcontextprotocol/clientCapabilities": extensions});
    params
}

pub fn report() -> Value {
    let arguments = json!({"asset_id": "P-2301", "start": "-3h", "end": "-1h"});
    json!({"name": "build_condition_report", "arguments": arguments})
}

#[test]
fn a_handle_outlives_both_ends_and_is_its_callers_alone() {
    const OTHER: &str = "another-token-that-is-long-enough-to-pass";
    let mut gateway = Gateway::start_with(|files| {
        files.write("other.token", OTHER);
        files.append("relay.toml", "other = \"other.token\"\n");
    });
    let (site, mut edge) = linked(&gateway);
    let agent = gateway.agent();
    let offered = agent.result("server/discover", json!({}));
    assert!(offered["capabilities"]["extensions"]["io.modelcontextprotocol/tasks"].is_object());
    let created = agent.result("tools/call", with_tasks(report()));
    assert_eq!((&created["resultType"], &created["status"]), (&json!("task"), &json!("working")));
    assert_eq!(created["ttlMs"], 86_400_000);

    edge.kill();
    gateway.restart_relay();
    let _edge = site.start();
    gateway.wait_for_site();
    let handle = with_tasks(json!({"taskId": created["taskId"]}));
    let ended = || Some(agent.result("tasks/get", handle.clone())).filter(|task| task["status"] != "working");
    let task = wait_for("the task to end", ended);
    let direct = agent.result("tools/call", report());
    let fields =
        |result: &Value| result["structuredContent"].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!((&task["status"], &direct["resultType"]), (&json!("completed"), &json!("complete")));
    assert_eq!(fields(&task["result"]), fields(&direct));

    // Too late to cancel, which is acknowledged and changes nothing.
    assert_eq!(agent.result("tasks/cancel", handle.clone())["resultType"], "complete");
    assert_eq!(agent.result("tasks/get", handle.clone()), task);

    let other = agent.with("authorization", &format!("Bearer {OTHER}"));
    for method in ["tasks/get", "tasks/cancel"] {
        assert_eq!(other.mcp(method, handle.clone()).json()["error"]["code"], -32602);
    }
    assert!(agent.mcp("tasks/get", json!({"taskId": created["taskId"]})).json()["error"].is_object());
}

#[test]
fn a_quick_tool_and_a_wrong_call_are_answered_at_once() {
    let gateway = Gateway::start();
    let (_site, _edge) = linked(&gateway);
    assert_eq!(gateway.agent().result("tools/call", with_tasks(search()))["isError"], false);
    let mut wrong = with_tasks(report());
    wrong["arguments"]["asset_id"] = json!("P-9");
    assert_eq!(gateway.agent().result("tools/call", wrong)["isError"], true);
}
