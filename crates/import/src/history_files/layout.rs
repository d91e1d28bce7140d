//! The layout of a history file: for each value, the columns that give its tag, time and quality.
//!
//! A file in the *long form* has one value in each row, and names the tag in a column. A file in the *wide form* has a
//! column for each tag.

use std::ops::ControlFlow;

use anyhow::{Result, anyhow, bail, ensure};
use foldhash::{HashMap, HashSet};
use serde::Serialize;
use tagbridge_core::text::quoted;
use tagbridge_model::{Tag, Unit};

use super::column::{Column, cells};
use super::headers::Headers;
use super::names::NamedTag;
use super::roles::{self, Role};
use super::time_columns::{self, TimeColumns};
use super::vendors::Vendor;
use super::zones::{self, StatedZone};
use crate::sheet::{Row, Table, TimeShape, normalised, split_unit, unit_in_header, units_conflict};

/// How many rows are read ahead to see what the columns hold.
const SAMPLE_ROWS: usize = 200;

pub struct Layout<'m> {
    pub columns: Vec<Column<'m>>,
    pub times: Vec<TimeColumns>,
    pub shape: Shape<'m>,
    pub asset: Option<usize>,
    pub vendor: Option<Vendor>,
    /// The unknown columns that are empty in the first rows, so that nothing is known about them yet.
    pub empty_in_sample: Vec<usize>,
    /// The line of a row of units below the header.
    pub units_line: Option<u64>,
}

pub enum Shape<'m> {
    Long(Long),
    Wide(Vec<WideColumn<'m>>),
}

pub struct Long {
    pub tag: usize,
    /// Ignition, PI and Wonderware have a value column for each data type. The first one that is not empty is read.
    pub values: Vec<usize>,
    pub qualities: Vec<usize>,
    pub until: Option<usize>,
    pub unit: Option<usize>,
    /// The units in the headers of the value columns and below them. They apply to every row.
    pub header_units: Vec<String>,
}

pub struct WideColumn<'m> {
    pub named: NamedTag<'m>,
    pub value: usize,
    /// A position in [`Layout::times`].
    pub time: usize,
    /// The columns with its quality. If they differ, the worst quality is used.
    pub qualities: Vec<usize>,
    /// The column that gives its unit in each row.
    pub unit: Option<usize>,
}

/// How one column is read, for the report.
#[derive(Debug, Serialize)]
pub struct ColumnReading {
    pub header: String,
    /// None for a column that is skipped.
    pub read_as: Option<String>,
}

/// Fails if the file gives a known unit that is not the tag's. Such values would be stored wrong.
pub fn check_unit(tag: &Tag, written: &str) -> Result<(), String> {
    let written = Unit::new(written);
    match &tag.unit {
        Some(unit) if units_conflict(unit, &written) => Err(format!(
            "the file has {} {} in {}, and the model in {}; convert the values, or correct the unit",
            tag.asset_id,
            tag.name,
            written.as_str(),
            unit.as_str()
        )),
        _ => Ok(()),
    }
}

