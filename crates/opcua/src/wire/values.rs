//! Decodes OPC UA's built-in types (Part 6, 5.2.2), so that a flaw in one value affects only that value.
//!
//! The library's decoder gives up on a whole message for one string that is not UTF-8 or one array past its
//! limit. This one reads past the flaw, and reports it in the status of the value that has it.

use std::borrow::Cow;

use opcua::types::{
    Array, ByteString, DataValue, DateTime, ExpandedNodeId, Guid, LocalizedText, NodeId, QualifiedName,
    StatusCode, UAString, Variant, VariantScalarTypeId,
};

use super::RequestError;
use super::limits::MAX_ARRAY_LENGTH;

/// Set in the status of a value whose text was not UTF-8 and has been read as Windows-1252. The standard
/// reserves this bit for use within an application (Part 4, 7.39.1).
pub const NOT_UTF8: u32 = 1 << 29;

const MAX_NESTING: u8 = 16;
/// Bounds the memory of one response: an element takes one byte on the wire, and some thirty when decoded.
const MAX_ELEMENTS: usize = 4 * MAX_ARRAY_LENGTH;

/// The bytes end too early or name a type that does not exist, so the start of the next value is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Undecodable;

pub type Decoded<T> = Result<T, Undecodable>;

impl From<Undecodable> for RequestError {
    fn from(_: Undecodable) -> RequestError {
        RequestError::malformed("a response cannot be decoded")
    }
}

/// Decodes a controller's text up to the first NUL. Text that is not UTF-8 is read as Windows-1252, and the flag is
/// then true.
pub fn decode_text(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    transcode(bytes.split(|byte| *byte == 0).next().unwrap_or_default())
}

fn transcode(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    match str::from_utf8(bytes) {
        Ok(text) => (text.into(), false),
        Err(_) => (encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0, true),
    }
}

