//! Selects a field or an element of a value, given how the server lays its structures out in bytes
//! (Part 6, 5.2.6 to 5.2.8).

mod error;
mod leaves;
mod reader;
mod selector;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use error::SelectError;
pub use leaves::{Leaf, leaves};
use opcua::types::{DataTypeId, NodeId, StructureType};
pub use selector::{Selected, select_part};

pub(crate) const INT32: u8 = 6;
pub(crate) const EXTENSION_OBJECT: u8 = 22;
pub(crate) const VARIANT: u8 = 24;

/// How the values of a data type are encoded.
#[derive(Debug, PartialEq)]
pub enum Layout {
    /// A built-in type, by its number in Part 6, 5.1.2.
    BuiltIn(u8),
    /// With the code and name of each value, if the server defines them.
    Enumeration(Vec<(i64, String)>),
    Structure(Structure),
    /// A structure whose definition the server does not give.
    Undefined,
}

#[derive(Debug, PartialEq)]
pub struct Structure {
    pub(crate) kind: StructureType,
    /// All its fields, with the inherited ones first.
    pub(crate) fields: Vec<Field>,
    /// The id that its values are sent under. It is null if the server does not say.
    pub(crate) encoding_id: NodeId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub(crate) name: String,
    pub(crate) layout: Arc<Layout>,
    /// The number of array dimensions, which is 0 for a scalar.
    pub(crate) dimensions: usize,
    pub(crate) optional: bool,
}

impl Layout {
    /// The name of the type. It is `None` for an abstract type, whose values each carry their own type.
    pub fn name(&self) -> Option<String> {
        match self {
            _ if self.is_structure() => Some("Structure".into()),
            Layout::BuiltIn(VARIANT) => None,
            Layout::BuiltIn(number) => {
                DataTypeId::try_from(u32::from(*number)).ok().map(|id| format!("{id:?}"))
            }
            _ => Some("Enumeration".into()),
        }
    }

    pub(crate) fn is_structure(&self) -> bool {
        matches!(self, Layout::BuiltIn(EXTENSION_OBJECT) | Layout::Structure(_) | Layout::Undefined)
    }

    /// Whether it is the date and time of a Siemens controller, a DTL.
    pub fn is_siemens_dtl(&self) -> bool {
        const FIELDS: [&str; 8] =
            ["YEAR", "MONTH", "DAY", "WEEKDAY", "HOUR", "MINUTE", "SECOND", "NANOSECOND"];
        matches!(self, Layout::Structure(Structure { fields, .. }) if fields.len() == FIELDS.len()
            && fields.iter().zip(FIELDS).all(|(field, name)| field.name.eq_ignore_ascii_case(name)))
    }
}
