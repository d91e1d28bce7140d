//! An instrument list: a row for each tag, as CSV or a workbook.

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use tagbridge_core::text::quoted;
use tagbridge_model::{Identifier, id_key, is_asset_id};
use toml::Value;

use super::columns::{Column, HeaderNames, ListLayout};
use super::list_cells::RowCells;
use super::list_hierarchy::{self, Hierarchy, Level};
use super::options::ImportOptions;
use super::{list_header, table_rows, tia};
use crate::sheet::{NumberReader, Row, RowError, Table, normalised};
use crate::tag_models::keys::{self, Key, Keys};
use crate::tag_models::names::{clean_name, place_name};
use crate::tag_models::notes::Topic;
use crate::tag_models::outline::{ListedRow, Outline, Point, ValueType, kind_of_type};

pub fn read(
    table: &Table,
    headers: &HeaderNames,
    file: &str,
    options: &ImportOptions,
    outline: &mut Outline,
) -> Result<()> {
    let header = &list_header::header(table, headers)?;
    let mut layout = headers.layout(header)?;
    let meant = meaning_of_type(table, &layout)?;
    layout.reassign(Column::AnyType, meant, header);
    if signal_column_has_wiring(table, header, &layout)? {
        layout.reassign(Column::Tag, None, header);
    }
    let is_bare_unit =
        |at: &usize| normalised(header.text(*at)) == "unit" && !headers.is_mapped(header.text(*at));
    if layout.place(Column::OfTag(Key::Unit)).filter(is_bare_unit).is_some()
        && list_hierarchy::has_process_units(table, header, &layout)?
    {
        layout.read_unit_as_level(header);
        let message =
            "the column Unit names process units; if it has engineering units, give --column Unit=unit";
        outline.notes.add(Topic::Note, message, file);
    }
    table.require_results(|at| layout.reads(at))?;
    for header in &layout.unread {
        let reason = "unknown columns; to read one, give --column \"Header=unit\" or the like";
        outline.notes.left_out(reason, header);
    }
    outline.columns.extend(layout.keys().chain(layout.place(Column::OfAsset(Key::Type)).map(|_| Key::Type)));

    let amounts = Key::LEVELS
        .into_iter()
        .chain([Key::Deadband])
        .map(Column::OfTag)
        .chain([Column::RangeLow, Column::RangeHigh]);
    let numbers = NumberReader::new(table, amounts.filter_map(|column| layout.place(column)).collect());
    let mut reader = Reader {
        outline,
        file,
        numbers,
        hierarchy: Hierarchy::of(table, header, &layout)?,
        quotes_names: tia::is_table(header),
        headings: Vec::new(),
        heading_above: None,
        asset_above: None,
        seen: HashMap::default(),
        parents: Vec::new(),
        spellings: HashMap::default(),
    };
    let (rows, bad_rows) =
        table_rows::read(table, header, |row| reader.row(&RowCells { layout: &layout, header, row }))?;
    ensure!(rows > 0, "it has no rows below the header in line {}", header.line);
    // A parent needs no row of its own.
    for parent in reader.parents {
        reader.outline.listed_asset(&parent);
    }
    let assets: HashSet<_> = reader.outline.folders.iter().map(|folder| id_key(&folder.name)).collect();
    for (words, line) in
        reader.headings.iter().filter(|(words, _)| !assets.contains(&id_key(&clean_name(words))))
    {
        let subject = format!("{} ({file}, line {line})", quoted(words));
        reader.outline.notes.left_out("headings and footers", subject);
    }
    table_rows::report_bad_rows(bad_rows, file, options, outline)
}

/// Returns whether the column `Signal` says how an instrument is wired, such as `4-20 mA`. Otherwise it names what is
/// measured.
fn signal_column_has_wiring(table: &Table, header: &Row, layout: &ListLayout) -> Result<bool> {
    let signal = layout.place(Column::Tag).filter(|at| normalised(header.text(*at)) == "signal");
    let Some(at) = signal.filter(|_| layout.place(Column::Instrument).is_some()) else { return Ok(false) };
    let wiring = table.find_map(|row| {
        let word = normalised(row.text(at));
        ["420ma", "020ma", "010v", "24vdc"].into_iter().find(|kind| word.starts_with(kind))
    })?;
    Ok(wiring.is_some())
}

