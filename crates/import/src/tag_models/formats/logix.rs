//! A Studio 5000 project as an L5X file: controller and program tags, with their data types.

use anyhow::{Context, Result};
use tagbridge_model::{Published, Unit};

use super::options::ImportOptions;
use super::plc::{Addressing, DataType, Program, Scope, Variable};
use super::xml::{self, Element};
use crate::tag_models::outline::Outline;

pub const ROOT: &str = "RSLogix5000Content";
/// The first firmware with an OPC UA server in the controller.
const FIRST_REVISION_WITH_SERVER: u32 = 36;

pub fn read(text: &str, options: &ImportOptions, outline: &mut Outline) -> Result<Program> {
    let project = xml::document(text, ROOT, &["Data", "DefaultData", "Routines", "Modules"])?;
    let controller = project.child("Controller").context("it has no controller")?;
    let name = controller.attribute("Name").unwrap_or("Controller");
    let revision = controller.attribute("MajorRev").or(project.attribute("SoftwareRevision"));
    let revision = revision.and_then(|revision| revision.split('.').next()?.parse::<u32>().ok());
    let (prefix, addressing) = match &options.node_prefix {
        Some(prefix) if prefix == "ns=6;s=" => (prefix.clone(), Addressing::Dotted),
        Some(prefix) => (prefix.clone(), Addressing::Gateway),
        None if revision >= Some(FIRST_REVISION_WITH_SERVER) => ("ns=6;s=".to_owned(), Addressing::Dotted),
        None => {
            let review =
                "this firmware has no OPC UA server; put its channel and device here as KEPServerEX has them";
            outline.add_var("device", &format!("Channel1.{name}"), Some(review));
            (format!("ns=2;s=Channel1.{name}."), Addressing::Gateway)
        }
    };
    let mut program = Program::new(addressing);
    let variable = |element: &Element| variable(element, addressing);
    for definition in controller.grandchildren("DataTypes") {
        let members =
            definition.grandchildren("Members").filter(|member| member.attribute("Hidden") != Some("true"));
        let data_type = match definition.attribute("Family") {
            Some("StringFamily") => DataType::Named("STRING".into()),
            _ => DataType::Structure(members.map(variable).collect()),
        };
        program.types.insert(definition.attribute("Name").unwrap_or_default().to_lowercase(), data_type);
    }
    for definition in controller.grandchildren("AddOnInstructionDefinitions") {
        // `EnableIn` and `EnableOut` only reflect the ladder rung that calls the instruction, so they are left out.
        let is_stored =
            |member: &&Element| !matches!(member.attribute("Name"), Some("EnableIn" | "EnableOut"));
        let members = definition
            .grandchildren("Parameters")
            .filter(is_stored)
            .chain(definition.grandchildren("LocalTags"));
        let name = definition.attribute("Name").unwrap_or_default().to_lowercase();
        program.types.insert(name, DataType::Structure(members.map(variable).collect()));
    }
    for (type_name, bits) in [("timer", ["EN", "TT", "DN"]), ("counter", ["CU", "CD", "DN"])] {
        let members = [("PRE", "DINT"), ("ACC", "DINT")].into_iter().chain(bits.map(|bit| (bit, "BOOL")));
        let member = |(name, data_type): (&str, &str)| Variable {
            name: name.into(),
            data_type: DataType::Named(data_type.into()),
            ..Variable::default()
        };
        program.types.insert(type_name.into(), DataType::Structure(members.map(member).collect()));
    }

    let programs = controller.grandchildren("Programs").map(|program| (program.attribute("Name"), program));
    for (program_name, owner) in [(None, controller)].into_iter().chain(programs) {
        program.scopes.push(Scope {
            path: [name].into_iter().chain(program_name).map(str::to_owned).collect(),
            node_prefix: program_name.map_or(prefix.clone(), |program| format!("{prefix}Program:{program}.")),
            data_type: DataType::Structure(owner.grandchildren("Tags").map(variable).collect()),
            is_served: true,
        });
    }
    Ok(program)
}

/// A tag, a member of a data type, or a parameter of an add-on instruction.
fn variable(element: &Element, addressing: Addressing) -> Variable {
    // An alias names no data type. One that ends in a number, such as `Local:1:I.Data.3`, is a bit.
    let is_bit = |target: &str| target.rsplit_once('.').is_some_and(|(_, last)| last.parse::<u8>().is_ok());
    let scalar = match (element.attribute("DataType"), element.attribute("AliasFor")) {
        (Some(name), _) => DataType::Named(name.into()),
        (None, Some(target)) if is_bit(target) => DataType::Named("BOOL".into()),
        (None, _) => DataType::Unknown,
    };
    let data_type = match element.attribute("Dimensions").or(element.attribute("Dimension")) {
        _ if element.attribute("Usage") == Some("InOut") => DataType::Reference,
        None | Some("0") => scalar,
        Some(length) => {
            DataType::Array { bounds: length.parse().ok().map(|length| (0, length)), element: scalar.into() }
        }
    };
    // A project in several languages has a child element for each.
    let text =
        |name| element.child(name).map(|text| text.children.first().unwrap_or(text).content().to_owned());
    let end = |name| element.attribute(name)?.parse::<f64>().ok();
    let is_closed = element.attribute("ExternalAccess") == Some("None")
        || (addressing == Addressing::Dotted
            && element.name == "Tag"
            && element.attribute("OpcUaAccess") == Some("None"));
    Variable {
        name: element.attribute("Name").unwrap_or_default().to_owned(),
        data_type,
        description: text("Description"),
        is_served: is_closed.then_some(false),
        published: Published {
            unit: text("EngineeringUnit").map(|unit| Unit::new(&unit)),
            range: end("Min").zip(end("Max")).map(Into::into),
            states: Vec::new(),
        },
        ..Variable::default()
    }
}
