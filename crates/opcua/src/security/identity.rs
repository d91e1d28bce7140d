//! A certificate with its key: ours, which is made once or supplied by the plant, or a user's.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair, KeyUsagePurpose, SanType};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use tagbridge_core::files::Identity;
use tagbridge_core::health::Problem;
use tagbridge_core::series::Time;

use super::Certificate;
use crate::crypto::{PrivateKey, Signature};
use crate::state_files;

const YEARS_VALID: i32 = 10;
/// Validity starts early and ends late, because a machine with no clock battery makes its certificate in 1970, and
/// a controller's clock may be years behind.
const VALID_FROM: i32 = 2000;
const EARLIEST_YEAR: i32 = 2026;

#[derive(Clone)]
pub struct CertifiedKey {
    pub certificate: Certificate,
    pub(crate) key: PrivateKey,
}

/// A key is checked against its certificate when it is read, so equal certificates have equal keys.
impl PartialEq for CertifiedKey {
    fn eq(&self, other: &CertifiedKey) -> bool {
        self.certificate == other.certificate
    }
}

impl CertifiedKey {
    pub fn supplied(files: &Identity) -> anyhow::Result<CertifiedKey> {
        CertifiedKey::read(&files.cert_file, &files.key_file.readable_path())
    }

    fn read(cert_file: &Path, key_file: &Path) -> anyhow::Result<CertifiedKey> {
        let certificate =
            Certificate::from_file(cert_file).with_context(|| cert_file.display().to_string())?;
        let key = read_key(key_file).with_context(|| key_file.display().to_string())?;
        let signature = key.sign(Signature::Pkcs1Sha256, b"pair")?;
        let paired =
            certificate.public_key().map(|public| public.verify(Signature::Pkcs1Sha256, b"pair", &signature));
        ensure!(paired == Some(Ok(())), "{} is not the key of {}", key_file.display(), cert_file.display());
        Ok(CertifiedKey { certificate, key })
    }

    #[cfg(test)]
    pub fn for_test() -> CertifiedKey {
        let folder = tempfile::tempdir().unwrap();
        OwnIdentity { folder: folder.path().into(), site: "test".into(), supplied: None }
            .load(Time::default())
            .unwrap()
    }
}

/// Reads a key in PEM or DER, in the format of PKCS #8 or PKCS #1.
fn read_key(path: &Path) -> anyhow::Result<PrivateKey> {
    let file = std::fs::read(path)?;
    let der = PrivateKeyDer::from_pem_slice(&file).or(PrivateKeyDer::try_from(&file[..])).ok();
    der.and_then(|der| PrivateKey::from_der(&der))
        .context("it holds no RSA private key of 2048 to 4096 bits without a passphrase")
}

/// Loads our own certificate and key, which are either made here or supplied by the plant.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnIdentity {
    folder: PathBuf,
    pub site: String,
    pub supplied: Option<Identity>,
}

/// Held while our certificate is created, because several servers' tasks may find at once that there is none yet.
static CREATION_LOCK: Mutex<()> = Mutex::new(());

impl OwnIdentity {
    pub fn new(data_dir: &Path, site: &str, supplied: Option<Identity>) -> OwnIdentity {
        OwnIdentity { folder: state_files::folder(data_dir), site: site.to_owned(), supplied }
    }

    /// The key and the certificate share a file, so that a crash cannot leave one without the other.
    fn pair_file(&self) -> PathBuf {
        self.folder.join("identity.pem")
    }

    /// The file to hand to a server's administrator.
    pub fn public_file(&self) -> PathBuf {
        self.supplied.as_ref().map_or(self.folder.join("certificate.der"), |files| files.cert_file.clone())
    }

    /// Reads our certificate. It returns `None` if there is none yet, and does not create one.
    pub fn certificate(&self) -> Option<Certificate> {
        Certificate::from_file(
            &self.supplied.as_ref().map_or(self.pair_file(), |files| files.cert_file.clone()),
        )
        .ok()
    }

    pub fn expiry_warning(&self, now: Time) -> Option<Problem> {
        let remedy = match self.supplied {
            Some(_) => "Replace the files that [opcua] names, then reload",
            None => "Run `tagbridge cert renew`, then trust the new one on each server",
        };
        self.certificate()?.expiry_warning("our OPC UA certificate", remedy, now)
    }

