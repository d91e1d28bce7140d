use std::os::unix::fs::FileExt;

use super::*;

const FIRST: Format = Format { versions: &["CREATE TABLE t (x)"] };
const SECOND: Format = Format { versions: &["CREATE TABLE t (x)", "CREATE TABLE u (x)"] };

fn insert(database: &Database, json: &str) -> Result<usize> {
    database.write(|connection| Ok(connection.execute("INSERT INTO t VALUES (?)", [json])?))
}

fn numbers(connection: &Connection) -> Result<Vec<u32>> {
    let mut select = connection.prepare("SELECT x FROM t")?;
    Ok(select.query_map([], |row| json_column(row, 0))?.collect::<Result<_, _>>()?)
}

/// A closed file that holds one row.
fn stored(format: Format) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.db");
    insert(&Database::new(path.clone(), format), "1").unwrap();
    (folder, path)
}

fn overwrite_sector(path: &Path, offset: u64) {
    std::fs::File::options().write(true).open(path).unwrap().write_all_at(&[0xff; 512], offset).unwrap();
}

#[test]
fn reading_creates_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::new(folder.path().join("a.db"), FIRST);
    assert!(database.read(|connection| numbers(connection)).unwrap().is_empty());
    assert_eq!(database.read_concurrently(numbers).unwrap(), None);
    assert!(!database.exists());
}

#[test]
fn a_newer_file_is_refused_untouched() {
    let (_folder, path) = stored(SECOND);
    let before = std::fs::read(&path).unwrap();
    let refusal = insert(&Database::new(path.clone(), FIRST), "2").unwrap_err();
    assert!(matches!(refusal.downcast_ref(), Some(crate::Error::Newer { .. })));
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn an_older_file_is_upgraded_before_it_is_read() {
    let (_folder, path) = stored(FIRST);
    let count =
        |connection: &Connection| Ok(connection.query_row("SELECT count(*) FROM u", [], |row| row.get(0))?);
    assert_eq!(Database::new(path, SECOND).read_concurrently(count).unwrap(), Some(0));
}

#[test]
fn a_damaged_header_is_set_aside_without_failing_the_call_or_replacing_an_earlier_copy() {
    let (folder, path) = stored(FIRST);
    for copy in ["a.damaged", "a.2.damaged"] {
        overwrite_sector(&path, 0);
        let database = Database::new(path.clone(), FIRST);
        insert(&database, "2").unwrap();
        assert_eq!(database.read(|connection| numbers(connection)).unwrap(), [2]);
        assert!(folder.path().join(copy).exists() && database.damage_warning().unwrap().contains(copy));
    }
}

#[test]
fn a_damaged_page_costs_one_write() {
    let (folder, path) = stored(FIRST);
    overwrite_sector(&path, 4096);
    let database = Database::new(path, FIRST);
    assert!(is_damage(&insert(&database, "2").unwrap_err()));
    insert(&database, "3").unwrap();
    assert_eq!(database.read_concurrently(numbers).unwrap(), Some(vec![3]));
    std::fs::remove_file(folder.path().join("a.damaged")).unwrap();
    assert_eq!(database.damage_warning(), None);
}

#[test]
fn a_row_that_does_not_parse_is_damage_and_another_error_is_not() {
    let (_folder, path) = stored(FIRST);
    let database = Database::new(path, FIRST);
    assert!(database.write(|connection| Ok(connection.execute("no statement", [])?)).is_err());
    assert_eq!(database.read_concurrently(numbers).unwrap(), Some(vec![1]));
    insert(&database, "{").unwrap();
    assert_eq!(database.read_concurrently(numbers).unwrap(), None);
    insert(&database, "4").unwrap();
    assert_eq!(database.read_concurrently(numbers).unwrap(), Some(vec![4]));
}

#[test]
fn a_salvaged_table_keeps_every_row_outside_the_damaged_page() {
    const ROWS: u32 = 2000;
    // The damage is in the header, and in a page of rows. The file is of an older version than its replacement.
    for (offset, fewest) in [(0, ROWS), (3 * 4096, ROWS / 2)] {
        let (_folder, path) = stored(FIRST);
        let fill = "WITH RECURSIVE n (x) AS (SELECT 2 UNION SELECT x + 1 FROM n WHERE x < ?)
            INSERT INTO t SELECT CAST(x AS TEXT) FROM n UNION ALL SELECT '{'";
        Database::new(path.clone(), FIRST).write(|connection| Ok(connection.execute(fill, [ROWS])?)).unwrap();
        overwrite_sector(&path, offset);
        let salvage = Salvage { table: "t", is_sound: |row| json_column::<u32>(row, 0).is_ok() };
        let database = Database::new(path, SECOND).with_salvage(salvage);
        let read = || database.read(|connection| numbers(connection));
        let kept = read().or_else(|_| read()).unwrap();
        assert!(kept.len() >= fewest as usize && kept.is_sorted(), "{} rows", kept.len());
        assert_eq!((kept[0], kept.last()), (1, Some(&ROWS)));
        assert!(database.damage_warning().unwrap().contains(&format!("{} in all", kept.len())));
    }
}
