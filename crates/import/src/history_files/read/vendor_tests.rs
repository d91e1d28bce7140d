//! The layouts of historians and loggers: each column that bears on time or quality is read, or stops the import.

use super::*;
use crate::history_files::{QualityCodes, Values};

const MODEL: &str = r#"
timezone = "Europe/Berlin"
[assets.P1.tags]
flow = { node = "ns=2;s=Ch.Dev.FT101", unit = "m3/h" }
level = { node = 'ns=3;s="Tank"."Level"' }
status = { node = "ns=2;s=Ch.Dev.Run", kind = "state", states = { 0 = "stopped", 1 = "running" } }
speed = { node = "ns=2;s=Ch.Dev.ST101", scale = { raw = [0, 1000], to = [0, 10] } }
batch = { node = "ns=2;s=Ch.Dev.Batch", kind = "text" }
[assets.P2.tags]
flow = { node = "ns=2;s=Ch.Other.FT101" }
"#;

/// The samples as `asset tag UTC-time value`, with `?` for uncertain and `bad` for bad.
fn read_with(text: &str, request: &Request) -> Result<(String, Outcome)> {
    let (model, file) = (Model::from_toml(MODEL)?, tempfile::NamedTempFile::new()?);
    std::fs::write(&file, text)?;
    let mut samples = Vec::new();
    let outcome =
        HistoryFile::open(file.path(), &model, request)?.read(&|_| (), |Entry { tag, sample, .. }| {
            let time = sample.time.to_string();
            let value = sample.shown_value().map_or("bad".into(), ToString::to_string);
            let mark = if sample.quality() == Quality::Uncertain { "?" } else { "" };
            let asset = if &*tag.asset_id == "P1" { "" } else { "P2 " };
            samples.push(format!(
                "{asset}{} {} {value}{mark}",
                tag.name,
                time[11..23].trim_end_matches(".000")
            ));
            Ok(())
        })?;
    Ok((samples.join(", "), outcome))
}

fn pump() -> Request {
    Request { asset: Some("P1".into()), ..Request::default() }
}

/// `@` stands for the date.
#[track_caller]
fn check(request: &Request, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let read = read_with(&text.replace('@', "2026-12-21"), request);
        match (read, expected.strip_prefix("error: ")) {
            (Ok((samples, _)), _) => assert_eq!(samples, *expected, "{text}"),
            (Err(error), Some(part)) => assert!(format!("{error:#}").contains(part), "{text}: {error:#}"),
            (Err(error), None) => panic!("{text}: {error:#}"),
        }
    }
}

#[test]
fn a_zone_that_the_file_states_is_used_or_stops_the_import() {
    check(
        &pump(),
        &[
            ("Time (UTC+08:00),flow\n@ 10:00,1", "flow 02:00:00 1"),
            ("Timestamp GMT-5,flow\n@ 10:00,1", "flow 15:00:00 1"),
            ("Zeit [+0530],flow\n@ 10:00,1", "flow 04:30:00 1"),
            ("Time (America/New_York),flow\n@ 10:00,1", "flow 15:00:00 1"),
            ("Time (CET),flow\n@ 10:00,1", "flow 09:00:00 1"),
            ("Time (yyyy-MM-dd HH:mm),flow\n@ 10:00,1", "flow 09:00:00 1"),
            ("Time,flow\nUTC,m3/h\n@ 10:00,1", "flow 10:00:00 1"),
            ("Time zone: UTC+2\nTime,flow\n@ 10:00,1", "flow 08:00:00 1"),
            ("Time,TimeZone,flow\n@ 10:00,UTC,1\n@ 10:00,-01:00,2", "flow 10:00:00 1, flow 11:00:00 2"),
            ("Local time,UTC time,flow\n@ 04:00,@ 10:00,1", "flow 10:00:00 1"),
            ("Time (EST),flow\n@ 10:00,1", "error: --timezone"),
            ("Time (Beijing),flow\n@ 10:00,1", "error: --timezone"),
            ("Time (UTC+5.5),flow\n@ 10:00,1", "error: --timezone"),
            ("Time zone: (UTC+01:00) Amsterdam\nTime,flow\n@ 10:00,1", "error: --timezone"),
            ("Time (Beijing),flow\n@T10:00+08:00,1", "flow 02:00:00 1"),
        ],
    );
}

