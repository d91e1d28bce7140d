//! RSA signatures and encryption.

use std::sync::Arc;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{
    KeyPair, OAEP_SHA1_MGF1SHA1, OAEP_SHA256_MGF1SHA256, OaepAlgorithm, OaepPrivateDecryptingKey,
    OaepPublicEncryptingKey, Pkcs1PublicEncryptingKey, PrivateDecryptingKey, PublicEncryptingKey,
};
use aws_lc_rs::signature::{self, UnparsedPublicKey};
use rustls::pki_types::PrivateKeyDer;
use tagbridge_core::server::Policy;

use super::CryptoError;

/// The key sizes that the policies allow, in bytes: 2048 to 4096 bits.
const KEY_BYTES: std::ops::RangeInclusive<usize> = 256..=512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signature {
    Pkcs1Sha256,
    PssSha256,
}

impl Signature {
    pub fn of(policy: Policy) -> Signature {
        if policy == Policy::Aes256Sha256RsaPss { Signature::PssSha256 } else { Signature::Pkcs1Sha256 }
    }

    pub fn uri(self) -> &'static str {
        match self {
            Signature::Pkcs1Sha256 => "http://www.w3.org/2001/04/xmldsig-more#rsa-sha256",
            Signature::PssSha256 => "http://opcfoundation.org/UA/security/rsa-pss-sha2-256",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encryption {
    /// Only for a password inside an encrypted channel. Nothing is ever decrypted with it.
    Pkcs1,
    OaepSha1,
    OaepSha256,
}

impl Encryption {
    pub fn of(policy: Policy) -> Encryption {
        if policy == Policy::Aes256Sha256RsaPss { Encryption::OaepSha256 } else { Encryption::OaepSha1 }
    }

    pub fn uri(self) -> &'static str {
        match self {
            Encryption::Pkcs1 => "http://www.w3.org/2001/04/xmlenc#rsa-1_5",
            Encryption::OaepSha1 => "http://www.w3.org/2001/04/xmlenc#rsa-oaep",
            Encryption::OaepSha256 => "http://opcfoundation.org/UA/security/rsa-oaep-sha2-256",
        }
    }

    fn oaep(self) -> Option<&'static OaepAlgorithm> {
        match self {
            Encryption::Pkcs1 => None,
            Encryption::OaepSha1 => Some(&OAEP_SHA1_MGF1SHA1),
            Encryption::OaepSha256 => Some(&OAEP_SHA256_MGF1SHA256),
        }
    }
}

#[derive(Clone, Debug)]
pub struct PublicKey {
    encrypting: PublicEncryptingKey,
    /// The same key, encoded as an RSAPublicKey of PKCS #1.
    der: Vec<u8>,
}

impl PublicKey {
    /// `None` unless the certificate has an RSA key of 2048 to 4096 bits.
    pub fn of_certificate(der: &[u8]) -> Option<PublicKey> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let info = certificate.public_key();
        let encrypting = PublicEncryptingKey::from_der(info.raw).ok()?;
        let key = PublicKey { encrypting, der: info.subject_public_key.data.to_vec() };
        KEY_BYTES.contains(&key.size()).then_some(key)
    }

    /// The key's size in bytes. It is also the length of a signature and of an encrypted block.
    pub fn size(&self) -> usize {
        self.encrypting.key_size_bytes()
    }

    /// How many bytes one encrypted block holds.
    pub fn block_capacity(&self, encryption: Encryption) -> usize {
        let padding = match encryption {
            Encryption::Pkcs1 => 11,
            Encryption::OaepSha1 => 42,
            Encryption::OaepSha256 => 66,
        };
        self.size() - padding
    }

    pub fn verify(&self, algorithm: Signature, data: &[u8], signature: &[u8]) -> Result<(), CryptoError> {
        let algorithm = match algorithm {
            Signature::Pkcs1Sha256 => &signature::RSA_PKCS1_2048_8192_SHA256,
            Signature::PssSha256 => &signature::RSA_PSS_2048_8192_SHA256,
        };
        Ok(UnparsedPublicKey::new(algorithm, &self.der).verify(data, signature)?)
    }

    pub fn encrypt(&self, encryption: Encryption, plain: &[u8]) -> Result<Vec<u8>, CryptoError> {
        let blocks = plain.chunks(self.block_capacity(encryption));
        let mut encrypted = vec![0; blocks.len() * self.size()];
        for (block, out) in blocks.zip(encrypted.chunks_mut(self.size())) {
            let key = self.encrypting.clone();
            match encryption.oaep() {
                Some(algorithm) => OaepPublicEncryptingKey::new(key)?.encrypt(algorithm, block, out, None)?,
                None => Pkcs1PublicEncryptingKey::new(key)?.encrypt(block, out)?,
            };
        }
        Ok(encrypted)
    }
}

#[derive(Clone)]
pub struct PrivateKey {
    signing: Arc<KeyPair>,
    decrypting: PrivateDecryptingKey,
}

impl PrivateKey {
    /// `None` unless it is an RSA key of 2048 to 4096 bits.
    pub fn from_der(der: &PrivateKeyDer<'_>) -> Option<PrivateKey> {
        let signing = match der {
            PrivateKeyDer::Pkcs1(key) => KeyPair::from_der(key.secret_pkcs1_der()),
            other => KeyPair::from_pkcs8(other.secret_der()),
        };
        let signing = signing.ok().filter(|key| KEY_BYTES.contains(&key.public_modulus_len()))?;
        let decrypting = PrivateDecryptingKey::from_pkcs8(signing.as_der().ok()?.as_ref()).ok()?;
        Some(PrivateKey { signing: Arc::new(signing), decrypting })
    }

    /// The key's size in bytes. It is also the length of a signature and of an encrypted block.
    pub fn size(&self) -> usize {
        self.signing.public_modulus_len()
    }

    pub fn sign(&self, algorithm: Signature, data: &[u8]) -> Result<Vec<u8>, CryptoError> {
        let algorithm = match algorithm {
            Signature::Pkcs1Sha256 => &signature::RSA_PKCS1_SHA256,
            Signature::PssSha256 => &signature::RSA_PSS_SHA256,
        };
        let mut signature = vec![0; self.size()];
        self.signing.sign(algorithm, &aws_lc_rs::rand::SystemRandom::new(), data, &mut signature)?;
        Ok(signature)
    }

    pub fn decrypt(&self, encryption: Encryption, encrypted: &[u8]) -> Result<Vec<u8>, CryptoError> {
        let key = OaepPrivateDecryptingKey::new(self.decrypting.clone())?;
        let (algorithm, mut plain, mut buffer) =
            (encryption.oaep().ok_or(CryptoError)?, Vec::new(), vec![0; self.size()]);
        for block in encrypted.chunks(self.size()) {
            plain.extend_from_slice(key.decrypt(algorithm, block, &mut buffer, None)?);
        }
        Ok(plain)
    }
}
