//! Reads tables from CSV files, workbooks and Parquet files, and writes CSV files and workbooks.
//!
//! A [`Table`] finds the header and streams the rows. [`NumberReader`] and [`DateReader`] read cells. If a cell is
//! ambiguous (`1,234`, `01/02/2027`), they look for another cell that shows the file's format, and fail if there is
//! none.

mod bad_rows;
mod dates;
mod delimited;
mod merged;
mod numbers;
mod options;
mod parquet;
mod row;
mod table;
mod uncalculated;
mod units;
mod workbook;
mod write;

pub use bad_rows::{BadRows, RowError};
pub use dates::{DateReader, ParsedTime, TimeShape, from_day_fraction, time_with_abbreviation};
pub use numbers::{Number, NumberReader};
pub use options::{DateOrder, DecimalMark, Options};
pub use row::{Cell, Row, normalised, split_unit};
pub use table::Table;
pub use units::{is_same_unit, is_unit, unit_in_header, units_conflict};
pub use write::{CsvWriter, Field, text_cell, write_workbook};
