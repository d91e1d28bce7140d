//! Follows a tag's `field` and `index` into a value.

use std::borrow::Cow;

use opcua::types::type_loader::ByteStringBody;
use opcua::types::{ExtensionObject, Variant};

use super::error::SelectError;
use super::reader::FieldReader;
use super::{Layout, Structure};
use crate::wire::{NOT_UTF8, encoding_context};

#[derive(Debug, PartialEq)]
pub enum Selected<'a> {
    /// A value. If it was decoded here, the flag says that its text was not UTF-8.
    Value(Cow<'a, Variant>, bool),
    /// A structure's bytes, and its layout if that is known.
    Structure(Vec<u8>, Option<&'a Layout>),
}

/// `layout` is that of the variable's data type, and `field` is like `[1].Torques[2]`, or empty. `index` applies
/// to the first array on the way that `field` does not index.
pub fn select_part<'a>(
    whole: &'a Variant,
    layout: Option<&'a Layout>,
    field: &str,
    index: Option<u32>,
) -> Result<Selected<'a>, SelectError> {
    let mut selector = Selector { field, index };
    let value = selector.element_of(Cow::Borrowed(whole))?;
    let Variant::ExtensionObject(object) = &*value else { return selector.finish(value, false) };
    let body = body_of(object);
    if selector.field.is_empty() {
        return selector.finish_at_structure(&body, layout);
    }
    let Some(layout @ Layout::Structure(structure)) = layout else { return Err(SelectError::NoDefinition) };
    check_against_definition(object, &body, layout, structure)?;
    selector.select_field(structure, &mut FieldReader::new(&body))
}

pub(super) fn body_of(object: &ExtensionObject) -> Cow<'_, [u8]> {
    if let Some(body) = object.inner_as::<ByteStringBody>() {
        return body.raw_body().as_ref().into();
    }
    // A few of the standard's structures arrive decoded.
    let mut encoded = Vec::new();
    let written = object.body.as_ref().map(|body| body.encode_binary(&mut encoded, &encoding_context()));
    if matches!(written, Some(Ok(()))) { encoded.into() } else { Cow::default() }
}

/// Checks that the definition accounts for exactly the bytes of the body. Fields are found by counting bytes, so if the
/// definition lacked a field, each later field would get the value of another.
pub(super) fn check_against_definition(
    object: &ExtensionObject,
    body: &[u8],
    layout: &Layout,
    structure: &Structure,
) -> Result<(), SelectError> {
    let mut reader = FieldReader::new(body);
    // A variable may hold a subtype of its data type, which has more fields at the end.
    let is_subtype = !structure.encoding_id.is_null()
        && object
            .inner_as::<ByteStringBody>()
            .is_some_and(|body| *body.encoding_id() != structure.encoding_id);
    match reader.skip(layout, 1) {
        Ok(()) if !reader.decoder.rest.is_empty() && !is_subtype => Err(SelectError::DefinitionMismatch),
        // The fields before one of an undefined type can still be found.
        Ok(()) | Err(SelectError::NoDefinition) => Ok(()),
        Err(error) => Err(error),
    }
}

/// What is left to select.
struct Selector<'f> {
    field: &'f str,
    index: Option<u32>,
}

