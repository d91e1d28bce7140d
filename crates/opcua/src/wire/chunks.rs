//! Turns requests into signed and encrypted chunks, and checks and decrypts the chunks that arrive
//! (Part 6, 6.7). It does no I/O.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use bytes::{BufMut, Bytes, BytesMut};
use opcua::core::{Message, RequestMessage};
use opcua::types::{BinaryEncodable, ByteString, MessageSecurityMode, OpenSecureChannelResponse, StatusCode};
use tagbridge_core::server::Policy;

use super::RequestError;
use super::limits::encoding_context;
use super::service::is_allowed;
use super::transport::SendLimits;
use super::values::Decoder;
use crate::crypto::{
    AES_BLOCK_BYTES, CryptoError, Encryption, NO_SECURITY_URI, NONCE_BYTES, PrivateKey, PublicKey,
    SIGNATURE_BYTES, Signature, SymmetricKeys, random_nonce,
};

/// The message type, the chunk type, the length and the channel's id.
const MESSAGE_HEADER: usize = 12;
/// The message header and the token's id. Encryption starts after it.
const SYMMETRIC_HEADER: usize = MESSAGE_HEADER + 4;
/// The sequence number and the request's id.
const SEQUENCE_HEADER: usize = 8;
/// Bounds the RSA work that one unauthenticated chunk can cause.
const MAX_RSA_BLOCKS: usize = 8;

/// How a channel is secured. The server's certificate has already been found trustworthy.
#[derive(Clone)]
pub struct ChannelSecurity {
    pub policy: Policy,
    pub mode: MessageSecurityMode,
    /// Our certificate followed by its intermediates, as DER.
    pub our_chain: Vec<u8>,
    pub our_key: PrivateKey,
    pub server_certificate: Vec<u8>,
    pub server_key: PublicKey,
}

pub(crate) struct ChunkCodec {
    security: Option<ChannelSecurity>,
    limits: SendLimits,
    channel_id: u32,
    token_id: u32,
    /// The nonce of our latest request for a token.
    nonce: [u8; NONCE_BYTES],
    sending_keys: Option<SymmetricKeys>,
    /// The keys for each token id, oldest first. After a renewal the server may use the old token until it sees the new
    /// one.
    receiving_keys: Vec<(u32, SymmetricKeys)>,
    last_sent: u32,
    last_received: Option<u32>,
}

/// A chunk whose signature has been checked.
pub(crate) struct Chunk {
    pub request_id: u32,
    /// `C` if more chunks follow, `F` for the final one, and `A` if the server aborts the message.
    pub chunk_type: u8,
    pub body: Bytes,
}

impl From<CryptoError> for RequestError {
    fn from(cause: CryptoError) -> RequestError {
        RequestError::malformed(cause)
    }
}

impl ChunkCodec {
    pub fn new(security: Option<ChannelSecurity>, limits: SendLimits) -> ChunkCodec {
        ChunkCodec {
            security,
            limits,
            channel_id: 0,
            token_id: 0,
            nonce: [0; NONCE_BYTES],
            sending_keys: None,
            receiving_keys: Vec::new(),
            last_sent: 0,
            last_received: None,
        }
    }

    pub fn mode(&self) -> MessageSecurityMode {
        self.security.as_ref().map_or(MessageSecurityMode::None, |security| security.mode)
    }

    /// Our nonce for the next token's keys.
    pub fn new_nonce(&mut self) -> Result<ByteString, CryptoError> {
        self.nonce = random_nonce()?;
        Ok(self.nonce.to_vec().into())
    }

    pub fn use_token(&mut self, response: &OpenSecureChannelResponse) -> Result<(), RequestError> {
        (self.channel_id, self.token_id) =
            (response.security_token.channel_id, response.security_token.token_id);
        let Some(ChannelSecurity { policy, .. }) = self.security else { return Ok(()) };
        let server_nonce = response.server_nonce.as_ref();
        if server_nonce.len() != NONCE_BYTES {
            return Err(RequestError::malformed("the server's nonce has the wrong length"));
        }
        self.sending_keys = Some(SymmetricKeys::derive(policy, server_nonce, &self.nonce)?);
        self.receiving_keys.drain(..self.receiving_keys.len().saturating_sub(1));
        self.receiving_keys.push((self.token_id, SymmetricKeys::derive(policy, &self.nonce, server_nonce)?));
        Ok(())
    }

