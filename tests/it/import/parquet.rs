//! History as Parquet, beside DuckDB.

use serde_json::{Value, json};

use crate::fleet::archive::{MODEL, at, query};
use crate::support::Site;

fn exported(site: &Site) -> String {
    site.cli(&["history", "export", "--start", "-5d", "--end", "-1d"]).passed()
}

#[test]
fn an_export_is_read_by_duckdb_and_comes_back_the_same() {
    let (site, other) = (Site::offline(MODEL, ""), Site::offline(MODEL, ""));
    let rows = [(0, "flow,0.1,good"), (5, "flow,,bad"), (9, "flow,-1e-7,uncertain"), (9000, "flow,3,good")];
    let rows = rows.into_iter().chain([
        (1, "count,9007199254740993,good"),
        (2, "batch,007,good"),
        (3, "batch,''=B,good"),
    ]);
    site.import(
        &rows.map(|(second, row)| format!("{},P-1,{row}\n", at(second).timestamp())).collect::<String>(),
    );
    site.cli(&["history", "export", "--start", "-5d", "--end", "-1d", "--out", "all.parquet"]).passed();
    let seen = query(&site, "SELECT value, quality FROM 'all.parquet' WHERE tag = 'flow'", json!([]), None);
    assert_eq!(seen, Some(json!([[0.1, "good"], [null, "bad"], [-1e-7, "uncertain"], [3.0, "good"]])));
    other.cli(&["history", "import", site.path("all.parquet").to_str().unwrap()]).passed();
    assert_eq!(exported(&other), exported(&site));
}

#[test]
fn a_wide_file_from_duckdb_is_read_with_its_local_or_utc_times() {
    let midnight = at(0).timestamp().strftime("%Y-%m-%d").to_string();
    for (kind, offset) in [("TIMESTAMP", "+08:00"), ("TIMESTAMP_NS", "+08:00"), ("TIMESTAMPTZ", "Z")] {
        let site = Site::offline(&MODEL.replace("UTC", "Asia/Shanghai"), "");
        let time = format!("'{midnight} 12:00:00{}'::{kind}", if offset == "Z" { "+00" } else { "" });
        query(
            &site,
            &format!("COPY (SELECT {time} AS time, 1.234::DECIMAL(6, 3) AS flow) TO 'wide.parquet'"),
            json!([]),
            None,
        );
        site.cli(&["history", "import", "wide.parquet", "--asset", "P-1"]).passed();
        let found = site.call(
            "get_current_values",
            &["asset_id=P-1", "tags=flow", &format!("at={midnight}T12:00:00{offset}")],
        );
        assert_eq!(found["values"][0]["value"], Value::from(1.234), "{kind}");
    }
    let site = Site::offline(MODEL, "");
    site.write("cut.parquet", "PAR1 and no more");
    assert!(site.cli(&["history", "import", "cut.parquet"]).failed_with(1).contains("damaged or cut short"));
}

#[test]
fn whole_decimals_stay_exact_and_a_column_that_cannot_be_read_is_named() {
    let site = Site::offline(MODEL, "");
    let import = |columns: &str| {
        let select = format!("SELECT '{}' AS time, {columns}", at(0).timestamp());
        query(&site, &format!("COPY ({select}) TO 'wide.parquet'"), json!([]), None);
        site.cli(&["history", "import", "wide.parquet", "--asset", "P-1"])
    };
    assert!(import("1 AS flow, INTERVAL 5 SECOND AS age").failed_with(1).contains("\"age\" holds intervals"));
    assert!(import("1 AS flow, '\\xFF'::BLOB AS id").failed_with(1).contains("bytes that are not text"));
    import("9007199254740993::DECIMAL(20, 0) AS count, 12::DECIMAL(9, 0) AS batch").passed();
    let rows = exported(&site);
    assert!(rows.contains(",count,9007199254740993,") && rows.contains(",batch,12,"), "{rows}");
}