#[test]
fn every_part_of_a_time_is_read_or_stops_the_import() {
    check(
        &pump(),
        &[
            ("Record,Date,UTC Time,flow\n1,12/21/2026,10:00:00,1", "flow 10:00:00 1"),
            ("Data;Ora;flow\n21/12/2026;10:00:00;1", "flow 09:00:00 1"),
            ("Päivä;Kello;flow\n21.12.2026;10:00;1", "flow 09:00:00 1"),
            ("No,Logged at,flow\n46000,@ 10:00,1", "flow 09:00:00 1"),
            ("Time,ms,flow\n@ 10:00:00,50,1", "flow 09:00:00.050 1"),
            ("Date,Time,flow\n@,,1", "error: no time of day"),
            ("Date,Hour,flow\n@,10,1", "error: \"Hour\" may be a part of the time"),
            ("Time,Tick,flow\n@ 10:00,1,1\n@ 10:00,2,5", "error: only the column \"Tick\""),
            ("Start,End,flow\n@ 10:00,@ 11:00,1", "error: several time columns"),
            ("Time,flow,Changed,level\n@ 10:00,1,@ 03:00,2", "error: several time columns"),
            ("Date,Local Time,UTC Time,flow\n@,00:30,23:30,1", "error: several time columns"),
        ],
    );
}

#[test]
fn each_value_gets_its_own_time_and_quality() {
    let both = "flow 09:00:00 1, level 05:00:00 2";
    check(
        &pump(),
        &[
            ("Timestamp,Flow,Timestamp,Level\n@ 10:00,1,@ 06:00,2", both),
            ("Flow,Time,Level,Time.1\n1,@ 10:00,2,@ 06:00", both),
            ("Flow Time;Flow ValueY;Level Time;Level ValueY\n@ 10:00;1;@ 06:00;2", both),
            ("Time,Flow,Time,Level\n@ 10:00,1,,", "flow 09:00:00 1"),
            ("Time,Flow,Quality,Level,Quality\n@ 10:00,1,Bad,2,Good", "flow 09:00:00 bad, level 09:00:00 2"),
            ("Time,Flow,Level,Level_Q\n@ 10:00,1,2,Bad", "flow 09:00:00 1, level 09:00:00 bad"),
            ("Time,Flow,Flow (Quality),Other,Other Quality\n@ 10:00,1,Good,2,Bad", "flow 09:00:00 1"),
            ("Time,Flow,Güte\n@ 10:00,1,Bad", "error: \"Güte\" may hold the quality"),
            ("Time,Flow,QF\n@ 10:00,1,192\n@ 10:01,0,24", "error: \"QF\" may hold the quality"),
            ("Time,Asset,Flow\n@ 10:00,P2,1", "error: its asset is \"P2\""),
        ],
    );
}

#[test]
fn quality_numbers_are_read_only_where_their_scheme_is_known() {
    let long = |codes: &[&str]| {
        codes.iter().enumerate().fold("time,tag,value,quality".to_owned(), |text, (at, code)| {
            format!("{text}\n@ 10:0{at},flow,1,{code}")
        })
    };
    check(
        &pump(),
        &[
            (&long(&["0", "192", "64"]), "flow 09:00:00 bad, flow 09:01:00 1, flow 09:02:00 1?"),
            (&long(&["0", "0x808A0000"]), "flow 09:00:00 1, flow 09:01:00 bad"),
            (&long(&["192", "257", "-2147483132"]), "flow 09:00:00 1, flow 09:01:00 1?, flow 09:02:00 bad"),
            (&long(&["0", "1"]), "error: --quality-codes"),
            (&long(&["192", "500"]), "error: --quality-codes"),
        ],
    );
    let stated = Request { quality_codes: Some(QualityCodes::Wonderware), ..pump() };
    check(&stated, &[(&long(&["0", "1"]), "flow 09:00:00 1, flow 09:01:00 bad")]);
}

