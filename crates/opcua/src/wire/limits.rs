//! The limits on what a server sends, and the library's decoder set up to keep them.
//!
//! The library allocates whatever length a field claims. So no field may claim more bytes than its whole message
//! has, or a few wrong bytes could exhaust the memory of a small machine.

use std::io::Read;
use std::sync::LazyLock;

use opcua::types::type_loader::{ByteStringBody, TypeLoader, TypeLoaderCollection, TypeLoaderPriority};
use opcua::types::{Context, DecodingOptions, DynEncodable, EncodingResult, Error, NamespaceMap, NodeId};

pub const MAX_CHUNK_BYTES: usize = 65_535;
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
pub const MAX_ARRAY_LENGTH: usize = 1_000_000;

static NO_NAMESPACES: LazyLock<NamespaceMap> = LazyLock::new(NamespaceMap::new);

/// The library's decoding options for an input of `length` bytes.
pub fn options(length: usize) -> DecodingOptions {
    DecodingOptions {
        max_message_size: MAX_MESSAGE_BYTES,
        max_chunk_count: 0,
        max_string_length: length,
        max_byte_string_length: length,
        max_array_length: length.min(MAX_ARRAY_LENGTH),
        ..DecodingOptions::default()
    }
}

/// The library's context for an input of `length` bytes. It leaves the body of every ExtensionObject as bytes, for the
/// caller to decode if it needs it.
pub fn context(length: usize) -> Context<'static> {
    static LOADERS: LazyLock<TypeLoaderCollection> = LazyLock::new(|| {
        let mut loaders = TypeLoaderCollection::new_empty();
        loaders.add_type_loader(AsBytes);
        loaders
    });
    Context::new(&NO_NAMESPACES, &LOADERS, options(length))
}

struct AsBytes;

impl TypeLoader for AsBytes {
    fn load_from_binary(
        &self,
        encoding: &NodeId,
        stream: &mut dyn Read,
        context: &Context<'_>,
        length: Option<usize>,
    ) -> Option<EncodingResult<Box<dyn DynEncodable>>> {
        let Some(length) = length.filter(|length| *length <= context.options().max_byte_string_length) else {
            return Some(Err(Error::decoding("a structure claims to be longer than its message")));
        };
        let mut bytes = vec![0; length];
        Some(match stream.read_exact(&mut bytes) {
            Ok(()) => Ok(Box::new(ByteStringBody::new(bytes.into(), encoding.clone()))),
            Err(cause) => Err(cause.into()),
        })
    }

    fn priority(&self) -> TypeLoaderPriority {
        TypeLoaderPriority::Fallback
    }
}

#[cfg(test)]
mod tests {
    use opcua::types::{BinaryDecodable, Variant};

    use super::*;

    #[test]
    fn a_length_past_the_end_of_the_message_is_refused_as_such() {
        let (string, array, structure) = (b"\x0c\0\0\0\x01", b"\x8b\0\0\x01\0", b"\x16\0\x07\x01\0\0\0\x7f");
        for (bytes, cause) in
            [(&string[..], "exceeds"), (array, "exceeds"), (structure, "longer than its message")]
        {
            let error = Variant::decode(&mut { bytes }, &context(bytes.len())).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
