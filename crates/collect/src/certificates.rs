//! What the `cert` command does: show both sides' certificates, trust a server's, and renew ours.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::bail;
use serde::{Deserialize, Serialize};
use tagbridge_core::clock::Clock;
use tagbridge_core::health::Problem;
use tagbridge_model::config::{Config, Login, Security};
use tagbridge_opcua::blocking;
use tagbridge_opcua::security::{Certificate, CertificatePins, CertifiedKey, OwnIdentity};
pub use tagbridge_opcua::security::{CertificateFacts, Fingerprint, Trust};
use tagbridge_opcua::session::{Attempt, ServerTarget};
use tagbridge_opcua::state_files::ServerFiles;
use tagbridge_opcua::wire::RequestError;

use crate::Collector;
use crate::targets;

/// This is short, because a person is waiting for the command.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Serialize, Deserialize)]
pub struct Overview {
    pub own: OwnCertificate,
    pub servers: Vec<ServerCertificate>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OwnCertificate {
    /// What to give to a server's administrator.
    pub file: PathBuf,
    pub supplied_by_plant: bool,
    #[serde(flatten)]
    pub facts: CertificateFacts,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServerCertificate {
    pub server: String,
    pub url: String,
    /// The certificate that the server presents now.
    pub certificate: Option<CertificateFacts>,
    pub trust: Option<Trust>,
    pub pinned: Option<Fingerprint>,
    /// Why there is no certificate, or why it is not trusted.
    pub problem: Option<Problem>,
}

fn describe_own(own: &OwnIdentity, identity: CertifiedKey) -> OwnCertificate {
    OwnCertificate {
        file: own.public_file(),
        supplied_by_plant: own.supplied.is_some(),
        facts: identity.certificate.facts,
    }
}

fn with_standby(target: ServerTarget) -> Vec<ServerTarget> {
    let standby = target.partner();
    [target].into_iter().chain(standby).collect()
}

/// Fetches the certificate that the server presents now.
async fn fetch_certificate(
    target: &ServerTarget,
    collector: Option<&Collector>,
) -> Result<Certificate, Problem> {
    if let Some((certificate, _)) =
        collector.and_then(|collector| collector.session_to_share(target)?.negotiated.certificate)
    {
        return Ok(certificate);
    }
    let discovering = tokio::time::timeout(DISCOVERY_TIMEOUT, target.discover(Attempt::First));
    let discovered = discovering.await.or(Err(RequestError::TimedOut))??;
    discovered.channel.close().await;
    let endpoint = target.choose_endpoint(&discovered.endpoints)?;
    Certificate::of_endpoint(endpoint)
        .or(Err(Problem::new("it presents no certificate", "Give the server one")))
}

/// Makes our certificate if there is none yet, and fetches that of each server that must be trusted.
pub async fn show(
    config: &Config,
    clock: &Clock,
    collector: Option<&Collector>,
) -> Result<Overview, Problem> {
    let (own, now) = (targets::own_identity(config), clock.now());
    let own = blocking(move || Ok::<_, Problem>(describe_own(&own, own.load(now)?))).await?;
    let servers = config
        .servers
        .values()
        .filter(|server| server.security != Security::None || server.login != Login::Anonymous);
    let targets = servers.flat_map(|server| with_standby(targets::of(config, server, clock.clone())));
    let ask = async |target: ServerTarget| {
        let certificate = fetch_certificate(&target, collector).await;
        let trust = certificate.clone().and_then(|certificate| target.check_trust(&certificate));
        ServerCertificate {
            server: target.server.name.clone(),
            url: target.url().to_owned(),
            certificate: certificate.ok().map(|certificate| certificate.facts),
            pinned: target.files.load::<CertificatePins>().0.remove(CertificatePins::key(target.standby)),
            trust: trust.clone().ok(),
            problem: trust.err(),
        }
    };
    Ok(Overview { own, servers: futures::future::join_all(targets.map(ask)).await })
}

/// Pins `fingerprint` in place of the last one for that address, unless the server is seen to present another.
/// Returns the certificate if it could be fetched.
pub async fn trust(
    config: &Config,
    server: &str,
    fingerprint: Fingerprint,
    clock: &Clock,
    collector: Option<&Collector>,
) -> anyhow::Result<Option<CertificateFacts>> {
    let targets = with_standby(targets::named(config, server, clock.clone())?);
    let seen =
        futures::future::join_all(targets.iter().map(|target| fetch_certificate(target, collector))).await;
    let matching =
        seen.iter().position(|seen| seen.as_ref().is_ok_and(|seen| seen.facts.sha256 == fingerprint));
    let mut pins: CertificatePins = targets[0].files.load();
    // For a server that cannot be reached yet, the fingerprint is pinned unchecked.
    let unreached = (0..seen.len())
        .filter(|at| seen[*at].is_err())
        .min_by_key(|at| pins.0.contains_key(CertificatePins::key(*at == 1)));
    let Some(at) = matching.or(unreached) else {
        let others: Vec<_> = seen.iter().flatten().map(|seen| seen.facts.sha256.to_string()).collect();
        bail!(
            "server {server} does not present that certificate, so nothing was trusted. It presents SHA-256 {}. \
             Compare that with what the server itself shows: if they differ, something else answers at its address",
            others.join(" and ")
        );
    };
    pins.0.insert(CertificatePins::key(targets[at].standby).into(), fingerprint);
    targets[at].files.save(&pins)?;
    Ok(seen[at].clone().ok().map(|certificate| certificate.facts))
}

/// Pins a certificate that the caller already has, as the demo has that of its simulator.
pub fn pin(data_dir: &Path, server: &str, der: &[u8]) -> anyhow::Result<()> {
    let pins = CertificatePins(
        [(CertificatePins::key(false).into(), Certificate::from_chain(der)?.facts.sha256)].into(),
    );
    ServerFiles::new(data_dir, server).save(&pins)
}

pub fn renew(config: &Config, clock: &Clock) -> anyhow::Result<OwnCertificate> {
    let own = targets::own_identity(config);
    Ok(describe_own(&own, own.renew(clock.now())?))
}