/// Decides whether a column `Type` holds data types or each asset's type. Returns `None` if it holds something else.
fn meaning_of_type(table: &Table, layout: &ListLayout) -> Result<Option<Column>> {
    if layout.place(Column::AnyType).is_none() {
        return Ok(None);
    }
    let (mut data_types, mut one_for_each_asset) = (true, layout.place(Column::Asset).is_some());
    let mut of_asset = HashMap::default();
    table.for_each_row(|row| {
        let cells = RowCells { layout, header: table.header(), row };
        if let Some(word) = cells.text(Column::AnyType) {
            data_types &= kind_of_type(word).is_some();
            let first =
                of_asset.entry(cells.text(Column::Asset).map(id_key)).or_insert_with(|| normalised(word));
            one_for_each_asset &= *first == normalised(word);
        }
    })?;
    Ok(data_types.then_some(Column::DataType).or(one_for_each_asset.then_some(Column::OfAsset(Key::Type))))
}

struct Reader<'a> {
    outline: &'a mut Outline,
    file: &'a str,
    numbers: NumberReader<'a>,
    hierarchy: Hierarchy,
    /// The list comes from a TIA Portal tag table, and a Siemens node id has each name in quotes.
    quotes_names: bool,
    /// The asset of the row above, for cells that were merged down a column.
    asset_above: Option<usize>,
    /// The line and point of each asset's tags.
    seen: HashMap<(Option<usize>, String), (u64, usize)>,
    parents: Vec<String>,
    /// The first spelling of each asset's name, by the key of its [`place_name`].
    spellings: HashMap<String, String>,
    /// The rows that have only a few words in one cell, with their lines. Such a heading becomes an asset if a tag
    /// below it names no asset.
    headings: Vec<(String, u64)>,
    /// The last heading in the assets' column, until a row names an asset.
    heading_above: Option<String>,
}

fn checked_id(cell: &str) -> Result<String, RowError> {
    let id = clean_name(cell);
    if is_asset_id(&id) {
        Ok(id)
    } else {
        Err(format!("{} cannot be an asset id: use 1 to 64 printable characters", quoted(cell)).into())
    }
}

