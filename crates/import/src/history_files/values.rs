//! Reads a cell as a value of a tag's kind, and names a state for export.

use tagbridge_core::series::Value;
use tagbridge_core::text::quoted;
use tagbridge_model::{Kind, Tag, Unit};

use crate::sheet::{Cell, Number, NumberReader, Row, RowError, normalised};

/// The words that historians and spreadsheets write where there was no value, in the form that [`normalised`] gives.
const NO_VALUE: &str = "nan inf infinity na null none bad badinput nodata iotimeout commfail shutdown scanoff \
    intfshut ptcreated notconnect calcfailed configure arcoffline unitdown outofserv overrange underrange \
    nosample noresult badoutput invaliddata scantimeout undefined div0 value ref name num nv wert zahl bezug";

fn means_no_value(cell: &str) -> bool {
    let word = normalised(cell);
    // `#####` and `-` have no letters at all; `#VALUE!` is an error and `Value` is a stray header.
    let spreadsheet_error = ["value", "ref", "name", "num", "wert", "zahl", "bezug"].contains(&word.as_str());
    word.is_empty()
        // PI DataLink writes an error as its number and its text: `[-11059] No Good Data For Calculation`.
        || cell.strip_prefix("[-").and_then(|rest| rest.split_once("] ")).is_some_and(|(number, _)| number.parse::<u32>().is_ok())
        || (NO_VALUE.split(' ').any(|known| known == word) && (!spreadsheet_error || cell.starts_with('#')))
}

#[inline]
fn exact_value(number: Number) -> Value {
    match number {
        Number::Whole(n) => i64::try_from(n)
            .map(Value::Int)
            .or(u64::try_from(n).map(Value::UInt))
            .unwrap_or(Value::F64(n as f64)),
        Number::Real(x) => Value::F64(x),
    }
}

pub fn flag(cell: &str) -> Option<bool> {
    match normalised(cell).as_str() {
        "true" | "wahr" | "vrai" | "verdadero" => Some(true),
        "false" | "falsch" | "faux" | "falso" => Some(false),
        _ => None,
    }
}

/// Reads a cell as a value of the tag. Returns `None` if the cell says that there was no value.
#[inline]
pub fn value(
    tag: &Tag,
    row: &Row,
    column: usize,
    numbers: &mut NumberReader,
) -> Result<Option<Value>, RowError> {
    match tag.kind {
        Kind::Text => Ok(Some(Value::Text(row.text(column).into()))),
        Kind::State => state(tag, row, column, numbers),
        Kind::Analog | Kind::Counter => match numbers.read(row.cell(column))? {
            Some(number) => Ok(Some(numeric_value(tag, number))),
            None => non_numeric_cell(tag, row.cell(column), numbers),
        },
    }
}

#[inline]
fn numeric_value(tag: &Tag, number: Number) -> Value {
    match number {
        // Whole numbers of an analog tag become doubles too, because a series compresses best if all its values have
        // one type.
        Number::Whole(n) if tag.kind == Kind::Analog && n.unsigned_abs() <= 1 << 53 => Value::F64(n as f64),
        _ => exact_value(number),
    }
}

#[cold]
fn non_numeric_cell(tag: &Tag, cell: Cell, numbers: &mut NumberReader) -> Result<Option<Value>, RowError> {
    if let Some(value) = flag(cell.text) {
        return Ok(Some(Value::Bool(value)));
    }
    if means_no_value(cell.text) {
        return Ok(None);
    }
    if let Some((digits, unit)) = cell.split_unit()
        && tag.unit.as_ref().is_some_and(|own| own.agrees_with(&Unit::new(unit)))
        && let Some(number) = numbers.read(digits)?
    {
        return Ok(Some(numeric_value(tag, number)));
    }
    Err(format!("{} {} is {}, which is not a number in its unit", tag.asset_id, tag.name, quoted(cell.text))
        .into())
}

fn state(tag: &Tag, row: &Row, column: usize, numbers: &mut NumberReader) -> Result<Option<Value>, RowError> {
    let cell = row.text(column);
    let code = match numbers.read(row.cell(column))? {
        Some(Number::Real(x)) if x.fract() == 0.0 && x.abs() < 1e15 => Some(Value::Int(x as i64)),
        number => number.map(exact_value),
    };
    let is_listed =
        |code: &Value| tag.states.iter().any(|(known, _)| code.integer() == Some((*known).into()));
    if code.as_ref().is_some_and(is_listed) {
        return Ok(code);
    }
    let loosely = || {
        let word = Some(normalised(cell)).filter(|word| !word.is_empty() && code.is_none())?;
        tag.states.iter().find(|(_, name)| normalised(name) == word).map(|(code, _)| *code)
    };
    match tag
        .state_code(cell)
        .or_else(loosely)
        .map(Value::Int)
        .or(code)
        .or_else(|| flag(cell).map(Value::Bool))
    {
        Some(value) => Ok(Some(value)),
        None if means_no_value(cell) => Ok(None),
        None if tag.states.is_empty() => Ok(Some(Value::Text(cell.into()))),
        None => Err(format!(
            "{} {} has no state {}; it has {}",
            tag.asset_id,
            tag.name,
            quoted(cell),
            tagbridge_core::text::nearest(cell, tag.state_names(), 12).join(", ")
        )
        .into()),
    }
}

/// Returns the state's name, but only if [`value`] would read that name back as the same code.
pub fn state_name<'a>(tag: &'a Tag, value: &Value) -> Option<&'a str> {
    let (code, name) = tag.states.iter().find(|(code, _)| value.integer() == Some((*code).into()))?;
    (tag.state_code(name) == Some(*code) && name.contains(char::is_alphabetic)).then_some(name)
}
