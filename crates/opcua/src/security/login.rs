//! Builds the user identity token, so that a password is never readable on the wire (Part 4, 7.41).

use opcua::types::{
    AnonymousIdentityToken, ByteString, EndpointDescription, ExtensionObject, MessageSecurityMode,
    SignatureData, UserNameIdentityToken, UserTokenPolicy, UserTokenType, X509IdentityToken,
};
use tagbridge_core::files::SecretFile;
use tagbridge_core::health::Problem;
use tagbridge_core::server::{Login, Policy};

use super::{Certificate, CertifiedKey};
use crate::crypto::{CryptoError, NO_SECURITY_URI, PrivateKey, Signature, password_encryption};

#[derive(PartialEq)]
pub enum Credentials {
    Anonymous,
    Password { username: String, password: String },
    Certificate(Box<CertifiedKey>),
}

impl Credentials {
    pub fn load(login: &Login) -> Result<Credentials, Problem> {
        let loaded = match login {
            Login::Anonymous => Ok(Credentials::Anonymous),
            Login::Password { username, password_file } => {
                let password = password_file.as_ref().map_or(Ok(String::new()), SecretFile::read);
                password
                    .map(|password| Credentials::Password { username: username.clone(), password })
                    .map_err(Into::into)
            }
            Login::Certificate(files) => {
                CertifiedKey::supplied(files).map(|user| Credentials::Certificate(user.into()))
            }
        };
        loaded.map_err(|cause: anyhow::Error| {
            Problem::new(
                "the files for its login cannot be read",
                "Correct them, or let the service's user read them",
            )
            .because(format!("{cause:#}"))
        })
    }

    /// The strongest of the endpoint's user token policies for these credentials.
    pub fn policy<'a>(&self, endpoint: &'a EndpointDescription) -> Result<&'a UserTokenPolicy, Problem> {
        let (kind, what, remedy) = match self {
            Credentials::Anonymous => {
                (UserTokenType::Anonymous, "anonymous login", "Set `username` and `password_file`")
            }
            Credentials::Password { .. } => {
                (UserTokenType::UserName, "user name", "Allow user names on the server")
            }
            Credentials::Certificate(_) => {
                (UserTokenType::Certificate, "user certificate", "Allow them on the server")
            }
        };
        let offered =
            endpoint.user_identity_tokens.iter().flatten().filter(|policy| policy.token_type == kind);
        let best = offered.rev().max_by_key(|policy| {
            (
                token_security(policy, endpoint),
                password_encryption(token_security_uri(policy, endpoint)).is_some(),
            )
        });
        let best = best.ok_or_else(|| Problem::new(format!("it takes no {what}"), remedy))?;
        let encrypted = endpoint.security_mode == MessageSecurityMode::SignAndEncrypt;
        let safe = match self {
            Credentials::Anonymous => true,
            // A withdrawn policy is accepted only inside an encrypted channel.
            Credentials::Password { .. } => encrypted || token_security(best, endpoint).is_some(),
            Credentials::Certificate(_) if token_security(best, endpoint).is_none() => {
                return Err(Problem::new(
                    "it takes a user certificate only under a withdrawn security policy",
                    "On the server, set the user token policy to Basic256Sha256 or better",
                ));
            }
            Credentials::Certificate(_) => true,
        };
        safe.then_some(best).ok_or_else(|| {
            let what = "it would have the login sent in the clear or weakly protected, so none was sent";
            Problem::new(what, "Use `security = \"sign-and-encrypt\"`")
        })
    }

    /// Builds the user identity token and its signature. `server` is the server's trusted certificate, and `nonce` is
    /// its latest nonce.
    pub fn token(
        &self,
        endpoint: &EndpointDescription,
        server: Option<&Certificate>,
        nonce: &ByteString,
    ) -> Result<(ExtensionObject, SignatureData), Problem> {
        let policy = self.policy(endpoint)?;
        let policy_id = policy.policy_id.clone();
        let failed = || {
            Problem::new("the login cannot be protected as it asks", "Check the server's user token policies")
        };
        match (self, server) {
            (Credentials::Password { username, password }, Some(server)) => {
                let (password, algorithm) =
                    encrypt_password(password, token_security_uri(policy, endpoint), server, nonce)
                        .ok_or_else(failed)?;
                let token = UserNameIdentityToken {
                    policy_id,
                    user_name: username.as_str().into(),
                    password: password.into(),
                    encryption_algorithm: algorithm.map(Into::into).unwrap_or_default(),
                };
                Ok((ExtensionObject::new(token), SignatureData::null()))
            }
            (Credentials::Certificate(user), Some(server)) => {
                let proof = token_security(policy, endpoint)
                    .and_then(|security| proof_of_key(&user.key, security, &server.der, nonce).ok());
                let token =
                    X509IdentityToken { policy_id, certificate_data: user.certificate.der.to_vec().into() };
                Ok((ExtensionObject::new(token), proof.ok_or_else(failed)?))
            }
            _ => Ok((ExtensionObject::new(AnonymousIdentityToken { policy_id }), SignatureData::null())),
        }
    }
}

