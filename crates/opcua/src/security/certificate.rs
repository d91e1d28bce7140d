//! An X.509 certificate, with the facts about it that people compare.

use std::path::Path;
use std::str::FromStr;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use opcua::types::EndpointDescription;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use tagbridge_core::health::Problem;
use tagbridge_core::series::Time;
use tagbridge_core::text::excerpt;
use x509_parser::extensions::GeneralName;

use crate::crypto::PublicKey;

const WARNING_DAYS: i64 = 60;
const MAX_ISSUERS: usize = 7;

/// A SHA-256, in lower-case hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(String);

/// Accepts a fingerprint as any tool prints it: in either case, and with or without separators or a label.
impl FromStr for Fingerprint {
    type Err = String;

    fn from_str(text: &str) -> Result<Fingerprint, String> {
        let text = text.trim().to_lowercase();
        let digits = text.rsplit('=').next().unwrap_or_default();
        let digits =
            digits.trim_start_matches("sha256").trim_start_matches("sha-256").replace([':', ' ', '-'], "");
        match hex::decode(&digits).map(|bytes| bytes.len()) {
            Ok(32) => Ok(Fingerprint(digits)),
            Ok(20) => {
                Err("that is a SHA-1 thumbprint; `tagbridge cert show` prints the SHA-256 beside it".into())
            }
            _ => {
                Err("a SHA-256 fingerprint is 64 hexadecimal digits; `tagbridge cert show` prints it".into())
            }
        }
    }
}

impl std::fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// The fields of a certificate that people compare. All text in it is safe to print.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CertificateFacts {
    pub subject: String,
    pub issuer: String,
    pub application_uri: Option<String>,
    /// The host names and addresses that it was issued for.
    pub hosts: Vec<String>,
    pub not_before: jiff::Timestamp,
    pub not_after: jiff::Timestamp,
    pub sha256: Fingerprint,
    /// The SHA-1 thumbprint, which most servers' own tools show.
    pub sha1: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    /// The certificates that followed it in its chain or file.
    pub issuers: Vec<CertificateDer<'static>>,
    pub facts: CertificateFacts,
    /// For a server's certificate, the application URI that the server gives for itself.
    announced_uri: Option<String>,
}

impl Certificate {
    /// Parses a chain as OPC UA sends it: one DER certificate after another, with the holder's first.
    pub fn from_chain(chain: &[u8]) -> anyhow::Result<Certificate> {
        let parse = |bytes| {
            x509_parser::parse_x509_certificate(bytes)
                .or(Err(anyhow::anyhow!("it is not an X.509 certificate")))
        };
        let (mut rest, own) = parse(chain)?;
        let der = &chain[..chain.len() - rest.len()];
        let mut issuers = Vec::new();
        while !rest.is_empty() && issuers.len() < MAX_ISSUERS {
            let (after, _) = parse(rest)?;
            issuers.push(rest[..rest.len() - after.len()].to_vec().into());
            rest = after;
        }
        Ok(Certificate { der: der.to_vec().into(), issuers, facts: facts_of(&own, der), announced_uri: None })
    }

    pub fn of_endpoint(endpoint: &EndpointDescription) -> anyhow::Result<Certificate> {
        let announced_uri = Some(safe_text(endpoint.server.application_uri.as_ref()));
        Ok(Certificate { announced_uri, ..Certificate::from_chain(endpoint.server_certificate.as_ref())? })
    }

    /// If the server's application URI is not the one in its certificate (Part 4, 6.1.3), returns a message with both.
    pub fn uri_mismatch(&self) -> Option<String> {
        let (announced, named) = (self.announced_uri.as_ref()?, self.facts.application_uri.as_deref());
        // A certificate cannot hold a space in a URI, though some servers have one in theirs.
        let same = named.is_some_and(|named| named.replace("%20", " ") == announced.replace("%20", " "));
        (!same).then(|| {
            format!("the server is {announced}, and the certificate names {}", named.unwrap_or("no URI"))
        })
    }

    pub(crate) fn public_key(&self) -> Option<PublicKey> {
        PublicKey::of_certificate(&self.der)
    }

