use super::*;
use crate::history_files::Occurrence;

const MODEL: &str = r#"
timezone = "Europe/Berlin"
[assets.P-1.tags]
flow_rate = { node = "ns=2;i=1", unit = "m3/h" }
status = { node = "ns=2;i=2", kind = "state", states = { 0 = "stopped", 1 = "running" } }
count = { node = "ns=2;i=3", kind = "counter" }
batch = { node = "ns=2;i=4", kind = "text" }
[assets.CODER.tags]
date = { node = "ns=2;i=5", kind = "text" }
time = { node = "ns=2;i=6", unit = "s" }
"#;

/// Each sample as `UTC time, tag, value, quality`.
fn read(text: &str, request: &Request) -> Result<(Vec<String>, Outcome)> {
    let (model, file) = (Model::from_toml(MODEL)?, tempfile::NamedTempFile::new()?);
    std::fs::write(&file, text)?;
    let mut samples = Vec::new();
    let outcome =
        HistoryFile::open(file.path(), &model, request)?.read(&|_| (), |Entry { tag, sample, .. }| {
            let (time, value) = (sample.time.to_string(), sample.value.as_ref().map(ToString::to_string));
            samples.push(format!(
                "{} {} {} {}",
                &time[5..16],
                tag.name,
                value.unwrap_or_default(),
                sample.quality().name()
            ));
            Ok(())
        })?;
    Ok((samples, outcome))
}

fn wide() -> Request {
    Request { asset: Some("p-1".into()), ..Request::default() }
}

fn failure(text: &str, request: &Request) -> String {
    read(text, request).unwrap_err().to_string()
}

#[test]
fn a_tag_may_be_called_date_or_time() {
    let request = Request { asset: Some("CODER".into()), ..Request::default() };
    for text in
        ["time,date,time\n2027-01-31 14:05,L7,4.5\n", "Date,Time,date,time\n2027-01-31,14:05,L7,4.5\n"]
    {
        assert_eq!(
            read(text, &request).unwrap().0,
            ["01-31T13:05 date L7 good", "01-31T13:05 time 4.5 good"]
        );
    }
}

#[test]
fn each_kind_of_tag_keeps_its_exact_value() {
    let rows = [
        "flow_rate,0.1,good",
        "Flow Rate,2 m³/h,Uncertain",
        "flow_rate,7,bad",
        "flow_rate,#DIV/0!,",
        "status,RUNNING,",
        "status,false,",
        "status,7.0,",
        "count,18446744073709551615,",
        "batch,'=007,",
    ];
    let text = rows.iter().fold("time,asset_id,tag,value,quality\n".to_owned(), |text, row| {
        text + "2027-01-05T10:00Z,p-1," + row + "\n"
    });
    let (samples, outcome) = read(&text, &Request::default()).unwrap();
    let expected = [
        "flow_rate 0.1 good",
        "flow_rate 2 uncertain",
        "flow_rate  bad",
        "flow_rate  bad",
        "status 1 good",
        "status false good",
        "status 7 good",
        "count 18446744073709551615 good",
        "batch =007 good",
    ];
    assert_eq!(samples, expected.map(|sample| format!("01-05T10:00 {sample}")));
    assert_eq!(outcome.without_value, 1);
}

#[test]
fn a_german_loggers_file_reads_like_a_clean_one() {
    let text = "Pumpe 1;;;\r\n\r\nDatum;Uhrzeit;Durchfluss;Status;Notiz\r\n;;m³/h;;\r\n05.01.2027;11:01;1.234,5;;x\r\n;;;;\r\n05.01.2027;11:00;;1;\r\n";
    let (samples, outcome) =
        read(text, &Request { columns: vec![("durchfluss".into(), "flow_rate".into())], ..wide() }).unwrap();
    assert_eq!(samples, ["01-05T10:01 flow_rate 1234.5 good", "01-05T10:00 status 1 good"]);
    assert_eq!(outcome.skipped_columns, ["Notiz"]);
}

