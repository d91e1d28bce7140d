//! `backup` and `restore`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn a_backup_of_a_running_box_makes_a_new_box_the_same_one() {
    let mut plant = Plant::start_encrypted(json!({ "serial": ["Int64", 1] }));
    plant.count("serial", 0.2);
    let (old, new) = (Site::new(MODEL, &plant.section()), Site::new(MODEL, &plant.section()));
    plant.trust_at(&old);
    let mut service = old.start();
    let first = wait_to_pass(&old, 0);
    wait_to_pass(&old, first + 25);
    let archive = old.path("box.tar");
    old.cli(&["backup", "box.tar"]).passed();
    assert_eq!(archive.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(old.cli(&["backup", "box.tar"]).failed_with(1).contains("exists"));
    assert!(old.cli(&["restore", "box.tar", "--replace"]).failed_with(1).contains("already running"));
    let last = wait_to_pass(&old, 0);
    service.stop();

    new.cli(&["restore", archive.to_str().unwrap()]).passed();
    let certificates = |site: &Site| {
        site.cli(&["cert", "show", "--json"]).json()["own"]["sha256"].as_str().unwrap().to_owned()
    };
    assert_eq!(certificates(&new), certificates(&old));
    new.cli(&["audit", "verify"]).passed();
    assert!(new.cli(&["audit", "show", "--json"]).passed().contains("get_current_values"));
    // It connects with no new trust.
    let _service = new.start();
    let trend = trend_past(&new, last);
    assert!(serials(&trend).contains(&first));
    assert_eq!(reasons(&trend), ["appliance_down"]);
    new.call("get_alarm_events", &["start=-1h", "end=now"]);
    new.cli(&["history", "check"]).passed();
}

#[test]
fn a_restore_that_cannot_finish_changes_nothing() {
    let (old, new) = (Site::offline(MODEL, ""), Site::offline(MODEL, ""));
    old.import("2026-06-01T00:00:00Z,P,serial,41,good\n");
    new.import("2026-06-01T00:00:00Z,P,serial,7,good\n");
    old.cli(&["backup", "box.tar"]).passed();
    let sound = fs::read(old.path("box.tar")).unwrap();
    let changed = |from: &[u8], to: &[u8]| {
        let at = memchr::memmem::find(&sound, from).unwrap();
        [&sound[..at], to, &sound[at + to.len()..]].concat()
    };
    let mut escaping = tar::Builder::new(sound[..1024].to_vec());
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..16].copy_from_slice(b"data/../../moved");
    header.set_size(0);
    header.set_cksum();
    escaping.append(&header, &b""[..]).unwrap();
    for (bytes, cause) in [
        (sound[..sound.len() / 2].to_vec(), "incomplete"),
        (changed(b"TBRGsegm", b"TBRGsegn"), "incomplete or damaged"),
        (changed(b"\"format\": 1", b"\"format\": 2"), "format version 2"),
        (b"time,value\n".to_vec(), "not a file that `tagbridge backup` wrote"),
        (escaping.into_inner().unwrap(), "has no place in a backup"),
    ] {
        new.write("bad.tar", bytes);
        let said = new.cli(&["restore", "bad.tar", "--replace"]).failed_with(1);
        assert!(said.contains(cause), "{said}");
    }
    new.write("box.tar", &sound);
    assert!(new.cli(&["restore", "box.tar"]).failed_with(1).contains("--replace"));
    let value =
        || new.call("get_current_values", &["at=2026-06-01T00:00:00Z"])["values"][0]["value"].as_f64();
    assert_eq!(value(), Some(7.0));
    new.cli(&["restore", "box.tar", "--replace"]).passed();
    assert_eq!(value(), Some(41.0));
    assert!(new.path("data/replaced/1/history/manifest.a").exists());
}

#[test]
fn a_restore_is_on_record_in_the_log_that_is_in_force_after_it() {
    let (old, new) = (Site::offline(MODEL, ""), Site::offline(MODEL, ""));
    old.import("2026-06-01T00:00:00Z,P,serial,41,good\n");
    old.cli(&["backup", "box.tar"]).passed();
    let archive = old.path("box.tar");
    new.write("bad.tar", "time,value\n");
    new.cli(&["restore", "bad.tar"]).failed_with(1);
    // That left the folder empty, so this needs no --replace.
    new.cli(&["restore", archive.to_str().unwrap()]).passed();
    new.cli(&["restore", archive.to_str().unwrap()]).failed_with(1);

    let log = new.cli(&["audit", "show", "--json"]).passed();
    let records = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let restores: Vec<_> = records.filter(|record| record["tool"] == "restore").collect();
    assert_eq!(Vec::from_iter(restores.iter().map(|record| &record["outcome"])), ["ok", "error"]);
    assert!(
        restores[0]["agent"] == "local" && restores[0]["arguments"]["backup"]["made_at"].is_string(),
        "{log}"
    );
    new.cli(&["audit", "verify"]).passed();
}
