//! Creates and activates a session over an open channel, or resumes an earlier one.

use std::time::Duration;

use opcua::types::{
    ActivateSessionRequest, ApplicationDescription, ApplicationType, ByteString, CloseSessionRequest,
    CreateSessionRequest, CreateSessionResponse, EndpointDescription, NodeId, SignatureData,
};
use serde::{Deserialize, Serialize};
use tagbridge_core::health::Problem;
use tagbridge_core::series::Time;

use super::failure::{ConnectError, Step};
use super::results::read_start_time;
use super::target::ServerTarget;
use crate::crypto::{CryptoError, Signature, random_nonce};
use crate::security::{self, Certificate, Credentials, Trust, proof_of_key};
use crate::wire::{Channel, ChannelSecurity};

/// A session whose connection is lost counts against the server's limit for this long.
/// This is longer than a request may take, since a busy server hears nothing from us meanwhile.
const SESSION_TIMEOUT_MILLIS: f64 = 90_000.0;

/// What is needed to resume a session over a new connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResumeToken {
    token: String,
    nonce: String,
    /// Set only for a token that the server may issue again: when the server started, by its own clock.
    server_started: Option<Time>,
}

impl ResumeToken {
    /// Some servers number their authentication tokens from a small value, and so give our old token to another client
    /// after a restart. On a channel without signatures, resuming with it would take over that client's session. Such a
    /// token may be used only after a new session has shown that the server has not restarted.
    pub fn may_be_reissued(&self) -> bool {
        self.server_started.is_some()
    }

    pub fn is_from_the_same_run_as(&self, new_session: &ResumeToken) -> bool {
        self.server_started == new_session.server_started && self.server_started != Some(Time::MIN)
    }
}

/// The security that a channel has been opened with.
#[derive(Clone)]
pub struct NegotiatedSecurity {
    /// The policy and mode, in words.
    pub security: String,
    /// The server's certificate, and why it is trusted. `None` if there is neither security nor a login.
    pub certificate: Option<(Certificate, Trust)>,
}

/// A channel to a trusted server, with no session yet.
pub struct PendingSession {
    pub channel: Channel,
    pub negotiated: NegotiatedSecurity,
    pub(super) endpoint: EndpointDescription,
    pub(super) credentials: Credentials,
    pub(super) security: Option<ChannelSecurity>,
    /// The endpoint URL to send in CreateSession.
    pub(super) url: String,
    pub(super) application_uri: String,
}

impl PendingSession {
    pub async fn log_in(&mut self, target: &ServerTarget) -> Result<ResumeToken, ConnectError> {
        let client_nonce = random_nonce().map_err(crypto_failed)?;
        let request = CreateSessionRequest {
            client_description: ApplicationDescription {
                application_uri: self.application_uri.as_str().into(),
                product_uri: "urn:tagbridge".into(),
                application_name: format!("tagbridge {}", target.own.site).into(),
                application_type: ApplicationType::Client,
                ..Default::default()
            },
            endpoint_url: self.url.as_str().into(),
            session_name: format!("tagbridge {}", target.own.site).into(),
            client_nonce: client_nonce.to_vec().into(),
            client_certificate: self
                .security
                .as_ref()
                .map(|keys| keys.our_chain.clone().into())
                .unwrap_or_default(),
            requested_session_timeout: SESSION_TIMEOUT_MILLIS,
            ..Default::default()
        };
        self.channel.token = NodeId::null();
        let created = self
            .channel
            .call(request)
            .await
            .map_err(|fault| ConnectError::of_session(&fault, &target.own))?;
        self.channel.token = created.authentication_token.clone();
        let activated = match self.verify_server(&created, &client_nonce, target) {
            Ok(()) => self.activate(&created.server_nonce, target).await,
            Err(error) => Err(error),
        };
        if activated.is_err() {
            let _ = close_session(&self.channel).await;
        }
        activated
    }

