//! Turns one OPC UA value into the value of a tag of some kind, exactly. It does no I/O.

use jiff::civil;
use opcua::types::Variant;
use tagbridge_core::series::Value;
use tagbridge_model::{Decode, Kind, TagSpec};
use tagbridge_opcua::wire::{decode_text, time_of};

use super::problem::ValueProblem;

const MAX_TEXT_BYTES: usize = 64 << 10;

/// Converts a scalar or a character array. A null gives `None`. `not_utf8` is set if bytes had to be read as
/// Windows-1252.
#[inline]
pub fn convert(
    variant: &Variant,
    spec: &TagSpec,
    not_utf8: &mut bool,
) -> Result<Option<Value>, ValueProblem> {
    match number(variant) {
        Some(number) => Ok(Some(number)),
        None => convert_other(variant, spec, not_utf8),
    }
}

#[inline]
fn number(variant: &Variant) -> Option<Value> {
    Some(match variant {
        Variant::Double(x) => Value::F64(*x),
        Variant::Float(x) => Value::F32(*x),
        Variant::Boolean(flag) => Value::Bool(*flag),
        Variant::SByte(n) => Value::Int((*n).into()),
        Variant::Int16(n) => Value::Int((*n).into()),
        Variant::Int32(n) => Value::Int((*n).into()),
        Variant::Int64(n) => Value::Int(*n),
        Variant::Byte(n) => Value::UInt((*n).into()),
        Variant::UInt16(n) => Value::UInt((*n).into()),
        Variant::UInt32(n) => Value::UInt((*n).into()),
        Variant::UInt64(n) => Value::UInt(*n),
        Variant::StatusCode(status) => Value::UInt(status.bits().into()),
        _ => return None,
    })
}

fn convert_other(
    variant: &Variant,
    spec: &TagSpec,
    not_utf8: &mut bool,
) -> Result<Option<Value>, ValueProblem> {
    let mut of_bytes = |bytes: &[u8]| match siemens_date_and_time(bytes) {
        Some(moment) => text_value(&moment.to_string(), spec),
        None => {
            let (text, was_transcoded) = decode_text(bytes);
            *not_utf8 |= was_transcoded;
            text_or_number(&text, spec)
        }
    };
    Ok(Some(match variant {
        Variant::String(string) => text_or_number(string.as_ref(), spec)?,
        Variant::LocalizedText(localized) => text_or_number(localized.text.as_ref(), spec)?,
        Variant::ByteString(bytes) if spec.decode == Decode::Text => of_bytes(bytes.as_ref())?,
        Variant::ByteString(bytes) => text_value(&bytes.as_base64(), spec)?,
        Variant::Array(array) if spec.kind == Kind::Text || spec.decode == Decode::Text => {
            let values = || array.values.iter();
            if let Some(bytes) = values().map(as_char).collect::<Option<Vec<_>>>() {
                of_bytes(&bytes)?
            } else {
                let units: Vec<_> =
                    values().map(as_wide_char).collect::<Option<_>>().ok_or(ValueProblem::Array)?;
                let until_nul = units.split(|unit| *unit == 0).next().unwrap_or_default();
                text_or_number(&String::from_utf16(until_nul).or(Err(ValueProblem::Array))?, spec)?
            }
        }
        Variant::Array(_) => return Err(ValueProblem::Array),
        Variant::QualifiedName(name) => text_value(name.name.as_ref(), spec)?,
        Variant::XmlElement(xml) => text_value(&xml.to_string(), spec)?,
        Variant::Guid(guid) => text_value(&guid.to_string(), spec)?,
        Variant::NodeId(id) => text_value(&id.to_string(), spec)?,
        Variant::ExpandedNodeId(id) => text_value(&id.to_string(), spec)?,
        Variant::DateTime(moment) if time_of(**moment).is_some() => {
            text_value(&format!("{:?}", moment.as_chrono()), spec)?
        }
        Variant::DateTime(_) | Variant::Empty => return Ok(None),
        Variant::Variant(inner) => return convert(inner, spec, not_utf8),
        _ => return Err(ValueProblem::Structure),
    }))
}

fn as_char(element: &Variant) -> Option<u8> {
    match element {
        Variant::Byte(byte) => Some(*byte),
        Variant::SByte(byte) => Some(*byte as u8),
        _ => None,
    }
}

fn as_wide_char(element: &Variant) -> Option<u16> {
    if let Variant::UInt16(unit) = element { Some(*unit) } else { None }
}

/// Stores the text as text, even if it looks like a number. Base64, for example, may be all digits.
pub fn text_value(text: &str, spec: &TagSpec) -> Result<Value, ValueProblem> {
    match text.len() {
        _ if spec.kind.is_numeric() => Err(ValueProblem::Text),
        0..=MAX_TEXT_BYTES => Ok(Value::Text(text.into())),
        _ => Err(ValueProblem::TextTooLong),
    }
}