#[test]
fn the_layouts_of_common_historians_need_no_option() {
    check(
        &Request::default(),
        &[
            (
                "DateTime,TagName,Value,vValue,Quality,QualityDetail,OPCQuality,StartDateTime\n\
                 @ 10:00:00.0000000,Ch.Dev.FT101,1,1,133,192,192,@ 09:00\n@ 10:01,Other.FT101,0,0,1,24,24,@ 09:00",
                "flow 09:00:00 1, P2 flow 09:01:00 bad",
            ),
            (
                "tag,time,value,status,questionable,substituted\n\\\\PI1\\Ch.Dev.FT101,21-Dec-26 10:00:00,1,0,True,False\n\
                 Ch.Dev.FT101,21-Dec-26 10:01:00,0,-246,False,False",
                "flow 09:00:00 1?, flow 09:01:00 bad",
            ),
            (
                "\"VarName\";\"TimeString\";\"VarValue\";\"Validity\";\"Time_ms\"\n\
                 \"Tank.Level\";\"21.12.2026 12:00:00\";1,5;1;46377500002,89\n\
                 \"Tank.Level\";\"21.12.2026 12:00:01\";0;0;46377500011,57\n\"$RT_COUNT$\";3;;;;",
                "level 11:00:00.250 1.5, level 11:00:01 bad",
            ),
            (
                "Date,Time,Millitm,Marker,[PLC]Tank.Level,Sts_00,Ch\\Dev\\FT101,Sts_01\n12/21/2026,10:00:01,50,B,1, ,0,E",
                "level 09:00:01.050 1, flow 09:00:01.050 bad",
            ),
            (
                "tagpath,intvalue,floatvalue,stringvalue,dataintegrity,t_stamp\nch/dev/run,1,NULL,NULL,192,1797847200000\n\
                 tank/level,NULL,2.5,NULL,500,1797847200000",
                "status 10:00:00 1, level 10:00:00 bad",
            ),
            (
                "#group,false,false,true,true,false,false,true,true\n,result,table,_start,_stop,_time,_value,_field,_measurement\n\
                 ,,0,@T00:00:00Z,@T23:00:00Z,@T10:00:00Z,1,flow,P1\n#default,_result,,,,,,,\n\
                 ,,1,@T00:00:00Z,@T23:00:00Z,@T10:00:00Z,2,flow,P2",
                "flow 10:00:00 1, P2 flow 10:00:00 2",
            ),
            (
                "sep=,\n\"Time\",\"P1 flow\",\"P2.flow\"\n@ 10:00:00,1 m³/h,2",
                "flow 09:00:00 1, P2 flow 09:00:00 2",
            ),
        ],
    );
}

#[test]
fn a_name_with_two_readings_stops_the_import() {
    let speed = "time,tag,value\n@ 10:00,ST101,500";
    check(
        &Request::default(),
        &[("time,tag,value\n@ 10:00,FT101,1", "error: several tags"), (speed, "error: --values raw")],
    );
    check(&Request { values: Some(Values::Raw), ..Request::default() }, &[(speed, "speed 09:00:00 5")]);
    check(&pump(), &[("time,tag,value,host\n@ 10:00,flow,1,a\n@ 11:00,flow,2,b", "error: two series")]);
    let columns =
        [("FT101", "P2.flow"), ("Spare", "ignore")].map(|(name, target)| (name.into(), target.into()));
    let mapped = Request { columns: columns.into(), ..Request::default() };
    check(&mapped, &[("time,tag,value\n@ 10:00,FT101,1\n@ 10:00,Spare,2", "P2 flow 09:00:00 1")]);
}

