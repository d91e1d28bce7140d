//! The encoding of every stored structure: postcard, which is the same on all architectures, and CRC-32 checksums.

use serde::{Deserialize, Serialize};

/// The bytes are not a valid encoding, or their checksum does not match.
#[derive(Debug, PartialEq)]
pub struct Corrupt;

#[inline]
pub fn put<T: Serialize + ?Sized>(bytes: &mut Vec<u8>, value: &T) {
    postcard::serialize_with_flavor(value, Append(bytes)).expect("stored types know their lengths");
}

/// Makes postcard append its output to a vector.
struct Append<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        // A number has only a few bytes, and pushing those is quicker than a call to copy them.
        match bytes.len() {
            ..=4 => bytes.iter().for_each(|byte| self.0.push(*byte)),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub fn bytes_of<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::new();
    put(&mut bytes, value);
    bytes
}

/// Decodes a value from the front of `bytes`, and advances `bytes` past it.
#[inline]
pub fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T, Corrupt> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(|_| Corrupt)?;
    *bytes = rest;
    Ok(value)
}

/// Maps 0, -1, 1, -2 to 0, 1, 2, 3, so that a small difference of either sign has few bits.
#[inline]
pub fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63).cast_unsigned()
}

#[inline]
pub fn unzigzag(code: u64) -> i64 {
    (code >> 1).cast_signed() ^ -(code & 1).cast_signed()
}

/// The length of a checksum.
pub const CHECKSUM: usize = 4;

/// Appends the CRC-32 of `bytes[from..]`.
pub fn add_checksum(bytes: &mut Vec<u8>, from: usize) {
    let checksum = crc32fast::hash(&bytes[from..]);
    bytes.extend(checksum.to_le_bytes());
}

/// Verifies the checksum at the end, and returns the bytes before it. Empty data is refused, so that a run of zeros
/// never passes.
pub fn checked(bytes: &[u8]) -> Result<&[u8], Corrupt> {
    match bytes.split_last_chunk() {
        Some((body, sum)) if !body.is_empty() && crc32fast::hash(body) == u32::from_le_bytes(*sum) => {
            Ok(body)
        }
        _ => Err(Corrupt),
    }
}

/// The position and length of a part of a file, including the checksum at its end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FileRange {
    pub offset: u64,
    pub length: u32,
}
