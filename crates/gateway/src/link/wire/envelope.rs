//! Encrypting a message into chunks, and decrypting one chunk.
//!
//! A chunk is `"TB" | version | id | epoch | index | count | nonce | ciphertext | tag`. All before the
//! nonce, the direction and the site's name are associated data, so that a chunk cannot be moved to
//! another message, place in its message, direction or site.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, XNonce};

use super::DropReason;

const MAGIC: &[u8; 2] = b"TB";
pub const VERSION: u8 = 1;

/// Cloud brokers refuse packets over 128 KiB, topic and properties included.
pub const MAX_CHUNK_BYTES: usize = 96 * 1024;
const HEADER_BYTES: usize = 2 + 1 + 16 + 16 + 2 + 2;
const NONCE_BYTES: usize = 24;
const TAG_BYTES: usize = 16;
const CHUNK_CONTENT: usize = MAX_CHUNK_BYTES - HEADER_BYTES - NONCE_BYTES - TAG_BYTES;

pub const MAX_REQUEST_BODY_BYTES: usize = 1 << 20;
pub const MAX_RESPONSE_BODY_BYTES: usize = 16 << 20;
const MAX_HEAD_BYTES: usize = 128 * 1024;

/// Identifies one message, and the response to it.
pub type MessageId = [u8; 16];

/// A random value that the appliance publishes in its status and renews regularly. A request must carry a recent one,
/// which limits how long it could be replayed.
pub type Epoch = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Request = 1,
    Response = 2,
    Status = 3,
    /// From `doctor`, which asks whether a relay has its key.
    Probe = 4,
    Echo = 5,
}

impl Direction {
    fn max_chunks(self) -> usize {
        match self {
            Direction::Request => (MAX_REQUEST_BODY_BYTES + MAX_HEAD_BYTES).div_ceil(CHUNK_CONTENT),
            Direction::Response => (MAX_RESPONSE_BODY_BYTES + MAX_HEAD_BYTES).div_ceil(CHUNK_CONTENT),
            Direction::Status | Direction::Probe | Direction::Echo => 1,
        }
    }
}

/// A part of a message, decrypted and authenticated.
#[derive(Debug, PartialEq, Eq)]
pub struct Chunk {
    pub id: MessageId,
    pub epoch: Epoch,
    pub index: u16,
    pub count: u16,
    pub content: Vec<u8>,
}

/// A site's key. The site's name is authenticated with each chunk, so the key works for that site only, even if another
/// site has the same 32 bytes.
#[derive(Clone)]
pub struct Key {
    site: String,
    cipher: XChaCha20Poly1305,
}

impl Key {
    pub fn new(site: &str, secret: &[u8; 32]) -> Key {
        Key { site: site.to_owned(), cipher: XChaCha20Poly1305::new(secret.into()) }
    }

    /// Reads the text of a key file. The error never repeats the text.
    pub fn parse(site: &str, text: &str) -> Result<Key, String> {
        let bytes = STANDARD.decode(text.trim()).map_err(|_| "it is not base64".to_owned())?;
        match <&[u8; 32]>::try_from(bytes.as_slice()) {
            Ok(secret) => Ok(Key::new(site, secret)),
            Err(_) => Err(format!("it holds {} bytes, not 32", bytes.len())),
        }
    }

    /// The text of a new key file.
    pub fn generate() -> String {
        STANDARD.encode(rand::random::<[u8; 32]>())
    }

    fn associated_data(&self, header: &[u8], direction: Direction) -> Vec<u8> {
        [header, &[direction as u8], self.site.as_bytes()].concat()
    }

    /// Splits a message into chunks and encrypts each. Returns them in order.
    pub fn encrypt(
        &self,
        direction: Direction,
        id: MessageId,
        epoch: Epoch,
        message: &[u8],
    ) -> Result<Vec<Vec<u8>>, DropReason> {
        let count = message.len().div_ceil(CHUNK_CONTENT).max(1);
        if count > direction.max_chunks() {
            return Err(DropReason::Oversized);
        }
        let encrypt_one = |index: usize| {
            let content = &message[index * CHUNK_CONTENT..message.len().min((index + 1) * CHUNK_CONTENT)];
            let (index, count) = ((index as u16).to_be_bytes(), (count as u16).to_be_bytes());
            let header = [&MAGIC[..], &[VERSION], &id, &epoch, &index, &count].concat();
            let nonce: [u8; NONCE_BYTES] = rand::random();
            let payload = Payload { msg: content, aad: &self.associated_data(&header, direction) };
            let encrypted =
                self.cipher.encrypt(&XNonce::from(nonce), payload).map_err(|_| DropReason::Oversized)?;
            Ok([&header[..], &nonce, &encrypted].concat())
        };
        (0..count).map(encrypt_one).collect()
    }

    pub fn decrypt(&self, direction: Direction, chunk: &[u8]) -> Result<Chunk, DropReason> {
        let (mut decrypted, nonce, encrypted) = split(chunk)?;
        let payload =
            Payload { msg: encrypted, aad: &self.associated_data(&chunk[..HEADER_BYTES], direction) };
        decrypted.content =
            self.cipher.decrypt(&XNonce::from(nonce), payload).map_err(|_| DropReason::Forged)?;
        if decrypted.index >= decrypted.count {
            return Err(DropReason::Malformed);
        }
        if usize::from(decrypted.count) > direction.max_chunks() {
            return Err(DropReason::Oversized);
        }
        Ok(decrypted)
    }
}

