//! The headers and values that have a special meaning in the export of one historian.

use foldhash::HashSet;
use tagbridge_core::series::Value;
use tagbridge_model::Tag;

use super::column::{Column, cells};
use super::quality::{PI_STATE_SET_SIZE, QualityCodes};
use super::roles::Role;
use super::values;
use crate::sheet::{Row, Table, normalised};

/// The products whose exports need special handling of times or values.
#[derive(Clone, Copy, PartialEq)]
pub enum Vendor {
    Pi,
    /// The data log of a WinCC panel or of Runtime Advanced.
    WinCcLog,
    /// The result of a query to the archive of WinCC V7 or Professional.
    WinCcArchive,
}

impl Vendor {
    pub fn of(columns: &[Column]) -> Option<Vendor> {
        let has = |names: &[&str]| columns.iter().any(|column| names.contains(&&*normalised(&column.header)));
        if has(&["questionable", "substituted", "svalue"]) {
            Some(Vendor::Pi)
        } else if has(&["varname"]) && has(&["varvalue"]) {
            Some(Vendor::WinCcLog)
        } else if has(&["valueid", "valuename"]) && has(&["realvalue"]) {
            Some(Vendor::WinCcArchive)
        } else {
            None
        }
    }
}

/// Assigns a role to each header whose meaning depends on the other columns of a vendor's layout.
pub fn assign_roles(columns: &mut [Column], sample: &[Row]) {
    let vendor = Vendor::of(columns);
    let keys: HashSet<_> = columns.iter().map(|column| normalised(&column.header)).collect();
    let has = |names: &[&str]| names.iter().any(|name| keys.contains(*name));
    let times = columns.iter().filter(|column| column.role == Role::Time).count();
    for (at, column) in columns.iter_mut().enumerate().filter(|(_, it)| !it.mapped && it.tag.is_none()) {
        let all_below = |limit: f64| cells(sample, at).all(|cell| cell.parse().is_ok_and(|x: f64| x < limit));
        let all_flags = || cells(sample, at).all(|cell| values::flag(cell).is_some());
        column.role = match (&*normalised(&column.header), vendor) {
            ("timems", _) if has(&["timestring"]) => Role::WinCcTime,
            ("timems", _) if times > usize::from(column.role == Role::Time) && all_below(1000.0) => {
                Role::Milliseconds
            }
            ("timems", _) => Role::Time,
            // `Data` means "date" in Italian, Portuguese and Polish.
            ("data", _) if column.shape.is_some() => Role::Date,
            ("quality", Some(Vendor::WinCcArchive)) => Role::Quality(Some(QualityCodes::OpcDa)),
            // These flags are not status codes, although they are numbers of the same size.
            ("flags", Some(Vendor::WinCcArchive)) => Role::Unknown,
            ("quality", _) if has(&["opcquality", "qualitydetail"]) => {
                Role::Quality(Some(QualityCodes::Wonderware))
            }
            ("qualitydetail" | "qualitydescription" | "percentgood", _)
                if has(&["quality", "opcquality"]) =>
            {
                Role::Redundant
            }
            ("status", Some(Vendor::Pi)) => Role::Quality(Some(QualityCodes::Pi)),
            ("statustext" | "statusstring", Some(Vendor::Pi)) if has(&["status"]) => Role::Redundant,
            ("good", _) if vendor == Some(Vendor::Pi) || all_flags() => {
                Role::Quality(Some(QualityCodes::OneIsGood))
            }
            // The second series of an InfluxDB 1 query differs from the first only in this column.
            ("tags", _) if has(&["name"]) => Role::Source,
            ("start" | "stop", _) if column.header.starts_with('_') && has(&["time"]) => Role::Redundant,
            ("startdatetime", _) if has(&["datetime"]) => Role::Redundant,
            ("servertimestamp", _) if has(&["sourcetimestamp"]) => Role::Redundant,
            ("servertime", _) if has(&["sourcetime"]) => Role::Redundant,
            _ => column.role,
        };
    }
}

/// Turns the codes that a historian writes for states into the codes that the controller has.
pub struct StateCodes<'a> {
    table: &'a Table,
    vendor: Option<Vendor>,
    /// The names in a WinCC log that have a value other than 0 and -1. They are found when the first -1 is met.
    not_boolean: Option<HashSet<String>>,
}

impl<'a> StateCodes<'a> {
    pub fn new(table: &'a Table, vendor: Option<Vendor>) -> StateCodes<'a> {
        StateCodes { table, vendor, not_boolean: None }
    }

    pub fn decoded(&mut self, tag: &Tag, row: &Row, value: Value) -> Value {
        match (self.vendor, &value) {
            (_, Value::Int(code)) if tag.states.iter().any(|(listed, _)| listed == code) => value,
            (Some(Vendor::Pi), Value::Int(code)) if *code <= -PI_STATE_SET_SIZE => {
                Value::Int(-(code % PI_STATE_SET_SIZE))
            }
            // WinCC logs a Boolean's true as -1.
            (Some(Vendor::WinCcLog), Value::Int(-1)) if self.is_boolean(row) => Value::Int(1),
            _ => value,
        }
    }

    fn is_boolean(&mut self, row: &Row) -> bool {
        let table = self.table;
        let [name, value] = ["varname", "varvalue"].map(|name| table.header().position(name).unwrap_or(0));
        let not_boolean = self.not_boolean.get_or_insert_with(|| {
            let mut names = HashSet::default();
            // If the file cannot be read to its end, the caller's own pass reports that.
            let _ = table.for_each_row(|row| {
                let number = row.text(value).replace(',', ".").parse::<f64>();
                if number.is_ok_and(|number| number != 0.0 && number != -1.0) {
                    names.insert(row.text(name).to_owned());
                }
            });
            names
        });
        !not_boolean.contains(row.text(name))
    }
}
