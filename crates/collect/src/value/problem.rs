//! Why a node's value cannot be stored for a tag as it is.

use opcua::types::StatusCode;
use tagbridge_core::health::TagProblemKind;
use tagbridge_core::series::Status;
use tagbridge_opcua::structure::SelectError;
use tagbridge_opcua::wire::without_flags;

/// What is wrong with a node's value, for one of its tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueProblem {
    Array,
    Structure,
    NoSuchElement,
    NoSuchField,
    NoDefinition,
    DefinitionMismatch,
    NoSuchBit,
    Text,
    TextTooLong,
    TooLarge,
    Undecodable,
    InvalidDate,
    /// This is the only problem with which a value is still stored.
    NotUtf8,
}

impl ValueProblem {
    pub fn message(self) -> &'static str {
        match self {
            ValueProblem::Array => "its node is an array; give the tag an `index`",
            ValueProblem::Structure => "its node is a structure; give the tag a `field`",
            ValueProblem::NoSuchElement => "its node has no element at that `index`",
            ValueProblem::NoSuchField => "its node has no such `field`",
            ValueProblem::NoDefinition => {
                "the server does not define its node's structure; use the field's own node"
            }
            ValueProblem::DefinitionMismatch => {
                "its node's value does not match the server's definition of the structure; use the field's own node"
            }
            ValueProblem::NoSuchBit => "its node is not a whole number that has that `bit`",
            ValueProblem::Text => {
                "its node holds text that is not a plain number; give the tag `kind = \"text\"`"
            }
            ValueProblem::TextTooLong => "its text is over 64 KiB",
            ValueProblem::TooLarge => "its value is too large for the server to send or for us to accept",
            ValueProblem::Undecodable => "its value is not validly encoded",
            ValueProblem::InvalidDate => "its node is a DTL that holds no valid date",
            ValueProblem::NotUtf8 => "its text is not UTF-8, so it is read as Windows-1252",
        }
    }

    pub fn kind(self) -> TagProblemKind {
        if self == ValueProblem::NotUtf8 { TagProblemKind::TextNotUtf8 } else { TagProblemKind::WrongShape }
    }

    pub(super) fn status(self) -> StatusCode {
        match self {
            ValueProblem::NoSuchElement => StatusCode::BadIndexRangeNoData,
            ValueProblem::TextTooLong | ValueProblem::TooLarge => StatusCode::BadEncodingLimitsExceeded,
            ValueProblem::DefinitionMismatch => StatusCode::BadDecodingError,
            _ => StatusCode::BadTypeMismatch,
        }
    }

    pub(super) fn of_bad_status(status: Status) -> Option<ValueProblem> {
        match without_flags(status.0.into()) {
            StatusCode::BadEncodingLimitsExceeded | StatusCode::BadResponseTooLarge => {
                Some(ValueProblem::TooLarge)
            }
            StatusCode::BadDecodingError => Some(ValueProblem::Undecodable),
            _ => None,
        }
    }
}

impl From<SelectError> for ValueProblem {
    fn from(error: SelectError) -> ValueProblem {
        match error {
            SelectError::NeedsIndex => ValueProblem::Array,
            SelectError::NoSuchElement => ValueProblem::NoSuchElement,
            SelectError::NoSuchField => ValueProblem::NoSuchField,
            SelectError::NoDefinition => ValueProblem::NoDefinition,
            SelectError::DefinitionMismatch => ValueProblem::DefinitionMismatch,
            SelectError::TooLarge => ValueProblem::TooLarge,
        }
    }
}
