//! What the cells of one row of an instrument list say about its tag.

use std::borrow::Cow;

use foldhash::HashSet;
use tagbridge_core::text::quoted;
use tagbridge_model::toml_file::parse_duration;
use tagbridge_model::{Kind, Node, Unit};
use toml::Value;

use super::columns::{Column, ListLayout};
use super::curly_quotes;
use crate::sheet::{
    Cell, NumberReader, Row, RowError, is_same_unit, is_unit, normalised, split_unit, unit_in_header,
    units_conflict,
};
use crate::tag_models::keys::{self, Key, Keys};
use crate::tag_models::outline::kind_of_type;

pub struct RowCells<'a> {
    pub layout: &'a ListLayout,
    pub header: &'a Row,
    pub row: &'a Row,
}

/// The columns that a node id is made from.
const NODE_COLUMNS: [Column; 3] = [Column::OfTag(Key::Node), Column::Address, Column::Namespace];

fn bad<T>(message: String) -> Result<T, RowError> {
    Err(RowError::Bad(message))
}

impl<'a> RowCells<'a> {
    /// Returns `None` for an empty cell, and for a dash or `n/a`.
    pub fn text(&self, column: Column) -> Option<&'a str> {
        let at = self.layout.place(column)?;
        let (text, typed) = (self.row.text(at), self.row.cell(at).text);
        let is_dash = matches!(typed, "-" | "--" | "---" | "–" | "—") || typed.eq_ignore_ascii_case("n/a");
        let is_none = column.is_quantity()
            && ["na", "n.a.", "none"].iter().any(|word| typed.eq_ignore_ascii_case(word));
        (!text.is_empty() && !is_dash && !is_none).then_some(text)
    }

    /// A cell whose text must match the server's exactly.
    pub fn exact(&self, column: Column) -> Option<Cow<'a, str>> {
        self.text(column).map(curly_quotes::straighten).filter(|text| !text.is_empty())
    }

    pub fn has_curly_quotes(&self) -> bool {
        NODE_COLUMNS.into_iter().any(|column| self.exact(column).as_deref() != self.text(column))
    }

    /// The words of a row that has nothing else, such as `Pump station 1` or `Checked by J. Smith`.
    pub fn heading(&self) -> Option<&'a str> {
        let has = |column| self.layout.place(column).is_some();
        // Two kinds of such rows are not headings. `model export` writes one for an asset with no tags, and a list
        // without nodes may have one for a tag.
        let words = match self.text(Column::Asset) {
            Some(words) => Some(words).filter(|_| !has(Column::AssetSettings)),
            None => self
                .text(Column::Instrument)
                .or(self.text(Column::Tag))
                .filter(|_| has(Column::OfTag(Key::Node))),
        };
        words.filter(|words| {
            words.contains(' ') && self.row.texts().filter(|text| !text.is_empty()).count() == 1
        })
    }

    /// A cell of `key = value, …`.
    pub fn settings(&self, column: Column) -> Result<toml::Table, RowError> {
        let Some(text) = self.text(column) else { return Ok(toml::Table::new()) };
        match format!("{{ {text} }}").parse::<Value>() {
            Ok(Value::Table(table)) => Ok(table),
            _ => bad(format!(
                "{} is {}, which is not TOML like key = \"value\", other = 1",
                column.name(),
                quoted(text)
            )),
        }
    }

    pub fn keys_in(&self, column: Column) -> Result<Keys, RowError> {
        keys::of_table(self.settings(column)?)
            .or_else(|name| bad(format!("{} has the unknown key {}", column.name(), quoted(&name))))
    }

    /// The kind that the row states explicitly.
    pub fn stated_kind(&self) -> Result<Option<Kind>, RowError> {
        let read = |word| {
            kind_of_type(word)
                .ok_or_else(|| format!("the kind {} is not analog, state, counter or text", quoted(word)))
        };
        Ok(self.text(Column::OfTag(Key::Kind)).map(read).transpose()?)
    }

    pub fn tag_keys(&self, numbers: &mut NumberReader) -> Result<Keys, RowError> {
        let own = |key| self.text(Column::OfTag(key));
        let mut quantities =
            QuantityReader { numbers, unit: own(Key::Unit).map(Unit::new), cell_had_unit: false };
        let mut entries = vec![(Key::Range, self.range(&mut quantities)?)];
        for key in Key::LEVELS.into_iter().chain([Key::Deadband, Key::WrapsAt]) {
            entries.push((key, self.quantity(Column::OfTag(key), &mut quantities)?.map(keys::number)));
        }
        for key in [Key::Delay, Key::Sampling] {
            entries.push((key, self.duration(key, quantities.numbers)?));
        }
        let states = own(Key::States).map(states).transpose()?.flatten();
        let abnormal = own(Key::Abnormal).map(|names| Value::Array(parts(names).map(Value::from).collect()));
        let is_state = (states.is_some() || abnormal.is_some()).then_some(Kind::State);
        let is_counter = own(Key::WrapsAt).map(|_| Kind::Counter);
        let by_type = self.text(Column::DataType).and_then(kind_of_type);
        let kind = self.stated_kind()?.or(is_state).or(is_counter).or(by_type).unwrap_or_default();
        entries.extend([
            (Key::Node, self.node().map(|node| node.to_string().into())),
            (Key::Server, own(Key::Server).map(Value::from)),
            (Key::Kind, Some(kind.name().into())),
            (Key::Unit, quantities.unit.map(|unit| unit.as_str().into())),
            (Key::Description, own(Key::Description).map(Value::from)),
            (Key::States, states),
            (Key::Abnormal, abnormal),
        ]);
        let mut keys = self.keys_in(Column::TagSettings)?;
        keys.extend(keys::collect(entries));
        self.check(&keys, kind).map(|()| keys)
    }

    pub fn node(&self) -> Option<Node> {
        self.node_id().and_then(|id| id.parse().ok()).or_else(|| self.exact(Column::Address)?.parse().ok())
    }

    /// The node's cell in the standard spelling, as far as it has one.
    fn node_id(&self) -> Option<String> {
        let (text, namespace) = (&*self.exact(Column::OfTag(Key::Node))?, self.exact(Column::Namespace));
        let namespace = namespace.as_deref().filter(|_| !starts_with_namespace(text));
        let namespace = namespace.and_then(|name| match name.parse::<u16>() {
            Ok(index) => Some(format!("ns={index}")),
            Err(_) if starts_with_namespace(name) => Some(name.trim_end_matches(';').to_owned()),
            Err(_) => name.contains(':').then(|| format!("nsu={name}")),
        });
        Some(from_ua_expert(text).unwrap_or_else(|| match namespace {
            None => text.to_owned(),
            Some(namespace) if text.parse::<Node>().is_ok() => format!("{namespace};{text}"),
            Some(namespace) if text.parse::<u32>().is_ok() => format!("{namespace};i={text}"),
            Some(namespace) => format!("{namespace};s={text}"),
        }))
    }

    /// Checks the node id, the order of the limits, and that the keys suit the kind. The model's loader would find
    /// these errors too, but could not name the row.
    fn check(&self, keys: &Keys, kind: Kind) -> Result<(), RowError> {
        if let Some(text) = self.node_id().filter(|text| starts_with_namespace(text))
            && let Err(cause) = text.parse::<Node>()
        {
            return bad(format!("{} is no node id: {cause}", quoted(&text)));
        }
        let levels: Vec<_> = Key::LEVELS
            .iter()
            .filter_map(|level| Some((level, keys::as_number(keys.get(level)?)?)))
            .collect();
        if let Some([(lower, above), (higher, below)]) = levels.windows(2).find(|pair| pair[0].1 > pair[1].1)
        {
            return bad(format!("its limits are out of order: {lower} {above} is above {higher} {below}"));
        }
        let level = levels.first().map(|(level, _)| **level).filter(|_| !kind.is_numeric());
        let states = (kind != Kind::State && keys.contains_key(&Key::States)).then_some(Key::States);
        match level.or(states) {
            Some(key) => bad(format!("{key} does not apply to a tag whose kind is {}", kind.name())),
            None => Ok(()),
        }
    }

    fn quantity(&self, column: Column, quantities: &mut QuantityReader) -> Result<Option<f64>, RowError> {
        let Some((text, at)) = self.text(column).zip(self.layout.place(column)) else { return Ok(None) };
        let amount = quantities.read(self.row.cell(at))?.ok_or_else(|| {
            format!("{} is {}, which is not a number in the tag's unit", self.header.text(at), quoted(text))
        })?;
        self.take_unit_of_header(column, quantities)?;
        Ok(Some(amount))
    }

    /// Applies a header's unit to the cell that was just read, unless the cell had its own. A plain number under
    /// `High [bar]` is in bar. `%` does not become the tag's unit, because it may mean a share of the range.
    fn take_unit_of_header(&self, column: Column, quantities: &mut QuantityReader) -> Result<(), RowError> {
        if std::mem::take(&mut quantities.cell_had_unit) {
            return Ok(());
        }
        let header = self.layout.place(column).map_or("", |at| self.header.text(at));
        // `Range (min)`, `Range (min/max)` and `Alarm (L)` are not in minutes and litres.
        let names_ends = |written: &str| Column::named(written).is_some() || normalised(written) == "minmax";
        let written = unit_in_header(header).filter(|written| is_unit(written) && !names_ends(written));
        let Some(unit) = written.map(Unit::new) else { return Ok(()) };
        match &quantities.unit {
            Some(own)
                if units_conflict(own, &unit) || (unit.code().is_some() && !is_same_unit(own, &unit)) =>
            {
                let (header, own) = (quoted(header), quoted(own.as_str()));
                return bad(format!(
                    "the column {header} is in another unit than the tag's {own}; give it in that"
                ));
            }
            None if unit.as_str() != "%" => quantities.unit = Some(unit),
            _ => {}
        }
        Ok(())
    }

    fn range(&self, quantities: &mut QuantityReader) -> Result<Option<Value>, RowError> {
        let ends = match (
            self.quantity(Column::RangeLow, quantities)?,
            self.quantity(Column::RangeHigh, quantities)?,
            self.text(Column::OfTag(Key::Range)),
        ) {
            (Some(low), Some(high), _) => [low, high],
            (.., Some(text)) => {
                let ends = quantities.span(text)?;
                let ends = ends.ok_or_else(|| format!("the range {} is not like 0 to 25", quoted(text)))?;
                self.take_unit_of_header(Column::OfTag(Key::Range), quantities)?;
                ends
            }
            (None, None, None) => return Ok(None),
            _ => return bad("its range has only one end".into()),
        };
        match keys::range(ends) {
            // Lists made by a program have 0 to 0 for "none".
            None if ends != [0.0; 2] => {
                bad(format!("its range is out of order: {} is not below {}", ends[0], ends[1]))
            }
            range => Ok(range),
        }
    }

    /// Reads a duration. A plain number is in the unit that the header gives in brackets.
    fn duration(&self, name: Key, numbers: &mut NumberReader) -> Result<Option<Value>, RowError> {
        let column = Column::OfTag(name);
        let Some((text, at)) = self.text(column).zip(self.layout.place(column)) else { return Ok(None) };
        let unit = split_unit(self.header.text(at)).1;
        let length = match (numbers.read(self.row.cell(at))?, unit) {
            (Some(number), _) if number.real() == 0.0 => return Ok(None),
            (Some(number), Some(unit)) => parse_duration(&format!("{}{unit}", number.real())),
            _ => parse_duration(text),
        };
        let length =
            length.ok_or_else(|| format!("{name} is {}; write it with its unit, like 10s", quoted(text)))?;
        Ok((!length.is_zero()).then(|| keys::duration(length)))
    }
}

