//! Decides whether a server's certificate is trusted: by a pinned fingerprint, or by the plant's authority.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, UnixTime};
use serde::{Deserialize, Serialize};
use tagbridge_core::health::Problem;
use tagbridge_core::series::Time;
use tagbridge_core::server::Server;
use webpki::{
    CertRevocationList, EndEntityCert, KeyUsage, OwnedCertRevocationList, RevocationOptionsBuilder,
};
use x509_parser::prelude::FromDer;

use super::certificate::{der_objects, expiry_warning};
use super::{Certificate, Fingerprint};
use crate::state_files::StateFile;

/// The pinned fingerprints, under the keys `url` and `standby_url`. Either is accepted at either address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CertificatePins(pub BTreeMap<String, Fingerprint>);

impl StateFile for CertificatePins {
    const FILE: &str = "trust.json";
}

impl CertificatePins {
    pub fn key(standby: bool) -> &'static str {
        if standby { "standby_url" } else { "url" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    Pinned,
    Authority,
}

/// The contents of `trust_ca_file` and `crl_files`.
pub struct Authority {
    certificates: Vec<Certificate>,
    lists: Vec<CertRevocationList<'static>>,
    /// The earliest `nextUpdate` of the revocation lists.
    next_crl_update: Option<Time>,
}

impl Authority {
    pub fn load(server: &Server) -> Result<Option<Authority>, Problem> {
        let loaded = server.trust_ca_file.as_deref().map(|path| Authority::read(path, &server.crl_files));
        loaded.transpose().map_err(|cause| {
            Problem::new("the plant's authority cannot be read", "Correct `trust_ca_file` and `crl_files`")
                .because(format!("{cause:#}"))
        })
    }

    fn read(ca_file: &Path, crl_files: &[std::path::PathBuf]) -> anyhow::Result<Authority> {
        let mut authority = Authority { certificates: Vec::new(), lists: Vec::new(), next_crl_update: None };
        let mut read_certificates = || {
            let file = std::fs::read(ca_file)?;
            for der in der_objects::<CertificateDer>(&file)? {
                authority.certificates.push(Certificate::from_chain(&der)?);
            }
            ensure!(!authority.certificates.is_empty(), "it holds no certificate");
            // A PEM bundle may carry its lists too.
            let lists = der_objects::<CertificateRevocationListDer>(&file)?;
            lists.iter().filter(|der| **der != file).try_for_each(|der| authority.add_crl(der))
        };
        read_certificates().with_context(|| ca_file.display().to_string())?;
        for path in crl_files {
            let mut read_lists = || {
                let lists = der_objects::<CertificateRevocationListDer>(&std::fs::read(path)?)?;
                ensure!(!lists.is_empty(), "it holds no revocation list");
                lists.iter().try_for_each(|der| authority.add_crl(der))
            };
            read_lists().with_context(|| path.display().to_string())?;
        }
        Ok(authority)
    }

    fn add_crl(&mut self, der: &[u8]) -> anyhow::Result<()> {
        let list = OwnedCertRevocationList::from_der(der).context("it is no version 2 revocation list")?;
        self.lists.push(list.into());
        let (_, parsed) = x509_parser::revocation_list::CertificateRevocationList::from_der(der)?;
        let due = parsed.next_update().map(|due| Time::from_millis(due.timestamp().saturating_mul(1000)));
        self.next_crl_update = self.next_crl_update.into_iter().chain(due).min();
        Ok(())
    }

    pub fn warnings(&self, now: Time) -> Vec<Problem> {
        let remedy = "Get the new one from the plant's authority";
        let expiring =
            |ca: &Certificate| ca.expiry_warning("a certificate of the plant's authority", remedy, now);
        let overdue = self.next_crl_update.filter(|due| *due < now);
        let overdue = overdue.and_then(|due| expiry_warning(due, "a revocation list", remedy, now));
        self.certificates.iter().filter_map(expiring).chain(overdue).collect()
    }

