//! Controllers' exports, alone and joined to a list.

use tagbridge_model::Kind;

use super::{ModelFolder, high, noted, unit};

pub const KEPWARE: &str = include_str!("samples/kepware.csv");
pub const NODE_SET: &str = include_str!("samples/plc.nodeset.xml");
const IGNITION: &str = include_str!("samples/ignition.json");

#[test]
fn a_kepware_export_gives_groups_loops_and_array_elements() {
    let folder = ModelFolder::new();
    let report = folder.import("Mixing.csv", KEPWARE, &[]);
    let speed = folder.tag("Mixer 2", "speed");
    assert_eq!(speed.source.to_string(), "ns=2;s=Channel1.Mixing.Mixer 2.Speed");
    // The server has scaled it already.
    assert_eq!((unit(&speed), speed.range, speed.scale), ("rpm", Some([0.0, 1500.0]), None));
    assert_eq!(folder.tag("Mixer 1", "running").kind, Kind::State);
    assert_eq!(
        folder.tag("LOOP-2301", "flow_setpoint").source.to_string(),
        "ns=2;s=Channel1.Mixing.FIC-2301.SP"
    );
    assert_eq!(folder.tag("Mixing", "zones_2").index, Some(2));
    assert_eq!(folder.tag("Mixing", "recipe_a").source.to_string(), "ns=2;s=Channel1.Mixing.Recipe {A}");
    assert_eq!(noted(&report, "arrays"), ["Mixing.Matrix"]);
    let toml = folder.toml();
    assert!(
        toml.contains("[types.mixer.tags.speed]")
            && toml.contains("# review: FIC-2301.PV was read by ISA-5.1 as flow in loop 2301"),
        "{toml}"
    );
}

#[test]
fn ignition_types_are_inherited_overridden_and_filled_in() {
    let folder = ModelFolder::new();
    let report = folder.import("tags.json", IGNITION, &[]);
    let (feed, drain) = (folder.tag("Feed", "current"), folder.tag("Drain", "current"));
    assert_eq!(
        (feed.source.to_string().as_str(), feed.range, high(&feed)),
        ("ns=1;s=[PLC1]Feed.Amps", Some([0.0, 40.0]), Some(12.5))
    );
    assert_eq!(
        (drain.source.to_string().as_str(), drain.range, unit(&drain)),
        ("ns=1;s=[PLC2]Drain.Amps", Some([0.0, 16.0]), "A")
    );
    assert_eq!(folder.tag("Feed", "running").source.to_string(), "ns=1;s=[PLC1]C009");
    // Ignition scales this one, so the device's raw value would be wrong.
    assert!(folder.tag("Feed", "flow").source.to_string().ends_with(":tags;s=[default]Line 2/Feed/Flow"));
    assert_eq!(folder.model().find_asset("Drain").unwrap().type_name.as_deref(), Some("pump"));
    assert_eq!([noted(&report, "disabled"), noted(&report, "data sets")], [["Line 2/Old"], ["Line 2/Table"]]);
}

#[test]
fn an_ignition_range_that_is_not_known_is_reported_and_not_taken_for_the_default() {
    let export = r#"{"name": "Tank", "tagType": "Folder", "tags": [
        {"name": "Level", "dataType": "Float4", "engHigh": {"bindType": "parameter", "binding": "{Max}"},
         "alarms": [{"name": "Span", "mode": "OutOfEngRange"}]},
        {"name": "Full", "dataType": "Boolean", "alarms": [{"mode": "Bit", "bitOnZero": -1e300}]}]}"#;
    let folder = ModelFolder::new();
    let report = folder.import("tags.json", export, &[]);
    let level = folder.tag("Tank", "level");
    assert_eq!((level.range, high(&level)), (None, None));
    assert_eq!(noted(&report, "ranges with an end"), ["Tank/Level"]);
    assert_eq!(noted(&report, "depend on a range"), ["Tank/Level, alarm Span"]);
}

