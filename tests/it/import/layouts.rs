//! Instrument lists that are laid out for people to read.

use rust_xlsxwriter::{Format, Workbook};

use super::{ModelFolder, high, noted, unit};

fn model_of(list: &str) -> String {
    let folder = ModelFolder::new();
    folder.import("list.csv", list, &[]);
    folder.toml()
}

#[test]
fn a_header_of_two_rows_reads_like_one() {
    let row = "P-1,flow,ns=2;s=a,0,100,5,80,bar\n";
    let plain = model_of(&format!("asset,tag,node,range_low,range_high,low,high,unit\n{row}"));
    for header in [
        "Equipment,Tag,Node ID,Range,,Alarm limits,,Unit\n,,,Low,High,Low,High,\n",
        "Identification,,Source,Range,,Alarms,,\nEquipment,Tag,Node ID,Low,High,Low,High,Unit\n",
        "Index\nEquipment,Tag,Node ID,Range,,Alarms,,Remarks\n,,,Min,Max,L,H,Unit\n",
        "Equipment,Tag,Node ID,Min,Max,Low,High,Remarks\n,,,[bar],[bar],[bar],[bar],\n",
        "Alarm limits\nAsset,Tag,Node ID,Min,Max,Low,High,Unit\n",
        "Equipment,Pumps\nAsset,Tag,Node ID,Min,Max,Low,High,Unit\n",
    ] {
        assert_eq!(model_of(&format!("{header}{row}")), plain, "{header}");
    }
}

#[test]
fn headings_and_footers_are_reported_and_become_neither_assets_nor_tags() {
    let list = "asset,parent,tag,node\nPump station 1\nLine 1\nP-1,Line 1,a,i=1\n,,Spare channels\nTank 2\n,,b,i=2\nTotal: 2 tags\n";
    let folder = ModelFolder::new();
    let report = folder.import("list.csv", list, &["--node-prefix", "ns=2;s="]);
    assert_eq!(
        noted(&report, "headings"),
        [
            "\"Pump station 1\" (list.csv, line 2)",
            "\"Spare channels\" (list.csv, line 5)",
            "\"Total: 2 tags\" (list.csv, line 8)"
        ]
    );
    assert_eq!(folder.toml(), model_of("asset,parent,tag,node\nP-1,Line 1,a,i=1\nTank 2,,b,i=2\n"));
}

#[test]
fn a_merged_cell_counts_in_each_of_its_rows() {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    sheet.write_row(0, 0, ["Area", "Equipment", "Tag", "Node", "Unit"]).unwrap();
    sheet.merge_range(1, 0, 3, 0, "L1", &Format::new()).unwrap();
    sheet.merge_range(1, 1, 2, 1, "P-1", &Format::new()).unwrap();
    sheet.merge_range(1, 4, 2, 4, "bar", &Format::new()).unwrap();
    sheet.write_row(1, 2, ["a", "ns=2;i=1"]).unwrap().write_row(2, 2, ["b", "ns=2;i=2"]).unwrap();
    sheet.write_row(3, 1, ["P-2", "c", "ns=2;i=3"]).unwrap();
    let folder = ModelFolder::new();
    folder.try_import(&[("list.xlsx", &book.save_to_buffer().unwrap())], &[]).passed();
    let plain =
        "parent,asset,tag,node,unit\nL1,P-1,a,ns=2;i=1,bar\nL1,P-1,b,ns=2;i=2,bar\nL1,P-2,c,ns=2;i=3,\n";
    assert_eq!(folder.toml(), model_of(plain));
}

#[test]
fn other_spellings_of_a_cell_give_the_same_model() {
    let cases = [
        ("node\nA,a,ns=2;s=X.Y\nA,b,ns=3;i=7", "node\nA,a,NS2|String|X.Y\n\"\"\"\",b,NS3|Numeric|7"),
        ("node\nA,a,ns=2;s=X.Y\nA,b,nsu=urn:x;i=7", "Namespace,Identifier\nA,a,2,X.Y\nA,b,urn:x,i=7"),
        ("node,states\nA,a,i=1,0=Off; 1=On; 2=Step 2", "node,states\nA,a,i=1,0=Off/1=On 2 = Step 2"),
        ("node,states\nA,a,i=1,0=Off; 1=On; -1=Fault", "node,states\nA,a,i=1,0:Off 1:On -1:Fault"),
        ("node,states\nA,a,i=1,0=Off; 1=Mix 3:1", "node,states\nA,a,i=1,0:Off; 1:Mix 3:1"),
        ("node,kind\nA,a,i=1,state", "node,I/O type\nA,a,i=1,Digital Input"),
        ("node,range\nA,a,i=1,-5..5", "node,range,high\nA,a,i=1,±5,none"),
        ("node,unit\nA,a,i=1,bar", "node,Unit,Eng. units\nA,a,i=1,U100,bar"),
    ];
    for (plain, other) in cases {
        assert_eq!(
            model_of(&format!("asset,tag,{other}")),
            model_of(&format!("asset,tag,{plain}")),
            "{other}"
        );
    }
    let wired = "Equipment,Tag No.,Node,Signal\nP-1,FT-1,i=1,4-20 mA\nP-1,PT-1,i=2,4-20 mA";
    assert_eq!(model_of(wired), model_of("asset,instrument,node\nP-1,FT-1,i=1\nP-1,PT-1,i=2"));
}

