//! Reads one row of a history file as samples.

use foldhash::{HashMap, HashSet};
use tagbridge_core::series::{Quality, Sample, TagIx, Time};
use tagbridge_core::text::quoted;
use tagbridge_model::{Kind, Tag};

use super::headers::{Headers, Target};
use super::layout::{self, Layout, Long, Shape, WideColumn};
use super::names::{NamedTag, find_asset, no_such_tag};
use super::quality::{self, QualityReader};
use super::request::{Request, Values};
use super::roles::Role;
use super::times::TimeReader;
use super::values;
use super::vendors::StateCodes;
use crate::sheet::{NumberReader, Row, RowError, Table, normalised};

/// How many unknown names are remembered, so that a wrong file cannot fill the memory.
const MAX_UNKNOWN_NAMES: usize = 200_000;

/// A sample in engineering units.
#[derive(Debug, PartialEq)]
pub struct Entry<'m> {
    pub tag: &'m Tag,
    pub sample: Sample,
    /// When it stops holding, if the file says so.
    pub until: Option<Time>,
}

/// The content of one row. It is used only if the whole row can be read.
#[derive(Default)]
pub struct RowContent<'m> {
    pub entries: Vec<Entry<'m>>,
    /// The times at which the row shows that the logger was running.
    pub times: Vec<Time>,
    /// The time at which the row says that logging stopped.
    pub stop: Option<Time>,
    pub without_value: u64,
}

pub struct RowReader<'a> {
    headers: &'a Headers<'a>,
    layout: &'a Layout<'a>,
    request: &'a Request,
    pub times: Vec<TimeReader<'a>>,
    numbers: NumberReader<'a>,
    state_codes: StateCodes<'a>,
    /// There is one reader for each column, whether or not it holds a quality.
    qualities: Vec<QualityReader<'a>>,
    markers: Vec<usize>,
    /// Those of [`Layout::empty_in_sample`] that have been empty so far.
    empty_in_sample: Vec<usize>,
    source_columns: Vec<usize>,
    /// The cells of the source columns in each tag's first row.
    sources: HashMap<TagIx, Vec<String>>,
    /// A buffer for the row's asset, tag and unit cells, which are the key of `tags`.
    names: String,
    /// A cache of the tag for each name. It has `None` for a name whose rows the user asked to leave out.
    tags: HashMap<String, Result<Option<NamedTag<'a>>, String>>,
    /// The normalised `--column` names that have occurred in the tag column.
    pub mapped_names_met: HashSet<String>,
    pub content: RowContent<'a>,
}