pub struct Decoder<'a> {
    pub rest: &'a [u8],
    /// Whether text that is not UTF-8 has been read since the last [`Decoder::status_of_value`].
    not_utf8: bool,
    /// Why a value that has been read since then was dropped.
    dropped: Option<StatusCode>,
    nesting: u8,
    elements_left: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8]) -> Decoder<'a> {
        Decoder { rest: bytes, not_utf8: false, dropped: None, nesting: 0, elements_left: MAX_ELEMENTS }
    }

    #[inline]
    pub fn fixed<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(Undecodable)?;
        self.rest = rest;
        Ok(*bytes)
    }

    pub fn take(&mut self, length: usize) -> Decoded<&'a [u8]> {
        self.rest.split_off(..length).ok_or(Undecodable)
    }

    #[inline]
    pub fn byte(&mut self) -> Decoded<u8> {
        self.fixed().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Decoded<u16> {
        self.fixed().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Decoded<u32> {
        self.fixed().map(u32::from_le_bytes)
    }

    pub fn i32(&mut self) -> Decoded<i32> {
        self.fixed().map(i32::from_le_bytes)
    }

    #[inline]
    pub fn i64(&mut self) -> Decoded<i64> {
        self.fixed().map(i64::from_le_bytes)
    }

    #[inline]
    pub fn f64(&mut self) -> Decoded<f64> {
        self.fixed().map(f64::from_le_bytes)
    }

    pub fn status(&mut self) -> Decoded<StatusCode> {
        self.u32().map(StatusCode::from)
    }

    pub fn date_time(&mut self) -> Decoded<DateTime> {
        self.i64().map(|ticks| DateTime::from(ticks.max(0)))
    }

    /// Reads a field that is present only if a bit of an encoding mask says so.
    #[inline]
    pub fn when<T>(
        &mut self,
        present: bool,
        read: impl FnOnce(&mut Self) -> Decoded<T>,
    ) -> Decoded<Option<T>> {
        present.then(|| read(self)).transpose()
    }

    /// The length of an array or a string, or `None` for a null one. It is at most the number of bytes left.
    pub fn length(&mut self) -> Decoded<Option<usize>> {
        let length = usize::try_from(self.i32()?).ok();
        if length > Some(self.rest.len()) { Err(Undecodable) } else { Ok(length) }
    }

    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Decoded<T>) -> Decoded<Option<Vec<T>>> {
        let Some(length) = self.length()? else { return Ok(None) };
        self.count_elements(length)?;
        (0..length).map(|_| read(self)).collect::<Decoded<_>>().map(Some)
    }

    pub(super) fn count_elements(&mut self, count: usize) -> Decoded<()> {
        let left = self.elements_left.checked_sub(count).filter(|_| count <= MAX_ARRAY_LENGTH);
        self.elements_left = left.ok_or(Undecodable)?;
        Ok(())
    }

    pub fn bytes(&mut self) -> Decoded<Option<&'a [u8]>> {
        self.length()?.map(|length| self.take(length)).transpose()
    }

    pub fn byte_string(&mut self) -> Decoded<ByteString> {
        Ok(self.bytes()?.map(|bytes| bytes.to_vec().into()).unwrap_or_default())
    }

    /// Reads a String, and decodes it with [`decode_text`].
    pub fn string(&mut self) -> Decoded<UAString> {
        let Some((text, not_utf8)) = self.bytes()?.map(decode_text) else { return Ok(UAString::null()) };
        self.not_utf8 |= not_utf8;
        Ok(text.into_owned().into())
    }

    pub fn localized_text(&mut self) -> Decoded<LocalizedText> {
        let mask = self.byte()?;
        let locale = self.when(mask & 1 != 0, Self::string)?.unwrap_or_default();
        Ok(LocalizedText { locale, text: self.when(mask & 2 != 0, Self::string)?.unwrap_or_default() })
    }

    pub fn qualified_name(&mut self) -> Decoded<QualifiedName> {
        Ok(QualifiedName { namespace_index: self.u16()?, name: self.string()? })
    }

    fn guid(&mut self) -> Decoded<Guid> {
        self.fixed().map(|bytes| uuid::Uuid::from_bytes_le(bytes).into())
    }

    pub fn node_id(&mut self) -> Decoded<NodeId> {
        self.expanded_node_id().map(|id| id.node_id)
    }

    pub fn expanded_node_id(&mut self) -> Decoded<ExpandedNodeId> {
        let mask = self.byte()?;
        let node_id = match mask & 0x3f {
            0 => NodeId::new(0, u32::from(self.byte()?)),
            1 => NodeId::new(self.byte()?.into(), u32::from(self.u16()?)),
            2 => NodeId::new(self.u16()?, self.u32()?),
            // An identifier is opaque, so it does not end at a NUL.
            3 => NodeId::new(self.u16()?, transcode(self.bytes()?.unwrap_or_default()).0.into_owned()),
            4 => NodeId::new(self.u16()?, self.guid()?),
            5 => NodeId::new(self.u16()?, self.byte_string()?),
            _ => return Err(Undecodable),
        };
        let namespace_uri = self.when(mask & 0x80 != 0, Self::string)?.unwrap_or_default();
        let server_index = self.when(mask & 0x40 != 0, Self::u32)?.unwrap_or_default();
        Ok(ExpandedNodeId { node_id, namespace_uri, server_index })
    }

    pub fn skip_diagnostic_info(&mut self) -> Decoded<()> {
        loop {
            let mask = self.byte()?;
            self.take(4 * (mask & 0x0f).count_ones() as usize)?;
            self.when(mask & 0x10 != 0, Self::bytes)?;
            self.when(mask & 0x20 != 0, Self::u32)?;
            if mask & 0x40 == 0 {
                return Ok(());
            }
        }
    }

    pub(super) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Decoded<T>) -> Decoded<T> {
        if self.nesting >= MAX_NESTING {
            return Err(Undecodable);
        }
        self.nesting += 1;
        let value = read(self);
        self.nesting -= 1;
        value
    }

    /// One value of the built-in type that has this number in Part 6, 5.1.2.
    #[inline]
    pub fn scalar(&mut self, built_in_type: u8) -> Decoded<Variant> {
        Ok(match built_in_type {
            0 => Variant::Empty,
            1 => Variant::Boolean(self.byte()? != 0),
            2 => Variant::SByte(i8::from_le_bytes(self.fixed()?)),
            3 => Variant::Byte(self.byte()?),
            4 => Variant::Int16(i16::from_le_bytes(self.fixed()?)),
            5 => Variant::UInt16(self.u16()?),
            6 => Variant::Int32(self.i32()?),
            7 => Variant::UInt32(self.u32()?),
            8 => Variant::Int64(self.i64()?),
            9 => Variant::UInt64(u64::from_le_bytes(self.fixed()?)),
            10 => Variant::Float(f32::from_le_bytes(self.fixed()?)),
            11 => Variant::Double(self.f64()?),
            other => return self.non_numeric(other),
        })
    }

    fn non_numeric(&mut self, built_in_type: u8) -> Decoded<Variant> {
        Ok(match built_in_type {
            12 => self.string()?.into(),
            13 => self.date_time()?.into(),
            14 => self.guid()?.into(),
            // Types 26 to 31 are reserved, and a decoder must read them as a ByteString.
            15 | 26..=31 => self.byte_string()?.into(),
            16 => Variant::XmlElement(self.string()?.as_ref().into()),
            17 => self.node_id()?.into(),
            18 => self.expanded_node_id()?.into(),
            19 => self.status()?.into(),
            20 => self.qualified_name()?.into(),
            21 => self.localized_text()?.into(),
            22 => self.nested(Self::extension_object)?.into(),
            23 => self.nested(Self::data_value)?.into(),
            24 => Variant::Variant(Box::new(self.nested(Self::variant)?)),
            25 => self.skip_diagnostic_info().map(|()| Variant::DiagnosticInfo(Box::default()))?,
            _ => return Err(Undecodable),
        })
    }

    /// Reads past `count` values of a built-in type.
    pub fn skip(&mut self, built_in_type: u8, count: usize) -> Decoded<()> {
        const SIZES: [usize; 12] = [0, 1, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8];
        match SIZES.get(usize::from(built_in_type)) {
            Some(size) => self.take(size.checked_mul(count).ok_or(Undecodable)?).map(drop),
            None if built_in_type == 12 => (0..count).try_for_each(|_| self.bytes().map(drop)),
            None => (0..count).try_for_each(|_| self.non_numeric(built_in_type).map(drop)),
        }
    }

    /// Returns `Variant::Empty` for a value that had to be dropped. [`Decoder::status_of_value`] then says why.
    #[inline]
    pub fn variant(&mut self) -> Decoded<Variant> {
        match self.byte()? {
            built_in_type @ ..0x40 => self.scalar(built_in_type),
            mask => self.array_variant(mask),
        }
    }

    fn array_variant(&mut self, mask: u8) -> Decoded<Variant> {
        let mut value = match self.when(mask & 0x80 != 0, Self::length)? {
            Some(length) => self.array(mask & 0x3f, length.unwrap_or(0))?,
            None => self.scalar(mask & 0x3f)?,
        };
        let dimensions = self.when(mask & 0x40 != 0, |decoder| decoder.list(Self::u32))?.flatten();
        if let (Variant::Array(array), Some(dimensions)) = (&mut value, dimensions)
            && dimensions.len() > 1
            && !array.values.is_empty()
        {
            let count = dimensions.iter().try_fold(1_u32, |count, length| count.checked_mul(*length));
            if count != Some(array.values.len() as u32) {
                self.dropped = Some(StatusCode::BadDecodingError);
                return Ok(Variant::Empty);
            }
            array.dimensions = Some(dimensions);
        }
        Ok(value)
    }

    /// The elements of an array whose length has been read.
    pub fn array(&mut self, built_in_type: u8, length: usize) -> Decoded<Variant> {
        if self.count_elements(length).is_err() {
            self.skip(built_in_type, length)?;
            self.dropped = Some(StatusCode::BadEncodingLimitsExceeded);
            return Ok(Variant::Empty);
        }
        let values = (0..length).map(|_| self.scalar(built_in_type)).collect::<Decoded<_>>()?;
        let value_type = VariantScalarTypeId::from_encoding_mask(built_in_type);
        let array = |value_type| Variant::Array(Box::new(Array { value_type, values, dimensions: None }));
        Ok(value_type.map_or(Variant::Empty, array))
    }

    /// The status that the server sent with the value just read, changed to report a flaw in that value.
    #[inline]
    pub fn status_of_value(&mut self, sent: u32) -> u32 {
        let (not_utf8, dropped) = (std::mem::take(&mut self.not_utf8), self.dropped.take());
        dropped.map_or(sent & !NOT_UTF8 | if not_utf8 { NOT_UTF8 } else { 0 }, |status| status.bits())
    }

    /// Reads a DataValue (Part 6, 5.2.2.17).
    pub fn data_value(&mut self) -> Decoded<DataValue> {
        let mask = self.byte()?;
        let value = self.when(mask & 0x01 != 0, Self::variant)?;
        let sent = self.when(mask & 0x02 != 0, Self::u32)?;
        let status = self.status_of_value(sent.unwrap_or(0));
        Ok(DataValue {
            value,
            status: (sent.is_some() || status != 0).then(|| status.into()),
            source_timestamp: self.when(mask & 0x04 != 0, Self::date_time)?,
            source_picoseconds: self.when(mask & 0x10 != 0, Self::u16)?,
            server_timestamp: self.when(mask & 0x08 != 0, Self::date_time)?,
            server_picoseconds: self.when(mask & 0x20 != 0, Self::u16)?,
        })
    }
}

#[cfg(test)]
mod tests;
