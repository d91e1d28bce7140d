//! The algorithms of OPC UA's security policies (Part 7), all from `aws-lc-rs`.

mod rsa;
mod symmetric;

pub use rsa::{Encryption, PrivateKey, PublicKey, Signature};
pub use symmetric::{AES_BLOCK_BYTES, SIGNATURE_BYTES, SymmetricKeys};
use tagbridge_core::server::Policy;

pub const NO_SECURITY_URI: &str = "http://opcfoundation.org/UA/SecurityPolicy#None";
pub const NONCE_BYTES: usize = 32;

/// It does not say which step failed, since that could help an attacker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a signature or the encryption is invalid")]
pub struct CryptoError;

impl From<aws_lc_rs::error::Unspecified> for CryptoError {
    fn from(_: aws_lc_rs::error::Unspecified) -> CryptoError {
        CryptoError
    }
}

/// How a password is encrypted under a user token policy, which may also name a withdrawn security policy.
pub fn password_encryption(policy_uri: &str) -> Option<Encryption> {
    match policy_uri.strip_prefix("http://opcfoundation.org/UA/SecurityPolicy#")? {
        "Basic128Rsa15" => Some(Encryption::Pkcs1),
        "Basic256" => Some(Encryption::OaepSha1),
        _ => Policy::from_uri(policy_uri).map(Encryption::of),
    }
}

pub fn random_nonce() -> Result<[u8; NONCE_BYTES], CryptoError> {
    let mut nonce = [0; NONCE_BYTES];
    aws_lc_rs::rand::fill(&mut nonce)?;
    Ok(nonce)
}