/// A text tag keeps every character, and a state tag takes a number only if it is one of its codes.
fn text_or_number(text: &str, spec: &TagSpec) -> Result<Value, ValueProblem> {
    let is_code =
        |number: &Value| spec.states.iter().any(|(code, _)| number.integer() == Some((*code).into()));
    let number = match spec.kind {
        Kind::Analog | Kind::Counter => plain_number(text),
        Kind::State => plain_number(text).filter(is_code),
        Kind::Text => None,
    };
    number.map_or_else(|| text_value(text, spec), Ok)
}

/// Parses a number such as `12`, ` -0012.50` or `1.5e3`. It refuses `NaN`, and `12,5`, whose comma might also separate
/// thousands.
fn plain_number(text: &str) -> Option<Value> {
    let text = text.trim();
    let whole = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::UInt));
    whole.ok().or_else(|| text.parse().ok().filter(|x: &f64| x.is_finite()).map(Value::F64))
}

/// Eight bytes of binary-coded decimal: year, month, day, hour, minute, second, then three digits of
/// milliseconds and one of the weekday. Text is not mistaken for it, as the month would be a control character.
fn siemens_date_and_time(bytes: &[u8]) -> Option<civil::DateTime> {
    let decimal =
        |byte: u8| (byte >> 4 < 10 && byte & 15 < 10).then_some((byte >> 4) as i8 * 10 + (byte & 15) as i8);
    let [year, month, day, hour, minute, second, hundredths, last] =
        <[u8; 8]>::try_from(bytes).ok()?.map(decimal);
    let year = i16::from(year?) + if year? < 90 { 2000 } else { 1900 };
    let millis = i32::from(hundredths?) * 10 + i32::from(last? / 10);
    civil::DateTime::new(year, month?, day?, hour?, minute?, second?, millis * 1_000_000).ok()
}

/// The body of a Siemens DTL structure. Like the controller's own clock, it has no time zone.
pub fn siemens_dtl(body: &[u8]) -> Option<civil::DateTime> {
    let [year_low, year_high, month, day, _weekday, hour, minute, second, nanos @ ..] =
        <[u8; 12]>::try_from(body).ok()?;
    let [month, day, hour, minute, second] = [month, day, hour, minute, second].map(|byte| byte as i8);
    let year = i16::from_le_bytes([year_low, year_high]);
    civil::DateTime::new(year, month, day, hour, minute, second, i32::from_le_bytes(nanos)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variant: impl Into<Variant>, kind: Kind) -> Result<String, ValueProblem> {
        let spec = TagSpec { kind, states: [(1, "on".into())].into(), ..TagSpec::default() };
        convert(&variant.into(), &spec, &mut false).map(|value| format!("{:?}", value.unwrap()))
    }

    #[test]
    fn a_string_is_a_number_only_if_it_is_plain_and_the_tag_takes_numbers() {
        assert_eq!(read(" +0012.50\r\n", Kind::Analog).unwrap(), "F64(12.5)");
        assert_eq!(read("18446744073709551615", Kind::Counter).unwrap(), "UInt(18446744073709551615)");
        assert_eq!(read("01", Kind::State).unwrap(), "Int(1)");
        assert_eq!(read("02", Kind::State).unwrap(), r#"Text("02")"#);
        assert_eq!(read("01", Kind::Text).unwrap(), r#"Text("01")"#);
        for other in ["", "12,5", "12 kg", "NaN", "inf", "1e999", "0x10"] {
            assert_eq!(read(other, Kind::Analog), Err(ValueProblem::Text), "{other}");
        }
        let base64_is_1234 = opcua::types::ByteString::from(vec![0xd7, 0x6d, 0xf8]);
        assert_eq!(read(base64_is_1234, Kind::Analog), Err(ValueProblem::Text));
    }

    #[test]
    fn arrays_of_characters_are_text_or_a_siemens_date() {
        let text = |variant: Variant| read(variant, Kind::Text).unwrap();
        assert_eq!(text(b"LOT-42\0x".to_vec().into()), r#"Text("LOT-42")"#);
        assert_eq!(text(vec![0x4b_u16, 0xe4, 0, 0x41].into()), r#"Text("Kä")"#);
        assert_eq!(
            text(b"\x27\x03\x01\x06\x30\x59\x25\x12".to_vec().into()),
            r#"Text("2027-03-01T06:30:59.251")"#
        );
        assert_eq!(text(b"\x90\x01\x01\0\0\0\0\x02".to_vec().into()), r#"Text("1990-01-01T00:00:00")"#);
        assert_eq!(read(vec![1.5], Kind::Text), Err(ValueProblem::Array));
        assert_eq!(read(b"12".to_vec(), Kind::Analog), Err(ValueProblem::Array));
    }
}