impl<'m> Layout<'m> {
    pub fn of(table: &Table, headers: &Headers<'m>) -> Result<Layout<'m>> {
        let mut sample = Vec::new();
        // If the file cannot be read this far, reading its rows reports that.
        let _ = table.rows(|row| {
            sample.push(row.clone());
            Ok(if sample.len() < SAMPLE_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        });
        let units = sample.first().is_some_and(is_units_row).then(|| sample.remove(0));
        let (mut columns, is_long_form) = headers.classify(table.header(), &sample)?;
        if !is_long_form {
            headers.mapped.values().try_for_each(|(typed, _)| table.header().require(typed))?;
        }
        let mut times = time_columns::find(&columns, is_long_form)?;
        let (titles, vendor) = (table.titles()?, Vendor::of(&columns));
        // The row that names the most columns is the header, so another table above it would be mistaken for title
        // lines.
        let has_time = |row: &Row| row.texts().any(|text| TimeShape::of(text).is_some());
        if let Some(pair) = titles.windows(2).find(|pair| headers.is_header(&pair[0]) && has_time(&pair[1])) {
            bail!(several_tables(pair[0].line, table.header().line));
        }
        let title = |row: &Row| row.texts().collect::<Vec<_>>().join(" ");
        let in_title = titles.iter().find_map(|row| zones::stated_in_title(&title(row))).or_else(|| {
            let what = "WinCC's archive, whose times are UTC unless the query converted them,";
            (vendor == Some(Vendor::WinCcArchive)).then(|| StatedZone::Unclear(what.into()))
        });
        for time in times.iter_mut().filter(|time| time.zone.is_none()) {
            let in_units =
                units.as_ref().and_then(|row| time.all().find_map(|at| zones::stated_in(row.text(at))));
            time.zone = in_units.or_else(|| in_title.clone());
        }
        let asset = preferred_column(&columns, Role::Asset);
        let tag = preferred_column(&columns, Role::Tag).filter(|_| is_long_form);
        // A second column of names, such as InfluxDB's measurement beside its field, may tell series apart.
        for at in columns_with_role(&columns, |role| matches!(role, Role::Tag | Role::Asset)) {
            if ![tag, asset].contains(&Some(at)) {
                columns[at].role = Role::Source;
            }
        }
        let shape = match tag {
            Some(tag) => {
                ensure!(
                    asset.is_none() || headers.asset.is_none(),
                    "it names an asset in each row; leave out --asset"
                );
                Shape::Long(long_form(&columns, tag, units.as_ref())?)
            }
            None => Shape::Wide(wide_form(&columns, &times, units.as_ref())?),
        };
        match (&shape, headers.asset) {
            (Shape::Wide(tags), Some(asset)) if tags.is_empty() => bail!(
                "no column is a tag of {}: {}; map one with --column \"Header=tag\"",
                asset.id,
                table.header().described()
            ),
            (Shape::Wide(tags), None) if tags.is_empty() => bail!(
                "{}, and not time, asset_id, tag and value; for a file with a column for each tag, give --asset ID",
                table.header().described()
            ),
            _ => {}
        }
        let is_unknown = |at: &usize| columns[*at].role == Role::Unknown && columns[*at].tag.is_none();
        let is_empty = |at: &usize| cells(&sample, *at).next().is_none();
        let empty_in_sample = (0..columns.len()).filter(is_unknown).filter(is_empty).collect();
        let units_line = units.map(|row| row.line);
        let layout = Layout { columns, times, shape, asset, vendor, empty_in_sample, units_line };
        layout.check_rows_are_distinct(&sample)?;
        Ok(layout)
    }

    pub fn with_role(&self, role: Role) -> Vec<usize> {
        columns_with_role(&self.columns, |it| it == role)
    }

    /// The columns that say which series a row belongs to.
    pub fn series_columns(&self) -> Vec<usize> {
        let tag = if let Shape::Long(long) = &self.shape { Some(long.tag) } else { None };
        self.asset.into_iter().chain(tag).collect()
    }

    pub fn readings(&self) -> Vec<ColumnReading> {
        let mut read_as: HashMap<usize, String> = HashMap::default();
        let mut note = |at: Option<usize>, what: &str| read_as.extend(at.map(|at| (at, what.to_owned())));
        for time in &self.times {
            note(Some(time.date), if time.time_of_day.is_some() { "the date" } else { "the time" });
            note(time.time_of_day, "the time of day");
            note(time.milliseconds.or(time.wincc_time), "the milliseconds of the time");
            note(time.zone_column, "the zone of the time");
        }
        note(self.asset, "the asset");
        self.with_role(Role::Marker)
            .into_iter()
            .for_each(|at| note(Some(at), "the end of logging, where it is E"));
        match &self.shape {
            Shape::Long(long) => {
                note(Some(long.tag), "the tag");
                note(long.until, "the end of the value's hold");
                note(long.unit, "the unit, which must agree with the model");
                long.values.iter().for_each(|at| note(Some(*at), "the value"));
                long.qualities.iter().for_each(|at| note(Some(*at), "the quality"));
            }
            Shape::Wide(tags) => {
                for WideColumn { named: NamedTag { tag, .. }, value, time, qualities, unit } in tags {
                    note(*unit, "a unit, which must agree with the model");
                    let mut what = format!("{} {}", tag.asset_id, tag.name);
                    if self.times.len() > 1 {
                        what += &format!(", at the times in column {}", self.times[*time].date + 1);
                    }
                    for at in qualities {
                        what += &format!(", with the quality in column {}", at + 1);
                        note(Some(*at), "a quality");
                    }
                    note(Some(*value), &what);
                }
            }
        }
        let reading = |(at, column): (usize, &Column)| {
            let read_as = read_as.remove(&at).map(|what| match column.role {
                Role::Quality(Some(codes)) => format!("{what}, in {}", codes.describe()),
                _ => what,
            });
            ColumnReading { header: column.header.clone(), read_as }
        };
        self.columns.iter().enumerate().map(reading).collect()
    }

    /// Only the later of two rows for the same tag and time is stored. This fails if that happens to many rows and a
    /// skipped column tells them apart, because that column is then a part of their time or their tag.
    fn check_rows_are_distinct(&self, sample: &[Row]) -> Result<()> {
        let identity: Vec<_> =
            self.times.iter().flat_map(TimeColumns::all).chain(self.series_columns()).collect();
        let readings = self.readings();
        let is_skipped = |at: &usize| readings[*at].read_as.is_none() && !self.columns[*at].mapped;
        let (skipped, read): (Vec<_>, Vec<_>) = (0..self.columns.len()).partition(is_skipped);
        let (mut seen, mut clashes) = (HashMap::default(), Vec::new());
        for row in sample {
            let Some(earlier) = seen.insert(identity.iter().map(|at| row.text(*at)).collect::<Vec<_>>(), row)
            else {
                continue;
            };
            let differs = |at: &&usize| {
                row.text(**at) != earlier.text(**at)
                    && !row.text(**at).is_empty()
                    && !earlier.text(**at).is_empty()
            };
            clashes
                .extend(skipped.iter().find(differs).filter(|_| read.iter().any(|at| differs(&at))).copied());
        }
        match clashes.first() {
            Some(&at) if clashes.len() * 4 >= sample.len() => bail!(
                "many rows have the same time and tag with different values, and only the column {} tells them \
                 apart; map it to milliseconds or asset_id with --column, or let the last row of each count with {}",
                quoted(&self.columns[at].header),
                self.columns[at].option("ignore")
            ),
            _ => Ok(()),
        }
    }
}

/// The message for a file that has two different headers.
pub fn several_tables(first_line: u64, second_line: u64) -> String {
    format!(
        "lines {first_line} and {second_line} are headers with different columns; save each table as a file of its own"
    )
}

/// Loggers put a row of units under the header. It has no time, and no cell starts with a digit.
fn is_units_row(row: &Row) -> bool {
    let is_word = |cell: &str| !cell.starts_with(|c: char| c.is_ascii_digit()) || cell.starts_with("1/");
    row.texts().all(|cell| is_word(cell) && TimeShape::of(cell).is_none())
}

fn columns_with_role(columns: &[Column], is_wanted: impl Fn(Role) -> bool) -> Vec<usize> {
    (0..columns.len()).filter(|at| is_wanted(columns[*at].role)).collect()
}

/// Returns the column that the user mapped to a role, or else the one with the most usual header for that role.
fn preferred_column(columns: &[Column], role: Role) -> Option<usize> {
    let rank = |at: &usize| {
        let (by_header, rank) = roles::ranked_role(&roles::stem(&columns[*at].header));
        (!columns[*at].mapped, by_header != role, rank)
    };
    columns_with_role(columns, |it| it == role).into_iter().min_by_key(rank)
}

/// Returns the texts that may be a column's unit: the one in its header, and the one in the row of units.
fn header_units<'a>(
    columns: &'a [Column],
    at: usize,
    units: Option<&'a Row>,
) -> impl Iterator<Item = &'a str> {
    let below = units.map(|row| {
        let cell = row.text(at).trim_matches(['[', ']']);
        cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(cell)
    });
    unit_in_header(&columns[at].header).into_iter().chain(below)
}