/// The password as the token carries it, and the URI of the algorithm that encrypts it (Part 4, 7.41.2.2).
fn encrypt_password(
    password: &str,
    policy_uri: &str,
    server: &Certificate,
    nonce: &ByteString,
) -> Option<(Vec<u8>, Option<&'static str>)> {
    // `Credentials::policy` accepts this only inside an encrypted channel.
    if policy_uri == NO_SECURITY_URI {
        return Some((password.into(), None));
    }
    let encryption = password_encryption(policy_uri)?;
    let length = (password.len() + nonce.as_ref().len()) as u32;
    let secret = [&length.to_le_bytes(), password.as_bytes(), nonce.as_ref()].concat();
    Some((server.public_key()?.encrypt(encryption, &secret).ok()?, Some(encryption.uri())))
}

/// Proves that we hold `key`, by signing the server's certificate and nonce (Part 4, 5.7.3).
pub(crate) fn proof_of_key(
    key: &PrivateKey,
    policy: Policy,
    server_certificate: &[u8],
    nonce: &ByteString,
) -> Result<SignatureData, CryptoError> {
    let algorithm = Signature::of(policy);
    let signature = key.sign(algorithm, &[server_certificate, nonce.as_ref()].concat())?;
    Ok(SignatureData { algorithm: algorithm.uri().into(), signature: signature.into() })
}

/// The URI of the security policy that protects the token. A token policy that names none uses that of the channel.
fn token_security_uri<'a>(policy: &'a UserTokenPolicy, endpoint: &'a EndpointDescription) -> &'a str {
    let own = &policy.security_policy_uri;
    if own.is_empty() { endpoint.security_policy_uri.as_ref() } else { own.as_ref() }
}

fn token_security(policy: &UserTokenPolicy, endpoint: &EndpointDescription) -> Option<Policy> {
    Policy::from_uri(token_security_uri(policy, endpoint))
}

#[cfg(test)]
mod tests {
    use opcua::crypto::SecurityPolicy;

    use super::*;

    #[test]
    fn a_password_goes_only_where_channel_or_token_is_encrypted() {
        let (none, weak, good) =
            (SecurityPolicy::None, SecurityPolicy::Basic128Rsa15, SecurityPolicy::Basic256Sha256);
        for (channel, security_mode, token, sent) in [
            (none, MessageSecurityMode::None, None, false),
            (none, MessageSecurityMode::None, Some(none), false),
            (none, MessageSecurityMode::None, Some(weak), false),
            (none, MessageSecurityMode::None, Some(good), true),
            (good, MessageSecurityMode::Sign, Some(none), false),
            (good, MessageSecurityMode::Sign, None, true),
            (good, MessageSecurityMode::SignAndEncrypt, Some(none), true),
        ] {
            let endpoint = EndpointDescription {
                security_policy_uri: channel.to_uri().into(),
                security_mode,
                user_identity_tokens: Some(vec![UserTokenPolicy {
                    token_type: UserTokenType::UserName,
                    security_policy_uri: token.map(|token| token.to_uri().into()).unwrap_or_default(),
                    ..UserTokenPolicy::default()
                }]),
                ..EndpointDescription::default()
            };
            let credentials = Credentials::Password { username: "bridge".into(), password: "secret".into() };
            assert_eq!(credentials.policy(&endpoint).is_ok(), sent, "{channel} {security_mode:?} {token:?}");
        }
    }
}
