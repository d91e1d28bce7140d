//! TIA Portal's PLC tag tables and block sources, with the node ids that an S7-1500 or S7-1200 gives them.

mod source;
mod tokens;

use anyhow::Result;
use indexmap::IndexMap;
use tagbridge_core::text::quoted;

use super::options::ImportOptions;
use super::plc::{Addressing, DataType, Program, Scope, Variable};
use super::{table_rows, xml};
use crate::sheet::{Row, Table, normalised};
use crate::tag_models::names::place_name;
use crate::tag_models::outline::Outline;

pub const ROOT: &str = "Tagtable";
const NODE_PREFIX: &str = "nsu=http://www.siemens.com/simatic-s7-opcua;s=";

fn node_prefix(options: &ImportOptions) -> String {
    options.node_prefix.clone().unwrap_or_else(|| NODE_PREFIX.to_owned())
}

pub fn is_table(header: &Row) -> bool {
    ["name", "datatype", "logicaladdress"].iter().all(|name| header.position(name).is_some())
}

/// Whether the start of a text has a line that opens a block of an external source file.
pub fn is_source(head: &str) -> bool {
    let opens_block = |line: &str| {
        let (keyword, name) = line.trim().split_once(char::is_whitespace).unwrap_or_default();
        matches!(&*keyword.to_uppercase(), "DATA_BLOCK" | "FUNCTION_BLOCK" | "ORGANIZATION_BLOCK")
            || (matches!(keyword, "TYPE" | "FUNCTION") && name.trim_start().starts_with('"'))
    };
    head.lines().any(opens_block)
}

pub fn read_source(text: &str, options: &ImportOptions, outline: &mut Outline) -> Result<Program> {
    source::parse(text, &node_prefix(options), &mut outline.notes)
}

fn tag(name: &str, data_type: &str, comment: &str, accessible: &str) -> Variable {
    Variable {
        // A spreadsheet may have turned a space into a no-break space.
        name: name.trim_matches('"').replace('\u{a0}', " "),
        data_type: DataType::Named(data_type.trim_matches('"').to_owned()),
        description: Some(comment.to_owned()),
        is_served: matches!(&*normalised(accessible), "false" | "falsch" | "faux" | "0").then_some(false),
        ..Variable::default()
    }
}

/// A tag's node id is its name alone, whichever table it is in.
fn program(tables: IndexMap<String, Vec<Variable>>, options: &ImportOptions) -> Program {
    let scope = |(path, tags): (String, Vec<Variable>)| Scope {
        path: path.split('\\').take(32).map(str::to_owned).collect(),
        node_prefix: node_prefix(options),
        data_type: DataType::Structure(tags),
        is_served: true,
    };
    Program { scopes: tables.into_iter().map(scope).collect(), ..Program::new(Addressing::Siemens) }
}

pub fn read_table(
    table: &Table,
    file: &str,
    options: &ImportOptions,
    outline: &mut Outline,
) -> Result<Program> {
    let [name, path, data_type, comment, accessible] =
        ["name", "path", "datatype", "comment", "hmiaccessible"].map(|name| table_rows::column(table, name));
    let mut tables = IndexMap::<_, Vec<_>>::new();
    let (_, bad_rows) = table_rows::read(table, table.header(), |row| {
        if row.text(name).is_empty() || row.text(data_type).is_empty() {
            return Err(format!("the tag {} lacks a name or a data type", quoted(row.text(name))).into());
        }
        let table = Some(row.text(path)).filter(|path| !path.is_empty()).unwrap_or("PLC tags");
        let tag = tag(row.text(name), row.text(data_type), row.text(comment), row.text(accessible));
        tables.entry(place_name(table)).or_default().push(tag);
        Ok(())
    })?;
    table_rows::report_bad_rows(bad_rows, file, options, outline)?;
    Ok(program(tables, options))
}

pub fn read_xml_table(text: &str, options: &ImportOptions, outline: &mut Outline) -> Result<Program> {
    let table = xml::document(text, ROOT, &[])?;
    for constant in table.named("Constant") {
        outline.notes.left_out("constants, which the server does not show", constant.content());
    }
    let tags = table.named("Tag").map(|element| {
        let attribute = |name| element.attribute(name).unwrap_or_default();
        tag(element.content(), attribute("type"), attribute("remark"), attribute("hmiAccessible"))
    });
    Ok(program([(table.attribute("name").unwrap_or("PLC tags").to_owned(), tags.collect())].into(), options))
}