impl Reader<'_> {
    fn row(&mut self, cells: &RowCells) -> Result<(), RowError> {
        let calendar = cells.settings(Column::PlantSettings)?;
        if !calendar.is_empty() {
            self.outline.calendar = Some(calendar);
        }
        let origin = format!("{}, line {}", self.file, cells.row.line);
        let has_moved = self.hierarchy.advance(cells);
        let about = [Column::Asset, Column::Tag, Column::Instrument, Column::OfTag(Key::Node)];
        let has_no_numbers = || cells.row.texts().all(|text| !text.starts_with(|c: char| c.is_ascii_digit()));
        if self.seen.is_empty()
            && about.iter().all(|column| cells.text(*column).is_none())
            && has_no_numbers()
        {
            self.outline.notes.left_out("a second row of the header", origin);
            return Ok(());
        }
        if let Some(words) = cells.heading() {
            self.headings.push((words.to_owned(), cells.row.line));
            self.heading_above = cells.text(Column::Asset).map(str::to_owned).or(self.heading_above.take());
            return Ok(());
        }
        let mut keys = cells.tag_keys(&mut self.numbers)?;
        let texts = [Column::OfTag(Key::Node), Column::Address, Column::Instrument, Column::Tag]
            .map(|column| cells.exact(column));
        let reference = |text: &str| {
            if self.quotes_names && !text.contains('"') { format!("\"{text}\"") } else { text.to_owned() }
        };
        let references: Vec<_> = texts.iter().flatten().map(|text| reference(text)).collect();
        let from_node = || match cells.node()?.identifier {
            Identifier::Text(text) => text.rsplit(['.', '/', ':']).next().map(str::to_owned),
            other => Some(other.to_string()),
        };
        let [_, _, instrument, tag] = &texts;
        let stated_name = tag.as_deref().or(instrument.as_deref()).map(clean_name);
        let Some(name) = stated_name.or_else(from_node).or_else(|| references.first().cloned()) else {
            // A row without a tag is about its asset.
            let about_asset: Keys = keys.remove_entry(&Key::Description).into_iter().collect();
            keys.remove(&Key::Server);
            return match (keys.keys().next(), cells.text(Column::Asset)) {
                (Some(key), _) => Err(format!("it has a {key} but no tag").into()),
                (None, Some(id)) => self.asset(id, about_asset, cells).map(drop),
                (None, None) if about_asset.is_empty() => Ok(()),
                (None, None) => Err("it has a description but no tag".to_owned().into()),
            };
        };
        if cells.has_curly_quotes() {
            let message = "curly quotes were taken off a node, or made straight within it";
            self.outline.notes.add(Topic::Note, message, &origin);
        }
        if cells.text(Column::Asset).is_none()
            && let Some(words) = self.heading_above.take()
        {
            self.asset(&words, Keys::new(), cells)?;
        }
        let folder = match cells.text(Column::Asset) {
            Some("\"" | "〃" | "”") if self.asset_above.is_some() => self.asset_above,
            Some(id) => Some(self.asset(id, Keys::new(), cells)?),
            // With no asset, a tag belongs to the lowest level, such as its line.
            None if has_moved || cells.layout.place(Column::Asset).is_none() => {
                self.asset_above = self.add_levels(&self.hierarchy.chain(None))?;
                self.asset_above
            }
            None => self.asset_above.inspect(|_| {
                self.outline.notes.add(Topic::Note, "no asset, so that of the row above was taken", &origin)
            }),
        };
        if let Some((line, earlier)) = self.seen.get(&(folder, id_key(&name))) {
            if self.outline.points[*earlier].keys != keys {
                let name = quoted(&name);
                return Err(format!("the tag {name} is in line {line} already, with other values").into());
            }
            self.outline.notes.left_out("rows that repeat an earlier one", origin);
            return Ok(());
        }
        self.seen.insert((folder, id_key(&name)), (cells.row.line, self.outline.points.len()));
        let listed = ListedRow { origin, references, states_its_kind: cells.stated_kind()?.is_some() };
        let value_type = cells.text(Column::DataType).map_or(ValueType::Unknown, ValueType::of);
        self.outline.points.push(Point {
            folder,
            name,
            keys,
            listed: Some(listed),
            value_type,
            ..Point::default()
        });
        Ok(())
    }

    /// Adds the assets of a chain, each below the one before, and returns the last.
    fn add_levels(&mut self, chain: &[Level]) -> Result<Option<usize>, RowError> {
        let (mut folder, mut parent) = (None, None::<&str>);
        for Level { id, name } in chain {
            let keys = [
                (Key::Parent, parent.map(Into::into)),
                (Key::Name, (id != name).then(|| name.as_str().into())),
            ];
            let added = self.outline.listed_asset(&checked_id(id)?);
            for (key, value) in keys::collect(keys) {
                self.outline.folders[added].keys.entry(key).or_insert(value);
            }
            (folder, parent) = (Some(added), Some(id.as_str()));
        }
        Ok(folder)
    }

    fn first_spelling(&mut self, name: &str) -> String {
        self.spellings.entry(id_key(&place_name(name))).or_insert_with(|| name.to_owned()).clone()
    }

    fn asset(&mut self, name: &str, mut keys: Keys, cells: &RowCells) -> Result<usize, RowError> {
        self.heading_above = None;
        let name = self.first_spelling(name);
        let stated_parent = cells.text(Column::OfAsset(Key::Parent)).map(|name| self.first_spelling(name));
        let mut levels = self.hierarchy.chain(Some(&name));
        let own = levels.pop().unwrap_or(Level { id: String::new(), name: String::new() });
        let id = checked_id(&own.id)?;
        self.add_levels(&levels)?;
        if own.id != own.name && !self.outline.is_listed(&id) {
            let message = "names that the list uses in several places; each place has an asset of its own";
            self.outline.notes.add(Topic::Note, message, &id);
            keys.insert(Key::Name, own.name.into());
        }
        let parent = stated_parent
            .as_deref()
            .or(levels.last().map(|level| level.id.as_str()))
            .map(checked_id)
            .transpose()?
            .filter(|parent| id_key(parent) != id_key(&id));
        keys.extend(cells.keys_in(Column::AssetSettings)?);
        keys.extend(keys::collect(
            [Key::Name, Key::Type, Key::Description]
                .map(|key| (key, cells.text(Column::OfAsset(key)).map(Value::from))),
        ));
        keys.extend(parent.as_deref().map(|parent| (Key::Parent, parent.into())));
        let folder = self.outline.listed_asset(&id);
        self.asset_above = Some(folder);
        let known = &mut self.outline.folders[folder].keys;
        self.parents.extend(parent.filter(|_| !known.contains_key(&Key::Parent)));
        for (key, value) in keys {
            let same = |first: &Value| match (first.as_str(), value.as_str()) {
                (Some(a), Some(b)) => id_key(&clean_name(a)) == id_key(&clean_name(b)),
                _ => *first == value,
            };
            if let Some(first) = known.get(&key).filter(|first| !same(first)) {
                let (value, first) = (keys::inline(&value), keys::inline(first));
                return Err(format!("{id} has the {key} {value} here, and {first} above").into());
            }
            known.entry(key).or_insert(value);
        }
        Ok(folder)
    }
}
