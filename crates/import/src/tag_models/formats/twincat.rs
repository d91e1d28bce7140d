//! A TwinCAT PLC project's `.tmc` file, from which its OPC UA server takes the symbols that it serves.

use anyhow::Result;
use indexmap::IndexMap;
use tagbridge_model::{Published, Unit};

use super::options::ImportOptions;
use super::plc::{Addressing, DataType, Program, Scope, Variable};
use super::xml::{self, Element};
use crate::tag_models::notes::Topic;
use crate::tag_models::outline::Outline;

pub const ROOT: &str = "TcModuleClass";
const NAMESPACE: &str = "urn:BeckhoffAutomation:Ua:PLC1";
/// The pragma `{attribute 'OPC.UA.DA' := '1'}` opens a variable to OPC UA. With `'2'`, a structure is one node.
const SERVED: &str = "OPC.UA.DA";
const SYSTEM_LISTS: [&str; 3] = ["TwinCAT_SystemInfoVarList", "Constants", "Global_Version"];

pub fn read(text: &str, options: &ImportOptions, outline: &mut Outline) -> Result<Program> {
    let file = xml::document(text, ROOT, &["Default", "Method"])?;
    let prefix = options.node_prefix.clone().unwrap_or_else(|| {
        let review = "the last part is the name that the OPC UA server's configuration gives this PLC";
        outline.add_var("plc", NAMESPACE, Some(review));
        format!("nsu={NAMESPACE};s=")
    });
    let mut program = Program::new(Addressing::Dotted);
    let definitions: IndexMap<_, _> =
        file.grandchildren("DataTypes").filter_map(|it| Some((type_name(it.child("Name")?), it))).collect();
    for (name, definition) in &definitions {
        let base =
            |definition: &&Element| definitions.get(&type_name(definition.child("ExtendsType")?)).copied();
        let type_chain: Vec<_> = std::iter::successors(Some(*definition), base).take(16).collect();
        let members: Vec<_> = type_chain.iter().rev().flat_map(|it| members(it)).map(variable).collect();
        let state = |info: &Element| {
            Some((info.child("Enum")?.content().parse().ok()?, info.child("Text")?.content().to_owned()))
        };
        let states: Vec<_> = definition.named("EnumInfo").filter_map(state).collect();
        let data_type = match (states.is_empty(), members.is_empty()) {
            (false, _) => DataType::Enumeration(states),
            (_, false) => value_beside_status(definition).map_or(DataType::Structure(members), data_type),
            _ if definition.child("BaseType").is_some() => data_type(definition),
            _ => continue,
        };
        program.types.insert(name.to_lowercase(), data_type);
    }

    let areas = file.grandchildren("Modules").flat_map(|module| module.grandchildren("DataAreas"));
    let symbols: Vec<_> = areas.flat_map(|area| area.named("Symbol")).collect();
    let members = definitions.values().flat_map(|definition| members(definition));
    let any_served =
        symbols.iter().copied().chain(members).any(|it| matches!(property(it, SERVED), Some("1" | "2")));
    if !any_served {
        let message = "no variable has {attribute 'OPC.UA.DA' := '1'}, so all were imported; the server shows them only if it is set to show all symbols";
        outline.notes.add(Topic::Note, message, "the .tmc file");
    }
    let mut scopes: IndexMap<String, IndexMap<String, Variable>> = IndexMap::new();
    for mut symbol in symbols.into_iter().map(variable) {
        let full_name = std::mem::take(&mut symbol.name);
        let (scope, name) = full_name.split_once('.').unwrap_or(("", &full_name));
        symbol.name = name.to_owned();
        scopes.entry(scope.to_owned()).or_default().insert(name.to_owned(), symbol);
    }
    for (scope, variables) in scopes {
        if SYSTEM_LISTS.contains(&scope.as_str()) {
            outline.notes.left_out("TwinCAT's own variable lists", scope);
            continue;
        }
        // A member that is linked to I/O is listed twice: in its function block, and as a symbol of its own.
        let is_repeat =
            |name: &str| name.match_indices(['.', '[']).any(|(at, _)| variables.contains_key(&name[..at]));
        let own = variables.values().filter(|variable| !is_repeat(&variable.name)).cloned().collect();
        program.scopes.push(Scope {
            node_prefix: if scope.is_empty() { prefix.clone() } else { format!("{prefix}{scope}.") },
            path: vec![if scope.is_empty() { "PLC".to_owned() } else { scope }],
            data_type: DataType::Structure(own),
            is_served: !any_served,
        });
    }
    Ok(program)
}