    /// Makes the certificate if there is none. A damaged one is never replaced.
    pub fn load(&self, now: Time) -> Result<CertifiedKey, Problem> {
        let unusable = |remedy| {
            move |cause| Problem::new("our certificate cannot be used", remedy).because(format!("{cause:#}"))
        };
        if let Some(files) = &self.supplied {
            let identity = CertifiedKey::supplied(files).and_then(|identity| {
                let named = identity.certificate.facts.application_uri.is_some();
                ensure!(named, "{} has no URI among its alternative names", files.cert_file.display());
                Ok(identity)
            });
            return identity.map_err(unusable("Correct the files that [opcua] names"));
        }
        let _guard = CREATION_LOCK.lock();
        let created =
            if self.pair_file().try_exists().unwrap_or(true) { Ok(()) } else { self.create(None, now) };
        created
            .and_then(|()| self.read_created())
            .map_err(unusable("Restore it from a backup, or run `tagbridge cert renew`"))
    }

    /// Makes a new key and certificate with the same application URI, and keeps a copy of the old pair.
    pub fn renew(&self, now: Time) -> anyhow::Result<CertifiedKey> {
        if let Some(files) = &self.supplied {
            anyhow::bail!(
                "the plant supplies our certificate, so tagbridge cannot renew it. Replace {} and its key, then reload",
                files.cert_file.display()
            );
        }
        let _guard = CREATION_LOCK.lock();
        if let Ok(old) = std::fs::read(self.pair_file()) {
            state_files::replace(&self.folder.join("identity.previous.pem"), &old)?;
        }
        self.create(self.certificate().and_then(|old| old.facts.application_uri), now)?;
        self.read_created()
    }

    fn read_created(&self) -> anyhow::Result<CertifiedKey> {
        let identity = CertifiedKey::read(&self.pair_file(), &self.pair_file())?;
        if std::fs::read(self.public_file()).ok().as_deref() != Some(&identity.certificate.der) {
            state_files::replace(&self.public_file(), &identity.certificate.der)?;
        }
        Ok(identity)
    }

    fn create(&self, uri: Option<String>, now: Time) -> anyhow::Result<()> {
        let uri = uri.unwrap_or_else(|| format!("urn:tagbridge:{}:{:08x}", self.site, rand::random::<u32>()));
        let host = nix::unistd::gethostname()?;
        let (certificate, key) =
            self_signed(&format!("tagbridge {}", self.site), &uri, &[&host.to_string_lossy()], now)?;
        state_files::replace(&self.pair_file(), (key.serialize_pem() + &certificate.pem()).as_bytes())
            .with_context(|| format!("cannot write {}", self.pair_file().display()))
    }
}

/// An RSA application certificate with the fields that OPC UA Part 6, 6.2.2 asks for, and its key.
pub fn self_signed(
    name: &str,
    uri: &str,
    hosts: &[&str],
    now: Time,
) -> anyhow::Result<(rcgen::Certificate, KeyPair)> {
    let year = i32::from(jiff::tz::Offset::UTC.to_datetime(now.timestamp()).year());
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.distinguished_name.push(DnType::OrganizationName, "tagbridge");
    params.subject_alt_names = vec![SanType::URI(uri.try_into()?)];
    let alternative =
        |host: &&str| host.parse().map(SanType::IpAddress).or((*host).try_into().map(SanType::DnsName)).ok();
    params.subject_alt_names.extend(hosts.iter().filter_map(alternative));
    params.not_before = rcgen::date_time_ymd(VALID_FROM, 1, 1);
    params.not_after = rcgen::date_time_ymd(year.clamp(EARLIEST_YEAR, 9000) + YEARS_VALID, 12, 31);
    params.is_ca = rcgen::IsCa::ExplicitNoCa;
    params.use_authority_key_identifier_extension = true;
    params.key_usages = vec![
        KeyUsagePurpose::DigitalSignature,
        KeyUsagePurpose::ContentCommitment,
        KeyUsagePurpose::KeyEncipherment,
        KeyUsagePurpose::DataEncipherment,
        KeyUsagePurpose::KeyCertSign,
    ];
    params.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
    Ok((params.self_signed(&key)?, key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_certificate_is_made_once_and_replaced_only_when_asked() {
        let folder = tempfile::tempdir().unwrap();
        let own = OwnIdentity { folder: folder.path().into(), site: "plant-a".into(), supplied: None };
        let first = own.load(Time::default()).unwrap().certificate;
        assert!(first.facts.not_after > "2036-01-01T00:00Z".parse().unwrap(), "made in 1970, it still lasts");
        assert_eq!(
            OwnIdentity { site: "renamed".into(), ..own.clone() }.load(Time::default()).unwrap().certificate,
            first
        );

        let second = own.renew(Time::default()).unwrap().certificate;
        assert_ne!(second.facts.sha256, first.facts.sha256);
        assert_eq!(second.facts.application_uri, first.facts.application_uri);
        assert_eq!(std::fs::read(own.public_file()).unwrap(), &*second.der);

        std::fs::write(own.pair_file(), "damaged").unwrap();
        assert!(own.load(Time::default()).is_err());
        assert_eq!(std::fs::read(own.pair_file()).unwrap(), b"damaged");
    }
}