/// Finds the columns of units in the wide form, by the value column that each describes. `Flow unit` describes `Flow`,
/// and `Unit` describes the value before it.
fn unit_columns(columns: &[Column]) -> HashMap<usize, usize> {
    let name = |at: usize| normalised(split_unit(&columns[at].header).0);
    let (values, others): (Vec<_>, Vec<_>) = columns_with_role(columns, |role| role == Role::Unknown)
        .into_iter()
        .partition(|at| columns[*at].tag.is_some());
    let by_name: HashMap<_, _> = values.into_iter().map(|at| (name(at), at)).collect();
    let owner = |at: usize| match &*roles::without_unit_word(&columns[at].header)? {
        "" => columns[..at].iter().rposition(|column| !matches!(column.role, Role::Quality(_))),
        rest => by_name.get(rest).copied(),
    };
    others.into_iter().filter_map(|at| Some((owner(at)?, at))).collect()
}

fn long_form(columns: &[Column], tag: usize, units: Option<&Row>) -> Result<Long> {
    let mut values = columns_with_role(columns, |role| role == Role::Value);
    if values.iter().any(|at| columns[*at].mapped) {
        values.retain(|at| columns[*at].mapped);
    }
    ensure!(
        values.iter().map(|at| normalised(&columns[*at].header)).collect::<HashSet<_>>().len()
            == values.len(),
        "it has several columns {}; put their rows below each other, or give each column its tag's name",
        quoted(&columns[values[0]].header)
    );
    let qualities = columns_with_role(columns, |role| matches!(role, Role::Quality(_)));
    let [until, unit] = [Role::Until, Role::Unit].map(|role| preferred_column(columns, role));
    let header_units =
        values.iter().flat_map(|at| header_units(columns, *at, units)).map(str::to_owned).collect();
    Ok(Long { tag, values, qualities, until, unit, header_units })
}