    /// Verifies the certificate's chain. If any revocation list is configured, each issuer in the chain must have one.
    /// An overdue list is still accepted, with a warning, because an unattended appliance would otherwise stop
    /// collecting on the day that the list falls due.
    fn verify(&self, certificate: &Certificate, now: Time) -> Result<(), webpki::Error> {
        let is_root = |ca: &&Certificate| ca.facts.issuer == ca.facts.subject;
        let has_root = self.certificates.iter().any(|ca| is_root(&ca));
        // If the root is there, an issuing authority is not a trust anchor, so that its own revocation is checked.
        let (anchors, intermediates): (Vec<_>, Vec<_>) =
            self.certificates.iter().partition(|ca| is_root(ca) || !has_root);
        let anchors = anchors.iter().map(|ca| webpki::anchor_from_trusted_cert(&ca.der));
        let issuers: Vec<_> =
            intermediates.iter().map(|ca| &ca.der).chain(&certificate.issuers).cloned().collect();
        let lists: Vec<_> = self.lists.iter().collect();
        let revocation = RevocationOptionsBuilder::new(&lists).ok().map(RevocationOptionsBuilder::build);
        EndEntityCert::try_from(&certificate.der)?
            .verify_for_usage(
                webpki::ALL_VERIFICATION_ALGS,
                &anchors.collect::<Result<Vec<_>, _>>()?,
                &issuers,
                UnixTime::since_unix_epoch(Duration::from_millis(now.millis().max(0) as u64)),
                KeyUsage::server_auth(),
                revocation,
                None,
            )
            .map(drop)
    }
}

/// A pin trusts that exact certificate, whatever its dates and names, unless it is revoked.
/// An authority issues to many machines, so with one the certificate must also name `host` and the
/// server's application URI.
pub fn check_trust(
    server: &str,
    (host, standby): (&str, bool),
    certificate: &Certificate,
    pins: &CertificatePins,
    authority: Option<&Authority>,
    now: Time,
) -> Result<Trust, Problem> {
    let sha256 = &certificate.facts.sha256;
    let refuse = |what: &str, remedy: &str| {
        let pin = format!("run: tagbridge cert trust {server} --fingerprint {sha256}");
        Err(Problem::new(format!("its certificate {what} (SHA-256 {sha256})"), remedy.replace("{pin}", &pin)))
    };
    let names_host = certificate.facts.hosts.iter().any(|named| named.eq_ignore_ascii_case(host));
    match authority.map(|authority| authority.verify(certificate, now)) {
        Some(Err(webpki::Error::CertRevoked)) => refuse("is revoked", "Have a new one issued for the server"),
        _ if pins.0.values().any(|pin| pin == sha256) => Ok(Trust::Pinned),
        Some(Ok(())) if names_host => certificate.uri_mismatch().map_or(Ok(Trust::Authority), |uris| {
            refuse(
                "is made out to another application",
                "Have one issued for the server's application URI, or {pin}",
            )
            .map_err(|problem| problem.because(uris))
        }),
        Some(Err(webpki::Error::BadDerTime)) if certificate.facts.not_before.as_second() < 0 => refuse(
            "is valid from before 1970, which cannot be checked against an authority",
            "Have one issued with a later start, or {pin}",
        ),
        Some(Ok(())) => refuse("is made out to another host", "Use one of its names in `url`, or {pin}")
            .map_err(|problem| problem.because(format!("it names [{}]", certificate.facts.hosts.join(", ")))),
        Some(Err(webpki::Error::CertExpired { .. })) => {
            refuse("has expired", "Have a new one issued, or {pin}")
        }
        Some(Err(webpki::Error::CertNotValidYet { .. })) => {
            refuse("is not valid yet", "Check this computer's clock")
        }
        Some(Err(webpki::Error::UnknownRevocationStatus)) => {
            refuse("has an issuer with no revocation list", "Add each issuer's list to `crl_files`")
        }
        Some(Err(cause)) => refuse(
            "is not trusted by the plant's authority",
            "Check `trust_ca_file`; to trust it anyway, {pin}",
        )
        .map_err(|problem| problem.because(cause)),
        None if pins.0.contains_key(CertificatePins::key(standby)) => {
            refuse("changed", "If you expected that, {pin}")
        }
        None => refuse("is not trusted yet", "Compare that with what the server itself shows, then {pin}"),
    }
}
