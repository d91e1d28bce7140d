//! A box whose clock is wrong, by libfaketime, beside a server whose clock is right.

use super::*;
use crate::support::{Process, peer_tool, run, wait_until};

/// Starts the service with a clock that is off by whatever the file `clock` says, from moment to moment.
fn start_with_false_clock(site: &Site, clock: &str) -> Process {
    set_clock(site, clock);
    let library = run(peer_tool("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"])).passed();
    let mut command = site.command(&["run"]);
    command.env("LD_PRELOAD", library.trim()).env("FAKETIME_TIMESTAMP_FILE", site.path("clock"));
    let mut service =
        site.spawn("edge", command.env("FAKETIME_NO_CACHE", "1").env("DONT_FAKE_MONOTONIC", "1"));
    service.wait_for_log("is running for site");
    service
}

fn set_clock(site: &Site, clock: &str) {
    std::fs::rename(site.write("clock.new", clock), site.path("clock")).unwrap();
}

fn in_1970() -> String {
    format!("-{}", jiff::Timestamp::now().as_second() - 3_600)
}

/// Waits for more values, which must land at the true time with `first` still there.
#[track_caller]
fn assert_sound(site: &Site, first: i64) -> Value {
    let newest = wait_to_pass(site, wait_to_pass(site, 0) + 10);
    let trend =
        wait_for("them in a trend", || Some(trend(site)).filter(|it| serials(it).last() >= Some(&newest)));
    let last = trend["rows"].as_array().unwrap().last().unwrap()[0].as_str().unwrap();
    let behind = jiff::Timestamp::now().duration_since(last.parse().unwrap());
    assert!(behind.as_secs().abs() < 30, "the newest sample is at {last}");
    assert!(serials(&trend).contains(&first) && serials(&trend).is_sorted_by(|a, b| a < b), "{trend}");
    trend
}

#[test]
fn jumps_of_the_boxs_clock_neither_expire_nor_overwrite_history() {
    let (_plant, site) = counting_plant();
    let _service = start_with_false_clock(&site, "+0");
    let first = wait_to_pass(&site, 0);
    for clock in ["+365d".to_owned(), "-1h".to_owned(), in_1970()] {
        set_clock(&site, &clock);
        let trend = assert_sound(&site, first);
        assert_eq!(reasons(&trend), [] as [&str; 0], "{clock}");
        assert!(site.cli(&["status"]).stdout.contains("the time that its servers keep"), "{clock}");
    }
}

#[test]
fn a_boot_in_1970_or_a_year_ahead_goes_by_the_server_and_waits_if_there_is_none() {
    let (mut plant, site) = counting_plant();
    let mut service = site.start();
    let first = wait_to_pass(&site, 0);
    assert_sound(&site, first);
    service.stop();
    for clock in [in_1970(), "+365d".to_owned()] {
        let mut service = start_with_false_clock(&site, &clock);
        assert_sound(&site, first);
        service.stop();
    }
    plant.kill();
    let _service = start_with_false_clock(&site, &in_1970());
    wait_until("health to say so", || {
        site.call("get_data_health", &[])["history"]["state"] == "clock_invalid"
    });
    assert!(serials(&trend(&site)).contains(&first));
}
