//! `kill -9`, and files that are damaged meanwhile.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

#[test]
fn kills_at_random_moments_lose_nothing_older_than_two_seconds_and_double_nothing() {
    const KILLS: usize = 5;
    let ((_plant, site), mut random) = (counting_plant(), StdRng::seed_from_u64(5));
    let (mut promised, mut newest) = (Vec::new(), 0);
    for _ in 0..KILLS {
        let mut service = site.start();
        wait_to_pass(&site, newest);
        let mut received = BTreeMap::new();
        let end = Instant::now() + Duration::from_millis(random.random_range(3_000..4_500));
        while Instant::now() < end {
            for serial in serials(&trend(&site)) {
                received.entry(serial).or_insert_with(Instant::now);
                newest = newest.max(serial);
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        promised
            .extend(received.iter().filter(|(_, at)| at.elapsed().as_secs() >= 2).map(|(serial, _)| *serial));
        service.kill();
        // Once more, while it recovers and seals.
        let _starting = site.spawn("edge", &mut site.command(&["run"]));
        std::thread::sleep(Duration::from_millis(random.random_range(0..150)));
    }
    let mut service = site.start();
    wait_to_pass(&site, newest);
    let trend = trend_past(&site, newest);
    let stored = serials(&trend);
    assert!(stored.is_sorted_by(|a, b| a < b), "{stored:?}");
    assert!(
        !promised.is_empty() && promised.iter().all(|serial| stored.contains(serial)),
        "{promised:?} {stored:?}"
    );
    let reasons = reasons(&trend);
    assert!(
        reasons.len() >= KILLS && reasons.iter().all(|reason| *reason == "appliance_down"),
        "{reasons:?}"
    );
    assert!(service.stop().success());
    site.cli(&["history", "check"]).passed();
}

#[test]
fn a_damaged_file_is_reported_and_set_aside_and_the_other_days_are_served() {
    let site = Site::offline(MODEL, "");
    let rows = (1..=3).flat_map(|day| {
        (0..24).map(move |hour| format!("2026-06-0{day}T{hour:02}:00:00Z,P,serial,{day},good\n"))
    });
    site.import(&rows.collect::<String>());
    site.cli(&["history", "check"]).passed();
    let second_day = site.path("data/history/0000000002.segment");
    let bytes = fs::read(&second_day).unwrap();
    fs::write(&second_day, &bytes[..bytes.len() / 2]).unwrap();

    let _service = site.start();
    assert!(site.cli(&["status"]).stdout.contains("tagbridge history check"));
    let window = ["start=2026-06-01T00:00:00Z", "end=2026-06-03T23:00:00Z"];
    let trend = site.call("get_tag_trend", &[&["asset_id=P", "tag=serial"], &window[..]].concat());
    let lost = json!([{ "start": "2026-06-02T00:00:00+00:00", "end": "2026-06-03T00:00:00+00:00", "reason": "damaged" }]);
    assert_eq!((&trend["gaps"], &trend["summary"]["samples"]), (&lost, &json!(47)));
    assert!(site.cli(&["history", "check"]).failed_with(1).contains("0000000002.segment"));
    assert!(site.path("data/history/0000000002.segment.damaged").exists());
    assert!(site.cli(&["history", "check"]).passed().contains("warning"));
}
