//! The XML file that CODESYS writes for an application's symbol configuration.

use anyhow::Result;

use super::options::ImportOptions;
use super::plc::{Addressing, DataType, Program, Scope, Variable};
use super::xml::{self, Element};
use crate::tag_models::notes::Notes;
use crate::tag_models::outline::Outline;

pub const ROOT: &str = "Symbolconfiguration";
const NAMESPACE: &str = "CODESYSSPV3/3S/IecVarAccess";
const SYSTEM_LISTS: [&str; 2] = ["Constants", "IoConfig_Globals"];

pub fn read(text: &str, options: &ImportOptions, outline: &mut Outline) -> Result<Program> {
    let file = xml::document(text, ROOT, &[])?;
    let prefix = options.node_prefix.clone().unwrap_or_else(|| {
        let device = file.find("ProjectInfo").and_then(|info| info.attribute("devicename")).unwrap_or("Device");
        let review = "after |var| put the controller's name as `tagbridge browse` shows it, such as CODESYS Control Win V3";
        outline.add_var("controller", &format!("|var|{device}"), Some(review));
        format!("nsu={NAMESPACE};s=|var|{device}.")
    });
    let mut program = Program::new(Addressing::Dotted);
    for definition in file.grandchildren("TypeList") {
        let named =
            |attribute| DataType::Named(definition.attribute(attribute).unwrap_or_default().to_owned());
        let members = || definition.named("UserDefElement");
        let data_type = match (definition.name.as_str(), definition.attribute("typeclass")) {
            ("TypeArray", _) => {
                let dimensions: Vec<_> = definition.named("ArrayDim").collect();
                let bounds = if let [only] = dimensions[..] { bounds(only) } else { None };
                DataType::Array { bounds, element: named("basetype").into() }
            }
            ("TypeUserDef", Some("Enum")) => {
                let state = |it: &Element| {
                    Some((it.attribute("enumvalue")?.parse().ok()?, it.attribute("iecname")?.to_owned()))
                };
                DataType::Enumeration(members().filter_map(state).collect())
            }
            ("TypeUserDef", _) => {
                DataType::Structure(members().map(|member| variable(member, "iecname")).collect())
            }
            (_, Some("Pointer" | "Reference")) => DataType::Reference,
            _ if definition.attribute("aliasedtype").is_some() => named("aliasedtype"),
            _ => named("iecname"),
        };
        program.types.insert(definition.attribute("name").unwrap_or_default().to_lowercase(), data_type);
    }
    for application in file.grandchildren("NodeList") {
        add_scopes(application, &prefix, &[], &mut program, &mut outline.notes);
    }
    Ok(program)
}

fn bounds(dimension: &Element) -> Option<(i64, u32)> {
    let end = |name| dimension.attribute(name)?.parse::<i32>().ok().map(i64::from);
    Some((end("minrange")?, (end("maxrange")? - end("minrange")? + 1).try_into().ok()?))
}

/// A node with no type is an application, a program or a variable list.
fn add_scopes(node: &Element, prefix: &str, above: &[String], program: &mut Program, notes: &mut Notes) {
    let name = node.attribute("name").unwrap_or_default();
    if SYSTEM_LISTS.contains(&name) {
        return notes.left_out("CODESYS's own variable lists", name);
    }
    let (node_prefix, path) = (format!("{prefix}{name}."), [above, &[name.to_owned()]].concat());
    let (variables, scopes): (Vec<_>, Vec<_>) =
        node.named("Node").partition(|child| child.attribute("type").is_some());
    let data_type = DataType::Structure(variables.into_iter().map(|node| variable(node, "name")).collect());
    program.scopes.push(Scope {
        path: path.clone(),
        node_prefix: node_prefix.clone(),
        data_type,
        is_served: true,
    });
    scopes.into_iter().for_each(|scope| add_scopes(scope, &node_prefix, &path, program, notes));
}

fn variable(element: &Element, name_attribute: &str) -> Variable {
    Variable {
        name: element.attribute(name_attribute).unwrap_or_default().to_owned(),
        data_type: match (element.attribute("vartype"), element.attribute("type")) {
            (Some("VAR_IN_OUT"), _) => DataType::Reference,
            (_, Some(name)) => DataType::Named(name.into()),
            (_, None) => DataType::Unknown,
        },
        description: element.child("Comment").map(|comment| comment.content().to_owned()),
        is_served: matches!(element.attribute("access"), Some("None" | "Write")).then_some(false),
        ..Variable::default()
    }
}
