//! Which of a server's endpoints to use: the strongest policy in the configured mode, and never another mode.

use opcua::types::{EndpointDescription, MessageSecurityMode};
use tagbridge_core::health::Problem;
use tagbridge_core::server::{Policy, Security};

/// Returns `None` for no security, and for a policy that is withdrawn or unknown.
fn policy(endpoint: &EndpointDescription) -> Option<Policy> {
    Policy::from_uri(endpoint.security_policy_uri.as_ref())
}

fn mode_name(mode: MessageSecurityMode) -> &'static str {
    match mode {
        MessageSecurityMode::SignAndEncrypt => "sign-and-encrypt",
        MessageSecurityMode::Sign => "sign",
        MessageSecurityMode::None => "none",
        MessageSecurityMode::Invalid => "invalid",
    }
}

/// The endpoint's policy and mode in words, such as `Basic256Sha256, sign`.
pub fn describe_security(endpoint: &EndpointDescription) -> String {
    let policy =
        endpoint.security_policy_uri.as_ref().rsplit('#').next().unwrap_or_default().replace('_', "");
    match endpoint.security_mode {
        MessageSecurityMode::None => "none".into(),
        mode => format!("{policy}, {}", mode_name(mode)),
    }
}

pub fn is_stronger(one: &EndpointDescription, other: &EndpointDescription) -> bool {
    policy(one) > policy(other)
}

/// Chooses the endpoint with the strongest policy in the configured mode. The host in an endpoint's own URL is ignored,
/// because often only the server itself can resolve it.
pub fn choose_endpoint(
    offered: &[EndpointDescription],
    security: Security,
    weakest: Policy,
) -> Result<&EndpointDescription, Problem> {
    let mode = match security {
        Security::None => MessageSecurityMode::None,
        Security::Sign => MessageSecurityMode::Sign,
        Security::SignAndEncrypt => MessageSecurityMode::SignAndEncrypt,
    };

    let is_binary = |endpoint: &&EndpointDescription| !endpoint.endpoint_url.as_ref().contains("http");
    let fits = |endpoint: &&EndpointDescription| {
        endpoint.security_mode == mode && (security == Security::None || policy(endpoint) >= Some(weakest))
    };
    let best =
        offered.iter().rev().filter(fits).max_by_key(|endpoint| (is_binary(endpoint), policy(endpoint)));
    best.ok_or_else(|| {
        let offers: indexmap::IndexSet<_> = offered.iter().map(describe_security).collect();
        Problem::new(
            format!("it offers no endpoint with security `{}` and a policy that we accept", mode_name(mode)),
            "Turn on that mode with Basic256Sha256 or better on the server, or set `security` to a mode that it has",
        )
        .because(format!("it offers [{}]", Vec::from_iter(offers).join("; ")))
    })
}

#[cfg(test)]
mod tests {
    use MessageSecurityMode::{Sign, SignAndEncrypt};
    use opcua::crypto::SecurityPolicy;

    use super::*;

    fn chosen(
        offers: &[(SecurityPolicy, MessageSecurityMode)],
        security: Security,
        weakest: Policy,
    ) -> Option<String> {
        let endpoint = |(policy, mode): &(SecurityPolicy, _)| EndpointDescription {
            security_policy_uri: policy.to_uri().into(),
            security_mode: *mode,
            ..EndpointDescription::default()
        };
        choose_endpoint(&offers.iter().map(endpoint).collect::<Vec<_>>(), security, weakest)
            .ok()
            .map(describe_security)
    }

    #[test]
    fn the_strongest_policy_in_the_configured_mode_wins() {
        let offers = [
            (SecurityPolicy::Aes128Sha256RsaOaep, SignAndEncrypt),
            (SecurityPolicy::Basic256Sha256, SignAndEncrypt),
            (SecurityPolicy::Aes256Sha256RsaPss, Sign),
        ];
        let pick = |security, weakest| chosen(&offers, security, weakest);
        assert_eq!(
            pick(Security::SignAndEncrypt, Policy::default()).unwrap(),
            "Basic256Sha256, sign-and-encrypt"
        );
        assert_eq!(pick(Security::Sign, Policy::default()).unwrap(), "Aes256Sha256RsaPss, sign");
        assert_eq!(pick(Security::SignAndEncrypt, Policy::Aes256Sha256RsaPss), None);
    }

    #[test]
    fn a_weaker_mode_or_a_withdrawn_policy_is_never_taken() {
        let offers = [
            (SecurityPolicy::None, MessageSecurityMode::None),
            (SecurityPolicy::Basic256Sha256, Sign),
            (SecurityPolicy::Basic128Rsa15, SignAndEncrypt),
            (SecurityPolicy::None, SignAndEncrypt),
        ];
        assert_eq!(chosen(&offers, Security::SignAndEncrypt, Policy::default()), None);
    }
}
