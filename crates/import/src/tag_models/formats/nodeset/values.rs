//! The values and data types in a NodeSet file.

use tagbridge_model::{Identifier, Namespace, Node, Published, Unit};

use crate::tag_models::formats::xml::Element;

/// OPC UA's data types from 1 to 29. `BaseDataType` may hold anything, so it names none.
const BUILT_IN: [&str; 29] = [
    "Boolean",
    "SByte",
    "Byte",
    "Int16",
    "UInt16",
    "Int32",
    "UInt32",
    "Int64",
    "UInt64",
    "Float",
    "Double",
    "String",
    "DateTime",
    "Guid",
    "ByteString",
    "XmlElement",
    "NodeId",
    "ExpandedNodeId",
    "StatusCode",
    "QualifiedName",
    "LocalizedText",
    "Structure",
    "Structure",
    "",
    "Structure",
    "Number",
    "Integer",
    "UInteger",
    "Enumeration",
];
/// Companion specifications write sentences as `TrueState`, which make poor names.
const MAX_STATE_NAME_CHARS: usize = 32;

pub fn built_in(number: u32) -> Option<&'static str> {
    match number {
        288 | 289 | 17588 | 20998 => Some("UInt32"),
        290 => Some("Double"),
        291 | 295 | 12877..=12881 | 23751 => Some("String"),
        294 => Some("DateTime"),
        296 | 884 | 887 | 7594 | 8912 | 12079 => Some("Structure"),
        120 | 256 | 257 | 302 | 303 | 307 | 315 | 851 | 852 | 890 => Some("Enumeration"),
        11234 | 11293 | 12077 | 19723 | 19730 | 24210..=24224 => Some("Enumeration"),
        _ => BUILT_IN.get((number as usize).checked_sub(1)?).copied().filter(|name| !name.is_empty()),
    }
}

/// Files written by hand use these names without declaring them as aliases.
pub fn standard_name(name: &str) -> Option<Node> {
    let references = [
        ("Organizes", 35),
        ("HasTypeDefinition", 40),
        ("HasSubtype", 45),
        ("HasProperty", 46),
        ("HasComponent", 47),
    ];
    let mut known = BUILT_IN.into_iter().zip(1..).chain(references);
    let (_, number) = known.find(|(known, _)| *known == name && !name.is_empty())?;
    Some(Node { namespace: Namespace::Index(0), identifier: Identifier::Numeric(number) })
}

/// The parts of a node's value, or of an enumeration's definition, that an import uses.
pub enum Content {
    None,
    /// The name of a built-in type, and the value as text.
    Scalar(&'static str, String),
    Unit(Option<Unit>),
    Range([f64; 2]),
    /// An array's length, and its texts by position or by their own codes.
    List(u32, Vec<(i64, String)>),
    Enumeration(Vec<(i64, String)>),
}

impl Content {
    pub fn of(node: &Element) -> Content {
        if let Some(definition) = node.child("Definition") {
            let state = |field: &Element| {
                Some((field.attribute("Value")?.parse().ok()?, field.attribute("Name")?.to_owned()))
            };
            return Content::Enumeration(definition.children.iter().filter_map(state).collect());
        }
        node.child("Value")
            .and_then(|value| Content::of_value(value.children.first()?))
            .unwrap_or(Content::None)
    }

    fn of_value(value: &Element) -> Option<Content> {
        if value.name.starts_with("ListOf") {
            let state = |(position, item): (i64, &Element)| match item.find("EnumValueType") {
                Some(coded) => Some((
                    coded.child("Value")?.content().parse().ok()?,
                    coded.child("DisplayName")?.content().to_owned(),
                )),
                None => (item.name == "LocalizedText").then(|| (position, item.content().to_owned())),
            };
            Some(Content::List(
                value.children.len() as u32,
                (0..).zip(&value.children).filter_map(state).collect(),
            ))
        } else if let Some(unit) = value.find("EUInformation") {
            let id = unit.child("UnitId").and_then(|id| id.content().parse().ok()).unwrap_or(-1);
            Some(Content::Unit(Unit::published(id, unit.child("DisplayName").map_or("", Element::content))))
        } else if let Some(range) = value.find("Range") {
            let end = |name| range.child(name).map_or(Some(0.0), |end| end.content().parse().ok());
            Some(Content::Range([end("Low")?, end("High")?]))
        } else {
            Some(Content::Scalar(
                BUILT_IN.into_iter().find(|name| *name == value.name)?,
                value.content().to_owned(),
            ))
        }
    }

    pub fn built_in_type(&self) -> Option<&'static str> {
        if let Content::Scalar(name, _) = self { Some(name) } else { None }
    }

    pub fn scalar(&self) -> Option<&str> {
        match self {
            Content::Scalar(_, text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn length(&self) -> Option<u32> {
        if let Content::List(length @ 1.., _) = self { Some(*length) } else { None }
    }

    /// Takes what a property of this name says about its variable.
    pub fn add_to(&self, name: &str, published: &mut Published) {
        match (name, self) {
            ("EngineeringUnits", Content::Unit(unit)) => published.unit = unit.clone(),
            ("EURange", Content::Range(range)) => published.range = Some(*range),
            ("InstrumentRange", Content::Range(range)) => published.range = published.range.or(Some(*range)),
            ("EnumStrings" | "EnumValues", Content::List(_, states)) | (_, Content::Enumeration(states))
                if !states.is_empty() =>
            {
                published.states = states.clone()
            }
            ("TrueState" | "FalseState", Content::Scalar(_, text))
                if text.chars().count() <= MAX_STATE_NAME_CHARS =>
            {
                published.states.push((i64::from(name == "TrueState"), text.clone()))
            }
            _ => {}
        }
    }
}
