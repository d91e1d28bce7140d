//! The limits on what a server sends, and the settings of the library's codec.
//!
//! The library allocates whatever length a field claims, and no setting limits that for an ExtensionObject with an XML
//! body. It therefore decodes only the transport's own messages, which have no ExtensionObject. Every response is
//! decoded by [`super::Decoder`], which compares each length with the bytes that are left.

use std::sync::LazyLock;

use opcua::types::{Context, ContextOwned, DecodingOptions};

pub const MAX_CHUNK_BYTES: usize = 65_535;
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
pub const MAX_ARRAY_LENGTH: usize = 1_000_000;

/// The library's options for decoding a transport message of `length` bytes. No string may claim more than that.
pub fn options(length: usize) -> DecodingOptions {
    DecodingOptions { max_string_length: length, ..DecodingOptions::default() }
}

/// The context that the library needs for encoding. Do not decode a server's bytes with it.
pub fn encoding_context() -> Context<'static> {
    static CONTEXT: LazyLock<ContextOwned> = LazyLock::new(ContextOwned::default);
    CONTEXT.context()
}