    /// This is the only place where a request becomes bytes.
    pub fn encode(
        &mut self,
        id: u32,
        request: &RequestMessage,
        out: &mut BytesMut,
    ) -> Result<(), RequestError> {
        if !is_allowed(request) {
            return Err(RequestError::Refused(StatusCode::BadRequestNotAllowed));
        }
        let mut body = request.type_id().encode_to_vec(&encoding_context());
        request
            .encode(&mut body, &encoding_context())
            .map_err(|error| RequestError::Refused(error.status()))?;
        let message_type = match request {
            RequestMessage::OpenSecureChannel(_) => {
                out.extend(self.encode_asymmetric(id, &body)?);
                return Ok(());
            }
            RequestMessage::CloseSecureChannel(_) => b"CLO",
            _ => b"MSG",
        };
        let overhead = SYMMETRIC_HEADER + SEQUENCE_HEADER + AES_BLOCK_BYTES + SIGNATURE_BYTES;
        let parts = body.chunks(self.limits.chunk_bytes - overhead);
        let count = parts.len();
        if body.len() > self.limits.message_bytes || count > self.limits.chunks {
            return Err(RequestError::Refused(StatusCode::BadRequestTooLarge));
        }
        for (number, part) in (1..).zip(parts) {
            let mut chunk = self.message_header(message_type, if number == count { b'F' } else { b'C' });
            chunk.put_u32_le(self.token_id);
            self.append_body(&mut chunk, id, part);
            out.extend_from_slice(&self.secure_symmetric(chunk)?);
        }
        Ok(())
    }

    /// Builds a message header whose length is 0, for [`set_length`] to fill in.
    fn message_header(&self, message_type: &[u8; 3], chunk_type: u8) -> Vec<u8> {
        [&message_type[..], &[chunk_type], &[0; 4], &self.channel_id.to_le_bytes()].concat()
    }

    fn append_body(&mut self, chunk: &mut Vec<u8>, request_id: u32, body: &[u8]) {
        self.last_sent = if self.last_sent > u32::MAX - 1024 { 1 } else { self.last_sent + 1 };
        chunk.put_u32_le(self.last_sent);
        chunk.put_u32_le(request_id);
        chunk.put_slice(body);
    }

    fn secure_symmetric(&self, mut chunk: Vec<u8>) -> Result<Vec<u8>, CryptoError> {
        if self.security.is_none() {
            set_length(&mut chunk, 0);
            return Ok(chunk);
        }
        let keys = self.sending_keys.as_ref().ok_or(CryptoError)?;
        let encrypts = self.mode() == MessageSecurityMode::SignAndEncrypt;
        if encrypts {
            pad(&mut chunk, SYMMETRIC_HEADER, SIGNATURE_BYTES, AES_BLOCK_BYTES, false);
        }
        set_length(&mut chunk, SIGNATURE_BYTES);
        chunk.extend_from_slice(keys.sign(&chunk).as_ref());
        if encrypts {
            keys.encrypt(&mut chunk[SYMMETRIC_HEADER..])?;
        }
        Ok(chunk)
    }

    /// Encodes an OpenSecureChannel request. It is encrypted with RSA even if the channel only signs.
    fn encode_asymmetric(&mut self, id: u32, body: &[u8]) -> Result<Vec<u8>, CryptoError> {
        let mut chunk = self.message_header(b"OPN", b'F');
        let security_header = match &self.security {
            Some(security) => {
                let thumbprint = digest(&SHA1_FOR_LEGACY_USE_ONLY, &security.server_certificate);
                [security.policy.uri().into_bytes(), security.our_chain.clone(), thumbprint.as_ref().to_vec()]
            }
            None => [NO_SECURITY_URI.into(), Vec::new(), Vec::new()],
        };
        for field in security_header {
            chunk.put_i32_le(if field.is_empty() { -1 } else { field.len() as i32 });
            chunk.extend(field);
        }
        let start = chunk.len();
        self.append_body(&mut chunk, id, body);
        let Some(ChannelSecurity { policy, our_key, server_key, .. }) = &self.security else {
            set_length(&mut chunk, 0);
            return Ok(chunk);
        };
        let block = server_key.block_capacity(Encryption::of(*policy));
        pad(&mut chunk, start, our_key.size(), block, server_key.size() > 256);
        let plain_length = chunk.len() - start;
        set_length(&mut chunk, (plain_length + our_key.size()) / block * server_key.size() - plain_length);
        chunk.extend(our_key.sign(Signature::of(*policy), &chunk)?);
        let encrypted = server_key.encrypt(Encryption::of(*policy), &chunk.split_off(start))?;
        Ok([chunk, encrypted].concat())
    }