fn wide_form<'m>(
    columns: &[Column<'m>],
    times: &[TimeColumns],
    units: Option<&Row>,
) -> Result<Vec<WideColumn<'m>>> {
    let qualities = quality_owners(columns, times.len() > 1)?;
    let unit_columns = unit_columns(columns);
    let (mut tags, mut taken) = (Vec::new(), HashMap::default());
    for (value, column) in columns.iter().enumerate().filter(|(at, _)| *at != times[0].date) {
        let Some(named) = column.tag else { continue };
        if let Some(earlier) = taken.insert(named.tag.ix, &column.header) {
            bail!(
                "the columns {} and {} are both the tag {}; rename one",
                quoted(earlier),
                quoted(&column.header),
                named.tag.name
            );
        }
        header_units(columns, value, units)
            .try_for_each(|unit| check_unit(named.tag, unit))
            .map_err(|message| anyhow!(message))?;
        let own = [None, Some(value)].into_iter().filter_map(|owner| qualities.get(&owner)).flatten();
        let time = time_columns::for_value(value, times, columns)?;
        tags.push(WideColumn {
            named,
            value,
            time,
            qualities: own.copied().collect(),
            unit: unit_columns.get(&value).copied(),
        });
    }
    Ok(tags)
}

/// Groups the quality columns by the value column that they describe. Those under `None` describe the whole row.
fn quality_owners(columns: &[Column], has_own_times: bool) -> Result<HashMap<Option<usize>, Vec<usize>>> {
    let all = columns_with_role(columns, |role| matches!(role, Role::Quality(_)));
    let mut repeats: HashMap<String, usize> = HashMap::default();
    all.iter().for_each(|at| *repeats.entry(roles::stem(&columns[*at].header)).or_default() += 1);
    let mut owners: HashMap<_, Vec<_>> = HashMap::default();
    for at in all {
        let (column, stem) = (&columns[at], roles::stem(&columns[at].header));
        // The quality belongs to the column before it in `Flow,Quality,Level,Quality`, and in FactoryTalk View's
        // `Flow,Sts_00`.
        let follows_its_value = has_own_times || repeats[&stem] > 1 || stem == "sts";
        let owner = match column.owner {
            None if follows_its_value => {
                let before = columns[..at]
                    .iter()
                    .rposition(|it| !matches!(it.role, Role::Quality(_) | Role::Redundant));
                let value =
                    before.filter(|before| matches!(columns[*before].role, Role::Unknown | Role::Ignored));
                Some(value.ok_or_else(|| {
                    anyhow!(
                        "the quality in column {} does not follow a value; give it a header such as \"Flow quality\"",
                        at + 1
                    )
                })?)
            }
            owner => owner,
        };
        owners.entry(owner).or_default().push(at);
    }
    Ok(owners)
}