    /// The chain as OPC UA sends it: this certificate and then its intermediates. A root is left out, since the
    /// receiver must already have it in order to trust it.
    pub fn chain(&self) -> Vec<u8> {
        let is_intermediate = |der: &&CertificateDer<'_>| {
            x509_parser::parse_x509_certificate(der)
                .is_ok_and(|(_, issuer)| issuer.subject() != issuer.issuer())
        };
        let chain = std::iter::once(&self.der).chain(self.issuers.iter().filter(is_intermediate));
        chain.flat_map(|der| der.iter().copied()).collect()
    }

    /// Reads a file in PEM or DER.
    pub fn from_file(path: &Path) -> anyhow::Result<Certificate> {
        Certificate::from_chain(&der_objects::<CertificateDer>(&std::fs::read(path)?)?.concat())
    }

    pub fn expires(&self) -> Time {
        self.facts.not_after.into()
    }

    /// `whose` names the certificate in the message, for example "its certificate".
    pub fn expiry_warning(&self, whose: &str, remedy: &str, now: Time) -> Option<Problem> {
        expiry_warning(self.expires(), whose, remedy, now)
    }
}

pub(super) fn expiry_warning(expires: Time, whose: &str, remedy: &str, now: Time) -> Option<Problem> {
    let (left, day) = (expires.millis_since(now), expires.timestamp().strftime("%Y-%m-%d"));
    let tense = if left < 0 { "expired" } else { "expires" };
    (left < WARNING_DAYS * 86_400_000).then(|| Problem::new(format!("{whose} {tense} on {day}"), remedy))
}

/// The DER of each object of one kind in a PEM file. Any other file is DER already.
pub(super) fn der_objects<T: PemObject + AsRef<[u8]>>(file: &[u8]) -> anyhow::Result<Vec<Vec<u8>>> {
    if !file.windows(10).any(|window| window == b"-----BEGIN") {
        return Ok(vec![file.to_vec()]);
    }
    let file = file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(file);
    T::pem_slice_iter(file).map(|object| Ok(object?.as_ref().to_vec())).collect()
}

fn safe_text(text: &str) -> String {
    excerpt(text, 300)
}

fn facts_of(parsed: &x509_parser::certificate::X509Certificate<'_>, der: &[u8]) -> CertificateFacts {
    let moment = |seconds: i64| Time::from_millis(seconds.saturating_mul(1000)).timestamp();
    let (mut application_uri, mut hosts) = (None, Vec::new());
    for name in
        parsed.subject_alternative_name().iter().flatten().flat_map(|names| &names.value.general_names)
    {
        match name {
            GeneralName::URI(uri) => drop(application_uri.get_or_insert(safe_text(uri))),
            GeneralName::DNSName(host) => hosts.push(safe_text(host)),
            GeneralName::IPAddress(bytes) => {
                let v4 = <[u8; 4]>::try_from(*bytes).map(std::net::IpAddr::from);
                let address = v4.or(<[u8; 16]>::try_from(*bytes).map(std::net::IpAddr::from));
                hosts.extend(address.map(|address| address.to_string()));
            }
            _ => {}
        }
    }
    CertificateFacts {
        subject: safe_text(&parsed.subject().to_string()),
        issuer: safe_text(&parsed.issuer().to_string()),
        application_uri,
        hosts,
        not_before: moment(parsed.validity().not_before.timestamp()),
        not_after: moment(parsed.validity().not_after.timestamp()),
        sha256: Fingerprint(hex::encode(digest(&SHA256, der))),
        sha1: hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, der)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_reads_the_same_however_a_tool_printed_it() {
        let plain = "3f".repeat(32);
        let colons = ["3F"; 32].join(":");
        for text in [colons.clone(), format!("sha256 Fingerprint={colons}"), format!(" SHA256:{plain}\n")] {
            assert_eq!(text.parse(), Ok(Fingerprint(plain.clone())), "{text}");
        }
        assert!("3f".repeat(20).parse::<Fingerprint>().unwrap_err().contains("SHA-1"));
        assert!("3f9a".parse::<Fingerprint>().is_err());
    }

    #[test]
    fn the_warning_begins_sixty_days_ahead() {
        let warning =
            |days: i64| expiry_warning(Time::from_millis(days * 86_400_000), "it", "", Time::default());
        assert_eq!(warning(61), None);
        assert_eq!(warning(59).unwrap().summary, "it expires on 1970-03-01");
        assert_eq!(warning(-1).unwrap().summary, "it expired on 1969-12-31");
    }
}
