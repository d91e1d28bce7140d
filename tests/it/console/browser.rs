use serde_json::json;

use super::{ENGINEER, MARKUP, site, start};
use crate::support::{free_port, node, run, wait_until};

#[test]
fn a_person_signs_in_finds_an_asset_and_sees_its_markup_as_text() {
    let server = format!("url = 'opc.tcp://127.0.0.1:{}'\nsecurity = 'none'", free_port());
    let (site, url) = site(&server, "");
    let _plant =
        site.spawn("simulator", &mut site.command(&["simulate", "--pki", "pki", "--every", "200ms"]));
    // The simulator has read the limit that it keeps to. The bridge gets a lower one.
    wait_until("the simulator", || site.path("pki").exists());
    site.set_model(&site.read("tag-models/plant.toml").replace("high = 4.5", "high = 0.5, high_high = 6"));
    let _bridge = start(&site);
    wait_until("a live value", || site.current("P/1&<b>", "vibration")["quality"] == "good");

    let seen = run(node("console.mjs").args([&url, ENGINEER])).json();
    assert_eq!(seen["complaints"], json!([]), "no script error, blocked resource or outside request");
    assert!(seen["refusal"].as_str().unwrap().contains("Not signed in"), "{seen}");
    assert_eq!((&seen["cookieForScripts"], &seen["injected"]), (&json!(""), &json!(0)));
    assert_eq!(seen["title"], format!("{MARKUP} · tagbridge"));
    assert_eq!((&seen["description"], &seen["document"]), (&json!(MARKUP), &json!(MARKUP)));
    assert_eq!(seen["tile"]["state"], "high");
    assert_ne!(seen["tile"]["colour"], seen["plainColour"]);
    assert!(seen["tile"]["text"].as_str().unwrap().contains("<i>mm/s"), "{seen}");
    assert!(seen["chartWidth"].as_u64().unwrap() > 0, "{seen}");
    for (part, words) in [
        ("chart", "high 0.5"),
        ("summary", "6.25"),
        ("legend", "<u>fault 1 h"),
        ("health", "connected"),
        ("audit", "get_tag_trend"),
    ] {
        assert!(seen[part].as_str().unwrap().contains(words), "{part}: {}", seen[part]);
    }
    assert!(seen["offline"].as_str().unwrap().contains("not updating"), "{seen}");
    assert_eq!(seen["afterSignOut"], "Sign in");
}