#[test]
fn holds_end_where_a_logger_stops_but_not_between_changes_of_state() {
    let stops = |header: &str, rows: &[&str], request: &Request| {
        let text = rows.iter().fold(header.to_owned(), |text, row| format!("{text}\n2026-12-21 {row}"));
        let stops = read_with(&text, request).unwrap().1.logging_stops;
        stops.iter().map(|time| time.to_string()[11..16].to_owned()).collect::<Vec<_>>()
    };
    let cyclic = ["01:00,1", "01:05,1", "01:10,1", "01:15,1", "20:00,1"];
    assert_eq!(stops("UTC,status", &cyclic, &pump()), ["02:15"]);
    let changes = ["01:00,1", "01:07,0", "04:00,1", "20:00,0"];
    assert!(stops("UTC,status", &changes, &pump()).is_empty());
    let stated = Request { max_gap: Some(Duration::from_secs(4 * 3600)), ..pump() };
    assert_eq!(stops("UTC,status", &changes, &stated), ["08:00"]);
    assert_eq!(stops("UTC,Marker,status", &["01:00,B,1", "01:07,E,1", "01:30,B,0"], &pump()), ["01:07"]);
}

#[test]
fn a_time_of_day_that_a_spreadsheet_shows_as_a_number_is_a_fraction_of_a_day() {
    check(
        &pump(),
        &[
            ("Date,Time,flow\n@,0.25,1\n@,0.5,2", "flow 05:00:00 1, flow 11:00:00 2"),
            ("Date;Time;flow\n46377;0,584722;1", "flow 13:02:00 1"),
            ("Date,Time,flow\n46377,14:02:00,1", "flow 13:02:00 1"),
            ("Date;Time;flow\n@;14.25;1", "flow 13:25:00 1"),
            ("Date,Time,flow\n@,0.25,1", "error: 00:25 or a quarter of a day"),
            ("Date,Time,flow\n@,14.5,1", "error: is not a date and time"),
        ],
    );
}

#[test]
fn a_column_of_zones_is_recognised_by_its_cells() {
    check(
        &pump(),
        &[
            ("Time,Z,flow\n@ 10:00,+02:00,1\n@ 10:00,-0500,2", "flow 08:00:00 1, flow 15:00:00 2"),
            ("Time,Region,flow\n@ 10:00,Asia/Tokyo,1", "flow 01:00:00 1"),
            ("Time,Trim,flow\n@ 10:00,-5,1", "flow 09:00:00 1"),
            ("Time,Trim,flow\n@ 10:00,\u{2212}5,1", "flow 09:00:00 1"),
            ("Time,Z,flow\n@ 10:00,\u{2212}0500,1", "flow 15:00:00 1"),
            ("Time,Offset,flow\n@ 10:00,120,1", "error: \"Offset\" may be a part of the time"),
            ("Time,Offset,flow\n@ 10:00,+02:00,1", "flow 08:00:00 1"),
        ],
    );
}

#[test]
fn a_column_that_may_be_a_quality_is_never_skipped() {
    check(
        &pump(),
        &[
            ("Time,flow,Good\n@ 10:00,1,True\n@ 10:01,0,False", "flow 09:00:00 1, flow 09:01:00 bad"),
            ("Time,flow,Good\n@ 10:00,1,57", "error: \"Good\" may hold the quality"),
            ("Time,flow,IsBad\n@ 10:00,1,0", "error: \"IsBad\" may hold the quality"),
            ("Time,flow,Flow_Error\n@ 10:00,1,0", "error: \"Flow_Error\" may hold the quality"),
            ("Time,flow,Mixer_Error\n@ 10:00,1,0", "flow 09:00:00 1"),
            ("Time,flow,X\n@ 10:00,1,Good\n@ 10:01,0,Comm Fail", "error: \"X\" may hold the quality"),
            ("Time,Tag,Value,CommStatus\n@ 10:00,flow,1,", "error: \"CommStatus\" may hold the quality"),
            ("Time,Tag,Value,X\n@ 10:00,flow,1,OK", "error: \"X\" may hold the quality"),
            ("Time,Tag,Value,Badge\n@ 10:00,flow,1,17", "flow 09:00:00 1"),
        ],
    );
}

