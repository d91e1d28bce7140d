//! `tagbridge stdio`.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use serde_json::{Value, json};

use super::tasks::{report, with_tasks};
use super::{MODEL, records, search};
use crate::support::{ALLOW_ALL, Process, Site, wait_for, wait_until};

struct Client {
    process: Process,
    answers: BufReader<ChildStdout>,
}

impl Client {
    fn spawn(site: &Site) -> Client {
        let mut process =
            site.spawn("stdio", site.command(&["stdio"]).stdin(Stdio::piped()).stdout(Stdio::piped()));
        Client { answers: BufReader::new(process.child.stdout.take().unwrap()), process }
    }

    fn start(site: &Site) -> Client {
        let mut client = Client::spawn(site);
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        assert_eq!(client.ask("initialize", hello)["result"]["protocolVersion"], "2025-11-25");
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, line: impl std::fmt::Display) {
        writeln!(self.process.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
    }

    /// The next answer to one of our requests.
    fn answer(&mut self) -> Value {
        let mut lines =
            (&mut self.answers).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        lines.find(|answer| answer["id"] == 1).expect("it ended with no answer")
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params);
        self.answer()
    }

    fn finds_the_pump(&mut self) -> bool {
        self.ask("tools/call", search())["result"]["structuredContent"]["assets"][0]["asset_id"] == "P-2301"
    }
}

#[test]
fn one_session_goes_on_while_the_service_starts_and_stops() {
    let site = Site::offline(MODEL, ALLOW_ALL);
    let mut client = Client::start(&site);
    assert!(client.finds_the_pump());
    let mut edge = site.start();
    assert!(client.finds_the_pump());
    edge.stop();
    assert!(client.finds_the_pump());
    let agents: Vec<_> = records(&site, "find_assets").iter().map(|record| record["agent"].clone()).collect();
    assert_eq!(agents, ["stdio"; 3]);
}

#[test]
fn a_report_is_a_task_only_while_the_service_is_there_to_work_on_it() {
    let site = Site::offline(MODEL, ALLOW_ALL);
    let mut client = Client::spawn(&site);
    let stateless = |mut params: Value| {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
        params
    };
    assert_eq!(client.ask("tools/call", stateless(with_tasks(report())))["result"]["isError"], false);
    let _edge = site.start();
    let id = client.ask("tools/call", stateless(with_tasks(report())))["result"]["taskId"].take();
    let question = stateless(with_tasks(json!({"taskId": id.as_str().unwrap()})));
    wait_until("the task", || client.ask("tasks/get", question.clone())["result"]["status"] == "completed");
}

#[test]
fn it_needs_a_rule_and_sees_one_that_is_added() {
    let site = Site::offline(MODEL, "");
    let mut client = Client::start(&site);
    assert_eq!(client.ask("tools/call", search())["result"]["isError"], true);
    site.append("tagbridge.toml", &ALLOW_ALL.replacen("\"*\"", "\"stdio\"", 1));
    assert!(client.finds_the_pump());
}

#[test]
fn a_bad_line_spoils_nothing_and_the_last_request_is_answered_before_it_ends() {
    let site = Site::offline(MODEL, ALLOW_ALL);
    let mut client = Client::start(&site);
    let without_arguments = json!({"name": "find_assets", "arguments": null});
    assert_eq!(client.ask("tools/call", without_arguments)["result"]["isError"], false);
    let nameless = client.ask("tools/call", json!({}));
    assert!(nameless["error"]["message"].as_str().unwrap().contains("tools/list"), "{nameless}");
    client.send("{not json");
    client.send("x".repeat(3 << 20));
    client.request("tools/call", search());
    drop(client.process.child.stdin.take());
    assert_eq!(client.answer()["result"]["isError"], false);
    assert!(wait_for("the end", || client.process.child.try_wait().unwrap()).success());
}