#[test]
fn an_ignition_type_that_contains_itself_is_refused() {
    let member = |name| format!(r#"{{"name": "{name}", "tagType": "UdtInstance", "typeId": "T"}}"#);
    let export = format!(
        r#"{{"tags": [{}, {{"name": "T", "tagType": "UdtType", "tags": [{}, {}]}}]}}"#,
        member("top"),
        member("a"),
        member("b")
    );
    assert!(
        ModelFolder::new()
            .try_import(&[("tags.json", export.as_bytes())], &[])
            .failed_with(1)
            .contains("does a type contain itself?")
    );
}

#[test]
fn a_node_set_gives_instances_with_their_units_ranges_and_states() {
    let folder = ModelFolder::new();
    let report = folder.import("plc.xml", NODE_SET, &[]);
    let names: Vec<_> =
        folder.model().tags().iter().map(|tag| format!("{} {}", tag.asset_id, tag.name)).collect();
    assert_eq!(names, ["Fan outlet_temp", "Fan mode", "Fan faults", "Fan zones_0", "Fan zones_1"]);
    let temperature = folder.tag("Fan", "outlet_temp");
    assert_eq!(temperature.source.to_string(), r#"nsu=urn:example:plc;s="Fan"."OutletTemp""#);
    assert_eq!(
        (temperature.unit.as_ref().unwrap().code(), temperature.range),
        (Some("CEL"), Some([-10.0, 60.0]))
    );
    assert_eq!(folder.tag("Fan", "mode").state_code("auto"), Some(2));
    assert!(folder.toml().contains(r#"properties = { serial_number = "A & B 7" }"#));
    assert_eq!(noted(&report, "cannot be read"), ["Fan.Code"]);
}

#[test]
fn a_publishers_list_gives_its_nodes_and_none_of_its_passwords() {
    let folder = ModelFolder::new();
    let report = folder.import("publishednodes.json", include_str!("samples/publishednodes.json"), &[]);
    let (speed, torque) = (folder.tag("filler", "speed"), folder.tag("capper", "torque"));
    assert_eq!([speed.server().unwrap(), torque.server().unwrap()], ["filler", "capper"]);
    assert_eq!([speed, torque].map(|tag| tag.sampling.unwrap().as_millis()), [250, 5000]);
    assert_eq!(noted(&report, "listed again").len(), 1);
    let everything = format!("{report}{}{}", folder.toml(), folder.0.read("plant/.last-import.json"));
    assert!(!everything.contains("in-the-") && !everything.contains("reader"), "{everything}");
}

#[test]
fn a_list_is_joined_to_an_export_and_what_does_not_match_is_reported() {
    let list = "Asset,Tag,PLC tag,Unit,High\nMixer 1,speed,,1/min,1400\nMX-2,on,Mixer 2.Running,,\nP-2301,FIC-2301,,m3/h,90\n\
        P-2301,PT-2301,,bar,\nMX-9,speed,,rpm,\n";
    let (folder, files) =
        (ModelFolder::new(), [("list.csv", list.as_bytes()), ("Mixing.csv", KEPWARE.as_bytes())]);
    let report = folder.try_import(&files, &["--json", "--node-prefix", "ns=2;s=Modbus.Mixing."]).json();
    let (speed, flow) = (folder.tag("Mixer 1", "speed"), folder.tag("P-2301", "flow"));
    assert_eq!(
        (speed.source.to_string().as_str(), high(&speed), speed.range),
        ("ns=2;s=Modbus.Mixing.Mixer 1.Speed", Some(1400.0), Some([0.0, 1500.0]))
    );
    assert_eq!((flow.source.to_string().as_str(), unit(&flow)), ("ns=2;s=Modbus.Mixing.FIC-2301.PV", "m3/h"));
    assert_eq!(
        (folder.tag("MX-2", "on").kind, folder.tag("Mixer 1", "running").kind),
        (Kind::State, Kind::State)
    );
    assert_eq!(
        noted(&report, "in no export"),
        ["P-2301.PT-2301 (list.csv, line 5)", "MX-9.speed (list.csv, line 6)"]
    );
    assert!(noted(&report, "not in the list").contains(&"Mixing.Mixer 2.Speed".to_owned()));

    let folder = ModelFolder::new();
    assert_eq!(folder.try_import(&files, &["--json", "--listed-only"]).json()["tags"], 3);
}

#[test]
fn a_listed_node_matches_an_export_that_does_not_know_its_device() {
    let list = "asset,tag,node\nMX-1,on,ns=2;s=Modbus.PLC7.Mixer 1.Running\n";
    let (folder, files) =
        (ModelFolder::new(), [("list.csv", list.as_bytes()), ("Mixing.csv", KEPWARE.as_bytes())]);
    folder.try_import(&files, &["--listed-only"]).passed();
    let on = folder.tag("MX-1", "on");
    assert_eq!(
        (on.kind, on.source.to_string().as_str()),
        (Kind::State, "ns=2;s=Modbus.PLC7.Mixer 1.Running")
    );
}

#[test]
fn a_file_of_another_kind_is_named_for_what_it_is() {
    let cases = [
        ("a.json", "{\"a\": 1}", "neither an Ignition"),
        ("a.xml", "<html/>", "not UANodeSet"),
        ("a.xml", &NODE_SET[..900], "line "),
        ("a.csv", "", "empty"),
    ];
    for (name, content, cause) in cases {
        let said = ModelFolder::new().try_import(&[(name, content.as_bytes())], &[]).failed_with(1);
        assert!(said.contains(name) && said.contains(cause), "{said}");
    }
}
