//! Downloads that give a controller's numeric node ids to other variables.

use super::*;
use crate::support::wait_until;

/// A controller that numbers these variables in order, each in the folder before its slash.
fn download(plant: &mut Plant, variables: &[(&str, i64)]) {
    let variable = |((path, value), number): (&(&str, i64), u32)| {
        let (folder, name) = path.split_once('/').unwrap();
        (path.to_string(), json!(["Int32", value, { "folder": folder, "name": name, "number": number }]))
    };
    let variables: Value = variables.iter().zip(1..).map(variable).collect();
    plant.change(json!({ "namespaces": [[URI, variables]] }));
    plant.restart();
}

fn model_of(tags: &[(&str, &str)]) -> String {
    model(&[])
        + &tags.iter().map(|(name, keys)| format!("[assets.P.tags.{name}]\n{keys}\n")).collect::<String>()
}

#[test]
fn a_tag_follows_its_variable_by_id_or_path_and_a_corrected_model_is_taken_as_written() {
    let mut plant = Plant::stopped(json!({}), json!({}));
    download(&mut plant, &[("Skid/Temperature", 21), ("Skid/Speed", 900)]);
    let tags = [
        ("temperature", "node = 'ns=2;i=1'"),
        ("speed", "node = 'ns=2;i=2'"),
        ("by_path", "path = 'Skid/Speed'"),
    ];
    let site = Site::new(&model_of(&tags), &plant.section());
    let mut service = site.start();
    let start = site.shows("temperature", 21).max(site.shows("speed", 900)).max(site.shows("by_path", 900));
    site.cli(&["model", "verify"]).passed();

    // What each node was is remembered across our own restart too.
    service.stop();
    download(&mut plant, &[("Skid/Pressure", 6), ("Skid/Temperature", 22), ("Skid/Speed", 950)]);
    let service = site.start();
    site.shows("temperature", 22);
    site.shows("speed", 950);
    site.shows("by_path", 950);
    site.health_says("the server has given its variable another node id");
    let report = site.cli(&["model", "verify"]).failed_with(1);
    assert!(
        report.contains(&format!("P temperature: the server has renumbered its variable to nsu={URI};i=2")),
        "{report}"
    );

    let corrected = [
        ("pressure", "node = 'ns=2;i=1'"),
        ("temperature", "node = 'ns=2;i=2'"),
        ("speed", "node = 'ns=2;i=3'"),
    ];
    site.set_model(&model_of(&corrected));
    service.reload();
    plant.set("Skid/Temperature", 23);
    site.shows("temperature", 23);
    site.shows("pressure", 6);
    site.shows("speed", 950);
    site.cli(&["model", "verify"]).passed();
    for (tag, own) in [("temperature", 21..=23), ("speed", 900..=950)] {
        let values = site.values_since(tag, start);
        assert!(values.iter().all(|value| own.contains(&value.as_i64().unwrap())), "{tag}: {values:?}");
    }
    plant.assert_only_read();
}

#[test]
fn an_id_that_now_has_another_name_is_refused_until_the_rename_is_accepted() {
    let mut plant = Plant::stopped(json!({}), json!({}));
    download(&mut plant, &[("Skid1/Flow", 1)]);
    let site = Site::new(
        &model_of(&[("flow", "node = 'ns=2;i=1'"), ("by_path", "path = 'Skid1/Flow'")]),
        &plant.section(),
    );
    let _service = site.start();
    let start = site.shows("flow", 1);
    download(&mut plant, &[("Skid2/Flow", 2)]);
    site.health_says("its node id now belongs to a variable with another name");
    site.health_says("the server has no node for name 1 of its path");
    assert_eq!(site.values_since("flow", start), [1]);
    assert!(site.cli(&["doctor"]).failed_with(1).contains("--accept-renames"));

    let report = site.cli(&["model", "verify", "--accept-renames"]).failed_with(1);
    assert!(report.contains("P by_path") && !report.contains("P flow"), "{report}");
    site.shows("flow", 2);
}

#[test]
fn a_renumbering_without_notice_leaves_no_other_variables_value_in_history() {
    let mut plant = Plant::stopped(json!({}), json!({}));
    download(&mut plant, &[("Skid/Temperature", 21), ("Skid/Speed", 900)]);
    let tags = [("temperature", "node = 'ns=2;i=1'"), ("speed", "path = 'Skid/Speed'")];
    let site = Site::new(&model_of(&tags), &plant.section());
    let mut service = site.start();
    let start = site.shows("temperature", 21).max(site.shows("speed", 900));

    // A check that the server is too busy for costs no value.
    plant.set_habits(json!({ "refused": { "Browse": "BadResourceUnavailable" } }));
    let browses = |plant: &mut Plant| plant.record()["services"]["Browse"].as_u64().unwrap();
    let before = browses(&mut plant);
    plant.set("Skid/Temperature", 22);
    wait_until("two checks of the node", || browses(&mut plant) > before + 3);
    site.shows("temperature", 22);
    assert_eq!([site.gaps_since("temperature", start), site.gaps_since("speed", start)], [[""; 0]; 2]);
    plant.set_habits(json!({ "refused": {} }));

    plant.order(json!({ "do": "swap_variables", "names": ["Skid/Temperature", "Skid/Speed"] }));
    site.health_says("the server has given its variable another node id");
    site.shows("temperature", 22);
    site.shows("speed", 900);
    service.stop();
    let _service = site.start();
    for (tag, own) in [("temperature", 21..=22), ("speed", 900..=900)] {
        let values = site.values_since(tag, start);
        assert!(values.iter().all(|value| own.contains(&value.as_i64().unwrap())), "{tag}: {values:?}");
        assert_eq!(site.gaps_since(tag, start)[0], "bad_quality");
    }
}

#[test]
fn a_corrected_model_is_not_backfilled_with_the_history_of_the_variable_that_had_the_id_before() {
    let variable = |value, number| json!(["Int32", value, { "number": number, "history": true }]);
    let mut plant = Plant::start(
        json!({ "Temperature": variable(21, 1), "Speed": variable(900, 2), "Level": variable(5, 3) }),
    );
    let model = |temperature| model_of(&[("temperature", temperature), ("z_level", "node = 'ns=2;i=3'")]);
    let site = Site::new(&model("node = 'ns=2;i=1'"), &plant.section());
    let mut service = site.start();
    let start = site.shows("temperature", 21).max(site.shows("z_level", 5));

    service.stop();
    plant.set("Speed", 901);
    plant.order(json!({ "do": "swap_variables", "names": ["Temperature", "Speed"] }));
    site.set_model(&model("node = 'ns=2;i=2'"));
    let _service = site.start();
    // Tags are backfilled in the model's order, so the temperature has had its turn by then.
    site.shows("z_level", 5);
    wait_until("the gap of the unchanged tag to close", || site.gaps_since("z_level", start).is_empty());
    let values = site.values_since("temperature", start);
    assert!(values.iter().all(|value| *value == 21), "{values:?}");
    assert_eq!(site.gaps_since("temperature", start)[0], "appliance_down");
}