/// The variables of a structure or function block, and those of its properties that are marked for OPC UA.
fn members(definition: &Element) -> impl Iterator<Item = &Element> {
    let is_marked = |item: &&Element| property(item, "OPC.UA.DA.Property") == Some("1");
    definition.named("SubItem").chain(definition.named("PropertyItem").filter(is_marked))
}

/// The server shows a structure of a value and a status code as a variable of the value's type.
fn value_beside_status(definition: &Element) -> Option<&Element> {
    // Version 4 of the server has the pragma `OPC.UA.DA.Status`, which names the member with the status.
    let since_version_5 = (property(definition, "OPC.UA.DA.StatusAndValue") == Some("1")).then_some("status");
    let status = since_version_5.or_else(|| property(definition, "OPC.UA.DA.Status"))?;
    definition.named("SubItem").find(|member| !name(member).eq_ignore_ascii_case(status))
}

fn name(element: &Element) -> &str {
    element.child("Name").map_or("", Element::content)
}

/// Libraries may define types of the same name, so the library's namespace is a part of the name.
fn type_name(element: &Element) -> String {
    element
        .attribute("Namespace")
        .map_or(element.content().to_owned(), |library| format!("{library}.{}", element.content()))
}

fn property<'a>(element: &'a Element, wanted: &str) -> Option<&'a str> {
    let is_it = |property: &&Element| name(property).eq_ignore_ascii_case(wanted);
    Some(element.grandchildren("Properties").find(is_it)?.child("Value")?.content())
}

fn data_type(element: &Element) -> DataType {
    let Some(named) = element.child("Type").or(element.child("BaseType")) else { return DataType::Unknown };
    if named.attribute("PointerTo").or(named.attribute("ReferenceTo")).is_some() {
        return DataType::Reference;
    }
    let scalar = DataType::Named(type_name(named));
    let bounds = |array: &Element| {
        Some((
            array.child("LBound")?.content().parse().ok()?,
            array.child("Elements")?.content().parse().ok()?,
        ))
    };
    match element.named("ArrayInfo").collect::<Vec<_>>()[..] {
        [] => scalar,
        [array] => DataType::Array { bounds: bounds(array), element: scalar.into() },
        _ => DataType::Array { bounds: None, element: scalar.into() },
    }
}

fn variable(element: &Element) -> Variable {
    let description =
        property(element, "OPC.UA.DA.Description").or(element.child("Comment").map(Element::content));
    let unit = property(element, "OPC.UA.DA.AnalogItemType.EngineeringUnits");
    let range = property(element, "OPC.UA.DA.AnalogItemType.EURange").and_then(|range| {
        let (low, high) = range.split_once(':')?;
        Some([low.trim().parse().ok()?, high.trim().parse().ok()?])
    });
    let review = if element.name == "PropertyItem" {
        Some("the server shows a property only if ImportPlcProperties is set in its configuration")
    } else {
        property(element, "OPC.UA.DA.Alias")
            .map(|_| "the program gives it an alias; check its node with `model verify`")
    };
    let is_write_only = property(element, "OPC.UA.DA.Access") == Some("2");
    Variable {
        name: name(element).to_owned(),
        data_type: data_type(element),
        description: description.map(str::to_owned),
        is_served: if is_write_only {
            Some(false)
        } else {
            property(element, SERVED).map(|value| value != "0")
        },
        is_one_node: property(element, SERVED) == Some("2"),
        review,
        published: Published {
            unit: unit.and_then(|id| Unit::published(id.parse().ok()?, "")),
            range,
            states: Vec::new(),
        },
    }
}
