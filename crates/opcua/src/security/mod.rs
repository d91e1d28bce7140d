//! Our certificate, trust in a server's certificate, logins, and the choice of an endpoint.

mod certificate;
mod endpoint;
mod identity;
mod login;
mod trust;

pub use certificate::{Certificate, CertificateFacts, Fingerprint};
pub use endpoint::{choose_endpoint, describe_security, is_stronger};
pub use identity::{CertifiedKey, OwnIdentity, self_signed};
pub use login::Credentials;
pub(crate) use login::proof_of_key;
pub use trust::{Authority, CertificatePins, Trust, check_trust};
