//! The files that `init` writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::support::broker::Gateway;
use crate::support::{Site, free_port};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn the_files_work_as_written_and_let_in_only_their_own_token() {
    let gateway = Gateway::start_with(|files| {
        files.replace("tagbridge.toml", "127.0.0.1:4840", &format!("127.0.0.1:{}", free_port()));
        files.write("other.token", "another-token-that-is-long-enough-to-pass");
        files.append("relay.toml", "other = \"other.token\"\n");
    });
    gateway.files.cli(&["check"]).passed();
    let _edge = gateway.files.start();
    gateway.wait_for_site();
    super::assert_answers(&gateway.agent());
    let other = gateway.agent().with("authorization", "Bearer another-token-that-is-long-enough-to-pass");
    assert_eq!(other.try_call("find_assets", json!({}))["isError"], true);
    assert!(!gateway.relay.log().contains("WARN"), "{}", gateway.relay.log());
}

#[test]
fn the_broker_starts_from_a_folder_that_only_its_owner_can_enter() {
    let (files, port) = (Site::empty(), free_port().to_string());
    fs::set_permissions(files.path(""), fs::Permissions::from_mode(0o700)).unwrap();
    files.cli(&["init", "a site", "--broker-port", &port]).passed();
    let mut mosquitto = crate::support::peer_tool("mosquitto");
    files
        .spawn("broker", mosquitto.arg("-c").arg(files.path("a site/mosquitto.conf")))
        .wait_for_log("running");
}

#[test]
fn secrets_are_private_and_new_each_time() {
    let files = Site::empty();
    for dir in ["one", "two"] {
        files.cli(&["init", dir]).passed();
    }
    let found = walkdir::WalkDir::new(files.path("one")).into_iter().map(|entry| entry.unwrap().into_path());
    let secrets: Vec<_> =
        found.filter(|it| it.extension().is_some_and(|it| it == "key" || it == "token")).collect();
    assert_eq!(secrets.len(), 7);
    for secret in secrets {
        assert_eq!((mode(&secret), mode(secret.parent().unwrap())), (0o600, 0o700), "{secret:?}");
        let twin = files.path("two").join(secret.strip_prefix(files.path("one")).unwrap());
        assert_ne!(fs::read(secret).unwrap(), fs::read(twin).unwrap());
    }
}

#[test]
fn one_file_in_the_way_stops_it_before_it_writes_any() {
    let files = Site::empty();
    files.write("site/relay.toml", "mine");
    assert!(files.cli(&["init", "site"]).failed_with(1).contains("already has relay.toml"));
    assert_eq!(files.read("site/relay.toml"), "mine");
    assert_eq!(fs::read_dir(files.path("site")).unwrap().count(), 1);
}

#[test]
fn a_failure_part_of_the_way_leaves_nothing_behind() {
    let files = Site::empty();
    files.write("site/broker", "a file where a folder must go");
    assert!(files.cli(&["init", "site"]).failed_with(1).contains("cannot write"));
    assert_eq!(fs::read_dir(files.path("site")).unwrap().count(), 1);
}

#[test]
fn names_that_would_break_the_files_are_wrong_usage() {
    let files = Site::empty();
    assert!(files.cli(&["init", "x", "--site", "plant/#"]).failed_with(2).contains("letters"));
    assert!(
        files.cli(&["init", "x", "--broker-host", "mqtts://broker"]).failed_with(2).contains("no scheme")
    );
    files.cli(&["init", "x", "--site", "works.1", "--broker-host", "broker.example.com"]).passed();
    files.cli(&["check", "--config", "x/tagbridge.toml"]).passed();
    assert!(files.read("x/mosquitto.conf").contains("\nlistener 8883\n"));
}
