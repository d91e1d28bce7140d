//! The settings of a tag or an asset, as a flat map from keys to TOML values.
//!
//! Importing, merging, exporting and comparing all work on this one form.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tagbridge_core::text::is_invisible;
use tagbridge_model::toml_value::list;
pub use tagbridge_model::toml_value::{duration, number, pair, states, table};
use tagbridge_model::{Asset, Calendar, Kind, LIMIT_KEYS, Model, Published, TAG_KEYS, Tag};
use toml::{Table, Value};
use toml_writer::{ToTomlKey, ToTomlValue, TomlKeyBuilder, TomlStringBuilder};

/// The keys, in the order in which they are written to a model file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Type,
    Parent,
    Name,
    Node,
    Path,
    Formula,
    Server,
    Field,
    Index,
    Bit,
    Decode,
    Kind,
    Unit,
    Description,
    Aliases,
    Properties,
    Documents,
    Measures,
    Oee,
    Range,
    Scale,
    States,
    Abnormal,
    Stops,
    ReasonTag,
    WrapsAt,
    Integrate,
    Sampling,
    MinChange,
    StaleAfter,
    RenamedFrom,
    // From here on they are written inside `limits`.
    LowLow,
    Low,
    High,
    HighHigh,
    Delay,
    Deadband,
    OnlyWhile,
}

pub type Keys = BTreeMap<Key, Value>;

impl Key {
    pub const LEVELS: [Key; 4] = [Key::LowLow, Key::Low, Key::High, Key::HighHigh];

    pub fn is_limit(self) -> bool {
        self >= Key::LowLow
    }

    /// Whether a tag of that kind may have this key.
    pub fn applies_to(self, kind: Kind) -> bool {
        match self {
            Key::States | Key::Abnormal | Key::Stops | Key::ReasonTag => kind == Kind::State,
            Key::WrapsAt => kind == Kind::Counter,
            Key::Integrate => kind == Kind::Analog,
            Key::Unit | Key::Range | Key::Scale | Key::MinChange => kind.is_numeric(),
            _ => !self.is_limit() || kind.is_numeric(),
        }
    }

    pub fn named(name: &str) -> Option<Key> {
        Key::deserialize(serde::de::value::StrDeserializer::<serde::de::value::Error>::new(name)).ok()
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub fn text(keys: &Keys, key: Key) -> Option<&str> {
    keys.get(&key)?.as_str()
}

/// A tag's node or path, with the key that it is under.
pub fn address(keys: &Keys) -> Option<(Key, &str)> {
    [Key::Node, Key::Path].into_iter().find_map(|key| Some((key, text(keys, key)?)))
}

pub fn as_number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|n| n as f64))
}

/// Returns a range as TOML, or `None` unless it is finite and its low end is below its high end.
pub fn range([low, high]: [f64; 2]) -> Option<Value> {
    (low < high && (high - low).is_finite()).then(|| pair([low, high]))
}

/// Collects the entries that have a value. Blank text is dropped, and so is the kind `analog`, which is the default.
pub fn collect(entries: impl IntoIterator<Item = (Key, Option<Value>)>) -> Keys {
    let is_worth_writing = |key: Key, value: &Value| {
        value
            .as_str()
            .is_none_or(|text| !text.trim().is_empty() && (key, text) != (Key::Kind, Kind::Analog.name()))
    };
    entries
        .into_iter()
        .filter_map(|(key, value)| Some((key, value.filter(|value| is_worth_writing(key, value))?)))
        .collect()
}

/// Whether any of the four alarm levels is set.
pub fn has_levels(keys: &Keys) -> bool {
    Key::LEVELS.iter().any(|level| keys.contains_key(level))
}

pub fn kind(keys: &Keys) -> Kind {
    Kind::ALL.into_iter().find(|kind| text(keys, Key::Kind) == Some(kind.name())).unwrap_or_default()
}

/// Returns the kind, with the unit, range and states that a server or an export gives, as far as they apply to that
/// kind.
pub fn published(kind: Kind, Published { unit, range: span, states: names }: &Published) -> Keys {
    collect([
        (Key::Kind, Some(kind.name().into())),
        (Key::Unit, unit.as_ref().filter(|_| kind.is_numeric()).map(|unit| unit.as_str().into())),
        (Key::Range, span.filter(|_| kind.is_numeric()).and_then(range)),
        (
            Key::States,
            states(names.iter().map(|(code, name)| (*code, name.as_str()))).filter(|_| kind == Kind::State),
        ),
    ])
}

pub fn of_asset(model: &Model, asset: &Asset) -> Keys {
    let properties: Table =
        asset.properties.iter().map(|(name, value)| (name.to_string(), (**value).into())).collect();
    let measures: Table =
        asset.measures.iter().map(|(name, formula)| (name.to_string(), (**formula).into())).collect();
    let oee = asset.oee.as_ref().map(|oee| {
        table([
            ("planned", oee.planned.as_deref().map(Value::from)),
            ("running", Some((*oee.running).into())),
            ("good", Some((*oee.good).into())),
            ("rejects", oee.rejects.as_deref().map(Value::from)),
            ("ideal_per_hour", Some((*oee.ideal_per_hour).into())),
        ])
    });
    collect([
        (Key::Measures, (!measures.is_empty()).then_some(Value::Table(measures))),
        (Key::Oee, oee),
        (Key::Type, asset.type_name.as_deref().map(Value::from)),
        (Key::Parent, asset.parent.map(|parent| (*model.asset(parent).id).into())),
        (Key::Name, (asset.name != asset.id).then(|| (*asset.name).into())),
        (Key::Description, asset.description.as_deref().map(Value::from)),
        (Key::Aliases, list(&asset.aliases)),
        (Key::Properties, (!properties.is_empty()).then_some(Value::Table(properties))),
        (Key::Documents, list(&asset.documents)),
        (Key::RenamedFrom, list(&asset.renamed_from)),
    ])
}

