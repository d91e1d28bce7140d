use super::*;
use crate::sheet::{Field, write_workbook};

/// A table whose header has the columns `time` and `value`.
pub fn try_table(bytes: impl AsRef<[u8]>, options: &Options) -> Result<Table> {
    let file = tempfile::tempfile()?;
    file.write_all_at(bytes.as_ref(), 0)?;
    let known =
        |row: &Row| row.texts().filter(|name| ["time", "value"].contains(&normalised(name).as_str())).count();
    Table::in_file(file, options, &known)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    try_table(bytes, &Options::default())?.rows(|row| {
        rows.push(format!("{}:{}", row.line, row.texts().collect::<Vec<_>>().join("|")));
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(rows)
}

#[test]
fn every_separator_and_line_end_gives_the_same_rows_and_lines() {
    for separator in [",", ";", "\t", "|"] {
        for end in ["\n", "\r\n", "\r"] {
            let lines = [
                "Pumps; north, south",
                "",
                "TIME,Value ",
                "a, 1",
                "",
                "   ",
                "# remark",
                "b,\"2\"",
                ",",
                "c,3",
            ];
            let text = lines.join(end).replace(",V", &format!("{separator}V"));
            let text = ["a", "b", "c"]
                .iter()
                .fold(text, |text, row| text.replace(&format!("{row},"), &format!("{row}{separator}")));
            let rows = read(text.replace(&format!("{end},{end}"), &format!("{end}{separator}{end}")));
            assert_eq!(rows.unwrap(), ["4:a|1", "8:b|2", "10:c|3"], "{separator:?} {end:?}");
        }
    }
}

#[test]
fn excels_encodings_give_the_same_text() {
    let text = "time;value\r\nKühler;20 °C, 5 m³/h\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = encoding_rs::WINDOWS_1252.encode(text).0.into_owned();
    for bytes in [text.into(), format!("\u{feff}{text}").into(), utf16, windows] {
        assert_eq!(read(bytes).unwrap(), ["2:Kühler|20 °C, 5 m³/h"]);
    }
}

#[test]
fn a_code_page_that_shows_only_in_the_last_row_of_a_large_file_is_detected() {
    let bytes = [b"time;value\n", &*b"a;1\n".repeat(1 << 18), b"K\xfchler;2\n"].concat();
    assert!(format!("{:?}", read(bytes).unwrap()).contains("Kühler"));
}

#[test]
fn utf16_without_its_mark_is_refused_and_the_option_reads_it() {
    let units = || "time;value\r\nKühler;20\r\n".encode_utf16();
    let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
    for (bytes, name) in [(little, "utf-16le"), (big, "utf-16be")] {
        assert!(read(&bytes).unwrap_err().to_string().ends_with("or give its --encoding"));
        let options = Options { encoding: Encoding::for_label(name.as_bytes()), ..Options::default() };
        assert_eq!(try_table(bytes, &options).unwrap().header().text(1), "value");
    }
}

#[test]
fn a_sep_line_names_any_separator() {
    assert_eq!(read("sep=~\ntime~value\na~1,5\ntime~value\n").unwrap(), ["3:a|1,5"]);
}

#[test]
fn a_cell_of_several_lines_does_not_shift_the_numbers() {
    assert_eq!(read("time,value\n\na,\"x\ny\"\nb,2").unwrap(), ["3:a|x\ny", "5:b|2"]);
}

#[test]
fn an_open_quote_is_an_error_and_not_a_swallowed_file() {
    let message = read("time,value\na,1\nb,\"2 inch\nc,3\n").unwrap_err().to_string();
    assert!(message.starts_with("line 3 opens a quote"), "{message}");
    let endless = format!("time,value\nb,\"{}", "c,3\n".repeat(2 << 20));
    assert!(read(endless).unwrap_err().to_string().starts_with("line 2 is longer than 4 MiB"));
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let message = |bytes: &[u8]| read(bytes).unwrap_err().to_string();
    assert_eq!(message(b"\n\n"), "it is empty");
    assert!(message(b"\x7fELF\0\0\0").contains("neither text"));
    assert!(message(b"PK\x03\x04 cut short").contains("not a workbook"));
    assert!(message(b"\xd0\xcf\x11\xe0").contains(".xls"));
}

#[test]
fn a_workbook_reads_like_text() {
    let rows =
        [vec![Field::Text("=a".into()), Field::Number(1.5)], vec![], vec![Field::Empty, Field::Number(2.0)]];
    let book = write_workbook("Data", &["time", "value"], &rows).unwrap();
    assert_eq!(read(book).unwrap(), ["2:=a|1.5", "4:|2"]);
}

#[test]
fn a_percentage_reads_as_it_is_shown() {
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet().write_row(0, 0, ["time", "value"]).unwrap();
    for (column, format) in (0..).zip(["0%", "0.00%", "0.00\"%\""]) {
        sheet
            .write_with_format(1, column, 0.07, &rust_xlsxwriter::Format::new().set_num_format(format))
            .unwrap();
    }
    assert_eq!(read(book.save_to_buffer().unwrap()).unwrap(), ["2:7%|7%|0.07"]);
}

#[test]
fn a_workbook_that_is_absurdly_packed_deep_or_long_is_refused() {
    use std::io::Write;
    let cases = [
        (zip::CompressionMethod::Deflated, " ".repeat(2 << 20), "250 times its size"),
        (zip::CompressionMethod::Stored, "<a>".repeat(100), "64 levels"),
        (zip::CompressionMethod::Stored, format!("<a>{}</a>", "x".repeat(2 << 20)), "1 MiB"),
    ];
    for (method, sheet, limit) in cases {
        let mut book = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        book.start_file(
            "xl/worksheets/sheet1.xml",
            zip::write::SimpleFileOptions::default().compression_method(method),
        )
        .unwrap();
        book.write_all(sheet.as_bytes()).unwrap();
        let message = read(book.finish().unwrap().into_inner()).unwrap_err().to_string();
        assert!(message.contains(limit), "{message}");
    }
}

#[test]
fn a_workbook_that_unpacks_past_the_limit_is_refused_unread() {
    let mut book = write_workbook("Data", &["time", "value"], &[]).unwrap();
    let entry = book.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    book[entry + 24..entry + 28].copy_from_slice(&(2u32 << 30).to_le_bytes());
    assert!(read(book).unwrap_err().to_string().contains("unpacks to more than 1024 MiB"));
}

/// A workbook as a script saves it, with a formula and no result in one cell.
fn uncalculated_at(line: u32, column: u16) -> Vec<u8> {
    use std::io::Write;
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet().write(0, 0, "Log").unwrap();
    sheet.write_row_matrix(1, 0, [["time", "value", "remark"], ["a", "1", "b"]]).unwrap();
    sheet.write_formula(3, 1, rust_xlsxwriter::Formula::new("1+1").set_result("2")).unwrap();
    sheet.write_formula(line - 1, column, rust_xlsxwriter::Formula::new("7*11").set_result("77")).unwrap();
    let mut saved = zip::ZipArchive::new(io::Cursor::new(book.save_to_buffer().unwrap())).unwrap();
    let mut without = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    for index in 0..saved.len() {
        let part = saved.by_index(index).unwrap();
        let name = String::from_utf8_lossy(part.name_raw()).into_owned();
        without.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        without.write_all(io::read_to_string(part).unwrap().replace("<v>77</v>", "<v/>").as_bytes()).unwrap();
    }
    without.finish().unwrap().into_inner()
}

#[test]
fn a_formula_with_no_result_is_named_where_its_cell_would_be_read() {
    for (line, column, cell) in [(3, 1, "B3"), (5, 0, "A5"), (2, 27, "AB2")] {
        let message = read(uncalculated_at(line, column)).unwrap_err().to_string();
        assert!(
            message.contains(&format!("cell {cell} ")) && message.contains("no saved result"),
            "{message}"
        );
    }
    for (line, column) in [(1, 1), (5, 2)] {
        assert_eq!(read(uncalculated_at(line, column)).unwrap(), ["3:a|1|b", "4:|2"]);
    }
    let table = try_table(uncalculated_at(5, 2), &Options::default()).unwrap();
    assert!(table.require_results(|column| column == 2).unwrap_err().to_string().starts_with("cell C5 "));
}
