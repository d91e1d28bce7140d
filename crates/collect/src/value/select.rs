//! Selects the element, field or bit of a node's value that a tag stands for. It does no I/O.

use opcua::types::Variant;
use opcua::types::type_loader::ByteStringBody;
use tagbridge_core::series::{Quality, Status, Value};
use tagbridge_model::{Kind, TagSpec};
use tagbridge_opcua::structure::{Layout, Selected, select_part};
use tagbridge_opcua::wire::NOT_UTF8;

use super::convert::{convert, siemens_dtl, text_value};
use super::problem::ValueProblem;

/// The value and status to store. A value that comes with a bad status is dropped, since it is never shown.
#[inline]
pub fn select(
    whole: &Variant,
    status: Status,
    spec: &TagSpec,
    layout: Option<&Layout>,
) -> (Option<Value>, Status, Option<ValueProblem>) {
    let (mut not_utf8, status) = (status.0 & NOT_UTF8 != 0, Status(status.0 & !NOT_UTF8));
    if status.quality() == Quality::Bad || matches!(whole, Variant::Empty) {
        return (None, status, ValueProblem::of_bad_status(status));
    }
    let value = match whole {
        _ if is_part(spec) => part(whole, spec, layout, &mut not_utf8),
        Variant::ExtensionObject(_) => part(whole, spec, layout, &mut not_utf8),
        _ => convert(whole, spec, &mut not_utf8),
    };
    match value {
        Ok(value) => {
            // The flag applies to the whole node, and the element that this tag selects may be valid UTF-8.
            let is_affected = not_utf8 && matches!(&value, Some(Value::Text(text)) if !text.is_ascii());
            (value, status, is_affected.then_some(ValueProblem::NotUtf8))
        }
        Err(value_problem) => (None, Status(value_problem.status().bits()), Some(value_problem)),
    }
}

/// Whether the tag is only a part of its node.
#[inline]
pub fn is_part(spec: &TagSpec) -> bool {
    spec.index.is_some() || spec.bit.is_some() || spec.field.is_some()
}

/// Whether [`select`] may need the layout of the node's data type. A text tag's node may be a Siemens DTL.
pub fn needs_layout(spec: &TagSpec) -> bool {
    spec.field.is_some() || spec.kind == Kind::Text
}

/// A node's value if that is a single number, text or date, for showing it where there is no tag.
pub fn scalar(whole: &Variant, layout: Option<&Layout>) -> Option<Value> {
    let spec = TagSpec { kind: Kind::Text, ..TagSpec::default() };
    if whole.is_array() { None } else { select(whole, Status::GOOD, &spec, layout).0 }
}

fn part(
    whole: &Variant,
    spec: &TagSpec,
    layout: Option<&Layout>,
    not_utf8: &mut bool,
) -> Result<Option<Value>, ValueProblem> {
    let chosen = match select_part(whole, layout, spec.field.as_deref().unwrap_or_default(), spec.index)? {
        Selected::Value(chosen, was_transcoded) => {
            *not_utf8 |= was_transcoded;
            chosen
        }
        Selected::Structure(body, layout) => {
            if spec.kind != Kind::Text
                || !(layout.is_some_and(Layout::is_siemens_dtl) || is_sent_as_dtl(whole))
            {
                return Err(ValueProblem::Structure);
            }
            let moment = siemens_dtl(&body).ok_or(ValueProblem::InvalidDate)?;
            return text_value(&moment.to_string(), spec).map(Some);
        }
    };
    let value = convert(&chosen, spec, not_utf8);
    let Some(bit) = spec.bit else { return value };
    let width = match *chosen {
        Variant::SByte(_) | Variant::Byte(_) => 8,
        Variant::Int16(_) | Variant::UInt16(_) => 16,
        Variant::Int32(_) | Variant::UInt32(_) => 32,
        Variant::Int64(_) | Variant::UInt64(_) => 64,
        _ => 0,
    };
    let word =
        value?.and_then(|word| word.integer()).filter(|_| bit < width).ok_or(ValueProblem::NoSuchBit)?;
    Ok(Some(Value::Bool(word >> bit & 1 == 1)))
}

/// A controller that publishes no definitions may still name the type in the id of its encoding.
fn is_sent_as_dtl(whole: &Variant) -> bool {
    let Variant::ExtensionObject(object) = whole else { return false };
    object.inner_as::<ByteStringBody>().is_some_and(|body| body.encoding_id().to_string().ends_with("_DTL"))
}

#[cfg(test)]
mod tests {
    use opcua::types::StatusCode;

    use super::*;

    fn chosen(
        whole: impl Into<Variant>,
        index: Option<u32>,
        bit: Option<u8>,
    ) -> Result<Option<Value>, ValueProblem> {
        let (value, _, value_problem) =
            select(&whole.into(), Status::GOOD, &TagSpec { index, bit, ..TagSpec::default() }, None);
        value_problem.map_or(Ok(value), Err)
    }

    #[test]
    fn an_element_and_then_a_bit_are_selected() {
        assert_eq!(chosen(vec![1.5_f32, 2.5], Some(1), None), Ok(Some(Value::F32(2.5))));
        assert_eq!(chosen(vec![0_i16, i16::MIN], Some(1), Some(15)), Ok(Some(Value::Bool(true))));
        assert_eq!(chosen(0b100_u8, None, Some(1)), Ok(Some(Value::Bool(false))));
    }

    #[test]
    fn what_the_node_lacks_is_never_made_up() {
        assert_eq!(chosen(vec![1_i32], Some(1), None), Err(ValueProblem::NoSuchElement));
        assert_eq!(chosen(vec![1_i32], None, None), Err(ValueProblem::Array));
        assert_eq!(chosen(-1_i16, None, Some(16)), Err(ValueProblem::NoSuchBit));
        assert_eq!(chosen(1.0, None, Some(0)), Err(ValueProblem::NoSuchBit));
        assert_eq!(chosen("twelve", None, None), Err(ValueProblem::Text));
    }

    #[test]
    fn a_bad_status_is_kept_exactly_and_its_zero_is_not() {
        let status = Status(StatusCode::BadSensorFailure.bits() | 0x0500);
        assert_eq!(select(&Variant::Double(0.0), status, &TagSpec::default(), None), (None, status, None));
    }
}
