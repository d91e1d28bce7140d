//! Parses JSON as configuration tools write it, with comments and trailing commas, and limits how deeply it may nest.

use std::fmt;

use anyhow::{Context, Result};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

const MAX_DEPTH: usize = 100;

/// Builds a value at this depth. The parser has no limit of its own, and would overflow the stack.
#[derive(Clone, Copy)]
struct AtDepth(usize);

impl AtDepth {
    fn deeper<E: de::Error>(self) -> Result<AtDepth, E> {
        if self.0 < MAX_DEPTH {
            Ok(AtDepth(self.0 + 1))
        } else {
            Err(E::custom(format!("it nests deeper than the limit of {MAX_DEPTH} levels")))
        }
    }
}

impl<'de> DeserializeSeed<'de> for AtDepth {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {
        $(fn $visit<E>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        })*
    };
}

impl<'de> Visitor<'de> for AtDepth {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        std::iter::from_fn(|| items.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        std::iter::from_fn(|| entries.next_entry_seed(std::marker::PhantomData::<String>, inner).transpose())
            .collect()
    }
}

struct Document(Value);

impl<'de> de::Deserialize<'de> for Document {
    fn deserialize<D: de::Deserializer<'de>>(parser: D) -> Result<Document, D::Error> {
        AtDepth(0).deserialize(parser).map(Document)
    }
}

pub fn parse(text: &str) -> Result<Value> {
    Ok(json5::from_str::<Document>(text).context("it is not JSON that can be read")?.0)
}

/// Returns a field that is not null. Its name is compared without regard to case, as .NET does.
pub fn field<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let found = object.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    found.map(|(_, value)| value).filter(|value| !value.is_null())
}

pub fn text<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    field(object, name)?.as_str().map(str::trim).filter(|text| !text.is_empty())
}

pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|x: &f64| x.is_finite())
}

/// An array's items, or a lone value as one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_nesting_is_refused_and_not_followed() {
        assert!(format!("{:#}", parse(&"[".repeat(1_000_000)).unwrap_err()).contains("limit of 100 levels"));
        assert_eq!(parse("// note\n[{\"a\": [1, null,],},]").unwrap(), serde_json::json!([{"a": [1, null]}]));
    }
}