#[test]
fn a_state_code_with_two_names_is_a_bad_row() {
    let list = b"asset,tag,node,states\nA,a,i=1,0=Off; 1=On; 1=Fault\n";
    assert!(
        ModelFolder::new().try_import(&[("list.csv", list)], &[]).failed_with(1).contains("code 1 twice")
    );
}

#[test]
fn a_limit_in_per_cent_is_not_taken_for_the_tags_unit() {
    let list = "asset,tag,node,unit,High (%)\nA,level,i=1,%,80\nA,pressure,i=2,bar,80\n";
    let folder = ModelFolder::new();
    let report = folder.import("list.csv", list, &["--skip-bad-rows"]);
    assert!(noted(&report, "bad rows")[0].starts_with("line 3: the column \"High (%)\" is in another unit"));
    assert_eq!(high(&folder.tag("A", "level")), Some(80.0));
}

#[test]
fn a_range_or_limit_under_another_unit_is_a_bad_row() {
    for (header, cell) in [
        ("Range [mbar]", "0-500"),
        ("Range (%)", "0 to 100"),
        ("High [psig]", "100"),
        ("High [mbar]", "1e2"),
        ("Deadband %", "2"),
        ("High\n,,,,mbar", "100"),
    ] {
        let list = format!("asset,tag,node,unit,{header}\nA,pressure,i=1,bar,{cell}\n");
        let message = ModelFolder::new().try_import(&[("list.csv", list.as_bytes())], &[]).failed_with(1);
        assert!(message.contains("is in another unit"), "{header}: {message}");
    }
    let plain = model_of("asset,tag,node,unit,range\nA,a,i=1,mbar,0-500");
    for other in [
        "Range [mbar]\nA,a,i=1,0-500",
        "Range [bar]\nA,a,i=1,0-500 mbar",
        "unit,Range (min/max)\nA,a,i=1,mbar,0-500",
    ] {
        assert_eq!(model_of(&format!("asset,tag,node,{other}")), plain, "{other}");
    }
}

#[test]
fn a_part_of_a_path_matches_if_only_one_row_claims_it() {
    let export = "Tag Name,Address,Data Type,Respect Data Type,Client Access,Scan Rate\n\
        Mixer.Status.Speed,K1,Float,1,RO,100\nLevel,K2,Float,1,RO,100\nFlow,K3,Float,1,RO,100\n";
    let list = "asset,tag,OPC item,unit\nMixer,speed,,rpm\nT,fill,Ch.Dev.Level,m\nA,a,Ch.One.Flow,\nB,b,Ch.Two.Flow,\n";
    let folder = ModelFolder::new();
    let files = [("list.csv", list.as_bytes()), ("plc.csv", export.as_bytes())];
    let report = folder.try_import(&files, &["--json", "--listed-only"]).json();
    assert_eq!(noted(&report, "only a part of the path").len(), 2);
    assert_eq!(noted(&report, "no single match").len(), 2);
    let speed = folder.tag("Mixer", "speed");
    assert!(speed.source.to_string().ends_with("Mixer.Status.Speed") && unit(&speed) == "rpm");
}

#[test]
fn curly_quotes_around_a_node_id_come_off_and_those_in_it_are_straightened() {
    let list = "asset,tag,namespace,node\nP,a,,“ns=2;s=Flow”\nP,b,2,„Level“\nP,c,2,‘1001’\n\
        P,d,,ns=3;s=“DB”.“Speed”\nP,e,3,“DB”.“Heat”\nP,f,,“ns=3;s=“Run””\nP,g,2,L’eau\n";
    let folder = ModelFolder::new();
    let report = folder.import("list.csv", list, &[]);
    assert_eq!(
        ["a", "b", "c", "d", "e", "f", "g"].map(|name| folder.tag("P", name).source.to_string()),
        [
            "ns=2;s=Flow",
            "ns=2;s=Level",
            "ns=2;i=1001",
            r#"ns=3;s="DB"."Speed""#,
            r#"ns=3;s="DB"."Heat""#,
            r#"ns=3;s="Run""#,
            "ns=2;s=L’eau"
        ]
    );
    assert_eq!(noted(&report, "curly quotes").len(), 6);

    let folder = ModelFolder::new();
    folder.import("list.csv", "asset,tag,address\nP,a,“Flow”\n", &["--node-prefix", "ns=2;s="]);
    assert_eq!(folder.tag("P", "a").source.to_string(), "ns=2;s=Flow");
}
