//! Exports a model as an instrument list, which imports back to the same model.

use std::io::Write;

use anyhow::Result;
use tagbridge_model::Model;
use toml::Value;

use super::formats::{Column, HEADER, NAME_SEPARATORS};
use super::keys::{self, Key, Keys};
use crate::sheet::{CsvWriter, Field, write_workbook};

/// An instrument list. It has a row for each tag, and for each asset that has no tags.
pub struct InstrumentList(Vec<Vec<Field>>);

impl InstrumentList {
    pub fn of(model: &Model) -> InstrumentList {
        let mut plant = Some(keys::entries(&keys::of_calendar(model.calendar())));
        let mut rows = Vec::with_capacity(model.tags().len());
        for asset in model.assets() {
            let mut about = keys::of_asset(model, asset);
            let tags = model.tags_of(asset.ix);
            for tag in tags.iter().map(Some).chain(tags.is_empty().then_some(None)) {
                let (mut own, mut of_asset) =
                    (tag.map(|tag| keys::of_tag(model, tag)).unwrap_or_default(), about.clone());
                let range = own.remove(&Key::Range);
                let end = |end: usize| {
                    range
                        .as_ref()
                        .and_then(|range| keys::as_number(range.get(end)?))
                        .map_or(Field::Empty, Field::Number)
                };
                let text =
                    |text: Option<&str>| text.map_or(Field::Empty, |text| Field::Text(text.to_owned()));
                // The settings come last, and hold whatever no column before them took.
                let row = HEADER.map(|column| match column {
                    Column::Asset => text(Some(&asset.id)),
                    Column::Tag => text(tag.map(|tag| &*tag.name)),
                    Column::OfTag(Key::Kind) => text(
                        own.remove(&Key::Kind)
                            .as_ref()
                            .and_then(Value::as_str)
                            .or(tag.map(|tag| tag.kind.name())),
                    ),
                    Column::OfTag(key) => take(&mut own, key),
                    Column::OfAsset(key) => take(&mut of_asset, key),
                    Column::RangeLow => end(0),
                    Column::RangeHigh => end(1),
                    Column::TagSettings => settings(&own),
                    Column::AssetSettings => settings(&of_asset),
                    Column::PlantSettings => text(plant.take().as_deref()),
                    Column::Instrument
                    | Column::Address
                    | Column::Namespace
                    | Column::DataType
                    | Column::AnyType => Field::Empty,
                });
                rows.push(row.into());
                about.retain(|key, _| matches!(key, Key::Parent | Key::Name | Key::Type));
            }
        }
        InstrumentList(rows)
    }

    pub fn rows(&self) -> usize {
        self.0.len()
    }

    pub fn write_csv(&self, output: &mut dyn Write) -> Result<()> {
        // Without a byte-order mark, Excel reads UTF-8 as the computer's own code page.
        if self.0.iter().flatten().any(|field| matches!(field, Field::Text(text) if !text.is_ascii())) {
            output.write_all("\u{feff}".as_bytes())?;
        }
        let mut csv = CsvWriter::new(output, &HEADER.map(Column::name))?;
        self.0.iter().try_for_each(|row| csv.row(row))?;
        Ok(csv.finish()?)
    }

    pub fn write_workbook(&self, output: &mut dyn Write) -> Result<()> {
        Ok(output.write_all(&write_workbook("Instrument list", &HEADER.map(Column::name), &self.0)?)?)
    }
}

/// Removes a key and returns it as a cell, but only if the cell would read back as the same value.
fn take(keys: &mut Keys, key: Key) -> Field {
    let name = |value: &Value| {
        value
            .as_str()
            .filter(|name| !name.contains(NAME_SEPARATORS) && !name.contains(['"', '{', '}', '=']))
            .map(str::to_owned)
    };
    let listed = |parts: Option<Vec<String>>| parts.map(|parts| Field::Text(parts.join("; ")));
    let field = match (key, keys.get(&key)) {
        (_, None) => None,
        // A lone dash or `n/a` reads as an empty cell.
        (_, Some(Value::String(text))) => (text.contains(char::is_alphanumeric) || text == "%")
            .then(|| text.clone())
            .filter(|text| !text.eq_ignore_ascii_case("n/a"))
            .map(Field::Text),
        (Key::States, Some(Value::Table(states))) => listed(
            keys::in_order(states)
                .into_iter()
                .map(|(code, state)| Some(format!("{code}={}", name(state)?)))
                .collect(),
        ),
        (Key::Abnormal, Some(Value::Array(states))) => listed(states.iter().map(name).collect()),
        (_, Some(other)) => keys::as_number(other).map(Field::Number),
    };
    field.inspect(|_| drop(keys.remove(&key))).unwrap_or(Field::Empty)
}

fn settings(keys: &Keys) -> Field {
    let entries: Vec<_> =
        keys.iter().map(|(key, value)| format!("{key} = {}", keys::inline(value))).collect();
    if entries.is_empty() { Field::Empty } else { Field::Text(entries.join(", ")) }
}
