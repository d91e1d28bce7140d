//! The keys that sign and encrypt one direction of an open secure channel.

use aws_lc_rs::cipher::{
    AES_128, AES_256, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext, UnboundCipherKey,
};
use aws_lc_rs::hmac;
use tagbridge_core::server::Policy;

use super::CryptoError;

pub const AES_BLOCK_BYTES: usize = 16;
/// The length of an HMAC-SHA256, and also of its key.
pub const SIGNATURE_BYTES: usize = 32;

pub struct SymmetricKeys {
    signing: hmac::Key,
    encrypting: EncryptingKey,
    decrypting: DecryptingKey,
    iv: [u8; AES_BLOCK_BYTES],
}

impl SymmetricKeys {
    /// Derives the keys as Part 6, 6.7.5 prescribes. For a sender's keys, `secret` is the receiver's nonce and `seed`
    /// is the sender's own.
    pub fn derive(policy: Policy, secret: &[u8], seed: &[u8]) -> Result<SymmetricKeys, CryptoError> {
        let (cipher, key_bytes) = match policy {
            Policy::Aes128Sha256RsaOaep => (&AES_128, 16),
            Policy::Basic256Sha256 | Policy::Aes256Sha256RsaPss => (&AES_256, 32),
        };
        let material = p_sha256(secret, seed, SIGNATURE_BYTES + key_bytes + AES_BLOCK_BYTES);
        let (signing, rest) = material.split_at(SIGNATURE_BYTES);
        let (key, iv) = rest.split_at(key_bytes);
        Ok(SymmetricKeys {
            signing: hmac::Key::new(hmac::HMAC_SHA256, signing),
            encrypting: EncryptingKey::cbc(UnboundCipherKey::new(cipher, key)?)?,
            decrypting: DecryptingKey::cbc(UnboundCipherKey::new(cipher, key)?)?,
            iv: iv.try_into().or(Err(CryptoError))?,
        })
    }

    pub fn sign(&self, data: &[u8]) -> hmac::Tag {
        hmac::sign(&self.signing, data)
    }

    pub fn verify(&self, data: &[u8], signature: &[u8]) -> Result<(), CryptoError> {
        Ok(hmac::verify(&self.signing, data, signature)?)
    }

    /// Works in place. The length must be a multiple of [`AES_BLOCK_BYTES`].
    pub fn encrypt(&self, data: &mut [u8]) -> Result<(), CryptoError> {
        Ok(self.encrypting.less_safe_encrypt(data, EncryptionContext::Iv128(self.iv.into())).map(drop)?)
    }

    /// Works in place. The length must be a multiple of [`AES_BLOCK_BYTES`].
    pub fn decrypt(&self, data: &mut [u8]) -> Result<(), CryptoError> {
        Ok(self.decrypting.decrypt(data, DecryptionContext::Iv128(self.iv.into())).map(drop)?)
    }
}

/// The function P_hash of RFC 5246, section 5.
fn p_sha256(secret: &[u8], seed: &[u8], length: usize) -> Vec<u8> {
    let (key, mut chained, mut output) =
        (hmac::Key::new(hmac::HMAC_SHA256, secret), seed.to_vec(), Vec::new());
    while output.len() < length {
        chained = hmac::sign(&key, &chained).as_ref().to_vec();
        output.extend_from_slice(hmac::sign(&key, &[&chained, seed].concat()).as_ref());
    }
    output.truncate(length);
    output
}
