//! Opens a channel to a server: discovery, the choice of an endpoint, trust, and then the secure channel.

use opcua::types::EndpointDescription;
use tagbridge_core::health::Problem;
use tagbridge_core::server::{Policy, Security};

use super::discovery::Discovered;
use super::failure::{ConnectError, Step};
use super::pending::{NegotiatedSecurity, PendingSession};
use super::target::{Attempt, ServerTarget};
use crate::blocking;
use crate::crypto::PublicKey;
use crate::security::{self, Certificate, Credentials, Trust};
use crate::wire::{Channel, ChannelSecurity};

impl ServerTarget {
    pub async fn open_channel(&self, attempt: Attempt) -> Result<PendingSession, ConnectError> {
        let discovered = self.discover(attempt).await?;
        let endpoint = self.choose_endpoint(&discovered.endpoints)?.clone();
        let url = discovered.session_url(&endpoint).to_owned();
        let Discovered { mut channel, url: discovery_url, .. } = discovered;
        let secured = self.server.security != Security::None;
        let needs_new_channel = secured || url != discovery_url;
        if needs_new_channel {
            channel.close().await;
        }
        let credentials =
            Credentials::load(&self.server.login).map_err(|problem| Step::Security.failed(problem))?;
        credentials.policy(&endpoint).map_err(|problem| Step::Security.failed(problem))?;
        let trusted =
            (secured || credentials != Credentials::Anonymous).then(|| self.trusted_certificate(&endpoint));
        let trusted = trusted.transpose().map_err(|problem| Step::TheirCertificate.failed(problem))?;
        let policy = Policy::from_uri(endpoint.security_policy_uri.as_ref());
        let (mut application_uri, mut security) = (format!("urn:tagbridge:{}", self.own.site), None);
        if let Some((policy, (server, _, server_key))) = policy.zip(trusted.as_ref()).filter(|_| secured) {
            let (own, now) = (self.own.clone(), self.clock.now());
            let ours = blocking(move || own.load(now))
                .await
                .map_err(|problem| Step::OurCertificate.failed(problem))?;
            security = Some(ChannelSecurity {
                policy,
                mode: endpoint.security_mode,
                our_chain: ours.certificate.chain(),
                our_key: ours.key,
                server_certificate: server.der.to_vec(),
                server_key: server_key.clone(),
            });
            application_uri = ours.certificate.facts.application_uri.unwrap_or_default();
        }
        assert_eq!(
            secured,
            security.is_some(),
            "`choose_endpoint` gives a secured server only a known policy"
        );
        if needs_new_channel {
            let (transport, announced) = self.transport(Attempt::Second).await?;
            let hello_url = if self.server.reverse_connect.is_some() { &announced } else { &url };
            let opened = Channel::open(transport, hello_url, security.clone(), self.clock.now()).await;
            channel = opened.map_err(|error| match secured {
                true => ConnectError::of_secure_channel(&error, &self.own),
                false => Step::Session.request_failed(&error),
            })?;
        }
        let certificate = trusted.map(|(certificate, trust, _)| (certificate, trust));
        let negotiated = NegotiatedSecurity { security: security::describe_security(&endpoint), certificate };
        let url = if self.server.reverse_connect.is_some() { self.url().to_owned() } else { url };
        Ok(PendingSession { channel, negotiated, endpoint, credentials, security, url, application_uri })
    }

    fn trusted_certificate(
        &self,
        endpoint: &EndpointDescription,
    ) -> Result<(Certificate, Trust, PublicKey), Problem> {
        let certificate = Certificate::of_endpoint(endpoint).map_err(|cause| {
            Problem::new("its certificate cannot be read", "Give the server a new certificate").because(cause)
        })?;
        let trust = self.check_trust(&certificate)?;
        let key = certificate.public_key().ok_or_else(|| {
            Problem::new(
                "the key of its certificate cannot be used",
                "Give the server a certificate with an RSA key of 2048 to 4096 bits",
            )
        })?;
        Ok((certificate, trust, key))
    }
}