    pub fn decode(&mut self, frame: BytesMut) -> Result<Chunk, RequestError> {
        let (plain, chunk_type) = match *frame.first_chunk::<MESSAGE_HEADER>().ok_or_else(too_short)? {
            [b'O', b'P', b'N', chunk_type, ..] => (self.decode_asymmetric(frame.freeze())?, chunk_type),
            [b'M', b'S', b'G', chunk_type, ..] => (self.decode_symmetric(frame)?, chunk_type),
            _ => return Err(RequestError::malformed("a frame has an unknown message type")),
        };
        let mut header = Decoder::new(&plain);
        let (Ok(number), Ok(request_id)) = (header.u32(), header.u32()) else { return Err(too_short()) };
        if !is_next(self.last_received.replace(number), number, self.security.is_some()) {
            return Err(RequestError::malformed("a chunk is out of sequence"));
        }
        Ok(Chunk { request_id, chunk_type, body: plain.slice(SEQUENCE_HEADER..) })
    }

    fn decode_symmetric(&mut self, mut frame: BytesMut) -> Result<Bytes, RequestError> {
        let token_id = Decoder::new(&frame[MESSAGE_HEADER..]).u32().or(Err(too_short()))?;
        let mut end = frame.len();
        if self.security.is_some() {
            let position = self.receiving_keys.iter().rposition(|(id, _)| *id == token_id);
            let position = position.ok_or_else(|| RequestError::malformed("a chunk has an unknown token"))?;
            let (keys, encrypted) =
                (&self.receiving_keys[position].1, self.mode() == MessageSecurityMode::SignAndEncrypt);
            end = end
                .checked_sub(SIGNATURE_BYTES)
                .filter(|end| *end > SYMMETRIC_HEADER)
                .ok_or_else(too_short)?;
            if encrypted {
                keys.decrypt(&mut frame[SYMMETRIC_HEADER..])?;
            }
            keys.verify(&frame[..end], &frame[end..])?;
            // The padding is looked at only after the signature, so that it tells an attacker nothing.
            if encrypted {
                let unpadded = end.checked_sub(usize::from(frame[end - 1]) + 1);
                end = unpadded.filter(|end| *end >= SYMMETRIC_HEADER).ok_or_else(too_short)?;
            }
            self.receiving_keys.drain(..position);
        }
        Ok(frame.freeze().slice(SYMMETRIC_HEADER..end))
    }

    /// The policy and the certificate that the chunk itself names are ignored, since anyone on the path could
    /// have written them. The result may end in padding, which decoding the response never reaches.
    fn decode_asymmetric(&self, frame: Bytes) -> Result<Bytes, RequestError> {
        let mut header = Decoder::new(&frame[MESSAGE_HEADER..]);
        (0..3).try_for_each(|_| header.bytes().map(drop))?;
        let (start, encrypted) = (frame.len() - header.rest.len(), header.rest);
        let Some(ChannelSecurity { policy, our_key, server_key, .. }) = &self.security else {
            return Ok(frame.slice(start..));
        };
        if !encrypted.len().is_multiple_of(our_key.size())
            || encrypted.len() > MAX_RSA_BLOCKS * our_key.size()
        {
            return Err(RequestError::malformed("the reply that opens the channel is not encrypted for us"));
        }
        let plain = [&frame[..start], &our_key.decrypt(Encryption::of(*policy), encrypted)?].concat();
        let end =
            plain.len().checked_sub(server_key.size()).filter(|end| *end >= start).ok_or(CryptoError)?;
        server_key.verify(Signature::of(*policy), &plain[..end], &plain[end..])?;
        Ok(Bytes::from(plain).slice(start..end))
    }
}

/// Sets the length in the header to what the chunk will have once `still_to_come` bytes are added.
fn set_length(chunk: &mut [u8], still_to_come: usize) {
    let length = (chunk.len() + still_to_come) as u32;
    chunk[4..8].copy_from_slice(&length.to_le_bytes());
}

/// Pads so that the bytes from `start`, with the signature, fill whole blocks (Part 6, 6.7.2.5). With a key of
/// over 2048 bits, the size of the padding takes a second byte.
fn pad(chunk: &mut Vec<u8>, start: usize, signature_bytes: usize, block: usize, two_size_bytes: bool) {
    let unpadded = chunk.len() - start + 1 + usize::from(two_size_bytes) + signature_bytes;
    let padding = unpadded.next_multiple_of(block) - unpadded;
    chunk.put_bytes(padding as u8, padding + 1);
    chunk.extend(two_size_bytes.then_some((padding >> 8) as u8));
}

fn too_short() -> RequestError {
    RequestError::malformed("a chunk is too short")
}

/// Whether a chunk's sequence number may follow the previous one. Numbers rise by one, and wrap to below 1,024. On an
/// unsecured channel a skip is accepted, because numbers that are not signed give no protection anyway. A
/// subscription's own sequence numbers then show what was lost.
fn is_next(previous: Option<u32>, number: u32, signed: bool) -> bool {
    previous.is_none_or(|previous| {
        let wrapped = previous >= u32::MAX - 1024 && number < 1024;
        wrapped || if signed { previous.checked_add(1) == Some(number) } else { number > previous }
    })
}

#[cfg(test)]
mod tests;