fn starts_with_namespace(text: &str) -> bool {
    text.split_once('=').is_some_and(|(start, _)| ["ns", "nsu"].contains(&normalised(start).as_str()))
}

/// Converts UaExpert's form of a node id, such as `NS2|String|Line.Speed`, to the standard form.
fn from_ua_expert(text: &str) -> Option<String> {
    let (index, rest) = text.strip_prefix("NS")?.split_once('|')?;
    let (kind, identifier) = rest.split_once('|')?;
    let (_, letter) =
        [("String", 's'), ("Numeric", 'i'), ("Guid", 'g')].into_iter().find(|(name, _)| *name == kind)?;
    Some(format!("ns={index};{letter}={identifier}"))
}

/// Reads numbers in a tag's unit. The unit may be written after the number.
struct QuantityReader<'a, 't> {
    numbers: &'a mut NumberReader<'t>,
    unit: Option<Unit>,
    /// Whether a number in the current cell was followed by its unit.
    cell_had_unit: bool,
}

impl QuantityReader<'_, '_> {
    fn read(&mut self, cell: Cell) -> Result<Option<f64>, RowError> {
        if let Some(number) = self.numbers.read(cell)? {
            return Ok(Some(number.real()));
        }
        let Some((digits, unit)) = cell.split_unit() else { return Ok(None) };
        let unit = Unit::new(unit);
        if !self.unit.as_ref().map_or(is_unit(unit.as_str()), |own| is_same_unit(own, &unit)) {
            return Ok(None);
        }
        let number = self.numbers.read(digits)?;
        if number.is_some() {
            self.unit.get_or_insert(unit);
            self.cell_had_unit = true;
        }
        Ok(number.map(|number| number.real()))
    }

