//! Any tool's result as tables that a person can read.

use std::io;

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::output::{self, say};

/// Prints the plain fields first, and then a table for each list or nested object.
pub fn print(result: &Value) -> io::Result<()> {
    let Some(fields) = result.as_object() else { return say!("{}", cell(result)) };
    let is_table = |value: &Value| match value {
        Value::Array(items) => items.first().is_some_and(|item| item.is_object() || item.is_array()),
        Value::Object(fields) => fields.len() > 3 || fields.values().any(Value::is_object),
        _ => false,
    };
    let shown =
        fields.iter().filter(|(name, value)| *name != "columns" && (*name != "complete" || **value != true));
    let (tables, plain): (Vec<_>, Vec<_>) = shown.partition(|(_, value)| is_table(value));
    print_fields(plain)?;
    for (name, value) in tables {
        say!()?;
        say!("{}", name.replace('_', " ").to_uppercase())?;
        match value {
            Value::Array(rows) => list(rows, fields.get("columns"))?,
            group => print_fields(group.as_object().into_iter().flatten())?,
        }
    }
    Ok(())
}

fn print_fields<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>) -> io::Result<()> {
    output::table(&[], fields.into_iter().map(|(name, value)| [name.replace('_', " "), cell(value)]))
}

/// Prints a list as a table. A column that is empty in every row is left out.
fn list(rows: &[Value], columns: Option<&Value>) -> io::Result<()> {
    let items = |list: &'_ Value| list.as_array().into_iter().flatten().map(cell).collect::<Vec<_>>();
    if rows.iter().all(Value::is_array) {
        let header = columns.map(items).unwrap_or_default();
        return output::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows.iter().map(items));
    }
    let fields = || rows.iter().filter_map(Value::as_object).flatten();
    let non_empty: IndexSet<&str> =
        fields().filter(|(_, value)| !is_empty(value)).map(|(name, _)| &**name).collect();
    let names: IndexSet<&str> =
        fields().map(|(name, _)| &**name).filter(|name| non_empty.contains(name)).collect();
    let header = Vec::from_iter(names);
    output::table(&header, rows.iter().map(|row| header.iter().map(move |name| cell(&row[name]))))
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

fn cell(value: &Value) -> String {
    let inner = |value: &Value| if value.is_object() { format!("({})", cell(value)) } else { cell(value) };
    match value {
        Value::Null => "-".into(),
        _ if is_empty(value) => "none".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(inner).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| format!("{name} {}", inner(value)))
            .collect::<Vec<_>>()
            .join(", "),
        other => other.to_string(),
    }
}