impl<'a> RowReader<'a> {
    pub fn new(
        table: &'a Table,
        headers: &'a Headers<'a>,
        layout: &'a Layout<'a>,
        request: &'a Request,
    ) -> RowReader<'a> {
        let numeric = match &layout.shape {
            Shape::Long(long) => long.values.clone(),
            Shape::Wide(tags) => {
                tags.iter().filter(|it| it.named.tag.kind != Kind::Text).map(|it| it.value).collect()
            }
        };
        let quality = |at: usize| {
            let by_header = if let Role::Quality(codes) = layout.columns[at].role { codes } else { None };
            let is_only =
                || layout.columns.iter().filter(|it| matches!(it.role, Role::Quality(_))).count() == 1;
            QualityReader::new(
                table,
                at,
                request.quality_codes.filter(|_| by_header.is_none() || is_only()).or(by_header),
            )
        };
        let times =
            |columns| TimeReader::new(table, columns, layout.series_columns(), headers.model.zone(), request);
        RowReader {
            headers,
            layout,
            request,
            times: layout.times.iter().map(times).collect(),
            numbers: NumberReader::new(table, numeric),
            state_codes: StateCodes::new(table, layout.vendor),
            qualities: (0..layout.columns.len()).map(quality).collect(),
            markers: layout.with_role(Role::Marker),
            empty_in_sample: layout.empty_in_sample.clone(),
            source_columns: layout.with_role(Role::Source),
            sources: HashMap::default(),
            names: String::new(),
            tags: HashMap::default(),
            mapped_names_met: HashSet::default(),
            content: RowContent::default(),
        }
    }

    /// Reads a row into `content`. Without `explain`, the error for an unknown name has no message, because finding
    /// similar names is slow.
    #[inline]
    pub fn read(&mut self, row: &Row, explain: bool) -> Result<(), RowError> {
        self.content.entries.clear();
        self.content.times.clear();
        (self.content.stop, self.content.without_value) = (None, 0);
        if !self.empty_in_sample.is_empty() {
            self.check_late_filled_columns(row)?;
        }
        match &self.layout.shape {
            Shape::Long(long) => self.read_long(long, row, explain)?,
            Shape::Wide(tags) => self.read_wide(tags, row)?,
        }
        if self.markers.iter().any(|at| row.text(*at) == "E") {
            self.content.stop = self.content.times.first().map(|time| time.plus_millis(1));
        }
        Ok(())
    }

    /// A logger may leave its quality column empty for as long as the values are good.
    fn check_late_filled_columns(&mut self, row: &Row) -> Result<(), RowError> {
        let is_long_form = matches!(self.layout.shape, Shape::Long(_));
        let mut filled = self.empty_in_sample.extract_if(.., |at| !row.text(*at).is_empty());
        match filled.find(|at| quality::is_suggested_by_cells(std::iter::once(row.text(*at)), is_long_form)) {
            Some(at) => Err(RowError::Ambiguous(self.layout.columns[at].quality_error())),
            None => Ok(()),
        }
    }

    #[inline]
    fn read_long(&mut self, long: &Long, row: &Row, explain: bool) -> Result<(), RowError> {
        // WinCC writes its own events as rows of tags with these names.
        match row.cell(long.tag).text {
            "$RT_COUNT$" | "$RT_COUNT" => return Ok(()),
            "$RT_OFF$" | "$RT_DIS$" | "$RT_ERR$" => {
                self.content.stop = Some(self.times[0].read(row)?.plus_millis(1));
                return Ok(());
            }
            _ => {}
        }
        let time = self.times[0].read(row)?;
        self.content.times.push(time);
        let Some(named) = self.tag(long, row, explain)? else { return Ok(()) };
        if long.values.iter().chain(&long.qualities).all(|at| row.cell_count() <= *at) {
            return Err("it ends before its value".to_owned().into());
        }
        let until = long.until.map(|column| row.cell(column)).filter(|cell| !cell.text.is_empty());
        let until = until.map(|cell| self.times[0].in_cell(cell, row)).transpose()?;
        if until.is_some_and(|until| until <= time) {
            return Err("its until is not after its time".to_owned().into());
        }
        let is_filled = |at: &&usize| !matches!(row.cell(**at).text, "" | "NULL" | "null" | "\\N");
        let filled = long.values.iter().find(is_filled);
        let mut quality = self.quality(&long.qualities, row)?;
        // If there are several value columns and all are NULL, the row has no value. NULL is then not the value of a
        // text tag.
        if filled.is_none() && long.values.len() > 1 && quality != Quality::Bad {
            quality = Quality::Bad;
            self.content.without_value += 1;
        }
        self.add(named, row, *filled.unwrap_or(&long.values[0]), quality, time, until)
    }

    #[inline]
    fn read_wide(&mut self, tags: &[WideColumn<'a>], row: &Row) -> Result<(), RowError> {
        if let (Some(column), Some(asset)) = (self.layout.asset, self.headers.asset)
            && !row.text(column).is_empty()
            && normalised(row.text(column)) != normalised(&asset.id)
            && normalised(row.text(column)) != normalised(&asset.name)
        {
            return Err(
                format!("its asset is {}, and --asset is {}", quoted(row.text(column)), asset.id).into()
            );
        }
        let shared = if let [only] = &mut self.times[..] { Some(only.read(row)?) } else { None };
        self.content.times.extend(shared);
        for column in tags {
            let quality = self.quality(&column.qualities, row)?;
            // An empty cell is no sample: historians export each tag only where it changed. And where each
            // tag has its own times, the shorter series end in empty cells.
            let has_time = || shared.is_some() || !row.text(self.layout.times[column.time].date).is_empty();
            if row.cell(column.value).text.is_empty() && !(quality == Quality::Bad && has_time()) {
                continue;
            }
            let time = match shared {
                Some(time) => time,
                None => self.times[column.time].read(row).inspect(|time| self.content.times.push(*time))?,
            };
            if let Some(at) = column.unit {
                layout::check_unit(column.named.tag, row.text(at))?;
            }
            self.add(column.named, row, column.value, quality, time, None)?;
        }
        Ok(())
    }

    /// The worst quality in these columns.
    #[inline]
    fn quality(&mut self, columns: &[usize], row: &Row) -> Result<Quality, RowError> {
        columns.iter().try_fold(Quality::Good, |worst, at| {
            let quality = self.qualities[*at].read(row)?;
            Ok(if worst == Quality::Bad || quality == Quality::Good { worst } else { quality })
        })
    }

    #[inline]
    fn add(
        &mut self,
        NamedTag { tag, by_node }: NamedTag<'a>,
        row: &Row,
        column: usize,
        mut quality: Quality,
        time: Time,
        until: Option<Time>,
    ) -> Result<(), RowError> {
        if !self.source_columns.is_empty() {
            self.check_source(tag, row)?;
        }
        let mut value = None;
        if quality != Quality::Bad {
            value = values::value(tag, row, column, &mut self.numbers)?;
            if tag.kind == Kind::State {
                value = value.map(|value| self.state_codes.decoded(tag, row, value));
            }
            if value.is_none() {
                quality = Quality::Bad;
                self.content.without_value += 1;
            }
        }
        match (&tag.scale, self.request.values) {
            (Some(scale), Some(Values::Raw)) => value = value.map(|raw| scale.apply(&raw)),
            (Some(_), None) if by_node => {
                return Err(RowError::Ambiguous(format!(
                    "the file names {} {} by its node, and the model scales that node's values; give --values raw \
                     if the file has the server's values, or --values scaled if it has engineering units",
                    tag.asset_id, tag.name
                )));
            }
            _ => {}
        }
        self.content.entries.push(Entry {
            tag,
            sample: Sample { time, value, status: quality.into() },
            until,
        });
        Ok(())
    }

    /// Two devices may both have a `flow`, and their rows must not become one series.
    fn check_source(&mut self, tag: &Tag, row: &Row) -> Result<(), RowError> {
        let cells = || self.source_columns.iter().map(|at| row.text(*at).to_owned()).collect();
        let first = self.sources.entry(tag.ix).or_insert_with(cells);
        let Some((at, earlier)) =
            self.source_columns.iter().zip(&*first).find(|(at, earlier)| row.text(**at) != *earlier)
        else {
            return Ok(());
        };
        let column = &self.layout.columns[*at];
        Err(RowError::Ambiguous(format!(
            "{} {} would get the rows of two series, with {} and {} in the column {}; export one series, or if \
             they are one, give {}",
            tag.asset_id,
            tag.name,
            quoted(earlier),
            quoted(row.text(*at)),
            quoted(&column.header),
            column.option("ignore")
        )))
    }

    #[inline]
    fn tag(&mut self, long: &Long, row: &Row, explain: bool) -> Result<Option<NamedTag<'a>>, String> {
        let cell = |column: Option<usize>| column.map_or("", |column| row.text(column));
        let (id, name, unit) = (cell(self.layout.asset), row.text(long.tag), cell(long.unit));
        self.names.clear();
        self.names.extend([id, "\0", name, "\0", unit]);
        if let Some(known) = self.tags.get(&self.names) {
            return known.clone();
        }
        let found = self.look_up(id, name, explain).and_then(|found| {
            let Some(NamedTag { tag, .. }) = found else { return Ok(None) };
            if tag.formula().is_some() {
                return Err(format!(
                    "{} {} is calculated by a formula and stores nothing; leave it out of the file",
                    tag.asset_id, tag.name
                ));
            }
            let mut units = long.header_units.iter().map(String::as_str).chain([unit]);
            units.try_for_each(|unit| layout::check_unit(tag, unit)).map(|()| found)
        });
        if self.tags.len() < self.headers.model.tags().len() + MAX_UNKNOWN_NAMES {
            self.tags.insert(self.names.clone(), found.clone());
        }
        found
    }

    fn look_up(&mut self, id: &str, name: &str, explain: bool) -> Result<Option<NamedTag<'a>>, String> {
        let model = self.headers.model;
        let asset = match self.layout.asset {
            Some(_) if !explain => Some(model.find_asset(id).ok_or_else(String::new)?),
            Some(_) => Some(find_asset(model, id)?),
            None => self.headers.asset,
        };
        if let Some((_, target @ (Target::Tag(_) | Target::Role(Role::Ignored)))) =
            self.headers.mapped.get(&normalised(name))
        {
            self.mapped_names_met.insert(normalised(name));
            let Target::Tag(tag) = *target else { return Ok(None) };
            return match asset.filter(|asset| self.layout.asset.is_some() && asset.ix != tag.asset) {
                Some(asset) => {
                    Err(format!("its asset is {}, and --column gives its tag to {}", asset.id, tag.asset_id))
                }
                None => Ok(Some(NamedTag { tag, by_node: false })),
            };
        }
        match (self.headers.names.find(name, asset)?, asset) {
            (Some(named), _) => Ok(Some(named)),
            _ if !explain => Err(String::new()),
            (None, Some(asset)) => Err(no_such_tag(model, asset, name)),
            (None, None) => Err(format!(
                "no tag has the node {}; say whose tag it is with --asset ID, or give --column {}",
                quoted(name),
                quoted(&format!("{name}=ASSET.TAG"))
            )),
        }
    }
}