/// Decrypts a chunk with the first key that fits, and says which did.
pub fn decrypt<'k>(
    keys: &'k [Key],
    direction: Direction,
    chunk: &[u8],
) -> Result<(Chunk, &'k Key), DropReason> {
    for key in keys {
        match key.decrypt(direction, chunk) {
            Err(DropReason::Forged) => {}
            other => return other.map(|decrypted| (decrypted, key)),
        }
    }
    Err(DropReason::Forged)
}

/// The header (as a chunk with no content yet), the nonce and the ciphertext.
fn split(chunk: &[u8]) -> Result<(Chunk, [u8; NONCE_BYTES], &[u8]), DropReason> {
    fn take<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N], DropReason> {
        let (first, after) = rest.split_first_chunk().ok_or(DropReason::Malformed)?;
        *rest = after;
        Ok(*first)
    }
    if chunk.len() > MAX_CHUNK_BYTES {
        return Err(DropReason::Oversized);
    }
    let mut rest = chunk.strip_prefix(MAGIC).ok_or(DropReason::Malformed)?;
    match take(&mut rest)? {
        [VERSION] => {}
        [0] => return Err(DropReason::Malformed),
        _ => return Err(DropReason::Newer),
    }
    let (id, epoch) = (take(&mut rest)?, take(&mut rest)?);
    let (index, count) = (u16::from_be_bytes(take(&mut rest)?), u16::from_be_bytes(take(&mut rest)?));
    let nonce = take(&mut rest)?;
    Ok((Chunk { id, epoch, index, count, content: Vec::new() }, nonce, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn key() -> Key {
        Key::new("plant-a", &[7; 32])
    }

    fn encrypted(message: &[u8]) -> Vec<Vec<u8>> {
        key().encrypt(Direction::Request, [1; 16], [2; 16], message).unwrap()
    }

    #[test]
    fn messages_around_a_chunk_boundary_come_back_whole_in_chunks_that_fit() {
        for (length, chunks) in [(0, 1), (CHUNK_CONTENT, 1), (CHUNK_CONTENT + 1, 2), (2 * CHUNK_CONTENT, 2)] {
            let message: Vec<u8> = (0..length).map(|n| (n % 251) as u8).collect();
            let encrypted = encrypted(&message);
            assert_eq!(encrypted.len(), chunks);
            assert!(encrypted.iter().all(|chunk| chunk.len() <= MAX_CHUNK_BYTES));
            let decrypted =
                encrypted.iter().flat_map(|chunk| key().decrypt(Direction::Request, chunk).unwrap().content);
            assert!(decrypted.eq(message));
        }
    }

    #[test]
    fn a_chunk_opens_only_for_its_site_direction_and_key() {
        let chunk = &encrypted(b"get_tag_trend")[0];
        assert_eq!(Key::new("plant-b", &[7; 32]).decrypt(Direction::Request, chunk), Err(DropReason::Forged));
        assert_eq!(key().decrypt(Direction::Response, chunk), Err(DropReason::Forged));
        let keys = [Key::new("plant-a", &[8; 32]), key()];
        assert_eq!(decrypt(&keys[..1], Direction::Request, chunk).err(), Some(DropReason::Forged));
        assert_eq!(decrypt(&keys, Direction::Request, chunk).unwrap().0.content, b"get_tag_trend");
    }

    #[test]
    fn the_same_message_never_looks_the_same_twice() {
        assert_ne!(encrypted(b"flow")[0][HEADER_BYTES..], encrypted(b"flow")[0][HEADER_BYTES..]);
    }

    #[test]
    fn a_newer_envelope_and_an_oversized_message_are_told_apart_from_forgery() {
        let mut chunk = encrypted(b"flow").remove(0);
        chunk[2] = VERSION + 1;
        assert_eq!(key().decrypt(Direction::Request, &chunk), Err(DropReason::Newer));
        assert_eq!(
            key().decrypt(Direction::Request, &vec![0; MAX_CHUNK_BYTES + 1]),
            Err(DropReason::Oversized)
        );
        let too_long = vec![0; 2 * MAX_REQUEST_BODY_BYTES];
        assert_eq!(
            key().encrypt(Direction::Request, [1; 16], [2; 16], &too_long),
            Err(DropReason::Oversized)
        );
    }

    #[test]
    fn a_key_file_must_hold_32_bytes_in_base64() {
        assert!(Key::parse("plant-a", &format!("{}\r\n", Key::generate())).is_ok());
        assert_eq!(Key::parse("plant-a", "c2hvcnQ=").err().unwrap(), "it holds 5 bytes, not 32");
        assert_eq!(Key::parse("plant-a", "open sesame!").err().unwrap(), "it is not base64");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_changed_bit_or_cut_goes_unnoticed(message: Vec<u8>, at: prop::sample::Index, bit in 0..8u8) {
            let mut chunk = encrypted(&message).remove(0);
            let at = at.index(chunk.len());
            prop_assert!(key().decrypt(Direction::Request, &chunk[..at]).is_err());
            chunk[at] ^= 1 << bit;
            prop_assert!(key().decrypt(Direction::Request, &chunk).is_err());
        }
    }
}