pub fn of_tag(model: &Model, tag: &Tag) -> Keys {
    collect(TAG_KEYS.iter().chain(LIMIT_KEYS).filter_map(|key| {
        let value = (key.write)(model, tag)?;
        Some((Key::named(key.name)?, Some(value)))
    }))
}

/// The top-level keys of a model.
pub fn of_calendar(calendar: &Calendar) -> Table {
    const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
    let clock = |time: jiff::civil::Time| {
        Value::from(time.strftime(if time.second() == 0 { "%H:%M" } else { "%T" }).to_string())
    };
    let shifts = calendar.shifts.iter().map(|shift| {
        let days: Vec<_> =
            DAYS.into_iter().zip(shift.days).filter_map(|(day, works)| works.then_some(day)).collect();
        let days = list(&days).filter(|_| days.len() < DAYS.len());
        (
            shift.name.to_string(),
            table([("start", Some(clock(shift.start))), ("end", Some(clock(shift.end))), ("days", days)]),
        )
    });
    let day_starts =
        (calendar.day_starts != jiff::civil::Time::midnight()).then(|| clock(calendar.day_starts));
    let shifts = (!calendar.shifts.is_empty()).then(|| Value::Table(shifts.collect()));
    let entries =
        [("timezone", Some(calendar.zone_name().into())), ("day_starts", day_starts), ("shifts", shifts)];
    entries.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

/// A TOML string on one line. Invisible characters are escaped too, so that a reviewer sees them.
pub fn basic_string(text: &str) -> String {
    let visible = |c: char| if is_invisible(c) { format!("\\U{:08X}", u32::from(c)) } else { c.to_string() };
    let quoted = TomlStringBuilder::new(text).as_basic().to_toml_value();
    if quoted.contains(is_invisible) { quoted.chars().map(visible).collect() } else { quoted }
}

/// Formats a TOML string in single quotes if it can, because node ids often contain double quotes.
pub fn literal_string(text: &str) -> String {
    let literal = TomlStringBuilder::new(text).as_literal().filter(|_| !text.contains(is_invisible));
    literal.map_or_else(|| basic_string(text), |literal| literal.to_toml_value())
}

/// A name as a TOML key.
pub fn toml_key(name: &str) -> String {
    TomlKeyBuilder::new(name).as_unquoted().map_or_else(|| basic_string(name), |key| key.to_toml_key())
}

/// A table's entries, with state codes in numeric order and the keys of small tables in their usual order.
pub fn in_order(table: &Table) -> Vec<(&String, &Value)> {
    const FIRST: [&str; 10] =
        ["timezone", "asset", "tag", "start", "end", "per", "planned", "running", "good", "rejects"];
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(name, value)| {
        let start = value.get("start").and_then(Value::as_str);
        (
            name.parse::<i64>().ok(),
            FIRST.iter().position(|first| first == name).unwrap_or(FIRST.len()),
            start,
            *name,
        )
    });
    entries
}

/// Formats a table's entries without braces, as in `a = 1, b = 2`.
pub fn entries(table: &Table) -> String {
    in_order(table)
        .iter()
        .map(|(name, value)| format!("{} = {}", toml_key(name), inline(value)))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn inline(value: &Value) -> String {
    match value {
        Value::String(text) if text.contains(" == \"") => literal_string(text),
        Value::String(text) => basic_string(text),
        Value::Float(x) => format!("{x:?}"),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Table(table) => format!("{{ {} }}", entries(table)),
        other => other.to_string(),
    }
}

/// Formats a key's value as a model file has it.
pub fn format_value(key: Key, value: &Value) -> String {
    match (key, value) {
        (Key::Node | Key::Formula, Value::String(text)) => literal_string(text),
        // 2^64 is held as text, because it is too large for the TOML library's integers.
        (Key::WrapsAt, Value::String(count)) if count.bytes().all(|byte| byte.is_ascii_digit()) => {
            count.clone()
        }
        _ => inline(value),
    }
}

/// Flattens a tag's or an asset's table. The error is a key that models do not have.
pub fn of_table(table: Table) -> Result<Keys, String> {
    let mut keys = Keys::new();
    for (name, value) in table {
        match (name.as_str(), value) {
            ("limits", Value::Table(limits)) => keys.extend(of_table(limits)?),
            (_, Value::Float(x)) => drop(keys.insert(Key::named(&name).ok_or(name)?, number(x))),
            (_, value) => drop(keys.insert(Key::named(&name).ok_or(name)?, value)),
        }
    }
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_of_a_tag_has_a_place_in_the_written_order() {
        for (keys, is_limit) in [(TAG_KEYS, false), (LIMIT_KEYS, true)] {
            for key in keys {
                assert_eq!(Key::named(key.name).map(Key::is_limit), Some(is_limit), "{}", key.name);
            }
        }
    }
}