    /// On a secured channel, checks the server's signature and its list of endpoints in the CreateSession response.
    fn verify_server(
        &self,
        created: &CreateSessionResponse,
        client_nonce: &[u8],
        target: &ServerTarget,
    ) -> Result<(), ConnectError> {
        let Some(ChannelSecurity { policy, our_chain, server_key, .. }) = &self.security else {
            return Ok(());
        };
        let verify = |ours: &[u8]| {
            let signature = created.server_signature.signature.as_ref();
            server_key.verify(Signature::of(*policy), &[ours, client_nonce].concat(), signature)
        };
        // The standard has the server sign our certificate alone, but older servers sign the whole chain.
        let ours = Certificate::from_chain(our_chain).or(Err(crypto_failed(CryptoError)))?;
        verify(&ours.der).or_else(|_| verify(our_chain)).map_err(crypto_failed)?;
        // The list of endpoints from discovery was not signed. Comparing it with this one shows whether an
        // attacker removed the stronger endpoints.
        let signed = created.server_endpoints.as_deref().unwrap_or_default();
        if target.choose_endpoint(signed).is_ok_and(|best| security::is_stronger(best, &self.endpoint)) {
            let what = "its list of endpoints was weakened on the way";
            return Err(Step::Security.failed(Problem::new(what, "Find what alters traffic to this server")));
        }
        Ok(())
    }

    /// Closes the session. The channel is closed too, since not every server accepts a second session on it.
    pub async fn close(self) {
        close_session(&self.channel).await;
        self.channel.close().await;
    }

    /// Moves an earlier session to this channel.
    pub async fn resume(
        &mut self,
        resume_token: &ResumeToken,
        target: &ServerTarget,
    ) -> Result<ResumeToken, ConnectError> {
        self.channel.token = resume_token.token.parse().unwrap_or_default();
        self.activate(&ByteString::from_base64(&resume_token.nonce).unwrap_or_default(), target).await
    }

    async fn activate(&self, nonce: &ByteString, target: &ServerTarget) -> Result<ResumeToken, ConnectError> {
        let token = self.credentials.token(
            &self.endpoint,
            self.negotiated.certificate.as_ref().map(|(server, _)| server),
            nonce,
        );
        let (user_identity_token, user_token_signature) =
            token.map_err(|problem| Step::Security.failed(problem))?;
        let client_signature = self.security.as_ref().map_or(Ok(SignatureData::null()), |keys| {
            proof_of_key(&keys.our_key, keys.policy, &keys.server_certificate, nonce)
        });
        let request = ActivateSessionRequest {
            client_signature: client_signature.map_err(crypto_failed)?,
            user_identity_token,
            user_token_signature,
            ..Default::default()
        };
        let activated = self.channel.call(request).await;
        let own = self.security.is_some().then_some(&target.own);
        let activated = activated.map_err(|fault| ConnectError::of_login(&fault, &self.credentials, own))?;
        let mut server_started = None;
        if self.security.is_none() && self.channel.token.as_u32().is_some_and(|number| number < 1 << 20) {
            let started =
                read_start_time(&self.channel).await.map_err(|fault| Step::Session.request_failed(&fault))?;
            server_started = Some(started.unwrap_or(Time::MIN));
        }
        Ok(ResumeToken {
            token: self.channel.token.to_string(),
            nonce: activated.server_nonce.as_base64(),
            server_started,
        })
    }
}

fn crypto_failed(cause: CryptoError) -> ConnectError {
    Step::Session.request_failed(&cause.into())
}

/// Closes the session and deletes its subscriptions. Returns whether the server confirmed that.
pub(super) async fn close_session(channel: &Channel) -> bool {
    let closing = channel.call(CloseSessionRequest { delete_subscriptions: true, ..Default::default() });
    matches!(tokio::time::timeout(Duration::from_secs(2), closing).await, Ok(Ok(_)))
}
