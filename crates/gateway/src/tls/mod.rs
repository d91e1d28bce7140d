//! TLS settings from PEM files, for the broker connection and the HTTP listeners.

mod authority;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

pub use authority::{Authority, Issued};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tagbridge_core::series::Time;
use tagbridge_model::config::{Identity, SecretFile};
use tagbridge_model::toml_file::{Place, Problems};

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn file_error(file: &Path, what: impl Display, remedy: &str) -> Problems {
    Problems::one(&Place::whole(file), what, remedy)
}

fn private_key(file: &SecretFile) -> Result<PrivateKeyDer<'static>, Problems> {
    let pem = file.read().map_err(|error| file_error(file.path(), error, "let this user read it"))?;
    // The parser's own error may quote the key.
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| {
        let remedy = "to convert or decrypt one, run: openssl pkey -in FILE -out NEW";
        file_error(file.path(), "it holds no unencrypted private key in PEM form", remedy)
    })
}

fn mismatch(identity: &Identity, error: rustls::Error) -> Problems {
    let what = format!("it cannot be used with the key {}: {error}", identity.key_file.path().display());
    file_error(
        &identity.cert_file,
        what,
        "give an X.509 version 3 certificate, and the key that it was issued for",
    )
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Problems> {
    let pem = std::fs::read(path).map_err(|error| file_error(path, error, "let this user read it"))?;
    match CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => {
            let remedy = "to convert one from DER, run: openssl x509 -inform der -in FILE -out NEW";
            Err(file_error(path, "it holds no certificate in PEM form", remedy))
        }
    }
}

fn damaged(path: &Path, error: impl Display) -> Problems {
    file_error(path, format_args!("it holds a bad certificate: {error}"), "get a new copy")
}

fn roots(ca_file: &Path) -> Result<RootCertStore, Problems> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(ca_file)? {
        roots.add(certificate).map_err(|error| damaged(ca_file, error))?;
    }
    Ok(roots)
}

/// Trusts the authorities in `ca_file` and no others or, without one, the system's.
pub fn client(ca_file: Option<&Path>, identity: Option<&Identity>) -> anyhow::Result<Arc<ClientConfig>> {
    let roots = ca_file.map(roots).transpose()?.unwrap_or_else(|| {
        let mut system = RootCertStore::empty();
        system.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        system
    });
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    Ok(Arc::new(match identity {
        Some(it) => builder
            .with_client_auth_cert(certificates(&it.cert_file)?, private_key(&it.key_file)?)
            .map_err(|error| mismatch(it, error))?,
        None => builder.with_no_client_auth(),
    }))
}

/// With `client_ca_file`, a client without a certificate from it cannot finish the handshake.
pub fn server(identity: &Identity, client_ca_file: Option<&Path>) -> anyhow::Result<Arc<ServerConfig>> {
    let clients = match client_ca_file {
        Some(ca_file) => {
            WebPkiClientVerifier::builder_with_provider(Arc::new(roots(ca_file)?), provider()).build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_single_cert(certificates(&identity.cert_file)?, private_key(&identity.key_file)?)
        .map_err(|error| mismatch(identity, error))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

/// Returns the time at which the first certificate in the file expires.
pub fn expiry(cert_file: &Path) -> anyhow::Result<Time> {
    let first = certificates(cert_file)?.swap_remove(0);
    let (_, parsed) =
        x509_parser::parse_x509_certificate(&first).map_err(|error| damaged(cert_file, error))?;
    Ok(Time::from_millis(parsed.validity().not_after.timestamp() * 1000))
}