#[test]
fn bad_rows_are_all_named_by_line_and_stop_the_import_unless_skipped() {
    let text = "time,asset_id,tag,value\n2027-01-05 10:00,P-1,count,1\n\n2027-01-05 10:01,P-2,count,1\n\
        2027-01-05 10:02,P-1,status,runing\n2027-01-05 10:03,P-1,flow_rate,1,5\nTotal,,,3\n2027-01-05 10:04,P-1,count";
    let message = failure(text, &Request::default());
    for part in [
        "5 of its 6 rows",
        "line 4: the model has no asset \"P-2\"",
        "line 5: P-1 status has no state",
        "line 6: it has 5 cells",
        "line 7: \"Total\"",
        "line 8: it ends",
    ] {
        assert!(message.contains(part), "{part} is not in {message}");
    }
    let (samples, outcome) = read(text, &Request { skip_bad_rows: true, ..Request::default() }).unwrap();
    assert_eq!((samples.len(), outcome.bad_rows.count), (1, 5));
}

#[test]
fn values_in_another_unit_are_refused() {
    for text in [
        "time,flow_rate [l/s]\n2027-01-05,1\n",
        "time,flow_rate\n,l/s\n2027-01-05,1\n",
        "time,tag,value,unit\n2027-01-05,flow_rate,1,l/s\n",
        "time,flow_rate [MGD]\n2027-01-05,1\n",
        "time,flow_rate %\n2027-01-05,1\n",
        "time,flow_rate\n,(l/s)\n2027-01-05,1\n",
        "time,flow_rate,quality,unit\n2027-01-05,1,good,l/s\n",
        "time,flow_rate,count,Flow rate units\n2027-01-05,1,2,l/s\n",
        "time,tag,value [l/s]\n2027-01-05,flow_rate,1\n",
        "time,tag,value\n,,l/s\n2027-01-05,flow_rate,1\n",
    ] {
        assert!(failure(text, &wide()).contains("and the model in"), "{text}");
    }
    let of_another_column = "time,flow_rate,unit,other,unit\n2027-01-05 10:00,1,m³/h,2,bar\n";
    assert_eq!(read(of_another_column, &wide()).unwrap().0, ["01-05T09:00 flow_rate 1 good"]);
}

#[test]
fn a_column_of_am_and_pm_is_not_skipped() {
    let text = "Date,Time,AM/PM,count\n2027-01-05,11:59,AM,1\n2027-01-05,02:05,PM,2\n";
    assert!(failure(text, &wide()).contains("may be a part of the time"));
}

#[test]
fn a_header_that_says_utc_is_believed() {
    assert_eq!(
        read("Time (UTC),count\n2027-01-05 10:00,1\n", &wide()).unwrap().0,
        ["01-05T10:00 count 1 good"]
    );
}

#[test]
fn the_order_of_the_rows_tells_the_repeated_hours_apart() {
    let cases: [(&[&str], &[&str]); 2] = [
        (
            &["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"],
            &["23:30", "00:00", "00:30", "01:00", "01:30", "02:00"],
        ),
        (&["02:00", "02:00", "03:00"], &["00:00", "01:00", "02:00"]),
    ];
    for (local, utc) in cases {
        for newest_first in [false, true] {
            let mut rows: Vec<_> = local.iter().zip(utc).collect();
            if newest_first {
                rows.reverse();
            }
            let line = |(local, _): &(&&str, _)| {
                format!("2026-10-25 {local},count,1\n2026-10-25 {local},status,1\n")
            };
            let (samples, _) =
                read(&format!("time,tag,value\n{}", rows.iter().map(line).collect::<String>()), &wide())
                    .unwrap();
            let read: Vec<_> = samples.iter().map(|sample| &sample[6..11]).collect();
            assert_eq!(read, rows.iter().flat_map(|(_, utc)| [**utc; 2]).collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_lone_time_in_the_repeated_hour_needs_the_users_word() {
    let text = "time,count\n2026-10-25 01:30,1\n2026-10-25 02:30,2\n";
    let message = failure(text, &wide());
    assert!(message.starts_with("line 3: ") && message.contains("--repeated-hour"), "{message}");
    let second = Request { repeated_hour: Some(Occurrence::Second), ..wide() };
    assert_eq!(read(text, &second).unwrap().0[1], "10-25T01:30 count 2 good");
}

#[test]
fn a_file_of_the_wrong_shape_says_which_option_helps() {
    let text = "time,Durchfluss\n2027-01-05,1\n";
    assert!(failure(text, &Request::default()).contains("--asset ID"));
    assert!(failure(text, &wide()).contains("--column"));
    let mistyped = Request { columns: vec![("Durchfluss".into(), "flowrat".into())], ..wide() };
    assert!(failure(text, &mistyped).contains("it has flow_rate"));
    assert!(failure("time,count\n", &wide()).contains("no values"));
}