#[test]
fn the_codes_that_pi_and_wincc_write_for_states_become_the_controllers() {
    let pi = "tag,time,_index,value,status,status_text,questionable\n";
    let wincc = "VarName;TimeString;VarValue;Validity\n";
    check(
        &Request::default(),
        &[
            (
                &format!(
                    "{pi}Ch.Dev.Run,@ 10:00,1,-131073,0,Good,false\nCh.Dev.Run,@ 10:01,1,-131072,0,Good,false\n\
                     Ch.Dev.Run,@ 10:02,1,null,-254,Shutdown,false"
                ),
                "status 09:00:00 1, status 09:01:00 0, status 09:02:00 bad",
            ),
            ("tag,time,value,svalue,status\nCh.Dev.Run,@ 10:00,,,-131073", "error: export from picomp2"),
            (
                &format!("{wincc}Ch.Dev.Run;@ 10:00;-1;1\n$RT_ERR$;@ 10:01;0;2\nCh.Dev.Run;@ 10:02;0;1"),
                "status 09:00:00 1, status 09:02:00 0",
            ),
            (
                &format!("{wincc}Ch.Dev.Run;@ 10:00;-1;1\nCh.Dev.Run;@ 10:01;3;1\nTank.Level;@ 10:01;-1;1"),
                "status 09:00:00 -1, status 09:01:00 3, level 09:01:00 -1",
            ),
        ],
    );
}

#[test]
fn the_other_exports_of_common_historians_are_read_or_name_what_is_missing() {
    let archive = "ValueName,Timestamp,RealValue,Quality\nTank.Level,@ 10:00,1,128\nTank.Level,@ 10:01,0,20";
    check(
        &Request::default(),
        &[
            (
                "Series;Time;Value\nP1.flow;@T10:00:00+00:00;1\nP1.flow;@T10:01:00+00:00;null",
                "flow 10:00:00 1, flow 10:01:00 bad",
            ),
            ("Data Source,Time,Value\n\\\\PI1\\Ch.Dev.FT101,@ 10:00,Arc Off-line", "flow 09:00:00 bad"),
            ("Time,P1.flow\n@ 10:00,[-11059] No Good Data For Calculation", "flow 09:00:00 bad"),
            (
                "DateTime,TagName,Value,vValue,Quality,OPCQuality,PercentGood\n@ 10:00,Ch.Dev.Batch,NULL,B7,0,192,100\n\
                 @ 10:01,Ch.Dev.Batch,NULL,NULL,0,192,100",
                "batch 09:00:00 B7, batch 09:01:00 bad",
            ),
            ("DateTime,TagName,Value,wwUnit\n@ 10:00,Ch.Dev.FT101,1,l/s", "error: and the model in"),
            (archive, "error: whose times are UTC"),
        ],
    );
    let in_utc = Request { zone: Some(jiff::tz::TimeZone::UTC), ..Request::default() };
    check(&in_utc, &[(archive, "level 10:00:00 1, level 10:01:00 bad")]);
}

#[test]
fn two_series_or_two_tables_never_become_one() {
    let skipping = Request { skip_bad_rows: true, ..pump() };
    check(
        &skipping,
        &[
            ("name,tags,time,flow\nm,pump=a,@ 10:00,1\nm,pump=b,@ 11:00,2", "error: two series"),
            ("time,pump,flow\n@ 10:00,P1,1\n@ 11:00,P2,2", "error: two series"),
            ("name,field,time,value\na,flow,@ 10:00,1\nb,flow,@ 11:00,2", "error: two series"),
            (
                "time,flow,level\n@ 10:00,1,2\ntime,level,flow\n@ 11:00,2,1",
                "error: lines 1 and 3 are headers",
            ),
            ("time,flow\n@ 10:00,1\ntime,flow,level\n@ 11:00,1,2", "error: lines 1 and 3 are headers"),
        ],
    );
}

#[test]
fn a_quality_column_that_is_empty_in_the_first_rows_stops_the_import_too() {
    let rows: String =
        (0..300).map(|second| format!("@ 10:{:02}:{:02},1,\n", second / 60, second % 60)).collect();
    let text = format!("Time,flow,Remark\n{rows}@ 11:00,0,Bad (no connection)");
    check(&pump(), &[(&text, "error: line 302: the column \"Remark\" may hold the quality")]);
}