impl Selector<'_> {
    /// The position to take in an array with these dimensions, or `None` if there is no index to apply.
    /// A single index counts through a whole matrix, row by row.
    fn position(&mut self, dimensions: &[u32]) -> Result<Option<usize>, SelectError> {
        let mut indexes = Vec::new();
        while indexes.len() < dimensions.len()
            && let Some((inside, rest)) = self.field.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            indexes.extend(inside.split(',').map(|index| index.trim().parse().unwrap_or(u32::MAX)));
            self.field = rest;
        }
        if indexes.is_empty() {
            indexes.extend(self.index.take());
        }
        match indexes[..] {
            [] => Ok(None),
            [index]
                if index < dimensions.iter().fold(1_u32, |count, length| count.saturating_mul(*length)) =>
            {
                Ok(Some(index as usize))
            }
            _ if indexes.len() == dimensions.len()
                && indexes.iter().zip(dimensions).all(|(at, length)| at < length) =>
            {
                let position = indexes.iter().zip(dimensions).fold(0, |row, (at, length)| row * length + at);
                Ok(Some(position as usize))
            }
            _ => Err(SelectError::NoSuchElement),
        }
    }

    /// Applies indexes for as long as the value is an array and there are any.
    fn element_of<'a>(&mut self, value: Cow<'a, Variant>) -> Result<Cow<'a, Variant>, SelectError> {
        let position = match &*value {
            Variant::Array(array) => {
                self.position(array.dimensions.as_deref().unwrap_or(&[array.values.len() as u32]))?
            }
            // A server may send an array of bytes as a ByteString.
            Variant::ByteString(bytes) => self.position(&[bytes.as_ref().len() as u32])?,
            Variant::Variant(_) => Some(0),
            _ => None,
        };
        let Some(position) = position else { return Ok(value) };
        let element = match &value {
            Cow::Borrowed(value) => element(value, position),
            Cow::Owned(value) => element(value, position).map(|element| Cow::Owned(element.into_owned())),
        };
        self.element_of(element.ok_or(SelectError::NoSuchElement)?)
    }

    /// Reads through a structure to the field that is to be selected, and selects the rest within it.
    fn select_field<'a>(
        &mut self,
        structure: &'a Structure,
        reader: &mut FieldReader<'_>,
    ) -> Result<Selected<'a>, SelectError> {
        let wanted = self.field.strip_prefix('.').unwrap_or(self.field);
        for field in reader.present_fields(structure)? {
            // Compared as text, because a field's own name may hold a dot or a bracket.
            let rest = wanted
                .strip_prefix(&field.name)
                .filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
            let Some(rest) = rest else {
                reader.skip_field(field)?;
                continue;
            };
            self.field = rest;
            let (dimensions, count) = reader.shape(field)?;
            let position = if dimensions.is_empty() { Some(0) } else { self.position(&dimensions)? };
            reader.skip(&field.layout, position.unwrap_or(0))?;
            reader.decoder.status_of_value(0);
            let value = match (position, &*field.layout) {
                (Some(_), layout @ Layout::Structure(_)) if self.field.is_empty() => {
                    let start = reader.decoder.rest;
                    reader.skip(layout, 1)?;
                    return self.finish_at_structure(
                        &start[..start.len() - reader.decoder.rest.len()],
                        Some(layout),
                    );
                }
                (Some(_), Layout::Structure(inner)) => return self.select_field(inner, reader),
                (Some(_), layout) => reader.scalar(layout)?,
                (None, layout) => reader.array(layout, count)?,
            };
            let status = reader.decoder.status_of_value(0);
            if status & !NOT_UTF8 != 0 {
                return Err(SelectError::TooLarge);
            }
            let value = self.element_of(Cow::Owned(value))?;
            return self.finish(value, status == NOT_UTF8);
        }
        Err(if wanted.starts_with('[') { SelectError::NoSuchElement } else { SelectError::NoSuchField })
    }

    fn finish_at_structure<'a>(
        &self,
        body: &[u8],
        layout: Option<&'a Layout>,
    ) -> Result<Selected<'a>, SelectError> {
        self.index.map_or_else(
            || Ok(Selected::Structure(body.to_vec(), layout)),
            |_| Err(SelectError::NoSuchElement),
        )
    }

    /// Fails if anything is left to select.
    fn finish<'a>(&self, value: Cow<'a, Variant>, not_utf8: bool) -> Result<Selected<'a>, SelectError> {
        match (self.field.chars().next(), self.index, &*value) {
            (None, None, _) => Ok(Selected::Value(value, not_utf8)),
            (None | Some('['), ..) => Err(SelectError::NoSuchElement),
            (_, _, Variant::Array(_)) => Err(SelectError::NeedsIndex),
            (_, _, Variant::ExtensionObject(_)) => Err(SelectError::NoDefinition),
            _ => Err(SelectError::NoSuchField),
        }
    }
}

fn element(value: &Variant, position: usize) -> Option<Cow<'_, Variant>> {
    match value {
        Variant::Array(array) => array.values.get(position).map(Cow::Borrowed),
        Variant::ByteString(bytes) => {
            bytes.as_ref().get(position).map(|byte| Cow::Owned(Variant::Byte(*byte)))
        }
        Variant::Variant(inner) => Some(Cow::Borrowed(inner)),
        _ => None,
    }
}