    /// Reads a range such as `0..25`, `-10 - 50 °C`, `0 to 25` or `[0, 25]`.
    fn span(&mut self, text: &str) -> Result<Option<[f64; 2]>, RowError> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let text = bracketed.unwrap_or(text).to_owned();
        if let Some(half) = ["±", "+/-"].iter().find_map(|sign| text.strip_prefix(sign)) {
            return Ok(self.read(half.trim().into())?.map(|half| [-half, half]));
        }
        let lower = text.to_ascii_lowercase();
        let between = ["...", "..", "…", " to ", " bis ", "~", ";", "÷", "–", "—", "-", ", ", "/"];
        for sign in between.into_iter().chain(bracketed.map(|_| ",")) {
            for (at, _) in lower.match_indices(sign).filter(|(at, _)| *at > 0).take(3) {
                if let Some(low) = self.read(text[..at].trim().into())?
                    && let Some(high) = self.read(text[at + sign.len()..].trim().into())?
                {
                    return Ok(Some([low, high]));
                }
            }
        }
        Ok(None)
    }
}

pub const NAME_SEPARATORS: [char; 4] = [';', ',', '|', '\n'];

fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(NAME_SEPARATORS).map(str::trim).filter(|part| !part.is_empty())
}

/// Puts a `;` before each further code of `0=Off/1=On`, `0=Off 1=On` or `0:Off 1:On`.
fn with_separators(text: &str) -> String {
    // In a cell that has `=` or separators of its own, a colon may be part of a name, as in `Mix 3:1`.
    let sign = if text.contains('=') || text.contains(NAME_SEPARATORS) { '=' } else { ':' };
    let piece = |piece: &str| {
        let Some(before) = piece.strip_suffix(sign).map(str::trim_end) else { return piece.to_owned() };
        let name = before.trim_end_matches(|c: char| c.is_ascii_digit());
        let (name, code) = before.split_at(name.strip_suffix('-').unwrap_or(name).len());
        match name.ends_with([' ', '/']) && code.parse::<i64>().is_ok() {
            true => format!("{};{code}=", name.trim_end_matches([' ', '/'])),
            false => piece.to_owned(),
        }
    };
    text.split_inclusive(sign).map(piece).collect()
}

/// Reads states such as `0=stopped; 1=running`.
fn states(text: &str) -> Result<Option<Value>, RowError> {
    let separated = with_separators(text.trim_matches(['{', '}']));
    let state = |part| {
        let (code, name) = str::split_once(part, ['=', ':'])?;
        let flag = ["false", "true"].iter().position(|word| code.trim().eq_ignore_ascii_case(word));
        Some((
            flag.map(|flag| flag as i64).or_else(|| code.trim().parse().ok())?,
            name.trim().trim_matches('"'),
        ))
    };
    let states: Option<Vec<_>> = parts(&separated).map(state).collect();
    let states =
        states.ok_or_else(|| format!("the states {} are not like 0=stopped; 1=running", quoted(text)))?;
    let mut codes = HashSet::default();
    match states.iter().find(|(code, _)| !codes.insert(*code)) {
        Some((code, _)) => bad(format!("the states {} have the code {code} twice", quoted(text))),
        None => Ok(keys::states(states)),
    }
}
